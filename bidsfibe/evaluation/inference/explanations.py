"""Does a column that no option names explain a finding away?

It does if the outcome follows the column, the features follow it given the outcome, and the
finding vanishes given it. Only the last step needs new shuffles, and few columns reach it.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.linalg import orth
from scipy.special import betainc, logsumexp

from bidsfibe.arrays import Floats
from bidsfibe.data.columns import AGE_NAME
from bidsfibe.data.data import AnalysisData, Loader, Role, Sites
from bidsfibe.data.encoding import EncodedTable, encode_table
from bidsfibe.evaluation.inference.association import Evidence, share_as_high, shuffled_statistics
from bidsfibe.evaluation.inference.shuffles import covariate_design, shared_places
from bidsfibe.evaluation.preprocessing.least_squares import curves
from bidsfibe.results.records import Explanation, OtherColumns
from bidsfibe.results.verdict import LEVEL
from bidsfibe.selection.scaling import Scaling

_OUTCOME_LEVEL = 0.01
_FEATURES_FOLLOW = np.log(1000)  # Chance gives so high a Bayes factor at most once in as many.
# A quantity that explains more of the outcome measures it, as a rating scale does its diagnosis.
_SCALE_SHARE = 0.45
_MOST_TESTED, _SHUFFLES = 5, 499
_ROWS_PER_CATEGORY = 5
_MOST_CODES, _ROWS_PER_CODE = 30, 10  # So few different numbers may be codes, as of sites.


class _Suspect(NamedTuple):
    at: int
    """Its position among the unused columns."""
    terms: Floats
    """Orthonormal, and apart from the design."""
    fitted: Floats
    """What it explains of the outcome."""


def examine_columns(load: Loader, null: Floats, seed: int) -> OtherColumns:
    """`null` holds the direct test's statistics of shuffled outcomes."""
    data = load()
    basis, outcome = orth(covariate_design(data), rcond=1e-8), data.task.as_numbers(data.y)
    residual = _apart_from(basis, _standardised(outcome))
    columns = zip(data.unused.values.T, data.unused.is_text, strict=True)
    usable = {at: one for at, one in enumerate(columns) if _is_usable(*one)}
    suspects = []
    for at, column in usable.items():
        terms = _span(_apart_from(basis, _terms(*column)))
        fitted = terms @ (terms.T @ residual)
        may_be_scale = not _is_category(*column) and not AGE_NAME.search(data.unused.names[at])
        is_scale = may_be_scale and (fitted**2).sum() > _SCALE_SHARE * (residual**2).sum()
        if (
            not is_scale
            and _p_value(residual, fitted, terms.shape[1], basis.shape[1]) <= _OUTCOME_LEVEL
        ):
            suspects.append(_Suspect(at, terms, fitted))
    tested = _shortlist(data, basis, residual, suspects, null.max(), seed) if suspects else []
    found = [_given_column(data, at, seed) for at in tested]
    return OtherColumns(len(usable), [one for one in found if one.p_value > LEVEL])


def _shortlist(
    data: AnalysisData,
    basis: Floats,
    residual: Floats,
    suspects: list[_Suspect],
    chance: float,
    seed: int,
) -> list[int]:
    """Return the columns that the features follow, and that leave the least of the finding."""
    evidence, outcome = Evidence.of(data, basis, seed), data.task.as_numbers(data.y)
    with_outcome = _span(np.column_stack([basis, residual, curves(outcome)]))

    def statistics(columns: Floats) -> Floats:
        return evidence.statistics(columns.T.astype(np.float32))

    left = {}
    for at, terms, fitted in suspects:
        own = statistics(_apart_from(with_outcome, np.column_stack([fitted, terms])))
        follows = logsumexp(own, b=1 / len(own)) > max(_FEATURES_FOLLOW, chance)
        # A version is no measure of the outcome, even where the two coincide.
        if follows or data.unused.names[at] in data.unused.versions:
            left[at] = statistics(residual - fitted).sum()
    return [at for at in sorted(left, key=left.__getitem__)[:_MOST_TESTED] if left[at] <= chance]


def _given_column(data: AnalysisData, at: int, seed: int) -> Explanation:
    """Repeat the direct test with the column as sites, or as a confound."""
    name, values = data.unused.names[at], data.unused.values[:, at]
    if is_category := _is_category(values, data.unused.is_text[at]):
        codes = pd.factorize(values, use_na_sentinel=False)[0]
        if data.site:
            codes = pd.factorize(codes * len(data.site.names) + data.site.codes)[0]
        given = replace(data, site=Sites(name, [*map(str, range(codes.max() + 1))], codes))
    else:
        column = encode_table(pd.DataFrame(_standardised(values[:, None]), columns=[name]))
        table = EncodedTable.side_by_side([data.table, column])
        given = replace(data, table=table, roles=np.append(data.roles, Role.CONFOUND))
    [places] = shared_places([data.ids])
    statistics = shuffled_statistics(lambda: given, places, _SHUFFLES, seed).statistics
    is_site = is_category and not data.site and bool(data.unused.is_text[at])
    p_value, option = float(share_as_high(statistics)[0]), "site" if is_site else "confounds"
    return Explanation(name, p_value, option, name in data.unused.versions)


def _count(values: Floats) -> int:
    return len(np.unique(values[~np.isnan(values)]))


def _is_usable(values: Floats, is_text: bool) -> bool:
    if is_text:
        return 2 <= _count(values) <= len(values) / _ROWS_PER_CATEGORY
    return _count(values) >= 2 and np.isnan(values).mean() <= 0.5


def _is_category(values: Floats, is_text: bool) -> bool:
    # A scale that only patients have would give their diagnosis away by its gaps.
    is_complete = np.isnan(values).mean() <= 0.1
    is_coarse = _count(values) <= min(_MOST_CODES, len(values) / _ROWS_PER_CODE)
    return bool(is_text or (is_complete and is_coarse))


def _terms(values: Floats, is_text: bool) -> Floats:
    if _is_category(values, is_text):
        codes = pd.factorize(values, use_na_sentinel=False)[0]
        return (codes[:, None] == np.arange(codes.max() + 1)).astype(float)
    column = _standardised(values[:, None])
    return np.column_stack([column, curves(column)])


def _standardised(columns: Floats) -> Floats:
    return Scaling.fit(columns).apply(columns)


def _apart_from(basis: Floats, columns: Floats) -> Floats:
    return columns - basis @ (basis.T @ columns)


def _span(columns: Floats) -> Floats:
    """Return an orthonormal basis, which is empty for columns of mere rounding error."""
    squares, axes = np.linalg.eigh(columns.T @ columns)
    kept = squares > 1e-6
    return np.asarray(columns @ (axes[:, kept] / np.sqrt(squares[kept])))


def _p_value(outcome: Floats, fitted: Floats, n_terms: int, n_fixed: int) -> float:
    """The F test of a fit, for the column of the outcome that it fits best."""
    dof = len(outcome) - n_fixed - n_terms
    if not n_terms or dof < 1:
        return 1.0
    shares = np.square(fitted).sum(axis=0) / np.maximum(np.square(outcome).sum(axis=0), 1e-12)
    return float(betainc(dof / 2, n_terms / 2, max(1 - shares.max(), 0)) * len(shares))
