"""The arrays of compiled code: C order, and no negative indices.

numba wraps negative indices around at every access, which in short loops costs as much as the
arithmetic.
"""

import math
import operator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model
from numba.np.arrayobj import load_item, store_item

from pmprog.native.lanes import LANES


class Plain(types.Array):
    def __init__(self, dtype: types.Type, ndim: int) -> None:
        super().__init__(dtype, ndim, "C", name=f"Plain({dtype}, {ndim})", aligned=dtype != LANES)

    @property
    def key(self) -> Any:
        return self.name


register_model(Plain)(models.ArrayModel)


def floats(ndim: int = 1) -> Plain:
    return Plain(types.float64, ndim)


def integers(ndim: int = 1) -> Plain:
    return Plain(types.int64, ndim)


def lanes(ndim: int = 1) -> Plain:
    """An array of `Lanes`. In NumPy it has one more axis, of length `WIDTH`."""
    return Plain(LANES, ndim)


def aligned_zeros(*shape: int) -> np.ndarray:
    """Starts on a cache line, which NumPy does not promise, so that no vector straddles two."""
    raw = np.zeros(math.prod(shape) + 8)
    start = -raw.ctypes.data % 64 // 8
    return raw[start : start + math.prod(shape)].reshape(shape)


def _item(context: Any, builder: Any, sig: Any, args: Any) -> Any:
    """The pointer to `args[0][args[1]]`, which needs one integer for each axis."""
    kind, index = sig.args[:2]
    several = isinstance(index, types.BaseTuple)
    given = (
        zip(cgutils.unpack_tuple(builder, args[1]), index, strict=True)
        if several
        else [(args[1], index)]
    )
    indices = [context.cast(builder, value, of, types.intp) for value, of in given]
    if len(indices) != kind.ndim:
        raise TypeError(f"{kind} needs {kind.ndim} indices")
    array = context.make_array(kind)(context, builder, args[0])
    return cgutils.get_item_pointer(context, builder, kind, array, indices, wraparound=False)


@lower_builtin(operator.getitem, Plain, types.Integer)
@lower_builtin(operator.getitem, Plain, types.BaseTuple)
def _get(context: Any, builder: Any, sig: Any, args: Any) -> Any:
    return load_item(context, builder, sig.args[0], _item(context, builder, sig, args))


@lower_builtin(operator.setitem, Plain, types.Integer, types.Any)
@lower_builtin(operator.setitem, Plain, types.BaseTuple, types.Any)
def _set(context: Any, builder: Any, sig: Any, args: Any) -> Any:
    value = context.cast(builder, args[2], sig.args[2], sig.args[0].dtype)
    store_item(context, builder, sig.args[0], value, _item(context, builder, sig, args))
    return context.get_dummy_value()


@intrinsic
def prefetch(typing: Any, array: Any, index: Any) -> Any:
    """Start loading an item into the cache. An index past the end is harmless."""

    def emit(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        item = builder.bitcast(_item(context, builder, sig, args), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [item.type, *[cgutils.int32_t] * 3])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [item, *map(cgutils.int32_t, (0, 3, 1))])  # read, keep, data
        return context.get_dummy_value()

    return types.none(array, index), emit
