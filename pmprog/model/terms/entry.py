"""The clock is anchored at the first visit: `rt = stage + exp(xi) * (time - entry)`.

`entry - stage` has the normal prior that `tau` has without this term, and `tau` follows from it. So
a subject's speed no longer moves their level at entry. The time of entry also acts as a covariate.
"""

from typing import Any

import numpy as np

from pmprog.compile.arrays import Labelled
from pmprog.compile.expressions import FEATURE, ZERO, Expr, total
from pmprog.model.declarations import Derived, Formula, Parameter, Structure, normal
from pmprog.model.spec import Spec
from pmprog.model.term import Term


def _tau_centre(
    tau_centre: Expr, entry: Expr, xi: Expr, lateness: Expr, tau_entry: Expr = ZERO
) -> Any:
    stage = entry - (tau_centre + tau_entry * lateness)
    return entry - stage * np.exp(-xi)


def _own_stage(
    xi: Expr,
    tau: Expr,
    tau_mean: Expr,
    lateness: Expr,
    entry: Expr,
    tau_entry: Expr = ZERO,
    tau_effect: Expr = ZERO,
    x: Expr = ZERO,
) -> Any:
    """The stage at entry, less that of others with the same covariates and time of entry."""
    usual = entry - tau_mean - tau_entry * lateness - total(x * tau_effect, "covariate")
    return np.exp(xi) * (entry - tau) - usual


def _xi_mean(xi_mean: Expr, xi_std: Expr, lateness: Expr, xi_entry: Expr = ZERO) -> Expr:
    """The mean of `exp(xi)` is 1, so `v0` is the mean speed, which the data pin down best."""
    return xi_mean - xi_std**2 / 2 + xi_entry * lateness


def _space_shifts(space_shifts: Expr, lateness: Expr, shift_entry: Expr = ZERO) -> Expr:
    return space_shifts + shift_entry * lateness


def term(spec: Spec) -> Term | None:
    if "entry" not in spec.extras:
        return None
    timing = spec.timing
    varies = spec.entry_varies
    parameters = {
        "tau_entry": Parameter(normal(0, spec.stage_spread / timing.spread), used=varies),
        "xi_entry": Parameter(normal(0, 0.5 / timing.spread), used=varies),
        "entry_gammas": Parameter(normal(0, 1 / timing.spread), ("basis",), varies, "auxiliary"),
    }
    formulas: dict[str, Formula | Derived] = {
        "lateness": lambda entry, mean_entry: entry - mean_entry,
        "own_stage": _own_stage,
        "shift_entry": Derived(
            lambda basis, entry_gammas, metric: total(basis * entry_gammas, "basis") / metric,
            (FEATURE,),
            used=varies and len(spec.outcomes) > 1,
        ),
    }
    hooks: dict[str, Formula] = {
        "tau_centre": _tau_centre,
        "tau_spread": lambda tau_spread, xi: tau_spread * np.exp(-xi),
        "xi_mean": _xi_mean,
        "space_shifts": _space_shifts,
    }
    constants = {"mean_entry": Labelled(timing.entry_mean, ())}
    return Term("entry", parameters, structure=Structure(formulas, hooks, constants))
