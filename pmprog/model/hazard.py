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

    def time_at(self, start: np.ndarray, area: np.ndarray) -> np.ndarray:
        """The inverse of `cumulative`, by cause. It is `inf` where the area is never reached."""
        with np.errstate(all="ignore"):
            wait = area / np.exp(self.log(start))
            wait = np.where(self.rate == 0, wait, np.log1p(wait * self.rate) / self.rate)
        return start[..., None] + np.where(np.isnan(wait), np.inf, wait)


class PiecewiseHazard(NamedTuple):
    """Another `Hazard` in each piece of a subject's time, between knots and changes of dose."""

    pieces: list[tuple[np.ndarray, np.ndarray, Hazard]]
    """In order, each with its start and its end."""

    @property
    def level(self) -> np.ndarray:
        return self.pieces[0][2].level

    def cumulative(self, start: np.ndarray, end: np.ndarray) -> np.ndarray:
        areas = (h.cumulative(start.clip(a, b), end.clip(a, b)) for a, b, h in self.pieces)
        return sum(areas, np.zeros(()))

    def time_at(self, start: np.ndarray, area: np.ndarray) -> np.ndarray:
        found = np.full(area.shape, np.inf)
        for a, b, hazard in self.pieces:
            begin = start.clip(a, b)
            left = area - self.cumulative(start, begin)
            time = hazard.time_at(begin, left)
            found = np.where((left >= 0) & (time <= b[:, None]), np.minimum(found, time), found)
        return found


type AnyHazard = Hazard | PiecewiseHazard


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
