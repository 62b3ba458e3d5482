"""The undocumented parts of Numba that the kernels rely on. Each failure says what to mend."""

import numpy as np
import pytest
from numba import config, njit
from numba.core.errors import NumbaError

from bidsfibe.scoring.kernels.compiling import compilers
from bidsfibe.scoring.kernels.linear.lanes import WIDTH, load, spread, store, total


@pytest.mark.parametrize("option", ["_nrt", "no_cfunc_wrapper", "no_cpython_wrapper"])
def test_numba_accepts_the_private_option(option):
    try:
        njit(**{option: True})(lambda: 0).compile(())
    except Exception as error:
        pytest.fail(f"Numba no longer takes {option}. Mend kernels/compiling.py. {error}")


def test_inner_functions_have_no_reference_counts():
    _, inner, _ = compilers(fastmath=False)
    try:
        inner(lambda: np.empty(3)).compile(())
    except (NumbaError, RuntimeError):
        return
    pytest.fail("_nrt=False no longer turns off Numba's runtime. Mend kernels/compiling.py.")


def test_a_kernel_is_cached_apart_when_its_family_changes(tmp_path, monkeypatch):
    monkeypatch.setattr(config, "CACHE_DIR", str(tmp_path / "cache"))
    for family in ("first", "second"):
        (tmp_path / family).mkdir()
        (tmp_path / family / "sibling.py").write_text(f"# {family}")
        path, names = tmp_path / family / "solver.py", {"__name__": "__main__"}
        path.write_text("def one(): return 1")
        exec(compile(path.read_text(), path, "exec"), names)
        assert compilers(fastmath=False)[0](names["one"])() == 1
    assert len({path.name for path in tmp_path.rglob("*.nbi")}) == 2, (
        "Numba no longer names its cache by __qualname__, so a kernel would outlive a change to "
        "what it calls. Mend kernels/compiling.py."
    )


def test_lanes_compile_through_numbas_lowering_context():
    @njit
    def halve_and_sum(values):
        store(values, 0, abs(load(values, 0)) * spread(0.5))
        return total(load(values, 0))

    values = np.arange(WIDTH) - 9.0
    expected = np.abs(values).sum() / 2
    try:
        summed = halve_and_sum(values)
    except Exception as error:
        pytest.fail(f"Numba's lowering has changed. Mend kernels/linear/lanes.py. {error}")
    assert summed == expected


def test_an_inner_function_gets_machine_code_only_within_its_caller():
    _, inner, _ = compilers(fastmath=False)
    double = inner(lambda x: 2 * x)
    assert njit(lambda x: double(x) + 1)(3.0) == 7
    [compiled] = double.overloads.values()
    assert not compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name), (
        "Numba's code libraries have changed. Mend kernels/compiling.py."
    )
