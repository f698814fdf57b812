"""How well a fit forecasts subjects that it has not seen."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from pmprog.data.columns import numeric_column
from pmprog.data.names import find_column, has_column
from pmprog.data.visits import read_like
from pmprog.model.spec import Spec
from pmprog.results.fit import Results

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


class Split(NamedTuple):
    """Which rows of a table the model sees, and which it forecasts."""

    seen: np.ndarray
    later: np.ndarray


def halves(visits: pd.DataFrame) -> Split:
    later = later_half(visits)
    return Split(~later, later)


def _wanted(visits: pd.DataFrame, spec: Spec) -> pd.DataFrame:
    """The times to forecast at, with what the terms read there. An empty cell of such a column is
    at a visit where its term changes nothing that was measured, so any value will do."""
    columns = {
        name: np.nan_to_num(numeric_column(visits, name), nan=summary.reference)
        for name, summary in spec.columns.items()
    }
    for name in (name for name in spec.changing_columns if name not in columns):
        column = visits[find_column(visits, name)].groupby(visits["ID"]).bfill()
        columns[name] = column.ffill().bfill()  # an empty dose is the subject's next
    return visits[["ID", "TIME"]].assign(**columns)


def forecast_scores(
    fit: Results,
    visits: pd.DataFrame,
    rng: np.random.Generator,
    prob: float = 0.9,
    draws: int = 1000,
    split: Split | None = None,
) -> pd.DataFrame:
    """Personalize on some visits of each subject, and forecast others.

    By default the first half, rounded up, forecasts the rest. Event columns are hidden. There is
    one row for each measured cell that was forecast, with `ID`, `TIME`, `feature`, the position
    of its `visit`, and the `cell_scores` in the user's units.
    """
    spec, parts = fit.spec, []
    visits = read_like(visits, spec.reading, [*spec.names, *spec.other_columns])
    subject, (seen, later) = pd.factorize(visits["ID"])[0], split or halves(visits)
    values, hidden = spec.cohort(visits).y, spec.causes.event.columns if spec.causes else []
    wanted, followed = _wanted(visits, spec), np.isin(subject, subject[later])
    visits = visits.drop(
        columns=[find_column(visits, name) for name in hidden if has_column(visits, name)]
    )
    for group in np.unique(subject[later] // _GROUP):
        chosen = followed & (subject // _GROUP == group)
        people = fit.personalize(visits[chosen & seen], seed=int(rng.integers(2**32)), draws=draws)
        rows = np.flatnonzero(chosen & later)
        forecasts = people.forecast_draws(wanted.iloc[rows], seed=int(rng.integers(2**32))).values
        for k, outcome in enumerate(spec.outcomes):
            y = outcome.to_user(values[rows, k]).round(10)
            known = ~np.isnan(y)
            cells = visits[["ID", "TIME"]].iloc[rows[known]]
            scores = cell_scores(forecasts[:, known, k], y[known], prob)
            parts.append(cells.assign(feature=outcome.name, visit=rows[known], **scores))
    columns = ["ID", "TIME", "feature", "visit", "error", "crps", "coverage", "below", "ties"]
    return pd.concat(parts, ignore_index=True) if parts else pd.DataFrame(columns=columns)
