"""One covariate column: its levels or its spread, and the values that cannot be real."""

from collections.abc import Mapping, Sequence
from itertools import takewhile
from typing import Any

import numpy as np
import pandas as pd

from pmprog.data.cells import as_text, cell_text, to_floats
from pmprog.data.codes import USUAL_CODES, looks_coded
from pmprog.data.names import fold, tidy
from pmprog.errors import InputError

MOST_LEVELS = 50
_MARKS = ("-", "--", "\u2013", "\u2014", "?", "??")
_DIGIT_CODES = (8, 9)  # "does not apply" and "unknown", beside a count or a grade
_DIGIT_GAP = 4
_COMMON = 0.2  # the share at which -1 in a symmetric scale is taken for a value


def as_levels(column: pd.Series, seen: Sequence[str] = ()) -> pd.Series:
    """Tidy text, spelled as in `seen` whatever its letter case or leading zeros."""
    text, numbers = as_text(column), to_floats(pd.Series(seen, dtype="str"))
    known = {cell_text(x): level for x, level in zip(numbers, seen, strict=True) if np.isfinite(x)}
    known |= {fold(level): level for level in seen}
    spellings = {
        cell: cell if cell in seen else known.get(fold(cell), tidy(cell))
        for cell in text.dropna().unique()
    }
    return text.map(spellings).astype("str")


def refuse_unseen(column: pd.Series, unseen: pd.Series, seen: object) -> None:
    for subject, value in column[unseen].head(1).items():
        raise InputError(
            f"Covariate {column.name!r} is {value!r} for {subject!r}, but the fit saw only {seen}."
        )


def _refuse_codes(column: pd.Series, coded: Any) -> None:
    for subject, value in column[coded].head(1).items():
        shown, remedy = repr(value), "give that level a name"
        if not isinstance(value, str):
            shown = f"{value:g}"
            remedy = f"rescale the column or make it a category with C({column.name})"
        raise InputError(
            f"Covariate {column.name!r} is {shown} for subject {subject!r}, which looks like a "
            f"code for a missing value. If it is one, read the table with missing=[{shown}]; if "
            f"it is real, {remedy}."
        )


def _coded_digits(values: pd.Series, top: float) -> pd.Series:
    return values.isin(_DIGIT_CODES) & (values >= top + _DIGIT_GAP)


def check_new(column: pd.Series, source: Mapping[str, Any]) -> None:
    """Refuse numbers that a column with this description from `describe` cannot hold."""
    if source["kind"] == "binary":
        refuse_unseen(column, ~column.isin(source["levels"]), source["levels"])
    elif source["kind"] == "number":
        mean, reach = source["mean"], 4 * source["sd"]
        low = min(mean - reach, -1) if source.get("signed") else max(mean - reach, 0)
        coded = looks_coded(column.to_numpy(), low, mean + reach, 1)
        _refuse_codes(column, coded | _coded_digits(column, source.get("top", np.inf)))


def _real_negatives(shares: pd.Series) -> list[int]:
    """The negative codes that a centred scale, such as -2 to 2, runs into without a gap."""
    run = list(takewhile(shares.__contains__, range(-1, -10, -1)))
    joined = len(run) > 1 and (0 in shares or 1 in shares)
    centred = shares.get(-1, 0) >= _COMMON and shares.index[-1] <= -shares.index[0]
    return run if joined or centred else []


def _check_numbers(column: pd.Series, shares: pd.Series) -> dict[str, int]:
    """Refuse codes. For a short run of whole numbers, as in a count, returns its `top`."""
    plain = column[~column.isin(set(USUAL_CODES) - set(_real_negatives(shares)))]
    if plain.nunique() > 1:
        _refuse_codes(column, looks_coded(column.to_numpy(), plain.min(), plain.max(), 3))
    run = shares.index.difference(_DIGIT_CODES)
    if len(run) < 2 or run[0] not in (0, 1) or (np.diff(run) != 1).any():
        return {}
    _refuse_codes(column, _coded_digits(column, run[-1]))
    return {"top": int(run[-1])} if run[-1] + _DIGIT_GAP <= max(_DIGIT_CODES) else {}


def _check_levels(column: pd.Series, levels: Sequence[Any]) -> None:
    spellings = pd.Series(levels).astype(str).groupby(lambda i: fold(levels[i]))
    if twins := next((list(group) for _, group in spellings if len(group) > 1), None):
        raise InputError(
            f"Covariate {column.name!r} spells one level in two ways: {twins}. Use one, or if "
            "they are different levels, names that differ in more than letter case."
        )
    if len(levels) > MOST_LEVELS:
        raise InputError(f"Covariate {column.name!r} has over {MOST_LEVELS} levels.")
    if "+" not in levels:
        _refuse_codes(column, column.isin(_MARKS))


def describe(column: pd.Series, categorical: bool) -> dict[str, Any]:
    """An entry of `Covariates.sources`, from a training column with one row a subject."""
    numbers = column.dtype.kind == "f"
    shares = (column if numbers else column.astype(str)).value_counts(normalize=True).sort_index()
    if isinstance(column.dtype, pd.CategoricalDtype):
        shares = shares[[level for level in map(str, column.cat.categories) if level in shares]]
    if len(shares) == 1:
        raise InputError(f"Covariate {column.name!r} is {shares.index[0]} for every subject.")
    values = [int(x) if numbers and x.is_integer() else x for x in shares.index.tolist()]
    levels = {"levels": values, "shares": shares.tolist()}
    if categorical or not numbers:
        _check_levels(column, values)
        return {"kind": "category", **levels}
    top, mean, sd = _check_numbers(column, shares), float(column.mean()), float(column.std(ddof=0))
    if values in ([0, 1], [1, 2]):
        return {"kind": "binary", "mean": mean, **levels}
    signs = {"positive": bool(column.min() > 0), "signed": bool(column.min() < 0)}
    return {"kind": "number", "mean": mean, "sd": sd, **signs, **top}
