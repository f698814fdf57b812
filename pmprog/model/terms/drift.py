"""A subject's logit of each feature wanders about its course: an Ornstein-Uhlenbeck process.

The first visit may also stand apart in everyone, through unfamiliar tests or criteria for entry.
"""

import numpy as np

from pmprog.compile.arrays import Labelled
from pmprog.compile.expressions import FEATURE
from pmprog.model.declarations import Formula, Parameter, State, Structure, log_normal
from pmprog.model.priors import Prior
from pmprog.model.spec import Spec
from pmprog.model.term import Term


def term(spec: Spec) -> Term | None:
    if "drift" not in spec.extras:
        return None
    centres = spec.centres
    follow_up, gap = centres["follow_up"], spec.timing.gap
    logit_sd = np.array(centres["logit_sd"])
    scale = 0.3 * np.sqrt(gap / follow_up) * logit_sd
    drift = State(
        spread=lambda drift_std, volatility, drift_range, usual_gap: (
            drift_std * volatility * (1 - np.exp(-2 * usual_gap / drift_range)) ** -0.5
        ),
        persistence=lambda time_between, drift_range: np.exp(-time_between / drift_range),
        start=lambda drift_std, unsteadiness: drift_std * unsteadiness,
        mean=lambda time, entry, first_visit=0.0: first_visit * (time == entry),
    )
    parameters = {
        "drift_std": Parameter(log_normal(scale, 0.5), (FEATURE,), may_vanish=True),
        "drift_range": Parameter(Prior("InverseGamma", alpha=4, beta=8 * follow_up)),
        "first_visit": Parameter(
            Prior("StudentT", nu=4, mu=0, sigma=0.08 * logit_sd),
            (FEATURE,),
            used=spec.first_visit,
        ),
    }
    formulas: dict[str, Formula] = dict.fromkeys(("unsteadiness", "volatility"), lambda: 1.0)
    structure = Structure(
        formulas,
        constants={"usual_gap": Labelled(gap, ())},
        defaults={"noise_std": log_normal(0.8 * np.array(centres["jitter"]), 0.5)},
        states={"drift": drift},
    )
    return Term("drift", parameters, structure=structure)
