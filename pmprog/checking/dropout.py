"""Whether the subjects who leave early are the fast ones."""

from collections.abc import Iterator

import numpy as np

from pmprog.checking.comparison import Verdict, compared, worst
from pmprog.model.regression import fitted, regression
from pmprog.results.change import at_reference
from pmprog.results.subjects import Subjects

_LEAST_CORRELATION = 0.1
_SAME_FOLLOW_UP = 0.05  # of its mean


def _scores(values: np.ndarray) -> np.ndarray:
    """Ranks along the last axis, with mean 0 and standard deviation 1."""
    ranks = values.argsort().argsort()
    return (ranks - ranks.mean()) / ranks.std()


def _paces(subjects: Subjects) -> np.ndarray:
    """(draw, subject): scores of how fast the untreated logits rise from entry, in all features."""
    population = subjects.population
    traits = at_reference(population.spec, subjects.traits).untreated()
    times = traits.entry, traits.entry + population.spec.timing.gap
    total = np.zeros(traits.xi.shape)
    for k in range(len(population.spec.outcomes)):
        before, after = (population.predict(k, traits, time).logit for time in times)
        total += (after - before) / ((after - before).std() or 1.0)
    return _scores(total)


def dropout_verdicts(subjects: Subjects) -> Iterator[Verdict]:
    """Without an event, the model takes speed to be independent of the length of follow-up, among
    subjects with the same covariates and time of entry."""
    cohort = subjects.cohort
    follow_up = cohort.last_time - cohort.first_time
    if cohort.events or follow_up.std() <= _SAME_FOLLOW_UP * follow_up.mean():
        return
    x = np.c_[cohort.x, cohort.first_time - cohort.first_time.mean()]
    x = x[:, x.std(0) > 0]
    left = follow_up - fitted(regression(follow_up, x, np.ones(len(x))), x)
    if left.std() <= _SAME_FOLLOW_UP * follow_up.mean():
        return
    products = _paces(subjects) * left / left.std()
    parts = np.stack([products, np.zeros_like(products)])
    if found := compared(parts, np.ones(len(cohort)), _LEAST_CORRELATION):
        told, passed = worst(found, 1, side=-1)
        finding = f"Speed has a correlation of {told.observed:.2f} with the length of follow-up."
        if not passed:
            finding += (
                " Those who leave early are the fast ones, so the typical speed may be too low. "
                "Pass event=Event(...) with the time at which each subject left, and why."
            )
        yield Verdict("drop-out", "", passed, finding)
