import logging
import sys
import time

from bidsfibe.cli import console
from bidsfibe.parallel.forecast import Estimate
from tests.parallel.jobs import wait_until

TITLE = "[bold]age[/red] :smile:"


def shown(capsys, monkeypatch):
    monkeypatch.setattr(console, "_TICK", 0.01)
    monkeypatch.setattr(console, "_FIRST_LINE", 0.01)
    asked = []

    def estimate():
        asked.append(time.monotonic())
        return Estimate(3, 0.25, 600, rough=True)

    with console.log_lines(), console.show_progress(TITLE, estimate):
        wait_until(lambda: asked)
    return capsys.readouterr().err


def test_a_log_file_gets_plain_lines(capsys, monkeypatch):
    text = shown(capsys, monkeypatch)
    assert f"{TITLE}: 3 jobs done, about 10 min left (a rough guess)\n" in text
    assert "\x1b" not in text


def test_a_terminal_gets_a_bar_with_the_title_as_typed(capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "140")
    bar = shown(capsys, monkeypatch).rpartition(f"{TITLE}: done")[0]
    assert all(part in bar for part in (TITLE, "━", "about 10 min"))


def test_a_column_name_cannot_steer_the_terminal(capsys):
    with console.log_lines():
        logging.getLogger("bidsfibe.study").warning("%s", "age\x1b[2J")
    assert capsys.readouterr().err == "Warning: age\\x1b[2J\n"
