"""What the likelihood cannot see: a rotation of the sources, and the order of the subtypes."""

import numpy as np

from pmprog.inference.slots import Slots
from pmprog.resources import in_threads

# Variables whose last axis is the source.
_ROTATING = ("betas", "source_loadings", "hazard_sources", "subtype_sources", "subtype_sources_raw")


def rotate(slots: Slots, flats: np.ndarray, traits: np.ndarray, rotations: np.ndarray) -> None:
    """Rotate each draw's sources, and every coefficient on them, in place."""
    for name in _ROTATING:
        flats[..., slots.index[name]] = flats[..., slots.index[name]] @ rotations
    sources = traits[..., 2 : 2 + rotations.shape[-1]]
    for draw in np.ndindex(rotations.shape[:-2]) if traits.size > 1e7 else [...]:  # bounds memory
        sources[draw] = sources[draw] @ rotations[draw]


def principal_axes(loadings: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Lengths and directions, strongest first, of the mean covariance of (..., row, source)."""
    draws = loadings.reshape(-1, *loadings.shape[-2:])
    variances, axes = np.linalg.eigh(np.einsum("dis,djs->ij", draws, draws) / len(draws))
    axes *= np.sign(np.take_along_axis(axes, np.abs(axes).argmax(0)[None], 0))
    return np.sqrt(np.maximum(variances[::-1], 0)), axes[:, ::-1]


def to_triangular(slots: Slots, flats: np.ndarray, traits: np.ndarray) -> np.ndarray:
    """Rotate draws so that `betas = axes @ factor`, with `factor` lower trapezoidal.

    Returns `axes`, the principal axes of the draws.
    """
    betas = flats[..., slots.index["betas"]]
    axes = principal_axes(betas)[1]
    q, r = np.linalg.qr(np.swapaxes(axes.T @ betas, -1, -2))
    rotate(slots, flats, traits, q * np.where(np.diagonal(r, 0, -2, -1) < 0, -1, 1)[..., None, :])
    flats[..., slots.index["factor"]] = np.tril(axes.T @ flats[..., slots.index["betas"]])
    return axes


def align_sources(slots: Slots, flats: np.ndarray, traits: np.ndarray, cores: int | None) -> None:
    """Rotate each draw as near as it goes (Procrustes) to the principal axes of all of them."""
    loadings = flats[..., slots.index["source_loadings"]]
    lengths, axes = principal_axes(loadings)
    reference = (axes * lengths)[:, : loadings.shape[-1]]

    def align(chain: int) -> None:
        u, _, vt = np.linalg.svd(np.swapaxes(loadings[chain], -1, -2) @ reference)
        rotate(slots, flats[chain], traits[chain], u @ vt)

    in_threads(align, range(len(flats)), cores)


def align_subtypes(slots: Slots, flats: np.ndarray) -> None:
    """Give each subtype the same label in every draw, in place, with the largest first.

    Each draw's subtypes are matched to a reference by their offsets, and the reference moves to
    the mean of the matched draws. The sources must be aligned already.
    """
    from scipy.optimize import linear_sum_assignment

    rows, at = flats.reshape(-1, flats.shape[-1]), slots.index
    names = [name for name in at if name.startswith("subtype_")]
    columns = np.column_stack([at[name] for name in names])
    shares = rows[:, at["subtype_share"]]
    scaled = [
        rows[:, at[f"subtype_{name}"], None] / rows[:, at[f"{name}_std"]].mean()
        for name in ("xi", "tau")
    ]
    places = np.concatenate(
        [*scaled, rows[:, at["subtype_sources"]], np.log(shares)[..., None] / 2], -1
    )
    reference, draws = places[np.argmax(shares.min(1))], np.arange(len(rows))[:, None]
    for _ in range(3):
        distances = np.square(reference[None, :, None] - places[:, None]).sum(-1)
        order = np.array([linear_sum_assignment(cost)[1] for cost in distances])
        reference = places[draws, order].mean(0)
    order = order[:, np.argsort(-shares[draws, order].mean(0))]
    rows[:, columns] = rows[:, columns][draws, order]
