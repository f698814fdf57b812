"""The whole model as formulas. The PyMC graph, the sampler and predictions all read this."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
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


@dataclass(frozen=True, eq=False)
class Measurement:
    """Features that are measured alike, and their course after all terms."""

    features: list[int]
    outcome: Outcome
    """The first of them."""
    family: Family
    rt: Expr
    logit: Expr
    location: Expr
    own: dict[str, Expr]
    """What the family reads."""
    is_line: bool
    """Whether no hook stands between the subject's line in time and the family."""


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
    def log_priors(self) -> dict[str, Expr]:
        """By term, what it adds to the parameters' own priors."""
        given = {term.name: term.structure and term.structure.log_prior for term in self.terms}
        return {name: self.scope.call(formula) for name, formula in given.items() if formula}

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

    def without_covariates(self, formula: Expr) -> Expr:
        """For the subject whose own data are all zero, which is the cohort's mean."""
        return ex.substitute(formula, {x.detail.name: 0 for x in self.subject_data})

    def across_classes(self, formula: Expr) -> Expr:
        """The mean over any mixture's classes, by their shares."""
        if not self.mixture or self.mixture.dim not in formula.dims:
            return formula
        return ex.total(self.scope[self.mixture.shares] * formula, self.mixture.dim)
