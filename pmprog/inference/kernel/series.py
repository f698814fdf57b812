"""The log likelihood of one feature in one block of subjects: a routine for each family.

Most are the loop `_series` around one function of `cells` or `scores`.
"""

import math
from typing import Any

from pmprog.inference.kernel import cells, scores
from pmprog.inference.kernel.memory import SERIES, SITES
from pmprog.native.arrays import prefetch
from pmprog.native.compiling import inline, routine
from pmprog.native.lanes import Lanes, lane, splat, total, with_lane
from pmprog.native.special import HALF_LOG_2PI, odds

_AHEAD = 64  # rows; the cells of a large cohort do not stay in the cache


@inline
def _fold(d: Any, block: int, sums: Lanes) -> Lanes:
    """Sums by subject. A long record is spread over the lanes and belongs to the first."""
    return with_lane(splat(0.0), 0, total(sums)) if d.spread[block] else sums


@inline
def _logits(d: Any, block: int, k: int) -> None:
    """Fill `work` with each cell's logit and its odds.

    Several short loops run faster than one long one, as the processor can overlap their turns.
    """
    intercept, slope, time, work = d.line[0], d.line[1], d.time, d.work
    if d.spread[block]:
        intercept, slope = splat(lane(intercept, 0)), splat(lane(slope, 0))
    start, length = d.rows[block, k, 0], d.rows[block, k, 1]
    for j in range(length):
        prefetch(time, start + j + _AHEAD)
        eta = work[j, cells.ETA] = intercept + slope * time[start + j]
        work[j, cells.UP], work[j, cells.DOWN] = odds(eta)


@inline
def _series(cell: Any, d: Any, block: int, k: int, constants: Any) -> tuple[Lanes, Lanes]:
    """Add to `term` and replace `line` with its gradient. Returns the parameters' gradients."""
    start, length = d.rows[block, k, 0], d.rows[block, k, 1]
    value = level = trend = first = second = splat(0.0)
    for j in range(length):
        t, y = d.time[start + j], d.y[start + j]
        density, score, information, one, two = cell(d, k, j, y, constants)
        score = cells.filled(y, score)
        value += cells.filled(y, density)
        level += score
        trend += score * t
        first += cells.filled(y, one)
        second += cells.filled(y, two)
        if d.mode == SITES:
            sums, weight = d.site_sums, cells.filled(y, information)
            sums[block, k, 0] += weight
            sums[block, k, 1] += weight * t
            sums[block, k, 2] += weight * d.work[j, cells.ETA]
            sums[block, k, 3] += score
    d.term[0] += _fold(d, block, value)
    d.line[0], d.line[1] = _fold(d, block, level), _fold(d, block, trend)
    return first, second


@inline
def _squares(d: Any, block: int, k: int, linear: bool) -> tuple[Lanes, Lanes, Lanes]:
    """By subject, the sum of squared residuals, and its slopes in `line` over minus two."""
    start, squares = d.rows[block, k, 0], splat(0.0)
    level = trend = squares
    for j in range(d.rows[block, k, 1]):
        y, (mean, rate) = d.y[start + j], cells.curve(d, j, linear)
        prefetch(d.y, start + j + _AHEAD)
        residual = cells.filled(y, y - mean)
        squares += residual * residual
        level += residual * rate
        trend += residual * rate * d.time[start + j]
    return _fold(d, block, squares), _fold(d, block, level), _fold(d, block, trend)


# A feature's log normaliser and its slope are the same in every block, so the first keeps them.


@inline
def _normal_constants(d: Any, block: int, k: int) -> tuple[float, float]:
    if block == 0:
        d.normaliser[k, 0] = 1 / d.value.noise_std[k]
        d.normaliser[k, 1] = math.log(d.normaliser[k, 0]) - HALF_LOG_2PI
    return d.normaliser[k, 0], d.normaliser[k, 1]


@inline
def _student_series(cell: Any, d: Any, block: int, k: int) -> float:
    sharpness, dof, kept = 1 / d.value.noise_std[k], d.value.dof[k], d.normaliser
    if block == 0:
        ratio, slope = scores.log_gamma_ratio((dof + 1) / 2, dof / 2)
        kept[k, 0] = ratio + math.log(sharpness / math.sqrt(dof * math.pi))
        kept[k, 1] = 0.5 * (slope - 1 / dof)
    _logits(d, block, k)
    constants = sharpness, kept[k, 0], dof, kept[k, 1]
    log_sigma_pull, dof_pull = _series(cell, d, block, k, constants)
    d.partial.noise_std[k] += log_sigma_pull * sharpness
    d.partial.dof[k] += dof_pull
    return 0.0


@routine(SERIES)
def gaussian(d: Any, block: int, k: int) -> float:
    """Only the sites need each cell's density. The rest follows from the sum of squares."""
    sharpness, normaliser = constants = _normal_constants(d, block, k)
    _logits(d, block, k)
    if d.mode == SITES:
        _series(cells.gaussian, d, block, k, constants)
        return 0.0
    squares, level, trend = (
        _squares(d, block, k, True) if d.linear[k] else _squares(d, block, k, False)
    )
    precision, count = sharpness * sharpness, d.counts[block, k]
    d.term[0] += normaliser * count - 0.5 * precision * squares
    d.line[0], d.line[1] = level * precision, trend * precision
    d.partial.noise_std[k] += (precision * squares - count) * sharpness
    return 0.0


@routine(SERIES)
def censored_gaussian(d: Any, block: int, k: int) -> float:
    constants = _normal_constants(d, block, k)
    _logits(d, block, k)
    log_sigma_pull, _ = _series(cells.censored_gaussian, d, block, k, constants)
    d.partial.noise_std[k] += log_sigma_pull * constants[0]
    return 0.0


@routine(SERIES)
def student_t(d: Any, block: int, k: int) -> float:
    return _student_series(cells.student_t, d, block, k)


@routine(SERIES)
def censored_student_t(d: Any, block: int, k: int) -> float:
    return _student_series(cells.censored_student_t, d, block, k)


@routine(SERIES)
def score(d: Any, block: int, k: int) -> float:
    precision, steps, kept = d.value.precision[k], 1.0 * d.steps[k], d.normaliser
    if block == 0:
        kept[k, 0], kept[k, 1] = scores.log_gamma_ratio(precision, precision + steps)
    _logits(d, block, k)
    constants = precision, steps, kept[k, 0], kept[k, 1]
    if steps <= scores.SHORT:
        pull, _ = _series(scores.short_scale, d, block, k, constants)
    else:
        scores.gamma_terms(d, block, k, precision, steps)
        pull, _ = _series(scores.long_scale, d, block, k, constants)
    d.partial.precision[k] += pull
    return 0.0


@routine(SERIES)
def ordinal(d: Any, block: int, k: int) -> float:
    _logits(d, block, k)
    _series(cells.ordinal, d, block, k, 0.0)
    return 0.0


@routine(SERIES)
def bernoulli(d: Any, block: int, k: int) -> float:
    _logits(d, block, k)
    _series(cells.bernoulli, d, block, k, 0.0)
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
