"""The six terms, against a closed form and on simulated cohorts that break the classic model."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from pymc.model.transform.conditioning import remove_value_transforms
from pytensor.graph.replace import graph_replace
from scipy.stats import multivariate_normal

from pmprog import Feature, LogisticModel
from tests.simulator import Truth

pytestmark = pytest.mark.filterwarnings("ignore::pmprog.ConvergenceWarning")
SHORT = {"seed": 0, "chains": 2, "draws": 200, "progress": False}
RISES = Feature(direction="rises", family="gaussian")


def table(times, **features):
    """`times` and each feature are by (subject, visit)."""
    ids = np.repeat([f"s{i:03}" for i in range(len(times))], times.shape[1])
    columns = {"TIME": times, **features}
    return pd.DataFrame({"ID": ids} | {name: x.ravel() for name, x in columns.items()})


def test_the_filter_gives_the_joint_normal_density_of_a_gaussian_line():
    rng = np.random.default_rng(0)
    times = 60 + rng.uniform(0.3, 2, (8, 5)).cumsum(1)
    visits = table(times, y=times + rng.normal(size=times.shape))
    without = ["entry", "correlation", "scatter", "shape"]
    model = LogisticModel({"y": RISES}, without=without)
    spec, cohort, *_ = model.prepare(visits)
    graph = remove_value_transforms(model.build_model(visits))
    point = graph.initial_point() | {"xi": rng.normal(0, 0.3, 8), "drift_range": np.array(2.0)}
    point |= {"noise_std": [0.2], "own_slopes_std": [0.1], "drift_std": [0.3]}
    outputs = [graph.logp([graph["y"]]), *graph.replace_rvs_by_values([graph["logit"]])]
    options = {"inputs": graph.value_vars, "on_unused_input": "ignore", "mode": "FAST_COMPILE"}
    found, line = graph.compile_fn(outputs, **options)(point)

    stationary, expected = 0.3**2 / (1 - np.exp(-spec.timing.gap)), 0.0
    for t, left in zip(times - times[:, :1], (cohort.y - line).reshape(8, 5), strict=True):
        apart, together = np.abs(t[:, None] - t), t[:, None] + t
        drift = stationary * (np.exp(-apart / 2) - np.exp(-together / 2))
        drift += 0.3**2 * np.exp(-together / 2)  # what is left of that at the first visit
        covariance = drift + 0.1**2 * np.outer(t, t) + 0.2**2 * np.eye(5)
        expected += multivariate_normal(cov=covariance).logpdf(left)
    assert found == pytest.approx(expected, abs=1e-8)


@pytest.fixture(scope="module")
def lines():
    """Slopes of 0.1 and 0.4, under levels that differ far more and go together."""
    rng, times = np.random.default_rng(0), np.tile(np.arange(4.0), (400, 1))
    levels = rng.multivariate_normal([0, 0], 9 * np.array([[1, 0.8], [0.8, 1]]), 400)
    values = levels.T[..., None] + np.array([0.1, 0.4])[:, None, None] * times
    a, b = values + rng.normal(0, 0.5, values.shape)
    visits = table(times, a=a, b=b)
    return visits, LogisticModel({"a": RISES, "b": RISES}).fit(visits, **SHORT)


@pytest.mark.slow
def test_the_fitted_change_is_the_observed_change(lines):
    visits, fit = lines
    observed = visits.groupby("TIME")[["a", "b"]].mean().diff(3).iloc[-1]
    curves = fit.subjects.estimate(visits[["ID", "TIME"]])
    fitted = curves.groupby(["TIME", "feature"])["mean"].mean().unstack().diff(3).iloc[-1]
    np.testing.assert_allclose(fitted[["a", "b"]], observed, atol=0.1)


@pytest.mark.slow
def test_the_groups_for_checking_a_fit_cover_every_cell(lines):
    _, fit = lines
    assert np.isfinite(fit.add_prior(10, seed=0)["prior_predictive"]["y"]).sum() == 10 * 3200
    per_cell = fit.add_log_likelihood()["log_likelihood"]["y"]
    # A normal density with the noise's spread, on the standardised scale.
    expected = -0.5 * np.log(2 * np.pi * np.e * (0.5 / 3) ** 2)
    assert per_cell.sizes["cell"] == 3200 and per_cell.mean() == pytest.approx(expected, abs=0.15)


def test_subjects_who_improve_are_forecast_to_improve():
    rng, times = np.random.default_rng(0), np.tile(np.arange(5.0), (500, 1))
    improves = rng.random(500) < 0.15
    slopes = np.where(improves, -0.3, 0.3) * rng.lognormal(0, 0.3, 500)
    logits = rng.normal(-0.7, 0.6, (500, 1)) + slopes[:, None] * times
    visits = table(times, y=1 / (1 + np.exp(-logits)) + rng.normal(0, 0.02, times.shape))
    visits["y"] = visits["y"].clip(0, 1)
    fit = LogisticModel(["y"]).fit(visits[:750], **SHORT)
    new = visits[750:][np.repeat(improves[150:], 5)]
    later = new[new["TIME"] == 4]
    forecast = fit.personalize(new[new["TIME"] < 4], seed=0).forecast(later[["ID", "TIME"]])
    inside = (forecast["lower"] <= later["y"].values) & (later["y"].values <= forecast["upper"])
    assert inside.mean() >= 0.75
    assert (forecast["mean"] < new["y"].values[3::5]).mean() > 0.5


@pytest.mark.filterwarnings("ignore:The effect of Potentials")
def test_pymc_draws_cells_from_the_filters_density():
    """Where values follow a density, the mean of its slope in any parameter is zero."""
    truth = Truth(("linear", "censored", "rounded", "ordinal"))
    visits, model = truth.cohort(300, 4, empty=0.2)[0], LogisticModel(truth.features, 0)
    graph, options = model.build_model(visits), {"mode": "FAST_COMPILE"}
    start = model.initial_values(visits) | {"bend_raw": np.full(4, 0.5)}
    held = {graph[name]: graph[name].type.filter_variable(x) for name, x in start.items()}
    traits = [rv for rv in graph.free_RVs if rv not in held]
    drawn = graph_replace([*traits, *graph.observed_RVs], held, strict=False)
    values = pm.draw(drawn, random_seed=0, **options)
    held |= {rv: rv.type.filter_variable(x) for rv, x in zip(traits, values, strict=False)}
    for rv, y in zip(graph.observed_RVs, values[len(traits) :], strict=True):
        spread = graph["drift_std"].type()
        given = held | {graph["drift_std"]: spread}
        density = pm.logp(graph_replace(rv, given, strict=False), y)
        function = pm.compile([spread], density, **options)
        slopes = function(1.001 * start["drift_std"]) - function(0.999 * start["drift_std"])
        assert abs(slopes.mean()) < 4 * slopes.std() / np.sqrt(len(y)), rv.name
