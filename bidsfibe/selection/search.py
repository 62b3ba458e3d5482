"""Greedy walks over subsets of features, which know only the sweep interface, and their result."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from bidsfibe.arrays import Floats, Ints
from bidsfibe.models.catalogue import Model
from bidsfibe.parallel.checkpoints import remember
from bidsfibe.scoring.scorer import TIE, Scorer

# A pass in column order looks this far ahead in one sweep.
_LOOK_AHEAD = 32

Sweep = Callable[[list[int], Ints], Floats]


class Step(NamedTuple):
    action: str
    """``add`` or ``remove``."""
    feature: int
    size: int
    loss: float


@dataclass
class Walk:
    """The best subset so far, and every step that was tried on the way to it."""

    n_features: int
    keep: tuple[int, ...]
    loss: float
    chosen: list[int] = field(default_factory=list)
    steps: list[Step] = field(default_factory=list)
    cap_hit: bool = False
    rounds: int = 0
    raced: bool = False

    @property
    def subset(self) -> list[int]:
        return [*self.keep, *self.chosen]

    def outside(self, subset: list[int]) -> Ints:
        free = np.ones(self.n_features, dtype=bool)
        free[subset] = False
        return np.flatnonzero(free)

    def improves(self, loss: float | Floats) -> bool | np.ndarray:
        return loss < self.loss - TIE * abs(self.loss)


def first_best(losses: Floats) -> int:
    """Ties go to the earlier column."""
    lowest = losses.min()
    return int(np.argmax(losses <= lowest + TIE * abs(lowest)))


def best_move(sweep: Sweep, subset: list[int], candidates: Ints) -> tuple[int, float]:
    def compute() -> tuple[int, float]:
        losses = sweep(subset, candidates)
        best = first_best(losses)
        return int(candidates[best]), float(losses[best])

    return remember(compute)


def best_additions(
    walk: Walk, scorer: Scorer, max_features: int, patience: int
) -> Iterator[tuple[int, float]]:
    """Yield one best addition after another, with its loss, starting from the walk's subset."""
    subset, look_ahead = walk.subset, getattr(scorer, "look_ahead", None)
    while True:
        limits = len(walk.keep) + max_features - len(subset), walk.loss, patience
        moves = remember(partial(look_ahead, subset, *limits)) if look_ahead else []
        for feature, loss in moves or [best_move(scorer.additions, subset, walk.outside(subset))]:
            yield feature, loss
            subset.append(feature)


def forward(
    walk: Walk,
    additions: Iterator[tuple[int, float]],
    max_features: int,
    patience: int,
    tolerance: float = np.inf,
    criterion: Callable[[float, int], float] | None = None,
) -> None:
    """Take additions until they stop paying, and stay at the best subset met.

    A `criterion` of the loss and the size must fall too, for a subset to count as better.
    """
    trial, misses = list(walk.chosen), 0
    while misses < patience and len(walk.keep) + len(trial) < walk.n_features:
        if len(trial) >= max_features:
            walk.cap_hit = True
            return
        feature, loss = next(additions)
        if loss - walk.loss > tolerance * abs(walk.loss):
            return
        trial.append(feature)
        walk.steps.append(Step("add", feature, len(trial), loss))
        misses += 1
        if walk.improves(loss) and (
            not criterion or criterion(loss, len(trial)) < criterion(walk.loss, len(walk.chosen))
        ):
            walk.chosen, walk.loss, misses = list(trial), loss, 0


def backward(walk: Walk, scorer: Scorer) -> None:
    """Drop the feature whose removal lowers the loss most, while one does."""
    while walk.chosen:
        feature, loss = best_move(scorer.removals, walk.subset, np.sort(walk.chosen))
        if not walk.improves(loss):
            return
        _take(walk, "remove", feature, loss)


def single_pass(walk: Walk, scorer: Scorer, action: str) -> None:
    """Go through the columns once, in order, and keep each addition or removal that helps."""
    adding = action == "add"
    sweep = scorer.additions if adding else scorer.removals
    waiting = walk.outside(walk.subset) if adding else np.sort(walk.chosen)
    while len(waiting):
        losses = remember(partial(sweep, walk.subset, waiting[:_LOOK_AHEAD]))
        helpful = np.flatnonzero(walk.improves(losses))
        if len(helpful):
            _take(walk, action, int(waiting[helpful[0]]), float(losses[helpful[0]]))
        waiting = waiting[helpful[0] + 1 if len(helpful) else _LOOK_AHEAD :]


def _take(walk: Walk, action: str, feature: int, loss: float) -> None:
    if action == "add":
        walk.chosen.append(feature)
    else:
        walk.chosen.remove(feature)
    walk.loss = loss
    walk.steps.append(Step(action, feature, len(walk.chosen), loss))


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
    raced: bool = False
    """Some sweep scored only the candidates that a cheap model ranked best."""
    inputs: list[Any] | None = None
    """The features that the final model reads, where that is more than the selected ones."""

    @property
    def model_features(self) -> list[Any]:
        return self.selected if self.inputs is None else self.inputs

    def within_model(self) -> Self:
        """Forget the features that the model does not read, and renumber the others in order."""
        place = {feature: at for at, feature in enumerate(sorted(self.model_features))}
        lists = [[place[f] for f in features if f in place] for features in self.fold_selections]
        selected = [place[feature] for feature in self.selected if feature in place]
        return type(self)(selected, self.models, fold_selections=lists)

    def renamed(self, names: Sequence[Any]) -> Self:
        """Replace each position by its entry in `names`."""
        return replace(
            self,
            selected=[names[feature] for feature in self.selected],
            inputs=self.inputs and [names[feature] for feature in self.inputs],
            weights={names[feature]: weight for feature, weight in self.weights.items()},
            fold_selections=[[names[feature] for feature in f] for f in self.fold_selections],
            histories=[
                [step._replace(feature=names[step.feature]) for step in steps]
                for steps in self.histories
            ],
        )
