"""Reading a column of times, which holds either numbers or dates."""

import re

import numpy as np
import pandas as pd

from pmprog.data.cells import EMPTY, as_text, to_floats
from pmprog.data.places import name_rows
from pmprog.errors import InputError

YEAR = np.timedelta64(31_557_600_000_000, "us")  # 365.25 days
DAY_FIRST, MONTH_FIRST = "%d-%m-%Y", "%m-%d-%Y"
# These are tried on text whose separators have all been made hyphens.
FORMATS = (DAY_FIRST, MONTH_FIRST, "%d-%b-%Y", "%d-%B-%Y", "%b-%d-%Y", "%B-%d-%Y", "%d%b%Y")
SEPARATORS = "[-/., ]+"
CLOCK = r"[ :]([0-9]{1,2}:[0-9]{2}(?::[0-9]{2})?(?: ?[AaPp][Mm])?)$"

PASS_FORMAT = (
    "Pass date_format=, such as '%d/%m/%Y' for day first or '%m/%d/%Y' for month first, with %y "
    "for a year of two digits."
)


def is_dated(times: np.ndarray) -> bool:
    """Whether the times are dates."""
    return times.dtype.kind == "M"


def parse_times(
    column: pd.Series,
    name: str,
    labels: pd.Index,
    date_format: str | None = None,
    remedy: str = PASS_FORMAT,
) -> np.ndarray:
    """The column as floats or as `datetime64[us]`, with NaN or NaT where it is empty.

    `remedy` ends the error for dates whose format cannot be told.
    """
    if column.dtype.kind == "M":
        return pd.to_datetime(column, utc=True).dt.tz_localize(None).to_numpy("datetime64[us]")
    if column.dtype.kind == "m":
        return column.to_numpy("timedelta64[us]") / YEAR
    if column.dtype.kind in "iuf":
        numbers = column.to_numpy(dtype=float, na_value=np.nan)
        if not are_packed_dates(numbers, date_format):
            refuse_cells(column, np.isinf(numbers), name, labels, "A time or age must be finite.")
            return numbers
    text = as_text(column)
    text = text.mask(text.isin(EMPTY))
    numbers = to_floats(text)
    if 2 * np.isfinite(numbers).sum() < text.count() or are_packed_dates(numbers, date_format):
        return parse_dates(text, name, labels, date_format, remedy)
    wrong = text.notna().to_numpy() & ~np.isfinite(numbers)
    refuse_cells(text, wrong, name, labels, "That is neither a number nor a date.")
    return numbers


def are_packed_dates(numbers: np.ndarray, date_format: str | None) -> bool:
    """Whether the numbers are dates written without separators, such as 20240131."""
    known = numbers[np.isfinite(numbers)]
    if not len(known) or known.min() < 1e6 or known.max() >= 1e8 or (known % 1).any():
        return False
    dates = pd.to_datetime(
        as_text(pd.Series(known)), format=date_format or "%Y%m%d", errors="coerce"
    )
    return bool(dates.dt.year.between(1850, 2200).mean() > 0.9)


def parse_dates(
    text: pd.Series, name: str, labels: pd.Index, date_format: str | None, remedy: str
) -> np.ndarray:
    """Dates in the one format that fits the whole column."""
    codes, uniques = pd.factorize(text)
    readings = read_all_ways(pd.Series(uniques), date_format, name)
    best = max(readings, key=lambda way: (~np.isnat(readings[way])).sum())
    dates = np.append(readings[best], np.datetime64("NaT", "us"))[codes]
    refuse_cells(
        text,
        np.isnat(dates) & (codes >= 0),
        name,
        labels,
        "A time must be a number or a date, with one format throughout the column and a year of "
        f"four digits. {remedy}",
    )
    if best == DAY_FIRST and not date_format and not np.isnat(readings[MONTH_FIRST]).any():
        refuse_cells(
            text,
            np.append(readings[DAY_FIRST] != readings[MONTH_FIRST], False)[codes],
            name,
            labels,
            f"The order of day and month is ambiguous. {remedy}",
        )
    return dates


def read_all_ways(text: pd.Series, date_format: str | None, name: str) -> dict[str, np.ndarray]:
    """The dates under each candidate format, NaT where it fails.

    A `date_format` says where the day is. It also holds with other separators or a time of day,
    and dates that start with the year or name the month always pass.
    """

    def read(values: pd.Series, way: str) -> np.ndarray:
        dates = pd.to_datetime(values, format=way, errors="coerce", utc=True)
        return dates.dt.tz_localize(None).to_numpy("datetime64[us]")

    year_first = text.where(text.str.match(r"[0-9]{4}([-/.][0-9]|[0-9]{4}$)"))
    readings, ways = {}, list(FORMATS)
    if date_format:
        try:
            readings["given"] = read(text, date_format)
        except ValueError as error:
            raise InputError(f"date_format= cannot be used on {name!r}: {error}.") from error
        day = re.sub(SEPARATORS, "-", re.split("[ :T]%[HI]", date_format)[0])
        ways = [day, *(way for way in FORMATS if way not in (DAY_FIRST, MONTH_FIRST))]
    readings["ISO8601"] = read(year_first, "ISO8601")
    if all(np.isnat(dates).any() for dates in readings.values()):
        days = text.str.replace(CLOCK, "", regex=True).str.replace(SEPARATORS, "-", regex=True)
        clock = read(text.str.extract(CLOCK)[0].fillna("0:00"), "mixed")
        readings |= {way: read(days, way) + (clock - clock.astype("M8[D]")) for way in ways}
    return readings


def refuse_cells(
    column: pd.Series, wrong: np.ndarray, name: str, labels: pd.Index, advice: str
) -> None:
    """Raise an error that names the first wrong cell, if there is one."""
    if wrong.any():
        position = int(np.argmax(wrong))
        raise InputError(
            f"Column {name!r} has '{column.iloc[position]}' on {name_rows(labels, position)}. "
            f"{advice}"
        )
