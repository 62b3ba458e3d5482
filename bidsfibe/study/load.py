"""Gather a study from the output folder, the user's tables and the dataset."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path

from bidsfibe.errors import BidsfibeError, MissingInputError, NoMatchError
from bidsfibe.extract.tables import ParticipantTables, read_participant_tables, table_path
from bidsfibe.features import NOT_APPLICABLE
from bidsfibe.files import read_json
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
from bidsfibe.tables.cells import fold
from bidsfibe.tables.read import read_sheets
from bidsfibe.tables.sheet import SEPARATOR, Sheet

logger = logging.getLogger(__name__)


def load_study(settings: Settings) -> Study:
    extracted = read_participant_tables(
        settings.output_dir, settings.participant_label, settings.session_label
    )
    versions = {Scan(*scan): found for scan, found in extracted.versions.items()}
    declarations = Declarations(settings)
    given = [sheet for path in dict.fromkeys(settings.phenotype) for sheet in read_sheets(path)]
    own, notes = _own_sheets(settings)
    headers = [replace(sheet, lines=[]) for sheet in (*own, *given)]  # before any renaming
    own, given, consortium_notes = apply_conventions(
        own, given, lambda name: declarations.of(name).role == "ignore"
    )
    notes += consortium_notes
    tables, everyone, joining_notes = _all_measures(extracted, own, declarations, settings)
    dataset = read_dataset(settings.bids_dir, [Scan(person_in(a), b) for a, b in everyone.scans])
    sheets = [given, *dataset.ranks]
    every_sheet = [*headers, *own, *chain(*sheets)]
    declarations.check_options(every_sheet)
    if not settings.apply:  # a new cohort need not have all the columns of the training study
        declarations.check_rows(every_sheet, extracted.features)

    # Ids are matched against everyone, so that a label cannot change who is who.
    # With --change, a scan without a session is that of the first one.
    labels = settings.session_label or [one.removeprefix("ses-") for one in settings.change[:1]]
    beside = [join_rows(table.rows, everyone.scans, labels) for table in tables if table.rows]
    ranks = [[join(one, everyone.scans, declarations, labels) for one in rank] for rank in sheets]
    persons, person_column = people.people_of(everyone.scans, chain(beside, *ranks))
    if persons is not everyone.scans:
        ranks = [[_joined_best(table, persons, labels) for table in rank] for rank in ranks]
        notes += _person_notes(everyone.scans, persons, person_column)
        everyone = replace(everyone, scans=people.told_apart(persons, everyone.scans))
    _check_joined(ranks[0])
    for table in chain(beside, *ranks):
        if table.id_column is not None:
            column = table.sheet.names[table.id_column]
            logger.info("%s: ids are in the column '%s'.", table.sheet.origin, column)
    if (rows := _labelled_rows(everyone.scans, settings)) is None:
        measures = everyone
    else:
        scans, places = (
            [everyone.scans[row] for row in rows],
            {old: new for new, old in enumerate(rows)},
        )
        measures = replace(everyone, scans=scans, values=everyone.values[rows])
        beside, *ranks = ([table.narrowed(places) for table in rank] for rank in (beside, *ranks))

    size = counted(len(measures.scans), "scan"), counted(len(measures.features), "feature")
    logger.info("%s: %s, %s.", dataset.name or "The study", *size)
    notes += joining_notes + extracted.notes + table_notes(tables) + quality.version_notes(versions)
    notes += quality.outlier_notes(measures)
    if dataset.unreadable:
        broken = counted(len(dataset.unreadable), "table")
        notes.append(f"{broken} of the dataset could not be read; see the log.")
    named = [*dict.fromkeys(settings.features_table), *dict.fromkeys(settings.phenotype)]
    return Study(
        dataset.name,
        measures,
        ranks,
        beside,
        feature_tables=tables,
        declarations=declarations,
        person_column=person_column,
        not_measures={name: why for table in tables for name, why in table.not_measures.items()},
        without_features=_without_features(ranks, extracted.left_out, everyone.scans, settings),
        unreadable=dataset.unreadable,
        notes=notes,
        inputs=[*_table_paths(settings, versions), *named, *dataset.paths],
    )


def _own_sheets(settings: Settings) -> tuple[list[Sheet], list[str]]:
    found = [feature_sheets(path) for path in dict.fromkeys(settings.features_table)]
    return [*chain(*(sheets for sheets, _ in found))], [*chain(*(notes for _, notes in found))]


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


def _joined_best(by_scan: Phenotypes, persons: list[Scan], labels: Sequence[str]) -> Phenotypes:
    """Where the features' ids name scans, another table may name either scans or people."""
    by_person = join(by_scan.sheet, persons, by_scan.declarations, labels)

    def matched(table: Phenotypes) -> int:
        return sum(len(set(side)) for side in zip(*table.person_pairs, strict=True))

    # Numbered scans and numbered people match each other by chance, but less completely.
    is_better = by_person.id_column == by_scan.id_column and matched(by_person) > matched(by_scan)
    return by_person if by_scan.fault or is_better else by_scan


def _person_notes(scans: list[Scan], persons: list[Scan], column: str | None) -> list[str]:
    before, after = (len({scan.participant for scan in one}) for one in (scans, persons))
    if column:
        return [
            f"By the column '{column}', {before} ids are scans of {after} participants. If that is "
            "wrong, give the column the role ignore in --columns."
        ]
    return [f"By their names, {before} ids are scans of {after} participants."] * (after < before)


def _table_paths(settings: Settings, scans: Iterable[Scan]) -> list[Path]:
    paths = (
        table_path(settings.output_dir, scan.participant.removeprefix("sub-"), session)
        for scan in scans
        for session in (None, scan.session.removeprefix("ses-"))
    )
    return [path for path in dict.fromkeys(paths) if path.is_file()]


def _labelled_rows(scans: list[Scan], settings: Settings) -> list[int] | None:
    """Return the scans that --participant-label and --session-label ask for, if either is given."""
    if not settings.participant_label and not settings.session_label:
        return None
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


def _without_features(
    ranks: list[list[Phenotypes]], removed: Sequence[str], scans: list[Scan], settings: Settings
) -> list[Scan]:
    """List those whom a table has, or an earlier run extracted, but who have no features now."""
    present = {loose_key(scan.participant) for scan in scans} if removed else ()
    listed = {key: Scan(who) for who in removed if (key := loose_key(who)) not in present}
    listed |= {
        loose_key(scan.participant): scan
        for rank in reversed(ranks)
        for table in rank
        for scan in table.strangers
    }
    wanted = set(map(loose_key, settings.participant_label))
    return [scan for key, scan in sorted(listed.items()) if not wanted or key in wanted]


@dataclass(frozen=True, eq=False)
class Dataset:
    name: str | None
    ranks: list[list[Sheet]] = field(default_factory=list)
    """Its tables, in order of precedence."""
    paths: list[Path] = field(default_factory=list)
    unreadable: list[str] = field(default_factory=list)
    """What is wrong with each table that was skipped."""


def read_dataset(root: Path, scans: list[Scan]) -> Dataset:
    """A table that is broken may well not be needed, so it is no error yet."""
    root, tabular = _folders(root)
    dataset = Dataset(_dataset_name(root))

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
    people = {loose_key(scan.participant) for scan in scans}
    folders = sorted(folder for folder in root.glob("sub-*") if loose_key(folder.name) in people)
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
