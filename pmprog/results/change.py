"""How much the features change, in their own units, and what a change is made of."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pmprog.arguments import positive
from pmprog.model.dosing import Dosing
from pmprog.model.spec import Spec
from pmprog.results.fit import Results
from pmprog.results.population import Population
from pmprog.results.prediction import Path
from pmprog.results.subgroups import arm_columns, subgroups
from pmprog.results.tables import interval
from pmprog.results.traits import Traits

_DRAWS = 400
_NEW_SUBJECTS = 4000  # enough for their chance differences to add little to an interval
_SOME_DRAWS, _SOME_SUBJECTS = 50, 400


def at_reference(spec: Spec, traits: Traits) -> Traits:
    """With adjustments and terms' columns at their reference values. Each keeps their own site."""
    columns = {n: x for n, x in traits.unadjusted(spec).columns.items() if n not in spec.columns}
    return replace(traits, columns=columns)


def _new_subjects(population: Population, n: int, rng: np.random.Generator) -> Traits:
    """Under each draw, with covariates and times of entry like the training cohort's."""
    covariates = population.spec.covariates
    x = covariates.design(covariates.sample(n, rng)) if covariates else np.zeros((n, 0))
    traits = population.new_subjects(x, population.spec.timing.entries(x, rng), rng)[0]
    if count := len(population.spec.treatments):  # so that in a trial they follow its control arm
        return replace(traits, dosing=Dosing.steady(traits.entry, np.zeros(count)))
    return traits


def _subjects(fit: Results, rng: np.random.Generator) -> tuple[Population, Traits, np.ndarray]:
    """Draws, subjects and their (draw, subject) weights.

    The cohort's own are weighted at random, by the Bayesian bootstrap, so that an interval allows
    for who happened to be in it. A model without a cohort draws new subjects, and needs no weights.
    """
    population = fit.subjects.population if fit.cohort else fit.population
    some = slice(None, None, max(len(population) // _DRAWS, 1))
    population = population.take(some)
    if not fit.cohort:
        traits = _new_subjects(population, _NEW_SUBJECTS, rng)
        return population, traits, np.ones(traits.xi.shape)
    traits = at_reference(fit.spec, fit.subjects.traits.take(slice(None), some))
    return population, traits, rng.standard_exponential(traits.xi.shape)


def _change(population: Population, k: int, traits: Traits, horizon: float) -> np.ndarray:
    """(draw, subject): that of the smooth course, from entry."""
    valid = population.spec.outcomes[k].valid
    before, after = (
        population.predict(k, traits, traits.entry + t).curve.clip(*valid) for t in (0, horizon)
    )
    return after - before


def mean_change(fit: Results, horizon: float, by: str | None, prob: float) -> pd.DataFrame:
    horizon = positive("horizon", horizon)
    population, traits, weights = _subjects(fit, np.random.default_rng(0))
    groups: dict[Any, np.ndarray] = {None: np.arange(len(traits.x))}
    if by is not None:
        groups = subgroups(fit.spec, fit.cohort or traits.x, by)
    if by not in arm_columns(fit.spec):
        traits = traits.untreated()
    rows = {}
    for k, name in enumerate(fit.spec.names):
        change = _change(population, k, traits, horizon)
        means = [np.average(change[:, own], 1, weights[:, own]) for own in groups.values()]
        for (level, own), mean in zip(groups.items(), means, strict=True):
            row = interval(mean, prob)
            if by is not None:
                gap = interval(mean - means[0], prob)
                row |= {"difference": gap.pop("median")}
                row |= {f"difference_{end}": value for end, value in gap.items()}
            rows[name, level] = {key: float(x) for key, x in row.items()}
            rows[name, level] |= {"subjects": len(own)} if fit.cohort else {}
    table = pd.DataFrame(rows.values(), pd.MultiIndex.from_tuples(rows, names=["feature", by]))
    return table.droplevel(1) if by is None else table


class MakeUp(NamedTuple):
    """Of one feature's change from entry. The first three are shares of its variance."""

    course: float
    drift: float
    noise: float
    not_worse: float
    """The share of subjects whose smooth course is level or improves."""


def make_up(population: Population, horizon: float) -> list[MakeUp]:
    """By feature, for new subjects like the training cohort."""
    population, rng = population.resized(_SOME_DRAWS), np.random.default_rng(0)
    subject, found = np.arange(_SOME_SUBJECTS).repeat(2), []
    traits = _new_subjects(population, _SOME_SUBJECTS, rng).take(subject)
    time = traits.entry + np.tile([0, horizon], _SOME_SUBJECTS)
    path = Path.by_row(subject, time)
    for k in range(len(population.spec.outcomes)):
        both = population.predict(k, traits, time)
        drift = _spread(both.drifted_curve(rng, path) - both.curve)
        noise = max(_spread(both.measure(rng, path) - both.curve) - drift, 0)
        parts = np.array([_spread(both.curve), drift, noise])
        not_worse = float(np.mean(both.logit[:, 1::2] <= both.logit[:, ::2]))
        found.append(MakeUp._make([*parts / parts.sum(), not_worse]))
    return found


def _spread(values: np.ndarray) -> float:
    """The variance of the change within each pair of visits. It is the median over the draws,
    since tails may be heavy."""
    return float(np.median((values[:, 1::2] - values[:, ::2]).var(1)))
