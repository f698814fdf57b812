"""Metropolis steps for new subjects, under one draw of the population after another.

A chain's state `u` gives its working coordinates as `u + shift + shear @ u`. It takes two kinds of
step: to one of several independent Student-t proposals, and by Hamiltonian Monte Carlo, which
follows the gradient and so still works in many dimensions.
"""

import math
from collections.abc import Iterator
from typing import Any

from pmprog.native.code import (
    FLOAT,
    INTEGER,
    LANES,
    POINTER,
    Value,
    Variable,
    call,
    convert,
    loop,
    where,
)
from pmprog.native.routines import routine
from pmprog.native.special import exp, log, maximum
from pmprog.native.structs import Fields

LEAPFROG_STEPS = 8
_IMPOSSIBLE = -1e300  # the log weight where there is no density

# The generated functions of a `SubjectDensity`, and the arrays that they are bound to.
TARGET = Fields(
    density=POINTER,
    density_table=POINTER,
    gradient=POINTER,
    gradient_table=POINTER,
    flat=(FLOAT, 1),
    z=(LANES, 2),
    z_gradient=(LANES, 2),
    traits=(LANES, 2),
    log_density=(LANES, 1),
)
CHAINS = Fields(
    shift=(LANES, 2),  # (block, trait)
    shear=(LANES, 3),  # (block, trait, trait), or with an empty last axis
    dof=(FLOAT, 1),
    u=(LANES, 2),
    trial=(LANES, 2),
    log_weight=(LANES, 1),  # at `u`: the target's log density less the proposal's
    log_density=(LANES, 1),
    # Of this draw's proposals, by step.
    tried_z=(LANES, 3),
    tried_traits=(LANES, 3),
    tried_densities=(LANES, 2),
    tried_weights=(LANES, 1),
)
WALK = Fields(
    target=POINTER,
    chains=POINTER,
    population=(FLOAT, 2),  # (draw, slot)
    proposals=(LANES, 4),  # (draw, step, trait, block)
    uniforms=(LANES, 2),  # (draw, block)
    momenta=(LANES, 4),  # as the proposals
    energy_thresholds=(LANES, 3),  # (draw, step, block) logs of uniform numbers
    step_sizes=(LANES, 3),
    # The results.
    log_weights=(LANES, 3),  # of the proposals
    path=(LANES, 3),  # (draw, trait, block)
    traits=(LANES, 3),
    moved=(LANES, 2),  # (draw, block)
)


class _Steps:
    """Writes the steps under one draw."""

    def __init__(self, data: Value) -> None:
        self.walk = WALK.read(data)
        self.target, self.chains = TARGET.read(self.walk.target), CHAINS.read(self.walk.chains)
        self.n_blocks, self.n_traits = self.chains.u.shape

    def entries(self) -> Iterator[tuple[Value, Value]]:
        for block in loop(self.n_blocks):
            for j in loop(self.n_traits):
                yield block, j

    def evaluate(self, function: Value, table: Value) -> None:
        """One pass over the subjects, at `trial`."""
        c = self.chains
        for block, j in self.entries():
            z = Variable(c.trial[block, j] + c.shift[block, j])
            for m in loop(c.shear.shape[2]):
                z.value = z.value + c.shear[block, j, m] * c.trial[block, m]
            self.target.z[block, j] = z.value
        call(function, "i32", table)

    def squares(self, entry: Any) -> Value:
        total = Variable(convert(0.0, LANES))
        for j in loop(self.n_traits):
            total.value = total.value + entry(j) * entry(j)
        return total.value

    def log_weight(self, block: Value) -> Value:
        """At `trial`, up to the constant of the proposal's density."""
        dof, square = self.chains.dof[0], self.squares(lambda j: self.chains.trial[block, j])
        found = self.target.log_density[block] + 0.5 * (dof + self.n_traits) * log(1 + square / dof)
        return where(found > _IMPOSSIBLE, found, _IMPOSSIBLE)

    def keep(self, draw: Value, block: Value, accepted: Value, log_weight: Value) -> None:
        """Move to `trial` in the lanes where it is accepted."""

        def update(array: Any, index: Any, new: Value) -> None:
            array[index] = where(accepted, new, array[index])

        c = self.chains
        update(c.log_weight, block, log_weight)
        update(c.log_density, block, self.target.log_density[block])
        for j in loop(self.n_traits):
            update(c.u, (block, j), c.trial[block, j])
            update(self.walk.traits, (draw, j, block), self.target.traits[block, j])
            update(self.walk.path, (draw, j, block), self.target.z[block, j])

    def stay(self, draw: Value) -> None:
        """The current state, under a new draw of the population."""
        for block, j in self.entries():
            self.chains.trial[block, j] = self.chains.u[block, j]
        self.evaluate(self.target.density, self.target.density_table)
        for block in loop(self.n_blocks):
            self.keep(draw, block, convert(1.0, LANES), self.log_weight(block))

    def propose(self, draw: Value, step: Value) -> None:
        w, c = self.walk, self.chains
        for block, j in self.entries():
            c.trial[block, j] = w.proposals[draw, step, j, block]
        self.evaluate(self.target.density, self.target.density_table)
        for block in loop(self.n_blocks):
            w.log_weights[draw, step, block] = self.log_weight(block)
            c.tried_densities[step, block] = self.target.log_density[block]
            for j in loop(self.n_traits):
                c.tried_z[step, block, j] = self.target.z[block, j]
                c.tried_traits[step, block, j] = self.target.traits[block, j]

    def choose(self, draw: Value, block: Value) -> None:
        """Lay the weights of the state and the proposals round a circle, and go from a random point
        of the state's arc to the opposite one. So a chain stays only if it outweighs all the rest.
        """
        w, c = self.walk, self.chains
        count, top = w.proposals.shape[1], Variable(c.log_weight[block])
        for step in loop(count):
            top.value = maximum(top.value, w.log_weights[draw, step, block])
        own = exp(c.log_weight[block] - top.value)
        total = Variable(own)
        for step in loop(count):
            c.tried_weights[step] = exp(w.log_weights[draw, step, block] - top.value)
            total.value = total.value + c.tried_weights[step]
        point = own * w.uniforms[draw, block] + 0.5 * total.value
        beyond = Variable(where(point < total.value, point - own, -1.0))
        for step in loop(count):
            log_weight = w.log_weights[draw, step, block]
            reached = (beyond.value >= 0.0) * (log_weight > _IMPOSSIBLE)
            beyond.value = beyond.value - c.tried_weights[step]
            self.target.log_density[block] = c.tried_densities[step, block]
            for j in loop(self.n_traits):
                c.trial[block, j] = w.proposals[draw, step, j, block]
                self.target.z[block, j] = c.tried_z[step, block, j]
                self.target.traits[block, j] = c.tried_traits[step, block, j]
            self.keep(draw, block, reached, log_weight)
            w.moved[draw, block] = where(reached, 1.0, w.moved[draw, block])

    def hamiltonian(self, draw: Value, step: Value) -> None:
        w, c, slope = self.walk, self.chains, self.target.z_gradient

        def kinetic(block: Value) -> Value:
            return 0.5 * self.squares(lambda j: w.momenta[draw, step, j, block])

        for block, j in self.entries():
            c.trial[block, j] = c.u[block, j]
        for block in loop(self.n_blocks):
            w.energy_thresholds[draw, step, block] -= kinetic(block)
        for leap in loop(convert(LEAPFROG_STEPS + 1, INTEGER)):
            self.evaluate(self.target.gradient, self.target.gradient_table)
            more = leap < LEAPFROG_STEPS
            share = where(leap > 0, where(more, 1.0, 0.5), 0.5)
            for block, j in self.entries():
                size, force = w.step_sizes[draw, step, block], Variable(slope[block, j])
                for m in loop(c.shear.shape[2]):
                    force.value = force.value + c.shear[block, m, j] * slope[block, m]
                w.momenta[draw, step, j, block] += force.value * size * share
                c.trial[block, j] += w.momenta[draw, step, j, block] * size * more
        self.evaluate(self.target.density, self.target.density_table)
        for block in loop(self.n_blocks):
            gain = self.target.log_density[block] - c.log_density[block] - kinetic(block)
            accepted = (gain > w.energy_thresholds[draw, step, block]) * (gain < math.inf)
            self.keep(draw, block, accepted, self.log_weight(block))
            w.moved[draw, block] = where(accepted, 1.0, w.moved[draw, block])


@routine(POINTER)
def walk(data: Value) -> None:
    steps = _Steps(data)
    population = steps.walk.population
    for draw in loop(population.shape[0]):
        for slot in loop(population.shape[1]):
            steps.target.flat[slot] = population[draw, slot]
        steps.stay(draw)
        for step in loop(steps.walk.proposals.shape[1]):
            steps.propose(draw, step)
        for block in loop(steps.n_blocks):
            steps.choose(draw, block)
        for step in loop(steps.walk.momenta.shape[1]):
            steps.hamiltonian(draw, step)
