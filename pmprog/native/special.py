"""Special functions on lanes. The C library's versions work on one number at a time."""

import ctypes
import math
from collections.abc import Callable, Sequence

import llvmlite.binding as llvm
import numpy as np

from pmprog.native.code import (
    FLOAT,
    LANES,
    Number,
    Value,
    Variable,
    bitwise,
    call,
    convert,
    each_lane,
    instruction,
    intrinsic,
    loop,
    where,
)

LIMIT = 300.0
"""Arguments of `exp` are held within this, so that squares of its results stay finite."""
_KNEE = 5.0
_SHIFT = 4.0
_LN2 = math.log(2)
_ROUND = 1.5 * 2.0**52 + 1023  # adding it leaves a biased exponent in the lowest bits
_SQRT_HALF = 0x3FE6A09E667F3BCD
_TO_ONE = 0x3FF0000000000000 - _SQRT_HALF
_MANTISSA = 2**52 - 1
_TWO_52 = 0x4330000000000000
_STUDENT_CDF = "pmprog_stdtr"


def _fitted(f: Callable[..., np.ndarray], degree: int, *domain: float) -> list[float]:
    """Coefficients, lowest first, of the Chebyshev interpolant of `f` on `domain`."""
    series = np.polynomial.Chebyshev.interpolate(f, degree, domain)
    return series.convert(kind=np.polynomial.Polynomial).coef.tolist()


def _polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    result = x * coefficients[-1] + coefficients[-2]
    for coefficient in coefficients[-3::-1]:
        result = result * x + coefficient
    return result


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


_TAIL = _fitted(_scaled_tail, 15, -1, 1)
_EXP = _fitted(np.exp, 8, -_LN2 / 2, _LN2 / 2)
_ATANH = _fitted(lambda u: 2 * np.arctanh(np.sqrt(u)) / np.sqrt(u), 5, 0, 0.0295)


def from_c(name: str) -> Callable[[Value], Value]:
    """The C library's function, lane by lane."""
    return lambda x: each_lane(lambda one: call(name, FLOAT, one), x)


def maximum(a: Value, b: Number) -> Value:
    return where(a < b, b, a)


def minimum(a: Value, b: Number) -> Value:
    return where(a > b, b, a)


def _reduce(x: Value) -> tuple[Value, Value]:
    """A small `r` and a power of two whose product with `exp(r)` is `exp(x)`."""
    x = maximum(minimum(x, LIMIT), -LIMIT)
    shifted = x * (1 / _LN2) + _ROUND
    return x - (shifted - _ROUND) * _LN2, bitwise("shl", shifted, 52)


def exp(x: Value) -> Value:
    """To a relative error of 2e-12."""
    if x.kind != LANES:
        return intrinsic("exp", x)
    r, power = _reduce(x)
    square = r * r
    return (_polynomial(square, _EXP[::2]) + r * _polynomial(square, _EXP[1::2])) * power


def expm1(x: Value) -> Value:
    series = x * _polynomial(x, [1 / math.factorial(n) for n in range(1, 7)])
    return where(x * x < 1e-3, series, exp(x) - 1.0)


def sigmoid(x: Value) -> Value:
    """To a relative error of 3e-12. It has to divide anyway, so a Pade approximant is shortest."""
    if x.kind != LANES:
        return 1.0 / (1.0 + exp(-x))
    r, power = _reduce(x)
    square = r * r
    even, odd = (square + 180.0) * square + 1680.0, 20.0 * square + 840.0
    up = (even + r * odd) * power
    return up / (up + (even - r * odd))


def log(x: Value) -> Value:
    """To an absolute error of 1e-13."""
    if x.kind != LANES:
        return intrinsic("log", x)
    bits = bitwise("add", x, _TO_ONE)
    exponent = bitwise("add", bitwise("lshr", bits, 52), _TWO_52) - (2.0**52 + 1023)
    mantissa = bitwise("add", bitwise("and", bits, _MANTISSA), _SQRT_HALF)
    s = (mantissa - 1.0) / (mantissa + 1.0)
    result = exponent * _LN2 + s * _polynomial(s * s, _ATANH)
    return where(x > 0.0, result, where(x.equals(0.0), -math.inf, math.nan))


def softplus(x: Value) -> Value:
    return maximum(x, 0.0) + log(1.0 + exp(-intrinsic("fabs", x)))


def log_normal_cdf(x: Value) -> Value:
    """To an absolute error of 1e-10."""
    t = _KNEE / (_KNEE + intrinsic("fabs", x))
    tail, log_bell = t * _polynomial(2.0 * t - 1.0, _TAIL), -0.5 * x * x
    return log(where(x < 0.0, tail, 1.0 - tail * exp(log_bell))) + where(x < 0.0, log_bell, 0.0)


def _stirling(x: Value) -> tuple[Value, Value]:
    """Log-gamma and digamma to 1e-9: Stirling's series at `x + 4`, stepped back to `x`."""
    pair, y = x * (x + 3.0), x + _SHIFT
    product, log_y = pair * (pair + 2.0), log(y)
    both = 1.0 / (y * product)
    r = both * product
    series = _polynomial(r * r, [1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188])
    slope = _polynomial(r * r, [1 / 12, -1 / 120, 1 / 252, -1 / 240, 1 / 132])
    return (
        (y - 0.5) * log_y - y + r * series - log(product) + 0.5 * math.log(2 * math.pi),
        log_y - 0.5 * r - r * r * slope - (4.0 * x + 6.0) * (pair + 1.0) * (both * y),
    )


def log_gamma(x: Value) -> Value:
    return _stirling(x)[0]


def digamma(x: Value) -> Value:
    return _stirling(x)[1]


def rising_factorials(a: Value, b: Value, y: Value, n: Value) -> tuple[Value, Value, Value]:
    """`a (a + 1) ... (a + y - 1)` times `b (b + 1) ... (b + n - y - 1)`, and its slopes
    in `a` and `b`. `n` is the same in every lane."""
    product, past = Variable(convert(1.0, LANES)), Variable(-y)
    slope_a, slope_b = Variable(convert(0.0, LANES)), Variable(convert(0.0, LANES))
    for _ in loop(instruction("i64", f"fptosi {n} to i64")):
        in_a = past.value < 0.0
        term, own = where(in_a, a + (past.value + y), b + past.value), where(in_a, product.value, 0)
        slope_a.value = slope_a.value * term + own
        slope_b.value = slope_b.value * term + (product.value - own)
        product.value, past.value = product.value * term, past.value + 1.0
    return product.value, slope_a.value, slope_b.value


def student_cdf(dof: Value, x: Value) -> Value:
    """SciPy's compiled function. Its last argument belongs to Cython."""
    return each_lane(lambda *pair: call(_STUDENT_CDF, FLOAT, *pair, Value("i32", "0")), dof, x)


def link_scipy(object_code: bytes) -> None:
    """Tell LLVM where SciPy's function is, if this code calls it."""
    if _STUDENT_CDF.encode() in object_code:
        from scipy.special import cython_special

        capsule, api = cython_special.__pyx_capi__["__pyx_fuse_0stdtr"], ctypes.pythonapi
        name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", api))
        kind = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
        llvm.add_symbol(_STUDENT_CDF, kind(("PyCapsule_GetPointer", api))(capsule, name(capsule)))
