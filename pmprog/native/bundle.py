"""Named NumPy arrays and integers that compiled code reaches through one pointer.

nutpie hands a log density a single `void *`. A `BundleType` lists what lies behind it, a
`Bundle` holds the values, and in compiled code `bundle.name` is an ordinary array or integer.
"""

import ctypes
import hashlib
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.extending import lower_getattr_generic, models, register_model
from numba.np.arrayobj import populate_array

from pmprog.native.compiling import Routine
from pmprog.native.lanes import LANES, WIDTH

INTEGER = types.int64
_WORDS = 5  # an address or an integer, then up to four lengths


class BundleType(types.Type):
    """The names and types of a bundle's fields. It stands for the pointer in a signature."""

    def __init__(self, **fields: types.Type) -> None:
        self.fields = fields
        super().__init__(name="Bundle" + hashlib.sha256(repr(fields).encode()).hexdigest()[:8])


class Bundle:
    """Values for a `BundleType`. Arrays are shared with compiled code, not copied."""

    def __init__(self, kind: BundleType, **values: Any) -> None:
        self._kind = kind
        self._rows = {name: row for row, name in enumerate(kind.fields)}
        self._table = np.zeros((len(kind.fields), _WORDS), np.int64)
        self.values: dict[str, Any] = {}
        self.address: int = self._table.ctypes.data
        self.update(**values)

    def __getitem__(self, name: str) -> Any:
        return self.values[name]

    def update(self, **values: Any) -> None:
        """Set fields. A `Routine` or another `Bundle` is stored as its address."""
        for name, value in values.items():
            kind, row = self._kind.fields[name], self._table[self._rows[name]]
            if isinstance(kind, types.Array):
                value = np.ascontiguousarray(value, np.int64 if kind.dtype == INTEGER else float)
                if value.shape[kind.ndim :] != ((WIDTH,) if kind.dtype == LANES else ()):
                    raise ValueError(f"{name} has shape {value.shape}, which is not {kind}")
                row[: 1 + kind.ndim] = value.ctypes.data, *value.shape[: kind.ndim]
            else:
                row[0] = getattr(value, "address", value)
            self.values[name] = value

    def run(self, function: Routine) -> float:
        """Call a routine of signature `float64(bundle)`, without the interpreter lock."""
        return _UNARY(function.address)(self.address)


_UNARY = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_void_p)


@register_model(BundleType)
class _Pointer(models.OpaqueModel):
    def from_argument(self, builder: Any, value: Any) -> Any:
        if any(getattr(kind, "dtype", None) == LANES for kind in self.fe_type.fields.values()):
            # Code on lanes is vectorised already and its loops are short, so unrolling only slows
            # it. Without the alignment, spilled vectors straddle cache lines.
            builder.function.attributes.add("optsize")
            builder.function.attributes.alignstack = 64
        return value


@infer_getattr
class _Fields(AttributeTemplate):
    key = BundleType

    def generic_resolve(self, bundle: BundleType, name: str) -> Any:
        return bundle.fields.get(name)


@lower_getattr_generic(BundleType)
def _load_field(context: Any, builder: Any, bundle: BundleType, pointer: Any, name: str) -> Any:
    word = ir.IntType(64)
    table = builder.bitcast(pointer, word.as_pointer())
    start = _WORDS * list(bundle.fields).index(name)

    def load(offset: int) -> Any:
        value = builder.load(builder.gep(table, [word(start + offset)]))
        value.set_metadata("invariant.load", builder.module.add_metadata([]))
        return value

    kind = bundle.fields[name]
    if isinstance(kind, BundleType):
        return builder.inttoptr(load(0), pointer.type)
    if not isinstance(kind, types.Array):
        return load(0)
    shape = [load(1 + axis) for axis in range(kind.ndim)]
    strides = [word(8 * WIDTH if kind.dtype == LANES else 8)]
    for length in shape[:0:-1]:
        strides.insert(0, builder.mul(strides[0], length))
    array = context.make_array(kind)(context, builder)
    data = builder.inttoptr(load(0), array.data.type)
    populate_array(array, data, shape, strides, itemsize=strides[-1], meminfo=None)
    return array._getvalue()
