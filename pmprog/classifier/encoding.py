"""Turn a user's table of predictors into a matrix of numbers, the same way every time."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import check_array

from pmprog.errors import InputError

_MANY_LEVELS = 20


class _WrongType(InputError, TypeError):
    """scikit-learn expects a TypeError for a cell that is neither text nor a number."""


@contextmanager
def as_input_error(context: str) -> Iterator[None]:
    """Report another library's refusal as bad input."""
    try:
        yield
    except (TypeError, ValueError) as error:
        kind = _WrongType if isinstance(error, TypeError) else InputError
        raise kind(f"{context}: {error}") from error


def refuse_cells(column: pd.Series, bad: Any, problem: str) -> None:
    """Raise for the first of the `bad` cells. `problem` may quote it as `{value}`."""
    if (rows := np.flatnonzero(bad)).size:
        more = f" (and {rows.size - 1} more)" if rows.size > 1 else ""
        what = problem.replace("{value}", repr(str(column.iloc[rows[0]])), 1)
        raise InputError(f"Column {column.name!r}, row {column.index[rows[0]]}{more}: {what}")


def refuse_empty(column: pd.Series) -> None:
    empty = column.isna()
    if column.dtype.kind == "O":
        empty |= column.astype(str).str.strip() == ""
    refuse_cells(column, empty, "the cell is empty (NaN). Drop such rows or fill them in.")


def _numbers_if_possible(column: pd.Series) -> pd.Series:
    numbers = pd.to_numeric(column, errors="coerce")
    return numbers if numbers.notna().all() else column


def _as_table(X: Any) -> pd.DataFrame:
    if isinstance(X, pd.DataFrame):
        return X.set_axis([str(name) for name in X.columns], axis=1)
    with as_input_error("X cannot be read as a table"):
        array = check_array(X, dtype=None, ensure_all_finite=False, ensure_min_samples=0)
    table = pd.DataFrame(array, columns=[f"x{i}" for i in range(array.shape[1])], copy=False)
    # NumPy turns a list's numbers into text when any of its cells is text.
    return table.apply(_numbers_if_possible) if array.dtype.kind == "U" else table


def _column(table: pd.DataFrame, name: str) -> pd.Series:
    column = table[name]
    if column.ndim > 1:
        raise InputError(f"X has more than one column named {name!r}. Rename or drop one.")
    refuse_empty(column)
    return column


def _label(value: Any) -> str:
    """A category's name. 1, 1.0 and "1" are one category, since files do not keep them apart."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _levels(column: pd.Series) -> list[str] | None:
    """The categories that occur, reference first; None for a column of numbers."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return [_label(x) for x in column.cat.remove_unused_categories().cat.categories]
    if pd.api.types.infer_dtype(column) != "string":
        return None
    levels = sorted(column.unique())
    numbers = pd.to_numeric(column, errors="coerce")
    mostly_numbers = numbers.notna().mean() > 0.5
    # Codes such as 1, 2 and 3+ are categories. Decimals are not, nor is a spreadsheet's error.
    if mostly_numbers and ((numbers % 1 > 0).any() or column.str.startswith("#").any()):
        refuse_cells(column, numbers.isna(), "{value} is text in a column of numbers.")
    if len(levels) > _MANY_LEVELS and (mostly_numbers or len(levels) > len(column) / 2):
        raise InputError(
            f"Column {column.name!r} is text with {len(levels)} different values in "
            f"{len(column)} rows, such as {levels[0]!r} and {levels[-1]!r}. Drop it if it is an "
            "identifier, convert it if it holds numbers, or use .astype('category') if each "
            "value should have its own weight."
        )
    return levels


def _numbers(column: pd.Series) -> np.ndarray:
    if column.dtype.kind in "mMc":
        raise InputError(f"Column {column.name!r} holds {column.dtype}. Convert it to numbers.")
    if column.dtype.kind == "O":
        text = np.array([isinstance(x, str) for x in column], bool)
        unread = text & pd.to_numeric(column.where(text).astype(object), errors="coerce").isna()
        refuse_cells(column, unread, "{value} is text in a column of numbers.")
    with as_input_error(f"Column {column.name!r} cannot be read as numbers"):
        values = column.to_numpy(float)
    refuse_cells(column, ~np.isfinite(values), "{value} is not a finite number.")
    return values


def _indicators(column: pd.Series, levels: list[str]) -> np.ndarray:
    with as_input_error(f"Column {column.name!r} cannot be read as categories"):
        codes, seen = pd.factorize(column)
    codes = pd.Index(levels).get_indexer([_label(x) for x in seen])[codes]
    known = ", ".join(map(repr, levels[:_MANY_LEVELS])) + ", ..." * (len(levels) > _MANY_LEVELS)
    refuse_cells(column, codes < 0, f"the category {{value}} was not seen in training: {known}.")
    return codes[:, None] == np.arange(1, len(levels))


@dataclass(frozen=True)
class Encoding:
    """What was learnt of the training table's columns.

    Attributes:
        columns: For each name, its categories with the reference first, or None for numbers.
        named: Whether the names are the user's own, by which later tables are matched.
    """

    columns: dict[str, list[str] | None]
    named: bool

    @classmethod
    def learn(cls, X: Any) -> "Encoding":
        table = _as_table(X)
        if table.empty:
            raise InputError(f"X needs at least one row and one column; got shape {table.shape}.")
        columns = {name: _levels(_column(table, name)) for name in table.columns}
        encoding = cls(columns, isinstance(X, pd.DataFrame))
        if not encoding.features:
            raise InputError("Every column of X holds a single category: there is no predictor.")
        return encoding

    @property
    def features(self) -> dict[str, bool]:
        """The name of each column of the matrix, and whether it marks a category."""
        features = {}
        for name, levels in self.columns.items():
            if levels is None:
                features[name] = False
            else:
                features |= {f"{name}: {level} vs {levels[0]}": True for level in levels[1:]}
        return features

    def _match(self, X: Any) -> pd.DataFrame:
        table = _as_table(X)
        if self.named and isinstance(X, pd.DataFrame):
            if missing := [name for name in self.columns if name not in table.columns]:
                raise InputError(f"X is missing columns that the model was fitted on: {missing}.")
            return table
        if table.shape[1] != len(self.columns):
            raise InputError(
                f"X has {table.shape[1]} features, but BayesianLogisticRegression is expecting "
                f"{len(self.columns)} features as input: {list(self.columns)}."
            )
        if self.named:
            order = list(self.columns)
            warnings.warn(f"X has no column names, so they are taken as {order}.", stacklevel=5)
        return table.set_axis(list(self.columns), axis=1)

    def matrix(self, X: Any) -> np.ndarray:
        """One row for each row of `X`, and one column for each of `features`."""
        table = self._match(X)
        parts = [
            _numbers(column) if levels is None else _indicators(column, levels)
            for name, levels in self.columns.items()
            for column in [_column(table, name)]
        ]
        return np.column_stack(parts).astype(float, copy=False)
