"""Covariates: from a formula and the subjects' columns to a centred design matrix."""

from collections.abc import Mapping
from dataclasses import dataclass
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
_REDRAWS = 100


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

    @property
    def reference(self) -> dict[str, float]:
        """The profile that `tau_mean` and the population curves describe: the training means."""
        return dict(zip(self.columns, self.mean, strict=True))

    def design(self, table: pd.DataFrame) -> np.ndarray:
        """One centred row for each row of `table`, which is indexed by subject."""
        _refuse_empty(table)
        for name, source in self.sources.items():
            check_new(table[name], source)
        return self._centred(table)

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
        columns[name] = per_subject(visits, column.rename(name), "Covariate")
    return pd.DataFrame(columns)


def _refuse_empty(table: pd.DataFrame) -> None:
    for name, column in table.items():
        if len(empty := table.index[column.isna()]):
            raise OptionError(
                f"Covariate {name!r} is empty for subject {empty[0]!r} ({len(empty):,} in all). "
                "Fill it in; a fit can instead leave them out with missing_covariates='drop'.",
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
    return Covariates(formula, sources, tuple(matrix), *(tuple(x.tolist()) for x in by_column))
