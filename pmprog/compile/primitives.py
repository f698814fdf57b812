"""The operations whose gradients are written by hand, since PyTensor has no fast form of them.

Each has a function that builds it, and a rule that takes the gradient in its result back to its
arguments. Matrices run along `ROWS` and `COLUMNS`, with one for each subject.
"""

import math
from collections.abc import Callable

import numpy as np

from pmprog.compile.expressions import SUBJECT, ZERO, Expr, apply, data, node, rename

ROWS, COLUMNS = "linear", "linear_again"
IDENTITY = data("identity matrix", ROWS, COLUMNS)


def _matrix_operation(op: str, args: list[Expr], *dims: str) -> Expr:
    return node(op, args, (SUBJECT, *dims), "matrix")


def cholesky(matrix: Expr) -> Expr:
    """The lower factor `L` of a symmetric matrix, with reciprocals in place of its diagonal."""
    return _matrix_operation("cholesky", [matrix], ROWS, COLUMNS)


def solve_lower(factor: Expr, vector: Expr) -> Expr:
    """The `x` for which `L @ x` is `vector`."""
    return _matrix_operation("solve_lower", [factor, vector], ROWS)


def solve_upper(factor: Expr, vector: Expr) -> Expr:
    """The `x` for which `L.T @ x` is `vector`."""
    return _matrix_operation("solve_upper", [factor, vector], ROWS)


def log_determinant(factor: Expr) -> Expr:
    """That of `L`."""
    return _matrix_operation("log_determinant", [factor])


def log_rising_factorials(a: Expr, b: Expr, y: Expr, n: Expr) -> Expr:
    """The log of the `y` terms `a (a + 1) ...` times the `n - y` terms `b (b + 1) ...`."""
    return apply("log", apply("rising", a, b, y, n))


def log_normal_cdf(x: Expr) -> Expr:
    return apply("log_ndtr", x)


def log_student_cdf(dof: Expr, x: Expr) -> Expr:
    return apply("log", apply("stdtr", dof, x))


def _across(vector: Expr) -> Expr:
    return rename(vector, ROWS, COLUMNS)


def _through_solve_lower(x: Expr, gradient: Expr) -> list[Expr]:
    back = solve_upper(x.args[0], gradient)
    return [-back * _across(x), back]


def _through_solve_upper(x: Expr, gradient: Expr) -> list[Expr]:
    back = solve_lower(x.args[0], gradient)
    return [-x * _across(back), back]


def _through_student_cdf(x: Expr, gradient: Expr) -> list[Expr]:
    """The slope in the degrees of freedom has no closed form, and is a finite difference."""
    dof, at = x.args
    in_dof = (apply("stdtr", dof * (1 + 1e-7), at) - x) / (dof * 1e-7)
    log_scale = apply("gammaln", (dof + 1) / 2) - apply("gammaln", dof / 2)
    log_bell = log_scale - 0.5 * np.log(dof * math.pi) - (dof + 1) / 2 * np.log1p(at * at / dof)
    return [gradient * in_dof, gradient * apply("exp", log_bell)]


def _through_log_normal_cdf(x: Expr, gradient: Expr) -> list[Expr]:
    return [gradient * apply("exp", -0.5 * x.args[0] ** 2 - 0.5 * math.log(2 * math.pi) - x)]


# From a node and the gradient in it, the gradient in each argument.
GRADIENTS: dict[str, Callable[[Expr, Expr], list[Expr]]] = {
    "sum": lambda x, gradient: [gradient],
    "largest": lambda x, gradient: [ZERO],
    "rename": lambda x, gradient: [rename(gradient, x.detail[1], x.detail[0])],
    "cholesky": lambda x, gradient: [
        _matrix_operation("cholesky_gradient", [x, gradient], ROWS, COLUMNS)
    ],
    "solve_lower": _through_solve_lower,
    "solve_upper": _through_solve_upper,
    "log_determinant": lambda x, gradient: [gradient * IDENTITY * x.args[0]],
    "rising": lambda x, gradient: [
        gradient * apply("rising_slope_a", *x.args),
        gradient * apply("rising_slope_b", *x.args),
        ZERO,
        ZERO,
    ],
    "log_ndtr": _through_log_normal_cdf,
    "stdtr": _through_student_cdf,
}
