"""Tell who a row is about, across the ways in which people spell an id."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from bidsfibe.errors import DataError
from bidsfibe.features import NOT_APPLICABLE
from bidsfibe.files import from_cell
from bidsfibe.study.cells import MISSING, fold

ID_NAME = re.compile(
    r"(participant|(src_)?subject|subj?)[ _.-]?(id|label|key)?|(patient|record|pt|e|r)?[ _]?id",
    re.I,
)
SESSION_NAME = re.compile(r"(session|ses|visit|time[ _]?point)[ _.-]?(id|label)?", re.I)

_NOBODY = MISSING | {"no_filename", "total", "totals", "sum", "mean", "average", "median", "sd"}
_WITH_SESSION = re.compile(r"(.+?)[_/]ses-([^_./]+)(?:\.long\..*)?", re.I)


class Scan(NamedTuple):
    participant: str
    session: str = NOT_APPLICABLE

    def __str__(self) -> str:
        return self.participant if self.session == NOT_APPLICABLE else " ".join(self)


def parse_scan(text: str, session: str = "") -> Scan | None:
    """Read an id such as ``sub-01_ses-a``, ``7.0`` or a subject's folder. None is nobody."""
    if fold(text) in _NOBODY:
        return None
    text = from_cell(text).removeprefix("'").rstrip("/")
    text = re.sub(r"^.*/(?=sub-)|^\.{0,2}/.*/", "", text)
    if found := _WITH_SESSION.fullmatch(text):
        text, session = found[1], session or found[2]
    if fold(session) in MISSING:
        return Scan(_whole(text))
    return Scan(_whole(text), f"ses-{_label(_whole(session))}")


def one_spelling(scans: Iterable[Scan | None]) -> list[Scan | None]:
    """Within a table, ``sub-01`` is ``01``, and session ``1`` is ``01``."""
    people: dict[str, str] = {}
    sessions: dict[str, str] = {}
    return [
        scan
        and Scan(
            people.setdefault(_label(scan.participant), scan.participant),
            sessions.setdefault(same_session(scan.session), scan.session),
        )
        for scan in scans
    ]


def loose_key(text: str) -> str:
    """Give ``007``, ``7``, ``sub-007`` and ``7.0`` one key, which also sorts in natural order."""
    parts = re.findall(r"\d+|[^\W\d_]+", _label(_whole(text)).casefold())
    padded = [part.lstrip("0").zfill(20) if part.isdigit() else part for part in parts]
    return "".join(padded) or text


def match(ours: Iterable[str], theirs: Iterable[str], where: str) -> dict[str, str]:
    """Map their spellings to ours: the same label first, then the same key if only one has it."""
    by_label = {_label(text): text for text in ours}
    pairs, unmatched = {}, []
    for text in dict.fromkeys(theirs):
        if _label(text) in by_label:
            pairs[text] = by_label[_label(text)]
        else:
            unmatched.append(text)
    taken = set(pairs.values())
    free = _by_key(text for text in by_label.values() if text not in taken) if unmatched else {}
    for key, texts in _by_key(unmatched if free else ()).items():
        if key not in free:
            continue
        if len(free[key]) > 1 or len(set(map(_label, texts))) > 1:
            raise DataError(
                f"It is unclear who is who: {where} has {' and '.join(texts)}, and the other data "
                f"have {' and '.join(free[key])}. Spell these ids the same way everywhere."
            )
        pairs.update(dict.fromkeys(texts, free[key][0]))
    return pairs


def same_session(session: str) -> str:
    return session if session == NOT_APPLICABLE else loose_key(session)


def _by_key(texts: Iterable[str]) -> dict[str, list[str]]:
    groups: dict[str, list[str]] = {}
    for text in texts:
        groups.setdefault(loose_key(text), []).append(text)
    return groups


def _label(text: str) -> str:
    return text[4:] if text[:4].lower() in ("sub-", "ses-") else text


def _whole(text: str) -> str:
    """Undo a spreadsheet's 7.0."""
    return re.sub(r"^(\d+)[.,]0+$", r"\1", text)
