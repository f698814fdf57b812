"""The compiled density is the declared PyMC model's, in other coordinates."""

import itertools
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pymc.model.transform.conditioning import remove_value_transforms

from pmprog import (
    Event,
    Feature,
    LinearModel,
    LogisticModel,
    Prior,
    SharedSpeedLogisticModel,
    Treatment,
)
from pmprog.data.features import FAMILIES
from pmprog.inference import warmup
from pmprog.inference.posterior import Posterior
from pmprog.model.composition import define
from pmprog.model.families import score
from pmprog.model.graph import build_graph
from pmprog.model.spec import EXTRAS
from pmprog.model.terms import TERMS
from tests.simulator import STEPS, Truth
from tests.terms import EVERY_HOOK, with_retest

EVERY_FAMILY = (*FAMILIES, "linear", "censored")
TWO_CAUSES = [(-1.5, 0.1, 0.5), (-2.0, 0.05, 0.0)]
PRIORS = {
    "tau_mean": Prior("TruncatedNormal", mu=70, sigma=5, upper=90),
    "tau_std": Prior("Uniform", lower=1, upper=20),
    "xi_std": Prior("Normal", mu=0.5, sigma=0.3),
    "noise_std": Prior("Gamma", alpha=2, beta=[10, 20, 30]),
    "log_v0": Prior("StudentT", nu=3, mu=-3, sigma=1),
    "log_g_mean": Prior("Normal", mu=[0, 1, 2], sigma=1),
    "betas": Prior("Normal", sigma=0.3),
    "log_g_std": 0.2,
}

DRUG = Treatment("dose", "both", hazard=True)
ARM = Treatment("group", "slowing", randomised=True)
# A very fast clock makes the hazard so large that rounding swamps the finite differences.
MILD = {"speed_ratio": Prior("Normal", mu=0.8, sigma=0.1), "hazard_rt": Prior("Normal", sigma=0.1)}
BY_PLACE = {
    "covariates": {"timing": "group + partial", "speed": "partial"},
    "missing_covariates": "model",
}
SHARING = {"trial_course": "treatment", "adjustments": "groups"}
"""Terms that another term's case has too."""


def only(*terms):
    return {"classic": False, "without": [name for name in EXTRAS if name not in terms]}


# The model class, the families, the sources, and further arguments.
FOR_TERM = {
    "clock": (LogisticModel, ("gaussian",), 0, {}),
    "course": (SharedSpeedLogisticModel, ("linear", "gaussian", "score", "linear"), 1, {}),
    "steepness": (LogisticModel, ("bernoulli", "gaussian"), 0, {}),
    "sources": (LogisticModel, ("gaussian",) * 4, 3, {}),
    "feature_speeds": (LogisticModel, ("gaussian", "score"), 0, {"feature_speeds": True}),
    "covariates": (LogisticModel, ("gaussian",) * 3, 0, {"covariates": "group"}),
    "event": (LogisticModel, ("gaussian",), 0, {"event": Event()}),
    "subtypes": (LogisticModel, ("gaussian",), 0, {"subtypes": 2}),
    "correlation": (LogisticModel, ("gaussian",) * 3, 2, only("correlation")),
    "entry": (LogisticModel, ("gaussian",) * 2, 1, only("entry")),
    "own_slopes": (LogisticModel, ("gaussian",) * 2, 0, only("own_slopes", "drift")),
    "drift": (LogisticModel, ("censored", "score", "rounded"), 0, only("drift")),
    "scatter": (LogisticModel, ("student_t", "score"), 0, only("scatter")),
    "shape": (LogisticModel, ("linear", "gaussian"), 0, only("shape")),
    "treatment": (
        LogisticModel,
        ("gaussian",) * 2,
        0,
        {"event": Event(), "treatment": [DRUG, ARM], "priors": MILD},
    ),
    "groups": (LogisticModel, ("gaussian", "score"), 0, {"groups": "site"}),
    "unknown_covariates": (LogisticModel, ("gaussian",) * 2, 0, BY_PLACE),
}
CASES = {
    **{name: FOR_TERM[name] for name in TERMS if name not in SHARING},  # each needs a case
    **{name: (LogisticModel, (name,), 0, {}) for name in FAMILIES},
    "every family": (LogisticModel, EVERY_FAMILY, 2, {"covariates": "C(group) + noise"}),
    "long scores": (LogisticModel, ("score",) * 2, 1, {}),
    "linear": (LinearModel, ("gaussian", "student_t", "linear"), 1, {}),
    "priors": (LogisticModel, ("gaussian",) * 3, 2, {"priors": PRIORS}),
    "too many sources to write out": (LogisticModel, ("gaussian",) * 10, 9, {}),
    "every hook": (LogisticModel, ("student_t", "score", "ordinal"), 1, {"terms": EVERY_HOOK}),
    "all six terms": (
        LogisticModel,
        ("linear", "ordinal", "bernoulli"),
        1,
        {"classic": False, "event": Event(), "subtypes": 2, "covariates": "group"},
    ),
    "everything": (
        LogisticModel,
        ("censored", "ordinal", "student_t"),
        2,
        {"event": Event(left="LEFT"), "subtypes": 3, "covariates": "group", "feature_speeds": True},
    ),
}


def with_steps(steps):
    return Feature(0, steps, step=1, family="score")


@cache
def case(name):
    kind, families, n_sources, options = CASES[name]
    truth = Truth(families, min(n_sources, 1), hazards=TWO_CAUSES if "event" in options else [])
    counts = np.r_[60, 1, np.arange(17) % 4 + 2]  # the first is long enough for a block of its own
    table, _ = truth.cohort(19, counts, empty=0.2, gap=np.r_[0.01, np.ones(18)])
    table, features = with_retest(table), truth.features
    subject = table.groupby("ID").ngroup()
    table["dose"] = (table.groupby("ID").cumcount() // 2 + subject) % 3 * 50.0
    table["site"], table["partial"] = subject % 3, table["noise"].where(subject % 4 > 0)
    if name == "groups":
        features["y0"] = Feature(adjust="retest + dose")
    if name == "long scores":  # on each side of the limit for multiplying out
        features = {"y0": with_steps(score.SHORT), "y1": with_steps(200)}
    if name == "steepness":
        table["y0"] = table.groupby("ID")["y0"].cummax()
    if name == "everything":
        features["y2"] = Feature(family="student_t", detection_limits=(0.15, None))
        table["LEFT"] = (table["EVENT_TIME"] - 0.7).where(table["group"] == 1)
        table.loc[table["ID"] == "s00003", "EVENT_TIME"] = 70.0  # never at risk
        table.loc[table["ID"] == "s00003", "LEFT"] = np.nan
    model = kind(features, n_sources, **{"classic": True} | options)
    spec, cohort, *_ = model.prepare(table)
    if name == "all six terms":  # it has too few events to be given knots
        spec = replace(spec, causes=replace(spec.causes, knots=(67.0, 71.0), bent=(True, False)))
    wanted = {term for term in TERMS if SHARING.get(term, term) == name}
    assert wanted <= {term.name for term in define(spec).terms}
    c = Posterior(define(spec), cohort)
    flat = warmup.first_flat(c, model.initial_values(table))
    positions = warmup.approach(c, flat, 60, np.random.default_rng(0))
    warmup.refresh(c, *c.decode(positions[None]))
    graph = build_graph(spec, cohort)
    graph = remove_value_transforms(graph)
    return c, graph, graph.compile_fn(graph.logp(sum=False), mode="FAST_COMPILE")


def declared_point(c, x):
    """The variables of the PyMC model at `x`, and the triangular factor of `betas`."""
    ((flat,),), ((traits,),) = c.decode(x[None, None].copy())
    values = c.slots.views(flat) | c.model.split_traits(traits)
    values |= {n: np.where(p.used, values[n], np.nan) for n, p in c.model.parameters.items()}
    return values, c.population.factor(values) if c.rotation else np.zeros((0, 0))


def declared_density(c, graph, log_densities, x):
    """The PyMC model's log density at `x`, plus the log Jacobian by finite differences."""
    names = [rv.name for rv in graph.free_RVs]

    def coordinates(x):
        values, factor = declared_point(c, x)
        parts = [values[name].ravel() for name in names if name != "betas"]
        flat = np.concatenate([*parts, factor[np.tril_indices(len(factor), 0, factor.shape[1])]])
        return flat[~np.isnan(flat)]

    steps = 1e-5 * np.eye(len(x))
    jacobian = np.array([coordinates(x + h) - coordinates(x - h) for h in steps]) / 2e-5
    values, factor = declared_point(c, x)
    assert np.allclose(np.triu(factor, 1), 0)
    rotations = np.log(np.abs(np.diag(factor))) @ np.arange(factor.shape[1])[::-1]
    declared = log_densities({name: values[name] for name in names})
    return sum(map(np.sum, declared)) + np.linalg.slogdet(jacobian)[1] + rotations


def random_position(c, seed):
    return np.random.default_rng(seed).standard_normal(c.length)


@pytest.mark.parametrize("name", CASES)
@settings(max_examples=3, deadline=None, derandomize=True, database=None)
@given(seed=st.integers(1, 10**6))
def test_log_density_is_the_declared_one_plus_the_jacobian(name, seed):
    c, graph, log_densities = case(name)
    gaps = [
        c.log_density(x)[0] - declared_density(c, graph, log_densities, x)
        for x in (random_position(c, 0), random_position(c, seed))
    ]
    assert gaps[0] == pytest.approx(gaps[1], abs=1e-5)


@pytest.mark.parametrize("name", CASES)
@settings(max_examples=5, deadline=None, derandomize=True, database=None)
@given(seed=st.integers(0, 10**6))
def test_gradient_matches_finite_differences(name, seed):
    c = case(name)[0]
    x = random_position(c, seed)
    steps = 1e-5 * np.eye(len(x))
    slopes = [(c.log_density(x + h)[0] - c.log_density(x - h)[0]) / 2e-5 for h in steps]
    np.testing.assert_allclose(c.log_density(x)[1], slopes, rtol=1e-5, atol=2e-5)


@pytest.mark.parametrize("name", CASES)
def test_encoding_undoes_decoding(name):
    c = case(name)[0]
    x = random_position(c, 1)
    (flats,), (traits,) = c.decode(x[None, None].copy())
    np.testing.assert_allclose(c.encode(c.unconstrain(flats)[0], traits[0]), x, atol=1e-7)


@pytest.mark.parametrize("name", ["every family", "long scores", "everything"])
def test_rounding_makes_no_false_peak_far_from_the_posterior(name):
    c = case(name)[0]
    x = random_position(c, 0)
    typical, back = c.log_density(x)[0], np.linalg.inv(c.whitening)
    for axis, distance in itertools.product(range(c.size), (-2000, -35, 35, 2000)):
        far = x.copy()
        far[: c.size] += distance * c.scale[axis] * back[:, axis]
        assert c.log_density(far)[0] < typical


@pytest.mark.parametrize(
    ("family", "features"),
    [("score", {"y0": with_steps(40)}), *((family, None) for family in STEPS)],
)
def test_a_discrete_density_keeps_falling_at_extreme_logits(family, features):
    truth = Truth((family,), 0)
    model, table = LogisticModel(features or truth.features, classic=True), truth.cohort(10)[0]
    spec, cohort, *_ = model.prepare(table)
    c = Posterior(define(spec), cohort)
    c.location[:] = c.unconstrain(warmup.first_flat(c, model.initial_values(table))[None])
    x = np.r_[np.zeros(c.size), np.tile([16.0, 0], 10)]  # speeds of about 3,000
    h = 1e-6 * np.eye(len(x))[c.size]
    slope = (c.log_density(x + h)[0] - c.log_density(x - h)[0]) / 2e-6
    assert slope < -1000 and c.log_density(x)[1][c.size] == pytest.approx(slope, rel=1e-4)


def test_a_population_too_large_to_whiten_has_the_same_posterior(monkeypatch):
    monkeypatch.setattr("pmprog.inference.posterior._MOST_WHITENED", 0)
    c, graph, log_densities = case.__wrapped__("own_slopes")
    assert not c.is_whitened
    x, other = (0.1 * random_position(c, seed) for seed in (0, 1))
    gaps = [c.log_density(y)[0] - declared_density(c, graph, log_densities, y) for y in (x, other)]
    assert gaps[0] == pytest.approx(gaps[1], abs=1e-5)
    steps = 1e-6 * np.eye(len(x))
    slopes = [(c.log_density(x + h)[0] - c.log_density(x - h)[0]) / 2e-6 for h in steps]
    np.testing.assert_allclose(c.log_density(x)[1], slopes, rtol=1e-5, atol=1e-4)
