"""The hazard of each cause, for NumPy arrays and expressions alike."""

from typing import Any, NamedTuple

import numpy as np

from pmprog.data.events import Exposure

NODES = 8
_HIGHEST = 300.0  # of a log hazard


def cumulative_hazard(level: Any, rate: Any, start: Any, end: Any) -> Any:
    """The integral of `exp(level + rate * t)`. Where it hardly grows, a series keeps the digits."""
    first, last = (np.exp(np.minimum(level + rate * t, _HIGHEST)) for t in (start, end))
    growth = rate * (end - start)
    small = growth * growth < 1e-4
    series = 1 + growth * (1 / 2 + growth * (1 / 6 + growth * (1 / 24 + growth * (1 / 120))))
    mean = np.where(small, first * series, (last - first) / np.where(small, 1.0, growth))
    return (end - start) * np.maximum(mean, np.minimum(first, last))  # both may be at the limit


class Hazard(NamedTuple):
    """`log h(t) = level + rate * (t - centre)`, with the cause on the last axis.

    Times have the shape of `level` without that axis, or one that broadcasts against it.
    """

    level: np.ndarray
    rate: np.ndarray
    centre: float

    def log(self, t: np.ndarray) -> np.ndarray:
        return self.level + self.rate * (t[..., None] - self.centre)

    def cumulative(self, start: np.ndarray, end: np.ndarray) -> np.ndarray:
        times = (t[..., None] - self.centre for t in (start, end))
        return cumulative_hazard(self.level, self.rate, *times)


def quadrature(events: Exposure) -> tuple[np.ndarray, np.ndarray]:
    """(node, subject) times and weights that integrate over when each event could have happened.

    Gauss-Legendre between two contacts; for an exact or censored time the weights sum to one.
    """
    width = events.end - events.left
    points, weights = np.polynomial.legendre.leggauss(NODES if width.any() else 1)
    times = events.left + width * (points[:, None] + 1) / 2
    return times, weights[:, None] / 2 * np.where(width > 0, width, 1.0)


def observed_causes(events: Exposure, n_causes: int) -> np.ndarray:
    """(subject, cause): 1 for an event that came while the subject was at risk."""
    return 1.0 * ((events.cause[:, None] == range(n_causes)) & (events.end > events.entry)[:, None])
