import copy
import pickle
import tracemalloc

import arviz as az
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import stats
from scipy.special import expit
from sklearn.calibration import calibration_curve
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import pmprog
from pmprog import BayesianLogisticRegression, InputError
from pmprog.classifier.calibration import calibration_table


def by_hand(X):
    marks = [X.site == "Nice", X.site == "Paris", X.stage == "moderate", X.stage == "advanced"]
    return np.column_stack([X.age, X.volume, X.carrier, *marks])


def probability_draws(model, X):
    posterior = model.idata_.posterior
    return expit(posterior.weights.values @ by_hand(X).T + posterior.bias.values[..., None])


@parametrize_with_checks([BayesianLogisticRegression()])
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


def test_it_cross_validates_in_a_pipeline(clinic):
    X, y = clinic[0][["age", "volume"]].mask(clinic[0].age > 88), clinic[1]
    ours, theirs = (
        cross_val_score(make_pipeline(SimpleImputer(), model), X, y, cv=3, scoring="roc_auc")
        for model in (BayesianLogisticRegression(random_state=0), LogisticRegression())
    )
    np.testing.assert_allclose(ours, theirs, atol=0.005)


def test_the_summary_is_in_the_users_units_and_names_references(clinic, fitted):
    summary = fitted.summary()
    names = ["age", "volume", "carrier", "site: Nice vs Lyon", "site: Paris vs Lyon"]
    names += ["stage: moderate vs mild", "stage: advanced vs mild"]
    assert list(summary.index) == [*(f"weights[{name}]" for name in names), "bias"]
    assert summary.columns.name == "for converted = Yes"
    peer = LogisticRegression(alpha=0, solver="newton-cholesky").fit(by_hand(clinic[0]), clinic[1])
    expected = np.append(peer.coef_, peer.intercept_)
    assert (abs(np.log(summary["odds_ratio"]) - expected) < 0.2 * summary["sd"]).all()
    ends = np.quantile(np.exp(fitted.idata_.posterior.weights.sel(feature="age")), [0.025, 0.975])
    found = summary.loc["weights[age]", ["odds_ratio_lower", "odds_ratio_upper"]]
    np.testing.assert_allclose(found, ends, rtol=1e-3)


def test_predictions_are_posterior_means_and_quantiles(clinic, fitted):
    X = clinic[0].head(100)
    draws, interval = probability_draws(fitted, X), fitted.predict_interval(X, prob=0.8)
    np.testing.assert_allclose(fitted.predict_proba(X)[:, 1], draws.mean((0, 1)))
    np.testing.assert_allclose(interval.T, np.quantile(draws, [0.1, 0.9], (0, 1)), atol=1e-3)
    assert list(interval.columns) == ["lower", "upper"] and interval.index.equals(X.index)
    assert list(fitted.predict(X)) == list(np.where(draws.mean((0, 1)) > 0.5, "Yes", "No"))


def test_prediction_memory_does_not_grow_with_rows_times_draws(clinic, fitted):
    X = pd.concat([clinic[0]] * 4)  # 192 MB of probabilities, if held at once
    tracemalloc.start()
    fitted.predict_proba(X)
    fitted.predict_interval(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10e6


def test_loo_gets_the_bernoulli_likelihood(clinic, fitted):
    X, y = clinic
    idata = copy.deepcopy(fitted).compute_log_likelihood(X, y)
    expected = stats.bernoulli.logpmf(y[:20] == "Yes", probability_draws(fitted, X[:20]))
    np.testing.assert_allclose(idata.log_likelihood.y[..., :20], expected)
    assert az.loo(idata).p == pytest.approx(8, abs=1)  # the number of coefficients
    with pytest.raises(InputError, match="training rows"):
        fitted.compute_log_likelihood(X[:50], y[:50])


def test_a_saved_or_pickled_classifier_is_the_same(clinic, fitted, tmp_path):
    fitted.save(tmp_path / "model.nc")
    X = clinic[0].head(20)
    for twin in pmprog.load(tmp_path / "model.nc"), pickle.loads(pickle.dumps(fitted)):
        np.testing.assert_array_equal(twin.predict_proba(X), fitted.predict_proba(X))
        np.testing.assert_array_equal(twin.predict(X), fitted.predict(X))
        pd.testing.assert_frame_equal(twin.summary(), fitted.summary())
        assert (twin.get_params(), twin.diagnostics_) == (fitted.get_params(), fitted.diagnostics_)


def test_the_file_holds_no_training_row(clinic, tmp_path):
    X, y = clinic[0].head(123), clinic[1].head(123)
    model = BayesianLogisticRegression(random_state=np.random.RandomState(0)).fit(X, y)
    model.compute_log_likelihood(X, y)
    model.save(tmp_path / "model.nc")
    tree = pmprog.load(tmp_path / "model.nc").idata_
    assert {dim for node in tree.subtree for dim in node.dims} == {"chain", "draw", "feature"}
    content = (tmp_path / "model.nc").read_bytes()
    assert not any(age.tobytes() in content for age in X.age.to_numpy())


def test_calibration_matches_scikit_learn_and_exact_binomial_intervals():
    p = np.linspace(0, 1, 200) ** 3
    y = np.random.default_rng(0).random(200) < p
    table = calibration_table(p, y, 5)
    expected = calibration_curve(y, p, n_bins=5, strategy="quantile")
    np.testing.assert_allclose(table[["observed", "predicted"]].T, expected)
    ends = [stats.binomtest(round(40 * share), 40).proportion_ci() for share in table["observed"]]
    np.testing.assert_allclose(table[["lower", "upper"]], ends, atol=1e-9)


def test_the_calibration_plot_uses_the_given_axes_and_keeps_text_as_text(clinic):
    X, y = clinic[0][["age"]], clinic[1].rename(r"$\bad{$")
    ax = Figure().subplots()
    assert BayesianLogisticRegression().fit(X, y).plot_calibration(X, y, bins=7, ax=ax) is ax
    ax.figure.draw_without_rendering()
    assert ax.get_xlabel() == r"Predicted probability of $\bad{$ = Yes"
    assert len(ax.containers[0].lines[0].get_xdata()) == 7
