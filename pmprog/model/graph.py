"""The model in PyMC. `build_graph` is its definition, and tests hold the sampler to it."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from pmprog.data.cohort import Cohort
from pmprog.data.events import Causes, Exposure
from pmprog.model import curves
from pmprog.model.cells import cells, groups
from pmprog.model.families import FAMILIES
from pmprog.model.hazard import Hazard, hazard, observed_causes, quadrature
from pmprog.model.parameters import Parameter, parameters
from pmprog.model.spec import Spec


def build_graph(spec: Spec, cohort: Cohort) -> pm.Model:
    """The whole model, in the order of the equations in the manual."""
    coords = {name: labels for name, labels in spec.coords.items() if labels}
    with pm.Model(coords=coords | {"subject": list(cohort.ids)}) as model:
        p = {name: declare_prior(name, parameter) for name, parameter in parameters(spec).items()}

        # The typical course. A linear feature has the intercept g and a metric of 1.
        log_g, g_linear = pt.zeros(len(spec.outcomes)), p.get("g_linear", 0.0)
        if "log_g_mean" in p:
            log_g = pm.Normal("log_g", p["log_g_mean"], spec.log_g_std, dims="feature")
        g = pm.Deterministic("g", pt.where(spec.linear, g_linear, pt.exp(log_g)), dims="feature")
        metric = pt.where(spec.linear, 1.0, curves.metric(pt.exp(log_g)))
        intercept = pt.where(spec.linear, g, -log_g)
        if spec.curve == "shared_speed":
            own, shared = p.get("log_v0_linear", 0.0), p["log_speed"] - pt.log(metric)
            p["log_v0"] = pm.Deterministic(
                "log_v0", pt.where(spec.linear, own, shared), dims="feature"
            )
        v0 = pm.Deterministic("v0", pt.exp(p["log_v0"]), dims="feature")

        # Each subject's time shift, log acceleration and sources.
        tau_centre, xi_centre = p["tau_mean"], 0.0
        if spec.covariates:
            tau_centre, xi_centre = (
                tau_centre + cohort.x @ p["tau_effect"],
                cohort.x @ p["xi_effect"],
            )
        if spec.n_subtypes == 1:
            tau = pm.Normal("tau", tau_centre, p["tau_std"], dims="subject")
            xi = pm.Normal("xi", xi_centre, p["xi_std"], dims="subject")
            sources = (
                pm.Normal("sources", 0, 1, dims=("subject", "source")) if spec.n_sources else None
            )
        else:
            tau, xi, sources = _subtypes(spec, p, tau_centre, xi_centre)

        # Space shifts are orthogonal to the logit-scale speed, so they cannot imitate tau.
        basis = curves.orthogonal_basis(metric * v0).T / metric
        space_shifts = pt.zeros((len(cohort), len(spec.outcomes)))
        if spec.n_sources:
            mixing = pm.Deterministic(
                "mixing_matrix", p["betas"].T @ basis, dims=("source", "feature")
            )
            space_shifts += sources @ mixing
        if "gammas" in p:
            effect = pm.Deterministic(
                "shift_effect", p["gammas"].T @ basis, dims=("covariate", "feature")
            )
            space_shifts += cohort.x @ effect

        # A subject may be faster in some features than in others.
        if spec.feature_speeds:
            zeta = pm.Normal("zeta", 0, p["zeta_std"], dims=("subject", "feature"))
            v0 = v0 * pt.exp(zeta)[cohort.subject]

        # The measurements. Empty cells are left out.
        rt = pt.exp(xi)[cohort.subject] * (cohort.time - tau[cohort.subject])
        logit = curves.logit(rt, space_shifts[cohort.subject], metric, v0, intercept)
        _observe(spec, cohort, logit, p)

        if spec.causes and cohort.events:
            risk = hazard(p, spec.timing.centre, tau, xi, sources, cohort.x)
            pm.Potential("event", _event_log_density(risk, cohort.events, spec.causes))
    return model


def prior_distribution(parameter: Parameter) -> Any:
    """The prior as an unnamed PyMC distribution."""
    prior = parameter.prior
    return getattr(pm, prior.distribution).dist(**prior.parameters, shape=parameter.used.shape)


def declare_prior(name: str, parameter: Parameter) -> Any:
    prior, dims = parameter.prior, parameter.dims or None
    if parameter.positive and np.any(prior.support[0] < 0):
        return pm.Truncated(name, prior_distribution(parameter), lower=0.0, upper=None, dims=dims)
    return getattr(pm, prior.distribution)(name, **prior.parameters, dims=dims)


def _subtypes(spec: Spec, p: dict[str, Any], tau_centre: Any, xi_centre: Any) -> tuple[Any, ...]:
    """`tau`, `xi` and the sources from a mixture whose offsets have a share-weighted mean of 0."""
    shares = pm.Deterministic(
        "subtype_share", pt.special.softmax(p["subtype_logit"], axis=-1), dims="subtype"
    )
    offsets = []
    for name in ("subtype_xi", "subtype_tau", "subtype_sources")[: 2 + bool(spec.n_sources)]:
        raw = p[f"{name}_raw"]
        dims = ("subtype", "source")[: raw.ndim]
        offsets.append(
            pm.Deterministic(name, raw - shares @ raw, dims=dims).reshape((spec.n_subtypes, -1))
        )
    means = pt.concatenate(offsets, axis=1)
    spread = pt.diag(pt.stack([p["xi_std"], p["tau_std"], *[1.0] * spec.n_sources]))
    pm.modelcontext(None).add_coord("trait", spec.traits[: spec.sources.stop])
    components = [pm.MvNormal.dist(means[c], chol=spread) for c in range(spec.n_subtypes)]
    deviation = pm.Mixture("deviation", shares, components, dims=("subject", "trait"))
    tau = pm.Deterministic("tau", tau_centre + deviation[:, 1], dims="subject")
    xi = pm.Deterministic("xi", xi_centre + deviation[:, 0], dims="subject")
    if not spec.n_sources:
        return tau, xi, None
    return tau, xi, pm.Deterministic("sources", deviation[:, 2:], dims=("subject", "source"))


def _observe(spec: Spec, cohort: Cohort, logit: Any, p: dict[str, Any]) -> None:
    """One observed variable for each group of features that are measured alike."""
    if spec.n_gaps:
        rows = pt.zeros((len(spec.outcomes), spec.n_gaps + 1))
        for k, outcome in enumerate(spec.outcomes):
            if outcome.family == "ordinal":
                rows = rows[k, : outcome.steps].set(
                    curves.cutpoints(p["cut_gaps"][k, : outcome.steps - 1])
                )
        p = p | {"cutpoints": pm.Deterministic("cutpoints", rows, dims=("feature", "cut"))}
    visit, feature = cells(cohort)
    for name, (outcome, chosen) in groups(spec, cohort).items():
        family, j, k = FAMILIES[outcome.family], visit[chosen], feature[chosen]
        own = {key: p[key][k] for key in family.parameters}
        distribution, arguments = family.declare(pm, outcome, logit[j, k], own)
        y = (
            np.round(cohort.y[j, k] * outcome.steps).astype(int)
            if outcome.steps
            else cohort.y[j, k]
        )
        dim = name.replace("y", "cell", 1)
        pm.modelcontext(None).add_coord(dim, chosen)
        lower, upper = (x if np.isfinite(x) else None for x in outcome.model_limits)
        if lower is None and upper is None:
            distribution(name, **arguments, observed=y, dims=dim)
        else:
            pm.Censored(name, distribution.dist(**arguments), lower, upper, observed=y, dims=dim)


def _event_log_density(risk: Hazard, events: Exposure, causes: Causes) -> Any:
    """Survival from entry, times the hazard of the cause seen, summed over when it could be."""
    times, weights = quadrature(events)
    happened = risk.log(times) * observed_causes(events, len(causes.codes))
    avoided = risk.cumulative(events.entry, times) * events.at_risk(causes)
    return pt.logsumexp(np.log(weights) + (happened - avoided).sum(-1), axis=0)
