"""Regressions on the covariates, and the subjects whom publishing one would give away."""

import numpy as np

_MUCH_LEVERAGE = 0.19  # below that of a level with five subjects
_WHOLE_LEVERAGE = 0.9  # the only subject of a level has 1


def _influence(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each subject's leverage, and their (subject, column) pull on the standardised slopes."""
    gaps = (x - x.mean(0)) / np.where(x.std(0), x.std(0), 1)
    pull = np.linalg.pinv(gaps, rtol=1e-10).T
    return (gaps * pull).sum(1) + 1 / len(x), pull


def usual(x: np.ndarray) -> np.ndarray:
    """The subjects that a published regression on the covariates `x` may use.

    It leaves out those with much leverage: the slope of a rare level would give their values away.
    """
    return _influence(x)[0] < _MUCH_LEVERAGE


def lone(x: np.ndarray) -> list[tuple[int, int]]:
    """Each subject who alone determines a slope, with the column that they move the most."""
    leverage, pull = _influence(x)
    found = np.flatnonzero(leverage > _WHOLE_LEVERAGE).tolist()
    return [(i, int(np.abs(pull[i]).argmax())) for i in found]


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
