"""Simulation-based calibration of the default model, as `ranks` does it for the classic one.

The default's likelihood is the filter's, so each cell is drawn given the earlier ones. The priors
of the six terms are the default ones, as a simulated template cohort settles them.
"""

from dataclasses import replace

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr

from pmprog import Feature, LogisticModel, Prior
from pmprog.compile.arrays import Evaluator, Labelled
from pmprog.compile.derivatives import with_gradients
from pmprog.compile.expressions import FEATURE, SUBJECT
from pmprog.model.composition import define
from pmprog.model.definition import FOLLOWS, TIME, TIME_BETWEEN, VISIT, Y
from pmprog.model.filtering import make_filter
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


def draw_feature(model, cohort, values, k, filtered, rng):
    """One feature's column, with every subject's next measured cell drawn at each step."""
    m, (symbols, formulas) = model.measurement(k), filtered
    outside, y = model.evaluator(values), np.full(len(cohort.time), np.nan)
    rows = np.flatnonzero(~np.isnan(cohort.y[:, k]))
    rank = pd.Series(rows).groupby(cohort.subject[rows]).cumcount().to_numpy()
    carried, previous = dict.fromkeys(symbols, np.zeros(len(cohort))), cohort.first_time

    def evaluate(given, wanted):
        def known(x):
            if x in given:
                return Labelled(np.broadcast_to(given[x], len(cohort)), (SUBJECT,))
            return None if VISIT in x.dims else outside(x).at(FEATURE, k)

        found = Evaluator(known)
        return [np.broadcast_to(found(x).along([SUBJECT]), len(cohort)) for x in wanted]

    for step in range(rank.max() + 1):
        here, time = rows[rank == step], previous.copy()
        time[cohort.subject[here]] = cohort.time[here]
        given = carried | {TIME: time, TIME_BETWEEN: time - previous, FOLLOWS: 1.0 * (step > 0)}
        location, *own = evaluate(given, formulas[: -len(symbols)])
        scaled = m.family.sample(m.outcome, location, dict(zip(m.own, own, strict=True)), rng)
        (drawn,) = evaluate({Y: scaled}, [m.unscaled])
        y[here] = drawn[cohort.subject[here]]
        after = evaluate(
            given | {Y: drawn * m.family.multiplier(m.outcome)}, formulas[-len(symbols) :]
        )
        carried, previous = dict(zip(symbols, after, strict=True)), time
    return y


def filter_formulas(m):
    """The carried symbols; and the widened location and parameters, then those next values."""
    found = make_filter(m)
    location, own = found.widened[:2]
    return list(found.updates), with_gradients([location, *own.values(), *found.updates.values()])


def main(n=200):
    unfitted, prepared = template()
    model, cohort, rng = define(prepared.spec), prepared.cohort, np.random.default_rng(0)
    graph = unfitted.build_model(prepared)
    names = [*model.variables, *model.traits]
    prior = pm.sample_prior_predictive(n, model=graph, var_names=names, random_seed=0)["prior"]
    true = ranks.quantities(xr.Dataset(prior.to_dataset()))
    data = {x.detail.name: read(cohort) for x, read in model.subject_data.items()}
    filters = [filter_formulas(model.measurement(k)) for k in range(cohort.y.shape[1])]

    def jobs():
        for i in range(n):
            values = data | {name: prior[name].values[0, i] for name in names}
            columns = [
                draw_feature(model, cohort, values, k, f, rng) for k, f in enumerate(filters)
            ]
            drawn = prepared._replace(cohort=replace(cohort, y=np.column_stack(columns)))
            yield unfitted, drawn, {name: x[i] for name, x in true.items()}, i

    ranks.summarise("The default", pd.DataFrame(each(ranks.one_cohort, jobs())), n)
