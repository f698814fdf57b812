"""Where generated code finds each array, and keeps each value that it needs again.

The code gets one table of lengths and addresses, so it serves a cohort of any size. This lists what
it wants there, and `functions` fills it in.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from pmprog.compile.expressions import FEATURE, SUBJECT, Expr, is_cell
from pmprog.compile.schedule import is_carried, is_given
from pmprog.native import code
from pmprog.native.code import FLOAT, INTEGER, LANES, POINTER, Array, Value, Variable

type Index = dict[str, Any]
"""By dimension: a `Value`, or a plain integer where it is unrolled."""

_AHEAD = 64  # rows to prefetch; the cells of a large cohort do not stay in the cache


def kind_of(x: Expr) -> str:
    return LANES if SUBJECT in x.dims else FLOAT


def _is_shared(x: Expr) -> bool:
    """Whether the caller owns its array."""
    return x.op == "output" or (x.op == "symbol" and not x.fixed and not is_carried(x))


def axes_of(x: Expr) -> list[str]:
    """The order of its axes in memory, after the block of subjects and before the lane."""
    if _is_shared(x):
        return [axis for axis in x.detail[1] if axis != SUBJECT]
    return sorted(x.dims - {SUBJECT}, key=lambda dim: (is_cell(dim), dim))


class _Registers:
    """Stands in for an array whose axes are all unrolled."""

    def __init__(self, kind: str) -> None:
        self._kind, self._variables = kind, dict[Any, Variable]()

    def __getitem__(self, index: Any) -> Value:
        return self._variables[index if isinstance(index, tuple) else (index,)].value

    def __setitem__(self, index: Any, value: Any) -> None:
        key = index if isinstance(index, tuple) else (index,)
        if key in self._variables:
            self._variables[key].value = value
        else:
            self._variables[key] = Variable(code.convert(value, self._kind))


class Memory:
    def __init__(
        self, table: Value, unrolled: Mapping[str, int], local: Mapping[Expr, int]
    ) -> None:
        self._table, self._unrolled, self._local = table, unrolled, local
        self.wanted: dict[tuple[Any, ...], int] = {}
        self.constants: dict[Expr, int] = {}
        self.block: Any = None
        """The current block of subjects."""
        self._registers: dict[tuple[bytes, str], _Registers] = {}
        self._scratch: dict[tuple[bytes, str], int] = {}

    def _entry(self, kind: str, *what: Any) -> Value:
        return code.table_entry(self._table, self.wanted.setdefault(what, len(self.wanted)), kind)

    def length(self, dim: str) -> Any:
        return self._unrolled[dim] if dim in self._unrolled else self._entry(INTEGER, "length", dim)

    def _array(self, kind: str, axes: Sequence[str], *what: Any) -> Array:
        return Array(self._entry(POINTER, *what), kind, [self.length(axis) for axis in axes])

    def of_block(self, name: str, kind: str) -> Value:
        """An attribute of the layout's `Blocks`."""
        return self._array(kind, ["block"], "blocks", name)[self.block]

    def of_cells(self, name: str, dim: str, kind: str, index: Index) -> Value:
        """An attribute of the rows of these cells, for this block and feature."""
        return self._array(kind, ["block", FEATURE], "cells", dim, name)[self.block, index[FEATURE]]

    def place(self, x: Expr, kind: str | None = None) -> Any:
        """Where `x` is kept. A sum over subjects also has a place for its lanes."""
        kind, axes = kind or kind_of(x), axes_of(x)
        what: tuple[Any, ...]
        if _is_shared(x):
            what = (x.op, x.detail[0])
        elif is_given(x):
            what = ("constant", self.constants.setdefault(x, len(self.constants)), *axes)
        elif all(axis in self._unrolled for axis in axes):
            return self._registers.setdefault((x.digest, kind), _Registers(kind))
        else:
            number = self._scratch.setdefault((x.digest, kind), len(self._scratch))
            return self._array(kind, axes, "scratch", number, kind == LANES, *axes)
        array = self._array(kind, axes, *what)
        if kind != LANES or any(map(is_cell, axes)):
            return array
        start = self.block * self._entry(INTEGER, "stride", *what)
        return Array(Array(array.pointer, kind).address(start), kind, array.shape)

    def _entry_of(self, x: Expr, index: Index, kind: str | None) -> tuple[Any, tuple[Any, ...]]:
        """An array and an index. A pass's local values share one array, with a row a cell."""
        axes = axes_of(x)
        if x not in self._local:
            return self.place(x, kind), tuple(index[axis] for axis in axes)
        width = max(self._local.values()) + 1
        rows = Array(self._entry(POINTER, "rows", axes[-1], width), LANES, (0, width))
        return rows, (index[axes[-1]], self._local[x])

    def read(self, x: Expr, index: Index, kind: str | None = None) -> Value:
        if x.op == "constant":
            return code.convert(x.detail, FLOAT)
        if is_given(x) and (cells := [dim for dim in x.dims if is_cell(dim)]):
            rows, row = Array(self.place(x).pointer, LANES), index[f"row of {cells[0]}"]
            rows.prefetch(row + _AHEAD)
            return rows[row]
        array, at = self._entry_of(x, index, kind)
        return array[at]

    def write(self, x: Expr, index: Index, value: Any, kind: str | None = None) -> None:
        array, at = self._entry_of(x, index, kind)
        array[at] = value
