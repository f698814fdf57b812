"""The posterior in working coordinates: the map between a sampler's position and the model."""

import math
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from pmprog.data.cohort import Cohort
from pmprog.inference.evaluator import Evaluator
from pmprog.inference.kernel import memory, subjects
from pmprog.inference.priors import Priors
from pmprog.inference.slots import State
from pmprog.inference.subject_block import SubjectBlock
from pmprog.model.parameters import REPARAMETRISED, Parameter, parameters
from pmprog.model.spec import Spec
from pmprog.native.bundle import Bundle
from pmprog.resources import in_threads

_REPLACED = (*REPARAMETRISED, "betas")


class _Axis(NamedTuple):
    slot: int
    transform: int
    low: float
    high: float
    scale: float
    """Roughly the prior's spread along it."""


def _axes(spec: Spec, table: dict[str, Parameter], at: State) -> list[_Axis]:
    """One entry for each population coordinate."""
    plain = [*at["log_slope"], *at["level"], *at["wobble"][~spec.linear]]
    axes = [_Axis(slot, memory.IDENTITY, 0, 0, 1) for slot in plain]
    for (row, source), slot in np.ndenumerate(at["factor"]):
        power = spec.n_sources - 1 - source if row == source else 0
        if row >= source:
            axes.append(_Axis(slot, memory.DIAGONAL if power else memory.IDENTITY, 0.1, power, 1))
    for name, p in table.items():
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

    def __init__(self, spec: Spec, cohort: Cohort, chains: int = 1, cores: int | None = 1) -> None:
        self.spec, self.cohort, self.block = spec, cohort, SubjectBlock(spec, cohort)
        self.slots, self.cores, table = self.block.slots, cores, parameters(spec)
        self.slot, self.transform, low, high, self.scale = map(
            np.array, zip(*_axes(spec, table, self.slots.index), strict=True)
        )
        self.size, self.bounds = len(self.slot), np.column_stack([low, high]).astype(float)
        self.length = self.size + math.prod(self.block.shape)
        self.location, self.whitening = np.zeros(self.size), np.diag(self.scale).astype(float)
        self.axes = np.eye(len(spec.outcomes) - 1)
        self._priors = Priors(table, self.slots)
        self.evaluators = [self._evaluator() for _ in range(chains)]
        self.log_density = self.evaluators[0].log_density

    def _evaluator(self) -> Evaluator:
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
            speed_of=self.spec.speed_of,
            cuts=[outcome.n_cuts for outcome in outcomes],
            jacobian=np.zeros((2, self.size)),
            mirror=np.zeros((2, len(outcomes))),
        )
        return Evaluator(data, self.length)

    def share[T, R](self, function: Callable[[Evaluator, T], R], parts: Iterable[T]) -> list[R]:
        """Give each evaluator one of `parts`, in threads."""
        pairs = zip(self.evaluators, parts, strict=True)
        return in_threads(lambda pair: function(*pair), pairs, self.cores)

    def decode(self, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The flat parameters and the traits at (chain, draw) positions, which must be contiguous.

        The traits overwrite each position's `z`.
        """
        flats = self.share(Evaluator.decode, positions)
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
        x = np.zeros((1, self.length))
        x[0, : self.size] = np.linalg.solve(self.whitening, u - self.location)
        return self.evaluators[0].decode(x)[0]

    def encode(self, u: np.ndarray, traits: np.ndarray) -> np.ndarray:
        """The position that has these unwhitened population coordinates and traits."""
        z = self.block.run(memory.INVERT, self.parameters_at(u), traits)["traits"]
        return np.r_[np.linalg.solve(self.whitening, u - self.location), z.ravel()]
