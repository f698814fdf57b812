"""Summaries of the population that the findings state and the plots draw."""

from typing import NamedTuple

import numpy as np

from pmprog.errors import InputError
from pmprog.inference.posterior import logit_scale
from pmprog.results.population import Population
from pmprog.results.tables import interval

LEAST_SHARE = 0.01
LEAST_CHANGE = 0.05


class Effects(NamedTuple):
    """Intervals for one step of each covariate column."""

    names: list[str]
    delay: dict[str, np.ndarray]
    speed: dict[str, np.ndarray]
    shift: dict[str, np.ndarray]
    """(covariate, feature); above zero is worse."""


def by_covariate(population: Population, prob: float) -> Effects:
    """The step is 1 for a column with two values, and otherwise a standard deviation."""
    p, covariates = population.values, population.spec.covariates
    if not covariates:
        raise InputError("This plot needs a model fitted with covariates.")
    names, steps = [], []
    for column, mean, sd in zip(covariates.columns, covariates.mean, covariates.sd, strict=True):
        source = covariates.sources.get(column, {})
        if source.get("kind") == "binary":
            low, high = source["levels"]
            name, step = f"{column} {high} against {low}", 1.0
        elif np.isclose(sd**2, mean * (1 - mean)):  # only a column of 0 and 1 has this variance
            name, step = column, 1.0
        else:
            step = float(f"{sd:.2g}")
            name = f"{column} higher by {step:g}"
        names.append(name)
        steps.append(step)
    shift = p.get("shift_effect", np.zeros((1, len(names), len(population.spec.outcomes))))
    draws = p["tau_effect"] * steps, np.exp(p["xi_effect"] * steps), shift
    return Effects(names, *(interval(values, prob) for values in draws))


def active_sources(population: Population) -> int:
    """How many sources very probably hold `LEAST_SHARE` of the variance between subjects.

    That variance is of the logits at the mean reference time, from time shifts and sources.
    """
    p = population.values
    metric = logit_scale(population.spec, p["g"])[0]
    own = np.linalg.svd(p["mixing_matrix"] * metric[:, None], compute_uv=False) ** 2
    timing = np.square(metric * p["v0"]).sum(1) * p["tau_std"] ** 2
    shares = own / (own.sum(1) + timing)[:, None]
    return int((interval(shares, 0.9)["lower"] >= LEAST_SHARE).sum())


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
