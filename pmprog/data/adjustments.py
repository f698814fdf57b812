"""Adjustments: formulas of columns that may change between visits, and shift one feature each."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pmprog.data.changing import as_written, labels_of, read_column
from pmprog.data.covariates import Covariates, learn_covariates
from pmprog.data.formulas import variables
from pmprog.errors import InputError

ROLE = "Adjustment"


@dataclass(frozen=True)
class Adjustment:
    """One formula, and the features that have it.

    Its *values* are a dict of its columns' numbers, or of positions among their labels.
    """

    features: tuple[str, ...]
    coding: Covariates
    labels: dict[str, list[str]]
    reference: tuple[float, ...]
    """The mean of each column of the design at first visits. The typical course is given there."""

    def read(self, visits: pd.DataFrame, needed: np.ndarray) -> dict[str, np.ndarray]:
        return {n: read_column(visits, n, x, needed, ROLE) for n, x in self.labels.items()}

    def design(self, values: Mapping[str, np.ndarray], ids: Any) -> np.ndarray:
        """(row, column), counted from the reference. It is NaN where a value is empty."""
        table, full = _table(values, self.labels, ids)
        found = np.full((len(full), len(self.reference)), np.nan)
        if full.any():
            try:
                found[full] = self.coding.design(table) + self.coding.mean - self.reference
            except InputError as error:
                raise _reworded(error, self.features) from None
        return found


def _table(
    values: Mapping[str, np.ndarray], labels: Mapping[str, list[str]], ids: Any
) -> tuple[pd.DataFrame, np.ndarray]:
    """The full rows as a formula reads them, indexed by subject, and which rows those are."""
    full = ~np.isnan([values[name] for name in labels]).any(0)
    columns = {name: as_written(values[name][full], x) for name, x in labels.items()}
    return pd.DataFrame(columns, np.asarray(ids)[full]), full


def _reworded(error: InputError, features: tuple[str, ...]) -> InputError:
    """The coding is that of covariates, and so are its messages."""
    text = str(error).replace("Covariate", "Column").replace("covariates=", "adjust=")
    return InputError(f"In the adjustment of {features[0]!r}: {text}")


def learn_adjustment(
    visits: pd.DataFrame, formula: str, features: tuple[str, ...], measured: np.ndarray
) -> Adjustment:
    """`measured` marks the visits at which any of these features has a value."""
    labels = {name: list(labels_of(visits[measured], name)) for name in variables(formula).names}
    values = {name: read_column(visits, name, x, measured, ROLE) for name, x in labels.items()}
    table, _ = _table(
        {n: np.where(measured, x, np.nan) for n, x in values.items()}, labels, visits["ID"]
    )
    try:
        coding = learn_covariates(formula, table.astype({n: "str" for n in labels if labels[n]}))
        first = coding.design(table[~table.index.duplicated()]).mean(0) + coding.mean
    except InputError as error:
        raise _reworded(error, features) from None
    return Adjustment(features, coding, labels, tuple((first.round(12) + 0.0).tolist()))
