"""Putting dates and elapsed times on the model's time axis.

An anchored table has one more column, constant within a subject, from which any other time of
that subject can be put on the same axis. It also shows that `TIME` is not to be anchored again.
"""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pmprog.data.dates import YEAR, is_dated, parse_times, refuse_cells
from pmprog.data.names import find_column
from pmprog.data.places import row_labels
from pmprog.errors import InputError

ANCHOR_OPTIONS = ("baseline_age", "birth_date", "origin", "time_unit")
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
SERIAL_DATES = (18_000, 73_000)  # about 1950 to 2100, in a spreadsheet's days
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
    """Whether these options of `read_visits` change the time axis."""
    return any(options.get(key) is not None for key in ANCHOR_OPTIONS)


def check_anchor_options(options: Mapping[str, Any]) -> None:
    """Refuse unknown values and more than one anchor."""
    given = [f"{key}=" for key in ANCHOR_OPTIONS[:3] if options.get(key) is not None]
    if len(given) > 1:
        raise InputError(f"{' and '.join(given)} each say where time starts. Give only one.")
    if options.get("origin") not in (None, "first_visit"):
        raise InputError(f"origin= can only be 'first_visit', not {options['origin']!r}.")
    if options.get("time_unit") not in list(ELAPSED_COLUMNS):
        raise InputError(
            f"time_unit= is 'years', 'months', 'weeks' or 'days', not {options['time_unit']!r}."
        )


def in_unit(times: np.ndarray, column: pd.Series, options: Mapping[str, Any]) -> np.ndarray:
    """A column's parsed `times` in the `time_unit`. Durations were parsed as years."""
    if column.dtype.kind != "m":
        return times
    return times * PER_YEAR[ELAPSED_COLUMNS[options.get("time_unit")]]


def stored_anchor(visits: pd.DataFrame) -> Anchor | None:
    """The anchor that `read_visits` left in a table."""
    for name in ANCHOR_COLUMNS:
        if name in visits.columns:
            return Anchor(name, parse_times(visits[name], name, row_labels(visits)))
    return None


def make_anchor(
    table: pd.DataFrame, ids: pd.Series, times: np.ndarray, options: Mapping[str, Any]
) -> Anchor | None:
    """The anchor that the options ask for, or None where the times are used as they are."""
    name, unit = options["time"], options.get("time_unit")
    if options.get("birth_date") is not None:
        births = subject_constant(table, ids, options["birth_date"], options)
        if not (is_dated(births) and is_dated(times)):
            raise InputError(
                f"birth_date= needs dates in both {name!r} and {options['birth_date']!r}, and "
                f"{options['birth_date'] if is_dated(times) else name!r} holds numbers. Write them "
                "as dates such as 2024-01-31, or use baseline_age=."
            )
        advice = "That birth date is after the visit. Check its century and the visit's date."
        column = find_column(table, options["birth_date"])
        refuse_cells(pd.Series(births), births > times, column, row_labels(table), advice)
        advice = f"The visit on that row is over {OLDEST} years later. Check both dates."
        too_old = (times - births) / YEAR > OLDEST
        refuse_cells(pd.Series(births), too_old, column, row_labels(table), advice)
        return Anchor(DATE_AT_ZERO, births)
    if options.get("baseline_age") is not None:
        ages = subject_constant(table, ids, options["baseline_age"], options)
        check_ages(ages, times, options)
        if is_dated(times):
            lived = np.round(ages * YEAR.astype(float)).astype("timedelta64[us]")
            return Anchor(DATE_AT_ZERO, first_times(ids, times) - lived)
        return Anchor(ELAPSED_COLUMNS[unit], ages)
    if is_dated(times):
        if options.get("origin") is None:
            raise InputError(
                f"Column {name!r} holds dates, so time needs a start. Pass birth_date= or "
                "baseline_age= with a column's name to work in age, or origin='first_visit' to "
                "work in years since each subject's first visit."
            )
        return Anchor(DATE_AT_ZERO, first_times(ids, times))
    if not asks_for_anchor(options):
        return None
    start = first_times(ids, times) if options.get("origin") else np.zeros(len(times))
    return Anchor(ELAPSED_COLUMNS[unit], 0.0 - start / PER_YEAR[ELAPSED_COLUMNS[unit]])


def first_times(ids: pd.Series, times: np.ndarray) -> np.ndarray:
    """On each row, the subject's earliest time."""
    return pd.Series(times).groupby(ids.array, sort=False).transform("min").to_numpy()


def subject_constant(
    table: pd.DataFrame, ids: pd.Series, name: str, options: Mapping[str, Any]
) -> np.ndarray:
    """On each row, the subject's one value in a column that may be filled on any of their rows."""
    name, labels = find_column(table, name), row_labels(table)
    values = parse_times(table[name], name, labels, options.get("date_format"))
    first = pd.Series(values).groupby(ids.array, sort=False).transform("first").to_numpy()
    if (absent := pd.isna(first)).any():
        raise InputError(
            f"Subject {ids.iloc[np.argmax(absent)]!r} has no value in column {name!r}, so their "
            "times cannot be turned into ages. Fill it in or leave the subject out."
        )
    differs = ~pd.isna(values) & (values != first)
    advice = (
        f"Subject {ids.iloc[np.argmax(differs)]!r} has another value on an earlier row, and must "
        "have only one. If the column is the age at each visit, pass it as time= instead."
    )
    refuse_cells(table[name], differs, name, labels, advice)
    return first


def check_ages(ages: np.ndarray, times: np.ndarray, options: Mapping[str, Any]) -> None:
    """Refuse to add an age in years to what is plainly not elapsed years."""
    time, age = options["time"], options["baseline_age"]
    if is_dated(ages):
        raise InputError(f"Column {age!r} holds dates and not ages. Pass it as birth_date=.")
    if ages.min() < 0 or (ages.max() > OLDEST and (is_dated(times) or np.median(ages) <= OLDEST)):
        raise InputError(
            f"Column {age!r} holds {ages.min() if ages.min() < 0 else ages.max():g}, which is not "
            "an age in years. Correct it or leave that subject out."
        )
    if is_dated(times) or options.get("time_unit") or ages.max() > OLDEST:
        return
    if (
        times.min() > SERIAL_DATES[0]
        and times.max() < SERIAL_DATES[1]
        and not SHORT_UNIT.search(time)
    ):
        raise InputError(
            f"Column {time!r} runs from {times.min():g} to {times.max():g}, like a spreadsheet's "
            "numbers for dates. Format it as dates, or pass time_unit= if it is an elapsed time."
        )
    if SHORT_UNIT.search(time) or (ages + times).max() > OLDEST or (times >= ages).all():
        raise InputError(
            f"Column {time!r} runs from {times.min():g} to {times.max():g} and does not look like "
            f"years since the age in {age!r}. Pass time_unit='days', 'weeks', 'months' or 'years', "
            "or leave out baseline_age= if the times are ages already."
        )


def time_meaning(options: Mapping[str, Any], dated: bool) -> str:
    """What `TIME` measures under these options, for an axis label."""
    if options.get("baseline_age") is not None or options.get("birth_date") is not None:
        return "age"
    unit = "years" if dated or options.get("time_unit") else options["time"]
    return f"{unit} since first visit" if options.get("origin") else unit


def anchors_of(visits: pd.DataFrame) -> pd.DataFrame:
    """One row a subject, with what is needed to place their dates on the time axis."""
    return visits[["ID", *(name for name in ANCHOR_COLUMNS if name in visits)]].drop_duplicates(
        "ID"
    )
