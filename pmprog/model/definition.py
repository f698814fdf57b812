"""The whole model as formulas. The PyMC graph, the sampler and predictions all read this."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from graphlib import TopologicalSorter
from typing import Any, NamedTuple

import numpy as np

from pmprog.compile import expressions as ex
from pmprog.compile.arrays import DRAW, Evaluator, Labelled
from pmprog.compile.expressions import SUBJECT, Expr
from pmprog.data.cohort import Cohort
from pmprog.data.outcomes import Outcome
from pmprog.model.declarations import Derived, Mixture, Parameter, Rotation, Values
from pmprog.model.families.family import Family
from pmprog.model.scope import Scope
from pmprog.model.term import Term

VISIT = "visit"
TIME = ex.data("time", SUBJECT, VISIT)
# These belong to one feature at a visit.
Y = ex.data("y", SUBJECT, ex.FEATURE, VISIT)
SIDE = ex.data("side", SUBJECT, ex.FEATURE, VISIT)
"""1 at or below a detection limit, -1 at or above one, and 0 between."""
FOLLOWS = ex.data("follows", SUBJECT, ex.FEATURE, VISIT)
"""0 at a subject's first value of the feature, and 1 after it."""
TIME_BETWEEN = ex.data("time between", SUBJECT, ex.FEATURE, VISIT)
"""Since the subject's previous value of the feature, or else since their first visit."""
OFFSET = ex.variable("offset", SUBJECT, ex.FEATURE, VISIT)
"""What the states add to the logit."""


def column(name: str) -> Expr:
    """A column of the table that a term reads at each visit."""
    return ex.data(f"column {name}", SUBJECT, VISIT)


def visit_data(time: Any, columns: Mapping[str, Any]) -> dict[Expr, Any]:
    """The values of the symbols that change from visit to visit."""
    return {TIME: time} | {column(name): values for name, values in columns.items()}


class SubjectVariable(NamedTuple):
    """A `Trait`, with its formulas written out."""

    symbol: Expr
    dims: tuple[str, ...]
    centre: Expr
    spread: Expr
    linear: bool
    multiplies: Expr | None
    place: slice
    """Where it is in the flat row of a subject's traits."""


class StateFormulas(NamedTuple):
    """A `State`, with its formulas written out."""

    spread: Expr
    loading: Expr
    persistence: Expr
    start: Expr
    mean: Expr

    @property
    def wanders(self) -> bool:
        return self.persistence is not ex.ONE


@dataclass(frozen=True, eq=False)
class Measurement:
    """Features that are measured alike, and their course after all terms."""

    features: list[int]
    outcome: Outcome
    """The first of them."""
    family: Family
    rt: Expr
    logit: Expr
    """Without any states."""
    location: Expr
    own: dict[str, Expr]
    """What the family reads."""
    is_line: bool
    """Whether the logit is a line in time, and the curve depends on the visit through it alone."""
    states: dict[str, StateFormulas]
    scaled: Expr
    scale_slope: Expr
    """`Y` on the scale where the family holds, and the derivative of that."""
    unscaled: Expr
    """The inverse of `scaled`, also as a formula of `Y`."""

    @property
    def has_limits(self) -> bool:
        return bool(np.isfinite(self.outcome.limits).any())

    @property
    def stands_alone(self) -> bool:
        """Whether each value follows its family directly, whatever the subject's other values."""
        return not self.states and self.scaled is Y

    def location_slope(self, offset: Expr) -> Expr:
        """Its derivative in the logit, with the states adding `offset`."""

        def location(x: Expr) -> Expr:
            return ex.substitute(self.location, {OFFSET.detail.name: x})

        if self.location is self.logit + OFFSET:
            return ex.ONE
        return ex.slope(location, offset, SUBJECT, ex.FEATURE, VISIT)


@dataclass(frozen=True, eq=False)
class Definition:
    terms: tuple[Term, ...]
    coords: dict[str, list[Any]]
    parameters: dict[str, Parameter]
    derived: dict[str, Derived]
    working: dict[str, Derived]
    """In these three, `used` is an array of the variable's shape."""
    traits: dict[str, SubjectVariable]
    measurements: dict[str, Measurement]
    """By the name of their observed variable: `y`, or `y_gaussian_0` and so on."""
    constants: dict[str, Labelled]
    subject_data: dict[Expr, Callable[[Cohort], Any]]
    columns: list[str]
    likelihoods: dict[str, Expr]
    replaced: dict[str, Expr]
    rotation: Rotation | None
    mixture: Mixture | None
    scope: Scope

    @cached_property
    def variables(self) -> dict[str, Parameter | Derived]:
        """Every population variable that a fit holds, free or derived."""
        return {**self.parameters, **self.derived}

    @cached_property
    def formulas(self) -> dict[str, Expr]:
        """Those of the derived and the working variables."""
        declared = self.derived | self.working
        return {name: self.scope.call(variable.formula) for name, variable in declared.items()}

    @cached_property
    def potentials(self) -> dict[str, Expr]:
        """By term, what it adds to the parameters' own priors."""
        given = {term.name: term.structure and term.structure.log_prior for term in self.terms}
        return {name: self.scope.call(formula) for name, formula in given.items() if formula}

    @cached_property
    def log_priors(self) -> dict[str, Expr]:
        """The same in the working variables. A term whose change to those has a Jacobian that is
        not constant gives its logarithm as the formula `<term>_log_jacobian`."""
        names = (f"{term.name}_log_jacobian" for term in self.terms if term.structure)
        return self.potentials | {name: self.scope[name] for name in names if name in self.scope}

    @cached_property
    def logit(self) -> Expr:
        return self.by_feature(lambda measurement: measurement.logit)

    def by_feature(self, formula: Callable[[Measurement], Expr]) -> Expr:
        """One formula for all features, from that of each measurement."""
        first, *others = self.measurements
        result = default = formula(self.measurements[first])
        for name in others:
            if (own := formula(self.measurements[name])) is not default:
                result = ex.where(ex.data(f"features of {name}", ex.FEATURE), own, result)
        return result

    @property
    def states(self) -> dict[str, StateFormulas]:
        return next(iter(self.measurements.values())).states

    @property
    def lasting_states(self) -> set[str]:
        """Those that never change, and so belong to a subject's smooth course."""
        return {name for name, state in self.states.items() if not state.wanders}

    def state_labels(self, name: str) -> list[str]:
        return [f"{name}_{feature}" for feature in self.coords[ex.FEATURE]]

    @property
    def values_a_subject(self) -> int:
        """How many numbers one draw holds of each."""
        return len(self.trait_labels) + len(self.states) * len(self.coords[ex.FEATURE])

    def subject_dims(self, name: str) -> tuple[str, ...]:
        """Those of a trait or a state, after the subject's."""
        return self.traits[name].dims if name in self.traits else (ex.FEATURE,)

    @cached_property
    def drawing_order(self) -> list[str]:
        """The traits, each after those that its prior reads."""
        reads = {n: ex.symbols(t.centre, t.spread) for n, t in self.traits.items()}
        graph = {name: [n for n in self.traits if n in read] for name, read in reads.items()}
        return list(TopologicalSorter(graph).static_order())

    def measurement(self, feature: int) -> Measurement:
        return next(m for m in self.measurements.values() if feature in m.features)

    def advice(self, name: str) -> str:
        """What to try when this variable mixes worst."""
        return self.variables[name].advice if name in self.variables else ""

    def shape(self, dims: tuple[str, ...]) -> tuple[int, ...]:
        return tuple(len(self.coords[dim]) for dim in dims)

    @cached_property
    def trait_labels(self) -> list[str]:
        """A subject's traits in order, under the names that tables give them."""
        return [
            "_".join([name, *(str(self.coords[d][i]) for d, i in zip(t.dims, index, strict=True))])
            for name, t in self.traits.items()
            for index in np.ndindex(self.shape(t.dims))
        ]

    def split_traits(self, rows: np.ndarray) -> Values:
        """Views by name of an array whose last axis runs along `trait_labels`."""
        return {
            name: rows[..., trait.place].reshape(rows.shape[:-1] + self.shape(trait.dims))
            for name, trait in self.traits.items()
        }

    def known(self, values: Mapping[str, Any], x: Expr) -> Labelled | None:
        """A symbol's value among `values` or the constants. It may have a first axis of draws."""
        if x.op != "symbol":
            return None
        name, axes, _ = x.detail
        if name not in values:
            return self.constants.get(name)
        array = np.asarray(values[name], float)
        return Labelled(array, (DRAW, *axes) if array.ndim > len(axes) else axes)

    def evaluator(self, values: Mapping[str, Any]) -> Evaluator:
        """For formulas of `values`, and of the derived variables that follow from them."""

        def known(x: Expr) -> Labelled | None:
            found = self.known(values, x)
            return (
                evaluate(self.formulas[x.detail.name]) if x.op == "symbol" and not found else found
            )

        evaluate = Evaluator(known)
        return evaluate

    def parameters_behind(self, formulas: list[Expr]) -> set[str]:
        """The free variables of the population that these depend on."""
        names = ex.symbols(*formulas).keys()
        derived = [self.formulas[name] for name in names & self.derived.keys()]
        return (names & self.parameters.keys()) | (
            self.parameters_behind(derived) if derived else set()
        )

    def values_at(self, point: Values) -> Callable[[str], np.ndarray]:
        """Gives any of the population's variables or formulas by name, at the free ones' values."""
        evaluate = self.evaluator(point)

        def value(name: str) -> np.ndarray:
            found = evaluate(self.scope[name])
            return found.along(self.variables[name].dims if name in self.variables else found.axes)

        return value

    def filled(self, values: Mapping[str, np.ndarray]) -> Values:
        """As formulas read them: an unused entry holds its starting value, and not NaN."""
        starts = {name: parameter.start for name, parameter in self.parameters.items()}
        return {name: np.where(np.isnan(x), starts.get(name, 0), x) for name, x in values.items()}

    def of_nobody(self, formula: Expr) -> Expr:
        """With a subject's own data and traits all zero, for what they do not bear on."""
        names = [*self.traits, *(x.detail.name for x in self.subject_data)]
        return ex.substitute(formula, dict.fromkeys(names, 0))

    def across_classes(self, formula: Expr) -> Expr:
        """The mean over any mixture's classes, by their shares."""
        if not self.mixture or self.mixture.dim not in formula.dims:
            return formula
        return ex.total(self.scope[self.mixture.shares] * formula, self.mixture.dim)
