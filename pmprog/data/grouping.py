"""Rows grouped by subject. The rows of a subject are adjacent and in order of time."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from pmprog.errors import InputError


def per_subject(visits: pd.DataFrame, values: pd.Series, role: str, advice: str = "") -> pd.Series:
    """The one value that each subject has in a column, on whichever of their rows it is given."""
    groups = values.groupby(visits["ID"].to_numpy(), sort=False)
    first = groups.first()
    if len(changing := first.index[groups.nunique() > 1]):
        shown = ", ".join(map(str, groups.get_group(changing[0]).dropna().unique()[:3]))
        raise InputError(
            f"{role} {values.name!r} changes within subject {changing[0]!r} ({shown}). It must "
            f"have one value for each subject.{advice}"
        )
    return first


def pooled_slope(time: np.ndarray, y: np.ndarray) -> tuple[float, float]:
    """The least-squares slope through all measured cells, and its standard error."""
    t, y = time[~np.isnan(y)], y[~np.isnan(y)]
    if np.ptp(t) == 0:
        return 0.0, np.inf
    t, y = t - t.mean(), y - y.mean()
    slope = t @ y / (t @ t)
    return slope, np.sqrt(np.sum((y - slope * t) ** 2) / max(len(y) - 2, 1) / (t @ t))


class Trends(NamedTuple):
    """Each subject's straight line through one feature; NaN where too little is measured."""

    mean: np.ndarray
    slope: np.ndarray
    leverage: np.ndarray
    """The sum of squares of the measured times about their mean."""


def trends(subject: np.ndarray, time: np.ndarray, y: np.ndarray) -> Trends:
    size, known = subject.max() + 1, ~np.isnan(y)
    subject, time, y = subject[known], time[known], y[known]

    def total(values: np.ndarray | None) -> np.ndarray:
        return np.bincount(subject, values, size)

    with np.errstate(invalid="ignore", divide="ignore"):
        mean = total(y) / total(None)
        t = time - (total(time) / total(None))[subject]
        return Trends(mean, total(t * (y - mean[subject])) / total(t * t), total(t * t))
