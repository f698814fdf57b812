"""Damaged files, and what killed runs leave behind."""

import json
import math
import subprocess
import sys

import numpy as np
import pytest
import xarray as xr

import pmprog
from pmprog import InputError
from pmprog.cli.output import reserve
from pmprog.results import files
from pmprog.writing import scratch_in
from tests.results import fits


@pytest.fixture
def path(tmp_path):
    fits.plain().publish(tmp_path / "model.nc")
    return tmp_path / "model.nc"


def test_every_flipped_bit_is_refused(path):
    whole, rng = path.read_bytes(), np.random.default_rng(0)
    for place in [*rng.integers(len(whole), size=200), 0, -1, -64, -65, -79, -80]:
        damaged = bytearray(whole)
        damaged[place] ^= 1 << rng.integers(8)
        path.write_bytes(damaged)
        with pytest.raises(InputError, match="damaged"):
            pmprog.load(path)


def test_damage_that_takes_the_digest_with_it_is_refused(path):
    path.write_bytes(path.read_bytes()[:-100] + bytes(100))
    with pytest.raises(InputError, match="damaged"):
        pmprog.load(path)


def test_the_settings_are_strict_json_and_keep_what_it_lacks(path):
    with xr.open_datatree(path) as tree:
        saved = json.loads(tree.attrs["pmprog_settings"], parse_constant=pytest.fail)
    assert saved["spec"]["outcomes"][0]["limits"][1] == {"pmprog_number": "Infinity"}
    files.write_tree(path, {}, "any", {"x": [-math.inf, "Infinity", "NaN", math.nan]})
    *found, last = files.read_tree(path)[2]["x"]
    assert found == [-math.inf, "Infinity", "NaN"] and math.isnan(last)


@pytest.mark.parametrize("make", ["x.write_text('a')", "x.mkdir(); (x / 'fit.nc').touch()"])
@pytest.mark.parametrize("run", [lambda p: reserve([p], False), lambda p: files.write_text(p, "")])
def test_the_next_run_removes_what_a_killed_one_left(make, run, tmp_path):
    lines = ["import os, sys, pathlib, pmprog.writing as w"]
    lines += [f"with w.scratch_in(pathlib.Path(sys.argv[1])) as x: {make}; os.kill(os.getpid(), 9)"]
    subprocess.run([sys.executable, "-c", "\n".join(lines), tmp_path], check=False)
    assert list(tmp_path.glob("*.partial"))
    (tmp_path / ".pmprog-with_no_lock.partial").mkdir()
    run(tmp_path / "new")
    assert {path.name for path in tmp_path.iterdir()} <= {"new"}


def test_a_live_runs_scratch_is_left_alone(tmp_path):
    with scratch_in(tmp_path) as live:
        live.write_text("half")
        files.write_text(tmp_path / "new", "")
        assert live.read_text() == "half"
    assert [path.name for path in tmp_path.iterdir()] == ["new"]
