"""Fitting the working coordinates to the posterior: by optimisation first, then from draws."""

import math
import time

import numpy as np

from pmprog.inference import following, sites, symmetry
from pmprog.inference.curvature import gradient_slopes, inverse_root
from pmprog.inference.posterior import Posterior
from pmprog.model.declarations import Values
from pmprog.resources import in_threads

_NEWTON_STEPS = 25
_CURVATURE_DRAWS = 4
_MOST_FOR_NEWTON = 300  # population coordinates
_CLIMBS = 40
_SMALL_STEP = 0.01  # of the priors' spreads


def first_flat(posterior: Posterior, point: Values) -> np.ndarray:
    """A flat row from a value for each free variable, which the terms may improve."""
    model = posterior.model
    point = {name: p.inside(point.get(name, p.start)) for name, p in model.parameters.items()}
    for term in model.terms:
        if term.structure and term.structure.start:
            point |= term.structure.start(posterior.cohort, model.values_at(point))
    values = model.values_at(point)
    return np.r_[
        posterior.slots.pack({name: values(name) for name in model.variables}), posterior.added
    ]


def _rebase(posterior: Posterior, flats: np.ndarray, traits: np.ndarray) -> np.ndarray:
    """Centre the population coordinates on these draws, unwhitened. Returns the draws in them."""
    if posterior.rotation:
        adapted = posterior.population.adapted
        adapted["axes"][:] = symmetry.to_triangular(
            posterior.model, posterior.slots, posterior.rotation, flats, traits
        )
        if len(flats) > 1:
            diagonal = np.diagonal(
                posterior.population.factor(posterior.slots.views(flats)), 0, 1, 2
            )
            adapted["softness"][:] = np.maximum(diagonal.std(0), 1e-3)
    if len(flats) > 1:
        posterior.population.fit_knees(posterior.slots.views(flats))
    if posterior.mixture and len(flats) > 1:
        symmetry.align_classes(posterior.model, posterior.slots, posterior.mixture, flats)
    u = posterior.unconstrain(flats)
    posterior.unwhiten()
    posterior.location[:] = u.mean(0)
    return u


def _objective(
    posterior: Posterior, positions: np.ndarray, shift: np.ndarray
) -> tuple[float, np.ndarray]:
    """The mean log density, and its gradient, over positions that all move by `shift`.

    An edited graph's density calls back into Python, and in the main thread that would swallow a
    Ctrl-C. So it runs in another.
    """
    moved = positions.copy()
    moved[:, : posterior.size] += shift
    values, gradients = zip(*in_threads(posterior.log_density, moved, 1), strict=True)
    return sum(values) / len(moved), np.mean(gradients, 0)[: posterior.size]


def _spread(posterior: Posterior, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The inverse square root of the population's curvature, and the gradient."""
    hessian, gradient = gradient_slopes(posterior, positions, posterior.size, posterior.size)
    return inverse_root(hessian), gradient


def _newton_step(posterior: Posterior, positions: np.ndarray) -> tuple[np.ndarray, float]:
    """Move `location` uphill. Returns the spread there and the gain in log density."""
    value, (spread, gradient) = (
        _objective(posterior, positions, np.zeros(posterior.size))[0],
        _spread(posterior, positions),
    )
    step = np.nan_to_num(spread @ (spread @ gradient))
    step /= max(1.0, np.abs(step).max())
    for length in 0.5 ** np.arange(10):
        if (gain := _objective(posterior, positions, length * step)[0] - value) > 0:
            posterior.location += length * step * posterior.scale
            return spread, gain
    return spread, 0.0


def _quasi_newton_steps(posterior: Posterior, positions: np.ndarray) -> float:
    """Move `location` uphill with no curvature, which takes a gradient for each coordinate.

    Returns the gain in log density.
    """
    from scipy.optimize import Bounds, minimize

    def loss(shift: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = _objective(posterior, positions, shift)
        return -value, -gradient

    start, options = np.zeros(posterior.size), {"maxfun": _CLIMBS}
    before = loss(start)[0]
    best = minimize(loss, start, jac=True, method="L-BFGS-B", bounds=Bounds(-1, 1), options=options)
    if not best.fun < before:
        return 0.0
    posterior.location += best.x * posterior.scale
    return before - best.fun


def approach(
    posterior: Posterior,
    flat: np.ndarray,
    chains: int,
    rng: np.random.Generator,
    deadline: float = math.inf,
) -> np.ndarray:
    """From a flat row, alternate sites and population. Returns a position for each chain.

    The population climbs the density averaged over a pair of opposite draws of `z`. That is a
    variational bound, so unlike the joint mode it does not shrink the spreads to zero.
    """
    z = rng.standard_normal(posterior.subjects.shape).ravel()
    positions = np.column_stack([np.zeros((2, posterior.size)), [z, -z]])
    is_large = posterior.size > _MOST_FOR_NEWTON
    for step in range(_NEWTON_STEPS):
        _rebase(posterior, flat[None], np.zeros((1, 0, posterior.subjects.shape[1])))
        sites.improve_sites(
            posterior.subjects, posterior.flat_at(posterior.location), rng, 1 if step else 4
        )
        if is_large:
            gain = _quasi_newton_steps(posterior, positions)
        else:
            spread, gain = _newton_step(posterior, positions)
        flat = posterior.flat_at(posterior.location)
        if (step >= 5 and gain < 1 + 0.002 * len(z)) or time.monotonic() > deadline:
            break
    if is_large and posterior.is_whitened:
        spread = _spread(posterior, positions)[0]
    sites.fit_skew(posterior.subjects, flat)
    starts = rng.standard_normal((chains, positions.shape[1]))
    if posterior.is_whitened:
        posterior.whitening[:] = posterior.scale[:, None] * spread
    else:
        starts[:, : posterior.size] *= _SMALL_STEP
    return starts


def refresh(posterior: Posterior, flats: np.ndarray, traits: np.ndarray) -> np.ndarray:
    """Fit the coordinates to decoded (chain, draw) draws. Returns each chain's last position."""
    chains, length = flats.shape[:2]
    flats, traits = (
        flats.reshape(-1, flats.shape[-1]).copy(),
        traits.reshape(-1, *posterior.subjects.shape).copy(),
    )
    u = _rebase(posterior, flats, traits)

    some = np.linspace(0, len(u) - 1, _CURVATURE_DRAWS).astype(int)
    sites.fit_sites(posterior.subjects, posterior.flat_at(posterior.location), flats, traits)

    def encode(draws: np.ndarray) -> np.ndarray:
        return np.array([posterior.encode(u[i], traits[i]) for i in draws])

    if posterior.followed:
        following.fit(posterior, encode, u)
    elif posterior.is_whitened:
        posterior.whitening[:] = posterior.scale[:, None] * _spread(posterior, encode(some))[0]
    return encode(length * np.arange(1, chains + 1) - 1)
