"""Columns of numbers or labels that the model reads at each visit, such as a dose or a scanner."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from pmprog.data.columns import describe_row, is_mostly_numeric, numeric_column, refuse_untimed
from pmprog.data.levels import as_levels, declared_levels
from pmprog.data.names import find_column
from pmprog.errors import InputError


def labels_of(visits: pd.DataFrame, name: str) -> tuple[str, ...]:
    """The labels that a training column holds, in order. One of numbers has none."""
    column = visits[find_column(visits, name)]
    if is_mostly_numeric(column) or column.isna().all():
        return ()
    seen = sorted(as_levels(column).dropna().unique())
    if isinstance(column.dtype, pd.CategoricalDtype):
        return tuple(label for label in declared_levels(column) if label in seen)
    return tuple(seen)


def read_column(
    visits: pd.DataFrame, name: str, labels: Sequence[str], needed: Any, role: str
) -> np.ndarray:
    """Numbers, or positions among `labels`. It may be empty only on rows that are not `needed`."""
    refuse_untimed(visits, name)
    values = numeric_column(visits, name, levels=labels)
    if (empty := np.isnan(values) & needed).any():
        raise InputError(
            f"{role} {name!r} is empty for {describe_row(visits, int(empty.argmax()))} "
            f"({empty.sum():,} in all). Fill it in, or leave out the row."
        )
    return values


def as_written(values: np.ndarray, labels: Sequence[str]) -> np.ndarray:
    """The inverse of `read_column`, for a full column."""
    return np.array(labels, object)[values.astype(int)] if labels else values


def nearest(values: np.ndarray, allowed: Sequence[float]) -> np.ndarray:
    """Each value moved to the nearest of those `allowed`, if there are any."""
    if not allowed:
        return values
    return np.array(allowed, float)[np.abs(values[:, None] - allowed).argmin(1)]
