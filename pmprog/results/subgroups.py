"""Subjects' values of a covariate, and the groups that those make."""

import re
from collections.abc import Mapping
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from pmprog.data.covariates import Covariates
from pmprog.data.disclosure import FEWEST
from pmprog.errors import InputError
from pmprog.model.spec import Spec


def source_of(spec: Spec, name: str) -> tuple[Covariates, Mapping[str, Any]]:
    if not spec.covariates or not isinstance(name, str) or name not in spec.covariates.sources:
        known = list(spec.covariates.sources) if spec.covariates else "none"
        raise InputError(f"by={name!r} must be a covariate of this model, which has {known}.")
    return spec.covariates, spec.covariates.sources[name]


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
    if (matches.sum(1) != 1).any():
        return None
    return pd.Series(pd.Categorical.from_codes(matches.argmax(1), source["levels"]))


def _is_main_effect(column: str, name: str) -> bool:
    """A colon joins the parts of an interaction, unless it is in a name or a level."""
    return ":" not in re.sub(r"\[.*?\]", "", column.replace(name, ""))


def subgroups(spec: Spec, x: np.ndarray, by: str) -> dict[Any, np.ndarray]:
    """The members of each level of a covariate, or of each third of a number."""
    if (values := covariate_values(spec, x, by)) is None:
        raise InputError(f"To group by {by!r}, the formula must have it as a term of its own.")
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
    return {level: members for level, members in found.items() if len(members)}
