"""Regressions on the covariates, and the subjects whom publishing one would give away."""

import numpy as np

from pmprog.data.disclosure import FEWEST

_MUCH_LEVERAGE = 0.95 / FEWEST  # below that of a level with so many subjects
_WHOLE_LEVERAGE = 0.9  # the only subject of a level has 1
_WHOLE_WITHOUT_OTHERS = 0.995  # stricter, as in a small cohort chance makes a few subjects extreme


def _basis(x: np.ndarray) -> np.ndarray:
    """Orthonormal columns that span `x` and the intercept. A row's squares sum to its leverage."""
    varying = x[:, np.ptp(x, axis=0) > 0]
    standard = (varying - varying.mean(0)) / varying.std(0)
    left, lengths, _ = np.linalg.svd(np.c_[np.ones(len(x)), standard], full_matrices=False)
    return left[:, lengths > 1e-10 * lengths[0]]


def _group_of(basis: np.ndarray, first: int) -> list[int]:
    """`first` and the few others who determine a slope with them; nobody if it takes `FEWEST`.

    Each step leaves out the subject whose absence adds most to the leverage of `first`. Once that
    is whole, `first` and those left out were all that there was to say about some slope.
    """
    group, leverage = [first], np.square(basis).sum(1)
    while leverage[first] < (_WHOLE_WITHOUT_OTHERS if group[1:] else _WHOLE_LEVERAGE):
        if len(group) == FEWEST - 1:
            return []
        room = np.maximum(1 - leverage, 1e-9)
        gain = np.square(basis @ basis[first]) / room
        gain[group] = -1
        group.append(other := int(gain.argmax()))
        basis = np.c_[basis, basis @ basis[other] / np.sqrt(room[other])]
        leverage = np.square(basis).sum(1)
    return group


def determining(x: np.ndarray) -> list[int]:
    """The rows of some group of fewer than `FEWEST` subjects who alone determine a slope, if any.

    They may be a level, a cell of an interaction, or all in whom two columns differ.
    """
    if len(x) < FEWEST:
        return list(range(len(x)))
    basis = _basis(x)
    leverage = np.square(basis).sum(1)
    suspects = [int(i) for i in np.argsort(-leverage) if leverage[i] > _MUCH_LEVERAGE]
    return next(filter(None, (_group_of(basis, i) for i in suspects)), [])


def usual(x: np.ndarray) -> np.ndarray:
    """The subjects that a published regression on the covariates `x` may use.

    It leaves out those with much leverage, and then any few who would determine a slope.
    """
    kept = np.square(_basis(x)).sum(1) < _MUCH_LEVERAGE
    while few := determining(x[kept]):
        kept[np.flatnonzero(kept)[few]] = False
    return kept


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
