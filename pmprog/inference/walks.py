"""One Metropolis chain a subject, which walks through the draws of the population."""

import math
from typing import NamedTuple

import numpy as np

from pmprog.inference import metropolis
from pmprog.inference.frames import Frame
from pmprog.inference.subject_density import SubjectDensity
from pmprog.native.code import WIDTH
from pmprog.native.routines import run
from pmprog.native.structs import Struct, aligned_zeros

_PROPOSALS = 100_000  # held at a time
_BURN_IN = 10
_LEAST_STEP, _MOST_STEP = 0.08, 0.6


class Steps(NamedTuple):
    """What a chain does under each draw. See `metropolis`."""

    proposals: int
    dof: float
    hamiltonian: int


class Walk(NamedTuple):
    traits: np.ndarray
    """(draw, subject, trait)."""
    ess: np.ndarray
    log_evidence: np.ndarray
    """The log predictive density of each subject's data, by importance sampling."""
    path: np.ndarray
    """The working coordinates, with the shape of `traits`."""


def _student(shape: tuple[int, ...], dof: float, rng: np.random.Generator) -> np.ndarray:
    """Multivariate Student-t draws along the last axis but one."""
    z = rng.standard_normal(shape)
    z *= np.sqrt(dof / rng.chisquare(dof, (*shape[:-2], 1, shape[-1])))
    return z


def _random_numbers(
    draws: int, shape: tuple[int, int], steps: Steps, rng: np.random.Generator
) -> dict[str, np.ndarray]:
    """With the subject last. Step sizes vary from step to step, so that they need no tuning."""
    proposals, hamiltonian = (
        (draws, steps.proposals, shape[0]),
        (draws, steps.hamiltonian, shape[0]),
    )
    return {
        "proposals": _student((*proposals[:2], *shape[::-1]), steps.dof, rng),
        "uniforms": rng.random((draws, shape[0])),
        "momenta": rng.standard_normal((*hamiltonian[:2], *shape[::-1])),
        "energy_thresholds": -rng.standard_exponential(hamiltonian),
        "step_sizes": _LEAST_STEP * (_MOST_STEP / _LEAST_STEP) ** rng.random(hamiltonian),
    }


def _effective_size(moved: np.ndarray, path: np.ndarray, steps: Steps) -> np.ndarray:
    """A proposal gives a fresh value or repeats the last. A Hamiltonian step may move a little."""
    draw = np.arange(len(moved))[:, None]
    repeats = draw - np.maximum.accumulate(draw * moved, axis=0)
    size = len(moved) ** 2 / (2 * repeats + 1).sum(0)
    if not steps.hamiltonian:
        return size
    gaps = path - path.mean(0)
    rho = ((gaps[1:] * gaps[:-1]).sum(0) / (np.square(gaps).sum(0) + 1e-300)).max(-1).clip(0)
    return np.minimum(size, len(path) * (1 - rho) / (1 + rho))


def _walk(subjects: SubjectDensity, frame: Frame, steps: Steps, rng: np.random.Generator) -> Struct:
    blocks, density = subjects.blocks, subjects.density_call
    arrays = ("flat", "z", "z_gradient", "traits", "log_density")
    target = Struct(metropolis.TARGET, **{name: getattr(subjects, name) for name in arrays})
    target.update(density=density.function, density_table=density)
    if steps.hamiltonian:
        target.update(
            gradient=subjects.gradient_call.function, gradient_table=subjects.gradient_call
        )
    chains = Struct(
        metropolis.CHAINS,
        shift=blocks.to_lanes(frame.shift),
        shear=blocks.to_lanes(frame.shear),
        dof=[steps.dof],
        u=blocks.to_lanes(rng.standard_normal(subjects.shape)),
        trial=blocks.zeros(subjects.shape[1]),
        log_weight=blocks.zeros(),
        log_density=blocks.zeros(),
        tried_z=aligned_zeros(steps.proposals, *subjects.z.shape),
        tried_traits=aligned_zeros(steps.proposals, *subjects.traits.shape),
        tried_densities=aligned_zeros(steps.proposals, *subjects.log_density.shape),
        tried_weights=aligned_zeros(steps.proposals, WIDTH),
    )
    return Struct(metropolis.WALK, target=target, chains=chains)


def walk(
    subjects: SubjectDensity,
    flats: np.ndarray,
    frame: Frame,
    steps: Steps,
    rng: np.random.Generator,
) -> Walk:
    """One draw of each subject for each row of `flats`."""
    (n, size), dof, job = subjects.shape, steps.dof, _walk(subjects, frame, steps, rng)
    lanes, position = subjects.blocks.subject, subjects.blocks.position

    def by_subject(values: np.ndarray) -> np.ndarray:
        return values.reshape(*values.shape[:-2], -1).take(position, -1)

    traits, path = (np.empty((len(flats), size, *lanes.shape)) for _ in range(2))
    moved, evidence = np.zeros((len(flats), *lanes.shape)), np.full(n, -np.inf)
    batch = max(_PROPOSALS // (steps.proposals * lanes.size), _BURN_IN)
    burn_in = slice(0, _BURN_IN)
    for part in [burn_in, *(slice(i, i + batch) for i in range(0, len(flats), batch))]:
        moved[part], numbers = 0, _random_numbers(len(flats[part]), subjects.shape, steps, rng)
        job.update(**{name: values.take(lanes, -1) for name, values in numbers.items()})
        job.update(population=flats[part], log_weights=np.empty_like(job["proposals"][:, :, 0]))
        job.update(path=path[part], traits=traits[part], moved=moved[part])
        run(metropolis.walk, job)
        if part is not burn_in:
            log_weights = by_subject(job["log_weights"])
            top = log_weights.max((0, 1))
            evidence = np.logaddexp(evidence, top + np.log(np.exp(log_weights - top).sum((0, 1))))
    constant = math.lgamma(dof / 2) - math.lgamma((dof + size) / 2)
    constant += size / 2 * math.log(dof * math.pi) - math.log(len(flats) * steps.proposals)
    traits, path = (by_subject(x).swapaxes(1, 2) for x in (traits, path))
    ess = _effective_size(by_subject(moved), path, steps)
    return Walk(traits, ess, evidence + constant + frame.log_volume, path)
