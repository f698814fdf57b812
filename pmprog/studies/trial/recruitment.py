"""Who comes to screening, and who is eligible."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from pmprog.fit import Fit
from pmprog.model.spec import Spec
from pmprog.results.arrival import entry_times
from pmprog.results.population import Population, Traits
from pmprog.studies.trial.candidates import Candidates
from pmprog.studies.trial.protocol import Protocol

_PROFILES = 20_000


def background(spec: Spec, time: np.ndarray, x: np.ndarray) -> dict[str, np.ndarray]:
    """`TIME` and the covariates, no longer centred."""
    raw = x + spec.covariates.mean if spec.covariates else x
    return {"TIME": time, **dict(zip(spec.coords["covariate"], raw.T, strict=True))}


@dataclass(frozen=True)
class Clinic:
    """A source of new subjects who resemble the cohort at its first visits."""

    population: Population
    profiles: np.ndarray
    """Rows of centred covariates."""
    arrival: np.ndarray | None
    """Without it, when someone comes is unrelated to their disease."""

    @classmethod
    def like(cls, fit: Fit, rng: np.random.Generator) -> "Clinic":
        covariates = fit.spec.covariates
        x = covariates.design(covariates.sample(_PROFILES, rng)) if covariates else np.zeros((1, 0))
        return cls(fit.population, x, fit.arrival)

    def _arrival(self, draw: int, traits: Traits, rng: np.random.Generator) -> np.ndarray:
        if self.arrival is not None:
            return entry_times(self.arrival[draw], traits, rng)
        return self.population.spec.timing.entries(traits.x, rng)

    def screen(
        self, protocol: Protocol, draws: int, n: int, rng: np.random.Generator
    ) -> Iterator[Candidates]:
        """Under each of some draws, those of `n` candidates whose noisy values are eligible."""
        first = [name for name in protocol.screening if name in protocol.entry]
        rest = [name for name in protocol.screening if name not in first]
        for d in np.arange(draws) * len(self.population) // draws:
            population = self.population.take(slice(d, d + 1))
            x = self.profiles[rng.integers(len(self.profiles), size=n)]
            traits = population.new_subjects(x, rng)[0]
            seen = background(population.spec, self._arrival(int(d), traits, rng), x)
            people = Candidates(
                population, traits, seen, rng.random((n, len(population.spec.columns)))
            )
            people.seen.update({name: people.measure(name, rng)[0] for name in first})
            people = people.take(np.flatnonzero(protocol.admits(people.seen)))
            people.seen.update({name: people.measure(name, rng)[0] for name in rest})
            yield people
