"""Latent subtypes, each with its own centres of `xi`, `tau` and the sources."""

import warnings
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from pmprog.compile.expressions import Expr, log_sum_exp, total
from pmprog.model.declarations import (
    Derived,
    Formula,
    Mixture,
    Parameter,
    Structure,
    Values,
    normal,
)
from pmprog.model.spec import Spec
from pmprog.model.term import Term

_EACH = ("subtype",)
_POINTS = 4000


def _shares(subtype_logit: Expr) -> Any:
    return np.exp(subtype_logit - log_sum_exp(subtype_logit, "subtype"))


def _centred(raw: Expr, shares: Expr) -> Expr:
    """Offsets with a share-weighted mean of zero."""
    return raw - total(shares * raw, "subtype")


def _split(n_subtypes: int, p: Values, deviations: Values, rng: np.random.Generator) -> Values:
    """A Gaussian mixture on the subjects' traits, the best of several."""
    from sklearn.mixture import GaussianMixture

    parts = [deviations[name] for name in ("xi", "tau", "sources") if name in deviations]
    points = rng.permutation(np.column_stack(parts))[:_POINTS]
    scale = points.std(0)
    mixture = GaussianMixture(
        n_subtypes, covariance_type="tied", n_init=10, tol=1e-4, random_state=rng.integers(2**31)
    )
    with warnings.catch_warnings(action="ignore"):  # it need not converge to be a good start
        mixture.fit((points - points.mean(0)) / scale)
    means, within = mixture.means_ * scale, mixture.covariances_ * np.outer(scale, scale)
    p = p | {
        "subtype_logit": np.log(mixture.weights_) - np.log(mixture.weights_).mean(),
        "subtype_xi_raw": means[:, 0],
        "subtype_tau_raw": means[:, 1],
        "xi_std": np.sqrt(within[0, 0]),
        "tau_std": np.sqrt(within[1, 1]),
    }
    if "sources" in deviations:  # within a subtype they must be standard normal
        root = np.linalg.cholesky(within[2:, 2:])
        p |= {name: p[name] @ root for name in ("betas", "hazard_sources") if name in p}
        p["subtype_sources_raw"] = np.linalg.solve(root, means[:, 2:].T).T
    return p


def term(spec: Spec) -> Term | None:
    if spec.n_subtypes == 1:
        return None
    raw = partial(Parameter, role="auxiliary")
    parameters = {
        "subtype_logit": raw(normal(0, 1), _EACH),
        "subtype_xi_raw": raw(normal(0, 0.5), _EACH),
        "subtype_tau_raw": raw(normal(0, spec.stage_spread), _EACH),
        "subtype_sources_raw": raw(normal(0, 2), ("subtype", "source")),
    }
    formulas = {
        "subtype_share": Derived(_shares, _EACH),
        "subtype_tau": Derived(
            lambda subtype_tau_raw, subtype_share: _centred(subtype_tau_raw, subtype_share), _EACH
        ),
        "subtype_xi": Derived(
            lambda subtype_xi_raw, subtype_share: _centred(subtype_xi_raw, subtype_share), _EACH
        ),
        "subtype_sources": Derived(
            lambda subtype_sources_raw, subtype_share: _centred(subtype_sources_raw, subtype_share),
            ("subtype", "source"),
        ),
    }
    hooks: dict[str, Formula] = {
        "xi_centre": lambda xi_centre, subtype_xi: xi_centre + subtype_xi,
        "tau_centre": lambda tau_centre, subtype_tau: tau_centre + subtype_tau,
        "sources_centre": lambda sources_centre, subtype_sources: sources_centre + subtype_sources,
    }
    priors = {name: prior for name, prior in spec.priors.items() if name not in parameters}
    single = replace(spec, n_subtypes=1, priors=priors)
    mixture = Mixture("subtype", "subtype_share", single, partial(_split, spec.n_subtypes))
    return Term("subtypes", parameters, structure=Structure(formulas, hooks, mixture=mixture))
