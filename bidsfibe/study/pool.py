"""What the targets of a run draw on: the design, the candidates, and the rows that have them."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from bidsfibe.arrays import Bools, Ints
from bidsfibe.errors import DataError
from bidsfibe.settings import Settings
from bidsfibe.study.candidates import choose_candidates
from bidsfibe.study.design import Design, all_missing, leave_out, read_design, read_predictors
from bidsfibe.study.question import CLINICAL
from bidsfibe.study.study import Study
from bidsfibe.study.variable import Variable


@dataclass(frozen=True, eq=False)
class Pool:
    study: Study
    settings: Settings
    design: Design
    clinical: list[Variable]
    keep: list[Variable]
    candidates: Ints
    dropped: dict[str, str]
    gaps: dict[str, Bools]


def make_pool(study: Study, settings: Settings, targets: list[str]) -> Pool:
    measures = study.measures
    design = read_design(study, list(settings.confounds), settings.site, settings.groups)
    keep = read_predictors(study, list(settings.keep), "--keep")
    clinical = read_predictors(study, list(settings.clinical), "--clinical")
    clinical = [one for one in clinical if all(one.name != kept.name for kept in keep)]
    chosen, dropped, notes = choose_candidates(measures.features, settings)
    study.notes.extend(notes)
    dropped = study.not_measures | dropped
    roles = [("target", name) for name in targets]
    roles += [(role, variable.name) for role, variable in design.roles()]
    roles += [(CLINICAL, variable.name) for variable in (*keep, *clinical)]
    for role, name in roles:
        for column in study.columns_of(name):
            chosen[column] = False
            dropped[measures.features[column].name] = f"is a {role}"
    dropped = {name: why for name, why in dropped.items() if why != f"is a {CLINICAL}"}
    candidates = np.flatnonzero(chosen)
    for name, fault in measures.faults.items():
        if any(chosen[column] for column in study.columns_of(name)):
            raise DataError(f"{fault} To do without the column, use --exclude.")
    gaps = design.gaps()
    if candidates.size:
        gaps["no value for any candidate"] = all_missing(measures.values.T[candidates].T)
    return Pool(study, settings, design, clinical, keep, candidates, dropped, gaps)


def rows_for(pool: Pool, target: Variable) -> tuple[Ints, pd.DataFrame]:
    """Return the rows that can be used for a target, and who is left out."""
    gaps = {f"no value for '{target.name}'": target.labels.isna(), **pool.gaps}
    usable = ~np.any(list(gaps.values()), axis=0)
    repeated = _repeated_scans(pool.study, pool.candidates, usable)
    return leave_out(pool.study, gaps | {"the same measures as an earlier session": repeated})


def _repeated_scans(study: Study, candidates: Ints, usable: Bools) -> Bools:
    """Mark sessions that only repeat an earlier one, as when they share their anatomy."""
    scans, values = study.measures.scans, study.measures.values
    repeats = np.zeros(len(scans), dtype=bool)
    seen = set()
    several = study.ids["participant_id"].duplicated(keep=False).to_numpy()
    for row in np.flatnonzero(usable & several) if candidates.size else ():
        key = (scans[row].participant, values[row, candidates].tobytes())
        repeats[row] = key in seen
        seen.add(key)
    return repeats
