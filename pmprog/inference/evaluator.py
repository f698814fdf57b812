"""The compiled log density with scratch space of its own, so that one thread can call it."""

import ctypes
from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from pmprog.inference import positions
from pmprog.inference.nuts import Density
from pmprog.inference.slots import Slots
from pmprog.native.routines import Routine, run
from pmprog.native.structs import Struct

_DENSITY = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_uint64, *[ctypes.c_void_p] * 4)


class Correction(Protocol):
    """A further term of the log density, which Python computes. See `edits`."""

    reads: list[str]
    """The model's free variables that it depends on."""
    added: Slots
    start: np.ndarray
    """The variables that it adds, and their first values, both unconstrained."""
    pinned: dict[str, np.ndarray]
    symmetric: list[str]
    """The dimensions whose rotation or order it cannot see."""

    def __call__(
        self, flat: np.ndarray, traits: np.ndarray
    ) -> tuple[float, np.ndarray, np.ndarray]:
        """Its value, and its gradient in both arguments."""


class Workspace(NamedTuple):
    gradient: Struct
    decoding: Struct
    """Two `positions.TASK`s."""
    take_gradient: Callable[[np.ndarray, np.ndarray], None]
    """Gives the first a correction's gradient."""
    subject_densities: Callable[[], np.ndarray]
    """Each subject's term of the latest log density, in a posterior `by_subject`."""
    size: int
    shape: tuple[int, int]
    """Of the population's and of the subjects' part of a position."""


class _Callback:
    """A Python function that C code can call."""

    def __init__(self, function: Callable[..., int]) -> None:
        self._pointer = _DENSITY(function)
        self.address = ctypes.cast(self._pointer, ctypes.c_void_p).value or 0


class Evaluator:
    def __init__(self, workspace: Workspace, correction: Correction | None) -> None:
        self._workspace, length = workspace, workspace.size + int(np.prod(workspace.shape))
        self._buffers = x, gradient, value = np.zeros(length), np.zeros(length), np.zeros(1)
        routine = self._corrected(correction) if correction else positions.log_density
        self.density = Density(routine, workspace.gradient)
        self.subject_densities = workspace.subject_densities
        self._function = _DENSITY(routine.address)
        self._arguments = (
            length,
            *(a.ctypes.data for a in self._buffers),
            workspace.gradient.address,
        )
        self._batch = Struct(positions.BATCH, routine=routine, x=x, gradient=gradient, value=value)

    def _corrected(self, correction: Correction) -> _Callback:
        workspace, uncorrected = self._workspace, _DENSITY(positions.log_density.address)
        position = np.zeros((1, len(self._buffers[0])))
        flat, traits = (
            workspace.decoding["value"],
            position[0, workspace.size :].reshape(workspace.shape),
        )
        decoding = Struct(positions.BATCH, task=workspace.decoding, positions=position)
        decoding.update(results=np.zeros((1, len(flat))))

        def log_density(n: int, x: int, gradient: int, value: int, data: int) -> int:
            ctypes.memmove(position.ctypes.data, x, position.nbytes)
            run(positions.decode, decoding)
            extra, *gradients = correction(flat, traits)
            workspace.take_gradient(*gradients)
            status = uncorrected(n, x, gradient, value, data)
            ctypes.c_double.from_address(value).value += extra
            return status if np.isfinite(extra) else 1

        return _Callback(log_density)

    def log_density(self, position: np.ndarray) -> tuple[float, np.ndarray]:
        """Up to a constant, with its gradient."""
        x, gradient, value = self._buffers
        x[:] = position
        return -np.inf if self._function(*self._arguments) else value[0], gradient.copy()

    def _run(self, routine: Routine, results: np.ndarray, **inputs: object) -> np.ndarray:
        self._batch.update(results=results, **inputs)
        run(routine, self._batch)
        self._batch.update(positions=np.empty((0, 0)))  # they may be a whole run's draws
        return results

    def slopes(self, rows: np.ndarray, shifts: np.ndarray, width: int) -> np.ndarray:
        """For each of `shifts`, `width` entries of the mean gradient at the moved positions."""
        task, sums = self._workspace.gradient, np.zeros((len(shifts), width))
        return self._run(positions.slopes, sums, task=task, positions=rows, shifts=shifts) / len(
            rows
        )

    def decode(self, rows: np.ndarray) -> np.ndarray:
        """The flat rows at contiguous positions, whose `z` become traits."""
        task = self._workspace.decoding
        flats = np.empty((len(rows), len(task["value"])))
        return self._run(positions.decode, flats, task=task, positions=rows)
