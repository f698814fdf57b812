"""Every subject's term of the log density, in working coordinates, with its gradient.

Each function handles one block. A name that ends in `pull` is a gradient of the log density.
"""

import math
from typing import Any

from pmprog.inference.kernel import shifts, speeds
from pmprog.inference.kernel.memory import (
    DENSITY,
    GRADIENT,
    INVERT,
    LEVEL,
    LEVEL_PULL,
    PACE,
    PACE_PULL,
    PASS,
)
from pmprog.inference.kernel.speeds import STRETCH, VALUE, VARIANCE
from pmprog.native.compiling import call, inline, routine
from pmprog.native.lanes import WIDTH, Lanes, splat, total, where_less
from pmprog.native.special import HALF_LOG_2PI, exp, log


@inline
def _gather(d: Any) -> None:
    """Copy `z` into `transit`."""
    for j in range(d.z.shape[1]):
        for i in range(len(d.seat)):
            d.flat_transit[d.seat[i] + WIDTH * j] = d.z[i, j]


@inline
def _scatter(d: Any, table: Any, first: int) -> None:
    """Fill `table` from the columns of `transit` that start at `first`."""
    for j in range(table.shape[1]):
        for i in range(len(d.seat)):
            table[i, j] = d.flat_transit[d.seat[i] + WIDTH * (first + j)]


@inline
def _prior_means(d: Any, block: int) -> tuple[Lanes, Lanes]:
    """Of `xi` and `tau`; and each feature's intercept, in `base`, and `offset`."""
    p, x, base = d.value, d.x, d.base
    loadings, n_sources = p.loadings, len(d.trait) - 2
    mean_xi, mean_tau = splat(0.0), splat(p.tau_mean[0] - d.centre[0])
    for c in range(x.shape[1]):
        mean_xi += p.xi_effect[c] * x[block, c]
        mean_tau += p.tau_effect[c] * x[block, c]
    for k in range(len(base)):
        intercept = splat(p.intercept[k])
        for c in range(x.shape[1]):
            intercept += loadings[k, n_sources + c] * x[block, c]
        base[k, LEVEL] = intercept
    for j in range(len(d.offset)):
        d.offset[j] = splat(0.0)
        for c in range(len(p.offsets)):
            d.offset[j] += d.membership[block, c] * p.offsets[c, j]
    d.offset[1] *= 1 / p.tau_std[0]
    return mean_xi, mean_tau


@inline
def _unoffset(d: Any, block: int, xi_offset_pull: Lanes) -> None:
    """Carry the pulls on `offset` to the subtypes' offsets."""
    for j in range(len(d.offset) if d.mixture else 0):
        pull = (
            (1.0 - d.slack[block, j]) * d.solve[shifts.RIGHT_PULL, j - 1] if j else xi_offset_pull
        )
        if j == 1:
            pull *= 1 / d.value.tau_std[0]
            d.partial.tau_std[0] -= pull * d.offset[1]
        for c in range(len(d.value.offsets)):
            d.partial.offsets[c, j] += pull * d.membership[block, c]


@inline
def _observe(d: Any, block: int) -> None:
    """Add each feature's log likelihood to `term`, and leave its pulls in `base`."""
    p, partial, line, trait, pull = d.value, d.partial, d.line, d.trait, d.trait_pull
    loadings, tau = p.loadings, trait[1]
    for k in range(len(d.base)):
        pace = d.base[k, PACE]
        intercept = d.base[k, LEVEL] - pace * tau
        for s in range(len(trait) - 2):
            intercept += loadings[k, s] * trait[2 + s]
        line[0], line[1] = intercept, pace
        call(d.series[k], (d, block, k))
        level_pull = d.base[k, LEVEL_PULL] = line[0]
        d.base[k, PACE_PULL] = pace * (line[1] - tau * level_pull)
        pull[1] -= pace * level_pull
        for s in range(len(trait) - 2):
            partial.loadings[k, s] += level_pull * trait[2 + s]
            pull[2 + s] += level_pull * loadings[k, s]


@inline
def _block(d: Any, block: int, log_slope: float) -> Lanes:
    """Do what `d.mode` asks for one block. Returns the pull on the mean log slope."""
    p, partial, live = d.value, d.partial, d.live[block]
    trait, standard, pull, standard_pull = d.trait, d.standard, d.trait_pull, d.standard_pull
    xi_std, tau_std, n = p.xi_std[0], p.tau_std[0], len(trait)
    mean_xi, mean_tau = _prior_means(d, block)

    prior, expected = (1.0 - d.slack[block, 0]) * (1 / (xi_std * xi_std)), mean_xi + d.offset[0]
    trait[0] = speeds.place(d, block, 0, d.staged[0], log_slope, prior, expected)
    xi = d.speeds[0, VALUE]
    speed, d.term[0] = exp(xi), d.constant[block]
    for k in range(len(d.base)):
        d.base[k, PACE] = speed * p.slope[k]
    if d.own_speeds:
        call(d.own_speeds, (d, block))
    volume = shifts.factorise(d, block, mean_tau)
    if d.mode == INVERT:
        shifts.invert(d, block, mean_tau)
    else:
        shifts.place(d, block, mean_tau)
    for j in range(n if d.mode != GRADIENT else 0):
        d.staged[j] = trait[j]
    if d.mode < DENSITY:
        return splat(0.0)

    standard[0] = (xi - mean_xi) * (1 / xi_std)
    term = d.term[0] + log(volume * d.speeds[0, STRETCH] * (1 / xi_std)) - HALF_LOG_2PI * n
    for j in range(n):
        term -= 0.5 * standard[j] * standard[j]
        pull[j], standard_pull[j] = splat(0.0), -standard[j] * live
    d.term[0] = term * live
    _observe(d, block)
    if d.event:
        call(d.event, (d, block))
    if d.mixture:
        call(d.mixture, (d, block))
    if d.mode != GRADIENT:
        d.transit[block, len(d.staged)] = d.term[0]
        return splat(0.0)

    partial.tau_std[0] += pull[1] * standard[1]
    standard_pull[1] += pull[1] * tau_std
    for j in range(2, n):
        standard_pull[j] += pull[j]
    shifts.unsolve(d, live)
    mean_tau_pull = pull[1] + shifts.unfactorise(d, block, mean_tau)
    if d.own_speeds:
        call(d.own_speeds_back, (d, block))

    own_pull = standard_pull[0] * (1 / xi_std)
    xi_pull = pull[0] + own_pull
    for k in range(len(d.base)):
        xi_pull += d.base[k, PACE_PULL]
        partial.slope[k] += d.base[k, PACE_PULL]  # on its logarithm, until the last block is done
    d.staged[0], log_slope_pull, prior_pull = speeds.unplace(d, block, 0, xi_pull, expected)
    expected_pull = xi_pull * d.speeds[0, VARIANCE] * prior
    mean_xi_pull = expected_pull - own_pull
    _unoffset(d, block, expected_pull)
    partial.xi_std[0] -= (2 * prior * prior_pull + live) * (1 / xi_std) + own_pull * standard[0]
    partial.tau_mean[0] += mean_tau_pull
    for c in range(d.x.shape[1]):
        partial.xi_effect[c] += mean_xi_pull * d.x[block, c]
        partial.tau_effect[c] += mean_tau_pull * d.x[block, c]
    return log_slope_pull


@routine(PASS)
def subjects(d: Any) -> float:
    """One pass over all blocks. Returns the sum of the subjects' log densities."""
    p, partial = d.value, d.partial.flat
    log_slope = 0.0
    for k in range(len(p.slope)):
        log_slope += d.speed_weight[k] * math.log(p.slope[k])
        for s in range(len(d.trait) - 2):
            d.design[k, 1 + s] = splat(p.loadings[k, s])
    for i in range(len(partial)):
        partial[i] = splat(0.0)
    result = log_slope_pull = d.term[0] = splat(0.0)
    _gather(d)
    for block in range(len(d.live)):
        for j in range(len(d.staged)):
            d.staged[j] = where_less(0.0, d.live[block], d.transit[block, j], 0.0)
        log_slope_pull += _block(d, block, log_slope)
        result += d.term[0]
        for j in range(len(d.staged)):
            d.transit[block, j] = d.staged[j]
    if d.mode != GRADIENT:
        _scatter(d, d.traits, 0)
        _scatter(d, d.log_density, len(d.staged))
    else:
        _scatter(d, d.z_gradient, 0)
        for k in range(len(p.slope)):
            d.partial.slope[k] += log_slope_pull * d.speed_weight[k]
            d.partial.slope[k] *= 1 / p.slope[k]
        for i in range(len(partial)):
            d.gradient.flat[i] += total(partial[i])
    return total(result)
