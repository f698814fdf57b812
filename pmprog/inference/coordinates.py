"""The posterior in working coordinates: the map between a sampler's position and the model."""

import ctypes
from typing import NamedTuple

import numpy as np

from pmprog.data.cohort import Cohort
from pmprog.inference.kernel import memory, population, subjects
from pmprog.inference.nuts import Density
from pmprog.inference.priors import Priors
from pmprog.inference.slots import State
from pmprog.inference.subject_block import SubjectBlock
from pmprog.model.parameters import parameters
from pmprog.model.spec import Spec
from pmprog.native.bundle import Bundle
from pmprog.resources import in_threads

_DENSITY = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_uint64, *[ctypes.c_void_p] * 4)
_REPLACED = ("log_g_mean", "g_linear", "log_v0", "log_speed", "betas")


class _Axis(NamedTuple):
    slot: int
    transform: int
    low: float
    high: float
    scale: float
    """Roughly the prior's spread along it."""


def _axes(spec: Spec, at: State) -> list[_Axis]:
    """One entry for each population coordinate."""
    plain = [*at["log_slope"], *at["level"], *at["wobble"][~spec.linear]]
    axes = [_Axis(slot, memory.IDENTITY, 0, 0, 1) for slot in plain]
    for (row, source), slot in np.ndenumerate(at["factor"]):
        power = spec.n_sources - 1 - source if row == source else 0
        if row >= source:
            axes.append(_Axis(slot, memory.DIAGONAL if power else memory.IDENTITY, 0.1, power, 1))
    for name, p in parameters(spec).items():
        if name not in _REPLACED:
            columns = np.broadcast_arrays(at[name], *p.bounds, p.default.parameters["sigma"])
            for slot, low, high, scale in zip(*(column[p.used] for column in columns), strict=True):
                kind = memory.ABOVE * np.isfinite(low) + memory.BELOW * np.isfinite(high)
                axes.append(_Axis(slot, kind, low, high, 1 if kind else scale))
    return axes


class Coordinates:
    """A position `x` is `size` whitened population coordinates, then every subject's `z`.

    Warm-up changes `location`, `whitening`, `axes`, `bounds` and the sites, in place.
    """

    def __init__(self, spec: Spec, cohort: Cohort) -> None:
        self.spec, self.cohort, self.block = spec, cohort, SubjectBlock(spec, cohort)
        self.slots = self.block.slots
        self.slot, self.transform, low, high, self.scale = map(
            np.array, zip(*_axes(spec, self.slots.index), strict=True)
        )
        self.size, self.bounds = len(self.slot), np.column_stack([low, high]).astype(float)
        self.location, self.whitening = np.zeros(self.size), np.diag(self.scale).astype(float)
        self.axes = np.eye(len(spec.outcomes) - 1)
        self._priors = Priors(parameters(spec), self.slots)
        self._own = self.density().data
        self._function = _DENSITY(population.posterior.address)

    def density(self) -> Density:
        """The log density with scratch space of its own, for one chain."""
        workspace, outcomes = self.block.workspace(), self.spec.outcomes
        data = Bundle(
            memory.POSTERIOR,
            subjects=workspace,
            subjects_routine=subjects.subjects,
            **{
                name: getattr(self, name)
                for name in ("location", "whitening", "slot", "transform", "bounds", "axes")
            },
            **self._priors.fields(workspace),
            log_g_std=[self.spec.log_g_std],
            cuts=[outcome.n_cuts for outcome in outcomes],
            jacobian=np.zeros((2, self.size)),
            mirror=np.zeros((2, len(outcomes))),
        )
        return Density(population.posterior, data)

    def log_density(self, x: np.ndarray) -> tuple[float, np.ndarray]:
        """Up to a constant, with its gradient."""
        x, gradient, result = np.ascontiguousarray(x), np.empty(len(x)), ctypes.c_double()
        pointers = x.ctypes.data, gradient.ctypes.data, ctypes.addressof(result), self._own.address
        return -np.inf if self._function(len(x), *pointers) else result.value, gradient

    def _decode_chain(self, positions: np.ndarray, data: Bundle) -> np.ndarray:
        flats = np.empty((len(positions), self.slots.size))
        data["subjects"].update(mode=memory.PLACE)
        job = Bundle(memory.DECODING, posterior=data, posterior_routine=population.posterior)
        job.update(positions=positions, flats=flats)
        job.run(population.decode)
        data["subjects"].update(mode=memory.GRADIENT)
        return flats

    def decode(self, positions: np.ndarray, cores: int | None = 1) -> tuple[np.ndarray, np.ndarray]:
        """The flat parameters and the traits at (chain, draw) positions, which must be contiguous.

        The traits overwrite each position's `z`.
        """
        flats = in_threads(lambda x: self._decode_chain(x, self.density().data), positions, cores)
        traits = positions[..., self.size :].reshape(*positions.shape[:2], *self.block.shape)
        return np.array(flats), traits

    def unconstrain(self, flats: np.ndarray) -> np.ndarray:
        """The population coordinates, before whitening, of rows of flat parameters."""
        value, (low, high) = flats[..., self.slot], self.bounds.T
        with np.errstate(all="ignore"):
            above, below = np.log(value - low), np.log(high - value)
            diagonal = value + low * np.log(-np.expm1(-value / low))
            return np.choose(self.transform, [value, above, below, above - below, diagonal])

    def parameters_at(self, u: np.ndarray) -> np.ndarray:
        """All flat parameters at unwhitened population coordinates."""
        x = np.r_[
            np.linalg.solve(self.whitening, u - self.location), np.zeros(np.prod(self.block.shape))
        ]
        return self._decode_chain(x[None], self._own)[0]

    def encode(self, u: np.ndarray, traits: np.ndarray) -> np.ndarray:
        """The position that has these unwhitened population coordinates and traits."""
        z = self.block.run(memory.INVERT, self.parameters_at(u), traits)["traits"]
        return np.r_[np.linalg.solve(self.whitening, u - self.location), z.ravel()]
