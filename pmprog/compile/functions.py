"""Compiled formulas, and calls of them on particular arrays."""

import json
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from pmprog.compile import expressions as ex
from pmprog.compile.expressions import Expr
from pmprog.compile.generator import generate
from pmprog.compile.hoisting import hoist
from pmprog.compile.layout import Data
from pmprog.native import cache, routines
from pmprog.native.code import WIDTH
from pmprog.native.structs import aligned_zeros


class Function:
    """Code that computes some formulas. It is generated, or read from the cache, on first use.

    `outputs` gives each result's formula and axes, with any subject axis first. The code is for
    any lengths of the dimensions, except those in `unrolled`: writing out a short dimension keeps
    its values in registers.
    """

    def __init__(
        self,
        outputs: Mapping[str, tuple[Expr, Sequence[str]]],
        unrolled: Mapping[str, int],
        carries: Sequence[Expr] = (),
    ) -> None:
        self._unrolled = dict(sorted(unrolled.items()))
        self.axes = {name: tuple(axes) for name, (_, axes) in outputs.items()}
        self._outputs = [
            ex.node("output", [x], axes, (name, tuple(axes))) for name, (x, axes) in outputs.items()
        ]
        self._outputs += carries

    @cached_property
    def _loaded(self) -> routines.Loaded:
        formulas = "".join(x.digest.hex() for x in self._outputs)

        def write() -> tuple[str, Any]:
            written_out = ex.from_json(json.loads(cache.cached(formulas, self._write_out)))
            return generate(written_out, self._unrolled)

        return routines.load(f"{formulas} {self._unrolled}", write)

    def _write_out(self) -> bytes:
        """The formulas with their log densities and gradients. Only this needs PyTensor."""
        from pmprog.compile.derivatives import with_gradients, with_log_densities

        outputs = hoist(with_gradients(hoist(with_log_densities(self._outputs))))
        return json.dumps(ex.to_json(outputs)).encode()

    @property
    def address(self) -> int:
        return self._loaded.address

    @property
    def table(self) -> list[list[Any]]:
        return self._loaded.notes["table"]

    @cached_property
    def constants(self) -> list[Expr]:
        return ex.from_json(self._loaded.notes["constants"])


class Call:
    """A function with its arrays and its own scratch space, so that one thread can run it.

    The arrays are shared, not copied. One with a subject axis is laid out as `Blocks.zeros`, and
    may be a slice of a wider one.
    """

    def __init__(
        self,
        function: Function,
        data: Data,
        variables: Mapping[str, np.ndarray],
        outputs: Mapping[str, np.ndarray],
    ) -> None:
        def find(kind: str, *what: Any) -> Any:
            match kind:
                case "length":
                    return data.lengths[what[0]]
                case "symbol" | "output":
                    return (variables if kind == "symbol" else outputs)[what[0]]
                case "constant":
                    return data.constant(function.constants[what[0]], list(what[1:]))
                case "stride":
                    return find(*what).strides[0] // (8 * WIDTH)
                case "blocks":
                    return getattr(data.blocks, what[0])
                case "rows":
                    return aligned_zeros(data.lengths[what[0]], what[1], WIDTH)
                case "cells":
                    return getattr(data.rows[what[0]], what[1])
            shape = [data.lengths[axis] for axis in what[2:]]
            return aligned_zeros(*shape, WIDTH if what[1] else 1)

        self.function, self.outputs = function, outputs
        self._entries = [find(*entry) for entry in function.table]
        words = [x.ctypes.data if isinstance(x, np.ndarray) else x for x in self._entries]
        self._table = np.array(words, np.int64)
        self.address: int = self._table.ctypes.data

    def __call__(self) -> Mapping[str, np.ndarray]:
        routines.run(self.function, self)
        return self.outputs
