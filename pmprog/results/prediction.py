"""What the model says of one feature, for some subjects at some times."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pmprog.compile.arrays import DRAW, Evaluator, Labelled
from pmprog.compile.expressions import SUBJECT, Expr
from pmprog.data.outcomes import Outcome
from pmprog.model.definition import Measurement

_HALVINGS = 52


@dataclass(frozen=True)
class Prediction:
    """Its arrays have the shape (draw, subject)."""

    outcome: Outcome
    measurement: Measurement
    evaluate: Evaluator

    def _array(self, formula: Expr) -> np.ndarray:
        found = self.evaluate(formula)
        return found.along([DRAW, SUBJECT, *(a for a in found.axes if a not in (DRAW, SUBJECT))])

    @cached_property
    def _own(self) -> dict[str, np.ndarray]:
        return {name: self._array(formula) for name, formula in self.measurement.own.items()}

    @property
    def logit(self) -> np.ndarray:
        return self._array(self.measurement.logit)

    @property
    def _location(self) -> np.ndarray:
        return self._array(self.measurement.location)

    @property
    def mean(self) -> np.ndarray:
        """The expected measurement, on the model's scale."""
        return self.measurement.family.mean(self.outcome, self._location, self._own)

    def mean_at_logit(self, logit: np.ndarray) -> np.ndarray:
        """`mean` at another logit, where no term changes the curve."""
        m, given = self.measurement, Labelled(np.atleast_2d(logit), (DRAW, SUBJECT))
        location = Evaluator({m.logit: given}.get)(m.location).array
        return m.family.mean(self.outcome, location, self._own)

    @property
    def curve(self) -> np.ndarray:
        """The expected measurement, in the user's units."""
        return self.outcome.to_user(self.mean)

    def measure(self, rng: np.random.Generator) -> np.ndarray:
        """A measurement in the user's units, within the valid range and the detection limits."""
        outcome, family = self.outcome, self.measurement.family
        values = outcome.to_user(family.sample(outcome, self._location, self._own, rng))
        if family.discrete:
            values = values.round(10)
        return values.clip(*outcome.valid).clip(*outcome.limits)

    def misfit(self, y: np.ndarray) -> np.ndarray:
        """About the square of a standard normal where `y`, on the model's scale, fits."""
        return self.measurement.family.misfit(self.outcome, self._location, self._own, y)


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
