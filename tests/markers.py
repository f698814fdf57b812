"""Cohorts from a textbook joint model, in plain NumPy: one marker's value sets the hazard."""

import numpy as np
import pandas as pd
from scipy.special import softmax

from pmprog import Feature

FEATURES = {"marker": Feature(direction="rises"), "bystander": Feature(direction="falls")}
LOG_RATIO = 0.08
"""For each unit of `marker`. `bystander` is correlated with it, and has no effect."""
BASELINES = {
    "line": lambda t: -3.3 + 0.05 * t,
    "peak": lambda t: -2.2 - 1.2 * np.log((t + 0.3) / 2.5) ** 2,
}
_STEP, _YEARS = 0.01, 8


def _cox(values, step, died):
    """Cox's log ratios, from (subject, step, marker) values and each subject's last step."""
    found = np.zeros(values.shape[-1])
    for _ in range(6):
        score, information = 0, 0
        for i in np.flatnonzero(died):
            gaps = values[step >= step[i], step[i]] - values[i, step[i]]
            weights = softmax(gaps @ found)
            mean = weights @ gaps
            score -= mean
            information += (weights * gaps.T) @ gaps - np.outer(mean, mean)
        found += np.linalg.solve(information, score)
    return dict(zip(FEATURES, found, strict=True))


def cohort(seed, n=300, baseline="line"):
    """Yearly visits from time 0. Each subject has a line in each marker, measured with noise.

    With the table come the log ratios of a Cox model that knows those lines.
    """
    rng, grid = np.random.default_rng([seed, 5]), np.arange(_STEP / 2, _YEARS, _STEP)
    level, slope = rng.multivariate_normal([0, 0], [[1, 0.5], [0.5, 1]], (2, n))[..., None]
    slope = 0.3 * level + 0.95 * slope

    def lines(t):
        marker, bystander = (level + (0.2 + 0.12 * slope) * t).swapaxes(0, 1)
        return 50 + 10 * marker, 4 - 0.5 * bystander

    hazard = np.exp(BASELINES[baseline](grid) + LOG_RATIO * (lines(grid)[0] - 50))
    steps = (_STEP * hazard.cumsum(1) < rng.exponential(size=(n, 1))).sum(1)
    death, closing = _STEP * (steps + 0.5), rng.uniform(_YEARS / 2, _YEARS, n)
    years = np.arange(float(_YEARS))
    table = pd.DataFrame({"ID": np.arange(n).repeat(_YEARS), "TIME": np.tile(years, n)})
    for name, values, noise in zip(FEATURES, lines(years), (3, 0.15), strict=True):
        table[name] = rng.normal(values, noise).ravel()
    table["EVENT_TIME"] = np.minimum(death, closing).repeat(_YEARS)
    table["EVENT_BOOL"] = 1 * (death < closing).repeat(_YEARS)
    last = np.minimum(steps, (closing / _STEP).astype(int))
    return table.query("TIME < EVENT_TIME"), _cox(np.stack(lines(grid), -1), last, death < closing)
