"""What each check of a feature compares. Results are on the model's scale."""

from collections.abc import Mapping

import numpy as np

from pmprog.checking.comparison import Comparison, compared
from pmprog.checking.replicates import Replicates, thirds

THIRDS = ("mildest", "middle", "most severe")
_LEAST = 0.1  # of the spread of the changes, or of the noise
_LEAST_CORRELATION = 0.05
_LEAST_SHARE = 0.02
_BEYOND_NOISE = 1.5  # standard deviations


def _spread(r: Replicates) -> float:
    """Of the replicates' changes, for each unit of time."""
    followed = r.follow_up > 0
    return r.changes[1][:, followed].std() / r.follow_up[followed].mean() if followed.any() else 0


def mean_change(r: Replicates) -> list[Comparison]:
    return compared(r.changes, r.follow_up, _LEAST * _spread(r))


def change_by_stage(r: Replicates) -> list[Comparison]:
    """A subject's stage is the mean of their curve. Their first value would bring in regression to
    the mean."""
    stage, least = thirds(r.totals(r.curve) / r.counts), _LEAST * _spread(r)
    return [
        found
        for j, name in enumerate(THIRDS)
        for found in compared(r.changes * (stage == j), r.follow_up * (stage == j), least, name)
    ]


def spread_of_change(r: Replicates) -> list[Comparison]:
    """The mean distance of a subject's change from the cohort's."""
    rate = r.changes.sum(-1, keepdims=True) / (r.follow_up.sum() or 1.0)
    return compared(np.abs(r.changes - rate * r.follow_up), r.follow_up, _LEAST * _spread(r))


def improving(r: Replicates) -> list[Comparison]:
    """The share of subjects who get better by more than noise would usually explain."""
    followed = r.follow_up > 0
    better = (r.changes < -_BEYOND_NOISE * r.change_noise) & followed
    return compared(better, followed, _LEAST_SHARE)


def serial_correlation(r: Replicates) -> list[Comparison]:
    """The mean product of successive residuals, which is about their correlation."""
    products = r.residuals * np.roll(r.residuals, 1, -1) * ~r.is_first
    return compared(r.totals(products), r.counts - 1, _LEAST_CORRELATION)


def _by_severity(r: Replicates, cells: np.ndarray) -> list[Comparison]:
    groups = {name: r.severity == j for j, name in enumerate(THIRDS)}
    return [
        found
        for name, chosen in groups.items()
        for found in compared(r.totals(cells * chosen), r.totals(chosen), _LEAST, name)
    ]


def level_by_severity(r: Replicates) -> list[Comparison]:
    return _by_severity(r, r.residuals)


def noise_by_severity(r: Replicates) -> list[Comparison]:
    return _by_severity(r, np.abs(r.residuals))


def first_visit(r: Replicates) -> list[Comparison]:
    """How much worse the first residual is than the mean of the subject's later ones."""
    weights = r.centred(1.0 * r.is_first)
    return compared(r.totals(r.residuals * weights), r.totals(weights**2), _LEAST)


def unused_columns(r: Replicates, columns: Mapping[str, np.ndarray]) -> list[Comparison]:
    """The correlation of the residuals with each column: within subjects, if it changes there."""
    found = []
    for name, column in columns.items():
        if not (known := ~np.isnan(x := column[r.visits])).any():
            continue
        x = x / (np.abs(x[known]).max() or 1)
        x = np.where(known, x - x[known].mean(), 0)
        means = r.totals(x) / np.maximum(r.totals(known), 1)
        within = (x - np.repeat(means, r.counts)) * known
        x = within if within.std() > 1e-6 * x.std() else x
        if x.std() > 1e-12:
            x = x / np.sqrt(np.mean(x[known] ** 2))
            found += compared(r.totals(r.residuals * x), r.totals(x**2), _LEAST, name)
    return found
