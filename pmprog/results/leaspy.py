"""Leaspy 2's JSON model files, in both directions.

Leaspy's three curves are all `slope * rt + intercept` before the link, as ours are. It rebuilds
its mixing matrix from `betas_mean`, in the basis orthogonal to `G^2 * v0` on the value scale.
"""

import json
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from pmprog.compile.arrays import DRAW
from pmprog.compile.expressions import FEATURE
from pmprog.data.features import Feature
from pmprog.data.outcomes import OPEN, Outcome, closed, rounded_range
from pmprog.errors import InputError
from pmprog.model import curves
from pmprog.model.composition import define
from pmprog.model.spec import Spec
from pmprog.model.timing import Timing
from pmprog.results import groups
from pmprog.results.files import PathLike, write_text
from pmprog.results.fit import Fit
from pmprog.results.population import Population

_NAMES = {"logistic": "logistic", "linear": "linear", "shared_speed": "shared_speed_logistic"}
_CURVES = {name: curve for curve, name in _NAMES.items()} | {"joint": "logistic"}
_JOINT = (
    "is a joint model. Its curves, spreads, sources and noise are imported. Its Weibull event "
    "model is not, because pmprog's hazard has another form: there is no survival, and forecasts "
    "ignore events. For those, refit with event=Event(...)."
)
_MIXTURE = (
    "is a mixture model. Its curves mean the same here, but each of its clusters has its own "
    "spreads, which pmprog's subtypes share, and curves alone cannot place a subject. So nothing "
    "is imported: refit with subtypes= set to its n_clusters."
)

type Values = dict[str, np.ndarray]


def _numbers(saved: Mapping[str, Any], name: str, *shape: int) -> np.ndarray:
    values = np.array(saved["parameters"][name], float)
    if name == "noise_std" and values.size == 1:
        values = np.full(shape, values.item())
    if values.size != np.prod(shape) or not np.isfinite(values).all():
        raise ValueError(f"{name} must hold {np.prod(shape, dtype=int)} finite number(s)")
    if name.endswith("_std") and (values <= 0).any():
        raise ValueError(f"{name} must be above 0")
    return values.reshape(shape)


def _variables(saved: Mapping[str, Any], curve: str, family: str, n: int, n_sources: int) -> Values:
    """Our population variables from Leaspy's parameters, for `n` features."""
    p = {name: _numbers(saved, name) for name in ("tau_mean", "tau_std", "xi_std")}
    gaussian = family == "gaussian"
    p["noise_std"] = _numbers(saved, "noise_std", n) if gaussian else np.full(n, np.nan)
    if curve == "shared_speed":
        delays = np.append(0, _numbers(saved, "deltas_mean", n - 1))
        log_g, p["log_speed"] = _numbers(saved, "log_g_mean") - delays, _numbers(saved, "xi_mean")
        p["log_v0"] = p["log_speed"] - np.log(curves.metric(np.exp(log_g)))
    else:
        log_g = np.full(n, np.nan) if curve == "linear" else _numbers(saved, "log_g_mean", n)
        p["log_v0"] = _numbers(saved, "log_v0_mean", n)
    p |= {"log_g_mean": log_g, "log_g": log_g, "g": np.exp(log_g), "v0": np.exp(p["log_v0"])}
    metric = np.ones(n) if curve == "linear" else curves.metric(p["g"])
    if curve == "linear":
        p["g"] = p["g_linear"] = _numbers(saved, "g_mean", n)
    if n_sources:
        betas = _numbers(saved, "betas_mean", n - 1, n_sources)
        p["mixing_matrix"] = mixing = (curves.orthogonal_basis(metric**2 * p["v0"]) @ betas).T
        p["betas"] = (metric * mixing @ curves.orthogonal_basis(metric * p["v0"])).T
        if "mixing_matrix" in saved["parameters"]:
            stated = _numbers(saved, "mixing_matrix", n_sources, n)
            if not np.allclose(stated, mixing, atol=1e-4):
                raise ValueError("its mixing_matrix is not the one that its betas_mean gives")
    return p


def _outcome(name: str, feature: Feature, family: str, line: np.ndarray | None) -> Outcome:
    """`line` is the range that a linear feature plausibly covers, and None for a logistic one."""
    if feature.direction or feature.step or feature.family not in ("auto", family):
        raise InputError(
            f"The Leaspy model fixes the curve and the {family} family of {name!r}. Its Feature "
            "can give best, worst, valid, abnormal and detection_limits only."
        )
    outcome = Outcome(name, family=family, steps=int(family == "bernoulli"))
    ends = None if line is None else OPEN
    if feature.best is not None and feature.worst is not None:
        ends = min(feature.best, feature.worst), max(feature.best, feature.worst)
        outcome = replace(outcome, origin=feature.best, span=feature.worst - feature.best)
    if bounds := feature.valid or ends:
        valid = closed(bounds, OPEN)
        outcome = replace(outcome, accepted=valid, valid=valid, declared=valid != OPEN)
    if line is not None:  # the range tells a code such as 999 from a value
        outcome = replace(outcome, linear=True, seen=rounded_range(outcome.to_user(line)))
    limits = closed(feature.detection_limits, OPEN)
    return replace(outcome, limits=limits, abnormal=feature.abnormal)


def _timing(saved: Mapping[str, Any], centre: float, spread: float) -> Timing:
    """The file has no visit times, so simulated visits are spread around `tau_mean`."""
    visits, gap = 7.0, spread / 8
    if (info := saved.get("dataset_info")) and info.get("n_subjects"):
        visits = info["n_visits"] / info["n_subjects"]
    return Timing(centre, spread, centre - gap * (visits - 1) / 2, spread, visits, gap)


def _imported(saved: Mapping[str, Any], features: Mapping[str, Feature]) -> Fit:
    curve, names = _CURVES[saved["name"].lower()], [str(name) for name in saved["features"]]
    n_sources = int(saved.get("source_dimension") or 0)
    if not 0 <= n_sources < len(names) == len(set(names)):
        raise ValueError("it needs distinct features, and fewer sources than features")
    if unknown := set(features) - set(names):
        raise InputError(f"{unknown.pop()!r} is not a feature of this model, which has {names}.")
    noise = saved.get("obs_models") or "gaussian"
    family = (noise if isinstance(noise, str) else noise["y"]).replace("_", "-").split("-")[0]
    if family not in ("gaussian", "bernoulli"):
        raise ValueError(f"its obs_models is {noise!r}, and only Gaussian and Bernoulli are read")
    p = _variables(saved, curve, family, len(names), n_sources)
    lines = p["g"][:, None] + np.outer(p["v0"] * p["tau_std"] + p["noise_std"], [-3, 3])
    outcomes = tuple(
        _outcome(name, features.get(name, Feature()), family, line if curve == "linear" else None)
        for name, line in zip(names, lines, strict=True)
    )
    timing = _timing(saved, float(p["tau_mean"]), float(p["tau_std"]))
    spec = Spec(curve, outcomes, n_sources, timing)
    draws = {name: np.array([[value]]) for name, value in p.items()}
    return Fit(spec, {"posterior": groups.posterior(spec, draws)}, None)


def from_leaspy(path: PathLike, features: Mapping[str, Feature] | None = None) -> Fit:
    """Open a logistic, linear or shared-speed model that Leaspy 2 saved.

    Of a joint model only the curves are taken, with a warning. A mixture is refused.

    Args:
        path: The JSON file.
        features: For any feature that you want in its own units, a `Feature` whose `best` and
            `worst` are the values that Leaspy saw as 0 and 1.
    """
    features = {} if features is None else features
    if not (isinstance(features, Mapping) and all(type(f) is Feature for f in features.values())):
        raise InputError(f"features must be a dict of Feature by name; got {features!r}.")
    if not (file := Path(path).expanduser()).is_file():
        raise InputError(f"There is no file at {path}.")
    try:
        saved = json.loads(file.read_bytes())
        kind, version = saved["name"].lower(), str(saved["leaspy_version"])
        if not version.startswith("2."):
            raise InputError(f"{path} is from Leaspy {version}; only Leaspy 2's files are read.")
        if kind.startswith("mixture"):
            raise InputError(f"{path} {_MIXTURE}")
        if kind not in _CURVES:
            raise InputError(f"{path} is a {kind!r} model; only {', '.join(_CURVES)} are read.")
        fit = _imported(saved, features)
    except InputError:
        raise
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        cause = f"it has no {error}" if isinstance(error, KeyError) else error
        raise InputError(f"{path} cannot be read as a Leaspy model: {cause}.") from error
    if kind == "joint":
        warnings.warn(f"{path} {_JOINT}", stacklevel=2)
    return fit


def _obstacles(spec: Spec) -> Iterator[str]:
    """What this model has that Leaspy cannot represent."""
    if spec.covariates:
        yield "covariates"
    if spec.causes:
        yield "this event model"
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


def to_leaspy(fit: Fit, path: PathLike) -> None:
    """Write a model that Leaspy 2.1 loads, or refuse and name what it cannot represent."""
    spec = fit.spec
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
        "name": _NAMES[spec.curve],
        "features": spec.names,
        "dimension": n,
        "source_dimension": spec.n_sources,
        "obs_models": {"y": noise},
        "parameters": _central(fit.population),
        "pmprog_scales": {o.name: [o.origin, o.to_user(1.0)] for o in spec.outcomes},
    }
    write_text(path, json.dumps(saved, indent=2) + "\n")
