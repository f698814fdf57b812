"""The density's second derivatives, by finite differences of its gradient."""

import numpy as np

from pmprog.inference.posterior import Posterior

STEP = 1e-6


def gradient_slopes(
    posterior: Posterior, positions: np.ndarray, count: int, width: int
) -> tuple[np.ndarray, np.ndarray]:
    """How the first `width` entries of the gradient change with the first `count` coordinates, and
    those entries themselves. Both are means over the positions."""
    shifts = np.array_split(STEP * np.eye(count + 1, count), len(posterior.evaluators))
    found = np.vstack(posterior.share(lambda one, part: one.slopes(positions, part, width), shifts))
    return differences(found), found[-1]


def differences(gradients: np.ndarray) -> np.ndarray:
    """The slopes from the last row to each other one, which is a `STEP` away."""
    return np.nan_to_num((gradients[:-1] - gradients[-1]) / STEP, posinf=0, neginf=0)


def inverse_root(hessian: np.ndarray, least: float = 0.25) -> np.ndarray:
    """The spread that this curvature implies. By default it is no wider than about the prior."""
    curvature, axes = np.linalg.eigh((hessian + hessian.T) / 2)
    return axes / np.sqrt(np.maximum(np.abs(curvature), least)) @ axes.T
