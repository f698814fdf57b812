"""Each subject's clock: a reference time `tau` and a log acceleration `xi`."""

import numpy as np

from pmprog.model.declarations import Parameter, Structure, Trait, log_normal, normal
from pmprog.model.spec import Spec
from pmprog.model.term import Term


def term(spec: Spec) -> Term:
    centre, spread = spec.timing.centre, spec.timing.spread
    return Term(
        "clock",
        parameters={
            "tau_mean": Parameter(normal(centre, 2 * spread)),
            "tau_std": Parameter(log_normal(spread, 1)),
            "xi_std": Parameter(log_normal(0.5, 0.7)),
        },
        traits={
            "xi": Trait("xi_std", multiplies=lambda slope: slope),
            "tau": Trait("tau_std", linear=True),
        },
        structure=Structure(
            formulas={
                "tau_centre": lambda tau_mean: tau_mean,
                "elapsed": lambda time, tau: time - tau,
                "rt": lambda xi, elapsed: np.exp(xi) * elapsed,
            }
        ),
    )
