"""The compiled log density with scratch space of its own, so that one thread can call it."""

import ctypes

import numpy as np

from pmprog.inference.kernel import batches, memory, population
from pmprog.inference.nuts import Density
from pmprog.native.bundle import Bundle
from pmprog.native.compiling import Routine

_DENSITY = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_uint64, *[ctypes.c_void_p] * 4)


class Evaluator:
    """`data` is a `POSTERIOR` bundle, and `length` that of a position."""

    def __init__(self, data: Bundle, length: int) -> None:
        self.density, self._subjects = Density(population.posterior, data), data["subjects"]
        self._function = _DENSITY(population.posterior.address)
        self._buffers = x, gradient, value = np.zeros(length), np.zeros(length), np.zeros(1)
        self._arguments = length, *(array.ctypes.data for array in self._buffers), data.address
        self._batch = Bundle(batches.BATCH, posterior=data, posterior_routine=population.posterior)
        self._batch.update(x=x, gradient=gradient, value=value)

    def log_density(self, position: np.ndarray) -> tuple[float, np.ndarray]:
        """Up to a constant, with its gradient."""
        x, gradient, value = self._buffers
        x[:] = position
        return -np.inf if self._function(*self._arguments) else value[0], gradient.copy()

    def _run(self, routine: Routine, results: np.ndarray, **inputs: np.ndarray) -> np.ndarray:
        self._batch.update(results=results, **inputs)
        self._batch.run(routine)
        self._batch.update(positions=np.empty((0, 0)))  # they may be a whole run's draws
        return results

    def slopes(self, positions: np.ndarray, shifts: np.ndarray) -> np.ndarray:
        """For each row of `shifts`, the population's mean gradient over positions moved by it."""
        sums = self._run(batches.slopes, np.zeros(shifts.shape), positions=positions, shifts=shifts)
        return sums / len(positions)

    def decode(self, positions: np.ndarray) -> np.ndarray:
        """The flat parameters at contiguous rows of positions, whose `z` become traits."""
        flats = np.empty((len(positions), len(self._subjects["value"]["flat"])))
        self._subjects.update(mode=memory.PLACE)
        self._run(batches.decode, flats, positions=positions)
        self._subjects.update(mode=memory.GRADIENT)
        return flats
