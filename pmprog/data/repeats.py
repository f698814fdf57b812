"""Rows that are not one visit each: those with no time, and several at one time."""

import warnings
from collections import Counter
from collections.abc import Sequence

import numpy as np
import pandas as pd

from pmprog.data.cells import EMPTY, NUMBER, as_text, matches
from pmprog.data.columns import describe_row
from pmprog.data.ids import number_subjects
from pmprog.data.levels import as_levels
from pmprog.data.names import has_column
from pmprog.data.options import OptionError
from pmprog.data.places import name_rows, remember_labels, row_labels
from pmprog.data.selection import Selection
from pmprog.errors import InputError


def comparable(table: pd.DataFrame) -> pd.DataFrame:
    """A number for each different value of a column, and NaN for an empty cell."""
    labels = {name: as_levels(x) if x.dtype == "str" else x for name, x in table.items()}
    codes = pd.DataFrame({name: pd.factorize(x)[0] for name, x in labels.items()}, table.index)
    return codes.where(codes >= 0)


def untimed_values(
    table: pd.DataFrame, ids: pd.Series, untimed: np.ndarray, time: str, coded: bool
) -> tuple[dict[str, str], pd.DataFrame]:
    """What the rows with no time hold: measurements, and traits that other rows lack.

    It gives the rows of each column that changes within a subject, and the traits' columns filled
    in. A row with as many measurements as a visit is refused. `coded` says that a missing code
    blanked some time.
    """
    labels, filled = row_labels(table), table[untimed].notna()
    held = table.loc[:, filled.any() | table.dtypes.map(lambda kind: kind.kind in "iuf")]
    changes = comparable(held).groupby(ids.array).nunique().max() > 1
    numbers = [name for name in held if changes[name] and held[name].dtype.kind in "iuf"]
    visit = filled[numbers].all(axis=1) & bool(numbers)
    if visit.any() or untimed.all():
        rows = name_rows(labels, np.flatnonzero(untimed)[visit | untimed.all()])
        hint = " If a code in missing= is a real time, give the codes by column, as a dict."
        raise InputError(
            f"Column {time!r} has no time on {rows}. A row with measurements needs one: fill it "
            f"in or delete the row.{hint if coded else ''}"
        )
    lost = {
        name: name_rows(labels, np.flatnonzero(untimed)[filled[name]])
        if labels.dtype.kind == "i"  # any other label may be an ID, which is never saved
        else "a row"
        for name in held
        if changes[name] and filled[name].any()
    }
    constant = held.loc[:, ~changes]
    traits = constant.groupby(ids.array).transform("first")
    known = constant.notna().mul(~untimed, axis=0).groupby(ids.array).transform("any")
    return lost, traits.loc[:, (traits.notna() & ~known)[~untimed].any()]


def merge_rows(
    visits: pd.DataFrame, visit: np.ndarray, compared: Sequence[str], counts: Counter[str]
) -> tuple[pd.DataFrame, np.ndarray]:
    """Make one row of those with one `visit` number that agree wherever `compared` is filled.

    It also gives the index labels of the pairs of rows that have different measurements.
    """
    shared = pd.Series(visit).duplicated(keep=False).to_numpy()
    rows, visit = visits[shared], visit[shared]
    codes = comparable(rows[list(compared)]).to_numpy(float)
    places = pd.DataFrame(np.where(np.isnan(codes), np.nan, np.arange(len(rows))[:, None]))
    measured = np.array([rows[name].dtype.kind in "iuf" for name in compared], bool)
    into, pending, pairs = np.arange(len(rows)), np.arange(len(rows)), []
    while len(pending):  # each round makes one row for each visit
        first = places.iloc[pending].groupby(visit[pending]).transform("first")
        source = first.fillna(0).to_numpy(int)
        differs = np.abs(np.take_along_axis(codes, source, 0) - codes[pending]) > 0
        row, column = np.nonzero(differs & measured)
        pairs.append(np.column_stack([source[row, column], pending[row]]))
        agree, pending = pending[~differs.any(1)], pending[differs.any(1)]
        into[agree] = pd.Series(agree).groupby(visit[agree]).transform("first")
    merged = rows.groupby(rows.index[into]).first()
    repeated = int(pd.DataFrame(codes).assign(visit=visit).duplicated().sum())
    counts.update(repeated_rows=repeated, merged_rows=len(rows) - len(merged) - repeated)
    counts["repeated_measurements"] = len(merged) - len(np.unique(visit))
    order = visits.index[~shared | visits.index.isin(merged.index)]
    merged = pd.concat([visits[~shared], merged]).loc[order]
    return merged, rows.index.to_numpy()[np.unique(pairs[0], axis=0)]


def telling_column(others: pd.DataFrame, pairs: np.ndarray) -> tuple[str, list[str]] | None:
    """A column of labels, such as ON and OFF, that differs in most pairs; and those labels."""
    for name, column in others.items():
        text = as_text(column)
        text = as_levels(text.mask(text.isin(EMPTY))).fillna("")
        labels = sorted(text.unique())
        recur = len(labels) <= max(2, len(pairs) / 2)
        is_flag = labels == ["0", "1"] and len(pairs) > 2
        first, second = text.to_numpy()[pairs.T]
        differ = (first != second) & (first != "") & (second != "")
        if recur and differ.mean() >= 0.5 and (is_flag or not matches(text, NUMBER).any()):
            return str(name), [label for label in labels if label]
    return None


def one_row_a_visit(
    visits: pd.DataFrame,
    chosen: Selection,
    used: Sequence[str] | None,
    counts: Counter[str],
    warn: bool,
) -> pd.DataFrame:
    """The rows by subject and time. Those at one time are merged, unless they disagree."""
    subjects, times = number_subjects(visits["ID"]), visits["TIME"].to_numpy()
    labels, positions = row_labels(visits), visits.index
    step = np.diff(subjects)
    if not ((step > 0) | ((step == 0) & (np.diff(times) > 0))).all():
        order = np.lexsort((times, subjects))
        visits = visits.take(order)
        new = np.append(True, (np.diff(subjects[order]) != 0) | (np.diff(times[order]) != 0))
        if not new.all():
            named = [*(used or ()), *chosen.filters]
            compared = [x for x in visits.columns[2:] if used is None or has_column(named, x)]
            unmerged = remember_labels(visits, labels[order])
            visits, pairs = merge_rows(visits, new.cumsum(), compared, counts)
            if len(pairs) and (warn or used is not None) and not chosen.layout.wide:
                check_states(unmerged, pairs, chosen, named, refuse=used is not None)
        labels = labels[positions.get_indexer(visits.index)]
    return remember_labels(visits.reset_index(drop=True), labels)


def check_states(
    visits: pd.DataFrame, pairs: np.ndarray, chosen: Selection, used: list[str], refuse: bool
) -> None:
    """Say so where an unused column tells the `pairs` of rows apart: they are not repeats."""
    known = [*used, chosen.id, *chosen.time_parts, *(chosen.layout.tall or ())]
    names = Counter(chosen.table.names)
    others = [name for name in names if names[name] == 1 and not has_column(known, name)]
    rows, places = np.unique(pairs := pairs[:500], return_inverse=True)
    if not (found := others and telling_column(chosen.table.read(others, rows), places)):
        return
    name, labels = found
    message = (
        f"Column {name!r} ({', '.join(labels[:5])}) tells apart rows at one time that have "
        f"different values, as for {describe_row(visits, visits.index.get_loc(pairs[0, 1]))}. Keep "
        f"one kind with where={{{name!r}: {labels[0]!r}}}, or give each kind a column of its "
        "own. If they are plain repeats, list every kind in where=; if they "
        "are different tests, pass tall=."
    )
    if refuse and len(pairs) > 2:
        raise OptionError(message, "where")
    warnings.warn(f"{message} Both rows are kept.", stacklevel=5)
