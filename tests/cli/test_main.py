import errno
import logging
import os
import signal
import subprocess
import sys

import numpy as np
import pandas as pd
import psutil
import pytest

from bidsfibe.cli.main import main
from bidsfibe.parallel import checkpoints
from tests.parallel.jobs import wait_until


@pytest.fixture(scope="module", autouse=True)
def own_variables_and_no_report():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "environ", os.environ.copy())
        patch.setattr("bidsfibe.report.build.write_report", lambda *_: "not drawn")
        yield


@pytest.fixture(scope="module")
def command(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("study"), np.random.default_rng(0)
    ids = pd.Index([f"sub-{n:02}" for n in range(40)], name="participant_id")
    X = pd.DataFrame(rng.normal(size=(40, 12)), ids).add_prefix("region")
    X.to_csv(folder / "X.csv")
    pd.DataFrame({"age": 50 + 5 * X["region3"] + rng.normal(size=40)}).to_csv(folder / "y.csv")
    tables = ["--features-table", folder / "X.csv", "--phenotype", folder / "y.csv"]
    options = ["--method", "fibe", "--folds", "2", "--cv", "2", "--permutations", "20"]
    return lambda out, *more: list(map(str, [folder, out, "group", *tables, *options, *more]))


@pytest.fixture(scope="module")
def expected(command, tmp_path_factory):
    out = tmp_path_factory.mktemp("whole")
    assert main(command(out, "--nprocs", 1)) == 0
    return out


def results(out):
    folder = out / "group" / "main" / "age" / "fibe"
    return [(folder / name).read_text() for name in ("results.json", "predictions.tsv")]


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        ("", 64, "Missing BIDS_DIR"),
        (". out grup", 17, "Did you mean 'group'"),
        (". out group --nonsense", 64, "Unknown argument"),
        ("absent out group", 66, "absent is not a folder"),
        (". out group --phenotype absent.tsv", 66, "absent.tsv is not a file"),
        (". out group --config absent.toml", 66, "absent.toml"),
        (". file/out group", 73, "Cannot create"),
        (". out participant", 16, "no derivatives"),
    ],
)
def test_one_message_and_an_exit_code(arguments, code, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "file").touch()
    assert main(arguments.split()) == code
    [error] = [line for line in capsys.readouterr().err.splitlines() if line.startswith("Error")]
    assert message in error


def test_failed_participants_give_65(tmp_path, monkeypatch):
    monkeypatch.setattr("bidsfibe.workflows.participant.run_participant", lambda *_: ["01"])
    assert main([str(tmp_path), str(tmp_path / "out"), "participant"]) == 65


def test_an_interruption_that_a_kernel_disguises_is_still_one(tmp_path, monkeypatch):
    def run(*_):
        try:
            signal.raise_signal(signal.SIGTERM)
        except KeyboardInterrupt as interruption:
            raise SystemError("returned a result with an exception set") from interruption

    monkeypatch.setattr("bidsfibe.workflows.participant.run_participant", run)
    assert main([str(tmp_path), str(tmp_path / "out"), "participant"]) == 143


def test_the_saved_config_repeats_the_run_on_other_workers(expected, tmp_path):
    config = expected / "group" / "main" / "config.toml"
    assert main([str(tmp_path), str(tmp_path), "--config", str(config), "--nprocs", "2"]) == 0
    assert results(tmp_path) == results(expected)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks")
def test_forked_workers_give_the_same_results_and_end_with_a_killed_run(
    command, expected, tmp_path
):
    program = [sys.executable, "-m", "bidsfibe", *command(tmp_path, "--nprocs", 2)]
    for stop in (signal.SIGKILL, signal.SIGTERM):
        with subprocess.Popen([*program, "--permutations", "9999"], stderr=subprocess.PIPE) as run:
            try:
                assert any(b"Nested evaluation: done" in line for line in run.stderr)
                main_process = psutil.Process(run.pid)
                workers = [
                    w for w in main_process.children() if w.cmdline() == main_process.cmdline()
                ]
            finally:
                run.send_signal(stop)
            assert len(workers) == 2
            assert b"Traceback" not in run.stderr.read()  # which ends when the workers have
    subprocess.run(program, check=True)
    assert results(tmp_path) == results(expected)
    assert (tmp_path / "group/main/age/fibe/model/pipeline.skops").is_file()


def test_a_run_survives_signals_a_rival_and_a_full_disk(
    command, expected, tmp_path, monkeypatch, capsys, caplog
):
    arguments = command(tmp_path, "--nprocs", 1)

    def saved():
        return sum(path.stat().st_size for path in tmp_path.rglob("*.done"))

    for stop, code in ((signal.SIGKILL, -signal.SIGKILL), (signal.SIGTERM, 143)):
        before = saved()
        with subprocess.Popen(
            [sys.executable, "-m", "bidsfibe", *arguments], stderr=subprocess.PIPE, text=True
        ) as run:
            try:
                wait_until(lambda before=before: saved() > before)
                run.send_signal(signal.SIGSTOP)
                assert main(arguments) == 75
                assert "Another run is working" in capsys.readouterr().err
            finally:
                run.send_signal(stop)
                run.send_signal(signal.SIGCONT)
            assert "Traceback" not in run.communicate()[1]
        assert run.returncode == code

    def fill_the_disk(path, record):
        with path.open("ab") as file:
            file.write(checkpoints.pack(record)[:-5])
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(checkpoints, "append", fill_the_disk)
        assert main(arguments) == 74

    with caplog.at_level(logging.INFO):
        assert main(arguments) == 0
    assert "reusing" in caplog.text
    assert results(tmp_path) == results(expected)
    assert [path.name for path in (tmp_path / "group").glob("main*")] == ["main"]
