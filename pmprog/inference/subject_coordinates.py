"""A subject's working coordinates `z`, as formulas (see docs/sampler.md).

A *site* is a Gaussian summary of what a subject's data say. Sites times the prior give a normal
that is near the posterior, and `z` is the traits standardised by it. Any sites give the exact
posterior; good ones make `z` nearly standard normal.

The *linear* traits, such as `tau` and the sources, are standardised together, given the others,
through a site on each feature's logit. Each other trait, such as `xi`, has a site of its own.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from pmprog.compile import expressions as ex
from pmprog.compile import primitives as linear_algebra
from pmprog.compile.expressions import FEATURE, SUBJECT, Expr
from pmprog.compile.functions import Function
from pmprog.compile.primitives import COLUMNS, IDENTITY, ROWS
from pmprog.inference.likelihood import cell_groups
from pmprog.inference.slots import Slots
from pmprog.model.definition import VISIT, Definition, SubjectVariable
from pmprog.resources import kept_with_argument

_MOST_UNROLLED = 9
LINEAR = "linear traits"
OWN_SITE = ("precision", "precision times mean", "shift", "slope", "bend", "knee")
"""The parts of a trait's own site. The last four skew it: see `_own_trait`."""
INFORMATION = ex.variable("information by feature", FEATURE)
"""The shares of the features in all the sites' precision."""


def logit_site(part: str) -> Expr:
    """Its `precision`, its `logit`, and the time and columns at which that holds."""
    return ex.variable(f"site {part}", SUBJECT, FEATURE)


class Normal(NamedTuple):
    mean: Expr
    sd: Expr


class _Change(NamedTuple):
    """A change of variables, in both directions. Its formulas may read earlier traits."""

    traits: dict[str, Expr]
    z: Expr
    log_jacobian: Expr


def _root(x: Any) -> Expr:
    return ex.apply("sqrt", x)


def _offset(trait: SubjectVariable) -> Any:
    """A log speed's site is on the log of the speed that the data see: itself plus this."""
    if trait.multiplies is None:
        return ex.ZERO
    if FEATURE in trait.dims:
        return np.log(trait.multiplies)
    return 0.5 * np.log(ex.total(INFORMATION * trait.multiplies**2, FEATURE))


def _own_trait(name: str, trait: SubjectVariable, prior: Normal, z: Expr) -> _Change:
    """The standardised trait is `shift + slope * u + bend * sqrt(1 + u^2)`, for `u = z - knee`."""
    precision, weighted_mean, shift, slope, bend, knee = (
        ex.variable(f"{part} of {name}", SUBJECT, *trait.dims) for part in OWN_SITE
    )
    prior_precision = 1 / prior.sd**2
    variance = 1 / (precision + prior_precision)
    mean = variance * (weighted_mean - precision * _offset(trait) + prior_precision * prior.mean)
    sd, u = _root(variance), z - knee
    value = mean + sd * (shift + slope * u + bend * _root(1 + u**2))
    stretch = sd * (slope + bend * u / _root(1 + u**2))
    v, squares = (trait.symbol - mean) / sd - shift, slope**2 - bend**2
    inverse = knee + (slope * v - bend * _root(v**2 + squares)) / squares
    return _Change({name: value}, inverse, ex.total(np.log(stretch), *trait.dims))


class SubjectCoordinates:
    """The formulas of one model, and their compiled functions. Nothing here depends on a cohort."""

    def __init__(self, model: Definition) -> None:
        self.model, self.groups = model, cell_groups(model)
        self.own = {name: trait for name, trait in model.traits.items() if not trait.linear}
        self._linear = {name: trait for name, trait in model.traits.items() if trait.linear}
        self.trait_slots = Slots({n: model.shape(t.dims) for n, t in model.traits.items()})
        self.own_slots = Slots({n: model.shape(t.dims) for n, t in self.own.items()})
        self._linear_slots = Slots({n: model.shape(t.dims) for n, t in self._linear.items()})
        self.z = {
            name: ex.variable(f"z of {name}", SUBJECT, *t.dims) for name, t in self.own.items()
        }
        self.z[LINEAR] = ex.variable(f"z of {LINEAR}", SUBJECT, ROWS)
        self.lengths = {dim: len(labels) for dim, labels in model.coords.items()}
        self.lengths |= dict.fromkeys((ROWS, COLUMNS), self._linear_slots.size)
        self.z_slots = Slots(
            {
                z.detail.name: tuple(self.lengths[d] for d in z.detail.axes[1:])
                for z in self.z.values()
            }
        )
        self.visit_symbols = {n: x for n, x in ex.symbols(model.logit).items() if VISIT in x.dims}

        self._precision = ex.ONE
        for part in (term.structure for term in model.terms if term.structure):
            self._precision *= model.scope.call(part.precision) if part.precision else 1
        self._places = {n: ex.data(f"place of {n}", ROWS, *t.dims) for n, t in self._linear.items()}
        self._conditional = {name: self._normal_prior(t) for name, t in model.traits.items()}
        self.priors = {name: self._marginal(self._conditional[name]) for name in self.own}
        """Those of the traits that have their own sites, whatever the linear traits are."""
        self.offsets = {name: _offset(trait) for name, trait in self.own.items()}
        self._changes = {
            n: _own_trait(n, t, self.priors[n], self.z[n]) for n, t in self.own.items()
        }
        self._changes[LINEAR] = self._linear_traits()
        self.traits: dict[str, Expr] = {}
        """Each trait as a formula of `z`."""
        for change in self._changes.values():
            self.traits |= {name: self.of_z(x) for name, x in change.traits.items()}

    def of_z(self, formula: Expr) -> Expr:
        return ex.substitute(formula, self.traits)

    @property
    def constants(self) -> dict[str, np.ndarray]:
        identity = np.eye(self._linear_slots.size)
        parts = self._linear_slots.views(identity)
        return {IDENTITY.detail.name: identity} | {f"place of {n}": x for n, x in parts.items()}

    def _normal_prior(self, trait: SubjectVariable) -> Normal:
        """Under a mixture, the normal that is matched to the subject's likely classes."""
        mixture = self.model.mixture
        if not mixture or mixture.dim not in trait.centre.dims:
            return Normal(trait.centre, trait.spread)
        membership = ex.variable("membership", SUBJECT, mixture.dim)
        mean = ex.total(membership * trait.centre, mixture.dim)
        between = ex.total(membership * (trait.centre - mean) ** 2, mixture.dim)
        return Normal(mean, _root(trait.spread**2 + between))

    def _linear_at(self, standard: Expr) -> dict[str, Expr]:
        """The linear traits, from their values in units of their priors."""
        values: dict[str, Expr] = {}
        for name in (name for name in self.model.drawing_order if name in self._linear):
            mean, sd = self._conditional[name]
            values[name] = ex.substitute(
                mean + sd * ex.total(self._places[name] * standard, ROWS), values
            )
        return values

    def _regression(self, formula: Expr) -> tuple[Expr, Expr]:
        """The intercept and the coefficients of a formula that is linear in those values."""
        intercept, moved = (ex.substitute(formula, self._linear_at(x)) for x in (ex.ZERO, IDENTITY))
        if moved is intercept:
            return intercept, ex.ZERO
        return intercept, ex.rename(moved - intercept, COLUMNS, ROWS)

    def _marginal(self, prior: Normal) -> Normal:
        mean, coefficients = self._regression(prior.mean)
        sd = ex.substitute(prior.sd, self._linear_at(ex.ZERO))
        return Normal(
            mean, sd if coefficients is ex.ZERO else _root(sd**2 + ex.total(coefficients**2, ROWS))
        )

    def _linear_traits(self) -> _Change:
        """In units of their priors, they are the coefficients of a regression. Its observations are
        the sites' logits, and any other trait whose prior depends on them."""
        at_site = ex.substitute(self.model.logit, {n: logit_site(n) for n in self.visit_symbols})

        def logit(standard: Expr) -> Expr:
            return ex.substitute(at_site, self._linear_at(standard))

        design = ex.slope(logit, 0, SUBJECT, FEATURE, ROWS)
        rows: list[tuple[Expr, Expr, Expr, tuple[str, ...]]]
        rows = [
            (
                design,
                logit_site("precision") * self._precision,
                logit_site("logit") - logit(ex.ZERO),
                (FEATURE,),
            )
        ]
        for name, trait in self.own.items():
            mean, sd = self._conditional[name]
            intercept, coefficients = self._regression(mean)
            weight = 1 / ex.substitute(sd, self._linear_at(ex.ZERO)) ** 2
            rows.append((coefficients, weight, trait.symbol - intercept, trait.dims))
        precision, right = IDENTITY, ex.ZERO
        for design, weight, residual, dims in rows:
            precision += ex.total(weight * design * ex.rename(design, ROWS, COLUMNS), *dims)
            right += ex.total(weight * design * residual, *dims)
        factor = linear_algebra.cholesky(precision)
        shifted = linear_algebra.solve_lower(factor, right) + self.z[LINEAR]

        standard, log_jacobian = ex.ZERO, -linear_algebra.log_determinant(factor)
        for name, trait in self._linear.items():
            mean, sd = self._conditional[name]
            standard += ex.total(self._places[name] * (trait.symbol - mean) / sd, *trait.dims)
            log_jacobian += ex.total(np.log(sd), *trait.dims)
        gap = ex.total(precision * ex.rename(standard, ROWS, COLUMNS), COLUMNS) - right
        inverse = linear_algebra.solve_lower(factor, gap)
        return _Change(
            self._linear_at(linear_algebra.solve_upper(factor, shifted)), inverse, log_jacobian
        )

    @cached_property
    def _prior_by_class(self) -> Expr:
        """The traits' log prior, with the log share of each class if there is a mixture."""
        mixture = self.model.mixture
        result = np.log(self.model.scope[mixture.shares]) if mixture else ex.ZERO
        for t in self.model.traits.values():
            result += ex.total(
                ex.log_density("Normal", t.symbol, mu=t.centre, sigma=t.spread), *t.dims
            )
        return result

    @cached_property
    def _log_prior(self) -> Expr:
        mixture = self.model.mixture
        return (
            ex.log_sum_exp(self._prior_by_class, mixture.dim) if mixture else self._prior_by_class
        )

    @cached_property
    def log_density(self) -> Expr:
        """A subject's term of the posterior, as a density of their `z`."""
        features = sum(ex.total(group.in_cells(group.formula), group.dim) for group in self.groups)
        terms = [self._log_prior, ex.total(features, FEATURE), *self.model.likelihoods.values()]
        terms += [change.log_jacobian for change in self._changes.values()]
        return self.of_z(sum(terms, ex.ZERO))

    def trait_outputs(self) -> dict[str, tuple[Expr, tuple[str, ...]]]:
        return {n: (x, self.model.traits[n].symbol.detail.axes) for n, x in self.traits.items()}

    def z_outputs(self, formulas: list[Expr]) -> dict[str, tuple[Expr, tuple[str, ...]]]:
        pairs = zip(self.z.values(), formulas, strict=True)
        return {z.detail.name: (formula, z.detail.axes) for z, formula in pairs}

    def carries(self, rewritten: Callable[[Expr], Expr]) -> list[Expr]:
        """What the filters hand on from cell to cell, `rewritten` in a function's own variables."""
        updates = (pair for group in self.groups for pair in group.updates.items())
        return [ex.carry(symbol, rewritten(following)) for symbol, following in updates]

    def gradients(
        self, variables: Sequence[Expr], rewritten: Callable[[Expr], Expr], rest: Expr = ex.ZERO
    ) -> tuple[list[Expr], list[Expr]]:
        """Those of all subjects' log density plus `rest`, and the carries that they need.

        A carried value also bears on all later cells. The gradient in it is carried backwards, and
        each cell's term gains that gradient times the value that it hands on.
        """
        later, target = {}, self.log_density
        for group in self.groups:
            for symbol, following in group.updates.items():
                later[symbol] = ex.variable(
                    f"gradient in {symbol.detail.name}", *symbol.detail.axes
                )
                target += ex.total(later[symbol] * self.of_z(following), group.dim, FEATURE)
        target = rewritten(ex.total(target, SUBJECT)) + rest
        back = [ex.carry(to, ex.gradient(target, x), backwards=True) for x, to in later.items()]
        forward = self.carries(lambda x: rewritten(self.of_z(x)))
        return [ex.gradient(target, x) for x in variables], forward + back

    def function(
        self, outputs: Mapping[str, tuple[Expr, Sequence[str]]], carries: Sequence[Expr] = ()
    ) -> Function:
        """With the linear traits written out one by one, unless there are very many."""
        dims = {ROWS, COLUMNS, *(dim for trait in self._linear.values() for dim in trait.dims)}
        few = self.lengths[ROWS] <= _MOST_UNROLLED
        return Function(outputs, {dim: self.lengths[dim] for dim in dims if few}, carries)

    @cached_property
    def density_function(self) -> Function:
        outputs = self.trait_outputs() | {"log density": (self.log_density, (SUBJECT,))}
        return self.function(outputs, self.carries(self.of_z))

    @cached_property
    def gradient_function(self) -> Function:
        gradients, carries = self.gradients(list(self.z.values()), lambda x: x)
        return self.function(self.z_outputs(gradients), carries)

    @cached_property
    def inverse_function(self) -> Function:
        return self.function(self.z_outputs([change.z for change in self._changes.values()]))

    @cached_property
    def site_function(self) -> Function:
        """The sums over cells that the logits' sites are made from, and any class memberships."""
        totals, carries = dict[str, Expr](), self.carries(self.of_z)
        for group in self.groups:
            sums, updates = group.site_sums(self.visit_symbols)
            totals = {name: totals.get(name, 0) + x for name, x in sums.items()}
            carries += [ex.carry(symbol, self.of_z(x)) for symbol, x in updates.items()]
        outputs = {
            name: (self.of_z(x / self._precision), [SUBJECT, FEATURE]) for name, x in totals.items()
        }
        if mixture := self.model.mixture:
            chances = ex.apply("exp", self._prior_by_class - self._log_prior)
            outputs["membership"] = (self.of_z(chances), [SUBJECT, mixture.dim])
        return self.function(outputs, carries)


subject_coordinates = kept_with_argument(SubjectCoordinates)
