"""Parts of a posterior that are small enough to draw, whatever the size of the cohort."""

from dataclasses import replace

import numpy as np

from pmprog.results.subjects import Subjects

MOST_LINES = 200
MOST_POINTS = 500
"""The most subjects drawn as lines, and the most drawn as points or used in a check."""
DRAWS = 100


def take(subjects: Subjects, positions: np.ndarray, draws: int = DRAWS) -> Subjects:
    """The subjects at these positions, with about this many draws."""
    some = slice(None, None, max(len(subjects.population) // draws, 1))
    return replace(
        subjects,
        population=subjects.population.take(some),
        cohort=subjects.cohort.take(positions),
        traits=subjects.traits.take(positions, some),
        quality={},
    )


def positions(n: int, most: int) -> np.ndarray:
    """At most this many of `n`, chosen at random and the same on every call."""
    return np.sort(np.random.default_rng(0).permutation(n)[:most])


def sample(subjects: Subjects, most: int) -> Subjects:
    return take(subjects, positions(len(subjects), most))


def disease_time(subjects: Subjects) -> np.ndarray:
    """For each visit, the posterior mean time at which the typical subject is as far along."""
    cohort = subjects.cohort
    traits = subjects.traits.take(cohort.subject)
    rt = traits.rt(subjects.population.clock(traits, cohort.time))
    return subjects.population.typical().time_at(rt).mean(0)
