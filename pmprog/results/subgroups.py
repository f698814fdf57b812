"""Subjects' values of a covariate, their arm or their site, and the groups that those make."""

import re
from collections.abc import Mapping
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from pmprog.data.cohort import Cohort
from pmprog.data.covariates import Covariates
from pmprog.data.disclosure import FEWEST
from pmprog.errors import InputError
from pmprog.model.circumstances import GROUP, unknown_covariates
from pmprog.model.dosing import RECORDED
from pmprog.model.spec import Spec

NOT_KNOWN = "not known"


def source_of(spec: Spec, name: str) -> tuple[Covariates, Mapping[str, Any]]:
    if not spec.covariates or not isinstance(name, str) or name not in spec.covariates.sources:
        known = list(spec.covariates.sources) if spec.covariates else "none"
        raise InputError(f"by={name!r} must be a covariate of this model, which has {known}.")
    return spec.covariates, spec.covariates.sources[name]


def known_design(spec: Spec, cohort: Cohort) -> np.ndarray:
    """`cohort.x`, with NaN for what the fit averaged over."""
    unknown = unknown_covariates(spec, cohort.columns, len(cohort.time))[cohort.bounds[:-1]]
    return np.where(unknown, np.nan, cohort.x)


def covariate_values(spec: Spec, x: np.ndarray, name: str) -> pd.Series | None:
    """Read back from the design `x`, since a fit keeps nothing else. Levels are categorical.

    It is None if the formula has the covariate only transformed, or only in an interaction.
    """
    covariates, source = source_of(spec, name)
    if "levels" not in source:
        if name not in covariates.columns:
            return None
        return pd.Series(x[:, covariates.columns.index(name)] + covariates.reference[name]).round(
            10
        )
    rows = covariates.profiles(*({name: level} for level in source["levels"]))
    own = (np.ptp(rows, axis=0) > 0) & [_is_main_effect(c, name) for c in covariates.columns]
    matches = np.isclose(x[:, None, own], rows[:, own]).all(-1)
    known = ~np.isnan(x[:, own]).any(1)
    if (matches[known].sum(1) != 1).any():
        return None
    codes = np.where(known, matches.argmax(1), -1)
    return pd.Series(pd.Categorical.from_codes(codes, source["levels"]))


def _is_main_effect(column: str, name: str) -> bool:
    """A colon joins the parts of an interaction, unless it is in a name or a level."""
    return ":" not in re.sub(r"\[.*?\]", "", column.replace(name, ""))


def arm_columns(spec: Spec) -> list[str]:
    return [x.treatment.column for x in spec.regimens if x.treatment.randomised]


def memberships(spec: Spec, cohort: Cohort) -> dict[str, pd.Series]:
    """Each subject's arm and site, by column."""
    first, found = cohort.bounds[:-1], {}
    for i, regimen in enumerate(spec.regimens):
        if regimen.treatment.randomised:
            codes = pd.Index(regimen.arms).get_indexer(cohort.columns[RECORDED.format(i)][first])
            found[regimen.treatment.column] = codes, regimen.arm_names
    if spec.groups:
        found[spec.groups.column] = cohort.columns[GROUP][first].astype(int), [*spec.groups.labels]
    return {name: pd.Series(pd.Categorical.from_codes(*x)) for name, x in found.items()}


def _values(spec: Spec, subjects: Cohort | np.ndarray, by: str) -> pd.Series:
    if isinstance(subjects, Cohort):
        if isinstance(by, str) and by in (own := memberships(spec, subjects)):
            return own[by]
        subjects = known_design(spec, subjects)
    if (values := covariate_values(spec, subjects, by)) is None:
        raise InputError(f"To group by {by!r}, the formula must have it as a term of its own.")
    return values


def subgroups(spec: Spec, subjects: Cohort | np.ndarray, by: str) -> dict[Any, np.ndarray]:
    """The members of each arm, site or level of a covariate, or of each third of a number.

    `subjects` is a cohort or a design. Those who lack the covariate are a group if they are enough.
    """
    values = _values(spec, subjects, by)
    if values.dtype != "category":
        cuts = sorted({float(f"{cut:.3g}") for cut in values.quantile([1 / 3, 2 / 3])})
        between = [f"over {low:g} to {high:g}" for low, high in pairwise(cuts)]
        labels = [f"up to {cuts[0]:g}", *between, f"over {cuts[-1]:g}"]
        values = pd.cut(values, [-np.inf, *cuts, np.inf], labels=labels)
    found = {level: np.flatnonzero(values == level) for level in values.cat.categories}
    for level, members in found.items():
        if 0 < len(members) < FEWEST:
            raise InputError(
                f"The group {level!r} of {by!r} has {len(members)} subject(s), and a group needs "
                f"{FEWEST}. Merge it with another, and fit again."
            )
    if values.isna().sum() >= FEWEST:
        found[NOT_KNOWN] = np.flatnonzero(values.isna())
    return {level: members for level, members in found.items() if len(members)}
