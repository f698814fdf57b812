"""Each subject's logit of each feature gains a slope of its own, so some are stable or improve.

The slopes' means follow the covariates and the time of entry. Like the space shifts, those means
are orthogonal to the typical slopes, so they cannot imitate a difference in speed.
"""

import numpy as np

from pmprog.compile.expressions import FEATURE, ZERO, Expr, total
from pmprog.model.declarations import Derived, Parameter, State, Structure, log_normal, normal
from pmprog.model.spec import Spec
from pmprog.model.term import Term
from pmprog.model.terms.covariates import per_sd


def _logit(
    logit: Expr,
    since_entry: Expr,
    x: Expr = ZERO,
    lateness: Expr = ZERO,
    slope_effect: Expr = ZERO,
    slope_entry: Expr = ZERO,
) -> Expr:
    return logit + (total(x * slope_effect, "covariate") + lateness * slope_entry) * since_entry


def term(spec: Spec) -> Term | None:
    if "own_slopes" not in spec.extras:
        return None
    scale = 0.5 * np.divide(spec.centres["logit_sd"], spec.centres["follow_up"])
    several, effect = len(spec.outcomes) > 1, 0.3 * scale.mean()
    by_entry = several and spec.entry_varies
    parameters = {
        "own_slopes_std": Parameter(log_normal(0.3 * scale, 0.5), (FEATURE,)),
        "slope_gammas": Parameter(
            normal(0, effect * per_sd(spec)), ("basis", "covariate"), role="auxiliary"
        ),
        "slope_entry_gammas": Parameter(
            normal(0, effect / spec.timing.spread), ("basis",), by_entry, "auxiliary"
        ),
    }
    formulas = {
        "slope_effect": Derived(
            lambda basis, slope_gammas: total(basis * slope_gammas, "basis"),
            ("covariate", FEATURE),
            several,
        ),
        "slope_entry": Derived(
            lambda basis, slope_entry_gammas: total(basis * slope_entry_gammas, "basis"),
            (FEATURE,),
            by_entry,
        ),
    }
    slopes = State(lambda own_slopes_std: own_slopes_std, lambda since_entry: since_entry)
    structure = Structure(formulas, {"logit": _logit}, states={"own_slopes": slopes})
    return Term("own_slopes", parameters, structure=structure)
