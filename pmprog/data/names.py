"""Finding columns by name, whatever their letter case or padding."""

import difflib
import unicodedata
from collections.abc import Iterable

import pandas as pd

from pmprog.errors import InputError

MAX_LISTED = 40


def tidy(text: str) -> str:
    """`text` with single spaces, and each accent encoded in one way."""
    return " ".join(unicodedata.normalize("NFC", text).split())


def fold(name: object) -> str:
    """The form in which two names, of columns or of levels, are compared."""
    return tidy(str(name)).casefold()


def count_names(cells: Iterable[object], names: Iterable[str]) -> int:
    """How many of `names` are among `cells`."""
    return len(set(map(fold, cells)) & set(map(fold, names)))


def has_column(table: pd.DataFrame, name: str) -> bool:
    """Whether a column has this name, ignoring case and padding."""
    return name in table.columns or count_names(table.columns, [name]) > 0


def find_column(table: pd.DataFrame, name: str) -> str:
    """The column called `name`: the exact match, or else one that differs in case or padding."""
    if name in table.columns:
        return name
    columns = table.columns.tolist()
    matches = [column for column in columns if fold(column) == fold(name)]
    if len(matches) == 1:
        return matches[0]
    if matches:
        raise InputError(f"{name!r} could be any of the columns {matches}. Give the exact name.")
    folded = {fold(column): column for column in columns}
    nearest = difflib.get_close_matches(fold(name), folded, n=1)
    hint = f" Did you mean {folded[nearest[0]]!r}?" if nearest else ""
    listed = ", ".join(map(repr, columns[:MAX_LISTED]))
    more = f" and {len(columns) - MAX_LISTED} more" if len(columns) > MAX_LISTED else ""
    raise InputError(f"There is no column {name!r}.{hint} The columns are {listed}{more}.")
