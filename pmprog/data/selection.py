"""Choosing the columns to read from a table's header, before any row is read."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from pmprog.data.anchors import ANCHOR_COLUMNS
from pmprog.data.formats import Source, Table
from pmprog.data.layouts import Repeated, absent_column, repeated_columns
from pmprog.data.names import count_names, date_parts, find_column, fold, has_column
from pmprog.data.options import OptionError, Reading
from pmprog.data.times import key_name
from pmprog.errors import InputError


class Selection(NamedTuple):
    table: Table
    layout: Reading
    """The options, less the reshaping that this table does not need."""
    filters: list[str]
    """The columns of `where=` in this read and any earlier one."""
    strict: bool
    """Whether the options were given for this very table, so that all their columns must exist."""
    id: str
    time: str
    time_parts: list[str]
    names: list[str]
    """The columns to read from `table`."""
    unread: list[str]
    repeated: Repeated
    tests: list[str] | None
    """The tests wanted from a tall table, or None for all."""
    subjects: Table | None
    traits: list[str]
    """The columns to read from `subjects`."""


def still_needed(reading: Reading, names: list[str]) -> Reading:
    """The options of an earlier read, less those that a table with this header is past."""
    is_long = has_column(names, reading.time.split(",")[0]) or has_column(names, "TIME")
    return replace(
        reading,
        tall=reading.tall if count_names(names, reading.tall or ()) == 2 else None,
        wide=reading.wide and not is_long,
        where={k: v for k, v in (reading.where or {}).items() if has_column(names, k)},
    )


def key_column(
    header: list[str], key: str, reading: Reading, before: Reading | None, saved: bool
) -> str:
    """The column for `id=` or `time=`, unless an earlier read has made it `ID` or `TIME`."""
    name, standard = getattr(reading, key), key.upper()
    if (
        before
        and name not in header
        and standard in header
        and fold(getattr(before, key)) == fold(name)
    ):
        return standard
    return key_name(header, name, standard if saved else name)


def select(
    source: Source,
    reading: Reading,
    used: Sequence[str] | None,
    before: Reading | None,
    saved: bool,
    subjects: Source | None,
    only: Sequence[str] | None,
) -> Selection:
    """Open `source`, and check every name against its header.

    A `saved` read takes all columns, or else `only` some.
    """
    keys = [reading.id, reading.time, *reading.time.split(",")]
    table = Table(source, [*keys, "ID", "TIME"] if saved else keys, reading)
    strict = not (saved or before)
    layout = reading if strict else still_needed(reading, table.names)
    if before and not saved:  # a second read may filter by another column
        layout = replace(layout, where=reading.where)
    if not before and layout.where != reading.where:
        message = f"The table lacks a column of where={reading.where}, which is not applied to it."
        warnings.warn(message, stacklevel=5)

    repeated = repeated_columns(table.names, reading.time.split(",")[0]) if layout.wide else {}
    if layout.wide and not repeated:
        raise OptionError("wide=True needs columns such as MMSE_1 and MMSE_2.", "wide")
    stems = {name: stem for stem, columns in repeated.items() for name in columns.values()}
    own = list(dict.fromkeys(stems.get(name, name) for name in table.names))
    if layout.wide and reading.time == "TIME" and not has_column(own, "TIME"):
        own.append("TIME")
    id_name, time = (key_column(own, key, reading, before, saved) for key in ("id", "time"))
    if id_name == time:
        raise InputError(f"id= and time= both name the column {id_name!r}.")

    start = date_parts(own, reading.start_column) if reading.start_column else []
    asked = [name for name in only or used or () if fold(name) != fold((before or reading).time)]
    lacking = [name for name in [*start, *asked] if not has_column(own, name)]
    remembered = saved and subjects is None and not before
    if remembered and lacking and reading.subjects and Path(reading.subjects).is_file():
        subjects = reading.subjects
    second = (
        None if subjects is None else Table(subjects, [reading.id], replace(reading, sheet=None))
    )
    taken = [reading.id, *(name for name in own if not has_column((layout.tall or [])[1:], name))]
    offered = [name for name in second.names if not has_column(taken, name)] if second else []
    if remembered and (offered := [name for name in offered if has_column(lacking, name)]):
        warnings.warn(f"{offered} come from {subjects}, as in the fit.", stacklevel=5)

    names = list(dict.fromkeys([*own, *offered]))

    def find(name: str) -> str:
        if not has_column(names, name):
            error = absent_column(table, names, name, reading)
            error.absent_column = name
            raise error
        return find_column(names, name)

    id_name, time_parts = find(id_name), [find(part) for part in date_parts(own, time)]
    tests = [name for name in asked if layout.tall and not has_column(names, name)]
    required = [*(layout.tall or ()), *(layout.where or ())]
    required += start if strict and not count_names(own, ANCHOR_COLUMNS) else []
    required += [] if saved else [name for name in asked if name not in tests]
    wanted = {id_name, *time_parts, *ANCHOR_COLUMNS, *map(find, required)}
    filters = [*(reading.where or ()), *(before.where or () if before else ())]
    optional = [*start, *filters, *(before.start_columns if before else ()), *(only or ())]
    wanted |= {find(name) for name in optional if has_column(names, name)}
    if everything := (saved or used is None) and not only:
        wanted |= set(names)
    traits = [name for name in offered if name in wanted]
    return Selection(
        table=table,
        layout=layout,
        filters=filters,
        strict=strict,
        id=id_name,
        time=time,
        time_parts=time_parts,
        names=[name for name in table.names if stems.get(name, name) in wanted],
        unread=[name for name in names if name not in wanted],
        repeated=repeated,
        tests=None if everything else tests,
        subjects=second if traits else None,
        traits=traits,
    )
