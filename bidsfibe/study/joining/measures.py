"""The scans-by-features matrix, and how several of them become one."""

import re
from collections import Counter
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from bidsfibe.arrays import Floats, Ints
from bidsfibe.errors import DataError
from bidsfibe.features import GLOBAL, NOT_APPLICABLE, Feature, feature_name
from bidsfibe.notes import note
from bidsfibe.study.columns.declarations import Doubt
from bidsfibe.study.joining.ids import Scan, loose_key, nothing_joins, respell, same_session
from bidsfibe.tables.cells import fold

OWN = "table"
"""The source of the features in a user's own table."""
COVARIATE = "covariate"
"""The source of a numeric column that is no brain measure, such as age or a test score."""
MAX_VALUES = 10**9
_EARLY_SESSION = re.compile(r"ses-(?:(screen|enrol|sc(?:mri)?$)|(baseline|bl$))", re.IGNORECASE)
_TOLERANCE = 1e-5
# Two tables have other units if one starts this many times above the other's highest value.
_OTHER_UNIT = 5


@dataclass(frozen=True, eq=False)
class Measures:
    origin: Path
    scans: list[Scan]
    values: Floats
    features: list[Feature]
    faults: dict[str, str] = field(default_factory=dict)
    """Features that cannot be read, with the error to give if an analysis wants them."""
    doubts: dict[str, list[Doubt]] = field(default_factory=dict)


def identity(feature: Feature) -> str:
    """Give the same text to two spellings of one measure of one region."""
    if NOT_APPLICABLE in (feature.region, feature.measure):
        return fold(feature.name)
    return fold(standard_name(feature))


def standard_name(feature: Feature) -> str:
    if feature.region == NOT_APPLICABLE:
        return feature.name
    return feature_name(feature.atlas, feature.hemisphere, feature.region, feature.measure)


def combine(parts: list[Measures]) -> tuple[Measures, list[str]]:
    """Join tables by scan, in the order of their ids. Also return notes."""
    placed, notes = _respelled_scans(parts)
    scans = sorted(
        dict.fromkeys(scan for some in placed for scan in some),
        key=lambda scan: (loose_key(scan.participant), scan.participant, _session_order(scan)),
    )
    identities = [[identity(feature) for feature in part.features] for part in parts]
    _check_stacks(parts, placed, identities)
    if len(scans) * len(set().union(*identities)) > MAX_VALUES:
        raise DataError(f"The study has over {MAX_VALUES:,} values, which is the limit.")
    row_of = {scan: row for row, scan in enumerate(scans)}
    columns: list[_Column] = []
    known: dict[str, list[_Column]] = {}
    for part, its_scans, keys in zip(parts, placed, identities, strict=True):
        aligned = _aligned(part.values, np.array([row_of[scan] for scan in its_scans]), len(scans))
        for feature, key, values in zip(part.features, keys, aligned, strict=True):
            fault, doubts = part.faults.get(feature.name), part.doubts.get(feature.name, [])
            column = _Column(feature, values, part.origin, fault, doubts)
            alike = known.setdefault(key, [])
            if not any(other.absorb(column) for other in _possible_repeats(alike, column)):
                alike.append(column)
                columns.append(column)
    notes += _rename_duplicates(columns)
    is_whole = len(parts) == 1 and len(columns) == len(aligned)
    merged = aligned if is_whole else np.array([column.values for column in columns])
    values = merged.reshape(-1, len(scans)).T
    faults = {column.feature.name: column.fault for column in columns if column.fault}
    features = [column.feature for column in columns]
    doubted = {column.feature.name: column.doubts for column in columns if column.doubts}
    return Measures(parts[0].origin, scans, values, features, faults, doubted), notes


def _aligned(values: Floats, rows: Ints, n_scans: int) -> Floats:
    """Return features by scans, with the table's rows at these places. It may be a view."""
    if np.array_equal(rows, np.arange(n_scans)) and values.flags.writeable:
        return np.ascontiguousarray(values.T)
    aligned = np.full((values.shape[1], n_scans), np.nan)
    aligned[:, rows] = values.T
    return aligned


@dataclass
class _Column:
    feature: Feature
    values: Floats
    origin: Path
    fault: str | None
    doubts: list[Doubt]

    @cached_property
    def outline(self) -> tuple[bytes, float]:
        """Which scans have a value, and the first of these values."""
        present = ~np.isnan(self.values)
        return np.packbits(present).tobytes(), float(self.values[present.argmax()])

    def absorb(self, other: "_Column") -> bool:
        """Take in a repeat of this column, or the same column for other participants."""
        # FreeSurfer's totals differ in their last digits from one atlas's table to the next.
        tolerance = 0.01 if self.feature.atlas == GLOBAL else _TOLERANCE
        differ = np.abs(self.values - other.values) > tolerance * np.abs(self.values)
        if self.feature.name != other.feature.name and self.feature.atlas != NOT_APPLICABLE:
            # Tables that merge FreeSurfer versions fill a region's other spelling with zeros.
            ours, theirs = self.values == 0, other.values == 0
            if not (differ & ~ours & ~theirs).any():
                self.values[ours & differ], differ[:] = np.nan, False
        same_total = self.feature.atlas == GLOBAL and self.feature.name == other.feature.name
        if differ.any() and not same_total:
            if (clash := self._clash(other)) is None:
                return False
            self.fault = clash
        self.fault = self.fault or other.fault or self._other_scale(other)
        self.doubts = self.doubts + other.doubts
        np.copyto(self.values, other.values, where=np.isnan(self.values))
        vars(self).pop("outline", None)
        return True

    def _other_scale(self, other: "_Column") -> str | None:
        """Explain why two tables' rows of this measure cannot be stacked, if their units differ."""
        name, units = self.feature.name, {self.feature.unit, other.feature.unit} - {NOT_APPLICABLE}
        ours, theirs = (one.values[~np.isnan(one.values)] for one in (self, other))
        if not (ours.size and theirs.size and np.isnan(self.values[~np.isnan(other.values)]).any()):
            return None
        (low, high), (start, end) = sorted((one.min(), one.max()) for one in (ours, theirs))
        is_apart = min(ours.size, theirs.size) >= 5 and low > 0 and start > _OTHER_UNIT * high
        if len(units) < 2 and not is_apart:
            return None
        seen = (
            " and ".join(sorted(units))
            if len(units) > 1
            else f"{low:g} to {high:g}, and {start:g} to {end:g}"
        )
        return (
            f"'{name}' has other units in {self.origin} than in {other.origin} ({seen}). "
            "Convert it to one unit."
        )

    def _clash(self, other: "_Column") -> str | None:
        """Explain differing values, unless they are those of another measure."""
        name = self.feature.name
        if (self.origin, name) == (other.origin, other.feature.name):
            return f"{self.origin} has two different columns named '{name}'. Rename or remove one."
        ours, theirs = ~np.isnan(self.values), ~np.isnan(other.values)
        if 2 * (ours & theirs).sum() < min(ours.sum(), theirs.sum()):
            return (
                f"A few ids are in both {self.origin} and {other.origin}, with different values "
                f"of '{name}'. Keep one row for each, or give different people different ids."
            )
        return None


def _possible_repeats(alike: list[_Column], new: _Column) -> list[_Column]:
    """Return the columns that `new` may repeat or extend, since comparing them all is slow.

    Hundreds of files may each hold another measure of the same scans under one name.
    """
    if len(alike) < 2 or new.feature.atlas == GLOBAL:
        return alike
    scans, first = new.outline
    margin = 2 * _TOLERANCE * abs(first)
    return [
        one
        for one in alike
        if one.outline[0] != scans
        or not abs(one.outline[1] - first) > margin
        or one.origin is new.origin
    ]


def _session_order(scan: Scan) -> tuple[int, str]:
    """Sort sessions by name, but screening and baseline before `m06` or `2_year_follow_up`."""
    if scan.session == NOT_APPLICABLE:
        return 0, ""
    early = _EARLY_SESSION.match(scan.session)
    return (early.lastindex or 0) if early else 3, loose_key(scan.session)


def _respelled_scans(parts: list[Measures]) -> tuple[list[list[Scan]], list[str]]:
    """Spell each table's scans in one way, and give shared anatomy to the first session."""
    participants: dict[str, None] = {}
    sessions: dict[str, str] = {}
    placed: list[list[Scan]] = []
    for part in parts:
        scans = [scan for scan in respell([*part.scans], participants, str(part.origin)) if scan]
        participants |= dict.fromkeys(scan.participant for scan in scans)
        for row, (who, when) in enumerate(scans):
            if when != NOT_APPLICABLE:
                scans[row] = Scan(who, sessions.setdefault(same_session(when), when))
        placed.append(scans)
    return placed, _share_anatomy(placed) if sessions else []


def _share_anatomy(placed: list[list[Scan]]) -> list[str]:
    first: dict[str, Scan] = {}
    for scan in sorted({scan for scans in placed for scan in scans}, key=_session_order):
        if scan.session != NOT_APPLICABLE:
            first.setdefault(scan.participant, scan)
    is_shared = False
    for scans in placed:
        own = set(scans)
        for row, scan in enumerate(scans):
            if scan.session == NOT_APPLICABLE and first.get(scan.participant, scan) not in own:
                scans[row] = first[scan.participant]
                is_shared = True
    return [note("measures_without_session")] if is_shared else []


def _check_stacks(parts: list[Measures], placed: list[list[Scan]], keys: list[list[str]]) -> None:
    """A table of other people is fine with the same columns; else its ids failed to join."""
    people, seen = set[str](), set[str]()
    for part, scans, its_keys in zip(parts, placed, keys, strict=True):
        own = {key for key, one in zip(its_keys, part.features, strict=True) if one.atlas != GLOBAL}
        theirs = {scan.participant for scan in scans}
        if people and own and people.isdisjoint(theirs) and seen.isdisjoint(own):
            raise nothing_joins(part.origin, part.scans, parts[0].scans)
        people |= theirs
        seen.update(its_keys)


def _rename_duplicates(columns: list[_Column]) -> list[str]:
    """Rename columns that share a name: by what they measure, else by the file they are from."""
    renamed: dict[int, None] = {}
    for rename in (
        lambda column, _: standard_name(column.feature),
        lambda column, _: f"{column.origin.stem}:{column.feature.name}",
        lambda column, place: f"{column.feature.name}:{place + 1}",
    ):
        counts = Counter(fold(column.feature.name) for column in columns)
        if len(counts) == len(columns):
            break
        for place, column in enumerate(columns):
            if counts[fold(column.feature.name)] > 1:
                column.feature = replace(column.feature, name=rename(column, place))
                renamed[place] = None
    if not renamed:
        return []
    example = columns[next(iter(renamed))].feature.name
    return [note("renamed_columns", n_columns=len(renamed), example=example)]
