"""The user's codes for a missing value, such as -4 or `ND`."""

import math
from collections.abc import Iterable, Mapping, Sequence
from numbers import Real

import numpy as np
import pandas as pd

from pmprog.data.cells import as_text, to_floats
from pmprog.data.names import find_column, fold
from pmprog.errors import InputError

type Code = float | str
type Missing = Code | Iterable[Code] | Mapping[str, Code | Iterable[Code]] | None

_LARGE_CODES = (88, 99, 777, 888, 888.8, 997, 998, 999, 999.9, 7777, 8888, 9997, 9998, 9999, 99999)
USUAL_CODES = (*range(-9, 0), *_LARGE_CODES, *(-code for code in _LARGE_CODES))


def looks_coded(values: np.ndarray, low: float, high: float, reach: float) -> np.ndarray:
    """The usual codes among values that otherwise run from `low` to `high`, if they lie over
    `reach` such widths outside, or are negative where nothing else is."""
    far = np.maximum(low - values, values - high) > reach * (high - low)
    return np.isin(values, USUAL_CODES) & (far | ((values < 0) & (low >= 0)))


def code_list(codes: object) -> list[Code]:
    """One code or several as a list of plain numbers and text."""
    if codes is None:
        return []
    plain: list[Code] = []
    for code in codes if isinstance(codes, Iterable) and not isinstance(codes, str) else [codes]:
        if isinstance(code, str):
            plain.append(code.strip())
        elif not isinstance(code, Real):
            raise InputError(f"missing= takes numbers and text, such as [-4, 'ND'], not {code!r}.")
        elif math.isinf(code):
            plain.append(str(code))
        elif not math.isnan(code):
            plain.append(int(float(code)) if code % 1 == 0 else float(code))
    return plain


def plain_codes(missing: Missing) -> list[Code] | dict[str, list[Code]]:
    """`missing=` in a form that JSON can hold."""
    if isinstance(missing, Mapping):
        return {name: code_list(codes) for name, codes in missing.items()}
    return code_list(missing)


def check_code_columns(table: pd.DataFrame, missing: Missing) -> None:
    """Refuse codes for a column that is not there: a misspelt name would leave them in."""
    for name in missing if isinstance(missing, Mapping) else ():
        find_column(table, name)


def codes_for(codes: list[Code] | dict[str, list[Code]], name: str) -> list[Code]:
    """The missing codes that apply to one column."""
    if isinstance(codes, dict):
        return [code for key in codes if fold(key) == fold(name) for code in codes[key]]
    return codes


def code_numbers(codes: Sequence[Code]) -> list[float]:
    """The codes that are numbers, also those typed as text on a command line."""
    numbers = []
    for code in codes:
        try:
            numbers.append(float(code))
        except ValueError:
            continue
    return [number for number in numbers if not math.isnan(number)]


def blank_codes(column: pd.Series, codes: Sequence[Code]) -> tuple[pd.Series, int]:
    """The column with the codes blanked, and how many cells held one."""
    if not codes or column.dtype.kind in "bm":
        return column, 0
    numbers = code_numbers(codes)
    if column.dtype.kind in "iuf":
        kind = column.dtype.type if column.dtype.kind == "f" else float  # -9.9 in single precision
        coded = column.isin([kind(number) for number in numbers]).to_numpy(dtype=bool)
    else:
        text = as_text(column)
        coded = text.isin(map(str, codes)).to_numpy() | np.isin(to_floats(text), numbers)
    if not coded.any():
        return column, 0
    column = column.mask(coded)
    if isinstance(column.dtype, pd.CategoricalDtype):
        column = column.cat.remove_unused_categories()
    return column, int(coded.sum())
