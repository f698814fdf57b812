"""Reading a column of times, which holds either numbers or dates."""

import calendar
import re

import numpy as np
import pandas as pd

from pmprog.data.cells import EMPTY, as_text, to_floats
from pmprog.data.names import date_parts, find_column
from pmprog.data.places import refuse_cells, row_labels
from pmprog.errors import InputError

YEAR = np.timedelta64(31_557_600_000_000, "us")  # 365.25 days
YEARS = (1850, 2200)
DAY_FIRST, MONTH_FIRST = "%d-%m-%Y", "%m-%d-%Y"
# These are tried on text whose separators have all been made hyphens.
FORMATS: tuple[str, ...]
FORMATS = (DAY_FIRST, MONTH_FIRST, "%d-%b-%Y", "%d-%B-%Y", "%b-%d-%Y", "%B-%d-%Y", "%d%b%Y")
FORMATS += ("%m-%Y", "%b-%Y", "%B-%Y")
SERIAL = "excel"  # the date_format for a spreadsheet's count of days
SEPARATORS = "[-/., ]+"
CLOCK = r"[ :]([0-9]{1,2}:[0-9]{2}(?::[0-9]{2})?(?: ?[AaPp][Mm])?)$"

PASS_FORMAT = (
    "Pass date_format=, such as '%d/%m/%Y' for day first or '%m/%d/%Y' for month first, with %y "
    "for a year of two digits."
)


def is_dated(times: np.ndarray) -> bool:
    """Whether the times are dates."""
    return times.dtype.kind == "M"


def times_in(
    table: pd.DataFrame, name: str, date_format: str | None = None, remedy: str = PASS_FORMAT
) -> np.ndarray:
    """A column as floats or as `datetime64[us]`, with NaN or NaT where it is empty.

    `name` may be a date in parts. `remedy` ends the error for dates whose format cannot be told.
    """
    parts, labels = [find_column(table, x) for x in date_parts(table, name)], row_labels(table)
    if len(parts) > 1:
        return from_parts(table[parts], labels)
    if date_format != SERIAL:
        return parse_times(table[parts[0]], parts[0], labels, date_format, remedy)
    times = parse_times(table[parts[0]], parts[0], labels, None, remedy)
    if is_dated(times) or not (times > YEARS[1]).any():
        return times
    return np.datetime64("1899-12-30", "us") + np.round(times * 86_400).astype("m8[s]")


def from_parts(parts: pd.DataFrame, labels: pd.Index) -> np.ndarray:
    """Dates from a year, a month and a day. Without the last ones, the middle of the period."""
    numbers = np.full((3, len(parts)), np.nan)
    order = "A date in parts is its year, month and day, in that order. Pass any code as missing=."
    if parts.shape[1] > 3:
        raise InputError(order)
    for row, (name, column), (low, high) in zip(
        numbers, parts.items(), (YEARS, (1, 12), (1, 31)), strict=False
    ):
        text = as_text(column)
        months = {month.lower(): str(i) for i, month in enumerate(calendar.month_abbr) if i}
        row[:] = to_floats(text.str[:3].str.lower().map(months).fillna(text).astype("str"))
        wrong = text.notna().to_numpy() & ~np.isin(row, range(low, high + 1))
        refuse_cells(text, wrong, name, labels, order)
    year, month, day = numbers
    day = np.where(np.isnan(month), 1, np.nan_to_num(day, nan=15))
    start = ((year - 1970) * 12 + np.nan_to_num(month, nan=7) - 1).astype("M8[M]")
    dates = start + (day - 1).astype("m8[D]")
    refuse_cells(text, dates >= start + np.timedelta64(1, "M"), name, labels, "No such day exists.")
    return dates.astype("M8[us]")


def parse_times(
    column: pd.Series, name: str, labels: pd.Index, date_format: str | None, remedy: str
) -> np.ndarray:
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
    return bool(dates.dt.year.between(*YEARS).mean() > 0.9)


def parse_dates(
    text: pd.Series, name: str, labels: pd.Index, date_format: str | None, remedy: str
) -> np.ndarray:
    """Dates in the one format that fits the whole column."""
    codes, uniques = pd.factorize(text)
    options = ["date_format"] if remedy == PASS_FORMAT else []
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
        *options,
    )
    if best == DAY_FIRST and not date_format and not np.isnat(readings[MONTH_FIRST]).any():
        refuse_cells(
            text,
            np.append(readings[DAY_FIRST] != readings[MONTH_FIRST], False)[codes],
            name,
            labels,
            f"The order of day and month is ambiguous. {remedy}",
            *options,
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
