"""Held-out risks at landmarks in two real cohorts, beside a landmark Cox model's.

Every subject is held out once, in five folds. Where scikit-survival is installed, the gaps between
its AUC and Brier score and ours are given too.
"""

import warnings
from importlib.util import find_spec

import numpy as np
import pandas as pd

from pmprog import Event, FitWarning, LogisticModel
from pmprog.studies.validate.censoring import Outcomes, auc, risk_scores
from pmprog.studies.validate.events import event_scores
from tests.calibration.forecasts import _cox_risk
from tests.calibration.runs import each
from tests.cohorts import PAQUID_ENDS, PBC_ENDS, declare, paquid, pbcseq

FOLDS, HORIZON = 5, 5.0
# The reader, the features, the covariates, the event, its cause of interest, the landmarks, and
# whether those count from entry.
COHORTS = {
    "PAQUID": (paquid, PAQUID_ENDS, "male + CEP", Event("agedem", "dem"), 1, (75, 80, 85), False),
    "pbcseq": (pbcseq, PBC_ENDS, "age", Event("end", "status"), 2, (1, 3, 5), True),
}


def at_landmark(visits, cohort, landmark):
    """For those at risk: their last values and covariates, the time left, and whether a case."""
    _, ends, covariates, event, cause, _, since_entry = COHORTS[cohort]
    now = landmark + since_entry * visits.groupby("ID")["TIME"].transform("first")
    seen = visits.assign(left=visits[event.time] - now)[visits["TIME"] <= now + 1e-8]
    last = seen[seen["left"] > 0].groupby("ID").last()
    values = last[[*ends, *covariates.split(" + ")]].astype(float)
    case = (last[event.observed] == cause) & (last["left"] <= HORIZON)
    return values.fillna(values.mean()), last["left"].clip(upper=HORIZON).values, case.values


def one_fold(cohort, fold, options, sampling):
    read, ends, covariates, event, cause, landmarks, since_entry = COHORTS[cohort]
    held = (visits := read())["ID"].astype(int) % FOLDS == fold
    model = LogisticModel(declare(ends), covariates=covariates, event=event, **options)
    with warnings.catch_warnings(action="ignore", category=FitWarning):
        fit = model.fit(visits[~held], seed=fold, cores=1, progress=False, **sampling)
    risks = fit.validate(visits[held], landmarks, HORIZON, since_entry=since_entry).risks
    parts = []
    for landmark, rows in risks[risks["cause"] == cause].groupby("landmark"):
        train, test = (at_landmark(visits[own], cohort, landmark) for own in (~held, held))
        cox = pd.Series(_cox_risk(train, test[0]), test[0].index)
        parts.append(rows.assign(cox=rows["ID"].map(cox), converged=fit.diagnostics.converged))
    return pd.concat(parts)


def by_scikit_survival(rows):
    """Its scores less ours. It knows no competing cause, so both take any cause for the event."""
    from sksurv import metrics, util

    had, time, risk = (rows["outcome"] > 0).values, rows["time"].values, rows["risk"].values
    y = util.Surv.from_arrays(had, time)
    ours = risk_scores(risk, Outcomes(time, had - 1), 0, HORIZON, np.random.default_rng(0))
    return {
        "auc_gap": metrics.cumulative_dynamic_auc(y, y, risk, HORIZON)[0][0] - ours["auc"],
        "brier_gap": metrics.brier_score(y, y, 1 - risk, HORIZON)[1][0] - ours["brier"],
    }


def beside(rows):
    outcome = rows["outcome"].to_numpy()
    seen = Outcomes(rows["time"].to_numpy(), np.where(outcome > 0, outcome, -1))
    case = seen.cases(rows["cause"].iloc[0], HORIZON)
    found = {"cox_auc": auc(rows["cox"].to_numpy(), case, seen.weights(HORIZON))}
    return found | (by_scikit_survival(rows) if find_spec("sksurv") else {})


def main(sampling=(), **options):
    found = {}
    for cohort in COHORTS:
        found[cohort] = risks = pd.concat(
            each(one_fold, [(cohort, f, options, dict(sampling)) for f in range(FOLDS)])
        )
        table = event_scores(risks, np.random.default_rng(0))
        table["inside"] = table["predicted"].between(
            table["observed_lower"], table["observed_upper"]
        )
        others = pd.DataFrame([beside(rows) for _, rows in risks.groupby("landmark")], table.index)
        print(f"{cohort}, all converged: {risks['converged'].all()}")
        print(table.join(others).round(3).to_string(), flush=True)
    return found
