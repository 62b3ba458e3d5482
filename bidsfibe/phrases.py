"""Pieces of messages and notes."""

from collections.abc import Iterable, Sequence


def counted(number: int, noun: str) -> str:
    return f"1 {noun}" if number == 1 else f"{number:,} {noun}s"


def shortened(texts: Sequence[str], most: int = 5, separator: str = ", ") -> str:
    """Join the first texts, and count the others."""
    shown = separator.join(texts[:most])
    return shown if len(texts) <= most else f"{shown} and {len(texts) - most} more"


def quoted(texts: Sequence[str], most: int = 5) -> str:
    return shortened([f"'{text[:80]}'" for text in texts], most)


def is_bare(code: str) -> bool:
    """Say whether a code, such as 1, F or yes, means nothing without its column."""
    return len(code) <= 3 or code.casefold() in ("true", "false") or code[-1].isdigit()


def listed(names: Iterable[str]) -> str:
    *first, last = [*names] or [""]
    return f"{', '.join(first)} and {last}" if first else last
