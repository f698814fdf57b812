"""One covariate column: its levels or its spread, and the values that cannot be real."""

import re
from collections.abc import Mapping, Sequence
from itertools import takewhile
from typing import Any

import numpy as np
import pandas as pd

from pmprog.data.cells import NUMBER, as_text, cell_text
from pmprog.data.codes import USUAL_CODES, looks_coded
from pmprog.data.names import fold, tidy
from pmprog.errors import InputError

MOST_LEVELS = 50
_MARKS = ("-", "--", "\u2013", "\u2014", "?", "??")
_DIGIT_CODES = (7, 8, 9)  # "refused", "does not apply" and "unknown", beside a count or a grade
_COMMON = 0.2  # the share at which -1 in a symmetric scale is taken for a value


def as_levels(column: pd.Series, seen: Sequence[str] = ()) -> pd.Series:
    """Tidy text, spelled as in `seen` whatever its letter case or leading zeros."""
    text, known = as_text(column), {_same(level): level for level in seen}
    spellings = {
        cell: cell if cell in seen else known.get(_same(cell), tidy(cell))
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
            f"code for a missing value. If it is one, read the table with "
            f"missing={{{column.name!r}: [{shown}]}} (for a command, in a --config file); if it is "
            f"real, {remedy} in the fit."
        )


def check_new(column: pd.Series, source: Mapping[str, Any]) -> None:
    """Refuse numbers that a column with this description from `describe` cannot hold."""
    if source["kind"] == "binary":
        refuse_unseen(column, ~column.isin(source["levels"]), source["levels"])
    elif source["kind"] == "number":
        mean, reach = source["mean"], 4 * source["sd"]
        low = min(mean - reach, -1) if source.get("signed") else max(mean - reach, 0)
        coded = looks_coded(column.to_numpy(), low, mean + reach, 1)
        _refuse_codes(column, coded | column.isin(source.get("codes", ())))


def _real_negatives(shares: pd.Series) -> list[int]:
    """The negative codes that a centred scale, such as -2 to 2, runs into without a gap."""
    run = list(takewhile(shares.__contains__, range(-1, -10, -1)))
    joined = len(run) > 1 and (0 in shares or 1 in shares)
    centred = shares.get(-1, 0) >= _COMMON and shares.index[-1] <= -shares.index[0]
    return run if joined or centred else []


def _check_numbers(column: pd.Series, shares: pd.Series) -> list[int]:
    """Refuse codes. Returns the digits that could only be codes in a new subject too."""
    plain = column[~column.isin(set(USUAL_CODES) - set(_real_negatives(shares)))]
    if plain.nunique() > 1:
        _refuse_codes(column, looks_coded(column.to_numpy(), plain.min(), plain.max(), 3))
    run = shares.index.difference(_DIGIT_CODES)
    if len(run) < 2 or run[0] not in (0, 1) or (np.diff(run) != 1).any():
        return []
    count = run[0] == 0  # a count has a tail, where grades from 1 have a last one
    far = [code for code in _DIGIT_CODES if code >= run[-1] + 3 + count]
    _refuse_codes(column, column.isin(far))
    return [] if count and run[-1] > 3 else far


def _same(level: object) -> str:
    """The form in which levels are compared. A file's `01` or `1.10` may be read as a number."""
    text = fold(level)
    return cell_text(float(text)) if re.fullmatch(NUMBER, text) else text


def _check_levels(column: pd.Series, levels: Sequence[Any]) -> None:
    spellings = pd.Series(levels).astype(str).groupby(lambda i: _same(levels[i]))
    if twins := next((list(group) for _, group in spellings if len(group) > 1), None):
        raise InputError(
            f"Covariate {column.name!r} spells one level in two ways: {twins}. Use one, or if "
            "they are different levels, names that differ in more than letter case or zeros."
        )
    if len(levels) > MOST_LEVELS:
        raise InputError(f"Covariate {column.name!r} has over {MOST_LEVELS} levels.")
    if "+" not in levels:
        _refuse_codes(column, column.isin(_MARKS))


def describe(column: pd.Series, categorical: bool, transformed: bool) -> dict[str, Any]:
    """Aggregates of a training column that has one row a subject.

    `kind` is `category` or `binary`, with `levels` and `shares`, or else `number`. That has `mean`,
    `sd`, `positive` (every value is), `signed` (some value is negative), the share of `zeros`,
    its `codes` and, if it is transformed and not signed, `logs`: the mean and SD of the logarithms
    above zero.
    """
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
    codes = _check_numbers(column, shares)
    mean, sd = float(column.mean()), float(column.std(ddof=0))
    if values in ([0, 1], [1, 2]):
        return {"kind": "binary", "mean": mean, **levels}
    found = {"kind": "number", "mean": mean, "sd": sd, "zeros": shares.get(0, 0.0), "codes": codes}
    if transformed and values[0] >= 0:
        logs = np.log(column[column > 0].to_numpy())
        found["logs"] = [float(logs.mean()), float(logs.std())]
    return found | {"positive": values[0] > 0, "signed": values[0] < 0}


def draw(source: Mapping[str, Any], size: int, rng: np.random.Generator) -> Any:
    """Values that have the aggregates from `describe`."""
    if "levels" in source:
        values = rng.choice(source["levels"], size, p=source["shares"])
        return pd.Categorical(values, source["levels"]) if values.dtype.kind == "U" else values
    if source.get("signed", not source["positive"]):
        return rng.normal(source["mean"], source["sd"], size)
    share = 1 - source.get("zeros", 0)
    mean = source["mean"] / share
    variance = max((source["sd"] ** 2 + source["mean"] ** 2) / share - mean**2, 1e-24 * mean**2)
    if "logs" in source:
        values = rng.lognormal(source["logs"][0], source["logs"][1], size)
    else:
        values = rng.gamma(mean**2 / variance, variance / mean, size)
    return values * (rng.random(size) < share) if share < 1 else values
