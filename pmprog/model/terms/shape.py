"""A feature with no ends is a line on a learned scale, which can be steeper on one side.

The scale is a hyperbola, `y + bend * (sqrt(1 + y^2) - 1)`, in standard deviations from the mean.
It is straight far out on both sides, so it stays safe beyond the values that were seen.
"""

import numpy as np

from pmprog.compile.expressions import FEATURE, Expr
from pmprog.data.features import CONTINUOUS
from pmprog.data.outcomes import OPEN
from pmprog.model.declarations import Derived, Formula, Parameter, Structure, normal
from pmprog.model.spec import Spec
from pmprog.model.term import Term


def _unscaled(unscaled: Expr, bend: Expr) -> Expr:
    shifted, squares = unscaled + bend, 1 - bend**2
    return (shifted - bend * (shifted**2 + squares) ** 0.5) / squares


def term(spec: Spec) -> Term | None:
    bent = [o.standardised and o.family in CONTINUOUS and o.limits == OPEN for o in spec.outcomes]
    if "shape" not in spec.extras or not any(bent):
        return None
    hooks: dict[str, Formula] = {
        "scaled": lambda scaled, bend: scaled + bend * ((1 + scaled**2) ** 0.5 - 1),
        "scale_slope": lambda scale_slope, y, bend: (
            scale_slope * (1 + bend * (y / (1 + y**2) ** 0.5))
        ),
        "unscaled": _unscaled,
    }
    formulas = {"bend": Derived(lambda bend_raw: np.tanh(bend_raw), (FEATURE,), bent)}
    return Term(
        "shape",
        {"bend_raw": Parameter(normal(0, 0.4), (FEATURE,), bent, "auxiliary")},
        features=[name for name, chosen in zip(spec.names, bent, strict=True) if chosen],
        structure=Structure(formulas, hooks),
    )
