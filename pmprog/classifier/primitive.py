"""Logistic regression by gradient descent, in NumPy alone."""

import numpy as np
from numpy.typing import ArrayLike

from pmprog.arguments import positive, whole
from pmprog.errors import InputError

# Arrays, because NumPy converts a Python number anew on every call. Within the two bounds an
# exponential neither overflows nor underflows; below the first it vanishes beside 1 anyway.
_LOWEST, _HIGHEST, _ONE = np.array(-40.0), np.array(708.0), np.array(1.0)


def _numbers(name: str, values: ArrayLike) -> np.ndarray:
    try:
        return np.asarray(values, float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must hold numbers only: {error}") from error


def _vector(name: str, values: ArrayLike, length: int, unit: str) -> np.ndarray:
    vector = _numbers(name, values)
    if vector.shape != (length,):
        raise InputError(
            f"{name} must have shape ({length},), one value a {unit}; got shape {vector.shape}."
        )
    return vector


def falling_sigmoid(z: np.ndarray) -> np.ndarray:
    """Overwrite `z` with `sigmoid(-z)`, without overflow or a warning at any `z`."""
    np.minimum(np.maximum(z, _LOWEST, out=z), _HIGHEST, out=z)
    return np.divide(_ONE, np.add(np.exp(z, z), _ONE, z), z)


def binary_cross_entropy(y: ArrayLike, p: ArrayLike) -> float:
    """The mean of `-log` of the probability given to each label in `y`, which is 0 or 1.

    A probability of exactly 0 or 1 gives a large, finite loss where it is wrong.
    """
    p = _vector("p", p, np.size(p), "row")
    y = _targets(y, len(p))
    if not (p.size and ((p >= 0) & (p <= 1)).all()):
        raise InputError("p must hold at least one probability, and each between 0 and 1.")
    log_yes = np.log(np.maximum(p, np.finfo(float).tiny))
    log_no = np.log1p(-np.minimum(p, np.nextafter(1, 0)))
    return float(-np.mean(y * log_yes + (1 - y) * log_no))


def _targets(y: ArrayLike, n_rows: int) -> np.ndarray:
    y = _vector("y", y, n_rows, "row")
    if (stray := y[~((y >= 0) & (y <= 1))]).size:
        raise InputError(f"y must lie between 0 and 1; it holds {stray[0]:g}.")
    return y


class LogisticRegression:
    """`sigmoid(X @ weights + bias)`, with each step of gradient descent as its own method.

    Args:
        n_features: The number of columns of `X`.
        lr: The learning rate of `backward`.
        seed: Fixes the initial weights, which are drawn from `Normal(0, 0.01^2)`.
    """

    def __init__(
        self, n_features: int, lr: float = 0.01, *, seed: int | np.random.Generator | None = None
    ) -> None:
        whole("n_features", n_features)
        positive("lr", lr)
        self.n_features, self.lr = n_features, lr
        self.weights = np.random.default_rng(seed).normal(0.0, 0.01, n_features)
        self.bias = 0.0

    def _rows(self, X: ArrayLike) -> np.ndarray:
        X = _numbers("X", X)
        if X.ndim != 2 or X.shape[1] != self.n_features:
            raise InputError(f"X must have shape (n_rows, {self.n_features}); got shape {X.shape}.")
        return X

    def forward(self, X: ArrayLike) -> np.ndarray:
        """The probability of class 1 for each row. Changes nothing."""
        z = self._rows(X).dot(self.weights)
        return falling_sigmoid(np.subtract(-self.bias, z, z))

    def grad(self, X: ArrayLike, loss_gradient: ArrayLike) -> tuple[np.ndarray, float]:
        """The loss's gradient for `weights` and for `bias`. Changes nothing.

        `loss_gradient` is dL/dz for each row's logit z: for cross-entropy, `(p - y) / n`.
        """
        X = self._rows(X)
        slope = _vector("loss_gradient", loss_gradient, len(X), "row of X")
        return slope.dot(X), float(np.add.reduce(slope))

    def backward(self, dw: ArrayLike, db: float) -> None:
        """Take one step against the gradient. A refused gradient changes nothing."""
        dw = _vector("dw", dw, self.n_features, "feature")
        if not isinstance(db, float) and (db is None or _numbers("db", db).ndim):
            raise InputError(f"db must be one number; got {db!r}, of shape {np.shape(db)}.")
        self.weights -= self.lr * dw
        self.bias -= self.lr * float(db)

    def train(self, X: ArrayLike, y: ArrayLike, epochs: int = 500) -> np.ndarray:
        """Descend the cross-entropy of all rows. Returns the loss before each epoch's step."""
        whole("epochs", epochs)
        X = self._rows(X)
        y = _targets(y, len(X))
        if not (len(X) and np.isfinite(X).all()):
            raise InputError("X must have at least one row, and no NaN or infinity.")
        losses = np.empty(epochs)
        for epoch in range(epochs):
            p = self.forward(X)
            losses[epoch] = binary_cross_entropy(y, p)
            self.backward(*self.grad(X, (p - y) / len(y)))
        return losses
