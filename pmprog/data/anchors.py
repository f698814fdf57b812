"""Putting dates and elapsed times on the model's time axis.

An anchored table has one more column, constant within a subject, from which any other time of
that subject can be put on the same axis. It also shows that `TIME` is not to be anchored again.
"""

import re
import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pmprog.data.cells import as_text
from pmprog.data.codes import suspected_codes
from pmprog.data.dates import YEAR, YEARS, from_parts, is_dated, times_in
from pmprog.data.names import find_column, has_column
from pmprog.data.options import OptionError, Reading
from pmprog.data.places import refuse_cells, row_labels
from pmprog.data.wording import labelled_time

DATE_AT_ZERO = "DATE_AT_TIME_0"
ELAPSED_COLUMNS = {
    None: "TIME_AT_0",
    "years": "TIME_AT_YEAR_0",
    "months": "TIME_AT_MONTH_0",
    "weeks": "TIME_AT_WEEK_0",
    "days": "TIME_AT_DAY_0",
}
ANCHOR_COLUMNS = (DATE_AT_ZERO, *ELAPSED_COLUMNS.values())
PER_YEAR = dict(zip(ELAPSED_COLUMNS.values(), (1, 1, 12, 365.25 / 7, 365.25), strict=True))
OLDEST = 125
AGE_ROUNDING = 1.5  # how far, in years, an age in whole years may be from the one that is counted
SHORT_UNIT = re.compile(r"(?<![a-z])(?:day|week|month)|(?:day|week|month)s", re.IGNORECASE)


class Anchor(NamedTuple):
    """One of `ANCHOR_COLUMNS` and its value on each row."""

    name: str
    values: np.ndarray

    def place(self, times: np.ndarray) -> np.ndarray:
        """Times as the user wrote them, on the model's axis."""
        if self.name == DATE_AT_ZERO:
            return (times - self.values) / YEAR
        return self.values + times / PER_YEAR[self.name]

    def written(self, time: float) -> str:
        """The time of a one-row anchor as the user wrote it."""
        if self.name == DATE_AT_ZERO:
            date = pd.Timestamp(self.values[0] + time * YEAR).round("s")
            return str(date).removesuffix(" 00:00:00")
        return f"{round((time - self.values[0]) * PER_YEAR[self.name], 9):.10g}"


def asks_for_anchor(options: Mapping[str, Any]) -> bool:
    """Whether these saved options of `read_visits` change the time axis."""
    return Reading(**options).start is not None


def written_times(table: pd.DataFrame, name: str, reading: Reading, *remedy: str) -> np.ndarray:
    """A column of dates, or of numbers in the `time_unit`. Durations carry their own unit."""
    times = times_in(table, name, reading.date_format, *remedy)
    if has_column(table, name) and table[find_column(table, name)].dtype.kind == "m":
        return times * PER_YEAR[ELAPSED_COLUMNS[reading.time_unit]]
    return times


def stored_anchor(visits: pd.DataFrame) -> Anchor | None:
    """The anchor that `read_visits` left in a table."""
    name = next((name for name in ANCHOR_COLUMNS if name in visits), None)
    return Anchor(name, times_in(visits, name)) if name else None


def starts(table: pd.DataFrame, reading: Reading, dated: bool) -> np.ndarray:
    """The values of the `start_column`. Beside dates, a year alone stands for its middle."""
    name = str(reading.start_column)
    in_years = reading if reading.origin else replace(reading, time_unit=None)
    values = written_times(table, name, in_years)
    if dated and not (is_dated(values) or reading.baseline_age):
        known = values[~np.isnan(values)]
        if not len(known) or YEARS[0] <= np.median(known) <= YEARS[1]:
            return from_parts(table[[find_column(table, name)]], row_labels(table))
    return values


def by_subject(ids: pd.Series, values: np.ndarray, summary: str) -> np.ndarray:
    """On each row, the `first` or `min` of the subject's filled values."""
    return pd.Series(values).groupby(ids.array, sort=False).transform(summary).to_numpy()


def make_anchor(
    table: pd.DataFrame, ids: pd.Series, times: np.ndarray, reading: Reading
) -> tuple[Anchor | None, bool]:
    """The anchor that the options ask for, and whether the ages were those at each visit.

    The anchor is None where times are used as they are, and empty for a subject with no start.
    """
    dated, elapsed = is_dated(times), ELAPSED_COLUMNS[reading.time_unit]
    if dated and not (reading.start_column or reading.origin):
        raise OptionError(
            f"Column {reading.time!r} holds dates, so time needs a start. Pass birth_date= or "
            "baseline_age= with a column's name to work in age, or origin='first_visit' to "
            "work in years since each subject's first visit.",
            *("birth_date", "baseline_age", "origin"),
        )
    if not reading.start:
        return None, False
    first = by_subject(ids, times, "min")
    if reading.baseline_age:
        years = (times - first) / YEAR if dated else times / PER_YEAR[elapsed]
        ages, at_visit = entry_ages(table, ids, times, years, reading)
        if not dated:
            return Anchor(elapsed, ages), at_visit
        return Anchor(
            DATE_AT_ZERO, first - np.round(ages * YEAR.astype(float)).astype("m8[us]")
        ), at_visit
    if reading.start_column:
        first = start_times(table, ids, times, reading)
    elif not reading.origin:
        first = np.zeros(len(times))
    return Anchor(DATE_AT_ZERO, first) if dated else Anchor(
        elapsed, 0.0 - first / PER_YEAR[elapsed]
    ), False


def refuse_changes(table: pd.DataFrame, ids: pd.Series, values: np.ndarray, name: str) -> None:
    differs = ~pd.isna(values) & (values != by_subject(ids, values, "first"))
    advice = (
        f"Subject {ids.iloc[np.argmax(differs)]!r} has another value on an earlier row. Give each "
        "subject one value or, for ages, those that keep pace with the visit times."
    )
    refuse_cells(as_text(pd.Series(values)), differs, name, row_labels(table), advice)


def start_times(
    table: pd.DataFrame, ids: pd.Series, times: np.ndarray, reading: Reading
) -> np.ndarray:
    """On each row, the subject's birth date or origin, which may be on any of their rows."""
    name, dated = str(reading.start_column), is_dated(times)
    values = starts(table, reading, dated)
    if is_dated(values) != dated or (reading.birth_date and not dated):
        raise OptionError(
            f"Counting from {name!r} needs dates in both it and {reading.time!r}, and "
            f"{name if dated else reading.time!r} holds numbers. Write them as dates such as "
            "2024-01-31, pass date_format='excel' for a spreadsheet's numbers for dates, or use "
            "origin= to subtract one number from the other, such as two calendar years.",
            *("date_format", "origin"),
        )
    refuse_changes(table, ids, values, name)
    values, labels = by_subject(ids, values, "first"), row_labels(table)
    if not dated:
        own = values[~ids.duplicated().to_numpy()]
        advice = "That looks like a code for a missing value. Pass it as missing=."
        refuse_cells(
            as_text(pd.Series(values)),
            np.isin(values, own[suspected_codes(own)]),
            name,
            labels,
            advice,
            "missing",
        )
    if reading.birth_date:
        advice = "That birth date is after the visit. Check its century and the visit's date."
        refuse_cells(pd.Series(values), values > times, name, labels, advice)
        advice = f"The visit on that row is over {OLDEST} years later. Check both dates."
        refuse_cells(pd.Series(values), (times - values) / YEAR > OLDEST, name, labels, advice)
    elif np.mean(values > times) > 0.9:
        message = f"Nearly every visit is before {name!r}. Is it on the axis of {reading.time!r}?"
        warnings.warn(message, stacklevel=6)
    return values


def entry_ages(
    table: pd.DataFrame, ids: pd.Series, times: np.ndarray, years: np.ndarray, reading: Reading
) -> tuple[np.ndarray, bool]:
    """On each row, the subject's age when `years` was 0; and whether each visit had its own age.

    Ages at each visit are often whole years, so the first is used and the others only checked.
    """
    name = str(reading.baseline_age)
    if is_dated(written := starts(table, reading, False)):
        message = f"Column {name!r} holds dates and not ages. Pass it as birth_date=."
        raise OptionError(message, "birth_date")
    ages = by_subject(ids, written, "first")
    if (known := ~np.isnan(ages)).any():
        check_ages(ages[known], times[known], reading)
    changes = bool((np.abs(written - ages) > 0).any())
    if changes or reading.age_at_visit:
        order = np.argsort(years, kind="stable")
        at_zero = by_subject(ids.iloc[order], (written - years)[order], "first")[np.argsort(order)]
        if not (np.abs(written - years - at_zero) > AGE_ROUNDING).any():
            return at_zero, True
        refuse_changes(table, ids, written, name)
    return ages, False


def check_ages(ages: np.ndarray, times: np.ndarray, reading: Reading) -> None:
    """Refuse to add an age in years to what is plainly not elapsed years."""
    time, age = reading.time, reading.baseline_age
    if ages.min() < 0 or (ages.max() > OLDEST and (is_dated(times) or np.median(ages) <= OLDEST)):
        raise OptionError(
            f"Column {age!r} holds {ages.min() if ages.min() < 0 else ages.max():g}, which is not "
            "an age in years. Correct it or, if it is a time such as onset, pass it as origin=.",
            "origin",
        )
    if is_dated(times) or reading.time_unit or ages.max() > OLDEST:
        return
    runs = f"Column {time!r} runs from {times.min():g} to {times.max():g}"
    if are_serial_dates(times) and not SHORT_UNIT.search(time):
        raise OptionError(
            f"{runs}, like a spreadsheet's numbers for dates. Pass date_format='excel' if they "
            "are, or time_unit= if it is an elapsed time.",
            *("date_format", "time_unit"),
        )
    if SHORT_UNIT.search(time) or (ages + times).max() > OLDEST or (times >= ages).all():
        raise OptionError(
            f"{runs} and does not look like years since the age in {age!r}. Pass time_unit='days', "
            "'weeks', 'months' or 'years', or leave out baseline_age= if these are ages already.",
            "time_unit",
        )


def are_serial_dates(times: np.ndarray) -> bool:
    """Whether the times are numbers that a spreadsheet would show as dates from 1950 to 2100."""
    known = times[~pd.isna(times)]
    return not is_dated(times) and len(known) > 0 and known.min() > 18_000 and known.max() < 73_000


def time_meaning(reading: Reading, dated: bool) -> str:
    """What `TIME` measures under these options, for an axis label."""
    in_years = bool(dated or reading.time_unit or reading.start == "birth")
    meaning = "age" if reading.start == "birth" else "years" if in_years else reading.time
    if reading.origin:
        meaning += f" since {reading.start_column or 'first visit'}"
    return labelled_time(reading.time_label, meaning, in_years) if reading.time_label else meaning


def anchors_of(visits: pd.DataFrame) -> pd.DataFrame:
    """One row a subject, with what is needed to place their dates on the time axis."""
    return visits[["ID", *(name for name in ANCHOR_COLUMNS if name in visits)]].drop_duplicates(
        "ID"
    )
