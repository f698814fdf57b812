"""Normal noise around the curve."""

import numpy as np

from pmprog.compile.expressions import FEATURE, Expr
from pmprog.compile.primitives import log_normal_cdf
from pmprog.data.outcomes import Outcome
from pmprog.model.declarations import Parameter, log_normal
from pmprog.model.families.family import Family, Own, Widened

NOISE_STD = Parameter(
    log_normal(0.1, 1),
    (FEATURE,),
    advice=(
        "Noise is hard to tell from real differences when subjects have one visit each, or when "
        "many values lie exactly at an end. For whole numbers, try family='score'."
    ),
)


def misfit(o: Outcome, mean: np.ndarray, p: Own, y: np.ndarray) -> np.ndarray:
    return ((y - np.clip(mean, *o.model_limits)) / p["noise_std"]) ** 2


def widened(o: Outcome, mean: Expr, p: Own, y: Expr, variance: Expr) -> Widened:
    total = p["noise_std"] ** 2 + variance
    return Widened(mean, {**p, "noise_std": total**0.5}, (y - mean) / total, 1 / total)


FAMILY = Family(
    distribution=lambda o, mean, p: ("Normal", {"mu": mean, "sigma": p["noise_std"]}),
    mean=lambda o, mean, p: mean,
    sample=lambda o, mean, p, rng: mean + p["noise_std"] * rng.standard_normal(mean.shape),
    misfit=misfit,
    widened=widened,
    parameters=lambda outcomes: {"noise_std": NOISE_STD},
    reads=("noise_std",),
    noise=("noise_std", 1),
    log_cdf=lambda residual, p: log_normal_cdf(residual / p["noise_std"]),
)
