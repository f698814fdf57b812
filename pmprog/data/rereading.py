"""What a read takes over from an earlier one, so that nothing is renamed or anchored twice."""

import re
from collections.abc import Mapping
from typing import Any

import pandas as pd

from pmprog.data.anchors import ANCHOR_COLUMNS, ANCHOR_OPTIONS, asks_for_anchor
from pmprog.data.codes import codes_for
from pmprog.data.names import find_column, fold, has_column
from pmprog.errors import InputError

type Options = Mapping[str, Any]

FILE_OPTIONS = ("date_format", "decimal", "encoding", "sheet")
ROLES = {"id": "names the subject", "time": "holds the time of the visit"}


def has_anchor_column(table: pd.DataFrame) -> bool:
    """Whether `read_visits` anchored this table."""
    return any(name in table.columns for name in ANCHOR_COLUMNS)


def key_column(table: pd.DataFrame, key: str, name: str, before: Options, saved: bool) -> str:
    """The column for `id=` or `time=`: `name`, unless it has become `ID` or `TIME`."""
    if name in table.columns:
        return name
    standard = key.upper()
    if standard in table.columns and key in before and fold(before[key]) == fold(name):
        return standard
    if saved and has_column(table, standard) and not has_column(table, name):
        return find_column(table, standard)
    try:
        return find_column(table, name)
    except InputError as error:
        hint = "" if saved else f" Pass {key}= (--{key}) with the column that {ROLES[key]}."
        raise InputError(f"{error}{hint}") from None


def start_of(options: Options) -> str | None:
    """Where anchored time starts under these options."""
    if options.get("baseline_age") is not None or options.get("birth_date") is not None:
        return "birth"
    if options.get("origin"):
        return "the first visit"
    return "the file's time 0" if asks_for_anchor(options) else None


def adjusted(options: Options, changes: Options) -> dict[str, Any]:
    """`options` with `changes`. A birth date and an age at entry stand in for one another."""
    replaced = ("baseline_age", "birth_date") if start_of(changes) == "birth" else ()
    return {key: value for key, value in options.items() if key not in replaced} | dict(changes)


def how_to_pass(message: str, options: Options) -> str:
    """The call that takes the option which `message` asks for, since a fit's methods take none."""
    if not (asked := re.search(f"[Pp]ass ({'|'.join(FILE_OPTIONS)})=", message)):
        return ""
    kept = "".join(f"{key}={value!r}, " for key, value in options.items() if key != asked[1])
    return f" To do so, read the table first: pmprog.read_visits(table, {kept}{asked[1]}=...)."


def on_axis(table: pd.DataFrame, name: str, options: Options, before: Options, saved: bool) -> bool:
    """Whether a numeric time column is on the axis that the options ask for already."""
    if fold(name) != "time":
        return False
    asked, done = start_of(options), start_of(before)
    if asked and done and asked != done:
        raise InputError(
            f"TIME in this table counts from {done} already, and cannot also count from {asked}. "
            "Start again from the original table."
        )
    if done or has_anchor_column(table):
        return True
    is_original = fold(before.get("time", name)) == fold(options["time"])
    return saved and (not is_original or options.get("birth_date") is not None)


def options_used(
    visits: pd.DataFrame, options: Options, before: Options, kept_names: set[str], anchored: bool
) -> dict[str, Any]:
    """The options that lead from the user's original table to `visits`.

    `kept_names` holds `id` and `time` where this read took the column `ID` or `TIME`, and
    `anchored` says whether this read anchored the times.
    """
    used = {**before, **options} | {key: before[key] for key in kept_names if key in before}
    if "missing" in before and "missing" in options:
        used["missing"] = both_codes(before["missing"], options["missing"], visits)
    axis = options
    if not anchored and "time" in kept_names and before:
        axis = before
    elif not anchored and not has_anchor_column(visits):
        axis = {}
        if asks_for_anchor(options):  # the times came on the model's axis
            used["time"] = "TIME"
    unrelated = {key: value for key, value in used.items() if key not in ANCHOR_OPTIONS}
    return unrelated | {key: axis[key] for key in ANCHOR_OPTIONS if key in axis}


def both_codes(old: Any, new: Any, visits: pd.DataFrame) -> Any:
    """The missing codes of two reads as one `missing=`."""
    if old == new:
        return old
    if isinstance(old, list) and isinstance(new, list):
        return list(dict.fromkeys(old + new))
    names = visits.columns.difference(["ID", "TIME", *ANCHOR_COLUMNS], sort=False)
    codes = {name: codes_for(old, name) + codes_for(new, name) for name in names}
    return {name: list(dict.fromkeys(both)) for name, both in codes.items() if both}
