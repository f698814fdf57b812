"""Events. Each cause's log hazard is linear in time, `rt`, `xi`, the sources and the covariates.

With the `entry` term it is also linear in the time of entry, so that it can follow both the time
itself, such as age, and the time since entry.
"""

from typing import Any

import numpy as np

from pmprog.compile.expressions import ZERO, Expr, log_sum_exp, total
from pmprog.model.declarations import Parameter, Structure, normal
from pmprog.model.hazard import cumulative_hazard, observed_causes, quadrature
from pmprog.model.spec import Spec
from pmprog.model.term import Term
from pmprog.model.terms.covariates import acting_on, per_sd

_WIDER = 2.5  # `stage_spread` is generous under `entry`, so a strong effect spans several of it


def _risk(hazard_sources: Any = 0, sources: Any = 0, hazard_effect: Any = 0, x: Any = 0) -> Expr:
    return total(hazard_sources * sources, "source") + total(hazard_effect * x, "covariate")


def _level(
    hazard_log_rate: Expr,
    hazard_rt: Expr,
    hazard_xi: Expr,
    hazard_risk: Expr,
    xi: Expr,
    tau: Expr,
    mean_time: Expr,
    hazard_entry: Expr = ZERO,
    lateness: Expr = ZERO,
) -> Expr:
    """The log hazard at the cohort's mean time."""
    rt = np.exp(xi) * (mean_time - tau)
    level = hazard_log_rate + hazard_rt * rt + hazard_xi * xi + hazard_risk
    return level + hazard_entry * lateness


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
) -> Expr:
    """Survival from entry, times the hazard of the cause seen, summed over when it could be.

    Under a treatment the log hazard is another line in each piece of time with a constant dose.
    """
    entry, times, dims = event_entry, event_times, ["cause"]
    if piece_start is not None:
        event_seen = event_seen * ((piece_start < times) & (times <= piece_end))
        entry, times = (np.clip(t, piece_start, piece_end) for t in (entry, times))
        dims.append("piece")
    entry, times = entry - mean_time, times - mean_time
    happened = event_seen * (hazard_level + hazard_rate * times)
    avoided = event_avoided * cumulative_hazard(hazard_level, hazard_rate, entry, times)
    return log_sum_exp(np.log(event_weights) + total(happened - avoided, *dims), "node")


def term(spec: Spec) -> Term | None:
    if not (causes := spec.causes):
        return None
    spread, each = spec.timing.spread, ("cause",)
    by_entry = causes.by_entry and "entry" in spec.extras
    by_stage = (_WIDER if by_entry else 1) / spec.stage_spread
    parameters = {
        "hazard_log_rate": Parameter(normal(np.log(0.2 / spread), 2.5), each),
        "hazard_time": Parameter(normal(0, 1 / spread), each),
        "hazard_rt": Parameter(normal(0, by_stage), each),
        "hazard_xi": Parameter(normal(0, 1), each),
        "hazard_sources": Parameter(normal(0, 1), ("cause", "source")),
        "hazard_effect": Parameter(
            normal(0, per_sd(spec)), ("cause", "covariate"), acting_on(spec, "hazard")
        ),
    }
    if by_entry and spec.entry_varies:
        parameters["hazard_entry"] = Parameter(normal(0, 1 / spread), each)
    subject_data: dict[str, Any] = {
        "event_entry": ((), lambda cohort: cohort.events.entry),
        "event_times": (("node",), lambda cohort: quadrature(cohort.events)[0].T),
        "event_weights": (("node",), lambda cohort: quadrature(cohort.events)[1].T),
        "event_seen": (each, lambda cohort: observed_causes(cohort.events, len(causes.codes))),
        "event_avoided": (each, lambda cohort: cohort.events.at_risk(causes)),
    }
    structure = Structure(
        formulas={
            "hazard_risk": _risk,
            "hazard_level": _level,
            "hazard_rate": lambda hazard_time, hazard_rt, xi: hazard_time + hazard_rt * np.exp(xi),
        },
        subject_data=subject_data,
        likelihood=_likelihood,
    )
    return Term("event", parameters, structure=structure)
