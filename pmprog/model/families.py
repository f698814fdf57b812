"""How a measurement scatters around its curve.

Each family takes `eta`, the linear predictor, and `p`, its own parameters for one feature. Values
are on the model's scale. In NumPy the arrays in `p` broadcast against `eta`; cut points have one
more axis, the last.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from pmprog.data.outcomes import Outcome
from pmprog.model.curves import sigmoid

type Values = Mapping[str, Any]


def _link(outcome: Outcome, eta: Any, p: Values) -> Any:
    return eta if outcome.linear else sigmoid(eta)


def _expected_level(outcome: Outcome, eta: Any, p: Values) -> Any:
    cuts = p["cutpoints"]
    return sum(sigmoid(eta - cuts[..., i]) for i in range(outcome.steps)) / outcome.steps


@dataclass(frozen=True)
class Family:
    parameters: tuple[str, ...]
    sample: Callable[[Outcome, Any, Values, np.random.Generator], np.ndarray]
    """Draws of a measurement, in NumPy."""
    declare: Callable[[Any, Outcome, Any, Values], tuple[Any, dict[str, Any]]]
    """Given the `pymc` module: the distribution and its arguments. A discrete one counts steps."""
    misfit: Callable[[Outcome, Any, Values, Any], np.ndarray]
    """How far a value lies from the curve, roughly as the square of a standard normal."""
    curve: Callable[[Outcome, Any, Values], Any] = _link
    """The expected measurement, which rises with `eta`."""


def _sample_gaussian(o: Outcome, eta: Any, p: Values, rng: np.random.Generator) -> np.ndarray:
    return _link(o, eta, p) + p["noise_std"] * rng.standard_normal(eta.shape)


def _sample_student_t(o: Outcome, eta: Any, p: Values, rng: np.random.Generator) -> np.ndarray:
    return _link(o, eta, p) + p["noise_std"] * rng.standard_t(p["dof"], eta.shape)


def _shapes(eta: Any, p: Values) -> dict[str, Any]:
    tiny = 1e-130  # keeps both shapes above zero where the sigmoid underflows
    return {
        "alpha": p["precision"] * sigmoid(eta) + tiny,
        "beta": p["precision"] * sigmoid(-eta) + tiny,
    }


def _sample_score(o: Outcome, eta: Any, p: Values, rng: np.random.Generator) -> np.ndarray:
    return rng.binomial(o.steps, rng.beta(*_shapes(eta, p).values())) / o.steps


def _sample_ordinal(o: Outcome, eta: Any, p: Values, rng: np.random.Generator) -> np.ndarray:
    latent = eta + rng.logistic(size=eta.shape)
    return np.mean([latent > p["cutpoints"][..., i] for i in range(o.steps)], axis=0)


def _sample_bernoulli(o: Outcome, eta: Any, p: Values, rng: np.random.Generator) -> np.ndarray:
    return 1.0 * (rng.random(eta.shape) < sigmoid(eta))


def _squared_score(tail: np.ndarray) -> np.ndarray:
    from scipy.special import ndtri

    return ndtri(np.clip(tail, 1e-300, 0.5)) ** 2


def _misfit_gaussian(o: Outcome, eta: Any, p: Values, y: Any) -> np.ndarray:
    return ((y - np.clip(_link(o, eta, p), *o.model_limits)) / p["noise_std"]) ** 2


def _misfit_student_t(o: Outcome, eta: Any, p: Values, y: Any) -> np.ndarray:
    """Wallace's normal approximation to Student's t."""
    dof = p["dof"]
    return (
        dof * ((8 * dof + 1) / (8 * dof + 3)) ** 2 * np.log1p(_misfit_gaussian(o, eta, p, y) / dof)
    )


def _misfit_score(o: Outcome, eta: Any, p: Values, y: Any) -> np.ndarray:
    """The binomial deviance, over the excess variance."""
    up, down = (
        np.logaddexp(0, -eta) + np.log(y + 1e-300),
        np.logaddexp(0, eta) + np.log(1 - y + 1e-300),
    )
    return (
        2 * o.steps * (y * up + (1 - y) * down) * (p["precision"] + 1) / (p["precision"] + o.steps)
    )


def _misfit_ordinal(o: Outcome, eta: Any, p: Values, y: Any) -> np.ndarray:
    cuts, level = p.get("cutpoints", np.zeros(1)), np.round(y * o.steps)
    tails = [sigmoid(np.where(level > i, 1, -1) * (eta - cuts[..., i])) for i in range(o.steps)]
    return _squared_score(np.min(tails, axis=0))


FAMILIES = {
    "gaussian": Family(
        ("noise_std",),
        _sample_gaussian,
        lambda pm, o, eta, p: (pm.Normal, {"mu": _link(o, eta, p), "sigma": p["noise_std"]}),
        _misfit_gaussian,
    ),
    "student_t": Family(
        ("noise_std", "dof"),
        _sample_student_t,
        lambda pm, o, eta, p: (
            pm.StudentT,
            {"mu": _link(o, eta, p), "sigma": p["noise_std"], "nu": p["dof"]},
        ),
        _misfit_student_t,
    ),
    "score": Family(
        ("precision",),
        _sample_score,
        lambda pm, o, eta, p: (pm.BetaBinomial, {"n": o.steps, **_shapes(eta, p)}),
        _misfit_score,
    ),
    "ordinal": Family(
        ("cutpoints",),
        _sample_ordinal,
        lambda pm, o, eta, p: (
            pm.OrderedLogistic,
            {"eta": eta, "cutpoints": p["cutpoints"][..., : o.steps], "compute_p": False},
        ),
        _misfit_ordinal,
        curve=_expected_level,
    ),
    "bernoulli": Family(
        (),
        _sample_bernoulli,
        lambda pm, o, eta, p: (pm.Bernoulli, {"logit_p": eta}),
        _misfit_ordinal,
    ),
}
