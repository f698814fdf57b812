"""A table of visits as the arrays that the model reads."""

import difflib
import warnings
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

from pmprog.data.covariates import Covariates, subject_table
from pmprog.data.events import Causes, Exposure, exposure
from pmprog.data.names import find_column, fold, has_column
from pmprog.data.outcomes import Outcome, measured
from pmprog.data.places import remember_labels, row_labels
from pmprog.errors import InputError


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
    columns: dict[str, np.ndarray] = field(default_factory=dict)
    """What the model's terms read at each visit."""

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
    def mean_time(self) -> np.ndarray:
        return np.bincount(self.subject, self.time) / np.bincount(self.subject)

    @property
    def last_time(self) -> np.ndarray:
        return np.append(self.time, np.nan)[np.where(np.diff(self.bounds), self.bounds[1:] - 1, -1)]

    @property
    def last_measured(self) -> np.ndarray:
        """(subject, feature): the time of the last value, or else of the first visit."""
        times = np.repeat(self.first_time[:, None], self.y.shape[1], 1)
        visit, feature = np.nonzero(~np.isnan(self.y))
        np.maximum.at(times, (self.subject[visit], feature), self.time[visit])
        return times

    @cached_property
    def counts(self) -> np.ndarray:
        """(subject, feature): the number of measured cells."""
        totals = np.cumsum(np.vstack([np.zeros(self.y.shape[1], int), ~np.isnan(self.y)]), 0)
        return np.diff(totals[self.bounds], axis=0)

    def take(self, subjects: np.ndarray) -> Cohort:
        """The cohort of the subjects at these positions."""
        lengths = np.diff(self.bounds)[subjects]
        subject = np.repeat(np.arange(len(subjects)), lengths)
        rows = np.arange(len(subject)) + (self.bounds[subjects + 1] - lengths.cumsum())[subject]
        events = self.events and self.events.take(subjects)
        return replace(
            self.at_visits(rows),
            ids=self.ids[subjects],
            subject=subject,
            x=self.x[subjects],
            events=events,
        )

    def at_visits(self, rows: np.ndarray) -> Cohort:
        """The same subjects with these visits alone."""
        columns = {name: values[rows] for name, values in self.columns.items()}
        return replace(
            self, subject=self.subject[rows], time=self.time[rows], y=self.y[rows], columns=columns
        )


def with_unmeasured(
    visits: pd.DataFrame, features: Sequence[str], others: Collection[str]
) -> pd.DataFrame:
    """`visits` with an empty column, and a warning, for each feature that it lacks.

    It is an error if a column that is neither a feature nor among `others` could be the one meant.
    """
    if not (absent := [name for name in features if not has_column(visits, name)]):
        return visits
    known = set(map(fold, [*features, *others]))
    spare = {fold(name): name for name in visits if fold(name) not in known}
    for name in absent:
        alike = difflib.get_close_matches(fold(name), spare, n=1)
        alike += [column for column in spare if fold(name) in column]
        if alike or (spare and len(absent) == len(features)):
            hint = f" Did you mean {spare[alike[0]]!r}?" if alike else ""
            raise InputError(
                f"There is no column {name!r}.{hint} Rename it if it is among "
                f"{list(spare.values())}, or add it empty if it was never measured."
            )
    unread = f" The columns {list(spare.values())} were not read." if spare else ""
    message = f"The table has no column for {absent}: taken as never measured.{unread}"
    warnings.warn(message, stacklevel=3)
    return remember_labels(visits.assign(**dict.fromkeys(absent, np.nan)), row_labels(visits))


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
