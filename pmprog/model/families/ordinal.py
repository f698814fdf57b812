"""A grade: how many cut points a logistic variable around the logit has passed."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from pmprog.compile.arrays import Labelled
from pmprog.compile.expressions import FEATURE, Expr, softplus, total, where
from pmprog.data.outcomes import Outcome
from pmprog.model.curves import flattening, log_odds, sigmoid
from pmprog.model.declarations import Derived, Parameter, Structure, log_normal
from pmprog.model.families.family import Family, Own, Widened, squared_score

_FAR = 1e100  # a cut point that no logit reaches
_ADVICE = "If a grade never goes back, its cut points have no clear scale: try family='score'."


def _has_cut(outcomes: Sequence[Outcome]) -> np.ndarray:
    """(feature, cut)."""
    cuts = [outcome.n_cuts for outcome in outcomes]
    return np.greater.outer(cuts, range(max(cuts)))


def _parameters(outcomes: Sequence[Outcome]) -> dict[str, Parameter]:
    used = _has_cut(outcomes)[:, 1:]
    return {"cut_gaps": Parameter(log_normal(2, 1), (FEATURE, "gap"), used, "auxiliary", _ADVICE)}


def _structure(outcomes: Sequence[Outcome]) -> Structure:
    """Each cut point is the sum of the gaps below it, less the mean of such sums."""
    used = _has_cut(outcomes)
    below = np.tri(used.shape[1], used.shape[1] - 1, -1) * used[..., None]
    weights = below - below.sum(1, keepdims=True) / np.maximum(used.sum(1), 1)[:, None, None]
    cutpoints = Derived(
        lambda gap_weights, cut_gaps: total(gap_weights * cut_gaps, "gap"),
        (FEATURE, "cut"),
        used,
        advice=_ADVICE,
    )
    return Structure(
        formulas={
            "cutpoints": cutpoints,
            "cuts": lambda has_cut, cutpoints: np.where(has_cut, cutpoints, _FAR),
        },
        constants={
            "gap_weights": Labelled(weights, (FEATURE, "cut", "gap")),
            "has_cut": Labelled(used, (FEATURE, "cut")),
            "cut_number": Labelled(np.arange(used.shape[1]), ("cut",)),
            "n_cuts": Labelled(used.sum(1), (FEATURE,)),
        },
    )


def _between(p: Own, y: Expr) -> tuple[Expr, Expr]:
    """The cut points below and above a grade."""

    def cut(number: Expr) -> Expr:
        return total(where(p["cut_number"] == number, p["cuts"], 0), "cut")

    low, high = where(y > 0, cut(y - 1), -_FAR), where(y < p["n_cuts"], cut(y), _FAR)
    return p.get("flatter", 1) * low, p.get("flatter", 1) * high


def log_chance_between(low: Expr, high: Expr, logit: Any) -> Any:
    """That a logistic variable around `logit` lies between two cut points."""
    return np.log(1 - np.exp(low - high)) - softplus(low - logit) - softplus(logit - high)


def _widened(o: Outcome, logit: Expr, p: Own, y: Expr, variance: Expr) -> Widened:
    flatter = flattening(variance)
    own = {**p, "flatter": flatter}
    low, high = _between(own, y)
    above, below = sigmoid(flatter * logit - low), sigmoid(high - flatter * logit)
    information = above * (1 - above) + below * (1 - below)
    score = flatter * (below - above)
    return Widened(flatter * logit, own, score, information / (1 + variance * information))


def _mean(o: Outcome, logit: np.ndarray, p: Own) -> Any:
    return sum(sigmoid(logit - p["cuts"][..., i]) for i in range(o.steps)) / o.steps


def _sample(o: Outcome, logit: np.ndarray, p: Own, rng: np.random.Generator) -> np.ndarray:
    latent = logit + rng.logistic(size=logit.shape)
    return np.mean([latent > p["cuts"][..., i] for i in range(o.steps)], axis=0)


def _misfit(o: Outcome, logit: np.ndarray, p: Own, y: np.ndarray) -> np.ndarray:
    sides = (np.where(np.round(y * o.steps) > i, 1, -1) for i in range(o.steps))
    tails = [sigmoid(side * (logit - p["cuts"][..., i])) for i, side in enumerate(sides)]
    return squared_score(np.min(tails, axis=0))


FAMILY = Family(
    distribution=lambda o, logit, p: (
        "OrderedLogistic",
        {"eta": logit, "cutpoints": p.get("flatter", 1) * p["cuts"], "compute_p": False},
    ),
    mean=_mean,
    sample=_sample,
    misfit=_misfit,
    widened=_widened,
    parameters=_parameters,
    structure=_structure,
    reads=("cuts", "cut_number", "n_cuts"),
    link=lambda o, curve: log_odds(curve),
    noise_share=0.3,
    discrete=True,
    log_density=lambda o, logit, p, y: log_chance_between(*_between(p, y), logit),
)
