"""How often `fit.checks` raises a false alarm, how often it finds a flaw, and the real cohorts."""

import warnings

import pandas as pd

import pmprog
from pmprog import Feature, LogisticModel
from tests import misfits
from tests.calibration.peers import benchmark
from tests.calibration.runs import each
from tests.simulator import Truth

REAL = ("paquid", "pbc", "aids", "lungtx", "amd", "framingham")


def fitted(model, visits, seed, **sampling):
    with warnings.catch_warnings(action="ignore", category=pmprog.FitWarning):
        return model.fit(visits, seed=seed, cores=1, progress=False, **sampling)


def failed(fit):
    return sorted(set(fit.checks.query("not passed")["check"]))


def designs(options):
    """Models, and the cohorts to which they are first fitted."""
    mixed = Truth(("ordinal", "bernoulli", "student_t", "censored", "linear"))
    visits, features = misfits.cohort(None, 0)
    return {
        "scores": (LogisticModel(covariates="carrier", **options), pmprog.example_cohort()),
        "Gaussian": (LogisticModel(features, **options), visits),
        "other families": (LogisticModel(mixed.features, 1, **options), mixed.cohort(100)[0]),
    }


def false_alarm(model, fit, seed, sampling):
    return failed(fitted(model, fit.simulate(len(fit.cohort), seed), seed, **sampling))


def flawed(flaw, seed):
    visits, features = misfits.cohort(flaw, seed)
    return failed(fitted(LogisticModel(features, classic=True), visits, seed))


def real(name, options, sampling):
    table, spec = benchmark().load(name)
    features = {name: Feature(**declared) for name, declared in spec["features"].items()}
    model = LogisticModel(features, covariates=" + ".join(spec["covariates"]) or None, **options)
    return failed(fitted(model, table, 0, **sampling))


def tally(found):
    return pd.Series([name for names in found for name in names]).value_counts().to_dict()


def false_alarms(n, options, sampling):
    for name, (model, visits) in designs(options).items():
        fit = fitted(model, visits, 0, **sampling)
        found = each(false_alarm, [(model, fit, seed, sampling) for seed in range(n)])
        print(f"{name}: {sum(map(bool, found))} of {n} fail any check {tally(found)}", flush=True)


def main(n=40, sampling=(), **options):
    """`options` go to the models and `sampling` to their fits, except for the flawed cohorts, whose
    model is classic."""
    false_alarms(n, options, sampling := dict(sampling))
    for flaw, check in misfits.RIGHT_CHECK.items():
        counts = tally(each(flawed, [(flaw, seed) for seed in range(n)]))
        print(f"{flaw}: {counts.get(check, 0)} of {n} fail {check!r} {counts}", flush=True)
    cohorts = each(real, [(name, options, sampling) for name in REAL])
    for name, found in zip(REAL, cohorts, strict=True):
        print(f"{name} fails: {', '.join(found) or 'nothing'}")
