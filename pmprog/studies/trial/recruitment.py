"""Who comes to screening, and who is eligible."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from pmprog.model.spec import Spec
from pmprog.results.fit import Fit
from pmprog.results.population import Population, Traits
from pmprog.results.subjects import Subjects
from pmprog.studies.trial.candidates import Candidates
from pmprog.studies.trial.protocol import Protocol

_PROFILES = 20_000
_PER_TERM = 10  # the subjects that a regression of entry times needs for each term


def background(spec: Spec, time: np.ndarray, x: np.ndarray) -> dict[str, np.ndarray]:
    """`TIME` and the covariates, no longer centred."""
    raw = x + spec.covariates.mean if spec.covariates else x
    return {"TIME": time, **dict(zip(spec.coords["covariate"], raw.T, strict=True))}


def _terms(traits: Traits) -> np.ndarray:
    return np.column_stack([np.ones(len(traits.x)), traits.tau[0], traits.xi[0], traits.x])


@dataclass(frozen=True)
class Clinic:
    """A source of new subjects who resemble the cohort at its first visits."""

    population: Population
    profiles: np.ndarray
    """Rows of centred covariates."""
    subjects: Subjects | None
    """Without them, when someone comes is unrelated to their disease."""

    @classmethod
    def like(cls, fit: Fit, rng: np.random.Generator) -> "Clinic":
        covariates = fit.spec.covariates
        x = covariates.design(covariates.sample(_PROFILES, rng)) if covariates else np.zeros((1, 0))
        enough = fit.cohort and len(fit.cohort) >= _PER_TERM * (3 + x.shape[1])
        return cls(fit.population, x, fit.subjects if enough else None)

    def _arrival(self, draw: slice, traits: Traits, rng: np.random.Generator) -> np.ndarray:
        """In a clinic, those who fall ill early also come early: regress the cohort's entry times
        on their traits. Bayesian-bootstrap weights carry that regression's uncertainty."""
        timing, n = self.population.spec.timing, len(traits.x)
        if not self.subjects:
            return rng.normal(timing.entry_mean, timing.entry_sd, n)
        root = np.sqrt(rng.dirichlet(np.ones(len(self.subjects))))
        terms = root[:, None] * _terms(self.subjects.traits.take(slice(None), draw))
        entry = root * self.subjects.cohort.first_time
        slopes = np.linalg.lstsq(terms, entry)[0]
        return rng.normal(_terms(traits) @ slopes, np.linalg.norm(entry - terms @ slopes))

    def screen(
        self, protocol: Protocol, draws: int, n: int, rng: np.random.Generator
    ) -> Iterator[Candidates]:
        """Under each of some draws, those of `n` candidates whose noisy values are eligible."""
        first = [name for name in protocol.screening if name in protocol.entry]
        rest = [name for name in protocol.screening if name not in first]
        for d in np.arange(draws) * len(self.population) // draws:
            population = self.population.take(draw := slice(d, d + 1))
            x = self.profiles[rng.integers(len(self.profiles), size=n)]
            traits = population.new_subjects(x, rng)[0]
            seen = background(population.spec, self._arrival(draw, traits, rng), x)
            people = Candidates(population, traits, seen)
            people.seen.update({name: people.measure(name, rng)[0] for name in first})
            people = people.take(np.flatnonzero(protocol.admits(people.seen)))
            people.seen.update({name: people.measure(name, rng)[0] for name in rest})
            yield people
