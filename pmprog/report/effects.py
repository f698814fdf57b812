"""Summaries of the population that the findings state and the plots draw."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import islice, product
from typing import Any, NamedTuple

import numpy as np

from pmprog.data.covariates import Covariates
from pmprog.data.formulas import variables
from pmprog.errors import InputError
from pmprog.results import thresholds
from pmprog.results.population import Population
from pmprog.results.tables import interval, shown

LEAST_SHARE = 0.02
LEAST_CHANGE = 0.05
_REACHES = (1, 2, 3, 4, 6, 0.5, 0.25, 0.1)  # standard deviations
_DRAWS = 2000
_MOST_STEPS = 50  # of one covariate


class Effects(NamedTuple):
    """Intervals for each of the `steps`."""

    names: list[str]
    goal: str
    """The threshold whose time `delay` is about, such as `MMSE reaches 24`."""
    delay: dict[str, np.ndarray]
    """NaN where a profile never reaches it."""
    speed: dict[str, np.ndarray]
    shift: dict[str, np.ndarray]
    """(step, feature); above zero is worse."""


def _departure(
    covariates: Covariates, name: str, side: int, middle: float, digits: int
) -> float | None:
    """The handiest possible value on one side of `middle` at which the terms differ, if any."""
    source = covariates.sources[name]
    for reach in _REACHES:
        value = round(middle + side * reach * source["sd"], digits)
        if not source.get("signed", True):
            value = max(value, 0.0)
        with suppress(InputError):  # outside the domain of a logarithm
            differs = np.ptp(covariates.profiles({name: value}, {name: middle}), axis=0).any()
            if differs and (value or not source["positive"]):
                return value
    return None


def _comparisons(covariates: Covariates, name: str) -> list[tuple[str, Any, Any]]:
    """A label and two values: each level against the first, and numbers against their mean."""
    source = covariates.sources[name]
    if levels := source.get("levels"):
        return [(f"{name} {level} against {levels[0]}", level, levels[0]) for level in levels[1:]]
    if name in variables(covariates.formula).transformed:
        digits = 1 - int(np.floor(np.log10(source["sd"])))
        middle = round(source["mean"], digits)
        sides = (_departure(covariates, name, side, middle, digits) for side in (-1, 1))
        if values := [value for value in sides if value is not None]:
            return [(f"{name} {value:g} against {middle:g}", value, middle) for value in values]
    step = float(f"{source['sd']:.2g}")
    return [(f"{name} higher by {step:g}", source["mean"] + step, source["mean"])]


def steps(covariates: Covariates) -> dict[str, list[dict[str, Any]]]:
    """By label, the two profiles that differ by one step of each covariate.

    Where it interacts with others, there is a step at each of their levels, or at their means.
    """
    used, found = variables(covariates.formula), {}
    for name in covariates.sources:
        partners = {
            other: s["levels"] if "levels" in s else [s["mean"]]
            for other, s in covariates.sources.items()
            if other != name and any({name, other} <= term for term in used.terms)
        }
        cases = product(_comparisons(covariates, name), *partners.values())
        for (label, *pair), *values in islice(cases, _MOST_STEPS):
            held = dict(zip(partners, values, strict=True))
            where = " and ".join(f"{other} {shown(value)}" for other, value in held.items())
            name_of_step = f"{label}, at {where}" if held else label
            found[name_of_step] = [held | {name: value} for value in pair]
    return found


def _goal(population: Population) -> tuple[int, float]:
    """The first declared threshold that the typical subject reaches within the data. Without one,
    the level at the cohort's mean time of the feature that moves most."""
    spec = population.spec
    if any(outcome.abnormal is not None for outcome in spec.outcomes):
        table = thresholds.ordering(population, None, 0.9).query("not extrapolated")
        for k, outcome in enumerate(spec.outcomes):
            if outcome.abnormal is not None and outcome.name in table.index:
                return k, outcome.abnormal
    k = int(np.argmax([np.median(share) for share in _shares_of_range(population)]))
    times = spec.timing.centre + spec.timing.spread * np.array([-0.5, 0, 0.5])
    before, level, after = np.median(population.predict(k, population.typical(), times).curve, 0)
    return k, round(float(level), -int(np.floor(np.log10(abs(after - before) / 2 or 1))))


def by_covariate(population: Population, prob: float) -> Effects:
    """What `fit.contrast` gives for each step, and the shifts between features."""
    spec, covariates = population.spec, population.spec.covariates
    if not covariates:
        raise InputError("This plot needs a model fitted with covariates.")
    found = steps(covariates)
    x = covariates.profiles(*(profile for pair in found.values() for profile in pair))
    population = population.resized(min(len(population), _DRAWS))
    traits, goal, delay = population.typical(x), "", np.full((1, len(found)), np.nan)
    if not (spec.edit and spec.edit.changes_course):
        k, level = _goal(population)
        times, outcome = population.crossing(k, traits, level), spec.outcomes[k]
        goal = f"{outcome.title} reaches {outcome.amount(level)}"
        reached = np.isfinite(interval(times, prob)["median"]).reshape(-1, 2).all(1)
        with np.errstate(invalid="ignore"):  # if neither ever crosses, neither is later
            delay = np.where(times[:, ::2] == times[:, 1::2], 0, times[:, ::2] - times[:, 1::2])
        delay[:, ~reached] = np.nan
    none = np.zeros((1, len(covariates.columns), len(spec.outcomes)))
    shift = (x[::2] - x[1::2]) @ np.nan_to_num(population.values.get("shift_effect", none))
    draws = delay, np.exp(traits.xi[:, ::2] - traits.xi[:, 1::2]), shift
    return Effects(list(found), goal, *(interval(values, prob) for values in draws))


def active_sources(population: Population) -> int:
    """How many sources very probably hold `LEAST_SHARE` of some feature's variance.

    That is its variance between subjects at the mean reference time, from time shifts and sources.
    """
    p = population.values
    variance = np.square(p["mixing_matrix"]).sum(1) + np.square(p["v0"] * p["tau_std"][:, None])
    found = interval(p["mixing_matrix"] / np.sqrt(variance)[:, None], 0.95)
    return int((np.maximum(found["lower"], -found["upper"]) >= LEAST_SHARE**0.5).any(1).sum())


def _shares_of_range(population: Population) -> Iterator[np.ndarray]:
    """For each feature and draw: the share of its range by which the typical curve worsens."""
    timing, typical = population.spec.timing, population.typical()
    times = timing.centre + timing.spread * np.array([-2, 2])
    for k, outcome in enumerate(population.spec.outcomes):
        width = np.ptp(outcome.seen) if np.isfinite(outcome.seen).all() else abs(outcome.span)
        change = np.diff(population.predict(k, typical, times).mean)[:, 0]
        yield change * abs(outcome.span) / (width or 1)


def flat_features(population: Population) -> list[str]:
    """Those whose typical curve may worsen by under `LEAST_CHANGE` of their range, or improve."""
    shares = zip(population.spec.outcomes, _shares_of_range(population), strict=True)
    return [o.title for o, share in shares if interval(share, 0.9)["lower"] < LEAST_CHANGE]


def in_own_units(population: Population, k: int, shift: np.ndarray) -> np.ndarray:
    """By draw, what this `shift` of a feature's logit does to the typical subject at entry."""
    typical = population.typical()
    at_entry = population.predict(k, typical, typical.entry)
    moved = at_entry.mean_at_logit(at_entry.logit + shift[:, None]) - at_entry.mean
    return population.spec.outcomes[k].span * moved[:, 0]
