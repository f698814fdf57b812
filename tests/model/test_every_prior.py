"""A prior that is accepted works in the sampler, in the PyMC model and in `add_prior`."""

import arviz as az
import numpy as np
import pymc as pm
import pytest
from scipy.integrate import cumulative_trapezoid

from pmprog import InputError, LogisticModel, Prior
from pmprog.model import truncation
from pmprog.model.priors import _DISTRIBUTIONS
from tests.report.fits import quick
from tests.results import fits
from tests.simulator import Truth

pytestmark = pytest.mark.filterwarnings("ignore:Numba will use object mode")
VISITS = Truth(("gaussian", "score")).cohort(20, 4)[0]
FEATURES = Truth(("gaussian", "score")).features
CUT = [
    Prior("Normal", mu=-3, tau=4),
    Prior("TruncatedNormal", mu=0.5, sigma=0.3),
    Prior("TruncatedNormal", lower=-1, upper=2),
    Prior("StudentT", nu=3, lam=2),
    Prior("Cauchy", alpha=0, beta=0.5),
    Prior("Laplace", mu=0, b=0.5),
    Prior("Logistic"),
    Prior("SkewNormal", alpha=3, sigma=0.5),
    Prior("SkewNormal", mu=0.2, tau=2),
    Prior("Gumbel", mu=0, beta=0.5),
]


def test_the_cases_cover_every_distribution_that_can_be_negative():
    real = {name for name, (support, *_) in _DISTRIBUTIONS.items() if support[0] < 0}
    assert {prior.distribution for prior in CUT} == real


@pytest.mark.parametrize("prior", CUT, ids=repr)
def test_a_truncated_prior_has_a_start_and_a_density_that_its_draws_follow(prior):
    graph = LogisticModel(FEATURES, priors={"xi_std": prior}, classic=True).build_model(VISITS)
    variable, upper = graph["xi_std"], prior.support[1]
    grid = np.linspace(0, truncation.quantile(prior, 0, upper, 0.9), 2000)
    density = np.exp(pm.logp(variable, grid).eval(mode="FAST_COMPILE"))
    below = cumulative_trapezoid(density, grid, initial=0)
    assert below[-1] == pytest.approx(0.9, abs=1e-4)
    draws = pm.draw(variable, 60, random_seed=0, mode="FAST_COMPILE")
    assert draws.min() > 0 and abs(np.interp(np.median(draws), grid, below) - 0.5) < 0.2
    assert (
        0 < pm.distributions.distribution.support_point(variable).eval(mode="FAST_COMPILE") < upper
    )


def test_truncated_priors_work_from_the_fit_to_its_criticism():
    priors = {"xi_std": CUT[1], "tau_std": CUT[4], "noise_std": CUT[7]}  # one entry is unused
    priors["tau_mean"] = Prior("TruncatedNormal", mu=70, sigma=5, lower=60)
    priors["log_g_mean"] = Prior("Cauchy", alpha=0, beta=30)  # its exponential often overflows
    model = LogisticModel(FEATURES, priors=priors, classic=True)
    fit = quick(model, VISITS)
    idata = fit.add_prior(20, seed=0)
    for group in ("prior", "prior_predictive"):
        assert all(np.isfinite(x).all() for x in idata[group].data_vars.values())
    assert (idata["prior"]["tau_mean"] > 60).all() and (idata["prior"]["noise_std"] > 0).all()
    assert np.isfinite(fit.add_log_likelihood()["log_likelihood"]["y"]).all()


def test_a_prior_with_nothing_above_zero_is_refused():
    with pytest.raises(InputError, match="no possible value"):
        LogisticModel(FEATURES, priors={"xi_std": Prior("Normal", mu=-99)}, classic=True).prepare(
            VISITS
        )


@pytest.mark.parametrize("group", ["prior", "posterior"])
def test_arviz_labels_every_entry_rightly(group):
    fit = fits.copied(fits.plain())
    idata = fit.add_prior(10, seed=0) if group == "prior" else fit.idata
    found = az.summary(idata, group=group, kind="stats", round_to="none")["mean"]
    for name in ("mixing_matrix", "betas", "sources"):
        for labels, mean in idata[group][name].mean(["chain", "draw"]).to_series().items():
            assert found[f"{name}[{', '.join(map(str, labels))}]"] == pytest.approx(mean)
