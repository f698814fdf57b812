"""Simulated cohorts from one draw of the population."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from pmprog.data.anchors import ELAPSED_COLUMNS, asks_for_anchor
from pmprog.data.changing import as_written, nearest
from pmprog.data.cohort import Cohort
from pmprog.data.outcomes import Outcome
from pmprog.data.visits import read_visits
from pmprog.model.circumstances import ADJUSTED_BY, with_circumstances
from pmprog.model.columns import simulated_columns
from pmprog.model.dosing import RECORDED, Dosing
from pmprog.model.spec import Spec
from pmprog.model.timing import Timing
from pmprog.results.population import Population
from pmprog.results.prediction import Path


def _schedule(timing: Timing, n: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """The subject of each visit and its time since entry, as many and far apart as in training."""
    counts = 1 + rng.poisson(timing.visits - 1, n)
    subject = np.repeat(np.arange(n), counts)
    elapsed = np.cumsum(timing.gap * rng.uniform(0.75, 1.25, len(subject)))
    return subject, elapsed - elapsed[counts.cumsum() - counts][subject]


def _circumstances(
    spec: Spec, ids: np.ndarray, subject: np.ndarray, rng: np.random.Generator
) -> dict[str, np.ndarray]:
    """The columns of treatments, adjustments and groups, drawn apart from the subjects' traits."""
    ranks, is_later = rng.random((len(ids), len(spec.habits))), np.diff(subject, prepend=-1) == 0
    usual, found = simulated_columns(spec.habits, ranks[subject], is_later), {}
    for adjustment in spec.adjustments:
        for name, labels in adjustment.labels.items():
            levels = adjustment.coding.sources[name].get("levels", ())
            values = nearest(usual[ADJUSTED_BY.format(name)], range(len(labels)) or levels)
            found[name] = as_written(values, labels)
    for i, regimen in enumerate(spec.regimens):
        if regimen.treatment.randomised:
            values = rng.choice(regimen.arms, len(ids), p=regimen.shares)[subject]
        else:
            values = nearest(usual[RECORDED.format(i)], regimen.arms)
        found[regimen.treatment.column] = as_written(values, regimen.labels)
    if groups := spec.groups:
        found[groups.column] = rng.choice(groups.labels, len(ids), p=groups.shares)[subject]
    return found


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
    drawn = _circumstances(spec, ids, subject, rng)
    drawn |= {name: columns[name].to_numpy()[subject] for name in drawn if name in columns}
    table = pd.DataFrame({"ID": ids[subject], "TIME": time, **drawn})
    given: dict[str, np.ndarray] = {}
    if spec.regimens or spec.adjustments or spec.groups:
        blank = Cohort(ids, subject, time, np.zeros((len(time), len(spec.outcomes))), x)
        planned = with_circumstances(replace(spec, covariates=None), blank, table)
        dosing = Dosing.of(spec.regimens, planned) if spec.regimens else None
        traits, given = replace(traits, dosing=dosing), planned.columns

    if causes := spec.causes:
        entry = time[np.searchsorted(subject, np.arange(n))]
        closing = time[np.searchsorted(subject, np.arange(n), "right") - 1] + spec.timing.gap / 2
        risk = population.hazard(traits)
        strikes = risk.time_at(entry, rng.standard_exponential(risk.level.shape))[0]
        first = strikes.min(1)
        cause = np.where(first < closing, strikes.argmin(1), -1)
        columns = columns.assign(**causes.as_columns(np.minimum(first, closing), cause))
        if causes.event.left:
            columns[causes.event.left] = np.nan
        alive = time <= np.where(causes.terminal, strikes, np.inf).min(1)[subject]
        subject, time = subject[alive], time[alive]
        table, given = table[alive], {name: column[alive] for name, column in given.items()}

    ranks, is_later = rng.random((n, len(spec.columns))), np.diff(subject, prepend=-1) == 0
    read = simulated_columns(spec.columns, ranks[subject], is_later)
    read |= {name: column.to_numpy() for name, column in table.iloc[:, 2:].items()}
    at_visits = traits.take(subject).with_columns(
        given | {n: read[n].astype(float) for n in spec.columns}
    )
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
