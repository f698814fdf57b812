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
    splat,
    where_less,
)


def _polynomial(f: Callable[..., np.ndarray], degree: int, *domain: float) -> tuple[float, ...]:
    """Coefficients, lowest first, of the Chebyshev interpolant of `f` on `domain`."""
    fitted = np.polynomial.Chebyshev.interpolate(f, degree, domain)
    return tuple(fitted.convert(kind=np.polynomial.Polynomial).coef.tolist())


def _scaled_tail(u: np.ndarray) -> np.ndarray:
    """The normal tail beyond `x`, over `t exp(-x^2 / 2)`, for `t = (u + 1) / 2` as below.

    Far out, where the tail underflows, it is Laplace's continued fraction.
    """
    t = (u + 1) / 2
    x = fraction = _KNEE / t - _KNEE
    for depth in range(40, 0, -1):
        fraction = x + depth / fraction
    near = [math.erfc(a / math.sqrt(2)) / 2 * math.exp(a * a / 2) for a in np.minimum(x, 10)]
    return np.where(x < 10, near, 1 / (fraction * math.sqrt(2 * math.pi))) / t


_KNEE = 5.0
_TAIL = _polynomial(_scaled_tail, 15, -1, 1)[::-1]
_LN2 = math.log(2)
_EXP = _polynomial(np.exp, 8, -_LN2 / 2, _LN2 / 2)
_ATANH = _polynomial(lambda u: 2 * np.arctanh(np.sqrt(u)) / np.sqrt(u), 5, 0, 0.0295)
_ROUND = 1.5 * 2.0**52 + 1023  # adding it leaves a biased exponent in the lowest bits
_SQRT_HALF = 0x3FE6A09E667F3BCD
_TO_ONE = 0x3FF0000000000000 - _SQRT_HALF
_MANTISSA = 2**52 - 1
_TWO_52 = 0x4330000000000000
HALF_LOG_2PI = 0.5 * math.log(2 * math.pi)
SHIFT = 4.0
LIMIT = 300.0
"""Arguments of `exp` are held within this, so that squares of its results stay finite."""


@inline
def clip(x: Lanes) -> Lanes:
    x = where_less(x, LIMIT, x, LIMIT)
    return where_less(-LIMIT, x, x, -LIMIT)


@inline
def _reduce(x: Lanes) -> tuple[Lanes, Lanes]:
    """A small `r` and a power of two whose product with `exp(r)` is `exp(x)`."""
    shifted = x * (1 / _LN2) + _ROUND
    return x - (shifted - _ROUND) * _LN2, bits_left(shifted, 52)


@inline
def exp(x: Lanes) -> Lanes:
    """To a relative error of 2e-12."""
    r, power = _reduce(clip(x))
    r2, c = r * r, _EXP
    even = c[0] + r2 * (c[2] + r2 * (c[4] + r2 * (c[6] + r2 * c[8])))
    odd = c[1] + r2 * (c[3] + r2 * (c[5] + r2 * c[7]))
    return (even + r * odd) * power


@inline
def odds(x: Lanes) -> tuple[Lanes, Lanes]:
    """Two positive numbers whose ratio is `exp(x)`, to a relative error of 3e-12.

    A Pade approximant is shorter than a polynomial, and a sigmoid has to divide anyway.
    """
    r, power = _reduce(clip(x))
    r2 = r * r
    even, odd = (r2 + 180.0) * r2 + 1680.0, 20.0 * r2 + 840.0
    return (even + r * odd) * power, even - r * odd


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
    up, down = odds(x)
    return up / (up + down)


@inline
def log_normal_cdf(x: Lanes) -> Lanes:
    """To an absolute error of 1e-10."""
    t = _KNEE / (_KNEE + where_less(x, 0.0, -x, x))
    u, series = 2.0 * t - 1.0, splat(0.0)
    for coefficient in _TAIL:
        series = series * u + coefficient
    log_bell = -0.5 * x * x
    value = log(where_less(x, 0.0, t * series, 1.0 - t * series * exp(log_bell)))
    return value + where_less(x, 0.0, log_bell, 0.0)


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
