"""The beta-binomial cell.

With shapes `alpha` and `beta`, its density has a rising factorial of `y` terms from `alpha`, and
one of `steps - y` terms from `beta`. Short scales multiply them out, and long ones use log-gammas.
Either way gives the logarithm of their product, and its slopes in the two shapes.
"""

import math
from typing import Any

from pmprog.inference.kernel.cells import DOWN, ETA, UP, Cell, beyond
from pmprog.native.compiling import inline
from pmprog.native.lanes import Lanes, lane, splat, where_less, with_lane
from pmprog.native.special import SHIFT, log, log_gamma_parts

# Past this precision or dof, log-gamma terms cancel to rounding noise that can pass for a high
# density. The default priors put it ten standard deviations out, and the density is cut off there.
_LARGEST = 1e8
SHORT = 36  # steps; a product of more terms could overflow below that precision


@inline
def log_gamma_ratio(top: float, bottom: float) -> tuple[float, float]:
    """`lgamma(top) - lgamma(bottom)`, and the same of the digamma function."""
    if top > _LARGEST:
        return -math.inf, 0.0
    both = with_lane(splat(bottom), 0, top)
    stirling, product, digamma = log_gamma_parts(both, log(both + SHIFT))
    log_gamma = stirling - log(product)
    return lane(log_gamma, 0) - lane(log_gamma, 1), lane(digamma, 0) - lane(digamma, 1)


@inline
def _shapes(d: Any, j: int, precision: float) -> tuple[Lanes, Lanes]:
    unit = precision / (d.work[j, UP] + d.work[j, DOWN])
    return unit * d.work[j, UP], unit * d.work[j, DOWN]


@inline
def gamma_terms(d: Any, block: int, k: int, precision: float, steps: float) -> None:
    """Fill `gamma` with the four log-gamma terms of each cell."""
    gamma, start, length = d.gamma, d.rows[block, k, 0], d.rows[block, k, 1]
    for j in range(length):
        y, (alpha, beta) = d.y[start + j], _shapes(d, j, precision)
        gamma[4 * j, 0], gamma[4 * j + 1, 0] = alpha + y, alpha
        gamma[4 * j + 2, 0], gamma[4 * j + 3, 0] = beta + (steps - y), beta
    for i in range(4 * length):
        gamma[i, 1] = log(gamma[i, 0] + SHIFT)
    for i in range(4 * length):
        gamma[i, 1], gamma[i, 2], gamma[i, 3] = log_gamma_parts(gamma[i, 0], gamma[i, 1])


@inline
def _cell(d: Any, j: int, alpha: Lanes, beta: Lanes, rising: Any, constants: Any) -> Cell:
    (log_product, up, down), (precision, steps, normaliser, normaliser_slope) = rising, constants
    mean, rest = alpha * (1 / precision), beta * (1 / precision)
    information = mean * rest * (steps * (precision + 1) / (precision + steps))
    score, slope = alpha * rest * (up - down), normaliser_slope + mean * up + rest * down
    density = normaliser + log_product + score * beyond(d.work[j, ETA])
    return density, score, information, slope, splat(0.0)


@inline
def long_scale(d: Any, k: int, j: int, y: Lanes, constants: Any) -> Cell:
    """`gamma_terms` must have run."""
    g, i = d.gamma, 4 * j
    log_product = (g[i, 1] - g[i + 1, 1]) + (g[i + 2, 1] - g[i + 3, 1])
    log_product += log(g[i + 1, 2] * g[i + 3, 2] / (g[i, 2] * g[i + 2, 2]))
    rising = log_product, g[i, 3] - g[i + 1, 3], g[i + 2, 3] - g[i + 3, 3]
    return _cell(d, j, g[i + 1, 0], g[i + 3, 0], rising, constants)


@inline
def short_scale(d: Any, k: int, j: int, y: Lanes, constants: Any) -> Cell:
    alpha, beta = _shapes(d, j, constants[0])
    product, past = splat(1.0), -y
    up = down = splat(0.0)
    for _ in range(d.steps[k]):
        term = where_less(past, 0.0, alpha + (past + y), beta + past)
        own = where_less(past, 0.0, product, 0.0)
        up, down = up * term + own, down * term + (product - own)
        product, past = product * term, past + 1.0
    unit = 1.0 / product
    return _cell(d, j, alpha, beta, (log(product), up * unit, down * unit), constants)
