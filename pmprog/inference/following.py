"""Letting the subjects' coordinates follow the population where the sites do not.

Sites stand still when a noise or a drift changes. The subjects' posteriors then shift and widen in
`z`, and hold the population back. That happens along a few directions, which become the first
whitened coordinates. Each `z` is sheared and stretched along those to make up for it.
"""

from collections.abc import Callable

import numpy as np

from pmprog.inference.curvature import STEP, gradient_slopes, inverse_root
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


def _own_curvature(posterior: Posterior, position: np.ndarray, gradient: np.ndarray) -> np.ndarray:
    """(subject, entry, entry). Subjects are independent, so all can take a step at once."""
    columns = []
    for j in range(posterior.subjects.shape[1]):
        moved = position.copy()
        moved[posterior.size + j :: posterior.subjects.shape[1]] += STEP
        change = gradient - gradient_slopes(posterior, moved[None], 0, posterior.length)[1]
        columns.append(change[posterior.size :].reshape(posterior.subjects.shape))
    return np.nan_to_num(np.dstack(columns) / STEP, posinf=0, neginf=0)


def _shear_and_stretch(posterior: Posterior, positions: np.ndarray) -> np.ndarray:
    """Those that leave the least variance in the population's gradient, subject by subject.

    That is a least-squares problem. Stein's identity puts its sums in terms of second derivatives.
    """
    size, (n, n_traits) = posterior.size, posterior.subjects.shape
    z = positions[:, size:].reshape(-1, n, n_traits)
    mean = z.mean(0)
    left, right = (
        np.zeros((n, 2 * n_traits, 2 * n_traits)),
        np.zeros((n, 2 * n_traits, posterior.followed)),
    )
    for position, centred in zip(positions, z - mean, strict=True):
        change, gradient = gradient_slopes(
            posterior, position[None], posterior.followed, posterior.length
        )
        basis = np.hstack([np.ones_like(centred), centred])[..., None]
        curvature = np.tile(_own_curvature(posterior, position, gradient), (2, 2))
        left += basis * curvature * basis.mT / len(z)
        right += basis * np.tile(change[:, size:].T.reshape(n, n_traits, -1), (2, 1)) / len(z)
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
