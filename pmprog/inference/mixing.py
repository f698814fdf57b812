"""R-hat and bulk effective sample size (Vehtari et al. 2021), for many columns at once.

Tests hold both to ArviZ's values. ArviZ loops over columns in Python and is slow to import:
together that would take longer than sampling. Draws have the axes (chain, draw, column).
"""

from functools import lru_cache
from statistics import NormalDist

import numpy as np


@lru_cache(maxsize=8)
def _scores(size: int) -> np.ndarray:
    """Normal scores by twice the rank from zero, so that tied values can share a mean rank."""
    levels = (np.arange(2 * size - 1) / 2 + 0.625) / (size + 0.25)
    return np.array([NormalDist().inv_cdf(level) for level in levels])


def _halves(draws: np.ndarray) -> np.ndarray:
    """(column, half chain, draw)."""
    half = draws.shape[1] // 2
    return np.concatenate([draws[:, :half], draws[:, -half:]]).transpose(2, 0, 1).copy()


def _normalised(halves: np.ndarray) -> np.ndarray:
    rows, size = halves.reshape(len(halves), -1), halves[0].size
    order = rows.argsort(1) + size * np.arange(len(rows))[:, None]
    ordered, result = rows.take(order), np.empty(halves.size)
    result[order] = _scores(size)[::2]
    tied = np.flatnonzero(np.pad(ordered[:, 1:] == ordered[:, :-1], ((0, 0), (0, 1))))
    if len(tied):  # each is equal to the next
        starts = np.diff(tied, prepend=-2) > 1
        first, last = tied[starts], tied[np.roll(starts, -1)] + 1
        shared = _scores(size)[first % size + last % size][starts.cumsum() - 1]
        result[order.take(tied)] = result[order.take(tied + 1)] = shared
    return result.reshape(halves.shape)


def rhat(draws: np.ndarray) -> np.ndarray:
    """The larger of the split R-hats of the ranks and of the ranks of distance from the median."""
    halves, values = _halves(draws), []
    length, median = halves.shape[2], np.median(halves, (1, 2), keepdims=True)
    for normal in map(_normalised, (halves, np.abs(halves - median))):
        means = normal.mean(2)
        within = (
            (np.einsum("ijk,ijk->i", normal, normal) / normal[0].size - np.square(means).mean(1))
            * length
            / (length - 1)
        )
        with np.errstate(divide="ignore", invalid="ignore"):
            values.append(np.sqrt((length - 1) / length + means.var(1, ddof=1) / within))
    return np.where(np.isfinite(halves).all((1, 2)), np.maximum(*values), np.nan)


def ess(draws: np.ndarray) -> np.ndarray:
    """By Geyer's initial monotone sequence of autocorrelations of the ranks."""
    normal = _normalised(_halves(draws))
    length, size, means = normal.shape[2], normal[0].size, normal.mean(2, keepdims=True)
    power = np.square(np.abs(np.fft.rfft(normal - means, 2 * length))).mean(1)
    covariance = np.fft.irfft(power)[:, :length] / length
    within = covariance[:, :1] * length / (length - 1)
    rho = 1 - (within - covariance) / (covariance[:, :1] + means.var(1, ddof=1))
    rho[:, 0] = 1
    count = max((length - 1) // 2, 1)
    even, pairs = rho[:, : 2 * count : 2], rho[:, : 2 * count].reshape(len(rho), -1, 2).sum(2)
    stop = np.argmax((pairs <= 0) | (np.arange(count) == count - 1), 1)[:, None]
    kept = np.minimum.accumulate(pairs, 1) * (np.arange(count) < stop)
    last = np.take_along_axis(np.where(pairs >= 0, even, even.clip(0)), stop, 1)[:, 0]
    return size / np.maximum(2 * kept.sum(1) + last - 1, 1 / np.log10(size))
