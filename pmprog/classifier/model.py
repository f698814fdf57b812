"""The Bayesian model: its data, the scale that its priors are stated on, and its PyMC graph."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

if TYPE_CHECKING:
    import pymc as pm


class Problem(NamedTuple):
    """Everything that defines a posterior. `x` is in the user's units and `y` is boolean."""

    x: np.ndarray
    y: np.ndarray
    features: list[str]
    centre: np.ndarray
    spread: np.ndarray
    prior_scale: float
    bias_scale: float

    def standardized(self) -> tuple[np.ndarray, np.ndarray]:
        """A design whose last column is ones, and the prior sd of its independent coefficients."""
        design = np.column_stack([(self.x - self.centre) / self.spread, np.ones(len(self.x))])
        return design, np.append(np.full(len(self.features), self.prior_scale), self.bias_scale)

    def in_user_units(self, coefficients: np.ndarray) -> dict[str, np.ndarray]:
        """`weights` and `bias`, from coefficients of the standardised design on the last axis."""
        weights = coefficients[..., :-1] / self.spread
        return {"weights": weights, "bias": coefficients[..., -1] - weights @ self.centre}


def standard_scale(x: np.ndarray, is_category: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each column's centre and spread.

    A category keeps a spread of 1: its standard deviation would give the rarest categories, which
    need a prior most, the widest one. A constant column takes its own size as its spread.
    """
    size = np.abs(x).max(0)
    size[size == 0] = 1.0
    relative = x / size  # so that squares neither overflow nor vanish
    sd = relative.std(0)
    constant = np.ptp(relative, axis=0) < 1e-14
    return relative.mean(0) * size, np.where(is_category | constant, 1.0, sd) * size


def declare(problem: Problem) -> "pm.Model":
    """The model in the user's units. The bias's prior is on the logit at `centre`."""
    import pymc as pm

    with pm.Model(coords={"feature": problem.features, "row": range(len(problem.y))}) as model:
        x = pm.Data("X", problem.x, dims=("row", "feature"))
        weights = pm.Normal("weights", 0, problem.prior_scale / problem.spread, dims="feature")
        bias = pm.Normal("bias", -weights @ problem.centre, problem.bias_scale)
        pm.Bernoulli("y", logit_p=x @ weights + bias, observed=problem.y.astype(int), dims="row")
    return model
