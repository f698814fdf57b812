"""The event's term of the log density for one block of subjects."""

from typing import Any

from pmprog.inference.kernel.memory import BLOCK
from pmprog.native.compiling import inline, routine
from pmprog.native.lanes import Lanes, splat, where_less
from pmprog.native.special import exp, log


@inline
def _cumulative(level: Lanes, rate: Lanes, start: Lanes, end: Lanes) -> tuple[Lanes, Lanes]:
    """The integrals of `exp(level + rate * t)` and of `t` times that."""
    width = end - start
    first, last, u = exp(level + rate * start), exp(level + rate * end), rate * width
    small = 1.0 + u * (1 / 2 + u * (1 / 6 + u * (1 / 24 + u * (1 / 120))))
    mean = where_less(u * u, 1e-4, first * small, (last - first) / u)
    least = where_less(first, last, first, last)
    mean = where_less(mean, least, least, mean)  # the difference is 0 where `exp` is at its limit
    small = 1 / 2 + u * (1 / 3 + u * (1 / 8 + u * (1 / 30 + u * (1 / 144))))
    moment = where_less(u * u, 1e-4, first * small, (last - mean) / u)
    return width * mean, width * (start * mean + width * moment)


@routine(BLOCK)
def event(d: Any, block: int) -> float:
    """Row `c` of `spare` is cause c's level and rate, then their pulls at each node."""
    w, partial, trait, x, spare = d.value.hazard, d.partial.hazard, d.trait, d.x, d.spare
    n_causes, n_nodes, n_sources = len(w), d.nodes.shape[1], len(trait) - 2
    xi, tau, speed = trait[0], trait[1], exp(trait[0])
    for c in range(n_causes):
        level = w[c, 0] - w[c, 2] * speed * tau + w[c, 3] * xi
        for s in range(n_sources):
            level += w[c, 4 + s] * trait[2 + s]
        for j in range(x.shape[1]):
            level += w[c, 4 + n_sources + j] * x[block, j]
        spare[c, 0], spare[c, 1] = level, w[c, 1] + w[c, 2] * speed

    top = splat(-1e300)
    for q in range(n_nodes):
        t, value = d.nodes[block, q, 0], d.nodes[block, q, 1]
        for c in range(n_causes):
            seen, avoided = d.causes[block, c, 0], d.causes[block, c, 1]
            area, moment = _cumulative(spare[c, 0], spare[c, 1], d.entry[block], t)
            value += seen * (spare[c, 0] + spare[c, 1] * t) - avoided * area
            spare[c, 2 + 2 * q] = seen - avoided * area
            spare[c, 3 + 2 * q] = seen * t - avoided * moment
        spare[n_causes, q] = value
        top = where_less(top, value, value, top)
    mass = splat(0.0)
    for q in range(n_nodes):
        spare[n_causes, q] = exp(spare[n_causes, q] - top)
        mass += spare[n_causes, q]
    d.term[0] += (top + log(mass)) * d.live[block]

    for c in range(n_causes):
        level_pull = rate_pull = splat(0.0)
        for q in range(n_nodes):
            share = spare[n_causes, q] / mass
            level_pull += share * spare[c, 2 + 2 * q]
            rate_pull += share * spare[c, 3 + 2 * q]
        pace_pull = speed * (rate_pull - tau * level_pull)
        partial[c, 0] += level_pull
        partial[c, 1] += rate_pull
        partial[c, 2] += pace_pull
        partial[c, 3] += level_pull * xi
        d.trait_pull[0] += w[c, 2] * pace_pull + w[c, 3] * level_pull
        d.trait_pull[1] -= w[c, 2] * speed * level_pull
        for s in range(n_sources):
            partial[c, 4 + s] += level_pull * trait[2 + s]
            d.trait_pull[2 + s] += level_pull * w[c, 4 + s]
        for j in range(x.shape[1]):
            partial[c, 4 + n_sources + j] += level_pull * x[block, j]
    return 0.0
