"""Other times of known subjects, on the axis of their visits: forecast and event times."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from pmprog.data.anchors import (
    DATE_AT_ZERO,
    OLDEST,
    PER_YEAR,
    Anchor,
    asks_for_anchor,
    in_unit,
    stored_anchor,
)
from pmprog.data.dates import is_dated, parse_times
from pmprog.data.names import find_column, fold, has_column
from pmprog.data.places import name_rows, row_labels
from pmprog.data.tables import Source, filled_rows, load, type_columns
from pmprog.errors import InputError

WRITE_ISO = "Write dates as 2024-01-31, or convert the column with pandas.to_datetime."


def read_times(source: Source, visits: pd.DataFrame, options: Mapping[str, Any]) -> pd.DataFrame:
    """`ID` and `TIME` of the times to forecast at, in the order given and with repeats kept.

    Numbers under `TIME` are on the model's axis. Dates, and numbers under the original name of
    the time column, are anchored as that subject's `visits` were.
    """
    given = options.get("id", "ID"), options.get("time", "TIME")
    raw, sep = load(source, [*given, "ID", "TIME"], options.get("encoding"), None)
    id_name, name = (
        find_column(
            raw,
            standard if has_column(raw, standard) and not has_column(raw, original) else original,
        )
        for original, standard in zip(given, ("ID", "TIME"), strict=True)
    )
    columns, _ = type_columns(raw, sep, [id_name], (), options.get("decimal"))
    kept = filled_rows(columns) if len(raw) else np.zeros(0, bool)
    ids, labels = columns[id_name][kept], row_labels(raw)[kept]
    times = parse_times(columns[name][kept], name, labels, options.get("date_format"), WRITE_ISO)
    for column, empty in ((id_name, ids.isna()), (name, pd.isna(times))):
        if empty.any():
            raise InputError(
                f"Column {column!r} is empty on {name_rows(labels, np.flatnonzero(empty))}. "
                "Each row needs a subject and a time."
            )
    original = asks_for_anchor(options) and fold(name) == fold(given[1])
    if is_dated(times) or (original and name != "TIME"):
        times = place(in_unit(times, columns[name], options), subject_anchors(visits, ids), name)
    elif original:
        check_not_elapsed(times, subject_anchors(visits, ids), visits["TIME"].max())
    return pd.DataFrame({"ID": ids.array, "TIME": times})


def time_column(visits: pd.DataFrame, name: str) -> np.ndarray:
    """Another column of times on the axis of `TIME`, with NaN where it is empty.

    The column is written as the visit times were: dates, or numbers in the same unit from the
    same start. Beside visit dates, numbers are taken to be on the axis of `TIME` already.
    """
    name = find_column(visits, name)
    options = visits.attrs.get("pmprog", {}).get("options", {})
    times = parse_times(visits[name], name, row_labels(visits), options.get("date_format"))
    anchor = stored_anchor(visits)
    if name == "TIME" or pd.isna(times).all():
        return np.full(len(times), np.nan) if is_dated(times) else times.copy()
    if anchor is None and not (is_dated(times) or asks_for_anchor(options)):
        return times.copy()
    if anchor and anchor.name == DATE_AT_ZERO and not is_dated(times):
        if not (times >= visits["TIME"].to_numpy()).any():
            raise InputError(
                f"The visits are dated, and the numbers in {name!r} all lie before them on the "
                "axis of TIME. Give that column as dates too."
            )
        return times.copy()
    return place(in_unit(times, visits[name], options), anchor, name)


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
