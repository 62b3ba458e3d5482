"""What a selection method found, with features as positions."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

from bidsfibe.models.catalogue import Model
from bidsfibe.selection.search import Step


@dataclass(frozen=True)
class Selection:
    selected: list[Any]
    """Most important first."""
    models: list[Model]
    """What the final model is made of."""
    weights: dict[Any, float] = field(default_factory=dict)
    fold_selections: list[list[Any]] = field(default_factory=list)
    histories: list[list[Step]] = field(default_factory=list)
    """The steps of each search."""
    ranking: list[tuple[str, float]] = field(default_factory=list)
    """Each model's loss, best first."""
    cap_hit: bool = False
    n_iter: int = 0

    def within_selected(self) -> Self:
        """Forget the other features, and number the selected ones in rising order."""
        place = {feature: at for at, feature in enumerate(sorted(self.selected))}
        lists = [[place[f] for f in features if f in place] for features in self.fold_selections]
        return type(self)([place[f] for f in self.selected], self.models, fold_selections=lists)

    def renamed(self, names: Sequence[Any]) -> Self:
        """Replace each position by its entry in `names`."""
        return replace(
            self,
            selected=[names[feature] for feature in self.selected],
            weights={names[feature]: weight for feature, weight in self.weights.items()},
            fold_selections=[[names[feature] for feature in f] for f in self.fold_selections],
            histories=[
                [step._replace(feature=names[step.feature]) for step in steps]
                for steps in self.histories
            ],
        )
