"""The joint model beside the plain one, on simulated cohorts that lose their fastest subjects."""

import numpy as np
import pandas as pd

from pmprog import Event, LogisticModel
from tests.calibration.runs import each
from tests.simulator import Truth

LOG_RATE, ON_RT, ON_XI = -1.8, 0.15, 1.5


def one_cohort(seed):
    truth = Truth(seed=seed, noise_std=0.1, hazards=[(LOG_RATE, ON_RT, ON_XI)])
    table, row = truth.cohort(300, 8)[0], {}
    for name, event in (("plain", None), ("joint", Event())):
        fit = LogisticModel(truth.features, 1, event=event, classic=True).fit(
            table, seed=seed, cores=1, progress=False
        )
        p = fit.population.values
        estimates = {
            "log speed": np.log(p["v0"] * (p["g"] + 1) ** 2 / p["g"] / truth.slope).mean(1)
        }
        if event:
            estimates |= {"hazard_rt": p["hazard_rt"] - ON_RT, "hazard_xi": p["hazard_xi"] - ON_XI}
        row[name, "converged"] = fit.diagnostics.converged
        for key, error in estimates.items():
            row[name, f"{key} bias"] = error.mean()
            row[name, f"{key} covered"] = 0.05 < (error < 0).mean() < 0.95

    # New subjects who reach their third visit: are they alive three years later?
    table, true = truth.cohort(500, 3, seed=1000 + seed)
    table = table[table.groupby("ID")["TIME"].transform("size") == 3]
    times = table.groupby("ID", as_index=False)["TIME"].max().eval("TIME = TIME + 3")
    people = fit.personalize(table.drop(columns=["EVENT_TIME", "EVENT_BOOL"]), seed=seed)
    alive = true.loc[times["ID"], "event"].to_numpy() > times["TIME"]
    return row, people.survival(times).assign(alive=alive)


def main(n=80):
    rows, predictions = zip(*each(one_cohort, zip(range(n))), strict=True)
    print(pd.DataFrame(rows).astype(float).agg(["mean", "sem"]).T.round(3).to_string())
    table = pd.concat(predictions)
    print(
        table.groupby(pd.qcut(table["probability"], 5).to_numpy())[["probability", "alive"]]
        .mean()
        .round(3),
        len(table),
    )
