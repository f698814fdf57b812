"""Fitting the sites, at draws of the parameters (`flats`) and of the subjects' coordinates."""

import numpy as np

from pmprog.inference.kernel.memory import DENSITY, INVERT, SITES
from pmprog.inference.subject_block import Sites, SubjectBlock

_SITE_DRAWS = 24
_GRID = np.linspace(-3, 3, 7)


def _logit_sites(block: SubjectBlock, flats: np.ndarray, zs: np.ndarray) -> np.ndarray:
    """One Gauss-Newton step for each subject's logits, averaged over the draws."""
    sums = block.main["site_sums"]
    sums[:] = 0
    for flat, z in zip(flats, zs, strict=True):
        block.run(SITES, flat, z)
    sums = np.nan_to_num(block.layout.from_lanes(sums) / len(zs), posinf=0, neginf=0)
    reach = 3 * sums[..., 0] + 2  # where the curve is flat, a full step would overshoot
    sums[..., 2] += np.clip(sums[..., 3], -reach, reach)
    return sums[..., :3]


def _speed_sites(
    block: SubjectBlock, flat: np.ndarray, sites: Sites, mean: np.ndarray, variance: np.ndarray
) -> Sites:
    """`sites` with a speed site that gives `xi` this mean and variance at the parameters `flat`."""
    at = block.slots.index
    prior = sites.tightness[0] / flat[at["xi_std"]] ** 2
    precision = np.maximum(1 / variance - prior, 0.01)
    log_slope = sites.speed_weight @ np.log(flat[at["slope"]])
    pull = (
        mean * (precision + prior)
        - prior * (block.x @ flat[at["xi_effect"]])
        + precision * log_slope
    )
    return sites._replace(speed=np.column_stack([precision, pull]))


def _prior_sites(block: SubjectBlock, flat: np.ndarray, logits: np.ndarray) -> Sites:
    """The current sites with new `logits`, and the weights that follow from the parameters."""
    p = block.slots.unpack(flat)
    weight = p["slope"] ** 2 * (logits[..., 0].sum(0) + 1e-9)
    tightness = np.ones(block.shape[1])
    if "subtype_share" in p:
        offsets = [p["subtype_xi"] / p["xi_std"], p["subtype_tau"] / p["tau_std"]]
        offsets += list(p["subtype_sources"].T) if "subtype_sources" in p else []
        tightness /= 1 + np.square(offsets) @ p["subtype_share"]
    return block.sites._replace(
        logits=logits, speed_weight=weight / weight.sum(), tightness=tightness
    )


def _speed_moments(block: SubjectBlock, flat: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean and variance of each `xi`, on a grid across its current approximation."""
    z, xi, log_density = np.zeros(block.shape), [], []
    for z[:, 0] in _GRID:
        result = block.run(DENSITY, flat, z)
        xi.append(result["traits"][:, 0].copy())
        log_density.append(np.nan_to_num(result["log_density"][:, 0], nan=-1e300))
    weights = np.exp(log_density - np.max(log_density, 0))
    mean = np.average(xi, 0, weights)
    return mean, np.maximum(np.average((xi - mean) ** 2, 0, weights), (0.4 * (xi[1] - xi[0])) ** 2)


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
    sites = _prior_sites(block, middle, _logit_sites(block, flats[some], zs))
    slope = block.slots.index["slope"]
    xi = traits[..., 0] + (np.log(flats[:, slope] / middle[slope]) @ sites.speed_weight)[:, None]
    block.set_sites(_speed_sites(block, middle, sites, xi.mean(0), np.maximum(xi.var(0), 1e-8)))
