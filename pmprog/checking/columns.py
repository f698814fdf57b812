"""The columns of the training table that the model did not use, as numbers at each visit."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pmprog.data.cells import as_text
from pmprog.data.cohort import Cohort
from pmprog.data.columns import is_mostly_numeric, text_values
from pmprog.data.options import Reading
from pmprog.data.visits import read
from pmprog.errors import InputError
from pmprog.model.spec import Spec

MOST_COLUMNS = 30
_MOST_LEVELS = 10  # with more, it is a remark or a code for each visit
_FEWEST_CELLS = 10
_UNEXPLAINED = 0.005  # of the variance of a column's ranks, which leaves room for rounding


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


def _is_file(source: Any) -> bool:
    return isinstance(source, str | PathLike) and Path(source).expanduser().is_file()


def _table(source: Any, spec: Spec, names: Sequence[str]) -> pd.DataFrame | None:
    """The features and these columns. None if there is no table that can be read again, or one of
    these columns stops it from being read."""
    reading, used = Reading(**spec.reading), [*spec.names, *spec.other_columns]
    if not (isinstance(source, pd.DataFrame) or _is_file(source)):
        return None
    subjects = reading.subjects if _is_file(source) and _is_file(reading.subjects) else None
    only = [*spec.names, *names]
    try:
        return read(source, reading, used, saved=True, subjects=subjects, drop=True, only=only)
    except InputError:
        return None


def _restates(feature: np.ndarray, ranks: np.ndarray) -> bool:
    """Whether a column with these ranks only rises, or only falls, with the feature, as a logarithm
    or a cut-off does. Both are in the feature's order, and empty cells are NaN."""
    both = ~np.isnan(feature + ranks)
    feature, ranks = feature[both], ranks[both]
    if len(ranks) < _FEWEST_CELLS or not np.ptp(ranks):
        return False
    level = np.cumsum(np.diff(feature, prepend=feature[0]) > 0)
    rising = np.sort(ranks)
    foretold = (np.bincount(level, x) / np.bincount(level) for x in (rising, rising[::-1]))
    return any(np.mean((ranks - x[level]) ** 2) < _UNEXPLAINED * ranks.var() for x in foretold)


def _without_features(columns: dict[str, np.ndarray], y: np.ndarray) -> dict[str, np.ndarray]:
    """A feature under another name has its noise, so it would always follow the residuals."""
    ranks = pd.DataFrame(columns).rank()
    for feature in y.T:
        order = np.argsort(feature)
        same = [name for name in ranks if _restates(feature[order], ranks[name].to_numpy()[order])]
        ranks = ranks.drop(columns=same)
    return {label: columns[label] for label in ranks}


def unused_columns(source: Any, spec: Spec, cohort: Cohort, names: Sequence[str]) -> Unused:
    """Those among the first `MOST_COLUMNS` of `names` that `source` still has, and that do not just
    restate a feature."""
    if not names or (table := _table(source, spec, names[:MOST_COLUMNS])) is None:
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
    values = _without_features(values, cohort.y)
    return Unused(values, [name for name in names if values.keys().isdisjoint(found.get(name, ()))])
