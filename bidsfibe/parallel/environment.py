"""Fit a process to its machine, before NumPy, Numba and matplotlib are imported."""

import atexit
import ctypes
import gc
import hashlib
import logging
import os
import platform
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from threading import Thread
from typing import Any
from zlib import crc32

import bidsfibe

ONE_THREAD = {
    **{f"{library}_NUM_THREADS": "1" for library in ("OMP", "OPENBLAS", "MKL", "BLIS")},
    "VECLIB_MAXIMUM_THREADS": "1",
}
INSTALLED_CACHES = Path(bidsfibe.__file__).parent / "__pycache__"
CACHES = {"NUMBA_CACHE_DIR": "numba", "MPLCONFIGDIR": "matplotlib"}

# Numba reuses a kernel only for the very CPU model that it was compiled for. An image's kernels
# are therefore compiled for a level that most x86 CPUs since 2013 have, with these features.
_PORTABLE_CPU = {"NUMBA_CPU_NAME": "x86-64-v3", "NUMBA_CPU_FEATURES": ""}
_PORTABLE_FLAGS = {"abm", "avx", "avx2", "bmi1", "bmi2", "f16c", "fma", "movbe", "xsave"}
# Where a scheduler sets no CPU affinity, only its variable tells the allocation.
_ALLOCATIONS = ("SLURM_CPUS_PER_TASK", "SLURM_CPUS_ON_NODE", "NSLOTS", "NCPUS", "LSB_DJOB_NUMPROC")
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # from malloc.h
_REUSED_BYTES = 2**25  # the limit to which glibc may raise the threshold by itself
logger = logging.getLogger(__name__)
parent_event: Any = None
"""In a worker: the event that its parent listens to, and then says it for all."""
compiling_locks: list[Any] = []
"""In a local worker: the locks that it shares with the others of its pool."""


class CompilingElsewhere(BaseException):
    """The job needs code that another worker is compiling, and should be started again later.

    It is no `Exception`, so that nothing takes it for a fit that failed.
    """


def prepare(scratch: Path) -> None:
    """Hold libraries to one thread, and give them caches in the installation or the work folder."""
    os.environ.update(ONE_THREAD)
    _reuse_memory()
    precompiled = (INSTALLED_CACHES / "numba").is_dir()
    if not precompiled and os.access(INSTALLED_CACHES.parent, os.W_OK):
        # Numba's own choice is beside the source, where the Python API finds it too.
        os.environ.setdefault("MPLCONFIGDIR", str(INSTALLED_CACHES / "matplotlib"))
        return
    if precompiled and "NUMBA_CPU_NAME" not in os.environ and _cpu_flags() >= _PORTABLE_FLAGS:
        os.environ.update(_PORTABLE_CPU)
    caches = scratch.absolute() / f"cache-{source_digest()[:12]}"
    os.environ.setdefault("HOME", str(caches))  # for a uid that the image does not know
    for variable, name in CACHES.items():
        if variable not in os.environ:
            _copy_once(INSTALLED_CACHES / name, caches / name)
            os.environ[variable] = str(caches / name)


@contextmanager
def lasting_imports() -> Iterator[None]:
    """Keep libraries out of the searches for garbage, which take a fifth of an import's time."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def _reuse_memory() -> None:
    """Keep freed blocks for the next array, whose pages would otherwise each fault anew."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, _REUSED_BYTES)
        libc.mallopt(_M_TRIM_THRESHOLD, 2 * _REUSED_BYTES)


def release_memory() -> None:
    """Hand freed memory back to the system, which glibc does not do between blocks still in use."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def exit_quickly() -> None:
    """Skip the last search for garbage, which walks every object of every library."""
    atexit.register(gc.freeze)


@cache
def source_digest() -> str:
    """Tell apart builds of one version, whose kernels and checkpoints must not mix."""
    paths = sorted(Path(bidsfibe.__file__).parent.rglob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in paths)).hexdigest()


def count_processes(requested: int) -> int:
    """Turn -1 into the CPUs allotted to this job, -2 into one fewer, and so on."""
    if requested > 0:
        return requested
    from joblib import cpu_count  # heeds affinity and container quotas

    stated = (re.match(r"[1-9][0-9]*", os.environ.get(name, "")) for name in _ALLOCATIONS)
    allotted = min([cpu_count(), *(int(number[0]) for number in stated if number)])
    return max(allotted + 1 + requested, 1)


def _cpu_flags() -> set[str]:
    cpuinfo = Path("/proc/cpuinfo")
    return set(cpuinfo.read_text().split()) if cpuinfo.exists() else set()


def _copy_once(installed: Path, target: Path) -> None:
    """Start a cache from the one made at installation: neither library reads a read-only one."""
    if target.exists() or not installed.is_dir():
        return
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.parent) as folder:
        copy = shutil.copytree(installed, Path(folder, "copy"), copy_function=shutil.copyfile)
        for made in (copy, *copy.glob("*/")):
            made.chmod(0o755)
        try:
            copy.rename(target)
        except OSError:
            if not target.is_dir():  # else a job that started with this one was first
                raise


@cache
def say_compiling() -> None:
    if parent_event is None:
        logger.info("Compiling code for this machine. Later runs reuse it.")
    else:
        parent_event.set()


@contextmanager
def compiling_alone(module: str) -> Iterator[None]:
    """Let one worker compile a module's kernels, while the others turn to jobs that need others."""
    if not compiling_locks:
        yield
        return
    lock = compiling_locks[crc32(module.encode()) % len(compiling_locks)]
    if not lock.acquire(False):
        raise CompilingElsewhere
    try:
        yield
    finally:
        lock.release()


def relay_compiling(event: Any) -> None:
    def relay() -> None:
        event.wait()
        say_compiling()

    Thread(target=relay, daemon=True).start()
