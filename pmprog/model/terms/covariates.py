"""Covariates `x` move a subject's reference time, speed and pattern across the features."""

from functools import partial

import numpy as np

from pmprog.compile.expressions import FEATURE, ZERO, Expr, total
from pmprog.model.declarations import Derived, Formula, Parameter, Structure, normal
from pmprog.model.spec import Spec
from pmprog.model.term import Term

_ADVICE = "If a covariate's level has only a few subjects, merge it with another."


def per_sd(spec: Spec) -> np.ndarray:
    """The scale of a coefficient that has an effect of 1 over each column's spread."""
    return np.divide(x.widening, x.sd) if (x := spec.covariates) else np.zeros(0)


def acting_on(spec: Spec, place: str) -> np.ndarray:
    """Which columns have an effect on `"timing"`, `"speed"`, `"pattern"` or `"hazard"`."""
    return x.acts_on(place) if (x := spec.covariates) else np.zeros(0, bool)


def _effect(x: Expr, coefficients: Expr) -> Expr:
    return total(x * coefficients, "covariate")


def _space_shifts(space_shifts: Expr, x: Expr, shift_effect: Expr = ZERO) -> Expr:
    """A model with one feature has no pattern to shift."""
    return space_shifts + _effect(x, shift_effect)


def term(spec: Spec) -> Term | None:
    if not spec.covariates:
        return None
    scale, coefficient = per_sd(spec), partial(Parameter, advice=_ADVICE)
    timing, speed, pattern = (acting_on(spec, place) for place in ("timing", "speed", "pattern"))
    parameters = {
        "tau_effect": coefficient(normal(0, spec.stage_spread * scale), ("covariate",), timing),
        "xi_effect": coefficient(normal(0, 0.5 * scale), ("covariate",), speed),
        "gammas": coefficient(normal(0, scale), ("basis", "covariate"), pattern, "auxiliary"),
    }
    hooks: dict[str, Formula] = {
        "tau_centre": lambda tau_centre, x, tau_effect=ZERO: tau_centre + _effect(x, tau_effect),
        "xi_mean": lambda xi_mean, x, xi_effect=ZERO: xi_mean + _effect(x, xi_effect),
        "space_shifts": _space_shifts,
    }
    shift_effect = Derived(
        lambda basis, gammas, metric: total(basis * gammas, "basis") / metric,
        ("covariate", FEATURE),
        used=pattern[:, None] & (len(spec.outcomes) > 1),
        advice=_ADVICE,
    )
    structure = Structure(
        {"shift_effect": shift_effect, "x": lambda x_known: x_known},
        hooks,
        subject_data={"x_known": (("covariate",), lambda cohort: cohort.x)},
    )
    return Term("covariates", parameters, structure=structure)
