"""Rearranging formulas so that the loop over cells does as little as it can.

However a logit is written, it becomes `level + pace * time`, with both worked out before the loop.
Likewise a sum over cells leaves its constant factors and terms until after the loop.
"""

from typing import NamedTuple

from pmprog.compile import expressions as ex
from pmprog.compile.expressions import ONE, ZERO, Expr


class _Linear(NamedTuple):
    """`scale * sum(coefficient * part)`, in which only the parts differ between cells."""

    scale: Expr
    coefficients: dict[Expr, Expr]
    """By part. The constant term's part is `ONE`."""

    def factors(self) -> tuple[Expr, Expr]:
        """What is the same for all cells, and what is not."""
        if len(self.coefficients) == 1:
            ((part, coefficient),) = self.coefficients.items()
            return self.scale * coefficient, part
        terms = (coefficient * part for part, coefficient in self.coefficients.items())
        return self.scale, sum(terms, ZERO)

    def joined(self) -> Expr:
        same, varying = self.factors()
        return same * varying

    def times(self, factor: Expr) -> _Linear:
        return _Linear(self.scale * factor, self.coefficients)

    def plus(self, other: _Linear) -> _Linear:
        coefficients: dict[Expr, Expr] = {}
        for scale, terms in (self, other):
            for part, coefficient in terms.items():
                coefficients[part] = coefficients.get(part, ZERO) + scale * coefficient
        return _Linear(ONE, coefficients)


def _in_cells(x: Expr) -> bool:
    return any(map(ex.is_cell, x.dims))


def _whole(x: Expr) -> _Linear:
    return _Linear(ONE, {x: ONE}) if _in_cells(x) else _Linear(x, {ONE: ONE})


def _combined(x: Expr, args: list[_Linear]) -> _Linear:
    a, b = args[0], args[-1]
    if x.op == "sum" and ex.is_cell(x.detail):
        sums = (factor * ex.total(part, x.detail) for part, factor in a.coefficients.items())
        return _whole(a.scale * sum(sums, ZERO))
    match x.op if _in_cells(x) and not x.fixed else None:
        case "add":
            return a.plus(b)
        case "subtract":
            return a.plus(b.times(-ONE))
        case "negative":
            return a.times(-ONE)
        case "multiply" if not _in_cells(x.args[0]):
            return b.times(a.joined())
        case "multiply" if not _in_cells(x.args[1]):
            return a.times(b.joined())
        case "multiply" | "square":
            (same_a, part_a), (same_b, part_b) = a.factors(), b.factors()
            return _whole(part_a * part_b).times(same_a * same_b)
    return _whole(ex.with_args(x, [arg.joined() for arg in args]))


def _reciprocal(x: Expr) -> Expr:
    """Of a square, by way of its root's, which the formula usually has already."""
    return _reciprocal(x.args[0]) ** 2 if x.op == "square" else ex.apply("reciprocal", x)


def _plainer(x: Expr) -> Expr:
    """Divisions become products with a reciprocal, which can be shared or lifted out of a loop."""
    if x.op == "divide":
        return x.args[0] * _reciprocal(x.args[1])
    if x.op == "square" and x.args[0].op == "reciprocal" and x.args[0].args[0].op == "sqrt":
        return ex.apply("reciprocal", x.args[0].args[0].args[0])
    if x.op == "power" and not x.fixed:
        base, power = x.args
        if power.op == "constant" and power.detail.is_integer() and abs(power.detail) <= 16:
            if power.detail <= 0:
                return _reciprocal(_plainer(base**-power)) if power.detail else ONE
            return base * _plainer(base ** (power - 1))
        return ex.apply("exp", power * ex.apply("log", base))
    return x


def hoist(outputs: list[Expr]) -> list[Expr]:
    outputs, forms = ex.rewrite(outputs, _plainer), dict[Expr, _Linear]()
    for x in ex.in_order(outputs):
        forms[x] = _combined(x, [forms[arg] for arg in x.args]) if x.args else _whole(x)
    return [forms[x].joined() for x in outputs]
