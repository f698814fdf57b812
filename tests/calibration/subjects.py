"""The coverage of intervals for simulated subjects who were not in the fit."""

import numpy as np
import pandas as pd

from pmprog import LogisticModel
from tests.calibration.runs import each
from tests.simulator import Truth


def coverage(fit, truth, n, visits, seed):
    """Personalize on the first `visits` yearly visits, and forecast the next three."""
    table, true = truth.cohort(n, visits + 3, seed=seed)
    later = table.groupby("ID").cumcount() >= visits
    people = fit.personalize(table[~later], seed=seed)

    def inside(value, table, name=""):
        return ((table[f"{name}lower"] <= value) & (value <= table[f"{name}upper"])).mean()

    measured, summary = table.loc[later, truth.names].to_numpy().ravel(), people.summary()
    at_tau = truth.logits(true, true["tau"].to_numpy())[:, 0]
    crossing = true["tau"] - at_tau / truth.slope[0] / np.exp(true["xi"])
    return {
        "forecast 90%": inside(measured, people.forecast(table[later])),
        "forecast 50%": inside(measured, people.forecast(table[later], 0.5)),
        "tau": inside(true["tau"], summary, "tau_"),
        "xi": inside(true["xi"], summary, "xi_"),
        "crossing": inside(crossing, people.crossing("y0", 0.5)),
        "flagged unlikely": summary["unlikely"].mean(),
    }


def one_population(seed):
    truth = Truth(("gaussian",) * 5, 2, seed)
    model = LogisticModel(truth.features, 2, classic=True)
    fit = model.fit(truth.cohort(200)[0], seed=seed, cores=1, progress=False)
    return [{"visits": v, **coverage(fit, truth, 200, v, 1000 + 10 * seed + v)} for v in (1, 2, 5)]


def main():
    table = pd.concat(map(pd.DataFrame, each(one_population, zip(range(20)))))
    print(table.groupby("visits").mean().round(3).to_string())
