"""Named arrays that lie one after another in a flat array."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from pmprog.model.declarations import Values
from pmprog.model.definition import Definition


class Slots:
    """`index[name]` has a variable's shape and holds its positions in the flat array."""

    def __init__(self, shapes: Mapping[str, tuple[int, ...]]) -> None:
        self._parts, self.size = {}, 0
        for name, shape in shapes.items():
            self._parts[name] = slice(self.size, self.size + math.prod(shape)), shape
            self.size += math.prod(shape)
        self.index = self.views(np.arange(self.size))

    @classmethod
    def of(cls, model: Definition) -> Slots:
        """Those of all the population's variables."""
        return cls({name: variable.used.shape for name, variable in model.variables.items()})

    def views(self, flat: np.ndarray) -> Values:
        """Each variable, from an array whose last axis is the flat one."""
        leading = flat.shape[:-1]
        return {n: flat[..., at].reshape(leading + shape) for n, (at, shape) in self._parts.items()}

    def lane_views(self, lanes: np.ndarray) -> Values:
        """The same for an array with the axes (block, flat, lane)."""
        blocks, _, width = lanes.shape
        return {n: lanes[:, at].reshape(blocks, *s, width) for n, (at, s) in self._parts.items()}

    def pack(self, values: Mapping[str, Any], leading: tuple[int, ...] = ()) -> np.ndarray:
        """The inverse of `views`. What `values` lacks is zero."""
        flat = np.zeros((*leading, self.size))
        for name in self.index.keys() & values.keys():
            flat[..., self.index[name]] = values[name]
        return flat
