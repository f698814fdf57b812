import numpy as np
import pymc as pm
import pytest

from pmprog import InputError, LogisticModel, Prior
from pmprog.model.priors import _DISTRIBUTIONS
from tests.results.fits import plain_cohort

VISITS = plain_cohort()


def test_the_default_priors_are_the_documented_ones():
    model = LogisticModel(covariates="noise", classic=True)
    start = model._compute_initial_values_for_model_parameters(VISITS)
    spread, per_sd = VISITS["TIME"].std(ddof=0), 1 / VISITS["noise"].std(ddof=0)
    expected = {
        "tau_mean": ("Normal", VISITS["TIME"].mean(), 2 * spread),
        "tau_std": ("LogNormal", np.log(spread), 1),
        "xi_std": ("LogNormal", np.log(0.5), 0.7),
        "log_g_mean": ("Normal", start["log_g_mean"], 2),
        "log_v0": ("Normal", start["log_v0_mean"], 1.5),
        "betas": ("Normal", 0, 1),
        "noise_std": ("LogNormal", np.log(0.1), 1),
        "tau_effect": ("Normal", 0, spread * per_sd),
        "xi_effect": ("Normal", 0, 0.5 * per_sd),
        "gammas": ("Normal", 0, per_sd),
    }
    found = model.prior_table(VISITS)
    assert found.keys() == expected.keys()
    for name, (distribution, *parameters) in expected.items():
        assert found[name].distribution == distribution
        np.testing.assert_allclose(
            np.hstack([*found[name].parameters.values()]), np.hstack(parameters)
        )


@pytest.mark.parametrize("distribution", _DISTRIBUTIONS)
def test_every_accepted_form_is_one_that_pymc_takes(distribution):
    for form in _DISTRIBUTIONS[distribution][1:]:
        for names in (form.split(), [name for name in form.split() if "[" not in name]):
            given = {name.strip("[]"): 2.0 + i for i, name in enumerate(names)}
            prior = Prior(distribution, **given)
            assert getattr(pm, distribution).dist(**prior.parameters).ndim == 0


@pytest.mark.parametrize(
    ("distribution", "parameters", "message"),
    [
        ("Gaussian", {}, "one of Normal"),
        ("Normal", {"sd": 1}, "sigma.*'sd'"),
        ("Normal", {"nu": 3}, "sigma.*'nu'"),
        ("Normal", {"sigma": 1, "tau": 1}, "takes"),
        ("HalfNormal", {"mu": 1}, "sigma.*'mu'"),
        ("Gamma", {"alpha": 2}, r"\(alpha, beta\) or \(mu, sigma\)"),
        ("StudentT", {"mu": 0}, "nu"),
        ("Gamma", {"alpha": -2, "beta": 1}, "alpha .* above 0"),
        ("Normal", {"sigma": 0}, "sigma .* above 0"),
        ("Normal", {"mu": "70"}, "mu .* finite"),
    ],
)
def test_a_malformed_prior_is_refused_at_once(distribution, parameters, message):
    with pytest.raises(InputError, match=message):
        Prior(distribution, **parameters)


@pytest.mark.parametrize(
    ("priors", "message"),
    [
        ({"tau_sd": Prior("HalfNormal")}, "no prior named 'tau_sd'.*tau_std"),
        ({"tau_std": 5}, "tau_std must be of type Prior"),
        ({"tau_std": None}, "dict of Prior"),
        ([Prior("Normal")], "dict of Prior"),
        ({"log_g_std": Prior("HalfNormal")}, "log_g_std must be a positive"),
        ({"betas": Prior("Normal", mu=1)}, "Only the scale"),
        ({"betas": Prior("Laplace", mu=0, b=1)}, "Only the scale"),
        ({"noise_std": Prior("HalfNormal", sigma=[1, 2])}, r"shape \(3,\)"),
        ({"log_v0": Prior("HalfNormal")}, "every real number"),
        ({"tau_std": Prior("Uniform", lower=-2, upper=-1)}, "no possible value"),
    ],
)
def test_an_override_that_does_not_fit_the_model_is_refused(priors, message):
    with pytest.raises(InputError, match=message):
        LogisticModel(priors=priors, classic=True).fit(VISITS)
