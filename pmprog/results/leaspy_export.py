"""Writing a model as Leaspy 2's JSON file. `pmprog.leaspy` reads them."""

import json
from collections.abc import Iterator
from typing import Any

import numpy as np

from pmprog.compile.arrays import DRAW
from pmprog.compile.expressions import FEATURE
from pmprog.data.outcomes import OPEN
from pmprog.errors import InputError
from pmprog.model import curves
from pmprog.model.composition import define
from pmprog.model.spec import Spec
from pmprog.results.files import PathLike, write_text
from pmprog.results.fit import Results
from pmprog.results.population import Population

NAMES = {"logistic": "logistic", "linear": "linear", "shared_speed": "shared_speed_logistic"}
"""Leaspy's for each curve."""


def _obstacles(spec: Spec) -> Iterator[str]:
    """What this model has that Leaspy cannot represent."""
    if spec.covariates:
        yield "covariates"
    if spec.causes:
        yield "this event model"
    if spec.regimens:
        yield "a treatment"
    if spec.adjustments:
        yield "adjustments"
    if spec.groups:
        yield "groups"
    if spec.n_subtypes > 1:
        yield "these subtypes"
    if spec.feature_speeds:
        yield "feature_speeds"
    for term in spec.user_terms:
        yield f"the term {term.name!r}"
    if spec.edit and spec.edit.reads_subjects:
        yield "the edits to its graph"
    binary = all(outcome.family == "bernoulli" for outcome in spec.outcomes)
    for outcome in spec.outcomes:
        if outcome.family != "gaussian" and not binary:
            yield f"the {outcome.family} family of {outcome.name!r} (give it family='gaussian')"
        if outcome.limits != OPEN:
            yield f"the detection limits of {outcome.name!r}"
        if outcome.linear and spec.curve != "linear":
            yield f"the linear feature {outcome.name!r} in a {spec.curve} model"


def _logit_scale(spec: Spec, g: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each feature's metric and intercept."""
    model = define(spec)
    evaluate, axes = model.evaluator({"g": g}), [DRAW, FEATURE][-g.ndim :]
    metric, intercept = (evaluate(model.scope[n]).along(axes) for n in ("metric", "intercept"))
    return np.broadcast_to(metric, g.shape), intercept


def _central(population: Population) -> dict[str, Any]:
    """Leaspy's parameters for the posterior mean of the typical subject's line before the link.

    `tau_mean`, `g` and `v0` trade off against each other, so their separate means would give a
    curve that no draw has.
    """
    spec, draws = population.spec, population.values
    metric, intercept = _logit_scale(spec, draws["g"])
    slope, tau = metric * draws["v0"], draws["tau_mean"]
    level = (intercept + slope * (tau.mean() - tau)[:, None]).mean(0)
    a, linear = slope.mean(0), spec.curve == "linear"
    central_metric = _logit_scale(spec, level if linear else np.exp(-level))[0]

    p = {name: draws[name].mean(keepdims=True) for name in ("tau_mean", "tau_std", "xi_std")}
    if spec.outcomes[0].family == "gaussian":
        p["noise_std"] = draws["noise_std"].mean(0)
    if spec.curve == "shared_speed":
        p |= {"log_g_mean": -level[:1], "deltas_mean": level[1:] - level[0]}
        p["xi_mean"] = np.log(a[:1])
    else:
        p |= {"g_mean": level} if linear else {"log_g_mean": -level}
        p["log_v0_mean"] = np.log(a / central_metric)
    if spec.n_sources:
        ours, loadings = curves.orthogonal_basis(a), metric[:, None] * draws["mixing_matrix"]
        p["mixing_matrix"] = loadings.mean(0) @ ours @ ours.T / central_metric
        p["betas_mean"] = (p["mixing_matrix"] @ curves.orthogonal_basis(central_metric * a)).T
    return {name: value.tolist() for name, value in p.items()}


def to_leaspy(fit: Results, path: PathLike) -> None:
    """Write a model that Leaspy 2.1 loads, or refuse and name what it cannot represent."""
    spec = fit.spec
    if spec.extras:
        raise InputError(
            f"Leaspy cannot represent the terms {', '.join(spec.extras)}. Refit with classic=True "
            "(--classic), or share the whole model with fit.publish."
        )
    if obstacles := "; ".join(_obstacles(spec)):
        raise InputError(
            f"Leaspy cannot represent {obstacles}. Refit without that, or share the whole model "
            "with fit.publish."
        )
    if reason := fit.unpublishable:
        raise InputError(reason)
    fit.warn_if_unconverged()
    n, family = len(spec.outcomes), spec.outcomes[0].family
    noise = family if family == "bernoulli" else f"gaussian-{'diagonal' if n > 1 else 'scalar'}"
    saved = {
        "leaspy_version": "2.1.0",
        "name": NAMES[spec.curve],
        "features": spec.names,
        "dimension": n,
        "source_dimension": spec.n_sources,
        "obs_models": {"y": noise},
        "parameters": _central(fit.population),
        "pmprog_scales": {o.name: [o.origin, o.to_user(1.0)] for o in spec.outcomes},
    }
    write_text(path, json.dumps(saved, indent=2) + "\n")
