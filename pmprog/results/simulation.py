"""Simulated cohorts from one draw of the population."""

from typing import Any

import numpy as np
import pandas as pd

from pmprog.data.anchors import ELAPSED_COLUMNS, asks_for_anchor
from pmprog.data.outcomes import Outcome
from pmprog.data.visits import read_visits
from pmprog.model.columns import simulated_columns
from pmprog.model.hazard import Hazard
from pmprog.model.timing import Timing
from pmprog.results.population import Population
from pmprog.results.prediction import Path


def _schedule(timing: Timing, n: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """The subject of each visit and its time since entry, as many and far apart as in training."""
    counts = 1 + rng.poisson(timing.visits - 1, n)
    subject = np.repeat(np.arange(n), counts)
    elapsed = np.cumsum(timing.gap * rng.uniform(0.75, 1.25, len(subject)))
    return subject, elapsed - elapsed[counts.cumsum() - counts][subject]


def _event_times(risk: Hazard, entry: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """(subject, cause): when each cause would strike, by inverting its cumulative hazard."""
    with np.errstate(all="ignore"):
        wait = rng.standard_exponential(risk.level.shape) / np.exp(risk.log(entry))
        wait = np.where(risk.rate == 0, wait, np.log1p(wait * risk.rate) / risk.rate)[0]
    return entry[:, None] + np.where(np.isnan(wait), np.inf, wait)


def _declaration(outcome: Outcome, curve: str) -> dict[str, Any]:
    """The arguments of a `Feature` that gives this outcome's scale and family."""
    if outcome.levels and outcome.steps:
        levels = outcome.levels[:: 1 if outcome.span > 0 else -1]
        return {"levels": levels, "family": outcome.family, "abnormal": outcome.abnormal}
    scale: dict[str, Any] = {"best": outcome.origin, "worst": outcome.to_user(1.0)}
    has_ends = np.isfinite(outcome.valid).all() or outcome.span == 1
    if outcome.linear and not (curve == "linear" and has_ends):
        scale = {"direction": "rises" if outcome.span > 0 else "falls"}
    own: dict[str, Any] = {"step": abs(outcome.span) / outcome.steps} if outcome.steps else {}
    if np.isfinite(outcome.limits).any():
        own = {"detection_limits": outcome.limits}
    return (
        scale
        | own
        | {"valid": outcome.valid, "family": outcome.family, "abnormal": outcome.abnormal}
    )


def simulate(
    population: Population, n: int, rng: np.random.Generator, offsets: np.ndarray | None = None
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Visits, and each subject's true traits. `population` has one draw.

    `offsets` are the visit times from entry, the same for everyone.
    """
    spec = population.spec
    ids = np.array([f"sim-{i + 1:0{len(str(n))}d}" for i in range(n)], dtype=object)
    columns = spec.covariates.sample(n, rng) if spec.covariates else pd.DataFrame(index=range(n))
    x = spec.covariates.design(columns) if spec.covariates else np.zeros((n, 0))
    entry = spec.timing.entries(x, rng)
    traits, subtype = population.new_subjects(x, entry, rng)
    subject, elapsed = _schedule(spec.timing, n, rng)
    if offsets is not None:
        subject, elapsed = np.repeat(np.arange(n), len(offsets)), np.tile(offsets, n)
    time = entry[subject] + elapsed

    if causes := spec.causes:
        entry = time[np.searchsorted(subject, np.arange(n))]
        closing = time[np.searchsorted(subject, np.arange(n), "right") - 1] + spec.timing.gap / 2
        strikes = _event_times(population.hazard(traits), entry, rng)
        first = strikes.min(1)
        cause = np.where(first < closing, strikes.argmin(1), -1)
        columns = columns.assign(**causes.as_columns(np.minimum(first, closing), cause))
        if causes.event.left:
            columns[causes.event.left] = np.nan
        alive = time <= np.where(causes.terminal, strikes, np.inf).min(1)[subject]
        subject, time = subject[alive], time[alive]

    ranks, is_later = rng.random((n, len(spec.columns))), np.diff(subject, prepend=-1) == 0
    read = simulated_columns(spec.columns, ranks[subject], is_later)
    at_visits = traits.take(subject).with_columns(read)
    values = {
        name: population.predict(k, at_visits, time).measure(rng, Path.by_row(subject, time))[0]
        for k, name in enumerate(spec.names)
    }
    values = {outcome.name: outcome.written(values[outcome.name]) for outcome in spec.outcomes}
    if asks_for_anchor(spec.reading):  # tells the reader that TIME is on the model's axis already
        columns[ELAPSED_COLUMNS[None]] = 0.0
    own = {name: column.array[subject] for name, column in columns.items()}
    visits = read_visits(pd.DataFrame({"ID": ids[subject], "TIME": time, **values, **read, **own}))
    visits.attrs["pmprog"]["time_meaning"] = spec.timing.meaning
    visits.attrs |= {
        "simulated": True,
        "features": {o.name: _declaration(o, spec.curve) for o in spec.outcomes},
    }
    known = traits.means(population.model) | traits.entry_column(spec)
    truth = pd.DataFrame({"ID": ids, "tau": traits.tau[0]} | known)
    truth = truth.join(columns.rename(columns={name: f"{name}_covariate" for name in truth}))
    return visits, truth.assign(subtype=subtype[0]) if spec.n_subtypes > 1 else truth
