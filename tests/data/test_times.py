"""Dates, anchors, and the other times that share a subject's anchor."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

from pmprog.data.visits import read_like, read_times, read_visits, time_column
from pmprog.errors import InputError

DATES = pd.to_datetime(["2020-01-15", "2024-01-15", "2016-03-04"])
RAW = pd.DataFrame(
    {
        "ID": ["a", "a", "b"],
        "date": DATES,
        "born": ["1948-01-15", None, "1956-03-04"],
        "entry": [72, np.nan, 60],
        "years": [0, 4, 0],
        "days": [0, 1461, 0],
        "onset": [-1461, np.nan, 0],
        "ill": ["2016-01-15", None, "2016-03-04"],
        "serial": [43845, 45306, 42433],
        "whole": [72, 75, 60],
    }
)
AGES, ELAPSED = [72, 76, 60], [0, 4, 0]
ANCHORS = [
    ({"time": "date", "birth_date": "born"}, AGES, "age"),
    ({"time": "date", "baseline_age": "entry"}, AGES, "age"),
    ({"time": "date", "origin": "first_visit"}, ELAPSED, "years since first visit"),
    ({"time": "years", "baseline_age": "entry"}, AGES, "age"),
    ({"time": "days", "baseline_age": "entry", "time_unit": "days"}, AGES, "age"),
    ({"time": "days", "time_unit": "days"}, ELAPSED, "years"),
    ({"time": "days", "origin": "first_visit"}, [0, 1461, 0], "days since first visit"),
    ({"time": "days", "origin": "onset", "time_unit": "days"}, [4, 8, 0], "years since onset"),
    ({"time": "date", "origin": "ill"}, [4, 8, 0], "years since ill"),
    ({"time": "days", "baseline_age": "whole", "time_unit": "days"}, AGES, "age"),
]


def options_of(visits):
    return visits.attrs["pmprog"]["options"]


@pytest.mark.parametrize("called_time", [False, True])
@pytest.mark.parametrize(("options", "expected", "meaning"), ANCHORS)
def test_times_are_anchored_once(options, expected, meaning, called_time, tmp_path):
    raw = RAW.assign(event=RAW[options["time"]].mask(RAW.ID == "b"))
    if called_time:
        raw, options = raw.rename(columns={options["time"]: "TIME"}), options | {"time": "TIME"}
    visits = read_visits(raw, **options)
    assert visits.TIME.tolist() == expected
    assert called_time or visits.attrs["pmprog"]["time_meaning"] == meaning

    saved, bare = options_of(visits), pd.DataFrame(visits)
    bare.to_csv(tmp_path / "read.csv")
    for source in raw, visits, bare, tmp_path / "read.csv":
        again = read_like(source, saved)
        assert again.TIME.tolist() == expected
        assert options_of(again) == saved
        assert_allclose(time_column(again, "event"), [*expected[:2], np.nan])
    assert_frame_equal(read_visits(visits, **options), visits)
    assert read_like(visits[["ID", "TIME"]].tail(2), saved).TIME.tolist() == expected[1:]
    assert time_column(read_visits(bare.iloc[[1]]), "event") == expected[1]


@pytest.mark.parametrize(("options", "expected", "meaning"), ANCHORS)
def test_forecast_times(options, expected, meaning):
    visits = read_visits(RAW, **options)
    wanted = pd.DataFrame({"ID": ["b", "a", "a"], "TIME": np.array(expected, float)[[2, 1, 1]]})
    for source in RAW.iloc[[2, 1, 1]], wanted:
        assert_frame_equal(read_times(source, visits, options_of(visits)), wanted)


def test_new_visits_on_the_models_axis():
    saved = {"id": "RID", "time": "years", "baseline_age": "entry"}
    new = read_like(pd.DataFrame({"ID": [1], "TIME": [80], "entry": 70, "event": 81}), saved)
    assert read_like(new, saved).TIME[0] == 80
    assert time_column(new, "event") == 81


def test_visits_read_without_the_models_anchor_get_it():
    saved = {"time": "years", "baseline_age": "entry"}
    assert read_like(read_visits(RAW, time="years"), saved).TIME.tolist() == AGES


def test_visits_under_another_anchor_are_refused():
    visits = read_visits(RAW, time="date", origin="first_visit")
    with pytest.raises(InputError, match="counts from the first visit already"):
        read_like(visits, {"time": "date", "birth_date": "born"})


@pytest.mark.parametrize(
    "way",
    [
        *("%Y-%m-%d", "%Y/%m/%d", "%Y%m%d", "%Y-%m-%dT09:30:00Z", "%d/%m/%Y", "%m/%d/%Y"),
        *("%d.%m.%Y", "%d %b %Y", "%B %d, %Y", "%d%b%Y", "%d%b%Y:09:30:00", "%m/%d/%Y 2:30 PM"),
    ],
)
def test_date_formats(way):
    visits = read_visits(RAW.assign(date=DATES.strftime(way)), time="date", origin="first_visit")
    assert visits.TIME.tolist() == ELAPSED
    assert visits.DATE_AT_TIME_0.dt.normalize()[2] == DATES[2]


def test_dates_in_a_workbook(tmp_path):
    RAW.to_excel(tmp_path / "v.xlsx")
    assert read_visits(tmp_path / "v.xlsx", time="date", birth_date="born").TIME.tolist() == AGES


def test_day_and_month_are_never_guessed():
    table = pd.DataFrame({"ID": "a", "TIME": ["01/01/2024", "01/02/2024"]})
    with pytest.raises(InputError, match=r"'01/02/2024' on row 1. The order of day and month"):
        read_visits(table, origin="first_visit")
    for way, days in ("%d/%m/%Y", 31), ("%m/%d/%Y", 1):
        assert read_visits(table, origin="first_visit", date_format=way).TIME[1] == days / 365.25


@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        ({}, {}, "holds dates.*origin='first_visit'"),
        ({}, {"origin": "start"}, "no column 'start'"),
        ({}, {"time_unit": "hours"}, "not 'hours'"),
        ({}, {"origin": "first_visit", "birth_date": "born"}, "only one"),
        ({}, {"baseline_age": "born"}, "Pass it as birth_date="),
        ({}, {"time": "years", "birth_date": "born"}, "'years' holds numbers"),
        ({}, {"time": "days", "baseline_age": "entry"}, "time_unit="),
        ({"months": [0, 6, 0]}, {"time": "months", "baseline_age": "entry"}, "time_unit="),
        ({"date": [43845, 45306, 42433]}, {"baseline_age": "entry"}, "date_format='excel'"),
        ({"t": [40, 41, 30], "entry": 30}, {"time": "t", "baseline_age": "entry"}, "ages already"),
        ({"entry": [72, 73, 60]}, {"baseline_age": "entry"}, "'73' on row 1. Subject 'a'"),
        ({"entry": [72, 72, None]}, {"baseline_age": "entry"}, "'b' has no value"),
        ({"entry": [72, 72, 999]}, {"baseline_age": "entry"}, "999, which is not an age"),
        (
            {"date": ["2020-01-15", "9999-12-31", "2016-03-04"]},
            {"birth_date": "born"},
            "row 1.*125",
        ),
        ({"born": "2048-01-15"}, {"birth_date": "born"}, "after the visit"),
        ({"date": ["15/01/20", "15/01/24", "04/03/16"]}, {}, "four digits"),
        ({"date": ["15/01/2020", "01/15/2024", "04/03/2016"]}, {}, "on row 1.*one format"),
        ({"date": ["2020-01-15", "2024-02-30", "2016-03-04"]}, {}, "'2024-02-30' on row 1"),
    ],
)
def test_refusals(changes, options, message):
    with pytest.raises(InputError, match=message):
        read_visits(RAW.assign(**changes), **{"time": "date"} | options)


@pytest.mark.parametrize(
    ("options", "subject", "time", "message"),
    [
        ({"time": "date", "birth_date": "born"}, "c", "2030-01-01", "'c' has no visits"),
        ({"time": "years"}, "a", "2030-01-01", "no anchor"),
        ({"time": "years", "baseline_age": "entry"}, "a", "2030-01-01", "were numbers"),
        ({"time": "years"}, "a", None, "'TIME' is empty on row 0"),
        ({"baseline_age": "entry"}, "a", 5, "looks like an elapsed time"),
        ({"time_unit": "days"}, "a", 730, "looks like an elapsed time"),
    ],
)
def test_refused_forecast_times(options, subject, time, message):
    visits = read_visits(RAW.assign(TIME=RAW.years), **options)
    with pytest.raises(InputError, match=message):
        read_times(pd.DataFrame({"ID": [subject], "TIME": [time]}), visits, options)


def test_numbers_beside_dated_visits():
    visits = read_visits(RAW.assign(death=[80, 80, np.nan]), time="date", birth_date="born")
    assert_allclose(time_column(visits, "death"), [80, 80, np.nan])
    with pytest.raises(InputError, match="as dates too"):
        time_column(visits, "years")


def test_a_lost_anchor_is_reported():
    visits = read_visits(RAW, time="years", baseline_age="entry")
    with pytest.raises(InputError, match="keep the column"):
        time_column(visits[["ID", "TIME", "days"]], "days")


@pytest.mark.parametrize("way", ["%d/%m/%Y", "%d.%m.%Y", "%d-%m-%Y %H:%M"])
@pytest.mark.parametrize("born", ["03/02/1950", "03FEB1950", "1950-02-03"])
@pytest.mark.parametrize("seen", ["03/02/2022", "3.2.2022", "03/02/2022 00:00"])
def test_a_date_format_gives_the_order_whatever_the_separator_or_clock(way, born, seen):
    table = pd.DataFrame({"ID": ["a"], "TIME": seen, "born": born})
    visits = read_visits(table, birth_date="born", date_format=way)
    assert (visits.TIME[0], visits.DATE_AT_TIME_0[0]) == (72, pd.Timestamp("1950-02-03"))


def test_dates_against_the_given_order_are_refused():
    table = pd.DataFrame({"ID": "a", "TIME": ["01/02/2024", "01/13/2024"]})
    with pytest.raises(InputError, match="'01/13/2024' on row 1"):
        read_visits(table, origin="first_visit", date_format="%d/%m/%Y")


def test_a_tables_own_date_format_outranks_the_models():
    table = pd.DataFrame({"ID": ["a"], "TIME": "01/01/2024", "end": "01/02/2024"})
    visits = read_visits(table, origin="first_visit", date_format="%m/%d/%Y")
    again = read_like(visits, {"origin": "first_visit", "date_format": "%d/%m/%Y"})
    assert time_column(again, "end") == 1 / 365.25


@pytest.mark.parametrize("unit", [None, "days", "months"])
def test_durations_carry_their_own_unit(unit):
    since = pd.to_timedelta(RAW.days, "D")
    raw = RAW.assign(since=since, end=since)
    visits = read_visits(raw, time="since", baseline_age="entry", time_unit=unit)
    assert_allclose(visits.TIME, AGES)
    assert_allclose(time_column(visits, "end"), AGES)
    assert_allclose(read_times(raw, visits, options_of(visits)).TIME, AGES)


def test_a_date_as_a_missing_code():
    raw = RAW.assign(end=pd.to_datetime(["1900-01-01", "1900-01-01", "2020-03-04"]))
    visits = read_visits(raw, time="date", birth_date="born", missing=["1900-01-01"])
    assert_allclose(time_column(visits, "end"), [np.nan, np.nan, 64])


def test_forecast_times_are_asked_for_by_the_users_name():
    visits = read_visits(RAW, time="years")
    with pytest.raises(InputError, match=r"no column 'years'\. Did you mean 'year'"):
        read_times(pd.DataFrame({"ID": ["a"], "year": 1}), visits, options_of(visits))


PARTS = RAW.assign(y=DATES.year, m=DATES.month, d=DATES.day, by=[1948, np.nan, 1956], bm=[1, 1, 3])


@pytest.mark.parametrize(
    ("birth", "born"), [("born", "1948-01-15"), ("by", "1948-07-01"), (["by", "bm"], "1948-01-15")]
)
def test_dates_in_parts(birth, born):
    visits = read_visits(PARTS, time=["y", "m", "d"], birth_date=birth)
    expected = (DATES[:2] - pd.Timestamp(born)).days / 365.25
    assert_allclose(visits.TIME[:2], expected)
    assert_allclose(read_like(PARTS, options_of(visits)).TIME[:2], expected)
    assert_allclose(read_times(PARTS, visits, options_of(visits)).TIME[:2], expected)


@pytest.mark.parametrize(
    ("time", "changes", "message"),
    [
        (["m", "d", "y"], {}, "'m' has '1'.*in that order"),
        (["y", "m", "d"], {"m": 99}, "'m' has '99'.*missing="),
        (["y", "m", "d"], {"m": 2, "d": 30}, "No such day"),
    ],
)
def test_impossible_parts_are_refused(time, changes, message):
    with pytest.raises(InputError, match=message):
        read_visits(PARTS.assign(**changes), time=time, birth_date="born")


@pytest.mark.parametrize("code", [-4, 999])
def test_a_missing_code_is_not_an_origin(code):
    table = pd.DataFrame({"ID": [1, 2, 3], "TIME": 70, "onset": [55, 62, code]})
    with pytest.raises(InputError, match=f"'onset' has '{code}' on row 2.*missing="):
        read_visits(table, origin="onset")


def test_a_code_for_all_columns_spares_real_months_and_days():
    visits = read_visits(PARTS, time=["y", "m", "d"], birth_date="born", missing=[3, 99])
    assert visits.TIME.tolist() == AGES


def test_the_age_at_entry_belongs_to_the_first_date_also_if_that_row_is_left_out():
    visits = read_visits(RAW, time="date", baseline_age="entry", where={"years": 4})
    assert visits.TIME.tolist() == [76]


def test_a_spreadsheets_numbers_for_dates():
    visits = read_visits(
        RAW.assign(end=RAW.serial), "ID", "serial", birth_date="born", date_format="excel"
    )
    assert visits.TIME.tolist() == time_column(visits, "end").tolist() == AGES
    with pytest.raises(InputError, match="date_format='excel'"):
        time_column(read_visits(RAW, time="date", birth_date="born"), "serial")
    raw = RAW.assign(born=[17547, np.nan, 20518])
    assert read_visits(raw, time="serial", birth_date="born").TIME.tolist() == AGES


def test_a_fit_remembers_that_ages_were_those_at_each_visit():
    visits = read_visits(RAW, time="years", baseline_age="whole")
    assert read_like(RAW.iloc[[1]], options_of(visits)).TIME.tolist() == [75]


def test_a_subject_with_no_age_is_left_out_on_request_but_never_from_a_forecast():
    raw = RAW.assign(entry=[np.nan, np.nan, 60])
    visits = read_visits(raw, time="date", baseline_age="entry", missing_covariates="drop")
    assert visits.ID.tolist() == ["b"]
    assert visits.attrs["pmprog"]["rows"] == {"subjects_without_start": 1, "rows_without_start": 2}
    with pytest.raises(InputError, match="'a' has no value"):
        read_like(raw, options_of(visits))
