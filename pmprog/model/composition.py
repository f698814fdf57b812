"""Joining a model's terms and families into its `Definition`."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from pmprog.compile import expressions as ex
from pmprog.compile.arrays import Labelled
from pmprog.compile.expressions import FEATURE, SUBJECT, Expr
from pmprog.data.outcomes import Outcome
from pmprog.model import curves
from pmprog.model.declarations import Derived, Formula, Parameter, Structure, Trait
from pmprog.model.definition import (
    OFFSET,
    TIME,
    TIME_BETWEEN,
    VISIT,
    Definition,
    Measurement,
    StateFormulas,
    SubjectVariable,
    Y,
    column,
)
from pmprog.model.families import family_of
from pmprog.model.families.family import LARGEST
from pmprog.model.overrides import with_overrides
from pmprog.model.priors import Prior
from pmprog.model.scope import Scope
from pmprog.model.spec import Spec
from pmprog.model.term import HOOKS, Term
from pmprog.model.terms import TERMS
from pmprog.resources import kept_with_argument

_RESERVED = {
    *HOOKS,
    "time",
    "y",
    "chain",
    "draw",
    "subject",
    "visit",
    "cell",
    "row",
    "time_between",
}
_RESERVED |= {"scaled", "scale_slope", "unscaled"}
_OPTIONAL_DIMS = ("treatment", "adjustment", "group", "unknown", "knot", "span")
"""A user's term may take these names in a model that has no such dimension."""


def _family_terms(spec: Spec) -> Iterator[Term]:
    """A term for each family's parameters. A name that two declare serves both."""
    families = {outcome.family: family_of(outcome) for outcome in spec.outcomes}
    declared = {name: family.parameters(spec.outcomes) for name, family in families.items()}
    seen: set[str] = set()
    for name, family in sorted(families.items()):
        parameters = {}
        for key, p in declared[name].items():
            readers = np.array([key in declared[outcome.family] for outcome in spec.outcomes])
            if key not in seen:
                parameters[key] = replace(p, used=(readers & np.transpose(p.used)).T)
        seen.update(parameters)
        yield Term(name, parameters, structure=family.structure(spec.outcomes))


def _applies(term: Term, spec: Spec) -> np.ndarray:
    """To which features."""
    names = spec.names if term.features is None else list(term.features)
    if not names or (unknown := [name for name in names if name not in spec.names]):
        wrong = f"{unknown[0]!r} is not among them" if names else "it names none"
        raise term.error(f"the model's features are {spec.names}, and {wrong}.")
    return np.isin(spec.names, names)


def _parameters(term: Term, spec: Spec) -> dict[str, Parameter]:
    def declared(name: str, prior: Prior) -> Parameter:
        if name in term.shared:
            return Parameter(prior)
        return Parameter(prior, (FEATURE,), _applies(term, spec))

    return {n: declared(n, p) if isinstance(p, Prior) else p for n, p in term.parameters.items()}


def _trait(term: Term, given: Prior | str | Trait) -> Trait:
    if isinstance(given, Prior):
        centre, spread = given.typical
        return Trait(float(spread), centre=float(centre))
    if isinstance(given, str):
        return Trait(given, () if given in term.shared else (FEATURE,))
    return given


def _in_use[T: (Parameter, Derived)](declared: Mapping[str, T], spec: Spec) -> dict[str, T]:
    """With `used` in the variable's shape, and without the variables that have no used entry."""
    coords = spec.coords
    shaped = {
        name: replace(v, used=np.full([len(coords[dim]) for dim in v.dims], v.used, bool))
        for name, v in declared.items()
    }
    return {name: v for name, v in shaped.items() if v.used.any()}


def _check_names(terms: list[Term], spec: Spec, formulas: Mapping[str, Any]) -> None:
    """A name in a hook or in a fit must mean one thing."""
    unused = {dim for dim in _OPTIONAL_DIMS if not spec.coords[dim]}
    taken = {*_RESERVED, *(spec.coords.keys() - unused), *formulas}
    for i, term in enumerate(terms):
        if term.name in [other.name for other in terms[:i]]:
            raise term.error("the model has another term of that name.")
        if clash := [
            name for name in term.column_names if name in HOOKS["noise"] + HOOKS["elapsed"]
        ]:
            raise term.error(
                f"hooks already have an argument {clash[0]!r}. Give the column another name, as in "
                f"columns={{'short_name': {term.column_names[clash[0]]!r}}}."
            )
        own = {*term.parameters, *term.traits}
        if parts := term.structure:
            own |= {*parts.constants, *parts.subject_data, *parts.working, *parts.states}
        elif clash := sorted(own & taken):
            raise term.error(f"the model already has something named {clash[0]!r}. Rename yours.")
        taken |= own


def _measurement(
    outcome: Outcome, features: list[int], terms: list[Term], make_scope: Any
) -> Measurement:
    family = family_of(outcome)
    parameter, power = family.noise or ("", 1)
    declared = _merged(term.structure.states for term in terms if term.structure)
    offset = OFFSET if declared else 0
    formulas: dict[str, Formula] = {
        "curve": lambda logit: logit + offset if outcome.linear else curves.sigmoid(logit + offset),
        "noise": lambda: scope[parameter] ** power,
        "scaled": lambda y: y,
        "scale_slope": lambda: 1.0,
        "unscaled": lambda y: y,
    }
    scope = make_scope(terms, formulas)
    own = {name: scope[name] for name in family.reads}
    if parameter and any("noise" in term.hooks for term in terms):
        changed = scope["noise"] ** (1 / power)
        own[parameter] = changed if power > 0 else np.minimum(changed, LARGEST)
    elif changes_noise := [term for term in terms if term.noise]:
        raise changes_noise[0].error(
            f"{outcome.name!r} is {outcome.family}, a family with no noise to change. Limit the "
            "term with features=[...]."
        )
    states = {
        name: StateFormulas(
            *map(scope.call, (s.spread, s.loading, s.persistence, s.start or s.spread, s.mean))
        )
        for name, s in declared.items()
    }
    logit, location = scope["logit"], family.link(outcome, scope["curve"])
    beside_logit = ex.in_order([location], lambda x: x is logit)
    is_line = not any(term.elapsed or term.logit for term in terms) and not any(
        x.op == "symbol" and x.fixed and VISIT in x.dims for x in beside_logit
    )
    scales = (scope[name] for name in ("scaled", "scale_slope", "unscaled"))
    return Measurement(
        features, outcome, family, scope["rt"], logit, location, own, is_line, states, *scales
    )


def _measurements(spec: Spec, terms: list[Term], make_scope: Any) -> dict[str, Measurement]:
    applies = np.array([_applies(term, spec) for term in terms]).T
    alike: dict[tuple[object, ...], list[int]] = {}
    for k, o in enumerate(spec.outcomes):
        kind = (o.family, o.linear, family_of(o).multiplier(o), o.model_limits, *applies[k])
        alike.setdefault(kind, []).append(k)
    found = {}
    for features in alike.values():
        outcome = spec.outcomes[features[0]]
        own = [term for term, used in zip(terms, applies[features[0]], strict=True) if used]
        name = "y" if len(alike) == 1 else f"y_{outcome.family}_{features[0]}"
        found[name] = _measurement(outcome, features, own, make_scope)
    return found


def _subject_variables(
    traits: Mapping[str, Trait], scope: Scope, spec: Spec
) -> dict[str, SubjectVariable]:
    found, start = {}, 0
    for name, trait in traits.items():
        stop = start + math.prod(len(spec.coords[dim]) for dim in trait.dims)
        found[name] = SubjectVariable(
            symbol=scope[name],
            dims=trait.dims,
            centre=scope[f"{name}_centre"],
            spread=scope[trait.spread] if isinstance(trait.spread, str) else ex.expr(trait.spread),
            linear=trait.linear,
            multiplies=scope.call(trait.multiplies) if trait.multiplies else None,
            place=slice(start, start := stop),
        )
    return found


def _merged(tables: Any) -> dict[str, Any]:
    return {name: value for table in tables for name, value in table.items()}


def terms_of(spec: Spec) -> list[Term]:
    built_in = [term for make in TERMS.values() if (term := make(spec))]
    return [*built_in, *_family_terms(spec), *spec.user_terms]


@kept_with_argument
def define(spec: Spec) -> Definition:
    terms = terms_of(spec)
    parts = [term.structure or Structure() for term in terms]
    traits = {name: _trait(term, given) for term in terms for name, given in term.traits.items()}
    declared: dict[str, Any] = {
        f"{name}_centre": lambda t=t: t.centre for name, t in traits.items()
    }
    declared |= _merged(part.formulas for part in parts)
    _check_names(terms, spec, declared)

    parameters = _in_use(_merged(_parameters(term, spec) for term in terms), spec)
    for name, prior in _merged(part.defaults for part in parts).items():
        parameters |= {name: replace(parameters[name], default=prior)} if name in parameters else {}
    derived = _in_use({n: f for n, f in declared.items() if isinstance(f, Derived)}, spec)
    working = _in_use(_merged(part.working for part in parts), spec)
    formulas = {name: f for name, f in declared.items() if not isinstance(f, Derived)}
    constants = _merged(part.constants for part in parts)
    subject_data = _merged(part.subject_data for part in parts)
    symbols: dict[str, Expr] = {
        **{"time": TIME, "time_between": TIME_BETWEEN, "y": Y},
        **{n: ex.variable(n, *v.dims) for n, v in _merged([parameters, derived, working]).items()},
        **{name: ex.variable(name, SUBJECT, *trait.dims) for name, trait in traits.items()},
        **{name: ex.data(name, *value.axes) for name, value in constants.items()},
        **{name: ex.data(name, SUBJECT, *dims) for name, (dims, _) in subject_data.items()},
    }
    hooks = {
        term.name: (term.hooks, {name: column(c) for name, c in term.column_names.items()})
        for term in terms
    }

    def make_scope(some: list[Term], more: Mapping[str, Formula]) -> Scope:
        return Scope(symbols, {**formulas, **more}, [hooks[term.name] for term in some])

    scope = make_scope([term for term in terms if term.features is None], {})
    measurements = _measurements(spec, terms, make_scope)
    for name, measurement in measurements.items():
        among = np.isin(range(len(spec.outcomes)), measurement.features)
        constants[f"features of {name}"] = Labelled(among, (FEATURE,))
    for dim, labels in spec.coords.items():
        constants[ex.length(dim).detail.name] = Labelled(len(labels), ())
    replaced = _merged(part.replaced for part in parts)
    definition = Definition(
        terms=tuple(terms),
        coords=spec.coords,
        parameters=parameters,
        derived=derived,
        working=working,
        traits=_subject_variables(traits, scope, spec),
        measurements=measurements,
        constants={n: Labelled(np.asarray(c.array, float), c.axes) for n, c in constants.items()},
        subject_data={symbols[name]: read for name, (_, read) in subject_data.items()},
        columns=list(dict.fromkeys(c for term in terms for c in term.column_names.values())),
        likelihoods={
            term.name: scope.call(part.likelihood)
            for term, part in zip(terms, parts, strict=True)
            if part.likelihood
        },
        replaced={name: scope.call(f) for name, f in replaced.items() if name in parameters},
        rotation=next((part.rotation for part in parts if part.rotation), None),
        mixture=next((part.mixture for part in parts if part.mixture), None),
        scope=scope,
    )
    return with_overrides(definition, spec.priors)
