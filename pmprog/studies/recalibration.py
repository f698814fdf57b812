"""Fitting a model again at a new site, with the old posterior as its prior.

The old posterior alone would say that the two sites are the same. So each quantity's prior is
widened by what sites may differ by, and has heavy tails, which give way where the new cohort
clearly disagrees. The features' levels, which differ most, get no prior from the old model.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pmprog.arguments import whole
from pmprog.compile.arrays import DRAW, Labelled
from pmprog.compile.expressions import FEATURE, Expr, data, total
from pmprog.data import rules
from pmprog.data.anchors import anchors_of
from pmprog.data.cohort import Cohort
from pmprog.data.names import fold
from pmprog.data.sites import by_subject, learn_groups
from pmprog.errors import InputError
from pmprog.inference import engine
from pmprog.inference.nuts import Effort
from pmprog.model.circumstances import GROUP, like_with_like, suited_to
from pmprog.model.composition import define
from pmprog.model.declarations import Parameter, Structure
from pmprog.model.initialization import empirical_values
from pmprog.model.spec import Prepared, Spec
from pmprog.model.term import Term
from pmprog.progress import progress as progress_bar
from pmprog.results.fit import Results
from pmprog.results.new_cohorts import read_cohort
from pmprog.results.population import Population

BETWEEN_SITES = 0.1
"""What sites differ by: on the log scale for slopes and positive parameters, and for the others
as a share of the default prior's width."""
TAILS = 4
"""The degrees of freedom of the priors."""


class _Kept(NamedTuple):
    """A quantity that the new site shares with the old."""

    formula: Expr
    dims: tuple[str, ...]
    used: Any
    between: Any


def _width(parameter: Parameter) -> np.ndarray:
    return np.broadcast_to(parameter.default.typical[1], parameter.used.shape)


def _kept(population: Population, spec: Spec) -> Iterator[_Kept]:
    model, wanted = population.model, define(spec).parameters
    if slopes := model.working.get("log_slope"):
        yield _Kept(model.formulas["log_slope"], slopes.dims, True, BETWEEN_SITES)
    for name, parameter in model.parameters.items():
        value, dims, used = model.scope[name], parameter.dims, parameter.used
        if name in model.replaced or name not in wanted:
            continue
        if model.rotation and model.rotation.dim in dims:
            yield _unrotated(population, value, parameter)
        elif parameter.positive:
            yield _Kept(np.log(value), dims, used, BETWEEN_SITES)
        else:
            yield _Kept(value, dims, used, BETWEEN_SITES * _width(parameter))


def _unrotated(population: Population, value: Expr, parameter: Parameter) -> _Kept:
    """The sources have no fixed axes, so a coefficient on them is kept through its products with
    the features' loadings, which no rotation changes."""
    model = population.model
    assert model.rotation
    dim, loadings = model.rotation.dim, model.scope.call(model.rotation.loadings)
    squares = _draws(population, total(loadings**2, dim), (FEATURE,)).mean(0)
    dims = tuple(d for d in parameter.dims if d != dim)
    between = BETWEEN_SITES * _width(parameter).mean() * np.sqrt(squares)
    return _Kept(total(value * loadings, dim), (*dims, FEATURE), True, between)


def _draws(population: Population, formula: Expr, dims: tuple[str, ...]) -> np.ndarray:
    model = population.model
    return model.evaluator(model.filled(population.values))(formula).along([DRAW, *dims])


def earlier_fit(population: Population, spec: Spec) -> Term:
    """A term that adds nothing to the new site's model, `spec`, but a prior."""
    constants, log_priors = {}, []
    for i, kept in enumerate(_kept(population, spec)):
        draws = _draws(population, kept.formula, kept.dims)
        precision = kept.used / (draws.var(0) + np.square(kept.between))
        names = f"earlier mean {i}", f"earlier precision {i}"
        for name, values in zip(names, (draws.mean(0), precision), strict=True):
            constants[name] = Labelled(values, kept.dims)
        mean, weight = (data(name, *kept.dims) for name in names)
        squares = weight * (kept.formula - mean) ** 2
        log_priors.append(total(-(TAILS + 1) / 2 * np.log1p(squares / TAILS), *kept.dims))
    return Term(
        "earlier fit", structure=Structure(constants=constants, log_prior=lambda: sum(log_priors))
    )


def _refuse(spec: Spec, cohort: Cohort) -> None:
    if spec.edit:
        raise InputError("A fit of an edited graph cannot be recalibrated. Use a pmprog.Term.")
    if spec.n_subtypes > 1:
        raise InputError(
            "A model with subtypes cannot be recalibrated, since a small cohort could not keep "
            "them apart. Use it as it is, and check it with validate."
        )
    for name, count in zip(spec.names, cohort.counts.sum(0), strict=True):
        if not count:
            raise InputError(f"Column {name!r} has no values, so its level here cannot be learnt.")
    if cohort.events and not cohort.events.recorded.all():
        assert spec.causes
        raise InputError(
            f"Subject {cohort.ids[~cohort.events.recorded][0]!r} has no event record. A model with "
            f"an event is recalibrated with the columns {spec.causes.event.columns}."
        )


def _with_local_groups(spec: Spec, cohort: Cohort, table: pd.DataFrame) -> tuple[Spec, Cohort]:
    """The old groups' offsets say nothing of the new ones'. A single group needs none."""
    if not spec.groups:
        return spec, cohort
    name = spec.groups.column
    groups = learn_groups(table, name) if by_subject(table, name).nunique() > 1 else None
    columns = {key: x for key, x in cohort.columns.items() if key != GROUP}
    columns |= {GROUP: groups.read(table)} if groups else {}
    return replace(spec, groups=groups), replace(cohort, columns=columns)


def _prepared(fit: Results, visits: Any) -> Prepared:
    """The new cohort under the old model's scales, families and coding of the covariates."""
    spec, (table, cohort) = fit.spec, read_cohort(fit, visits)
    rules.check_size(table)
    _refuse(spec, cohort)
    rules.check_course(like_with_like(spec, cohort), spec.outcomes)
    spec.timing.warn_if_far(cohort.time)
    if not spec.centres:  # an imported model has no priors of its own
        initial = empirical_values(spec, cohort)
        names = sorted({"log_g_mean", "log_v0_mean", "g_linear", "log_speed"} & set(initial))
        spec = replace(spec, centres={name: initial[name].tolist() for name in names})
    read, used = table.attrs["pmprog"], set(map(fold, [*spec.names, *spec.other_columns]))
    notes = {key: read[key] for key in ("missing_codes", "repeated_rows", "rows")} | {
        "unused_columns": [name for name in table if fold(name) not in used],
        "simulated": bool(
            fit.notes.get("simulated") or getattr(visits, "attrs", {}).get("simulated")
        ),
        "recalibrated": True,
    }
    spec, cohort = _with_local_groups(spec, cohort, table)
    return Prepared(suited_to(spec, cohort), cohort, notes, anchors_of(table))


def recalibrate(
    fit: Results,
    visits: Any,
    seed: int | None,
    draws: int,
    chains: int,
    max_rounds: int,
    cores: int | None,
    progress: bool,
) -> tuple[Prepared, engine.Sample]:
    rng = np.random.default_rng(None if seed is None else whole("seed", seed, 0))
    budget = engine.Budget(
        whole("chains", chains),
        Effort(tune=100, draws=whole("draws", draws, 4)),
        whole("max_rounds", max_rounds),
        None if cores is None else whole("cores", cores),
    )
    fit.warn_if_unconverged()
    prepared, old = _prepared(fit, visits), fit.population
    spec = prepared.spec
    spec = replace(spec, user_terms=(*spec.user_terms, earlier_fit(old, spec)))
    earlier = old.model.filled(old.values)
    start = {
        name: parameter.start if "group" in parameter.dims else earlier[name].mean(0)
        for name, parameter in define(spec).parameters.items()
    }
    with progress_bar(progress) as step:
        step("Loading the sampler (it compiles on first use)")
        return prepared, engine.sample(spec, prepared.cohort, start, budget, rng, step)
