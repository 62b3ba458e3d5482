"""Find the scans that the tables say are of one person, or of one family."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

import pandas as pd

from bidsfibe.features import NOT_APPLICABLE
from bidsfibe.study.joining.id_columns import named_like
from bidsfibe.study.joining.ids import Scan, one_spelling, parse_scan, person_in
from bidsfibe.study.joining.phenotypes import Phenotypes
from bidsfibe.tables.cells import PERSON_NAME

# These would identify a patient in the outputs, so they group scans but never name them.
PRIVATE_NAME = re.compile(rf"mrn|(patient|subject)[ _]?name|{PERSON_NAME.pattern}", re.IGNORECASE)
_MANY = 10  # values; with fewer, `patient` is a diagnosis


def people_of(scans: list[Scan], tables: Iterable[Phenotypes]) -> tuple[list[Scan], str | None]:
    """Where the ids name scans, give each scan to its person. Also return the person column.

    Two runs of one session are still alike here; `with_distinct_sessions` renames them.
    """
    people, source = [person_in(scan.participant) for scan in scans], None
    for table in tables:
        declared = table.declarations.with_role("id", table.sheet)
        for column in [*declared, *named_like(PERSON_NAME, table.sheet, table.declarations)]:
            if source or column == table.id_column:
                continue
            found = _labels(table, column)
            are_names = any(not re.search(r"\d", label) for label in found.values())
            if are_names and column not in declared:
                continue
            if joins_participants(found, people, is_declared=column in declared):
                people = [found.get(place, person) for place, person in enumerate(people)]
                source = table.sheet.names[column]
    if all(person == scan.participant for person, scan in zip(people, scans, strict=True)):
        return scans, None
    has_repeats = len(set(people)) < len({scan.participant for scan in scans})
    return [
        Scan(person, f"ses-{_scan_label(scan, person)}")
        if has_repeats and scan.session == NOT_APPLICABLE
        else Scan(person, scan.session)
        for person, scan in zip(people, scans, strict=True)
    ], source


def with_distinct_sessions(renamed: list[Scan], scans: list[Scan]) -> list[Scan]:
    """Lengthen the session labels that several scans of one person share."""
    counts, seen, distinct = Counter(renamed), Counter[Scan](), []
    for new, old in zip(renamed, scans, strict=True):
        if counts[new] > 1:
            new = Scan(new.participant, new.session + _scan_label(old, new.participant))
        seen[new] += 1
        distinct.append(new if seen[new] == 1 else Scan(new[0], f"{new[1]}x{seen[new]}"))
    return distinct


def family_column(
    tables: Iterable[Phenotypes], people: list[str]
) -> tuple[str, pd.Categorical] | None:
    """Return the first column of declared families or of record numbers, and its sets."""
    tables = list(tables)
    declared = [(t, c) for t in tables for c in t.declarations.with_role("family", t.sheet)]
    named = [
        (table, column)
        for table in tables
        for column in named_like(PRIVATE_NAME, table.sheet, table.declarations)
        if column != table.id_column
    ]
    holders = declared or named
    for name in dict.fromkeys(table.sheet.names[column] for table, column in holders):
        families: dict[int, str] = {}
        for table, column in reversed(holders):  # stacked tables each hold some of the people
            if table.sheet.names[column] == name:
                families |= _labels(table, column)
        if joins_participants(families, people, is_declared=bool(declared)):
            # Someone without a family is alone in one, rather than left out.
            return name, pd.Categorical(
                [families.get(place, f"only {person}") for place, person in enumerate(people)]
            )
    return None


def joins_participants(labels: dict[int, str], people: Sequence[str], is_declared: bool) -> bool:
    """Tell whether a column of ids gives one label to several participants."""
    distinct = len(set(labels.values()))
    is_shared = len({(label, people[place]) for place, label in labels.items()}) > distinct
    return is_shared and (is_declared or distinct >= min(_MANY, max(3, len(set(people)) / 4)))


def _labels(table: Phenotypes, column: int) -> dict[int, str]:
    """Map each scan to the id in a column, where it has one."""
    texts, codes = table.sheet.text(column), {*table.declared(column).codes}
    ids = one_spelling(
        None if text in codes or re.fullmatch(r"-\d+", text) else parse_scan(text) for text in texts
    )
    return {
        place: scan.participant
        for pairs in (table.person_pairs, table.pairs)
        for place, row in pairs
        if (scan := ids[row])
    }


def _scan_label(scan: Scan, person: str) -> str:
    """Return what a scan's id says beyond its person, such as ``run2`` or ``MR1``."""
    own = scan.participant.partition(".long.")[0]
    own = re.sub(rf"^{re.escape(person)}(?=[\W_])", "", own).removeprefix("sub-")
    return re.sub(r"[\W_]", "", own) or "1"
