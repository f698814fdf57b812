"""The curves, written once for NumPy arrays and for PyTensor variables."""

from typing import Any

import numpy as np


def backend(*values: Any) -> Any:
    """`pytensor.tensor` if any value is symbolic, else NumPy."""
    if any(type(value).__module__.startswith("pytensor") for value in values):
        import pytensor.tensor as pt

        return pt
    return np


def sigmoid(x: Any) -> Any:
    if (xp := backend(x)) is not np:
        return xp.sigmoid(x)
    with np.errstate(over="ignore"):
        return 1 / (1 + np.exp(-x))


def metric(g: Any) -> Any:
    """`G`, which turns a speed or a shift of the value at `tau` into one of the logit."""
    return (g + 1) ** 2 / g


def logit(rt: Any, space_shifts: Any, metric: Any, v0: Any, intercept: Any) -> Any:
    """The linear predictor. The last axis is the feature, and `rt` lacks it.

    A subject's own speed in a feature is a factor on `v0`.

    A logistic feature has the intercept `-log(g)`; a linear one has `g`, and a metric of 1.
    """
    return metric * (v0 * rt[..., None] + space_shifts) + intercept


def orthogonal_basis(a: Any) -> Any:
    """`B(a)`: orthonormal columns that span the directions orthogonal to the positive vector `a`.

    They are the last columns of the Householder reflection that takes `a` to the first axis.
    """
    xp = backend(a)
    identity = xp.eye(a.shape[0])
    v = a / xp.sqrt((a**2).sum()) + identity[0]
    return (identity - xp.outer(v, v) / v[0])[:, 1:]


def cutpoints(gaps: Any) -> Any:
    """An ordinal feature's increasing cut points, with mean zero, from the gaps between them."""
    xp = backend(gaps)
    cuts = xp.concatenate([xp.zeros(1), xp.cumsum(gaps)])
    return cuts - cuts.mean()
