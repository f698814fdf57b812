"""The log likelihood of one feature in one block of subjects: a routine for each family.

A family is a `cell` function. From cell `j`'s logit `eta`, its value `y` and some constants it
returns the log density, its slope in `eta` (the score), the information about `eta`, and the
slopes in up to two parameters. `_series` is the loop that all families share.
"""

import math
from typing import Any

from pmprog.inference.kernel.memory import EMPTY, SERIES, SITES
from pmprog.native.compiling import call, inline, routine
from pmprog.native.lanes import WIDTH, Lanes, lane, splat, total, where_less, with_lane
from pmprog.native.special import SHIFT, exp, log, log_gamma_parts, log_normal_cdf, odds, sigmoid

type Cell = tuple[Lanes, Lanes, Lanes, Lanes, Lanes]

_HALF_LOG_2PI = 0.5 * math.log(2 * math.pi)
_ETA, _UP, _DOWN = range(3)  # columns of `work`
# Past this precision or dof, log-gamma terms cancel to rounding noise that can pass for a high
# density. The default priors put it ten standard deviations out, and the density is cut off there.
_LARGEST = 1e8
_FAR = 1e300  # a cut point that no logit reaches


@inline
def _filled(y: Lanes, x: Lanes) -> Lanes:
    return where_less(y, EMPTY, x, 0.0)


@inline
def _fold(d: Any, block: int, sums: Lanes) -> Lanes:
    """Sums by subject. A long record is spread over the lanes and belongs to the first."""
    return with_lane(splat(0.0), 0, total(sums)) if d.spread[block] else sums


@inline
def _logits(d: Any, block: int, k: int) -> None:
    """Fill `work` with each cell's logit and its odds, as `up` to `down`.

    Several short loops run faster than one long one, as the processor can overlap their turns.
    """
    intercept, slope, time, work = d.line[0], d.line[1], d.time, d.work
    if d.spread[block]:
        intercept, slope = splat(lane(intercept, 0)), splat(lane(slope, 0))
    start, length = d.rows[block, k, 0], d.rows[block, k, 1]
    for j in range(length):
        eta = work[j, _ETA] = intercept + slope * time[start + j]
        work[j, _UP], work[j, _DOWN] = odds(eta)


@inline
def _series(
    cell: Any, d: Any, block: int, k: int, constants: Any, scale: float
) -> tuple[Lanes, Lanes]:
    """Add to `term` and replace `line` with its gradient. Returns the parameters' gradients.

    `scale` is a factor that `cell` leaves out of the density, the score and the information.
    """
    start, length = d.rows[block, k, 0], d.rows[block, k, 1]
    value = level = trend = first = second = splat(0.0)
    for j in range(length):
        t, y = d.time[start + j], d.y[start + j]
        density, score, information, one, two = cell(d, k, j, y, constants)
        score = _filled(y, score)
        value += _filled(y, density)
        level += score
        trend += score * t
        first += _filled(y, one)
        second += _filled(y, two)
        if d.mode == SITES:
            sums, weight = d.site_sums, _filled(y, information) * scale
            sums[block, k, 0] += weight
            sums[block, k, 1] += weight * t
            sums[block, k, 2] += weight * d.work[j, _ETA]
            sums[block, k, 3] += score * scale
    d.term[0] += _fold(d, block, value) * scale
    d.line[0], d.line[1] = _fold(d, block, level) * scale, _fold(d, block, trend) * scale
    return first, second


@inline
def _residual(d: Any, k: int, j: int, y: Lanes, sharpness: float) -> tuple[Lanes, Lanes]:
    """The standardised residual, and how fast it falls with `eta`."""
    if d.linear[k]:
        return (y - d.work[j, _ETA]) * sharpness, splat(sharpness)
    mean = d.work[j, _UP] / (d.work[j, _UP] + d.work[j, _DOWN])
    return (y - mean) * sharpness, (mean - mean * mean) * sharpness


@inline
def _gaussian(d: Any, k: int, j: int, y: Lanes, constants: Any) -> Cell:
    sharpness, normaliser = constants
    z, rate = _residual(d, k, j, y, sharpness)
    return normaliser - 0.5 * z * z, z * rate, rate * rate, z * z - 1.0, splat(0.0)


@inline
def _squares(d: Any, k: int, j: int, y: Lanes, constants: Any) -> Cell:
    """What remains of `_gaussian` when all that can be done once a series is left until then."""
    residual, rate = _residual(d, k, j, y, 1.0)
    return splat(0.0), residual * rate, rate * rate, residual * residual, splat(1.0)


@inline
def _student_t(d: Any, k: int, j: int, y: Lanes, constants: Any) -> Cell:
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
    side = _filled(y, where_less(d.limits[k, 0], y, where_less(y, d.limits[k, 1], 0.0, -1.0), 1.0))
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
def _censored_gaussian(d: Any, k: int, j: int, y: Lanes, constants: Any) -> Cell:
    return _censor(d, k, j, y, _gaussian(d, k, j, y, constants), _normal_tail)


@inline
def _censored_student_t(d: Any, k: int, j: int, y: Lanes, constants: Any) -> Cell:
    return _censor(d, k, j, y, _student_t(d, k, j, y, constants), _student_tail)


@inline
def _log_gamma_ratio(top: float, bottom: float) -> tuple[float, float]:
    """`lgamma(top) - lgamma(bottom)`, and the same of the digamma function."""
    if top > _LARGEST:
        return -math.inf, 0.0
    both = with_lane(splat(bottom), 0, top)
    stirling, product, digamma = log_gamma_parts(both, log(both + SHIFT))
    log_gamma = stirling - log(product)
    return lane(log_gamma, 0) - lane(log_gamma, 1), lane(digamma, 0) - lane(digamma, 1)


@inline
def _gamma_terms(d: Any, block: int, k: int, precision: float, steps: float) -> None:
    """Fill `gamma` with the four log-gamma terms of each cell of a beta-binomial."""
    work, gamma = d.work, d.gamma
    start, length = d.rows[block, k, 0], d.rows[block, k, 1]
    for j in range(length):
        y, unit = d.y[start + j], precision / (work[j, _UP] + work[j, _DOWN])
        alpha, beta = unit * work[j, _UP], unit * work[j, _DOWN]
        gamma[4 * j, 0], gamma[4 * j + 1, 0] = alpha + y, alpha
        gamma[4 * j + 2, 0], gamma[4 * j + 3, 0] = beta + (steps - y), beta
    for i in range(4 * length):
        gamma[i, 1] = log(gamma[i, 0] + SHIFT)
    for i in range(4 * length):
        gamma[i, 1], gamma[i, 2], gamma[i, 3] = log_gamma_parts(gamma[i, 0], gamma[i, 1])


@inline
def _score(d: Any, k: int, j: int, y: Lanes, constants: Any) -> Cell:
    precision, steps, normaliser, normaliser_slope = constants
    g, i = d.gamma, 4 * j
    mean, rest = g[i + 1, 0] * (1 / precision), g[i + 3, 0] * (1 / precision)
    density = normaliser + (g[i, 1] - g[i + 1, 1]) + (g[i + 2, 1] - g[i + 3, 1])
    density += log(g[i + 1, 2] * g[i + 3, 2] / (g[i, 2] * g[i + 2, 2]))
    up, down, variance = g[i, 3] - g[i + 1, 3], g[i + 2, 3] - g[i + 3, 3], mean * rest
    information = variance * (steps * (precision + 1) / (precision + steps))
    slope = normaliser_slope + mean * up + rest * down
    return density, precision * variance * (up - down), information, slope, splat(0.0)


@inline
def _ordinal(d: Any, k: int, j: int, y: Lanes, constants: Any) -> Cell:
    """The chance that a logistic variable around `eta` lies between two cut points."""
    eta, cuts, partial = d.work[j, _ETA], d.value.cutpoints, d.partial.cutpoints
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
    return log(above * below * (1.0 - overlap)), below - above, information, zero, zero


@inline
def _bernoulli(d: Any, k: int, j: int, y: Lanes, constants: Any) -> Cell:
    up, down = d.work[j, _UP], d.work[j, _DOWN]
    unit, zero = 1.0 / (up + down), splat(0.0)
    mean, rest = up * unit, down * unit
    return log(where_less(y, 0.5, rest, mean)), y - mean, mean * rest, zero, zero


# A feature's log normaliser and its slope are the same in every block, so the first keeps them.


@inline
def _normal_constants(d: Any, block: int, k: int) -> tuple[float, float]:
    sharpness = 1 / d.value.noise_std[k]
    if block == 0:
        d.normaliser[k, 0] = math.log(sharpness) - _HALF_LOG_2PI
    return sharpness, d.normaliser[k, 0]


@inline
def _student_series(cell: Any, d: Any, block: int, k: int) -> float:
    sharpness, dof, kept = 1 / d.value.noise_std[k], d.value.dof[k], d.normaliser
    if block == 0:
        ratio, slope = _log_gamma_ratio((dof + 1) / 2, dof / 2)
        kept[k, 0] = ratio + math.log(sharpness / math.sqrt(dof * math.pi))
        kept[k, 1] = 0.5 * (slope - 1 / dof)
    _logits(d, block, k)
    constants = sharpness, kept[k, 0], dof, kept[k, 1]
    log_sigma_pull, dof_pull = _series(cell, d, block, k, constants, 1.0)
    d.partial.noise_std[k] += log_sigma_pull * sharpness
    d.partial.dof[k] += dof_pull
    return 0.0


@routine(SERIES)
def gaussian(d: Any, block: int, k: int) -> float:
    sharpness, normaliser = _normal_constants(d, block, k)
    _logits(d, block, k)
    squares, count = _series(_squares, d, block, k, 0.0, sharpness * sharpness)
    squares *= sharpness * sharpness
    d.term[0] += _fold(d, block, normaliser * count - 0.5 * squares)
    d.partial.noise_std[k] += (squares - count) * sharpness
    return 0.0


@routine(SERIES)
def censored_gaussian(d: Any, block: int, k: int) -> float:
    constants = _normal_constants(d, block, k)
    _logits(d, block, k)
    log_sigma_pull, _ = _series(_censored_gaussian, d, block, k, constants, 1.0)
    d.partial.noise_std[k] += log_sigma_pull * constants[0]
    return 0.0


@routine(SERIES)
def student_t(d: Any, block: int, k: int) -> float:
    return _student_series(_student_t, d, block, k)


@routine(SERIES)
def censored_student_t(d: Any, block: int, k: int) -> float:
    return _student_series(_censored_student_t, d, block, k)


@routine(SERIES)
def score(d: Any, block: int, k: int) -> float:
    precision, steps = d.value.precision[k], 1.0 * d.steps[k]
    _logits(d, block, k)
    _gamma_terms(d, block, k, precision, steps)
    if block == 0:
        d.normaliser[k, 0], d.normaliser[k, 1] = _log_gamma_ratio(precision, precision + steps)
    constants = (precision, steps, d.normaliser[k, 0], d.normaliser[k, 1])
    d.partial.precision[k] += _series(_score, d, block, k, constants, 1.0)[0]
    return 0.0


@routine(SERIES)
def ordinal(d: Any, block: int, k: int) -> float:
    _logits(d, block, k)
    _series(_ordinal, d, block, k, 0.0, 1.0)
    return 0.0


@routine(SERIES)
def bernoulli(d: Any, block: int, k: int) -> float:
    _logits(d, block, k)
    _series(_bernoulli, d, block, k, 0.0, 1.0)
    return 0.0


# By family and censoring.
ROUTINES = {
    ("gaussian", False): gaussian,
    ("gaussian", True): censored_gaussian,
    ("student_t", False): student_t,
    ("student_t", True): censored_student_t,
    ("score", False): score,
    ("ordinal", False): ordinal,
    ("bernoulli", False): bernoulli,
}
