import os
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bidsfibe.parallel import checkpoints
from bidsfibe.parallel.checkpoints import journal_at, remember
from bidsfibe.parallel.plan import JobCount
from bidsfibe.parallel.runner import Runner
from tests.parallel import jobs


def run(folder, title, count, **options):
    runner = Runner()
    with runner.checkpoints_in(folder):
        work = [partial(jobs.noted, folder / "log", n) for n in range(count)]
        return [result[0] for result in runner.run(title, work, **options)]


def test_a_longer_list_adds_to_the_jobs_done(tmp_path):
    run(tmp_path, "permutations", 3)
    assert run(tmp_path, "permutations", 5) == list(range(5))
    assert len(jobs.notes(tmp_path / "log")) == 5


def test_other_titles_and_unresumable_runs_reuse_nothing(tmp_path):
    run(tmp_path, "a", 2)
    run(tmp_path, "b", 2)
    run(tmp_path, "a", 2, resumable=False)
    assert len(jobs.notes(tmp_path / "log")) == 6


def test_a_title_used_twice_names_two_runs(tmp_path):
    runner = Runner()
    with runner.checkpoints_in(tmp_path):
        assert [runner.run("same", [partial(abs, n)]) for n in (1, 2)] == [[1], [2]]


def test_a_file_cut_at_any_byte_keeps_its_whole_records_and_takes_more(tmp_path):
    path = tmp_path / "records"
    packed = [checkpoints.pack(n) for n in ("first", "second")]
    for length in range(len(b"".join(packed))):
        for tail in (b"", bytes(40)):  # a crash can leave zeros after the data
            path.write_bytes(b"".join(packed)[:length] + tail)
            kept = list(checkpoints.recover(path))
            checkpoints.append(path, "third")
            assert kept == ["first"] * (length >= len(packed[0]))
            assert list(checkpoints.recover(path)) == [*kept, "third"]


def test_loading_builds_data_and_calls_nothing_else(tmp_path):
    class Call:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    path, array = tmp_path / "records", np.arange(6.0).reshape(2, 3).T
    checkpoints.append(path, Call())
    checkpoints.append(path, ({"array": array, "scalar": np.int64(3)}, JobCount(1, 2)))
    refused, (saved, count) = checkpoints.recover(path)
    assert (refused, count) == (None, JobCount(1, 2))
    assert not (tmp_path / "made").exists()
    assert np.array_equal(saved["array"], array)
    assert saved["array"].flags.writeable


class Killed(Exception):
    pass


def walk(shape, computed, budget, place=()):
    """Remember nested steps in the given shape, and die after `budget` of them."""

    def step(part, at):
        inner = walk(part, computed, budget, at)
        if len(computed) == budget:
            raise Killed
        computed.append(at)
        return at, inner

    return [remember(partial(step, part, (*place, n))) for n, part in enumerate(shape)]


@settings(derandomize=True, deadline=None, max_examples=60, database=None)
@given(
    shape=st.recursive(st.just([]), lambda parts: st.lists(parts, max_size=4), max_leaves=12),
    budgets=st.lists(st.integers(0, 6), max_size=3),
    interval=st.sampled_from([0, 2, 5]),
)
def test_a_job_resumes_from_its_nested_steps(tmp_path_factory, shape, budgets, interval):
    path, steps, computed = tmp_path_factory.mktemp("journal") / "steps", [], []
    expected = walk(shape, steps, None)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(checkpoints, "monotonic", lambda: len(computed))
        patch.setattr(checkpoints, "SAVE_EVERY", interval)
        for budget in [*budgets, 1000]:
            try:
                with journal_at(path):
                    result = walk(shape, computed, len(computed) + budget)
                break
            except Killed:
                pass
    assert result == expected
    assert len(computed) <= len(steps) + len(budgets) * interval


def test_no_step_after_an_unreadable_one_is_trusted(tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoints, "SAVE_EVERY", 0)
    with journal_at(tmp_path / "steps"):
        for value in ("old", Path("not plain data"), "old"):
            remember(lambda value=value: value)
    with journal_at(tmp_path / "steps"):
        assert [remember(lambda: "new") for _ in range(3)] == ["old", "new", "new"]


def test_the_runner_keeps_a_journal_until_its_job_ends(tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoints, "SAVE_EVERY", 0)
    computed = []

    def attempt(budget):
        runner = Runner()
        with runner.checkpoints_in(tmp_path):
            return runner.run("long", [partial(walk, [[]] * 5, computed, budget)])

    with pytest.raises(Killed):
        attempt(3)
    attempt(None)
    assert computed == [(n,) for n in range(5)]
    assert not list(tmp_path.glob("*.steps"))
