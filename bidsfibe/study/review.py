"""Before anything is fitted, collect every doubt about the columns that a run uses."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress

import numpy as np
import pandas as pd

from bidsfibe.arrays import Floats, Ints
from bidsfibe.data.conditions import parse_conditions
from bidsfibe.errors import BidsfibeError
from bidsfibe.phrases import quoted
from bidsfibe.settings import Settings
from bidsfibe.study.candidates import DEFAULT_TARGETS, UnknownColumnsError, choose_candidates
from bidsfibe.study.columns.declarations import Doubt, raise_doubts
from bidsfibe.study.columns.variable import Variable
from bidsfibe.study.study import Study

_AGE = re.compile(r"(?<![a-z])age(?![a-z])", re.IGNORECASE)
_MOST_LEVELS = 40
_LEVELS_PER_BEND = 7  # fewer cannot tell a curve from categories
_MOST_ROWS = _MOST_COLUMNS = 2000  # that are tested


def stop_on_doubts(study: Study, settings: Settings, extra: Iterable[str] = ()) -> None:
    """Stop once, with all the doubts. `extra` names used columns that `settings` does not."""
    raise_doubts(find_doubts(study, settings, extra), study.column_names())


def find_doubts(study: Study, settings: Settings, extra: Iterable[str] = ()) -> list[Doubt]:
    conditions = parse_conditions([*settings.where, *settings.train_on, *settings.adapt_on])
    extra = filter(
        None, [*extra, settings.contrast, settings.event, *(one.column for one in conditions)]
    )
    labels = _read(study, filter(None, (settings.site, settings.groups)), as_labels=True)
    doubts = [doubt for one in (*labels, *_read(study, extra)) for doubt in one.doubts]
    if settings.apply:  # the model knows which of its columns are categories
        return doubts
    targets = list(_read(study, settings.target or DEFAULT_TARGETS))
    targets = [one for one in targets if settings.target or one.declared.role != "ignore"]
    predictors = list(_read(study, (*settings.confounds, *settings.keep, *settings.clinical)))
    chosen = np.zeros(len(study.measures.features), dtype=bool)
    with suppress(UnknownColumnsError):  # assembling reports it, after --check has listed them
        chosen = choose_candidates(study.measures.features, settings)[0]
    for variable in (*targets, *predictors, *labels):
        chosen[study.columns_of(variable.name)] = False
    candidates = np.flatnonzero(chosen)
    for variable in (*targets, *predictors):
        doubts += variable.doubts
        if variable in predictors or not (settings.task or settings.event):
            doubts += _numbered_categories(variable, study.measures.values, candidates)
    for column in candidates if study.measures.doubts else ():
        doubts += study.measures.doubts.get(study.measures.features[column].name, [])
    return list(dict.fromkeys(doubts))


def _read(study: Study, names: Iterable[str], as_labels: bool = False) -> list[Variable]:
    """A column that is absent or unreadable is reported by the step that needs it."""
    variables = []
    for name in names:
        with suppress(BidsfibeError):
            variables.append(study.read(name, as_labels))
    return list(filter(None, variables))


def _numbered_categories(variable: Variable, values: Floats, candidates: Ints) -> Iterator[Doubt]:
    """Doubt a few whole numbers that the measures follow, but not in their order."""
    if (
        variable.categorical
        or variable.declared.type
        or variable.unit
        or _AGE.search(variable.name)
    ):
        return
    assert variable.numbers is not None
    rows = np.flatnonzero(~np.isnan(variable.numbers))
    levels = np.unique(variable.numbers[rows])
    if not 3 <= len(levels) <= min(_MOST_LEVELS, len(rows) / 5) or (levels % 1).any():
        return
    rows = rows[:: 1 + len(rows) // _MOST_ROWS]
    columns = candidates[:: 1 + len(candidates) // _MOST_COLUMNS]
    if not _departs_from_trend(variable.numbers[rows], values[np.ix_(rows, columns)]):
        return
    question = (
        f"'{variable.name}' holds {quoted([f'{level:g}' for level in levels])}, and the brain "
        "measures differ between these, but not in their order. Are they categories? If they are "
        "a quantity, write number under type."
    )
    yield Doubt(variable.name, question, "type", "category")
    if variable.codes and not variable.doubts:  # as categories, they would stay
        question = f"In '{variable.name}', {quoted(variable.codes)} stands for missing."
        yield Doubt(variable.name, question, "missing", ";".join(variable.codes))


def _departs_from_trend(codes: Floats, values: Floats) -> bool:
    """Test each measure's ranks for lack of fit to a smooth curve in the codes."""
    from scipy.special import fdtrc

    levels, level_of, sizes = np.unique(codes, return_inverse=True, return_counts=True)
    ranks = pd.DataFrame(values).rank()
    centred = (ranks - ranks.mean()).fillna(0).to_numpy()
    centred = centred[:, centred.any(axis=0)]
    if not centred.size or len(levels) < 3:
        return False
    centred = centred / np.linalg.norm(centred, axis=0)
    sums = np.eye(len(levels))[level_of].T @ centred
    order = pd.Series(codes).rank().to_numpy() - (len(codes) + 1) / 2
    between = (sums**2 / sizes[:, None]).sum(axis=0)
    degree = 1 + len(levels) // _LEVELS_PER_BEND
    curves = np.linalg.qr(np.vander(order / len(codes), degree + 1))[0]
    trend = ((curves.T @ centred) ** 2).sum(axis=0)
    free, residual = len(levels) - 1 - degree, len(codes) - len(levels)
    noise = np.maximum(1 - between, 1e-12) / residual
    p_values = fdtrc(free, residual, np.maximum(between - trend, 0) / free / noise)
    is_large = between - trend - free * noise > trend.max() / 3
    return bool((is_large & (p_values < 1e-4 / len(p_values))).any())
