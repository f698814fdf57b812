"""The columns that terms read at each visit, and a summary of them that can be published."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from pmprog.data.cohort import Cohort
from pmprog.data.columns import describe_row, numeric_column
from pmprog.data.disclosure import FEWEST
from pmprog.errors import InputError
from pmprog.model.term import Term

_GROUPS = 10


def with_columns(
    cohort: Cohort, visits: pd.DataFrame, terms: Sequence[Term], features: Sequence[str]
) -> Cohort:
    """`cohort`, with what the terms read from the table that it was made from.

    A column may be empty only where nothing that its term changes was measured.
    """
    found = {}
    for term in (term for term in terms if term.column_names):
        needed = ~np.isnan(cohort.y[:, np.isin(features, term.features or features)]).all(1)
        for name in term.column_names.values():
            try:
                found[name] = numeric_column(visits, name)
            except InputError as error:
                raise term.error(str(error)) from error
            if (empty := np.isnan(found[name]) & needed).any():
                raise term.error(
                    f"column {name!r} is empty for {describe_row(visits, int(empty.argmax()))}, "
                    "where a feature was measured. Fill it in, or leave out the row."
                )
    return replace(cohort, columns=cohort.columns | found)


def given_columns(times: pd.DataFrame, names: Iterable[str]) -> dict[str, np.ndarray]:
    """Those of these columns that a table of times to forecast at has. They must be full."""
    found = {name: numeric_column(times, name) for name in names if name in times}
    for name, values in found.items():
        if (empty := np.isnan(values)).any():
            raise InputError(
                f"Column {name!r} is empty for {describe_row(times, int(empty.argmax()))}. Fill it "
                "in, or leave out the column to keep each subject's last value."
            )
    return found


def _levels(values: np.ndarray, subject: np.ndarray) -> tuple[float, ...]:
    """Equally likely values, in order: each the middle of a tenth of the data if several subjects
    have that very value, and else the tenth's mean. With too few subjects, groups are merged."""
    order = np.argsort(values, kind="stable")
    for count in range(min(_GROUPS, len(values)), 0, -1):
        groups = np.array_split(order, count)
        if all(len(set(subject[group])) >= FEWEST for group in groups):
            middles = [values[group[len(group) // 2]] for group in groups]
            return tuple(
                float(x if len(set(subject[values == x])) >= FEWEST else values[group].mean())
                for x, group in zip(middles, groups, strict=True)
            )
    return ()


@dataclass(frozen=True)
class ColumnSummary:
    """What a column was at first visits and at later ones, for subjects that are simulated."""

    first: tuple[float, ...]
    later: tuple[float, ...]

    @classmethod
    def of(cls, values: np.ndarray, cohort: Cohort) -> ColumnSummary:
        is_first, known = np.diff(cohort.subject, prepend=-1) > 0, ~np.isnan(values)
        first, later = (
            _levels(values[rows & known], cohort.subject[rows & known])
            for rows in (is_first, ~is_first)
        )
        return cls(first or later or (0.0,), later or first or (0.0,))

    @property
    def reference(self) -> float:
        """The value at which the typical course is given: the middle one at first visits."""
        return self.first[(len(self.first) - 1) // 2]

    def at(self, rank: np.ndarray, is_later: np.ndarray | np.bool) -> np.ndarray:
        """For subjects whose `rank`, from 0 to 1, says how high their values are."""
        first, later = (np.take(x, (rank * len(x)).astype(int)) for x in (self.first, self.later))
        return np.where(is_later, later, first)


def simulated_columns(
    summaries: Mapping[str, ColumnSummary], ranks: np.ndarray, is_later: np.ndarray | np.bool
) -> dict[str, np.ndarray]:
    """`ranks` is (row, column)."""
    return {n: s.at(ranks[:, j], is_later) for j, (n, s) in enumerate(summaries.items())}


def last_values(cohort: Cohort, summaries: Mapping[str, ColumnSummary]) -> dict[str, np.ndarray]:
    """Each subject's last value of each column. One who has none gets its reference, or NaN."""
    found = {name: np.full(len(cohort), s.reference) for name, s in summaries.items()}
    for name, values in cohort.columns.items():
        found.setdefault(name, np.full(len(cohort), np.nan))
        last = pd.Series(values).groupby(cohort.subject).last().dropna()
        found[name][last.index] = last
    return found
