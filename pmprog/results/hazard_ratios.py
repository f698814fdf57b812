"""Hazard ratios for the features' current values, in the user's units."""

from collections.abc import Mapping
from itertools import product

import numpy as np
import pandas as pd

from pmprog.arguments import finite
from pmprog.errors import InputError
from pmprog.model.spec import Spec
from pmprog.results.population import Population
from pmprog.results.prediction import FARTHEST_LOGIT, bisect
from pmprog.results.tables import interval

type ByFeature = Mapping[str, float] | None
_NUDGE = 1e-5  # of a logit


def _given(spec: Spec, name: str, values: ByFeature) -> dict[int, float]:
    """By the feature's position."""
    if not isinstance(values, Mapping | None):
        raise InputError(f"{name} must be a dict of numbers by feature; got {values!r}.")
    return {spec.position(k): finite(f"{name}[{k!r}]", x) for k, x in (values or {}).items()}


def _logits_a_unit(population: Population, k: int, level: float) -> np.ndarray:
    """By draw: the slope of the logit in the feature's value, where that value is `level`.

    It is NaN if the curve never gets there.
    """
    outcome, typical = population.spec.outcomes[k], population.typical()
    curve = population.predict(k, typical, typical.entry).mean_at_logit
    logit = bisect(curve, outcome.to_model(level), FARTHEST_LOGIT)
    logit = np.where(np.isfinite(logit), logit, np.nan)
    rise = outcome.span * (curve(logit + _NUDGE) - curve(logit - _NUDGE))
    return 2 * _NUDGE / rise[:, 0]


def hazard_ratios(
    population: Population, prob: float, at: ByFeature = None, per: ByFeature = None
) -> pd.DataFrame:
    spec = population.spec
    if not spec.causes:
        raise InputError("Hazard ratios need a model with event=Event(...).")
    if not spec.causes.by_value:
        raise InputError(
            "This model's hazard follows the stage of disease, and not the features' values: see "
            "hazard_rt in summary(). Fit the default model, with no prior on hazard_rt or "
            "hazard_sources."
        )
    levels, amounts, rows = _given(spec, "at", at), _given(spec, "per", per), []
    for c, (k, outcome) in product(range(len(spec.causes.codes)), enumerate(spec.outcomes)):
        level = levels.get(k, outcome.to_user(spec.centres["event_values"][c][k]))
        logits = amounts.get(k, 1.0) * _logits_a_unit(population, k, level)
        if k in levels and np.isnan(logits).any():
            raise InputError(f"The curve of {outcome.name!r} never reaches {level:g}. Change at=.")
        with np.errstate(over="ignore"):  # one unit may be far more than a feature's whole range
            found = interval(np.exp(population.values["hazard_value"][:, c, k] * logits), prob)
        rows.append({**found, "per": amounts.get(k, 1.0), "at": level})
    index = pd.MultiIndex.from_product([spec.causes.codes, spec.names], names=["cause", "feature"])
    return pd.DataFrame(rows, index).astype(float)
