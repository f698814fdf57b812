"""Writing LLVM code with Python's operators.

A function written with these pieces runs once, and leaves behind the code that it describes:
`a * b` writes a multiplication, and `for i in loop(n)` writes a loop. A value of the kind `LANES`
is `WIDTH` numbers that move through one SIMD instruction, so code reads as if for one subject and
runs for eight. LLVM maps the lanes onto whatever the processor has.
"""

import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

WIDTH = 8
INTEGER, FLOAT, LANES, POINTER, FLAG = "i64", "double", f"<{WIDTH} x double>", "ptr", "i1"
_MASK, _LANE_BITS = f"<{WIDTH} x i1>", f"<{WIDTH} x i64>"

type Number = Value | float


@dataclass
class _Body:
    variables: list[str] = field(default_factory=list)
    lines: list[str] = field(default_factory=list)
    declarations: dict[str, str] = field(default_factory=dict)


_BODY: ContextVar[_Body] = ContextVar("body")


def _write(line: str) -> None:
    _BODY.get().lines.append(line)


def _new_name() -> str:
    return f"v{len(_BODY.get().lines)}"


def instruction(kind: str, text: str) -> Value:
    name = f"%{_new_name()}"
    _write(f"{name} = {text}")
    return Value(kind, name)


def _operator(on_floats: str, on_integers: str, *, swapped: bool = False) -> Any:
    def apply(a: Value, b: Number) -> Value:
        first, second = _same_kind(b, a) if swapped else _same_kind(a, b)
        name = on_integers if first.kind == INTEGER else on_floats
        kind = first.kind if "cmp" not in name else _MASK if first.kind == LANES else FLAG
        return instruction(kind, f"{name} {first}, {second.name}")

    return apply


@dataclass(frozen=True, eq=False)
class Value:
    """A number in the code being written. In arithmetic a comparison counts as 0 or 1."""

    kind: str
    name: str

    __add__ = __radd__ = _operator("fadd contract", "add nsw")
    __mul__ = __rmul__ = _operator("fmul contract", "mul nsw")
    __sub__ = _operator("fsub contract", "sub nsw")
    __rsub__ = _operator("fsub contract", "sub nsw", swapped=True)
    __truediv__ = _operator("fdiv", "sdiv")
    __rtruediv__ = _operator("fdiv", "sdiv", swapped=True)
    __lt__ = _operator("fcmp olt", "icmp slt")
    __le__ = _operator("fcmp ole", "icmp sle")
    __gt__ = _operator("fcmp ogt", "icmp sgt")
    __ge__ = _operator("fcmp oge", "icmp sge")
    equals = _operator("fcmp oeq", "icmp eq")
    differs = _operator("fcmp une", "icmp ne")

    def __neg__(self) -> Value:
        (x,) = _same_kind(self)
        return instruction(x.kind, f"fneg contract {x}")

    def __bool__(self) -> bool:
        raise TypeError("This value is known only when the code runs: use `when` or `where`.")

    def __str__(self) -> str:
        return f"{self.kind} {self.name}"


def convert(x: Number, kind: str) -> Value:
    """`x` as a wider kind. One number is copied to every lane."""
    if not isinstance(x, Value):
        text = str(x) if kind == INTEGER else "0x" + struct.pack(">d", x).hex().upper()
        return Value(kind, f"splat (double {text})" if kind == LANES else text)
    if x.kind == kind:
        return x
    if kind == LANES and x.kind != _MASK:
        first = instruction(LANES, f"insertelement {LANES} poison, {convert(x, FLOAT)}, i32 0")
        return instruction(
            LANES, f"shufflevector {first}, {LANES} poison, <{WIDTH} x i32> zeroinitializer"
        )
    return instruction(kind, f"{'sitofp' if x.kind == INTEGER else 'uitofp'} {x} to {kind}")


def _same_kind(*values: Number) -> list[Value]:
    kinds = {x.kind if isinstance(x, Value) else type(x) for x in values}
    kind = LANES if kinds & {LANES, _MASK} else INTEGER if kinds <= {INTEGER, int} else FLOAT
    return [convert(x, kind) for x in values]


def where(condition: Value, yes: Number, no: Number) -> Value:
    """`yes` where `condition` holds, and `no` elsewhere."""
    if condition.kind not in (FLAG, _MASK):
        condition = condition.differs(0)
    a, b = (
        (convert(x, LANES) for x in (yes, no)) if condition.kind == _MASK else _same_kind(yes, no)
    )
    return instruction(a.kind, f"select {condition}, {a}, {b}")


def call(function: str | Value, kind: str, *arguments: Value) -> Value:
    """Call a C function or an LLVM intrinsic, by name or by address. It returns a `kind`."""
    if isinstance(function, str):
        kinds = ", ".join(x.kind for x in arguments)
        _BODY.get().declarations[function] = f"declare {kind} @{function}({kinds})"
    target = f"@{function}" if isinstance(function, str) else function.name
    return instruction(kind, f"call {kind} {target}({', '.join(map(str, arguments))})")


def intrinsic(name: str, x: Number) -> Value:
    """A function of one number that LLVM has, such as `sqrt` or `fabs`."""
    (x,) = _same_kind(x, 0.0)[:1]
    return call(f"llvm.{name}.{f'v{WIDTH}' if x.kind == LANES else ''}f64", x.kind, x)


def bitwise(operation: str, x: Value, integer: int) -> Value:
    """An integer instruction applied to the bits of each lane."""
    bits = instruction(_LANE_BITS, f"bitcast {x} to {_LANE_BITS}")
    changed = instruction(_LANE_BITS, f"{operation} {bits}, splat (i64 {integer})")
    return instruction(LANES, f"bitcast {changed} to {LANES}")


def lane_sum(x: Value) -> Value:
    name = f"llvm.vector.reduce.fadd.v{WIDTH}f64"
    _BODY.get().declarations[name] = f"declare double @{name}(double, {LANES})"
    return instruction(FLOAT, f"call reassoc double @{name}(double -0.0, {x})")


def each_lane(function: Callable[..., Value], *arguments: Number) -> Value:
    """Apply a function of single numbers, such as one of the C library, lane by lane."""
    values = _same_kind(*arguments)
    if values[0].kind != LANES:
        return function(*values)
    result = Variable(convert(0.0, LANES))
    for i in loop(convert(WIDTH, INTEGER)):
        value = function(*(instruction(FLOAT, f"extractelement {x}, {i}") for x in values))
        result.value = instruction(LANES, f"insertelement {result.value}, {value}, {i}")
    return result.value


class Variable:
    """A value that a loop or a branch can change."""

    def __init__(self, first: Value) -> None:
        self._kind, self._place = first.kind, f"%{_new_name()}.place"
        _BODY.get().variables.append(f"{self._place} = alloca {first.kind}")
        self.value = first

    @property
    def value(self) -> Value:
        return instruction(self._kind, f"load {self._kind}, ptr {self._place}")

    @value.setter
    def value(self, new: Number) -> None:
        _write(f"store {convert(new, self._kind)}, ptr {self._place}")


@contextmanager
def when(condition: Value) -> Iterator[None]:
    """The block runs only if `condition`, a single comparison, holds."""
    name = _new_name()
    _write(f"br {condition}, label %{name}.yes, label %{name}.end\n{name}.yes:")
    yield
    _write(f"br label %{name}.end\n{name}.end:")


def loop(stop: Value | int, start: Value | int = 0) -> Iterator[Any]:
    """Like `range`. Python passes through the body once, with a `Value` for the index.

    If both ends are plain integers it is `range`, so the body is written out for each index.
    """
    if isinstance(start, int) and isinstance(stop, int):
        yield from range(start, stop)
        return
    index, name = Variable(convert(start, INTEGER)), _new_name()
    _write(f"br label %{name}.test\n{name}.test:")
    i = index.value
    with when(i < stop):
        yield i
        index.value = i + 1
        _write(f"br label %{name}.test\n{name}.unreached:")


@dataclass(frozen=True)
class Array:
    """Items of one kind in C order, with no check on indices. Only its first axis may be longer
    than `shape` says."""

    pointer: Value
    kind: str
    shape: Sequence[Value | int] = (0,)

    def address(self, index: Any) -> Value:
        indices = index if isinstance(index, tuple) else (index,)
        offset = indices[0] if indices else 0
        for length, i in zip(self.shape[1:], indices[1:], strict=True):
            offset = offset * length + i
        text = f"getelementptr inbounds {self.kind}, {self.pointer}, {convert(offset, INTEGER)}"
        return instruction(POINTER, text)

    def __getitem__(self, index: Any) -> Value:
        return instruction(self.kind, f"load {self.kind}, {self.address(index)}, align 8")

    def __setitem__(self, index: Any, value: Number) -> None:
        _write(f"store {convert(value, self.kind)}, {self.address(index)}, align 8")

    def prefetch(self, index: Any) -> None:
        """Start loading an item into the processor's cache."""
        _BODY.get().declarations["prefetch"] = "declare void @llvm.prefetch.p0(ptr, i32, i32, i32)"
        _write(f"call void @llvm.prefetch.p0({self.address(index)}, i32 0, i32 3, i32 1)")


def table_entry(table: Value, position: int, kind: str) -> Value:
    """One of the 8-byte words at `table`, which do not change during a call."""
    address = Array(table, INTEGER).address(position)
    return instruction(kind, f"load {kind}, {address}, !invariant.load !{{}}")


def source(describe: Callable[..., Number | None], *kinds: str) -> str:
    """The LLVM module of a C function `int routine(...)` with arguments of these kinds."""
    arguments = [Value(kind, f"%argument{i}") for i, kind in enumerate(kinds)]
    token = _BODY.set(body := _Body())
    try:
        returned = describe(*arguments)
        status = convert(0 if returned is None else returned, INTEGER)
        _write(f"ret {instruction('i32', f'trunc {status} to i32')}")
    finally:
        _BODY.reset(token)
    header = f"define i32 @routine({', '.join(map(str, arguments))}) nounwind {{"
    return "\n".join([*body.declarations.values(), header, *body.variables, *body.lines, "}"])
