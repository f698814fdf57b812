"""Each subject's clock: a reference time `tau` and a log acceleration `xi`."""

import numpy as np

from pmprog.compile.expressions import Expr
from pmprog.model.declarations import Parameter, Structure, Trait, log_normal, normal
from pmprog.model.spec import Spec
from pmprog.model.term import Term


def _elapsed(time: Expr, entry: Expr, since_entry: Expr, tau: Expr) -> Expr:
    """Unless a term bends the clock, the time of entry cancels."""
    return (time if since_entry is time - entry else entry + since_entry) - tau


def term(spec: Spec) -> Term:
    timing = spec.timing
    tau_mean = normal(timing.centre, 2 * timing.spread)
    if "entry" in spec.extras:  # `g` makes up for any other value, so this one is a convention
        tau_mean = normal(timing.entry_mean, timing.spread / 20)
    return Term(
        "clock",
        parameters={
            "tau_mean": Parameter(tau_mean),
            "tau_std": Parameter(log_normal(spec.stage_spread, 1)),
            "xi_std": Parameter(log_normal(0.5, 0.7)),
        },
        traits={
            "xi": Trait("xi_spread", multiplies=lambda slope, clock_rate=1.0: slope * clock_rate),
            "tau": Trait("tau_spread", linear=True),
        },
        structure=Structure(
            formulas={
                "xi_mean": lambda: 0.0,
                "xi_centre": lambda xi_mean: xi_mean,
                "xi_spread": lambda xi_std: xi_std,
                "tau_spread": lambda tau_std: tau_std,
                "tau_centre": lambda tau_mean: tau_mean,
                "since_entry": lambda time, entry: time - entry,
                "elapsed": _elapsed,
                "rt": lambda xi, elapsed: np.exp(xi) * elapsed,
            },
            subject_data={"entry": ((), lambda cohort: cohort.first_time)},
        ),
    )
