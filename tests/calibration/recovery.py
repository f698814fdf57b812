"""How often intervals under the default priors hold the truth, in independent simulations."""

import numpy as np
import pandas as pd

from pmprog import LinearModel, LogisticModel, SharedSpeedLogisticModel
from tests.calibration.cases import MIXED
from tests.calibration.runs import each
from tests.simulator import CUTS, Truth

EFFECTS = {"tau_effect": -3.0, "xi_effect": 0.4}
DESIGNS = {
    "Gaussian": (LogisticModel, {}, {}),
    "Gaussian, covariates": (LogisticModel, EFFECTS, {"covariates": "group + noise"}),
    "every family": (LogisticModel, {"families": MIXED}, {}),
    "linear": (LinearModel, {"families": ("linear",) * 3}, {}),
    "shared speed and a line": (
        SharedSpeedLogisticModel,
        {"shared_speed": True, "families": ("gaussian", "score", "linear")},
        {},
    ),
    "shared speed": (SharedSpeedLogisticModel, {"shared_speed": True}, {}),
    "feature speeds": (LogisticModel, {"zeta_std": 0.4}, {"feature_speeds": True}),
}


def true_values(truth, fit, subjects):
    """By the name of each posterior variable, on the fit's scales."""
    origin, span = np.array(
        [(o.origin, o.span) if o.linear else (0, 1) for o in fit.spec.outcomes]
    ).T
    g = np.where(truth.linear, (truth.intercept - origin) / span, np.exp(-truth.intercept))
    # The fit describes the cohort's mean covariates, and xi has mean zero there.
    imbalance = subjects["group"].mean() - 0.5
    slope = truth.slope / span * np.exp(truth.xi_effect * imbalance)
    values = {name: getattr(truth, name) for name in ("tau_std", "xi_std", "dof", "precision")}
    return values | {
        "tau_mean": truth.tau_mean + truth.tau_effect * imbalance,
        "g": g,
        "v0": slope / np.where(truth.linear, 1, (g + 1) ** 2 / g),
        "noise_std": truth.noise_std / span,
        "zeta_std": truth.zeta_std,
        "cutpoints": CUTS,
        "tau_effect": [truth.tau_effect, 0],
        "xi_effect": [truth.xi_effect, 0],
        "shift_effect": 0,
    }


def ranks(kind, options, settings, seed):
    """The share of the draws below the truth, for each entry of each variable."""
    truth = Truth(seed=seed, **options)
    table, subjects = truth.cohort()
    fit = kind(truth.features, 1, classic=True, **settings).fit(
        table, seed=seed, cores=1, progress=False
    )
    draws, rows = fit.population.values, []
    for name, value in true_values(truth, fit, subjects).items():
        if name in draws:
            shares = (draws[name] < value).mean(0)[~np.isnan(draws[name][0])]
            null = np.broadcast_to(np.equal(value, 0), draws[name].shape[1:])[
                ~np.isnan(draws[name][0])
            ]
            rows += [
                ("no effect" if zero else name, x) for x, zero in zip(shares, null, strict=True)
            ]
    return pd.DataFrame(rows, columns=["variable", "rank"]).assign(
        converged=fit.diagnostics.converged, seed=seed
    )


def main(n=40):
    for name, design in DESIGNS.items():
        table = pd.concat(each(ranks, [(*design, seed) for seed in range(n)]))
        distance = (table["rank"] - 0.5).abs()
        wide, narrow = distance < 0.45, distance < 0.25
        print(
            f"{name}: {table.groupby('seed')['converged'].first().sum()} of {n} converged; 90% and "
            f"50% intervals cover {wide.mean():.1%} and {narrow.mean():.1%}. 90% by variable: "
            f"{wide.groupby(table['variable']).mean().round(2).to_dict()}",
            flush=True,
        )
