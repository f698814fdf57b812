"""Subjects' doses over time, and the columns that the terms of a treatment read from them."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np

from pmprog.data.cohort import Cohort
from pmprog.data.treatments import Regimen, each_effect

# The names of columns. They count the effects, so that compiled code serves any names.
RECORDED = "treatment {}: as recorded"
DOSE = "treatment {}: dose"
"""As recorded, except that an arm's is zero at the first visit."""
EXPOSURE = "treatment {}: exposure"
"""The dose summed over the time since the first visit."""
TRIAL = ("trial: followed", "trial: share", "trial: share squared")
"""0 at the first visit and 1 after it, then the share of the trial's length that has passed."""


@dataclass(frozen=True)
class Dosing:
    """Each subject's time from entry, in pieces of constant dose.

    A piece holds its end and not its start. The last never ends, and spare ones have no length.
    """

    start: np.ndarray
    end: np.ndarray
    """Both (subject, piece)."""
    dose: np.ndarray
    """(subject, piece, treatment)."""
    first: np.ndarray
    """(subject, treatment): the dose at entry. It does not bend the clock before that."""

    @classmethod
    def from_rows(
        cls, regimens: Sequence[Regimen], subject: np.ndarray, time: np.ndarray, dose: np.ndarray
    ) -> Dosing:
        """From rows in order of subject and time, each with the doses since the row before."""
        is_first, is_last = np.diff(subject, prepend=-1) > 0, np.diff(subject, append=-1) != 0
        changes = (dose != np.roll(dose, -1, 0)).any(1)
        rows = np.flatnonzero(is_last | (changes & ~is_first))
        owner, entry = subject[rows], time[is_first]
        piece = np.arange(len(rows)) - np.searchsorted(owner, owner)
        start, end = np.tile(entry[:, None], (2, 1, piece.max() + 1))
        start[owner, piece] = np.where(piece > 0, np.roll(time[rows], 1), entry[owner])
        end[owner, piece] = np.where(is_last[rows], np.inf, time[rows])
        doses = np.zeros((*start.shape, dose.shape[1]))
        doses[owner, piece] = dose[rows]
        observational = [not treatment.randomised for treatment in each_effect(regimens)]
        return cls(start, end, doses, dose[is_first] * observational)

    @classmethod
    def of(cls, regimens: Sequence[Regimen], cohort: Cohort) -> Dosing:
        return cls.from_rows(regimens, cohort.subject, cohort.time, recorded(regimens, cohort))

    @classmethod
    def steady(cls, entry: np.ndarray, dose: np.ndarray) -> Dosing:
        """The same doses for everyone, from just after entry."""
        doses, start = np.tile(dose, (len(entry), 1, 1)), entry[:, None]
        return cls(start, np.full(start.shape, np.inf), doses, 0 * doses[:, 0])

    def take(self, subjects: np.ndarray | slice) -> Dosing:
        return Dosing(*(getattr(self, each.name)[subjects] for each in fields(self)))

    @property
    def entry(self) -> np.ndarray:
        return self.start[:, 0]

    @property
    def _pieces(self) -> Any:
        return zip(self.start.T, self.end.T, self.dose.swapaxes(0, 1), strict=True)

    def dose_at(self, time: Any) -> np.ndarray:
        """(..., subject, treatment), for times whose last axis is the subject's."""
        later = (((a < time) & (time <= b))[..., None] * dose for a, b, dose in self._pieces)
        return sum(later, (time <= self.entry)[..., None] * self.first)

    def exposure_at(self, time: Any) -> Any:
        return sum((np.clip(time, a, b) - a)[..., None] * dose for a, b, dose in self._pieces)

    def time_at(self, clock: np.ndarray, speed_ratio: np.ndarray) -> np.ndarray:
        """(draw, subject): when each clock first shows the time `clock` of the untreated course.

        `speed_ratio` is (draw, treatment). It is `inf` for a clock that stops before that.
        """
        found = np.where(clock <= self.entry, clock, np.inf)
        with np.errstate(divide="ignore", invalid="ignore"):
            for start, end, dose in self._pieces:
                shown = start + (speed_ratio - 1) @ self.exposure_at(start).T
                rate = 1 + (speed_ratio - 1) @ dose.T
                time = start + (clock - shown) / rate
                found = np.where(
                    (rate > 0) & (start < time) & (time <= end), np.fmin(found, time), found
                )
        return found

    def columns(self, time: Any, trial_length: float) -> dict[str, np.ndarray]:
        """What the terms read at these times."""
        dose, exposure, elapsed = self.dose_at(time), self.exposure_at(time), time - self.entry
        found = {DOSE.format(j): dose[..., j] for j in range(dose.shape[-1])}
        found |= {EXPOSURE.format(j): exposure[..., j] for j in range(dose.shape[-1])}
        if trial_length:
            share = np.clip(elapsed / trial_length, 0, 1)
            found |= zip(TRIAL, (1.0 * (elapsed > 0), share, share**2), strict=True)
        return found

    @cached_property
    def subject_data(self) -> dict[str, np.ndarray]:
        """What the terms read of each subject. `SUBJECT_DATA` has the dimensions."""
        return {
            "first_dose": self.dose[:, 0],
            "piece_start": self.start,
            "piece_end": np.minimum(self.end, 1e100),
            "piece_dose": self.dose,
            "piece_exposure": self.exposure_at(self.start.T).swapaxes(0, 1),
        }


SUBJECT_DATA = {
    "first_dose": ("treatment",),
    "piece_start": ("piece",),
    "piece_end": ("piece",),
    "piece_dose": ("piece", "treatment"),
    "piece_exposure": ("piece", "treatment"),
}


def recorded(regimens: Sequence[Regimen], cohort: Cohort) -> np.ndarray:
    """(visit, treatment): the doses as the table gave them."""
    doses = [r.doses(cohort.columns[RECORDED.format(i)]) for i, r in enumerate(regimens)]
    return np.hstack(doses)


def visit_columns(
    regimens: Sequence[Regimen], cohort: Cohort, trial_length: float
) -> dict[str, np.ndarray]:
    """What the terms read at the visits. Two rows at one time may differ in their dose."""
    found = Dosing.of(regimens, cohort).take(cohort.subject).columns(cohort.time, trial_length)
    doses = zip(each_effect(regimens), recorded(regimens, cohort).T, strict=True)
    return found | {DOSE.format(j): x for j, (t, x) in enumerate(doses) if not t.randomised}
