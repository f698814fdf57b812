"""Whether a subject's values are of a kind that the model produces."""

import numpy as np

from pmprog.data.cohort import Cohort
from pmprog.results.population import Population
from pmprog.results.traits import Traits

_DRAWS = 10
_RARE = 1e-4


def unlikely(population: Population, cohort: Cohort, traits: Traits) -> np.ndarray:
    """True for a subject whose traits, or whose values as a whole or one by one, are extreme.

    Under the model, a posterior draw's squared standardised traits and residuals are chi-squared.
    """
    from scipy.special import chdtri

    some = slice(None, None, max(len(population) // _DRAWS, 1))
    population, traits = population.take(some), traits.take(slice(None), some)
    distance, n_traits = (
        population.distances(traits).min(-1).mean(0),
        len(population.model.trait_labels),
    )
    total, worst = np.zeros(len(cohort)), np.zeros(len(cohort))
    for k, y in enumerate(cohort.y.T):
        misfit = population.predict_visits(k, traits, cohort).misfit(np.nan_to_num(y)).mean(0)
        misfit[np.isnan(y)] = 0
        total += np.bincount(cohort.subject, misfit, len(cohort))
        np.maximum.at(worst, cohort.subject, misfit)
    n = cohort.counts.sum(1)
    return (
        (distance > chdtri(n_traits, _RARE))
        | (distance + total > chdtri(n_traits + n, _RARE))
        | (worst > chdtri(1, _RARE / np.maximum(n, 1)))
    )
