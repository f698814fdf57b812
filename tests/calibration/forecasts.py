"""Forecasts of held-out subjects in two real cohorts."""

import numpy as np
from scipy import stats

from pmprog.studies.scoring import forecast_scores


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
        "coverage 90%": cells["coverage"].mean(),
        "coverage 50%": pit.between(0.25, 0.75).mean(),
        "PIT distance": stats.kstest(pit, "uniform").statistic,
    }
