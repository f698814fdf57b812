"""Small fits, and ways to alter one without sampling again."""

import warnings
from dataclasses import replace

import numpy as np

import pmprog
from pmprog import Event, Feature, Fit, LogisticModel
from pmprog.results import groups

MARKUP = '<img src=x onerror="document.title=1">'
MATH = r"cost $\frac$ in $ 認知"
LONG = "Hippocampal volume as a share of the whole intracranial volume, on the left side"
SCRIPT = "</h1><script>document.title=1</script>"


def quick(model, visits):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", pmprog.ConvergenceWarning)
        warnings.simplefilter("ignore", pmprog.FitWarning)
        return model.fit(visits, seed=0, draws=50, tune=50, chains=2, max_rounds=1, progress=False)


def awkward():
    """Every family, hostile names, a feature that is only noise, and two competing causes."""
    visits, rng = pmprog.example_cohort(80), np.random.default_rng(0)
    subject = visits["ID"].factorize()[0]
    visits = visits.rename(columns={"MMSE": MARKUP, "FDG": LONG}).assign(
        ID=visits["ID"].replace({"sim-01": SCRIPT}),
        grade=visits["FAQ"] // 8,
        sign=1 * (visits["RAVLT"] < 30),
        noise=rng.normal(50, 5, len(visits)),
        site=np.array(["north", "$south^$"])[subject % 2],
        school=rng.normal(12, 3, 80)[subject],
        EVENT_TIME=visits.groupby("ID")["TIME"].transform("last") + 0.5,
        EVENT_BOOL=subject % 3,
    )
    features = {
        MARKUP: Feature(30, 0, abnormal=24),
        MATH: Feature(0, 30, abnormal=30),
        LONG: Feature(1.6, 0.6, family="student_t", abnormal=0.62),
        "grade": Feature(0, 3, family="ordinal", abnormal=2),
        "sign": Feature(0, 1),
        "noise": Feature(direction="rises"),
    }
    visits = visits.rename(columns={"FAQ": MATH})
    visits.attrs = {}
    return LogisticModel(features, 1, "carrier + site + school", Event(), classic=True), visits


def altered(fit, spec=None, **variables):
    """The fit with these population variables, each the same in every draw."""
    data = {name: node.to_dataset() for name, node in fit.idata.children.items()}
    spec, shape = spec or fit.spec, data["posterior"]["tau_mean"].shape
    values = {name: np.broadcast_to(x, shape + np.shape(x)) for name, x in variables.items()}
    values["tau_mean"] = data["posterior"]["tau_mean"].values
    data["posterior"] = data["posterior"].assign(groups.posterior(spec, values))
    return Fit(spec, data, fit.diagnostics, fit.notes)


def with_subtypes(fit):
    """A quarter of subjects come 6 later than the mean, at half the speed."""
    return altered(
        fit,
        replace(fit.spec, n_subtypes=2),
        subtype_share=[0.75, 0.25],
        subtype_tau=[-2.0, 6.0],
        subtype_xi=np.log(2) * np.array([1 / 3, -1]),
        subtype_sources=np.zeros((2, fit.spec.n_sources)),
    )


def enlarged(fit, subjects, features):
    """A fit without covariates, its subjects and features repeated until there are this many."""
    spec, cohort = fit.spec, fit.cohort.take(np.arange(subjects) % len(fit.cohort))
    who, which = np.arange(subjects) % len(fit.cohort), np.arange(features) % len(spec.outcomes)
    outcomes = [replace(spec.outcomes[k], name=f"{LONG} {i}") for i, k in enumerate(which)]
    spec = replace(spec, outcomes=tuple(outcomes), centres={})
    cohort = replace(cohort, ids=np.arange(subjects).astype(str), y=cohort.y[:, which])
    draws = fit.idata["posterior"].to_dataset().drop_dims("basis")
    draws = draws.isel(subject=who, feature=which)
    data = {
        "posterior": draws.assign_coords(feature=spec.names, subject=cohort.ids),
        "constant_data": groups.constant_data(spec, cohort),
    }
    return Fit(spec, data, fit.diagnostics, fit.notes)
