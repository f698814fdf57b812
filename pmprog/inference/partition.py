"""A first split of a cohort into subtypes, from draws of the model with one type."""

import warnings

import numpy as np

from pmprog.inference.coordinates import Coordinates
from pmprog.inference.slots import State
from pmprog.inference.symmetry import align_sources

_POINTS = 4000


def split(
    c: Coordinates, flats: np.ndarray, traits: np.ndarray, n_subtypes: int, rng: np.random.Generator
) -> State:
    """Parameters for the mixture: a Gaussian mixture on the subjects' traits, best of several."""
    from sklearn.mixture import GaussianMixture

    if c.spec.n_sources:
        align_sources(c.slots, flats, traits, c.cores)
    p = c.slots.unpack(flats.mean((0, 1)))
    # Means of a few draws: single draws blur the groups, and full means make them too tight.
    points = traits[:, -4:, :, : 2 + c.spec.n_sources].mean(1)
    for column, name in enumerate(("xi_effect", "tau_effect")):
        points[..., column] -= c.cohort.x @ p.get(name, np.zeros(0))
    points = rng.permutation(points.reshape(-1, points.shape[-1]))[:_POINTS]
    scale = points.std(0)
    mixture = GaussianMixture(
        n_subtypes, covariance_type="tied", n_init=10, tol=1e-4, random_state=rng.integers(2**31)
    )
    with warnings.catch_warnings(action="ignore"):  # it need not converge to be a good start
        mixture.fit((points - points.mean(0)) / scale)
    means, within = mixture.means_ * scale, mixture.covariances_ * np.outer(scale, scale)
    p |= {
        "subtype_logit": np.log(mixture.weights_) - np.log(mixture.weights_).mean(),
        "subtype_xi_raw": means[:, 0],
        "subtype_tau_raw": means[:, 1],
        "xi_std": np.sqrt(within[0, 0]),
        "tau_std": np.sqrt(within[1, 1]),
    }
    if c.spec.n_sources:  # within a subtype the sources must be standard normal
        root = np.linalg.cholesky(within[2:, 2:])
        p |= {name: p[name] @ root for name in ("betas", "hazard_sources") if name in p}
        p["subtype_sources_raw"] = np.linalg.solve(root, means[:, 2:].T).T
    return p
