"""Sources: the few ways in which subjects' patterns across the features differ.

The space shifts are orthogonal to the logits' slopes, so they cannot imitate `tau`.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from pmprog.compile.expressions import FEATURE, total
from pmprog.data.cohort import Cohort
from pmprog.data.grouping import trends
from pmprog.model import curves
from pmprog.model.declarations import (
    Derived,
    Parameter,
    Rotation,
    Structure,
    Trait,
    Values,
    normal,
)
from pmprog.model.families import on_curve_scale, rough_logits
from pmprog.model.regression import principal_axes
from pmprog.model.spec import Spec
from pmprog.model.term import Term

_ADVICE = (
    "Try another number of sources. A yes/no feature that never goes back, such as a diagnosis, is "
    "better declared as an event."
)


def _start(spec: Spec, cohort: Cohort, value: Callable[[str], np.ndarray]) -> Values:
    """Loadings of zero are a saddle, so those start from the subjects' principal components."""
    if value("betas").any():
        return {}
    values = on_curve_scale(spec.outcomes, cohort.y)
    means = np.column_stack([trends(cohort.subject, cohort.time, y).mean for y in values.T])
    logits = rough_logits(spec.outcomes, means)
    gaps = np.nan_to_num(logits - np.nanmean(logits, 0))
    shifts = gaps @ curves.orthogonal_basis(value("slope"))
    lengths, axes = principal_axes(shifts.T / np.sqrt(len(shifts)))
    return {"betas": (axes * np.maximum(lengths, 0.05))[:, : spec.n_sources]}


def term(spec: Spec) -> Term | None:
    if not spec.n_sources:
        return None
    mixing_matrix = Derived(
        lambda basis, betas, metric: total(basis * betas, "basis") / metric,
        ("source", FEATURE),
        advice=_ADVICE,
    )
    return Term(
        "sources",
        {"betas": Parameter(normal(0, 1), ("basis", "source"), role="auxiliary", advice=_ADVICE)},
        traits={"sources": Trait(1.0, ("source",), linear=True)},
        structure=Structure(
            formulas={"mixing_matrix": mixing_matrix},
            hooks={
                "space_shifts": lambda space_shifts, sources, mixing_matrix: (
                    space_shifts + total(sources * mixing_matrix, "source")
                )
            },
            rotation=Rotation(
                "source", "betas", lambda metric, mixing_matrix: metric * mixing_matrix
            ),
            start=partial(_start, spec),
        ),
    )
