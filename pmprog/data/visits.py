"""The table of visits that every model reads: one row a visit, with `ID` and `TIME`."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from pmprog.data import anchors
from pmprog.data.anchors import ANCHOR_COLUMNS, DATE_AT_ZERO
from pmprog.data.codes import Missing, check_code_columns, codes_for, plain_codes
from pmprog.data.dates import is_dated, parse_times
from pmprog.data.ids import check_ids, fill_ids, number_subjects
from pmprog.data.places import name_rows, remember_labels, row_labels
from pmprog.data.rereading import (
    Options,
    adjusted,
    has_anchor_column,
    how_to_pass,
    key_column,
    on_axis,
    options_used,
)
from pmprog.data.tables import Source, filled_rows, load, type_columns
from pmprog.data.times import read_times, time_column
from pmprog.errors import InputError

__all__ = [
    "ANCHOR_COLUMNS",
    "read_adjusted",
    "read_like",
    "read_times",
    "read_visits",
    "time_column",
]


def read_visits(
    source: Source,
    id: str = "ID",
    time: str = "TIME",
    *,
    missing: Missing = (),
    baseline_age: str | None = None,
    birth_date: str | None = None,
    origin: str | None = None,
    time_unit: str | None = None,
    date_format: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    sheet: str | int | None = None,
) -> pd.DataFrame:
    """Read a table with one row a visit, and check its form.

    Args:
        source: A DataFrame, which is left unchanged, or the path of a delimited text, Excel,
            Parquet, Stata, SPSS or SAS file.
        id: The column that names the subject.
        time: The column with the time of the visit: an age, an elapsed time or a date.
        missing: Codes for a missing value, such as `[-4, 999]`, or a dict of them by column.
        baseline_age: A column with the age at entry, which is added to elapsed time or to the
            years since the subject's first date.
        birth_date: A column of birth dates, which turns visit dates into ages.
        origin: `"first_visit"` counts time from each subject's first visit.
        time_unit: `"days"`, `"weeks"`, `"months"` or `"years"`: the unit of a numeric time, which
            is then converted to years.
        date_format: A `strptime` format such as `"%d/%m/%Y"`, where the dates do not settle it.
        decimal: `"."` or `","`, where the table does not settle what `1,234` means.
        encoding: For text that is not UTF-8, UTF-16 or Windows-1252.
        sheet: The name or position of a sheet, where several hold visits.

    Returns:
        `ID` as text, `TIME` as floats and the other columns, sorted by `ID` and `TIME`, with exact
        repeats counted once. `attrs["pmprog"]` holds `options`, `time_meaning`, `missing_codes`,
        `repeated_rows` and `text_columns`. Reading the result again changes nothing.
    """
    given = {
        "missing": plain_codes(missing) or None,
        "baseline_age": baseline_age,
        "birth_date": birth_date,
        "origin": origin,
        "time_unit": time_unit,
        "date_format": date_format,
        "decimal": decimal,
        "encoding": encoding,
        "sheet": sheet,
    }
    options = {"id": id, "time": time} | {k: v for k, v in given.items() if v is not None}
    return read(source, options, saved=False)


def read_like(source: Source, options: Options) -> pd.DataFrame:
    """Read new visits with the options that a model's training visits were read with.

    The source has either the original columns, or `ID` and a `TIME` that is on the model's axis.
    An order of day and month that the training dates showed is not among the options, since the
    new table may come from another system.
    """
    try:
        return read_adjusted(source, options, {})
    except InputError as error:
        raise InputError(f"{error}{how_to_pass(str(error), options)}") from error


def read_adjusted(source: Source, options: Options, changes: Options) -> pd.DataFrame:
    """`read_like`, with the `changes` to the options that the user asks for."""
    return read(source, {"id": "ID", "time": "TIME", **adjusted(options, changes)}, saved=True)


def read(source: Source, options: Options, *, saved: bool) -> pd.DataFrame:
    """The work of `read_visits` and, with `saved` options, of `read_like`."""
    anchors.check_anchor_options(options)
    earlier = source.attrs.get("pmprog", {}) if isinstance(source, pd.DataFrame) else {}
    before = earlier.get("options", {})
    if saved and "date_format" in before:  # it is this table's own, for its other dates too
        options = {**options, "date_format": before["date_format"]}
    names = [options["id"], options["time"], *(["ID", "TIME"] if saved else [])]
    raw, sep = load(source, names, options.get("encoding"), options.get("sheet"))
    keys = {key: key_column(raw, key, options[key], before, saved) for key in ("id", "time")}
    id_name, time_name = keys.values()
    if id_name == time_name:
        raise InputError(f"id= and time= both name the column {id_name!r}.")
    if not (saved or before):
        check_code_columns(raw, options.get("missing"))

    reread = time_name == "TIME" and (bool(before) or has_anchor_column(raw))
    table, counts = tidy(raw, sep, id_name, options, reread, earlier.get("text_columns", ()))
    times = visit_times(table, time_name, options, counts)
    check_ids(table[id_name], id_name, row_labels(table))
    ids = fill_ids(table[id_name], times, id_name, row_labels(table))
    subjects = number_subjects(ids)

    anchor, others = None, other_columns(table, id_name, time_name)
    if is_dated(times) or not on_axis(raw, time_name, options, before, saved):
        anchor = anchors.make_anchor(table, ids, times, options)
        others = {name: column for name, column in others.items() if name not in ANCHOR_COLUMNS}
    columns = {"ID": ids.array, "TIME": times, **others}
    if anchor:
        columns |= {"TIME": anchor.place(times), anchor.name: anchor.values}
    visits = in_order(pd.DataFrame(columns, copy=True), subjects, times, row_labels(table))

    kept_names = {key for key, name in keys.items() if name == key.upper()}
    used = options_used(visits, options, before, kept_names, anchor is not None)
    meaning = anchors.time_meaning(used, DATE_AT_ZERO in columns)
    visits.attrs["pmprog"] = {
        "options": used,
        "time_meaning": earlier["time_meaning"] if reread and used == before else meaning,
        "missing_codes": dict(Counter(earlier.get("missing_codes")) + Counter(counts)),
        "repeated_rows": earlier.get("repeated_rows", 0) + len(table) - len(visits),
        "text_columns": [name for name, column in others.items() if column.dtype == "str"],
    }
    return visits


def tidy(
    raw: pd.DataFrame,
    sep: str | None,
    id_name: str,
    options: Options,
    reread: bool,
    known_text: Sequence[str],
) -> tuple[pd.DataFrame, dict[str, int]]:
    """Typed columns without empty rows. Missing codes do not apply to columns that we made."""
    missing = options.get("missing")
    if reread and missing:
        names = [name for name in raw.columns if name not in ("TIME", *ANCHOR_COLUMNS)]
        missing = {name: codes_for(missing, name) for name in names}
    columns, counts = type_columns(
        raw, sep, [id_name, "ID"], missing, options.get("decimal"), known_text
    )
    kept, labels = filled_rows(columns), row_labels(raw)
    table = pd.DataFrame({name: column.array for name, column in columns.items()}, copy=False)
    if not kept.all():
        table, labels = table[kept], labels[kept]
    return remember_labels(table, labels), counts


def visit_times(
    table: pd.DataFrame, name: str, options: Options, blanked: dict[str, int]
) -> np.ndarray:
    """The time of each row as written: numbers or dates."""
    labels = row_labels(table)
    times = parse_times(table[name], name, labels, options.get("date_format"))
    if (empty := pd.isna(times)).any():
        hint = " If a code in missing= is a real time, give the codes by column, as a dict."
        raise InputError(
            f"Column {name!r} has no time on {name_rows(labels, np.flatnonzero(empty))}. Every "
            f"visit needs one: fill it in or delete the row.{hint if name in blanked else ''}"
        )
    return anchors.in_unit(times, table[name], options)


def other_columns(table: pd.DataFrame, id_name: str, time_name: str) -> dict[str, Any]:
    """The remaining columns. One that is called `ID` or `TIME` makes way as `ID_original`."""
    columns = {}
    for name, column in table.items():
        if name in (id_name, time_name):
            continue
        if name in ("ID", "TIME"):
            while name in table.columns:
                name += "_original"
        columns[name] = column.array
    return columns


def in_order(
    visits: pd.DataFrame, subjects: np.ndarray, times: np.ndarray, labels: pd.Index
) -> pd.DataFrame:
    """The rows by subject and time, with exact repeats counted once."""
    step = np.diff(subjects)
    if ((step > 0) | ((step == 0) & (times[1:] > times[:-1]))).all():
        return remember_labels(visits, labels)
    order = np.lexsort((times, subjects))
    again = (np.diff(subjects[order]) == 0) & (times[order][1:] == times[order][:-1])
    if again.any():
        check_repeats(visits, order[:-1][again], order[1:][again], times, labels)
        order = order[np.append(True, ~again)]
    return remember_labels(visits.take(order).reset_index(drop=True), labels[order])


def check_repeats(
    visits: pd.DataFrame, first: np.ndarray, second: np.ndarray, times: np.ndarray, labels: pd.Index
) -> None:
    """Refuse pairs of rows of one subject and time that differ in any column."""
    for name, column in visits.items():
        codes = pd.factorize(column)[0]
        differs = codes[first] != codes[second]
        if differs.any():
            pair = np.array([first[differs][0], second[differs][0]])
            time = times[pair[0]]
            when = np.datetime_as_string(time, "auto") if is_dated(times) else f"{time:.10g}"
            raise InputError(
                f"Subject {visits['ID'].iloc[pair[0]]!r} has two different rows at time {when} "
                f"({name_rows(labels, pair)}): {name!r} is {column.iloc[pair[0]]} and "
                f"{column.iloc[pair[1]]}. Merge them into one row, or correct the time."
            )
