"""The columns of the training table that the model did not use, as numbers at each visit."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pmprog.data.cells import as_text
from pmprog.data.cohort import Cohort
from pmprog.data.columns import is_mostly_numeric, text_values
from pmprog.data.visits import read_like
from pmprog.errors import InputError
from pmprog.model.spec import Prepared, Spec

MOST_COLUMNS = 30
_MOST_LEVELS = 10  # with more, it is a remark or a code for each visit


class Unused(NamedTuple):
    values: dict[str, np.ndarray]
    unchecked: list[str]
    """The names of the columns that gave no values."""


def _as_numbers(name: str, column: pd.Series) -> dict[str, np.ndarray]:
    """By label. A column of labels gives a 0 or 1 for each."""
    if column.dtype.kind in "biuf":
        return {repr(name): column.to_numpy(float, na_value=np.nan)}
    text = as_text(column)
    if is_mostly_numeric(column):
        return {repr(name): text_values(text, (None, None))}
    if len(levels := sorted(text.dropna().unique())) > _MOST_LEVELS:
        return {}
    # An empty cell may itself be the other level, as where only treated visits are marked.
    chosen = levels[1:] if len(levels) == 2 and text.notna().all() else levels
    return {f"{name!r} being {level!r}": (text == level).to_numpy(float) for level in chosen}


def _table(source: Any, spec: Spec, names: Sequence[str]) -> pd.DataFrame | None:
    """None if there is no table, or one of these columns stops it from being read."""
    if source is None or isinstance(source, Prepared):
        return None
    if isinstance(source, pd.DataFrame) and len(names) > MOST_COLUMNS:
        source = source.drop(columns=list(names[MOST_COLUMNS:]), errors="ignore")
    try:
        return read_like(source, spec.reading, [*spec.names, *spec.other_columns])
    except InputError:
        return None


def unused_columns(source: Any, spec: Spec, cohort: Cohort, names: Sequence[str]) -> Unused:
    """Those among the first `MOST_COLUMNS` of `names` that `source` still has."""
    if not names or (table := _table(source, spec, names)) is None:
        return Unused({}, list(names))
    table = table.drop_duplicates(["ID", "TIME"])
    keys = pd.MultiIndex.from_arrays([cohort.ids[cohort.subject], cohort.time])
    rows = pd.MultiIndex.from_frame(table[["ID", "TIME"]]).get_indexer(keys)
    found = {name: _as_numbers(name, table[name]) for name in names[:MOST_COLUMNS] if name in table}
    values = {
        label: np.where((rows >= 0) & np.isfinite(column[rows]), column[rows], np.nan)
        for columns in found.values()
        for label, column in columns.items()
    }
    return Unused(values, [name for name in names if not found.get(name)])
