"""What a user declares about a measured column."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from pmprog.arguments import finite
from pmprog.data.cells import cell_text
from pmprog.data.formulas import checked_formula
from pmprog.data.levels import level_key
from pmprog.data.wording import checked_words
from pmprog.errors import InputError

# The kind of values that each family takes. Each is a module of `pmprog.model.families`.
FAMILIES = {
    "gaussian": "continuous",
    "student_t": "continuous",
    "score": "steps",
    "rounded": "steps",
    "ordinal": "steps",
    "bernoulli": "steps",
    "negative_binomial": "counts",
}
CONTINUOUS = [name for name, kind in FAMILIES.items() if kind == "continuous"]
DISCRETE = [name for name, kind in FAMILIES.items() if kind == "steps"]
COUNTS = [name for name, kind in FAMILIES.items() if kind == "counts"]

type Bounds = tuple[float | None, float | None]


def _bounds(name: str, pair: Any) -> Bounds:
    if isinstance(pair, str) or not hasattr(pair, "__len__") or len(pair) != 2:
        raise InputError(f"{name} takes (lower, upper), with None for an open side; got {pair!r}.")
    low, high = (None if x in (None, math.inf, -math.inf) else finite(name, x) for x in pair)
    if low is not None and high is not None and low >= high:
        raise InputError(f"{name} takes (lower, upper), the smaller first; got {pair!r}.")
    return low, high


def _levels(labels: Any) -> tuple[str, ...]:
    several = isinstance(labels, Iterable) and not isinstance(labels, str | set)
    levels = tuple(map(cell_text, labels)) if several else ()
    if not 1 < len(levels) == len(set(map(level_key, levels))):
        raise InputError(f"levels takes a list of two or more different labels; got {labels!r}.")
    return levels


@dataclass(frozen=True, repr=False)
class Feature:
    """The scale of one column, in the user's units.

    Attributes:
        best: The healthy end, where the curve starts.
        worst: The fully abnormal end, where it levels off. Without ends or a direction, the
            column must already rise from 0 to 1.
        direction: `"rises"` or `"falls"`, for a measure with no ends. Its curve is a line.
        valid: `(lower, upper)` that values may take; by default, between the ends.
        step: The spacing of a score's values, such as 0.5.
        detection_limits: `(lower, upper)`. Values at or past them are censored.
        abnormal: The clinical threshold, for `ordering`, `crossing` and the report.
        family: `"auto"`, `"gaussian"`, `"student_t"`, `"score"`, `"rounded"`, `"ordinal"`,
            `"bernoulli"` or, for counts, `"negative_binomial"`.
        levels: The column's labels, from best to worst. They stand for 0, 1, 2, ...
        adjust: A formula of columns that may change between visits, such as `"eTIV + retest"`. It
            shifts this feature's logit and nothing else.
        label: What plots and reports call it, in place of the column's name.
        unit: What its values are in, such as `"points"`, for plots and reports.
    """

    best: float | None = None
    worst: float | None = None
    direction: str | None = None
    valid: Bounds | None = None
    step: float | None = None
    detection_limits: Bounds | None = None
    abnormal: float | None = None
    family: str = "auto"
    levels: Sequence[Any] | None = None
    adjust: str | None = None
    label: str | None = None
    unit: str | None = None

    def __post_init__(self) -> None:
        checks: dict[str, Any] = dict.fromkeys(("best", "worst", "step", "abnormal"), finite)
        checks |= dict.fromkeys(("label", "unit"), checked_words)
        for name, check in (checks | {"valid": _bounds, "detection_limits": _bounds}).items():
            if getattr(self, name) is not None:
                object.__setattr__(self, name, check(name, getattr(self, name)))
        if self.levels is not None:
            object.__setattr__(self, "levels", _levels(self.levels))
            if self.best is not None or self.direction:
                raise InputError("levels run from best to worst, so give no ends or direction.")
        if self.adjust is not None:
            object.__setattr__(self, "adjust", checked_formula("adjust", self.adjust))
        if self.family not in ("auto", *FAMILIES):
            choices = ", ".join(("auto", *FAMILIES))
            raise InputError(f"family must be one of {choices}; got {self.family!r}.")
        if self.direction not in (None, "rises", "falls"):
            raise InputError(f"direction must be 'rises' or 'falls'; got {self.direction!r}.")
        if (self.best is None) != (self.worst is None):
            raise InputError("Give both best and worst, as in Feature(best=30, worst=0).")
        if self.best is not None and self.best == self.worst:
            raise InputError(f"best and worst must differ; both are {self.best:g}.")
        if self.direction and self.best is not None:
            raise InputError("Give either best and worst, or direction, which is for no ends.")
        if self.step is not None and self.step <= 0:
            raise InputError(f"step must be above 0; got {self.step:g}.")
        if self.family in DISCRETE and (self.direction or self.detection_limits):
            raise InputError(
                f"The {self.family} family takes best and worst; direction and detection_limits "
                "are for the gaussian and student_t families."
            )
        if self.family in COUNTS and (not self.direction or self.step or self.detection_limits):
            raise InputError(
                f"The {self.family} family takes a direction, and no step or detection_limits. "
                "For a count that has a highest value, use family='score'."
            )

    def __repr__(self) -> str:
        given = {k: v for k, v in vars(self).items() if v not in (None, "auto")}
        return f"Feature({', '.join(f'{k}={v!r}' for k, v in given.items())})"
