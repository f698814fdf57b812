"""Fitting the sites, at draws of the parameters (`flats`) and of the subjects' coordinates."""

from statistics import NormalDist

import numpy as np

from pmprog.inference.kernel.memory import DENSITY, INVERT, SITES
from pmprog.inference.subject_block import Sites, SubjectBlock

_SITE_DRAWS = 24
_GRID = np.linspace(-3, 3, 7)
_FINE_GRID = np.linspace(-6, 6, 37)
_SCORES = np.array([-2.0, -1.0, 0.0, 1.0, 1.5, 2.0, 2.5, 3.0, 3.5])
_LEVELS = np.array([NormalDist().cdf(score) for score in _SCORES])


def _logit_sites(block: SubjectBlock, flats: np.ndarray, zs: np.ndarray) -> np.ndarray:
    """One Gauss-Newton step for each subject's logits, averaged over the draws."""
    sums = block.main["site_sums"]
    sums[:] = block.main["membership_sums"][:] = 0
    for flat, z in zip(flats, zs, strict=True):
        block.run(SITES, flat, z)
    sums = np.nan_to_num(block.layout.from_lanes(sums) / len(zs), posinf=0, neginf=0)
    reach = 3 * sums[..., 0] + 2  # where the curve is flat, a full step would overshoot
    sums[..., 2] += np.clip(sums[..., 3], -reach, reach)
    return sums[..., :3]


def _speed_sites(
    block: SubjectBlock, flat: np.ndarray, sites: Sites, mean: np.ndarray, variance: np.ndarray
) -> Sites:
    """`sites` with speed sites that give these (subject, speed) moments at the parameters `flat`.

    Those of each `zeta` are for a known `xi`, at its mean.
    """
    at, own = block.slots.index, slice(len(block.speeds) - 1)
    log_slopes = np.log(flat[at["slope"]])
    prior, expected, rest = np.zeros((3, *mean.shape))
    prior[:, 0] = (1 - sites.slack[:, 0]) / flat[at["xi_std"]] ** 2
    expected[:, 0] = block.x @ flat[at["xi_effect"]] + sites.membership @ flat[at["subtype_xi"]]
    rest[:, 0] = sites.speed_weight @ log_slopes
    prior[:, 1:], rest[:, 1:] = flat[at["zeta_std"]][own] ** -2, mean[:, :1] + log_slopes[own]
    precision = np.maximum(1 / variance - prior, 0.01)
    pull = mean * (precision + prior) - prior * expected + precision * rest
    return sites._replace(speed=np.dstack([precision, pull]))


def _prior_sites(
    block: SubjectBlock, flat: np.ndarray, logits: np.ndarray, membership: np.ndarray | None = None
) -> Sites:
    """The current sites with new `logits`, and what follows from the parameters.

    Without `membership`, every subject is taken to have each subtype with its share.
    """
    p = block.slots.unpack(flat)
    weight = p["slope"] ** 2 * (logits[..., 0].sum(0) + 1e-9)
    sites = block.sites._replace(logits=logits, speed_weight=weight / weight.sum())
    if "subtype_share" not in p:
        return sites
    if membership is None:
        membership = np.tile(p["subtype_share"], (len(logits), 1))
    offsets = [p["subtype_xi"] / p["xi_std"], p["subtype_tau"] / p["tau_std"]]
    scaled = np.column_stack([*offsets, flat[block.slots.index["subtype_sources"]]])
    between = membership @ scaled**2 - (membership @ scaled) ** 2
    return sites._replace(membership=membership, slack=between / (1 + between))


def _scan(block: SubjectBlock, flat: np.ndarray, grid: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(grid, subject, speed): each log speed along its coordinate, with the others at zero, and
    the density there relative to the highest."""
    values, log_density = np.empty((2, len(grid), block.shape[0], len(block.speeds)))
    for j, column in enumerate(block.speeds):
        z = np.zeros(block.shape)
        for i, z[:, column] in enumerate(grid):
            result = block.run(DENSITY, flat, z)
            values[i, :, j] = result["traits"][:, column]
            log_density[i, :, j] = result["log_density"][:, 0]
    finite = np.fmax(log_density, -1e300)
    return values, np.exp(finite - finite.max(0))


def _bend(quantiles: np.ndarray, knee: float) -> tuple[np.ndarray, np.ndarray]:
    """The kernel's skew that best takes `_SCORES` to each subject's quantiles, and its error."""
    u = _SCORES - knee
    basis = np.column_stack([np.ones_like(u), u, np.sqrt(1 + u**2)])
    _, b, c = np.linalg.pinv(basis) @ quantiles
    left = np.clip(b - c, 0.3, 4)
    right = np.clip(b + c, 0.04 * left, left)
    b, c = (left + right) / 2, (right - left) / 2
    rest = quantiles - basis[:, 1:] @ [b, c]
    return np.array([rest.mean(0), b - 1, c, np.full_like(b, knee)]), rest.var(0)


def fit_skew(block: SubjectBlock, flat: np.ndarray) -> None:
    """Bend each coordinate of a log speed to follow the quantiles of its posterior.

    Data often rule out fast progression and say little against slow. In a linear
    coordinate the steep side would force small steps on every subject.
    """
    weights = _scan(block, flat, _FINE_GRID)[1].reshape(len(_FINE_GRID), -1)
    cumulative = np.cumsum(weights, 0) / weights.sum(0)
    share = np.clip(
        (cumulative - _LEVELS[:, None, None]) / (np.diff(cumulative, axis=0, prepend=0) + 1e-300),
        0,
        1,
    )
    quantiles = _FINE_GRID[-1] + (_FINE_GRID[1] - _FINE_GRID[0]) * (0.5 - share.sum(1))
    fits, errors = zip(*(_bend(quantiles, knee) for knee in (-0.5, 0.5, 1.25, 2.0)), strict=True)
    on_grid = weights[[0, -1]].max(0) < 0.05  # otherwise the quantiles mean nothing
    skew = np.choose(np.argmin(errors, 0), fits) * on_grid
    block.set_skew(skew.T.reshape(block.shape[0], -1, 4))


def _speed_moments(block: SubjectBlock, flat: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean and variance of each log speed, on a grid across its current approximation."""
    values, weights = _scan(block, flat, _GRID)
    mean = np.average(values, 0, weights)
    # Mass at an end of the grid lies beyond it, so the next grid must be wider.
    least = np.where(weights[[0, -1]].max(0) == 1, 1.5, 0.4) * (values[1] - values[0])
    return mean, np.maximum(np.average((values - mean) ** 2, 0, weights), least**2)


def _drawn_moments(
    block: SubjectBlock, drift: np.ndarray, traits: np.ndarray, weight: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """As `_speed_moments`, from draws whose log slopes are `drift` (draw, feature) off centre."""
    values = traits[..., block.speeds]
    rest = values[..., :1] + drift[:, None, : len(block.speeds) - 1]
    rest -= rest.mean(0)
    values[..., 0] += (drift @ weight)[:, None]
    variance = values.var(0)
    variance[:, 1:] -= np.mean(rest * values[..., 1:], 0) ** 2 / (rest.var(0) + 1e-12)
    return values.mean(0), np.maximum(variance, 1e-8)


def improve_sites(
    block: SubjectBlock, flat: np.ndarray, rng: np.random.Generator, rounds: int
) -> None:
    """Move the sites towards each subject's posterior at fixed parameters, without sampling."""
    for _ in range(rounds):
        z = rng.standard_normal((2, *block.shape))
        old, new = (
            block.sites.logits,
            _logit_sites(block, np.tile(flat, (4, 1)), np.vstack([z, -z])),
        )
        block.set_sites(block.sites._replace(logits=(old + new) / 2 if old.any() else new))
        moments = _speed_moments(block, flat)
        sites = _prior_sites(block, flat, block.sites.logits)
        block.set_sites(_speed_sites(block, flat, sites, *moments))


def fit_sites(
    block: SubjectBlock, middle: np.ndarray, flats: np.ndarray, traits: np.ndarray
) -> None:
    """Set the sites from posterior draws. `middle` is a central value of the parameters."""
    some = np.linspace(0, len(flats) - 1, _SITE_DRAWS).astype(int)
    zs = np.array([block.run(INVERT, flats[i], traits[i])["traits"].copy() for i in some])
    logits = _logit_sites(block, flats[some], zs)
    membership = block.layout.from_lanes(block.main["membership_sums"]) / len(some)
    sites = _prior_sites(block, middle, logits, membership)
    slope = block.slots.index["slope"]
    drift = np.log(flats[:, slope] / middle[slope])
    moments = _drawn_moments(block, drift, traits, sites.speed_weight)
    block.set_sites(_speed_sites(block, middle, sites, *moments))
    fit_skew(block, middle)
