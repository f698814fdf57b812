"""Draws of the population, and what the model's formulas give for any subjects under them."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from pmprog.compile.arrays import DRAW, Evaluator, Labelled
from pmprog.compile.expressions import FEATURE, SUBJECT, Expr
from pmprog.data.cohort import Cohort
from pmprog.model.composition import define
from pmprog.model.declarations import Values
from pmprog.model.definition import Definition, visit_data
from pmprog.model.hazard import Hazard
from pmprog.model.spec import Spec
from pmprog.results.prediction import Prediction, bisect

_FARTHEST_LOGIT = 1e15
_FARTHEST_TIME = 1e4  # from the reference time, in spreads of the visit times


@dataclass(frozen=True)
class Traits:
    """Subjects under each draw."""

    values: Values
    """By name. The first two axes are (draw, subject); either may be 1 long."""
    x: np.ndarray
    """(subject, covariate), centred."""
    columns: Values = field(default_factory=dict)
    """What the terms read, by subject. One that is left out is at its reference value."""

    @property
    def xi(self) -> np.ndarray:
        return self.values["xi"]

    @property
    def tau(self) -> np.ndarray:
        return self.values["tau"]

    def take(self, subjects: np.ndarray | slice, draws: slice = slice(None)) -> "Traits":
        values = {name: value[draws][:, subjects] for name, value in self.values.items()}
        return Traits(values, self.x[subjects], {n: c[subjects] for n, c in self.columns.items()})

    def with_columns(self, columns: Values) -> "Traits":
        return replace(self, columns=self.columns | columns)

    def means(self, model: Definition) -> Values:
        """Each entry's mean over the draws, under the name that tables give it."""
        columns = np.column_stack([self.values[name].mean(0) for name in model.traits])
        return dict(zip(model.trait_labels, columns.T, strict=True))

    def rt(self, time: np.ndarray) -> np.ndarray:
        """Reparametrised time, before any term changes it."""
        return np.exp(self.xi) * (time - self.tau)

    def time_at(self, rt: np.ndarray) -> np.ndarray:
        """The inverse of `rt`."""
        return self.tau + rt * np.exp(-self.xi)


@dataclass(frozen=True)
class Population:
    """`values` holds the population variables, each with the draw as its first axis.

    `k` is a feature's position. Results have the shape (draw, subject).
    """

    spec: Spec
    values: Values

    def __len__(self) -> int:
        return len(self.values["tau_mean"])

    @property
    def model(self) -> Definition:
        return define(self.spec)

    def take(self, draws: np.ndarray | slice) -> "Population":
        return Population(self.spec, {name: value[draws] for name, value in self.values.items()})

    def resized(self, n: int) -> "Population":
        """`n` evenly spaced draws, repeated if there are fewer."""
        return self.take(np.arange(n) * len(self) // n)

    @cached_property
    def _filled(self) -> Values:
        return self.model.filled(self.values)

    def _evaluator(self, traits: Traits, time: Any = 0.0, k: int | None = None) -> Evaluator:
        model, given = self.model, self._filled | traits.values | {"x": traits.x}
        columns = {name: c.reference for name, c in self.spec.columns.items()} | traits.columns
        at_visits = visit_data(time, columns)

        def known(x: Expr) -> Labelled | None:
            if x in at_visits:
                return Labelled(np.atleast_2d(at_visits[x]), (DRAW, SUBJECT))
            found = model.known(given, x)
            return found.at(FEATURE, k) if found and k is not None else found

        return Evaluator(known)

    def _of_population(self, formula: Expr, *dims: str) -> np.ndarray:
        found = self.model.evaluator(self._filled)(formula).along([DRAW, *dims])
        return np.broadcast_to(found, (len(self), *self.model.shape(dims)))

    def _centres(self, x: np.ndarray) -> Values:
        """By trait: (draw, subject, subtype, ...), with one subtype if the model has none."""
        model, evaluate = self.model, self._evaluator(Traits({}, x))
        classes = model.mixture.dim if model.mixture else "one class"
        return {
            name: np.broadcast_to(
                evaluate(trait.centre).along([DRAW, SUBJECT, classes, *trait.dims]),
                (len(self), len(x), self.spec.n_subtypes, *model.shape(trait.dims)),
            )
            for name, trait in model.traits.items()
        }

    @cached_property
    def spreads(self) -> Values:
        """By trait: (draw, ...), the standard deviations of their priors."""
        return {n: self._of_population(t.spread, *t.dims) for n, t in self.model.traits.items()}

    @property
    def shares(self) -> np.ndarray:
        """(draw, subtype)."""
        mixture = self.model.mixture
        return self.values[mixture.shares] if mixture else np.ones((len(self), 1))

    def typical(self, x: np.ndarray | None = None, subtype: int | None = None) -> Traits:
        """The subject at the prior's centre: for each row of `x`, or for the reference profile."""
        x = np.zeros((1, len(self.spec.coords["covariate"]))) if x is None else x
        weights = self.shares if subtype is None else np.eye(self.spec.n_subtypes)[[subtype]]
        centres = self._centres(x)
        return Traits({n: np.einsum("dsc...,dc->ds...", c, weights) for n, c in centres.items()}, x)

    def new_subjects(self, x: np.ndarray, rng: np.random.Generator) -> tuple[Traits, np.ndarray]:
        """Traits from the prior, independently under each draw, and their subtypes."""
        self.spec.require_unedited_subjects("draw new subjects")
        model, shape = self.model, (len(self), len(x))
        subtype = (rng.random((*shape, 1)) > self.shares.cumsum(1)[:, None, :-1]).sum(-1)
        scores = model.split_traits(rng.standard_normal((*shape, len(model.trait_labels))))
        values = {
            name: centres[(*np.indices(shape, sparse=True), subtype)]
            + self.spreads[name][:, None] * scores[name]
            for name, centres in self._centres(x).items()
        }
        return Traits(values, x), subtype

    def distances(self, traits: Traits) -> np.ndarray:
        """(draw, subject, subtype): the squared standardised distance from each subtype."""
        squares = [
            np.square(
                (traits.values[name][:, :, None] - centres) / self.spreads[name][:, None, None]
            )
            for name, centres in self._centres(traits.x).items()
        ]
        return np.sum([x.sum(tuple(range(3, x.ndim))) for x in squares], axis=0)

    def predict(self, k: int, traits: Traits, time: Any) -> Prediction:
        """`time` broadcasts to (draw, subject)."""
        self.spec.require_unedited_course("predict the features")
        evaluate = self._evaluator(traits, time, k)
        return Prediction(self.spec.outcomes[k], self.model.measurement(k), evaluate)

    def predict_visits(self, k: int, traits: Traits, cohort: Cohort) -> Prediction:
        """At the visits of the subjects who have these traits. Its second axis is the visit."""
        return self.predict(
            k, traits.take(cohort.subject).with_columns(cohort.columns), cohort.time
        )

    def crossing(self, k: int, traits: Traits, threshold: float) -> np.ndarray:
        """When the curve is at `threshold`: `inf` if it never gets there, `-inf` if always past.

        Columns stay at their values in `traits`.
        """
        outcome, spread = self.spec.outcomes[k], self.spec.timing.spread
        y = outcome.to_model(threshold)
        if outcome.family == "bernoulli" and y == 1:  # when the sign becomes more likely than not
            y = 0.5

        def after(spreads: Any) -> Prediction:
            return self.predict(k, traits, traits.tau + spread * spreads)

        if not self.model.measurement(k).is_line:
            return traits.tau + spread * bisect(lambda t: after(t).mean, y, _FARTHEST_TIME)
        start = after(0.0)
        target = bisect(start.mean_at_logit, y, _FARTHEST_LOGIT)
        return traits.tau + spread * (target - start.logit) / (after(1.0).logit - start.logit)

    def hazard(self, traits: Traits) -> Hazard:
        """Its arrays have the shape (draw, subject, cause)."""
        self.spec.require_unedited_course("predict events")
        evaluate, scope = self._evaluator(traits), self.model.scope
        level, rate = (
            evaluate(scope[name]).along([DRAW, SUBJECT, "cause"])
            for name in ("hazard_level", "hazard_rate")
        )
        return Hazard(level, rate, self.spec.timing.centre)
