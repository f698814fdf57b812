"""Whether a prior holds its parameter away from where the data would put it.

Each parameter is put on the scale where its prior is standard normal. If its posterior there has
mean `m` and variance `v`, the data alone lie `m / sqrt(1 - v)` standard deviations from what the
prior expects of them, and the prior has moved the answer by `m * sqrt(v) / (1 - v)` of its own.

Both take the likelihood to be normal, which it is across a narrow prior but need not be across a
wide one. So a default prior, which is wide, counts only if the posterior is also far out in it.

A few default priors are firm on purpose. One of those counts only if the check fails that it bears
on, since otherwise the model reproduces the cohort as it is.
"""

from collections.abc import Collection, Iterator
from typing import Any

import numpy as np

from pmprog.checking.comparison import Verdict
from pmprog.data.names import listed
from pmprog.model import truncation
from pmprog.model.declarations import Parameter
from pmprog.model.priors import Prior
from pmprog.results.population import Population

_CONFLICT = 3.5
_PULL = 1.0
_FAR_OUT = 3.0
_MOSTLY_PRIOR = 0.9  # of the prior's variance. Sampling error hides any less shrinkage than this.
_FOLDED = {"HalfNormal": "Normal", "HalfStudentT": "StudentT", "HalfCauchy": "StudentT"}
# For each parameter: the term under which its default prior is firm, and the checks it bears on.
_FIRM = {
    "xi_std": ("own_slopes", {"mean change", "spread of change"}),
    "own_slopes_std": ("own_slopes", {"spread of change", "improving subjects"}),
    "drift_std": ("drift", {"serial correlation"}),
    "drift_range": ("drift", {"serial correlation"}),
    "scatter_std": ("scatter", {"noise by severity"}),
    "scatter_level": ("scatter", {"noise by severity"}),
    "dof": ("scatter", {"noise by severity"}),
}


def _bounded_cdf(prior: Prior) -> Any:
    """For the distributions that `truncation` does not know."""
    from scipy import stats

    name, given = prior.distribution, prior.parameters
    if name == "Uniform":
        return stats.uniform(prior.support[0], prior.support[1] - prior.support[0]).cdf
    if name == "Exponential":
        return stats.expon(scale=prior.typical[1]).cdf
    if "mu" in given:  # a gamma or an inverse gamma, by its mean and standard deviation
        mean, ratio = given["mu"], (given["mu"] / given["sigma"]) ** 2
        shape, beta = (ratio, ratio / mean) if name == "Gamma" else (ratio + 2, mean * (ratio + 1))
    else:
        shape, beta = given["alpha"], given["beta"]
    if name == "Beta":
        return stats.beta(shape, beta).cdf
    kind = {"Gamma": stats.gamma, "InverseGamma": stats.invgamma, "Weibull": stats.weibull_min}
    return kind[name](shape, scale=1 / beta if name == "Gamma" else beta).cdf


def normal_scores(parameter: Parameter, draws: np.ndarray) -> np.ndarray:
    """`draws` on the scale where the prior is standard normal."""
    prior, (lower, upper) = parameter.prior, parameter.bounds
    if prior.distribution == "LogNormal":
        return (np.log(draws) - prior.location) / prior.width
    if prior.distribution == "Normal" and not np.isfinite([lower, upper]).any():
        return (draws - prior.location) / prior.width
    from scipy.special import ndtri

    if whole := _FOLDED.get(prior.distribution):
        tails = {"nu": prior.parameters.get("nu", 1)} if whole == "StudentT" else {}
        prior = Prior(whole, sigma=prior.width, **tails)
    if truncation.is_truncated(prior, (0, 0)):
        share = truncation.mass(prior, lower, draws) / truncation.mass(prior, lower, upper)
    else:
        cdf = _bounded_cdf(prior)
        share = (cdf(draws) - cdf(lower)) / (cdf(upper) - cdf(lower))
    return ndtri(np.clip(share, 1e-15, 1 - 1e-15))


def _is_at_bound(parameter: Parameter, scores: np.ndarray) -> np.ndarray:
    """Whether the draws pile up at a bound that the prior sets. Zero is no such bound."""
    (lower, upper), mean = parameter.bounds, scores.mean(0)
    return (np.isfinite(upper) & (mean > 2)) | (np.isfinite(lower) & (lower != 0) & (mean < -2))


def _is_harmless(population: Population, name: str, failed: Collection[str]) -> bool:
    term, checks = _FIRM.get(name, ("", set()))
    spec = population.spec
    return term in spec.extras and name not in spec.priors and checks.isdisjoint(failed)


def prior_verdicts(population: Population, failed: Collection[str]) -> Iterator[Verdict]:
    """`failed` names the other checks that did."""
    held: list[str] = []
    steadied: list[str] = []
    unlearnt = []
    for name, parameter in population.model.parameters.items():
        draws = population.values[name]
        moves = parameter.used & (draws != draws[0]).any(0)
        if parameter.around or not moves.any():
            continue
        scores = normal_scores(parameter, np.where(moves, draws, parameter.inside(parameter.start)))
        distance, variance = np.abs(scores.mean(0)), np.minimum(scores.var(0), _MOSTLY_PRIOR)
        conflict = distance / np.sqrt(1 - variance) > _CONFLICT
        conflict &= (distance > _FAR_OUT) | (parameter.override is not None)
        pulled = distance * np.sqrt(variance) / (1 - variance) > _PULL
        if (moves & (conflict & pulled | _is_at_bound(parameter, scores))).any():
            (steadied if _is_harmless(population, name, failed) else held).append(name)
        elif parameter.role == "main" and (variance == _MOSTLY_PRIOR)[moves].all():
            unlearnt.append(name)
    finding = "No prior holds its parameter against the data."
    if held:
        own = not population.spec.priors.keys().isdisjoint(held)
        finding = (
            f"The {'' if own else 'default '}prior holds {listed(held)} away from where the data "
            "point, so results that rest on it are partly the prior's. "
            f"{'Check its units, or pass' if own else 'To see how much, pass'} a wider one in "
            "priors=."
        )
    if steadied:
        finding = (finding + " " if held else "") + (
            f"A default prior holds {listed(steadied)} firmly, as it is meant to, and no check "
            "that it bears on fails."
        )
    if unlearnt:
        finding += f" The data say little about {listed(unlearnt)}."
    yield Verdict("prior", "", not held, finding)
