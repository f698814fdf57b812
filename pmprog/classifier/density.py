"""The compiled log posterior and its gradient, in one pass over the rows.

Its argument is `u`, with coefficients `mode + root @ u`. Rows of the first class are negated, so
that every row contributes `log sigmoid(row @ coefficients)`.
"""

# numba supplies an intrinsic's first argument, which mypy takes to be missing.

import math
from typing import Any

import numpy as np

from pmprog.classifier.laplace import Laplace
from pmprog.inference.nuts import Density, density_signature
from pmprog.native.arrays import floats, lanes
from pmprog.native.bundle import INTEGER, Bundle, BundleType
from pmprog.native.compiling import inline, routine
from pmprog.native.lanes import WIDTH, Lanes, splat, total, where_less
from pmprog.native.special import exp, log

_TILE = 4 * WIDTH  # rows in flight: four independent sums keep the processor's multipliers busy
_TILES_PER_LOG = 128  # each multiplies a product by at most 2^4, so it stays below 2^512
_DATA = BundleType(
    tiles=lanes(3),
    padding=INTEGER,
    precision=floats(),
    mode=floats(),
    root=floats(2),
    coefficients=floats(),
    slopes=lanes(),
)


@inline
def _terms(z: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """`(a, b, slope)`, where `log sigmoid(z) = a - log(b)` and `b` lies between 1 and 2."""
    negative_part = where_less(z, 0.0, z, 0.0)
    small = exp(2.0 * negative_part - z)
    b = 1.0 + small
    return negative_part, b, where_less(z, 0.0, 1.0, small) / b


@inline
def _log_likelihood(data: Any) -> float:
    """It adds each coefficient's derivative to `slopes`."""
    tiles, coefficients, slopes = data.tiles, data.coefficients, data.slopes
    value, product = splat(0.0), splat(1.0)
    for t in range(len(tiles)):
        z0 = z1 = z2 = z3 = splat(0.0)
        for j in range(len(coefficients)):
            z0 += coefficients[j] * tiles[t, j, 0]
            z1 += coefficients[j] * tiles[t, j, 1]
            z2 += coefficients[j] * tiles[t, j, 2]
            z3 += coefficients[j] * tiles[t, j, 3]
        a0, b0, s0 = _terms(z0)
        a1, b1, s1 = _terms(z1)
        a2, b2, s2 = _terms(z2)
        a3, b3, s3 = _terms(z3)
        for j in range(len(coefficients)):
            half = slopes[j] + s0 * tiles[t, j, 0] + s1 * tiles[t, j, 1]
            slopes[j] = half + s2 * tiles[t, j, 2] + s3 * tiles[t, j, 3]
        value += (a0 + a1) + (a2 + a3)
        product *= (b0 * b1) * (b2 * b3)
        if t % _TILES_PER_LOG == 0:
            value, product = value - log(product), splat(1.0)
    return total(value - log(product)) + data.padding * math.log(2.0)


@routine(density_signature(_DATA))
def _log_posterior(n: int, u: Any, gradient: Any, value: Any, data: Any) -> int:
    coefficients, root = data.coefficients, data.root
    size = len(coefficients)
    for j in range(size):
        coefficient = data.mode[j]
        for k in range(size):
            coefficient += root[j, k] * u[k]
        coefficients[j], data.slopes[j], gradient[j] = coefficient, splat(0.0), 0.0
    value[0] = _log_likelihood(data)
    for j in range(size):
        pull = data.precision[j] * coefficients[j]
        value[0] -= 0.5 * pull * coefficients[j]
        slope = total(data.slopes[j]) - pull
        for k in range(size):
            gradient[k] += slope * root[j, k]
    return 0 if math.isfinite(value[0]) else 1


def _aligned_zeros(*shape: int) -> np.ndarray:
    """Zeros on cache lines of their own: no load straddles two, and no two chains share one."""
    size = math.prod(shape)
    spare = np.zeros(size + 3 * WIDTH)
    start = WIDTH + -spare.ctypes.data // 8 % WIDTH
    return spare[start : start + size].reshape(shape)


def densities(
    design: np.ndarray, y: np.ndarray, prior_sd: np.ndarray, laplace: Laplace, chains: int
) -> list[Density]:
    """One density for each chain, up to the priors' constant. They share one copy of the rows."""
    size, padding = design.shape[1], -len(y) % _TILE
    signed = np.pad(design * (2.0 * y - 1)[:, None], ((0, padding), (0, 0)))
    tiles = _aligned_zeros(len(signed) // _TILE, size, _TILE // WIDTH, WIDTH)
    tiles[:] = signed.reshape(len(tiles), -1, WIDTH, size).transpose(0, 3, 1, 2)
    shared = {"tiles": tiles, "padding": padding, "precision": prior_sd**-2.0, **laplace._asdict()}
    scratch = [
        {"coefficients": _aligned_zeros(size), "slopes": _aligned_zeros(size, WIDTH)}
        for _ in range(chains)
    ]
    return [Density(_log_posterior, Bundle(_DATA, **shared, **own)) for own in scratch]
