import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import pmprog
from pmprog import Event, Feature
from pmprog.results.description import describe, describe_text


@pytest.fixture(scope="module")
def table():
    """Subject 1 lacks the covariate, 2 has no values, and 3 was never at risk."""
    visits = pmprog.example_cohort(30).drop(columns=["FAQ", "FDG"])
    number = visits["ID"].factorize()[0]
    times = visits.groupby("ID")["TIME"]
    first, last = times.transform("first"), times.transform("last")
    visits["EVENT_BOOL"] = number % 3
    visits["EVENT_TIME"] = np.select([number == 3, number % 3 == 1], [first, first + 0.1], last + 1)
    visits.loc[number == 1, "carrier"] = np.nan
    visits.loc[number == 2, "MMSE"] = np.nan
    visits.loc[0, "MMSE"] = 999
    return pd.concat([visits, visits.tail(2)], ignore_index=True)


@pytest.fixture(scope="module")
def prepared(table):
    model = pmprog.LogisticModel(
        {"MMSE": Feature(30, 0)}, covariates="carrier", event=Event(), missing_covariates="drop"
    )
    return model.prepare(pmprog.read_visits(table, missing=[999]))[:3]


def test_counts_and_units_match_the_table(table, prepared):
    found, kept = describe(*prepared), table.drop_duplicates().dropna(subset="carrier")
    values = kept["MMSE"].replace(999, np.nan).dropna()
    assert (found["subjects"], found["visits"]) == (29, len(kept))
    assert found["time_range"] == [kept["TIME"].min(), kept["TIME"].max()]
    assert found["features"]["MMSE"] == {
        "family": "score",
        "scale": "30 to 0 in steps of 1",
        "count": len(values),
        "mean": pytest.approx(values.mean()),
        "min": values.min(),
        "max": values.max(),
    }
    assert "sim-" not in json.dumps(found)


@pytest.mark.parametrize(
    "line",
    [
        "Cause 1: 9 events, not terminal",
        "Cause 2: 10 events, terminal",
        "Subjects never at risk: 1",
        "Subjects with no values: 1",
        "Subjects dropped for an empty covariate: 1",
        "Missing codes blanked: MMSE (1)",
        "Repeated rows counted once: 2",
        "Unused columns: RAVLT",
    ],
)
def test_text_accounts_for_everything(prepared, line):
    assert line in describe_text(*prepared).splitlines()


def test_describing_needs_no_heavy_library():
    code = "import sys, pmprog.results.description; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"numba", "xarray", "matplotlib"} & set(loaded)
