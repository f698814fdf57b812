"""The terms that ship with pmprog, one to a file.

Each entry of the table makes its `Term` for a `Spec`, or gives None if that model does not have it.
Hooks apply in the table's order, and users' terms come after these.
"""

from collections.abc import Callable

from pmprog.model.spec import Spec
from pmprog.model.term import Term
from pmprog.model.terms import (
    adjustments,
    clock,
    correlation,
    course,
    covariates,
    drift,
    entry,
    event,
    feature_speeds,
    groups,
    own_slopes,
    scatter,
    shape,
    sources,
    steepness,
    subtypes,
    treatment,
    trial_course,
    unknown_covariates,
)

TERMS: dict[str, Callable[[Spec], Term | None]] = {
    "clock": clock.term,
    "course": course.term,
    "steepness": steepness.term,
    "sources": sources.term,
    "feature_speeds": feature_speeds.term,
    "covariates": covariates.term,
    "event": event.term,
    "subtypes": subtypes.term,
    "correlation": correlation.term,
    "entry": entry.term,
    "own_slopes": own_slopes.term,
    "drift": drift.term,
    "scatter": scatter.term,
    "shape": shape.term,
    "treatment": treatment.term,
    "trial_course": trial_course.term,
    "adjustments": adjustments.term,
    "groups": groups.term,
    "unknown_covariates": unknown_covariates.term,
}
