"""The value of a formula, as a NumPy array or as a PyTensor tensor."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from pmprog.compile.expressions import SUBJECT, Expr

DRAW, ROW = "draw", "row"
_LONG = {DRAW: 1, SUBJECT: 2, ROW: 2}  # NumPy is quickest with the long axes last

# PyTensor's names, where they differ from NumPy's and SciPy's.
IN_PYTENSOR = {
    **{"subtract": "sub", "multiply": "mul", "divide": "true_div", "negative": "neg"},
    **{"less": "lt", "less_equal": "le", "greater": "gt", "greater_equal": "ge"},
    **{"equal": "eq", "not_equal": "neq", "logical_and": "and_", "logical_or": "or_"},
    **{"absolute": "abs", "where": "switch", "expit": "sigmoid", "power": "pow"},
}
COMPARISONS = {
    *("less", "less_equal", "greater", "greater_equal", "equal", "not_equal"),
    *("logical_and", "logical_or"),
}


class Labelled(NamedTuple):
    """An array with a name for each axis."""

    array: Any
    axes: tuple[str, ...]

    def along(self, axes: Sequence[str]) -> Any:
        """The array with these axes in this order. One that it lacks has a length of 1."""
        if self.axes == tuple(axes):
            return self.array
        order = [self.axes.index(axis) for axis in axes if axis in self.axes]
        ordered = self.array.transpose(order) if len(self.axes) > 1 else self.array
        return ordered[tuple(slice(None) if axis in self.axes else None for axis in axes)]

    def with_first(self, *axes: str) -> Any:
        """The array with these axes first, and any others after them."""
        return self.along([*axes, *(axis for axis in self.axes if axis not in axes)])

    def at(self, axis: str, index: int) -> Labelled:
        """One position along an axis, if it has that axis."""
        if axis not in self.axes:
            return self
        array = self.array[(slice(None),) * self.axes.index(axis) + (index,)]
        return Labelled(array, tuple(other for other in self.axes if other != axis))

    def by_row(self, indices: Mapping[str, Any], name: str = ROW) -> Labelled:
        """With one axis of rows in place of these axes. Each row has an index along each."""
        picked = [axis for axis in self.axes if axis in indices]
        if not picked:
            return self
        others = [axis for axis in self.axes if axis not in indices]
        rows = self.along(picked + others)[tuple(indices[axis] for axis in picked)]
        return Labelled(rows, (name, *others))


def _in_numpy(op: str, *args: Any) -> Any:
    if op == "expit":
        return 1 / (1 + np.exp(-args[0]))
    if op == "softplus":
        return np.logaddexp(0, *args)
    if hasattr(np, op):
        options = {} if op == "where" else {"order": "C"}
        return np.asarray(getattr(np, op)(*args, **options), float)
    from scipy import special

    return getattr(special, op)(*args)


def in_pytensor(op: str, *args: Any) -> Any:
    import pytensor.tensor as pt

    if op.startswith("logical"):
        args = tuple(pt.neq(arg, 0) for arg in args)
    result = getattr(pt, IN_PYTENSOR.get(op, op))(*args)
    return result.astype("float64") if op in COMPARISONS else result


class Evaluator:
    """Computes formulas, and remembers each node's value.

    `known` gives the value of every symbol, and may give that of any other node. Its arrays can
    have more axes than the formula names, such as one for the draws.
    """

    def __init__(
        self, known: Callable[[Expr], Labelled | None], operation: Callable[..., Any] = _in_numpy
    ) -> None:
        self._known, self._operation, self._values = known, operation, dict[Expr, Labelled]()

    def __call__(self, x: Expr) -> Labelled:
        with np.errstate(all="ignore"):  # `where` computes the side that it leaves out, too
            return self._value(x)

    def _value(self, x: Expr) -> Labelled:
        if x not in self._values:
            self._values[x] = self._known(x) or self._compute(x)
        return self._values[x]

    def _compute(self, x: Expr) -> Labelled:
        if x.op == "symbol":
            raise KeyError(x.detail.name)
        if x.op == "constant":
            return Labelled(np.float64(x.detail), ())
        args = [self._value(arg) for arg in x.args]
        array, axes = args[0]
        if x.op == "rename":
            return Labelled(array, tuple(x.detail[1] if a == x.detail[0] else a for a in axes))
        if x.op in ("sum", "largest"):
            reduce = array.sum if x.op == "sum" else array.max
            kept = tuple(axis for axis in axes if axis != x.detail)
            return Labelled(reduce(axis=axes.index(x.detail)), kept)
        names = {axis for arg in args for axis in arg.axes}
        axes = tuple(sorted(names, key=lambda axis: (_LONG.get(axis, 0), axis)))
        return Labelled(self._operation(x.op, *(arg.along(axes) for arg in args)), axes)
