"""Metropolis steps for new subjects, under one draw of the population after another."""

from typing import Any

from numba import types

from pmprog.inference.kernel.memory import SUBJECTS
from pmprog.native.arrays import floats
from pmprog.native.bundle import INTEGER, BundleType
from pmprog.native.compiling import call, routine

WALK = BundleType(
    subjects=SUBJECTS,
    subjects_routine=INTEGER,
    population=floats(2),  # (draw, slot)
    # (draw, step, subject, ...) Independent proposals, their log densities, and log uniforms.
    proposals=floats(4),
    log_weights=floats(3),  # minus the proposal's log density; the target's is added here
    thresholds=floats(3),
    # (subject, ...) The chains' states.
    z=floats(2),
    state=floats(2),  # minus the proposal's log density at `z`, and its log weight
    # (draw, subject, ...) The result.
    traits=floats(3),
    moved=floats(2),
)


@routine(types.float64(WALK))
def walk(w: Any) -> float:
    d, n_steps = w.subjects, w.proposals.shape[1]
    n_subjects, n_traits = w.z.shape
    for draw in range(len(w.population)):
        for slot in range(w.population.shape[1]):
            d.value.flat[slot] = w.population[draw, slot]
        for step in range(-1, n_steps):  # first the current state, under this draw
            for i in range(n_subjects):
                for j in range(n_traits):
                    d.z[i, j] = w.z[i, j] if step < 0 else w.proposals[draw, step, i, j]
            call(w.subjects_routine, (d,))
            for i in range(n_subjects):
                start = w.state[i, 0] if step < 0 else w.log_weights[draw, step, i]
                log_weight = start + d.log_density[i, 0]
                if step >= 0:
                    w.log_weights[draw, step, i] = log_weight
                    if not log_weight - w.state[i, 1] > w.thresholds[draw, step, i]:
                        continue
                    w.moved[draw, i] = 1.0
                w.state[i, 0], w.state[i, 1] = start, log_weight
                for j in range(n_traits):
                    w.z[i, j], w.traits[draw, i, j] = d.z[i, j], d.traits[i, j]
    return 0.0
