"""Rows that are not one visit each: those with no time, and several at one time."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import pandas as pd

from pmprog.data.cells import EMPTY, NUMBER, as_text, matches
from pmprog.data.levels import as_levels
from pmprog.data.places import name_rows, row_labels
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
    in. A row with as many measurements as a visit, or whose time was `coded`, is refused.
    """
    labels, filled = row_labels(table), table[untimed].notna()
    held = table.loc[:, filled.any() | table.dtypes.map(lambda kind: kind.kind in "iuf")]
    changes = comparable(held).groupby(ids.array).nunique().max() > 1
    numbers = [name for name in held if changes[name] and held[name].dtype.kind in "iuf"]
    visit = filled.any(axis=1) if coded else filled[numbers].all(axis=1) & bool(numbers)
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
            return str(name), labels
    return None
