"""A bound on the steepness of a yes/no feature or a grade that almost never goes back.

Such data fit a step better than any curve, so the likelihood grows without end with the slope and
the cut points. Steepness is the logit's slope times `tau_std`: how far apart in the logit timing
puts the subjects. It has no unit.
"""

from typing import Any

import numpy as np

from pmprog.compile.arrays import Labelled
from pmprog.compile.expressions import FEATURE, Expr, total, where
from pmprog.model.declarations import Structure
from pmprog.model.spec import Spec
from pmprog.model.term import Term

STEEPEST = 9.0
"""A standard deviation of timing then takes the chance of a yes from 1% to 99%. A lower bound
mixes faster, but the fit evades it by making every subject faster and every feature slower."""
_SOFTNESS = 0.05  # in the logarithm


def _log_prior(slope: Expr, tau_std: Expr, one_way: Expr) -> Any:
    """Zero up to the bound, and a narrow normal's past it."""
    excess = np.maximum(np.log(slope * tau_std / STEEPEST), 0)
    return total(where(one_way, -0.5 * (excess / _SOFTNESS) ** 2, 0.0), FEATURE)


def term(spec: Spec) -> Term | None:
    """The user's own prior on the slopes replaces it. The other features bound a shared speed."""
    one_way = [outcome.one_way for outcome in spec.outcomes]
    if not any(one_way) or "log_v0" in spec.priors or spec.curve == "shared_speed":
        return None
    constants = {"one_way": Labelled(np.array(one_way), (FEATURE,))}
    return Term("steepness", structure=Structure(constants=constants, log_prior=_log_prior))
