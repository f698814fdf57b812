"""A subject may be faster in some features than in others."""

import numpy as np

from pmprog.compile.expressions import FEATURE
from pmprog.model.declarations import Parameter, Structure, Trait, log_normal
from pmprog.model.spec import Spec
from pmprog.model.term import Term


def term(spec: Spec) -> Term | None:
    if not spec.feature_speeds:
        return None
    return Term(
        "feature_speeds",
        {"zeta_std": Parameter(log_normal(0.3, 0.7), (FEATURE,))},
        traits={
            "zeta": Trait("zeta_std", (FEATURE,), multiplies=lambda slope, xi: slope * np.exp(xi))
        },
        structure=Structure(hooks={"own_v0": lambda own_v0, zeta: own_v0 * np.exp(zeta)}),
    )
