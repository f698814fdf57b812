"""The table of visits that every model reads: one row a visit, with `ID` and `TIME`.

A read is one pass: open, find the header, select, reshape, type, anchor, and merge rows.
"""

import warnings
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pmprog.data import anchors, layouts, repeats
from pmprog.data.anchors import ANCHOR_COLUMNS, DATE_AT_ZERO
from pmprog.data.codes import Missing, codes_for
from pmprog.data.columns import describe_row
from pmprog.data.dates import SERIAL, is_dated
from pmprog.data.formats import Source
from pmprog.data.ids import check_ids, fill_ids, number_subjects
from pmprog.data.names import count_names, find_column, fold, has_column
from pmprog.data.options import OptionError, Reading
from pmprog.data.places import remember_labels, row_labels, take_rows
from pmprog.data.selection import Selection, select
from pmprog.data.tables import typed
from pmprog.data.times import read_times, reading_of, time_column
from pmprog.errors import InputError

__all__ = ["ANCHOR_COLUMNS", "read_like", "read_times", "read_visits", "time_column"]

FILE_OPTIONS = {"date_format", "decimal", "encoding", "sheet", "tall", "wide", "subjects", "where"}


def read_visits(
    source: Source,
    id: str = "ID",
    time: str | Sequence[str] = "TIME",
    *,
    missing: Missing = (),
    baseline_age: str | None = None,
    birth_date: str | Sequence[str] | None = None,
    origin: str | Sequence[str] | None = None,
    time_unit: str | None = None,
    date_format: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    sheet: str | int | None = None,
    tall: Sequence[str] | None = None,
    wide: bool = False,
    subjects: Source | None = None,
    where: Mapping[str, Any] | None = None,
    missing_covariates: str = "error",
    columns: Sequence[str] | None = None,
) -> pd.DataFrame:
    """Read a table of visits as it was exported, and check its form.

    Args:
        source: A DataFrame, which is left unchanged, or the path of a delimited text, Excel,
            Parquet, Stata, SPSS or SAS file.
        id: The column that names the subject.
        time: The column with the time of the visit: an age, an elapsed time or a date. Or the
            columns of a date's year, month and day.
        missing: Codes for a missing value, such as `[-4, 999]`, or a dict of them by column.
        baseline_age: A column with the age at entry, or at each visit. The age at entry is added
            to elapsed time or to the years since the subject's first date.
        birth_date: A column of birth dates or years, or the columns of their parts.
        origin: `"first_visit"`, or a column with the date or time that a subject's time counts
            from, such as onset.
        time_unit: `"days"`, `"weeks"`, `"months"` or `"years"`: the unit of a numeric time, which
            is then converted to years.
        date_format: A `strptime` format such as `"%d/%m/%Y"`, where the dates do not settle it,
            or `"excel"` for a spreadsheet's numbers for dates.
        decimal: `"."` or `","`, where the table does not settle what `1,234` means.
        encoding: For text that is not UTF-8, UTF-16 or Windows-1252.
        sheet: The name or position of a sheet, where several hold visits.
        tall: For one row a test: the columns with its name and its value.
        wide: For one row a subject, with columns such as `MMSE_1` and `MMSE_2`.
        subjects: A second table with one row a subject, whose columns are added.
        where: Keeps only the rows with this value, or one of a list, in each of these columns.
        missing_covariates: `"drop"` leaves out and counts subjects with no age or origin.
        columns: The other columns to read. By default, all.

    Returns:
        `ID` as text, `TIME` as floats and the other columns, sorted by `ID` and `TIME`.
        `attrs["pmprog"]` describes the read. Reading the result again changes nothing.
    """
    if missing_covariates not in ("error", "drop"):
        raise InputError(f"missing_covariates= is 'error' or 'drop', not {missing_covariates!r}.")
    given = {key: value for key, value in locals().items() if key in Reading.__annotations__}
    is_path = not isinstance(subjects, pd.DataFrame | None)
    given["subjects"] = str(Path(str(subjects)).expanduser().resolve()) if is_path else None
    used = [columns] if isinstance(columns, str) else columns
    drop = missing_covariates == "drop"
    return read(source, Reading(**given), used, subjects=subjects, drop=drop)


def read_like(
    source: Source, options: Mapping[str, Any], used: Sequence[str] | None = None
) -> pd.DataFrame:
    """Read new visits with the options that a model's training visits were read with.

    The source has either the original columns, or `ID` and a `TIME` that is on the model's axis.
    Rows at one time are compared in the columns that the model has `used`.
    """
    try:
        return read(source, Reading(**options), used, saved=True)
    except OptionError as error:
        if not error.options or (asked := error.options[0]) not in FILE_OPTIONS:
            raise
        kept = "".join(
            f"{k}={v!r}, " for k, v in options.items() if k not in (asked, "age_at_visit")
        )
        call = f"pmprog.read_visits(table, {kept}{asked}=...)"  # a fit's methods take no options
        raise InputError(f"{error} To do so, read the table first: {call}.") from error


def read(
    source: Source,
    reading: Reading,
    used: Sequence[str] | None,
    *,
    saved: bool = False,
    subjects: Source | None = None,
    drop: bool = False,
) -> pd.DataFrame:
    """The work of `read_visits` and, with `saved` options, of `read_like`."""
    earlier = source.attrs.get("pmprog", {}) if isinstance(source, pd.DataFrame) else {}
    before = reading_of(source) if earlier else None
    if saved and before and before.date_format:  # it is this table's own, for its other dates too
        reading = replace(reading, date_format=before.date_format)
    chosen = select(source, reading, used, before, saved, subjects)
    counts = Counter[str](earlier.get("rows"), repeated_rows=earlier.get("repeated_rows", 0))
    counts["repeated_measurements"] = 0
    notes: dict[str, Any] = {"missing_codes": Counter(earlier.get("missing_codes"))}
    notes |= {key: earlier[key] for key in ("untimed_values", "untimed_traits") if key in earlier}

    reread = chosen.time == "TIME" and bool(before or count_names(chosen.names, ANCHOR_COLUMNS))
    table, unread = tidy(chosen, reread, earlier.get("text_columns", ()), notes["missing_codes"])
    if reading.birth_date and not reading.date_format and has_serial_dates(table, chosen):
        reading = replace(reading, date_format=SERIAL)
    table, times = visit_rows(table, chosen, reading, counts, notes)

    anchor = None
    if is_dated(times) or not on_axis(table, chosen.time, reading, before, saved):
        anchor, at_visit = anchors.make_anchor(table, table[chosen.id], times, reading)
        reading = replace(reading, age_at_visit=at_visit)
        table = remember_labels(
            table.drop(columns=[*ANCHOR_COLUMNS], errors="ignore"), row_labels(table)
        )
    visits = with_standard_names(table, chosen, anchor.place(times) if anchor else times)
    if anchor:
        visits[anchor.name] = anchor.values
        visits = with_start(visits, str(reading.start_column), drop, counts)
    if tall := chosen.layout.tall:
        test = visits.pop(find_column(visits, tall[0]))
        for name in layouts.columns_of_tests(visits, test) if used is None else ():
            unread.append(visits.pop(name).name)
    visits = one_row_a_visit(visits, chosen, used, counts, warn=not (saved or before))

    final = options_used(visits, chosen, reading, before, anchor is not None)
    meaning = anchors.time_meaning(final, DATE_AT_ZERO in visits)
    visits.attrs["pmprog"] = notes | {
        "options": final.to_json(),
        "time_meaning": earlier["time_meaning"] if reread and final == before else meaning,
        "missing_codes": dict(notes["missing_codes"]),
        "repeated_rows": counts.pop("repeated_rows"),
        "rows": dict(+counts),
        "text_columns": [name for name in visits.columns[2:] if visits[name].dtype == "str"],
        "unread_columns": [*earlier.get("unread_columns", ()), *unread],
    }
    return visits


def tidy(
    chosen: Selection, reread: bool, known_text: Sequence[str], blanked: Counter[str]
) -> tuple[pd.DataFrame, list[str]]:
    """The selected columns, reshaped and typed, and the names of those that are not read."""
    reading, unread = chosen.layout, list(chosen.unread)
    table, missing = chosen.table.read(chosen.names), reading.missing
    if reading.wide:
        table = layouts.from_wide(table, chosen.repeated, chosen.time)
    if reading.tall:
        tests, values = layouts.from_tall(table, reading.tall), find_column(table, reading.tall[1])
        wanted = [find_column([*tests], name) for name in chosen.tests or ()]
        if clash := set(tests) & set(table) - {values}:
            raise InputError(f"{clash.pop()!r} is both a test and a column. Rename the column.")
        if chosen.tests is not None:
            unread += [name for name in tests if name not in wanted]
            tests = {name: tests[name] for name in wanted}
        table = remember_labels(table.drop(columns=values).assign(**tests), row_labels(table))
        if isinstance(missing, dict):
            missing = missing | {
                x: codes_for(missing, x) + codes_for(missing, values) for x in tests
            }
    for name in missing if isinstance(missing, dict) and chosen.strict else ():
        find_column([*{*table, *unread, *chosen.table.names, *chosen.traits}], name)
    if reread and missing:  # codes do not apply to the columns that an earlier read made
        missing = {x: codes_for(missing, x) for x in table if x not in ("TIME", *ANCHOR_COLUMNS)}
    rounded, keys = table[chosen.id].dtype.kind == "f", [chosen.id, "ID"]
    table, counts = typed(
        table, chosen.table.sep, keys, replace(reading, missing=missing), known_text
    )
    check_ids(table[chosen.id], chosen.id, row_labels(table), rounded)
    blanked.update(counts)
    return table, unread


def has_serial_dates(table: pd.DataFrame, chosen: Selection) -> bool:
    """Whether the visits and the births, which must be dates, are a spreadsheet's day numbers."""
    names = chosen.time, str(chosen.layout.birth_date)
    if not all(name in table and table[name].dtype.kind in "iuf" for name in names):
        return False
    return anchors.are_serial_dates(table[chosen.time].to_numpy(float, na_value=np.nan))


def visit_rows(
    table: pd.DataFrame,
    chosen: Selection,
    reading: Reading,
    counts: Counter[str],
    notes: dict[str, Any],
) -> tuple[pd.DataFrame, np.ndarray]:
    """The rows that are wanted visits, with their subjects' traits, and their times as written."""
    times, labels = anchors.written_times(table, chosen.time, reading), row_labels(table)
    ids = table[chosen.id] = fill_ids(table[chosen.id], times, chosen.id, labels)
    if second := chosen.subjects:
        key = find_column(second.names, reading.id)
        traits, blanked = typed(second.read([key, *chosen.traits]), second.sep, [key], reading)
        table[chosen.traits] = layouts.joined(ids, traits, key, counts)[chosen.traits]
        notes["missing_codes"].update(blanked)
    if where := chosen.layout.where:
        kept = layouts.chosen_rows(table, where)
        # A row with only the subject's traits has none of these columns filled.
        kept |= (
            pd.isna(times)
            & table[[find_column(table, x) for x in where]].isna().all(axis=1).to_numpy()
        )
        counts["rows_not_chosen"] += int((~kept).sum())
        table, times, ids = take_rows(table, kept), times[kept], ids[kept]
    if (untimed := pd.isna(times)).any():
        others = table.drop(columns=[chosen.id, *chosen.time_parts])
        coded = chosen.time in notes["missing_codes"] and isinstance(reading.missing, list)
        notes["untimed_values"], traits = repeats.untimed_values(
            remember_labels(others, row_labels(table)), ids, untimed, chosen.time, coded
        )
        notes["untimed_traits"], table[list(traits)] = list(traits), traits
        counts["rows_without_time"] += int(untimed.sum())
        counts["subjects_without_visits"] += ids.nunique() - ids[~untimed].nunique()
    return take_rows(table, ~untimed), times[~untimed]


def on_axis(
    table: pd.DataFrame, name: str, reading: Reading, before: Reading | None, saved: bool
) -> bool:
    """Whether a numeric time column is on the axis that the options ask for already."""
    if fold(name) != "time":
        return False
    done = before and before.start
    if reading.start and done and reading.start != done:
        raise InputError(
            f"TIME in this table counts from {done} already, and cannot also count from "
            f"{reading.start}. Start again from the original table."
        )
    if done or count_names(table, ANCHOR_COLUMNS):
        return True
    is_original = fold(before.time if before else name) == fold(reading.time)
    return saved and (not is_original or reading.birth_date is not None)


def with_standard_names(table: pd.DataFrame, chosen: Selection, times: np.ndarray) -> pd.DataFrame:
    """`ID`, `TIME` and the other columns. One that has such a name becomes `ID_original`."""
    columns = {"ID": table[chosen.id], "TIME": times}
    for name, column in table.drop(columns=[chosen.id, *chosen.time_parts]).items():
        while name in columns:
            name += "_original"
        columns[name] = column
    return remember_labels(pd.DataFrame(columns, copy=True), row_labels(table))


def with_start(visits: pd.DataFrame, name: str, drop: bool, counts: Counter[str]) -> pd.DataFrame:
    """The subjects who have an age or origin. The others are refused unless `drop` is set."""
    placed = visits["TIME"].notna().to_numpy()
    if len(absent := visits["ID"][~placed].unique()) and not (drop and placed.any()):
        raise OptionError(
            f"Subject {absent[0]!r} has no value in column {name!r} ({len(absent):,} in all), so "
            "their times have no start. Fill it in, or read the table with "
            "missing_covariates='drop' to leave such subjects out.",
            "missing_covariates",
        )
    counts.update(subjects_without_start=len(absent), rows_without_start=int((~placed).sum()))
    return take_rows(visits, placed)


def one_row_a_visit(
    visits: pd.DataFrame,
    chosen: Selection,
    used: Sequence[str] | None,
    counts: Counter[str],
    warn: bool,
) -> pd.DataFrame:
    """The rows by subject and time. Those at one time are merged, unless they disagree."""
    subjects, times = number_subjects(visits["ID"]), visits["TIME"].to_numpy()
    labels, positions = row_labels(visits), visits.index
    step = np.diff(subjects)
    if not ((step > 0) | ((step == 0) & (np.diff(times) > 0))).all():
        order = np.lexsort((times, subjects))
        visits = visits.take(order)
        new = np.append(True, (np.diff(subjects[order]) != 0) | (np.diff(times[order]) != 0))
        if not new.all():
            named = [*(used or ()), *chosen.filters]
            compared = [x for x in visits.columns[2:] if used is None or has_column(named, x)]
            unmerged = remember_labels(visits, labels[order])
            visits, pairs = repeats.merge_rows(visits, new.cumsum(), compared, counts)
            if len(pairs) and (warn or used is not None) and not chosen.layout.wide:
                check_states(unmerged, pairs, chosen, named, refuse=used is not None)
        labels = labels[positions.get_indexer(visits.index)]
    return remember_labels(visits.reset_index(drop=True), labels)


def check_states(
    visits: pd.DataFrame, pairs: np.ndarray, chosen: Selection, used: list[str], refuse: bool
) -> None:
    """Say so where an unused column tells the `pairs` of rows apart: they are not repeats."""
    known = [*used, chosen.id, *chosen.time_parts, *(chosen.layout.tall or ())]
    names = Counter(chosen.table.names)
    others = [name for name in names if names[name] == 1 and not has_column(known, name)]
    rows, places = np.unique(pairs := pairs[:500], return_inverse=True)
    if not (found := others and repeats.telling_column(chosen.table.read(others, rows), places)):
        return
    name, labels = found
    message = (
        f"Column {name!r} ({', '.join(labels[:5])}) tells apart rows at one time that have "
        f"different values, as for {describe_row(visits, visits.index.get_loc(pairs[0, 1]))}. Keep "
        f"one kind with where={{{name!r}: {labels[-1]!r}}}, or model the difference with "
        f"Feature(adjust={name!r}). If they are plain repeats, list every kind in where=; if they "
        "are different tests, pass tall=."
    )
    if refuse and len(pairs) > 2:
        raise OptionError(message, "where")
    warnings.warn(f"{message} Both rows are kept.", stacklevel=5)


def options_used(
    visits: pd.DataFrame,
    chosen: Selection,
    reading: Reading,
    before: Reading | None,
    anchored: bool,
) -> Reading:
    """The options that lead from the user's original table to `visits`."""
    final = reading.after(before, visits.columns[2:].tolist()) if before else reading
    if before and chosen.id == "ID":
        final = replace(final, id=before.id)
    if before and chosen.time == "TIME":
        return replace(final, time=before.time).with_axis_of(reading if anchored else before)
    if anchored or count_names(visits, ANCHOR_COLUMNS) or not reading.start:
        return final
    return replace(final, time="TIME").with_axis_of(Reading())  # they came on the model's axis
