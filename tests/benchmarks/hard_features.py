"""Time the fits of simulated cohorts that are hard for the sampler, each beside an ordinary one.

python -m tests.benchmarks.hard_features
"""

import time
import warnings

import numpy as np

from pmprog import ConvergenceWarning, Feature, LogisticModel
from tests.simulator import Truth

SEEDS = range(5)
# For each feature: its declaration, the subjects, its values, and the logits between them.
STEPS = {
    "diagnosis": (Feature(0, 1), 200, [0, 1], [0.0]),
    "rating": (
        Feature(0, 3, step=0.5, family="ordinal"),
        150,
        [0, 0.5, 1, 2, 3],
        [-1.5, -0.5, 0.5, 1.5],
    ),
}


def stepped_cohort(name, seed, *, reverses=False):
    """A model, and a cohort whose last feature is a step function of the subject's course.

    An ordinary feature `reverses` now and then, because it has noise.
    """
    feature, n, values, cuts = STEPS[name]
    truth = Truth(("gaussian",) * 4, seed=seed)
    visits, subjects = truth.cohort(n, 6)
    logit = truth.logits(subjects.loc[visits["ID"]], visits["TIME"].to_numpy())[:, 3]
    logit += reverses * np.random.default_rng(seed).logistic(0, 0.5, len(logit))
    visits["y3"] = np.take(values, np.searchsorted(cuts, logit))
    return LogisticModel(truth.features | {"y3": feature}), visits


def timed(model, visits, seed, **options):
    start = time.perf_counter()
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        fit = model.fit(visits, seed=seed, progress=False, **options)
    return time.perf_counter() - start, fit


def main() -> None:
    for name in STEPS:
        timed(*stepped_cohort(name, 0, reverses=True), 0, draws=10, max_rounds=1)  # it compiles
        for seed in SEEDS:
            usual, _ = timed(*stepped_cohort(name, seed, reverses=True), seed)
            hard, fit = timed(*stepped_cohort(name, seed), seed)
            p = fit.population.values
            slopes = ((p["g"] + 1) ** 2 / p["g"] * p["v0"])[:, :3]
            share = np.median(slopes / Truth(seed=seed).slope[:3])
            print(
                f"{name}, seed {seed}: {hard:.1f} s, {hard / usual:.1f} times the {usual:.1f} s "
                f"with noise; converged: {fit.diagnostics.converged}; "
                f"other slopes: {share:.0%} of the truth"
            )
    truth = Truth(("gaussian",) * 200)
    with warnings.catch_warnings(action="ignore"):  # pandas remarks on so many columns
        model, visits = LogisticModel(truth.features), truth.cohort(30, 6)[0]
    for _ in range(2):  # the first compiles
        seconds, _ = timed(model, visits, 0, draws=4, tune=1, max_rounds=1)
    print(f"200 features and 30 subjects, to the end of the warm-up: {seconds:.1f} s")


if __name__ == "__main__":
    main()
