"""Draws of the states that the filter has summed out, given draws of everything else."""

from itertools import product

import numpy as np

from pmprog.compile import expressions as ex
from pmprog.compile.expressions import FEATURE, SUBJECT, ZERO, Expr
from pmprog.compile.functions import Call, Function
from pmprog.inference.slots import Slots
from pmprog.inference.subject_coordinates import SubjectCoordinates
from pmprog.inference.subject_density import SubjectDensity
from pmprog.model.declarations import Values
from pmprog.native.code import FLOAT, LANES, POINTER, Value, call, loop
from pmprog.native.routines import routine, run
from pmprog.native.structs import Fields, Struct
from pmprog.resources import kept_with_argument

_BYTES = 2e7  # held in lanes at a time
_DRAWS = Fields(
    function=POINTER,
    table=POINTER,
    flats=(FLOAT, 2),
    all_traits=(LANES, 3),  # (draw, trait, block)
    all_states=(LANES, 3),  # (draw, entry, block): standard normal numbers, then the result
    flat=(FLOAT, 1),  # what the function reads and writes
    traits=(LANES, 2),
    normals=(LANES, 2),
    states=(LANES, 2),
)


@routine(POINTER)
def _each_draw(data: Value) -> None:
    job = _DRAWS.read(data)
    for draw in loop(job.flats.shape[0]):
        for slot in loop(job.flat.shape[0]):
            job.flat[slot] = job.flats[draw, slot]
        for one, every in ((job.traits, job.all_traits), (job.normals, job.all_states)):
            for block in loop(one.shape[0]):
                for j in loop(one.shape[1]):
                    one[block, j] = every[draw, j, block]
        call(job.function, "i32", job.table)
        for block in loop(job.states.shape[0]):
            for j in loop(job.states.shape[1]):
                job.all_states[draw, j, block] = job.states[block, j]


@kept_with_argument
def _function(coordinates: SubjectCoordinates) -> Function:
    """Each state at a feature's last cell, through the Cholesky factor of their covariance."""
    states, groups = coordinates.model.states, coordinates.groups
    filters = [(group, group.filter) for group in groups if group.filter]
    unmeasured = sum((ex.length(group.dim) for group in groups), ZERO) == 0
    factor: dict[tuple[int, int], Expr] = {}
    outputs = {}
    for i, (name, state) in enumerate(states.items()):
        value = sum((ex.last(g.in_cells(f.means[i]), g.dim) for g, f in filters), ZERO)
        for j, other in enumerate(list(states)[: i + 1]):
            left = sum((ex.last(g.in_cells(f.covariances[j, i]), g.dim) for g, f in filters), ZERO)
            left -= sum(factor[i, m] * factor[j, m] for m in range(j))
            if i == j:
                left = ex.where(unmeasured, state.start**2, left)
            factor[i, j] = (
                ex.apply("maximum", left, 1e-200) ** 0.5 if i == j else left / factor[j, j]
            )
            value += factor[i, j] * ex.variable(f"normal for {other}", SUBJECT, FEATURE)
        outputs[name] = value, (SUBJECT, FEATURE)
    return coordinates.function(outputs, coordinates.carries(lambda x: x))


def draw_states(
    subjects: SubjectDensity, flats: np.ndarray, traits: np.ndarray, rng: np.random.Generator
) -> Values:
    """Each state by subject and feature. All arrays start with (chain, draw)."""
    names, blocks = list(subjects.model.states), subjects.blocks
    if not names:
        return {}
    n_features = len(subjects.model.coords[FEATURE])
    slots = Slots(dict.fromkeys(names, (n_features,)))
    normals, states = blocks.zeros(slots.size), blocks.zeros(slots.size)
    variables = {f"normal for {name}": x for name, x in slots.lane_views(normals).items()}
    function = _function(subjects.coordinates)
    table = Call(function, subjects.data, subjects.variables | variables, slots.lane_views(states))
    job = Struct(_DRAWS, function=function, table=table, normals=normals, states=states)
    job.update(flat=subjects.flat, traits=subjects.traits)

    result = np.empty((*traits.shape[:-1], slots.size))
    batch = max(int(_BYTES / states.nbytes), 1)
    for chain, start in product(range(len(flats)), range(0, flats.shape[1], batch)):
        part = chain, slice(start, start + batch)
        drawn = rng.standard_normal((len(flats[part]), slots.size, *blocks.subject.shape))
        in_lanes = traits[part].swapaxes(1, 2).take(blocks.subject, -1)
        job.update(flats=flats[part], all_traits=in_lanes, all_states=drawn)
        run(_each_draw, job)
        result[part] = drawn.reshape(*drawn.shape[:2], -1).take(blocks.position, -1).swapaxes(1, 2)
    return slots.views(result)
