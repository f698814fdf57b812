"""A score in whole steps between two ends: a beta-binomial around the curve."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from pmprog.compile.arrays import Labelled
from pmprog.compile.expressions import FEATURE, Expr, apply
from pmprog.compile.primitives import log_rising_factorials
from pmprog.data.outcomes import Outcome
from pmprog.model.curves import log_odds, sigmoid
from pmprog.model.declarations import Parameter, Structure, log_normal
from pmprog.model.families.family import LARGEST, Family, Own, Widened
from pmprog.native.special import LIMIT

SHORT = 36  # steps; a product of more terms could overflow below the largest precision


def _held(logit: Any) -> Any:
    """Within the range in which both shapes stay above zero."""
    return np.clip(logit, -LIMIT, LIMIT)


def _shapes(logit: Any, p: Own) -> dict[str, Any]:
    held = _held(logit)
    return {"alpha": p["precision"] * sigmoid(held), "beta": p["precision"] * sigmoid(-held)}


def _log_gamma(x: Expr) -> Expr:
    return apply("gammaln", x)


def _log_density(o: Outcome, logit: Expr, p: Own, y: Expr) -> Expr:
    """Short scales multiply out the rising factorials, and long ones use log-gammas.

    It keeps falling past the limit on the logit. On a plateau, a chain that strays in warm-up would
    never come back.
    """
    (alpha, beta), n, precision = _shapes(logit, p).values(), p["steps"], p["precision"]
    if o.steps <= SHORT:
        rising = log_rising_factorials(alpha, beta, y, n)
    else:
        rising = _log_gamma(alpha + y) - _log_gamma(alpha)
        rising += _log_gamma(beta + (n - y)) - _log_gamma(beta)
    ways = _log_gamma(n + 1) - _log_gamma(y + 1) - _log_gamma(n - y + 1)
    falling = (logit - _held(logit)) * (y - n * (logit > 0))
    return ways + rising + _log_gamma(precision) - _log_gamma(precision + n) + falling


def _effective_steps(steps: Any, precision: Any) -> Any:
    """Those of a binomial with the same variance."""
    return steps * (precision + 1) / (precision + steps)


def _widened(o: Outcome, logit: Expr, p: Own, y: Expr, variance: Expr) -> Widened:
    """The beta takes on the spread of the curve. A far value moves the logit along the secant."""
    median, share = sigmoid(logit), y / p["steps"]
    location = logit + (0.5 - median) * variance / (1 + variance / 4)
    mean, steps = sigmoid(location), _effective_steps(p["steps"], p["precision"])
    precision = 1 / (1 / p["precision"] + variance * mean * (1 - mean))
    midway = (mean + share) / 2
    information = steps * midway * (1 - midway)
    kept = 1 / (1 + variance * information)
    score = steps * (share - mean) * kept
    return Widened(location, {**p, "precision": precision}, score, information * kept)


def _sample(o: Outcome, logit: np.ndarray, p: Own, rng: np.random.Generator) -> np.ndarray:
    return rng.binomial(o.steps, rng.beta(*_shapes(logit, p).values())) / o.steps


def _misfit(o: Outcome, logit: np.ndarray, p: Own, y: np.ndarray) -> np.ndarray:
    """The binomial deviance."""
    up = np.logaddexp(0, -logit) + np.log(y + 1e-300)
    down = np.logaddexp(0, logit) + np.log(1 - y + 1e-300)
    return 2 * (y * up + (1 - y) * down) * _effective_steps(o.steps, p["precision"])


def _structure(outcomes: Sequence[Outcome]) -> Structure:
    return Structure(constants={"steps": Labelled([o.steps for o in outcomes], (FEATURE,))})


FAMILY = Family(
    distribution=lambda o, logit, p: ("BetaBinomial", {"n": o.steps, **_shapes(logit, p)}),
    mean=lambda o, logit, p: sigmoid(logit),
    sample=_sample,
    misfit=_misfit,
    widened=_widened,
    parameters=lambda outcomes: {
        "precision": Parameter(log_normal(30, 1.5), (FEATURE,), largest=LARGEST)
    },
    structure=_structure,
    reads=("precision", "steps"),
    link=lambda o, curve: log_odds(curve),
    noise=("precision", -0.5),
    noise_share=0.3,
    discrete=True,
    log_density=_log_density,
    information=lambda logit, p: (
        sigmoid(logit) * (1 - sigmoid(logit)) * _effective_steps(p["steps"], p["precision"])
    ),
)
