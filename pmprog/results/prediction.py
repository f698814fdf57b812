"""What the model says of one feature, for some subjects at some times."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from pmprog.compile.arrays import DRAW, Evaluator, Labelled
from pmprog.compile.expressions import SUBJECT, Expr
from pmprog.data.outcomes import Outcome
from pmprog.model.declarations import Values
from pmprog.model.definition import OFFSET, TIME, TIME_BETWEEN, VISIT, Measurement, StateFormulas, Y

FARTHEST_LOGIT = 1e15
_HALVINGS = 52
_DRIFTS_TRIED = np.linspace(-4, 4, 9)  # standard deviations


@dataclass(frozen=True)
class Prediction:
    """Its arrays have the shape (draw, subject).

    The *smooth course* has the states that last. A measurement also has those that wander.
    """

    outcome: Outcome
    measurement: Measurement
    evaluate: Evaluator
    states: Values
    known_at: np.ndarray | float
    """When the states that wander have these values."""

    def _arrays(self, given: Mapping[Expr, Any] = {}) -> Callable[[Expr], np.ndarray]:
        """Evaluates formulas, with these values in place of some of their nodes."""

        def known(x: Expr) -> Labelled | None:
            if x in given:
                return Labelled(np.atleast_2d(given[x]), (DRAW, SUBJECT))
            settled = VISIT not in x.dims or x is self.measurement.logit or not x.args
            return self.evaluate(x) if settled else None

        def array(formula: Expr) -> np.ndarray:
            return evaluate(formula).with_first(DRAW, SUBJECT)

        evaluate = Evaluator(known)
        return array

    def _own(self, array: Callable[[Expr], np.ndarray]) -> Values:
        return {name: array(formula) for name, formula in self.measurement.own.items()}

    @cached_property
    def _wandering(self) -> dict[str, StateFormulas]:
        return {name: state for name, state in self.measurement.states.items() if state.wanders}

    @cached_property
    def _lasting(self) -> Any:
        """What the states that last add to the logit."""
        array, states = self._arrays(), self.measurement.states
        return sum(
            array(states[n].loading) * x for n, x in self.states.items() if not states[n].wanders
        )

    @cached_property
    def _expected(self) -> Any:
        """That, with the means of those that wander."""
        array = self._arrays()
        return self._lasting + sum(array(s.loading * s.mean) for s in self._wandering.values())

    @cached_property
    def logit(self) -> np.ndarray:
        """That of the smooth course."""
        return self._arrays()(self.measurement.logit) + self._lasting

    def _mean(self, given: Mapping[Expr, Any]) -> np.ndarray:
        m, array = self.measurement, self._arrays(given)
        value = m.family.mean(self.outcome, array(m.location), self._own(array))
        return self._arrays({Y: value})(m.unscaled)

    @property
    def mean(self) -> np.ndarray:
        """The smooth course, on the model's scale."""
        return self._mean({OFFSET: self._lasting})

    def mean_at_logit(self, logit: np.ndarray) -> np.ndarray:
        return self._mean({self.measurement.logit: logit, OFFSET: 0.0})

    @property
    def curve(self) -> np.ndarray:
        """The smooth course, in the user's units."""
        return self.outcome.to_user(self.mean)

    def _persistence(self, state: StateFormulas, start: Any, end: Any) -> np.ndarray:
        return self._arrays({TIME_BETWEEN: np.abs(end - start)})(state.persistence)

    def _unknown(self, name: str, array: Callable[[Expr], np.ndarray]) -> np.ndarray:
        """The share of a state's long-run variance that is not known, at the time predicted."""
        state = self._wandering[name]
        at_first = 0.0 if name in self.states else array(state.start / state.spread) ** 2
        return 1 - (1 - at_first) * self._persistence(state, self.known_at, array(TIME)) ** 2

    def _innovations(
        self, name: str, array: Any, rng: np.random.Generator, path: Path | None
    ) -> np.ndarray:
        """What is new in a state since `known_at`, in units of its spread."""
        time, shape = np.broadcast_to(array(TIME), self.logit.shape), self.logit.shape
        state, left = self._wandering[name], self._unknown(name, array)
        new, tails = (
            rng.standard_normal(shape),
            np.full(shape, self.measurement.family.tails(self._own(array), shape, rng)),
        )
        if path:
            left, earlier = np.broadcast_to(left, shape), path.earlier(time)
            shares = np.sort([left, path.earlier(left)], axis=0) + 1e-300
            link = self._persistence(state, earlier, time) * np.sqrt(shares[0] / shares[1])
            new, tails = path.chained(new, link), path.chained(tails, np.ones(shape))
        return np.sqrt(left) * tails * new

    def _drifted(
        self, rng: np.random.Generator, path: Path | None
    ) -> tuple[Any, Callable[[Expr], np.ndarray]]:
        """A draw of what the states add to the logit, and formulas at its expected value."""
        offset = self._expected
        for name, state in self._wandering.items():
            kept = self._persistence(state, self.known_at, self._arrays()(TIME))
            offset = offset + self._arrays()(state.loading) * kept * self.states.get(name, 0.0)
        expected = self._arrays({OFFSET: offset})  # the level that sets the noise
        for name, state in self._wandering.items():
            offset = offset + expected(state.loading * state.spread) * self._innovations(
                name, expected, rng, path
            )
        return offset, expected

    def drifted_curve(self, rng: np.random.Generator, path: Path | None = None) -> np.ndarray:
        """`curve` with a draw of the drift: a measurement without its noise."""
        return self.outcome.to_user(self._mean({OFFSET: self._drifted(rng, path)[0]}))

    def measure(self, rng: np.random.Generator, path: Path | None = None) -> np.ndarray:
        """A measurement in the user's units, within the valid range and the detection limits.

        Without a `path`, each entry drifts on its own.
        """
        m, outcome, (offset, expected) = self.measurement, self.outcome, self._drifted(rng, path)
        location = self._arrays({OFFSET: offset})(m.location)
        scaled = m.family.sample(outcome, location, self._own(expected), rng)
        values = outcome.to_user(self._arrays({Y: scaled})(m.unscaled))
        if m.family.discrete:
            values = values.round(10)
        return values.clip(*outcome.valid).clip(*outcome.limits)

    def misfit(self, y: np.ndarray) -> np.ndarray:
        """About the square of a standard normal where `y`, on the model's scale, fits.

        With drift it is the least sum of that square and the drift's own.
        """
        m, array = self.measurement, self._arrays({OFFSET: self._expected, Y: y})
        variance = sum(
            array(s.loading * s.spread) ** 2 * self._unknown(name, array)
            for name, s in self._wandering.items()
        )
        spread, own, scaled = np.sqrt(variance), self._own(array), array(m.scaled)
        locations = {
            z: self._arrays({OFFSET: self._expected + z * spread})(m.location)
            for z in (_DRIFTS_TRIED if self._wandering else [0.0])
        }
        return np.min(
            [m.family.misfit(self.outcome, x, own, scaled) + z * z for z, x in locations.items()], 0
        )


@dataclass(frozen=True)
class Path:
    """Which entries along an axis are the same subject at successive times."""

    previous: np.ndarray
    """For each entry, the one before it, or itself at a subject's first."""
    axis: int

    @classmethod
    def by_row(cls, subject: np.ndarray, time: np.ndarray) -> Path:
        order, previous = np.lexsort((time, subject)), np.arange(len(time))
        follows = np.diff(subject[order]) == 0
        previous[order[1:][follows]] = order[:-1][follows]
        return cls(previous, 1)

    def earlier(self, values: np.ndarray) -> np.ndarray:
        return values.take(self.previous, self.axis)

    def chained(self, values: np.ndarray, link: np.ndarray) -> np.ndarray:
        """Independent values made into a Markov chain with these correlations."""
        values, link = (np.moveaxis(x, self.axis, 0) for x in (values.copy(), link))
        done = self.previous == np.arange(len(self.previous))
        while len(rows := np.flatnonzero(~done & done[self.previous])):
            kept = link[rows] * values[self.previous[rows]]
            values[rows], done[rows] = kept + np.sqrt(1 - link[rows] ** 2) * values[rows], True
        return np.moveaxis(values, 0, self.axis)


def bisect(rising: Callable[[np.ndarray], np.ndarray], level: float, reach: float) -> np.ndarray:
    """Where a rising function passes `level`, within `reach` of zero.

    It is `inf` if the function never gets above the level, and `-inf` if it is never below.
    """
    with np.errstate(over="ignore"):
        never, always = rising(np.array(reach)) <= level, rising(np.array(-reach)) >= level
        scaled = np.zeros(never.shape)
        for step in np.arcsinh(reach) * 0.5 ** np.arange(1, _HALVINGS):
            scaled -= step * np.sign(rising(np.sinh(scaled)) - level)
    return np.where(never, np.inf, np.where(always, -np.inf, np.sinh(scaled)))
