"""Covariates: from a formula and the subjects' columns to a centred design matrix."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import Any
from unicodedata import normalize

import numpy as np
import pandas as pd

from pmprog.data.cells import as_text
from pmprog.data.codes import USUAL_CODES, looks_coded
from pmprog.data.columns import is_mostly_numeric, numeric_column
from pmprog.data.formulas import variables
from pmprog.data.grouping import per_subject
from pmprog.data.names import find_column, fold
from pmprog.errors import InputError

MOST_COLUMNS = 50


@dataclass(frozen=True)
class Covariates:
    """How the training cohort's covariates were coded. It holds aggregates only."""

    formula: str
    sources: dict[str, dict[str, Any]]
    """For each column read: `kind` (category, binary or number) with `levels` and `shares`, or
    with `mean`, `sd`, `positive` (every value is) and `signed` (some value is negative)."""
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
            if source["kind"] == "binary":
                _refuse_unseen(table[name], ~table[name].isin(source["levels"]), source["levels"])
            elif source["kind"] == "number":
                mean, reach = source["mean"], 4 * source["sd"]
                low = min(mean - reach, -1) if source.get("signed") else max(mean - reach, 0)
                _refuse_codes(table[name], low, mean + reach)
        return self._centred(table)

    def _centred(self, table: pd.DataFrame) -> np.ndarray:
        return _matrix(self.formula, self.sources, table)[list(self.columns)].to_numpy() - self.mean

    def profile(self, values: Mapping[str, Any]) -> np.ndarray:
        """The centred row for one profile. What it leaves out is at its mean or commonest level."""
        if not isinstance(values, Mapping):
            raise InputError(f"A profile is a dict of values by covariate; got {values!r}.")
        if unknown := set(values) - set(self.sources):
            known = ", ".join(self.sources)
            raise InputError(f"{unknown.pop()!r} is not a covariate of this model ({known}).")
        typical = {
            name: s["levels"][np.argmax(s["shares"])] if s["kind"] == "category" else s["mean"]
            for name, s in self.sources.items()
        }
        return self._centred(pd.DataFrame([typical | dict(values)], index=["the profile"]))[0]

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


def _as_levels(column: pd.Series, seen: Sequence[str] = ()) -> pd.Series:
    """Text with each accent encoded one way, and spelled as in `seen` whatever its letter case."""
    text, known = as_text(column), {fold(level): level for level in seen}
    spellings = {
        cell: cell if cell in seen else known.get(fold(cell), normalize("NFC", cell))
        for cell in text.dropna().unique()
    }
    return text.map(spellings).astype("str")


def subject_table(
    visits: pd.DataFrame, formula: str, sources: Mapping[str, Any] | None = None
) -> pd.DataFrame:
    """The formula's columns with one row a subject, empty where a subject has no value."""
    columns = {}
    for name in variables(formula).names:
        column = visits[find_column(visits, name)]
        if sources:
            numbers = not isinstance(sources[name].get("levels", [0])[0], str)
        else:
            numbers = is_mostly_numeric(column) and not isinstance(
                column.dtype, pd.CategoricalDtype
            )
        if numbers:
            column = pd.Series(numeric_column(visits, name), visits.index)
        elif sources:
            column = _as_levels(column, sources[name]["levels"])
        elif isinstance(column.dtype, pd.CategoricalDtype):
            levels = _as_levels(column.cat.categories.to_series()).unique()
            column = _as_levels(column).astype(pd.CategoricalDtype(levels))
        else:
            column = _as_levels(column)
        columns[name] = per_subject(visits, column.rename(name), "Covariate")
    return pd.DataFrame(columns)


def _refuse_empty(table: pd.DataFrame) -> None:
    for name, column in table.items():
        if len(empty := table.index[column.isna()]):
            raise InputError(
                f"Covariate {name!r} is empty for subject {empty[0]!r} ({len(empty):,} in all). "
                "Fill it in; a fit can instead leave them out with missing_covariates='drop'."
            )


def _refuse_unseen(column: pd.Series, unseen: pd.Series, seen: object) -> None:
    for subject, value in column[unseen].head(1).items():
        raise InputError(
            f"Covariate {column.name!r} is {value!r} for {subject!r}, but the fit saw only {seen}."
        )


def _refuse_codes(column: pd.Series, low: float, high: float) -> None:
    for subject, value in column[looks_coded(column.to_numpy(), low, high, 3)].head(1).items():
        raise InputError(
            f"Covariate {column.name!r} is {value:g} for subject {subject!r}, which looks like a "
            f"code for a missing value. If it is one, read the table with missing=[{value:g}]; if "
            f"it is real, rescale the column or make it a category with C({column.name})."
        )


def _describe(column: pd.Series, categorical: bool) -> dict[str, Any]:
    numbers = column.dtype.kind == "f"
    counts = (column if numbers else column.astype(str)).value_counts(normalize=True).sort_index()
    if isinstance(column.dtype, pd.CategoricalDtype):
        counts = counts[[level for level in map(str, column.cat.categories) if level in counts]]
    if len(counts) == 1:
        raise InputError(f"Covariate {column.name!r} is {counts.index[0]} for every subject.")
    values = [int(x) if numbers and x.is_integer() else x for x in counts.index.tolist()]
    levels = {"levels": values, "shares": counts.tolist()}
    if categorical or not numbers:
        spellings = pd.Series(values).astype(str).groupby(lambda i: fold(values[i]))
        if twins := next((list(group) for _, group in spellings if len(group) > 1), None):
            raise InputError(
                f"Covariate {column.name!r} spells one level in two ways: {twins}. Use one, or if "
                "they are different levels, names that differ in more than letter case."
            )
        if len(counts) > MOST_COLUMNS:
            raise InputError(f"Covariate {column.name!r} has over {MOST_COLUMNS} levels.")
        return {"kind": "category", **levels}
    # A centred scale such as -2 to 2 runs into the negative codes without a gap.
    run = [-1, *takewhile(counts.__contains__, range(-2, -10, -1))]
    plain = column[~column.isin(set(USUAL_CODES) - set(run))]
    if plain.nunique() > 1:
        _refuse_codes(column, plain.min(), plain.max())
    mean, sd = float(column.mean()), float(column.std(ddof=0))
    if values in ([0, 1], [1, 2]):
        return {"kind": "binary", "mean": mean, **levels}
    signs = {"positive": bool(column.min() > 0), "signed": bool(column.min() < 0)}
    return {"kind": "number", "mean": mean, "sd": sd, **signs}


def _matrix(formula: str, sources: Mapping[str, Any], table: pd.DataFrame) -> pd.DataFrame:
    import formulaic

    typed = {}
    for name in variables(formula).names:
        column, levels = table[name], sources[name].get("levels", [0])
        text = isinstance(levels[0], str)
        column = _as_levels(column, levels) if text else pd.to_numeric(column, "coerce") * 1.0
        category = sources[name]["kind"] == "category"
        unseen = ~column.isin(levels) if category else column.isna()
        _refuse_unseen(table[name], unseen, levels if category else "numbers")
        typed[name] = pd.Categorical(column, levels) if category else column.to_numpy()
    try:
        with np.errstate(all="ignore"):
            matrix = formulaic.model_matrix(
                formula, pd.DataFrame(typed), context={}, na_action="ignore"
            )
    except formulaic.errors.FormulaicError as error:
        raise InputError(f"covariates={formula!r} cannot be evaluated: {error}") from None
    matrix = pd.DataFrame(matrix).drop(columns="Intercept").astype(float)
    for row, position in np.argwhere(~np.isfinite(matrix.to_numpy()))[:1]:
        term = matrix.columns[position]
        raise InputError(f"Covariate {term!r} is not finite for subject {table.index[row]!r}.")
    return matrix


def learn_covariates(formula: str, table: pd.DataFrame) -> Covariates:
    """The coding of a training cohort's `subject_table`."""
    _refuse_empty(table)
    categorical = variables(formula).categorical
    sources = {str(name): _describe(column, name in categorical) for name, column in table.items()}
    matrix = _matrix(formula, sources, table)
    if matrix.shape[1] > MOST_COLUMNS:
        raise InputError(
            f"The covariates make {matrix.shape[1]} columns; the limit is {MOST_COLUMNS}."
        )
    if len(constant := matrix.columns[matrix.nunique() == 1]):
        raise InputError(f"Covariate {constant[0]!r} is the same for every subject.")
    mean, sd = tuple(matrix.mean().tolist()), tuple(matrix.std(ddof=0).tolist())
    return Covariates(formula, sources, tuple(matrix.columns), mean, sd)
