"""Turning a column of cells into text, numbers or booleans."""

import datetime
import math
import re

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

EMPTY = ("", ".", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NAN", "NaT", "NULL", "null")
ERRORS = ("#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!")  # a spreadsheet's
TRUE = ("TRUE", "True", "true")
FALSE = ("FALSE", "False", "false")

SPACES = " \u00a0\u202f'\u2019"
PADDING = "[ \t\n\r\u00a0\u202f\u3000]"  # with \s, pandas would match cell by cell in Python
BOUND = "(?:(?:[<>]=?|[≤≥]) *)"
NUMBER = r"[+-]?(?:(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?|(?i:inf|infinity))"


def written_number(mark: str) -> str:
    """A pattern for a number or a bound such as `<0.5`, with or without thousands separators."""
    group = f"[{',' if mark == '.' else '.'}{SPACES}]"
    whole = f"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:{group}[0-9]{{3}})+)"
    digits = f"(?:{whole}(?:[{mark}][0-9]*)?|[{mark}][0-9]+)(?:[eE][+-]?[0-9]+)?"
    return f"{BOUND}?[+\u2212-]?(?:{digits}|(?i:inf|infinity))"


WRITTEN = {mark: written_number(mark) for mark in ".,"}
# Cells that may need work: a quick test that spares most text columns the rest.
UNTIDY = "|".join([f"{PADDING}.*|.*{PADDING}|.*[0-9],[0-9].*", *map(re.escape, EMPTY + ERRORS)])
NOT_WORDS = "|".join([UNTIDY, *WRITTEN.values(), *TRUE, *FALSE])


def matches(cells: pd.Series, pattern: str) -> np.ndarray:
    """Which cells match the whole pattern."""
    return cells.str.fullmatch(f"(?:{pattern})").to_numpy(dtype=bool, na_value=False)


def as_typed(column: pd.Series) -> pd.Series:
    """Single-precision numbers as the decimals that were typed: 0.1, and not 0.10000000149."""
    if column.dtype != np.float32:
        return column
    codes, values = pd.factorize(column, use_na_sentinel=False)
    return pd.Series(values.to_numpy().astype(str).astype(float)[codes], column.index)


def holds_text(column: pd.Series) -> bool:
    """Whether the column's type is text or arbitrary objects."""
    return column.dtype.kind in "OU" and not isinstance(column.dtype, pd.CategoricalDtype)


def is_fraction(value: object) -> bool:
    """Whether a cell is a number with decimals, as against text or a whole number."""
    return isinstance(value, float) and math.isfinite(value) and not value.is_integer()


def cell_text(value: object) -> str:
    """A cell as a spreadsheet shows it: 7.0 is `7`, and midnight is a plain date."""
    if isinstance(value, float | np.floating) and value.is_integer():
        return str(int(value))
    if isinstance(value, datetime.datetime):
        return str(value).removesuffix(" 00:00:00")
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)


def as_text(column: pd.Series) -> pd.Series:
    """Any column as text without padding. Missing values stay missing."""
    if column.dtype.kind in "iu" or infer_dtype(column) == "string":
        return column.astype("str").str.strip()
    if column.dtype == object:
        text = [cell_text(value) for value in column]  # map would turn long integers into floats
        return pd.Series(text, column.index, "str", column.name).str.strip().where(column.notna())
    codes, values = pd.factorize(column)
    texts = pd.array([cell_text(value).strip() for value in values], dtype="str")
    return pd.Series(texts.take(codes, allow_fill=True), index=column.index, name=column.name)


def decimal_marks(cells: pd.Series) -> str:
    """The decimal marks under which every number in a mostly numeric column can be read.

    That is both marks for `12` and for `1,234`, and neither for a column of words or for one
    that has `1.5` beside `2,5`.
    """
    point, comma = matches(cells, WRITTEN["."]), matches(cells, WRITTEN[","])
    numbers = point | comma
    if 2 * numbers.sum() < cells.count():
        return ""
    return "." * bool(point[numbers].all()) + "," * bool(comma[numbers].all())


def with_points(cells: pd.Series, mark: str) -> pd.Series:
    """The cells, with each number rewritten with a decimal point and no thousands separators."""
    extra = f"[{',' if mark == '.' else '.'}{SPACES}]"
    if mark == "." and not cells.str.contains(f"{extra}|\u2212").any():
        return cells
    plain = cells.str.replace(extra, "", regex=True).str.replace(",", ".")
    return plain.str.replace("\u2212", "-").where(matches(cells, WRITTEN[mark]), cells)


def to_floats(cells: pd.Series) -> np.ndarray:
    """The value of each text cell that is a number with a decimal point, and NaN for the rest."""
    numbers = cells.where(matches(cells, NUMBER)).astype("float64[pyarrow]")
    return numbers.to_numpy(dtype=float, na_value=np.nan, copy=True)


def narrow(cells: pd.Series) -> pd.Series:
    """Text as numbers or booleans where every cell is one, and otherwise unchanged."""
    filled = cells.notna().to_numpy()
    values = to_floats(cells)
    if not np.isnan(values[filled]).any():
        numbers = pd.Series(values, index=cells.index)
        whole = (np.abs(values) < 2**53).all() and matches(cells, "[+-]?[0-9]+").all()
        return numbers.astype("int64") if whole else numbers
    if cells[filled].isin(TRUE + FALSE).all():
        flags = cells.isin(TRUE)
        return flags if filled.all() else flags.astype("boolean").where(filled)
    return cells
