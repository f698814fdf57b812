"""Forecasts of six real cohorts, beside those of mixed models and gradient boosting.

The task, the cohorts and the peers' figures are kept outside the project.
"""

import sys
import time
import warnings
from importlib import import_module

import numpy as np
import pandas as pd

from pmprog import Feature, LogisticModel
from pmprog.studies.scoring import cell_scores
from tests.calibration.runs import each
from tests.outside import outside


def benchmark():
    sys.path.insert(0, str(outside("../benchmark")))
    return import_module("task")


def one_fold(cohort, fold, options):
    """Quantiles of each wanted cell, with its calibration, its horizon and the last value."""
    task, start = benchmark(), time.process_time()
    table, spec = task.load(cohort)
    ((train, history, wanted),) = task.folds(table, spec, [(fold,)])
    features = {name: Feature(**declared) for name, declared in spec["features"].items()}
    model = LogisticModel(features, covariates=" + ".join(spec["covariates"]) or None, **options)
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        fit = model.fit(train, seed=fold, cores=1, progress=False)
        people = fit.personalize(history, seed=fold)
    times = wanted[["ID", "TIME"]].drop_duplicates(ignore_index=True)
    draws = people.forecast_draws(times.astype({"ID": str})).to_numpy()
    row = pd.MultiIndex.from_frame(times).get_indexer(
        pd.MultiIndex.from_frame(wanted[["ID", "TIME"]])
    )
    draws = draws[:, row, wanted["feature"].map(list(features).index)]
    cells = wanted.merge(task.cells(table, spec), how="left")
    cells[task.QUANTILES] = np.quantile(draws, task.LEVELS, axis=0, method="inverted_cdf").T
    last = task.cells(history, spec).groupby(["ID", "feature"])["value"].last().rename("last")
    worse = {o.name: np.sign(o.span) for o in fit.spec.outcomes}
    rounds = f"{fit.idata['posterior'].sizes['draw']} draws a chain"
    print(
        cohort, fold, f"{time.process_time() - start:.0f} s,", rounds, fit.diagnostics, flush=True
    )
    return cells.assign(
        covered=cell_scores(draws, cells["value"].to_numpy(), 0.9)["coverage"],
        horizon=cells["TIME"] - cells["ID"].map(history.groupby("ID")["TIME"].last()),
        severity=cells.join(last, on=["ID", "feature"])["last"] * cells["feature"].map(worse),
        cohort=cohort,
        fold=fold,
        converged=fit.diagnostics.converged,
        seconds=time.process_time() - start,
    )


def thirds(cells, by):
    """Within each cohort and feature, so that every third holds all of them."""
    rank = cells.groupby(["cohort", "feature"])[by].rank(pct=True, method="first")
    return cells.groupby(np.ceil(3 * rank))["covered"].mean().round(3).tolist()


def main(cohorts=None, **options):
    """`options` go to the model."""
    task, rows = benchmark(), {}
    peers = pd.read_csv(outside("../benchmark/peers.csv")).set_index(["cohort", "method"])["crps"]
    jobs = [(name, fold, options) for name in cohorts or task.specs() for fold in range(5)]
    cells = pd.concat(each(one_fold, jobs), ignore_index=True)
    for name, own in cells.groupby("cohort", sort=False):
        crps = peers[name].dropna().groupby(lambda method: method.removesuffix("+round")).last()
        crps["pmprog"] = task.summarise(task.score(*task.load(name), own))["crps"]
        folds = own.groupby("fold")[["converged", "seconds"]].first().sum()
        rows[name] = {**crps / crps["gbm"], "covered": own["covered"].mean(), **folds}
    table = pd.DataFrame(rows)
    print(table.assign(mean=table.mean(axis=1)).round(3).to_string())
    impaired = cells[(cells["feature"] == "MMSE") & (cells["severity"] >= -24)]
    print(
        f"{impaired['covered'].mean():.1%} of {len(impaired)} MMSE values after one of 24 or under"
    )
    print(
        "Coverage by thirds of severity",
        thirds(cells, "severity"),
        "of horizon",
        thirds(cells, "horizon"),
    )
