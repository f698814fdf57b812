"""Simulation-based calibration (Talts et al. 2018).

Cohorts are drawn from the declared PyMC model under fixed priors and fitted by the engine. If the
engine draws from that model's posterior, the rank of each true value among its draws is uniform.
"""

import numpy as np
import pandas as pd
import pymc as pm
from arviz_stats.base import array_stats

from pmprog import Feature, InputError, LogisticModel, Prior
from pmprog.model.cells import cells
from pmprog.results.groups import merge_cells
from tests.calibration.runs import each
from tests.simulator import Truth

PRIORS = {
    "tau_mean": Prior("Normal", mu=70, sigma=2),
    "tau_std": Prior("LogNormal", mu=np.log(4), sigma=0.3),
    "xi_std": Prior("LogNormal", mu=np.log(0.4), sigma=0.3),
    "log_g_mean": Prior("Normal", mu=0.3, sigma=0.5),
    "log_v0": Prior("Normal", mu=-3, sigma=0.3),
    "betas": Prior("Normal", sigma=0.4),
    "noise_std": Prior("LogNormal", mu=np.log(0.06), sigma=0.3),
}
EFFECTS = {
    "tau_effect": Prior("Normal", mu=0, sigma=2),
    "xi_effect": Prior("Normal", mu=0, sigma=0.3),
    "gammas": Prior("Normal", mu=0, sigma=0.3),
}
DESIGNS = {
    "Gaussian, 2 sources": (("gaussian",) * 4, 2, None),
    "five families, a covariate": (
        ("gaussian", "student_t", "score", "ordinal", "bernoulli"),
        1,
        "group",
    ),
}
NAMES = ("tau_mean", "tau_std", "xi_std", "log_g", "log_v0", "noise_std", "dof", "precision")
NAMES += ("cut_gaps", "tau_effect", "xi_effect", "shift_effect", "blur", "bend")
NAMES += ("tau_entry", "xi_entry", "stage_xi_correlation", "own_slopes_std", "slope_on_level")
NAMES += ("drift_std", "drift_range", "first_visit", "scatter_std", "scatter_level")


def quantities(draws):
    """What a rotation of the sources leaves alone, for the population and the first 3 subjects."""
    found = {name: draws[name] for name in NAMES if name in draws}
    found["shift variance"] = (draws["mixing_matrix"] ** 2).sum("source")
    first = draws.isel(subject=slice(3))
    found["space shift"] = (first["sources"] * first["mixing_matrix"].isel(feature=0)).sum("source")
    found |= {"tau": first["tau"], "xi": first["xi"]}
    return {
        name: x.values.reshape(x.sizes["chain"] * x.sizes["draw"], -1) for name, x in found.items()
    }


def one_cohort(model, table, true, seed):
    try:
        fit = model.fit(table, seed=seed, cores=1, progress=False)
    except InputError:  # such as a feature that by chance took one value
        return None
    rng, ranks = np.random.default_rng(seed), {"converged": fit.diagnostics.converged}
    for name, draws in quantities(fit.idata["posterior"].to_dataset()).items():
        draws = draws[:: len(draws) // 200]
        for j in np.flatnonzero(~np.isnan(draws[0])):
            ranks[f"{name}[{j}]"] = ((draws[:, j] < true[name][j]).sum() + rng.random()) / (
                len(draws) + 1
            )
    return ranks


def calibrate(families, n_sources, covariates, n):
    """One row a cohort of 40 subjects with 1 to 8 visits and a fifth of the cells empty."""
    truth = Truth(families)
    table = truth.cohort(40, np.arange(40) % 8 + 1, empty=0.2)[0]
    features = truth.features | {
        name: Feature(family=family, valid=(None, 1e6))
        for name, family in zip(truth.names, families, strict=True)
        if family in ("gaussian", "student_t")
    }
    model = LogisticModel(
        features,
        n_sources,
        covariates,
        priors=PRIORS | (EFFECTS if covariates else {}),
        classic=True,
    )
    spec, cohort, *_ = model.prepare(table)
    prior = pm.sample_prior_predictive(n, model=model.build_model(table), random_seed=0)
    true = quantities(prior["prior"].to_dataset())

    def jobs():
        for i, y in enumerate(
            merge_cells(spec, cohort, prior["prior_predictive"], counts=False)[0]
        ):
            values = np.full(cohort.y.shape, np.nan)
            values[cells(cohort)] = y
            visits = table.assign(**dict(zip(truth.names, values.T, strict=True)))
            yield model, visits, {k: v[i] for k, v in true.items()}, i

    return pd.DataFrame([row for row in each(one_cohort, jobs()) if row])


def summarise(name, ranks, n):
    converged = ranks.pop("converged")
    p = pd.Series({c: float(array_stats.uniformity_test(ranks[c].to_numpy())[0]) for c in ranks})
    print(
        f"{name}: {len(ranks)} of {n} cohorts accepted, {converged.sum()} converged. Of "
        f"{len(p)} quantities, {(p < 0.05).sum()} have p < 0.05 and {(p < 0.01).sum()} have "
        f"p < 0.01; the lowest is {p.min():.4f}, for {p.idxmin()}. 90% intervals cover "
        f"{(ranks.sub(0.5).abs() < 0.45).to_numpy().mean():.1%}.",
        flush=True,
    )


def main(n=210):
    for name, design in DESIGNS.items():
        summarise(name, calibrate(*design, n), n)
