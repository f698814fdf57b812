"""Checks on numeric arguments. Each returns the value, or raises an error that names it."""

import math
from numbers import Integral, Real
from typing import Any

from pmprog.errors import InputError


def finite(name: str, value: Any) -> float:
    if not isinstance(value, Real) or not math.isfinite(value):
        raise InputError(f"{name} must be a finite number; got {value!r}.")
    return float(value)


def positive(name: str, value: Any) -> float:
    if not (isinstance(value, Real) and 0 < float(value) < math.inf):
        raise InputError(f"{name} must be a positive, finite number; got {value!r}.")
    return float(value)


def fraction(name: str, value: Any) -> float:
    if not (isinstance(value, Real) and 0 < float(value) < 1):
        raise InputError(f"{name} must lie between 0 and 1; got {value!r}.")
    return float(value)


def whole(name: str, value: Any, least: int = 1, most: float = math.inf) -> int:
    if isinstance(value, bool) or not (isinstance(value, Integral) and least <= int(value) <= most):
        span = f"from {least} to {most:,}" if most < math.inf else f"of at least {least}"
        raise InputError(f"{name} must be a whole number {span}; got {value!r}.")
    return int(value)
