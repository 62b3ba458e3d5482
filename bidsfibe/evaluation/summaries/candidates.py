"""Each feature's weight, its own effect, and how steadily it is chosen."""

from collections import Counter
from collections.abc import Iterator
from functools import partial
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import stats
from scipy.linalg import orth
from scipy.optimize import minimize

from bidsfibe.arrays import Bools, Floats, Ints, group_sums, row_blocks, take_columns
from bidsfibe.data.data import AnalysisData, Loader, Role
from bidsfibe.evaluation.inference.association import Singles
from bidsfibe.evaluation.inference.intervals import q_values
from bidsfibe.evaluation.inference.shuffles import Places, Shuffler, covariate_design
from bidsfibe.evaluation.preprocessing.least_squares import least_squares, residuals, with_intercept
from bidsfibe.evaluation.preprocessing.steps import prepare
from bidsfibe.features import HEAD_SIZE, Feature
from bidsfibe.models.survival import RiskSets
from bidsfibe.results.store import FEATURE_COLUMNS
from bidsfibe.results.verdict import LEVEL
from bidsfibe.selection.scaling import Scaling, observed_mean
from bidsfibe.selection.search import Selection
from bidsfibe.tasks.classification import control_class

_STAND_IN_CORRELATION = 0.5
_COLUMNS_AT_ONCE = 64
_ESTIMATES = ["effect", "effect_low", "effect_high", "p"]
_NO_SPREAD = 1e-5  # of a feature's own: the covariates leave only rounding error
_TIE = 1e-5
_NEWTON_STEPS, _STEPS_TO_HALVE, _LONGEST_STEP, _CONVERGED = 60, 15, 0.5, 1e-3
_COX_PENALTY = 0.01  # keeps finite the hazard of a site without events


class Described(NamedTuple):
    candidates: pd.DataFrame
    nogueira: float


def describe_candidates(load: Loader, final: Selection, folds: list[Selection]) -> Described:
    """Describe on all rows. Nothing here feeds a held-out score."""
    data = load()
    names, n_features = data.X.names, len(data.X.names)
    chosen = np.array([np.isin(np.arange(n_features), fold.selected) for fold in folds])
    preprocessing, training = prepare(data, np.arange(len(data.y)), standardize=True)
    first_columns = np.searchsorted(data.X.owners, np.arange(n_features))
    X = take_columns(training.X, first_columns)
    if data.X.levels:
        X = X * ~data.X.categorical  # A category has no one direction.

    confounds = preprocessing.confound_scaling.apply(data.confounds.values)
    parts = []
    for block in row_blocks(X.T, _COLUMNS_AT_ONCE):
        missing = np.isnan(data.X.values[:, first_columns[block]])
        parts.append(_associations(data, np.where(missing, np.nan, X[:, block]), confounds))
    r, p = np.concatenate(parts, axis=1)
    weight = pd.Series(final.weights, dtype=float).reindex(range(n_features), fill_value=0.0)
    rank = pd.Series({feature: i + 1 for i, feature in enumerate(final.selected)}, dtype="Int64")
    stand_ins = {
        feature: "; ".join(str(names[other]) for other in _stand_ins(X, feature, chosen))
        for feature in final.selected
    }
    table = pd.DataFrame(
        {
            "rank": rank.reindex(range(n_features)),
            "weight": weight,
            "relative_weight": weight / (weight.sum() or 1.0),
            "direction": pd.array(np.where(p <= LEVEL, np.sign(r), np.nan), dtype="Int64"),
            "r": r,
            "p": p,
            "q": q_values(p),
            "frequency": chosen.mean(axis=0),
            "chance_frequency": np.nan,
            "stand_ins": pd.Series({f: s for f, s in stand_ins.items() if s}, dtype=str),
        },
        index=range(n_features),
    )
    table = describe_features(data, names).join(table)
    return Described(table, nogueira_index(np.delete(chosen, list(data.keep), axis=1)))


def describe_features(data: AnalysisData, names: list[Any]) -> pd.DataFrame:
    """Return the columns that say what each feature is."""
    described = map(attrgetter("name", *FEATURE_COLUMNS[1:]), map(data.describe, names))
    return pd.DataFrame(described, columns=FEATURE_COLUMNS).assign(feature=names)


def describe_effects(load: Loader, places: Places, n_shuffles: int, seed: int) -> pd.DataFrame:
    """Return effects.tsv: each imaging feature alone, given the direct test's covariates."""
    data = load()
    imaging, task = data.columns(Role.IMAGING), data.task
    imaging = imaging.take(np.flatnonzero(~imaging.categorical))
    outcomes, compared, reference = task.as_numbers(data.y), list(task.number_names), None
    if compared:
        # Against all others, the middle stage of a disease could seem to be the healthiest.
        reference = control_class(compared, data.class_labels)
        reference = compared[0] if reference is None else reference
        outcomes = np.delete(outcomes, compared.index(reference), axis=1)
        compared.remove(reference)
    estimates = np.full((len(_ESTIMATES), outcomes.shape[1], len(imaging.names)), np.nan)
    observed, highest = np.zeros(estimates.shape[1:]), np.zeros(1 + n_shuffles)
    shuffler = Shuffler.of(data, places)
    for at, y in enumerate(outcomes.T):
        tests = []
        for columns, basis in _designs(data, imaging.names, np.delete(outcomes, at, axis=1)):
            directions = np.zeros((len(data.y), len(columns)), np.float32, order="F")
            cox = _Cox(data, basis) if task.effect == "hazard_ratio" else None
            for block in row_blocks(directions.T, _COLUMNS_AT_ONCE):
                X = _adjusted(imaging.values[:, columns[block]], basis)
                directions[:, block] = _at_unit_length(np.nan_to_num(X))
                with np.errstate(divide="ignore", invalid="ignore"):
                    found = cox.effects(X) if cox else _linear_effects(data, X, y, basis)
                estimates[:, at, columns[block]] = found
            left = residuals(basis, y[:, None])[:, 0]
            tests.append(partial(_correlation_sizes, left, basis, directions))
            [observed[at, columns]] = tests[-1](np.arange(len(y))[None])
        if tests:
            maxima = [
                np.max([test(donors).max(axis=1) for test in tests], axis=0)
                for donors in shuffler.batches(seed, n_shuffles)
            ]
            highest = np.maximum(highest, np.concatenate(maxima))

    features = describe_features(data, imaging.names)
    by_class = [
        features.assign(**{"class": str(name), "reference": str(reference)}) for name in compared
    ]
    table = pd.concat(by_class or [features], ignore_index=True)
    table[_ESTIMATES] = estimates.reshape(len(_ESTIMATES), -1).T
    p = table["p"].to_numpy()
    n_lower = np.sort(highest).searchsorted(observed.ravel() - _TIE)
    table = table.assign(q=q_values(p), p_fwer=np.maximum(1 - n_lower / len(highest), p))
    for code, name in enumerate(task.classes):
        means = pd.DataFrame(imaging.values[data.y == code]).mean().to_numpy()
        table[f"mean_{name}"] = np.tile(means, outcomes.shape[1])
    return table


def nogueira_index(chosen: Bools) -> float:
    """Stability of subsets, one a row (Nogueira et al. 2018): 1 if identical, near 0 if random."""
    if len(chosen) < 2 or not chosen.any() or chosen.all():
        return np.nan
    share = chosen.mean()
    return float(1 - chosen.var(axis=0, ddof=1).mean() / (share * (1 - share)))


def _associations(data: AnalysisData, X: Floats, confounds: Floats) -> tuple[Floats, Floats]:
    """Pearson r and its p-value over each feature's observed rows, after the confounds."""
    target = data.task.as_numbers(data.y)
    if target.shape[1] > 1:
        return np.full(X.shape[1], np.nan), np.full(X.shape[1], np.nan)
    design = with_intercept(confounds)
    y = np.where(np.isnan(X), np.nan, target)
    X, y = (values - design @ least_squares(design, values) for values in (X, y))
    spread = observed_mean(X**2)
    # Related rows count once, which errs on the side of caution.
    n_units = (~np.isnan(X)).mean(axis=0) * len(np.unique(data.units))
    freedom = n_units - 1 - np.linalg.matrix_rank(design)
    with np.errstate(divide="ignore", invalid="ignore"):
        r = observed_mean(X * y) / np.sqrt(spread * observed_mean(y**2))
        r = np.where(spread > 1e-20, np.clip(r, -1, 1), np.nan)
        return r, 2 * stats.t.sf(np.abs(r) * np.sqrt(freedom / (1 - r**2)), freedom)


def _designs(data: AnalysisData, names: list[Any], others: Floats) -> Iterator[tuple[Ints, Floats]]:
    """Yield features, with orthonormal columns that span what they are adjusted for."""
    design = np.column_stack([covariate_design(data), others])
    scaled = np.zeros(len(names), dtype=bool)
    if data.head_size is not None:
        scaled[:] = [_grows_with_head(data.describe(name)) for name in names]
        head = data.head_size[:, None]
        if scaled.any():
            with_head = np.column_stack([design, Scaling.fit(head).apply(head)])
            yield np.flatnonzero(scaled), orth(with_head, rcond=1e-8)
    if not scaled.all():
        yield np.flatnonzero(~scaled), orth(design, rcond=1e-8)


def _grows_with_head(feature: Feature) -> bool:
    measure = feature.measure.lower()
    return ("volume" in measure or "area" in measure) and feature.region != HEAD_SIZE


def _adjusted(X: Floats, basis: Floats) -> Floats:
    """Return residuals in each feature's standard deviations, and NaN if none are left."""
    X = X.astype(float)
    X = residuals(basis, np.where(np.isnan(X), np.nan, Scaling.fit(X).apply(X)))
    return np.where(observed_mean(X**2) > _NO_SPREAD**2, X, np.nan)


def _at_unit_length(columns: Floats) -> Floats:
    lengths = np.linalg.norm(columns, axis=0)
    return columns / np.where(lengths > _NO_SPREAD, lengths, np.inf)


def _correlation_sizes(y: Floats, basis: Floats, directions: Singles, donors: Ints) -> Singles:
    """Return the size of each feature's partial correlation with each shuffle of `y`."""
    outcomes = y[donors]
    left = _at_unit_length((outcomes - outcomes @ basis @ basis.T).T)
    products = left.T.astype(np.float32) @ directions
    return np.abs(products, out=products)


def _clustered(groups: Ints, scores: Floats, seen: Bools) -> tuple[Floats, Floats]:
    """Return the variance of each column's sum among related rows, and its degrees of freedom."""
    freedom = (group_sums(seen.astype(float), groups) > 0).sum(axis=0) - 1.0
    return (group_sums(scores, groups) ** 2).sum(axis=0) * (freedom + 1) / freedom, freedom


def _linear_effects(data: AnalysisData, X: Floats, y: Floats, basis: Floats) -> Floats:
    """Regress adjusted features on y: Cohen's d for a class, and else the partial correlation."""
    seen = ~np.isnan(X)
    X, Y = np.nan_to_num(X), np.nan_to_num(_adjusted(np.where(seen, y[:, None], np.nan), basis))
    n, squares = seen.sum(axis=0), (Y**2).sum(axis=0)
    slope = (X * Y).sum(axis=0) / squares
    errors, freedom = X - slope * Y, n - basis.shape[1] - 1.0
    spread = np.sqrt((errors**2).sum(axis=0) / freedom)
    error, t_freedom = spread / np.sqrt(squares), freedom
    if data.groups is not None:
        variance, t_freedom = _clustered(data.groups, errors * Y, seen)
        error = np.sqrt(variance * (n - 1) / freedom) / squares
    # asinh(slope / unit) has a steady variance. For a correlation, it is Fisher's z.
    unit = (
        spread * np.sqrt(freedom / squares) * (np.sqrt(2) if data.task.effect == "cohens_d" else 1)
    )
    reach = np.arcsinh(stats.t.isf(LEVEL / 2, t_freedom) * error / unit)
    ends = np.arcsinh(slope / unit) + np.outer([0, -1, 1], reach)
    if data.task.effect == "cohens_d":
        share = y @ seen / n
        effects = np.sinh(ends) * unit / spread / np.sqrt(share * (1 - share))
    else:
        effects = np.tanh(ends)
    return np.vstack([effects, 2 * stats.t.sf(np.abs(slope / error), t_freedom)])


class _Cox:
    """A Cox model for each feature beside the covariates. Arrays have a line for each model.

    All models step by the covariates' curvature in the model without features, which spares a
    matrix for each.
    """

    def __init__(self, data: AnalysisData, basis: Floats) -> None:
        self.sets = RiskSets.of(data.y)
        order = self.sets.order
        self.units, self.are_related = data.units[order], data.groups is not None
        self.Z = (basis - basis.mean(axis=0))[order].T * np.sqrt(len(order))
        seen = np.ones((1, len(order)), dtype=bool)

        def loss(slopes: Floats) -> tuple[float, Floats]:
            risk, shrunk = slopes @ self.Z, _COX_PENALTY * slopes
            value = len(order) * self.sets.loss(risk[np.argsort(order)]) + shrunk @ slopes / 2
            martingale, _, _ = self.sets.derivatives(risk, self.Z[:1], seen)
            return float(value), shrunk - self.Z @ martingale[0]

        self.slopes = minimize(loss, np.zeros(len(self.Z)), jac=True, method="BFGS").x
        _, self.curved, _ = self.sets.derivatives(self.slopes @ self.Z, self.Z, seen)
        self.inverse = np.linalg.inv(self.curved @ self.Z.T + _COX_PENALTY * np.eye(len(self.Z)))

    def effects(self, X: Floats) -> Floats:
        """Return hazard ratios with their intervals and p-values, or NaN where none is finite."""
        X = np.ascontiguousarray(X[self.sets.order].T)
        seen, X = ~np.isnan(X), np.nan_to_num(X)
        # Apart from the covariates, a feature's slope can take steps of its own.
        X -= X @ self.curved.T @ self.inverse @ self.Z
        slope, others = np.zeros(len(X)), np.tile(self.slopes, (len(X), 1))
        error = np.full(len(X), np.nan)
        # Wald's test finds too much in skewed features and among relatives.
        _, _, scores = self.sets.derivatives(others @ self.Z, X, seen)
        variance, freedom = _clustered(self.units, scores.T, seen.T)
        p = stats.chi2.sf(scores.sum(axis=1) ** 2 / variance, 1)
        at = np.flatnonzero(seen.any(axis=1))
        for done_steps in range(_NEWTON_STEPS):
            rate = 0.5 ** (done_steps // _STEPS_TO_HALVE)  # An outlier can make full steps cycle.
            x, risk = X[at], slope[at, None] * X[at] + others[at] @ self.Z
            martingale, curved, scores = self.sets.derivatives(risk, x, seen[at])
            shared = curved @ self.Z.T
            moves = (martingale @ self.Z.T - _COX_PENALTY * others[at]) @ self.inverse
            information = (curved * x).sum(axis=1) - (shared @ self.inverse * shared).sum(axis=1)
            step = ((martingale * x).sum(axis=1) - (shared * moves).sum(axis=1)) / information
            step = step.clip(-_LONGEST_STEP, _LONGEST_STEP)
            slope[at] += rate * step
            others[at] += rate * (moves - step[:, None] * shared @ self.inverse)
            variance = information
            if self.are_related:
                variance, _ = _clustered(self.units, scores.T, seen[at].T)
            done = np.abs(step) < _CONVERGED
            error[at[done]] = (np.sqrt(variance) / information)[done]
            if not len(at := at[~done]):
                break
        ends = slope + np.outer([0, -1, 1], stats.t.isf(LEVEL / 2, freedom) * error)
        p = np.maximum(p, 2 * stats.t.sf(np.abs(slope / error), freedom))
        return np.vstack([np.exp(ends.clip(-50, 50)), p])


def _stand_ins(X: Floats, feature: int, chosen: Bools) -> list[int]:
    """In each training set that passed `feature` over, the closest one chosen, if it is close."""
    counts: Counter[int] = Counter()
    for subset in chosen[~chosen[:, feature]]:
        others = np.flatnonzero(subset)
        closeness = np.abs(X[:, feature] @ X[:, others]) / len(X)
        if closeness.max(initial=0.0) >= _STAND_IN_CORRELATION:
            counts[int(others[closeness.argmax()])] += 1
    return [other for other, _ in counts.most_common()]
