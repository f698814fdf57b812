"""What a training cohort settles about its treatments, adjustments and groups."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from pmprog.data.adjustments import Adjustment, learn_adjustment
from pmprog.data.cohort import Cohort
from pmprog.data.design import refuse_redundant
from pmprog.data.disclosure import FEWEST
from pmprog.data.formulas import variables
from pmprog.data.names import has_column
from pmprog.data.sites import learn_groups
from pmprog.data.treatments import Treatment, learn_regimen
from pmprog.errors import InputError
from pmprog.model.circumstances import ADJUSTED_BY, with_circumstances
from pmprog.model.columns import ColumnSummary
from pmprog.model.dosing import RECORDED, recorded
from pmprog.model.spec import Spec


def _refuse_two_roles(
    spec: Spec, treatments: Sequence[Treatment], adjust: Mapping[str, str]
) -> None:
    covariates = list(spec.covariates.sources) if spec.covariates else []
    for treatment in treatments:
        roles = {"a feature": spec.names, "a covariate": covariates}
        roles["an adjustment"] = [x for f in adjust.values() for x in variables(f).names]
        for role, names in roles.items():
            if has_column(names, treatment.column):
                raise InputError(
                    f"{treatment.column!r} is both a treatment and {role}, and the two would "
                    "share out one effect. Give it one role."
                )
    for feature, formula in adjust.items():
        if has_column(list(variables(formula).names), feature):
            raise InputError(f"Feature {feature!r} cannot be adjusted for itself.")


def _adjustments(
    spec: Spec, cohort: Cohort, visits: pd.DataFrame, adjust: Mapping[str, str]
) -> tuple[Adjustment, ...]:
    """Features with the same formula share its coding, and each has its own coefficients."""
    found = []
    for formula in dict.fromkeys(adjust.values()):
        features = tuple(name for name, own in adjust.items() if own == formula)
        measured = ~np.isnan(cohort.y[:, np.isin(spec.names, features)]).all(1)
        found.append(learn_adjustment(visits, formula, features, measured))
    return tuple(found)


def _trial_length(cohort: Cohort) -> float:
    """The longest follow-up that several subjects reach, rounded so that it is nobody's own."""
    spans = np.sort(cohort.last_time - cohort.first_time)
    return float(f"{spans[spans > 0][-FEWEST:][0]:.2g}")


def learn_circumstances(
    spec: Spec,
    cohort: Cohort,
    visits: pd.DataFrame,
    treatments: Sequence[Treatment],
    adjust: Mapping[str, str],
    groups: str | None,
) -> tuple[Spec, Cohort]:
    """The model and the cohort with all three. `adjust` has a formula by feature."""
    _refuse_two_roles(spec, treatments, adjust)
    measured = ~np.isnan(cohort.y).all(1)
    spec = replace(
        spec,
        regimens=tuple(learn_regimen(visits, treatment, measured) for treatment in treatments),
        trial_length=_trial_length(cohort) if any(t.randomised for t in treatments) else 0.0,
        adjustments=_adjustments(spec, cohort, visits, adjust),
        groups=learn_groups(visits, groups) if groups else None,
    )
    cohort = with_circumstances(spec, cohort, visits)
    if len(treatments) > 1:
        doses = pd.DataFrame(recorded(spec.regimens, cohort), columns=spec.coords["treatment"])
        refuse_redundant(doses, "Treatment")
    names = [ADJUSTED_BY.format(name) for each in spec.adjustments for name in each.labels]
    names += [RECORDED.format(i) for i, t in enumerate(treatments) if not t.randomised]
    habits = {name: ColumnSummary.of(cohort.columns[name], cohort) for name in names}
    return replace(spec, habits=habits), cohort
