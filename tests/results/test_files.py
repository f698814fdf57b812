import errno
import os

import numpy as np
import pytest
import xarray as xr

import pmprog
from pmprog import InputError
from pmprog.results import files

GROUPS = {"posterior": xr.Dataset({"x": ("draw", np.arange(1000.0))})}


@pytest.fixture
def path(tmp_path):
    files.write_tree(tmp_path / "model.nc", GROUPS, "progression", {"a": [1]})
    return tmp_path / "model.nc"


def test_a_tree_comes_back_and_leaves_no_scratch_file(path):
    groups, kind, settings = files.read_tree(path)
    assert groups["posterior"].equals(GROUPS["posterior"])
    assert (kind, settings) == ("progression", {"a": [1]})
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize("fault", [OSError(errno.ENOSPC, "No space left"), KeyboardInterrupt()])
def test_a_fault_while_saving_keeps_the_earlier_file(fault, path, monkeypatch):
    def fail(descriptor):
        raise fault

    before = path.read_bytes()
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(type(fault)):
        files.write_tree(path, GROUPS, "classifier", {})
    assert path.read_bytes() == before and list(path.parent.iterdir()) == [path]


def test_replacing_a_file_keeps_it_private_and_follows_a_link(path):
    path.chmod(0o600)
    (link := path.with_name("link.nc")).symlink_to(path)
    files.write_text(link, "new")
    assert link.is_symlink() and path.read_text() == "new"
    assert path.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("share", [0, 0.001, 0.1, 0.5, 0.999])
def test_a_truncated_file_is_refused(share, path):
    os.truncate(path, int(share * path.stat().st_size))
    with pytest.raises(InputError, match="truncated"):
        pmprog.load(path)


def test_foreign_files_are_refused(path):
    with pytest.raises(InputError, match="damaged pmprog file"):
        pmprog.load(path)
    GROUPS["posterior"].to_netcdf(path, engine="h5netcdf")
    with pytest.raises(InputError, match="pmprog did not save"):
        pmprog.load(path)
    path.write_text('{"leaspy_version": "2.1.0"}')
    with pytest.raises(InputError, match="from_leaspy"):
        pmprog.load(path)
    with pytest.raises(InputError, match="no file"):
        pmprog.load(path.parent)


@pytest.mark.parametrize(("version", "kind"), [(99, "progression"), (1, "new kind")])
def test_a_newer_file_asks_for_an_upgrade(version, kind, path, monkeypatch):
    with monkeypatch.context() as newer:
        newer.setattr(files, "FORMAT_VERSION", version)
        files.write_tree(path, GROUPS, kind, {})
    with pytest.raises(InputError, match="Upgrade pmprog"):
        pmprog.load(path)
