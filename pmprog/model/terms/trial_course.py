"""In a randomised trial, the mean course from entry may depart from the curve.

The departure is a step after the first visit, as placebo and practice give, and a parabola. All
arms share it, each on its own clock. So the control arm's course is free, and a treated arm follows
that same course more slowly.
"""

import numpy as np

from pmprog.compile.arrays import Labelled
from pmprog.compile.expressions import FEATURE, ONE, Expr, total
from pmprog.model.declarations import Derived, Formula, Parameter, Structure, normal
from pmprog.model.definition import column
from pmprog.model.dosing import TRIAL
from pmprog.model.spec import Spec
from pmprog.model.term import Term

_EACH = (FEATURE,)


def _logit(
    logit: Expr,
    trial_step: Expr,
    trial_trend: Expr,
    trial_bend: Expr,
    first_dose: Expr,
    is_arm: Expr,
    arm_share: Expr,
    speed_ratio: Expr = ONE,
) -> Expr:
    """The rate is relative to the arms' mean, so it makes no difference which is the control."""
    followed, share, square = map(column, TRIAL)
    own, mean = (
        1 + total((speed_ratio - 1) * dose, "treatment")
        for dose in (is_arm * first_dose, arm_share)
    )
    rate = own / mean
    parabola = (trial_trend + 4 * trial_bend) * rate * share - 4 * trial_bend * rate**2 * square
    return logit + trial_step * followed + parabola


def _beside_slope(trial_trend_raw: Expr, slope: Expr) -> Expr:
    """Where the mean speed is free already, the trend has only the other directions."""
    return trial_trend_raw - slope * total(trial_trend_raw * slope, FEATURE) / total(
        slope**2, FEATURE
    )


def term(spec: Spec) -> Term | None:
    if not spec.trial_length:
        return None
    scale = np.array(spec.centres["logit_sd"])
    parameters = {
        "trial_step": Parameter(normal(0, 0.25 * scale), _EACH),
        "trial_trend_raw": Parameter(normal(0, 0.5 * scale), _EACH, role="auxiliary"),
        "trial_bend": Parameter(normal(0, 0.25 * scale), _EACH),
    }
    # Without the entry term, the differences between early and late entrants also set the speed.
    has_free_speed = "entry" in spec.extras or spec.timing.entry_sd < 0.2 * spec.timing.spread
    trend: Formula = _beside_slope if has_free_speed else lambda trial_trend_raw: trial_trend_raw
    shares = [r.shares[1:] if r.treatment.randomised else [0] * len(r.names) for r in spec.regimens]
    constants = {
        "is_arm": Labelled([each.randomised for each in spec.treatments], ("treatment",)),
        "arm_share": Labelled(np.concatenate(shares), ("treatment",)),
    }
    structure = Structure({"trial_trend": Derived(trend, _EACH)}, constants=constants)
    return Term("trial_course", parameters, logit=_logit, structure=structure)
