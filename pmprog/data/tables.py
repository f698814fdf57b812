"""One reader for every table: a file or a DataFrame in, tidy typed columns out."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from pmprog.data import cells
from pmprog.data.codes import Missing, blank_codes, check_code_columns, codes_for, plain_codes
from pmprog.data.formats import open_table
from pmprog.data.names import count_names, find_column, fold
from pmprog.data.places import name_rows, remember_labels, row_labels
from pmprog.errors import InputError

__all__ = ["Source", "find_column", "read_table"]

type Source = str | os.PathLike[str] | pd.DataFrame

INDEX_NAME = re.compile(r"|Unnamed: 0(\.\d+)?|\.\.\.1")  # as pandas and readr name a nameless one


def read_table(
    source: Source,
    *,
    required: Sequence[str] = (),
    text: Sequence[str] = (),
    missing: Missing = (),
    encoding: str | None = None,
    sheet: str | int | None = None,
    decimal: str | None = None,
) -> pd.DataFrame:
    """Read a file or a DataFrame, with numbers as numbers and empty cells as NaN.

    Args:
        source: A DataFrame, which is left unchanged, or the path of a delimited text, Excel,
            Parquet, Stata, SPSS or SAS file.
        required: Columns that must be there. The header is the first row that holds them. They
            keep the table's spelling, which `find_column` returns.
        text: Columns that stay text, in which `007` and `NA` are names.
        missing: Codes to blank in every other column, or a dict of codes by column. The counts
            are in `attrs["pmprog"]["missing_codes"]`.
        encoding: For text that is not UTF-8, UTF-16 or Windows-1252.
        sheet: The name or position of a sheet, where several hold such a table.
        decimal: `"."` or `","`, where the table does not settle what `1,234` means.
    """
    table, sep = load(source, required, encoding, sheet)
    for name in required:
        find_column(table, name)
    check_code_columns(table, missing)
    columns, counts = type_columns(table, sep, text, missing, decimal)
    labels, kept = row_labels(table), filled_rows(columns)
    result = pd.DataFrame(columns, copy=False)[kept]
    if not isinstance(source, pd.DataFrame):
        result = result.reset_index(drop=True)
    result.attrs["pmprog"] = {"missing_codes": counts}
    return remember_labels(result, labels[kept])


def load(
    source: Source, names: Sequence[str], encoding: str | None, sheet: str | int | None
) -> tuple[pd.DataFrame, str | None]:
    """The source with tidy column names and its cells as they are, and a text file's separator."""
    if isinstance(source, pd.DataFrame):
        table, sep, labels = pd.DataFrame(source), None, row_labels(source)
        for position, level in enumerate(source.index.names):
            if count_names([level], names) and not count_names(source.columns, [level]):
                table[level] = source.index.get_level_values(position)
    elif isinstance(source, str | os.PathLike):
        table, sep = open_table(Path(source).expanduser(), names, encoding, sheet)
        labels = table.index
    else:
        raise InputError(f"Expected a path or a pandas DataFrame, not {type(source).__name__}.")
    return remember_labels(tidy_names(table), labels), sep


def tidy_names(table: pd.DataFrame) -> pd.DataFrame:
    """Strip the names, drop an index column, and refuse two columns with one name."""
    given = table.columns.tolist()
    names = [str(name).strip() for name in given]
    if names != given:
        table = table.set_axis(names, axis=1)
    unwanted = [
        bool(INDEX_NAME.fullmatch(name))
        or (name.startswith("Unnamed: ") and table.iloc[:, position].isna().all())
        for position, name in enumerate(names)
    ]
    if any(unwanted):
        table = table.loc[:, ~np.array(unwanted)]
    if not table.columns.is_unique:
        name, count = Counter(table.columns).most_common(1)[0]
        raise InputError(f"{count} columns are named {name!r}. Rename or delete all but one.")
    return table


def type_columns(
    table: pd.DataFrame,
    sep: str | None,
    text: Sequence[str],
    missing: Missing,
    decimal: str | None,
    known_text: Sequence[str] = (),
) -> tuple[dict[str, pd.Series], dict[str, int]]:
    """Each column in its own type, and how many missing codes were blanked in it.

    `known_text` columns were text in a larger table, and stay so if only numbers are left.
    """
    if decimal not in (None, ".", ","):
        raise InputError(f"decimal= is '.' or ',', not {decimal!r}.")
    as_text, codes = set(map(fold, text)), plain_codes(missing)
    columns, counts, untyped = dict(table.items()), Counter[str](), {}
    for name, column in columns.items():
        if fold(name) in as_text:
            column = cells.as_text(column)
            blank = column.array == ""
            columns[name] = column.mask(blank) if blank.any() else column
            continue
        column, counts[name] = blank_codes(cells.as_typed(column), codes_for(codes, name))
        columns[name] = column
        work = cells.UNTIDY if name in known_text else cells.NOT_WORDS
        if cells.holds_text(column) and (
            counts[name] or column.dtype != "str" or cells.matches(column, work).any()
        ):
            column = cells.as_text(column)
            untyped[name] = column.mask(column.isin(cells.EMPTY))
    pointed = [name for name in untyped if cells.holds_fractions(table[name])]
    for name, column in settle_decimals(untyped, pointed, sep, decimal, row_labels(table)).items():
        column, count = blank_codes(column, codes_for(codes, name))  # such as -9,9
        counts[name] += count
        columns[name] = column if name in known_text and not counts[name] else cells.narrow(column)
    return columns, dict(+counts)


def settle_decimals(
    columns: dict[str, pd.Series],
    pointed: Sequence[str],
    sep: str | None,
    decimal: str | None,
    labels: pd.Index,
) -> dict[str, pd.Series]:
    """Rewrite the numbers in text columns with decimal points.

    Most columns show their own mark. One with only the likes of `1,234` is read as decimals if
    the rest of the table uses that mark, and as thousands only on the user's word. The points of
    the `pointed` columns are decimal, since those cells came as numbers.
    """
    marks = {name: cells.decimal_marks(column) for name, column in columns.items()}
    shown = {mark for mark in marks.values() if len(mark) == 1}
    if sep in (None, ",") or not (shown or decimal or sep == ";"):
        shown.add(".")
    settled = {}
    for name, column in columns.items():
        mark = marks[name]
        if len(mark) == 2 and name in pointed:
            mark = "."
        elif len(mark) == 2:
            used = {
                m for m in mark if cells.matches(column, f"[^a-zA-Z]*[0-9][{m}][0-9]{{3}}").any()
            }
            if not used or (used == shown and len(used) == 1):
                mark = min(used, default=".")
            else:
                mark = decimal or ambiguous_number(column, name, labels)
        settled[name] = cells.with_points(column, mark) if mark else column
    return settled


def ambiguous_number(column: pd.Series, name: str, labels: pd.Index) -> str:
    """Refuse a column whose mark could separate decimals or thousands."""
    position = int(np.argmax(cells.matches(column, "[^a-zA-Z]*[0-9][.,][0-9]{3}")))
    raise InputError(
        f"Column {name!r} has {column.iloc[position]!r} on {name_rows(labels, position)}, where "
        "the mark could separate decimals or thousands. Pass decimal='.' or decimal=',' to say "
        "which is the decimal mark."
    )


def filled_rows(columns: dict[str, pd.Series]) -> np.ndarray:
    """Which rows hold anything. A table with no such row is refused."""
    filled = np.array(False)
    for column in columns.values():
        filled = filled | ~np.asarray(column.array.isna())
        if filled.all():
            break
    if not filled.any():
        raise InputError("The table has no rows of data.")
    return filled
