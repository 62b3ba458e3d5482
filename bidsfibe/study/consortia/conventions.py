"""Rewrite a consortium's tables as ordinary ones, with a row for each usable scan."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import compress

import pandas as pd

from bidsfibe.atlases.dictionaries import abcd, adni
from bidsfibe.atlases.dictionaries.spelled_out import describe_hcp
from bidsfibe.data.conditions import parse_conditions
from bidsfibe.errors import BidsfibeError
from bidsfibe.features import HEAD_SIZE
from bidsfibe.notes import note
from bidsfibe.study.consortia import (
    Export,
    brain_measures,
    find_column,
    ukb,
    with_blanks,
    with_column,
    with_rows,
)
from bidsfibe.study.joining.ids import squeezed
from bidsfibe.tables.cells import SEPARATOR, Sheet, is_missing, whole

_ABCD_INCLUSION = {
    "T1-weighted": ("mr_y_qc__incl__smri__t1_indicator", "imgincl_t1w_include"),
    "T2-weighted": ("mr_y_qc__incl__smri__t2_indicator", "imgincl_t2w_include"),
    "diffusion": ("mr_y_qc__incl__dmri_indicator", "imgincl_dmri_include"),
}
_ABCD_EXCLUDED = ("0", "0.0", "no", "false")
_Visit = tuple[str, str]
_SCREENING = ("sc", "scmri")
_BASELINE = "bl"
_HIPPOCAMPUS_ONLY = "hippocampus only"
# Of two scans at one visit, the higher rank is kept.
_ADNI_RANKS = {"pass": 3, "partial": 2, _HIPPOCAMPUS_ONLY: 0}
_ADNI_UNRATED = 1
_FIELD_STRENGTH = ("FIELD_STRENGTH", "Field Strength", "FLDSTRENG")
_ADNI_MISSING = ("-4", "-1")
_DEMOGRAPHIC = re.compile(r"PT(GENDER|EDUCAT|HAND|DOB(MM|YY)?|RACCAT|ETHCAT)", re.IGNORECASE)
_OF_ONE_VISIT = re.compile(r"(?i)viscode2?|phase|colprot|.*(date|age)\d?|age.*|.*_age_.*")
_LEFT_CEREBELLUM = re.compile(r"FS_L_(Cerebellum_Cort_[A-Za-z]+)(?:\.+\d+)?")  # R numbers repeats
_ANATOMICAL_ISSUE = re.compile(r"\b[ab]\b")


def apply_conventions(
    features: Sequence[Sheet],
    phenotypes: Sequence[Sheet],
    is_ignored: Callable[[str], bool] = lambda name: False,
    where: Sequence[str] = (),
) -> tuple[list[Sheet], list[Sheet], list[str]]:
    """Return the feature tables, the phenotype tables and notes.

    A consortium's conventions apply only if a feature table has its brain measures. Quality
    ratings are not used if `is_ignored` says so of their column. Of a visit's scans, one that
    meets the conditions in `where` is kept.
    """
    export = Export([*features], [*phenotypes], is_ignored, where)
    for apply in (_apply_abcd, _apply_adni, _apply_hcp, ukb.apply):
        apply(export)
    return export.features, export.phenotypes, list(dict.fromkeys(export.notes))


def _apply_abcd(export: Export) -> None:
    """ABCD recommends each scan for inclusion or not, in a table apart from the measures."""
    export.features = [_without_excluded(export, sheet) for sheet in export.features]


def _without_excluded(export: Export, sheet: Sheet) -> Sheet:
    columns = defaultdict(list)
    for column, (*_, measure) in brain_measures(sheet, abcd.describe).items():
        columns[_modality(sheet.names[column], measure)].append(column)
    if not columns or not (visits := _abcd_visits(sheet)):
        return sheet
    blanks: list[list[int]] = [[] for _ in visits]
    for modality, its_columns in columns.items():
        ratings = _abcd_ratings(export, modality)
        if ratings.keys().isdisjoint(visits):
            export.notes.append(
                note("abcd_unrated", modality=modality, names=_ABCD_INCLUSION[modality])
            )
            continue
        rows = [row for row, visit in enumerate(visits) if ratings.get(visit) in _ABCD_EXCLUDED]
        for row in rows:
            blanks[row] += its_columns
        if rows:
            export.notes.append(note("abcd_not_recommended", modality=modality, n_scans=len(rows)))
    n_measures = sum(map(len, columns.values()))
    return with_rows(with_blanks(sheet, blanks), [len(row) < n_measures for row in blanks])


def _abcd_ratings(export: Export, modality: str) -> dict[_Visit, str]:
    """Return whether each visit's scan is recommended, from any table that says."""
    return {
        visit: rating
        for sheet in (*export.features, *export.phenotypes)
        if (ratings := export.rating(sheet, *_ABCD_INCLUSION[modality]))
        for visit, rating in zip(_abcd_visits(sheet), ratings, strict=False)
        if rating
    }


def _modality(column: str, measure: str) -> str:
    if "dti" in column.lower():
        return "diffusion"
    return "T2-weighted" if "t2w" in measure else "T1-weighted"


def _abcd_visits(sheet: Sheet) -> list[_Visit]:
    """Return each row's participant and session, which is "" in a table without sessions."""
    who = find_column(sheet, "participant_id", "src_subject_id", "subjectkey")
    when = find_column(sheet, "session_id", "eventname")
    if who is None:
        return []
    sessions = [""] * len(sheet.lines) if when is None else sheet.text(when)
    return list(zip(map(squeezed, sheet.text(who)), map(squeezed, sessions), strict=True))


def _apply_adni(export: Export) -> None:
    """ADNI's tables join by RID and visit code, and UCSF rates each scan and each lobe."""
    scans = [sheet for sheet in export.features if brain_measures(sheet, adni.describe)]
    if not scans:
        return
    export.features = [
        _without_failed(export, sheet) if sheet in scans else sheet for sheet in export.features
    ]
    if not all(sheet.find("RID") and not sheet.find("participant_id") for sheet in scans):
        return
    # VISCODE2 means the same in all phases, but can only be joined to another VISCODE2.
    visit = ("VISCODE2", "VISCODE") if all(s.find("VISCODE2") for s in scans) else ("VISCODE",)
    export.features = [
        _one_row_a_visit(export, _with_adni_ids(export, sheet, visit)) for sheet in export.features
    ]
    export.phenotypes = [_with_adni_ids(export, sheet, visit) for sheet in export.phenotypes]
    export.phenotypes = [_carried_to_scans(export, sheet, visit) for sheet in export.phenotypes]
    _note_field_strengths(export)


def _without_failed(export: Export, sheet: Sheet) -> Sheet:
    measures = brain_measures(sheet, adni.describe)
    overall = export.rating(sheet, "OVERALLQC") or [""] * len(sheet.lines)
    beyond_hippocampus = [
        column
        for column, (atlas, _, region, _) in measures.items()
        if atlas != "hippocampus" and region not in ("Hippocampus", HEAD_SIZE)
    ]
    blanks = [[*beyond_hippocampus] if text == _HIPPOCAMPUS_ONLY else [] for text in overall]
    rated_by = {column: adni.rating_of(sheet.names[column]) for column in measures}
    for name in set(rated_by.values()) - {""}:
        columns = [column for column in measures if rated_by[column] == name]
        for row, rating in enumerate(export.rating(sheet, name) or ()):
            if rating == "fail":
                blanks[row] += columns
    kept = [rating != "fail" for rating in overall]
    if n_failed := kept.count(False):
        export.notes.append(note("adni_failed_scans", n_scans=n_failed))
    if n_partial := sum(bool(row) and is_kept for row, is_kept in zip(blanks, kept, strict=True)):
        export.notes.append(note("adni_failed_regions", n_scans=n_partial))
    return with_rows(with_blanks(sheet, blanks), kept)


def _with_adni_ids(export: Export, sheet: Sheet, visit_names: tuple[str, ...]) -> Sheet:
    """Add the participant and the session. Screening stands in for a baseline that has no row."""
    if (who := find_column(sheet, "RID")) is None:
        return sheet
    people = sheet.text(who)
    if (when := find_column(sheet, *visit_names)) is not None:
        # ADNI1 scanned some people at 1.5T for screening, and again at 3T for baseline.
        series = zip(people, _field_strengths(export, sheet), strict=True)
        visits = list(zip(series, sheet.text(when), strict=True))
        at_baseline = {one for one, visit in visits if visit == _BASELINE}
        sessions = [
            _BASELINE if visit in _SCREENING and one not in at_baseline else visit
            for one, visit in visits
        ]
        sheet = with_column(sheet, "session_id", sessions)
    return with_column(sheet, "participant_id", people)


def _one_row_a_visit(export: Export, sheet: Sheet) -> Sheet:
    """Of a visit's scans, keep one that --where admits, at the person's usual field strength.

    Among those, keep the best rated, then the non-accelerated, then the latest.
    """
    if not sheet.find("session_id") or not brain_measures(sheet, adni.describe):
        return sheet

    def cells(name: str) -> list[str]:
        return export.rating(sheet, name) or [""] * len(sheet.lines)

    visits = list(zip(cells("participant_id"), cells("session_id"), strict=True))
    strengths = _field_strengths(export, sheet)
    series = list(zip(cells("participant_id"), strengths, strict=True))
    own, overall = Counter(series), Counter(strengths)
    usual = [(own[who, strength], overall[strength], strength) for who, strength in series]
    qualities = [
        (_ADNI_RANKS.get(rating, _ADNI_UNRATED), kind.startswith("non"), image.zfill(20), run)
        for rating, kind, image, run in zip(
            *map(cells, ("OVERALLQC", "IMAGETYPE", "IMAGEUID", "RUNDATE")), strict=True
        )
    ]
    ranks = list(zip(_admitted(export, sheet), usual, qualities, strict=True))
    best = dict(sorted(zip(visits, ranks, strict=True)))
    kept = [
        is_missing(visit[1]) or rank == best[visit]
        for visit, rank in zip(visits, ranks, strict=True)
    ]
    if n_repeats := kept.count(False):
        export.notes.append(note("adni_repeated_scans", n_scans=n_repeats))
    return with_rows(sheet, kept)


def _field_strengths(export: Export, sheet: Sheet) -> list[str]:
    """Return each scan's field strength in tesla, or "" where it is not given."""
    cells = export.rating(sheet, *_FIELD_STRENGTH) if brain_measures(sheet, adni.describe) else None
    found = (re.match(r"[\d.,]+", cell) for cell in cells or [""] * len(sheet.lines))
    return [whole(number[0]).replace(",", ".") if number else "" for number in found]


def _admitted(export: Export, sheet: Sheet) -> list[bool]:
    """Say which rows meet the conditions of --where on the table's own columns."""
    met = pd.Series(True, range(len(sheet.lines)))
    for condition in parse_conditions(export.where):
        for column in sheet.find(condition.column)[:1]:
            cells = [None if is_missing(cell) else whole(cell) for cell in sheet.text(column)]
            with suppress(BidsfibeError):  # it is explained once the whole study is known
                met &= condition.holds(pd.DataFrame({condition.column: cells}))
    return met.tolist()


def _note_field_strengths(export: Export) -> None:
    counts, name = Counter[str](), ""
    for sheet in export.features:
        if (column := find_column(sheet, *_FIELD_STRENGTH)) is not None:
            name = sheet.names[column]
            strengths = compress(_field_strengths(export, sheet), _admitted(export, sheet))
            counts.update(filter(None, strengths))
    if len(counts) > 1:
        export.notes.append(note("adni_field_strengths", name=name, counts=sorted(counts.items())))


def _carried_to_scans(export: Export, sheet: Sheet, visit_names: tuple[str, ...]) -> Sheet:
    """Give a person's first value of each lasting column to their scans that have none."""
    columns = _lasting_columns(export, sheet, visit_names)
    if not columns:
        return sheet
    rows = [line.split(SEPARATOR) for line in sheet.lines]
    visits = _adni_visits(sheet)
    first: dict[tuple[str, int], str] = {}
    for row in sorted(range(len(rows)), key=lambda row: visits[row][1] != _BASELINE):
        for column in columns:
            if not _is_blank(rows[row][column]):
                first.setdefault((visits[row][0], column), rows[row][column])
    scanned = {visit for one in export.features for visit in _adni_visits(one)}
    people = {person for person, _ in visits}
    who, when = sheet.find("participant_id")[0], sheet.find("session_id")[0]
    for person, session in sorted(scanned.difference(visits)):
        if person in people and not is_missing(session):
            rows.append([""] * len(sheet.names))
            rows[-1][who], rows[-1][when] = person, session
            visits.append((person, session))
    gaps = [
        (cells, column, first[visit[0], column])
        for cells, visit in zip(rows, visits, strict=True)
        for column in columns
        if visit in scanned and (visit[0], column) in first and _is_blank(cells[column])
    ]
    if not gaps:
        return sheet
    for cells, column, value in gaps:
        cells[column] = value
    names = [*dict.fromkeys(sheet.names[column] for _, column, _ in gaps)]
    export.notes.append(note("adni_carried", names=names))
    return replace(sheet, lines=list(map(SEPARATOR.join, rows)))


def _lasting_columns(export: Export, sheet: Sheet, visit_names: tuple[str, ...]) -> list[int]:
    """Find demographics, and what only a table of screening visits has, but for ages and dates."""
    when = find_column(sheet, *visit_names)
    if when is None or not sheet.find("RID"):
        return []
    is_screening = set(sheet.text(when)) <= {*_SCREENING, "f"}  # f is a failed screening
    others = [one for one in (*export.features, *export.phenotypes) if one is not sheet]
    return [
        column
        for column, name in enumerate(sheet.names)
        if name
        and not _OF_ONE_VISIT.fullmatch(name)
        and (
            _DEMOGRAPHIC.fullmatch(name)
            or (is_screening and not any(one.find(name) for one in others))
        )
    ]


def _adni_visits(sheet: Sheet) -> list[_Visit]:
    keys = sheet.find("participant_id")[:1] + sheet.find("session_id")[:1]
    if len(keys) < 2:
        return []
    people, sessions = sheet.texts(keys)
    return list(zip(map(whole, people), sessions, strict=True))


def _is_blank(cell: str) -> bool:
    return is_missing(cell) or whole(cell.strip()) in _ADNI_MISSING


def _apply_hcp(export: Export) -> None:
    """HCP's expanded FreeSurfer table misnames a region, and its main table flags some scans."""
    if not any(brain_measures(sheet, describe_hcp) for sheet in export.features):
        return
    export.features = list(map(_with_right_cerebellum, export.features))
    for sheet in (*export.features, *export.phenotypes):
        issues = export.rating(sheet, "QC_Issue") or ()
        if flagged := sum(bool(_ANATOMICAL_ISSUE.search(issue)) for issue in issues):
            export.notes.append(note("hcp_flagged", n_people=flagged))


def _with_right_cerebellum(sheet: Sheet) -> Sheet:
    """Rename the second `FS_L_Cerebellum_Cort_Vol`, which is the right one."""
    names, seen = [*sheet.names], set()
    for column, name in enumerate(sheet.names):
        if match := _LEFT_CEREBELLUM.fullmatch(name):
            left, right = f"FS_L_{match[1]}", f"FS_R_{match[1]}"
            names[column] = name if right in names else right if left in seen else left
            seen.add(left)
    return replace(sheet, names=names)
