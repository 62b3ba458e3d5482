import logging
import re
import sys

from bidsfibe.cli import main as console
from bidsfibe.parallel.plan import JobCount
from tests.parallel.jobs import wait_until

TITLE = "[bold]age[/red] :smile:"


def shown(capsys, monkeypatch):
    monkeypatch.setattr(console, "_TICK", 0.01)
    monkeypatch.setattr(console, "_FIRST_LINE", 0.01)
    text = []

    def has_shown():
        text.append(capsys.readouterr().err)
        return re.search("3/12|9 to go", "".join(text))

    with console.log_lines(), console.show_progress(TITLE, JobCount(done=3, known=12)):
        wait_until(has_shown)
    return "".join(text) + capsys.readouterr().err


def test_a_log_file_gets_plain_lines(capsys, monkeypatch):
    text = shown(capsys, monkeypatch)
    assert f"{TITLE}: 3 jobs done, at least 9 to go (about " in text
    assert "\x1b" not in text


def test_a_terminal_gets_a_bar_with_the_title_as_typed(capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "140")
    bar = shown(capsys, monkeypatch).rpartition(f"{TITLE}: done")[0]
    assert all(part in bar for part in (TITLE, "━", "3/12"))


def test_a_column_name_cannot_steer_the_terminal(capsys):
    with console.log_lines():
        logging.getLogger("bidsfibe.study").warning("%s", "age\x1b[2J")
    assert capsys.readouterr().err == "Warning: age\\x1b[2J\n"
