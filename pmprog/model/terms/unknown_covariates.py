"""A covariate that a subject lacks is a trait of theirs, so the fit averages over it.

Given the covariates that they have, the rest are normal, with the moments of the complete subjects.
"""

from collections.abc import Mapping

import numpy as np

from pmprog.compile.expressions import total
from pmprog.data.cohort import Cohort
from pmprog.model.circumstances import unknown_covariates
from pmprog.model.declarations import Structure, Trait
from pmprog.model.spec import Spec
from pmprog.model.term import Term


def spreads(spec: Spec, columns: Mapping[str, np.ndarray], size: int) -> np.ndarray:
    """(row, covariate, unknown): a square root of the covariance of what each row lacks."""
    assert spec.covariates
    return spec.covariates.spreads(unknown_covariates(spec, columns, size), spec.n_unknown)


def term(spec: Spec) -> Term | None:
    if not spec.n_unknown:
        return None

    def read(cohort: Cohort) -> np.ndarray:
        return spreads(spec, cohort.at_visits(cohort.bounds[:-1]).columns, len(cohort))

    structure = Structure(
        hooks={"x": lambda x, x_spread, x_unknown: x + total(x_spread * x_unknown, "unknown")},
        subject_data={"x_spread": (("covariate", "unknown"), read)},
    )
    traits = {"x_unknown": Trait(1.0, ("unknown",), linear=True)}
    return Term("unknown_covariates", traits=traits, structure=structure)
