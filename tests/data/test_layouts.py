"""The same simulated visits in other layouts give the same cohort, and every row is counted."""

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from pmprog import Event, InputError, read_visits
from pmprog.data.visits import read_like
from tests.data.small import SUBJECT, VISIT, prepare, table

LONG = table(z=0.2 + 0.1 * VISIT, sex=["F", "M"] * 6)
TRAITS = LONG[["ID", "sex"]].drop_duplicates()
TALL = LONG.melt(["ID", "TIME", "sex"], var_name="test").assign(row=range(120))
FORMS = pd.concat([LONG.assign(z=np.nan, form="a"), LONG.assign(y=np.nan, form="b")])
STATES = pd.concat([LONG.assign(state="OFF"), LONG.assign(state="ON", y=LONG.y - 0.05)])


def wide(name):
    cells = LONG.assign(visit=VISIT + 1).pivot(index=["ID", "sex"], columns="visit")
    return cells.set_axis([name.format(*pair) for pair in cells], axis=1).reset_index()


LAYOUTS = {
    "tall": (TALL, {"tall": ("test", "value")}, {"merged_rows": 60}),
    **{
        name: (wide(name), {"wide": True}, {})
        for name in ("{}_{}", "{}{}", "{}.V0{}", "visit{1}_{0}")
    },
    "forms": (FORMS, {}, {"merged_rows": 60}),
    "subjects": (LONG.drop(columns="sex"), {"subjects": TRAITS[::-1]}, {}),
    "trait rows": (pd.concat([TRAITS, LONG.drop(columns="sex")]), {}, {"rows_without_time": 12}),
    "missed visit": (
        pd.concat([LONG.assign(visit=VISIT), TRAITS[:1].assign(visit=5)]),
        {},
        {"rows_without_time": 1},
    ),
    "where": (STATES, {"where": {"STATE": "off"}}, {"rows_not_chosen": 60}),
}


def cohort_of(source, features=("y", "z")):
    return prepare(source, features, covariates="sex")


@pytest.mark.parametrize("columns", [None, ["y", "z", "sex"]])
@pytest.mark.parametrize("saved", [False, True])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_layout_gives_the_cohort_of_the_plain_table(layout, saved, columns, tmp_path):
    source, options, rows = LAYOUTS[layout]
    if saved:
        source.to_csv(source := tmp_path / "v.csv", index=False)
    visits, expected = read_visits(source, **options, columns=columns), cohort_of(LONG).cohort
    spec, cohort, notes, _ = cohort_of(visits)
    assert notes["rows"] == rows
    news = [LONG, visits] if layout == "subjects" else [LONG, visits, source]
    used = [*spec.names, *spec.other_columns]
    for found in cohort, *(spec.cohort(read_like(new, spec.reading, used)) for new in news):
        for field in ("ids", "time", "y", "x"):
            np.testing.assert_array_equal(getattr(found, field), getattr(expected, field))
    assert_frame_equal(read_visits(visits, **options), visits)


def test_a_fit_takes_what_new_visits_lack_from_its_file_of_subjects(tmp_path):
    TRAITS.to_csv(tmp_path / "s.csv", index=False, sep=";")
    visits = LONG.drop(columns="sex")
    reading = cohort_of(read_visits(visits, subjects=tmp_path / "s.csv")).spec.reading
    with pytest.warns(UserWarning, match=r"\['sex'\] come from"):
        assert read_like(visits, reading, ["y", "sex"]).sex.tolist() == LONG.sex.tolist()
    assert set(read_like(visits.assign(sex="X"), reading, ["y", "sex"]).sex) == {"X"}


def test_subjects_match_where_pandas_wrote_their_ids_as_floats():
    subjects = pd.DataFrame({"ID": ["7.0"], "sex": "F"})
    assert read_visits(pd.DataFrame({"ID": [7], "TIME": 1}), subjects=subjects).sex[0] == "F"


def test_a_misspelt_test_is_pointed_out():
    misspelt = TALL.assign(test=["y.", *TALL.test[1:]])
    with pytest.warns(UserWarning, match=r"\['y.'\] in 'test' are not read"):
        read_visits(misspelt, tall=["test", "value"], columns=["y"])


def test_without_time_columns_the_names_of_a_wide_table_give_the_times():
    with pytest.warns(UserWarning, match="numbers in the names"):
        visits = read_visits(
            pd.DataFrame({"ID": ["a"], "y_bl": 1, "y_m12": 2, "y_m24": None}), wide=True
        )
    assert visits[["TIME", "y"]].to_numpy().tolist() == [[0, 1], [12, 2]]


@pytest.mark.parametrize("features", [("y", "z"), None])
def test_repeated_measurements_are_both_kept_and_unused_columns_do_not_split_a_visit(features):
    again = pd.concat([LONG[:1].assign(y=0.5), LONG[1:2].assign(note="late"), LONG])
    _, cohort, notes, _ = cohort_of(again.assign(note=again.note.fillna("none")), features)
    assert cohort.y[:3, 0].tolist() == [0.5, *LONG.y[:2]] and len(cohort.time) == 61
    assert (notes["rows"], notes["repeated_rows"]) == ({"repeated_measurements": 1}, 1)


def test_a_test_that_is_repeated_in_a_tall_table_is_kept_twice():
    visits = read_visits(pd.concat([TALL, TALL[:1].assign(value=0.5)]), tall=["test", "value"])
    assert visits.y[:2].tolist() == [0.1, 0.5] and visits.z.count() == 60


@pytest.mark.parametrize("state", [STATES.state, 1 * (STATES.state == "ON")])
def test_a_column_that_tells_rows_apart_is_named_unless_it_is_used(state, tmp_path):
    STATES.assign(state=state).to_csv(path := tmp_path / "v.csv", index=False)
    with pytest.raises(InputError, match=r"'state' .*'P00'.*where=.*column of its own"):
        cohort_of(path)
    with pytest.warns(UserWarning, match="'state' .*tells apart"):
        read_visits(path)
    assert len(read_visits(path, columns=["y", "state"])) == 120
    assert len(cohort_of(read_visits(path, where={"state": [*state.unique()]})).cohort.time) == 120


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        (TALL, {}, r"tall.*tall=\('test', 'value'\)"),
        (wide("{}_{}"), {}, "wide.*wide=True"),
        (LONG.drop(columns="sex"), {}, "no column 'sex'.*subjects="),
        (LONG, {"wide": True}, "needs columns such as"),
        (LONG, {"where": {"sex": "X"}}, r"leaves no row.*\['F', 'M'\]"),
        (TALL.replace("z", None), {"tall": ("test", "value")}, "belongs to no test"),
        (TALL.replace("z", "zz"), {"tall": ("test", "value")}, "no column 'z'.*mean 'zz'"),
        (LONG, {"subjects": LONG[["ID"]].assign(a=VISIT)}, "'P00' has several values of 'a'"),
        (LONG, {"subjects": TRAITS.assign(ID=range(12), a=1)}, "none of the visits' IDs"),
        (pd.concat([LONG, TRAITS[:1].assign(y=0.9)]), {}, "'y' has a value on row 0 with no time"),
        (
            pd.concat([LONG.drop(columns="z"), TRAITS.assign(z=0.5)]),
            {},
            "'z' has a value .*no time",
        ),
        (pd.concat([LONG, TRAITS[:1].assign(sex="M")]), {}, "'sex' has a value .*no time"),
    ],
)
def test_refusals(source, options, message):
    with pytest.raises(InputError, match=message):
        cohort_of(read_visits(source, **options))


def test_an_event_on_a_row_with_no_time_is_carried_or_refused():
    deaths = TRAITS.assign(EVENT_TIME=np.arange(12) + 64.5, EVENT_BOOL=[0, 1] * 6)
    events = prepare(read_visits(pd.concat([LONG, deaths])), event=Event()).cohort.events
    assert events.cause.tolist() == [-1, 0] * 6
    with pytest.raises(InputError, match=r"'EVENT_BOOL' has a value .*no time"):
        prepare(pd.concat([LONG.assign(EVENT_BOOL=0 * SUBJECT), deaths]), event=Event())
