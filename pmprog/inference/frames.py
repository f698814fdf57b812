"""Where a new subject's proposals fall, in working coordinates."""

from typing import NamedTuple

import numpy as np

from pmprog.inference.subject_density import SubjectDensity

_MOST_TRAITS = 16  # a quadratic in more has too many coefficients
_CURVATURE, _LONGEST_MOVE, _DEEPEST = (0.3, 4.0), 3.0, 200.0  # these bound the harm of a poor fit


def _design(size: int, rng: np.random.Generator) -> np.ndarray:
    """Opposite pairs of points with unit covariance, three times as many as a quadratic needs."""
    u = rng.standard_normal((3 * size * (size + 1) // 4 + size, size))
    u = np.linalg.solve(np.linalg.cholesky(u.T @ u / len(u)), u.T).T
    return np.vstack([u, -u])


def _quadratic(u: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each subject's gradient and curvature, by least squares on (point, subject) values."""
    size, (rows, columns) = u.shape[1], np.triu_indices(u.shape[1])
    values = np.fmax(values, -1e300)
    values = np.maximum(values - values.max(0), -_DEEPEST)
    terms = np.column_stack([u, -u[:, rows] * u[:, columns], np.ones(len(u))])
    coefficients = (np.linalg.pinv(terms) @ values).T
    half = np.zeros((values.shape[1], size, size))
    half[:, rows, columns] = coefficients[:, size:-1]
    return coefficients[:, :size], half + half.mT


class Frame(NamedTuple):
    """For each subject, the mean of the proposals and their scale less the identity."""

    shift: np.ndarray
    shear: np.ndarray
    log_volume: np.ndarray

    @classmethod
    def _of(cls, mean: np.ndarray, root: np.ndarray) -> Frame:
        return cls(mean, root - np.eye(mean.shape[1]), np.linalg.slogdet(root)[1])

    @classmethod
    def around(cls, z: np.ndarray) -> Frame:
        """From (draw, subject, trait) draws, as if there were a few standard normal ones too."""
        gaps, identity = z - z.mean(0), np.eye(z.shape[-1])
        covariance = (np.einsum("dij,dik->ijk", gaps, gaps) + 5 * identity) / (len(z) + 5)
        return cls._of(z.mean(0), np.linalg.cholesky(covariance))

    @classmethod
    def fitted(cls, subjects: SubjectDensity, flat: np.ndarray, rng: np.random.Generator) -> Frame:
        """From a quadratic through the log density at the population `flat`, and then from another
        through points that follow the first. With very many traits it is the standard one."""
        mean, (n, size) = np.zeros(subjects.shape), subjects.shape
        if size > _MOST_TRAITS:
            return cls(mean, np.zeros((n, size, 0)), np.zeros(n))
        root = np.tile(np.eye(size), (n, 1, 1))
        for _ in range(2):
            u = _design(size, rng)
            points = mean + np.tensordot(u, root, (1, 2))
            values = np.array([subjects.density(flat, z)[1] for z in points])
            gradient, curvature = _quadratic(u, values)
            curvatures, axes = np.linalg.eigh(curvature)
            spread = axes / np.sqrt(curvatures.clip(*_CURVATURE))[:, None]
            move = np.vecmat(gradient, spread)
            move /= np.maximum(np.linalg.norm(move, axis=1, keepdims=True) / _LONGEST_MOVE, 1)
            root = root @ spread
            mean = mean + np.matvec(root, move)
        return cls._of(mean, root)
