"""A simulated cohort to try things on."""

import numpy as np
import pandas as pd

from pmprog.arguments import whole
from pmprog.data.covariates import Covariates
from pmprog.data.outcomes import Outcome
from pmprog.model import curves
from pmprog.model.spec import Spec
from pmprog.model.timing import Timing
from pmprog.results.population import Population
from pmprog.results.simulation import simulate

_MISSING = 0.08


def _outcome(
    name: str, best: float, worst: float, abnormal: float, *, score: bool = True
) -> Outcome:
    ends, steps = (min(best, worst), max(best, worst)), int(abs(worst - best)) * score
    family = "score" if score else "gaussian"
    return Outcome(name, best, worst - best, False, family, steps, ends, ends, abnormal=abnormal)


def example_population() -> Population:
    """The made-up truth behind `example_cohort`."""
    outcomes = (
        _outcome("MMSE", 30, 0, 24),
        _outcome("FAQ", 0, 30, 9),
        _outcome("RAVLT", 75, 0, 30),
        _outcome("FDG", 1.6, 0.6, 1.15, score=False),
    )
    carrier = {"kind": "binary", "mean": 0.4, "levels": [0, 1], "shares": [0.6, 0.4]}
    covariates = Covariates("carrier", {"carrier": carrier}, ("carrier",), (0.4,), (0.49,))
    timing = Timing(74.0, 5.5, entry_mean=71.0, entry_sd=5.0, visits=7.0, gap=0.9, meaning="age")
    g, slope = np.array([5.0, 4.0, 0.7, 1.3]), np.array([0.2, 0.34, 0.12, 0.1])
    loadings = np.array([[0.35, -0.3, 0.1], [0.0, 0.15, 0.3]]) @ curves.orthogonal_basis(slope).T
    values = {
        "tau_mean": 74.0,
        "tau_std": 4.5,
        "xi_std": 0.45,
        "g": g,
        "v0": slope / curves.metric(g),
        "mixing_matrix": loadings / curves.metric(g),
        "noise_std": [np.nan, np.nan, np.nan, 0.04],
        "precision": [150.0, 40.0, 120.0, np.nan],
        "tau_effect": [-3.0],
        "xi_effect": [0.3],
        "shift_effect": np.zeros((1, 4)),
    }
    spec = Spec("logistic", outcomes, 2, timing, covariates=covariates)
    return Population(spec, {name: np.array([value]) for name, value in values.items()})


def example_cohort(n_subjects: int = 200, seed: int | None = 0) -> pd.DataFrame:
    """A simulated memory clinic. No real patient is in it.

    `TIME` is age. `MMSE` (30 to 0), `FAQ` (0 to 30) and `RAVLT` (75 to 0) are whole-number tests
    and `FDG` (1.6 to 0.6) a continuous marker; about 8% of cells are empty. A `carrier` starts 3
    years earlier and is 1.35 times as fast. The scales travel in `attrs["features"]`, so the table
    can be fitted without declaring them.
    """
    rng, population = np.random.default_rng(seed), example_population()
    visits, names = (
        simulate(population, whole("n_subjects", n_subjects, 1, 1_000_000), rng)[0],
        population.spec.names,
    )
    visits[names] = visits[names].round(3).mask(rng.random((len(visits), len(names))) < _MISSING)
    visits["TIME"] = visits["TIME"].round(2)
    return visits
