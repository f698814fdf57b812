"""What the trial's analysis would estimate, and how precisely, from a large simulated sample.

When people leave for good, the repeated-measures model is a chain of regressions: each visit on
arm, baseline and the earlier visits, among those still there. ANCOVA is the chain of one link.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from pmprog.studies.trial.candidates import Course
from pmprog.studies.trial.protocol import Protocol


class Sums(NamedTuple):
    """Totals over those alive at each visit. Groups of candidates add along leading axes."""

    size: np.ndarray
    products: np.ndarray
    """(arm, visit, column, column), for the columns 1, baseline and each visit's change."""
    benefit: np.ndarray
    """(visit, visit of the benefit)."""


class Contrast(NamedTuple):
    """The difference between the arms at the last visit. Errors are for a trial of one subject."""

    effect: np.ndarray
    error: np.ndarray
    reported_error: np.ndarray
    """What the analysis takes `error` to be, since it pools the arms' variances."""
    completing: np.ndarray
    placebo_mean: np.ndarray
    placebo_sd: np.ndarray


def group_sums(course: Course, group: np.ndarray, n_groups: int) -> Sums:
    baseline = course.values[..., :1]
    changes = course.values[..., 1:] - baseline
    columns = np.dstack([np.ones_like(baseline), baseline - baseline.mean(), changes])
    parts = []
    for rows in (np.flatnonzero(group == g) for g in range(n_groups)):
        z, alive = columns[:, None, rows], 1.0 * course.alive[rows].T
        parts.append((len(rows), (z.mT * alive[:, None]) @ z, alive @ course.benefit[rows]))
    return Sums(*map(np.array, zip(*parts, strict=True)))


def contrast(sums: Sums, protocol: Protocol) -> Contrast:
    alive = np.maximum(sums.products[..., 0, :, 0, 0], 1e-9)
    moments = sums.products / alive[..., None, :, None, None]
    mean = moments[..., 0, 1:]
    within = moments[..., 1:, 1:] - mean[..., None] * mean[..., None, :]
    pooled = np.einsum("a,...ajkl->...jkl", protocol.arms, within)

    # Row j of `residual` turns the baseline and the visits into the residual of regression j.
    n = alive.shape[-1]
    residual = np.broadcast_to(np.eye(n + 1)[1:], (*alive.shape, n + 1)).copy()
    ridge = 1e-9 * np.abs(pooled).max() * np.eye(n + 1) + 1e-100 * np.eye(n + 1)
    for j in range(n):
        before = (pooled[..., j, :, :] + ridge)[..., : j + 1, : j + 2]
        residual[..., j, : j + 1] = -np.linalg.solve(before[..., :-1], before[..., -1:])[..., 0]
    carried = np.linalg.inv(residual[..., 1:])[..., -1, :]  # how far each residual moves the last
    terms = carried[..., None] * residual

    staying = (1 - protocol.dropout) ** (protocol.analysed / protocol.duration)
    present = staying * alive / np.maximum(sums.size, 1)[..., None]
    # Each pair of residuals is seen together in those who reach the later visit.
    pairs = np.einsum("...ik,...ajkl,...jl->...aij", terms, within, terms)
    variance = (pairs * (2 * np.tri(n).T - np.eye(n)) / present[..., None, :, None]).sum((-2, -1))
    variance = variance.clip(0)
    return Contrast(
        effect=(terms[..., 1:] * sums.benefit / alive[..., None]).sum((-2, -1)),
        error=np.sqrt(variance @ (1 / protocol.arms)),
        reported_error=np.sqrt(variance @ protocol.arms / protocol.arms.prod()),
        completing=present[..., -1],
        placebo_mean=mean[..., 0, -1, -1],
        placebo_sd=np.sqrt(within[..., 0, -1, -1, -1].clip(0)),
    )


def _small_sample(found: Contrast, alpha: float) -> np.ndarray:
    """The subjects that pay for a t test in place of a z test, and for the baseline's slope."""
    return (ndtri(alpha / 2) ** 2 / 2 + 1) / found.completing


def sample_size(found: Contrast, power: float, alpha: float) -> np.ndarray:
    """The total to randomise, not yet rounded."""
    needed = ndtri(power) * found.error - ndtri(alpha / 2) * found.reported_error
    return (needed / found.effect) ** 2 + _small_sample(found, alpha)


def power_at(found: Contrast, n: np.ndarray | int, alpha: float) -> np.ndarray:
    """The inverse of `sample_size`: the chance of a significant result in the right direction."""
    signal = np.abs(found.effect) * np.sqrt(np.maximum(n - _small_sample(found, alpha), 0))
    return ndtr((signal + ndtri(alpha / 2) * found.reported_error) / found.error)
