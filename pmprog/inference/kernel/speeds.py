"""The coordinates of a subject's log speeds: `xi`, and each feature's own `zeta`.

Each has a Gaussian site on an absolute log speed, and a skew. Row 0 of `speed_site` and `skew`
belongs to `xi`, and row `1 + k` to feature k.
"""

from typing import Any

from pmprog.inference.kernel.memory import BLOCK, INVERT, PACE, PACE_PULL
from pmprog.native.compiling import inline, routine
from pmprog.native.lanes import Lanes, sqrt
from pmprog.native.special import HALF_LOG_2PI, exp, log

# Columns of `speeds`. The stretch is the slope of the log speed in its coordinate, and the bend is
# the slope of the stretch's logarithm.
VALUE, CENTRE, VARIANCE, STRETCH, BEND = COLUMNS = range(5)


@inline
def place(d: Any, block: int, j: int, z: Lanes, rest: Any, prior: Any, expected: Any) -> Lanes:
    """Fill row `j` of `speeds`, and return what `d.mode` asks for: the log speed or its `z`.

    The site is on the log speed plus `rest`. `prior` and `expected` are a precision and a mean.
    """
    site, row = d.speed_site[block, j, 0], d.speeds
    variance = row[j, VARIANCE] = 1.0 / (site + prior)
    centre = (d.speed_site[block, j, 1] - site * rest + prior * expected) * variance
    row[j, CENTRE], sd = centre, sqrt(variance)
    a, b, c = d.skew[block, j, 0], 1.0 + d.skew[block, j, 1], d.skew[block, j, 2]
    if d.mode == INVERT:  # `z` holds the log speed
        row[j, VALUE], v = z, (z - centre) / sd - a
        return d.skew[block, j, 3] + (b * v - c * sqrt(v * v + b * b - c * c)) / (b * b - c * c)
    u = z - d.skew[block, j, 3]
    root = sqrt(1.0 + u * u)
    slope = b + c * u / root
    row[j, STRETCH], row[j, BEND] = sd * slope, c / (root * root * root * slope)
    value = row[j, VALUE] = centre + sd * (a + b * u + c * root)
    return value


@inline
def unplace(d: Any, block: int, j: int, pull: Lanes, expected: Any) -> tuple[Lanes, Lanes, Lanes]:
    """From the pull on a log speed, those on its `z`, on `rest` and on `prior`."""
    row, variance = d.speeds, d.speeds[j, VARIANCE]
    gap = expected - 0.5 * (row[j, CENTRE] + row[j, VALUE])
    return (
        pull * row[j, STRETCH] + row[j, BEND],
        -pull * variance * d.speed_site[block, j, 0],
        variance * (pull * gap - 0.5 * d.live[block]),
    )


@routine(BLOCK)
def own_speeds(d: Any, block: int) -> float:
    """Multiply each pace by `exp(zeta)`, and add the prior and Jacobian of `zeta` to `term`."""
    base, staged, first = d.base, d.staged, len(d.trait)
    for k in range(len(base)):
        sharpness, rest = 1 / d.value.zeta_std[k], log(base[k, PACE])
        staged[first + k] = place(d, block, 1 + k, staged[first + k], rest, sharpness**2, 0.0)
        zeta = d.speeds[1 + k, VALUE]
        base[k, PACE] *= exp(zeta)
        volume, standard = d.speeds[1 + k, STRETCH] * sharpness, zeta * sharpness
        d.term[0] += log(volume) - 0.5 * standard * standard - HALF_LOG_2PI
    return 0.0


@routine(BLOCK)
def own_speeds_back(d: Any, block: int) -> float:
    """Leaves in `base` the pull on each log pace as it was before `own_speeds`."""
    base, live, first = d.base, d.live[block], len(d.trait)
    for k in range(len(base)):
        sharpness, zeta = 1 / d.value.zeta_std[k], d.speeds[1 + k, VALUE]
        prior = sharpness * sharpness
        pull = base[k, PACE_PULL] - prior * zeta * live
        d.staged[first + k], rest_pull, prior_pull = unplace(d, block, 1 + k, pull, 0.0)
        base[k, PACE_PULL] += rest_pull
        spread_pull = prior * (zeta * zeta * live - 2 * prior_pull) - live
        d.partial.zeta_std[k] += spread_pull * sharpness
    return 0.0
