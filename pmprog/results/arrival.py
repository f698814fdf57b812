"""When subjects first come to the clinic, given their traits. Trial planning recruits by it."""

import numpy as np

from pmprog.results.population import Traits
from pmprog.results.subjects import Subjects

_PER_TERM = 10  # the subjects that the regression needs for each term
_MOST_SUBJECTS = 2000


def _terms(traits: Traits) -> np.ndarray:
    return np.column_stack([np.ones(len(traits.x)), traits.tau[0], traits.xi[0], traits.x])


def regress_entry(subjects: Subjects) -> np.ndarray | None:
    """(draw, term): the slopes of entry time on the traits, then the residual spread.

    Those who fall ill early also come early. Bayesian-bootstrap weights carry the regression's
    own uncertainty. None for a cohort that is too small.
    """
    if len(subjects) < _PER_TERM * (3 + subjects.cohort.x.shape[1]):
        return None
    some, rng = slice(None, None, 1 + len(subjects) // _MOST_SUBJECTS), np.random.default_rng(0)
    entry, rows = subjects.cohort.first_time[some], []
    for draw in range(len(subjects.population)):
        root = np.sqrt(rng.dirichlet(np.ones(len(entry))))
        terms = root[:, None] * _terms(subjects.traits.take(some, slice(draw, draw + 1)))
        slopes = np.linalg.lstsq(terms, root * entry)[0]
        rows.append([*slopes, np.linalg.norm(root * entry - terms @ slopes)])
    return np.array(rows)


def entry_correlation(subjects: Subjects) -> np.ndarray:
    """By draw, how entry time goes with `tau`, in what the covariates leave of both."""
    population, cohort = subjects.population, subjects.cohort
    entry = cohort.first_time - cohort.first_time.mean()
    left = entry - cohort.x @ np.linalg.lstsq(cohort.x, entry)[0]
    if left.std() < 0.01 * population.spec.timing.spread:
        return np.zeros(len(population))
    tau = population.deviations(subjects.traits)[..., 1]
    return tau @ left / len(left) / (tau.std(1) * left.std())


def entry_times(regression: np.ndarray, traits: Traits, rng: np.random.Generator) -> np.ndarray:
    """For subjects under one draw, given that draw's row of `regress_entry`."""
    return rng.normal(_terms(traits) @ regression[:-1], regression[-1])
