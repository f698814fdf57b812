"""The hazard of each cause, written once for NumPy arrays and for PyTensor variables."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from pmprog.data.events import Exposure
from pmprog.model.curves import backend

NODES = 8


class Hazard(NamedTuple):
    """`log h(t) = level + rate * (t - centre)`, with the cause on the last axis.

    Times have the shape of `level` without that axis, or one that broadcasts against it.
    """

    level: Any
    rate: Any
    centre: float

    def log(self, t: Any) -> Any:
        return self.level + self.rate * (t[..., None] - self.centre)

    def cumulative(self, start: Any, end: Any) -> Any:
        xp = backend(self.level)
        width = (end - start)[..., None]
        growth = xp.abs(self.rate * width) + 1e-12
        peak = xp.minimum(xp.maximum(self.log(start), self.log(end)), 300.0)
        return xp.exp(peak) * width * -xp.expm1(-growth) / growth


def hazard(p: Mapping[str, Any], centre: float, tau: Any, xi: Any, sources: Any, x: Any) -> Hazard:
    """The log hazard is linear in time, reparametrised time, `xi`, the sources and covariates.

    The subjects' arrays end in (subject,) or (subject, source), and those in `p` broadcast
    against (subject, cause) or (subject, cause, source).
    """
    pace = p["hazard_rt"] * backend(xi).exp(xi)[..., None]
    level = p["hazard_log_rate"] + pace * (centre - tau)[..., None] + p["hazard_xi"] * xi[..., None]
    for name, values in (("hazard_sources", sources), ("hazard_effect", x)):
        if name in p:
            level = level + (p[name] * values[..., None, :]).sum(-1)
    return Hazard(level, p["hazard_time"] + pace, centre)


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
