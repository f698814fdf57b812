"""The log likelihood of one feature in one block of subjects: a routine for each family.

A family is a `cell` function. From the logit `eta`, the value `y` and the family's constants it
returns the log density, its slope in `eta` (the score), the information about `eta`, and the
slopes in up to two parameters. `_series` is the loop that all families share.
"""

import math
from typing import Any

from pmprog.inference.kernel.memory import SERIES, SITES
from pmprog.native.compiling import call, inline, routine
from pmprog.native.lanes import WIDTH, Lanes, lane, splat, where_less, with_lane
from pmprog.native.special import exp, log, log_gamma_parts, sigmoid, total

type Cell = tuple[Lanes, Lanes, Lanes, Lanes, Lanes]

_HALF_LOG_2PI = 0.5 * math.log(2 * math.pi)
_FAR = 700.0  # a cut point that no logit reaches


@inline
def _fold(d: Any, block: int, sums: Lanes) -> Lanes:
    """Sums by subject. A long record is spread over the lanes and belongs to the first."""
    return with_lane(splat(0.0), 0, total(sums)) if d.spread[block] else sums


@inline
def _series(cell: Any, d: Any, block: int, k: int, constants: Any) -> tuple[Lanes, Lanes]:
    """Add to `term` and replace `line` with its gradient. Returns the parameters' gradients."""
    intercept, slope, count, time, y = d.line[0], d.line[1], d.count[block, k], d.time, d.y
    if d.spread[block]:
        intercept, slope = splat(lane(intercept, 0)), splat(lane(slope, 0))
    value = level = trend = first = second = weight = timed = logits = filled = splat(0.0)
    for row in range(d.rows[block, k, 0], d.rows[block, k, 1]):
        t, mask = time[row], where_less(filled, count, 1.0, 0.0)
        filled += 1.0
        eta = intercept + slope * t
        density, score, information, one, two = cell(d, k, eta, y[row], mask, constants)
        score *= mask
        value += mask * density
        level += score
        trend += score * t
        first += mask * one
        second += mask * two
        if d.mode == SITES:
            weight += mask * information
            timed += mask * information * t
            logits += mask * information * eta
    d.term[0] += _fold(d, block, value)
    d.line[0], d.line[1] = _fold(d, block, level), _fold(d, block, trend)
    if d.mode == SITES:
        sums = d.site_sums
        sums[block, k, 0], sums[block, k, 1] = _fold(d, block, weight), _fold(d, block, timed)
        sums[block, k, 2], sums[block, k, 3] = _fold(d, block, logits), d.line[0]
    return first, second


@inline
def _residual(d: Any, k: int, eta: Lanes, y: Lanes, sharpness: float) -> tuple[Lanes, Lanes]:
    """The standardised residual, and how fast it falls with `eta`."""
    if d.linear[k]:
        return (y - eta) * sharpness, splat(sharpness)
    mean = sigmoid(eta)
    scaled = mean * sharpness
    return y * sharpness - scaled, scaled - scaled * mean


@inline
def _gaussian(d: Any, k: int, eta: Lanes, y: Lanes, mask: Lanes, constants: Any) -> Cell:
    sharpness, normaliser = constants
    z, rate = _residual(d, k, eta, y, sharpness)
    return normaliser - 0.5 * z * z, z * rate, rate * rate, z * z - 1.0, splat(0.0)


@inline
def _student_t(d: Any, k: int, eta: Lanes, y: Lanes, mask: Lanes, constants: Any) -> Cell:
    sharpness, normaliser, dof, normaliser_slope = constants
    z, rate = _residual(d, k, eta, y, sharpness)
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
def _log_cdf(d: Any, z: float, dof: float) -> float:
    """By scipy's compiled functions. `dof` is 0 for the normal."""
    return math.log(call(d.stdtr, (dof, z, 0))) if dof else call(d.log_ndtr, (z, 0))


@inline
def _censor(d: Any, k: int, eta: Lanes, y: Lanes, mask: Lanes, cell: Cell, dof: float) -> Cell:
    """Replace the density by the probability of the tail, where a value is at a limit."""
    sigma = d.value.noise_std[k]
    side = where_less(d.limits[k, 0], y, where_less(y, d.limits[k, 1], 0.0, -1.0), 1.0) * mask
    if total(side * side) == 0:
        return cell
    density, score, information, one, two = cell
    z, rate = _residual(d, k, eta, y, 1 / sigma)
    for i in range(WIDTH):
        sign = lane(side, i)
        if sign:
            edge = sign * lane(z, i)
            tail = _log_cdf(d, edge, dof)
            ratio = math.exp(lane(density, i) - tail) * sigma
            density = with_lane(density, i, tail)
            score = with_lane(score, i, -sign * ratio * lane(rate, i))
            share = min(max(ratio * (ratio + edge), 0.0), 1.0)
            information = with_lane(information, i, share * lane(information, i))
            one = with_lane(one, i, -ratio * edge)
            if dof:  # there is no closed form
                two = with_lane(two, i, (_log_cdf(d, edge, dof * (1 + 1e-7)) - tail) / (dof * 1e-7))
    return density, score, information, one, two


@inline
def _censored_gaussian(d: Any, k: int, eta: Lanes, y: Lanes, mask: Lanes, constants: Any) -> Cell:
    return _censor(d, k, eta, y, mask, _gaussian(d, k, eta, y, mask, constants), 0.0)


@inline
def _censored_student_t(d: Any, k: int, eta: Lanes, y: Lanes, mask: Lanes, constants: Any) -> Cell:
    return _censor(d, k, eta, y, mask, _student_t(d, k, eta, y, mask, constants), constants[2])


@inline
def _log_gamma_ratio(top: float, bottom: float) -> tuple[float, float]:
    """`lgamma(top) - lgamma(bottom)`, and the same of the digamma function."""
    stirling, product, digamma = log_gamma_parts(with_lane(splat(bottom), 0, top))
    log_gamma = stirling - log(product)
    return lane(log_gamma, 0) - lane(log_gamma, 1), lane(digamma, 0) - lane(digamma, 1)


@inline
def _score(d: Any, k: int, eta: Lanes, y: Lanes, mask: Lanes, constants: Any) -> Cell:
    precision, steps, normaliser, normaliser_slope = constants
    odds = exp(-eta)
    mean = 1.0 / (1.0 + odds)
    rest = mean * odds
    alpha, beta = precision * mean, precision * rest
    s1, p1, d1 = log_gamma_parts(alpha + y)
    s2, p2, d2 = log_gamma_parts(alpha)
    s3, p3, d3 = log_gamma_parts(beta + (steps - y))
    s4, p4, d4 = log_gamma_parts(beta)
    density = normaliser + (s1 - s2) + (s3 - s4) + log(p2 * p4 / (p1 * p3))
    up, down, variance = d1 - d2, d3 - d4, mean * rest
    information = variance * (steps * (precision + 1) / (precision + steps))
    slope = normaliser_slope + mean * up + rest * down
    return density, precision * variance * (up - down), information, slope, splat(0.0)


@inline
def _ordinal(d: Any, k: int, eta: Lanes, y: Lanes, mask: Lanes, constants: Any) -> Cell:
    """The chance that a logistic variable around `eta` lies between two cut points."""
    cuts, partial = d.value.cutpoints, d.partial.cutpoints
    low, high = splat(-_FAR), splat(_FAR)
    for i in range(d.steps[k]):
        low = where_less(i, y, cuts[k, i], low)
        high = where_less(i, y, high, where_less(high, _FAR, high, cuts[k, i]))
    above, below, overlap = sigmoid(eta - low), sigmoid(high - eta), exp(low - high)
    squeeze = overlap / (1.0 - overlap)
    low_pull, high_pull = (above - 1.0 - squeeze) * mask, (1.0 - below + squeeze) * mask
    for i in range(d.steps[k]):
        upper = where_less(y, i, 0.0, where_less(i, y, 0.0, high_pull))
        partial[k, i] += where_less(i, y, where_less(i + 1, y, 0.0, low_pull), upper)
    information = above * (1.0 - above) + below * (1.0 - below)
    zero = splat(0.0)
    return log(above * below * (1.0 - overlap)), below - above, information, zero, zero


@inline
def _normal_series(cell: Any, d: Any, block: int, k: int) -> float:
    sigma = d.value.noise_std[k]
    log_sigma_pull, _ = _series(cell, d, block, k, (1 / sigma, -math.log(sigma) - _HALF_LOG_2PI))
    d.partial.noise_std[k] += log_sigma_pull * (1 / sigma)
    return 0.0


@inline
def _student_series(cell: Any, d: Any, block: int, k: int) -> float:
    sigma, dof = d.value.noise_std[k], d.value.dof[k]
    ratio, slope = _log_gamma_ratio((dof + 1) / 2, dof / 2)
    normaliser = ratio - 0.5 * math.log(dof * math.pi * sigma * sigma)
    constants = (1 / sigma, normaliser, dof, 0.5 * (slope - 1 / dof))
    log_sigma_pull, dof_pull = _series(cell, d, block, k, constants)
    d.partial.noise_std[k] += log_sigma_pull * (1 / sigma)
    d.partial.dof[k] += dof_pull
    return 0.0


@routine(SERIES)
def gaussian(d: Any, block: int, k: int) -> float:
    return _normal_series(_gaussian, d, block, k)


@routine(SERIES)
def censored_gaussian(d: Any, block: int, k: int) -> float:
    return _normal_series(_censored_gaussian, d, block, k)


@routine(SERIES)
def student_t(d: Any, block: int, k: int) -> float:
    return _student_series(_student_t, d, block, k)


@routine(SERIES)
def censored_student_t(d: Any, block: int, k: int) -> float:
    return _student_series(_censored_student_t, d, block, k)


@routine(SERIES)
def score(d: Any, block: int, k: int) -> float:
    precision, steps = d.value.precision[k], 1.0 * d.steps[k]
    constants = (precision, steps, *_log_gamma_ratio(precision, precision + steps))
    d.partial.precision[k] += _series(_score, d, block, k, constants)[0]
    return 0.0


@routine(SERIES)
def ordinal(d: Any, block: int, k: int) -> float:
    _series(_ordinal, d, block, k, 0.0)
    return 0.0


# By family and censoring. A Bernoulli feature is an ordinal one with a single cut point at zero.
ROUTINES = {
    ("gaussian", False): gaussian,
    ("gaussian", True): censored_gaussian,
    ("student_t", False): student_t,
    ("student_t", True): censored_student_t,
    ("score", False): score,
    ("ordinal", False): ordinal,
    ("bernoulli", False): ordinal,
}
