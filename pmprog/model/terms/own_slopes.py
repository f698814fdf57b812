"""Each subject's logit of each feature gains a slope of its own, so some are stable or improve.

The slopes' means follow the covariates and the time of entry. Like the space shifts, those means
are orthogonal to the typical slopes, so they cannot imitate a difference in speed. The means also
follow the subject's level at entry, and let a feature that hardly progresses stay flat or improve.
"""

from typing import Any

import numpy as np

from pmprog.compile.arrays import Labelled
from pmprog.compile.expressions import FEATURE, ZERO, Expr, total
from pmprog.model.declarations import (
    Derived,
    Formula,
    Parameter,
    State,
    Structure,
    log_normal,
    normal,
)
from pmprog.model.priors import Prior
from pmprog.model.spec import Spec
from pmprog.model.term import Term
from pmprog.model.terms.covariates import acting_on, per_sd

_SLIGHT = 0.1  # a change over the usual follow-up, in standard deviations of the logit


def _stall(slope: Expr, slight_slope: Expr) -> Any:
    """What is added to a typical slope. It is nothing unless that slope is slight, and then takes
    the sum through zero. So a positive `v0` can describe a feature that does not worsen."""
    return slight_slope * np.log(-np.expm1(-slope / slight_slope))


def _own_level(
    slope: Expr, metric: Expr, own_stage: Expr, sources: Expr = ZERO, mixing_matrix: Expr = ZERO
) -> Expr:
    """How far a logit at entry is from that of others with the same covariates."""
    return slope * own_stage + metric * total(sources * mixing_matrix, "source")


def _mean_own_slope(
    stall: Expr,
    x: Expr = ZERO,
    lateness: Expr = ZERO,
    slope_effect: Expr = ZERO,
    slope_entry: Expr = ZERO,
    slope_on_level: Expr = ZERO,
    own_level: Expr = ZERO,
) -> Expr:
    effects = total(x * slope_effect, "covariate") + lateness * slope_entry
    return stall + effects + slope_on_level * own_level


def term(spec: Spec) -> Term | None:
    if "own_slopes" not in spec.extras:
        return None
    follow_up = spec.centres["follow_up"]
    usual_slope = np.divide(spec.centres["logit_sd"], follow_up)
    several, effect = len(spec.outcomes) > 1, 0.15 * usual_slope.mean()
    by_entry = several and spec.entry_varies
    by_level = several and "entry" in spec.extras  # with one feature, `correlation` does the same
    on_speed = acting_on(spec, "speed")
    parameters = {
        "own_slopes_std": Parameter(
            log_normal(0.15 * usual_slope, 0.5), (FEATURE,), may_vanish=True
        ),
        "slope_on_level": Parameter(normal(0, 0.2 / follow_up), (FEATURE,), by_level),
        "slope_gammas": Parameter(
            normal(0, effect * per_sd(spec)), ("basis", "covariate"), on_speed, "auxiliary"
        ),
        "slope_entry_gammas": Parameter(
            normal(0, effect / spec.timing.spread), ("basis",), by_entry, "auxiliary"
        ),
    }
    formulas: dict[str, Formula | Derived] = {
        "slope_effect": Derived(
            lambda basis, slope_gammas: total(basis * slope_gammas, "basis"),
            ("covariate", FEATURE),
            on_speed[:, None] & several,
        ),
        "slope_entry": Derived(
            lambda basis, slope_entry_gammas: total(basis * slope_entry_gammas, "basis"),
            (FEATURE,),
            by_entry,
        ),
        "stall": _stall,
        "mean_own_slope": _mean_own_slope,
        **({"own_level": _own_level} if by_level else {}),
    }
    structure = Structure(
        formulas,
        {"logit": lambda logit, mean_own_slope, since_entry: logit + mean_own_slope * since_entry},
        {"slight_slope": Labelled(_SLIGHT * usual_slope, (FEATURE,))},
        defaults={"xi_std": Prior("Weibull", alpha=8, beta=0.53)},
        states={
            "own_slopes": State(
                lambda own_slopes_std: own_slopes_std, lambda since_entry: since_entry
            )
        },
    )
    return Term("own_slopes", parameters, structure=structure)
