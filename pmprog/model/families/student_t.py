"""Noise with heavy tails."""

import numpy as np

from pmprog.compile.expressions import FEATURE
from pmprog.compile.primitives import log_student_cdf
from pmprog.data.outcomes import Outcome
from pmprog.model.declarations import Parameter, log_normal
from pmprog.model.families import gaussian
from pmprog.model.families.family import LARGEST, Family, Own


def _misfit(o: Outcome, mean: np.ndarray, p: Own, y: np.ndarray) -> np.ndarray:
    """Wallace's normal approximation to Student's t."""
    dof, square = p["dof"], gaussian.misfit(o, mean, p, y)
    return dof * ((8 * dof + 1) / (8 * dof + 3)) ** 2 * np.log1p(square / dof)


FAMILY = Family(
    distribution=lambda o, mean, p: (
        "StudentT",
        {"mu": mean, "sigma": p["noise_std"], "nu": p["dof"]},
    ),
    mean=lambda o, mean, p: mean,
    sample=lambda o, mean, p, rng: mean + p["noise_std"] * rng.standard_t(p["dof"], mean.shape),
    misfit=_misfit,
    parameters=lambda outcomes: {
        "noise_std": gaussian.NOISE_STD,
        "dof": Parameter(log_normal(6, 0.75), (FEATURE,), largest=LARGEST),
    },
    reads=("noise_std", "dof"),
    noise=("noise_std", 1),
    log_cdf=lambda residual, p: log_student_cdf(p["dof"], residual / p["noise_std"]),
    information=lambda mean, p: (p["dof"] + 1) / (p["dof"] + 3) / p["noise_std"] ** 2,
)
