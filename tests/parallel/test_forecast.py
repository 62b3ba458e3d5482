from functools import partial

import pytest

from bidsfibe.parallel import forecast
from bidsfibe.parallel.tree import Tree


@pytest.fixture
def clock(monkeypatch):
    now = [0.0]
    monkeypatch.setattr(forecast, "monotonic", lambda: now[0])
    return now


def tune():
    return 1


def search():
    return 60


def fold():
    yield [partial(tune)]
    yield [partial(search)] * 5


def analysis():
    yield [fold() for _ in range(6)]


def work_off(tree, clock, count):
    """Run jobs on one worker. Each returns how long it takes."""
    for _, job in zip(range(count), tree.jobs(), strict=False):
        tree.start(job)
        clock[0] += job.call()
        tree.finish(job, None, job.call())


def test_two_jobs_tell_the_time_of_steps_that_are_not_yet_seen(clock):
    tree = Tree([analysis()])
    work_off(tree, clock, 2)
    estimate = tree.forecast.estimate()
    assert estimate.seconds_left == pytest.approx(6 * 301 - 61)
    assert (estimate.jobs_done, estimate.rough) == (2, False)


def test_a_long_first_job_gives_a_rough_guess(clock):
    tree = Tree([partial(search)] * 100)
    tree.start(next(tree.jobs()))
    clock[0] += 10
    estimate = tree.forecast.estimate()
    assert (estimate.seconds_left, estimate.rough) == (pytest.approx(990), True)


def test_reused_jobs_do_not_look_like_speed(clock):
    tree = Tree([partial(search)] * 10)
    for _, job in zip(range(5), tree.jobs(), strict=False):
        tree.finish(job, None, 60, reused=True)
    work_off(tree, clock, 1)
    assert tree.forecast.estimate()[1:3] == pytest.approx((0.6, 240))
