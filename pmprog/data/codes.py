"""Codes for a missing value, such as -4 or `ND`: those the user gives, and those suspected."""

import math
import warnings
from collections.abc import Iterable, Mapping, Sequence
from itertools import takewhile
from numbers import Real

import numpy as np
import pandas as pd

from pmprog.data.cells import as_text, to_floats
from pmprog.data.names import fold
from pmprog.errors import InputError

type Code = float | str
type Missing = Code | Iterable[Code] | Mapping[str, Code | Iterable[Code]] | None

_LARGE_CODES: tuple[float, ...] = (88, 777, 888, 888.8, 999.9, 7777, 8888, 99999)
_LARGE_CODES += (*range(95, 100), *range(995, 1000), *range(9995, 10000))
USUAL_CODES = (*range(-9, 0), *_LARGE_CODES, *(-code for code in _LARGE_CODES))
DIGIT_CODES = (7, 8, 9)  # "refused", "does not apply" and "unknown", beside a short scale


def far_codes(values: np.ndarray, low: float, high: float, reach: float = math.inf) -> np.ndarray:
    """Which values are usual codes that lie far from others that run from `low` to `high`.

    Far is further than that range is wide, or than `reach`; or below 0 where nothing else is,
    unless it is the -1 next to a 0. A count from 0 has a tail, so a digit must be twice as far.
    """
    gap, width = np.maximum(low - values, values - high), high - low
    negative = (values < 0) & (low >= 0) & ~((gap == 1) & (width > 1))
    digit = (low in (0, 1) and high <= 5) & (gap > 2 * width if low == 0 else gap >= max(width, 3))
    far = (gap > min(width, reach)) | negative
    return np.isin(values, USUAL_CODES) & far | np.isin(values, DIGIT_CODES) & digit


def suspected_codes(values: np.ndarray) -> np.ndarray:
    """Which values of a training column are usual codes that lie far from all the others."""
    suspect = np.isin(values, USUAL_CODES + DIGIT_CODES)
    # A scale such as -2 to 2, or -1 to 1, runs into the negative codes without a gap.
    run = list(takewhile(lambda code: code in values, range(-1, -10, -1)))
    if len(run) > 1 or (np.mean(values == -1) >= 0.2 and np.nanmax(values) <= 1):
        suspect &= ~np.isin(values, run)
    while len(np.unique(others := values[~suspect & ~np.isnan(values)])) > 1:
        far = suspect & far_codes(values, others.min(), others.max(), 4 * others.std())
        if (far == suspect).all():
            return far
        suspect = far
    return np.zeros(len(values), bool)


def warn_of_near_codes(name: str, values: np.ndarray) -> None:
    """Mention a usual code that stands apart at an end, but too near to be refused."""
    levels = np.unique(values[~np.isnan(values)])
    if len(levels) < 3:
        return
    alone = levels[1] >= 0 and (levels[-1] > 10 or levels[1] - levels[0] > 1)
    doubts = {
        levels[0]: levels[0] in range(-9, 0) and (alone or levels[1] == -1 > levels[0] + 1),
        levels[-1]: levels[-1] == 9 and levels[-2] <= 5 and not (levels % 1).any(),
    }
    for code in filter(doubts.get, doubts):
        warnings.warn(
            f"Column {name!r} has the value {code:g}, which is taken as real. If it is a code for "
            f"a missing value, read the table with missing={{{name!r}: [{code:g}]}}.",
            stacklevel=6,
        )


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


def codes_for(codes: list[Code] | dict[str, list[Code]] | None, name: str) -> list[Code]:
    """The missing codes that apply to one column."""
    if isinstance(codes, dict):
        return [code for key in codes if fold(key) == fold(name) for code in codes[key]]
    return codes or []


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
    if isinstance(column.dtype, pd.CategoricalDtype):
        column = column.cat.remove_categories(column[coded].unique().tolist())
    return column.mask(coded), int(coded.sum())
