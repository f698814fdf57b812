"""The compiled log posterior and its gradient, in one pass over the rows.

Its argument is `u`, with coefficients `mode + root @ u`. Rows of the first class are negated, so
that every row contributes `log sigmoid(row @ coefficients)`.
"""

import math
from typing import Any

import numpy as np

from pmprog.classifier.laplace import Laplace
from pmprog.inference.nuts import DENSITY_ARGUMENTS, Density
from pmprog.native.code import (
    FLOAT,
    INTEGER,
    LANES,
    WIDTH,
    Array,
    Value,
    Variable,
    convert,
    intrinsic,
    lane_sum,
    loop,
    when,
    where,
)
from pmprog.native.routines import routine
from pmprog.native.special import exp, log
from pmprog.native.structs import Fields, Struct, aligned_zeros

_PARTS = 4  # of a tile of rows: four independent sums keep the processor's multipliers busy
_TILE = _PARTS * WIDTH
_TILES_PER_LOG = 128  # each multiplies a product by at most 2^4, so it stays below 2^512
_DATA = Fields(
    tiles=(LANES, 3),
    padding=INTEGER,
    precision=(FLOAT, 1),
    mode=(FLOAT, 1),
    root=(FLOAT, 2),
    coefficients=(FLOAT, 1),
    slopes=(LANES, 1),
)


def _terms(z: Value) -> tuple[Value, Value, Value]:
    """`(a, b, slope)`, where `log sigmoid(z) = a - log(b)` and `b` lies between 1 and 2."""
    negative_part = where(z < 0.0, z, 0.0)
    small = exp(2.0 * negative_part - z)
    b = 1.0 + small
    return negative_part, b, where(z < 0.0, 1.0, small) / b


def _log_likelihood(data: Any) -> Value:
    """It adds each coefficient's derivative to `slopes`."""
    tiles, coefficients, size = data.tiles, data.coefficients, data.coefficients.shape[0]
    value, product = Variable(convert(0.0, LANES)), Variable(convert(1.0, LANES))
    for t in loop(tiles.shape[0]):
        sums = [Variable(convert(0.0, LANES)) for _ in range(_PARTS)]
        for j in loop(size):
            for part, z in enumerate(sums):
                z.value = z.value + coefficients[j] * tiles[t, j, part]
        a, b, slopes = zip(*(_terms(z.value) for z in sums), strict=True)
        for j in loop(size):
            terms = (slope * tiles[t, j, part] for part, slope in enumerate(slopes))
            data.slopes[j] = sum(terms, data.slopes[j])
        value.value = value.value + ((a[0] + a[1]) + (a[2] + a[3]))
        product.value = product.value * ((b[0] * b[1]) * (b[2] * b[3]))
        with when(t.equals(t / _TILES_PER_LOG * _TILES_PER_LOG)):
            value.value, product.value = value.value - log(product.value), 1.0
    return lane_sum(value.value - log(product.value)) + data.padding * math.log(2.0)


@routine(*DENSITY_ARGUMENTS)
def _log_posterior(n: Value, at: Value, out: Value, result: Value, pointer: Value) -> Value:
    data, u, gradient = _DATA.read(pointer), Array(at, FLOAT), Array(out, FLOAT)
    for j in loop(n):
        coefficient = Variable(data.mode[j])
        for k in loop(n):
            coefficient.value = coefficient.value + data.root[j, k] * u[k]
        data.coefficients[j], data.slopes[j], gradient[j] = coefficient.value, 0.0, 0.0
    value = Variable(_log_likelihood(data))
    for j in loop(n):
        shrinkage = data.precision[j] * data.coefficients[j]
        value.value = value.value - 0.5 * shrinkage * data.coefficients[j]
        slope = lane_sum(data.slopes[j]) - shrinkage
        for k in loop(n):
            gradient[k] += slope * data.root[j, k]
    Array(result, FLOAT)[0] = value.value
    return where(intrinsic("fabs", value.value) < math.inf, 0, 1)


def densities(
    design: np.ndarray, y: np.ndarray, prior_sd: np.ndarray, laplace: Laplace, chains: int
) -> list[Density]:
    """One density for each chain, up to the priors' constant. They share one copy of the rows."""
    size, padding = design.shape[1], -len(y) % _TILE
    signed = np.pad(design * (2.0 * y - 1)[:, None], ((0, padding), (0, 0)))
    tiles = aligned_zeros(len(signed) // _TILE, size, _PARTS, WIDTH)
    tiles[:] = signed.reshape(len(tiles), -1, WIDTH, size).transpose(0, 3, 1, 2)
    shared = {"tiles": tiles, "padding": padding, "precision": prior_sd**-2.0, **laplace._asdict()}
    scratch = [
        {"coefficients": aligned_zeros(size), "slopes": aligned_zeros(size, WIDTH)}
        for _ in range(chains)
    ]
    return [Density(_log_posterior, Struct(_DATA, **shared, **own)) for own in scratch]
