"""The posterior of new subjects, given draws of the population.

In working coordinates a subject's posterior is nearly standard normal under every draw of the
population. So one Metropolis chain a subject, with heavy-tailed independent proposals, can walk
through the population's draws and needs only a few steps to settle under each.
"""

import math
from typing import NamedTuple

import joblib
import numpy as np

from pmprog.data.cohort import Cohort
from pmprog.inference import sites
from pmprog.inference.kernel import memory, metropolis, subjects
from pmprog.inference.posterior import to_flats
from pmprog.inference.slots import Slots, State
from pmprog.inference.subject_block import SubjectBlock
from pmprog.model.spec import Spec
from pmprog.native.bundle import Bundle
from pmprog.resources import task

ENOUGH = 0.7
"""The effective share of the draws that every subject must reach."""
_ATTEMPTS = ((4, 6.0), (16, 4.0), (64, 3.0), (256, 2.0))  # steps a draw, and the proposal's dof
_GROUP = 128  # subjects
_PROPOSALS = 100_000  # held at a time


class Personalized(NamedTuple):
    traits: np.ndarray
    """(draw, subject, trait): `xi`, `tau`, the sources and any `zeta`."""
    ess: np.ndarray
    log_evidence: np.ndarray
    """The log predictive density of each subject's data, on the model's scale."""


def _student(
    shape: tuple[int, ...], dof: float, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Multivariate Student-t draws along the last axis, and minus their log densities."""
    n, z = shape[-1], rng.standard_normal(shape)
    z *= np.sqrt(dof / rng.chisquare(dof, (*shape[:-1], 1)))
    constant = math.lgamma(dof / 2) - math.lgamma((dof + n) / 2) + n / 2 * math.log(dof * math.pi)
    return z, constant + (dof + n) / 2 * np.log1p(np.einsum("...i,...i", z, z) / dof)


def _effective_size(moved: np.ndarray) -> np.ndarray:
    """For chains that either move to a fresh value or repeat the last one."""
    draw = np.arange(len(moved))[:, None]
    repeats = draw - np.maximum.accumulate(draw * moved, axis=0)
    return len(moved) ** 2 / (2 * repeats + 1).sum(0)


def _walk(
    block: SubjectBlock, flats: np.ndarray, steps: int, dof: float, rng: np.random.Generator
) -> Personalized:
    n, workspace = block.shape[0], block.workspace()
    workspace.update(mode=memory.DENSITY)
    traits, moved = np.empty((len(flats), *block.shape)), np.zeros((len(flats), n))
    z, start = _student(block.shape, dof, rng)
    walk = Bundle(metropolis.WALK, subjects=workspace, subjects_routine=subjects.subjects)
    walk.update(z=z, state=np.column_stack([start, start]))
    evidence, batch = np.full(n, -np.inf), max(_PROPOSALS // (steps * n), 1)
    burn_in = slice(0, min(batch, 10))
    for part in [burn_in, *(slice(i, i + batch) for i in range(0, len(flats), batch))]:
        proposals, log_weights = _student((len(flats[part]), steps, *block.shape), dof, rng)
        moved[part] = 0
        walk.update(
            population=flats[part, : block.slots.n_shared],
            proposals=proposals,
            log_weights=log_weights,
            thresholds=-rng.standard_exponential(log_weights.shape),
            traits=traits[part],
            moved=moved[part],
        )
        walk.run(metropolis.walk)
        if part is not burn_in:
            top = np.fmax(log_weights, -1e300, out=log_weights).max((0, 1))
            evidence = np.logaddexp(evidence, top + np.log(np.exp(log_weights - top).sum((0, 1))))
    return Personalized(traits, _effective_size(moved), evidence - math.log(len(flats) * steps))


def _group(spec: Spec, flats: np.ndarray, cohort: Cohort, rng: np.random.Generator) -> Personalized:
    """Subjects whose chains stick are run again, with refitted sites and more steps."""
    block, middle = SubjectBlock(spec, cohort), flats.mean(0)
    sites.improve_sites(block, middle, rng, rounds=8)
    sites.fit_skew(block, middle)
    result = _walk(block, flats, *_ATTEMPTS[0], rng)
    for attempt in _ATTEMPTS[1:]:
        if not len(short := np.flatnonzero(result.ess < ENOUGH * len(flats))):
            break
        block = SubjectBlock(spec, cohort.take(short))
        sites.fit_sites(block, middle, flats, result.traits[:, short])
        result.traits[:, short], result.ess[short], result.log_evidence[short] = _walk(
            block, flats, *attempt, rng
        )
    result.traits[..., 1] += spec.timing.centre
    return result


def personalize(
    spec: Spec, variables: State, cohort: Cohort, rng: np.random.Generator
) -> Personalized:
    """One draw of each subject for each draw in `variables`.

    Groups of subjects are independent joblib tasks with their own seeds, so the result is the
    same on any backend.
    """
    flats = to_flats(spec, Slots(spec), variables)
    if len(cohort) <= _GROUP // 8:
        return _group(spec, flats, cohort, rng)
    groups = np.array_split(np.arange(len(cohort)), 2 * math.ceil(len(cohort) / (2 * _GROUP)))
    tasks = (
        task(_group, spec, flats, cohort.take(group), child)
        for group, child in zip(groups, rng.spawn(len(groups)), strict=True)
    )
    traits = np.empty((len(flats), len(cohort), spec.n_traits))
    result = Personalized(traits, np.empty(len(cohort)), np.empty(len(cohort)))
    parallel = joblib.Parallel(n_jobs=-1, prefer="threads", return_as="generator")
    for group, part in zip(groups, parallel(tasks), strict=True):
        traits[:, group], result.ess[group], result.log_evidence[group] = part
    return result
