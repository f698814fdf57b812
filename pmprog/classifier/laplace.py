"""Find the posterior's mode by gradient descent, and its shape from the curvature there."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_expit

from pmprog.classifier.primitive import LogisticRegression

_EPOCHS = 25


class Laplace(NamedTuple):
    """`mode + root @ u` is close to the posterior when `u` is standard normal."""

    mode: np.ndarray
    root: np.ndarray


def _descend(
    x: np.ndarray, y: np.ndarray, penalty: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Penalised gradient descent. `x` spans the intercept, so the primitive's bias stays zero."""
    model = LogisticRegression(x.shape[1], lr=1.0, seed=rng)
    for _ in range(_EPOCHS):
        dw, _ = model.grad(x, model.forward(x) - y)
        model.backward(dw + penalty @ model.weights, 0.0)
    return model.weights


def approximate(
    design: np.ndarray, y: np.ndarray, prior_sd: np.ndarray, rng: np.random.Generator
) -> Laplace:
    """Gradient descent comes near the mode, and Newton steps finish the approach."""
    # The curvature never exceeds that at p = 1/2. In a basis where that bound is the identity,
    # a learning rate of 1 is safe, however the columns are scaled or correlated.
    basis = np.linalg.inv(np.linalg.qr(np.vstack([design / 2, np.diag(1 / prior_sd)]), "r"))
    x, shrunk = design @ basis, basis / prior_sd[:, None]
    penalty, sign = shrunk.T @ shrunk, 2.0 * y - 1

    def loss(w: np.ndarray) -> tuple[float, np.ndarray]:
        z = x @ w
        return w @ penalty @ w / 2 - log_expit(sign * z).sum(), penalty @ w + (expit(z) - y) @ x

    def curvature(w: np.ndarray) -> np.ndarray:
        p = expit(x @ w)
        return (x.T * (p * (1 - p))) @ x + penalty

    found = minimize(
        loss,
        _descend(x, y, penalty, rng),
        method="trust-exact",
        jac=True,
        hess=curvature,
        options={"gtol": 1e-4, "initial_trust_radius": 100.0, "max_trust_radius": 1e9},
    )
    values, vectors = np.linalg.eigh(found.hess)
    return Laplace(basis @ found.x, basis @ vectors / np.sqrt(np.maximum(values, 1e-15)))
