"""The features' log likelihood as formulas over cells, and the data that those read."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pmprog.compile import expressions as ex
from pmprog.compile.expressions import FEATURE, SUBJECT, Expr
from pmprog.compile.layout import Cells
from pmprog.data.cohort import Cohort
from pmprog.model.cells import observed
from pmprog.model.definition import VISIT, Definition, Measurement, visit_data

_Y = ex.data("y", SUBJECT, VISIT)
_SIDE = ex.data("side", SUBJECT, VISIT)
"""1 at or below a detection limit, -1 at or above one, and 0 between."""


class CellGroup(NamedTuple):
    """The cells that share one formula. The compiled code has a loop for each group."""

    dim: str
    measurements: list[Measurement]
    censored: bool

    def in_cells(self, formula: Expr) -> Expr:
        """A formula of visits, at this group's cells."""
        return ex.substitute(
            formula,
            {
                name: ex.data(f"{name} in {self.dim}", SUBJECT, FEATURE, self.dim)
                for name, x in ex.symbols(formula).items()
                if VISIT in x.dims
            },
        )

    @property
    def log_likelihood(self) -> Expr:
        m = self.measurements[0]
        return self.in_cells(_log_density(m, m.location, self.censored))

    def score_and_information(self) -> tuple[Expr, Expr]:
        """About the logit, from each cell.

        The information is Gauss and Newton's: the curvature in the family's location, times the
        square of that location's slope in the logit.
        """
        m = self.measurements[0]
        logit, location = self.in_cells(m.logit), self.in_cells(m.location)

        def slope(function: Callable[[Expr], Expr], at: Expr) -> Expr:
            return ex.slope(function, at, SUBJECT, FEATURE, self.dim)

        def slope_in_logit(formula: Expr) -> Expr:
            return slope(
                lambda x: ex.rewrite([formula], lambda y: x if y is logit else y)[0], logit
            )

        def slope_in_location(at: Expr) -> Expr:
            return slope(lambda x: self.in_cells(_log_density(m, x, self.censored)), at)

        if m.family.information and not self.censored:
            curvature = self.in_cells(m.family.information(m.location, m.own))
        else:
            curvature = ex.apply("maximum", -slope(slope_in_location, location), 0)
        return slope_in_logit(self.log_likelihood), curvature * slope_in_logit(location) ** 2


def _log_density(m: Measurement, location: Expr, censored: bool) -> Expr:
    family = m.family
    if censored and family.log_cdf:
        return family.log_cdf(_SIDE * (_Y - location), m.own)
    if family.log_density:
        return family.log_density(m.outcome, location, m.own, _Y)
    distribution, arguments = family.distribution(m.outcome, location, m.own)
    return ex.log_density(distribution, _Y, **arguments)


def cell_groups(model: Definition) -> list[CellGroup]:
    """In an order that does not depend on that of the features, so that code is reused."""
    alike: dict[tuple[bytes, bool], list[Measurement]] = {}
    for m in model.measurements.values():
        has_limits = np.isfinite(m.outcome.limits).any()
        for censored in (False, True) if has_limits else (False,):
            alike.setdefault((_log_density(m, m.location, censored).digest, censored), []).append(m)
    return [CellGroup(f"cell {i}", alike[key], key[1]) for i, key in enumerate(sorted(alike))]


def cell_data(group: CellGroup, cohort: Cohort) -> tuple[Cells, dict[str, np.ndarray]]:
    """The group's cells, and the value of each visit-level symbol at them."""
    parts = []
    for m in group.measurements:
        low, high = m.outcome.model_limits
        for k in m.features:
            y = cohort.y[:, k]
            side = 1.0 * (y <= low) - (y >= high)
            rows = np.flatnonzero(~np.isnan(y) & ((side != 0) == group.censored))
            parts.append((rows, np.full(len(rows), k), observed(m, y[rows]), side[rows]))
    visit, feature, y, side = map(np.concatenate, zip(*parts, strict=True))
    values = {x: v[visit] for x, v in visit_data(cohort.time, cohort.columns).items()}
    values |= {_Y: y, _SIDE: side}
    named = {group.in_cells(x).detail.name: value for x, value in values.items()}
    return Cells(cohort.subject[visit], feature), named
