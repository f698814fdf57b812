"""Letting the subjects' coordinates follow the population where the sites do not.

Sites stand still when a noise or a drift changes. The subjects' posteriors then shift and widen in
`z`, and hold the population back. That happens along a few directions, which become the first
whitened coordinates. Each `z` is sheared and stretched along those to make up for it.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from pmprog.inference.curvature import STEP, differences, gradient_slopes, inverse_root
from pmprog.inference.evaluator import Evaluator
from pmprog.inference.posterior import Posterior

_CURVATURE_DRAWS, _SHEAR_DRAWS = 4, 32
_LEAST_CURVATURE, _MOST_STRETCH = 0.25, 0.15  # these bound the harm of a poor estimate
_MOST_ENTRIES = 20_000  # of `z`, that choose the directions

type Encode = Callable[[np.ndarray], np.ndarray]
"""The positions of some of the latest draws, in the current coordinates."""


def _held_back_first(posterior: Posterior, positions: np.ndarray) -> np.ndarray:
    """A whitening whose first axes change the subjects' gradients most."""
    size, width = posterior.size, min(posterior.length, posterior.size + _MOST_ENTRIES)
    hessian, coupling = np.zeros((2, size, size))
    for position in positions:
        slopes = gradient_slopes(posterior, position[None], size, width)[0]
        hessian += slopes[:, :size] / len(positions)
        coupling += slopes[:, size:] @ slopes[:, size:].T
    spread = inverse_root(hessian)
    return spread @ np.linalg.eigh(spread @ coupling @ spread)[1][:, ::-1]


def _sums(
    posterior: Posterior, mean: np.ndarray, evaluator: Evaluator, positions: np.ndarray
) -> np.ndarray:
    """For each subject, the matrix of the least-squares problem and then its right-hand sides.

    Subjects are independent, so all can take a step in one of their traits at once.
    """
    size, followed, (n, n_traits) = posterior.size, posterior.followed, mean.shape
    steps = STEP * np.eye(followed, posterior.length)
    own_steps = np.pad(STEP * np.tile(np.eye(n_traits + 1, n_traits), n), [(0, 0), (size, 0)])
    total = np.zeros((n, 2 * n_traits, 2 * n_traits + followed))
    for position in positions:
        gradients = [evaluator.log_density(position + step)[1] for step in (*steps, *own_steps)]
        slopes = differences(np.array(gradients))[:, size:].T.reshape(n, n_traits, -1)
        centred = position[size:].reshape(n, n_traits) - mean
        basis = np.hstack([np.ones_like(centred), centred])[..., None]
        curvature = -np.tile(slopes[..., followed:], 2) * basis.mT
        total += basis * np.tile(np.dstack([curvature, slopes[..., :followed]]), (2, 1))
    return total


def _shear_and_stretch(posterior: Posterior, positions: np.ndarray) -> np.ndarray:
    """Those that leave the least variance in the population's gradient, subject by subject.

    That is a least-squares problem. Stein's identity puts its sums in terms of second derivatives.
    """
    mean = positions[:, posterior.size :].mean(0).reshape(posterior.subjects.shape)
    parts, n_traits = np.array_split(positions, len(posterior.evaluators)), mean.shape[1]
    sums = np.sum(posterior.share(partial(_sums, posterior, mean), parts), 0) / len(positions)
    left, right = np.split(sums, [2 * n_traits], -1)
    values, axes = np.linalg.eigh((left + left.mT) / 2 + np.diag(np.repeat([0, 1], n_traits)))
    solved = axes @ (axes.mT @ right / np.maximum(np.abs(values), _LEAST_CURVATURE)[..., None])
    stretch = np.clip(solved[:, n_traits:], -_MOST_STRETCH, _MOST_STRETCH)
    shear = solved[:, :n_traits] - stretch * mean[..., None]
    return np.array([shear, stretch]).reshape(2, -1, posterior.followed).mT


def fit(posterior: Posterior, encode: Encode, u: np.ndarray) -> None:
    """Set the whitening, and the shear and stretch from zero. `u` is the population's draws."""
    few, many = (
        np.linspace(0, len(u) - 1, n).astype(int) for n in (_CURVATURE_DRAWS, _SHEAR_DRAWS)
    )
    followed, size = posterior.followed, posterior.size
    posterior.whitening[:] = posterior.whitening @ _held_back_first(posterior, encode(few))
    posterior.set_following(_shear_and_stretch(posterior, encode(many)))

    # Only the followed coordinates have a new curvature. A triangular factor keeps them first.
    hessian, rows = -np.eye(size), gradient_slopes(posterior, encode(many[::2]), followed, size)[0]
    hessian[:followed], hessian[followed:, :followed] = rows, rows[:, followed:].T
    spread = inverse_root(hessian, 0.05)
    factor = np.linalg.cholesky(spread @ spread)
    # NUTS tunes a scale for each axis, so the axes are turned to where the draws spread most.
    x = np.linalg.solve(posterior.whitening @ factor, (u - posterior.location).T)
    for part in (slice(followed), slice(followed, size)):
        factor[:, part] = factor[:, part] @ np.linalg.eigh(x[part] @ x[part].T)[1]
    posterior.whitening[:] = posterior.whitening @ factor
    posterior.set_following(factor[:followed, :followed].T @ posterior.following)
