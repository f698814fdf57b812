"""A subject's logit of each feature wanders about its course: an Ornstein-Uhlenbeck process.

The first visit may also stand apart in everyone, through unfamiliar tests or the criteria for entry.
"""

import numpy as np

from pmprog.compile.arrays import Labelled
from pmprog.compile.expressions import FEATURE
from pmprog.model.declarations import Parameter, State, Structure, log_normal
from pmprog.model.priors import Prior
from pmprog.model.spec import Spec
from pmprog.model.term import Term


def term(spec: Spec) -> Term | None:
    if "drift" not in spec.extras:
        return None
    follow_up, gap = spec.centres["follow_up"], spec.timing.gap
    logit_sd = np.array(spec.centres["logit_sd"])
    scale = 0.3 * np.sqrt(gap / follow_up) * logit_sd
    drift = State(
        spread=lambda drift_std, volatility, drift_range, usual_gap: (
            drift_std * volatility * (1 - np.exp(-2 * usual_gap / drift_range)) ** -0.5
        ),
        persistence=lambda time_between, drift_range: np.exp(-time_between / drift_range),
        mean=lambda time, entry, first_visit=0.0: first_visit * (time == entry),
    )
    parameters = {
        "drift_std": Parameter(log_normal(scale, 0.6), (FEATURE,)),
        "drift_range": Parameter(log_normal(2 * follow_up, 0.7)),
        "first_visit": Parameter(
            Prior("StudentT", nu=4, mu=0, sigma=0.06 * logit_sd),
            (FEATURE,),
            used=spec.centres["first_visit_shows"] and not spec.centres.get("first_visit_named"),
        ),
    }
    constants = {"usual_gap": Labelled(gap, ())}
    structure = Structure({"volatility": lambda: 1.0}, constants=constants, states={"drift": drift})
    return Term("drift", parameters, structure=structure)
