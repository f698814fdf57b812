"""Covariates: from a formula and the subjects' columns to a centred design matrix."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pmprog.data.cells import EMPTY, as_text
from pmprog.data.columns import is_mostly_numeric, numeric_column, text_values
from pmprog.data.formulas import complaint, refuse_idle_powers, variables
from pmprog.data.grouping import per_subject
from pmprog.data.levels import as_levels, check_new, describe, refuse_unseen
from pmprog.data.names import find_column
from pmprog.errors import InputError

MOST_COLUMNS = 50


@dataclass(frozen=True)
class Covariates:
    """How the training cohort's covariates were coded. It holds aggregates only."""

    formula: str
    sources: dict[str, dict[str, Any]]
    """For each column read: `kind` (category, binary or number) with `levels` and `shares`, or
    with `mean`, `sd`, `positive` (every value is), `signed` (some value is negative) and, for a
    short run of whole numbers, its `top`."""
    columns: tuple[str, ...]
    mean: tuple[float, ...]
    sd: tuple[float, ...]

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
        return _matrix(self.formula, self.sources, table)[list(self.columns)].to_numpy() - self.mean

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
        """Independent columns with the training cohort's shares, means and spreads."""

        def draw(s: Mapping[str, Any]) -> Any:
            if "levels" in s:
                values = rng.choice(s["levels"], size, p=s["shares"])
                return pd.Categorical(values, s["levels"]) if values.dtype.kind == "U" else values
            if s["positive"]:
                return rng.gamma((s["mean"] / s["sd"]) ** 2, s["sd"] ** 2 / s["mean"], size)
            return rng.normal(s["mean"], s["sd"], size)

        return pd.DataFrame({name: draw(source) for name, source in self.sources.items()})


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
        column = visits[find_column(visits, name)]
        if sources:
            levels = sources[name].get("levels", [0])
            text = isinstance(levels[0], str)
            column = as_levels(column, levels) if text else _numbers(visits, name, False)
        elif _holds_numbers(column, name in used.categorical):
            column = _numbers(visits, name, True)
        elif isinstance(column.dtype, pd.CategoricalDtype):
            order = as_levels(column.cat.categories.to_series()).unique()
            column = as_levels(column).astype(pd.CategoricalDtype(order))
        else:
            column = as_levels(column)
        columns[name] = per_subject(visits, column.rename(name), "Covariate")
    return pd.DataFrame(columns)


def _refuse_empty(table: pd.DataFrame) -> None:
    for name, column in table.items():
        if len(empty := table.index[column.isna()]):
            raise InputError(
                f"Covariate {name!r} is empty for subject {empty[0]!r} ({len(empty):,} in all). "
                "Fill it in; a fit can instead leave them out with missing_covariates='drop'."
            )


def _matrix(formula: str, sources: Mapping[str, Any], table: pd.DataFrame) -> pd.DataFrame:
    import formulaic

    typed = {}
    for name in variables(formula).names:
        column, levels = table[name], sources[name].get("levels", [0])
        text = isinstance(levels[0], str)
        column = as_levels(column, levels) if text else pd.to_numeric(column, "coerce") * 1.0
        category = sources[name]["kind"] == "category"
        unseen = ~column.isin(levels) if category else column.isna()
        refuse_unseen(table[name], unseen, levels if category else "numbers")
        typed[name] = pd.Categorical(column, levels) if category else column.to_numpy()
    try:
        with np.errstate(all="ignore"):
            matrix = formulaic.model_matrix(
                formula, pd.DataFrame(typed), context={}, na_action="ignore"
            )
    except (formulaic.errors.FormulaicError, ValueError) as error:
        known = {name: s["levels"] for name, s in sources.items() if s["kind"] == "category"}
        raise InputError(
            f"covariates={formula!r} cannot be evaluated: {complaint(error)}."
            + f" The levels are {known}." * bool(known)
        ) from None
    matrix = pd.DataFrame(matrix).drop(columns="Intercept").astype(float)
    for row, position in np.argwhere(~np.isfinite(matrix.to_numpy()))[:1]:
        term = matrix.columns[position]
        raise InputError(f"Covariate {term!r} is not finite for subject {table.index[row]!r}.")
    return matrix


def _refuse_redundant(matrix: pd.DataFrame) -> None:
    """The priors would share one effect out among columns that say the same."""
    if len(constant := matrix.columns[matrix.nunique() == 1]):
        raise InputError(f"Covariate {constant[0]!r} is the same for every subject.")
    standard = ((matrix - matrix.mean()) / matrix.std() / np.sqrt(len(matrix))).to_numpy()
    own = np.abs(np.diag(np.linalg.qr(standard, mode="r")))
    for position in np.flatnonzero(own < 1e-9)[:1]:
        weights = np.linalg.lstsq(standard[:, :position], standard[:, position])[0]
        others = matrix.columns[:position][np.abs(weights) > 1e-6].tolist()
        raise InputError(
            f"Covariate {matrix.columns[position]!r} follows exactly from {others}, so their "
            "effects cannot be told apart. Leave one out."
        )


def learn_covariates(formula: str, table: pd.DataFrame) -> Covariates:
    """The coding of a training cohort's `subject_table`."""
    _refuse_empty(table)
    refuse_idle_powers(formula)
    if "Intercept" in table:
        raise InputError("A covariate cannot be called 'Intercept'. Rename the column.")
    categorical = variables(formula).categorical
    sources = {str(name): describe(column, name in categorical) for name, column in table.items()}
    matrix = _matrix(formula, sources, table)
    if matrix.shape[1] > MOST_COLUMNS:
        raise InputError(
            f"The covariates make {matrix.shape[1]} columns; the limit is {MOST_COLUMNS}."
        )
    _refuse_redundant(matrix)
    mean, sd = tuple(matrix.mean().tolist()), tuple(matrix.std(ddof=0).tolist())
    return Covariates(formula, sources, tuple(matrix.columns), mean, sd)
