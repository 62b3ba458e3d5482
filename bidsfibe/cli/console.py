"""What the user sees: bars on a terminal, and plain lines in a log file."""

import logging
import math
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from time import monotonic

from bidsfibe.parallel.plan import JobCount

logger = logging.getLogger(__name__)

_TICK, _FIRST_LINE, _LONGEST_SILENCE = 0.5, 10.0, 300.0  # seconds
_CONTROLS = {code: f"\\x{code:02x}" for code in (*range(9), *range(11, 32), *range(127, 160))}


class _Lines(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        level = f"{record.levelname.capitalize()}: " if record.levelno > logging.INFO else ""
        try:
            # Looked up each time: while a bar is shown, rich puts what is printed above it.
            print(level + self.format(record).translate(_CONTROLS), file=sys.stderr, flush=True)
        except OSError:  # a full disk or a closed terminal must not change the outcome
            self.handleError(record)


@contextmanager
def log_lines() -> Iterator[None]:
    package, handler = logging.getLogger("bidsfibe"), _Lines()
    level = package.level
    package.setLevel(logging.INFO)
    package.addHandler(handler)
    try:
        yield
    finally:
        package.removeHandler(handler)
        package.setLevel(level)


@contextmanager
def show_progress(title: str, count: JobCount) -> Iterator[None]:
    start, stop = monotonic(), threading.Event()
    # A thread, since with one process the main thread is busy with the job itself.
    show = _bar if sys.stderr.isatty() else _lines
    thread = threading.Thread(target=show, args=(title, count, stop), daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
    logger.info("%s: done in %s", title, duration(monotonic() - start))


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.1f} s" if seconds < 10 else f"{seconds:.0f} s"
    if seconds < 6000:
        return f"{seconds / 60:.0f} min"
    return f"{seconds / 3600:.1f} h"


def _lines(title: str, count: JobCount, stop: threading.Event) -> None:
    """Log the count after ten seconds, then ever more rarely."""
    start, pause = monotonic(), _FIRST_LINE
    while not stop.wait(pause):
        done, left = count.done, count.known - count.done
        estimate = f" (about {duration((monotonic() - start) * left / done)})" if done else ""
        logger.info("%s: %d jobs done, at least %d to go%s", title, done, left, estimate)
        pause = min(2 * pause, _LONGEST_SILENCE)


def _bar(title: str, count: JobCount, stop: threading.Event) -> None:
    if stop.wait(_TICK):
        return
    from rich import progress
    from rich.console import Console

    with progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeElapsedColumn(),
        progress.TimeRemainingColumn(),
        console=Console(stderr=True, markup=False, emoji=False, highlight=False),
        auto_refresh=False,
        speed_estimate_period=math.inf,
        transient=True,
    ) as bar:
        task = bar.add_task(title.translate(_CONTROLS))
        while not stop.is_set():
            bar.tasks[0].total = count.known  # `update` would discard the speed measured so far.
            bar.update(task, completed=count.done, refresh=True)
            stop.wait(_TICK)
