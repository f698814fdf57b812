"""Hazard ratios and baselines beside a simulated truth, and bilirubin's ratio in pbcseq."""

import numpy as np
import pandas as pd

from pmprog import Event, Feature, LogisticModel
from tests import markers
from tests.calibration.checks import fitted
from tests.calibration.runs import each
from tests.cohorts import PBC_ENDS, pbcseq

TIMES = np.array([0.5, 2.5, 6.0])


def rise_in_middle(log_hazard):
    """How far the log hazard at the middle of `TIMES` lies above the line through the others."""
    first, middle, last = log_hazard
    return middle - first - (last - first) * (TIMES[1] - TIMES[0]) / (TIMES[2] - TIMES[0])


def baseline_rise(fit):
    """By draw."""
    bends = np.abs(TIMES[:, None] - fit.spec.causes.knots) / 2
    return rise_in_middle(bends @ fit.population.values["hazard_bend"][:, 0].T)


def one_cohort(baseline, seed, sampling):
    model = LogisticModel(markers.FEATURES, event=Event())
    visits, cox = markers.cohort(seed, baseline=baseline)
    fit = fitted(model, visits, seed, **sampling)
    ratios = np.log(fit.hazard_ratios().loc[1, ["median", "lower", "upper"]])
    row = {"baseline's rise": np.median(baseline_rise(fit))}
    for name, true in zip(markers.FEATURES, (markers.LOG_RATIO, 0), strict=True):
        median, lower, upper = ratios.loc[name]
        row |= {name: median, f"{name} covered": lower < true < upper}
        row[f"{name} less Cox's"] = median - cox[name]
    return row | {"divergences": fit.diagnostics.divergences}


def bilirubin(sampling):
    """As in the textbooks: death, by years since entry, with a transplant as censoring."""
    table = pbcseq().eval("TIME = TIME - age").eval("end = end - age")
    table["died"] = 1 * (table["status"] == 2)
    line, event = {"log_bili": Feature(direction="rises")}, Event("end", "died")
    models = {
        "a straight line": LogisticModel(line, event=event, without=["shape"]),
        "a learned scale": LogisticModel(line, event=event),
        "a curve": LogisticModel({"log_bili": Feature(*PBC_ENDS["log_bili"])}, event=event),
    }
    for name, model in models.items():
        fit = fitted(model, table, 0, **sampling)
        for at in (None, {"log_bili": 0}):
            found = fit.hazard_ratios(at=at).iloc[0]
            ends = np.log(found[["median", "lower", "upper"]]).round(2).tolist()
            print(f"Log bilirubin as {name}, at {found['at']:.2f}: {ends}", flush=True)
        print(fit.diagnostics)


def main(n=40, **sampling):
    for baseline in markers.BASELINES:
        table = pd.DataFrame(each(one_cohort, [(baseline, seed, sampling) for seed in range(n)]))
        rise = rise_in_middle(markers.BASELINES[baseline](TIMES))
        print(f"A {baseline}: log ratio {markers.LOG_RATIO}, rise {rise:.2f}")
        print(table.astype(float).agg(["mean", "sem"]).T.round(4).to_string(), flush=True)
    bilirubin(sampling)
