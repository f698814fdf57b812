"""Fitting the working coordinates to the posterior: by optimisation first, then from draws."""

import numpy as np

from pmprog.data.grouping import trends
from pmprog.inference import sites, symmetry
from pmprog.inference.coordinates import Coordinates
from pmprog.inference.kernel.memory import DIAGONAL
from pmprog.inference.slots import State
from pmprog.model import curves

_NEWTON_STEPS = 25
_CURVATURE_DRAWS = 4


def _first_loadings(c: Coordinates, slope: np.ndarray) -> np.ndarray:
    """`betas` from the principal components of the subjects' mean logits. Zero is a saddle."""
    means = np.column_stack([trends(c.cohort.subject, c.cohort.time, y).mean for y in c.cohort.y.T])
    clipped = np.clip(means, 0.02, 0.98)
    logits = np.where(c.spec.linear, means, np.log(clipped / (1 - clipped)))
    shifts = np.nan_to_num(logits - np.nanmean(logits, 0)) @ curves.orthogonal_basis(slope)
    lengths, axes = symmetry.principal_axes(shifts.T / np.sqrt(len(shifts)))
    return (axes * np.maximum(lengths, 0.05))[:, : c.spec.n_sources]


def first_parameters(c: Coordinates, point: State) -> np.ndarray:
    """Flat parameters from a value for each free variable of the declared model."""
    linear, log_g = c.spec.linear, point.get("log_g", 0.0)
    if "log_speed" in point:
        own = point["log_v0_linear"][linear] if linear.any() else []
        log_slope = np.r_[point["log_speed"], own]
    else:
        log_slope = point["log_v0"] + np.where(linear, 0, np.log(curves.metric(np.exp(log_g))))
    slope = np.exp(log_slope[c.spec.speed_of])
    intercept = np.where(linear, point.get("g_linear", 0.0), -log_g)
    level = intercept + slope * (c.spec.timing.centre - point["tau_mean"])
    state = point | {"log_slope": log_slope, "level": level}
    if c.spec.n_sources and not point["betas"].any():
        state["betas"] = _first_loadings(c, slope)
    return c.slots.pack(state)


def _rebase(c: Coordinates, flats: np.ndarray, traits: np.ndarray) -> np.ndarray:
    """Centre the population coordinates on these draws, unwhitened. Returns the draws in them."""
    if c.spec.n_sources:
        c.axes[:] = symmetry.to_triangular(c.slots, flats, traits)
        diagonal = c.transform == DIAGONAL
        if len(flats) > 1:
            c.bounds[diagonal, 0] = np.maximum(flats[:, c.slot[diagonal]].std(0), 1e-3)
    if c.spec.n_subtypes > 1 and len(flats) > 1:
        symmetry.align_subtypes(c.slots, flats)
    u = c.unconstrain(flats)
    c.location[:], c.whitening[:] = u.mean(0), np.diag(c.scale)
    return u


def _objective(c: Coordinates, positions: np.ndarray, shift: np.ndarray) -> float:
    """The mean log density over positions that all move by `shift`."""
    moved = positions.copy()
    moved[:, : c.size] += shift
    return sum(c.log_density(x)[0] for x in moved) / len(moved)


def _spread(c: Coordinates, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The inverse square root of the curvature at fixed `z`, no wider than about the prior, and
    the gradient."""
    step = 1e-6
    shifts = np.array_split(step * np.eye(c.size + 1, c.size), len(c.evaluators))
    slopes = np.vstack(c.share(lambda evaluator, part: evaluator.slopes(positions, part), shifts))
    hessian = slopes[:-1] - slopes[-1]
    curvature, axes = np.linalg.eigh(
        np.nan_to_num((hessian + hessian.T) / (2 * step), posinf=0, neginf=0)
    )
    return axes / np.sqrt(np.maximum(np.abs(curvature), 0.25)) @ axes.T, slopes[-1]


def _newton_step(c: Coordinates, positions: np.ndarray) -> tuple[np.ndarray, float]:
    """Move `location` uphill. Returns the spread there and the gain in log density."""
    value, (spread, gradient) = _objective(c, positions, np.zeros(c.size)), _spread(c, positions)
    step = np.nan_to_num(spread @ (spread @ gradient))
    step /= max(1.0, np.abs(step).max())
    for length in 0.5 ** np.arange(10):
        if (gain := _objective(c, positions, length * step) - value) > 0:
            c.location += length * step * c.scale
            return spread, gain
    return spread, 0.0


def approach(c: Coordinates, flat: np.ndarray, chains: int, rng: np.random.Generator) -> np.ndarray:
    """From flat parameters, alternate sites and population. Returns a position for each chain.

    The population climbs the density averaged over a pair of opposite draws of `z`. That is a
    variational bound, so unlike the joint mode it does not shrink the spreads to zero.
    """
    z = rng.standard_normal(c.block.shape).ravel()
    positions = np.column_stack([np.zeros((2, c.size)), [z, -z]])
    for step in range(_NEWTON_STEPS):
        _rebase(c, flat[None], np.zeros((1, 0, c.block.shape[1])))
        sites.improve_sites(c.block, c.parameters_at(c.location), rng, 1 if step else 4)
        spread, gain = _newton_step(c, positions)
        flat = c.parameters_at(c.location)
        if step >= 5 and gain < 1 + 0.002 * len(z):
            break
    sites.fit_skew(c.block, flat)
    c.whitening[:] = c.scale[:, None] * spread
    return rng.standard_normal((chains, positions.shape[1]))


def refresh(c: Coordinates, flats: np.ndarray, traits: np.ndarray) -> np.ndarray:
    """Fit the coordinates to decoded (chain, draw) draws. Returns each chain's last position."""
    chains, length = flats.shape[:2]
    flats, traits = (
        flats.reshape(-1, flats.shape[-1]).copy(),
        traits.reshape(-1, *c.block.shape).copy(),
    )
    u = _rebase(c, flats, traits)

    some = np.linspace(0, len(u) - 1, _CURVATURE_DRAWS).astype(int)
    sites.fit_sites(c.block, c.parameters_at(c.location), flats, traits)
    positions = np.array([c.encode(u[i], traits[i]) for i in some])
    c.whitening[:] = c.scale[:, None] * _spread(c, positions)[0]
    return np.array([c.encode(u[i], traits[i]) for i in length * np.arange(1, chains + 1) - 1])
