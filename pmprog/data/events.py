"""Clinical events: their columns, and each subject's time at risk."""

import re
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pmprog.data.anchors import DATE_AT_ZERO, OLDEST, stored_anchor, written_times
from pmprog.data.cells import NUMBER, cell_text
from pmprog.data.codes import USUAL_CODES
from pmprog.data.columns import refuse_untimed
from pmprog.data.dates import is_dated
from pmprog.data.grouping import per_subject
from pmprog.data.levels import as_levels, level_key
from pmprog.data.names import find_column, fold, has_column
from pmprog.data.options import OptionError
from pmprog.data.outcomes import OPEN, Range, rounded_range
from pmprog.data.times import reading_of, time_column
from pmprog.data.wording import checked_words
from pmprog.errors import InputError

MOST_CAUSES = 10
NO_EVENT = ("0", "false", "no", "n", "alive", "living", "censored")
EVENT = ("1", "true", "yes", "y", "dead", "died", "deceased", "death", "event")
CENSORING_NAME = re.compile(r"(?<![a-z])(cnsr|cens|censor|censored|censoring)$", re.IGNORECASE)
_FARTHEST = 20  # how far from the visits an event can be, in multiples of their span
_MUCH_LONGER = 5  # times a subject's own span of visits


@dataclass(frozen=True)
class Event:
    """The columns of a time-to-event outcome, with one value a subject or a status on each row.

    Attributes:
        time: When the event happened or follow-up ended, on the same axis as the visits. A
            subject with no event and no time is censored at their last visit.
        observed: The status: 0 for censored and 1, 2, ... for the cause, or words such as alive
            and dead. With None, a subject had the event if `time` is filled.
        left: The last contact known to be free of the event, where it lies between that contact
            and `time`. Empty for an event whose time is exact.
        terminal: The causes after which nothing can be measured, such as death: a list of their
            codes or labels, or True or False for all. By default, those that no visit follows.
        censored: The value or label that means no event, or a list of them. The others are causes.
        names: What plots and reports call the causes: one name, a list in the order of their
            codes, or a dict by code or label.
    """

    time: str = "EVENT_TIME"
    observed: str | None = "EVENT_BOOL"
    left: str | None = None
    terminal: tuple[int | str, ...] | bool | None = None
    censored: Any = None
    names: Any = None

    @property
    def columns(self) -> list[str]:
        return [name for name in (self.time, self.observed, self.left) if name]

    @property
    def no_event(self) -> tuple[str, ...]:
        """The statuses that mean no event, as `level_key` spells them."""
        several = isinstance(self.censored, list | tuple)
        given = self.censored if several else [self.censored]
        return NO_EVENT if self.censored is None else tuple(_status(x) for x in given)


@dataclass(frozen=True)
class Causes:
    """An `Event` with the causes that the training cohort shows."""

    event: Event
    codes: tuple[int, ...]
    terminal: tuple[bool, ...]
    visit_times: Range = OPEN
    """The range of the training visits, rounded outwards."""
    labels: tuple[str, ...] = ()
    """The status that stands for each cause, where that is not its code."""
    at_visits: bool = False
    """Whether the status was given at the visits' own times."""
    without_end: int = 0
    """How many training subjects had no time, and were censored at their last visit."""
    names: tuple[str, ...] = ()
    """The user's own. One may be empty."""
    by_entry: bool = False
    """Whether the `entry` term also reaches the hazard. It does not in older files."""
    by_value: bool = False
    """Whether the hazard follows the features' values, in place of the stage and the sources."""
    knots: tuple[float, ...] = ()
    bent: tuple[bool, ...] = ()
    """The times at which the baseline hazard may bend, and whether each cause's does."""

    @property
    def titles(self) -> list[str]:
        """What plots and reports call each cause: its name, or else its status or its code."""
        plain = (f"Cause {x}" if str(x).isdigit() else f"Status {x}" for x in self.statuses)
        return [name or other for name, other in zip_longest(self.names, plain)]

    @property
    def any_event(self) -> str:
        """What a subject is free of, such as `death or transplant`."""
        return " or ".join(self.names) if self.names and all(self.names) else "the event"

    @property
    def statuses(self) -> list[str]:
        return list(self.labels or map(str, self.codes))

    def as_columns(self, end: np.ndarray, cause: np.ndarray) -> dict[str, Any]:
        """The event columns for these times and positions in `codes`, with -1 for no event."""
        event = self.event
        if event.observed is None:
            return {event.time: np.where(cause < 0, np.nan, end)}
        statuses = np.array([*self.statuses, event.no_event[0]])
        numbered = all(status.isdigit() for status in statuses)
        return {event.time: end, event.observed: statuses.astype(int if numbered else str)[cause]}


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

    def take(self, subjects: np.ndarray) -> Exposure:
        return Exposure(*(field[subjects] for field in self))

    def until(self, last_visit: np.ndarray, causes: Causes) -> Exposure:
        """With later visits taken as proof of survival, where every cause is terminal."""
        stale = (self.cause < 0) & (self.end < last_visit) & all(causes.terminal)
        return self._replace(
            left=np.where(stale, last_visit, self.left), end=np.where(stale, last_visit, self.end)
        )

    def at_risk(self, causes: Causes) -> np.ndarray:
        """(subject, cause): whether the subject is known to have avoided it up to `left`."""
        return self.recorded[:, None] | np.array(causes.terminal)


def _status(value: Any) -> str:
    """A status in the form in which it is compared. True and False are 1 and 0."""
    key = level_key(cell_text(value))
    return {"false": "0", "true": "1"}.get(key, key)


def _records(visits: pd.DataFrame, event: Event, at_visits: bool) -> pd.DataFrame:
    """By subject: `end`, `status` and `left`, whether it `happened`, and the span of the visits.

    Where the status changes from row to row, the first row with an event counts, or else the last.
    """
    ids, own_times = visits["ID"].to_numpy(), at_visits and not has_column(visits, event.time)
    for name in event.columns:
        if has_column(visits, name):
            refuse_untimed(visits, name)
    end = pd.Series(time_column(visits, "TIME" if own_times else event.time), ids, name=event.time)
    if event.observed is None:
        status = end.notna().groupby(level=0).transform("any").map(_status)
    else:
        text = as_levels(visits[find_column(visits, event.observed)]).set_axis(ids)
        status = text.map({cell: _status(cell) for cell in text.dropna().unique()}).astype("str")
    happened = status.notna() & ~status.isin(event.no_event)
    changes = status.groupby(level=0).transform("nunique") > 1
    moves = end.groupby(level=0).transform("nunique") > 1
    after = happened.groupby(level=0).cumsum() - happened > 0
    if not (changes.any() or at_visits):
        per_subject(visits, end.where(happened).set_axis(visits.index), "Event column")
    ended = status.where((happened | after) & ~moves).rename(event.observed)
    per_subject(visits, ended.set_axis(visits.index), "Event column")
    counts = ~moves | (status.notna() & ~after)
    has_left = event.left is not None and has_column(visits, event.left)
    left = pd.Series(time_column(visits, str(event.left)) if has_left else np.nan, visits.index)
    table = pd.DataFrame({"end": end.where(counts), "status": status.where(counts)})
    table = table.groupby(level=0, sort=False).last()
    table["left"] = per_subject(visits, left.rename(event.left), "Event column")
    table["happened"] = table["status"].notna() & ~table["status"].isin(event.no_event)
    table[["first", "last"]] = visits["TIME"].groupby(ids, sort=False).agg(["first", "last"])
    return table


def _check_records(table: pd.DataFrame, event: Event) -> None:
    timed, happened = table["end"].notna(), table["happened"]
    alone = (timed & table["status"].isna()) | (happened & ~timed)
    for wrong, problem in (
        (alone, f"only one of {event.time!r} and {event.observed!r}"),
        ((table["left"] > table["end"]) & happened, f"{event.left!r} after {event.time!r}"),
    ):
        if wrong.any():
            raise InputError(f"Subject {table.index[wrong][0]!r} has {problem}.")


def _refuse_off_axis(visits: pd.DataFrame, table: pd.DataFrame, causes: Causes) -> None:
    """Refuse an event time that can only be a code, or on another axis than the visits."""
    (low, high), end, name = causes.visit_times, table["end"], causes.event.time
    distance = np.maximum(low - end, end - high) / (high - low)
    coded = end.isin(USUAL_CODES) & (distance > 3) | (end < 0) & (low > high - low)
    wrong = (
        coded | (distance > _FARTHEST) | (~table["happened"] & (end < table["first"] - high + low))
    )
    if reading_of(visits).start == "birth" and table["last"].max() <= OLDEST:
        wrong |= end > OLDEST
    anchor = stored_anchor(visits)
    if anchor and anchor.name != DATE_AT_ZERO and has_column(visits, name) and end.notna().any():
        # Times that fit the visits as they are written were ages already.
        written = pd.Series(written_times(visits, name, reading_of(visits)), visits["ID"])
        follow_up = table["last"] - table["first"]
        as_written = (written.groupby(level=0).max() - table["first"]).dropna()
        too_late = (end - table["last"]).median() > 2 * max(follow_up.median(), as_written.median())
        if (
            (as_written >= 0).mean() > 0.9
            and too_late
            and table["first"].median() > follow_up.max()
        ):
            wrong |= end > table["last"]
    if wrong.any():
        raise InputError(_off_axis(table[wrong], name))


def _off_axis(table: pd.DataFrame, name: str) -> str:
    subject = table.iloc[0]
    return (
        f"Subject {subject.name!r} has {name!r} at {subject['end']:g} on the model's time axis, "
        f"but visits from {subject['first']:g} to {subject['last']:g}. It must be on the same axis "
        "as the visit times were written, with the same unit and start, and not a code."
    )


def _check_follow_up(table: pd.DataFrame, name: str) -> None:
    """Refuse a cohort whose follow-up is in another unit than its visits, by their lengths."""
    table = table[(table["last"] > table["first"]) & table["end"].notna()]
    ratio = (table["end"] - table["first"]) / (table["last"] - table["first"])
    censored = ratio if table["happened"].all() else ratio[~table["happened"]]
    short = censored.median() < 1 / _MUCH_LONGER and ratio.quantile(0.9) < 0.5
    if short or (ratio[~table["happened"]] < 0).mean() > 0.25:
        raise InputError(_off_axis(table[ratio < 1 / _MUCH_LONGER], name))
    if ratio.median() > _MUCH_LONGER:
        message = _off_axis(table[ratio > _MUCH_LONGER], name)
        gap = (table["end"] - table["last"]).min() / (table["last"] - table["first"]).max()
        if gap > 1 or ratio.quantile(0.25) > 2 * _MUCH_LONGER:
            raise InputError(f"{message} Hardly anyone's follow-up ends near their visits.")
        warnings.warn(f"{message} Most subjects' follow-up ends as late.", stacklevel=5)


def _learn_statuses(table: pd.DataFrame, event: Event) -> list[str]:
    """The statuses that are causes, in order. A coding that could be read two ways is refused."""
    found = table["status"][table["happened"]]
    statuses = sorted(found.unique(), key=lambda status: (len(status) * status.isdigit(), status))
    numbers = [status for status in statuses if re.fullmatch(NUMBER, status)]
    for status in numbers:
        if not status.isdigit() or int(status) > MOST_CAUSES:
            raise InputError(
                f"Subject {found.index[found == status][0]!r} has a value in {event.observed!r}, "
                f"{status}, that is not a whole number from 0 to {MOST_CAUSES}."
            )
    problem = ""
    if event.censored is not None:
        if table["happened"].all() and event.no_event != ("0",):
            problem = f"never has the value {event.censored!r}"
        elif fold(event.observed) == "cnsr" and "0" in statuses and len(statuses) > 1:
            problem = "has several reasons for censoring, since in ADaM only 0 is the event"
    elif event.observed and CENSORING_NAME.search(event.observed):
        problem = "is named for censoring, and in ADaM its 0 is the event and 1 is censored"
    elif numbers != statuses and not set(statuses) <= set(EVENT):
        problem = "holds words that may or may not mean an event"
    elif table["happened"].all() and len(numbers) > 1:
        problem = "has no 0, so nobody would be censored; R reads 1 as censored and 2 as the event"
    if problem:
        raise OptionError(
            f"Column {event.observed!r} {problem}. Its values are "
            f"{sorted(table['status'].unique())}. Say which of them mean no event with "
            "Event(censored=...), or give 0 if none does.",
            "censored",
        )
    return statuses


def _names(given: Any, codes: Sequence[int], statuses: Sequence[str]) -> tuple[str, ...]:
    """`Event.names` in the order of the causes. It is empty for one that a dict leaves out."""
    if given is None:
        return ()
    keys = [{status, str(code)} for status, code in zip(statuses, codes, strict=True)]
    if isinstance(given, Mapping):
        names = {_status(k): checked_words("A name", v) for k, v in given.items()}
        if names.keys() <= set().union(*keys):
            return tuple(next((names[k] for k in names if k in own), "") for own in keys)
    elif len(several := given if isinstance(given, list | tuple) else [given]) == len(codes):
        return tuple(checked_words("A cause's name", name) for name in several)
    raise InputError(
        f"Event(names={given!r}) does not match the causes, which are {list(statuses)}. Give a "
        "name for each in that order, or a dict of names by status."
    )


def learn_causes(visits: pd.DataFrame, event: Event) -> Causes:
    """The causes in a training cohort, and which of them are terminal."""
    if at_visits := fold(event.time) in ("time", fold(reading_of(visits).time)):
        event = replace(event, time=Event.time)
    for name in event.columns[at_visits:]:
        find_column(visits, name)
    table = _records(visits, event, at_visits)
    if len(empty := table.index[table["status"].isna() & table["end"].isna()]):
        raise InputError(
            f"Subject {empty[0]!r} has no {event.time!r} or {event.observed!r}. Without an event, "
            "give the time of last contact and the status for no event."
        )
    statuses = _learn_statuses(table.dropna(subset="status"), event)
    _check_records(table, event)
    numbered = all(status.isdigit() and status != "0" for status in statuses)
    codes = [int(x) for x in statuses] if numbered else list(range(1, len(statuses) + 1))
    seen = set(table["status"][table["end"] > table["first"]]) & set(statuses)
    if not 0 < len(statuses) == len(seen) <= MOST_CAUSES:
        raise InputError(
            f"Column {event.observed or event.time!r} must have 1 to {MOST_CAUSES} causes, each "
            f"with an event after some subject's first visit; it has {statuses}, of which "
            f"{len(seen)} do. {event.time!r} must be on the same axis as the visit times."
        )
    if not (at_visits or is_dated(written_times(visits, event.time, reading_of(visits)))):
        _check_follow_up(table, event.time)
    late_visit = table["last"] > table["end"] + 1e-6 * visits["TIME"].std()
    followed = set(table["status"][late_visit])
    if isinstance(event.terminal, bool | None):
        terminal = [
            x not in followed if event.terminal is None else event.terminal for x in statuses
        ]
    else:
        wanted = set(map(_status, np.atleast_1d(event.terminal).tolist()))
        if not wanted <= {*statuses, *map(str, codes)}:
            raise InputError(f"terminal={event.terminal!r} names a cause not among {statuses}.")
        terminal = [bool(wanted & {x, str(code)}) for x, code in zip(statuses, codes, strict=True)]
    ends = table["status"].isin([x for x, end in zip(statuses, terminal, strict=True) if end])
    long_before = table["end"] < np.minimum(
        table["first"] / 2, table["first"] - np.ptp(visits["TIME"])
    )
    if (doubtful := (ends & late_visit) | (table["happened"] & long_before)).any():
        message = f"{doubtful.sum():,} event(s) seem too early for the visits that follow them."
        warnings.warn(f"{message} {_off_axis(table[doubtful], event.time)}", stacklevel=4)
    censored = None if event.censored is None else event.no_event
    return Causes(
        replace(event, terminal=None, censored=censored, names=None),
        tuple(codes),
        tuple(terminal),
        rounded_range(visits["TIME"].to_numpy()),
        () if numbered else tuple(statuses),
        at_visits,
        int(table["end"].isna().sum()),
        _names(event.names, codes, statuses),
        by_entry=True,
    )


def exposure(visits: pd.DataFrame, causes: Causes) -> Exposure:
    """Each subject's time at risk, from the event columns where they are given."""
    times = visits["TIME"].groupby(visits["ID"].to_numpy(), sort=False)
    entry, last = times.first().to_numpy(), times.last().to_numpy()
    if not any(has_column(visits, name) for name in causes.event.columns):
        return Exposure(entry, last, last, np.full(len(entry), -1), np.zeros(len(entry), bool))
    table = _records(visits, causes.event, causes.at_visits)
    _check_records(table, causes.event)
    _refuse_off_axis(visits, table, causes)
    known = causes.statuses
    if causes.event.censored is None and len(known) == 1 and known[0] in EVENT:
        table["status"] = table["status"].mask(table["status"].isin(EVENT), known[0])
    cause = pd.Index(known).get_indexer(table["status"])
    if len(unseen := table["status"][table["happened"] & (cause < 0)]):
        raise InputError(
            f"Subject {unseen.index[0]!r} has cause {unseen.iloc[0]} in {causes.event.observed!r}; "
            f"the fit saw only [{', '.join(known)}]."
        )
    end, left = table["end"].to_numpy(), table["left"].to_numpy(float)
    end = np.maximum(np.where(np.isnan(end), last, end), entry)
    left = np.where((cause >= 0) & ~np.isnan(left), np.maximum(left, entry), end)
    return Exposure(entry, left, end, cause, table["status"].notna().to_numpy())
