"""Summaries of the population that the findings state and the plots draw."""

from typing import NamedTuple

import numpy as np

from pmprog.data.covariates import Covariates
from pmprog.errors import InputError
from pmprog.results.population import Population
from pmprog.results.tables import interval

LEAST_SHARE = 0.02
LEAST_CHANGE = 0.05


class Effects(NamedTuple):
    """Intervals for one step of each covariate column."""

    names: list[str]
    delay: dict[str, np.ndarray]
    speed: dict[str, np.ndarray]
    shift: dict[str, np.ndarray]
    """(covariate, feature); above zero is worse."""


def steps(covariates: Covariates) -> dict[str, float]:
    """A name and a size for one step of each column: 1 if it has two values, else about its SD."""
    pairs = {
        column: f"{name} {level} against {source['levels'][0]}"
        for name, source in covariates.sources.items()
        for level in source.get("levels", ())[1:]
        for column in (name, f"{name}[T.{level}]", f"C({name})[T.{level}]")
    }
    found = {}
    for column, mean, sd in zip(covariates.columns, covariates.mean, covariates.sd, strict=True):
        if column in pairs or np.isclose(sd**2, mean * (1 - mean)):  # as in a column of 0 and 1
            found[pairs.get(column, column)] = 1.0
        else:
            step = float(f"{sd:.2g}")
            found[f"{column} higher by {step:g}"] = step
    return found


def by_covariate(population: Population, prob: float) -> Effects:
    p, covariates = population.values, population.spec.covariates
    if not covariates:
        raise InputError("This plot needs a model fitted with covariates.")
    found = steps(covariates)
    names, sizes = list(found), list(found.values())
    shift = p.get("shift_effect", np.zeros((1, len(names), len(population.spec.outcomes))))
    draws = p["tau_effect"] * sizes, np.exp(p["xi_effect"] * sizes), shift
    return Effects(names, *(interval(values, prob) for values in draws))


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
    rt = typical.rt(timing.centre + timing.spread * np.array([-2, 2]))
    for k, outcome in enumerate(population.spec.outcomes):
        width = np.ptp(outcome.seen) if np.isfinite(outcome.seen).all() else abs(outcome.span)
        change = np.ptp(population.curve(k, population.logit(k, typical, rt)), axis=1)
        if interval(change, 0.9)["lower"] < LEAST_CHANGE * width:
            flat.append(outcome.name)
    return flat
