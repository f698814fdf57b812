"""The trial under each draw of the population, at each level of enrichment."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pmprog.errors import InputError
from pmprog.studies.trial.analysis import Contrast, Sums, contrast, group_sums, pooled_contrast
from pmprog.studies.trial.candidates import Candidates, Course, follow, outcome_course
from pmprog.studies.trial.observed import Observed, imitated_change
from pmprog.studies.trial.protocol import Protocol
from pmprog.studies.trial.ranking import learn_ranking, top_cutoffs
from pmprog.studies.trial.recruitment import Clinic

_DRAWS = (40, 200)  # the fewest and the most
_PER_DRAW = 3000  # eligible candidates
_BUDGET = 9_500_000  # in simulated measurements
_PILOT = 40_000  # eligible candidates
_PILOT_BATCH = (20_000, 250_000)  # screened
RAREST = 0.005
"""The least share of candidates that the entry criterion must admit."""


class Simulated(NamedTuple):
    """Arrays end in the axis of `shares`, the levels of enrichment."""

    shares: np.ndarray
    cutoffs: np.ndarray
    """The least forecast decline that is enrolled."""
    contrast: Contrast
    """By draw."""
    enrolled: np.ndarray
    """By draw, the share of all those screened who are enrolled."""
    imitated: np.ndarray
    """The model's counterpart of the observed changes."""


def _without_noise(estimates: np.ndarray, exact: bool) -> np.ndarray:
    """Positive estimates by draw, narrowed to the spread that the posterior alone gives them.

    Axis 1 holds the estimate from all of a draw's candidates, then from each half of them. The
    halves differ by simulation noise only, which measures it. Where few are enrolled noise can
    swamp the spread, so that of the last level, which enrols everyone, is a floor.
    """
    whole, left, right = np.log(np.maximum(estimates, 1e-100)).swapaxes(0, 1)
    centre = np.median(whole, 0)
    total, noise = (np.abs(gap).mean(0) ** 2 for gap in (whole - centre, (left - right) / 2))
    real = np.maximum(total - noise, (total - noise)[-1].clip(0))
    kept = 0 if exact else np.sqrt(np.minimum(real / np.maximum(total, 1e-100), 1))
    return np.exp(centre + kept * (whole - centre))


def _steadied(found: Contrast, exact: bool) -> Contrast:
    """Only the ratios of the errors to the effect set the size, so the noise is taken off those."""
    whole = Contrast(*(field[:, 0] for field in found))
    effect = np.maximum(np.abs(found.effect), 1e-100)
    error, reported = (
        effect[:, 0] * _without_noise(value / effect, exact)
        for value in (found.error, found.reported_error)
    )
    completing = _without_noise(found.completing, exact)
    signed = np.copysign(effect[:, 0], whole.effect)
    return whole._replace(
        effect=signed, error=error, reported_error=reported, completing=completing
    )


def _nested(totals: np.ndarray) -> np.ndarray:
    """From groups by half and band of forecast, to (all or a half, those at or above a band)."""
    halves = totals.reshape(2, -1, *totals.shape[1:]).cumsum(1)
    return np.stack([halves.sum(0), *halves])


def _pilot(
    clinic: Clinic, protocol: Protocol, wanted: int, rng: np.random.Generator
) -> tuple[list[Candidates], float]:
    """About so many eligible candidates, and their share of those screened."""
    people: list[Candidates] = []
    screened = 0
    while (found := sum(map(len, people))) < wanted and screened < 2 * _PILOT_BATCH[1]:
        n = int(np.clip((wanted - found) * screened / max(found, 1), *_PILOT_BATCH))
        people += clinic.screen(protocol, _DRAWS[0], n // _DRAWS[0], rng)
        screened += n
    return people, found / screened


def _analysed(
    people: Candidates,
    followed: list[str],
    protocol: Protocol,
    forecast: np.ndarray,
    cutoffs: np.ndarray,
    rng: np.random.Generator,
) -> tuple[Contrast, np.ndarray]:
    """The analysis, and how many it has: by all or a half, and by level of enrichment."""
    group = np.searchsorted(-cutoffs, -forecast) + len(cutoffs) * (np.arange(len(people)) % 2)

    def nested_sums(courses: list[Course], score: np.ndarray | None = None) -> Sums:
        return Sums(*map(_nested, group_sums(courses, group, 2 * len(cutoffs), score)))

    courses = follow(people, followed, protocol, rng)
    sums = nested_sums(
        [outcome_course(courses, protocol)], forecast if protocol.prognostic else None
    )
    found = contrast(sums, protocol)
    if protocol.analysis == "progression":
        found = pooled_contrast(found, nested_sums(list(courses.values())), protocol)
    return found, sums.size


def simulate_trials(
    clinic: Clinic, protocol: Protocol, observed: Observed | None, rng: np.random.Generator
) -> Simulated:
    pilot, passing = _pilot(clinic, protocol, _PILOT // 2, rng)
    if passing < RAREST:
        raise InputError(
            f"Under the model {passing:.2%} of candidates meet entry={protocol.entry}: too few to "
            f"plan for (the least is {RAREST:.1%}). Widen it, and check its units."
        )
    # `personalize` reads nothing into when someone comes, so neither may its stand-in.
    unrelated = _pilot(replace(clinic, arrival=None), protocol, _PILOT, rng)[0]
    ranking = learn_ranking(unrelated if sum(map(len, unrelated)) > 1000 else pilot, protocol)
    shares = np.unique([*np.arange(1, 11) / 10, protocol.enrichment])
    cutoffs = top_cutoffs(np.concatenate([ranking(people.seen) for people in pilot]), shares)

    pools = protocol.analysis == "progression"
    followed = clinic.population.spec.names if pools else list(protocol.weights)
    each = 3 + len(protocol.screening) + 3 * len(protocol.analysed) * len(followed)
    affordable = _BUDGET / (each + (2 + len(protocol.entry)) / passing)
    draws = int(np.clip(affordable / _PER_DRAW, *_DRAWS))
    screened = int(min(affordable / draws, _PER_DRAW) / passing)
    contrasts, counts, imitated = [], [], [np.zeros(0)]
    for people in clinic.screen(protocol, draws, screened, rng):
        if len(people) < 2:  # nobody is eligible under this draw
            continue
        analysed, size = _analysed(people, followed, protocol, ranking(people.seen), cutoffs, rng)
        contrasts.append(analysed)
        counts.append(size * [[1], [2], [2]])
        if observed:
            few = people.take(np.arange(min(len(people), _PER_DRAW // 4)))
            imitated.append(imitated_change(few, protocol, observed.elapsed, rng))
    found = Contrast(*map(np.array, zip(*contrasts, strict=True)))
    exact = len(clinic.population) == 1
    enrolled = _without_noise(np.maximum(counts, 0.5) / screened, exact)
    return Simulated(shares, cutoffs, _steadied(found, exact), enrolled, np.concatenate(imitated))
