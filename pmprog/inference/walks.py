"""One Metropolis chain a subject, which walks through the draws of the population."""

import math
from typing import NamedTuple

import numpy as np

from pmprog.inference.kernel import memory, metropolis, subjects
from pmprog.inference.subject_block import SubjectBlock
from pmprog.native.bundle import Bundle

_PROPOSALS = 100_000  # held at a time
_BURN_IN = 10
_LEAST_STEP, _MOST_STEP = 0.08, 0.6


class Gait(NamedTuple):
    """What a chain does under each draw. See `kernel.metropolis`."""

    jumps: int
    dof: float
    glides: int


class Frame(NamedTuple):
    """For each subject, the mean of the proposals and their scale less the identity."""

    shift: np.ndarray
    shear: np.ndarray
    log_volume: np.ndarray

    @classmethod
    def standard(cls, n: int, traits: int) -> "Frame":
        return cls(np.zeros((n, traits)), np.zeros((n, traits, 0)), np.zeros(n))

    @classmethod
    def around(cls, z: np.ndarray) -> "Frame":
        """From (draw, subject, trait) draws, as if there were a few standard normal ones too."""
        gaps, identity = z - z.mean(0), np.eye(z.shape[-1])
        covariance = (np.einsum("dij,dik->ijk", gaps, gaps) + 5 * identity) / (len(z) + 5)
        root = np.linalg.cholesky(covariance)
        return cls(z.mean(0), root - identity, np.linalg.slogdet(root)[1])


class Walk(NamedTuple):
    traits: np.ndarray
    """(draw, subject, trait)."""
    ess: np.ndarray
    log_evidence: np.ndarray
    """The log predictive density of each subject's data, by importance sampling."""
    path: np.ndarray
    """The chains' states, with the shape of `traits`."""


def _student(shape: tuple[int, ...], dof: float, rng: np.random.Generator) -> np.ndarray:
    """Multivariate Student-t draws along the last axis."""
    z = rng.standard_normal(shape)
    z *= np.sqrt(dof / rng.chisquare(dof, (*shape[:-1], 1)))
    return z


def _random_numbers(
    draws: int, shape: tuple[int, int], gait: Gait, rng: np.random.Generator
) -> dict[str, np.ndarray]:
    """Step sizes vary from glide to glide, so that they need no tuning."""
    jumps, glides = (draws, gait.jumps, shape[0]), (draws, gait.glides, shape[0])
    steps = _LEAST_STEP * (_MOST_STEP / _LEAST_STEP) ** rng.random(glides)
    return {
        "proposals": _student((*jumps, shape[1]), gait.dof, rng),
        "thresholds": -rng.standard_exponential(jumps),
        "log_weights": np.empty(jumps),
        "momenta": rng.standard_normal((*glides, shape[1])),
        "glides": np.stack([steps, -rng.standard_exponential(glides)], -1),
    }


def _effective_size(moved: np.ndarray, path: np.ndarray, gait: Gait) -> np.ndarray:
    """A jump gives a fresh value or repeats the last. A glide may also move only a little."""
    draw = np.arange(len(moved))[:, None]
    repeats = draw - np.maximum.accumulate(draw * moved, axis=0)
    size = len(moved) ** 2 / (2 * repeats + 1).sum(0)
    if not gait.glides:
        return size
    gaps = path - path.mean(0)
    rho = ((gaps[1:] * gaps[:-1]).sum(0) / (np.square(gaps).sum(0) + 1e-300)).max(-1).clip(0)
    return np.minimum(size, len(path) * (1 - rho) / (1 + rho))


def _chains(block: SubjectBlock, frame: Frame, gait: Gait, rng: np.random.Generator) -> Bundle:
    chains = Bundle(metropolis.WALK, subjects=block.workspace(), subjects_routine=subjects.subjects)
    chains["subjects"].update(mode=memory.DENSITY)
    if gait.glides:
        chains.update(sloped=block.workspace(), glide=metropolis.glide)
        chains["sloped"].update(value=chains["subjects"]["value"])
    chains.update(
        shift=frame.shift,
        shear=frame.shear,
        dof=[gait.dof],
        u=rng.standard_normal(block.shape),
        state=np.zeros((block.shape[0], 2)),
        trial=np.zeros(block.shape),
    )
    return chains


def walk(
    block: SubjectBlock, flats: np.ndarray, frame: Frame, gait: Gait, rng: np.random.Generator
) -> Walk:
    """One draw of each subject for each row of `flats`."""
    (n, size), dof, chains = block.shape, gait.dof, _chains(block, frame, gait, rng)
    traits, path = (np.empty((len(flats), n, size)) for _ in range(2))
    moved, evidence = np.zeros((len(flats), n)), np.full(n, -np.inf)
    batch = max(_PROPOSALS // (gait.jumps * n), _BURN_IN)
    burn_in = slice(0, _BURN_IN)
    for part in [burn_in, *(slice(i, i + batch) for i in range(0, len(flats), batch))]:
        moved[part] = 0
        chains.update(
            population=flats[part, : block.slots.n_shared],
            **_random_numbers(len(flats[part]), block.shape, gait, rng),
            path=path[part],
            traits=traits[part],
            moved=moved[part],
        )
        chains.run(metropolis.walk)
        if part is not burn_in:
            log_weights = np.fmax(chains["log_weights"], -1e300)
            top = log_weights.max((0, 1))
            evidence = np.logaddexp(evidence, top + np.log(np.exp(log_weights - top).sum((0, 1))))
    constant = math.lgamma(dof / 2) - math.lgamma((dof + size) / 2)
    constant += size / 2 * math.log(dof * math.pi) - math.log(len(flats) * gait.jumps)
    ess = _effective_size(moved, path, gait)
    return Walk(traits, ess, evidence + constant + frame.log_volume, path)
