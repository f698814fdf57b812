"""What terms and families declare: parameters, traits and the formulas that join them.

A formula is a function that takes what it needs by name: parameters, traits, constants and other
formulas, of any term. An argument with a default is for something that a model may lack.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np

from pmprog.compile.arrays import Labelled
from pmprog.data.cohort import Cohort
from pmprog.model.priors import Prior

type Formula = Callable[..., Any]
type Values = dict[str, np.ndarray]
"""Arrays by name, with the same leading axes, such as none, (draw,) or (chain, draw)."""
type Role = Literal["main", "logarithm", "auxiliary"]
"""The report lists the first kind, `summary` the first two, and `idata` holds all."""


def normal(mu: Any, sigma: Any) -> Prior:
    return Prior("Normal", mu=mu, sigma=sigma)


def log_normal(median: Any, sigma: float) -> Prior:
    return Prior("LogNormal", mu=np.log(median), sigma=sigma)


@dataclass(frozen=True)
class Parameter:
    """A free variable of the population."""

    default: Prior
    """It also decides whether the parameter is positive, its scale and where sampling starts."""
    dims: tuple[str, ...] = ()
    used: Any = True
    """Which entries the model reads. A parameter with none is left out."""
    role: Role = "main"
    advice: str = ""
    """What to try if it mixes worst."""
    around: str | None = None
    """Another parameter, which is the mean of its normal prior."""
    largest: float = np.inf
    """Where the density is cut off, since rounding overwhelms it."""
    may_vanish: bool = False
    """For a spread that the data may hardly tell from zero. It affects speed alone."""
    override: Prior | None = None

    @property
    def prior(self) -> Prior:
        return self.override or self.default

    @property
    def positive(self) -> bool:
        return bool(np.all(self.default.support[0] >= 0))

    @property
    def bounds(self) -> tuple[np.ndarray, np.ndarray]:
        lower, upper = (np.broadcast_to(x, np.shape(self.used)) for x in self.prior.support)
        return np.maximum(lower, 0.0) if self.positive else lower, upper

    @property
    def start(self) -> np.ndarray:
        return np.full(np.shape(self.used), self.default.typical[0])

    def inside(self, value: Any) -> np.ndarray:
        """`value`, moved inside the prior's support where it lies outside."""
        lower, upper = self.bounds
        margin = 0.25 * np.minimum(upper - lower, self.default.typical[1])
        return np.where(
            value <= lower, lower + margin, np.where(value >= upper, upper - margin, value)
        )


@dataclass(frozen=True)
class Derived:
    """A formula of the population's parameters that has a name of its own in a fit."""

    formula: Formula
    dims: tuple[str, ...]
    used: Any = True
    role: Role = "main"
    advice: str = ""


@dataclass(frozen=True)
class Trait:
    """A subject's own variable. Its prior is normal, around the formula `<name>_centre`.

    Its centre and spread may read other traits, in any order that has no circle.
    """

    spread: str | float
    """The standard deviation, or the parameter or formula that is."""
    dims: tuple[str, ...] = ()
    centre: float = 0.0
    """For a trait with no such formula."""
    linear: bool = False
    """Whether the logit is linear in all such traits together, given the others."""
    multiplies: Formula | None = None
    """For a log speed: what its exponential multiplies, since the data see only the product."""


@dataclass(frozen=True)
class State:
    """A normal variable of each subject and feature, which adds to the logit.

    It is not sampled: `filtering` sums it out of the likelihood, and it is drawn afterwards.
    """

    spread: Formula
    loading: Formula = lambda: 1.0
    """What it is multiplied by in the logit."""
    persistence: Formula = lambda: 1.0
    """Its correlation with itself over the `time_between` two visits."""
    start: Formula | None = None
    """For one that wanders, its spread at the first visit. That then tends to `spread`."""
    mean: Formula = lambda: 0.0
    """For one that wanders. It may change from visit to visit."""


class Rotation(NamedTuple):
    """A dimension along which the model cannot see a rotation."""

    dim: str
    parameter: str
    """The matrix, with `dim` last, that is sampled in triangular form."""
    loadings: Formula
    """By feature and `dim`. Draws are turned to the principal axes of these."""


class Mixture(NamedTuple):
    """Latent classes, which the traits' centres run along and which have no order."""

    dim: str
    shares: str
    single: Any
    """The `Spec` of the same model with one class, which is sampled first."""
    split: Callable[[Values, Values, np.random.Generator], Values]
    """A start, from that model's mean parameters and its traits less their centres."""


@dataclass(frozen=True)
class Structure:
    """What a term that ships with pmprog can declare beyond the arguments of `Term`."""

    formulas: Mapping[str, Formula | Derived] = field(default_factory=dict)
    hooks: Mapping[str, Formula] = field(default_factory=dict)
    """Changes to other terms' formulas. Each gets the value so far under the formula's name."""
    constants: Mapping[str, Labelled] = field(default_factory=dict)
    subject_data: Mapping[str, tuple[tuple[str, ...], Callable[[Cohort], Any]]] = field(
        default_factory=dict
    )
    """Each has its dimensions after the subject's, and a function that reads it."""
    defaults: Mapping[str, Prior] = field(default_factory=dict)
    """Default priors for other terms' parameters, if the model has them, in place of their own."""
    states: Mapping[str, State] = field(default_factory=dict)
    precision: Formula | None = None
    """By feature, the factor by which its traits change what a subject's cells say. It serves the
    sites, and affects speed alone."""
    likelihood: Formula | None = None
    """A subject's log density of anything but the features."""
    log_prior: Formula | None = None
    """A further log density of the population, which joins its parameters' priors."""
    working: Mapping[str, Derived] = field(default_factory=dict)
    """Better variables to sample than the `replaced` parameters, with a constant Jacobian."""
    replaced: Mapping[str, Formula] = field(default_factory=dict)
    """Those parameters, from the working variables."""
    rotation: Rotation | None = None
    mixture: Mixture | None = None
    start: Callable[[Cohort, Callable[[str], np.ndarray]], Values] | None = None
    """Better starting values for its parameters, given a way to look up the first ones."""
