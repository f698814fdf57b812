"""The change seen in the cohort's eligible subjects, and the model's account of the same."""

from typing import NamedTuple

import numpy as np

from pmprog.data.cohort import Cohort
from pmprog.model.spec import Spec
from pmprog.studies.trial.candidates import Candidates, screening_value
from pmprog.studies.trial.protocol import Protocol
from pmprog.studies.trial.recruitment import background

WINDOW = 0.5
"""How far a follow-up visit may lie from the trial's duration, as a share of it."""


class Observed(NamedTuple):
    change: np.ndarray
    elapsed: np.ndarray


def seen_at(spec: Spec, cohort: Cohort, visits: np.ndarray) -> dict[str, np.ndarray]:
    """What screening would show at these visits, in the user's units."""
    values = {o.name: o.to_user(cohort.y[visits, k]) for k, o in enumerate(spec.outcomes)}
    return background(spec, cohort.time[visits], cohort.x[cohort.subject[visits]]) | values


def observed_change(spec: Spec, cohort: Cohort, protocol: Protocol) -> Observed:
    """From a first visit that meets the criterion to the visit nearest the trial's duration."""
    seen = seen_at(spec, cohort, np.arange(len(cohort.time)))
    first, values = cohort.bounds[cohort.subject], protocol.score(seen.__getitem__)
    change, elapsed = values - values[first], cohort.time - cohort.time[first]
    miss = np.abs(elapsed / protocol.duration - 1).round(9)
    rows = np.flatnonzero(protocol.admits(seen)[first] & ~np.isnan(change) & (miss <= WINDOW))
    rows = rows[np.argsort(miss[rows], kind="stable")]
    rows = rows[np.unique(cohort.subject[rows], return_index=True)[1]]
    return Observed(change[rows], elapsed[rows])


def imitated_change(
    people: Candidates, protocol: Protocol, elapsed: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Survivors' change, measured as the cohort's is: from the screening value, after its gaps."""
    gaps = rng.choice(elapsed, (1, len(people)))
    change = protocol.score(
        lambda name: people.measure(name, rng, gaps) - screening_value(people, name, rng)
    )
    return change[people.alive(gaps, rng)]
