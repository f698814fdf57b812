"""Two plain forecasts of one feature that a model should beat. Arrays run along the visits."""

from statistics import NormalDist
from typing import NamedTuple

import numpy as np
import pandas as pd

_ROUNDS = 300
_QUANTILES = np.array([NormalDist().inv_cdf((i + 0.5) / 201) for i in range(201)])


def last_values(subject: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """The subject's latest value that is not NaN, or without one the mean of everyone's."""
    values = pd.Series(seen)
    return values.groupby(subject).ffill().fillna(values.mean()).to_numpy()


class _Sums(NamedTuple):
    """By subject, all that a straight line needs of their values."""

    xx: np.ndarray
    xy: np.ndarray
    yy: np.ndarray


def _design(time: np.ndarray) -> np.ndarray:
    return np.c_[np.ones(len(time)), time]


def _sums(subject: np.ndarray, time: np.ndarray, y: np.ndarray) -> _Sums:
    x, y, n = _design(time) * ~np.isnan(y)[:, None], np.nan_to_num(y), subject.max() + 1
    sums = _Sums(np.zeros((n, 2, 2)), np.zeros((n, 2)), np.zeros(n))
    for total, parts in zip(sums, (x[:, :, None] * x[:, None], x * y[:, None], y * y), strict=True):
        np.add.at(total, subject, parts)
    return sums


class MixedModel(NamedTuple):
    """A straight line for each subject, whose intercept and slope are jointly normal."""

    mean: np.ndarray
    covariance: np.ndarray
    noise_variance: float

    def _lines(self, sums: _Sums) -> tuple[np.ndarray, np.ndarray]:
        """The posterior mean and covariance of each subject's line."""
        gain = np.linalg.solve(
            self.noise_variance * np.eye(2) + self.covariance @ sums.xx, self.covariance
        )
        means = self.mean + np.einsum("sij,sj->si", gain, sums.xy - sums.xx @ self.mean)
        return means, self.noise_variance * gain

    @classmethod
    def fitted(cls, subject: np.ndarray, time: np.ndarray, y: np.ndarray) -> MixedModel:
        """By maximum likelihood, with the EM algorithm. `time` should be about standardised."""
        sums, variance = _sums(subject, time, y), float(np.nanvar(y)) or 1.0
        sums = _Sums(*(total[sums.xx[:, 0, 0] > 0] for total in sums))
        model = cls(np.array([np.nanmean(y), 0.0]), variance * np.eye(2), variance)
        for _ in range(_ROUNDS):
            means, covariances = model._lines(sums)
            squares = covariances + means[:, :, None] * means[:, None]
            left = sums.yy.sum() - 2 * np.sum(means * sums.xy) + np.sum(squares * sums.xx)
            noise, mean = max(left / sums.xx[:, 0, 0].sum(), 1e-9 * variance), means.mean(0)
            model = cls(mean, squares.mean(0) - np.outer(mean, mean), noise)
        return model

    def forecast(
        self, subject: np.ndarray, time: np.ndarray, seen: np.ndarray, rows: np.ndarray
    ) -> np.ndarray:
        """(quantile, row) of the values at `rows`, given those in `seen` that are not NaN."""
        means, covariances = (x[subject[rows]] for x in self._lines(_sums(subject, time, seen)))
        x = _design(time[rows])
        variance = np.einsum("ri,rij,rj->r", x, covariances, x) + self.noise_variance
        return (x * means).sum(1) + np.sqrt(variance) * _QUANTILES[:, None]
