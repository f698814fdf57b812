import json

import numpy as np
import pandas as pd
import pytest

from pmprog import Event, InputError, read_visits
from pmprog.model.hazard import observed_causes
from pmprog.model.spec import Spec
from tests.data.small import SUBJECT, VISIT, changed, prepare, table

ENTRY = 60.0 + np.arange(12)
CODES = [0, 1, 2] * 4
END = ENTRY + [5, 4.5, 2.5] * 4  # visits follow cause 2 only


def joint(event=None, **columns):
    visits = table(**{"EVENT_TIME": END, "EVENT_BOOL": CODES} | columns)
    return prepare(visits, event=event or Event())


@pytest.mark.parametrize(
    ("terminal", "expected"),
    [(None, (True, False)), (True, (True, True)), (False, (False, False)), ([2], (False, True))],
)
def test_a_cause_is_terminal_if_no_visit_follows_unless_the_user_says(terminal, expected):
    assert joint(Event(terminal=terminal)).spec.causes.terminal == expected


def test_a_subject_never_at_risk_keeps_their_visits_and_adds_no_event():
    cohort = joint(EVENT_TIME=changed(END, 2, 55)).cohort
    np.testing.assert_array_equal(cohort.events.entry, ENTRY)
    np.testing.assert_array_equal(cohort.events.end, changed(END, 2, ENTRY[2]))
    assert observed_causes(cohort.events, 2).sum(0).tolist() == [4, 3] and cohort.counts[2] == 5


def test_left_applies_to_events_only_and_never_precedes_entry():
    left = [61, np.nan, 50, *(END[3:] - 1)]
    events = joint(Event(left="left"), left=left).cohort.events
    np.testing.assert_array_equal(events.left[:5], [END[0], END[1], ENTRY[2], END[3], END[4] - 1])


@pytest.mark.parametrize("dated", [False, True])
def test_event_times_are_anchored_as_the_visits_are(dated):
    days = {"TIME": VISIT * 365.25, "EVENT_TIME": (END - ENTRY)[SUBJECT] * 365.25}
    if dated:
        days = {k: pd.Timestamp("2001-01-01") + pd.to_timedelta(x, "D") for k, x in days.items()}
    raw = table(**days, EVENT_BOOL=CODES, age=ENTRY)
    visits = read_visits(raw, baseline_age="age", time_unit=None if dated else "days")
    np.testing.assert_allclose(prepare(visits, None, event=Event()).cohort.events.end, END)


def test_without_event_columns_a_subject_is_known_to_have_escaped_terminal_causes_only():
    spec = joint().spec
    events = spec.cohort(read_visits(table()[:5])).events
    assert (events.end, events.at_risk(spec.causes).tolist()) == (64, [[True, False]])
    with pytest.raises(InputError, match=r"'P00' has cause 3.*\[1, 2\]"):
        spec.cohort(read_visits(table()[:5].assign(EVENT_TIME=65, EVENT_BOOL=3)))
    with pytest.raises(InputError, match="'P00' has 'EVENT_TIME' at 999"):
        spec.cohort(read_visits(table()[:5].assign(EVENT_TIME=999, EVENT_BOOL=0)))
    with pytest.raises(InputError, match="no column 'EVENT_BOOL'"):
        spec.cohort(read_visits(table()[:5].assign(EVENT_TIME=65)))


@pytest.mark.parametrize(
    ("event", "columns", "message"),
    [
        (Event(time="death"), {}, "no column 'death'"),
        (Event(left="seen"), {}, "no column 'seen'"),
        (Event(left="seen"), {"seen": END + 1}, "'P01' has 'seen' after"),
        (Event(terminal=[3]), {}, "terminal=.*not among"),
        (None, {"EVENT_TIME": 70.0 + VISIT}, "changes within subject 'P01'"),
        (None, {"EVENT_TIME": changed(END, 4, np.nan)}, "'P04' has only one of"),
        (None, {"EVENT_TIME": END - ENTRY}, "same axis"),
        (None, {"EVENT_TIME": (END - ENTRY) * 365}, "same axis"),
        (None, {"EVENT_TIME": changed(END, 4, 999)}, "'P04' has 'EVENT_TIME' at 999"),
        (None, {"EVENT_TIME": changed(END, 4, -4)}, "'P04' has 'EVENT_TIME' at -4"),
        (None, {"EVENT_BOOL": changed(CODES, 4, -4)}, "'P04' has a value in 'EVENT_BOOL'"),
        (None, {"EVENT_BOOL": changed(CODES, 4, 0.5)}, "'P04' has a value in 'EVENT_BOOL'"),
        (None, {"EVENT_BOOL": changed(CODES, 4, 99)}, "'EVENT_BOOL'.*99"),
        (None, {"EVENT_BOOL": [0] * 12}, "'EVENT_BOOL' must"),
        (None, {"EVENT_TIME": [None, *END[1:]], "EVENT_BOOL": [None, *CODES[1:]]}, "'P00' has no"),
    ],
)
def test_bad_event_columns_are_named(event, columns, message):
    with pytest.raises(InputError, match=message):
        joint(event, **columns)


DIED = np.array([0, 1, 0] * 4)
LATE = ENTRY + 4.5


@pytest.mark.parametrize(
    ("no", "yes", "censored"),
    [
        ("No", "YES", None),
        ("alive", "Dead", None),
        (False, True, None),
        (1, 2, 1),
        (1, 0, 1),
        (True, False, True),
        ("in study", "transplanted", "In study"),
    ],
)
def test_any_coding_of_the_status_gives_the_same_events(no, yes, censored):
    event = Event(censored=censored)
    spec, cohort, *_ = joint(event, EVENT_TIME=LATE, EVENT_BOOL=[yes if x else no for x in DIED])
    np.testing.assert_array_equal(cohort.events.cause, DIED - 1)
    saved = Spec.from_json(json.loads(json.dumps(spec.to_json())))
    written = table(**saved.causes.as_columns(LATE, DIED - 1))
    np.testing.assert_array_equal(saved.cohort(read_visits(written)).events.cause, DIED - 1)


@pytest.mark.parametrize(
    ("name", "values", "message"),
    [
        ("status", DIED + 1, "has no 0"),
        ("CNSR", 1 - DIED, "named for censoring"),
        ("os_censored", 1 - DIED, "named for censoring"),
        ("status", ["alive", "dead", "unknown"] * 4, "holds words"),
    ],
)
def test_a_status_that_could_be_read_two_ways_is_refused(name, values, message):
    with pytest.raises(InputError, match=f"'{name}' .*{message}.*censored="):
        joint(Event(observed=name), **{name: values})


def test_numbered_causes_are_written_as_numbers():
    written = joint().spec.causes.as_columns(END[:3], np.array([-1, 0, 1]))
    assert written["EVENT_BOOL"].tolist() == [0, 1, 2]


def test_causes_with_labels_or_with_nobody_censored():
    event = Event(censored=["alive", "lost"], terminal=["dead"])
    causes = joint(event, EVENT_BOOL=["alive", "dead", "graft", "lost"] * 3).spec.causes
    assert (causes.labels, causes.terminal) == (("dead", "graft"), (True, False))
    assert joint(Event(censored=0), EVENT_BOOL=DIED + 1).spec.causes.codes == (1, 2)


@pytest.mark.parametrize("time", ["TIME", "age", "stop"])
def test_with_a_status_on_each_row_the_first_event_counts(time):
    rows = table(ill=DIED[SUBJECT] * np.isin(VISIT, [2, 3])).rename(columns={"TIME": "age"})
    visits = read_visits(rows.assign(stop=rows["age"]), time="age")
    spec, cohort, *_ = prepare(visits, event=Event(time, "ill"))
    np.testing.assert_array_equal(cohort.events.end, ENTRY + np.where(DIED, 2, 4))
    np.testing.assert_array_equal(cohort.events.cause, DIED - 1)
    assert spec.cohort(visits[:2]).events.end == 61


@pytest.mark.parametrize("observed", ["EVENT_BOOL", None])
def test_the_living_with_no_time_are_censored_at_their_last_visit(observed):
    death = np.where(DIED, LATE, np.nan)
    spec, cohort, *_ = joint(Event(observed=observed), EVENT_TIME=death, EVENT_BOOL=DIED)
    np.testing.assert_array_equal(cohort.events.end, np.where(DIED, LATE, ENTRY + 4))
    assert (cohort.events.cause == DIED - 1).all() and spec.causes.without_end == 8


@pytest.mark.parametrize(
    ("visits", "end", "options"),
    [
        (VISIT, LATE, {"baseline_age": "old"}),
        (VISIT, LATE - 50, {"baseline_age": "young"}),
        (VISIT * 365, LATE, {"baseline_age": "old", "time_unit": "days"}),
        (VISIT * 365, LATE - ENTRY, {"time_unit": "days"}),
        (VISIT * 12, LATE - ENTRY, {}),
        (VISIT, (LATE - ENTRY) * 12, {}),
        (VISIT, LATE, {}),
    ],
)
def test_event_times_on_another_axis_or_in_another_unit_are_refused(visits, end, options):
    raw = table(TIME=visits, EVENT_TIME=end, EVENT_BOOL=DIED, old=ENTRY, young=ENTRY - 50)
    with pytest.raises(InputError, match="same axis"):
        prepare(read_visits(raw, **options), event=Event())


def test_events_long_after_the_last_visit_are_real():
    end = np.linspace(4.5, 22, 12)
    raw = table(TIME=VISIT, EVENT_TIME=end, EVENT_BOOL=DIED, age=ENTRY)
    cohort = prepare(read_visits(raw, baseline_age="age"), event=Event()).cohort
    np.testing.assert_allclose(cohort.events.end, ENTRY + end)


@pytest.mark.parametrize(("time", "terminal"), [(4.5, None), (62, True)])
def test_one_event_that_is_too_early_for_its_visits_is_named(time, terminal):
    with pytest.warns(UserWarning, match=f"too early.*'P01' has 'EVENT_TIME' at {time}"):
        joint(Event(terminal=terminal), EVENT_TIME=changed(LATE, 1, time), EVENT_BOOL=DIED)


def test_every_reason_for_censoring_must_be_listed():
    with pytest.raises(InputError, match="several reasons"):
        joint(Event(observed="CNSR", censored=1), EVENT_TIME=LATE, CNSR=CODES)
    cohort = joint(Event(observed="CNSR", censored=[1, 2]), EVENT_TIME=LATE, CNSR=CODES).cohort
    assert cohort.events.cause.tolist() == [0, -1, -1] * 4
