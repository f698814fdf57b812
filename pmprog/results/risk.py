"""Subjects' chances of an event, from what was known of them at some moment."""

from dataclasses import replace

import numpy as np

from pmprog.data.cohort import Cohort
from pmprog.data.events import Causes, Exposure
from pmprog.inference.personalize import personalize
from pmprog.model.circumstances import suited_to
from pmprog.results.population import Population
from pmprog.results.survival import incidence
from pmprog.results.traits import Traits


def risks_after(
    population: Population,
    seen: Cohort,
    causes: Causes,
    now: np.ndarray,
    horizons: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """(draw, horizon, subject, cause): the incidence within each horizon of `now`.

    `seen` has the visits until `now`. Its event records are replaced by the one thing that was
    known then: that the event had not come.
    """
    free = Exposure(seen.first_time, now, now, np.full(len(seen), -1), np.ones(len(seen), bool))
    seen = replace(seen, events=free)
    population = Population(suited_to(population.spec, seen), population.values)
    found = personalize(population.spec, population.values, seen, rng)
    risk = population.hazard(Traits.of(population.spec, seen, found.values))
    return np.stack([incidence(risk, free, causes, now + h) for h in horizons], 1)
