"""Gather a study from the output folder, the user's tables and the dataset."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from bidsfibe.errors import BidsfibeError, MissingInputError, NoMatchError
from bidsfibe.extract.tables import ParticipantTables, read_participant_tables, table_path
from bidsfibe.features import NOT_APPLICABLE
from bidsfibe.files import read_json
from bidsfibe.notes import note
from bidsfibe.phrases import counted, quoted
from bidsfibe.settings import Settings
from bidsfibe.study import quality
from bidsfibe.study.columns.declarations import Declarations
from bidsfibe.study.consortia.conventions import apply_conventions
from bidsfibe.study.feature_columns import as_declared
from bidsfibe.study.feature_tables import (
    FeatureTable,
    blank_codes,
    feature_sheets,
    read_feature_table,
    table_notes,
)
from bidsfibe.study.joining import people
from bidsfibe.study.joining.ids import (
    NothingJoinsError,
    Scan,
    loose_key,
    match,
    person_in,
    same_session,
)
from bidsfibe.study.joining.measures import Measures, combine
from bidsfibe.study.joining.phenotypes import Phenotypes, join, join_rows
from bidsfibe.study.study import Study
from bidsfibe.tables.cells import SEPARATOR, Sheet, fold
from bidsfibe.tables.read import read_sheets

logger = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class _Dataset:
    name: str | None
    ranks: list[list[Sheet]] = field(default_factory=list)
    """Its tables, in order of precedence."""
    paths: list[Path] = field(default_factory=list)
    unreadable: list[str] = field(default_factory=list)
    """What is wrong with each table that was skipped."""


class _Sheets(NamedTuple):
    """The user's tables, after their consortium's conventions."""

    features: list[Sheet]
    phenotypes: list[Sheet]
    headers: list[Sheet]
    """Without rows, and as they were named before, since --columns may use those names."""
    notes: list[str]


@dataclass(frozen=True, eq=False)
class _Joined:
    """The measures, and the tables whose rows are matched to their scans."""

    measures: Measures
    beside_features: list[Phenotypes]
    ranks: list[list[Phenotypes]]
    person_column: str | None = None
    notes: Sequence[str] = ()

    @property
    def tables(self) -> list[Phenotypes]:
        return [*self.beside_features, *chain(*self.ranks)]


def load_study(settings: Settings) -> Study:
    extracted = read_participant_tables(
        settings.output_dir, settings.participant_label, settings.session_label
    )
    declarations = Declarations(settings)
    sheets = _read_sheets(settings, declarations)
    tables, measures, measure_notes = _all_measures(
        extracted, sheets.features, declarations, settings
    )
    dataset = _read_dataset(settings.bids_dir, measures.scans)
    ranks = [sheets.phenotypes, *dataset.ranks]

    every_sheet = [*sheets.headers, *sheets.features, *chain(*ranks)]
    declarations.check_options(every_sheet)
    if not settings.apply:  # a new cohort need not have all the columns of the training study
        declarations.check_rows(every_sheet, extracted.features)

    # Ids are matched against everyone, so that a label cannot change who is who.
    everyone = _join_tables(measures, tables, ranks, declarations, settings)
    everyone = _group_scans_by_person(everyone, settings)
    _check_joined(everyone.ranks[0])
    chosen = _keep_labelled_scans(everyone, settings)
    _log_study(dataset.name, chosen)

    versions = {Scan(*scan): found for scan, found in extracted.versions.items()}
    notes = [*sheets.notes, *everyone.notes, *measure_notes, *extracted.notes, *table_notes(tables)]
    notes += quality.version_notes(versions) + quality.outlier_notes(chosen.measures)
    if dataset.unreadable:
        notes.append(note("unreadable_tables", n_tables=len(dataset.unreadable)))
    as_extracted = dict(zip(everyone.measures.scans, measures.scans, strict=True))
    scans = [as_extracted[scan] for scan in chosen.measures.scans]
    named = [*dict.fromkeys(settings.features_table), *dict.fromkeys(settings.phenotype)]
    return Study(
        dataset.name,
        chosen.measures,
        chosen.ranks,
        chosen.beside_features,
        feature_tables=tables,
        declarations=declarations,
        person_column=chosen.person_column,
        not_measures={name: why for table in tables for name, why in table.not_measures.items()},
        without_features=_without_features(everyone, extracted.left_out, settings),
        unreadable=dataset.unreadable,
        notes=tuple(notes),
        versions=quality.version_columns(versions, scans),
        inputs=[*_table_paths(settings, versions), *named, *dataset.paths],
    )


def _read_sheets(settings: Settings, declarations: Declarations) -> _Sheets:
    phenotypes = [one for path in dict.fromkeys(settings.phenotype) for one in read_sheets(path)]
    features, notes = [], []
    for path in dict.fromkeys(settings.features_table):
        its_sheets, its_notes = feature_sheets(path)
        features += its_sheets
        notes += its_notes
    headers = [replace(sheet, lines=[]) for sheet in (*features, *phenotypes)]
    features, phenotypes, consortium_notes = apply_conventions(
        features, phenotypes, lambda name: declarations.of(name).role == "ignore", settings.where
    )
    return _Sheets(features, phenotypes, headers, notes + consortium_notes)


def _extracted_measures(
    extracted: ParticipantTables, declarations: Declarations, output_dir: Path
) -> Measures:
    declared = {name: declarations.of(name) for name in extracted.features}
    declared = {name: one for name, one in declared.items() if one.role != "ignore"}
    features = [as_declared(extracted.features[name], one) for name, one in declared.items()]
    values = extracted.values[[*declared]].to_numpy(copy=True)
    for column, one in enumerate(declared.values()):
        if one.codes:  # the readers have already applied their own rules
            blank_codes(values[:, column : column + 1], [features[column]], [one])
    return Measures(output_dir, [Scan(*scan) for scan in extracted.values.index], values, features)


def _all_measures(
    extracted: ParticipantTables, own: list[Sheet], declarations: Declarations, settings: Settings
) -> tuple[list[FeatureTable], Measures, list[str]]:
    found = [read_feature_table(sheet, settings, declarations) for sheet in own]
    parts, output_dir = [measures for _, measures in found], settings.output_dir
    if not extracted.values.empty:
        parts.insert(0, _extracted_measures(extracted, declarations, output_dir))
    if not parts:
        raise MissingInputError(
            f"There are no features in {output_dir}. Run the participant level first, "
            "or give a table with --features-table."
        )
    return [table for table, _ in found], *combine(parts)


def _session_labels(settings: Settings) -> Sequence[str]:
    """Return the sessions whose rows describe a scan that has none: with --change, the first."""
    return settings.session_label or [one.removeprefix("ses-") for one in settings.change[:1]]


def _join_tables(
    measures: Measures,
    tables: list[FeatureTable],
    ranks: list[list[Sheet]],
    declarations: Declarations,
    settings: Settings,
) -> _Joined:
    scans, labels = measures.scans, _session_labels(settings)
    return _Joined(
        measures,
        [join_rows(table.rows, scans, labels) for table in tables if table.rows],
        [[join(sheet, scans, declarations, labels) for sheet in rank] for rank in ranks],
    )


def _group_scans_by_person(joined: _Joined, settings: Settings) -> _Joined:
    """Where the ids turn out to name scans, make each scan a session of its person."""
    scans, labels = joined.measures.scans, _session_labels(settings)
    persons, column = people.people_of(scans, joined.tables)
    if persons == scans:
        return joined
    n_ids, n_people = (len({scan.participant for scan in one}) for one in (scans, persons))
    notes = []
    if column:
        notes.append(note("people_by_column", name=column, n_ids=n_ids, n_people=n_people))
    elif n_people < n_ids:
        notes.append(note("people_by_name", n_ids=n_ids, n_people=n_people))
    measures = replace(joined.measures, scans=people.with_distinct_sessions(persons, scans))
    ranks = [[_by_scan_or_person(one, persons, labels) for one in rank] for rank in joined.ranks]
    return _Joined(measures, joined.beside_features, ranks, column, notes)


def _by_scan_or_person(
    by_scan: Phenotypes, persons: list[Scan], labels: Sequence[str]
) -> Phenotypes:
    """Where the features' ids name scans, another table may name either scans or people."""
    by_person = join(by_scan.sheet, persons, by_scan.declarations, labels)

    def matched(table: Phenotypes) -> int:
        return sum(len(set(side)) for side in zip(*table.person_pairs, strict=True))

    # Numbered scans and numbered people match each other by chance, but less completely.
    is_better = by_person.id_column == by_scan.id_column and matched(by_person) > matched(by_scan)
    return by_person if by_scan.fault or is_better else by_scan


def _check_joined(given: list[Phenotypes]) -> None:
    """Each --phenotype file must join, though a workbook may also have sheets of notes."""
    joined = {table.sheet.path for table in given if not table.fault}
    columns = {name for table in given if not table.fault for name in table.sheet.names if name}
    for table in given:
        is_aside = isinstance(table.fault, NothingJoinsError) or columns.isdisjoint(
            table.sheet.names
        )
        if table.fault and not (is_aside and table.sheet.path in joined):
            raise table.fault


def _table_paths(settings: Settings, scans: Iterable[Scan]) -> list[Path]:
    paths = (
        table_path(settings.output_dir, scan.participant.removeprefix("sub-"), session)
        for scan in scans
        for session in (None, scan.session.removeprefix("ses-"))
    )
    return [path for path in dict.fromkeys(paths) if path.is_file()]


def _keep_labelled_scans(joined: _Joined, settings: Settings) -> _Joined:
    """Keep the scans that --participant-label and --session-label ask for."""
    if not settings.participant_label and not settings.session_label:
        return joined
    measures = joined.measures
    rows = _labelled_rows(measures.scans, settings)
    scans, places = [measures.scans[row] for row in rows], {row: at for at, row in enumerate(rows)}
    return replace(
        joined,
        measures=replace(measures, scans=scans, values=measures.values[rows]),
        beside_features=[table.narrowed(places) for table in joined.beside_features],
        ranks=[[table.narrowed(places) for table in rank] for rank in joined.ranks],
    )


def _labelled_rows(scans: list[Scan], settings: Settings) -> list[int]:
    wanted = {scan.participant for scan in scans}
    if labels := settings.participant_label:
        found = match(wanted, labels, "--participant-label")
        if unknown := [label for label in labels if label not in found]:
            logger.warning("No features for the participants %s.", quoted(unknown))
        wanted = set(found.values())
    sessions = set(map(loose_key, settings.session_label))
    rows = [
        row
        for row, (participant, session) in enumerate(scans)
        if participant in wanted
        and (not sessions or session == NOT_APPLICABLE or same_session(session) in sessions)
    ]
    if not rows:
        raise NoMatchError(
            "No scan matches --participant-label and --session-label. There are features for "
            f"{quoted([str(scan) for scan in scans], most=3)}."
        )
    return rows


def _log_study(name: str | None, joined: _Joined) -> None:
    for table in joined.tables:
        if table.id_column is not None:
            column = table.sheet.names[table.id_column]
            logger.info("%s: ids are in the column '%s'.", table.sheet.origin, column)
    scans, features = joined.measures.scans, joined.measures.features
    size = counted(len(scans), "scan"), counted(len(features), "feature")
    logger.info("%s: %s, %s.", name or "The study", *size)


def _without_features(joined: _Joined, removed: Sequence[str], settings: Settings) -> list[Scan]:
    """List those whom a table has, or an earlier run extracted, but who have no features now."""
    present = {loose_key(scan.participant) for scan in joined.measures.scans} if removed else ()
    listed = {key: Scan(who) for who in removed if (key := loose_key(who)) not in present}
    listed |= {
        loose_key(scan.participant): scan
        for rank in reversed(joined.ranks)
        for table in rank
        for scan in table.strangers
    }
    wanted = set(map(loose_key, settings.participant_label))
    return [scan for key, scan in sorted(listed.items()) if not wanted or key in wanted]


def _read_dataset(root: Path, scans: list[Scan]) -> _Dataset:
    """Read the dataset's tables. A broken one may not be needed, so it is no error yet."""
    root, tabular = _folders(root)
    dataset = _Dataset(_dataset_name(root))

    def read(candidates: Iterable[Path]) -> list[Sheet]:
        sheets = []
        for path in candidates:
            if path.name.startswith(".") or not path.is_file():
                continue
            try:
                sheets += read_sheets(path)
            except BidsfibeError as error:
                logger.warning("%s", error)
                dataset.unreadable.append(str(error))
            dataset.paths.extend(filter(Path.is_file, (path, path.with_suffix(".json"))))
        return sheets

    participants = read([root / "participants.tsv"])
    instruments = read(sorted(root.glob("phenotype/*.tsv")))
    if tabular:
        participants += read([tabular / "demographics.tsv"])
        instruments += read(sorted(tabular.glob("assessments/**/*.tsv")))
    sessions = read([root / "sessions.tsv"])
    scanned = {loose_key(person_in(scan.participant)) for scan in scans}
    folders = sorted(folder for folder in root.glob("sub-*") if loose_key(folder.name) in scanned)
    if each := read(folder / f"{folder.name}_sessions.tsv" for folder in folders):
        sessions.append(_stack_sessions(each, root))
    if any(scan.session != NOT_APPLICABLE for scan in scans):
        return replace(dataset, ranks=[sessions, participants, instruments])
    return replace(dataset, ranks=[participants, instruments, sessions])


def _folders(root: Path) -> tuple[Path, Path | None]:
    """Return the BIDS folder and, in a Nipoppy study, the folder of other tables beside it."""
    if (root / "manifest.tsv").is_file() and (root / "tabular").is_dir():
        return (root / "bids" if (root / "bids").is_dir() else root), root / "tabular"
    study = root.absolute().parent
    is_inside = root.absolute().name == "bids" and (study / "manifest.tsv").is_file()
    return root, study / "tabular" if is_inside else None


def _dataset_name(root: Path) -> str | None:
    try:
        return str(read_json(root / "dataset_description.json")["Name"])
    except (OSError, ValueError, KeyError, TypeError):
        return None


def _stack_sessions(sheets: list[Sheet], root: Path) -> Sheet:
    """Make one table of every participant's sessions.tsv."""
    names = {fold(name): name for sheet in reversed(sheets) for name in sheet.names if name}
    names.pop("participant_id", None)
    lines = []
    for sheet in sheets:
        columns = [next(iter(sheet.find(name)), None) for name in names]
        for line in sheet.lines:
            cells = line.split(SEPARATOR)
            ordered = ("" if column is None else cells[column] for column in columns)
            lines.append(SEPARATOR.join([sheet.path.parent.name, *ordered]))
    header = ["participant_id", *names.values()]
    return replace(sheets[0], path=root / "sessions.tsv", names=header, lines=lines)
