"""A subject's stage, speed and sources are correlated.

`xi` is regressed on the sources, and the stage on both. Each keeps its overall spread, so the
coefficients are in units of what is left unexplained.
"""

from typing import Any

from pmprog.compile.expressions import ZERO, Expr, total
from pmprog.model.declarations import Derived, Formula, Parameter, Structure, normal
from pmprog.model.spec import Spec
from pmprog.model.term import Term


def _xi_unexplained(xi_on_sources: Expr = ZERO) -> Expr:
    """The share of its standard deviation that is left."""
    return (1 + total(xi_on_sources**2, "source")) ** -0.5


def _stage_unexplained(stage_on_xi: Expr, stage_on_sources: Expr = ZERO) -> Expr:
    return (1 + stage_on_xi**2 + total(stage_on_sources**2, "source")) ** -0.5


def _xi_mean(
    xi_mean: Expr, xi_spread: Expr, xi_on_sources: Expr = ZERO, sources: Expr = ZERO
) -> Expr:
    return xi_mean + xi_spread * total(xi_on_sources * sources, "source")


def _tau_centre(
    tau_centre: Expr,
    tau_std: Expr,
    stage_unexplained: Expr,
    stage_on_xi: Expr,
    xi_residual: Expr,
    stage_on_sources: Expr = ZERO,
    sources: Expr = ZERO,
) -> Expr:
    """A higher stage is an earlier reference time."""
    stage = stage_on_xi * xi_residual + total(stage_on_sources * sources, "source")
    return tau_centre - tau_std * stage_unexplained * stage


def _stage_and_xi(
    xi_unexplained: Expr,
    stage_unexplained: Expr,
    stage_on_xi: Expr,
    xi_on_sources: Expr = ZERO,
    stage_on_sources: Expr = ZERO,
) -> Any:
    shared = stage_on_xi + total(xi_on_sources * stage_on_sources, "source")
    return xi_unexplained * stage_unexplained * shared


def term(spec: Spec) -> Term | None:
    if "correlation" not in spec.extras:
        return None
    parameters = {
        "xi_on_sources": Parameter(normal(0, 0.25), ("source",), role="auxiliary"),
        "stage_on_xi": Parameter(normal(0, 0.5), role="auxiliary"),
        "stage_on_sources": Parameter(normal(0, 0.7), ("source",), role="auxiliary"),
    }
    formulas: dict[str, Formula | Derived] = {
        "xi_unexplained": _xi_unexplained,
        "stage_unexplained": _stage_unexplained,
        "xi_residual": lambda xi, xi_mean, xi_spread: (xi - xi_mean) / xi_spread,
        "stage_xi_correlation": Derived(_stage_and_xi, ()),
    }
    hooks: dict[str, Formula] = {
        "xi_mean": _xi_mean,
        "xi_spread": lambda xi_spread, xi_unexplained: xi_spread * xi_unexplained,
        "tau_centre": _tau_centre,
        "tau_spread": lambda tau_spread, stage_unexplained: tau_spread * stage_unexplained,
    }
    return Term("correlation", parameters, structure=Structure(formulas, hooks))
