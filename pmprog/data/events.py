"""Clinical events: their columns, and each subject's time at risk."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from pmprog.data.codes import USUAL_CODES
from pmprog.data.columns import numeric_column
from pmprog.data.grouping import per_subject
from pmprog.data.names import find_column, has_column
from pmprog.data.outcomes import OPEN, Range, rounded_range
from pmprog.data.times import time_column
from pmprog.errors import InputError

MOST_CAUSES = 10
_FARTHEST = 20  # how far from the visits an event can be, in multiples of their span


@dataclass(frozen=True)
class Event:
    """The columns of a time-to-event outcome. Each has one value a subject.

    Attributes:
        time: When the event happened or follow-up ended, on the same axis as the visits.
        observed: 0 for censored, and 1, 2, ... for the cause.
        left: The last contact known to be free of the event, where it lies between that contact
            and `time`. Empty for an event whose time is exact.
        terminal: The causes after which nothing can be measured, such as death: a list of their
            codes, or True or False for all. By default, those that no visit in the fit follows.
    """

    time: str = "EVENT_TIME"
    observed: str = "EVENT_BOOL"
    left: str | None = None
    terminal: tuple[int, ...] | bool | None = None

    @property
    def columns(self) -> list[str]:
        return [name for name in (self.time, self.observed, self.left) if name]


@dataclass(frozen=True)
class Causes:
    """An `Event` with the causes that the training cohort shows."""

    event: Event
    codes: tuple[int, ...]
    terminal: tuple[bool, ...]
    visit_times: Range = OPEN
    """The range of the training visits, rounded outwards."""


class Exposure(NamedTuple):
    """What is known of each subject's event. One who was never at risk has `end == entry`."""

    entry: np.ndarray
    left: np.ndarray
    """Equal to `end`, unless the event is known only to lie between the two."""
    end: np.ndarray
    cause: np.ndarray
    """The position in `Causes.codes` of the event, or -1 without one."""
    recorded: np.ndarray
    """False where all that is known is that no terminal event came before the last visit."""

    def take(self, subjects: np.ndarray) -> "Exposure":
        return Exposure(*(field[subjects] for field in self))

    def until(self, last_visit: np.ndarray, causes: Causes) -> "Exposure":
        """With later visits taken as proof of survival, where every cause is terminal."""
        stale = (self.cause < 0) & (self.end < last_visit) & all(causes.terminal)
        return self._replace(
            left=np.where(stale, last_visit, self.left), end=np.where(stale, last_visit, self.end)
        )

    def at_risk(self, causes: Causes) -> np.ndarray:
        """(subject, cause): whether the subject is known to have avoided it up to `left`."""
        return self.recorded[:, None] | np.array(causes.terminal)


def _records(visits: pd.DataFrame, event: Event) -> pd.DataFrame:
    """`end`, `code` and `left` by subject, all NaN for a subject with no record."""

    def column(name: str | None, values: np.ndarray | float) -> pd.Series:
        return per_subject(visits, pd.Series(values, visits.index, name=name), "Event column")

    has_left = event.left is not None and has_column(visits, event.left)
    table = pd.DataFrame(
        {
            "end": column(event.time, time_column(visits, event.time)),
            "code": column(event.observed, numeric_column(visits, event.observed)),
            "left": column(
                event.left, time_column(visits, str(event.left)) if has_left else np.nan
            ),
        }
    )
    end, code, left = table["end"], table["code"], table["left"]
    for wrong, problem in (
        (end.isna() != code.isna(), f"only one of {event.time!r} and {event.observed!r}"),
        ((code < 0) | (code % 1 > 0), f"a value in {event.observed!r} that is not 0, 1, 2, ..."),
        ((left > end) & (code > 0), f"{event.left!r} after {event.time!r}"),
    ):
        if wrong.any():
            raise InputError(f"Subject {table.index[wrong][0]!r} has {problem}.")
    return table


def _refuse_off_axis(end: pd.Series, causes: Causes) -> None:
    """Refuse what can only be a missing-value code or a time in other units."""
    low, high = causes.visit_times
    distance = np.maximum(low - end, end - high) / (high - low)
    coded = end.isin(USUAL_CODES) & (distance > 3) | (end < 0) & (low > high - low)
    for subject, value in end[coded | (distance > _FARTHEST)].head(1).items():
        raise InputError(
            f"Subject {subject!r} has {causes.event.time!r} at {value:g}, but the fitted "
            f"visits lie within {low:g} to {high:g}. It must be on the same axis, not a code."
        )


def learn_causes(visits: pd.DataFrame, event: Event) -> Causes:
    """The causes in a training cohort, and which of them are terminal."""
    for name in event.columns:
        find_column(visits, name)
    table = _records(visits, event)
    if len(empty := table.index[table["end"].isna()]):
        raise InputError(
            f"Subject {empty[0]!r} has no {event.time!r} or {event.observed!r}. Without an event, "
            "give the time of last contact and 0."
        )
    times = visits["TIME"].groupby(visits["ID"].to_numpy(), sort=False)
    codes = sorted(set(table["code"].astype(int)) - {0})
    seen = set(table["code"][table["end"] > times.first()])
    if not codes or codes[-1] > MOST_CAUSES or not seen >= set(codes):
        raise InputError(
            f"Column {event.observed!r} must number causes from 1 up to {MOST_CAUSES}, each with "
            f"an event after some subject's first visit; it has {codes}, of which "
            f"{len(seen - {0})} do. {event.time!r} must be on the same axis as the visit times."
        )
    followed = set(table["code"][times.last() > table["end"] + 1e-6 * visits["TIME"].std()])
    wanted = event.terminal
    if wanted is None:
        wanted = tuple(code for code in codes if code not in followed)
    elif isinstance(wanted, bool):
        wanted = tuple(codes) if wanted else ()
    elif not set(wanted := tuple(np.atleast_1d(wanted))) <= set(codes):
        raise InputError(f"terminal={event.terminal!r} names a cause that is not among {codes}.")
    terminal = tuple(code in wanted for code in codes)
    span = rounded_range(visits["TIME"].to_numpy())
    return Causes(replace(event, terminal=None), tuple(codes), terminal, span)


def exposure(visits: pd.DataFrame, causes: Causes) -> Exposure:
    """Each subject's time at risk, from the event columns where they are given."""
    times = visits["TIME"].groupby(visits["ID"].to_numpy(), sort=False)
    entry, last = times.first().to_numpy(), times.last().to_numpy()
    end = code = left = np.full(len(entry), np.nan)
    if any(has_column(visits, name) for name in causes.event.columns):
        table = _records(visits, causes.event)
        _refuse_off_axis(table["end"], causes)
        end, code, left = table.to_numpy().T
    if (unseen := (code > 0) & ~np.isin(code, causes.codes)).any():
        raise InputError(
            f"Subject {times.first().index[unseen][0]!r} has cause {code[unseen][0]:g} in "
            f"{causes.event.observed!r}; the fit saw only {list(causes.codes)}."
        )
    recorded = ~np.isnan(end)
    end = np.maximum(np.where(recorded, end, last), entry)
    cause = np.where(code > 0, np.searchsorted(causes.codes, code), -1)
    left = np.where((cause >= 0) & ~np.isnan(left), np.maximum(left, entry), end)
    return Exposure(entry, left, end, cause, recorded)
