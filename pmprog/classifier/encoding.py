"""Turn a user's table of predictors into a matrix of numbers, the same way every time."""

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import check_array

from pmprog.data.cells import as_text, cell_text, to_floats
from pmprog.data.codes import far_codes, suspected_codes, warn_of_near_codes
from pmprog.data.levels import as_levels, declared_levels
from pmprog.data.names import fold, listed
from pmprog.data.options import OptionError
from pmprog.data.outcomes import rounded_range
from pmprog.data.places import name_rows, refuse_cells
from pmprog.errors import InputError

_FEW_CODES = 5
_MANY_LEVELS = 20
_SUBJECT_NAME = re.compile(
    r"(r|pt|nacc|u?subj|(subject|patient|participant|record)[ _.]?)?id|patno"
)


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


def refuse(column: pd.Series, wrong: Any, advice: str) -> None:
    refuse_cells(column, np.asarray(wrong), str(column.name), column.index, advice)


def is_empty(column: pd.Series) -> np.ndarray:
    blank = column.dtype.kind == "O" and column.astype(str).str.strip() == ""
    return (column.isna() | blank).to_numpy()


def refuse_empty(column: pd.Series) -> None:
    if (empty := is_empty(column)).any():
        rows = name_rows(column.index, np.flatnonzero(empty))
        raise OptionError(
            f"Column {column.name!r} is empty (NaN) on {rows}. Fill it in; a fit can instead "
            "leave such rows out with missing_covariates='drop'.",
            "missing_covariates",
        )


def repeated_subjects(X: Any, subject: str = "ID") -> str | None:
    """What is wrong, if a column or index that names subjects has one of them on several rows."""
    if not isinstance(X, pd.DataFrame):
        return None
    for name, ids in [*X.items(), *X.index.to_frame().items()]:
        is_id = fold(name) == fold(subject) or _SUBJECT_NAME.fullmatch(fold(name))
        if is_id and ids.nunique() < ids.count():
            return (
                f"Column {name!r} repeats: {ids.count():,} rows are {ids.nunique():,} subjects. "
                "Rows are taken as independent cases, so the intervals would be too narrow."
            )
    return None


def complete_rows(X: Any, labels: pd.Series) -> tuple[Any, pd.Series]:
    """The rows of `X` and their labels, less those with an empty cell."""
    table = as_table(X)
    kept = ~np.any([is_empty(labels), *(is_empty(column) for _, column in table.items())], axis=0)
    return table[kept] if isinstance(X, pd.DataFrame) else table[kept].to_numpy(), labels[kept]


def _numbers_if_possible(column: pd.Series) -> pd.Series:
    numbers = pd.to_numeric(column, errors="coerce")
    return numbers if numbers.notna().all() else column


def as_table(X: Any) -> pd.DataFrame:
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


def _levels(column: pd.Series) -> list[str] | None:
    """The categories that occur, reference first; None for a column of numbers."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return declared_levels(column.cat.remove_unused_categories())
    if pd.api.types.infer_dtype(column) != "string":
        return None
    levels = sorted(as_levels(column).unique())
    numbers = pd.Series(to_floats(as_text(column)))
    mostly_numbers = numbers.notna().mean() > 0.5
    # A few codes such as 1, 2 and 3+ are categories. Measurements with a stray word are not.
    measured = (numbers % 1 > 0).any() or numbers.nunique() > _FEW_CODES
    if mostly_numbers and (measured or column.str.startswith("#").any()):
        refuse(column, numbers.isna(), "That is text in a column of numbers.")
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
        refuse(
            column,
            text & np.isnan(to_floats(as_text(column))),
            "That is text in a column of numbers.",
        )
    with as_input_error(f"Column {column.name!r} cannot be read as numbers"):
        values = column.to_numpy(float)
    refuse(column, ~np.isfinite(values), "That is not a finite number.")
    return values


def _indicators(column: pd.Series, levels: list[str]) -> np.ndarray:
    codes = pd.Index(levels).get_indexer(as_levels(column, levels))
    refuse(
        column,
        codes < 0,
        f"That category was not seen in training: {listed([*map(repr, levels)])}.",
    )
    return codes[:, None] == np.arange(1, len(levels))


def _refuse_codes(table: pd.DataFrame, coded: dict[str, np.ndarray]) -> None:
    """Name every value that is `coded`, in all columns at once."""
    found, codes = [], dict[str, list[str]]()
    for name, wrong in coded.items():
        for value in table[name][wrong].unique():
            rows = name_rows(table.index, np.flatnonzero(table[name] == value))
            found.append(f"{name!r} has {cell_text(value)} on {rows}")
            codes.setdefault(name, []).append(cell_text(value))
    if found:
        flags = " ".join(f"--missing '{name}={','.join(values)}'" for name, values in codes.items())
        raise InputError(
            f"Column {'; '.join(found)}. Each looks like a code for a missing value. If it is one, "
            f"empty those cells ({flags}) and fit with missing_covariates='drop'; if it is real, "
            "rescale the column or make it a category."
        )


@dataclass(frozen=True)
class Encoding:
    """What was learnt of the training table's columns.

    Attributes:
        columns: For each name, its categories with the reference first, or None for numbers.
        named: Whether the names are the user's own, by which later tables are matched.
        ranges: The range of each column of numbers, rounded outwards.
    """

    columns: dict[str, list[str] | None]
    named: bool
    ranges: dict[str, tuple[float, float]] = field(default_factory=dict)

    @classmethod
    def learn(cls, X: Any) -> Encoding:
        table = as_table(X)
        if table.empty:
            raise InputError(f"X needs at least one row and one column; got shape {table.shape}.")
        columns = {name: _levels(_column(table, name)) for name in table.columns}
        numbers = {name: _numbers(table[name]) for name in columns if columns[name] is None}
        _refuse_codes(table, {name: suspected_codes(values) for name, values in numbers.items()})
        for name, values in numbers.items():
            warn_of_near_codes(name, values)
        ranges = {name: rounded_range(values) for name, values in numbers.items()}
        encoding = cls(columns, isinstance(X, pd.DataFrame), ranges)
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
        table = as_table(X)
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
        parts = {
            name: _numbers(column) if levels is None else _indicators(column, levels)
            for name, levels in self.columns.items()
            for column in [_column(table, name)]
        }
        _refuse_codes(table, {name: far_codes(parts[name], *x) for name, x in self.ranges.items()})
        return np.column_stack(list(parts.values())).astype(float, copy=False)
