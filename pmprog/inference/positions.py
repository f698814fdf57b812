"""Hand-written routines between the sampler's positions and the generated functions.

A position is the whitened population coordinates, and then a `w` for each of the subjects' `z`.
With `y` the first few population coordinates, `z = w * exp(stretch @ y) + shear @ y`.
"""

import math
from typing import Any

from pmprog.inference.nuts import DENSITY_ARGUMENTS
from pmprog.native import special
from pmprog.native.code import (
    FLOAT,
    INTEGER,
    LANES,
    POINTER,
    WIDTH,
    Array,
    Value,
    Variable,
    call,
    convert,
    intrinsic,
    lane_sum,
    loop,
    when,
    where,
)
from pmprog.native.routines import routine
from pmprog.native.structs import Fields

# u[free] = location + whitening @ x, or with no columns, location + scales * x.
# The padded arrays are a whole number of lanes long.
POPULATION = Fields(
    location=(LANES, 1),
    whitening_columns=(LANES, 2),
    scales=(FLOAT, 1),
    free=(INTEGER, 1),
    padded=(LANES, 1),  # scratch space
    u=(FLOAT, 1),
    u_gradient=(FLOAT, 1),
)
SUBJECTS = Fields(
    subject=(INTEGER, 2),  # (block, lane)
    position=(INTEGER, 1),  # (subject,) counting lanes through all blocks
    z=(LANES, 2),  # (block, trait)
    result=(LANES, 2),  # the gradient in `z`, or the traits
    live=(LANES, 1),
    shear=(LANES, 3),  # (block, trait, entry of `y`)
    stretch=(LANES, 3),
    factors=(LANES, 2),  # scratch space: (block, trait), the same, and by entry of `y`
    stretched=(LANES, 2),
    sums=(LANES, 1),
)
TASK = Fields(
    population=POINTER, subjects=POINTER, function=POINTER, table=POINTER, value=(FLOAT, 1)
)
"""A generated function, with the table that binds it to the arrays above."""
BATCH = Fields(
    routine=POINTER,
    task=POINTER,
    positions=(FLOAT, 2),
    results=(FLOAT, 2),
    shifts=(FLOAT, 2),  # (row of `results`, population coordinate)
    x=(FLOAT, 1),  # scratch space for one call
    gradient=(FLOAT, 1),
    value=(FLOAT, 1),
)


def _run(task: Any, x: Array) -> Any:
    """Run the task's function at `x`. Returns its two structs, and the log Jacobian of `z`."""
    p, s = POPULATION.read(task.population), SUBJECTS.read(task.subjects)
    size, n_traits = p.free.shape[0], s.z.shape[1]
    for part in loop(p.location.shape[0]):
        total = Variable(p.location[part])
        for j in loop(p.whitening_columns.shape[0]):
            total.value = total.value + p.whitening_columns[j, part] * x[j]
        p.padded[part] = total.value
    for i in loop(size):
        p.u[p.free[i]] = Array(p.padded.pointer, FLOAT)[i] + p.scales[i] * x[i]

    z, log_jacobian = Array(s.z.pointer, FLOAT, (0, n_traits, WIDTH)), Variable(convert(0.0, LANES))
    for block in loop(s.z.shape[0]):
        starts = [size + n_traits * s.subject[block, lane] for lane in range(WIDTH)]
        for j in loop(n_traits):
            for lane, start in enumerate(starts):
                z[block, j, lane] = x[start + j]
        with when(s.sums.shape[0] > 0):
            for j in loop(n_traits):
                moved, log_factor = (Variable(convert(0.0, LANES)) for _ in range(2))
                for m in loop(s.sums.shape[0]):
                    moved.value = moved.value + s.shear[block, j, m] * x[m]
                    log_factor.value = log_factor.value + s.stretch[block, j, m] * x[m]
                s.factors[block, j] = special.exp(log_factor.value)
                s.stretched[block, j] = s.z[block, j] * s.factors[block, j]
                s.z[block, j] = s.stretched[block, j] + moved.value
                log_jacobian.value = log_jacobian.value + s.live[block] * log_factor.value
    call(task.function, "i32", task.table)
    return p, s, lane_sum(log_jacobian.value)


def _hand_back(s: Any, size: Value, out: Array) -> None:
    """Put the subjects' results in their part of `out`."""
    n_traits = s.z.shape[1]
    result = Array(s.result.pointer, FLOAT, (0, n_traits, WIDTH))
    for i in loop(s.position.shape[0]):
        block = s.position[i] / WIDTH
        lane = s.position[i] - WIDTH * block
        for j in loop(n_traits):
            out[size + n_traits * i + j] = result[block, j, lane]


def _through_shear(s: Any, out: Array) -> None:
    """Turn the gradient in `z` into that in `w`, and add its share to that in `y`."""
    for m in loop(s.sums.shape[0]):
        s.sums[m] = 0.0
    for block in loop(s.z.shape[0]):
        for j in loop(s.z.shape[1]):
            in_z = where(s.live[block], s.result[block, j], 0.0)
            in_log_factor = in_z * s.stretched[block, j] + s.live[block]
            s.result[block, j] = in_z * s.factors[block, j]
            for m in loop(s.sums.shape[0]):
                s.sums[m] += s.shear[block, j, m] * in_z + s.stretch[block, j, m] * in_log_factor
    for m in loop(s.sums.shape[0]):
        out[m] += lane_sum(s.sums[m])


@routine(*DENSITY_ARGUMENTS)
def log_density(n: Value, x: Value, gradient: Value, value: Value, data: Value) -> Value:
    task, out = TASK.read(data), Array(gradient, FLOAT)
    p, s, log_jacobian = _run(task, Array(x, FLOAT))
    padded = Array(p.padded.pointer, FLOAT)
    for i in loop(p.free.shape[0]):
        padded[i] = p.u_gradient[p.free[i]]
        out[i] = p.scales[i] * padded[i]
    for j in loop(p.whitening_columns.shape[0]):
        total = Variable(convert(0.0, LANES))
        for part in loop(p.location.shape[0]):
            total.value = total.value + p.whitening_columns[j, part] * p.padded[part]
        out[j] = lane_sum(total.value)
    with when(s.sums.shape[0] > 0):
        _through_shear(s, out)
    _hand_back(s, p.free.shape[0], out)

    squares, whole = Variable(convert(0.0, LANES)), n / WIDTH
    for part in loop(whole):
        squares.value = squares.value + Array(gradient, LANES)[part] * Array(gradient, LANES)[part]
    for i in loop(n, WIDTH * whole):
        squares.value = squares.value + out[i] * out[i]
    Array(value, FLOAT)[0] = task.value[0] + log_jacobian
    return where(intrinsic("fabs", task.value[0]) + lane_sum(squares.value) < math.inf, 0, 1)


@routine(POINTER)
def decode(data: Value) -> None:
    """For each position, keep the task's `value`, and replace each `z` with traits."""
    job = BATCH.read(data)
    task = TASK.read(job.task)
    for row in loop(job.positions.shape[0]):
        x = Array(job.positions.address((row, 0)), FLOAT)
        p, s, _ = _run(task, x)
        _hand_back(s, p.free.shape[0], x)
        for i in loop(task.value.shape[0]):
            job.results[row, i] = task.value[i]


@routine(POINTER)
def slopes(data: Value) -> None:
    """For each shift, add up the first entries of the gradient over the positions moved by it."""
    job = BATCH.read(data)
    n, size = job.x.shape[0], job.shifts.shape[1]
    for row in loop(job.positions.shape[0]):
        for i in loop(n):
            job.x[i] = job.positions[row, i]
        for shift in loop(job.shifts.shape[0]):
            for i in loop(size):
                job.x[i] = job.positions[row, i] + job.shifts[shift, i]
            pointers = job.x.pointer, job.gradient.pointer, job.value.pointer
            call(job.routine, "i32", n, *pointers, job.task)
            for i in loop(job.results.shape[1]):
                job.results[shift, i] = job.results[shift, i] + job.gradient[i]
