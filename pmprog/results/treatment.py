"""What a treatment does: to the speed of the disease, to time, and to each feature."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from pmprog.arguments import fraction, positive
from pmprog.errors import InputError
from pmprog.model.dosing import Dosing
from pmprog.model.spec import Spec
from pmprog.results.population import Population
from pmprog.results.subjects import Subjects
from pmprog.results.tables import interval
from pmprog.results.traits import Traits

_MOST_DRAWS = 1000
_MOST_SUBJECTS = 2000
_SIMULATED_SUBJECTS = 1000
_WORTH_SAYING = 1.05
_CHUNK = 200  # subjects


def assumptions(spec: Spec) -> list[str]:
    """What must hold for the estimates to be effects of the treatments, in sentences."""
    lines = []
    for regimen in spec.regimens:
        treatment, name = regimen.treatment, repr(regimen.treatment.column)
        if treatment.randomised:
            lines.append(
                f"{name} was randomised. Drop-out is assumed to depend only on what was measured."
            )
        else:
            lines.append(
                f"{name} was not randomised. Its estimates are effects only if starting, stopping "
                "and dose depended on nothing but the model's covariates and the values measured "
                "before, and if the untreated course follows the model's curve."
            )
        if not regimen.arms:
            lines.append(
                f"The effects of {name} are given at a dose of {regimen.usual_dose:g}, and are "
                "assumed to be in proportion to the dose."
            )
        if treatment.effect != "both":
            other = "relief would read as slowing" if treatment.slows else "its speed ratio is 1"
            lines.append(f"{name} is assumed to give {treatment.effect} alone, so {other}.")
    if spec.trial_length and not {"own_slopes", "drift"} <= set(spec.extras):
        lines.append(
            "The model lacks own_slopes or drift, so each subject is assumed to follow a smooth "
            "curve. Real patients seldom do, and the intervals can then be much too narrow."
        )
    return lines


def _people(population: Population, subjects: Subjects | None) -> tuple[Population, Traits]:
    """The cohort or, for a model without one, simulated subjects like it."""
    population = subjects.population if subjects else population
    some, spec = slice(None, None, max(len(population) // _MOST_DRAWS, 1)), population.spec
    population = population.take(some)
    if subjects:
        chosen = slice(None, None, 1 + (len(subjects) - 1) // _MOST_SUBJECTS)
        return population, subjects.traits.take(chosen, some)
    rng, n = np.random.default_rng(0), _SIMULATED_SUBJECTS
    x = (
        spec.covariates.design(spec.covariates.sample(n, rng))
        if spec.covariates
        else np.zeros((n, 0))
    )
    return population, population.new_subjects(x, spec.timing.entries(x, rng), rng)[0]


def _mean_values(
    population: Population, traits: Traits, dose: np.ndarray, horizon: float
) -> np.ndarray:
    """(feature, draw): the mean at the horizon, had everyone taken these doses since entry."""
    sums = np.zeros((len(population.spec.outcomes), len(population)))
    for start in range(0, len(traits.x), _CHUNK):
        some = traits.take(slice(start, start + _CHUNK))
        some = replace(some, dosing=Dosing.steady(some.entry, dose))
        for k, outcome in enumerate(population.spec.outcomes):
            curve = population.predict(k, some, some.entry + horizon).curve
            sums[k] += curve.clip(*outcome.valid).sum(1)
    return sums / len(traits.x)


def treatment_effect(
    population: Population,
    subjects: Subjects | None,
    horizon: float,
    prob: float,
    widening: Sequence[float] | None,
) -> pd.DataFrame:
    """`widening` is by treatment: see `inference.sandwich`."""
    spec, horizon = population.spec, positive("horizon", horizon)
    fraction("prob", prob)
    if not (names := spec.coords["treatment"]):
        raise InputError("treatment_effect needs a model fitted with treatment=Treatment(...).")
    people, doses = _people(population, subjects), np.eye(len(names))
    untreated, rows = _mean_values(*people, 0 * doses[0], horizon), {}

    factors = widening or [1.0] * len(names)

    def add(quantity: str, which: list[str], draws: np.ndarray, factor: float = 1) -> None:
        draws = draws + (factor - 1) * (draws - np.median(draws))
        label = f"{quantity}[{', '.join(which)}]" if which else quantity
        rows[label] = {key: float(x) for key, x in interval(draws, prob).items()}

    for j, name in enumerate(names):
        own, ratio = [name] if len(names) > 1 else [], population.speed_ratio[:, j]
        add("speed_ratio", own, ratio, factors[j])
        add("time_saved", own, (1 - ratio) * horizon, factors[j])
        differences = _mean_values(*people, doses[j], horizon) - untreated
        for feature, draws in zip(spec.names, differences, strict=True):
            add("difference", [*own, feature], draws, factors[j])
        for c, cause in enumerate(spec.coords["cause"] if spec.treatments[j].hazard else ()):
            direct = np.exp(population.values["hazard_treatment"][:, c, j])
            add("direct_hazard_ratio", [*own, str(cause)], direct)
    table = pd.DataFrame.from_dict(rows, orient="index")
    table.attrs["assumptions"] = assumptions(spec) + [
        f"The intervals for {name!r} are {factor:.2f} times as wide as the model's own, because "
        "subjects differ more than it allows."
        for name, factor in zip(names, factors, strict=True)
        if factor > _WORTH_SAYING
    ]
    return table
