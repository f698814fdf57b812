"""Simulated candidates, and their course in each arm."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from pmprog.model.columns import simulated_columns
from pmprog.model.dosing import Dosing
from pmprog.model.families import family_of
from pmprog.results.population import Population
from pmprog.results.prediction import Path, Prediction
from pmprog.results.traits import Traits
from pmprog.studies.trial.protocol import Protocol


class Course(NamedTuple):
    """An outcome of the same candidates in both arms, in the user's units."""

    values: np.ndarray
    """(arm, candidate, visit): placebo then treatment; the baseline, then each analysed visit."""
    benefit: np.ndarray
    """(candidate, follow-up visit): treatment less placebo, without the noise."""
    alive: np.ndarray
    """(candidate, follow-up visit)."""


def _path(elapsed: np.ndarray | float) -> Path:
    return Path(np.maximum(np.arange(len(np.atleast_2d(elapsed))) - 1, 0), 0)


@dataclass(frozen=True)
class Candidates:
    """People at screening, under one draw of the population."""

    population: Population
    traits: Traits
    seen: dict[str, np.ndarray]
    """All that the trial knows of them: `TIME`, the covariates and the screening values."""
    ranks: np.ndarray
    """(candidate, column): how high their values are in the columns that terms read."""
    dose: float = 0.0
    """1 in the treated arm, from just after screening."""

    def __len__(self) -> int:
        return len(self.seen["TIME"])

    def take(self, rows: np.ndarray) -> Candidates:
        seen = {name: column[rows] for name, column in self.seen.items()}
        return replace(self, traits=self.traits.take(rows), seen=seen, ranks=self.ranks[rows])

    def _predict(self, feature: str, elapsed: np.ndarray | float) -> Prediction:
        """By (time, candidate), for times since screening that broadcast to that shape."""
        spec = self.population.spec
        traits = self.traits.with_columns(
            simulated_columns(spec.columns, self.ranks, np.any(elapsed))
        )
        doses = self.dose * np.eye(len(spec.treatments))[-1]
        traits = replace(traits, dosing=Dosing.steady(traits.entry, doses))
        return self.population.predict(spec.position(feature), traits, self.seen["TIME"] + elapsed)

    def logit(self, feature: str) -> np.ndarray:
        return self._predict(feature, 0.0).logit

    def curve(self, feature: str, elapsed: np.ndarray | float = 0.0) -> np.ndarray:
        predicted = self._predict(feature, elapsed)
        return predicted.curve.clip(*predicted.outcome.valid)

    def measure(
        self, feature: str, rng: np.random.Generator, elapsed: np.ndarray | float = 0.0
    ) -> np.ndarray:
        return self._predict(feature, elapsed).measure(rng, _path(elapsed))

    def noiseless(self, feature: str, rng: np.random.Generator, elapsed: np.ndarray) -> np.ndarray:
        """The curve with any drift, which flattens its mean where it bends."""
        predicted = self._predict(feature, elapsed)
        return predicted.drifted_curve(rng, _path(elapsed)).clip(*predicted.outcome.valid)

    def alive(self, elapsed: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """(time, candidate): whether no terminal event has come yet."""
        causes, start = self.population.spec.causes, self.seen["TIME"]
        if not causes:
            return np.ones((len(elapsed), len(self)), bool)
        risk = self.population.hazard(self.traits).cumulative(start, start + elapsed)
        return risk @ np.array(causes.terminal) <= rng.standard_exponential(len(self))


def screening_value(people: Candidates, feature: str, rng: np.random.Generator) -> np.ndarray:
    return people.seen[feature] if feature in people.seen else people.measure(feature, rng)[0]


def _feature_course(
    people: Candidates, name: str, protocol: Protocol, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The `values` and the `benefit` of a `Course`, for one feature."""
    spec, times = people.population.spec, protocol.analysed[:, None]
    baseline = (
        people.measure(name, rng) if protocol.rebaseline else screening_value(people, name, rng)
    )
    both, seed = (people, replace(people, dose=1.0)), rng.integers(2**63)
    arms = [arm.measure(name, np.random.default_rng(seed), times) for arm in both]
    # A score's mean is its curve. A continuous value's is not, near a limit, but there the shared
    # seed gives both arms the same noise.
    discrete = family_of(spec.outcomes[spec.position(name)]).discrete
    curves = (arm.noiseless(name, np.random.default_rng(seed), times) for arm in both)
    placebo, treated = curves if discrete else arms
    return np.stack([np.vstack([baseline, arm]).T for arm in arms]), (treated - placebo).T


def follow(
    people: Candidates, names: Iterable[str], protocol: Protocol, rng: np.random.Generator
) -> dict[str, Course]:
    """Treatment slows the disease's clock from randomisation. It leaves the hazards alone."""
    courses = {name: _feature_course(people, name, protocol, rng) for name in names}
    alive = people.alive(protocol.analysed[:, None], rng).T
    return {name: Course(*course, alive) for name, course in courses.items()}


def outcome_course(courses: Mapping[str, Course], protocol: Protocol) -> Course:
    return next(iter(courses.values()))._replace(
        values=protocol.score(lambda name: courses[name].values),
        benefit=protocol.score(lambda name: courses[name].benefit),
    )
