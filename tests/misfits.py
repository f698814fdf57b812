"""Simulated cohorts that each break one assumption of the classic model, in plain NumPy."""

import numpy as np
import pandas as pd
from scipy.special import expit

from tests.simulator import Truth

RIGHT_CHECK = {
    "drift": "serial correlation",
    "medication": "unused column",
    "practice": "visit number",
    "drop-out": "drop-out",
    "improving": "improving subjects",
}


def _drift(shape, rng, kept=0.7, spread=0.3):
    path = rng.normal(0, spread, shape)
    for j in range(1, shape[1]):
        path[:, j] = kept * path[:, j - 1] + np.sqrt(1 - kept**2) * path[:, j]
    return path


def cohort(flaw, seed, n=200, visits=7):
    """Three Gaussian features with noise 0.05 at yearly visits, and a column `dose`.

    With `flaw=None` it follows the model. `dose` has an effect only with `"medication"`.
    """
    truth, rng = Truth(("gaussian",) * 3, seed=seed), np.random.default_rng([seed, 3])
    subjects, years = truth.subjects(n, rng), np.arange(float(visits))
    time = rng.normal(67, 4, (n, 1)) + years
    logits = np.stack([truth.logits(subjects, t) for t in time.T], 1)
    dose = 1.0 * (years >= rng.integers(1, 2 * visits, (n, 1)))
    stays = np.full(n, visits)
    if flaw == "drift":
        logits += _drift(logits.shape, rng)
    elif flaw == "medication":
        logits -= 0.4 * dose[..., None]
    elif flaw == "practice":
        logits -= 0.25 * (years > 0)[:, None]
    elif flaw == "improving":
        better = rng.random(n) < 0.15
        logits[better] = 2 * logits[better, :1] - logits[better]
    elif flaw == "drop-out":
        stays = 1 + rng.geometric(expit(-1.5 + 2 * subjects["xi"].to_numpy()))
    else:
        stays = 1 + rng.geometric(0.15, n)
    values = expit(logits) + rng.normal(0, truth.noise_std, logits.shape)
    table = {"ID": subjects.index.repeat(visits), "TIME": time.ravel(), "dose": dose.ravel()}
    table |= dict(zip(truth.names, values.reshape(-1, 3).T, strict=True))
    return pd.DataFrame(table)[(years < stays[:, None]).ravel()], truth.features
