"""What the trial's analysis would estimate, and how precisely, from a large simulated sample.

When people leave for good, the repeated-measures model is a chain of regressions: each visit on
arm, baseline and the earlier visits, among those still there. ANCOVA is the chain of one link.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from pmprog.studies.trial.candidates import Course
from pmprog.studies.trial.protocol import Protocol


class Sums(NamedTuple):
    """Totals over those alive at each visit. Groups of candidates add along leading axes."""

    size: np.ndarray
    products: np.ndarray
    """(arm, visit, column, column), for 1, any score, the baseline and each visit's change."""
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


def group_sums(
    courses: Sequence[Course], group: np.ndarray, n_groups: int, score: np.ndarray | None = None
) -> Sums:
    """With several outcomes, each visit has a column for each. A prognostic `score` comes first."""
    values = np.stack([course.values for course in courses], -1)
    baseline, (n_arms, n) = values[:, :, 0], values.shape[:2]
    changes = (values[:, :, 1:] - baseline[:, :, None]).reshape(n_arms, n, -1)
    scores = [] if score is None else [np.tile(score - score.mean(), (n_arms, 1))]
    columns = np.dstack([np.ones((n_arms, n)), *scores, baseline - baseline.mean((0, 1)), changes])
    benefit = np.stack([course.benefit for course in courses], -1).reshape(n, -1)
    parts = []
    for rows in (np.flatnonzero(group == g) for g in range(n_groups)):
        z, alive = columns[:, None, rows], 1.0 * courses[0].alive[rows].T
        parts.append((len(rows), (z.mT * alive[:, None]) @ z, alive @ benefit[rows]))
    return Sums(*map(np.array, zip(*parts, strict=True)))


def _moments(sums: Sums, protocol: Protocol) -> tuple[np.ndarray, ...]:
    """By visit: how many are alive, the share who are present, each arm's means and covariances,
    and the covariances pooled."""
    alive = np.maximum(sums.products[..., 0, :, 0, 0], 1e-9)
    moments = sums.products / alive[..., None, :, None, None]
    mean = moments[..., 0, 1:]
    within = moments[..., 1:, 1:] - mean[..., None] * mean[..., None, :]
    pooled = np.einsum("a,...ajkl->...jkl", protocol.arms, within)
    staying = (1 - protocol.dropout) ** (protocol.analysed / protocol.duration)
    return alive, staying * alive / np.maximum(sums.size, 1)[..., None], mean, within, pooled


def contrast(sums: Sums, protocol: Protocol) -> Contrast:
    alive, present, mean, within, pooled = _moments(sums, protocol)

    # Row j of `residual` turns the baseline and the visits into the residual of regression j.
    n, width = alive.shape[-1], pooled.shape[-1]
    first = width - n  # the column of the first visit
    residual = np.broadcast_to(np.eye(width)[first:], (*alive.shape, width)).copy()
    ridge = 1e-9 * np.abs(pooled).max() * np.eye(width) + 1e-100 * np.eye(width)
    for j in range(n):
        before = (pooled[..., j, :, :] + ridge)[..., : first + j, : first + j + 1]
        residual[..., j, : first + j] = -np.linalg.solve(before[..., :-1], before[..., -1:])[..., 0]
    carried = np.linalg.inv(residual[..., first:])[
        ..., -1, :
    ]  # how far each residual moves the last
    terms = carried[..., None] * residual

    # Each pair of residuals is seen together in those who reach the later visit.
    pairs = np.einsum("...ik,...ajkl,...jl->...aij", terms, within, terms)
    variance = (pairs * (2 * np.tri(n).T - np.eye(n)) / present[..., None, :, None]).sum((-2, -1))
    variance = variance.clip(0)
    return Contrast(
        effect=(terms[..., first:] * sums.benefit / alive[..., None]).sum((-2, -1)),
        error=np.sqrt(variance @ (1 / protocol.arms)),
        reported_error=np.sqrt(variance @ protocol.arms / protocol.arms.prod()),
        completing=present[..., -1],
        placebo_mean=mean[..., 0, -1, -1],
        placebo_sd=np.sqrt(within[..., 0, -1, -1, -1].clip(0)),
    )


def pooled_contrast(found: Contrast, sums: Sums, protocol: Protocol) -> Contrast:
    """`found`, with the errors that give it the power of one test on every feature and visit.

    That is the best linear test of a slowing, which stands in for the progression model's. Each
    visit adds what its values say given the earlier ones, among those still present.
    """
    alive, present, _, _, pooled = _moments(sums, protocol)
    n_features, information = pooled.shape[-1] // (alive.shape[-1] + 1), np.zeros(())
    for j in range(alive.shape[-1]):
        width = (j + 2) * n_features
        benefit = np.zeros((*alive.shape[:-1], width))
        benefit[..., n_features:] = sums.benefit[..., j, : width - n_features] / alive[..., j, None]
        covariance = pooled[..., j, :width, :width]
        scale = np.sqrt(np.diagonal(covariance, 0, -2, -1).clip(1e-100))
        correlation = covariance / scale[..., None] / scale[..., None, :] + 1e-6 * np.eye(width)
        scores = np.linalg.solve(np.linalg.cholesky(correlation), (benefit / scale)[..., None])
        unbiased = np.maximum(1 - (width + 2) / alive[..., j], 1e-6)  # of an inverse covariance
        gain = np.square(scores[..., -n_features:, 0]).sum(-1)
        information = information + unbiased * present[..., j] * gain
    error = np.abs(found.effect) / np.sqrt(np.maximum(information, 1e-100) * protocol.arms.prod())
    return found._replace(error=error, reported_error=error)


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
