"""Using a column as numbers, and naming its rows."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from pmprog.data.columns import describe_row, is_mostly_numeric, numeric_column
from pmprog.data.visits import read_visits
from pmprog.errors import InputError


def visits_with(values):
    return read_visits(pd.DataFrame({"ID": "a", "TIME": range(len(values)), "x": values}))


@pytest.mark.parametrize(
    "values",
    [
        [1, 0, None],
        [True, False, None],
        ["TRUE", "FALSE", "NA"],
        ["1", " 0.0", "."],
        pd.array([1, 0, None], dtype="Int8"),
        pd.Categorical([1, 0, None]),
        pd.Categorical([True, False, None]),
    ],
)
def test_kinds_of_number(values):
    assert_array_equal(numeric_column(visits_with(values), "X"), [1, 0, np.nan])


def test_bounds_become_their_limit():
    visits = visits_with(["<0.5", "<= 0,5", "≤0.2", "3.5", ">1700", ">= 2000", None])
    values = numeric_column(visits, "x", limits=(0.5, 1700))
    assert_array_equal(values, [0.5, 0.5, 0.5, 3.5, 1700, 1700, np.nan])


@pytest.mark.parametrize(
    ("value", "limits", "message"),
    [
        ("<0.5", (None, None), r"'<0.5'.*Feature\(detection_limits=\(0.5, None\)\)"),
        (">900", (0.5, 1700), r"'>900'.*declared are \(0.5, 1700\)"),
        ("refused", (None, None), r"'refused'.*missing=\['refused'\]"),
        (np.inf, (None, 1700), "'inf'.*finite"),
        ("-Inf", (None, None), "'-inf'.*finite"),
        ("2,5", (None, None), "'2,5'.*same decimal mark"),
    ],
)
def test_refusals(value, limits, message):
    with pytest.raises(InputError, match=message) as error:
        numeric_column(visits_with([1.5, value]), "x", limits=limits)
    assert "Column 'x'" in str(error.value)
    assert "subject 'a' at time 1 (row 1)" in str(error.value)


def test_is_mostly_numeric():
    for values in [1.5], ["1", "2", "refused", None, None], ["<5", "<5", "7"]:
        assert is_mostly_numeric(pd.Series(values))
    for values in ["F", "M", "9"], ["2024-01-31"], pd.to_datetime(["2024-01-31"]), [None]:
        assert not is_mostly_numeric(pd.Series(values))


def test_rows_are_named_as_the_user_gave_them(tmp_path):
    (tmp_path / "v.csv").write_text("Title\nID,TIME\nb,2024-01-31\n\na,2023-05-06\n")
    visits = read_visits(tmp_path / "v.csv", origin="first_visit")
    assert describe_row(read_visits(visits), 0) == "subject 'a' at time 2023-05-06 (line 5)"
    assert describe_row(read_visits(visits.tail(1)), 0) == "subject 'b' at time 2024-01-31 (row 1)"
    visits.index = [5, 6]
    assert describe_row(visits, 1) == "subject 'b' at time 2024-01-31"
