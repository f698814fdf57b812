"""Regressions on the covariates, and the subjects whom publishing one would give away."""

import numpy as np

_MUCH_LEVERAGE = 0.19  # below that of a level with five subjects
_WHOLE_LEVERAGE = 0.9  # the only subject of a level has 1


def _leverage(x: np.ndarray) -> np.ndarray:
    gaps = (x - x.mean(0)) / np.where(x.std(0), x.std(0), 1)
    return np.einsum("ij,ji->i", gaps, np.linalg.pinv(gaps, rtol=1e-10)) + 1 / len(x)


def usual(x: np.ndarray) -> np.ndarray:
    """The subjects that a published regression on the covariates `x` may use.

    It leaves out those with much leverage: the slope of a rare level would give their values away.
    """
    return _leverage(x) < _MUCH_LEVERAGE


def lone(x: np.ndarray, measured: np.ndarray) -> np.ndarray:
    """The subjects who alone determine a slope, among all or among those who were `measured`."""
    alone = _leverage(x) > _WHOLE_LEVERAGE
    alone[measured] |= _leverage(x[measured]) > _WHOLE_LEVERAGE
    return alone


def regression(y: np.ndarray, x: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The intercept and slopes by weighted least squares. A constant column gets no slope."""
    if not weights.any():
        return np.r_[y.mean(), np.zeros(x.shape[1])]
    share = weights / weights.sum()
    gaps = x - share @ x
    weighted, ridge = gaps.T * share, np.diag(1e-9 * np.square(x).mean(0))
    slopes = np.linalg.solve(weighted @ gaps + ridge, weighted @ (y - share @ y))
    return np.r_[share @ (y - x @ slopes), slopes]


def fitted(line: np.ndarray, x: np.ndarray) -> np.ndarray:
    """The values at `x` of a `regression`."""
    return line[0] + x @ line[1:]


def principal_axes(loadings: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Lengths and directions, strongest first, of the mean covariance of (..., row, column)."""
    draws = loadings.reshape(-1, *loadings.shape[-2:])
    variances, axes = np.linalg.eigh(np.einsum("dis,djs->ij", draws, draws) / len(draws))
    axes *= np.sign(np.take_along_axis(axes, np.abs(axes).argmax(0)[None], 0))
    return np.sqrt(np.maximum(variances[::-1], 0)), axes[:, ::-1]
