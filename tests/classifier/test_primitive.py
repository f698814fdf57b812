import subprocess
import sys

import numpy as np
import pytest
from scipy.optimize import approx_fprime
from scipy.special import expit
from sklearn import linear_model, metrics

from pmprog import InputError, LogisticRegression
from pmprog.classifier.primitive import binary_cross_entropy

X = np.random.default_rng(0).standard_normal((100, 2))
LOGIT = X @ [1.5, -2] + 0.5
NOISY = np.random.default_rng(1).logistic(size=100) < LOGIT


def test_initial_weights_are_small_and_seeded():
    model = LogisticRegression(10_000, seed=1)
    assert model.weights.std() == pytest.approx(0.01, rel=0.03)
    assert (model.bias, model.lr) == (0.0, 0.01)
    np.testing.assert_array_equal(model.weights, LogisticRegression(10_000, seed=1).weights)


def test_grad_matches_finite_differences():
    model = LogisticRegression(2)
    model.weights, model.bias = np.array([0.7, -0.2]), 0.3
    dw, db = model.grad(X, (model.forward(X) - NOISY) / len(X))
    slopes = approx_fprime(
        [0.7, -0.2, 0.3], lambda w: metrics.log_loss(NOISY, expit(X @ w[:2] + w[2]))
    )
    np.testing.assert_allclose([*dw, db], slopes, atol=1e-6)
    assert type(db) is float


def test_only_backward_changes_anything():
    model, x, slope = LogisticRegression(2, lr=0.5), X.copy(), LOGIT.copy()
    before, names = model.weights.copy(), set(vars(model))
    model.forward(x)
    model.grad(x, slope)
    np.testing.assert_equal((model.weights, model.bias, x, slope), (before, 0.0, X, LOGIT))
    assert set(vars(model)) == names
    assert model.backward([2, -4], 1) is None
    np.testing.assert_equal((model.weights, model.bias), (before - [1, -2], -0.5))


def test_it_separates_separable_points():
    model = LogisticRegression(2, lr=0.1, seed=0)
    losses = model.train(X, LOGIT >= 0, epochs=500)
    assert np.mean((model.forward(X) >= 0.5) == (LOGIT >= 0)) >= 0.95
    assert (np.diff(losses) < 0).all()


def test_it_converges_to_the_unpenalised_solution():
    model = LogisticRegression(2, lr=2.0, seed=0)
    model.train(X, NOISY, epochs=1000)
    peer = linear_model.LogisticRegression(alpha=0, tol=1e-12).fit(X, NOISY)
    np.testing.assert_allclose(model.weights, peer.coef_[0], atol=1e-6)
    assert model.bias == pytest.approx(peer.intercept_[0], abs=1e-6)


def test_the_sigmoid_is_exact_and_silent_at_any_logit():
    model = LogisticRegression(1)
    model.weights[:] = 1
    z = np.array([-np.inf, -1e308, -1000, -700, -40, -1, 0, 1, 36, 40, 1000, 1e308, np.inf])
    with np.errstate(all="raise"):
        p = model.forward(z[:, None])
    np.testing.assert_allclose(p, expit(z), rtol=1e-15, atol=1e-307)


def test_cross_entropy_matches_scikit_learn_and_stays_finite():
    p = expit(LOGIT)
    assert binary_cross_entropy(NOISY, p) == pytest.approx(metrics.log_loss(NOISY, p))
    assert binary_cross_entropy([0, 1], [0, 1]) == pytest.approx(0, abs=1e-15)
    assert 30 < binary_cross_entropy([1, 0], [0, 1]) < np.inf


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda m: m.forward(X[0]), r"\(n_rows, 2\)"),
        (lambda m: m.forward([["a", "b"]]), "numbers only"),
        (lambda m: m.grad(X, LOGIT[:, None]), r"\(100,\).*\(100, 1\)"),
        (lambda m: m.grad(X[:, :1], LOGIT), r"\(n_rows, 2\)"),
        (lambda m: m.backward(np.ones((2, 1)), 0.0), "dw"),
        (lambda m: m.backward(1.0, 0.0), "dw"),
        (lambda m: m.backward(np.ones(2), np.ones(1)), "db"),
        (lambda m: m.backward(np.ones(2), None), "db"),
        (lambda m: m.train(X, NOISY + 1), "between 0 and 1"),
        (lambda m: m.train(X * np.nan, NOISY), "NaN"),
        (lambda m: binary_cross_entropy(NOISY, LOGIT), "between 0 and 1"),
        (lambda m: binary_cross_entropy(NOISY[:, None], expit(LOGIT)), "shape"),
        (lambda m: LogisticRegression(0), "n_features"),
        (lambda m: LogisticRegression(2, lr=-1), "lr"),
    ],
)
def test_misuse_is_named_and_changes_nothing(misuse, message):
    model = LogisticRegression(2)
    before = model.weights.copy()
    with pytest.raises(InputError, match=message):
        misuse(model)
    np.testing.assert_equal((model.weights, model.bias), (before, 0.0))


def test_each_part_imports_only_what_it_needs():
    script = """
import sys, pmprog
pmprog.LogisticRegression(1).train([[0], [1]], [0, 1])
print(sorted({"pymc", "scipy", "pandas", "numba"} & set(sys.modules)))
pmprog.BayesianLogisticRegression().fit([[0], [1]], [0, 1]).summary()
print(sorted({"pymc", "pytensor"} & set(sys.modules)))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\n[]\n"
