"""The classic model's forecasts of held-out subjects in two real cohorts."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import optimize, stats
from scipy.special import logsumexp

from pmprog import Event, Feature, LogisticModel
from pmprog.studies.scoring import forecast_scores, later_half
from tests.calibration.runs import each
from tests.cohorts import PAQUID_ENDS, PBC_ENDS, declare, paquid, pbcseq

SEEDS = 10  # a whole-number median flips with the seed, by as much as some models differ
SCORES, LIVER = declare(PAQUID_ENDS), declare(PBC_ENDS)
GRADED = SCORES | {"HIER": Feature(0, 3, family="ordinal")}
ENTRY, DEATH = "male + CEP + age_init", Event("end", "status")
PAQUID = {
    "Gaussian, 2 sources": LogisticModel(declare(PAQUID_ENDS, family="gaussian"), 2),
    "scores": LogisticModel(SCORES),
    "scores, male + CEP": LogisticModel(SCORES, covariates="male + CEP"),
    "those, entry": LogisticModel(SCORES, covariates=ENTRY),
    "those, ordinal": LogisticModel(GRADED, covariates="male + CEP"),
    "those, speeds": LogisticModel(SCORES, covariates="male + CEP", feature_speeds=True),
    "those, entry, speeds, ordinal": LogisticModel(GRADED, covariates=ENTRY, feature_speeds=True),
}
PBC = {
    "2 sources": LogisticModel(LIVER, 2),
    "event": LogisticModel(LIVER, event=DEATH),
    "event, entry": LogisticModel(LIVER, covariates="age", event=DEATH),
    "event, speeds": LogisticModel(LIVER, event=DEATH, feature_speeds=True),
    "event, entry, speeds": LogisticModel(LIVER, None, "age", DEATH, feature_speeds=True),
}
COHORTS = {"PAQUID": (paquid, PAQUID), "pbcseq": (pbcseq, PBC)}


def split(visits):
    """Test subjects have at least 3 visits and a numeric ID that is 0 or 1 modulo 5."""
    enough = visits.groupby("ID")["TIME"].transform("size") >= 3
    test = enough & (visits["ID"].astype(int) % 5 < 2)
    return visits[~test], visits[test]


def _standard_error(values, subjects):
    """Of a mean over cells, where only the subjects are independent."""
    return np.linalg.norm((values - values.mean()).groupby(subjects).sum()) / len(values)


def _mmse_coverage(cells, test):
    """Of all MMSE forecasts, and of those for subjects last seen at 24 or under."""
    mmse, last = (
        cells[cells["feature"] == "MMSE"],
        test[~later_half(test)].groupby("ID")["MMSE"].last(),
    )
    impaired = mmse.loc[mmse["ID"].map(last) <= 24, "coverage"]
    return {
        "MMSE": mmse["coverage"].mean(),
        "impaired": impaired.mean(),
        "impaired cells": len(impaired),
    }


def scores(model, train, test, seed=0):
    fit, rng = model.fit(train, seed=seed, cores=1, progress=False), np.random.default_rng(seed)
    cells = forecast_scores(fit, test, rng)
    spans = cells["feature"].map({o.name: abs(o.span) for o in fit.spec.outcomes})
    pit = cells["below"] + cells["ties"] * rng.random(len(cells))
    return fit, {
        "cells": len(cells),
        "converged": fit.diagnostics.converged,
        "error": (cells["error"] / spans).mean(),
        "its standard error": _standard_error(cells["error"] / spans, cells["ID"]),
        "inside 90% interval": (
            (cells["below"] < 0.95) & (cells["below"] + cells["ties"] > 0.05)
        ).mean(),
        "PIT in central 90%": cells["coverage"].mean(),
        "PIT in central 50%": pit.between(0.25, 0.75).mean(),
        "PIT distance": stats.kstest(pit, "uniform").statistic,
    } | (_mmse_coverage(cells, test) if "MMSE" in test else {})


def _cox_risk(train, test):
    """The linear predictor of a Cox model for death on the last observed values and age."""
    x = train[0].to_numpy()
    mean, sd = x.mean(0), x.std(0)
    x, at_risk = (x - mean) / sd, train[1][None] >= train[1][train[2], None]

    def loss(beta):
        return np.sum(logsumexp((x @ beta)[None], axis=1, b=at_risk) - x[train[2]] @ beta)

    return (test.to_numpy() - mean) / sd @ optimize.minimize(loss, np.zeros(x.shape[1])).x


def _landmark(visits):
    """The first half of each subject's visits; their last values, time left and whether dead."""
    seen = visits[~later_half(visits)]
    last = seen.groupby("ID").last()
    values = last[[*PBC_ENDS, "TIME"]]
    return seen, (
        values.fillna(values.mean()),
        (last["end"] - last["TIME"]).to_numpy(),
        (last["status"] == 2).to_numpy(),
    )


def concordance(fit, visits):
    """Harrell's C for death after the visits seen: the chance of it in 5 years, and Cox's risk."""
    (_, train), (seen, (values, left, dead)) = map(_landmark, split(visits))
    people = fit.personalize(seen.drop(columns=["end", "status"]), seed=0)
    ours = people.survival((values["TIME"] + 5).reset_index())["incidence_2"].to_numpy()
    pairs = dead[:, None] & (left[:, None] < left)
    return {
        name: (risk[:, None] > risk)[pairs].mean()
        for name, risk in (("joint", ours), ("Cox", _cox_risk(train, values)))
    }


def one_run(cohort, name, seed):
    read, models = COHORTS[cohort]
    fit, found = scores(replace(models[name], classic=True), *split(read()), seed)
    return found | (concordance(fit, read()) if models[name].event else {})


def main():
    for cohort, (_, models) in COHORTS.items():
        runs = [(cohort, name, seed) for name in models for seed in range(SEEDS)]
        table = pd.DataFrame(each(one_run, runs), [name for _, name, _ in runs]).astype(float)
        by_model = table.groupby(level=0, sort=False)
        means = by_model.mean().assign(spread=by_model["error"].agg(np.ptp))
        print(cohort, means.round(4).to_string(), flush=True)
