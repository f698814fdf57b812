"""Columns that may change between visits, such as the scanner, shift a feature's logit."""

import numpy as np

from pmprog.compile.expressions import FEATURE, Expr
from pmprog.model.circumstances import ADJUSTMENT
from pmprog.model.declarations import Parameter, Structure, normal
from pmprog.model.spec import Spec
from pmprog.model.term import Term
from pmprog.model.terms.treatment import selectors, weighted_columns


def term(spec: Spec) -> Term | None:
    if not spec.adjustments:
        return None
    names = spec.coords["adjustment"]
    used, scale = np.zeros((len(names), len(spec.names)), bool), np.ones((len(names), 1))
    for adjustment in spec.adjustments:
        coding, rows = adjustment.coding, spec.places_of(adjustment)
        used[rows] = np.isin(spec.names, adjustment.features)
        scale[rows, 0] = np.divide(coding.widening, coding.sd)
    effect = Parameter(normal(0, scale * spec.centres["logit_sd"]), ("adjustment", FEATURE), used)

    def shifted(logit: Expr, adjust_effect: Expr) -> Expr:
        return logit + weighted_columns(adjust_effect, "adjustment", ADJUSTMENT, used.any(1))

    structure = Structure(hooks={"logit": shifted}, constants=selectors("adjustment", len(names)))
    return Term("adjustments", {"adjust_effect": effect}, structure=structure)
