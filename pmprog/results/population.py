"""Draws of the population, and what the model's formulas give for any subjects under them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from pmprog.compile.arrays import DRAW, Evaluator, Labelled
from pmprog.compile.expressions import FEATURE, SUBJECT, Expr
from pmprog.data.cohort import Cohort
from pmprog.data.sites import NEW
from pmprog.model.circumstances import GROUP, reference_columns
from pmprog.model.composition import define
from pmprog.model.declarations import Values
from pmprog.model.definition import OFFSET, Definition, visit_data
from pmprog.model.dosing import Dosing
from pmprog.model.hazard import AnyHazard, Hazard, PiecewiseHazard
from pmprog.model.knots import spans
from pmprog.model.spec import Spec
from pmprog.model.terms.unknown_covariates import spreads
from pmprog.results.prediction import FARTHEST_LOGIT, Prediction, bisect
from pmprog.results.traits import Traits

_FARTHEST_TIME = 1e4  # from the reference time, in spreads of the visit times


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

    def take(self, draws: np.ndarray | slice) -> Population:
        return Population(self.spec, {name: value[draws] for name, value in self.values.items()})

    def resized(self, n: int) -> Population:
        """`n` evenly spaced draws, repeated if there are fewer."""
        return self.take(np.arange(n) * len(self) // n)

    @cached_property
    def _filled(self) -> Values:
        return self.model.filled(self.values)

    @property
    def speed_ratio(self) -> np.ndarray:
        """(draw, treatment). It is 1 for a treatment that does not act on the clock."""
        return self._filled.get("speed_ratio", np.ones((len(self), len(self.spec.treatments))))

    def clock(self, traits: Traits, time: np.ndarray) -> np.ndarray:
        """The time at which each subject would have come as far without treatment."""
        if not traits.dosing:
            return time
        return time + (self.speed_ratio - 1) @ traits.dosing.exposure_at(time).T

    def _dosing(self, traits: Traits) -> Dosing:
        return traits.dosing or Dosing.steady(traits.entry, np.zeros(len(self.spec.treatments)))

    def _subject_data(self, traits: Traits) -> Values:
        found, n = {"x_known": traits.x, "entry": traits.entry}, len(traits.x)
        if self.spec.regimens:
            found |= self._dosing(traits).subject_data
        if self.spec.groups:
            found["in_new_group"] = traits.columns.get(GROUP, np.zeros(n)) == NEW
        if self.spec.n_unknown:
            found["x_spread"] = spreads(self.spec, traits.columns, n)
        return found

    def _offsets(self, traits: Traits, k: int | None) -> Labelled:
        """Each subject's group's. Looking them up spares the formula's sum over all groups."""
        own = traits.columns.get(GROUP, np.full(len(traits.x), NEW)).astype(int)
        offsets = Labelled(self.values["group_offset"], (DRAW, SUBJECT, FEATURE))
        offsets = offsets if k is None else offsets.at(FEATURE, k)
        found = offsets.array[:, own]
        found[:, own == NEW] = 0
        return Labelled(found, offsets.axes)

    def _evaluator(self, traits: Traits, time: Any = 0.0, k: int | None = None) -> Evaluator:
        model, given = self.model, self._filled | traits.values
        given |= self._subject_data(traits)
        columns: dict[str, Any] = {name: c.reference for name, c in self.spec.columns.items()}
        columns |= reference_columns(self.spec)
        columns |= traits.dosing.columns(time, self.spec.trial_length) if traits.dosing else {}
        at_visits = visit_data(time, columns | traits.columns) | {OFFSET: 0.0}
        own_offset = model.scope["own_offset"] if self.spec.groups else None

        def known(x: Expr) -> Labelled | None:
            if x in at_visits:
                return Labelled(np.atleast_2d(at_visits[x]), (DRAW, SUBJECT))
            found = self._offsets(traits, k) if x is own_offset else model.known(given, x)
            return found.at(FEATURE, k) if found and k is not None else found

        return Evaluator(known)

    def _priors(self, name: str, traits: Traits) -> tuple[np.ndarray, np.ndarray]:
        """A trait's centre and spread given the traits before it, by (draw, subject, subtype, ...).

        A model with no subtypes has one.
        """
        model, evaluate = self.model, self._evaluator(traits)
        trait, classes = model.traits[name], model.mixture.dim if model.mixture else "one class"
        shape = (len(self), len(traits.x), self.spec.n_subtypes, *model.shape(trait.dims))
        centre, spread = (
            np.broadcast_to(evaluate(x).along([DRAW, SUBJECT, classes, *trait.dims]), shape)
            for x in (trait.centre, trait.spread)
        )
        return centre, spread

    @property
    def shares(self) -> np.ndarray:
        """(draw, subtype)."""
        mixture = self.model.mixture
        return self.values[mixture.shares] if mixture else np.ones((len(self), 1))

    def typical(self, x: np.ndarray | None = None, subtype: int | None = None) -> Traits:
        """The subject at the prior's centre, who enters at the cohort's mean time of entry: for
        each row of `x`, or for the reference profile."""
        x = np.zeros((1, len(self.spec.coords["covariate"]))) if x is None else x
        weights = self.shares if subtype is None else np.eye(self.spec.n_subtypes)[[subtype]]
        traits = Traits({}, x, np.full(len(x), self.spec.timing.entry_mean))
        for name in self.model.drawing_order:
            centres = self._priors(name, traits)[0]
            traits.values[name] = np.einsum("dsc...,dc->ds...", centres, weights)
        return traits

    def new_subjects(
        self, x: np.ndarray, entry: np.ndarray, rng: np.random.Generator
    ) -> tuple[Traits, np.ndarray]:
        """Subjects at `entry`, drawn from the prior under each draw, and their subtypes."""
        self.spec.require_unedited_subjects("draw new subjects")
        model, shape, traits = self.model, (len(self), len(x)), Traits({}, x, entry)
        subtype = (rng.random((*shape, 1)) > self.shares.cumsum(1)[:, None, :-1]).sum(-1)
        scores = model.split_traits(rng.standard_normal((*shape, len(model.trait_labels))))
        for name in model.drawing_order:
            own = (*np.indices(shape, sparse=True), subtype)
            centre, spread = (values[own] for values in self._priors(name, traits))
            traits.values[name] = centre + spread * scores[name]
        for name in model.lasting_states:
            spread = self._evaluator(traits)(model.states[name].spread).along(
                [DRAW, SUBJECT, FEATURE]
            )
            traits.values[name] = spread * rng.standard_normal((*shape, spread.shape[-1]))
        return traits, subtype

    def distances(self, traits: Traits) -> np.ndarray:
        """(draw, subject, subtype): the squared standardised distance from each subtype."""
        total = np.zeros(())
        for name in self.model.traits:
            centre, spread = self._priors(name, traits)
            squares = np.square((traits.values[name][:, :, None] - centre) / spread)
            total = total + squares.sum(tuple(range(3, squares.ndim)))
        return total

    def predict(self, k: int, traits: Traits, time: Any) -> Prediction:
        """`time` broadcasts to (draw, subject)."""
        self.spec.require_unedited_course("predict the features")
        states = {n: traits.values[n][..., k] for n in self.model.states if n in traits.values}
        known_at = traits.entry if traits.known_at is None else traits.known_at[:, k]
        outcome, measurement = self.spec.outcomes[k], self.model.measurement(k)
        return Prediction(outcome, measurement, self._evaluator(traits, time, k), states, known_at)

    def predict_visits(self, k: int, traits: Traits, cohort: Cohort) -> Prediction:
        """At the visits of the subjects who have these traits. Its second axis is the visit.

        Any drift starts afresh at entry."""
        lasting = {*self.model.traits, *self.model.lasting_states}
        values = {n: x for n, x in traits.values.items() if n in lasting}
        traits = Traits(values, traits.x, traits.entry, dosing=traits.dosing)
        at_visits = traits.take(cohort.subject).with_columns(cohort.columns)
        return self.predict(k, at_visits, cohort.time)

    def crossing(self, k: int, traits: Traits, threshold: float) -> np.ndarray:
        """When the curve is at `threshold`: `inf` if it never gets there, `-inf` if always past.

        A course that does not worsen counts by its side of the threshold at entry. Columns stay
        at their values in `traits`. The course is untreated, and the adjustments at reference.
        """
        traits = traits.untreated().unadjusted(self.spec)
        outcome, spread = self.spec.outcomes[k], self.spec.timing.spread
        y = outcome.to_model(threshold)
        if outcome.family == "bernoulli" and y == 1:  # when the sign becomes more likely than not
            y = 0.5

        def after(spreads: Any) -> Prediction:
            return self.predict(k, traits, origin + spread * spreads)

        origin = traits.entry if "entry" in self.spec.extras else traits.tau
        if not self.model.measurement(k).is_line:
            return origin + spread * bisect(lambda t: after(t).mean, y, _FARTHEST_TIME)
        start = after(0.0)
        ahead = bisect(start.mean_at_logit, y, FARTHEST_LOGIT) - start.logit
        pace = after(1.0).logit - start.logit
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.where(pace > 0, origin + spread * ahead / pace, np.copysign(np.inf, ahead))

    def hazard(self, traits: Traits) -> AnyHazard:
        """Its arrays have the shape (draw, subject, cause)."""
        self.spec.require_unedited_course("predict events")
        evaluate, scope = self._evaluator(traits), self.model.scope
        level, rate = (
            evaluate(scope[name]).along(["piece", "span", DRAW, SUBJECT, "cause"])
            for name in ("hazard_level", "hazard_rate")
        )
        rate, centre = np.broadcast_to(rate, level.shape), self.spec.timing.centre
        if level.shape[:2] == (1, 1):
            return Hazard(level[0, 0], rate[0, 0], centre)
        assert self.spec.causes
        (low, high), dosing = spans(self.spec.causes), self._dosing(traits)
        if len(level) == 1:  # no dose bears on it
            dosing = Dosing.steady(traits.entry, np.zeros(0))
        pieces = []
        for p, s in np.ndindex(level.shape[:2]):
            start, end = (x[:, p].clip(low[s], high[s]) for x in (dosing.start, dosing.end))
            pieces.append((start, end, Hazard(level[p, s], rate[p, s], centre)))
        return PiecewiseHazard(pieces)
