"""Named arrays and integers that compiled code reaches through one pointer.

nutpie hands a log density a single `void *`. A `Fields` lists what lies behind it, and a `Struct`
holds the values.
"""

import math
from types import SimpleNamespace
from typing import Any

import numpy as np

from pmprog.native.code import INTEGER, LANES, WIDTH, Array, Value, table_entry
from pmprog.native.code import POINTER as ADDRESS

_WORDS = 6  # an address or an integer, then up to five lengths


def aligned_zeros(*shape: int) -> np.ndarray:
    """Zeros on cache lines of their own: no load straddles two, and no two threads share one."""
    size = math.prod(shape)
    spare = np.zeros(size + 2 * WIDTH)
    start = -spare.ctypes.data // 8 % WIDTH
    return spare[start : start + size].reshape(shape)


class Fields:
    """Each field is `INTEGER`, `POINTER`, or an array's kind and number of axes.

    In NumPy an array of `LANES` has one more axis, of length `WIDTH`.
    """

    def __init__(self, **kinds: str | tuple[str, int]) -> None:
        self.kinds = kinds

    def read(self, pointer: Value) -> Any:
        """In code being written: the fields of the `Struct` at `pointer`, as attributes."""
        found: dict[str, Value | Array] = {}
        for row, (name, kind) in enumerate(self.kinds.items()):
            first = _WORDS * row
            if isinstance(kind, str):
                found[name] = table_entry(pointer, first, kind)
            else:
                shape = [table_entry(pointer, first + 1 + i, INTEGER) for i in range(kind[1])]
                found[name] = Array(table_entry(pointer, first, ADDRESS), kind[0], shape)
        return SimpleNamespace(**found)


class Struct:
    """Values for some `Fields`. Contiguous arrays are shared with compiled code, not copied."""

    def __init__(self, fields: Fields, **values: Any) -> None:
        self._kinds, self._values = fields.kinds, dict[str, Any]()
        self._table = np.zeros((len(fields.kinds), _WORDS), np.int64)
        self._rows = dict(zip(fields.kinds, self._table, strict=True))
        self.address: int = self._table.ctypes.data
        self.update(**values)

    def __getitem__(self, name: str) -> Any:
        return self._values[name]

    def update(self, **values: Any) -> None:
        """Set fields. A `POINTER` takes anything that has an `address`, and keeps it alive."""
        for name, value in values.items():
            kind, row = self._kinds[name], self._rows[name]
            if isinstance(kind, str):
                row[0] = value.address if kind == ADDRESS else value
            else:
                value = np.ascontiguousarray(value, np.int64 if kind[0] == INTEGER else float)
                if value.shape[kind[1] :] != ((WIDTH,) if kind[0] == LANES else ()):
                    raise ValueError(f"{name} has shape {value.shape}, which is not {kind}")
                row[: 1 + kind[1]] = value.ctypes.data, *value.shape[: kind[1]]
            self._values[name] = value
