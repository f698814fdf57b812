import ctypes

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import stats
from scipy.special import log_expit
from sklearn.linear_model import LogisticRegression

from pmprog import BayesianLogisticRegression, ConvergenceWarning
from pmprog.classifier.density import densities
from pmprog.classifier.laplace import Laplace, approximate
from pmprog.inference import diagnostics
from tests.outside import outside

RNG = np.random.default_rng(0)
X = RNG.standard_normal((200, 2))
Y = RNG.logistic(size=200) < X @ [1, -1]


def evaluate(density, u):
    gradient, value = np.empty_like(u), np.empty(1)
    call = ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.c_void_p] * 5)(density.routine.address)
    assert call(len(u), *(a.ctypes.data for a in (u, gradient, value)), density.data.address) == 0
    return value[0], gradient


def fit(x, y, **settings):
    return BayesianLogisticRegression(random_state=0, **settings).fit(x, y)


@pytest.mark.parametrize("standardize", [True, False])
def test_the_compiled_density_is_the_declared_model(clinic, standardize):
    estimator = BayesianLogisticRegression(1.3, 0.7, standardize)
    model, problem = estimator.build_model(*clinic), estimator._read(*clinic)[0]
    assert type(model) is pm.Model
    logp, dlogp = model.compile_logp(mode="FAST_COMPILE"), model.compile_dlogp(mode="FAST_COMPILE")
    (design, prior_sd), rng = problem.standardized(), np.random.default_rng(0)
    laplace = approximate(design, problem.y, prior_sd, rng)
    (density,) = densities(design, problem.y, prior_sd, laplace, 1)
    jacobian = np.column_stack(list(problem.in_user_units(laplace.root.T).values()))
    constant = stats.norm.logpdf(0, scale=prior_sd).sum() + np.log(problem.spread).sum()
    for distance in 0.1, 1, 20:
        u = rng.normal(0, distance, len(prior_sd))
        point = problem.in_user_units(laplace.mode + laplace.root @ u)
        value, gradient = evaluate(density, u)
        assert value + constant == pytest.approx(logp(point), rel=1e-10)
        np.testing.assert_allclose(gradient, jacobian @ dlogp(point), rtol=1e-7, atol=1e-7)


@pytest.mark.parametrize("n", [1, 32, 33, 20_000])
@pytest.mark.parametrize("weight", [0.0, 1.0, 1e4])
def test_the_density_holds_for_any_row_count_and_logit(n, weight):
    x = np.random.default_rng(n).standard_normal((n, 1))
    (density,) = densities(x, np.ones(n, bool), np.ones(1), Laplace(np.zeros(1), np.eye(1)), 1)
    expected = log_expit(weight * x).sum() - weight**2 / 2
    assert evaluate(density, np.array([weight]))[0] == pytest.approx(expected, rel=1e-11)


def test_the_mode_is_scikit_learns_ridge_solution_and_the_posterior_is_whitened():
    x = X @ [[1, 50], [0, 1]]
    laplace = approximate(x, Y, np.full(2, 2.0), np.random.default_rng(0))
    peer = LogisticRegression(alpha=1 / 4, fit_intercept=False, solver="newton-cg", tol=1e-10).fit(
        x, Y
    )
    np.testing.assert_allclose(laplace.mode, peer.coef_[0], rtol=1e-4)
    (density,) = densities(x, Y, np.full(2, 2.0), laplace, 1)
    slopes = [evaluate(density, step)[1] - evaluate(density, -step)[1] for step in 1e-3 * np.eye(2)]
    np.testing.assert_allclose(np.array(slopes) / 2e-3, -np.eye(2), atol=1e-4)


def test_german_credit_matches_the_published_posterior():
    table = pd.read_csv(outside("german_credit.csv"))
    reference = pd.read_csv(outside("german_credit_reference.csv"))
    y = table.pop("y")
    x = (table - table.mean()) / table.std(ddof=0)
    model = fit(x, y, prior_scale=1, bias_scale=1, standardize=False)
    summary = model.summary()
    assert model.diagnostics_.converged
    assert np.abs((summary["mean"].values - reference["mean"]) / reference["sd"]).max() < 0.1
    np.testing.assert_allclose(summary["sd"], reference["sd"], rtol=0.1)


def test_a_skewed_posterior_matches_quadrature():
    x = np.array([11.0, 12, 13, 14, 15, 16, 17, 18])
    y, z = x > 16, (x - x.mean()) / x.std()
    slope, level = np.meshgrid(np.linspace(-10, 20, 400), np.linspace(-25, 15, 400))
    logits = (slope[..., None] * z + level[..., None]) * np.where(y, 1, -1)
    mass = np.exp(log_expit(logits).sum(-1) - (slope / 2.5) ** 2 / 2 - (level / 5) ** 2 / 2)
    exact = {"weights[x0]": slope / x.std(), "bias": level - slope * x.mean() / x.std()}
    summary = fit(x[:, None], y, draws=5000).summary()
    for name, values in exact.items():
        mean = np.average(values, weights=mass)
        sd = np.average((values - mean) ** 2, weights=mass) ** 0.5
        assert summary.loc[name, "mean"] == pytest.approx(mean, abs=0.05 * sd)
        assert summary.loc[name, "sd"] == pytest.approx(sd, rel=0.05)


AWKWARD = {
    "separable": (X, X @ [1.5, -2] > 0.5),
    "constant column": (np.column_stack([X, np.full(200, 0.1), np.zeros(200)]), Y),
    "identical columns": (X[:, [0, 0, 1]], Y),
    "one event": (X, np.arange(200) == 0),
    "more columns than rows": (X.reshape(10, 40), Y[:10]),
    "extreme units": (X * [1e-12, 1e12] + [0, 1e15], Y),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("case", AWKWARD)
def test_awkward_data_give_a_finite_converged_posterior(case):
    model = fit(*AWKWARD[case])
    assert model.diagnostics_.converged
    assert np.isfinite(model.summary()[["mean", "sd", "lower", "upper"]]).all(axis=None)
    assert model.score(*AWKWARD[case]) > 0.65


def test_units_change_the_weights_and_not_the_predictions():
    moved = X * [365.25, 1e-3] + [2000, -5]
    one, two = fit(X, Y), fit(moved, Y)
    np.testing.assert_allclose(one.predict_proba(X), two.predict_proba(moved), atol=0.01)
    means = [model.summary()["mean"].values[:2] for model in (one, two)]
    np.testing.assert_allclose(means[0], means[1] * [365.25, 1e-3], rtol=0.02)


def test_a_rare_category_does_not_get_a_wider_prior():
    table = pd.DataFrame({"site": np.where(Y & (Y.cumsum() <= 2), "rare", "common")})
    assert fit(table, Y).summary().loc["weights[site: rare vs common]", "sd"] < 2.5


def test_the_same_random_state_gives_the_same_draws_on_any_number_of_cores():
    one, two = fit(X, Y, cores=1), fit(X, Y, cores=2)
    assert one.idata_.identical(two.idata_)
    assert not one.idata_.equals(two.set_params(random_state=1).fit(X, Y).idata_)


def test_a_fit_that_does_not_converge_says_so(monkeypatch):
    monkeypatch.setattr(diagnostics, "MIN_ESS", 10**6)
    with pytest.warns(ConvergenceWarning, match="NOT CONVERGED"):
        assert not fit(X, Y, draws=50).diagnostics_.converged
