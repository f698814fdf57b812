"""What a subject's hazards say about their future."""

from itertools import pairwise

import numpy as np

from pmprog.data.events import Causes, Exposure
from pmprog.model.hazard import AnyHazard

_SLICES = 12


def survivors(risk: AnyHazard, events: Exposure, causes: Causes, time: np.ndarray) -> np.ndarray:
    """(draw, row): draws resampled by the chance of avoiding the terminal causes until `time`."""
    lost = risk.cumulative(events.end, np.maximum(time, events.end)) @ np.array(causes.terminal)
    cumulative = np.exp(lost.min(0) - lost).cumsum(0)
    n, rows = cumulative.shape
    copies = np.diff(np.floor(n * cumulative / cumulative[-1] + 0.5), axis=0, prepend=0)
    return np.repeat(np.tile(np.arange(n), rows), copies.T.ravel().astype(int)).reshape(rows, n).T


def incidence(risk: AnyHazard, events: Exposure, causes: Causes, time: np.ndarray) -> np.ndarray:
    """(draw, row, cause): the chance that the first event has come by `time`, with that cause.

    Their sum is exact. It is shared between the causes slice by slice of time.
    """
    known, time = events.at_risk(causes), np.maximum(time, events.entry)
    cut = np.minimum(events.end, time)
    edges = np.linspace(0, 1, 1 + (_SLICES if len(causes.codes) > 1 else 1))[:, None]
    # Up to `cut` only the causes that are not known to have been avoided are a risk.
    parts = [(cut + edges * (time - cut), np.ones_like(known))]
    if not known.all():
        parts.insert(0, (events.entry + edges * (cut - events.entry), ~known))
    result, free = np.zeros_like(risk.level), 1.0
    for grid, open_causes in parts:
        for start, end in pairwise(grid):
            areas = risk.cumulative(start, end) * open_causes
            total = areas.sum(-1, keepdims=True)
            result += free * -np.expm1(-total) * areas / np.maximum(total, 1e-300)
            free = free * np.exp(-total)

    # An event on record has happened by `end`, and had not by `left`.
    had, inside = events.cause >= 0, (events.left < time) & (time < events.end)
    passed = np.broadcast_to(1.0 * (time >= events.end), result.shape[:2])
    if inside.any():
        by_now, by_end = (
            -np.expm1(-risk.cumulative(events.left, t).sum(-1))
            for t in (np.maximum(cut, events.left), events.end)
        )
        passed = np.where(inside, by_now / np.maximum(by_end, 1e-300), passed)
    recorded = passed[..., None] * (events.cause[:, None] == range(len(causes.codes)))
    return np.where(had[:, None], recorded, result)
