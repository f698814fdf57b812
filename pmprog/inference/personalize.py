"""The posterior of new subjects, given draws of the population.

In working coordinates a subject's posterior is nearly standard normal under every draw of the
population. So one Metropolis chain a subject, with heavy-tailed independent proposals, can walk
through the population's draws and needs only a few proposals to settle under each.
"""

import math
from typing import NamedTuple

import numpy as np

from pmprog.data.cohort import Cohort
from pmprog.inference import sites
from pmprog.inference.frames import Frame
from pmprog.inference.slots import Slots
from pmprog.inference.states import draw_states
from pmprog.inference.subject_density import SubjectDensity
from pmprog.inference.walks import Steps, walk
from pmprog.model.composition import define
from pmprog.model.declarations import Values
from pmprog.model.spec import Spec
from pmprog.resources import task, task_runner

ENOUGH = 0.7
"""The effective share of the draws that every subject must reach."""
_ATTEMPTS = (
    Steps(2, 10.0, 0),
    Steps(8, 4.0, 0),
    Steps(16, 6.0, 2),
    Steps(64, 3.0, 8),
    Steps(256, 2.0, 16),
)
_PILOT_DRAWS = 300
_GROUP, _FEW = 256, 64  # subjects


class Personalized(NamedTuple):
    values: Values
    """The traits and states by name, each with the axes (draw, subject, ...)."""
    ess: np.ndarray
    log_evidence: np.ndarray
    """The log predictive density of each subject's data, on the model's scale."""


def _group(spec: Spec, flats: np.ndarray, cohort: Cohort, rng: np.random.Generator) -> Personalized:
    """Subjects whose chains stick are run again, with more steps and better proposals."""
    model = define(spec)
    everyone = SubjectDensity(model, cohort)
    middle = np.median(flats, 0)  # the means of skewed variables do not fit together
    sites.improve_sites(everyone, middle, rng, rounds=8)
    sites.fit_skew(everyone, middle)
    result = walk(everyone, flats, Frame.fitted(everyone, middle, rng), _ATTEMPTS[0], rng)
    for steps in _ATTEMPTS[1:]:
        if not len(short := np.flatnonzero(result.ess < ENOUGH * len(flats))):
            break
        subjects = SubjectDensity(model, cohort.take(short))
        sites.fit_sites(subjects, middle, flats, result.traits[:, short])
        frame = Frame.fitted(subjects, middle, rng)
        if steps.hamiltonian:
            some = flats[np.arange(_PILOT_DRAWS) * len(flats) // _PILOT_DRAWS]
            frame = Frame.around(walk(subjects, some, frame, steps, rng).path)
        result.traits[:, short], result.ess[short], result.log_evidence[short], _ = walk(
            subjects, flats, frame, steps, rng
        )
    states = draw_states(everyone, flats[None], result.traits[None], rng)
    values = model.split_traits(result.traits) | {name: x[0] for name, x in states.items()}
    return Personalized(values, result.ess, result.log_evidence)


def personalize(
    spec: Spec, variables: Values, cohort: Cohort, rng: np.random.Generator
) -> Personalized:
    """One draw of each subject for each draw in `variables`.

    Groups of subjects are independent joblib tasks with their own seeds, so the result is the
    same on any backend.
    """
    model = define(spec)
    flats = Slots.of(model).pack(model.filled(variables), (len(next(iter(variables.values()))),))
    if len(cohort) <= _FEW:
        return _group(spec, flats, cohort, rng)
    groups = np.array_split(np.arange(len(cohort)), 2 * math.ceil(len(cohort) / (2 * _GROUP)))
    tasks = (
        task(_group, spec, flats, cohort.take(group), child)
        for group, child in zip(groups, rng.spawn(len(groups)), strict=True)
    )
    values = {
        name: np.empty((len(flats), len(cohort), *model.shape(model.subject_dims(name))))
        for name in (*model.traits, *model.states)
    }
    result = Personalized(values, np.empty(len(cohort)), np.empty(len(cohort)))
    for group, part in zip(groups, task_runner(-1)(tasks), strict=True):
        rows = slice(group[0], group[-1] + 1)  # far faster to assign to
        result.ess[rows], result.log_evidence[rows] = part.ess, part.log_evidence
        for name, draws in part.values.items():
            values[name][:, rows] = draws
    return result
