"""At a simulated new site with shifted scales: the old model, a fresh fit and a recalibration."""

import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import pmprog
from pmprog import LogisticModel
from tests.calibration.runs import each
from tests.simulator import Truth


def sites(seed, old=400, local=50, held_out=400, n_features=4):
    """Visits at the old site, and two sets at one whose logits are each shifted by 0.3 to 0.6."""
    truth, rng = Truth(("gaussian",) * n_features, 2, seed), np.random.default_rng([seed, 4])
    first = truth.cohort(old, 6)[0]
    truth.intercept += rng.choice([-1, 1], n_features) * rng.uniform(0.3, 0.6, n_features)
    new = (
        truth.cohort(local, 4, seed=1000 + seed)[0],
        truth.cohort(held_out, 6, seed=2000 + seed)[0],
    )
    return truth.features, first, *new


def one_site(seed, options, sampling):
    features, first, local, held_out = sites(seed)
    model = LogisticModel(features, 2, **options)
    sampling = dict(sampling, cores=1, progress=False)
    with (
        warnings.catch_warnings(action="ignore", category=pmprog.FitWarning),
        tempfile.TemporaryDirectory() as folder,
    ):
        model.fit(first, seed=seed, **sampling).publish(path := Path(folder) / "model.nc")
        fits = {"old": pmprog.load(path), "fresh": model.fit(local, seed=seed, **sampling)}
        fits["recalibrated"] = fits["old"].recalibrate(local, seed=seed, **sampling)
    scores = {name: fit.validate(held_out).forecasts["crps"].mean() for name, fit in fits.items()}
    return scores | {"converged": fits["recalibrated"].diagnostics.converged}


def main(n=20, sampling=(), **options):
    table = pd.DataFrame(each(one_site, [(seed, options, sampling) for seed in range(n)]))
    print(f"{table['converged'].sum()} of {n} recalibrations converged")
    for other in ("old", "fresh"):
        ratio = table["recalibrated"] / table[other]
        print(
            f"CRPS over the {other} one's: {ratio.mean():.4f} (standard error {ratio.sem():.4f}), "
            f"lower at {(ratio < 1).sum()} of {n} sites"
        )
