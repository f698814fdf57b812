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


def has_column(table: pd.DataFrame | list[str], name: str) -> bool:
    """Whether a table or a header has a column of this name, ignoring case and padding."""
    return name in table or count_names(table, [name]) > 0


def find_column(table: pd.DataFrame | list[str], name: str) -> str:
    """The column called `name`: the exact match, or else one that differs in case or padding."""
    if name in table:
        return name
    matches = [column for column in table if fold(column) == fold(name)]
    if len(matches) > 1:
        raise InputError(f"{name!r} could be any of the columns {matches}. Give the exact name.")
    if not matches:
        raise InputError(no_such_column(list(table), name))
    return matches[0]


def no_such_column(columns: list[str], name: str) -> str:
    folded = {fold(column): column for column in columns}
    nearest = difflib.get_close_matches(fold(name), folded, n=1)
    hint = f" Did you mean {folded[nearest[0]]!r}?" if nearest else ""
    return f"There is no column {name!r}.{hint} The columns are {listed([*map(repr, columns)])}."


def listed(names: list[str]) -> str:
    more = f" and {len(names) - MAX_LISTED:,} more" if len(names) > MAX_LISTED else ""
    return ", ".join(names[:MAX_LISTED]) + more


def date_parts(table: pd.DataFrame | list[str], name: str) -> list[str]:
    """The names of the columns that hold a time: `name`, or the parts of `"YEAR,MONTH,DAY"`."""
    return [name] if has_column(table, name) else name.split(",")
