"""One number of the cohort beside the model's, and the rule for when the two differ."""

from collections.abc import Sequence
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from pmprog.data.disclosure import FEWEST

FALSE_ALARMS = 0.005
"""The chance, at most, that one check fails for any feature of a cohort that follows the model."""


class Comparison(NamedTuple):
    observed: float
    expected: float
    z: float
    """Their difference in standard errors."""
    least: float
    """The smallest difference that matters."""
    where: str = ""
    """The stage or the column that it is about."""


class Verdict(NamedTuple):
    """A row of `fit.checks`."""

    check: str
    feature: str
    passed: bool
    finding: str


def compared(
    parts: np.ndarray, weights: np.ndarray, least: float, where: str = ""
) -> list[Comparison]:
    """The ratio of the sum of `parts` to that of `weights`, in the data and in the model.

    `parts` is (2, draw, subject): the data's and the replicates'. `weights` broadcasts against the
    last two axes. Subjects are independent, so their own differences give the standard error, and
    a few draws are enough. The list is empty if too few subjects have any weight.
    """
    weight = np.atleast_2d(weights).mean(0)
    if np.count_nonzero(weight) < FEWEST:
        return []
    means = parts.mean(1)
    observed, expected = means.sum(1) / weight.sum()
    gaps = means[0] - means[1]
    z = gaps.sum() / (np.linalg.norm(gaps) or 1.0)
    return [Comparison(float(observed), float(expected), float(z), least, where)]


def worst(found: Sequence[Comparison], tests: int, side: int = 0) -> tuple[Comparison, bool]:
    """The comparison to tell of, and whether all passed.

    One fails if its difference matters and is clear, given the number of `tests` in its check.
    With a `side` of 1 or -1, only an excess or only a shortfall counts.
    """
    clear = -NormalDist().inv_cdf(FALSE_ALARMS / tests / (1 if side else 2))

    def size(one: Comparison) -> float:
        return side * one.z if side else abs(one.z)

    failed = [c for c in found if size(c) > clear and abs(c.observed - c.expected) > c.least]
    return max(failed or found, key=size), not failed
