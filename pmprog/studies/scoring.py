"""How well a fit forecasts subjects that it has not seen."""

import numpy as np
import pandas as pd

from pmprog.data.names import find_column, has_column
from pmprog.data.visits import read_like
from pmprog.fit import Fit

_GROUP = 250  # subjects whose forecast draws are held at a time


def cell_scores(draws: np.ndarray, y: np.ndarray, prob: float) -> dict[str, np.ndarray]:
    """Scores of (draw, cell) forecasts against the values `y`.

    `below` and `ties` are the forecast's probabilities of less than `y` and of `y` itself, so
    `below + ties * uniform` is the randomised probability integral transform. `coverage` is the
    chance that it falls in the central `prob`, which is fair to whole-number scores too.
    """
    ordered, n = np.sort(draws, axis=0), len(draws)
    ties = np.isclose(draws, y, rtol=1e-9, atol=0)
    below, ties = ((draws < y) & ~ties).mean(0), ties.mean(0)
    low, high = (
        np.clip(((1 + side * prob) / 2 - below) / (ties + 1e-12), 0, 1) for side in (-1, 1)
    )
    spread = (2 * np.arange(1, n + 1) - n - 1) @ ordered / (n * (n - 1))
    error, crps = np.abs(ordered[n // 2] - y), np.abs(draws - y).mean(0) - spread
    return {"error": error, "crps": crps, "coverage": high - low, "below": below, "ties": ties}


def later_half(visits: pd.DataFrame) -> np.ndarray:
    """The rows after each subject's first half of visits, rounded up."""
    by_subject = visits.groupby("ID", sort=False)["TIME"]
    return (by_subject.cumcount() >= by_subject.transform("size") / 2).to_numpy()


def forecast_scores(
    fit: Fit, visits: pd.DataFrame, rng: np.random.Generator, prob: float = 0.9, draws: int = 1000
) -> pd.DataFrame:
    """Personalize on each subject's first half of visits, rounded up, and forecast the rest.

    Event columns are hidden. There is one row for each measured cell that was forecast, with
    `ID`, `TIME`, `feature` and the `cell_scores` in the user's units.
    """
    spec, parts = fit.spec, []
    visits = read_like(visits, spec.reading)
    subject, later = pd.factorize(visits["ID"])[0], later_half(visits)
    values, hidden = spec.cohort(visits).y, spec.causes.event.columns if spec.causes else []
    seen = visits.drop(
        columns=[find_column(visits, name) for name in hidden if has_column(visits, name)]
    )
    for group in np.unique(subject[later] // _GROUP):
        chosen = subject // _GROUP == group
        people = fit.personalize(seen[chosen & ~later], seed=int(rng.integers(2**32)), draws=draws)
        times = visits.loc[chosen & later, ["ID", "TIME"]]
        forecasts = people.forecast_draws(times, seed=int(rng.integers(2**32))).to_numpy()
        for k, outcome in enumerate(spec.outcomes):
            y = outcome.to_user(values[chosen & later, k]).round(10)
            scores = cell_scores(forecasts[:, ~np.isnan(y), k], y[~np.isnan(y)], prob)
            parts.append(times[~np.isnan(y)].assign(feature=outcome.name, **scores))
    columns = ["ID", "TIME", "feature", "error", "crps", "coverage", "below", "ties"]
    return pd.concat(parts, ignore_index=True) if parts else pd.DataFrame(columns=columns)
