"""IDs, order, repeats, missing codes and limits."""

import json

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from pmprog.data.ids import MAX_SUBJECTS, MAX_VISITS
from pmprog.data.visits import read_like, read_visits
from pmprog.errors import InputError


@pytest.fixture
def raw():
    return pd.DataFrame(
        {
            "RID": [2, 10, 2, 2],
            "age": [72, 99.5, 71, 72],
            "MMSE": [-4, 28, 29, -4],
            "tau": ["ND", "<0,5", "1,25", "ND"],
            "sex": pd.Categorical(["M", "F", "M", "M"], categories=["M", "F"]),
        }
    )


def test_result_and_notes(raw):
    untouched = raw.copy()
    visits = read_visits(raw, id="RID", time="age", missing=[np.int64(-4), "ND"])
    expected = pd.DataFrame(
        {
            "ID": ["10", "2", "2"],
            "TIME": [99.5, 71, 72],
            "MMSE": [28, 29, np.nan],
            "tau": ["<0.5", "1.25", None],
            "sex": pd.Categorical(["F", "M", "M"], categories=["M", "F"]),
        }
    )
    assert_frame_equal(visits, expected)
    assert json.loads(json.dumps(visits.attrs["pmprog"])) == {
        "options": {"id": "RID", "time": "age", "missing": [-4, "ND"]},
        "time_meaning": "age",
        "missing_codes": {"MMSE": 2, "tau": 2},
        "repeated_rows": 1,
        "rows": {},
        "text_columns": ["tau"],
        "unread_columns": [],
    }
    assert_frame_equal(raw, untouched)
    assert raw.attrs == {}


def test_editing_the_result_leaves_the_source_alone():
    source = pd.DataFrame({"ID": ["a"], "TIME": [1.0], "x": [2.0]})
    visits = read_visits(source)
    visits.loc[0] = ["b", 5.0, 6.0]
    assert source.loc[0].tolist() == ["a", 1.0, 2.0]


def test_reading_again_changes_nothing(raw):
    options = {"id": "RID", "time": "age", "missing": [-4, "ND"]}
    visits = read_visits(raw.assign(AGE=60), **options)
    for again in read_visits(visits), read_visits(visits, **options), read_like(visits, options):
        assert_frame_equal(again, visits)
        assert again.attrs == visits.attrs
    edited = visits[visits.ID == "2"].assign(new=1.5)
    assert_frame_equal(read_visits(edited), edited.reset_index(drop=True))


def test_codes_of_two_reads_are_both_saved(raw):
    visits = read_visits(raw, "RID", "age", missing=-4)
    for more in ["ND"], {"tau": "ND"}:
        twice = read_visits(visits, missing=more)
        assert_frame_equal(read_like(raw, twice.attrs["pmprog"]["options"]), twice)


def test_codes():
    table = pd.DataFrame(
        {"ID": [999, 999], "TIME": [1, 999], "x": ["999.0", ">5"], "y": np.float32([-9.9, 999])}
    )
    visits = read_visits(table, missing={"X": "999", "y": [-9.9]})
    assert visits.isna().to_numpy().tolist() == [[0, 0, 1, 1], [0, 0, 0, 0]]
    with pytest.raises(InputError, match=r"no time on row 1.*by column"):
        read_visits(table.assign(y=[1, 2]), missing=[999])
    with pytest.raises(InputError, match="no column 'z'"):
        read_visits(table, missing={"z": 999})


def test_ids_are_text(tmp_path):
    (tmp_path / "v.csv").write_text("ID,TIME\nNA,1\n7,1\n007,1\n1e3,1\n")
    assert read_visits(tmp_path / "v.csv").ID.tolist() == ["007", "1e3", "7", "NA"]
    for ids in [7.0, 8.0], [7, "8 "], pd.Categorical([7, 8]), pd.array([7, 8], dtype="Int64"):
        assert read_visits(pd.DataFrame({"ID": ids, "TIME": 1})).ID.tolist() == ["7", "8"]


def test_id_and_time_in_the_index(raw):
    expected = read_visits(raw, "RID", "age")
    for indexed in raw.set_index(["RID", "age"]), raw.set_index("RID", drop=False):
        columns = list(indexed)
        assert_frame_equal(read_visits(indexed, "rid", "age"), expected)
        assert list(indexed) == columns


def test_another_column_called_id_is_kept(raw):
    visits = read_visits(raw.drop_duplicates().assign(ID=[5, 6, 7]), "RID", "age")
    assert visits.ID_original.tolist() == ["6", "7", "5"]


def test_ids_given_once_are_carried_down():
    table = pd.DataFrame({"ID": ["b", None, "a", "", "c"], "TIME": [1, 2, 1, 3, 1]})
    assert read_visits(table).ID.tolist() == ["a", "a", "b", "b", "c"]


@pytest.mark.parametrize(
    ("ids", "times", "message"),
    [
        ([None, "a", None], [1, 2, 3], "rows 0, 2.*first row"),
        (["a", "a", None, "b"], [1, 2, 3, 4], "row 2.*repeat"),
        (["a", "b", None, "c"], [1, 2, 3, 4], "row 2.*single row"),
        (["a", None, None, None], [1, 2, 1, 2], "row 2.*backwards"),
        (["a", "1.23457E+11"], [1, 2], r"'1.23457E\+11' on row 1.*digits it has cut"),
        (["a", "."], [1, 2], "'.' on row 1.*missing ID"),
        (["a", "NaN"], [1, 2], "'NaN' on row 1.*missing ID"),
        (["a", "#N/A"], [1, 2], "'#N/A' on row 1.*missing ID"),
        (["a", "a"], [1, np.inf], "'inf' on row 1.*finite"),
        (["a", "a"], [1, np.nan], "no time on row 1"),
        (["a", "a"], [1, "soon"], "'soon' on row 1"),
    ],
)
def test_refusals(ids, times, message):
    with pytest.raises(InputError, match=message):
        read_visits(pd.DataFrame({"ID": ids, "TIME": times, "x": range(len(ids))}))


def test_limits():
    assert len(read_visits(pd.DataFrame({"ID": "a", "TIME": range(MAX_VISITS)}))) == 5_000
    with pytest.raises(InputError, match="'a' has 5,001 visits"):
        read_visits(pd.DataFrame({"ID": "a", "TIME": range(MAX_VISITS + 1)}))
    with pytest.raises(InputError, match="1,000,001 subjects"):
        read_visits(pd.DataFrame({"ID": range(MAX_SUBJECTS + 1), "TIME": 1}))
