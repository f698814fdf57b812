"""Draws of the population, and what follows from them for any subjects' traits."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pmprog.inference.posterior import logit_scale
from pmprog.model import curves
from pmprog.model.families import FAMILIES
from pmprog.model.hazard import Hazard, hazard
from pmprog.model.spec import Spec


class Traits(NamedTuple):
    """Subjects under each draw. The first two axes are (draw, subject); either may be 1 long."""

    xi: np.ndarray
    tau: np.ndarray
    sources: np.ndarray
    zeta: np.ndarray
    """Its last axis is the feature, or is empty where every feature has the subject's speed."""
    x: np.ndarray
    """(subject, covariate), centred."""

    @classmethod
    def stacked(cls, spec: Spec, traits: np.ndarray, x: np.ndarray) -> "Traits":
        xi, tau, sources, zeta = (traits[..., part] for part in (0, 1, spec.sources, spec.zeta))
        return cls(xi, tau, sources, zeta, x)

    def take(self, subjects: np.ndarray | slice, draws: slice = slice(None)) -> "Traits":
        xi, tau, sources, zeta = (field[draws][:, subjects] for field in self[:-1])
        return Traits(xi, tau, sources, zeta, self.x[subjects])

    def means(self, spec: Spec) -> dict[str, np.ndarray]:
        """Each trait's mean over the draws, by name."""
        columns = np.column_stack([field.mean(0) for field in self[:-1]])
        return dict(zip(spec.traits, columns.T, strict=True))

    def rt(self, time: np.ndarray) -> np.ndarray:
        """Reparametrised time."""
        return np.exp(self.xi) * (time - self.tau)


@dataclass(frozen=True)
class Population:
    """`values` holds the population variables, each with the draw as its first axis.

    `k` is a feature's position. Results have the shape (draw, subject).
    """

    spec: Spec
    values: dict[str, np.ndarray]

    def __len__(self) -> int:
        return len(self.values["tau_mean"])

    def take(self, draws: np.ndarray | slice) -> "Population":
        return Population(self.spec, {name: value[draws] for name, value in self.values.items()})

    def resized(self, n: int) -> "Population":
        """`n` evenly spaced draws, repeated if there are fewer."""
        return self.take(np.arange(n) * len(self) // n)

    @cached_property
    def _scale(self) -> tuple[np.ndarray, np.ndarray]:
        return logit_scale(self.spec, self.values["g"])

    def typical(self, x: np.ndarray | None = None, subtype: int | None = None) -> Traits:
        """The subject at the prior's centre: for each row of `x`, or for the reference profile."""
        p = self.values
        x = np.zeros((1, len(self.spec.coords["covariate"]))) if x is None else x
        xi, tau = (
            p[name] @ x.T if name in p else np.zeros((len(self), len(x)))
            for name in ("xi_effect", "tau_effect")
        )
        offset = (
            np.zeros(2 + self.spec.n_sources) if subtype is None else self.offsets[:, None, subtype]
        )
        sources = np.zeros((*xi.shape, self.spec.n_sources)) + offset[..., 2:]
        tau = p["tau_mean"][:, None] + tau + offset[..., 1]
        return Traits(xi + offset[..., 0], tau, sources, sources[..., :0], x)

    @property
    def offsets(self) -> np.ndarray:
        """(draw, subtype, trait)."""
        p = self.values
        if self.spec.n_subtypes == 1:
            return np.zeros((len(self), 1, 2 + self.spec.n_sources))
        return np.dstack(
            [p[f"subtype_{name}"] for name in ("xi", "tau", "sources") if f"subtype_{name}" in p]
        )

    @property
    def shares(self) -> np.ndarray:
        """(draw, subtype)."""
        return self.values.get("subtype_share", np.ones((len(self), 1)))

    @property
    def spreads(self) -> np.ndarray:
        """(draw, 1, trait)."""
        ones = np.ones((len(self), self.spec.n_sources))
        return np.column_stack([self.values["xi_std"], self.values["tau_std"], ones])[:, None]

    @property
    def zeta_std(self) -> np.ndarray:
        """(draw, 1, feature), with no features if they have no speeds of their own."""
        return self.values.get("zeta_std", np.zeros((len(self), 0)))[:, None]

    def new_subjects(self, x: np.ndarray, rng: np.random.Generator) -> tuple[Traits, np.ndarray]:
        """Traits from the prior, independently under each draw, and their subtypes."""
        centre, shape = self.typical(x), (len(self), len(x))
        subtype = (rng.random((*shape, 1)) > self.shares.cumsum(1)[:, None, :-1]).sum(-1)
        own = self.spreads * rng.standard_normal((*shape, 2 + self.spec.n_sources))
        own += np.take_along_axis(self.offsets, subtype[..., None], 1)
        zeta = self.zeta_std * rng.standard_normal((*shape, self.zeta_std.shape[-1]))
        xi, tau = centre.xi + own[..., 0], centre.tau + own[..., 1]
        return Traits(xi, tau, own[..., 2:], zeta, x), subtype

    def deviations(self, traits: Traits) -> np.ndarray:
        """(draw, subject, trait): the traits less their prior means across subtypes."""
        centre = self.typical(traits.x)
        return np.dstack([traits.xi - centre.xi, traits.tau - centre.tau, traits.sources])

    def distances(self, traits: Traits) -> np.ndarray:
        """(draw, subject, subtype): the squared standardised distance from each subtype."""
        gaps = self.deviations(traits)[:, :, None] - self.offsets[:, None]
        own = np.square(traits.zeta / self.zeta_std).sum(-1, keepdims=True)
        return np.square(gaps / self.spreads[:, None]).sum(-1) + own

    def _v0(self, k: int, traits: Traits) -> np.ndarray:
        v0 = self.values["v0"][:, k, None]
        return v0 * np.exp(traits.zeta[..., k]) if traits.zeta.shape[-1] else v0

    def logit(self, k: int, traits: Traits, rt: np.ndarray) -> np.ndarray:
        p, shift = self.values, np.zeros((len(self), 1))
        for s in range(self.spec.n_sources):
            shift = shift + traits.sources[..., s] * p["mixing_matrix"][:, s, k, None]
        if "shift_effect" in p:
            shift = shift + p["shift_effect"][..., k] @ traits.x.T
        metric, intercept = (value[:, k, None, None] for value in self._scale)
        v0 = self._v0(k, traits)[..., None]
        return curves.logit(rt, shift[..., None], metric, v0, intercept)[..., 0]

    def _own(self, k: int) -> dict[str, np.ndarray]:
        names = FAMILIES[self.spec.outcomes[k].family].parameters
        return {name: self.values[name][:, None, k] for name in names}

    def curve(self, k: int, logit: np.ndarray) -> np.ndarray:
        """The expected measurement, in the user's units."""
        outcome = self.spec.outcomes[k]
        return outcome.to_user(FAMILIES[outcome.family].curve(outcome, logit, self._own(k)))

    def measure(self, k: int, logit: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """A measurement in the user's units, within the valid range and the detection limits."""
        outcome = self.spec.outcomes[k]
        values = outcome.to_user(FAMILIES[outcome.family].sample(outcome, logit, self._own(k), rng))
        if outcome.steps:
            values = values.round(10)
        return values.clip(*outcome.valid).clip(*outcome.limits)

    def misfit(self, k: int, logit: np.ndarray, y: np.ndarray) -> np.ndarray:
        """About the square of a standard normal where `y`, on the model's scale, fits."""
        outcome = self.spec.outcomes[k]
        return FAMILIES[outcome.family].misfit(outcome, logit, self._own(k), y)

    def crossing(self, k: int, traits: Traits, threshold: float) -> np.ndarray:
        """When the curve is at `threshold`: `inf` if it never gets there, `-inf` if always past."""
        outcome = self.spec.outcomes[k]
        y = outcome.to_model(threshold)
        if outcome.family == "bernoulli" and y == 1:  # when the sign becomes more likely than not
            y = 0.5
        if outcome.linear or not 0 < y < 1:
            target = np.array(y if outcome.linear else np.copysign(np.inf, y - 0.5))
        else:
            target = np.full((len(self), 1), np.log(y / (1 - y)))
            for step in 64 * 0.5 ** np.arange(45 * (outcome.family == "ordinal")):  # bisection
                target -= step * np.sign(outcome.to_model(self.curve(k, target)) - y)
        pace = self._scale[0][:, k, None] * self._v0(k, traits) * np.exp(traits.xi)
        return traits.tau + (target - self.logit(k, traits, np.zeros((1, 1)))) / pace

    def hazard(self, traits: Traits) -> Hazard:
        """Its arrays have the shape (draw, subject, cause)."""
        p = {
            name: value[:, None] for name, value in self.values.items() if name.startswith("hazard")
        }
        return hazard(p, self.spec.timing.centre, traits.tau, traits.xi, traits.sources, traits.x)
