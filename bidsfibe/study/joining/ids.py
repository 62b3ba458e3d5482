"""Parse participant and session ids, and match their spellings between tables."""

import re
from collections.abc import Callable, Iterable
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from bidsfibe.errors import DataError
from bidsfibe.features import NOT_APPLICABLE
from bidsfibe.files import from_cell
from bidsfibe.tables.cells import fold, is_missing, whole

_NOT_IDS = {"no_filename", "total", "totals", "sum", "mean", "average", "median", "sd"}
_ENTITIES = r"(?:_(?:run|acq|rec|ce|echo|task|dir|part|inv|flip|mt|space|desc)-[^\W_]+)"
_SUFFIX = re.compile(r"(?<=.)_(?:T[12]w|FLAIR|PDw|dwi|bold|pet|asl)(?:\.nii(?:\.gz)?)?$", re.I)
_WITH_SESSION = re.compile(rf"(.+?)[_/]ses-([^./]+?)({_ENTITIES}*)(?:\.long\..*)?", re.I)
_OF_A_SCAN = re.compile(rf".+\.long\.(.+)|(.+?){_ENTITIES}+")
_FOLDERS = re.compile(r"^.*/(?=sub-)|^\.{0,2}/.*/")
_PLAIN = re.compile(r"(sub-)?[A-Za-z]*[0-9][A-Za-z0-9]*")
_PREFIX = re.compile(r"^sub(?:[\W_]|(?=\d))")
_RUNS = re.compile(r"\d+|[^\W\d_]+")
_PARTED = re.compile(r"\d[\W_]+\d")


class NothingJoinsError(DataError):
    """None of a table's ids matches a participant."""


class Scan(NamedTuple):
    participant: str
    session: str = NOT_APPLICABLE

    def __str__(self) -> str:
        return self.participant if self.session == NOT_APPLICABLE else " ".join(self)


def parse_scan(text: str, session: str = "") -> Scan | None:
    """Read an id such as ``sub-01_ses-a``, ``7.0`` or a subject's folder. None if it is no id."""
    if not session and _PLAIN.fullmatch(text):
        return Scan(text)
    if session.isdecimal() and _PLAIN.fullmatch(text):
        return Scan(text, f"ses-{session}")
    if is_missing(text) or fold(text) in _NOT_IDS:
        return None
    text = from_cell(text).removeprefix("'").rstrip("/")
    text = _SUFFIX.sub("", _FOLDERS.sub("", text))
    if found := _WITH_SESSION.fullmatch(text):
        text, session = found[1] + found[3], session or found[2]
    if is_missing(session):
        return Scan(whole(text))
    return Scan(whole(text), f"ses-{_label(whole(session))}")


def person_in(name: str) -> str:
    """Return the person in a scan's name: ``sub-01_run-2``, or FreeSurfer's ``MR2.long.P01``."""
    found = _OF_A_SCAN.fullmatch(name) if "_" in name or "." in name else None
    return (found[1] or found[2]) if found else name


def one_spelling(scans: Iterable[Scan | None]) -> list[Scan | None]:
    """Within a table, ``sub-01`` is ``01``, and session ``1`` is ``01``."""
    scans = list(scans)
    people = _first_spellings([scan.participant for scan in scans if scan], _label)
    sessions = _first_spellings([scan.session for scan in scans if scan], same_session)
    return _renamed(scans, people, sessions)


@lru_cache(maxsize=2**17)
def loose_key(text: str) -> str:
    """Give ``007``, ``7``, ``sub-007`` and ``7.0`` one key, which also sorts in natural order."""
    if (label := text.removeprefix("sub-")).isdecimal():
        return label.lstrip("0").zfill(20)
    parts = _RUNS.findall(_PREFIX.sub("", _label(whole(text)).casefold()))
    padded = [part.lstrip("0").zfill(20) if part.isdigit() else part for part in parts]
    return "".join(padded) or text


def squeezed(text: str) -> str:
    """Spell an id as a BIDS label, the way ``UM_1_0050`` becomes ``sub-UM10050``."""
    return re.sub(r"[\W_]", "", _label(text)).casefold()


def match(ours: Iterable[str], theirs: Iterable[str], where: str) -> dict[str, str]:
    """Map their spellings to ours: the same label first, then ever looser, while that is clear."""
    free, unmatched = list(ours), list(dict.fromkeys(theirs))
    if set(free).issuperset(unmatched):
        return dict(zip(unmatched, unmatched, strict=True))
    pairs: dict[str, str] = {}
    for key in (_label, squeezed, loose_key):
        if not free or not unmatched:
            break
        candidates = _grouped(free, key)
        for found, texts in _grouped(unmatched, key).items():
            if found not in candidates or (
                key is squeezed and _are_split_differently(*texts, *candidates[found])
            ):
                continue
            if len(candidates[found]) > 1 or len(set(map(_label, texts))) > 1:
                raise DataError(
                    f"It is unclear who is who: {where} has {' and '.join(texts)}, and the other "
                    f"data have {' and '.join(candidates[found])}. Spell these ids in one way."
                )
            pairs.update(dict.fromkeys(texts, candidates[found][0]))
        taken = set(pairs.values())
        free = [text for text in free if text not in taken]
        unmatched = [text for text in unmatched if text not in pairs]
    return pairs


def nothing_joins(path: Path, theirs: list[Scan], ours: list[Scan]) -> NothingJoinsError:
    def some(scans: list[Scan]) -> str:
        people = list(dict.fromkeys(scan.participant[:40] for scan in scans))
        return f"ids such as {', '.join(people[:3])}" if people else "no ids"

    return NothingJoinsError(
        f"No id in {path} matches the imaging features. It has {some(theirs)}; the features have "
        f"{some(ours)}. Make them agree, or choose the column with --id-column."
    )


def respell(scans: list[Scan | None], participants: Iterable[str], where: str) -> list[Scan | None]:
    """Spell the participants that we know already in our way."""
    ours = match(participants, (scan.participant for scan in scans if scan), where)
    return _renamed(scans, {theirs: who for theirs, who in ours.items() if theirs != who}, {})


def same_session(session: str) -> str:
    return session if session == NOT_APPLICABLE else loose_key(session)


def _first_spellings(texts: list[str], key: Callable[[str], str]) -> dict[str, str]:
    """Map each text that repeats an earlier one in another spelling to that one."""
    first: dict[str, str] = {}
    return {
        text: earlier
        for text in dict.fromkeys(texts)
        if (earlier := first.setdefault(key(text), text)) != text
    }


def _renamed(
    scans: list[Scan | None], people: dict[str, str], sessions: dict[str, str]
) -> list[Scan | None]:
    if not people and not sessions:
        return scans
    return [
        scan and Scan(people.get(scan[0], scan[0]), sessions.get(scan[1], scan[1]))
        for scan in scans
    ]


def _grouped(texts: Iterable[str], key: Callable[[str], str]) -> dict[str, list[str]]:
    groups: dict[str, list[str]] = {}
    for text in texts:
        groups.setdefault(key(text), []).append(text)
    return groups


def _label(text: str) -> str:
    return text[4:] if text[:4].lower() in ("sub-", "ses-") else text


def _are_split_differently(*texts: str) -> bool:
    """Tell ``1_11`` from ``11_1``, though either could have become ``sub-111``."""
    return all(map(_PARTED.search, texts)) and len(set(map(loose_key, texts))) == len(texts)
