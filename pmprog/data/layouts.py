"""Bringing wide and tall tables, and a second table of subjects, to one row a visit."""

import re
import warnings
from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from pmprog.data.cells import EMPTY, as_text
from pmprog.data.formats import Table
from pmprog.data.levels import as_levels, level_key
from pmprog.data.names import find_column, fold, has_column, no_such_column
from pmprog.data.options import OptionError, Reading
from pmprog.data.places import name_rows, remember_labels, row_labels
from pmprog.errors import InputError

VISIT = r"(?P<visit>(?:(?:visit|wave|year|month|week|day)[ _]?|[a-z]{0,2})[0-9]+|bl|baseline)"
WIDE_NAMES = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        rf"(?P<stem>.+?)[ _.-]{VISIT}",
        rf"{VISIT}[ _.-](?P<stem>.+)",
        r"(?P<stem>.+?)(?P<visit>[0-9]+)",
    )
]
VALUE_NAME = re.compile(r"aval|..stresn|.*(value|result|score)", re.IGNORECASE)

type Repeated = dict[str, dict[str, str]]
"""For each measure of a wide table, its column at each visit."""


def repeated_columns(names: Sequence[str], time: str) -> Repeated:
    """The columns such as `MMSE_1` and `MMSE_2` that are measured at the visits of `time`."""
    found: Repeated = {}
    spelling: dict[str, str] = {}
    for name in names:
        if match := next(filter(None, (form.fullmatch(name) for form in WIDE_NAMES)), None):
            stem = spelling.setdefault(fold(match["stem"]), match["stem"])
            found.setdefault(stem, {})[level_key(match["visit"].lower())] = name
    found = {stem: visits for stem, visits in found.items() if len(visits) > 1}
    if not (times := found.get(spelling.get(fold(time), ""))):
        return found
    return {stem: visits for stem, visits in found.items() if visits.keys() & times.keys()}


def from_wide(table: pd.DataFrame, repeated: Repeated, time: str) -> pd.DataFrame:
    """One row for each row of `table` and visit. Without time columns, `MMSE_12` is at time 12."""
    repeated = {stem: at for stem, at in repeated.items() if next(iter(at.values())) in table}
    traits = table.drop(columns=[name for at in repeated.values() for name in at.values()])
    if clash := set(traits) & set(repeated):
        raise InputError(f"Column {clash.pop()!r} also stands for each visit. Rename the one.")
    parts, timed = [], has_column(list(repeated), time.split(",")[0])
    for visit in dict.fromkeys(visit for at in repeated.values() for visit in at):
        part = {stem: table[at[visit]] for stem, at in repeated.items() if visit in at}
        if not timed:
            missed = pd.DataFrame(part).apply(as_text).fillna("").isin(EMPTY).all(axis=1)
            part[time] = np.where(missed, np.nan, float(re.sub("[^0-9]", "", visit) or 0))
        parts.append(traits.assign(**part))
    if not timed:
        message = "The wide table has no time columns, so the numbers in the names are the times."
        warnings.warn(f"{message} If it has some, name them with time=.", stacklevel=4)
    long = pd.concat(parts).sort_index(kind="stable")
    return remember_labels(long.reset_index(drop=True), row_labels(table)[long.index])


def from_tall(
    table: pd.DataFrame, tall: Sequence[str], wanted: Sequence[str] | None
) -> tuple[pd.DataFrame, list[str]]:
    """The table with a column for each `wanted` test, filled on its rows; and all tests' names."""
    name, value = (find_column(table, column) for column in tall)
    tests, values = as_levels(table[name]).replace("", None), table[value]
    if (unnamed := tests.isna() & ~as_text(values).fillna("").isin(EMPTY)).any():
        rows = name_rows(row_labels(table), np.flatnonzero(unnamed))
        raise InputError(f"Column {name!r} is empty on {rows}, so {value!r} belongs to no test.")
    names, others = tests.dropna().unique().tolist(), table.drop(columns=value)
    if clash := set(names) & set(others):
        raise InputError(f"{clash.pop()!r} is both a test and a column. Rename the column.")
    if not names:
        raise InputError("The table has no rows of data.")
    chosen = names if wanted is None else [find_column(names, test) for test in wanted]
    letters = {re.sub(r"\W", "", fold(test)) for test in chosen}
    if alike := [x for x in names if x not in chosen and re.sub(r"\W", "", fold(x)) in letters]:
        warnings.warn(
            f"The tests {alike} in {name!r} are not read. Are they misspelt?", stacklevel=5
        )
    spread = others.assign(**{test: values.where(tests == test) for test in chosen})
    return remember_labels(spread, row_labels(table)), names


def columns_of_tests(table: pd.DataFrame, test: pd.Series) -> list[str]:
    """The columns of a tall table, such as a unit, that differ between the tests of a visit."""
    visit = [table["ID"], table["TIME"]]
    repeat = test.groupby([*visit, test], dropna=False).cumcount()
    distinct = table.groupby([*visit, repeat]).nunique().max()
    return distinct.index[distinct > 1].tolist()


def joined(
    ids: pd.Series, subjects: pd.DataFrame, key: str, strict: bool
) -> tuple[pd.DataFrame, int]:
    """The other columns of `subjects`, with a row for each of `ids`; and how many are left out."""
    ids = ids.str.removesuffix(".0")  # as pandas writes whole numbers beside an empty cell
    groups = subjects.drop(columns=key).groupby(subjects[key].str.removesuffix(".0"))
    for name, distinct in groups.nunique().items():
        if distinct.max() > 1:
            raise InputError(
                f"In the table of subjects, {distinct.idxmax()!r} has several values of {name!r}. "
                "Give each subject one."
            )
    traits = groups.first()
    if strict and not ids.isin(traits.index).any():
        raise InputError(
            f"The table of subjects has none of the visits' IDs, such as {ids.iloc[0]!r}. Its own "
            f"are like {traits.index[:1].tolist()}. Write them alike."
        )
    return traits.reindex(ids).set_axis(ids.index), int((~traits.index.isin(ids)).sum())


def chosen_rows(table: pd.DataFrame, where: Mapping[str, list[str]]) -> np.ndarray:
    """Which rows have one of the wanted values in each column of `where`."""
    chosen = np.ones(len(table), bool)
    for name, wanted in where.items():
        column = as_levels(table[find_column(table, name)], wanted).fillna("")
        if not (chosen := chosen & column.isin(wanted).to_numpy()).any():
            found = column.unique()[:10].tolist()
            raise OptionError(f"where={where} leaves no row: {name!r} holds {found}.", "where")
    return chosen


def absent_column(table: Table, names: list[str], name: str, reading: Reading) -> InputError:
    """The error for a column that is not among `names`, with the layout that would explain it."""
    repeated = repeated_columns(names, reading.time)
    if has_column(list(repeated), name):
        found = list(repeated[find_column(list(repeated), name)].values())[:3]
        layout = f"The table looks wide, with a column for each visit, such as {found}"
        return OptionError(f"There is no column {name!r}. {layout}. Pass wide=True.", "wide")
    once = [column for column, count in Counter(table.names).items() if count == 1][:100]
    for column, cells in table.read(once, np.arange(2000)).items() if once else ():
        if has_column(as_text(cells).dropna().unique().tolist(), name):
            value = next((x for x in names if VALUE_NAME.fullmatch(x)), "COLUMN_OF_VALUES")
            layout = f"The table is tall, with one row for each test and its name in {column!r}"
            remedy = f"Pass tall=({column!r}, {value!r})"
            return OptionError(f"There is no column {name!r}. {layout}. {remedy}.", "tall")
    for key, role in ("id", "names the subject"), ("time", "holds the time of the visit"):
        if name in getattr(reading, key).split(","):
            remedy = f"Pass {key}= with the column that {role}."
            if key == "time" and len(repeated) > 1:
                remedy += " If the table is wide, with columns for each visit, also pass wide=True."
            return OptionError(f"{no_such_column(names, name)} {remedy}", key)
    remedy = "If it is in a second table with one row a subject, pass that as subjects=."
    return OptionError(f"{no_such_column(names, name)} {remedy}", "subjects")
