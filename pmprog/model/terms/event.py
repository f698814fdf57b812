"""Events. Each cause's log hazard is a line in time, piece by piece, so it has a closed integral.

The classic hazard is linear in time, `rt`, `xi`, the sources and the covariates. The default's
baseline bends at knots, and the features' logits take the place of `rt` and the sources. With the
`entry` term it is also linear in the time of entry, so that it can follow both the time itself,
such as age, and the time since entry.
"""

from typing import Any

import numpy as np

from pmprog.compile.arrays import Labelled
from pmprog.compile.expressions import FEATURE, ZERO, Expr, log_sum_exp, total
from pmprog.data.events import Causes
from pmprog.model import curves
from pmprog.model.declarations import Derived, Formula, Parameter, Structure, normal
from pmprog.model.hazard import cumulative_hazard, observed_causes, quadrature
from pmprog.model.knots import spans
from pmprog.model.priors import Prior
from pmprog.model.spec import Spec
from pmprog.model.term import Term
from pmprog.model.terms.covariates import acting_on, per_sd

BY_STAGE = {"hazard_rt", "hazard_sources"}
"""They follow from `hazard_value`, unless the user gives either a prior of its own."""
_WIDER = 2.5  # `stage_spread` is generous under `entry`, so a strong effect spans several of it
_EACH = ("cause",)

type _Link = tuple[dict[str, Parameter], dict[str, Formula | Derived]]
"""How the hazard follows a subject's course: `hazard_course` is what that adds at the cohort's mean
time, and `hazard_pace` what it adds for each unit of time on their clock."""


def _stage_course(
    hazard_rt: Expr, mean_rt: Expr, hazard_sources: Expr = ZERO, sources: Expr = ZERO
) -> Expr:
    return hazard_rt * mean_rt + total(hazard_sources * sources, "source")


def _by_stage(scale: float) -> _Link:
    parameters = {
        "hazard_rt": Parameter(normal(0, scale), _EACH),
        "hazard_sources": Parameter(normal(0, 1), ("cause", "source")),
    }
    return parameters, {
        "hazard_course": _stage_course,
        "hazard_pace": lambda hazard_rt, xi: hazard_rt * np.exp(xi),
    }


def _value_course(
    hazard_value: Expr,
    mean_rt: Expr,
    space_shifts: Expr,
    metric: Expr,
    own_v0: Expr,
    mean_time: Expr,
    entry: Expr,
    mean_own_slope: Expr = ZERO,
) -> Expr:
    """The logits count from their intercepts, which `hazard_log_rate` stands for."""
    logit = curves.logit(mean_rt, space_shifts, metric, own_v0, 0)
    return total(hazard_value * (logit + mean_own_slope * (mean_time - entry)), FEATURE)


def _value_pace(
    hazard_value: Expr, metric: Expr, own_v0: Expr, xi: Expr, mean_own_slope: Expr = ZERO
) -> Expr:
    return total(hazard_value * (metric * own_v0 * np.exp(xi) + mean_own_slope), FEATURE)


def _by_value(spec: Spec) -> _Link:
    """Past four features the prior narrows, so that their joint effect keeps its spread."""
    scale = min(1, 2 / np.sqrt(len(spec.outcomes))) / np.array(spec.centres["logit_sd"])
    return {"hazard_value": Parameter(normal(0, scale), ("cause", FEATURE))}, {
        "hazard_course": _value_course,
        "hazard_pace": _value_pace,
        "hazard_rt": Derived(
            lambda hazard_value, slope: total(hazard_value * slope, FEATURE), _EACH
        ),
        "hazard_sources": Derived(
            lambda hazard_value, metric, mixing_matrix: total(
                hazard_value * metric * mixing_matrix, FEATURE
            ),
            ("cause", "source"),
        ),
    }


def _bends(causes: Causes, centre: float) -> dict[str, Labelled]:
    """A bend multiplies `(|t - knot| - |centre - knot|) / 2`, which is a line in each span."""
    start, end = spans(causes)
    ahead = centre - np.array(causes.knots)
    side = np.where(start[:, None] >= causes.knots, 1, -1)
    return {
        "span_start": Labelled(start, ("span",)),
        "span_end": Labelled(end, ("span",)),
        "bend_level": Labelled((side * ahead - np.abs(ahead)) / 2, ("span", "knot")),
        "bend_rate": Labelled(side / 2, ("span", "knot")),
    }


def _level(
    hazard_log_rate: Expr,
    hazard_course: Expr,
    hazard_xi: Expr,
    xi: Expr,
    hazard_effect: Expr = ZERO,
    x: Expr = ZERO,
    hazard_entry: Expr = ZERO,
    lateness: Expr = ZERO,
    hazard_bend: Expr = ZERO,
    bend_level: Expr = ZERO,
) -> Expr:
    """Where the log hazard's line stands at the cohort's mean time."""
    own = hazard_course + hazard_xi * xi + total(hazard_effect * x, "covariate")
    baseline = hazard_log_rate + total(hazard_bend * bend_level, "knot")
    return baseline + (own + hazard_entry * lateness)


def _rate(
    hazard_time: Expr, hazard_pace: Expr, hazard_bend: Expr = ZERO, bend_rate: Expr = ZERO
) -> Expr:
    return hazard_time + total(hazard_bend * bend_rate, "knot") + hazard_pace


def _likelihood(
    hazard_level: Expr,
    hazard_rate: Expr,
    event_entry: Any,
    event_times: Any,
    event_weights: Expr,
    event_seen: Expr,
    event_avoided: Expr,
    mean_time: Expr,
    piece_start: Any = None,
    piece_end: Any = None,
    span_start: Any = None,
    span_end: Any = None,
) -> Expr:
    """Survival from entry, times the hazard of the cause seen, summed over when it could be.

    The log hazard is another line in each piece of constant dose, and each span between knots.
    """
    entry, times, dims = event_entry, event_times, ["cause"]
    for dim, start, end in (("piece", piece_start, piece_end), ("span", span_start, span_end)):
        if start is not None:
            event_seen = event_seen * ((start < event_times) & (event_times <= end))
            entry, times = (np.clip(t, start, end) for t in (entry, times))
            dims.append(dim)
    entry, times = entry - mean_time, times - mean_time
    happened = event_seen * (hazard_level + hazard_rate * times)
    avoided = event_avoided * cumulative_hazard(hazard_level, hazard_rate, entry, times)
    return log_sum_exp(np.log(event_weights) + total(happened - avoided, *dims), "node")


def term(spec: Spec) -> Term | None:
    if not (causes := spec.causes):
        return None
    spread = spec.timing.spread
    by_entry = causes.by_entry and "entry" in spec.extras
    by_stage = (_WIDER if by_entry else 1) / spec.stage_spread
    of_course, formulas = _by_value(spec) if causes.by_value else _by_stage(by_stage)
    parameters = {
        "hazard_log_rate": Parameter(normal(np.log(0.2 / spread), 2.5), _EACH),
        "hazard_time": Parameter(normal(0, 1 / spread), _EACH),
        **of_course,
        "hazard_xi": Parameter(normal(0, 1), _EACH),
        "hazard_effect": Parameter(
            normal(0, per_sd(spec)), ("cause", "covariate"), acting_on(spec, "hazard")
        ),
    }
    if by_entry and spec.entry_varies:
        parameters["hazard_entry"] = Parameter(normal(0, 1 / spread), _EACH)
    if causes.knots:
        slight = Prior("StudentT", nu=4, mu=0, sigma=0.3 / spread)
        parameters["hazard_bend"] = Parameter(slight, ("cause", "knot"), np.c_[list(causes.bent)])
    subject_data: dict[str, Any] = {
        "event_entry": ((), lambda cohort: cohort.events.entry),
        "event_times": (("node",), lambda cohort: quadrature(cohort.events)[0].T),
        "event_weights": (("node",), lambda cohort: quadrature(cohort.events)[1].T),
        "event_seen": (_EACH, lambda cohort: observed_causes(cohort.events, len(causes.codes))),
        "event_avoided": (_EACH, lambda cohort: cohort.events.at_risk(causes)),
    }
    structure = Structure(
        formulas={
            **formulas,
            "mean_rt": lambda xi, tau, mean_time: np.exp(xi) * (mean_time - tau),
            "hazard_level": _level,
            "hazard_rate": _rate,
        },
        constants=_bends(causes, spec.timing.centre) if causes.knots else {},
        subject_data=subject_data,
        likelihood=_likelihood,
    )
    return Term("event", parameters, structure=structure)
