"""The trial under each draw of the population, at each level of enrichment."""

from typing import NamedTuple

import numpy as np

from pmprog.errors import InputError
from pmprog.results.population import Population
from pmprog.studies.trial import analysis, candidates
from pmprog.studies.trial.analysis import Contrast, Sums
from pmprog.studies.trial.observed import Observed, imitated_change
from pmprog.studies.trial.protocol import Protocol
from pmprog.studies.trial.ranking import learn_ranking

_DRAWS = (40, 200)  # the fewest and the most
_PER_DRAW = 3000  # eligible candidates
_MOST_SCREENED = 3_000_000
_MOST_VISITS = 2_400_000  # in each arm
_PILOT = 40_000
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
    halves differ by simulation noise only, which measures it.
    """
    whole, left, right = np.log(np.maximum(estimates, 1e-100)).swapaxes(0, 1)
    centre = np.median(whole, 0)
    total, noise = (np.abs(gap).mean(0) ** 2 for gap in (whole - centre, (left - right) / 2))
    kept = 0 if exact else np.sqrt(np.clip(1 - noise / np.maximum(total, 1e-100), 0, 1))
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
    return whole._replace(error=error, reported_error=reported, completing=completing)


def _nested(totals: np.ndarray) -> np.ndarray:
    """From groups by half and band of forecast, to (all or a half, those at or above a band)."""
    halves = totals.reshape(2, -1, *totals.shape[1:]).cumsum(1)
    return np.stack([halves.sum(0), *halves])


def simulate_trials(
    population: Population, protocol: Protocol, observed: Observed | None, rng: np.random.Generator
) -> Simulated:
    pool = candidates.profiles(population.spec, rng)

    def screen(draws: int, n: float) -> list[candidates.Candidates]:
        some = population.resized(draws)
        each = (some.take(slice(d, d + 1)) for d in range(draws))
        return [candidates.eligible(draw, protocol, pool, int(n), rng) for draw in each]

    passing = sum(map(len, screen(_DRAWS[0], _PILOT / _DRAWS[0]))) / _PILOT
    if passing < RAREST:
        raise InputError(
            f"Under the model {passing:.2%} of candidates meet entry={protocol.entry}: too few to "
            f"plan for (the least is {RAREST:.1%}). Widen it, and check its units."
        )
    pilot = screen(_DRAWS[0], min(_PILOT / passing, _MOST_SCREENED / 4) / _DRAWS[0])
    ranking = learn_ranking(pilot, protocol)
    shares = np.unique([*np.arange(1, 11) / 10, protocol.enrichment])
    forecasts = np.concatenate([ranking(people.seen) for people in pilot])
    cutoffs = np.append(np.quantile(forecasts, 1 - shares[:-1]), -np.inf)

    affordable = min(passing * _MOST_SCREENED, _MOST_VISITS / len(protocol.analysed))
    draws = int(np.clip(affordable / _PER_DRAW, *_DRAWS))
    screened = int(min(affordable / draws, _PER_DRAW) / passing)
    contrasts, counts, imitated = [], [], [np.zeros(0)]
    for people in screen(draws, screened):
        band = np.searchsorted(-cutoffs, -ranking(people.seen))
        group = band + len(shares) * (np.arange(len(people)) % 2)
        sums = analysis.group_sums(candidates.follow(people, protocol, rng), group, 2 * len(shares))
        sums = Sums(*map(_nested, sums))
        contrasts.append(analysis.contrast(sums, protocol))
        counts.append(sums.count * [[1], [2], [2]])
        if observed:
            few = people.take(np.arange(min(len(people), _PER_DRAW // 4)))
            imitated.append(imitated_change(few, protocol.outcome, observed.elapsed, rng))
    found, exact = Contrast(*map(np.array, zip(*contrasts, strict=True))), len(population) == 1
    enrolled = _without_noise(np.array(counts) / screened, exact)
    return Simulated(shares, cutoffs, _steadied(found, exact), enrolled, np.concatenate(imitated))
