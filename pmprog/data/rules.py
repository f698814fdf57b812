"""What a cohort must be like for a model to be fitted to it."""

import warnings
from collections.abc import Collection, Mapping, Sequence

import numpy as np
import pandas as pd

from pmprog.data.codes import code_numbers
from pmprog.data.cohort import Cohort
from pmprog.data.columns import is_mostly_numeric
from pmprog.data.grouping import pooled_slope, trends
from pmprog.data.outcomes import Outcome
from pmprog.errors import InputError

MOST_FEATURES = 200
_CLEARLY = 1e-4  # the chance that a feature with no trend is said to run the wrong way


def varying_columns(visits: pd.DataFrame, used: Collection[str]) -> list[str]:
    """The numeric columns, other than those `used`, that change within some subject."""
    numeric = [name for name in visits if name not in used and is_mostly_numeric(visits[name])]
    distinct = visits[numeric].groupby(visits["ID"].to_numpy(), sort=False).nunique().max()
    if not (names := [name for name in numeric if distinct[name] > 1]):
        once = " (every subject has one visit)" if visits["ID"].is_unique else ""
        raise InputError(
            f"No numeric column changes within a subject{once}, so there is no feature to "
            "model. Name the features with features=[...] or --feature."
        )
    return names


def _clearly_falls(cohort: Cohort, y: np.ndarray) -> bool:
    """By a t-test on the subjects' own slopes or, with too few of them, on the pooled slope."""
    _, slope, leverage = trends(cohort.subject, cohort.time, y)
    scores = (slope * np.sqrt(leverage))[leverage > 0]
    if len(scores) >= 5:
        size, trend, error = len(scores), scores.mean(), scores.std(ddof=1) / np.sqrt(len(scores))
    else:
        size, (trend, error) = int(np.sum(~np.isnan(y))) - 1, pooled_slope(cohort.time, y)
    if trend >= 0:
        return False
    from scipy.special import stdtrit

    return bool(size > 1 and trend < stdtrit(size - 1, _CLEARLY) * error)


def check_size(visits: pd.DataFrame) -> None:
    if (subjects := visits["ID"].nunique()) < 2:
        raise InputError(
            f"The table has {'a single' if subjects else 'no'} subject, and a fit learns from the "
            "differences between subjects: it needs at least 2. For one patient, call personalize "
            "on a fitted model."
        )
    if visits["TIME"].nunique() < 2:
        raise InputError("Every visit is at the same time, so no course can be learnt.")


def check_measured(cohort: Cohort) -> None:
    if np.count_nonzero(cohort.counts.sum(1)) < 2:
        raise InputError("Only a single subject has any values; a fit needs at least 2.")


def check_course(cohort: Cohort, outcomes: Sequence[Outcome]) -> None:
    """Refuse a feature that clearly runs against its declaration."""
    for outcome, y in zip(outcomes, cohort.y.T, strict=True):
        if _clearly_falls(cohort, y):
            moves = "falls" if outcome.span > 0 else "rises"
            best, worst = outcome.to_user(1.0), outcome.origin
            option = f"--feature '{outcome.name}={best:g}:{worst:g}'"
            remedy = f"Feature(best={best:g}, worst={worst:g}), or {option}"
            if outcome.linear and not np.isfinite(outcome.valid).all():
                remedy = f"Feature(direction={moves!r})"
            raise InputError(
                f"Feature {outcome.name!r} clearly {moves} as time passes, but it is modelled as "
                f"going the other way. If that is how the disease moves it, declare {remedy}; "
                "otherwise leave it out."
            )


def warn_of_real_codes(
    outcomes: Sequence[Outcome], codes: object, blanked: Mapping[str, int]
) -> None:
    """A code that is meant for one column, but given for all, can be a real score in another."""
    if not isinstance(codes, list):
        return
    for outcome in outcomes:
        ends = sorted([outcome.origin, outcome.to_user(1.0)])
        low, high = outcome.seen if outcome.linear else ends
        real = [code for code in code_numbers(codes) if low <= code <= high]
        if real and outcome.name in blanked:
            warnings.warn(
                f"missing= applies to every column, and {real[0]:g} is a possible value of "
                f"{outcome.name!r}, in which {blanked[outcome.name]:,} cells were blanked. To give "
                "a code for one column, write missing={'column': [code]}.",
                stacklevel=5,
            )
