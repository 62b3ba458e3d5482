import os
from pathlib import Path

import pytest

from bidsfibe.parallel import environment


@pytest.fixture
def installed(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "environ", {})
    monkeypatch.setattr(environment, "INSTALLED_CACHES", tmp_path / "package" / "__pycache__")
    environment.INSTALLED_CACHES.mkdir(parents=True)
    return environment.INSTALLED_CACHES


def test_a_writable_installation_holds_the_caches(installed, tmp_path):
    environment.prepare(tmp_path / "work")
    assert "NUMBA_CACHE_DIR" not in os.environ
    assert Path(os.environ["MPLCONFIGDIR"]).parent == installed
    assert not (tmp_path / "work").exists()


@pytest.mark.parametrize("flags", [environment._PORTABLE_FLAGS, {"sse2"}])
def test_an_images_kernels_are_copied_and_chosen_only_where_they_run(
    installed, tmp_path, monkeypatch, flags
):
    monkeypatch.setattr(environment, "_cpu_flags", lambda: flags)
    (installed / "numba" / "scoring").mkdir(parents=True)
    (installed / "numba" / "scoring" / "kernel.nbc").write_text("compiled")
    environment.prepare(tmp_path / "work")
    cache = Path(os.environ["NUMBA_CACHE_DIR"])
    assert cache.is_relative_to(tmp_path / "work")
    assert (cache / "scoring" / "kernel.nbc").read_text() == "compiled"
    assert ("NUMBA_CPU_NAME" in os.environ) == ("avx2" in flags)


@pytest.mark.parametrize(
    ("variables", "requested", "expected"),
    [
        ({}, -1, 96),
        ({}, -2, 95),
        ({"SLURM_CPUS_PER_TASK": "4"}, -1, 4),
        ({"SLURM_CPUS_ON_NODE": "24(x2)", "NSLOTS": ""}, -1, 24),
        ({"SLURM_CPUS_PER_TASK": "4"}, 8, 8),
    ],
)
def test_workers_follow_the_allocation(monkeypatch, variables, requested, expected):
    monkeypatch.setattr("joblib.cpu_count", lambda: 96)
    monkeypatch.setattr(os, "environ", variables)
    assert environment.count_processes(requested) == expected
