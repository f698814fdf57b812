"""Elementary functions on `Lanes`. The C library's versions work on one number at a time."""

import math
from collections.abc import Callable

import numpy as np

from pmprog.native.compiling import inline
from pmprog.native.lanes import (
    Lanes,
    bits_add,
    bits_and,
    bits_left,
    bits_right,
    where_less,
)


def _polynomial(f: Callable[..., np.ndarray], degree: int, *domain: float) -> tuple[float, ...]:
    """Coefficients, lowest first, of the Chebyshev interpolant of `f` on `domain`."""
    fitted = np.polynomial.Chebyshev.interpolate(f, degree, domain)
    return tuple(fitted.convert(kind=np.polynomial.Polynomial).coef.tolist())


_LN2 = math.log(2)
_EXP = _polynomial(np.exp, 8, -_LN2 / 2, _LN2 / 2)
_ATANH = _polynomial(lambda u: 2 * np.arctanh(np.sqrt(u)) / np.sqrt(u), 5, 0, 0.0295)
_ROUND = 1.5 * 2.0**52 + 1023  # adding it leaves a biased exponent in the lowest bits
_SQRT_HALF = 0x3FE6A09E667F3BCD
_TO_ONE = 0x3FF0000000000000 - _SQRT_HALF
_MANTISSA = 2**52 - 1
_TWO_52 = 0x4330000000000000
SHIFT = 4.0
LIMIT = 300.0
"""Arguments of `exp` are held within this, so that squares of its results stay finite."""


@inline
def _clip(x: Lanes) -> Lanes:
    x = where_less(x, LIMIT, x, LIMIT)
    return where_less(-LIMIT, x, x, -LIMIT)


@inline
def _exp(x: Lanes) -> Lanes:
    shifted = x * (1 / _LN2) + _ROUND
    r = x - (shifted - _ROUND) * _LN2
    r2, c = r * r, _EXP
    even = c[0] + r2 * (c[2] + r2 * (c[4] + r2 * (c[6] + r2 * c[8])))
    odd = c[1] + r2 * (c[3] + r2 * (c[5] + r2 * c[7]))
    return (even + r * odd) * bits_left(shifted, 52)


@inline
def exp(x: Lanes) -> Lanes:
    """To a relative error of 2e-12."""
    return _exp(_clip(x))


@inline
def exp_minus(x: Lanes) -> Lanes:
    """`exp(-x)`, with the sign folded into the constants."""
    return _exp(-_clip(x))


@inline
def log(x: Lanes) -> Lanes:
    """Of a positive normal number, to an absolute error of 1e-13."""
    bits = bits_add(x, _TO_ONE)
    exponent = bits_add(bits_right(bits, 52), _TWO_52) - (2.0**52 + 1023)
    mantissa = bits_add(bits_and(bits, _MANTISSA), _SQRT_HALF)
    s = (mantissa - 1.0) / (mantissa + 1.0)
    u, c = s * s, _ATANH
    series = c[0] + u * (c[1] + u * (c[2] + u * (c[3] + u * (c[4] + u * c[5]))))
    return exponent * _LN2 + s * series


@inline
def sigmoid(x: Lanes) -> Lanes:
    return 1.0 / (1.0 + exp_minus(x))


@inline
def log_gamma_parts(x: Lanes, log_y: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """`(s, p, digamma(x))`, where `lgamma(x) = s - log(p) + log(2 pi) / 2`, to 1e-9.

    Stirling's series at `y = x + SHIFT`, stepped back by the recurrence. The logarithms are left
    to the caller, who can take one of several `p` at once.
    """
    pair = x * (x + 3.0)
    product = pair * (pair + 2.0)
    y = x + SHIFT
    both = 1.0 / (y * product)
    r = both * product
    u = r * r
    series = 1 / 12 + u * (-1 / 360 + u * (1 / 1260 + u * (-1 / 1680 + u * (1 / 1188))))
    slope = 1 / 12 + u * (-1 / 120 + u * (1 / 252 + u * (-1 / 240 + u * (1 / 132))))
    digamma = log_y - 0.5 * r - u * slope - (4.0 * x + 6.0) * (pair + 1.0) * (both * y)
    return (y - 0.5) * log_y - y + r * series, product, digamma
