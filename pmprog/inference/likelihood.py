"""The features' log likelihood as formulas over cells, and the data that those read."""

from collections.abc import Callable, Mapping
from functools import cached_property

import numpy as np

from pmprog.compile import expressions as ex
from pmprog.compile.expressions import FEATURE, ONE, SUBJECT, Expr
from pmprog.compile.layout import Cells
from pmprog.data.cohort import Cohort
from pmprog.model.cells import cell_data
from pmprog.model.definition import SIDE, VISIT, Definition, Measurement
from pmprog.model.families.family import Own
from pmprog.model.filtering import Filter, make_filter

type Updates = dict[Expr, Expr]
"""Each variable that is carried from cell to cell, and its next value."""


class CellGroup:
    """The cells that share one formula. The compiled code has a loop for each group.

    Censored cells are a group of their own, unless a filter needs a feature's cells in order.
    """

    def __init__(self, measurement: Measurement, censored: bool) -> None:
        self.measurements, self._censored = [measurement], censored
        self.filter: Filter | None = make_filter(measurement) if measurement.states else None
        self.dim = ""
        location, own = (
            self.filter.widened[:2] if self.filter else (measurement.location, measurement.own)
        )
        self.formula = self._log_density(location, own)

    def _log_density(self, location: Expr, own: Own) -> Expr:
        m = self.measurements[0]
        family, y = m.family, m.scaled
        if family.log_density:
            return family.log_density(m.outcome, location, own, y)
        distribution, arguments = family.distribution(m.outcome, location, own)
        density = ex.log_density(distribution, y, **arguments) + np.log(m.scale_slope)
        if not (m.has_limits and family.log_cdf):
            return density
        censored = abs(SIDE) if m.states else self._censored
        return ex.where(censored, family.log_cdf(SIDE * (y - location), own), density)

    def in_cells(self, formula: Expr) -> Expr:
        """A formula of visits, at this group's cells."""

        def rule(x: Expr) -> Expr:
            if VISIT not in x.dims or x.op not in ("symbol", "gradient"):
                return x
            if x.op == "gradient":
                return ex.node(x.op, x.args, x.args[1].dims)
            make = ex.data if x.fixed else ex.variable
            return make(f"{x.detail.name} in {self.dim}", SUBJECT, FEATURE, self.dim)

        return ex.rewrite([formula], rule)[0]

    def _all_in_cells(self, updates: Updates) -> Updates:
        return {self.in_cells(symbol): self.in_cells(x) for symbol, x in updates.items()}

    @cached_property
    def updates(self) -> Updates:
        return self._all_in_cells(self.filter.updates) if self.filter else {}

    def _score_and_information(self) -> tuple[Expr, Expr]:
        """About the logit, from a cell that stands alone.

        The information is Gauss and Newton's: the curvature in the family's location, times the
        square of that location's slope in the logit.
        """
        m = self.measurements[0]

        def slope(function: Callable[[Expr], Expr], at: Expr) -> Expr:
            return ex.slope(function, at, SUBJECT, FEATURE, VISIT)

        def slope_in_logit(formula: Expr) -> Expr:
            return slope(
                lambda x: ex.rewrite([formula], lambda y: x if y is m.logit else y)[0], m.logit
            )

        def slope_in_location(at: Expr) -> Expr:
            return slope(lambda x: self._log_density(x, m.own), at)

        if m.family.information and not self._censored:
            curvature = m.family.information(m.location, m.own)
        else:
            curvature = ex.apply("maximum", -slope(slope_in_location, m.location), 0)
        return slope_in_logit(self.formula), curvature * slope_in_logit(m.location) ** 2

    def site_sums(self, series: Mapping[str, Expr]) -> tuple[dict[str, Expr], Updates]:
        """The score for a shift of the whole logit, its information, and that times each series.

        With a filter these are the sums of generalised least squares.
        """
        series = {"precision": ONE, "logit": self.measurements[0].logit, **series}
        updates: Updates = {}
        if self.filter:
            score, information = self.filter.score, self.filter.information
            for name, x in series.items():
                series[name], more = self.filter.surprise(name, x)
                updates |= more
        else:
            score, information = self._score_and_information()
        parts = {name: information * x for name, x in series.items()} | {"score": score}
        sums = {
            n: ex.total(self.in_cells(x * series["precision"]), self.dim) for n, x in parts.items()
        }
        return sums, self._all_in_cells(updates)

    def data(self, cohort: Cohort) -> tuple[Cells, dict[str, np.ndarray]]:
        """The group's cells, and the value of each visit-level symbol at them."""
        visits, features, values = zip(
            *(cell_data(m, cohort) for m in self.measurements), strict=True
        )
        joined = {x: np.concatenate([some[x] for some in values]) for x in values[0]}
        kept = (joined[SIDE] != 0) == self._censored if not self.filter else slice(None)
        cells = Cells(cohort.subject[np.concatenate(visits)][kept], np.concatenate(features)[kept])
        return cells, {self.in_cells(x).detail.name: value[kept] for x, value in joined.items()}


def cell_groups(model: Definition) -> list[CellGroup]:
    """In an order that does not depend on that of the features, so that code is reused."""
    groups: dict[bytes, CellGroup] = {}
    for m in model.measurements.values():
        for censored in (False, True) if m.has_limits and not m.states else (False,):
            group = CellGroup(m, censored)
            key = group.formula.digest + bytes(m.has_limits)
            if groups.setdefault(key, group) is not group:
                groups[key].measurements.append(m)
    for i, key in enumerate(sorted(groups)):
        groups[key].dim = f"cell {i}"
    return [groups[key] for key in sorted(groups)]
