"""A feature once the data have settled its scale and family, and the checks on its values."""

import math
import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from pmprog.data.codes import far_codes, suspected_codes, warn_of_near_codes
from pmprog.data.columns import describe_row, is_mostly_numeric, numeric_column, refuse_untimed
from pmprog.data.features import CONTINUOUS, COUNTS, DISCRETE, Bounds, Feature
from pmprog.data.levels import as_levels, declared_levels
from pmprog.data.names import find_column
from pmprog.errors import InputError

MOST_AUTO_STEPS = 200
MOST_LEVELS = 30
NO_YES = (("No", "Yes"), ("N", "Y"), ("Absent", "Present"), ("Unchecked", "Checked"))
_MOST_PRORATED = 0.1  # the share of a score's values that may be rounded to its steps
_STRAY_HALVES = 0.02  # of its rarer value: so few halves do not make a yes/no feature a score
_MOST_REVERSALS = 0.25  # for each step forward, in a feature that counts as going one way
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
    levels: tuple[str, ...] = ()
    """The labels that stand for 0, 1, 2, ..."""
    standardised: bool = False
    """Whether it has no ends, so that `origin` and `span` are its mean and standard deviation."""
    one_way: bool = False
    """Whether it is a yes/no feature or a grade that almost never went back in training."""
    label: str = ""
    unit: str = ""

    @property
    def title(self) -> str:
        """What plots and reports call it."""
        return self.label or self.name

    @property
    def title_and_unit(self) -> str:
        return f"{self.title} ({self.unit})" if self.unit else self.title

    def amount(self, value: float) -> str:
        """Such as `24 points`."""
        return f"{value:g} {self.unit}".strip()

    def written(self, values: np.ndarray) -> Any:
        """Measured values as a table has them: as labels, where the feature has steps and any."""
        return (
            np.array(self.levels)[values.round().astype(int)]
            if self.levels and self.steps
            else values
        )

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
    if family in CONTINUOUS + COUNTS:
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
    prorated = steps > 1 and _off_grid(y.clip(0, 1), steps).any()
    if family == "auto" and not step and (prorated or not steps):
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


def _labels(column: pd.Series) -> tuple[str, ...]:
    """The levels of a column that shows their order itself: as a Categorical, or as no and yes."""
    if is_mostly_numeric(column):
        return ()
    if isinstance(column.dtype, pd.CategoricalDtype) and column.cat.ordered:
        return tuple(declared_levels(column))
    return next(
        (
            pair
            for pair in NO_YES
            if as_levels(column, pair).isin(pair).mean() > column.notna().mean() / 2
        ),
        (),
    )


def _values(visits: pd.DataFrame, name: str, limits: Range, levels: tuple[str, ...]) -> np.ndarray:
    refuse_untimed(visits, name, measured=True)
    column = visits[find_column(visits, name)]
    if not levels or levels in NO_YES:  # these are also written as 0 and 1, or in other words
        levels = next((pair for pair in NO_YES if pair == _labels(column)), ())
    low, high = (None if math.isinf(limit) else limit for limit in limits)
    return numeric_column(visits, name, limits=(low, high), levels=levels)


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


def _goes_one_way(ids: pd.Series, y: np.ndarray) -> bool:
    known = ~np.isnan(y)
    changes = pd.Series(y[known]).groupby(ids.to_numpy()[known]).diff().dropna()
    return bool(len(changes) and (changes < 0).sum() <= _MOST_REVERSALS * (changes > 0).sum())


def resolve(visits: pd.DataFrame, name: str, feature: Feature, all_linear: bool) -> Outcome:
    """Settle a feature's scale and family from its declaration and its training values."""
    limits = closed(feature.detection_limits, OPEN)
    levels = tuple(feature.levels or _labels(visits[find_column(visits, name)]))
    cells = _values(visits, name, limits, levels)
    values = cells[~np.isnan(cells)]
    if levels and feature.best is None and not feature.direction:
        feature = replace(feature, levels=None, best=0, worst=len(levels) - 1)
    if len(levels) > 2 and feature.family == "auto" and not (all_linear or feature.direction):
        feature = replace(feature, family="ordinal")
    _check_limits(name, values, limits)
    if len(values) == 0 or np.ptp(np.clip(values, *limits)) == 0:
        found = f"only the value {values[0]:g}" if len(values) else "no values"
        raise InputError(f"Feature {name!r} has {found}, so it shows no course. Leave it out.")
    outcome = Outcome(name, linear=all_linear, limits=limits, abnormal=feature.abnormal)
    if feature.best is not None and feature.worst is not None:
        ends = min(feature.best, feature.worst), max(feature.best, feature.worst)
        span = feature.worst - feature.best
        outcome = replace(outcome, origin=feature.best, span=span, accepted=ends, valid=ends)
    elif feature.family in COUNTS:
        outcome = replace(outcome, span=-1.0 if feature.direction == "falls" else 1.0, linear=True)
        outcome = replace(outcome, accepted=OPEN, valid=OPEN)
    elif feature.direction or (all_linear and abs(np.median(values) - 0.5) > 0.5 + _STRAY):
        span = float(values.std()) * (-1 if feature.direction == "falls" else 1)
        outcome = replace(outcome, origin=float(values.mean()), span=span, linear=True)
        outcome = replace(outcome, accepted=OPEN, valid=OPEN, standardised=True)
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
        seen=rounded_range(values[~(coded := suspected_codes(values))]),
        levels=levels,
        label=feature.label or "",
        unit=feature.unit or "",
    )
    if not np.isfinite(outcome.accepted).any() or feature.valid:
        warn_of_near_codes(name, values[~coded])
    if coded.any():
        _check_values(visits, outcome, cells, np.isin(cells, values[coded]))
    family, steps = _choose_family(outcome, feature, outcome.to_model(values))
    graded = family in ("bernoulli", "ordinal")
    one_way = graded and _goes_one_way(visits["ID"], outcome.to_model(cells))
    return replace(outcome, family=family, steps=steps, one_way=one_way)


def _found(visits: pd.DataFrame, name: str, values: np.ndarray, wrong: np.ndarray) -> str:
    row = int(np.argmax(wrong))
    count = f" (the first of {wrong.sum():,})" if wrong.sum() > 1 else ""
    return (
        f"Column {name!r} has the value {values[row]:.10g} for {describe_row(visits, row)}{count}"
    )


def _check_values(
    visits: pd.DataFrame, outcome: Outcome, values: np.ndarray, coded: np.ndarray
) -> None:
    """Refuse values out of range, and the `coded` ones unless a declared range holds them."""
    (low, high), slack = outcome.accepted, 1e-6 * abs(outcome.span)  # for single-precision ends
    outside = (values < low - slack) | (values > high + slack)
    if not outcome.declared and (outcome.origin, outcome.span) == (0, 1):
        outside |= np.abs(values) > _OTHER_UNITS * np.abs([1, *outcome.seen]).max()
    if not (wrong := outside if outside.any() else coded).any():
        return
    found, codes = _found(visits, outcome.name, values, wrong), np.unique(values[wrong])
    cause = "which looks like a code for a missing value."
    if outside.any() and outcome.declared:
        cause = f"outside its valid range of {low:g} to {high:g}."
    elif outside.any():
        cause = (
            "which is off the 0 to 1 scale. Declare the scale: features="
            f"{{{outcome.name!r}: Feature(best=..., worst=...)}}, or --feature "
            f"'{outcome.name}=BEST:WORST'."
        )
        if len(codes) > 5:  # too many to be codes
            raise InputError(f"{found}, {cause}")
    listed = ", ".join(f"{code:g}" for code in codes[:8])
    message = f"{found}, {cause} If it is a code, read the table with missing=[{listed}]"
    if outside.any() or not np.isfinite(outcome.accepted).any():
        raise InputError(f"{message}; if it is real, give Feature(valid=(lower, upper)).")
    warnings.warn(
        f"{message}. It is inside the declared range, and is taken as real.", stacklevel=1
    )


def measured(visits: pd.DataFrame, outcome: Outcome) -> np.ndarray:
    """The outcome's column on the model's scale, NaN where empty. Impossible values are errors."""
    values = _values(visits, outcome.name, outcome.limits, outcome.levels)
    _check_values(visits, outcome, values, far_codes(values, *outcome.seen))
    y = outcome.to_model(np.clip(values, *outcome.limits))
    if outcome.family in COUNTS and (wrong := (values < 0) | (values % 1 > 0)).any():
        raise InputError(
            f"{_found(visits, outcome.name, values, wrong)}, but a count is 0, 1, 2, ... Correct "
            f"it, or read the table with missing=[{values[wrong][0]:g}] if it is a code."
        )
    if not outcome.steps:
        return y
    nearest = np.round(y * outcome.steps).clip(0, outcome.steps) / outcome.steps
    rounded = [outcome.to_user(nearest).round(digits) for digits in (2, 3, 4)]  # 9.33 for 9 1/3
    typed = np.isclose(values, rounded, 0, 1e-6).any(0)
    if (wrong := _off_grid(y, outcome.steps) & ~typed).any():
        found = (
            f"{_found(visits, outcome.name, values, wrong)}, but in the {outcome.family} family it "
            f"goes in steps of {abs(outcome.span) / outcome.steps:g}."
        )
        few = wrong.sum() <= max(1, _MOST_PRORATED * np.isfinite(y).sum())
        if outcome.family not in ("score", "rounded") or not few:
            raise InputError(
                f"{found} Correct the value, or give Feature(step=...) or "
                "Feature(family='gaussian')."
            )
        warnings.warn(f"{found} It is taken as prorated, and rounded.", stacklevel=1)
    return nearest
