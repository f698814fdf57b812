"""Formulas over named dimensions.

An `Expr` stands for an array whose axes have names, such as `subject` and `feature`. Operators and
NumPy's functions build new ones, and line up axes by name. So calling a function of arrays with
expressions records its mathematics, in microseconds and without PyTensor. Equal formulas are one
object, and its `digest` is its key in the cache of compiled code.
"""

import hashlib
import inspect
import weakref
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

SUBJECT, FEATURE = "subject", "feature"


class UnsupportedError(TypeError):
    """A formula uses an operation that the generator lacks."""


class Symbol(NamedTuple):
    name: str
    axes: tuple[str, ...]
    fixed: bool
    """True for data. What depends on data alone is computed once, outside the compiled code."""


def _binary(op: str, *, swapped: bool = False) -> Any:
    return lambda a, b: apply(op, b, a) if swapped else apply(op, a, b)


class Expr:
    """`op` is a NumPy or SciPy function's name, or one of the operations built in this module."""

    op: str
    args: tuple[Expr, ...]
    detail: Any
    dims: frozenset[str]
    fixed: bool
    digest: bytes

    __add__, __radd__ = _binary("add"), _binary("add", swapped=True)
    __sub__, __rsub__ = _binary("subtract"), _binary("subtract", swapped=True)
    __mul__, __rmul__ = _binary("multiply"), _binary("multiply", swapped=True)
    __truediv__, __rtruediv__ = _binary("divide"), _binary("divide", swapped=True)
    __pow__, __rpow__ = _binary("power"), _binary("power", swapped=True)
    __lt__, __le__ = _binary("less"), _binary("less_equal")
    __gt__, __ge__ = _binary("greater"), _binary("greater_equal")
    __eq__, __ne__ = _binary("equal"), _binary("not_equal")
    __and__, __or__ = _binary("logical_and"), _binary("logical_or")
    __hash__ = object.__hash__

    def __neg__(self) -> Expr:
        return apply("negative", self)

    def __abs__(self) -> Expr:
        return apply("absolute", self)

    def __invert__(self) -> Expr:
        return apply("equal", self, 0)

    def __bool__(self) -> bool:
        raise UnsupportedError("`if`, `min` and `max` on a value: use np.where or np.maximum")

    def __float__(self) -> float:
        raise UnsupportedError("a function of plain numbers, as in `math`: use NumPy's")

    def __array_ufunc__(self, ufunc: Any, method: str, *args: Any, **options: Any) -> Expr:
        if method != "__call__" or options:
            raise UnsupportedError(f"{ufunc.__name__}.{method}")
        return apply(ufunc.__name__, *args)

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Expr:
        if function is np.where and len(args) == 3:
            return apply("where", *args)
        if function is np.clip:
            given = inspect.signature(np.clip).bind(*args, **options).arguments
            x, low, high = given["a"], *(given.get(n, given.get(f"a_{n}")) for n in ("min", "max"))
            x = x if low is None else apply("maximum", x, low)
            return x if high is None else apply("minimum", x, high)
        raise UnsupportedError(function.__name__)

    def __repr__(self) -> str:
        if self.op == "symbol":
            return self.detail.name
        return repr(self.detail) if self.op == "constant" else f"{self.op}{list(self.args)}"


_EXISTING: weakref.WeakValueDictionary[bytes, Expr] = weakref.WeakValueDictionary()


def node(op: str, args: Iterable[Expr], dims: Iterable[str], detail: Any = None) -> Expr:
    """Exactly this node, with no simplification. `detail` is anything that JSON can hold."""
    new = Expr()
    new.op, new.args, new.dims, new.detail = op, tuple(args), frozenset(dims), detail
    new.fixed = detail.fixed if op == "symbol" else all(arg.fixed for arg in new.args)
    text = repr((op, detail, sorted(new.dims))).encode()
    new.digest = hashlib.sha256(text + b"".join(arg.digest for arg in new.args)).digest()
    return _EXISTING.setdefault(new.digest, new)


def variable(name: str, *axes: str) -> Expr:
    return node("symbol", (), axes, Symbol(name, axes, False))


def data(name: str, *axes: str) -> Expr:
    return node("symbol", (), axes, Symbol(name, axes, True))


def expr(value: Any) -> Expr:
    """`value`, if it is an expression, or else the constant that it is."""
    if isinstance(value, Expr):
        return value
    if np.ndim(value) or np.asarray(value).dtype.kind not in "biuf":
        raise UnsupportedError(f"a {type(value).__name__} where one number is needed")
    return node("constant", (), (), float(value) + 0.0)


ZERO, ONE = expr(0), expr(1)


def is_cell(dim: str) -> bool:
    """Whether it counts the measured cells of one subject and feature, which vary in number."""
    return dim.startswith("cell")


def _simpler(op: str, args: tuple[Expr, ...]) -> Expr | None:
    """The identities that save work or digits, where one applies."""
    a, b = args[0], args[-1]
    match op:
        case "where" if a.op == "constant" or args[1] is b:
            return b if a is ZERO else args[1]
        case "add" if a is ZERO:
            return b
        case "add" | "subtract" if b is ZERO:
            return a
        case "subtract" if a is ZERO:
            return -b
        case "multiply" if a is ZERO or b is ZERO:
            return ZERO
        case "multiply" if a is ONE:
            return b
        case "multiply" | "divide" | "power" if b is ONE:
            return a
        case "multiply" if a is b:
            return apply("square", a)
        case "power" if b.op == "constant" and b.detail in (2, 0.5):
            return apply("square" if b.detail == 2 else "sqrt", a)
        case "power" if b.op == "constant" and b.detail == -0.5:
            return 1 / apply("sqrt", a)
        case "square" if a.op == "sqrt":
            return a.args[0]
        case "log" if a.op == "sqrt":
            return 0.5 * apply("log", a.args[0])
        case "negative" if a.op == "negative":
            return a.args[0]
        case "log" if a.op == "exp":
            return a.args[0]
        case "log" if a.op == "expit":
            return -softplus(-a.args[0])
        case "log" if a.op == "subtract" and a.args[0] is ONE and a.args[1].op == "expit":
            return -softplus(a.args[1].args[0])
    return None


def apply(op: str, *values: Any) -> Expr:
    """An operation that works entry by entry."""
    args = tuple(map(expr, values))
    if all(arg.op == "constant" for arg in args) and hasattr(np, op):
        with np.errstate(all="ignore"):
            return expr(getattr(np, op)(*(arg.detail for arg in args)))
    if (simpler := _simpler(op, args)) is not None:
        return simpler
    return node(op, args, frozenset().union(*(arg.dims for arg in args)))


def where(condition: Any, yes: Any, no: Any) -> Expr:
    return apply("where", condition, yes, no)


def softplus(x: Any) -> Expr:
    """`log(1 + exp(x))`."""
    return apply("softplus", x)


def length(dim: str) -> Expr:
    return data(f"length of {dim}", *((SUBJECT, FEATURE) if is_cell(dim) else ()))


def total(x: Any, *dims: str) -> Expr:
    """The sum over these dimensions. The cells are summed first, and the subjects last."""
    x = expr(x)
    for dim in sorted(dims, key=lambda dim: (not is_cell(dim), dim == SUBJECT, dim)):
        x = node("sum", [x], x.dims - {dim}, dim) if dim in x.dims else x * length(dim)
    return x


def log_sum_exp(x: Expr, dim: str) -> Expr:
    top = node("largest", [x], x.dims - {dim}, dim)  # it cancels, so it has no gradient
    return top + apply("log", total(apply("exp", x - top), dim))


def last(x: Expr, dim: str) -> Expr:
    """The value at the last cell, or zero where there is none."""
    return node("last", [x], x.dims - {dim}, dim) if dim in x.dims else x


def carry(symbol: Expr, following: Expr, *, backwards: bool = False) -> Expr:
    """Gives a variable of the cells its values: zero at first, then `following` of the cell before.

    Backwards, the cells are taken from the last to the first.
    """
    return node("carry", [following], symbol.dims, (symbol.detail.name, backwards))


def rename(x: Expr, old: str, new: str) -> Expr:
    """The same numbers along another dimension of the same length."""
    if x.op == "rename" and x.detail == (new, old):
        return x.args[0]
    return node("rename", [x], x.dims - {old} | {new}, (old, new)) if old in x.dims else x


def log_density(distribution: str, value: Any, **parameters: Any) -> Expr:
    """That of a PyMC distribution. PyMC writes it out when the formula is compiled."""
    args = [expr(x) for x in (value, *parameters.values())]
    dims = frozenset().union(*(arg.dims for arg in args))
    return node("log_density", args, dims, (distribution, *parameters))


def gradient(y: Expr, x: Expr) -> Expr:
    """That of the sum of `y` in the variable `x`. PyTensor finds it when it is compiled."""
    return node("gradient", [y, x, x], x.dims)


def slope(function: Callable[[Expr], Expr], at: Any, *axes: str) -> Expr:
    """The derivative of a function that works entry by entry along these axes."""
    name = function(variable("argument", *axes)).digest.hex()  # unlike any name inside it
    argument = variable(name, *axes)
    return node("gradient", [function(argument), argument, expr(at)], axes)


def in_order(outputs: Iterable[Expr], stop: Callable[[Expr], bool] = lambda x: False) -> list[Expr]:
    """Every node behind `outputs`, each after its arguments. It does not look behind a `stop`."""
    found: dict[Expr, None] = {}

    def visit(x: Expr) -> None:
        if x not in found:
            for arg in () if stop(x) else x.args:
                visit(arg)
            found[x] = None

    for output in outputs:
        visit(output)
    return list(found)


def symbols(*outputs: Expr) -> dict[str, Expr]:
    """The variables and data that the formulas read, by name."""
    nodes = in_order(outputs)
    bound = {x.args[1] for x in nodes if x.op == "gradient" and x.args[1] is not x.args[2]}
    return {x.detail.name: x for x in nodes if x.op == "symbol" and x not in bound}


def with_args(x: Expr, args: list[Expr]) -> Expr:
    """The operation of `x` on other arguments."""
    if all(new is old for new, old in zip(args, x.args, strict=True)):
        return x
    match x.op:
        case "sum":
            return total(args[0], x.detail)
        case "largest" | "last":
            return node(x.op, args, args[0].dims - {x.detail}, x.detail)
        case "rename":
            return rename(args[0], *x.detail)
        case "log_density":
            return node(x.op, args, frozenset().union(*(arg.dims for arg in args)), x.detail)
    fixed_shape = x.op == "gradient" or x.detail is not None
    return node(x.op, args, x.dims, x.detail) if fixed_shape else apply(x.op, *args)


def rewrite(outputs: Iterable[Expr], rule: Callable[[Expr], Expr]) -> list[Expr]:
    """Apply `rule` to every node, from the symbols upwards."""
    outputs, new = list(outputs), dict[Expr, Expr]()
    for x in in_order(outputs):
        new[x] = rule(with_args(x, [new[arg] for arg in x.args]))
    return [new[x] for x in outputs]


def substitute(x: Expr, values: Mapping[str, Any]) -> Expr:
    """`x` with other formulas in place of the symbols that have these names."""

    def rule(y: Expr) -> Expr:
        return expr(values.get(y.detail.name, y)) if y.op == "symbol" else y

    return rewrite([x], rule)[0]


def to_json(outputs: list[Expr]) -> Any:
    nodes = {x: i for i, x in enumerate(in_order(outputs))}
    rows = [[x.op, [nodes[arg] for arg in x.args], sorted(x.dims), x.detail] for x in nodes]
    return rows, [nodes[x] for x in outputs]


def from_json(saved: Any) -> list[Expr]:
    nodes: list[Expr] = []
    for op, args, dims, detail in saved[0]:
        if op == "symbol":
            detail = Symbol(detail[0], tuple(detail[1]), detail[2])
        elif isinstance(detail, list):
            detail = tuple(detail)
        nodes.append(node(op, [nodes[i] for i in args], dims, detail))
    return [nodes[i] for i in saved[1]]
