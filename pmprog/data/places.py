"""Where each row of a table came from, for error messages.

The labels ride on the DataFrame object itself and not in its index, columns or `attrs`. Tables
with the same content therefore stay equal, and nothing about a row is ever saved with a model.
A table derived from another one falls back on its own index.
"""

import numpy as np
import pandas as pd

from pmprog.data.options import OptionError

LINE = "line"
SHEET_ROW = "sheet row"
RECORD = "record"
MAX_NAMED = 5


def remember_labels(table: pd.DataFrame, labels: pd.Index) -> pd.DataFrame:
    """Note on `table` the line or index label that each row had in the user's input."""
    object.__setattr__(table, "_pmprog_labels", (table.index, labels))
    return table


def known_labels(table: pd.DataFrame) -> pd.Index | None:
    """The labels noted on `table`, unless its rows have changed since."""
    index, labels = vars(table).get("_pmprog_labels", (None, None))
    return labels if index is table.index else None


def row_labels(table: pd.DataFrame) -> pd.Index:
    """The labels noted on `table`, or else its index."""
    labels = known_labels(table)
    return table.index if labels is None else labels


def take_rows(table: pd.DataFrame, kept: np.ndarray) -> pd.DataFrame:
    """The rows where `kept` is true, with their labels."""
    return table if kept.all() else remember_labels(table[kept], row_labels(table)[kept])


def name_rows(labels: pd.Index, positions: int | np.ndarray) -> str:
    """Text such as `line 7` or `rows 3, 4, 5, 8, 9 and 12 more`."""
    chosen = np.atleast_1d(positions)
    word = labels.name if labels.name in (LINE, SHEET_ROW, RECORD) else "row"
    listed = ", ".join(map(repr, labels[chosen[:MAX_NAMED]].tolist()))
    more = f" and {len(chosen) - MAX_NAMED:,} more" if len(chosen) > MAX_NAMED else ""
    return f"{word}{'s' if len(chosen) > 1 else ''} {listed}{more}"


def refuse_cells(
    column: pd.Series, wrong: np.ndarray, name: str, labels: pd.Index, advice: str, *options: str
) -> None:
    """Raise an error that names the first wrong cell, if there is one."""
    if wrong.any():
        position = int(np.argmax(wrong))
        cell = f"'{column.iloc[position]}' on {name_rows(labels, position)}"
        raise OptionError(f"Column {name!r} has {cell}. {advice}", *options)
