"""Posterior predictions, a block of rows at a time so that memory does not grow with draws."""

from collections.abc import Callable

import numpy as np
import xarray as xr

from pmprog.classifier.primitive import falling_sigmoid
from pmprog.results.tables import interval

_CELLS = 2**17  # rows times draws in a block, which then fits the processor's cache


def _by_block(
    posterior: xr.Dataset, x: np.ndarray, reduce: Callable[[np.ndarray], np.ndarray]
) -> np.ndarray:
    """Apply `reduce` to the first class's logits, of shape (row, draw), and join the results."""
    bias = -posterior["bias"].values.ravel()
    weights = -posterior["weights"].values.reshape(len(bias), -1).T
    rows = max(_CELLS // len(bias), 1)
    starts = range(0, max(len(x), 1), rows)
    return np.concatenate([reduce(x[i : i + rows] @ weights + bias) for i in starts])


def mean_probability(posterior: xr.Dataset, x: np.ndarray) -> np.ndarray:
    """The second class's probability for each row, averaged over draws."""
    return _by_block(posterior, x, lambda z: falling_sigmoid(z).mean(1))


def probability_interval(posterior: xr.Dataset, x: np.ndarray, prob: float) -> np.ndarray:
    """The lower and upper end of the second class's probability, for each row."""

    def ends(z: np.ndarray) -> np.ndarray:
        logits = interval(z.T, prob)
        return falling_sigmoid(np.column_stack([logits["upper"], logits["lower"]]))

    return _by_block(posterior, x, ends)


def log_likelihood(posterior: xr.Dataset, x: np.ndarray, y: np.ndarray) -> xr.DataArray:
    """Each row's log likelihood under each draw."""
    z = posterior["weights"].values @ x.T
    z += posterior["bias"].values[..., None]
    z *= 1 - 2.0 * y
    np.negative(np.logaddexp(0, z, out=z), out=z)
    coords = {"chain": posterior["chain"], "draw": posterior["draw"], "row": np.arange(len(y))}
    return xr.DataArray(z, coords, dims=list(coords))
