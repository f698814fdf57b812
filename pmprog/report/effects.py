"""Summaries of the population that the findings state and the plots draw."""

from contextlib import suppress
from itertools import islice, product
from typing import Any, NamedTuple

import numpy as np

from pmprog.data.covariates import Covariates
from pmprog.data.formulas import variables
from pmprog.errors import InputError
from pmprog.results.population import Population
from pmprog.results.tables import interval, shown

LEAST_SHARE = 0.02
LEAST_CHANGE = 0.05
_REACHES = (1, 2, 3, 4, 6, 0.5, 0.25, 0.1)  # standard deviations
_MOST_STEPS = 50  # of one covariate


class Effects(NamedTuple):
    """Intervals for each of the `steps`."""

    names: list[str]
    delay: dict[str, np.ndarray]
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


def steps(covariates: Covariates) -> dict[str, np.ndarray]:
    """By label, the change in the design for one step of each covariate.

    Where it interacts with others, there is a step at each of their levels, or at their means.
    """
    used, labels, profiles = variables(covariates.formula), [], []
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
            labels.append(f"{label}, at {where}" if held else label)
            profiles += [held | {name: value} for value in pair]
    rows = covariates.profiles(*profiles)
    return dict(zip(labels, rows[::2] - rows[1::2], strict=True))


def by_covariate(population: Population, prob: float) -> Effects:
    p, covariates = population.values, population.spec.covariates
    if not covariates:
        raise InputError("This plot needs a model fitted with covariates.")
    found = steps(covariates)
    changes = np.array(list(found.values()))
    none = np.zeros((1, len(covariates.columns), len(population.spec.outcomes)))
    delay, log_speed = (p[name] @ changes.T for name in ("tau_effect", "xi_effect"))
    draws = delay, np.exp(log_speed), changes @ p.get("shift_effect", none)
    return Effects(list(found), *(interval(values, prob) for values in draws))


def active_sources(population: Population) -> int:
    """How many sources very probably hold `LEAST_SHARE` of some feature's variance.

    That is its variance between subjects at the mean reference time, from time shifts and sources.
    """
    p = population.values
    variance = np.square(p["mixing_matrix"]).sum(1) + np.square(p["v0"] * p["tau_std"][:, None])
    found = interval(p["mixing_matrix"] / np.sqrt(variance)[:, None], 0.95)
    return int((np.maximum(found["lower"], -found["upper"]) >= LEAST_SHARE**0.5).any(1).sum())


def flat_features(population: Population) -> list[str]:
    """Those whose typical curve may move under `LEAST_CHANGE` of their range in the study."""
    timing, typical, flat = population.spec.timing, population.typical(), []
    times = timing.centre + timing.spread * np.array([-2, 2])
    for k, outcome in enumerate(population.spec.outcomes):
        width = np.ptp(outcome.seen) if np.isfinite(outcome.seen).all() else abs(outcome.span)
        change = np.ptp(population.predict(k, typical, times).curve, axis=1)
        if interval(change, 0.9)["lower"] < LEAST_CHANGE * width:
            flat.append(outcome.name)
    return flat
