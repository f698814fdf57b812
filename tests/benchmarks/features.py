"""Every feature through Python and the command line, on a small and a large simulated cohort."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np

import pmprog
from pmprog import Event, LinearModel, LogisticModel, SharedSpeedLogisticModel
from tests.benchmarks.timing import fit_seconds, process, seconds, show
from tests.calibration.cases import TWO_TYPES
from tests.cohorts import PAQUID_ENDS, declare, paquid
from tests.outside import outside
from tests.simulator import Truth

OPTIONS = {
    **{
        name: (LogisticModel, {"families": (name,) * 4}, {})
        for name in ("gaussian", "student_t", "score", "ordinal", "bernoulli", "censored")
    },
    "linear": (LinearModel, {"families": ("linear",) * 4}, {}),
    "shared speed": (SharedSpeedLogisticModel, {"shared_speed": True}, {}),
    "covariates": (LogisticModel, {}, {"covariates": "group + noise"}),
    "event": (LogisticModel, {"hazards": [(-3, 0.1, 0.5)]}, {"event": Event()}),
    "feature speeds": (LogisticModel, {"zeta_std": 0.4}, {"feature_speeds": True}),
    "subtypes": (LogisticModel, {"offsets": TWO_TYPES}, {"subtypes": 2}),
}


def fits():
    for name, (kind, population, options) in OPTIONS.items():
        truth = Truth(seed=77, **population)
        model = kind(truth.features, 1, classic=True, **options)
        for n, seeds in ((50, (0, 1, 2)), (500, (0,))):
            show(f"fit, {name}, {n} subjects", fit_seconds(model, truth.cohort(n)[0], seeds)[0])


def side_by_side(model, visits, seed):
    """A fit on two cores and on one, and five folds, in turn, since the machine's speed drifts."""
    fits = [fit_seconds(model, visits, [seed], cores=cores)[0] for cores in (2, 1)]
    elapsed, table = seconds(pmprog.compare, {"only": model}, visits, seed=seed, progress=False)
    return *fits, elapsed if table["converged"].all() else np.inf


def ratios():
    visits, gaussian = paquid(), declare(PAQUID_ENDS, family="gaussian")
    models = {
        "Gaussian": LogisticModel(gaussian, classic=True),
        "scores": LogisticModel(declare(PAQUID_ENDS), classic=True),
        "Gaussian with covariates": LogisticModel(gaussian, covariates="male + CEP", classic=True),
    }
    # Some of these fits need a second round, so a median could jump between two values.
    times = [[fit_seconds(m, visits, [seed])[0] for m in models.values()] for seed in range(9)]
    for name, ours in zip(models, means := np.mean(times, 0), strict=True):
        show(f"PAQUID, {name}", ours, f"{ours / means[0]:.2f} times")
    model, visits = (
        LogisticModel(source_dimension=2, classic=True),
        pmprog.read_visits(outside("leaspy/alzheimer.csv")),
    )
    runs = [side_by_side(model, visits, seed) for seed in range(9)]
    two, one, folds = np.array(runs).T
    show("alzheimer.csv, one core", np.median(one), f"{np.median(one / two):.2f} times two cores")
    show("alzheimer.csv, 5 folds", np.median(folds), f"{np.median(folds / two):.2f} times one fit")


def results(n, folder):
    truth, out = Truth(seed=78), folder / str(n)
    table, path = truth.cohort(n)[0], folder / f"{n}.csv"
    table.to_csv(path, index=False)
    fit = LogisticModel(truth.names, 1, classic=True).fit(table, seed=0, progress=False)
    people = fit.personalize(table, seed=0)
    subjects = table.groupby("ID").first()
    classifier = pmprog.BayesianLogisticRegression(random_state=0)
    jobs = {
        "read_visits": partial(pmprog.read_visits, path),
        "summary": fit.summary,
        "subjects.summary": fit.subjects.summary,
        "save": partial(fit.save, out / "fit.nc"),
        "publish": partial(fit.publish, out / "model.nc"),
        "load": partial(pmprog.load, out / "fit.nc"),
        "report": partial(fit.report, out / "report.html"),
        "personalize": partial(fit.personalize, table, seed=0),
        "forecast, 3 horizons": partial(people.forecast, people.ahead([1, 2, 3])),
        "crossing": partial(people.crossing, "y0", 0.5),
        "simulate": partial(fit.simulate, n, seed=0),
        "plan_trial": partial(pmprog.plan_trial, fit, "y0", 2, enrichment=0.5),
        "classifier": partial(classifier.fit, subjects[truth.names], subjects["group"]),
    }
    for name, job in jobs.items():
        if n < 100:
            job()  # the first call imports
        show(f"{name}, {n} subjects", seconds(job)[0])
    subjects.to_csv(out / "subjects.csv", index=False)
    commands = {
        "check": (path,),
        "fit": (path, "--sources", 1, "--out", out / "fit"),
        "forecast": (out / "model.nc", path, "--horizon", "1,2,3"),
        "simulate": (out / "model.nc", "--subjects", n),
        "trial": (out / "model.nc", "--outcome", "y0", "--duration", 2),
        "classify": (out / "subjects.csv", "--target", "group", "--out", out / "classifier"),
        **({"compare": (path, "--sources", "0,1")} if n < 100 else {}),
    }
    for name, arguments in commands.items():
        show(f"pmprog {name}, {n} subjects", process("-m", "pmprog", name, *arguments)[0])


def main():
    show("pmprog --help", process("-m", "pmprog", "--help")[0])
    fits()
    ratios()
    with tempfile.TemporaryDirectory() as folder:
        for n in (50, 1500):
            results(n, Path(folder))
