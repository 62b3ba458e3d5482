"""FVS: rank the models, then forward selection with the best, tuned again at each step."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from bidsfibe.errors import require_choice, require_count
from bidsfibe.models.catalogue import Model
from bidsfibe.parallel.checkpoints import remember
from bidsfibe.parallel.plan import Plan
from bidsfibe.scoring.racing import races, racing
from bidsfibe.scoring.scorer import Scorer
from bidsfibe.scoring.tuning import Tuner
from bidsfibe.selection.base import PublishedProtocol, Selector
from bidsfibe.selection.folds import Rows, holdout_split
from bidsfibe.selection.search import Selection, Walk, best_move, forward
from bidsfibe.selection.training import Source, Training

_PATIENCE = {"chance": 1, "paper": 10}
CHANCE_GAIN = 1.5
"""Times log(candidates / size), what an addition must gain. The k-th best of p useless features
gains about 2 log(p / k) on the rows that it is fitted to, and less in cross-validation."""
_RANKING_ROWS = 5000
_RANKING_VALUES, _FEWEST_RANKING_ROWS = 2_000_000, 1000
"""Linear models cost the square of the columns, and differ little once features are selected."""
_PUBLISHED_HOLDOUT = 0.3
_PUBLISHED_STREAM = 4000  # seeds that split apart from the inner folds


@dataclass(eq=False, repr=False)
class FVS(Selector):
    """Forward variable selection (Dang et al. 2023), keeping the best prefix.

    Parameters
    ----------
    model : str, list of str or estimator, default="linear"
        The models to rank. The search uses the best.
    stop : {"chance", "paper"}, default="chance"
        "chance" keeps an addition only if it lowers the loss by more than the best of so many
        useless candidates would. "paper" keeps any that lowers it, which overfits small samples.
    patience : int, optional
        Stop after this many additions in a row are not kept: 1 for "chance", 10 for "paper".
    max_features : int or None, default=100
        Stop at this many features.

    It also takes the parameters that all selectors share: see `Selector`, or docs/api.md.

    Attributes
    ----------
    selected_ : list
        Column names for a DataFrame and indices otherwise, in order of entry.
    weights_ : dict
        Highest for the feature that entered first.
    history_ : DataFrame
        Each addition that was tried, with its loss.
    model_ranking_ : dict
        Each model's loss on all features, best first.
    best_model_, best_params_ : str, dict
        The model that was used, and its settings for the selected features.
    cap_hit_ : bool
        Whether `max_features` ended the search.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(100, 20))
    >>> FVS().fit(X[:, 1:], 2 * X[:, 3] - X[:, 8] + 0.5 * X[:, 0]).selected_[:2]
    [2, 7]
    """

    model: Any = "linear"
    max_features: int | None = 100
    patience: int | None = None
    stop: str = field(default="chance", kw_only=True)

    method = "fvs"
    label = "FVS"

    def published_protocol(self, rows: Rows) -> PublishedProtocol:
        split = holdout_split(rows, _PUBLISHED_HOLDOUT, [self.random_state, _PUBLISHED_STREAM])
        changes = {"exhaustive": True, "stop": "paper", "split": split}
        return PublishedProtocol(PublishedFVS(**self.get_params(deep=False) | changes), [split])

    def _select(self, source: Source, models: list[Model]) -> Plan[Selection]:
        ranking = yield from self._rank(partial(self._ranking_rows, source, models), models)
        [(walk, model)] = yield [partial(self._grow, source, ranking[0][0])]
        return Selection(
            selected=[*walk.chosen, *walk.keep],
            models=[model],
            weights={feature: float(len(walk.chosen) - i) for i, feature in enumerate(walk.chosen)},
            histories=[walk.steps],
            ranking=[(ranked.name, loss) for ranked, loss in ranking],
            cap_hit=walk.cap_hit,
            raced=walk.raced,
        )

    def _grow(self, source: Source, model: Model) -> tuple[Walk, Model]:
        training = self._tuning_rows(source)
        tuner = self.tuner(self.problem(training, self.folds(training)), model, self.n_jobs or 1)
        scorer_for = self._judge(source, tuner)
        walk = Walk(training.n_features, training.keep, scorer_for(model).loss(training.keep))
        walk.raced = not self.exhaustive and races(tuner.problem, [model])
        # The settings after each step; the first sweep uses those tuned on all features.
        settings = [model]

        def add_and_retune() -> Iterator[tuple[int, float]]:
            subset, race = walk.subset, None
            while True:
                scorer = scorer_for(settings[-1])
                if walk.raced:
                    scorer = race = racing(scorer, tuner.problem, [settings[-1]], race)
                feature, loss = best_move(scorer.additions, subset, walk.outside(subset))
                subset = [*subset, feature]
                settings.append(remember(partial(tuner.best, subset))[0] if self.tune else model)
                if settings[-1] != settings[-2]:
                    loss = remember(partial(scorer_for(settings[-1]).loss, subset))
                yield feature, loss

        criterion = None
        if self.stop == "chance":
            criterion = partial(_penalised_deviance, training, tuner.problem.metric.name)
        cap = self.max_features or training.n_features
        forward(walk, add_and_retune(), cap, self.effective_patience, criterion=criterion)
        return walk, settings[len(walk.chosen)]

    @property
    def effective_patience(self) -> int:
        return _PATIENCE[self.stop] if self.patience is None else self.patience

    def _ranking_rows(self, source: Source, models: list[Model]) -> Training:
        """Where all the models race, a sample of a large table's rows is enough to rank them."""
        training = self._tuning_rows(source)
        n_rows = _RANKING_ROWS
        if all(model.is_linear for model in models):
            n_rows = min(max(_RANKING_VALUES // training.X.shape[1], _FEWEST_RANKING_ROWS), n_rows)
        if self.exhaustive or len(training.y) <= n_rows:
            return training
        problem = self.problem(training, self.folds(training))
        if not all(races(problem, [model]) for model in models):
            return training
        # Sample evenly from the rows sorted by stratum, so that every class keeps its share.
        places = np.linspace(0, len(training.y) - 1, n_rows).astype(np.intp)
        order = np.argsort(training.task.strata(training.y), kind="stable")
        return training.only_rows(np.sort(order[places]))

    def _tuning_rows(self, source: Source) -> Training:
        return source()

    def _judge(self, source: Source, tuner: Tuner) -> Callable[[Model], Scorer]:
        return tuner.scorer

    def _check_parameters(self) -> None:
        super()._check_parameters()
        require_choice("stop", self.stop, list(_PATIENCE))
        require_count("patience", self.effective_patience)

    def _publish(self, selection: Selection) -> None:
        super()._publish(selection)
        self.model_ranking_ = dict(selection.ranking)
        self.best_model_ = selection.models[0].name
        self.best_params_ = dict(selection.models[0].params)


def _penalised_deviance(training: Training, metric: str, loss: float, size: int) -> float:
    """Return minus twice the log-likelihood that a loss implies, plus what chance would gain."""
    # Rows of one group are not independent evidence.
    n = len(training.y if training.groups is None else np.unique(training.groups))
    if metric in ("log-loss", "partial-likelihood"):
        deviance = 2 * n * loss
    else:  # Other losses are read as a variance or, if they are absolute errors, its root.
        deviance = (2 if metric in ("mae", "mape") else 1) * n * np.log(max(loss, 1e-300))
    n_candidates = training.n_features - len(training.keep)
    return deviance + CHANCE_GAIN * np.log(n_candidates / np.arange(1, size + 1)).sum()


@dataclass(eq=False, repr=False)
class PublishedFVS(FVS):
    """The paper's protocol: tune on the first part of `split`, and pick by the second's score."""

    split: Any = None

    def _tuning_rows(self, source: Source) -> Training:
        return source().only_rows(self.split[0])

    def _judge(self, source: Source, tuner: Tuner) -> Callable[[Model], Scorer]:
        return self.tuner(self.problem(source(), [self.split]), tuner.model).scorer
