"""A numba type for `WIDTH` doubles that move through one SIMD instruction.

Code written on `Lanes` reads as scalar code for one subject and runs for `WIDTH` subjects at
once. LLVM maps the vectors onto whatever the processor has, so nothing depends on a loop being
auto-vectorised or on one instruction set.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, infer_global, signature
from numba.extending import intrinsic, lower_builtin, models, register_model

WIDTH = 8
_DOUBLES = ir.VectorType(ir.DoubleType(), WIDTH)
_INTEGERS = ir.VectorType(ir.IntType(64), WIDTH)

type Lanes = Any
"""The annotation for a `LanesType` value, which exists in compiled code only."""


class LanesType(types.Type):
    def __init__(self) -> None:
        super().__init__(name=f"Lanes{WIDTH}")


LANES = LanesType()


@register_model(LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: LanesType) -> None:
        super().__init__(manager, numba_type, _DOUBLES)


def _vectors(context: Any, builder: Any, sig: Any, args: Any) -> list[Any]:
    """The arguments as vectors, with each plain number copied to every lane."""

    def vector(value: Any, kind: Any) -> Any:
        if kind == LANES:
            return value
        number = context.cast(builder, value, kind, types.float64)
        first = builder.insert_element(_DOUBLES(None), number, ir.IntType(32)(0))
        return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), WIDTH)(None))

    return [vector(value, kind) for value, kind in zip(args, sig.args, strict=True)]


class _Arithmetic(AbstractTemplate):
    def generic(self, args: Any, kws: Any) -> Any:
        if LANES in args and all(arg == LANES or isinstance(arg, types.Number) for arg in args):
            return signature(LANES, *args)


def _register(instruction: str, *operators: Callable[..., Any]) -> None:
    def lower(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        operands = _vectors(context, builder, sig, args)
        return getattr(builder, instruction)(*operands, flags=("contract",))

    for function in operators:
        infer_global(function)(_Arithmetic)
        lower_builtin(function, LanesType)(lower)
        lower_builtin(function, LanesType, types.Any)(lower)
        lower_builtin(function, types.Number, LanesType)(lower)


_register("fadd", operator.add, operator.iadd)
_register("fsub", operator.sub, operator.isub)
_register("fmul", operator.mul, operator.imul)
_register("fdiv", operator.truediv, operator.itruediv)
_register("fneg", operator.neg)


def _lanewise(emit: Callable[..., Any], *kinds: Any) -> tuple[Any, Callable[..., Any]]:
    return LANES(*kinds), lambda c, b, sig, args: emit(b, *_vectors(c, b, sig, args))


@intrinsic
def splat(typing: Any, x: Any) -> Any:
    """One number in every lane."""
    return _lanewise(lambda builder, x: x, x)


@intrinsic
def where_less(typing: Any, a: Any, b: Any, yes: Any, no: Any) -> Any:
    """`yes` in the lanes where `a < b`, and `no` elsewhere."""

    def emit(builder: Any, a: Any, b: Any, yes: Any, no: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", a, b), yes, no)

    return _lanewise(emit, a, b, yes, no)


def _builtin(builder: Any, name: str, result: Any, *args: Any, **flags: Any) -> Any:
    kind = ir.FunctionType(result, [arg.type for arg in args])
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{WIDTH}f64")
    return builder.call(function, args, **flags)


@intrinsic
def sqrt(typing: Any, x: Any) -> Any:
    return _lanewise(lambda builder, x: _builtin(builder, "sqrt", _DOUBLES, x), x)


@intrinsic
def total(typing: Any, x: Any) -> Any:
    """The sum over lanes."""

    def emit(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        zero = ir.DoubleType()(0.0)
        return _builtin(builder, "vector.reduce.fadd", zero.type, zero, *args, fastmath=["reassoc"])

    return types.float64(x), emit


def _bitwise(instruction: str) -> Any:
    """An integer instruction applied to the bits of each lane and to one integer."""

    @intrinsic
    def apply(typing: Any, x: Any, integer: Any) -> Any:
        if not isinstance(integer, types.IntegerLiteral):
            return None

        def emit(context: Any, builder: Any, sig: Any, args: Any) -> Any:
            bits = builder.bitcast(args[0], _INTEGERS)
            result = getattr(builder, instruction)(bits, _INTEGERS(integer.literal_value))
            return builder.bitcast(result, _DOUBLES)

        return LANES(x, integer), emit

    return apply


bits_add, bits_and, bits_left, bits_right = map(_bitwise, ("add", "and_", "shl", "lshr"))


@intrinsic
def lane(typing: Any, x: Any, index: Any) -> Any:
    """The number in one lane."""
    return types.float64(x, types.intp), lambda c, builder, s, a: builder.extract_element(*a)


@intrinsic
def with_lane(typing: Any, x: Any, index: Any, value: Any) -> Any:
    """`x` with one lane replaced."""
    sig = LANES(x, types.intp, types.float64)
    return sig, lambda c, builder, s, a: builder.insert_element(a[0], a[2], a[1])
