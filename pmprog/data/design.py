"""The design matrix of a formula, and how much each of its columns says that the others do not."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pmprog.data.formulas import complaint, variables
from pmprog.data.levels import as_levels, refuse_unseen
from pmprog.errors import InputError


class Design(NamedTuple):
    matrix: pd.DataFrame
    """Without the intercept, and not centred."""
    term: np.ndarray
    """For each column, the position of its term in `variables(formula).terms`."""

    @property
    def finite(self) -> np.ndarray:
        """By row."""
        return np.isfinite(self.matrix.to_numpy()).all(1)

    def checked(self) -> pd.DataFrame:
        """The matrix, if all of it is finite."""
        for row, column in np.argwhere(~np.isfinite(self.matrix.to_numpy()))[:1]:
            name, subject = self.matrix.columns[column], self.matrix.index[row]
            raise InputError(f"Covariate {name!r} is not finite for subject {subject!r}.")
        return self.matrix


def _typed(column: pd.Series, source: Mapping[str, Any]) -> Any:
    levels, category = source.get("levels", [0]), source["kind"] == "category"
    text = isinstance(levels[0], str)
    values = as_levels(column, levels) if text else pd.to_numeric(column, "coerce") * 1.0
    unseen = ~values.isin(levels) if category else values.isna()
    refuse_unseen(column, unseen, levels if category else "numbers")
    return pd.Categorical(values, levels) if category else values.to_numpy()


def evaluate(formula: str, sources: Mapping[str, Any], table: pd.DataFrame) -> Design:
    """One row for each row of `table`."""
    import formulaic

    typed = pd.DataFrame({n: _typed(table[n], sources[n]) for n in variables(formula).names})
    try:
        with np.errstate(all="ignore"):
            found = formulaic.model_matrix(formula, typed, context={}, na_action="ignore")
    except (formulaic.errors.FormulaicError, ValueError) as error:
        known = {name: s["levels"] for name, s in sources.items() if s["kind"] == "category"}
        raise InputError(
            f"covariates={formula!r} cannot be evaluated: {complaint(error)}."
            + " Write ** for powers." * ("^" in formula)
            + f" The levels are {known}." * bool(known)
        ) from None
    sizes = [len(term.columns) for term in found.model_spec.structure]
    matrix = pd.DataFrame(found).drop(columns="Intercept").astype(float).set_axis(table.index)
    return Design(matrix, np.repeat(np.arange(len(sizes)), sizes)[1:])


def _standardised(matrix: pd.DataFrame) -> np.ndarray:
    return ((matrix - matrix.mean()) / matrix.std(ddof=0)).to_numpy()


def refuse_redundant(matrix: pd.DataFrame, role: str = "Covariate") -> None:
    """The priors would share one effect out among columns that say the same."""
    if len(constant := matrix.columns[matrix.nunique() == 1]):
        raise InputError(f"{role} {constant[0]!r} is the same for every subject.")
    standard = _standardised(matrix)
    own = np.abs(np.diag(np.linalg.qr(standard, mode="r"))) / np.sqrt(len(matrix))
    for position in np.flatnonzero(own < 1e-9)[:1]:
        weights = np.linalg.lstsq(standard[:, :position], standard[:, position])[0]
        others = matrix.columns[:position][np.abs(weights) > 1e-6].tolist()
        raise InputError(
            f"{role} {matrix.columns[position]!r} follows exactly from {others}, so their "
            "effects cannot be told apart. Leave one out."
        )


def widening(formula: str, design: Design) -> np.ndarray:
    """For each column, the factor by which its coefficients' priors are widened.

    `age` and its square nearly coincide, so a bend takes large coefficients that cancel. A column's
    prior is therefore scaled to twice what it has of its own beside the other terms in the same
    variables, where that is under its standard deviation.
    """
    terms, standard = variables(formula).terms, _standardised(design.matrix)
    factors = []
    for column, term in zip(standard.T, design.term, strict=True):
        kin = standard[
            :, [other != term and bool(terms[other] & terms[term]) for other in design.term]
        ]
        factors.append(max(0.5 / np.std(column - kin @ np.linalg.lstsq(kin, column)[0]), 1.0))
    return np.array(factors)
