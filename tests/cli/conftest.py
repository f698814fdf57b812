import io
import shlex
from contextlib import redirect_stderr, redirect_stdout
from typing import NamedTuple

import pandas as pd
import pytest

import pmprog
from pmprog.cli import main


class Result(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def table(self):
        assert self.status == 0, self.err
        return pd.read_csv(io.StringIO(self.out))

    def refused(self, cause):
        """Whether it ended as bad input must: status 2, no result, and the cause named last."""
        return (self.status, self.out) == (2, "") and cause in self.err.splitlines()[-1]


@pytest.fixture(scope="session")
def run():
    def run(line):
        with redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()) as err:
            try:
                status = main(shlex.split(line))
            except SystemExit as stop:
                status = stop.code
        return Result(status, out.getvalue(), err.getvalue())

    return run


@pytest.fixture(scope="session")
def visits():
    return pmprog.example_cohort(40)


@pytest.fixture(scope="session")
def fitted(run, visits, tmp_path_factory):
    """The folder of one finished `pmprog fit`, and what it printed."""
    folder = tmp_path_factory.mktemp("fitted")
    visits.rename(columns={"ID": "patient", "TIME": "age"}).to_csv(folder / "own.csv", index=False)
    columns = "--id patient --time age --feature MMSE=30:0 --feature FDG=1.6:0.6"
    return folder, run(f"fit {folder}/own.csv {columns} --classic --seed 0 --out {folder}")


@pytest.fixture
def model_file(fitted):
    return fitted[0] / "model.nc"


@pytest.fixture(autouse=True)
def _in_a_folder_with_visits(visits, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    visits.to_csv("visits.csv", index=False)
