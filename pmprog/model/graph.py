"""The model in PyMC: each variable of its `Definition`, with the formulas as tensors."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from pmprog.compile.arrays import ROW, Evaluator, Labelled, in_pytensor
from pmprog.compile.expressions import FEATURE, SUBJECT, Expr
from pmprog.data.cohort import Cohort
from pmprog.model import truncation
from pmprog.model.cells import cells, observed, positions
from pmprog.model.composition import define
from pmprog.model.declarations import Parameter
from pmprog.model.definition import VISIT, Definition, Measurement, visit_data
from pmprog.model.scanning import Series, censoring
from pmprog.model.spec import Spec


def build_graph(spec: Spec, cohort: Cohort) -> pm.Model:
    """The population, then the subjects, then what was observed."""
    model = define(spec)
    coords = {name: labels for name, labels in model.coords.items() if labels}
    coords |= {SUBJECT: list(cohort.ids), VISIT: list(range(len(cohort.time)))}
    with pm.Model(coords=coords) as graph:
        tensors = _Tensors(model, cohort)
        for name, parameter in model.parameters.items():
            variable = _declare(name, parameter, tensors)
            if not parameter.used.all():
                variable = pt.where(parameter.used, variable, parameter.start)
            tensors.values[name] = Labelled(variable, parameter.dims)
        for name in model.derived:
            tensors.by_subject(model.scope[name])
        _declare_traits(model, tensors)
        tensors.name_at_visits("rt", model.by_feature(lambda measurement: measurement.rt))
        tensors.name_at_visits("logit", model.logit)
        for name, measurement in model.measurements.items():
            observe = _observe if measurement.stands_alone else _observe_in_order
            observe(name, measurement, tensors, cohort)
        for name, formula in (model.likelihoods | model.potentials).items():
            pm.Potential(name, tensors.by_subject(formula).array)
    return graph


def _tensor(value: Any, axes: Sequence[str]) -> Labelled:
    return Labelled(pt.as_tensor(np.asarray(value, float)), tuple(axes))


class _Tensors:
    """Formulas as tensors: by subject, by visit, or at some cells."""

    def __init__(self, model: Definition, cohort: Cohort) -> None:
        self._model, self._subject = model, cohort.subject
        self.values = {name: _tensor(*value) for name, value in model.constants.items()}
        for symbol, read in model.subject_data.items():
            self.values[symbol.detail.name] = _tensor(read(cohort), symbol.detail.axes)
        given = visit_data(cohort.time, cohort.columns)
        self._at_visits = {x: _tensor(np.nan_to_num(v), [VISIT]) for x, v in given.items()}
        self.by_subject = Evaluator(self._symbol, in_pytensor)
        self.by_visit = Evaluator(self._at_visit, in_pytensor)

    def _symbol(self, x: Expr) -> Labelled | None:
        if x.op != "symbol":
            return _tensor(x.detail, ()) if x.op == "constant" else None
        name, dims, _ = x.detail
        if name not in self.values:
            value = self.by_subject(self._model.formulas[name]).along(dims)
            self.values[name] = Labelled(pm.Deterministic(name, value, dims=dims), dims)
        return self.values[name]

    def _at_visit(self, x: Expr) -> Labelled | None:
        if VISIT in x.dims:
            return self._at_visits.get(x)
        return self.by_subject(x).by_row({SUBJECT: self._subject}, VISIT)

    def name_at_visits(self, name: str, formula: Expr) -> None:
        """Users can reach it as `graph[name]`. It is large, so samplers do not record it."""
        dims = (VISIT, FEATURE) if FEATURE in formula.dims else (VISIT,)
        tensor = self.by_visit(formula).along(dims).copy(name=name)
        pm.modelcontext(None).add_named_variable(tensor, dims)
        self._at_visits[formula] = Labelled(tensor, dims)
        if name == "logit":  # a feature's own formula gives the same at its own cells
            for measurement in self._model.measurements.values():
                self._at_visits[measurement.logit] = Labelled(tensor, dims)
        self.by_visit = Evaluator(self._at_visit, in_pytensor)

    def by_cell(self, formula: Expr, visit: np.ndarray, feature: np.ndarray) -> Labelled:
        """Evaluated at every visit and feature, and then picked out."""
        return self.by_visit(formula).by_row({VISIT: visit, FEATURE: feature})

    def at_cells(self, formula: Any, visit: np.ndarray, feature: np.ndarray) -> Any:
        """With the cells first, and any further dimension after them."""
        if not isinstance(formula, Expr):
            return formula

        def known(x: Expr) -> Labelled | None:
            if VISIT in x.dims and x not in self._at_visits:
                return None
            return self.by_cell(x, visit, feature)

        return Evaluator(known, in_pytensor)(formula).with_first(ROW)


def _declare(name: str, parameter: Parameter, tensors: _Tensors) -> Any:
    """On a positive parameter, a prior that allows negative values is truncated at zero."""
    prior, dims, shape = parameter.prior, parameter.dims or None, parameter.used.shape
    kind, arguments = getattr(pm, prior.distribution), dict[str, Any](prior.parameters)
    if parameter.around:
        arguments["mu"] = tensors.values[parameter.around].array
    (lower, upper), truncated = parameter.bounds, truncation.is_truncated(prior, parameter.bounds)
    if prior.distribution == "Uniform":
        arguments["lower"] = lower
    if parameter.used.all() and not truncated:
        return kind(name, **arguments, dims=dims)
    if prior.distribution == "TruncatedNormal":
        kind, arguments = pm.Normal, {"mu": prior.location, "sigma": prior.width}

    def distribution(*values: Any) -> Any:
        return kind.dist(**dict(zip(arguments, values, strict=False)), shape=shape)

    def draw(*values: Any, rng: np.random.Generator, size: Any) -> np.ndarray:
        return truncation.quantile(prior, lower, upper, rng.random(size))

    def log_density(value: Any, *values: Any) -> Any:
        """A fit has NaN in the unused entries, which then count for nothing."""
        known = pt.where(pt.isnan(value), inside, value)
        density = pm.logp(distribution(*values), known)
        if truncated:
            density -= np.log(truncation.mass(prior, lower, upper))
            density = pt.where((known >= lower) & (known <= upper), density, -np.inf)
        return pt.where(pt.isnan(value), 0.0, density)

    inside = parameter.inside(parameter.start)
    return pm.CustomDist(
        name,
        *arguments.values(),
        **({"random": draw} if truncated else {"dist": distribution}),
        logp=log_density,
        support_point=lambda *_: pt.as_tensor(inside),
        default_transform=_transform(parameter),
        class_name=prior.distribution,
        dims=dims,
    )


def _transform(parameter: Parameter) -> Any:
    lower, upper = (x if np.isfinite(x).all() else None for x in parameter.bounds)
    if upper is None and (lower is None or not lower.any()):
        return None if lower is None else pm.distributions.transforms.log
    return pm.distributions.transforms.Interval(bounds_fn=lambda *_: (lower, upper))


def _declare_traits(model: Definition, tensors: _Tensors) -> None:
    """Under a mixture, each trait is drawn given those before it, which tell of the class."""
    mixture = model.mixture
    log_weights = pt.log(tensors.values[mixture.shares].array) if mixture else 0.0
    for name in model.drawing_order:
        trait = model.traits[name]
        dims = (SUBJECT, *trait.dims)
        centre, spread = tensors.by_subject(trait.centre), tensors.by_subject(trait.spread)
        if not mixture or mixture.dim not in centre.axes:
            variable = pm.Normal(name, centre.along(dims), spread.along(dims), dims=dims)
        else:
            shape = (len(pm.modelcontext(None).coords[SUBJECT]), *model.shape(trait.dims))
            centres = centre.along([mixture.dim, *dims])
            own = spread.along(dims if SUBJECT in spread.axes else trait.dims)
            classes = [
                _normal(pt.broadcast_to(centres[c], shape), own, shape)
                for c in range(len(model.coords[mixture.dim]))
            ]
            weights = pt.special.softmax(log_weights, axis=-1)
            variable = pm.Mixture(name, weights, classes, dims=dims)
            log_weights += pt.stack([pm.logp(one, variable) for one in classes], axis=-1)
        tensors.values[name] = Labelled(variable, dims)


def _normal(centre: Any, spread: Any, shape: tuple[int, ...]) -> Any:
    """One distribution for each subject, over all of a trait's entries."""
    if len(shape) == 1:
        return pm.Normal.dist(centre, spread)
    return pm.MvNormal.dist(centre, chol=spread * np.eye(shape[1]))


def _observe(name: str, measurement: Measurement, tensors: _Tensors, cohort: Cohort) -> None:
    """Empty cells are left out."""
    outcome, family, chosen = (
        measurement.outcome,
        measurement.family,
        positions(measurement, cohort),
    )
    visit, feature = (index[chosen] for index in cells(cohort))
    kind, formulas = family.distribution(outcome, measurement.location, measurement.own)
    arguments = {key: tensors.at_cells(x, visit, feature) for key, x in formulas.items()}
    y = observed(measurement, cohort.y[visit, feature]).astype(int if family.discrete else float)
    dim, distribution = name.replace("y", "cell", 1), getattr(pm, kind)
    pm.modelcontext(None).add_coord(dim, chosen)
    lower, upper = censoring(measurement)
    if lower is None and upper is None:
        distribution(name, **arguments, observed=y, dims=dim)
    else:
        pm.Censored(name, distribution.dist(**arguments), lower, upper, observed=y, dims=dim)


def _observe_in_order(name: str, m: Measurement, tensors: _Tensors, cohort: Cohort) -> None:
    series, dim = Series(m, cohort, tensors.by_cell), name.replace("y", "cell", 1)
    pm.modelcontext(None).add_coord(dim, positions(m, cohort))
    dtype = "int64" if m.family.discrete else "float64"
    pm.CustomDist(
        name,
        *series.arguments,
        logp=series.log_density,
        random=series.draw,
        signature=series.signature,
        dtype=dtype,
        class_name="Series",
        observed=series.observed.astype(dtype),
        dims=dim,
    )
