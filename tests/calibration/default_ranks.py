"""Simulation-based calibration of the default model, as `ranks` does it for the classic one.

The priors of the six terms are the default ones, as a simulated template cohort settles them.
"""

from dataclasses import replace

import numpy as np
import pandas as pd
import pymc as pm

from pmprog import Feature, LogisticModel, Prior
from pmprog.model.cells import cells
from pmprog.results.groups import merge_cells
from tests.calibration import ranks
from tests.calibration.runs import each
from tests.simulator import Truth

PRIORS = {name: ranks.PRIORS[name] for name in ("tau_std", "log_g_mean", "betas")} | ranks.EFFECTS
PRIORS |= {
    "log_v0": Prior("Normal", mu=[-3, -2, -3, -3], sigma=0.3),
    "g_linear": Prior("Normal", mu=0, sigma=0.5),
    "tau_entry": Prior("Normal", mu=0.5, sigma=0.3),
    "entry_gammas": Prior("Normal", mu=0, sigma=0.05),
}


def template():
    """50 subjects with 1 to 8 visits and a fifth of the cells empty, in the families that `auto`
    chooses for a bounded measure, one with no ends, a long score and a short one."""
    truth = Truth(("gaussian", "linear", "score", "ordinal"))
    table = truth.cohort(50, np.arange(50) % 8 + 1, empty=0.2)[0]
    features = truth.features | {"y2": Feature(0, 30), "y3": Feature(0, 4)}
    model = LogisticModel(features, 1, "group", priors=PRIORS)
    return model, model.prepare(table)


def main(n=200):
    model, prepared = template()
    spec, cohort = prepared.spec, prepared.cohort
    prior = pm.sample_prior_predictive(n, model=model.build_model(prepared), random_seed=0)
    true = ranks.quantities(prior["prior"].to_dataset())

    def jobs():
        for i, drawn in enumerate(
            merge_cells(spec, cohort, prior["prior_predictive"], counts=True)[0]
        ):
            y = np.full(cohort.y.shape, np.nan)
            y[cells(cohort)] = drawn
            visits = prepared._replace(cohort=replace(cohort, y=y))
            yield model, visits, {name: x[i] for name, x in true.items()}, i

    ranks.summarise("The default", pd.DataFrame(each(ranks.one_cohort, jobs())), n)
