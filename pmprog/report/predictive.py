"""Posterior predictive checks by disease stage."""

from typing import Any

import numpy as np

from pmprog.report import axes, samples
from pmprog.report.axes import BLACK, BLUE, Names, Panels
from pmprog.report.course import disease_label
from pmprog.results.fit import Results
from pmprog.results.tables import interval

_STAGES = 8
_LEAST_CELLS = 15  # in a stage
_MOST_CELLS = 2000


def _statistics(values: np.ndarray, stages: list[np.ndarray]) -> np.ndarray:
    """(row, statistic, stage) from (row, cell): the mean, and the 10th and 90th percentiles."""
    parts = [values[:, cells] for cells in stages]
    return np.dstack([np.c_[v.mean(1), np.quantile(v, [0.1, 0.9], axis=1).T] for v in parts])


def predictive(
    fit: Results, features: Names = None, *, prob: float = 0.9, ax: Panels = None
) -> Any:
    """The mean and the 10th and 90th percentiles of each feature, stage by stage.

    Points are the data. Bands hold the same statistics when the model measures the same visits
    again. The stages are equally large groups of values, in order of disease time.
    """
    chosen = axes.chosen_features(fit.spec, features)
    shown, rng = samples.sample(fit.subjects, samples.MOST_POINTS), np.random.default_rng(0)
    cohort, population, time = shown.cohort, shown.population, samples.disease_time(shown)
    order, panels = np.argsort(time), axes.panels(ax, len(chosen))
    for k, panel in zip(chosen, panels, strict=True):
        outcome, rows = fit.spec.outcomes[k], order[~np.isnan(cohort.y[order, k])]
        axes.label_feature(panel, outcome, disease_label(fit))
        if not len(rows := rows[:: 1 + len(rows) // _MOST_CELLS]):
            continue
        count = np.clip(len(rows) // _LEAST_CELLS, 2, _STAGES)
        stages = np.array_split(np.arange(len(rows)), min(count, len(rows)))
        x = [time[rows[stage]].mean() for stage in stages]
        again = population.predict_visits(k, shown.traits, cohort.at_visits(rows)).measure(rng)
        expected = _statistics(again, stages)
        seen = _statistics(outcome.to_user(cohort.y[None, rows, k]), stages)[0]
        for j, (name, marker) in enumerate((("mean", "o"), ("10%, 90%", "x"), (None, "x"))):
            found, alpha = interval(expected[:, j], prob), 0.2 if j else 0.5
            axes.band(panel, x, found, BLUE, None if j else "Model", alpha)
            panel.plot(x, seen[j], marker, color=BLACK, ms=3.5, label=name and f"Data: {name}")
    if panels[0].lines:
        axes.legend(panels[0], fit.spec.outcomes[chosen[0]].span > 0)
    return axes.unpack(panels)
