"""What a trial's arms show without the model: their means, and an ordinary ANCOVA."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from pmprog.arguments import fraction, positive
from pmprog.data.cohort import Cohort
from pmprog.errors import InputError
from pmprog.model.dosing import RECORDED
from pmprog.model.spec import Spec

_WINDOW = 0.25
"""How far a visit may lie from the horizon, as a share of it. Half the usual gap is a limit too."""
_MOST_TIMES = 12


class ObservedArms(NamedTuple):
    """The result of `fit.observed_arms`, in each feature's own units."""

    means: pd.DataFrame
    """By feature, arm and time since entry: the `n` subjects, their `mean` and its `se`."""
    ancova: pd.DataFrame
    """By feature and treated arm: its `difference` from the control at the horizon, given the
    baseline, with `lower`, `upper`, `p_value`, and the `n` subjects who had both values."""


def _planned_times(elapsed: np.ndarray, gap: float) -> np.ndarray:
    """Visits that keep to no common times are put at the nearest multiple of the usual gap."""
    if len(np.unique(elapsed)) <= _MOST_TIMES:
        return elapsed
    gap = float(f"{max(gap, elapsed.max() / _MOST_TIMES):.2g}")
    return (gap * np.maximum(np.round(elapsed / gap), elapsed > 0)).round(9)


def _ancova(cells: pd.DataFrame, arms: list[str], reach: float, prob: float) -> pd.DataFrame:
    """For one feature. An arm's row is empty if too few subjects have both values."""
    from scipy.special import stdtr, stdtrit

    last = (
        cells[cells["miss"] <= reach].sort_values("miss", kind="stable").groupby("subject").first()
    )
    both = last.join(
        cells[cells["elapsed"] == 0].groupby("subject")["value"].mean().rename("first")
    )
    both = both.dropna()
    treated = [arm for arm in arms[1:] if (both["arm"] == arm).any()]
    x = np.column_stack(
        [*(both["arm"] == arm for arm in treated), both["first"], np.ones(len(both))]
    )
    table = pd.DataFrame(np.nan, pd.Index(arms[1:]), ["difference", "lower", "upper", "p_value"])
    if (dof := len(x) - x.shape[1]) > 0 and np.linalg.matrix_rank(x) == x.shape[1]:
        effect, squares, *_ = np.linalg.lstsq(x, both["value"].to_numpy())
        effect, error = effect[:-2], np.sqrt(squares / dof * np.diag(np.linalg.inv(x.T @ x)))[:-2]
        half, p = stdtrit(dof, (1 + prob) / 2) * error, 2 * stdtr(dof, -np.abs(effect / error))
        table.loc[treated] = np.column_stack([effect, effect - half, effect + half, p])
    return table.assign(n=len(both))


def observed_arms(spec: Spec, cohort: Cohort | None, horizon: float, prob: float) -> ObservedArms:
    """For the model's first randomised treatment."""
    horizon, prob = positive("horizon", horizon), fraction("prob", prob)
    randomised = [i for i, regimen in enumerate(spec.regimens) if regimen.treatment.randomised]
    if not randomised or not cohort:
        raise InputError(
            "The observed arms need a fit with Treatment(..., randomised=True) and its cohort."
        )
    regimen, values = spec.regimens[randomised[0]], cohort.columns[RECORDED.format(randomised[0])]
    arm = pd.Categorical.from_codes(pd.Index(regimen.arms).get_indexer(values), regimen.arm_names)
    elapsed = (cohort.time - cohort.first_time[cohort.subject]).round(9)
    time = _planned_times(elapsed, spec.timing.gap)
    visits = pd.DataFrame({"subject": cohort.subject, "arm": arm, "elapsed": elapsed, "time": time})
    visits["miss"], reach = np.abs(elapsed - horizon), min(_WINDOW * horizon, spec.timing.gap / 2)
    means, tests = {}, {}
    for outcome, y in zip(spec.outcomes, cohort.y.T, strict=True):
        cells = visits.assign(value=outcome.to_user(y)).dropna()
        each = cells.groupby(["arm", "time", "subject"])["value"].mean().groupby(["arm", "time"])
        means[outcome.name] = each.agg(n="size", mean="mean", se="sem")
        tests[outcome.name] = _ancova(cells, regimen.arm_names, reach, prob).rename_axis("arm")
    return ObservedArms(*(pd.concat(tables, names=["feature"]) for tables in (means, tests)))
