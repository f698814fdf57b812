"""A column of labels or of a covariate: its levels or its spread, and what cannot be real."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from pmprog.data.cells import NUMBER, as_text, cell_text
from pmprog.data.codes import DIGIT_CODES, far_codes, suspected_codes, warn_of_near_codes
from pmprog.data.disclosure import FEWEST, shared_range, subjects_behind
from pmprog.data.names import fold, tidy
from pmprog.data.options import OptionError
from pmprog.errors import InputError

MOST_LEVELS = 50
_MARKS = ("-", "--", "\u2013", "\u2014", "?", "??")
GENOTYPE = re.compile(r"(?:([a-z])[/|]?\1 ?)+", re.IGNORECASE)


def level_key(level: object) -> str:
    """The form in which labels are compared.

    Letter case counts only in a genotype such as `Aa`. A file's `01` may be read as a number.
    """
    text = tidy(str(level))
    if re.fullmatch(NUMBER, text) and len(text) < 16:
        return cell_text(float(text))
    return text if GENOTYPE.fullmatch(text) else fold(text)


def as_levels(column: pd.Series, seen: Sequence[str] = ()) -> pd.Series:
    """Tidy text, with each label spelled as in `seen`, or else as the column most often has it."""
    text, known = as_text(column), {level_key(level): level for level in seen}
    spellings = {}
    for cell in text.value_counts().sort_index().sort_values(ascending=False, kind="stable").index:
        if not re.fullmatch(NUMBER, cell):  # 01 and 1 may be two sites
            known.setdefault(level_key(cell), tidy(cell))
        spellings[cell] = cell if cell in seen else known.get(level_key(cell), cell)
    return text.map(spellings).astype("str")


def declared_levels(column: pd.Series) -> list[str]:
    """The labels of a pandas Categorical, in its order."""
    return as_levels(column.cat.categories.to_series()).unique().tolist()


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
        raise OptionError(
            f"Covariate {column.name!r} is {shown} for subject {subject!r}, which looks like a "
            f"code for a missing value. If it is one, read the table with "
            f"missing={{{column.name!r}: [{shown}]}}; if it is real, {remedy} in the fit.",
            "missing",
        )


def check_new(column: pd.Series, source: Mapping[str, Any]) -> None:
    """Refuse numbers that a column with this description from `describe` cannot hold."""
    if source["kind"] == "binary":
        refuse_unseen(column, ~column.isin(source["levels"]), source["levels"])
    elif source["kind"] == "number":
        mean, reach = source["mean"], 4 * source["sd"]
        low = min(mean - reach, -1) if source.get("signed") else max(mean - reach, 0)
        coded = far_codes(column.to_numpy(), low, mean + reach) & ~column.isin(DIGIT_CODES)
        _refuse_codes(column, coded | column.isin(source.get("codes", ())))


def _check_numbers(column: pd.Series) -> None:
    _refuse_codes(column, suspected_codes(column.to_numpy()))
    warn_of_near_codes(str(column.name), column.to_numpy())


def _extremes(low: float, high: float, zeros: float) -> dict[str, Any]:
    """What follows from a column's ends. `codes` are small numbers that it could not hold."""
    small = np.array([-1, *DIGIT_CODES])
    codes = small[far_codes(small, low, high)].tolist()
    signs = {"positive": bool(low >= 0 and not zeros), "signed": bool(low < 0)}
    return {"zeros": float(zeros), "codes": codes} | signs


def published_source(source: Mapping[str, Any]) -> dict[str, Any]:
    """A description from `describe`, without what only a few subjects decide."""
    kept = {key: value for key, value in source.items() if key not in ("subjects", "shared")}
    return kept | source.get("shared", {})


def _check_levels(column: pd.Series, levels: Sequence[Any]) -> None:
    spellings = pd.Series(levels).astype(str).groupby(lambda i: level_key(levels[i]))
    if twins := next((list(group) for _, group in spellings if len(group) > 1), None):
        raise InputError(
            f"Covariate {column.name!r} spells one level in two ways: {twins}. Use one, or if "
            "they are different levels, names that differ in more than zeros."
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
    above zero. For publishing, it counts the `subjects` behind these, and `shared` has the entries
    that differ once the few subjects at each end are left out.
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
    _check_numbers(column)
    mean, sd = float(column.mean()), float(column.std(ddof=0))
    if values in ([0, 1], [1, 2]):
        return {"kind": "binary", "mean": mean, **levels}
    zeros, cells = shares.get(0, 0.0), column.to_numpy()
    own = _extremes(values[0], values[-1], zeros)
    low, high = shared_range(cells)
    shared = _extremes(low, high, zeros if np.count_nonzero(cells == 0) >= FEWEST else 0.0)
    found = {"kind": "number", "mean": mean, "sd": sd, **own, "subjects": subjects_behind(cells)}
    found["shared"] = {key: value for key, value in shared.items() if value != own[key]}
    if transformed and values[0] >= 0:
        logs = np.log(column[column > 0].to_numpy())
        found["logs"] = [float(logs.mean()), float(logs.std())]
    return found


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
