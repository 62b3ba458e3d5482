"""Fit the process to its machine. This runs before NumPy, Numba and matplotlib are imported."""

import os
import re
import shutil
import tempfile
from pathlib import Path

import bidsfibe
from bidsfibe.parallel.threads import ONE_THREAD

INSTALLED_CACHES = Path(bidsfibe.__file__).parent / "__pycache__"
_CACHES = {"NUMBA_CACHE_DIR": "numba", "MPLCONFIGDIR": "matplotlib"}
# Where a scheduler sets no CPU affinity, only its variable tells the allocation.
_ALLOCATIONS = ("SLURM_CPUS_PER_TASK", "SLURM_CPUS_ON_NODE", "NSLOTS", "NCPUS", "LSB_DJOB_NUMPROC")


def prepare(scratch: Path) -> None:
    """Hold libraries to one thread, and give them caches in the installation or the work folder."""
    os.environ.update(ONE_THREAD)
    if os.access(INSTALLED_CACHES.parent, os.W_OK):
        # Numba's own choice is beside the source, where the Python API finds it too.
        os.environ.setdefault("MPLCONFIGDIR", str(INSTALLED_CACHES / "matplotlib"))
        return
    for variable, name in _CACHES.items():
        if variable not in os.environ:
            cache = scratch.absolute() / f"cache-{bidsfibe.__version__}" / name
            _copy_once(INSTALLED_CACHES / name, cache)
            os.environ[variable] = str(cache)


def count_processes(requested: int) -> int:
    """Turn -1 into the CPUs allotted to this job, -2 into one fewer, and so on."""
    if requested > 0:
        return requested
    from joblib import cpu_count  # heeds affinity and container quotas

    stated = (re.match(r"[1-9][0-9]*", os.environ.get(name, "")) for name in _ALLOCATIONS)
    allotted = min([cpu_count(), *(int(number[0]) for number in stated if number)])
    return max(allotted + 1 + requested, 1)


def _copy_once(installed: Path, cache: Path) -> None:
    """Start a cache from the one made at installation: neither library reads a read-only one."""
    if cache.exists() or not installed.is_dir():
        return
    cache.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=cache.parent) as folder:
        copy = shutil.copytree(installed, Path(folder, "copy"), copy_function=shutil.copyfile)
        for made in (copy, *copy.glob("*/")):
            made.chmod(0o755)
        try:
            copy.rename(cache)
        except OSError:
            if not cache.is_dir():  # else a job that started with this one was first
                raise
