"""A feature once the data have settled its scale and family, and the checks on its values."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from pmprog.data.codes import USUAL_CODES, looks_coded
from pmprog.data.columns import describe_row, numeric_column
from pmprog.data.features import CONTINUOUS, DISCRETE, Bounds, Feature
from pmprog.errors import InputError

MOST_AUTO_STEPS = 200
MOST_LEVELS = 30
_STRAY_HALVES = 0.02  # of its rarer value: so few halves do not make a yes/no feature a score
_MOST_PAST = 0.9  # the share of values past a detection limit at which it is on the wrong side
_OTHER_UNITS = 20  # times the largest value seen, for a line on the 0 to 1 scale
_STRAY = 0.5  # how far noise may carry a column with no declared ends off 0 to 1

type Range = tuple[float, float]
OPEN: Range = (-math.inf, math.inf)


@dataclass(frozen=True)
class Outcome:
    """On the model's scale every feature rises: a user's value is `origin + span * y`.

    Ranges are in the user's units.
    """

    name: str
    origin: float = 0.0
    span: float = 1.0
    linear: bool = False
    family: str = "gaussian"
    steps: int = 0
    """Steps from one end to the other, in a discrete family."""
    accepted: Range = (-_STRAY, 1 + _STRAY)
    """What a measured value may be."""
    valid: Range = (0.0, 1.0)
    """Where forecasts stay."""
    limits: Range = OPEN
    seen: Range = OPEN
    """The range of the training values, rounded outwards."""
    abnormal: float | None = None
    declared: bool = False

    def to_model(self, values: Any) -> Any:
        return (values - self.origin) / self.span

    def to_user(self, y: Any) -> Any:
        return self.origin + self.span * y

    @property
    def n_cuts(self) -> int:
        """The cut points that are estimated. Only an ordinal feature has any."""
        return self.steps if self.family == "ordinal" else 0

    @property
    def model_limits(self) -> Range:
        low, high = sorted(self.to_model(limit) for limit in self.limits)
        return low, high


def rounded_range(values: np.ndarray) -> Range:
    """A range that holds the values, coarse enough to publish: it is nobody's own value."""
    low, high = float(values.min()), float(values.max())
    unit = 10.0 ** math.floor(math.log10((high - low) / 3 or 1.0))
    return math.floor(low / unit) * unit, math.ceil(high / unit) * unit


def closed(bounds: Bounds | None, default: Range) -> Range:
    if bounds is None:
        return default
    low, high = bounds
    return -math.inf if low is None else low, math.inf if high is None else high


def _off_grid(y: np.ndarray, steps: int) -> np.ndarray:
    return (np.abs(y * steps - np.round(y * steps)) > 1e-4) | (np.abs(y - 0.5) > 0.5 + 1e-6)


def _steps(span: float, step: float) -> int:
    count = abs(span) / step
    return round(count) if abs(count - round(count)) < 1e-6 else 0


def _find_steps(y: np.ndarray, span: float, most: float) -> int:
    """The grid of whole or half points that all values lie on, else nearly all, else 0."""
    grids = [n for n in (_steps(span, 1), _steps(span, 0.5)) if 0 < n <= most]
    off = {n: int(_off_grid(y, n).sum()) for n in (1, *grids)}
    # A continuous measure can pile up at an end, so values there say little about a grid.
    allowed = max(0.05 * np.count_nonzero(_off_grid(y, 1)), 0.01 * len(y))
    rarer_end = min(np.isclose(y, 0).sum(), np.isclose(y, 1).sum())
    if abs(span) == 1 and off[1] <= _STRAY_HALVES * rarer_end:
        return 1
    exact, near = ([n for n, count in off.items() if count <= limit] for limit in (0, allowed))
    return next(iter(exact + near), 0)


def _choose_family(outcome: Outcome, feature: Feature, y: np.ndarray) -> tuple[str, int]:
    family, name = feature.family, outcome.name
    if outcome.linear and family in DISCRETE:
        raise InputError(f"{name!r} is linear, so its family must be gaussian or student_t.")
    if family in CONTINUOUS:
        return family, 0
    if family == "bernoulli":
        return family, 1
    if family == "auto":
        beyond = ((y < 0) | (y > 1)) & (feature.valid is not None)
        if outcome.linear or feature.detection_limits or not outcome.declared or beyond.any():
            return "gaussian", 0
    most = MOST_AUTO_STEPS if family == "auto" else math.inf
    step = feature.step
    steps = _steps(outcome.span, step) if step else _find_steps(y, outcome.span, most)
    if family == "auto" and not steps and not step:
        return "gaussian", 0
    if not step and family != "auto" and steps <= 1:
        steps = _steps(outcome.span, 1)
    if not steps or (steps == 1 and _off_grid(y, 1).mean() > 0.05):
        raise InputError(
            f"{name!r} goes in steps, so its ends must be a whole number of steps apart and its "
            "values on those steps. Give Feature(best=..., worst=..., step=...)."
        )
    if family == "ordinal" and steps >= MOST_LEVELS:
        raise InputError(f"{name!r} has over {MOST_LEVELS} levels: use family='score'.")
    return ("bernoulli" if steps == 1 else "score" if family == "auto" else family), steps


def _values(visits: pd.DataFrame, name: str, limits: Range) -> np.ndarray:
    low, high = (None if math.isinf(limit) else limit for limit in limits)
    return numeric_column(visits, name, limits=(low, high))


def _check_limits(name: str, values: np.ndarray, limits: Range) -> None:
    low, high = limits
    for past, side, other in (
        (values < low, "below", (None, low)),
        (values > high, "above", (high, None)),
    ):
        if past.sum() > _MOST_PAST * len(past):
            raise InputError(
                f"{past.mean():.0%} of the values of {name!r} lie {side} its detection limit, and "
                f"would be censored. The limits are (lower, upper): did you mean {other}?"
            )


def resolve(visits: pd.DataFrame, name: str, feature: Feature, all_linear: bool) -> Outcome:
    """Settle a feature's scale and family from its declaration and its training values."""
    limits = closed(feature.detection_limits, OPEN)
    values = _values(visits, name, limits)
    values = values[~np.isnan(values)]
    _check_limits(name, values, limits)
    if len(values) == 0 or np.ptp(np.clip(values, *limits)) == 0:
        found = f"only the value {values[0]:g}" if len(values) else "no values"
        raise InputError(f"Feature {name!r} has {found}, so it shows no course. Leave it out.")
    plain = values[~np.isin(values, USUAL_CODES)]
    outcome = Outcome(name, linear=all_linear, limits=limits, abnormal=feature.abnormal)
    if feature.best is not None and feature.worst is not None:
        ends = min(feature.best, feature.worst), max(feature.best, feature.worst)
        span = feature.worst - feature.best
        outcome = replace(outcome, origin=feature.best, span=span, accepted=ends, valid=ends)
    elif feature.direction or (all_linear and abs(np.median(values) - 0.5) > 0.5 + _STRAY):
        span = float(values.std()) * (-1 if feature.direction == "falls" else 1)
        outcome = replace(outcome, origin=float(values.mean()), span=span, linear=True)
        outcome = replace(outcome, accepted=OPEN, valid=OPEN)
    elif all_linear:
        outcome = replace(outcome, accepted=OPEN, valid=OPEN)
    elif values.min() < 0 or values.max() > 1:
        outcome = replace(outcome, valid=outcome.accepted)
    if feature.valid:
        valid = closed(feature.valid, OPEN)
        outcome = replace(outcome, accepted=valid, valid=valid)
    outcome = replace(
        outcome,
        declared=bool(feature.best is not None or feature.direction or feature.valid),
        seen=rounded_range(plain if np.isinf(outcome.accepted).any() and len(plain) else values),
    )
    family, steps = _choose_family(outcome, feature, outcome.to_model(values))
    return replace(outcome, family=family, steps=steps)


def _stray(outcome: Outcome, values: np.ndarray) -> np.ndarray:
    """Values out of range and, where a side of the range is open, those that look like codes."""
    (low, high), slack = outcome.accepted, 1e-6 * abs(outcome.span)  # for single-precision ends
    outside = (values < low - slack) | (values > high + slack)
    if outcome.valid != outcome.accepted:
        return outside
    unbounded = np.isinf(np.where(values < outcome.seen[0], low, high))
    unscaled = not outcome.declared and (outcome.origin, outcome.span) == (0, 1)
    in_other_units = unscaled & (np.abs(values) > _OTHER_UNITS * np.abs([1, *outcome.seen]).max())
    return outside | (unbounded & (in_other_units | looks_coded(values, *outcome.seen, reach=0.5)))


def measured(visits: pd.DataFrame, outcome: Outcome) -> np.ndarray:
    """The outcome's column on the model's scale, NaN where empty. Impossible values are errors."""
    values = _values(visits, outcome.name, outcome.limits)

    def found(wrong: np.ndarray) -> str:
        row = int(np.argmax(wrong))
        count = f" (the first of {wrong.sum():,})" if wrong.sum() > 1 else ""
        where = describe_row(visits, row)
        return f"Column {outcome.name!r} has the value {values[row]:.10g} for {where}{count}"

    if (wrong := _stray(outcome, values)).any():
        low, high = outcome.accepted
        cause = f"outside its valid range of {low:g} to {high:g}."
        if low <= values[wrong][0] <= high and values[wrong][0] in USUAL_CODES:
            cause = "which looks like a code for a missing value."
        elif not outcome.declared:
            cause = (
                "which is off the 0 to 1 scale. Declare the scale: features="
                f"{{{outcome.name!r}: Feature(best=..., worst=...)}}, or --feature "
                f"'{outcome.name}=BEST:WORST'."
            )
            if len(np.unique(values[wrong])) > 5:  # too many to be codes
                raise InputError(f"{found(wrong)}, {cause}")
        raise InputError(
            f"{found(wrong)}, {cause} If it is a code for a missing value, read the table with "
            f"missing=[{values[wrong][0]:g}]; if it is real, give Feature(valid=(lower, upper))."
        )
    y = outcome.to_model(np.clip(values, *outcome.limits))
    if not outcome.steps:
        return y
    nearest = np.round(y * outcome.steps).clip(0, outcome.steps) / outcome.steps
    rounded = [outcome.to_user(nearest).round(digits) for digits in (2, 3, 4)]  # 9.33 for 9 1/3
    typed = np.isclose(values, rounded, 0, 1e-6).any(0)
    if (wrong := _off_grid(y, outcome.steps) & ~typed).any():
        raise InputError(
            f"{found(wrong)}, but in the {outcome.family} family it goes in steps of "
            f"{abs(outcome.span) / outcome.steps:g}. Correct the value, or give "
            "Feature(step=...) or Feature(family='gaussian')."
        )
    return nearest
