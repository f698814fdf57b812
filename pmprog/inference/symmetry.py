"""What the likelihood cannot see: a rotation of the sources, and the order of the subtypes.

Both act in place, on every variable and trait that runs along the dimension that a term declared.
"""

import numpy as np

from pmprog.compile.arrays import DRAW
from pmprog.compile.expressions import FEATURE
from pmprog.inference.pairing import paired
from pmprog.inference.slots import Slots
from pmprog.model.declarations import Mixture, Rotation
from pmprog.model.definition import Definition
from pmprog.model.regression import principal_axes
from pmprog.resources import in_threads


def _along(model: Definition, slots: Slots, dim: str) -> np.ndarray:
    """(entry, position along `dim`): the slots of all variables that have that dimension."""
    parts = [
        np.moveaxis(slots.index[name], v.dims.index(dim), -1).reshape(-1, len(model.coords[dim]))
        for name, v in model.variables.items()
        if dim in v.dims
    ]
    return np.vstack(parts)


def rotate(
    model: Definition, slots: Slots, dim: str, flats: np.ndarray, traits: np.ndarray, by: np.ndarray
) -> None:
    """`by` has a rotation matrix for each draw. The subjects may have fewer draws."""
    columns = _along(model, slots, dim)
    flats[..., columns] = flats[..., columns] @ by
    by = by[paired(len(flats), len(traits))]
    for trait in model.traits.values():
        if trait.dims == (dim,):
            values = traits[..., trait.place]
            for draw in np.ndindex(by.shape[:-2]) if traits.size > 1e7 else [...]:  # bounds memory
                values[draw] = values[draw] @ by[draw]


def to_triangular(
    model: Definition, slots: Slots, rotation: Rotation, flats: np.ndarray, traits: np.ndarray
) -> np.ndarray:
    """Rotate draws so that their matrix is `axes @ factor`, with `factor` lower trapezoidal.

    Returns `axes`, the principal axes of the draws.
    """
    matrix = flats[..., slots.index[rotation.parameter]]
    axes = principal_axes(matrix)[1]
    q, r = np.linalg.qr(np.swapaxes(axes.T @ matrix, -1, -2))
    signs = np.where(np.diagonal(r, 0, -2, -1) < 0, -1, 1)
    rotate(model, slots, rotation.dim, flats, traits, q * signs[..., None, :])
    return axes


def align_rotation(
    model: Definition,
    slots: Slots,
    rotation: Rotation,
    flats: np.ndarray,
    traits: np.ndarray,
    cores: int | None,
) -> None:
    """Rotate each draw as near as it goes (Procrustes) to the principal axes of all of them."""
    evaluate = model.evaluator(slots.views(flats.reshape(-1, flats.shape[-1])))
    rows = evaluate(model.scope.call(rotation.loadings)).along([DRAW, FEATURE, rotation.dim])
    loadings = rows.reshape(*flats.shape[:2], *rows.shape[1:])
    lengths, axes = principal_axes(loadings)
    reference = (axes * lengths)[:, : loadings.shape[-1]]

    def align(chain: int) -> None:
        u, _, vt = np.linalg.svd(np.swapaxes(loadings[chain], -1, -2) @ reference)
        rotate(model, slots, rotation.dim, flats[chain], traits[chain], u @ vt)

    in_threads(align, range(len(flats)), cores)


def _class_places(
    model: Definition, slots: Slots, mixture: Mixture, rows: np.ndarray
) -> np.ndarray:
    """(draw, class, coordinate): the traits' centres in units of their spreads, and log shares."""
    values = slots.views(rows)
    evaluate, parts = model.evaluator(values), [np.log(values[mixture.shares])[..., None] / 2]
    for trait in model.traits.values():
        if mixture.dim in trait.centre.dims:
            offset = model.of_nobody(trait.centre - model.across_classes(trait.centre))
            found = evaluate(offset).along([DRAW, mixture.dim, *trait.dims])
            parts.append(
                found.reshape(*found.shape[:2], -1)
                / evaluate(model.of_nobody(trait.spread)).array.mean()
            )
    return np.concatenate(parts, -1)


def align_classes(model: Definition, slots: Slots, mixture: Mixture, flats: np.ndarray) -> None:
    """Give each class the same label in every draw, with the largest first.

    Each draw's classes are matched to a reference by their centres, and the reference moves to the
    mean of the matched draws. Any rotation must be aligned already.
    """
    from scipy.optimize import linear_sum_assignment

    rows = flats.reshape(-1, flats.shape[-1])
    shares, places = (
        rows[:, slots.index[mixture.shares]],
        _class_places(model, slots, mixture, rows),
    )
    reference, draws = places[np.argmax(shares.min(1))], np.arange(len(rows))[:, None]
    for _ in range(3):
        distances = np.square(reference[None, :, None] - places[:, None]).sum(-1)
        order = np.array([linear_sum_assignment(cost)[1] for cost in distances])
        reference = places[draws, order].mean(0)
    order = order[:, np.argsort(-shares[draws, order].mean(0))]
    columns = _along(model, slots, mixture.dim).T
    rows[:, columns] = rows[:, columns][draws, order]
