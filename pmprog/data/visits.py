"""The table of visits that every model reads: one row a visit, with `ID` and `TIME`."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from pmprog.data import anchors
from pmprog.data.anchors import ANCHOR_COLUMNS
from pmprog.data.codes import Missing, plain_codes
from pmprog.data.dates import is_dated, parse_times
from pmprog.data.ids import fill_ids, number_subjects
from pmprog.data.names import find_column, fold, has_column
from pmprog.data.places import name_rows, remember_labels, row_labels
from pmprog.data.tables import Source, filled_rows, load, type_columns
from pmprog.data.times import read_times, time_column
from pmprog.errors import InputError

__all__ = ["ANCHOR_COLUMNS", "read_like", "read_times", "read_visits", "time_column"]

type Options = Mapping[str, Any]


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
        repeats counted once. `attrs["pmprog"]` holds `options`, `time_meaning`, `missing_codes`
        and `repeated_rows`. Reading the result again changes nothing.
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
    """
    return read(source, {"id": "ID", "time": "TIME", **options}, saved=True)


def read(source: Source, options: Options, *, saved: bool) -> pd.DataFrame:
    """The work of `read_visits` and, with `saved` options, of `read_like`."""
    anchors.check_anchor_options(options)
    earlier = source.attrs.get("pmprog", {}) if isinstance(source, pd.DataFrame) else {}
    before = earlier.get("options", {})
    names = [options["id"], options["time"], *(["ID", "TIME"] if saved else [])]
    raw, sep = load(source, names, options.get("encoding"), options.get("sheet"))
    id_name = key_column(raw, "ID", options["id"], before.get("id"), saved)
    time_name = key_column(raw, "TIME", options["time"], before.get("time"), saved)
    if id_name == time_name:
        raise InputError(f"id= and time= both name the column {id_name!r}.")
    if isinstance(options.get("missing"), dict) and not (saved or before):
        for name in options["missing"]:
            find_column(raw, name)

    ready = time_name == "TIME" and (bool(before) or any(n in raw.columns for n in ANCHOR_COLUMNS))
    own = [name for name in ("TIME", *ANCHOR_COLUMNS) if ready and name in raw.columns]
    table, counts = tidy(raw, sep, id_name, own, options)
    times = visit_times(table, time_name, options)
    ids = fill_ids(table[id_name], times, id_name, row_labels(table))
    subjects = number_subjects(ids)

    anchor = None
    if is_dated(times) or not on_axis(raw, time_name, options, before, saved):
        anchor = anchors.make_anchor(table, ids, times, options)
    columns = {"ID": ids.array, "TIME": anchor.place(times) if anchor else times}
    columns |= other_columns(table, id_name, time_name)
    if anchor:
        columns = {n: c for n, c in columns.items() if n not in ANCHOR_COLUMNS}
        columns[anchor.name] = anchor.values
    visits = in_order(pd.DataFrame(columns, copy=True), subjects, times, row_labels(table))

    if ready and before and not anchor:
        options, meaning = merged(before, options), earlier["time_meaning"]
    else:
        options = {**before, **options, **original_names(before, id_name, time_name)}
        meaning = anchors.time_meaning(anchor or anchors.stored_anchor(visits), time_name, options)
    visits.attrs["pmprog"] = {
        "options": options,
        "time_meaning": meaning,
        "missing_codes": dict(Counter(earlier.get("missing_codes")) + Counter(counts)),
        "repeated_rows": earlier.get("repeated_rows", 0) + len(table) - len(visits),
    }
    return visits


def key_column(
    table: pd.DataFrame, standard: str, name: str, before: str | None, saved: bool
) -> str:
    """The column of IDs or times: `name`, unless an earlier read gave it the standard name."""
    if has_column(table, standard):
        renamed = before is not None and fold(before) == fold(name)
        if (renamed or saved) and not has_column(table, name):
            return find_column(table, standard)
    if not has_column(table, name):
        try:
            find_column(table, name)
        except InputError as error:
            what = "names the subject" if standard == "ID" else "holds the time of the visit"
            hint = f"Pass {standard.lower()}= (--{standard.lower()}) with the column that {what}."
            raise InputError(f"{error} {hint}" if not saved else str(error)) from None
    return find_column(table, name)


def on_axis(table: pd.DataFrame, name: str, options: Options, before: Options, saved: bool) -> bool:
    """Whether a numeric time column is on the axis that the options ask for already."""
    if fold(name) != "time":
        return False
    if anchors.asks_for_anchor(before) or any(n in table.columns for n in ANCHOR_COLUMNS):
        asked, done = ([o.get(k) for k in anchors.ANCHOR_OPTIONS[:3]] for o in (options, before))
        if any(asked) and any(done) and (asked[2] is None) != (done[2] is None):
            raise InputError(
                "One of these visits and the model counts time as age, and the other from the "
                "first visit. Start again from the original table."
                if saved
                else "The times in this table are anchored already. Read the original table."
            )
        if any(asked) and before and not any(done):
            raise InputError("Pass time_unit= and the anchor in one call, on the original table.")
        return True
    if not saved:
        return False
    original = fold(before.get("time", name)) == fold(options["time"])
    return not original or options.get("birth_date") is not None


def tidy(
    raw: pd.DataFrame, sep: str | None, id_name: str, own: list[str], options: Options
) -> tuple[pd.DataFrame, dict[str, int]]:
    """Typed columns without empty rows. Missing codes do not apply to columns that we made."""
    missing = options.get("missing")
    if own and isinstance(missing, list):
        missing = {name: missing for name in raw.columns if name not in own}
    columns, counts = type_columns(raw, sep, [id_name, "ID"], missing, options.get("decimal"))
    kept, labels = filled_rows(columns), row_labels(raw)
    table = pd.DataFrame({name: column.array for name, column in columns.items()}, copy=False)
    if not kept.all():
        table, labels = table[kept], labels[kept]
    return remember_labels(table, labels), counts


def visit_times(table: pd.DataFrame, name: str, options: Options) -> np.ndarray:
    """The time of each row as written: numbers or dates."""
    labels = row_labels(table)
    times = parse_times(table[name], name, labels, options.get("date_format"))
    if (empty := pd.isna(times)).any():
        hint = " If a missing code is a real time, give missing= by column."
        raise InputError(
            f"Column {name!r} has no time on {name_rows(labels, np.flatnonzero(empty))}. Every "
            f"visit needs one: fill it in or delete the row.{hint if options.get('missing') else ''}"
        )
    return times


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


def merged(before: Options, options: Options) -> dict[str, Any]:
    """The options of a table that is read again: the earlier ones, with any new missing codes."""
    result = {**options, **before}
    old, new = before.get("missing"), options.get("missing")
    if isinstance(old, list) and isinstance(new, list):
        result["missing"] = list(dict.fromkeys(old + new))
    elif isinstance(old, dict) and isinstance(new, dict):
        result["missing"] = {
            name: list(dict.fromkeys(old.get(name, []) + new.get(name, []))) for name in old | new
        }
    return result


def original_names(before: Options, id_name: str, time_name: str) -> dict[str, str]:
    """The names that `ID` and `TIME` had before an earlier read."""
    used = {"id": id_name, "time": time_name}
    return {key: before[key] for key, name in used.items() if key in before and name == key.upper()}
