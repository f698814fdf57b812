"""Covariates: from a formula and the subjects' columns to a centred design matrix."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from pmprog.data.cells import EMPTY, as_text
from pmprog.data.columns import is_mostly_numeric, numeric_column, refuse_untimed, text_values
from pmprog.data.design import evaluate, refuse_redundant, widening
from pmprog.data.formulas import refuse_idle_powers, variables
from pmprog.data.grouping import per_subject
from pmprog.data.levels import as_levels, check_new, declared_levels, describe, draw
from pmprog.data.names import find_column
from pmprog.data.options import OptionError
from pmprog.errors import InputError

MOST_COLUMNS = 50
PLACES = ("timing", "speed", "pattern", "hazard")
_REDRAWS = 100
_IF_CHANGING = (
    " For what shifts a measurement between visits, such as a scanner or practice, write "
    "Feature(adjust=...). For a drug, write treatment=Treatment(...)."
)


@dataclass(frozen=True)
class Covariates:
    """How the training cohort's covariates were coded. It holds aggregates only."""

    formula: str
    sources: dict[str, dict[str, Any]]
    """For each column read, what `levels.describe` gives."""
    columns: tuple[str, ...]
    mean: tuple[float, ...]
    sd: tuple[float, ...]
    widening: tuple[float, ...] | float = 1.0
    """Of the priors on each column's effects. See `design.widening`."""
    places: dict[str, list[str]] = field(default_factory=dict)
    """The columns that act on each of `PLACES`. If it is empty, all act on all."""
    covariance: tuple[list[float], ...] = ()
    """That of the columns, in a model that averages over empty covariates."""

    def acts_on(self, place: str) -> np.ndarray:
        """By column."""
        return np.isin(self.columns, self.places.get(place, []) if self.places else self.columns)

    @property
    def reference(self) -> dict[str, float]:
        """The profile that `tau_mean` and the population curves describe: the training means."""
        return dict(zip(self.columns, self.mean, strict=True))

    def design(self, table: pd.DataFrame) -> np.ndarray:
        """One centred row for each row of `table`, which is indexed by subject.

        An entry that is `unknown` is at its expected value, given the row's others.
        """
        if not self.covariance:
            _refuse_empty(table)
        for name, source in self.sources.items():
            check_new(table[name].dropna(), source)
        if not self.covariance:
            return self._centred(table)
        x, unknown = self._centred(self._filled(table)), self.unknown(table)
        for rows, lacks, slopes, _ in self._regressions(unknown):
            x[np.ix_(rows, lacks)] = x[np.ix_(rows, ~lacks)] @ slopes
        return x

    def _filled(self, table: pd.DataFrame) -> pd.DataFrame:
        """With a stand-in in each empty cell, so that the formula can be evaluated."""
        return table.fillna(self.completed({}))

    def unknown(self, table: pd.DataFrame) -> np.ndarray:
        """(row, column of the design): whether it reads a cell that is empty."""
        found = evaluate(self.formula, self.sources, self._filled(table))
        reads = (list(variables(self.formula).terms[term]) for term in found.term)
        return np.column_stack([table[names].isna().any(axis=1) for names in reads])

    def _regressions(self, unknown: np.ndarray) -> Iterator[tuple[np.ndarray, ...]]:
        """For each set of columns that some rows lack: those rows, that set, its slopes on the
        other columns, and the covariance that those leave."""
        covariance = np.array(self.covariance)
        for lacks in np.unique(unknown[unknown.any(1)], axis=0):
            between = covariance[np.ix_(~lacks, lacks)]
            slopes = np.linalg.solve(covariance[np.ix_(~lacks, ~lacks)], between)
            left = covariance[np.ix_(lacks, lacks)] - between.T @ slopes
            yield (unknown == lacks).all(1), lacks, slopes, left

    def spreads(self, unknown: np.ndarray, width: int) -> np.ndarray:
        """(row, column, `width`): a square root of the covariance of each row's unknown entries."""
        found = np.zeros((*unknown.shape, width))
        for rows, lacks, _, left in self._regressions(unknown):
            found[np.ix_(rows, lacks, np.arange(len(left)))] = np.linalg.cholesky(left)
        return found

    def _centred(self, table: pd.DataFrame) -> np.ndarray:
        matrix = evaluate(self.formula, self.sources, table).checked()
        return matrix[list(self.columns)].to_numpy() - self.mean

    def completed(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """A profile with what it leaves out at its mean or commonest level."""
        if not isinstance(values, Mapping):
            raise InputError(f"A profile is a dict of values by covariate; got {values!r}.")
        if unknown := set(values) - set(self.sources):
            known = ", ".join(self.sources)
            raise InputError(f"{unknown.pop()!r} is not a covariate of this model ({known}).")
        typical = {
            name: s["levels"][np.argmax(s["shares"])] if s["kind"] == "category" else s["mean"]
            for name, s in self.sources.items()
        }
        return typical | dict(values)

    def profiles(self, *profiles: Mapping[str, Any]) -> np.ndarray:
        """The centred row of each profile, once `completed`."""
        rows = pd.DataFrame(map(self.completed, profiles), ["the profile"] * len(profiles))
        return self._centred(rows)

    def sample(self, size: int, rng: np.random.Generator) -> pd.DataFrame:
        """Independent columns like the training cohort's, within the formula's domain."""

        def fresh(rows: pd.Index) -> pd.DataFrame:
            return pd.DataFrame({n: draw(s, len(rows), rng) for n, s in self.sources.items()}, rows)

        table = fresh(pd.RangeIndex(size))
        if not variables(self.formula).transformed:
            return table
        for _ in range(_REDRAWS):
            if not len(outside := table.index[~evaluate(self.formula, self.sources, table).finite]):
                break
            table.loc[outside] = fresh(outside)
        return table


def _holds_numbers(column: pd.Series, categorical: bool) -> bool:
    """Whether a training column is read as numbers. In `C()`, one word makes them all labels."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return False
    if not categorical:
        return is_mostly_numeric(column)
    text = as_text(column).dropna()
    return bool(np.isfinite(text_values(text[~text.isin(EMPTY)], (None, None))).all())


def _numbers(visits: pd.DataFrame, name: str, training: bool) -> pd.Series:
    try:
        return pd.Series(numeric_column(visits, name), visits.index)
    except InputError as error:
        hint = f" If its values are labels, write C({name}) in the formula." * training
        raise InputError(f"{error}{hint}") from None


def subject_table(
    visits: pd.DataFrame, formula: str, sources: Mapping[str, Any] | None = None
) -> pd.DataFrame:
    """The formula's columns with one row a subject, empty where a subject has no value."""
    columns, used = {}, variables(formula)
    for name in used.names:
        refuse_untimed(visits, name)
        column = visits[find_column(visits, name)]
        if sources:
            levels = sources[name].get("levels", [0])
            text = isinstance(levels[0], str)
            column = as_levels(column, levels) if text else _numbers(visits, name, False)
        elif _holds_numbers(column, name in used.categorical):
            column = _numbers(visits, name, True)
        elif isinstance(column.dtype, pd.CategoricalDtype):
            order = declared_levels(column)
            column = as_levels(column, order).astype(pd.CategoricalDtype(order))
        else:
            column = as_levels(column)
        columns[name] = per_subject(visits, column.rename(name), "Covariate", _IF_CHANGING)
    return pd.DataFrame(columns)


def _refuse_empty(table: pd.DataFrame) -> None:
    for name, column in table.items():
        if len(empty := table.index[column.isna()]):
            raise OptionError(
                f"Covariate {name!r} is empty for subject {empty[0]!r} ({len(empty):,} in all). "
                "Fill it in; a fit can instead leave them out with missing_covariates='drop', or "
                "average over it with missing_covariates='model'.",
                "missing_covariates",
            )


def learn_covariates(formula: str, table: pd.DataFrame) -> Covariates:
    """The coding of a training cohort's `subject_table`."""
    _refuse_empty(table)
    refuse_idle_powers(formula)
    if "Intercept" in table:
        raise InputError("A covariate cannot be called 'Intercept'. Rename the column.")
    used = variables(formula)
    sources = {
        str(name): describe(column, name in used.categorical, name in used.transformed)
        for name, column in table.items()
    }
    design = evaluate(formula, sources, table)
    if (matrix := design.checked()).shape[1] > MOST_COLUMNS:
        raise InputError(
            f"The covariates make {matrix.shape[1]} columns; the limit is {MOST_COLUMNS}."
        )
    refuse_redundant(matrix)
    by_column = matrix.mean(), matrix.std(ddof=0), widening(formula, design)
    mean, sd, wider = (tuple(x.tolist()) for x in by_column)
    return Covariates(formula, sources, tuple(matrix), mean, sd, wider)


def with_places(
    covariates: Covariates, formulas: Mapping[str, str], table: pd.DataFrame
) -> Covariates:
    """Each place takes the columns of its own formula, from the design of all formulas together."""
    places = {}
    for place, formula in formulas.items():
        places[place] = list(evaluate(formula, covariates.sources, table).matrix)
        if odd := [name for name in places[place] if name not in covariates.columns]:
            raise InputError(
                f"The covariates on {place!r} make the column {odd[0]!r}, which the other places "
                "code in another way. Write a shared term alike in each, with its main effects."
            )
    return replace(covariates, places=places)


def with_covariance(covariates: Covariates, table: pd.DataFrame) -> Covariates:
    """For a model that averages over empty covariates. `table` has the complete subjects."""
    x = covariates.design(table)
    return replace(covariates, covariance=tuple((x.T @ x / len(x)).tolist()))
