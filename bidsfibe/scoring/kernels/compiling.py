"""How Numba compiles the scorers' kernels, and keeps them on disk."""

import inspect
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any
from zlib import crc32

from numba import njit
from numba.core import event

from bidsfibe.parallel.environment import say_compiling

Decorator = Callable[[Any], Any]
ORDERED_SUMS = {"contract", "nnan", "nsz"}
"""With this `fastmath`, copies of a column tie exactly and a replay gives the same bits."""
_SHARED = ("compiling", "swaps", "vectorised")


class _CompileListener(event.Listener):
    def on_start(self, started: event.Event) -> None:
        if started.data["dispatcher"].py_func.__module__.startswith("bidsfibe."):
            say_compiling()

    def on_end(self, ended: event.Event) -> None:
        pass


event.register("numba:compile", _CompileListener())


def compilers(
    fastmath: bool | set[str], allocates: bool = False
) -> tuple[Decorator, Decorator, Decorator]:
    """Return decorators for a kernel that Python calls, an inner function and an inlined one.

    Code that allocates nothing needs no reference counts, which cost more than the work on a few
    rows. Only kernels may allocate.
    """
    options = {"fastmath": fastmath, "error_model": "numpy", "no_cfunc_wrapper": True}
    outer: dict[str, Any] = options | {"_nrt": allocates, "cache": True, "nogil": True}
    inner: dict[str, Any] = options | {"_nrt": False, "no_cpython_wrapper": True}

    def kernel(function: Any) -> Any:
        # Numba's cache watches only the kernel's own file, and not what the kernel calls.
        function.__qualname__ += f"_{_fingerprint(Path(inspect.getfile(function)).parent):x}"
        return njit(**outer)(function)

    return kernel, njit(**inner), njit(forceinline=True, **inner)


@cache
def _fingerprint(family: Path) -> int:
    """Cover a family's folder, and the shared modules that kernels use."""
    paths = [Path(__file__).with_stem(name) for name in _SHARED]
    if family != Path(__file__).parent:  # There, a family is one file, which Numba watches.
        paths += sorted(family.glob("*.py"))
    return crc32(b"".join(path.read_bytes() for path in paths))
