"""The table of visits that every model reads: one row a visit, with `ID` and `TIME`.

A read is one pass: open, find the header, select, reshape, type, anchor, and merge rows.
"""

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
from pmprog.data.dates import SERIAL, is_dated
from pmprog.data.formats import Source
from pmprog.data.ids import check_ids, fill_ids
from pmprog.data.names import count_names, find_column, fold
from pmprog.data.options import OptionError, Reading
from pmprog.data.places import remember_labels, row_labels, take_rows
from pmprog.data.selection import Selection, select
from pmprog.data.tables import typed
from pmprog.data.times import read_times, reading_of, time_column
from pmprog.errors import InputError

__all__ = ["ANCHOR_COLUMNS", "read_like", "read_times", "read_visits", "time_column"]

MISSING_COVARIATES = ("error", "drop", "model")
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
    time_label: str | None = None,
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
        time_label: What plots and reports call the time, such as `"Months since diagnosis"`.
        missing_covariates: `"drop"` leaves out and counts subjects with no age or origin.
            Those cannot be modelled, so `"model"` refuses them as `"error"` does.
        columns: The other columns to read. By default, all.

    Returns:
        `ID` as text, `TIME` as floats and the other columns, sorted by `ID` and `TIME`.
        `attrs["pmprog"]` describes the read. Reading the result again changes nothing.
    """
    if missing_covariates not in MISSING_COVARIATES:
        raise InputError(
            f"missing_covariates= is 'error' or 'drop' or 'model', not {missing_covariates!r}."
        )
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
    only: Sequence[str] | None = None,
) -> pd.DataFrame:
    """The work of `read_visits` and, with `saved` options, of `read_like`."""
    earlier = source.attrs.get("pmprog", {}) if isinstance(source, pd.DataFrame) else {}
    before = reading_of(source) if earlier else None
    if saved and before and before.date_format:  # it is this table's own, for its other dates too
        reading = replace(reading, date_format=before.date_format)
    chosen = select(source, reading, used, before, saved, subjects, only)
    counts = Counter[str](earlier.get("rows"), repeated_rows=earlier.get("repeated_rows", 0))
    counts["repeated_measurements"] = 0
    notes: dict[str, Any] = {"missing_codes": Counter(earlier.get("missing_codes"))}
    notes |= {key: earlier[key] for key in ("untimed_values", "untimed_traits") if key in earlier}

    reread = chosen.time == "TIME" and bool(before or count_names(chosen.names, ANCHOR_COLUMNS))
    table, unread = tidy(chosen, reread, earlier.get("text_columns", ()), notes["missing_codes"])
    if reading.birth_date and not reading.date_format and has_serial_dates(table, chosen):
        reading = replace(reading, date_format=SERIAL)
    table, times, kept = visit_rows(table, chosen, reading, counts, notes)

    anchor = None
    if is_dated(times) or not on_axis(table, chosen.time, reading, before, saved):
        anchor, at_visit = anchors.make_anchor(table, table[chosen.id], times, reading)
        reading = replace(reading, age_at_visit=at_visit)
    visits = with_standard_names(table, chosen, times, anchor)
    visits = with_start(take_rows(visits, kept), str(reading.start_column), drop, counts)
    if tall := chosen.layout.tall:
        test = visits.pop(find_column(visits, tall[0]))
        for name in layouts.columns_of_tests(visits, test) if used is None else ():
            unread.append(visits.pop(name).name)
    visits = repeats.one_row_a_visit(visits, chosen, used, counts, warn=not (saved or before))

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
        table, tests = layouts.from_tall(table, reading.tall, chosen.tests)
        unread += [name for name in tests if name not in table]
        if isinstance(missing, dict):  # the codes of the column of values hold for every test
            shared = codes_for(missing, reading.tall[1])
            missing = missing | {name: codes_for(missing, name) + shared for name in tests}
    for name in missing if isinstance(missing, dict) and chosen.strict else ():
        find_column([*{*table, *unread, *chosen.table.names, *chosen.traits}], name)
    if reread and missing:  # codes do not apply to the columns that an earlier read made
        missing = {
            x: replace(reading, missing=missing).codes(x)
            for x in table
            if x not in ("TIME", *ANCHOR_COLUMNS)
        }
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
) -> tuple[pd.DataFrame, np.ndarray, np.ndarray]:
    """The visits with their subjects' traits, their times as written, and which `where=` keeps.

    A kept subject's other visits stay for now, since the first of them may set the start of time.
    """
    times, labels = anchors.written_times(table, chosen.time, reading), row_labels(table)
    ids = table[chosen.id] = fill_ids(table[chosen.id], times, chosen.id, labels)
    if second := chosen.subjects:
        key = find_column(second.names, reading.id)
        traits, blanked = typed(second.read([key, *chosen.traits]), second.sep, [key], reading)
        table[chosen.traits], unseen = layouts.joined(ids, traits, key, chosen.strict)
        counts["subjects_without_visits"] += unseen
        notes["missing_codes"].update(blanked)
    kept, untimed = layouts.chosen_rows(table, where := chosen.layout.where or {}), pd.isna(times)
    if where:
        # A row with only the subject's traits has none of these columns filled.
        blank = table[[find_column(table, name) for name in where]].isna().all(axis=1)
        kept |= untimed & blank.to_numpy()
        counts["rows_not_chosen"] += int((~kept).sum())
        stay = kept | (~untimed & ids.isin(ids[kept & ~untimed]).to_numpy())
        table, ids = take_rows(table, stay), ids[stay]
        times, kept, untimed = times[stay], kept[stay], untimed[stay]
    if untimed.any():
        others = table.drop(columns=[chosen.id, *chosen.time_parts])
        coded = chosen.time in notes["missing_codes"] and isinstance(reading.missing, list)
        notes["untimed_values"], traits = repeats.untimed_values(
            remember_labels(others, row_labels(table)), ids, untimed, chosen.time, coded
        )
        notes["untimed_traits"], table[list(traits)] = list(traits), traits
        counts["rows_without_time"] += int(untimed.sum())
        counts["subjects_without_visits"] += ids.nunique() - ids[~untimed].nunique()
    return take_rows(table, ~untimed), times[~untimed], kept[~untimed]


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


def with_standard_names(
    table: pd.DataFrame, chosen: Selection, times: np.ndarray, anchor: anchors.Anchor | None
) -> pd.DataFrame:
    """`ID`, `TIME`, the other columns and the anchor. Another `ID` becomes `ID_original`."""
    columns = {"ID": table[chosen.id], "TIME": anchor.place(times) if anchor else times}
    replaced = [chosen.id, *chosen.time_parts, *(ANCHOR_COLUMNS if anchor else ())]
    for name, column in table.drop(columns=replaced, errors="ignore").items():
        while name in columns:
            name += "_original"
        columns[name] = column
    columns |= {anchor.name: anchor.values} if anchor else {}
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
