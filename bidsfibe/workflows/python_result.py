"""What `evaluate` returns."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from bidsfibe.results.store import MethodResults, Results, as_json
from bidsfibe.saved_model.model import TrainedModel

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation:
    """What `evaluate` found. In a notebook it shows its verdict, scores and confirmed features.

    Every key of results.json is also an attribute, as in ``.performance`` and ``.selected``.

    Attributes
    ----------
    verdict : dict
        `outcome`, `p_value`, `text` and `predicts`, among others.
    confirmed : DataFrame
        The confirmed features; empty unless the outcome is ``"predicts"`` or ``"weak"``.
    predictions : DataFrame
        Held-out predictions, with the index of X.
    selection, candidates : DataFrame
        The selected features in order, and all candidates.
    families : DataFrame
        Each kind of measure's score alone, and what it adds; empty if there is one kind.
    by_size : DataFrame
        The held-out score of the first features of FIBE's or FVS's list.
    left_out : Series
        The reason for each row that was left out.
    effects : DataFrame
        Each imaging feature's own adjusted effect, as in effects.tsv.
    dropped : dict
        The reason for each column that was no candidate.
    results : dict
        The content of results.json.
    summary : Results
        The same as typed records, with the notes and the baselines.
    model : TrainedModel
        The pipeline, fitted to all rows.
    methods : dict
        Each method's own Evaluation, by its name. All have the lead method's verdict.

    Examples
    --------
    >>> X = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 4)), columns=[*"abcd"])
    >>> result = evaluate(FIBE(), X[["a", "b", "c"]], X["a"] + 0.3 * X["d"], permutations=0)
    >>> result.confirmed["feature"].tolist()
    ['a']
    >>> result.plot_predictions().has_data()
    True
    >>> result.to_html("report.html").name
    'report.html'
    """

    summary: Results
    _models: dict[str, TrainedModel]
    left_out: pd.Series
    method: str

    @property
    def model(self) -> TrainedModel:
        return self._models[self.method]

    @property
    def methods(self) -> dict[str, "Evaluation"]:
        return {name: replace(self, method=name) for name in self._models}

    @property
    def _own(self) -> MethodResults:
        return self.summary.method(self.method)

    @cached_property
    def results(self) -> dict[str, Any]:
        """The content of results.json. Its verdict also has the keys of the target's verdict."""
        content = self.summary.method_json(self._own)
        return content | {"verdict": content["verdict"] | as_json(self.summary)["verdict"]}

    @property
    def predictions(self) -> pd.DataFrame:
        return self._own.predictions

    @property
    def candidates(self) -> pd.DataFrame:
        return self._own.candidates

    @property
    def selection(self) -> pd.DataFrame:
        return self._own.selection

    @property
    def confirmed(self) -> pd.DataFrame:
        return self.summary.confirmed

    @property
    def families(self) -> pd.DataFrame:
        return self.summary.families

    @property
    def by_size(self) -> pd.DataFrame:
        return self._own.by_size

    @property
    def effects(self) -> pd.DataFrame:
        return self.summary.effects

    @property
    def dropped(self) -> dict[str, str]:
        return self.summary.dropped

    def plot_predictions(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the held-out predictions against what was observed.

        Parameters
        ----------
        ax : matplotlib Axes, optional
            Where to draw. By default, a new figure.

        Returns
        -------
        matplotlib Axes
        """
        return _notebook().plot_predictions(self.summary, self.method, ax)

    def plot_confirmed(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the effects of the confirmed features, with their intervals.

        Parameters
        ----------
        ax : matplotlib Axes, optional
            Where to draw. By default, a new figure.

        Returns
        -------
        matplotlib Axes
        """
        return _notebook().plot_confirmed(self.summary, ax=ax)

    def plot_brain(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the report's first maps: where people differ, one below the other.

        Parameters
        ----------
        ax : matplotlib Axes, optional
            Where to draw. By default, a new figure.

        Returns
        -------
        matplotlib Axes
        """
        return _notebook().plot_brain(self.summary, ax)

    def plot_permutation(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the real outcome's statistic among those of shuffled outcomes.

        Parameters
        ----------
        ax : matplotlib Axes, optional
            Where to draw. By default, a new figure.

        Returns
        -------
        matplotlib Axes
        """
        return _notebook().plot_permutation(self.summary, self.method, ax)

    def plot_selection(self, ax: "Axes | None" = None) -> "Axes":
        """Draw how often each feature was selected.

        Parameters
        ----------
        ax : matplotlib Axes, optional
            Where to draw. By default, a new figure.

        Returns
        -------
        matplotlib Axes
        """
        return _notebook().plot_selection(self.summary, self.method, ax)

    def to_html(self, path: Path | str) -> Path:
        """Write the report that the command line writes.

        Parameters
        ----------
        path : str or Path
            The page, which holds its figures.

        Returns
        -------
        Path
        """
        return _notebook().write_html(self.summary, Path(path))

    def _repr_html_(self) -> str:
        return _notebook().summary_html(self.summary, self.method)

    def __getattr__(self, key: str) -> Any:
        if "summary" not in vars(self) or key not in self.results:
            raise AttributeError(key)
        return self.results[key]

    def __repr__(self) -> str:
        return f"<Evaluation: {self.summary.verdict.text}>"


def _notebook() -> Any:
    from bidsfibe.report import notebook  # matplotlib is slow to import

    return notebook
