"""The spreads of a cohort's levels and times, which scale the priors of the `EXTRAS`."""

from typing import Any

import numpy as np
import pandas as pd

from pmprog.data.cohort import Cohort
from pmprog.data.disclosure import FEWEST, subjects_behind
from pmprog.model import curves
from pmprog.model.families import on_curve_scale, rough_logits
from pmprog.model.spec import Spec
from pmprog.model.timing import few_entries_differ

_LONGEST = 50  # the stages' spread, in spreads of the visit times
_WITH_THREE_VISITS = 0.5  # of the subjects
_ALIKE = 0.5  # a correlation


def _jitter(subject: np.ndarray, y: np.ndarray) -> float:
    """The noise that would explain how much successive values differ, apart from their trend."""
    known = ~np.isnan(y)
    follows = np.diff(subject[known]) == 0
    steps, whole = np.diff(y[known])[follows], y[known].std()
    if len(np.unique(subject[known][1:][follows])) < FEWEST:
        return whole / 2
    return max(0.9 * np.abs(steps - steps.mean()).mean(), whole / 100)


def learn_scales(spec: Spec, cohort: Cohort, initial: dict[str, Any]) -> dict[str, Any]:
    """`initial` holds the default initial values."""
    values, spread = on_curve_scale(spec.outcomes, cohort.y), spec.timing.spread
    logit_sd = np.maximum(np.nanstd(rough_logits(spec.outcomes, values), 0), 1e-3)
    metric = np.where(spec.linear, 1, curves.metric(np.exp(initial["log_g_mean"])))
    slope = metric * np.exp(initial["log_v0_mean"])
    followed = (spans := cohort.last_time - cohort.first_time)[spans > 0]
    return {
        "value_mean": np.nanmean(values, 0),
        "value_sd": np.nanstd(values, 0),
        "logit_sd": logit_sd,
        "jitter": np.array([_jitter(cohort.subject, y) for y in values.T]),
        "follow_up": followed.mean() if len(followed) else np.float64(spread),
        "entry_sd": np.float64(0 if few_entries_differ(cohort) else cohort.first_time.std()),
        # How long the typical course takes to cover the spread of the levels.
        "stage_spread": np.clip(logit_sd @ slope / (slope @ slope), spread / 2, _LONGEST * spread),
    }


def values_at_events(spec: Spec, cohort: Cohort) -> np.ndarray:
    """(cause, feature): the mean of the last values before each cause, held off a curve's ends.

    Where those are too few or all alike, it is the mean over all visits.
    """
    assert spec.causes and cohort.events
    before = cohort.time <= cohort.events.end[cohort.subject]
    last = pd.DataFrame(cohort.y[before]).groupby(cohort.subject[before]).last()
    found = np.tile(np.nanmean(cohort.y, 0), (len(spec.causes.codes), 1))
    for c, k in np.ndindex(found.shape):
        values = last[k][cohort.events.cause == c].dropna().to_numpy()
        if subjects_behind(values) >= FEWEST and np.ptp(values):
            found[c, k] = values.mean()
    return np.where(spec.linear, found, found.clip(0.02, 0.98))


def first_visit_shows(cohort: Cohort) -> bool:
    """Whether an effect of the first visit can be told from a slope, which takes three visits, and
    from that of any column that the model reads, such as one for practice."""
    first = cohort.time == cohort.first_time[cohort.subject]
    if np.mean(np.bincount(cohort.subject) > 2) < _WITH_THREE_VISITS:
        return False
    columns = (np.nan_to_num(x) for x in cohort.columns.values())
    return not any(np.ptp(x) and abs(np.corrcoef(x, first)[0, 1]) > _ALIKE for x in columns)
