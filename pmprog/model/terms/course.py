"""The typical course of each feature, and the logit that every other term changes.

A linear feature has the intercept `g` and a metric of 1.
"""

from typing import Any

import numpy as np

from pmprog.compile.arrays import Labelled
from pmprog.compile.expressions import FEATURE, Expr, expr, where
from pmprog.model import curves
from pmprog.model.declarations import Derived, Formula, Parameter, Structure, normal
from pmprog.model.spec import Spec
from pmprog.model.term import Term

_EACH = (FEATURE,)


def _parameters(spec: Spec) -> dict[str, Parameter]:
    centres, linear, shared = spec.centres, spec.linear, spec.curve == "shared_speed"
    log_g, log_v0 = (
        normal(centres.get("log_g_mean", 0), 2),
        normal(centres.get("log_v0_mean", 0), 1.5),
    )
    return {
        "log_g_mean": Parameter(log_g, _EACH, ~linear, "logarithm"),
        "log_g": Parameter(
            normal(0, spec.log_g_std), _EACH, ~linear, "logarithm", around="log_g_mean"
        ),
        "g_linear": Parameter(normal(centres.get("g_linear", 0), 2), _EACH, linear, "auxiliary"),
        "log_v0": Parameter(log_v0, _EACH, not shared, "logarithm"),
        "log_v0_linear": Parameter(log_v0, _EACH, shared & linear, "auxiliary"),
        "log_speed": Parameter(normal(centres.get("log_speed", 0), 1.5), used=shared),
    }


def _g(linear: Expr, log_g: Any = 0.0, g_linear: Any = 0.0) -> Any:
    return where(linear, g_linear, np.exp(log_g))


def _metric(linear: Expr, g: Expr) -> Any:
    return where(linear, 1.0, curves.metric(where(linear, 1.0, g)))


def _intercept(linear: Expr, g: Expr) -> Any:
    return where(linear, g, -np.log(where(linear, 1.0, g)))


def _shared_log_slope(linear: Expr, log_speed: Expr, log_v0_linear: Any = 0.0) -> Any:
    """A line has no logit scale, so it keeps a slope of its own."""
    return where(linear, log_v0_linear, log_speed)


def _log_v0(log_slope: Expr, metric: Expr) -> Any:
    return log_slope - np.log(metric)


def _sampled_intercept(level: Expr, log_slope: Expr, tau_mean: Expr, mean_time: Expr) -> Any:
    return level + np.exp(log_slope) * (tau_mean - mean_time)


def term(spec: Spec) -> Term:
    """The data pin each logit's slope, and its level at the cohort's mean time. `tau_mean`, `g` and
    `v0` trade off along a curved ridge, so the sampler works with those two instead."""
    formulas: dict[str, Formula | Derived] = {
        "g": Derived(_g, _EACH),
        "v0": Derived(lambda log_v0: np.exp(log_v0), _EACH),
        "metric": _metric,
        "intercept": _intercept,
        "slope": lambda metric, v0: metric * v0,
        "basis": curves.basis,
        "own_v0": lambda v0: v0,
        "space_shifts": lambda: 0.0,
        "logit": lambda rt, space_shifts, metric, own_v0, intercept: curves.logit(
            rt, space_shifts, metric, own_v0, intercept
        ),
    }
    working = {
        "level": Derived(
            lambda intercept, slope, mean_time, tau_mean: (
                intercept + slope * (mean_time - tau_mean)
            ),
            _EACH,
        ),
        "log_g_gap": Derived(
            lambda log_g_mean, log_g, log_g_std: (log_g_mean - log_g) / log_g_std,
            _EACH,
            ~spec.linear,
        ),
    }
    replaced: dict[str, Formula] = {
        "g_linear": _sampled_intercept,
        "log_g": lambda level, log_slope, tau_mean, mean_time: (
            -_sampled_intercept(level, log_slope, tau_mean, mean_time)
        ),
        "log_g_mean": lambda log_g, log_g_gap, log_g_std: log_g + log_g_std * log_g_gap,
    }
    if spec.curve == "shared_speed":
        formulas = {"log_v0": Derived(_log_v0, _EACH, role="logarithm"), **formulas}
        formulas["log_slope"] = _shared_log_slope
    else:
        working["log_slope"] = Derived(lambda slope: np.log(slope), _EACH)
        replaced["log_v0"] = _log_v0

    constants = curves.identity_columns(len(spec.outcomes)) | {
        "mean_time": Labelled(spec.timing.centre, ()),
        "log_g_std": Labelled(spec.log_g_std, ()),
    }
    if len(set(spec.linear)) > 1:
        constants["linear"] = Labelled(spec.linear, _EACH)
    else:
        formulas["linear"] = lambda: expr(spec.linear[0])
    structure = Structure(formulas, constants=constants, working=working, replaced=replaced)
    return Term("course", _parameters(spec), structure=structure)
