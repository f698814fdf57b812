"""The code for each operation that the generator has."""

import operator
from collections.abc import Callable
from typing import Any

from pmprog.native import special
from pmprog.native.code import LANES, Value, Variable, convert, intrinsic, loop, where

type Entries = Callable[..., Value]
"""Reads one entry of a vector or a matrix."""

ELEMENTWISE: dict[str, Callable[..., Value]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "negative": operator.neg,
    "reciprocal": lambda x: 1.0 / x,
    "square": lambda x: x * x,
    "sqrt": lambda x: intrinsic("sqrt", x),
    "absolute": lambda x: intrinsic("fabs", x),
    "sign": lambda x: (x > 0.0) - (x < 0.0),
    "maximum": special.maximum,
    "minimum": special.minimum,
    "where": where,
    "less": operator.lt,
    "less_equal": operator.le,
    "greater": operator.gt,
    "greater_equal": operator.ge,
    "equal": Value.equals,
    "not_equal": Value.differs,
    "logical_and": lambda a, b: a.differs(0.0) * b.differs(0.0),
    "logical_or": lambda a, b: where(a, 1.0, b.differs(0.0)),
    "exp": special.exp,
    "expm1": special.expm1,
    "log": special.log,
    "log1p": lambda x: special.log(1.0 + x),
    "expit": special.sigmoid,
    "softplus": special.softplus,
    "tanh": lambda x: 2.0 * special.sigmoid(2.0 * x) - 1.0,
    "gammaln": special.log_gamma,
    "psi": special.digamma,
    "log_ndtr": special.log_normal_cdf,
    "stdtr": special.student_cdf,
    "arctan": special.from_c("atan"),
    **{name: special.from_c(name) for name in ("sin", "cos", "erf")},
}
RISING = ("rising", "rising_slope_a", "rising_slope_b")
"""One loop gives all three."""
SLOW = {"expit"}
"""Those whose result takes many cycles to arrive, and is worth a loop of its own."""
FOR_USERS = {*ELEMENTWISE, "divide", "power"} - {"psi", "log_ndtr", "stdtr", "gammaln"}


def _cholesky(n: Value, out: Any, matrix: Entries) -> None:
    def reduced(i: Value, j: Value) -> Value:
        entry = Variable(convert(matrix(i, j), LANES))
        for m in loop(j):
            entry.value = entry.value - out[i, m] * out[j, m]
        return entry.value

    for i in loop(n):
        for j in loop(i):
            out[i, j], out[j, i] = reduced(i, j) * out[j, j], 0.0
        out[i, i] = 1.0 / intrinsic("sqrt", reduced(i, i))


def _solve_lower(n: Value, out: Any, factor: Entries, vector: Entries) -> None:
    for i in loop(n):
        entry = Variable(convert(vector(i), LANES))
        for j in loop(i):
            entry.value = entry.value - factor(i, j) * out[j]
        out[i] = entry.value * factor(i, i)


def _solve_upper(n: Value, out: Any, factor: Entries, vector: Entries) -> None:
    for step in loop(n):
        i = n - 1 - step
        entry = Variable(convert(vector(i), LANES))
        for j in loop(n, i + 1):
            entry.value = entry.value - factor(j, i) * out[j]
        out[i] = entry.value * factor(i, i)


def _log_determinant(n: Value, out: Any, factor: Entries) -> None:
    product = Variable(convert(1.0, LANES))
    for i in loop(n):
        product.value = product.value * factor(i, i)
    out[()] = -special.log(product.value)


def _cholesky_gradient(n: Value, out: Any, factor: Entries, gradient: Entries) -> None:
    """The factorisation run backwards. The result is symmetric, as the matrix is."""
    for i in loop(n):
        for j in loop(i + 1):
            out[i, j] = gradient(i, j)
    for step in loop(n):
        j = n - 1 - step
        for i in loop(n, j + 1):
            share = out[i, j] * factor(j, j)
            for m in loop(j):
                out[i, m] -= share * factor(j, m)
            for m in loop(j + 1):
                out[j, m] -= share * factor(i, m)
            out[i, j] = out[j, i] = 0.5 * share
        share = out[j, j] * factor(j, j)
        for m in loop(j):
            out[j, m] -= share * factor(j, m)
        out[j, j] = 0.5 * share


# Each takes the matrix's size, the array to fill, and its arguments.
MATRIX: dict[str, Callable[..., None]] = {
    "cholesky": _cholesky,
    "solve_lower": _solve_lower,
    "solve_upper": _solve_upper,
    "log_determinant": _log_determinant,
    "cholesky_gradient": _cholesky_gradient,
}
