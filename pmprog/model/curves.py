"""The curves, for NumPy arrays, PyTensor variables and expressions alike."""

from typing import Any

import numpy as np

from pmprog.compile import expressions as ex
from pmprog.compile.arrays import Evaluator, Labelled
from pmprog.compile.expressions import FEATURE, Expr

AS_LOGISTIC = 0.346
"""A normal variance, times this, is the squared scale of the logistic that is most like it."""


def backend(*values: Any) -> Any:
    """`pytensor.tensor` if any value is one of its variables, else NumPy."""
    if any(type(value).__module__.startswith("pytensor") for value in values):
        import pytensor.tensor as pt

        return pt
    return np


def sigmoid(x: Any) -> Any:
    if isinstance(x, Expr):
        return ex.apply("expit", x)
    if (xp := backend(x)) is not np:
        return xp.sigmoid(x)
    with np.errstate(over="ignore"):
        return 1 / (1 + np.exp(-x))


def log_odds(curve: Expr) -> Expr:
    """The inverse of the sigmoid. It loses no digits on a curve that is one."""
    return curve.args[0] if curve.op == "expit" else ex.apply("log", curve / (1 - curve))


def flattening(variance: Expr) -> Expr:
    """A sigmoid's mean over a normal logit is about the sigmoid of the mean logit times this."""
    return (1 + AS_LOGISTIC * variance) ** -0.5


def metric(g: Any) -> Any:
    """`G`, which turns a speed or a shift of the value at `tau` into one of the logit."""
    return (g + 1) ** 2 / g


def logit(rt: Any, space_shifts: Any, metric: Any, v0: Any, intercept: Any) -> Any:
    """The linear predictor.

    A logistic feature has the intercept `-log(g)`; a linear one has `g`, and a metric of 1.
    """
    return metric * (v0 * rt + space_shifts) + intercept


def identity_columns(n_features: int) -> dict[str, Labelled]:
    """The constants of `basis`: the identity matrix's first column, and its others."""
    identity = np.eye(n_features)
    return {
        "first_axis": Labelled(identity[0], (FEATURE,)),
        "other_axes": Labelled(identity[:, 1:], (FEATURE, "basis")),
    }


def basis(slope: Expr, first_axis: Expr, other_axes: Expr) -> Expr:
    """`B(a)`: orthonormal columns that span the directions orthogonal to the positive `slope`.

    They are the last columns of the Householder reflection that takes `slope` to the first axis.
    """
    v = slope / ex.total(slope**2, FEATURE) ** 0.5 + first_axis
    return other_axes - v * (ex.total(v * other_axes, FEATURE) / ex.total(v * first_axis, FEATURE))


def orthogonal_basis(slope: np.ndarray) -> np.ndarray:
    """`basis` as a NumPy matrix, with a row for each feature."""
    given = {"slope": Labelled(slope, (FEATURE,))} | identity_columns(len(slope))
    known = {ex.data(name, *value.axes): value for name, value in given.items()}
    return Evaluator(known.get)(basis(*known)).along([FEATURE, "basis"])
