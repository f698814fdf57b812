"""Forecasts of later visits, scored cell by cell beside the baselines, and then summed up."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from pmprog.data.cohort import Cohort
from pmprog.data.disclosure import FEWEST
from pmprog.results.fit import Results
from pmprog.studies.scoring import Split, cell_scores, forecast_scores
from pmprog.studies.validate.baselines import MixedModel, last_values

SCORES = ["error", "crps", "coverage", "last_value_error", "mixed_model_error", "mixed_model_crps"]
_FOLDS = 5


class Baselines:
    """The mixed model learns from the fit's own cohort. Where the fit has none, each fifth of the
    new subjects is forecast by a mixed model of the others."""

    def __init__(self, fit: Results, cohort: Cohort) -> None:
        self.spec, self.cohort = fit.spec, cohort
        self.fold = cohort.subject % (1 if fit.cohort else _FOLDS)
        teachers = (
            [fit.cohort]
            if fit.cohort
            else [cohort.at_visits(np.flatnonzero(self.fold != fold)) for fold in range(_FOLDS)]
        )
        self.models = [
            {
                fold: MixedModel.fitted(teacher.subject, self._time(teacher), teacher.y[:, k])
                for fold, teacher in enumerate(teachers)
                if np.count_nonzero(teacher.counts[:, k]) >= FEWEST
            }
            for k in range(len(fit.spec.outcomes))
        ]

    def _time(self, cohort: Cohort) -> np.ndarray:
        return (cohort.time - self.spec.timing.centre) / self.spec.timing.spread

    def scores(self, k: int, is_seen: np.ndarray, rows: np.ndarray) -> dict[str, np.ndarray]:
        """In the user's units, for the cells of feature `k` at these visits."""
        cohort, outcome = self.cohort, self.spec.outcomes[k]
        seen, y = np.where(is_seen, cohort.y[:, k], np.nan), outcome.to_user(cohort.y[rows, k])
        error, crps = np.full((2, len(rows)), np.nan)
        for fold, model in self.models[k].items():
            own = self.fold[rows] == fold
            draws = model.forecast(cohort.subject, self._time(cohort), seen, rows[own])
            draws = outcome.to_user(draws).clip(*outcome.valid).clip(*outcome.limits)
            found = cell_scores(draws, y[own], 0.9)
            error[own], crps[own] = found["error"], found["crps"]
        last = outcome.to_user(last_values(cohort.subject, seen)[rows])
        return {
            "last_value_error": np.abs(last - y),
            "mixed_model_error": error,
            "mixed_model_crps": crps,
        }


def scored_cells(
    fit: Results,
    table: pd.DataFrame,
    baselines: Baselines,
    split: Split,
    now: np.ndarray,
    prob: float,
    rng: np.random.Generator,
) -> pd.DataFrame:
    """One row for each value forecast. `now` is the time that each subject's forecast is made."""
    cells, cohort = forecast_scores(fit, table, rng, prob, split=split), baselines.cohort
    visit = cells.pop("visit").to_numpy(int)
    cells["horizon"] = cohort.time[visit] - now[cohort.subject[visit]]
    cells = cells.reindex(columns=["ID", "TIME", "feature", "horizon", *SCORES])
    for k, name in enumerate(fit.spec.names):
        if (own := (cells["feature"] == name).to_numpy()).any():
            for score, values in baselines.scores(k, split.seen, visit[own]).items():
                cells.loc[own, score] = values
    return cells


def summary(cells: pd.DataFrame, features: Sequence[str], *more: str) -> pd.DataFrame:
    """Mean scores by feature and by any `more` columns, with how many stand behind them."""
    groups = cells.astype(dict.fromkeys(SCORES, float)).groupby(["feature", *more])
    table = groups[SCORES].mean().assign(cells=groups.size(), subjects=groups["ID"].nunique())
    places = table.index.get_level_values("feature").map(list(features).index)
    return table.iloc[np.argsort(places, kind="stable")]
