"""When subjects first come to the clinic, given their traits. Trial planning recruits by it."""

import numpy as np

from pmprog.model.regression import fitted, regression, usual
from pmprog.results.subjects import Subjects
from pmprog.results.traits import Traits

_PER_TERM = 10  # the subjects that the regression needs for each term
_MOST_SUBJECTS = 2000


def _terms(traits: Traits) -> np.ndarray:
    return np.column_stack([traits.tau[0], traits.xi[0], traits.x])


def regress_entry(subjects: Subjects) -> np.ndarray | None:
    """(draw, term): the regression of entry time on the traits, then the residual spread.

    Those who fall ill early also come early. Bayesian-bootstrap weights carry the regression's
    own uncertainty. None for a cohort that is too small.
    """
    if len(subjects) < _PER_TERM * (3 + subjects.cohort.x.shape[1]):
        return None
    some, rng = slice(None, None, 1 + len(subjects) // _MOST_SUBJECTS), np.random.default_rng(0)
    entry, used, rows = subjects.cohort.first_time[some], usual(subjects.cohort.x[some]), []
    for draw in range(len(subjects.population)):
        weights = rng.standard_exponential(len(entry)) * used
        terms = _terms(subjects.traits.take(some, slice(draw, draw + 1)))
        line = regression(entry, terms, weights)
        variance = np.average(np.square(entry - fitted(line, terms)), weights=weights)
        rows.append([*line, np.sqrt(variance)])
    return np.array(rows)


def entry_correlation(subjects: Subjects) -> np.ndarray:
    """By draw, how entry time goes with `tau`, in what the covariates leave of both."""
    population, cohort = subjects.population, subjects.cohort
    entry = cohort.first_time
    left = entry - fitted(regression(entry, cohort.x, np.ones(len(entry))), cohort.x)
    if left.std() < 0.01 * population.spec.timing.spread:
        return np.zeros(len(population))
    tau = subjects.traits.tau - population.typical(cohort.x).tau
    return tau @ left / len(left) / (tau.std(1) * left.std())


def entry_times(row: np.ndarray, traits: Traits, rng: np.random.Generator) -> np.ndarray:
    """For subjects under one draw, given that draw's row of `regress_entry`."""
    return rng.normal(fitted(row[:-1], _terms(traits)), row[-1])
