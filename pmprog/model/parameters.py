"""The model's free population parameters with their priors: the one table that all code reads."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pmprog.errors import InputError
from pmprog.model.families import FAMILIES
from pmprog.model.priors import Prior
from pmprog.model.spec import Spec

type _Default = tuple[str, Any, Any]  # a distribution, its mu and its sigma

REPARAMETRISED = ("log_g_mean", "log_v0", "log_v0_linear", "log_speed", "g_linear")


@dataclass(frozen=True)
class Parameter:
    dims: tuple[str, ...]
    prior: Prior
    default: Prior
    used: np.ndarray
    """Which entries the likelihood reads. The others are NaN in a fit."""
    positive: bool

    @property
    def bounds(self) -> tuple[np.ndarray, np.ndarray]:
        lower, upper = (np.broadcast_to(x, self.used.shape) for x in self.prior.support)
        return np.maximum(lower, 0.0) if self.positive else lower, upper

    @property
    def start(self) -> np.ndarray:
        """The median of the default prior."""
        mu = np.broadcast_to(self.default.parameters["mu"], self.used.shape)
        return np.exp(mu) if self.positive else mu.copy()

    def inside(self, value: Any) -> np.ndarray:
        """`value`, moved inside the prior's support where it lies outside."""
        lower, upper = self.bounds
        scale = self.start if self.positive else self.default.parameters["sigma"]
        margin = 0.25 * np.minimum(upper - lower, scale)
        return np.where(
            value <= lower, lower + margin, np.where(value >= upper, upper - margin, value)
        )


def _defaults(spec: Spec) -> Iterator[tuple[str, str, _Default, Any]]:
    """Name, dimensions, prior, and which entries are used."""

    def normal(mu: Any, sigma: Any) -> _Default:
        return "Normal", mu, sigma

    def log_normal(median: float, sigma: float) -> _Default:
        return "LogNormal", np.log(median), sigma

    def needed(name: str) -> list[bool]:
        return [name in FAMILIES[outcome.family].parameters for outcome in spec.outcomes]

    centre, spread, centres = spec.timing.centre, spec.timing.spread, spec.centres
    shared = spec.curve == "shared_speed"
    yield "tau_mean", "", normal(centre, 2 * spread), True
    yield "tau_std", "", log_normal(spread, 1), True
    yield "xi_std", "", log_normal(0.5, 0.7), True
    yield "zeta_std", "feature", log_normal(0.3, 0.7), spec.feature_speeds
    yield "log_g_mean", "feature", normal(centres.get("log_g_mean", 0), 2), ~spec.linear
    yield "g_linear", "feature", normal(centres.get("g_linear", 0), 2), spec.linear
    yield "log_v0", "feature", (own := normal(centres.get("log_v0_mean", 0), 1.5)), not shared
    yield "log_v0_linear", "feature", own, shared & spec.linear
    yield "log_speed", "", normal(centres.get("log_speed", 0), 1.5), shared
    yield "betas", "basis source", normal(0, 1), True

    gaps = [outcome.n_cuts - 1 for outcome in spec.outcomes]
    yield "noise_std", "feature", log_normal(0.1, 1), needed("noise_std")
    yield "dof", "feature", log_normal(6, 0.75), needed("dof")
    yield "precision", "feature", log_normal(30, 1.5), needed("precision")
    yield "cut_gaps", "feature gap", log_normal(2, 1), np.greater.outer(gaps, range(spec.n_gaps))

    per_sd = np.divide(x.widening, x.sd) if (x := spec.covariates) else np.zeros(0)
    yield "tau_effect", "covariate", normal(0, spread * per_sd), True
    yield "xi_effect", "covariate", normal(0, 0.5 * per_sd), True
    yield "gammas", "basis covariate", normal(0, per_sd), True

    yield "hazard_log_rate", "cause", normal(np.log(0.2 / spread), 2.5), True
    yield "hazard_time", "cause", normal(0, 1 / spread), True
    yield "hazard_rt", "cause", normal(0, 1 / spread), True
    yield "hazard_xi", "cause", normal(0, 1), True
    yield "hazard_sources", "cause source", normal(0, 1), True
    yield "hazard_effect", "cause covariate", normal(0, per_sd), True

    yield "subtype_logit", "subtype", normal(0, 1), True
    yield "subtype_xi_raw", "subtype", normal(0, 0.5), True
    yield "subtype_tau_raw", "subtype", normal(0, spread), True
    yield "subtype_sources_raw", "subtype source", normal(0, 2), True


def _override(name: str, parameter: Parameter, prior: Prior) -> Parameter:
    shape = parameter.used.shape
    for key, value in prior.parameters.items():
        if value.shape not in ((), shape[-1:], shape):
            raise InputError(
                f"The prior on {name} has {key} of shape {value.shape}; it needs one number or "
                f"shape {shape}, for {parameter.dims}."
            )
    result = replace(parameter, prior=prior)
    lower, upper = result.bounds
    uniform = all(np.ptp(value) == 0 for value in prior.parameters.values())
    centred = prior.distribution == "Normal" and prior.gaussian and not np.any(prior.gaussian[0])
    if "source" in parameter.dims and not (centred and uniform):
        raise InputError(
            f"Only the scale of the prior on {name} can change, as in Prior('Normal', sigma=2): "
            "the sampler relies on that prior being the same in every direction."
        )
    if "subtype" in parameter.dims and not uniform:
        raise InputError(f"The prior on {name} must be the same for every subtype.")
    if name in REPARAMETRISED and np.isfinite([lower, upper]).any():
        raise InputError(f"The prior on {name} must allow every real number, as Normal does.")
    if (lower >= upper).any():
        raise InputError(f"The prior on {name} allows no possible value.")
    return result


def parameters(spec: Spec) -> dict[str, Parameter]:
    """The parameters that this model has, with the user's priors in place of the defaults."""
    coords, table = spec.coords, {}
    for name, names, (kind, mu, sigma), mask in _defaults(spec):
        dims = tuple(names.split())
        if (used := np.full([len(coords[dim]) for dim in dims], mask, bool)).any():
            prior = Prior(kind, mu=mu, sigma=sigma)
            table[name] = Parameter(dims, prior, prior, used, kind == "LogNormal")
    for name, prior in spec.priors.items():
        if name not in table:
            raise InputError(
                f"This model has no prior named {name!r}. It has {', '.join(table)}, and "
                "log_g_std, which is a number."
            )
        table[name] = _override(name, table[name], prior)
    return table
