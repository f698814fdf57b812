"""Giving each column of a table its type: numbers as numbers, and empty cells as NaN."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from pmprog.data import cells
from pmprog.data.codes import blank_codes
from pmprog.data.formats import Source, Table
from pmprog.data.names import find_column, fold
from pmprog.data.options import OptionError, Reading
from pmprog.data.places import name_rows, remember_labels, row_labels, take_rows
from pmprog.errors import InputError


def read_table(
    source: Source, *, required: Sequence[str] = (), text: Sequence[str] = (), **options: Any
) -> pd.DataFrame:
    """Read any table. The header is the first row that holds the `required` columns.

    The columns of `text` stay text. `options` are those of `read_visits` that concern a file.
    """
    reading = Reading(**options)
    table = Table(source, required, reading)
    for name in [*required, *(reading.missing if isinstance(reading.missing, dict) else ())]:
        find_column(table.names, name)
    return typed(table.read(table.names), table.sep, text, reading)[0]


def typed(
    table: pd.DataFrame,
    sep: str | None,
    text: Sequence[str],
    reading: Reading,
    known_text: Sequence[str] = (),
) -> tuple[pd.DataFrame, Counter[str]]:
    """The filled rows with each column in its type, and how many codes were blanked in each.

    `known_text` columns were text in a larger table, and stay so if only numbers are left.
    """
    as_text, labels = set(map(fold, text)), row_labels(table)
    columns, counts, untyped = dict(table.items()), Counter[str](), {}
    for name, column in columns.items():
        if fold(name) in as_text:
            columns[name] = cells.as_text(column).replace("", None)
            continue
        column, counts[name] = blank_codes(cells.as_typed(column), reading.codes(name))
        columns[name] = column
        work = cells.UNTIDY if name in known_text else cells.NOT_WORDS
        if cells.holds_text(column) and (
            counts[name] or column.dtype != "str" or cells.matches(column, work).any()
        ):
            column = cells.as_text(column)
            counts[name] += int(column.isin(cells.ERRORS).sum())
            untyped[name] = column.mask(column.isin(cells.EMPTY + cells.ERRORS))
    objects = [name for name in untyped if table[name].dtype == object]
    pointed = [name for name in objects if any(map(cells.is_fraction, table[name]))]
    for name, column in settle_decimals(untyped, pointed, sep, reading.decimal, labels).items():
        column, count = blank_codes(column, reading.codes(name))  # such as -9,9
        counts[name] += count
        columns[name] = column if name in known_text and not counts[name] else cells.narrow(column)
    result = remember_labels(pd.DataFrame(columns, copy=False), labels)
    filled = result.notna().any(axis=1).to_numpy()
    if not filled.any():
        raise InputError("The table has no rows of data.")
    return take_rows(result, filled), +counts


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
    raise OptionError(
        f"Column {name!r} has {column.iloc[position]!r} on {name_rows(labels, position)}, where "
        "the mark could separate decimals or thousands. Pass decimal='.' or decimal=',' to say "
        "which is the decimal mark.",
        "decimal",
    )
