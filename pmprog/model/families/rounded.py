"""A score with few steps: the curve at a noisy logit, rounded to the nearest step.

Unlike the beta-binomial, it can be steadier than a binomial, as ratings of a few grades are.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from pmprog.compile import expressions as ex
from pmprog.compile.arrays import Labelled
from pmprog.compile.expressions import FEATURE, Expr
from pmprog.data.outcomes import Outcome
from pmprog.model.curves import AS_LOGISTIC, log_odds, sigmoid
from pmprog.model.declarations import Parameter, Structure, log_normal
from pmprog.model.families.family import Family, Own, Widened, squared_score
from pmprog.model.families.ordinal import log_chance_between

_FAR = 1e6  # a cut point that no logit reaches


def _cut(y: Any, steps: Any) -> Any:
    """The logit at which the curve is halfway from step `y` to the next."""
    inner = np.log(np.maximum(y + 0.5, 0.5) / np.maximum(steps - y - 0.5, 0.5))
    return np.where(y < 0, -_FAR, np.where(y < steps, inner, _FAR))


def _gaps(logit: Any, p: Own, y: Any) -> tuple[Any, Any]:
    """The cut points below and above `y`, from the logit and in units of the noise."""
    return (_cut(y - 1, p["steps"]) - logit) / p["blur"], (_cut(y, p["steps"]) - logit) / p["blur"]


def _cuts(steps: int) -> Expr:
    return ex.data(f"cuts of {steps} steps", f"step of {steps}")


def _structure(outcomes: Sequence[Outcome]) -> Structure:
    constants = {"steps": Labelled([o.steps for o in outcomes], (FEATURE,))}
    for steps in {o.steps for o in outcomes if o.family == "rounded"}:
        name, axes, _ = _cuts(steps).detail
        constants[name] = Labelled(_cut(np.arange(steps), steps), axes)
    return Structure(constants=constants)


def _widened(o: Outcome, logit: Expr, p: Own, y: Expr, variance: Expr) -> Widened:
    """The information is the curvature, scaled so that it never takes all the variance."""
    own = {**p, "blur": (p["blur"] ** 2 + AS_LOGISTIC * variance) ** 0.5}
    under_low, under_high = map(sigmoid, _gaps(logit, own, y))
    curvature = (under_low * (1 - under_low) + under_high * (1 - under_high)) / own["blur"] ** 2
    score = (under_low + under_high - 1) / own["blur"]
    return Widened(logit, own, score, 2 * AS_LOGISTIC * curvature)


def _sample(o: Outcome, logit: np.ndarray, p: Own, rng: np.random.Generator) -> np.ndarray:
    noisy = logit + p["blur"] * rng.logistic(size=logit.shape)
    return np.round(sigmoid(noisy) * o.steps) / o.steps


def _misfit(o: Outcome, logit: np.ndarray, p: Own, y: np.ndarray) -> np.ndarray:
    low, high = _gaps(logit, p, np.round(y * o.steps))
    return squared_score(np.minimum(sigmoid(-low), sigmoid(high)))


FAMILY = Family(
    distribution=lambda o, logit, p: (
        "OrderedLogistic",
        {"eta": logit / p["blur"], "cutpoints": _cuts(o.steps) / p["blur"], "compute_p": False},
    ),
    mean=lambda o, logit, p: sigmoid(logit),
    sample=_sample,
    misfit=_misfit,
    widened=_widened,
    parameters=lambda outcomes: {"blur": Parameter(log_normal(0.3, 0.7), (FEATURE,))},
    structure=_structure,
    reads=("blur", "steps"),
    link=lambda o, curve: log_odds(curve),
    noise=("blur", 1),
    noise_share=0.7,
    discrete=True,
    log_density=lambda o, logit, p, y: log_chance_between(*_gaps(logit, p, y), 0.0),
)
