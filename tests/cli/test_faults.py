import errno
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import pmprog
from pmprog.cli.output import MARK, Folder

FIT = "fit visits.csv --feature FDG=1.6:0.6 --classic --seed 1 --out"


def contents(folder="out"):
    return {path.name: path.is_file() and path.read_bytes() for path in Path(folder).iterdir()}


def start(line, code="pass"):
    """The command in its own process, after some `code`."""
    script = f"import os, signal, pmprog.cli; {code}; raise SystemExit(pmprog.cli.main())"
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([sys.executable, "-c", script, *line.split()], **pipes)


@pytest.fixture
def earlier(fitted, monkeypatch):
    """What `out` holds: a finished run, and a file of the user's."""
    loaded = pmprog.load(fitted[0] / "fit.nc")
    monkeypatch.setattr(pmprog.LogisticModel, "fit", lambda *_: loaded)
    monkeypatch.setattr(pmprog.Fit, "report", lambda fit, path: path.write_text("new"))
    shutil.copytree(fitted[0], "out")
    return contents()


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (f"{FIT} out", "--overwrite"),
        ("demo --out out", "--overwrite"),
        (f"{FIT} out/own.csv/results", "Cannot write"),
        (f"{FIT} out/own.csv --overwrite", "Cannot write"),
    ],
)
def test_a_taken_or_unwritable_place_is_found_before_sampling(
    line, cause, run, earlier, monkeypatch
):
    monkeypatch.setattr(pmprog.LogisticModel, "fit", lambda *_: pytest.fail("It sampled."))
    assert run(line).refused(cause) and contents() == earlier


def test_overwriting_spares_the_users_files_and_keeps_permissions(run, earlier):
    Path("out/fit.nc").chmod(0o600)
    assert run(f"{FIT} out --overwrite").status == 0
    now = contents()
    assert now.keys() == earlier.keys() and now["own.csv"] == earlier["own.csv"]
    assert now["report.html"] == b"new" and Path("out/fit.nc").stat().st_mode & 0o777 == 0o600


def test_a_model_that_would_give_a_subject_away_is_not_published(run, visits, fitted):
    shutil.copytree(fitted[0], "out")
    first = visits["ID"].iloc[0]
    visits.assign(twin=1 * (visits["ID"] == first)).to_csv("visits.csv", index=False)
    result = run(f"{FIT} out --overwrite --covariates twin")
    assert result.status == 0 and "model.nc is not written" in result.err and first in result.err
    assert "model.nc" not in contents() and "model.nc" not in result.out
    assert pmprog.load("out/fit.nc").spec.covariates.columns == ("twin",)


def test_the_input_is_never_replaced(run):
    shutil.copy("visits.csv", "subjects.csv")
    assert run("fit subjects.csv --feature FAQ=0:30 --out . --overwrite").refused("an input")


@pytest.mark.parametrize(
    ("fault", "status", "message"),
    [(OSError(errno.ENOSPC, "No space left"), 2, "No space"), (KeyboardInterrupt(), 130, "interr")],
)
def test_a_fault_in_the_last_file_changes_nothing(
    fault, status, message, run, earlier, monkeypatch
):
    def report(fit, path):
        path.write_text("half")
        raise fault

    monkeypatch.setattr(pmprog.Fit, "report", report)
    result = run(f"{FIT} out --overwrite")
    assert result.status == status and message in result.err and contents() == earlier


@pytest.mark.parametrize("step", range(6))
def test_ctrl_c_at_any_step_of_the_swap_is_undone(step, monkeypatch):
    folder, rename, steps = (
        Folder(Path("out"), "fit", ["a", "b"], True),
        Path.rename,
        iter(range(99)),
    )
    folder.reserve()
    folder.fill(*[lambda path: path.write_text("old")] * 2)
    before = contents()

    def interrupted(source, target):
        rename(source, target)
        now = {name: text for name, text in contents().items() if text}
        assert len({now[name] for name in "ab" if name in now}) <= 1, "two runs are mixed"
        assert MARK not in now or len(now) == 3, "a partial run passes for finished"
        if next(steps) == step:
            raise KeyboardInterrupt

    monkeypatch.setattr(Path, "rename", interrupted)
    with pytest.raises(KeyboardInterrupt):
        folder.fill(*[lambda path: path.write_text("new")] * 2)
    assert contents() == before


def test_a_run_that_finished_meanwhile_is_kept():
    first, second = (Folder(Path("out"), "fit", ["a"], False) for _ in range(2))
    first.reserve()
    second.reserve()
    first.fill(lambda path: path.write_text("first"))
    with pytest.raises(pmprog.InputError, match="exists"):
        second.fill(lambda path: path.write_text("second"))
    assert contents()["a"] == b"first"


def test_a_kill_while_writing_leaves_the_earlier_run(earlier):
    kill = "pmprog.Fit.report = lambda *_: os.kill(os.getpid(), signal.SIGKILL)"
    with start(f"{FIT} out --overwrite", kill) as process:
        process.communicate()
    assert process.returncode == -signal.SIGKILL
    assert {name: text for name, text in contents().items() if text} == earlier


def test_redirected_output_is_utf8_whatever_the_locale(visits, monkeypatch):
    visits.rename(columns={"FDG": "Aβ42"}).to_csv("greek.csv", index=False)
    monkeypatch.setenv("PYTHONIOENCODING", "cp1252")
    with start("check greek.csv --feature Aβ42=1.6:0.6") as process:
        assert "Aβ42" in process.communicate()[0]


def test_ctrl_c_while_sampling_writes_nothing(earlier):
    listen = "signal.signal(signal.SIGINT, signal.default_int_handler)"
    with start(f"{FIT} out --overwrite --draws 50000", listen) as process:
        next(line for line in process.stderr if line.startswith("Sampling"))
        process.send_signal(signal.SIGINT)
        assert process.stderr.read() == "pmprog: interrupted\n"
    assert process.returncode == 130 and contents() == earlier


def test_two_fits_at_once_fill_one_cache(monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(Path("cache").resolve()))
    monkeypatch.delenv("NUMBA_CACHE_DIR", raising=False)
    plain = "pmprog.Fit.report = lambda fit, path: path.touch()"
    with start(f"{FIT} a", plain) as a, start(f"{FIT} b", plain) as b:
        errors = a.communicate()[1] + b.communicate()[1]
    assert (a.returncode, b.returncode) == (0, 0), errors
    assert contents("a")["summary.csv"] == contents("b")["summary.csv"]
    assert any(Path("cache/pmprog").iterdir())
