"""The log likelihood of one cell, for each family.

From cell `j`'s logit `eta`, its value `y` and some constants, a family returns the log density,
its slope in `eta` (the score), the information about `eta`, and the slopes in up to two parameters.
"""

import math
from typing import Any

from pmprog.inference.kernel.memory import EMPTY
from pmprog.native.compiling import call, inline
from pmprog.native.lanes import WIDTH, Lanes, lane, splat, total, where_less, with_lane
from pmprog.native.special import clip, exp, log, log_normal_cdf, sigmoid

type Cell = tuple[Lanes, Lanes, Lanes, Lanes, Lanes]

ETA, UP, DOWN = WORK_COLUMNS = range(3)  # the logit, and its odds as `up` to `down`
_FAR = 1e300  # a cut point that no logit reaches


@inline
def filled(y: Lanes, x: Lanes) -> Lanes:
    return where_less(y, EMPTY, x, 0.0)


@inline
def beyond(x: Lanes) -> Lanes:
    """How far `x` is past the limit of `exp`.

    A discrete log density must keep falling there, as its gradient says. On a plateau a chain
    that strays in warm-up would never come back.
    """
    return x - clip(x)


@inline
def curve(d: Any, j: int, linear: Any) -> tuple[Lanes, Lanes]:
    """A continuous feature's mean, and its slope in `eta`."""
    if linear:
        return d.work[j, ETA], splat(1.0)
    mean = d.work[j, UP] / (d.work[j, UP] + d.work[j, DOWN])
    return mean, mean - mean * mean


@inline
def _residual(d: Any, k: int, j: int, y: Lanes, sharpness: float) -> tuple[Lanes, Lanes]:
    """The standardised residual, and how fast it falls with `eta`."""
    mean, rate = curve(d, j, d.linear[k])
    return (y - mean) * sharpness, rate * sharpness


@inline
def gaussian(d: Any, k: int, j: int, y: Lanes, constants: Any) -> Cell:
    sharpness, normaliser = constants
    z, rate = _residual(d, k, j, y, sharpness)
    return normaliser - 0.5 * z * z, z * rate, rate * rate, z * z - 1.0, splat(0.0)


@inline
def student_t(d: Any, k: int, j: int, y: Lanes, constants: Any) -> Cell:
    sharpness, normaliser, dof, normaliser_slope = constants
    z, rate = _residual(d, k, j, y, sharpness)
    stretch = 1.0 + z * z * (1 / dof)
    log_stretch, pulled = log(stretch), z * ((dof + 1) / dof) / stretch
    density = normaliser - 0.5 * (dof + 1) * log_stretch
    dof_slope = normaliser_slope - 0.5 * log_stretch + pulled * z * (0.5 / dof)
    return (
        density,
        pulled * rate,
        rate * rate * ((dof + 1) / (dof + 3)),
        pulled * z - 1.0,
        dof_slope,
    )


@inline
def _normal_tail(d: Any, k: int, edge: Lanes, side: Lanes) -> tuple[Lanes, Lanes]:
    return log_normal_cdf(edge), splat(0.0)


@inline
def _student_tail(d: Any, k: int, edge: Lanes, side: Lanes) -> tuple[Lanes, Lanes]:
    """The log CDF, by scipy's compiled function, and its slope in `dof`, by a difference."""
    dof, tail, slope = d.value.dof[k], splat(0.0), splat(0.0)
    for i in range(WIDTH):
        if lane(side, i):
            here = math.log(call(d.stdtr, (dof, lane(edge, i), 0)))
            there = math.log(call(d.stdtr, (dof * (1 + 1e-7), lane(edge, i), 0)))
            tail, slope = (
                with_lane(tail, i, here),
                with_lane(slope, i, (there - here) / (dof * 1e-7)),
            )
    return tail, slope


@inline
def _censor(d: Any, k: int, j: int, y: Lanes, cell: Cell, log_cdf: Any) -> Cell:
    """Replace the density by the probability of the tail, where a value is at a limit."""
    sigma = d.value.noise_std[k]
    side = filled(y, where_less(d.limits[k, 0], y, where_less(y, d.limits[k, 1], 0.0, -1.0), 1.0))
    censored = side * side
    if total(censored) == 0:
        return cell
    density, score, information, one, two = cell
    z, rate = _residual(d, k, j, y, 1 / sigma)
    edge = side * z
    tail, dof_slope = log_cdf(d, k, edge, side)
    ratio = exp(density - tail) * sigma
    share = ratio * (ratio + edge)
    share = where_less(share, 0.0, 0.0, where_less(share, 1.0, share, 1.0))
    return (
        where_less(0.0, censored, tail, density),
        where_less(0.0, censored, -side * ratio * rate, score),
        where_less(0.0, censored, share * information, information),
        where_less(0.0, censored, -ratio * edge, one),
        where_less(0.0, censored, dof_slope, two),
    )


@inline
def censored_gaussian(d: Any, k: int, j: int, y: Lanes, constants: Any) -> Cell:
    return _censor(d, k, j, y, gaussian(d, k, j, y, constants), _normal_tail)


@inline
def censored_student_t(d: Any, k: int, j: int, y: Lanes, constants: Any) -> Cell:
    return _censor(d, k, j, y, student_t(d, k, j, y, constants), _student_tail)


@inline
def ordinal(d: Any, k: int, j: int, y: Lanes, constants: Any) -> Cell:
    """The chance that a logistic variable around `eta` lies between two cut points."""
    eta, cuts, partial = d.work[j, ETA], d.value.cutpoints, d.partial.cutpoints
    low, high = splat(-_FAR), splat(_FAR)
    for i in range(d.steps[k]):
        low = where_less(i, y, cuts[k, i], low)
        high = where_less(i, y, high, where_less(high, _FAR, high, cuts[k, i]))
    above, below, overlap = sigmoid(eta - low), sigmoid(high - eta), exp(low - high)
    squeeze = overlap / (1.0 - overlap)
    low_pull, high_pull = above - 1.0 - squeeze, 1.0 - below + squeeze
    for i in range(d.steps[k]):
        upper = where_less(y, i, 0.0, where_less(i, y, 0.0, high_pull))
        partial[k, i] += where_less(i, y, where_less(i + 1, y, 0.0, low_pull), upper)
    information = above * (1.0 - above) + below * (1.0 - below)
    zero = splat(0.0)
    excess = beyond(where_less(eta, low, eta - low, where_less(high, eta, high - eta, 0.0)))
    return log(above * below * (1.0 - overlap)) + excess, below - above, information, zero, zero


@inline
def bernoulli(d: Any, k: int, j: int, y: Lanes, constants: Any) -> Cell:
    up, down = d.work[j, UP], d.work[j, DOWN]
    unit, zero = 1.0 / (up + down), splat(0.0)
    mean, rest = up * unit, down * unit
    density = log(where_less(y, 0.5, rest, mean)) + (y - mean) * beyond(d.work[j, ETA])
    return density, y - mean, mean * rest, zero, zero
