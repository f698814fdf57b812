"""Small fits that several test files share."""

from dataclasses import replace
from functools import cache

import numpy as np

from pmprog import Event, Feature, Fit, LogisticModel, Prior
from tests.report.fits import quick
from tests.simulator import Truth

FAMILIES = ("score", "ordinal", "bernoulli", "student_t", "censored", "linear")
NAMES = ["MMSE / 30", "stade é", "認知", "y3", "y4", "volume (ml)"]


def plain_cohort():
    return Truth(("gaussian",) * 3, seed=1).cohort(40, 5, empty=0.1)[0]


def full_cohort(n=50):
    """A model with every option, and a table with awkward names for it."""
    hazards, offsets = [(-2.5, 0.1, 0.5), (-2.5, 0, 0)], np.array([[0, 0, -2], [0, 0, 2]])
    truth = Truth(FAMILIES, tau_effect=-3, xi_effect=0.3, offsets=offsets, hazards=hazards)
    visits = truth.cohort(n, 5, empty=0.1)[0]
    visits = visits.assign(
        ID="site/é " + visits["ID"],
        y0=30 - visits["y0"],
        y5=3000 - 500 * visits["y5"],
        arm=np.where(visits["noise"] > 50, "β/δ", "usual care"),
        contact=visits["EVENT_TIME"] - 0.3,
    )
    features = truth.features | {
        "y0": Feature(30, 0, abnormal=20),
        "y5": Feature(direction="falls", valid=(0, 5000), abnormal=2800),
    }
    model = LogisticModel(
        dict(zip(NAMES, features.values(), strict=True)),
        source_dimension=2,
        covariates="group + arm + noise",
        event=Event(left="contact", terminal=[1]),
        subtypes=2,
        priors={"tau_std": Prior("LogNormal", mu=1.5, sigma=0.5), "log_g_std": 0.02},
        feature_speeds=True,
        classic=True,
    )
    return model, visits.rename(columns=dict(zip(truth.names, NAMES, strict=True)))


def unjudged(fit):
    """The fit without its verdict, so that short chains do not warn at every call."""
    fit.diagnostics = replace(
        fit.diagnostics, max_rhat=1.0, min_ess_bulk=400.0, divergences=0, max_subject_rhat=1.0
    )
    return fit


@cache
def plain():
    return unjudged(quick(LogisticModel(source_dimension=2, classic=True), plain_cohort()))


@cache
def full():
    return unjudged(quick(*full_cohort()))


def copied(fit, **selection):
    """A fit of its own, to which groups can be added, with only these draws."""
    data = {
        name: node.to_dataset().isel(selection, missing_dims="ignore")
        for name, node in fit.idata.children.items()
    }
    return Fit(fit.spec, data, fit.diagnostics, fit.notes)


def draws(fit, name):
    """A posterior variable with the chains run together."""
    return np.concatenate(fit.idata["posterior"][name].values)
