"""Other times of known subjects, on the axis of their visits: forecast and event times."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from pmprog.data.anchors import (
    DATE_AT_ZERO,
    OLDEST,
    PER_YEAR,
    Anchor,
    are_serial_dates,
    stored_anchor,
    written_times,
)
from pmprog.data.dates import is_dated
from pmprog.data.formats import Source, Table
from pmprog.data.names import date_parts, find_column, fold, has_column
from pmprog.data.options import Reading
from pmprog.data.places import name_rows, remember_labels, row_labels
from pmprog.data.tables import typed
from pmprog.errors import InputError

WRITE_ISO = "Write dates as 2024-01-31, or convert the column with pandas.to_datetime."


def read_times(
    source: Source, visits: pd.DataFrame, options: Mapping[str, Any], others: Sequence[str] = ()
) -> pd.DataFrame:
    """`ID` and `TIME` of the times to forecast at, in the order given and with repeats kept, and
    whichever of the `others` columns the table has.

    Numbers under `TIME` are on the model's axis. Dates, and numbers under the original name of
    the time column, are anchored as that subject's `visits` were.
    """
    reading = replace(Reading(**options), missing=None, sheet=None)
    opened = Table(source, [reading.id, *reading.time.split(","), "ID", "TIME"], reading)
    id_name = key_name(opened.names, reading.id, "ID")
    name = key_name(opened.names, reading.time, "TIME")
    wanted = [find_column(opened.names, x) for x in (id_name, *date_parts(opened.names, name))]
    present = {x: find_column(opened.names, x) for x in others if has_column(opened.names, x)}
    if (table := opened.read(list(dict.fromkeys([*wanted, *present.values()])))).empty:
        return pd.DataFrame({"ID": pd.array([], "str"), "TIME": np.zeros(0)})
    table, _ = typed(table, opened.sep, [id_name], reading)
    ids, labels = table[wanted[0]], row_labels(table)
    times = written_times(table, name, reading, WRITE_ISO)
    for column, empty in ((id_name, ids.isna()), (name, pd.isna(times))):
        if empty.any():
            raise InputError(
                f"Column {column!r} is empty on {name_rows(labels, np.flatnonzero(empty))}. "
                "Each row needs a subject and a time."
            )
    original = reading.start and fold(name) == fold(reading.time)
    if is_dated(times) or (original and name != "TIME"):
        times = place(times, subject_anchors(visits, ids), name)
    elif original:
        check_not_elapsed(times, subject_anchors(visits, ids), visits["TIME"].max())
    more = {x: table[column].array for x, column in present.items()}
    return remember_labels(pd.DataFrame({"ID": ids.array, "TIME": times, **more}), labels)


def key_name(header: list[str], name: str, standard: str) -> str:
    """The column of subjects or times: `name`, or else `standard`, which is `ID` or `TIME`."""
    if all(has_column(header, part) for part in date_parts(header, name)):
        return find_column(header, name) if has_column(header, name) else name
    return find_column(header, standard) if has_column(header, standard) else name


def reading_of(visits: pd.DataFrame) -> Reading:
    """The options that `read_visits` noted on a table."""
    return Reading(**visits.attrs.get("pmprog", {}).get("options", {}))


def time_column(visits: pd.DataFrame, name: str) -> np.ndarray:
    """Another column of times on the axis of `TIME`, with NaN where it is empty.

    The column is written as the visit times were: dates, or numbers in the same unit from the
    same start. Beside visit dates, numbers are taken to be on the axis of `TIME` already.
    """
    name, reading = find_column(visits, name), reading_of(visits)
    times = written_times(visits, name, reading)
    anchor = stored_anchor(visits)
    if name == "TIME" or pd.isna(times).all():
        return np.full(len(times), np.nan) if is_dated(times) else times.copy()
    if anchor is None and not (is_dated(times) or reading.start):
        return times.copy()
    if anchor and anchor.name == DATE_AT_ZERO and not is_dated(times):
        if not (times >= visits["TIME"].to_numpy()).any() or are_serial_dates(times):
            raise InputError(
                f"The visits are dated, and the numbers in {name!r} lie nowhere near them on the "
                "axis of TIME. Give that column as dates too, or pass date_format='excel' if it "
                "holds a spreadsheet's numbers for dates."
            )
        return times.copy()
    return place(times, anchor, name)


def subject_anchors(visits: pd.DataFrame, ids: pd.Series) -> Anchor | None:
    """The anchor of the subject on each row of `ids`."""
    anchor = stored_anchor(visits)
    if anchor is None:
        return None
    first = ~visits["ID"].duplicated().to_numpy()
    positions = pd.Index(visits["ID"][first]).get_indexer(ids)
    if (positions < 0).any():
        raise InputError(
            f"Subject {ids.iloc[np.argmax(positions < 0)]!r} has no visits, so their times cannot "
            "be anchored. Check the ID."
        )
    return Anchor(anchor.name, anchor.values[first][positions])


def place(times: np.ndarray, anchor: Anchor | None, name: str) -> np.ndarray:
    """Anchor times, which must be of the kind that the visit times were."""
    if anchor is None:
        raise InputError(
            f"Column {name!r} cannot be put on the axis of TIME, because the visits have no "
            "anchor. Give numbers on that axis, or keep the column that read_visits adds to "
            f"anchored visits, such as {DATE_AT_ZERO}."
        )
    if is_dated(times) != (anchor.name == DATE_AT_ZERO):
        mine, theirs = ("dates", "numbers") if is_dated(times) else ("numbers", "dates")
        raise InputError(
            f"Column {name!r} holds {mine}, but the visit times were {theirs}. Write both one way."
        )
    return anchor.place(times)


def check_not_elapsed(times: np.ndarray, anchor: Anchor | None, latest: float) -> None:
    """Refuse times that are plainly in the file's terms, where its column was called `TIME` too."""
    if anchor is None or anchor.name == DATE_AT_ZERO:
        return
    too_early = (anchor.values > 0).all() and (times < anchor.values / 2).all()
    too_late = PER_YEAR[anchor.name] > 1 and times.max() > latest + OLDEST
    if too_early or too_late:
        raise InputError(
            f"TIME = {times.max():g} looks like an elapsed time as the original table gives it. "
            f"Give times as read_visits returns them, where the latest visit is at {latest:g}."
        )
