"""A table of visits as the arrays that the model reads."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from pmprog.data.covariates import Covariates, subject_table
from pmprog.data.events import Causes, Exposure, exposure
from pmprog.data.names import find_column
from pmprog.data.outcomes import Outcome, measured


@dataclass(frozen=True)
class Cohort:
    """Visits in order of subject, then time."""

    ids: np.ndarray
    subject: np.ndarray
    """For each visit, the position of its subject in `ids`."""
    time: np.ndarray
    y: np.ndarray
    """(visit, feature) on the model's scale, NaN where empty."""
    x: np.ndarray
    """(subject, covariate), centred on the training mean."""
    events: Exposure | None = None

    def __len__(self) -> int:
        return len(self.ids)

    @cached_property
    def bounds(self) -> np.ndarray:
        """Subject `i` has the visits from `bounds[i]` up to `bounds[i + 1]`."""
        return np.searchsorted(self.subject, np.arange(len(self) + 1))

    @property
    def first_time(self) -> np.ndarray:
        return np.append(self.time, np.nan)[np.where(np.diff(self.bounds), self.bounds[:-1], -1)]

    @property
    def last_time(self) -> np.ndarray:
        return np.append(self.time, np.nan)[np.where(np.diff(self.bounds), self.bounds[1:] - 1, -1)]

    @cached_property
    def counts(self) -> np.ndarray:
        """(subject, feature): the number of measured cells."""
        totals = np.cumsum(np.vstack([np.zeros(self.y.shape[1], int), ~np.isnan(self.y)]), 0)
        return np.diff(totals[self.bounds], axis=0)

    def take(self, subjects: np.ndarray) -> "Cohort":
        """The cohort of the subjects at these positions."""
        lengths = np.diff(self.bounds)[subjects]
        subject = np.repeat(np.arange(len(subjects)), lengths)
        rows = np.arange(len(subject)) + (self.bounds[subjects + 1] - lengths.cumsum())[subject]
        events = self.events and self.events.take(subjects)
        ids, x = self.ids[subjects], self.x[subjects]
        return replace(
            self, ids=ids, subject=subject, time=self.time[rows], y=self.y[rows], x=x, events=events
        )


def to_cohort(
    visits: pd.DataFrame,
    outcomes: Sequence[Outcome],
    covariates: Covariates | None,
    causes: Causes | None,
) -> Cohort:
    """Check and convert the output of `read_visits`. No rule about a whole cohort applies here."""
    for outcome in outcomes:
        find_column(visits, outcome.name)
    subject, ids = pd.factorize(visits["ID"])
    x = np.zeros((len(ids), 0))
    if covariates:
        x = covariates.design(subject_table(visits, covariates.formula, covariates.sources))
    return Cohort(
        ids=np.asarray(ids, dtype=object),
        subject=subject,
        time=visits["TIME"].to_numpy(float),
        y=np.column_stack([measured(visits, outcome) for outcome in outcomes]),
        x=x,
        events=exposure(visits, causes) if causes else None,
    )
