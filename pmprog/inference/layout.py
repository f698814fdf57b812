"""A cohort laid out for the kernel: subjects in lanes, and only the cells that were measured."""

import math
from typing import Any

import numpy as np

from pmprog.data.cohort import Cohort
from pmprog.inference.kernel.memory import EMPTY
from pmprog.model.hazard import observed_causes, quadrature
from pmprog.model.spec import Spec
from pmprog.native.arrays import aligned_zeros
from pmprog.native.lanes import WIDTH


class Layout:
    """Subjects with similar numbers of cells share a block, so that little of it is padding.

    A record much longer than the next ones gets a block to itself and is dealt across the lanes.
    """

    def __init__(self, spec: Spec, cohort: Cohort) -> None:
        longest = cohort.counts.max(1)
        order = np.lexsort((-cohort.counts.sum(1), -longest))
        ranked = longest[order]
        peer = ranked[np.minimum(np.arange(len(order)) + WIDTH - 1, len(order) - 1)]
        alone = int(np.argmin(ranked > 16 + 4 * peer))
        position = np.empty(len(order), np.int64)
        position[order] = np.r_[
            np.arange(alone) * WIDTH, alone * WIDTH + np.arange(len(order) - alone)
        ]
        self.block, self.lane = np.divmod(position, WIDTH)
        self.n_blocks = int(self.block.max()) + 1
        spread = np.arange(self.n_blocks) < alone
        self.arrays: dict[str, Any] = {
            "seat": self.block * (spec.n_traits + 1) * WIDTH + self.lane,
            "live": self.to_lanes(np.ones(len(cohort))),
            "spread": spread,
            "x": self.to_lanes(cohort.x),
            **self._cells(spec, cohort, spread),
            **self._events(spec, cohort),
        }

    def to_lanes(self, values: np.ndarray) -> np.ndarray:
        """(subject, ...) to (block, ..., lane), with zeros in the empty lanes."""
        result = aligned_zeros(self.n_blocks, *values.shape[1:], WIDTH)
        result[self.block, ..., self.lane] = values
        return result

    def from_lanes(self, values: np.ndarray) -> np.ndarray:
        """The inverse of `to_lanes`, for sums over cells: a long record's lanes are added up."""
        values[self.arrays["spread"], ..., 0] = values[self.arrays["spread"]].sum(-1)
        return values[self.block, ..., self.lane]

    def _cells(self, spec: Spec, cohort: Cohort, spread: np.ndarray) -> dict[str, np.ndarray]:
        lengths = self.to_lanes(cohort.counts).max(-1).astype(np.int64)
        lengths[spread] = -(-lengths[spread] // WIDTH)
        ends = lengths.cumsum().reshape(lengths.shape)
        time, y = aligned_zeros(2, ends[-1, -1], WIDTH)
        y[:], constant = EMPTY, np.zeros(len(cohort))
        for k, outcome in enumerate(spec.outcomes):
            known = ~np.isnan(cohort.y[:, k])
            subject, values, n = cohort.subject[known], cohort.y[known, k], outcome.steps
            block, counts = self.block[subject], cohort.counts[:, k]
            rank = np.arange(len(subject)) - (counts.cumsum() - counts)[subject]
            row = (ends - lengths)[block, k] + np.where(spread[block], rank // WIDTH, rank)
            lane = np.where(spread[block], rank % WIDTH, self.lane[subject])
            time[row, lane] = cohort.time[known] - spec.timing.centre
            y[row, lane] = values = np.round(values * n) if n else values
            if outcome.family == "score":
                log_factorial = np.array([math.lgamma(i + 1) for i in range(n + 1)])
                log_choose = log_factorial[n] - log_factorial - log_factorial[::-1]
                constant += np.bincount(subject, log_choose[values.astype(int)], len(cohort))
        rows = np.stack([ends - lengths, lengths], -1)
        return {
            "rows": rows,
            "time": time,
            "y": y,
            "counts": self.to_lanes(cohort.counts),
            "constant": self.to_lanes(constant),
        }

    def _events(self, spec: Spec, cohort: Cohort) -> dict[str, np.ndarray]:
        if not (spec.causes and (events := cohort.events)):
            return {}
        times, weights = quadrature(events)
        seen = observed_causes(events, len(spec.causes.codes))
        return {
            "entry": self.to_lanes(events.entry - spec.timing.centre),
            "nodes": self.to_lanes(np.stack([times.T - spec.timing.centre, np.log(weights.T)], -1)),
            "causes": self.to_lanes(np.stack([seen, events.at_risk(spec.causes)], -1)),
        }
