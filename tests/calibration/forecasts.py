"""Forecasts of held-out subjects in two real cohorts."""

import numpy as np
import pandas as pd
from scipy import optimize, stats
from scipy.special import logsumexp

from pmprog import Event, LogisticModel
from pmprog.studies.scoring import forecast_scores
from tests.cohorts import PAQUID_ENDS, PBC_ENDS, declare, paquid, pbcseq


def split(visits):
    """Test subjects have at least 3 visits and a numeric ID that is 0 or 1 modulo 5."""
    enough = visits.groupby("ID")["TIME"].transform("size") >= 3
    test = enough & (visits["ID"].astype(int) % 5 < 2)
    return visits[~test], visits[test]


def task(model, visits, seed=0):
    train, test = split(visits)
    fit, rng = model.fit(train, seed=seed, progress=False), np.random.default_rng(seed)
    cells = forecast_scores(fit, test, rng)
    spans = cells["feature"].map({o.name: abs(o.span) for o in fit.spec.outcomes})
    pit = cells["below"] + cells["ties"] * rng.random(len(cells))
    return fit, {
        "converged": fit.diagnostics.converged,
        "error": (cells["error"] / spans).mean(),
        "inside 90% interval": (
            (cells["below"] < 0.95) & (cells["below"] + cells["ties"] > 0.05)
        ).mean(),
        "PIT in central 90%": cells["coverage"].mean(),
        "PIT in central 50%": pit.between(0.25, 0.75).mean(),
        "PIT distance": stats.kstest(pit, "uniform").statistic,
    }


def _cox_risk(train, test):
    """The linear predictor of a Cox model for death on the last observed values and age."""
    x = train[0].to_numpy()
    mean, sd = x.mean(0), x.std(0)
    x, at_risk = (x - mean) / sd, train[1][None] >= train[1][train[2], None]

    def loss(beta):
        return np.sum(logsumexp((x @ beta)[None], axis=1, b=at_risk) - x[train[2]] @ beta)

    return (test.to_numpy() - mean) / sd @ optimize.minimize(loss, np.zeros(x.shape[1])).x


def _landmark(visits):
    """The first half of each subject's visits; their last values, time left and whether dead."""
    groups = visits.groupby("ID")
    seen = visits[groups.cumcount() < groups["TIME"].transform("size") / 2]
    last = seen.groupby("ID").last()
    values = last[[*PBC_ENDS, "TIME"]]
    return seen, (
        values.fillna(values.mean()),
        (last["end"] - last["TIME"]).to_numpy(),
        (last["status"] == 2).to_numpy(),
    )


def concordance(fit, visits):
    """Harrell's C for death after the visits seen: the chance of it in 5 years, and Cox's risk."""
    (_, train), (seen, (values, left, dead)) = map(_landmark, split(visits))
    people = fit.personalize(seen.drop(columns=["end", "status"]), seed=0)
    ours = people.survival((values["TIME"] + 5).reset_index())["incidence_2"].to_numpy()
    pairs = dead[:, None] & (left[:, None] < left)
    return {
        name: (risk[:, None] > risk)[pairs].mean()
        for name, risk in (("joint", ours), ("Cox", _cox_risk(train, values)))
    }


def main():
    death, gaussian = Event("end", "status"), declare(PAQUID_ENDS, family="gaussian")
    tasks = {
        "PAQUID, Gaussian, 2 sources": (LogisticModel(gaussian, 2), paquid()),
        "PAQUID, scores, male + CEP": (
            LogisticModel(declare(PAQUID_ENDS), covariates="male + CEP"),
            paquid(),
        ),
        "PAQUID, with age at entry": (
            LogisticModel(declare(PAQUID_ENDS), covariates="male + CEP + age_init"),
            paquid(),
        ),
        "pbcseq, 2 sources": (LogisticModel(declare(PBC_ENDS), 2), pbcseq()),
        "pbcseq, event": (LogisticModel(declare(PBC_ENDS), event=death), pbcseq()),
        "pbcseq, event, age at entry": (
            LogisticModel(declare(PBC_ENDS), covariates="age", event=death),
            pbcseq(),
        ),
    }
    for name, (model, visits) in tasks.items():
        runs = [task(model, visits, seed) for seed in range(3)]
        scores = pd.DataFrame([scores for _, scores in runs]).astype(float)
        print(
            name,
            scores.mean().round(4).to_dict(),
            "errors",
            scores["error"].round(5).tolist(),
            flush=True,
        )
        if model.event:
            print("  concordance", concordance(runs[0][0], visits), flush=True)
