"""The model and its fit in the hands of a PyMC and ArviZ user."""

import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pymc as pm
import pytensor
import pytest
from scipy import stats
from scipy.special import expit

import pmprog
from pmprog import LogisticModel, Prior
from pmprog.results.tables import summarize
from tests.results import fits
from tests.results.fits import draws

VISITS = fits.plain_cohort()


@pytest.fixture(autouse=True)
def uncompiled():
    with pytensor.config.change_flags(mode="FAST_COMPILE"):
        yield


def logits(fit):
    """(draw, cell), from the posterior's variables by the documented equations."""
    observed, posterior = fit.idata["observed_data"], fit.idata["posterior"].to_dataset()
    p = posterior.sel(subject=observed["cell_subject"], feature=observed["cell_feature"])
    shift = (p["sources"] * p["mixing_matrix"]).sum("source")
    if "shift_effect" in p:
        x = fit.idata["constant_data"]["x"].sel(subject=observed["cell_subject"])
        shift = shift + (x * p["shift_effect"]).sum("covariate")
    path = p["v0"] * np.exp(p["xi"] + p.get("zeta", 0)) * (observed["cell_time"] - p["tau"]) + shift
    logit = ((p["g"] + 1) ** 2 / p["g"] * path - p["log_g"]).fillna(p["g"] + path)
    return np.concatenate(logit.transpose("chain", "draw", "cell").values)


def test_the_graph_can_be_drawn_sampled_and_intervened_on():
    priors = {"tau_mean": Prior("Normal", mu=50, sigma=0.01), "log_g_std": 0.3}
    model = LogisticModel(priors=priors, classic=True).build_model(VISITS)
    assert "log_g_mean -> log_g" in pm.model_to_graphviz(model).source
    fixed = pm.do(model, {"tau_std": 2.0})
    prior = pm.sample_prior_predictive(100, model=fixed, random_seed=0)["prior"]
    assert (prior["tau"].mean(), prior["tau"].std()) == pytest.approx((50, 2), abs=0.15)
    assert (prior["log_g"] - prior["log_g_mean"]).std() == pytest.approx(0.3, rel=0.2)
    metric = LogisticModel.metric(g=prior["g"])
    overlap = (metric * prior["mixing_matrix"] * metric * prior["v0"]).sum("feature")
    np.testing.assert_allclose(overlap, 0, atol=1e-8)


def test_plain_pm_sample_starts_from_the_initial_values_and_sees_an_added_term():
    model, visits = LogisticModel(["y0"], classic=True), VISITS[:15]
    start = model.initial_values(visits)
    with model.build_model(visits) as graph:
        pm.Normal("known", graph["tau_mean"], 0.01, observed=start["tau_mean"] + 1)
        moving, held = graph.free_RVs[:1], graph.free_RVs[1:]
        steps = [
            pm.Metropolis(moving, scaling=0.1),
            pm.Metropolis(held, scaling=1e-9, blocked=True),
        ]
        idata = pm.sample(
            5, tune=90, chains=1, initvals=start, random_seed=0, step=steps, progressbar=False
        )
    assert idata["posterior"]["tau_mean"].mean() == pytest.approx(start["tau_mean"] + 1, abs=0.1)
    for name in set(start) - {"tau_mean"}:
        np.testing.assert_allclose(idata["posterior"][name][0, -1], start[name], rtol=1e-5)


def test_initial_values_name_every_free_population_variable():
    model, visits = fits.full_cohort()
    graph, start = model.build_model(visits), model.initial_values(visits)
    assert {rv.name for rv in graph.free_RVs} - set(start) == {"xi", "tau", "sources", "zeta"}
    for name, value in start.items():
        assert value.shape == tuple(
            len(graph.coords[d]) for d in graph.named_vars_to_dims.get(name, ())
        )


def test_pymc_computes_the_log_likelihood_from_the_fit():
    fit = fits.copied(fits.plain(), draw=slice(3))
    model = LogisticModel(source_dimension=2, classic=True).build_model(VISITS)
    pm.compute_log_likelihood(fit.idata, model=model, progressbar=False)
    observed = fit.idata["observed_data"]
    noise = fit.idata["posterior"]["noise_std"].sel(feature=observed["cell_feature"]).values
    expected = stats.norm.logpdf(observed["y"], expit(logits(fit)), np.concatenate(noise))
    np.testing.assert_allclose(np.concatenate(fit.idata["log_likelihood"]["y"].values), expected)


def test_the_log_likelihood_of_every_family_is_scipys():
    fit = fits.copied(fits.full(), draw=slice(2))
    found = np.concatenate(fit.add_log_likelihood()["log_likelihood"]["y"].values)
    observed, all_logits = fit.idata["observed_data"], logits(fit)
    for k, (name, family) in enumerate(zip(fits.NAMES, fits.FAMILIES, strict=True)):
        cells = (observed["cell_feature"] == name).values
        y, eta = observed["y"].values[cells], all_logits[:, cells]
        noise, dof, precision = (draws(fit, v)[:, [k]] for v in ("noise_std", "dof", "precision"))
        mean = eta if family == "linear" else expit(eta)
        if family == "score":
            chance = stats.betabinom.pmf(
                np.round(30 * y), 30, precision * mean, precision * (1 - mean)
            )
        elif family == "ordinal":
            cuts = np.pad(
                draws(fit, "cutpoints")[:, k], ((0, 0), (1, 1)), constant_values=(-99, 99)
            )
            level = np.round(4 * y).astype(int)
            chance = expit(eta - cuts[:, level]) - expit(eta - cuts[:, level + 1])
        elif family == "bernoulli":
            chance = stats.bernoulli.pmf(y, mean)
        else:
            law = stats.t(dof, mean, noise) if family == "student_t" else stats.norm(mean, noise)
            chance = law.pdf(y)
            if family == "censored":
                chance = np.select([y <= 0.1, y >= 0.85], [law.cdf(y), law.sf(y)], chance)
        np.testing.assert_allclose(found[:, cells], np.log(chance), atol=1e-7, err_msg=family)


def test_predictive_groups_line_up_with_the_observed_cells_and_are_saved(tmp_path):
    fit = fits.copied(fits.full())
    fit.add_posterior_predictive(seed=0)
    idata = fit.add_prior(5, seed=0)
    observed = idata["observed_data"]["y"]
    for name, steps in zip(fits.NAMES, (30, 4, 1), strict=False):
        for group in ("prior_predictive", "posterior_predictive"):
            y = idata[group]["y"].values[..., observed["cell_feature"] == name]
            np.testing.assert_allclose(y * steps, np.round(y * steps).clip(0, steps), atol=1e-9)
    residual = observed - idata["posterior_predictive"]["y"].mean(("chain", "draw"))
    assert (abs(residual.groupby("cell_feature").mean()) < 0.05).all()
    assert residual.std() < 0.5 * observed.std()
    fit.save(tmp_path / "fit.nc")
    assert pmprog.load(tmp_path / "fit.nc").idata.equals(idata)


@pytest.mark.parametrize("make", [fits.plain, fits.full])
def test_arviz_summarises_a_fit_under_the_right_labels(make, tmp_path):
    fits.copied(make(), subject=[0, 1]).save(tmp_path / "fit.nc")
    fit = pmprog.load(tmp_path / "fit.nc")
    theirs, ours = az.summary(fit.idata, fit.population_variables, round_to="none"), fit.summary()
    shared = ["mean", "sd", "r_hat", "ess_bulk"]
    np.testing.assert_allclose(theirs.loc[ours.index, shared], ours[shared])
    everything = summarize(fit.idata["posterior"].to_dataset(), 0.9)["mean"]
    theirs = az.summary(fit.idata, kind="stats", round_to="none")["mean"]
    np.testing.assert_allclose(theirs[everything.index], everything)


@pytest.mark.filterwarnings("ignore:Estimated shape parameter")
def test_arviz_plots_and_cross_validates_a_fit():
    fit = fits.copied(fits.plain())
    plot = az.plot_trace(fit.idata, var_names=["v0"], backend="matplotlib")
    assert plot.viz["plot"]["v0"].size == 3
    plt.close("all")
    loo = az.loo(fit.add_log_likelihood())
    assert loo.n_data_points == VISITS.filter(like="y").count().sum() and 20 < loo.p < 160


@pytest.mark.filterwarnings("ignore:The effect of Potentials")
def test_pymc_and_arviz_work_on_a_fit_with_subtypes_and_mixed_families():
    fit = fits.copied(fits.full(), draw=slice(25))
    graph, options = (
        fits.full_cohort()[0].build_model(fits.full_cohort()[1]),
        {"progressbar": False},
    )
    again = pm.sample_posterior_predictive(fit.idata, graph, random_seed=0, **options)
    line = (fit.idata["observed_data"]["cell_feature"] == fits.NAMES[5]).values
    predicted = again["posterior_predictive"]["y_gaussian_5"].mean(("chain", "draw"))
    assert np.corrcoef(predicted, fit.idata["observed_data"]["y"][line])[0, 1] > 0.9

    pm.compute_log_likelihood(fit.idata, model=graph, **options)
    pm.stats.compute_log_prior(fit.idata, model=graph, **options)
    for group in ("log_likelihood", "log_prior"):
        assert all(np.isfinite(x).all() for x in fit.idata[group].data_vars.values())
    dof = fit.idata["posterior"]["dof"].values
    expected = np.nan_to_num(stats.lognorm.logpdf(dof, 0.75, scale=6))
    np.testing.assert_allclose(fit.idata["log_prior"]["dof"], expected)
    sensitivity = az.psense_summary(fit.idata, var_names=["tau_std", "noise_std", "dof"])
    assert np.isfinite(sensitivity.loc[["tau_std", "dof[y3]"], ["prior", "likelihood"]]).all(
        axis=None
    )
