"""How Numba compiles the scorers' kernels, and keeps them on disk."""

import inspect
from collections.abc import Callable
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from typing import Any
from zlib import crc32

from numba import njit
from numba.core import event
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler

from bidsfibe.parallel.environment import compiling_alone, say_compiling

Decorator = Callable[[Any], Any]
ORDERED_SUMS = {"contract", "nnan", "nsz"}
"""With this `fastmath`, copies of a column tie exactly and a replay gives the same bits."""
_SHARED = ("compiling", "swaps", "vectorised")


class _CompileListener(event.Listener):
    """Numba compiles one function at a time, and within it the functions that it calls."""

    def __init__(self) -> None:
        self._depth = 0
        self._claim = ExitStack()

    def on_start(self, started: event.Event) -> None:
        self._depth += 1
        module = started.data["dispatcher"].py_func.__module__
        if self._depth == 1 and module.startswith("bidsfibe."):
            say_compiling()
            self._claim.enter_context(compiling_alone(module))

    def on_end(self, ended: event.Event) -> None:
        self._depth -= 1
        if not self._depth:
            self._claim.close()


event.register("numba:compile", _CompileListener())


class _InnerLibrary(JITCodeLibrary):
    """Holds a function that only kernels call, and which is optimised as a part of each.

    Numba would optimise it and make machine code again at every level of calls.
    """

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        self._finalized = True
        self._get_module_for_linking()  # This keeps a copy for the callers.
        for function in self._final_module.functions:
            if not function.is_declaration:
                function.linkage = "available_externally"  # for which LLVM makes no code


class _InnerCompiler(Compiler):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.state.library = _InnerLibrary(self.state.targetctx.codegen(), "inner")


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
    inner["pipeline_class"] = _InnerCompiler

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
