"""The circumstances of a visit: its treatments, its adjustments and its site.

They are kept in a cohort's `columns`, both as they were recorded and as the terms read them.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from pmprog.data.cohort import Cohort
from pmprog.data.covariates import subject_table
from pmprog.data.sites import NEW
from pmprog.model import dosing
from pmprog.model.declarations import Values
from pmprog.model.spec import Spec

ADJUSTED_BY = "adjustment by {}"
"""A column of the table, as recorded."""
ADJUSTMENT = "adjustment {}"
"""A column of the design."""
GROUP = "group: position"
UNKNOWN = "covariate {}: unknown"


def adjustment_columns(spec: Spec, values: Mapping[str, np.ndarray], ids: Any) -> Values:
    """The designs, from the recorded `values` of these `ids`. An empty row is at the reference."""
    found: Values = {}
    for adjustment in spec.adjustments:
        design = np.nan_to_num(adjustment.design(values, ids))
        found |= zip(map(ADJUSTMENT.format, spec.places_of(adjustment)), design.T, strict=True)
    return found


def with_circumstances(spec: Spec, cohort: Cohort, visits: pd.DataFrame) -> Cohort:
    """`cohort`, with those of the table that it was made from."""
    measured, values = ~np.isnan(cohort.y), dict[str, np.ndarray]()
    for adjustment in spec.adjustments:
        needed = measured[:, np.isin(spec.names, adjustment.features)].any(1)
        values |= adjustment.read(visits, needed)
    found = {ADJUSTED_BY.format(name): x for name, x in values.items()}
    found |= adjustment_columns(spec, values, visits["ID"])
    if spec.groups:
        found[GROUP] = spec.groups.read(visits)
    if (covariates := spec.covariates) and covariates.covariance:
        lacks = covariates.unknown(subject_table(visits, covariates.formula, covariates.sources))
        found |= {UNKNOWN.format(j): 1.0 * x for j, x in enumerate(lacks[cohort.subject].T)}
    for i, regimen in enumerate(spec.regimens):
        found[dosing.RECORDED.format(i)] = regimen.read(visits, measured.any(1))
    cohort = replace(cohort, columns=cohort.columns | found)
    if not spec.regimens:
        return cohort
    doses = dosing.visit_columns(spec.regimens, cohort, spec.trial_length)
    return replace(cohort, columns=cohort.columns | doses)


def reference_columns(spec: Spec) -> dict[str, float]:
    """Where the typical course is given: untreated, and outside any trial or site."""
    names = [ADJUSTMENT.format(j) for j in range(len(spec.coords["adjustment"]))]
    for j in range(len(spec.treatments)):
        names += [dosing.DOSE.format(j), dosing.EXPOSURE.format(j), *dosing.TRIAL]
    return dict.fromkeys(names, 0.0)


def unknown_covariates(spec: Spec, columns: Mapping[str, np.ndarray], size: int) -> np.ndarray:
    """(row, covariate): which entries of the design are averaged over."""
    names = map(UNKNOWN.format, range(len(spec.coords["covariate"])))
    found = [columns.get(name, np.zeros(size)) > 0 for name in names]
    return np.array(found, bool).reshape(len(found), size).T


def suited_to(spec: Spec, cohort: Cohort | None) -> Spec:
    """The same population, with traits for whatever is unknown of these subjects."""
    columns, size = (cohort.columns, len(cohort.time)) if cohort else ({}, 0)
    n_unknown = int(unknown_covariates(spec, columns, size).sum(1).max(initial=0))
    groups = spec.groups and replace(spec.groups, with_new=NEW in columns.get(GROUP, ()))
    if (n_unknown, groups) == (spec.n_unknown, spec.groups):
        return spec
    return replace(spec, n_unknown=n_unknown, groups=groups)


def like_with_like(spec: Spec, cohort: Cohort) -> Cohort:
    """With only the values that have the relief and adjustments of the subject's last.

    Relief or practice can make a worsening feature seem to improve, and these values do not.
    """
    y = cohort.y.copy()
    relief = [dosing.DOSE.format(j) for j, t in enumerate(spec.treatments) if t.relieves]
    for name, values in zip(spec.names, y.T, strict=True):
        own = [j for a in spec.adjustments if name in a.features for j in spec.places_of(a)]
        for key in [*relief, *map(ADJUSTMENT.format, own)]:
            column = pd.Series(cohort.columns[key]).where(~np.isnan(values))
            values[column != column.groupby(cohort.subject).transform("last")] = np.nan
    return replace(cohort, y=y)
