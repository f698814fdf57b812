"""A treatment changes the rate of a subject's clock, shifts the features, or does both.

Each effect is in proportion to the dose, and those of several treatments add up.
"""

from functools import partial
from typing import Any

import numpy as np

from pmprog.compile import expressions as ex
from pmprog.compile.arrays import Labelled
from pmprog.compile.expressions import FEATURE, ONE, ZERO, Expr, total
from pmprog.data.cohort import Cohort
from pmprog.data.grouping import trends
from pmprog.model.declarations import Formula, Parameter, Structure, normal
from pmprog.model.definition import column
from pmprog.model.dosing import DOSE, EXPOSURE, SUBJECT_DATA, Dosing
from pmprog.model.spec import Spec
from pmprog.model.term import Term

_EACH = ("treatment",)


def selectors(dim: str, count: int) -> dict[str, Labelled]:
    """The constants of `weighted_columns`."""
    return {f"{dim} {j}": Labelled(row, (dim,)) for j, row in enumerate(np.eye(count))}


def weighted_columns(coefficients: Expr, dim: str, name: str, chosen: Any) -> Expr:
    """The sum of some numbered columns, each times its own entry along `dim`."""
    entries = {
        j: total(coefficients * ex.data(f"{dim} {j}", dim), dim) for j in np.flatnonzero(chosen)
    }
    return sum((entry * column(name.format(j)) for j, entry in entries.items()), ZERO)


def _hazard_level(
    hazard_level: Expr,
    hazard_pace: Expr,
    piece_start: Expr,
    piece_dose: Expr,
    piece_exposure: Expr,
    mean_time: Expr,
    speed_ratio: Expr = ONE,
    hazard_treatment: Expr = ZERO,
) -> Expr:
    """Within a piece the clock is a line in time, so the log hazard is one too."""
    exposure = piece_exposure + piece_dose * (mean_time - piece_start)
    gained = total((speed_ratio - 1) * exposure, "treatment")
    direct = total(hazard_treatment * piece_dose, "treatment")
    return hazard_level + hazard_pace * gained + direct


def _hazard_rate(
    hazard_rate: Expr, hazard_pace: Expr, piece_dose: Expr, speed_ratio: Expr = ONE
) -> Expr:
    return hazard_rate + hazard_pace * total((speed_ratio - 1) * piece_dose, "treatment")


def _mean_dose(spec: Spec, cohort: Cohort) -> np.ndarray:
    """(subject, treatment): the slope of the exposure over the subject's visits."""
    exposures = (cohort.columns[EXPOSURE.format(j)] for j in range(len(spec.treatments)))
    slopes = [trends(cohort.subject, cohort.time, x).slope for x in exposures]
    return np.nan_to_num(np.column_stack(slopes), posinf=0, neginf=0)


def _clock_rate(mean_dose: Expr, speed_ratio: Expr = ONE) -> Expr:
    """The mean rate of a subject's clock, kept off zero. It affects the speed of sampling alone."""
    return ((1 + total((speed_ratio - 1) * mean_dose, "treatment")) ** 2 + 0.04) ** 0.5


def _read(spec: Spec, name: str, cohort: Cohort) -> np.ndarray:
    return Dosing.of(spec.regimens, cohort).subject_data[name]


def term(spec: Spec) -> Term | None:
    if not (effects := spec.treatments):
        return None
    slows, relieves, on_hazard = np.array([(t.slows, t.relieves, t.hazard) for t in effects]).T
    scale = np.array(spec.centres["logit_sd"]) if relieves.any() else 1.0
    parameters = {
        "speed_ratio": Parameter(normal(1, 1), _EACH, slows),
        "relief": Parameter(normal(0, scale), (*_EACH, FEATURE), relieves[:, None]),
        "hazard_treatment": Parameter(normal(0, 1), ("cause", *_EACH), on_hazard),
    }
    parameters = {name: p for name, p in parameters.items() if p.used.any()}
    hooks: dict[str, Formula] = {
        "since_entry": lambda since_entry, speed_ratio=ONE: (
            since_entry + weighted_columns(speed_ratio - 1, "treatment", EXPOSURE, slows)
        ),
        "logit": lambda logit, relief=ZERO: (
            logit - weighted_columns(relief, "treatment", DOSE, relieves)
        ),
    }
    read = ["first_dose"]
    if spec.causes and (slows | on_hazard).any():
        hooks |= {"hazard_level": _hazard_level, "hazard_rate": _hazard_rate}
        read = list(SUBJECT_DATA)
    structure = Structure(
        formulas={"clock_rate": _clock_rate},
        hooks=hooks,
        constants=selectors("treatment", len(effects)),
        subject_data={name: (SUBJECT_DATA[name], partial(_read, spec, name)) for name in read}
        | {"mean_dose": (_EACH, partial(_mean_dose, spec))},
    )
    return Term("treatment", parameters, structure=structure)
