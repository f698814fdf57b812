"""From formulas to the source of one C function, `routine(table)`.

The table holds every length and address, so the same code serves a cohort of any size, with any
number of features or sources. The generator lists what it wants there, and `functions` fills it.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

from pmprog.compile import expressions as ex
from pmprog.compile.expressions import FEATURE, SUBJECT, Expr, UnsupportedError, is_cell
from pmprog.compile.hoisting import hoist
from pmprog.compile.operations import ELEMENTWISE, MATRIX, RISING
from pmprog.compile.primitives import COLUMNS, ROWS
from pmprog.compile.schedule import REDUCTIONS, Nest, is_given, schedule
from pmprog.native import code, special
from pmprog.native.code import FLOAT, INTEGER, LANES, POINTER, Array, Value, Variable, loop

type Index = dict[str, Value]

_AHEAD = 64  # rows to prefetch; the cells of a large cohort do not stay in the cache


class _Register:
    """Stands in for an array with no axes."""

    def __init__(self, kind: str) -> None:
        self._variable = Variable(code.convert(0.0, kind))

    def __getitem__(self, index: Any) -> Value:
        return self._variable.value

    def __setitem__(self, index: Any, value: Any) -> None:
        self._variable.value = value


def _kind(x: Expr) -> str:
    return LANES if SUBJECT in x.dims else FLOAT


def _axes(x: Expr) -> list[str]:
    """The order of its axes in memory, after the block of subjects and before the lane."""
    if x.op == "output" or (x.op == "symbol" and not x.fixed):
        return [axis for axis in x.detail[1] if axis != SUBJECT]
    return sorted(x.dims - {SUBJECT}, key=lambda dim: (is_cell(dim), dim))


def _first(x: Expr) -> float:
    return 0.0 if x.op == "sum" else -math.inf


class _Writer:
    def __init__(self) -> None:
        self.wanted: dict[tuple[Any, ...], int] = {}
        self.constants: dict[Expr, int] = {}
        self._registers: dict[Expr, _Register] = {}
        self._scratch: dict[tuple[bytes, str], int] = {}

    def _entry(self, kind: str, *what: Any) -> Value:
        return code.table_entry(self._table, self.wanted.setdefault(what, len(self.wanted)), kind)

    def _array(self, kind: str, axes: Sequence[str], *what: Any) -> Array:
        lengths = [self._entry(INTEGER, "length", axis) for axis in axes]
        return Array(self._entry(POINTER, *what), kind, lengths)

    def _of_block(self, array: Array, *what: Any) -> Array:
        start = Array(array.pointer, array.kind).address(self._block * self._entry(INTEGER, *what))
        return Array(start, array.kind, array.shape)

    def _of_cells(self, name: str, dim: str, kind: str, index: Index) -> Value:
        array = self._array(kind, ["block", FEATURE], "cells", dim, name)
        return array[self._block, index[FEATURE]]

    def _memory(self, x: Expr, kind: str | None = None) -> Any:
        """Where `x` is kept. A sum over subjects also has a place for its lanes."""
        kind, axes = kind or _kind(x), _axes(x)
        what: tuple[Any, ...]
        if x.op == "output" or (x.op == "symbol" and not x.fixed):
            what = (x.op, x.detail[0])
        elif is_given(x):
            what = ("constant", self.constants.setdefault(x, len(self.constants)), *axes)
        elif axes or kind != _kind(x):
            number = self._scratch.setdefault((x.digest, kind), len(self._scratch))
            return self._array(kind, axes, "scratch", number, kind == LANES, *axes)
        else:
            return self._registers[x]
        array = self._array(kind, axes, *what)
        by_block = kind == LANES and not any(map(is_cell, axes))
        return self._of_block(array, "stride", *what) if by_block else array

    def _read(self, x: Expr, index: Index) -> Value:
        if x.op == "constant":
            return code.convert(x.detail, FLOAT)
        if x.op == "rename" and not is_given(x):
            return self._read(x.args[0], index | {x.detail[0]: index[x.detail[1]]})
        if is_given(x) and (cells := [dim for dim in x.dims if is_cell(dim)]):
            rows = Array(self._memory(x).pointer, LANES)
            rows.prefetch(index["row of " + cells[0]] + _AHEAD)
            return rows[index["row of " + cells[0]]]
        return self._memory(x)[tuple(index[axis] for axis in _axes(x))]

    def _write(self, x: Expr, index: Index, value: Any, kind: str | None = None) -> None:
        self._memory(x, kind)[tuple(index[axis] for axis in _axes(x))] = value

    def _loops(self, dims: Sequence[str], index: Index) -> Iterator[Index]:
        if not dims:
            yield index
        elif is_cell(dim := dims[0]):
            start = self._of_cells("first_row", dim, INTEGER, index)
            for j in loop(self._of_cells("rows", dim, INTEGER, index)):
                yield from self._loops(dims[1:], index | {dim: j, f"row of {dim}": start + j})
        else:
            for i in loop(self._entry(INTEGER, "length", dim)):
                yield from self._loops(dims[1:], index | {dim: i})

    def _by_block(self, name: str, kind: str) -> Value:
        return self._array(kind, ["block"], "blocks", name)[self._block]

    def _reduced(self, x: Expr, so_far: Value, value: Value, index: Index) -> Value:
        """One more entry in a sum. Lanes that hold no cell or no subject add nothing."""
        if x.op == "largest":
            return special.maximum(so_far, value)
        if is_cell(x.detail):
            filled = index[x.detail] < self._of_cells("filled", x.detail, LANES, index)
            return code.where(filled, so_far + value, so_far)
        if x.detail == SUBJECT:
            return code.where(self._by_block("live", LANES), so_far + value, so_far)
        return so_far + value

    def _body(self, nodes: list[Expr], index: Index, sums: dict[Expr, Variable]) -> None:
        values: dict[Expr, Value] = {}
        rising: dict[bytes, tuple[Value, ...]] = {}
        for x in nodes:
            args = [values[arg] if arg in values else self._read(arg, index) for arg in x.args]
            if x in sums:
                sums[x].value = self._reduced(x, sums[x].value, args[0], index)
            elif x.op in REDUCTIONS:
                kind = _kind(x.args[0])
                so_far = self._memory(x, kind)[tuple(index[axis] for axis in _axes(x))]
                self._write(x, index, self._reduced(x, so_far, args[0], index), kind)
            elif x.op == "output":
                self._write(x, index, args[0])
            else:
                if x.op in RISING:
                    key = b"".join(arg.digest for arg in x.args)
                    rising[key] = rising.get(key) or special.rising_factorials(*args)
                    values[x] = rising[key][RISING.index(x.op)]
                elif x.op in ELEMENTWISE:
                    values[x] = code.convert(ELEMENTWISE[x.op](*args), _kind(x))
                else:
                    raise UnsupportedError(x.op)
                if x in self._stored:
                    self._write(x, index, values[x])

    def _entries(self, x: Expr, *indices: Value) -> Value:
        return self._read(x, dict(zip((ROWS, COLUMNS), indices, strict=False)))

    def _nest(self, nest: Nest) -> None:
        first, outer, inner = nest.nodes[0], nest.loops[:-1], nest.loops[-1:]
        if first.op in MATRIX:
            readers = (partial(self._entries, arg) for arg in first.args)
            MATRIX[first.op](self._entry(INTEGER, "length", ROWS), self._memory(first), *readers)
            return
        reductions = [x for x in nest.nodes if x.op in REDUCTIONS and x.detail != SUBJECT]
        for x in reductions:
            for index in self._loops(_axes(x), {}) if x.detail not in inner else ():
                self._write(x, index, _first(x))
        for index in self._loops(outer, {}):
            sums = {
                x: Variable(code.convert(_first(x), _kind(x)))
                for x in reductions
                if x.detail in inner
            }
            for full in self._loops(inner, index):
                self._body(nest.nodes, full, sums)
            if sums and is_cell(inner[0]):
                with code.when(self._by_block("spread", INTEGER) > 0):
                    for so_far in sums.values():
                        so_far.value = code.lane_sum(so_far.value)
            for x, so_far in sums.items():
                self._write(x, index, so_far.value)

    def write(self, outputs: list[Expr], table: Value) -> None:
        self._table, plan = table, schedule(outputs)
        self._stored = plan.stored
        nodes = [x for part in plan[:3] for nest in part for x in nest.nodes]
        self._registers = {x: _Register(_kind(x)) for x in nodes if x in plan.stored}
        over_subjects = [x for x in nodes if x.op == "sum" and x.detail == SUBJECT]
        for nest in plan.before:
            self._nest(nest)
        for x in over_subjects:
            for index in self._loops(_axes(x), {}):
                self._write(x, index, 0.0, LANES)
        for self._block in loop(self._entry(INTEGER, "length", "block")):  # noqa: B020
            for nest in plan.each_subject:
                self._nest(nest)
        for x in over_subjects:
            for index in self._loops(_axes(x), {}):
                lanes = self._memory(x, LANES)[tuple(index.values())]
                self._write(x, index, code.lane_sum(lanes))
        for nest in plan.after:
            self._nest(nest)


def generate(outputs: list[Expr]) -> tuple[str, dict[str, Any]]:
    """The source, and what it needs: the table's entries, and the formulas of its constants."""
    from pmprog.compile.derivatives import with_gradients, with_log_densities

    steps: list[Callable[[list[Expr]], list[Expr]]]
    steps = [with_log_densities, hoist, with_gradients, hoist]
    for step in steps:
        outputs = step(outputs)
    writer = _Writer()
    source = code.source(partial(writer.write, outputs), POINTER)
    return source, {"table": list(writer.wanted), "constants": ex.to_json(list(writer.constants))}
