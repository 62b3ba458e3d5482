"""Gather a study: its features, and the tables about its participants, joined by id."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from bidsfibe.errors import DataError, MissingInputError, NoMatchError, UsageError, did_you_mean
from bidsfibe.extract.tables import ParticipantTables, read_participant_tables, table_path
from bidsfibe.features import GLOBAL, HEAD_SIZE, NOT_APPLICABLE
from bidsfibe.files import read_json
from bidsfibe.settings import Settings
from bidsfibe.study import phenotypes, quality
from bidsfibe.study.cells import fold
from bidsfibe.study.feature_tables import read_feature_table, table_notes
from bidsfibe.study.ids import Scan, loose_key, match, same_session
from bidsfibe.study.measures import Measures, combine, standard_name
from bidsfibe.study.phenotypes import Phenotypes
from bidsfibe.study.rows import check_id_column
from bidsfibe.study.sheet import read_sheet
from bidsfibe.study.sidecars import describe_features
from bidsfibe.study.variable import Variable, from_numbers, quoted

logger = logging.getLogger(__name__)

_HEAD_SIZE_NAMES = ("tiv", "etiv", "icv", "vol_tiv", "EstimatedTotalIntraCranialVol")


@dataclass(frozen=True, eq=False)
class Study:
    dataset: str | None
    """The `Name` in dataset_description.json."""
    measures: Measures
    phenotypes: list[list[Phenotypes]]
    """In order of precedence. Tables of the same rank must agree."""
    beside_features: list[Phenotypes]
    """The feature tables again, for the outcomes and covariates that they may hold."""
    not_measures: dict[str, str]
    without_features: list[Scan]
    unreadable: list[str]
    """What is wrong with each table of the dataset that was passed over."""
    notes: list[str]
    inputs: list[Path]

    @cached_property
    def ids(self) -> pd.DataFrame:
        ids = pd.DataFrame(self.measures.scans, columns=["participant_id", "session_id"])
        has_sessions = (ids["session_id"] != NOT_APPLICABLE).any()
        return ids if has_sessions else ids[["participant_id"]]

    def table(self) -> pd.DataFrame:
        """Return the ids and every feature, one row a scan."""
        names = [feature.name for feature in self.measures.features]
        values = pd.DataFrame(self.measures.values, columns=names, copy=False)
        return pd.concat([self.ids, values], axis="columns")

    def sidecar(self) -> dict[str, Any]:
        """Return the JSON that goes beside the table, and tells what each column is."""
        return describe_features(self.measures.features)

    def columns_of(self, name: str) -> list[int]:
        """Find the feature of this name or standard name, or those that hold head size."""
        if fold(name) == HEAD_SIZE:
            parts = [(feature.atlas, feature.region) for feature in self.measures.features]
            return [column for column, part in enumerate(parts) if part == (GLOBAL, HEAD_SIZE)]
        return [self._columns[fold(name)]] if fold(name) in self._columns else []

    def find(self, name: str) -> Variable | None:
        """Give every scan its value of a column, from whichever table has it."""
        if fold(name) != HEAD_SIZE:
            return self._find(name)
        found = next(filter(None, map(self._find, _HEAD_SIZE_NAMES)), None)
        return found and replace(found, name=HEAD_SIZE)

    def require(self, name: str, option: str) -> Variable:
        if variable := self.find(name):
            return variable
        if fold(name) == HEAD_SIZE:
            raise UsageError(f"{option} {name}: no table has a head size (eTIV, TIV or ICV).")
        if self.unreadable:
            raise DataError(f"No readable table has a column '{name}'. {self.unreadable[0]}")
        features = (feature.name for feature in self.measures.features)
        hint = did_you_mean(name, [*features, *self.variable_names()])
        raise UsageError(f"{option}: no table has a column '{name}'.{hint}")

    def variable_names(self) -> list[str]:
        """List the columns that are likely outcomes or covariates."""
        names = (name for rank in self.phenotypes for table in rank for name in table.sheet.names)
        return [name for name in dict.fromkeys([*names, *self.not_measures]) if name]

    def _find(self, name: str) -> Variable | None:
        return next(filter(None, self._sources(name)), None)

    def _sources(self, name: str) -> Iterator[Variable | None]:
        scans, unjoined = self.measures.scans, []
        for rank in self.phenotypes:
            unjoined += [table for table in rank if table.fault]
            yield phenotypes.look_up(name, [table for table in rank if not table.fault], scans)
        for column in self.columns_of(name):
            feature = self.measures.features[column]
            if feature.name not in self.measures.faults:
                yield from_numbers(feature.name, self.measures.values[:, column])
        yield phenotypes.look_up(name, self.beside_features, scans)
        for table in unjoined:
            if table.fault and table.find(name):
                raise table.fault

    @cached_property
    def _columns(self) -> dict[str, int]:
        features = list(enumerate(self.measures.features))
        standard = {fold(standard_name(feature)): column for column, feature in features[::-1]}
        return standard | {fold(feature.name): column for column, feature in features}


def load_study(settings: Settings) -> Study:
    extracted = read_participant_tables(
        settings.output_dir, settings.participant_label, settings.session_label
    )
    versions = {Scan(*scan): found for scan, found in extracted.versions.items()}
    own = [read_sheet(path) for path in dict.fromkeys(settings.features_table)]
    given = [read_sheet(path) for path in dict.fromkeys(settings.phenotype)]
    tables = [read_feature_table(sheet, settings) for sheet in own]
    parts = [] if extracted.values.empty else [_as_measures(extracted, settings.output_dir)]
    parts += [table.measures for table in tables]
    if not parts:
        raise MissingInputError(
            f"There are no features in {settings.output_dir}. Run the participant level first, "
            "or give a table with --features-table."
        )
    everyone, notes = combine(parts)
    measures = _labelled(everyone, settings)
    scans = measures.scans

    # Ids are matched against everyone, so that a label cannot change who is who.
    def joined(table: Phenotypes) -> Phenotypes:
        place = {scan: row for row, scan in enumerate(scans)}
        pairs = ((place.get(everyone.scans[scan]), row) for scan, row in table.pairs)
        return replace(table, pairs=[(scan, row) for scan, row in pairs if scan is not None])

    unreadable: list[str] = []
    found, paths = phenotypes.read_dataset(settings.bids_dir, scans, unreadable)
    check_id_column(
        settings.id_column, [*own, *given, *(sheet for rank in found for sheet in rank)]
    )
    ranks = [
        [joined(phenotypes.join(sheet, everyone.scans, settings)) for sheet in rank]
        for rank in (given, *found)
    ]
    for table in ranks[0]:
        if table.fault:
            raise table.fault
    beside = [
        joined(phenotypes.join_rows(sheet, table.row_scans, everyone.scans, settings))
        for sheet, table in zip(own, tables, strict=True)
        if table.row_scans
    ]

    dataset = _dataset_name(settings.bids_dir)
    logger.info("%s: %d scans, %d features.", dataset or "The study", *measures.values.shape)
    notes += extracted.notes + table_notes(tables)
    notes += quality.version_notes(versions)
    notes += quality.outlier_notes(measures) + quality.duplicate_notes(measures)
    if unreadable:
        notes.append(f"{len(unreadable)} tables of the dataset could not be read; see the log.")
    return Study(
        dataset,
        measures,
        ranks,
        beside,
        not_measures={name: why for table in tables for name, why in table.not_measures.items()},
        without_features=_without_features(ranks, settings),
        unreadable=unreadable,
        notes=notes,
        inputs=[*_table_paths(settings, versions), *(sheet.path for sheet in own + given), *paths],
    )


def _as_measures(tables: ParticipantTables, origin: Path) -> Measures:
    scans = [Scan(*scan) for scan in tables.values.index]
    return Measures(origin, scans, tables.values.to_numpy(), list(tables.features.values()))


def _table_paths(settings: Settings, scans: dict[Scan, Any]) -> list[Path]:
    paths = (
        table_path(settings.output_dir, scan.participant.removeprefix("sub-"), session)
        for scan in scans
        for session in (None, scan.session.removeprefix("ses-"))
    )
    return [path for path in dict.fromkeys(paths) if path.is_file()]


def _labelled(measures: Measures, settings: Settings) -> Measures:
    """Keep the scans that --participant-label and --session-label ask for."""
    if not settings.participant_label and not settings.session_label:
        return measures
    people = {scan.participant for scan in measures.scans}
    if labels := settings.participant_label:
        found = match(people, labels, "--participant-label")
        if unknown := [label for label in labels if label not in found]:
            logger.warning("No features for the participants %s.", quoted(unknown))
        people = set(found.values())
    sessions = set(map(loose_key, settings.session_label))
    rows = [
        row
        for row, (participant, session) in enumerate(measures.scans)
        if participant in people
        and (not sessions or session == NOT_APPLICABLE or same_session(session) in sessions)
    ]
    if not rows:
        raise NoMatchError(
            "No scan matches --participant-label and --session-label. There are features for "
            f"{quoted([str(scan) for scan in measures.scans], most=3)}."
        )
    return replace(measures, scans=[measures.scans[r] for r in rows], values=measures.values[rows])


def _without_features(ranks: list[list[Phenotypes]], settings: Settings) -> list[Scan]:
    listed = {
        loose_key(scan.participant): scan
        for rank in reversed(ranks)
        for table in rank
        for scan in table.strangers
    }
    wanted = set(map(loose_key, settings.participant_label))
    return [scan for key, scan in sorted(listed.items()) if not wanted or key in wanted]


def _dataset_name(root: Path) -> str | None:
    try:
        return str(read_json(root / "dataset_description.json")["Name"])
    except (OSError, ValueError, KeyError, TypeError):
        return None
