"""Loops over many positions, which in Python would hold the interpreter lock."""

from typing import Any

from numba import types

from pmprog.inference.kernel.memory import POSTERIOR
from pmprog.native.arrays import floats
from pmprog.native.bundle import INTEGER, BundleType
from pmprog.native.compiling import call, routine

BATCH = BundleType(
    posterior=POSTERIOR,
    posterior_routine=INTEGER,
    positions=floats(2),
    results=floats(2),
    shifts=floats(2),  # (row of `results`, population coordinate)
    x=floats(),  # scratch space for one call
    gradient=floats(),
    value=floats(),
)


@routine(types.float64(BATCH))
def decode(job: Any) -> float:
    """Give the flat parameters, and replace each `z` with traits. The mode must be `PLACE`."""
    m, positions = job.posterior, job.positions
    d, n, first = m.subjects, positions.shape[1], len(m.slot)
    for row in range(len(positions)):
        x = positions.ctypes.data + 8 * n * row
        call(job.posterior_routine, (n, x, x, x, m))
        for i in range(len(d.value.flat)):
            job.results[row, i] = d.value.flat[i]
        for i in range(len(d.traits)):
            for j in range(d.traits.shape[1]):
                positions[row, first + i * d.traits.shape[1] + j] = d.traits[i, j]
    return 0.0


@routine(types.float64(BATCH))
def slopes(job: Any) -> float:
    """For each shift, add up the population's gradient over the positions moved by it."""
    x, gradient, n = job.x, job.gradient, len(job.x)
    pointers = x.ctypes.data, gradient.ctypes.data, job.value.ctypes.data
    for row in range(len(job.positions)):
        for i in range(n):
            x[i] = job.positions[row, i]
        for shift in range(len(job.shifts)):
            for i in range(job.shifts.shape[1]):
                x[i] = job.positions[row, i] + job.shifts[shift, i]
            call(job.posterior_routine, (n, *pointers, job.posterior))
            for i in range(job.shifts.shape[1]):
                job.results[shift, i] += gradient[i]
    return 0.0
