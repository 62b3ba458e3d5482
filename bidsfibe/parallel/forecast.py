"""How long a run will still take, although its plans show their jobs only one step at a time.

A job should take as long as finished jobs of its kind, or as the running ones have taken so far.
The rest of a plan should take as long as it did for the plans that have passed the same step.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable
from dataclasses import dataclass, field
from statistics import fmean
from time import monotonic
from typing import NamedTuple


class Estimate(NamedTuple):
    jobs_done: int
    fraction: float  # of the time
    seconds_left: float
    rough: bool  # some kind of job has yet to finish once


@dataclass(eq=False)
class Account:
    """A plan's time so far, and what its present step holds."""

    parent: "Account | None" = None
    seconds: float = 0.0
    step: str | None = None
    jobs: Counter[str] = field(default_factory=Counter)  # unfinished, by kind
    plans: list["Account"] = field(default_factory=list)

    def branch(self) -> "Account":
        self.plans.append(Account(self))
        return self.plans[-1]


class Forecast:
    def __init__(self) -> None:
        self.root = Account()
        self._opened = monotonic()
        self._reused_seconds = 0.0
        self._running: dict[Hashable, tuple[str, float]] = {}
        self._finished: dict[str, tuple[int, float]] = {}  # jobs and their seconds, by kind
        self._passed: dict[str, list[tuple[Account, float]]] = defaultdict(list)

    def enter_step(self, plan: Account, step: str | None, jobs: Counter[str]) -> None:
        if plan.step:
            self._passed[plan.step].append((plan, plan.seconds))
        plan.step, plan.jobs, plan.plans = step, jobs, []

    def start(self, job: Hashable, kind: str) -> None:
        self._running.setdefault(job, (kind, monotonic()))

    def finish(self, job: Hashable, kind: str, plan: Account, seconds: float, reused: bool) -> None:
        self._running.pop(job, None)
        count, total = self._finished.get(kind, (0, 0.0))
        self._finished[kind] = count + 1, total + seconds
        self._reused_seconds += seconds if reused else 0.0
        plan.jobs[kind] -= 1
        account: Account | None = plan
        while account:
            account.seconds += seconds
            account = account.parent

    def estimate(self) -> Estimate:
        """Safe to call from another thread, since it reads copies of whatever grows."""
        now, finished = monotonic(), self._finished.copy()
        running = [(kind, now - start) for kind, start in self._running.copy().values()]
        typical = dict(sorted(running)) | {kind: total / n for kind, (n, total) in finished.items()}
        outlook = _Outlook(typical, self._passed)
        under_way = sum(min(seconds, typical[kind]) for kind, seconds in running)
        left = max(outlook.left(self.root) - under_way, 0.0)
        spent = self.root.seconds + sum(seconds for _, seconds in running)
        fresh = spent - self._reused_seconds
        return Estimate(
            jobs_done=sum(count for count, _ in finished.values()),
            fraction=spent / (spent + left) if spent else 0.0,
            # The pace so far stands for the number of workers and all overheads.
            seconds_left=left * (now - self._opened) / fresh if fresh > 1e-3 else 0.0,
            rough=not outlook.kinds <= finished.keys(),
        )


@dataclass
class _Outlook:
    typical: dict[str, float]
    passed: dict[str, list[tuple[Account, float]]]
    kinds: set[str] = field(default_factory=set)  # of the unfinished jobs
    _after: dict[str, float] = field(default_factory=dict)

    def left(self, plan: Account) -> float:
        """Return the worker-seconds of the plan's unfinished jobs, seen and unseen."""
        jobs = +plan.jobs
        self.kinds.update(jobs)
        own = sum(count * self.typical.get(kind, 0.0) for kind, count in jobs.items())
        return own + sum(map(self.left, plan.plans[:])) + self._rest(plan.step)

    def _rest(self, step: str | None) -> float:
        if step is None or not self.passed.get(step):
            return 0.0
        if step not in self._after:
            self._after[step] = 0.0  # for a plan that comes back to this step
            self._after[step] = fmean(
                plan.seconds - then + self.left(plan) for plan, then in self.passed[step][:]
            )
        return self._after[step]
