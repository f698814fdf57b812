"""The times at which the default model's baseline hazard may bend."""

from dataclasses import replace

import numpy as np

from pmprog.data.disclosure import FEWEST, subjects_behind
from pmprog.data.events import Causes, Exposure

MOST_KNOTS = 3
_EVENTS_A_KNOT = 20


def with_knots(causes: Causes, events: Exposure) -> Causes:
    """The events are split by time into equal groups, and each group's mean time is a knot.

    A cause bends only if it has `FEWEST` events in every span that the knots make. So neither a
    knot nor a bend rests on fewer subjects.
    """
    seen = (events.cause >= 0) & (events.end > events.entry)
    times, cause = ((events.left + events.end) / 2)[seen], events.cause[seen]
    for count in range(min(MOST_KNOTS, len(times) // _EVENTS_A_KNOT), 0, -1):
        groups = np.array_split(np.sort(times), count)
        knots = np.array([group.mean() for group in groups])
        counts = np.zeros((len(causes.codes), count + 1))
        np.add.at(counts, (cause, np.searchsorted(knots, times)), 1)
        bent = counts.min(1) >= FEWEST
        if bent.any() and min(map(subjects_behind, groups)) >= FEWEST:
            return replace(causes, knots=tuple(knots.tolist()), bent=tuple(bent.tolist()))
    return causes


def spans(causes: Causes) -> tuple[np.ndarray, np.ndarray]:
    """The starts and the ends of the stretches of time in which the baseline is a line."""
    edges = np.array([-1e100, *causes.knots, 1e100])
    return edges[:-1], edges[1:]
