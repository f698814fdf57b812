"""How a measurement scatters around its curve: one file for each family.

The table of families is in `pmprog.data.features`, where users' declarations are checked. Each name
in it is a module here, with a `FAMILY`.
"""

from collections.abc import Sequence
from importlib import import_module

import numpy as np

from pmprog.data.outcomes import Outcome
from pmprog.model.families.family import Family


def family_of(outcome: Outcome) -> Family:
    return import_module(f"{__name__}.{outcome.family}").FAMILY


def on_curve_scale(outcomes: Sequence[Outcome], y: np.ndarray) -> np.ndarray:
    """(visit, feature): roughly the curves that would give these values, for starting points."""
    columns = zip(outcomes, y.T, strict=True)
    return np.column_stack([family_of(o).rough_curve(o, values) for o, values in columns])


def rough_logits(outcomes: Sequence[Outcome], values: np.ndarray) -> np.ndarray:
    """Those of (row, feature) values on the curves' scale, held off the ends."""
    held = np.clip(values, 0.02, 0.98)
    return np.where([o.linear for o in outcomes], values, np.log(held / (1 - held)))
