"""Noise and drift are wider in some subjects than in others, and change with the feature's level.

With this term a continuous feature also has heavy tails, unless its family is declared.
"""

from typing import Any

import numpy as np

from pmprog.compile.arrays import Labelled
from pmprog.compile.expressions import FEATURE, Expr
from pmprog.model.declarations import Formula, Parameter, Structure, Trait, log_normal, normal
from pmprog.model.families import family_of
from pmprog.model.priors import Prior
from pmprog.model.spec import Spec
from pmprog.model.term import Term

_LEAST_NOISE = 0.15  # as a share of the jitter between visits


def _width(
    scatter: Expr, scatter_level: Expr, curve: Expr, value_mean: Expr, value_sd: Expr
) -> Any:
    """The level counts in standard deviations of the feature, and levels off beyond about two."""
    level = (curve - value_mean) / value_sd
    return np.exp(scatter + scatter_level * level * (1 + level**2 / 4) ** -0.5)


def _noise(noise: Expr, width: Expr, least_noise: Expr) -> Expr:
    """Values that pile up at an end would fit a noise of zero best, so there is a floor."""
    return ((noise * width) ** 2 + least_noise**2) ** 0.5


def term(spec: Spec) -> Term | None:
    if "scatter" not in spec.extras:
        return None
    parameters = {
        "scatter_std": Parameter(log_normal(0.25, 0.4), may_vanish=True),
        "scatter_level": Parameter(normal(0, 0.25), (FEATURE,)),
    }
    hooks: dict[str, Formula] = {
        "noise": _noise,
        "volatility": lambda volatility, width: volatility * width,
        "unsteadiness": lambda unsteadiness, scatter: unsteadiness * np.exp(scatter),
    }
    constants = {n: Labelled(spec.centres[n], (FEATURE,)) for n in ("value_mean", "value_sd")}
    shares = [family_of(outcome).noise_share for outcome in spec.outcomes]
    constants["noise_share"] = Labelled(shares, (FEATURE,))
    is_continuous = [not family_of(outcome).discrete for outcome in spec.outcomes]
    least = _LEAST_NOISE * np.multiply(spec.centres["jitter"], is_continuous)
    constants["least_noise"] = Labelled(least, (FEATURE,))
    structure = Structure(
        {"width": _width},
        hooks,
        constants,
        defaults={"dof": Prior("TruncatedNormal", mu=6, sigma=15, lower=3)},
        precision=lambda scatter, noise_share: np.exp(-2 * noise_share * scatter),
    )
    return Term(
        "scatter", parameters, traits={"scatter": Trait("scatter_std")}, structure=structure
    )
