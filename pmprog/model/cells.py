"""The measured cells of a cohort, in the order that observed data and likelihoods use."""

import numpy as np

from pmprog.data.cohort import Cohort
from pmprog.data.outcomes import Outcome
from pmprog.model.spec import Spec


def cells(cohort: Cohort) -> tuple[np.ndarray, np.ndarray]:
    """The visit and the feature of each cell that has a value."""
    visit, feature = np.nonzero(~np.isnan(cohort.y))
    return visit, feature


def groups(spec: Spec, cohort: Cohort) -> dict[str, tuple[Outcome, np.ndarray]]:
    """Features that are measured alike: one of them, and the positions of all their cells.

    The key names the observed variable: `y` if there is one group, else `y_gaussian_0` and so on.
    """
    alike: dict[tuple[object, ...], list[int]] = {}
    for k, o in enumerate(spec.outcomes):
        alike.setdefault((o.family, o.linear, o.steps, o.model_limits), []).append(k)
    feature = cells(cohort)[1]
    return {
        "y" if len(alike) == 1 else f"y_{key[0]}_{members[0]}": (
            spec.outcomes[members[0]],
            np.flatnonzero(np.isin(feature, members)),
        )
        for key, members in alike.items()
    }
