"""Counting the subjects behind a number. `results.publishing` holds the rule that uses it."""

import numpy as np
import pandas as pd

FEWEST = 5
"""The subjects behind anything that is published."""
_NEGLIGIBLE = 0.01  # of the largest distance from the median


def subjects_behind(values: np.ndarray, subject: np.ndarray | None = None) -> int:
    """How many subjects the mean and spread of `values` tell about. Each is a subject by default.

    That is all who have a value, unless most share one, or nearly so beside a few far outliers.
    The mean and spread then solve to the values of the others, and only those count.
    """
    known = ~np.isnan(values)
    subject = np.arange(len(values)) if subject is None else subject
    if not known.any():
        return 0
    middle = pd.Series(values[known]).groupby(subject[known]).median().median()
    distance = pd.Series(np.abs(values[known] - middle)).groupby(subject[known]).max()
    apart = int((distance > _NEGLIGIBLE * distance.max()).sum())
    return apart if 0 < apart < len(distance) / 2 else len(distance)


def shared_range(values: np.ndarray, subject: np.ndarray | None = None) -> np.ndarray:
    """The lowest and the highest value that `FEWEST` subjects reach.

    In a small cohort those two nearly meet, so it is two standard deviations around the mean.
    """
    known = ~np.isnan(values)
    subject = np.arange(len(values)) if subject is None else subject
    by_subject = pd.Series(values[known]).groupby(subject[known])
    lows, highs = np.sort(by_subject.min()), np.sort(by_subject.max())
    if len(lows) >= 4 * FEWEST and lows[FEWEST - 1] < highs[-FEWEST]:
        return np.array([lows[FEWEST - 1], highs[-FEWEST]])
    ends = values[known].mean() + np.array([-2, 2]) * values[known].std()
    return ends if np.count_nonzero(lows < 0) >= FEWEST or ends[1] <= 0 else ends.clip(0)
