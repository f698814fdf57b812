"""Metropolis steps for new subjects, under one draw of the population after another.

A chain's state `u` gives its working coordinates as `u + shift + shear @ u`. A *jump* proposes an
independent Student-t `u`. A *glide* follows the gradient, which still works in many dimensions.
"""

import math
from typing import Any

from numba import types

from pmprog.inference.kernel.memory import SUBJECTS
from pmprog.native.arrays import floats
from pmprog.native.bundle import INTEGER, BundleType
from pmprog.native.compiling import call, inline, routine

LEAPS = 8  # leapfrog steps in a glide

WALK = BundleType(
    subjects=SUBJECTS,
    sloped=SUBJECTS,  # a workspace that computes gradients, on the same parameters
    subjects_routine=INTEGER,
    glide=INTEGER,  # an address, or 0
    population=floats(2),  # (draw, slot)
    shift=floats(2),  # (subject, trait)
    shear=floats(3),  # (subject, trait, trait), or with an empty last axis
    dof=floats(),
    # (draw, jump, subject, ...)
    proposals=floats(4),
    log_weights=floats(3),  # the result: the target's log density less the proposal's
    thresholds=floats(3),  # logs of uniform numbers
    # (draw, glide, subject, ...)
    momenta=floats(4),
    glides=floats(4),  # the step size, and a threshold
    # (subject, ...)
    u=floats(2),
    state=floats(2),  # the log weight at `u`, and the target's log density
    trial=floats(2),
    # (draw, subject, ...) The result.
    path=floats(3),
    traits=floats(3),
    moved=floats(2),
)


@inline
def _evaluate(w: Any, d: Any) -> None:
    """One pass of the workspace `d` at `trial`."""
    for i in range(len(w.u)):
        for j in range(w.u.shape[1]):
            z = w.trial[i, j] + w.shift[i, j]
            for m in range(w.shear.shape[2]):
                z += w.shear[i, j, m] * w.trial[i, m]
            d.z[i, j] = z
    call(w.subjects_routine, (d,))


@inline
def _log_weight(w: Any, i: int) -> float:
    """At `trial`, up to the constant of the proposal's density."""
    n, square = w.u.shape[1], 0.0
    for j in range(n):
        square += w.trial[i, j] * w.trial[i, j]
    return w.subjects.log_density[i, 0] + 0.5 * (w.dof[0] + n) * math.log(1 + square / w.dof[0])


@inline
def _accept(w: Any, draw: int, i: int, log_weight: float) -> None:
    w.state[i, 0], w.state[i, 1] = log_weight, w.subjects.log_density[i, 0]
    for j in range(w.u.shape[1]):
        w.u[i, j] = w.path[draw, i, j] = w.trial[i, j]
        w.traits[draw, i, j] = w.subjects.traits[i, j]


@routine(types.float64(WALK, types.int64, types.int64))
def glide(w: Any, draw: int, turn: int) -> float:
    """One step of Hamiltonian Monte Carlo for every subject."""
    (n_subjects, n_traits), p, slope = w.u.shape, w.momenta, w.sloped.z_gradient
    for i in range(n_subjects):
        for j in range(n_traits):
            w.trial[i, j] = w.u[i, j]
            w.glides[draw, turn, i, 1] -= 0.5 * p[draw, turn, i, j] ** 2
    for leap in range(LEAPS + 1):
        _evaluate(w, w.sloped)
        for i in range(n_subjects):
            step = w.glides[draw, turn, i, 0]
            for j in range(n_traits):
                pull = slope[i, j]
                for m in range(w.shear.shape[2]):
                    pull += w.shear[i, m, j] * slope[i, m]
                p[draw, turn, i, j] += pull * step * (1.0 if 0 < leap < LEAPS else 0.5)
                w.trial[i, j] += p[draw, turn, i, j] * step * (leap < LEAPS)
    _evaluate(w, w.subjects)
    for i in range(n_subjects):
        gain = w.subjects.log_density[i, 0] - w.state[i, 1]
        for j in range(n_traits):
            gain -= 0.5 * p[draw, turn, i, j] ** 2
        if w.glides[draw, turn, i, 1] < gain < math.inf:
            _accept(w, draw, i, _log_weight(w, i))
            w.moved[draw, i] = 1.0
    return 0.0


@routine(types.float64(WALK))
def walk(w: Any) -> float:
    n_subjects, n_traits = w.u.shape
    for draw in range(len(w.population)):
        for slot in range(w.population.shape[1]):
            w.subjects.value.flat[slot] = w.population[draw, slot]
        for jump in range(-1, w.proposals.shape[1]):  # first the current state, under this draw
            for i in range(n_subjects):
                for j in range(n_traits):
                    w.trial[i, j] = w.u[i, j] if jump < 0 else w.proposals[draw, jump, i, j]
            _evaluate(w, w.subjects)
            for i in range(n_subjects):
                log_weight = _log_weight(w, i)
                if jump >= 0:
                    w.log_weights[draw, jump, i] = log_weight
                    if not log_weight - w.state[i, 0] > w.thresholds[draw, jump, i]:
                        continue
                    w.moved[draw, i] = 1.0
                _accept(w, draw, i, log_weight)
        for turn in range(w.momenta.shape[1]):
            call(w.glide, (w, draw, turn))
    return 0.0
