"""The bidsfibe command: settings in, one level run, and a BIDS-App exit code out."""

import logging
import math
import os
import signal
import sys
import threading
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from time import monotonic

from bidsfibe import __version__
from bidsfibe.cli.options import OPTIONS
from bidsfibe.cli.parser import parse
from bidsfibe.errors import BidsfibeError, DataError, MissingInputError, OutputError, TemporaryError
from bidsfibe.parallel import environment
from bidsfibe.parallel.plan import JobCount
from bidsfibe.settings import Settings

logger = logging.getLogger(__name__)

IO_ERROR = 74
_CONTINUE = "Run the same command to continue."


def main(argv: Sequence[str] | None = None) -> int:
    with log_lines():
        try:
            with _stopped_by_signals():
                _run(parse(sys.argv[1:] if argv is None else argv))
        except _Stopped as stop:
            logger.error("Stopped. %s", _CONTINUE)
            return 128 + stop.args[0]
        except BidsfibeError as error:
            logger.error("%s", error)
            return error.exit_code
        except OSError as error:
            logger.error("Reading or writing failed: %s. Mend that first. %s", error, _CONTINUE)
            return IO_ERROR
        except MemoryError:
            logger.error("Out of memory. Run again with more, or with a lower --nprocs.")
            return TemporaryError.exit_code
    return 0


class _Stopped(KeyboardInterrupt):
    """Ctrl-C, a scheduler or `docker stop` ended the run. The argument is the signal's number."""


def _run(settings: Settings) -> None:
    if settings.level != "demo":
        _check_inputs(settings)
    for folder in (settings.output_dir, settings.work_dir):
        if folder:
            _make_writable(folder)
    environment.prepare(settings.scratch)
    environment.exit_quickly()
    nprocs = environment.count_processes(settings.nprocs)
    logger.info("bidsfibe %s, using %s", __version__, settings.scheduler or f"{nprocs} CPU(s)")
    failed = _run_level(replace(settings, nprocs=nprocs))
    if failed:
        raise DataError(
            f"The files of {len(failed)} participant(s) could not be read, as logged above. "
            "The others are finished."
        )


def _run_level(settings: Settings) -> Collection[str]:
    """Return the participants who failed. Each level imports only what it needs."""
    from bidsfibe.parallel.runner import Runner

    with Runner(settings.nprocs, settings.scratch, settings.scheduler, show_progress) as runner:
        if settings.level == "participant":
            from bidsfibe.workflows.participant import run_participant

            return run_participant(settings, runner)

        with environment.lasting_imports():
            from bidsfibe.workflows.group import run_group

        runner.fork_workers()
        if settings.level == "demo":
            from bidsfibe.workflows.demo import run_demo

            run_demo(settings.output_dir, runner, settings.nprocs)
            return ()
        return run_group(settings, runner)


def _check_inputs(settings: Settings) -> None:
    folders = [("BIDS_DIR", settings.bids_dir), ("--apply", settings.apply)]
    folders += [("--derivatives", path) for path in settings.derivatives]
    files = [("--bids-filter-file", settings.bids_filter_file), ("--columns", settings.columns)]
    for name in ("features_table", "phenotype"):
        files += [(OPTIONS[name].flag, path) for path in getattr(settings, name)]
    for kind, exists, given in (
        ("folder", os.path.isdir, folders),
        ("file", os.path.isfile, files),
    ):
        for flag, path in given:
            if path and not (exists(path) and os.access(path, os.R_OK)):
                raise MissingInputError(
                    f"{flag} {path} is not a {kind} that can be read. "
                    "Check the path and, in a container, that it is mounted."
                )


def _make_writable(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise OutputError(f"Cannot create the folder {folder}: {error.strerror}.") from None
    if not os.access(folder, os.W_OK | os.X_OK):
        raise OutputError(
            f'Cannot write to {folder}. With Docker, add --user "$(id -u):$(id -g)" to docker run.'
        )


@contextmanager
def _stopped_by_signals() -> Iterator[None]:
    received: list[int] = []

    def stop(number: int, _: object) -> None:
        received.append(number)
        raise _Stopped(number)

    previous = {
        number: signal.signal(number, stop)
        for number in (signal.SIGINT, signal.SIGTERM)
        if threading.current_thread() is threading.main_thread()
        and signal.getsignal(number) is not signal.SIG_IGN
    }
    try:
        yield
    except Exception:
        if received:  # Numba turns an interruption into a SystemError
            raise _Stopped(received[0]) from None
        raise
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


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
