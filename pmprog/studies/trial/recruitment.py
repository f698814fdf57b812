"""Who comes to screening, and who is eligible."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from pmprog.data.treatments import Regimen, Treatment
from pmprog.fit import Fit
from pmprog.model.spec import Spec
from pmprog.results.arrival import entry_times
from pmprog.results.population import Population
from pmprog.studies.trial.candidates import Candidates
from pmprog.studies.trial.protocol import Protocol

_PROFILES = 20_000


def background(spec: Spec, time: np.ndarray, x: np.ndarray) -> dict[str, np.ndarray]:
    """`TIME` and the covariates, no longer centred."""
    raw = x + spec.covariates.mean if spec.covariates else x
    return {"TIME": time, **dict(zip(spec.coords["covariate"], raw.T, strict=True))}


def with_planned_treatment(population: Population, slowing: float) -> Population:
    """The model with the trial's treatment, after any that it was fitted with.

    Nobody in the cohort had it, so the course of a fitted trial's control arm stays as it was.
    """
    spec, values = population.spec, dict(population.values)
    treatment = Treatment("planned arm", "slowing", randomised=True)
    values["speed_ratio"] = np.c_[population.speed_ratio, np.full(len(population), 1 - slowing)]
    priors = dict(spec.priors)
    for name, parameter in population.model.parameters.items():
        if "treatment" in parameter.dims:
            priors.pop(name, None)  # it may have a number for each of the fitted treatments
            if name != "speed_ratio":
                axis = 1 + parameter.dims.index("treatment")
                values[name] = np.insert(values[name], len(spec.treatments), 0, axis)
    own = [
        replace(t, name="own treatment") if t.name == "treatment" else t for t in spec.user_terms
    ]
    regimens = (*spec.regimens, Regimen(treatment, arms=(0.0, 1.0), shares=(1.0, 0.0)))
    return Population(
        replace(spec, regimens=regimens, user_terms=tuple(own), priors=priors), values
    )


@dataclass(frozen=True)
class Clinic:
    """A source of new subjects who resemble the cohort at its first visits."""

    population: Population
    profiles: np.ndarray
    """Rows of centred covariates."""
    arrival: np.ndarray | None
    """Without it, when someone comes is unrelated to their disease."""

    @classmethod
    def like(cls, fit: Fit, rng: np.random.Generator, slowing: float = 0.0) -> Clinic:
        covariates = fit.spec.covariates
        x = covariates.design(covariates.sample(_PROFILES, rng)) if covariates else np.zeros((1, 0))
        return cls(with_planned_treatment(fit.fully_known, slowing), x, fit.arrival)

    def screen(
        self, protocol: Protocol, draws: int, n: int, rng: np.random.Generator
    ) -> Iterator[Candidates]:
        """Under each of some draws, those of `n` candidates whose noisy values are eligible."""
        first = [name for name in protocol.screening if name in protocol.entry]
        rest = [name for name in protocol.screening if name not in first]
        for d in np.arange(draws) * len(self.population) // draws:
            population = self.population.take(slice(d, d + 1))
            x = self.profiles[rng.integers(len(self.profiles), size=n)]
            traits = population.new_subjects(x, population.spec.timing.entries(x, rng), rng)[0]
            if self.arrival is not None:
                traits = replace(traits, entry=entry_times(self.arrival[d], traits, rng))
            seen = background(population.spec, traits.entry, x)
            people = Candidates(
                population, traits, seen, rng.random((n, len(population.spec.columns)))
            )
            people.seen.update({name: people.measure(name, rng)[0] for name in first})
            people = people.take(np.flatnonzero(protocol.admits(people.seen)))
            people.seen.update({name: people.measure(name, rng)[0] for name in rest})
            yield people
