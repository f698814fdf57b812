"""Each site, or other group of subjects, has a partly pooled offset in each feature's logit.

The offsets average to zero over the cohort, so the typical course is that of its average site.
"""

from typing import Any

import numpy as np

from pmprog.compile.arrays import Labelled
from pmprog.compile.expressions import FEATURE, ZERO, Expr, total
from pmprog.data.cohort import Cohort
from pmprog.data.sites import NEW
from pmprog.model.circumstances import GROUP
from pmprog.model.declarations import (
    Derived,
    Formula,
    Parameter,
    Structure,
    Trait,
    log_normal,
    normal,
)
from pmprog.model.spec import Spec
from pmprog.model.term import Term

_EACH = ("group", FEATURE)


def _positions(cohort: Cohort) -> np.ndarray:
    return cohort.columns[GROUP][cohort.bounds[:-1]]


def _logit(
    logit: Expr,
    own_offset: Expr,
    group_std: Expr,
    group_mean: Expr,
    new_group: Expr = ZERO,
    in_new_group: Expr = ZERO,
) -> Expr:
    return logit + own_offset + in_new_group * group_std * (new_group - group_mean)


# The sampler works with `group_raw` stretched about its mean, by how far the data narrow it. That
# is the centred form for a large group and the non-centred form for a small one.
def _stretch(group_std: Expr, group_information: Expr) -> Expr:
    return (1 + group_information * group_std**2) ** 0.5


def _stretched(group_raw: Expr, group_stretch: Expr, group_share: Expr) -> Expr:
    weights = group_share * group_stretch
    mean = total(weights * group_raw, "group") / total(weights, "group")
    return mean + (group_raw - mean) * group_stretch


def _unstretched(group_stretched: Expr, group_stretch: Expr, group_share: Expr) -> Expr:
    mean = total(group_share * group_stretched, "group")
    return mean + (group_stretched - mean) / group_stretch


def _log_jacobian(group_stretch: Any, group_share: Expr) -> Expr:
    of_mean: Any = total(group_share * group_stretch, "group")
    return total(np.log(of_mean) - total(np.log(group_stretch), "group"), FEATURE)


def term(spec: Spec) -> Term | None:
    """A subject from a group that the fit did not see has its offsets as traits."""
    if not (groups := spec.groups):
        return None
    scale = np.array(spec.centres["logit_sd"])
    parameters = {
        "group_std": Parameter(log_normal(0.2 * scale, 0.7), (FEATURE,)),
        "group_raw": Parameter(normal(0, 1), _EACH, role="auxiliary"),
    }
    formulas: dict[str, Formula | Derived] = {
        "group_mean": lambda group_raw, group_share: total(group_share * group_raw, "group"),
        "group_offset": Derived(
            lambda group_std, group_raw, group_mean: group_std * (group_raw - group_mean), _EACH
        ),
        "group_stretch": _stretch,
        "groups_log_jacobian": _log_jacobian,
        "own_offset": lambda in_group, group_offset: total(in_group * group_offset, "group"),
    }
    every = np.arange(len(groups.labels))
    subject_data: dict[str, Any] = {
        "in_group": (("group",), lambda cohort: 1.0 * (_positions(cohort)[:, None] == every))
    }
    if groups.with_new:
        subject_data["in_new_group"] = ((), lambda cohort: 1.0 * (_positions(cohort) == NEW))
    constants = {
        "group_share": Labelled(groups.shares, ("group",)),
        "group_information": Labelled(2 * np.outer(groups.sizes, scale**-2), _EACH),
    }
    structure = Structure(
        formulas,
        {"logit": _logit},
        constants,
        subject_data,
        working={"group_stretched": Derived(_stretched, _EACH)},
        replaced={"group_raw": _unstretched},
    )
    traits = {"new_group": Trait(1.0, (FEATURE,))} if groups.with_new else {}
    return Term("groups", parameters, traits=traits, structure=structure)
