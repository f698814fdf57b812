"""Cohorts on which a fit must converge under default settings, each with its model."""

import numpy as np

from pmprog import Event, LinearModel, LogisticModel, SharedSpeedLogisticModel
from tests.cohorts import PAQUID_ENDS, PBC_ENDS, declare, paquid, pbcseq
from tests.outside import outside
from tests.simulator import Truth

MIXED = ("gaussian", "student_t", "score", "ordinal", "bernoulli", "linear", "censored")
TWO_TYPES = np.array([[0.3, -2.0, 1.5], [-0.3, 2.0, -1.5]])
THREE_TYPES = np.array([[0.4, -3.0, 2.0, -1.0], [0.0, 0.0, 0.0, 2.0], [-0.4, 3.0, -2.0, -1.0]])


def _leaspy(name, **options):
    return lambda seed: (LogisticModel(**options), outside(f"leaspy/{name}.csv"))


def _simulated(truth=None, cohort=None, change=lambda table: table, kind=LogisticModel, **options):
    def case(seed):
        population = Truth(seed=seed, **(truth or {}))
        table = change(population.cohort(**(cohort or {}))[0])
        return kind(
            population.features, **({"source_dimension": population.n_sources} | options)
        ), table

    return case


def _flat(table):
    return table.assign(y3=np.random.default_rng(0).normal(0.3, 0.05, len(table)))


def _from_baseline(table):
    return table.assign(TIME=table.groupby("ID").cumcount().astype(float))


def _scaled(scale, shift=0.0):
    return lambda table: table.assign(TIME=table["TIME"] * scale + shift)


REFERENCE = {
    "alzheimer, 2 sources": _leaspy("alzheimer", source_dimension=2),
    "alzheimer, default": _leaspy("alzheimer"),
    "parkinson, 3 sources": _leaspy("parkinson", source_dimension=3),
    "parkinson-putamen": _leaspy("parkinson-putamen"),
    "data_tiny": _leaspy("data_tiny"),
    "joint": _leaspy("simulated_data_for_joint", event=Event()),
    "mixture, 2 subtypes": _leaspy("simulated_data_for_mixture", subtypes=2),
    "PAQUID, Gaussian": lambda _: (
        LogisticModel(declare(PAQUID_ENDS, family="gaussian")),
        paquid(),
    ),
    "PAQUID, scores": lambda _: (LogisticModel(declare(PAQUID_ENDS)), paquid()),
    "PAQUID, dementia": lambda _: (
        LogisticModel(declare(PAQUID_ENDS), event=Event("agedem", "dem")),
        paquid(),
    ),
    "pbcseq": lambda _: (LogisticModel(declare(PBC_ENDS)), pbcseq()),
    "pbcseq, two causes": lambda _: (
        LogisticModel(declare(PBC_ENDS), event=Event("end", "status")),
        pbcseq(),
    ),
}
SIMULATED = {
    "30 subjects": _simulated(cohort={"n": 30}),
    "a third seen once": _simulated(cohort={"n": 150, "visits": np.tile([1, 5, 8], 50)}),
    "40% of cells empty": _simulated(cohort={"empty": 0.4}),
    "surplus sources": _simulated(source_dimension=3),
    "time in days": _simulated(change=_scaled(365.25)),
    "random start": _simulated(initialization_method="random"),
    "every family": _simulated({"families": MIXED}, covariates="group + noise"),
    "linear": _simulated({"families": ("linear",) * 3}, kind=LinearModel),
    "shared speed": _simulated({"shared_speed": True}, kind=SharedSpeedLogisticModel),
    "feature speeds": _simulated({"zeta_std": 0.4}, feature_speeds=True),
    "two subtypes": _simulated({"offsets": TWO_TYPES}, {"n": 200}, subtypes=2),
    "three subtypes": _simulated({"offsets": THREE_TYPES, "n_sources": 2}, {"n": 300}, subtypes=3),
}
HARD = {
    "a flat feature": _simulated(change=_flat),
    "six features, four sources": _simulated({"families": ("gaussian",) * 6}, source_dimension=4),
    "most at the floor": _simulated(cohort={"entry": (48.0, 6.0)}),
    "everyone seen once": _simulated(cohort={"n": 200, "visits": 1}),
    "the same times since baseline": _simulated(change=_from_baseline),
    "no variation in speed": _simulated({"xi_std": 0.0}),
    "5 subjects": _simulated(cohort={"n": 5}),
    "one with 500 visits": _simulated(
        cohort={"visits": np.r_[500, np.full(99, 3)], "gap": np.r_[0.02, np.ones(99)]}
    ),
    "calendar years": _simulated(change=_scaled(1, 1950)),
    "seconds": _simulated(change=_scaled(31_557_600, -5e8)),
}
