"""Keep Numba's disk cache from serving stale machine code after an edit or an upgrade."""

import inspect
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any
from zlib import crc32

from numba import njit


def cached(**options: Any) -> Callable[[Any], Any]:
    """Like `njit(cache=True)`, which watches only the kernel's own file and not what it calls."""

    def decorate(function: Any) -> Any:
        function.__qualname__ += f"_{_fingerprint(Path(inspect.getfile(function)).parent):x}"
        return njit(cache=True, **options)(function)

    return decorate


@cache
def _fingerprint(family: Path) -> int:
    """Cover a family's folder, and the modules here that all families share."""
    paths = sorted({*family.glob("*.py"), *Path(__file__).parent.glob("*.py")})
    return crc32(b"".join(path.read_bytes() for path in paths))
