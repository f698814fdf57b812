"""The measured cells of a cohort, in the order that observed data and likelihoods use."""

import numpy as np

from pmprog.data.cohort import Cohort
from pmprog.model.definition import Measurement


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
