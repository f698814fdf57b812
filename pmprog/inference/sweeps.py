"""The sampler for large cohorts: every subject moves on their own, and then the population does.

NUTS accepts or rejects all subjects at once, so its steps shorten as the cohort grows. Given the
population, subjects are independent, and each one's move can be judged alone. In working
coordinates the population hardly depends on them, so little is lost by taking turns.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pmprog.inference.evaluator import Evaluator
from pmprog.inference.nuts import Chain, Stats

_TURN = 2.0  # the angle that a trajectory aims for, before jitter. At pi / 2 it forgets its start.
_MOST_STEPS = 16
_DIVERGENT = 1000.0  # the error in energy that NUTS calls a divergence


class _Point(NamedTuple):
    """Rows that are independent of each other."""

    x: np.ndarray
    log_density: np.ndarray
    gradient: np.ndarray


def _kinetic(momentum: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", momentum, momentum) / 2


class _Rows:
    """Hamiltonian Monte Carlo in which each row has its own step, and is accepted on its own.

    A step is an angle: it turns a normal of unit variance by just that, whatever its mean.
    """

    def __init__(self, shape: tuple[int, int], chain: Chain, rng: np.random.Generator) -> None:
        self._rng = rng
        self._target = (1 + chain.effort.target_accept) / 2  # a rejection loses more than in NUTS
        self._widest = 2 * chain.effort.max_step
        self.angle, self.momentum = np.full(shape[0], self._widest), rng.standard_normal(shape)
        self._set_steps()

    def _set_steps(self) -> None:
        """A row whose steps fall short of a turn keeps some momentum, and so goes on next time."""
        self.steps = min(math.ceil(_TURN / np.median(self.angle)), _MOST_STEPS)
        self._kept = self._each_entry(np.maximum(1 - self.steps * self.angle / _TURN, 0))
        self._fresh = np.sqrt(1 - self._kept**2)

    def _each_entry(self, by_row: np.ndarray) -> np.ndarray:
        """NumPy is slow to broadcast along a short last axis."""
        return by_row.repeat(self.momentum.shape[1]).reshape(self.momentum.shape)

    def move(self, start: _Point, evaluate: Callable[[np.ndarray], _Point]) -> np.ndarray:
        """Each row's next position. Now and then a step is much shorter, to get into a corner."""
        rng, n = self._rng, len(start.x)
        angle = np.minimum(self.angle, _TURN / self.steps) * (1 - rng.random(n) ** 4)
        tangent = np.tan(angle / 2)
        kick, drift = self._each_entry(tangent), self._each_entry(2 * tangent / (1 + tangent**2))
        first = self._kept * self.momentum + self._fresh * rng.standard_normal(start.x.shape)
        end, momentum = start, first.copy()
        for _ in range(self.steps):
            momentum += kick * end.gradient
            end = evaluate(end.x + drift * momentum)
            momentum += kick * end.gradient
        error = start.log_density - end.log_density + _kinetic(momentum) - _kinetic(first)
        self.error = np.where(np.isfinite(error), error, np.inf)
        rejected = np.flatnonzero(self.error > rng.standard_exponential(n))
        end.x[rejected], momentum[rejected] = start.x[rejected], -first[rejected]
        self.momentum = momentum
        return end.x

    @property
    def acceptance(self) -> np.ndarray:
        return np.exp(-self.error.clip(0))

    def tune(self, iteration: int) -> None:
        gain = 2 / math.sqrt(iteration + 4)
        changed = self.angle * np.exp(gain * (self.acceptance - self._target))
        self.angle = np.minimum(changed, self._widest)
        self._set_steps()


class _State:
    """A position, with the density and its gradient there."""

    def __init__(self, evaluator: Evaluator, size: int, position: np.ndarray) -> None:
        self._evaluator, self._size, self.position = evaluator, size, position
        self._value, self._gradient = evaluator.log_density(position)
        self._by_subject = evaluator.subject_densities()

    @property
    def population(self) -> _Point:
        part = np.s_[None, : self._size]
        return _Point(self.position[part], np.array([self._value]), self._gradient[part])

    @property
    def subjects(self) -> _Point:
        shape = len(self._by_subject), -1
        x, gradient = (a[self._size :].reshape(shape) for a in (self.position, self._gradient))
        return _Point(x, self._by_subject, gradient)

    def with_population(self, x: np.ndarray) -> _State:
        position = np.concatenate([x[0], self.position[self._size :]])
        return _State(self._evaluator, self._size, position)

    def with_subjects(self, x: np.ndarray) -> _State:
        position = np.concatenate([self.position[: self._size], x.ravel()])
        return _State(self._evaluator, self._size, position)


def _sweep(state: _State, subjects: _Rows, population: _Rows) -> _State:
    moved = subjects.move(state.subjects, lambda x: state.with_subjects(x).subjects)
    halfway = last = state.with_subjects(moved)

    def evaluate(x: np.ndarray) -> _Point:
        nonlocal last
        last = halfway.with_population(x)
        return last.population._replace(x=x)

    moved = population.move(halfway.population, evaluate)
    return last if np.array_equal(moved, last.population.x) else halfway


def sweep_chain(evaluator: Evaluator, size: int, chain: Chain) -> Stats:
    """A `nuts.Sampler`, given an evaluator `by_subject` and the size of the population's part.

    The statistics are those of the population's moves.
    """
    effort, rng, rows = chain.effort, np.random.default_rng(chain.seed), []
    state = _State(evaluator, size, chain.start)
    subjects, population = (
        _Rows(p.x.shape, chain, rng) for p in (state.subjects, state.population)
    )
    with np.errstate(all="ignore"):  # a trajectory may overflow, and is then rejected
        for iteration in range(effort.tune + effort.draws * effort.thin):
            if chain.must_stop():
                break
            state = _sweep(state, subjects, population)
            chain.record(state.position)
            if iteration < effort.tune:
                subjects.tune(iteration)
                population.tune(iteration)
                continue
            kinetic = _kinetic(subjects.momentum).sum() + _kinetic(population.momentum)[0]
            rows.append(
                {
                    "diverging": population.error[0] > _DIVERGENT,
                    "energy": kinetic - state.population.log_density[0],
                    "n_steps": subjects.steps + 1 + population.steps,
                    "step_size": population.angle[0],
                    "acceptance_rate": population.acceptance[0],
                }
            )
    return {name: np.array([row[name] for row in rows]) for name in (rows[0] if rows else ())}
