"""From formulas that are written out in full to the source of one C function, `routine(table)`."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial, reduce
from typing import Any

from pmprog.compile import expressions as ex
from pmprog.compile.expressions import FEATURE, SUBJECT, Expr, UnsupportedError, is_cell
from pmprog.compile.memory import Index, Memory, axes_of, kind_of
from pmprog.compile.operations import ELEMENTWISE, MATRIX, RISING
from pmprog.compile.primitives import COLUMNS, ROWS
from pmprog.compile.schedule import REDUCTIONS, Nest, Schedule, is_carried, is_given
from pmprog.native import code, special
from pmprog.native.code import INTEGER, LANES, POINTER, Value, Variable, loop

type _Entry = tuple[Expr, tuple[int, ...]]
"""A node, and a position along its unrolled dimensions."""


def _empty(x: Expr) -> float:
    """A reduction of nothing."""
    return -math.inf if x.op == "largest" else 0.0


def _combine(x: Expr, a: Value, b: Value) -> Value:
    return a + b if x.op == "sum" else b if x.op == "last" else special.maximum(a, b)


class _Writer:
    def __init__(self, table: Value, plan: Schedule, unrolled: Mapping[str, int]) -> None:
        self.memory, self._plan, self._unrolled = (
            Memory(table, unrolled, plan.local),
            plan,
            unrolled,
        )
        self._values: dict[_Entry, Value] = {}
        """What the current turn of a loop has computed."""
        self._carried: dict[str, Variable] = {}

    def _loops(self, dims: Sequence[str], index: Index, backwards: bool = False) -> Iterator[Index]:
        if not dims:
            yield index
        elif is_cell(dim := dims[0]):
            start = self.memory.of_cells("first_row", dim, INTEGER, index)
            rows = self.memory.of_cells("rows", dim, INTEGER, index)
            for turn in loop(rows):
                j = rows - 1 - turn if backwards else turn
                yield from self._loops(dims[1:], index | {dim: j, f"row of {dim}": start + j})
        else:
            for i in loop(self.memory.length(dim)):
                yield from self._loops(dims[1:], index | {dim: i})

    def _written_out(self, dims: Iterable[str], index: Index) -> Iterator[Index]:
        return self._loops(sorted(self._unrolled.keys() & dims), index)

    def _entry(self, x: Expr, index: Index) -> _Entry:
        return x, tuple(index[dim] for dim in sorted(self._unrolled.keys() & x.dims))

    def _value(self, x: Expr, index: Index) -> Value:
        if x.op == "rename" and not is_given(x):
            renamed = index | {x.detail[0]: index[x.detail[1]]}
            read = self._value if x.detail[0] in self._unrolled else self.memory.read
            return read(x.args[0], renamed)
        entry = self._entry(x, index)
        if entry not in self._values:
            self._values[entry] = self.memory.read(x, index)
        return self._values[entry]

    def _compute(self, x: Expr, index: Index) -> Value:
        if x.op in REDUCTIONS:
            parts = (self._value(x.args[0], at) for at in self._written_out([x.detail], index))
            return reduce(partial(_combine, x), parts)
        if is_carried(x):
            return self._carried[x.detail.name].value
        args = [self._value(arg, index) for arg in x.args]
        if x.op in RISING:
            for op, value in zip(RISING, special.rising_factorials(*args), strict=True):
                self._values[self._entry(ex.apply(op, *x.args), index)] = value
            return self._value(x, index)
        if x.op != "output" and x.op not in ELEMENTWISE:
            raise UnsupportedError(x.op)
        return args[0] if x.op == "output" else ELEMENTWISE[x.op](*args)

    def _filled(self, dim: str, index: Index) -> Value:
        """The lanes that have a cell in this row."""
        return index[dim] < self.memory.of_cells("filled", dim, LANES, index)

    def _accumulated(self, x: Expr, so_far: Value, index: Index) -> Value:
        """With one more entry. Lanes that hold no cell or no subject add nothing."""
        more = _combine(x, so_far, self._value(x.args[0], index))
        if is_cell(x.detail):
            return code.where(self._filled(x.detail, index), more, so_far)
        if x.detail == SUBJECT:
            return code.where(self.memory.of_block("live", LANES), more, so_far)
        return more

    def _turn(self, nodes: list[Expr], outer: Index, sums: dict[_Entry, Variable]) -> None:
        """The body of the innermost loop."""
        self._values = {}
        for x in (x for x in nodes if x.op != "carry"):
            for index in self._written_out(x.dims, outer):
                entry = self._entry(x, index)
                if entry in sums:
                    sums[entry].value = self._accumulated(x, sums[entry].value, index)
                elif self._plan.accumulates(x):
                    kind = kind_of(x.args[0])
                    so_far = self.memory.read(x, index, kind)
                    self.memory.write(x, index, self._accumulated(x, so_far, index), kind)
                else:
                    if entry not in self._values:
                        self._values[entry] = code.convert(self._compute(x, index), kind_of(x))
                    if x.op == "output" or x in self._plan.stored:
                        self.memory.write(x, index, self._values[entry])

    def _hand_on(self, carries: list[Expr], dim: str, index: Index) -> None:
        following = [self._value(x.args[0], index) for x in carries]
        for x, value in zip(carries, following, strict=True):
            variable = self._carried[x.detail[0]]
            variable.value = code.where(self._filled(dim, index), value, variable.value)

    def _matrix_entry(self, x: Expr, *indices: Any) -> Value:
        self._values = {}
        return self._value(x, dict(zip((ROWS, COLUMNS), indices, strict=False)))

    def _pass(self, nests: list[Nest]) -> None:
        if len(nests) == 1:
            return self._nest(nests[0])
        for index in self._loops([FEATURE], {}):
            for nest in nests:
                self._nest(nest._replace(loops=nest.loops[1:]), index)

    def _nest(self, nest: Nest, within: Index | None = None) -> None:
        first, outer, inner = nest.nodes[0], nest.loops[:-1], nest.loops[-1:]
        if first.op in MATRIX:
            readers = (partial(self._matrix_entry, arg) for arg in first.args)
            MATRIX[first.op](self.memory.length(ROWS), self.memory.place(first), *readers)
            return
        reductions = [x for x in nest.nodes if self._plan.accumulates(x) and x.detail != SUBJECT]
        for x in reductions:
            for index in self._loops(axes_of(x), {}) if x.detail not in inner else ():
                self.memory.write(x, index, _empty(x))
        carries = [x for x in nest.nodes if x.op == "carry"]
        innermost = [x for x in reductions if x.detail in inner]
        for index in self._loops(outer, within or {}):
            entries = [(x, at) for x in innermost for at in self._written_out(x.dims, index)]
            sums = {
                self._entry(x, at): Variable(code.convert(_empty(x), kind_of(x)))
                for x, at in entries
            }
            self._carried = {x.detail[0]: Variable(code.convert(0.0, LANES)) for x in carries}
            for full in self._loops(inner, index, any(x.detail[1] for x in carries)):
                self._turn(nest.nodes, full, sums)
                if carries:
                    self._hand_on(carries, inner[0], full)
            if sums and is_cell(inner[0]):
                with code.when(self.memory.of_block("spread", INTEGER) > 0):
                    for so_far in sums.values():
                        so_far.value = code.lane_sum(so_far.value)
            for x, at in entries:
                self.memory.write(x, at, sums[self._entry(x, at)].value)

    def write(self) -> None:
        plan, memory = self._plan, self.memory
        over_subjects = [x for x in plan.nodes if x.op == "sum" and x.detail == SUBJECT]
        for nest in plan.before:
            self._nest(nest)
        for x in over_subjects:
            for index in self._loops(axes_of(x), {}):
                memory.write(x, index, 0.0, LANES)
        for block in loop(memory.length("block")):
            memory.block = block
            for nests in plan.passes:
                self._pass(nests)
        for x in over_subjects:
            for index in self._loops(axes_of(x), {}):
                memory.write(x, index, code.lane_sum(memory.read(x, index, LANES)))
        for nest in plan.after:
            self._nest(nest)


def generate(outputs: list[Expr], unrolled: Mapping[str, int]) -> tuple[str, dict[str, Any]]:
    """The source, and what it needs: the table's entries, and the formulas of its constants."""
    needs: dict[str, Any] = {}

    def describe(table: Value) -> None:
        writer = _Writer(table, Schedule(outputs, unrolled), unrolled)
        writer.write()
        needs["table"] = list(writer.memory.wanted)
        needs["constants"] = ex.to_json(list(writer.memory.constants))

    return code.source(describe, POINTER), needs
