"""A feature's values beside those that the model gives for the same subjects at the same visits.

If the model is right, the data and a replicate are alike in anything that is computed from them
and a posterior draw. So every statistic treats both in the same way, whatever the family or terms.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pmprog.results.prediction import Path
from pmprog.results.subjects import Subjects

_FARTHEST = 3.0  # standard deviations, so that no single value decides a check


def thirds(values: np.ndarray) -> np.ndarray:
    """0, 1 or 2 for each entry of (draw, row), by the first draw's thirds."""
    ordered = np.sort(values[0])
    return (values > ordered[len(ordered) // 3]) * 1 + (values > ordered[2 * len(ordered) // 3])


@dataclass(frozen=True)
class Replicates:
    """The measured cells of one feature. Values are on the model's scale, where higher is worse.

    An array whose first axis has length 2 holds the data's entries, then the replicates'.
    """

    visits: np.ndarray
    """Each cell's position among the cohort's visits."""
    starts: np.ndarray
    """The first cell of each subject who has any."""
    time: np.ndarray
    values: np.ndarray
    """(2, draw, cell)."""
    curve: np.ndarray
    """(draw, cell): the subject's smooth course."""

    @classmethod
    def of(cls, subjects: Subjects, k: int, rng: np.random.Generator) -> Replicates:
        visits = np.flatnonzero(~np.isnan(subjects.cohort.y[:, k]))
        cohort, outcome = subjects.cohort.at_visits(visits), subjects.population.spec.outcomes[k]
        predicted = subjects.population.predict_visits(k, subjects.traits, cohort)
        again = outcome.to_model(predicted.measure(rng, Path.by_row(cohort.subject, cohort.time)))
        seen = cohort.y[:, k].clip(*sorted(map(outcome.to_model, outcome.valid)))
        values = np.stack(np.broadcast_arrays(seen.clip(*outcome.model_limits), again))
        starts = np.flatnonzero(np.diff(cohort.subject, prepend=-1))
        return cls(visits, starts, cohort.time, values, predicted.mean)

    @cached_property
    def counts(self) -> np.ndarray:
        return np.diff(self.starts, append=len(self.time))

    def totals(self, cells: np.ndarray) -> np.ndarray:
        """Sums by subject along the last axis."""
        return np.add.reduceat(cells, self.starts, -1, float)

    def centred(self, cells: np.ndarray) -> np.ndarray:
        """Less each subject's own mean."""
        return cells - np.repeat(self.totals(cells) / self.counts, self.counts)

    @cached_property
    def is_first(self) -> np.ndarray:
        return np.bincount(self.starts, minlength=len(self.time)) > 0

    @cached_property
    def noise(self) -> float:
        """The standard deviation of the replicates about the curves."""
        return float((self.values[1] - self.curve).std()) or 1.0

    @cached_property
    def residuals(self) -> np.ndarray:
        """(2, draw, cell), in units of `noise`."""
        return ((self.values - self.curve) / self.noise).clip(-_FARTHEST, _FARTHEST)

    @cached_property
    def severity(self) -> np.ndarray:
        """(draw, cell): the third of the curve's values that it lies in."""
        return thirds(self.curve)

    @cached_property
    def follow_up(self) -> np.ndarray:
        return self.time[self.starts + self.counts - 1] - self.time[self.starts]

    @cached_property
    def _change_weights(self) -> np.ndarray:
        time = self.centred(self.time)
        leverage = np.where(self.follow_up > 0, self.totals(time**2), 1.0)
        return time * np.repeat(self.follow_up / leverage, self.counts)

    @cached_property
    def changes(self) -> np.ndarray:
        """(2, draw, subject): how far a straight line through the values moves in follow-up."""
        return self.totals(self.values * self._change_weights)

    @cached_property
    def change_noise(self) -> np.ndarray:
        """By subject, the standard deviation that noise alone gives a change."""
        return self.noise * np.sqrt(self.totals(self._change_weights**2))
