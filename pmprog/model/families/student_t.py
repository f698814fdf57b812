"""Noise with heavy tails."""

import numpy as np

from pmprog.compile.expressions import FEATURE, Expr
from pmprog.compile.primitives import log_student_cdf
from pmprog.data.outcomes import Outcome
from pmprog.model.declarations import Parameter, log_normal
from pmprog.model.families import gaussian
from pmprog.model.families.family import LARGEST, Family, Own, Widened


def _misfit(o: Outcome, mean: np.ndarray, p: Own, y: np.ndarray) -> np.ndarray:
    """Wallace's normal approximation to Student's t."""
    dof, square = p["dof"], gaussian.misfit(o, mean, p, y)
    return dof * ((8 * dof + 1) / (8 * dof + 3)) ** 2 * np.log1p(square / dof)


def _widened(o: Outcome, mean: Expr, p: Own, y: Expr, variance: Expr) -> Widened:
    """A far value may be a bad day or a lasting change, so it is followed only in part."""
    normal = gaussian.widened(o, mean, p, y, variance)
    weight = (p["dof"] + 1) / (p["dof"] + (y - mean) * normal.score)
    return normal._replace(score=normal.score * weight**0.5)


FAMILY = Family(
    distribution=lambda o, mean, p: (
        "StudentT",
        {"mu": mean, "sigma": p["noise_std"], "nu": p["dof"]},
    ),
    mean=lambda o, mean, p: mean,
    sample=lambda o, mean, p, rng: mean + p["noise_std"] * rng.standard_t(p["dof"], mean.shape),
    misfit=_misfit,
    widened=_widened,
    tails=lambda p, shape, rng: np.sqrt(p["dof"] / rng.chisquare(p["dof"], shape)),
    parameters=lambda outcomes: {
        "noise_std": gaussian.NOISE_STD,
        "dof": Parameter(log_normal(6, 0.75), (FEATURE,), largest=LARGEST),
    },
    reads=("noise_std", "dof"),
    noise=("noise_std", 1),
    log_cdf=lambda residual, p: log_student_cdf(p["dof"], residual / p["noise_std"]),
    information=lambda mean, p: (p["dof"] + 1) / (p["dof"] + 3) / p["noise_std"] ** 2,
)
