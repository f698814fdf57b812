"""The default model on cohorts that the classic model gets wrong, and on its own."""

import numpy as np
import pandas as pd
from scipy.special import expit

from pmprog import Feature, LogisticModel
from pmprog.studies.scoring import forecast_scores
from tests.calibration import forecasts, peers
from tests.calibration.runs import each
from tests.cohorts import paquid, pbcseq
from tests.simulator import Truth
from tests.treated import FEATURES, Trial, as_table, people, subject_ids

QUIET = {"cores": 1, "progress": False}
DELAY = 2.0


def described(fit, row, truth):
    return {
        "converged": fit.diagnostics.converged,
        "median": row["median"],
        "lower": row["lower"],
        "upper": row["upper"],
        "covered": row["lower"] <= truth <= row["upper"],
    }


def arm_as_covariate(seed):
    """A simulated trial of 18 months in 400 subjects, with a speed ratio of 0.7."""
    fit = LogisticModel(FEATURES, covariates="arm").fit(
        Trial().visits(400, seed), seed=seed, **QUIET
    )
    return described(fit, fit.contrast({"arm": 1}, {"arm": 0}, "y0", 0.6).loc["speed_ratio"], 0.7)


def early_plateau(seed):
    """Simulated scores that level off at 0.7 of their range, two years later in one group."""
    rng, t = np.random.default_rng([seed, 20]), np.arange(6.0)
    (speed, level), group = people(200, rng), np.arange(200) % 2
    slope = np.array([0.35, 0.25, 0.3])
    clock = speed[:, None] * t - DELAY * group[:, None]
    values = 0.7 * expit(1.5 * (level[:, None] + clock[..., None] * slope) + 1)
    values += 0.04 * rng.standard_normal(values.shape)
    visits = as_table(subject_ids(200), np.tile(t, (200, 1)), values, group=group[:, None])
    fit = LogisticModel(FEATURES, covariates="group").fit(visits, seed=seed, **QUIET)
    gap = fit.contrast({"group": 1}, {"group": 0}, "y0", 0.45).loc["crossing_difference"]
    return described(fit, gap, DELAY / np.exp(-0.1))  # at the median speed


def decline_unrelated_to_age(seed):
    """Simulated: 80 subjects enter at any age at the same stages, and lose 0.9 points a year."""
    rng = np.random.default_rng([seed, 21])
    subject = np.repeat(np.arange(80), rng.choice([2, 3, 4], 80, p=[0.6, 0.3, 0.1]))
    since = pd.Series(rng.uniform(1, 2.5, len(subject))).groupby(subject).cumsum()
    since -= since.groupby(subject).transform("first")
    pace, level = rng.normal(0.9, 0.8, 80)[subject], rng.normal(24, 3, 80)[subject]
    mmse = (level - pace * since + rng.normal(0, 1.5, len(subject))).round().clip(0, 30)
    age = rng.normal(76, 7, 80)[subject] + since
    visits = pd.DataFrame({"ID": subject, "TIME": age, "MMSE": mmse})
    fit = LogisticModel({"MMSE": Feature(30, 0)}).fit(visits, seed=seed, **QUIET)
    return described(fit, fit.change(2).iloc[0], -1.8)


def levels_differ(seed):
    """AIDS: a mixed model finds equal slopes with and without a previous infection."""
    table, spec = peers.benchmark().load("aids")
    features = {name: Feature(**declared) for name, declared in spec["features"].items()}
    model = LogisticModel(features, covariates="prevOI", without=["shape"])
    fit = model.fit(table, seed=seed, **QUIET)
    contrast = fit.contrast({"prevOI": 1}, {"prevOI": 0}, "sqrt_cd4", 5)
    return described(fit, contrast.loc["speed_ratio"], 1)


def beside_leaspy(name):
    """Leaspy's forecast task on a real cohort."""
    visits, model = {
        "PAQUID": (paquid(), LogisticModel(forecasts.SCORES, covariates="male + CEP")),
        "pbcseq": (pbcseq(), LogisticModel(forecasts.LIVER)),
    }[name]
    return forecasts.scores(model, *forecasts.split(visits))[1]


def classic_truth(seed):
    """The default's CRPS over the classic model's, on a cohort simulated from the latter."""
    truth = Truth((("gaussian",) * 4, ("score", "score", "linear"))[seed % 2], seed=seed)
    train, test = truth.cohort(200)[0], truth.cohort(300, seed=1000 + seed)[0]
    crps = []
    for classic in (False, True):
        fit = LogisticModel(truth.features, classic=classic).fit(train, seed=seed, **QUIET)
        cells = forecast_scores(fit, test, np.random.default_rng(seed))
        crps.append((cells["crps"] / cells["feature"].map(test[truth.names].std())).mean())
    return crps[0] / crps[1]


def main(runs=10):
    for case in (arm_as_covariate, early_plateau, decline_unrelated_to_age, levels_differ):
        n = 1 if case is levels_differ else runs
        table = pd.DataFrame(each(case, [(seed,) for seed in range(n)]))
        print(f"{case.__name__}, means of {n}:", table.mean().round(3).to_dict(), flush=True)
    names = ["PAQUID", "pbcseq"]
    print(pd.DataFrame(each(beside_leaspy, zip(names)), names).round(4).T.to_string())
    ratios = each(classic_truth, [(seed,) for seed in range(runs // 2 + 1)])
    print("CRPS over the classic model's, where that is true:", np.round(ratios, 3))
