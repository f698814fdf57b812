"""The measured cells of a cohort, in the order that observed data and likelihoods use."""

import numpy as np

from pmprog.compile.expressions import Expr
from pmprog.data.cohort import Cohort
from pmprog.model.definition import FOLLOWS, SIDE, TIME_BETWEEN, Measurement, Y, visit_data


def cells(cohort: Cohort) -> tuple[np.ndarray, np.ndarray]:
    """The visit and the feature of each cell that has a value."""
    visit, feature = np.nonzero(~np.isnan(cohort.y))
    return visit, feature


def positions(measurement: Measurement, cohort: Cohort) -> np.ndarray:
    """Where a measurement's cells are among all."""
    return np.flatnonzero(np.isin(cells(cohort)[1], measurement.features))


def observed(measurement: Measurement, y: np.ndarray) -> np.ndarray:
    """Values on the model's scale as the family's distribution has them, such as in whole steps."""
    family = measurement.family
    return np.round(y * family.multiplier(measurement.outcome)) if family.discrete else y


def cell_data(
    m: Measurement, cohort: Cohort
) -> tuple[np.ndarray, np.ndarray, dict[Expr, np.ndarray]]:
    """A measurement's cells, by feature and then by visit: their visits, their features, and the
    value at each of every symbol that changes between cells."""
    place, visit = np.nonzero(~np.isnan(cohort.y[:, m.features].T))
    feature, (low, high) = np.array(m.features)[place], m.outcome.model_limits
    y, time = cohort.y[visit, feature], cohort.time[visit]
    follows = (np.diff(cohort.subject[visit], prepend=-1) == 0) & (np.diff(place, prepend=-1) == 0)
    entry = cohort.first_time[cohort.subject[visit]]
    values = {x: value[visit] for x, value in visit_data(cohort.time, cohort.columns).items()}
    values |= {
        Y: observed(m, y),
        SIDE: 1.0 * (y <= low) - (y >= high),
        FOLLOWS: 1.0 * follows,
        TIME_BETWEEN: np.where(follows, np.diff(time, prepend=0), time - entry),
    }
    return visit, feature, values
