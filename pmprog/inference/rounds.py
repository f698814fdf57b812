"""Keep sampling, within a bound, until the chains have converged."""

import math
import time
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pmprog.errors import ConvergenceWarning
from pmprog.inference.diagnostics import MIN_ESS, Diagnostics
from pmprog.inference.nuts import Effort, OutOfTime, thin_stats

ROUNDS = 8
_UNSETTLED_RHAT = 1.1
MOST_WORK = 32  # iterations in the kept chains, as a multiple of the first round's
_PATIENCE = 3  # rounds, each of which works about twice as hard as the one before
_FAR_ESS, _FAR_DIVERGENCES = MIN_ESS / 8, 50
_OUT_OF_TIME = "Sampling stopped at max_seconds. Allow more time."
_NO_HEADWAY = "Sampling stopped early, because more rounds were not helping: change the model."


class Draws(NamedTuple):
    """Arrays by name, each with chain and draw as its first two axes. Some of `posterior` may have
    fewer draws: see `pairing`."""

    posterior: dict[str, np.ndarray]
    stats: dict[str, np.ndarray]


def _followed(old: np.ndarray, new: np.ndarray, thin: int) -> np.ndarray:
    """`old`, thinned, then `new`. Draws are thinned when memory is short, so that reuses `old`."""
    if thin == 1:
        return np.concatenate([old, new], 1)
    for chain, more in zip(old, new, strict=True):
        chain[: -len(more)] = chain[thin - 1 :: thin]
        chain[-len(more) :] = more
    return old


def _join(old: Draws, new: Draws, thin: int) -> Draws:
    """It empties both as it goes, to save memory."""
    stats = thin_stats(old.stats, thin)
    posterior = {
        name: _followed(old.posterior.pop(name), new.posterior.pop(name), thin)
        for name in list(new.posterior)
    }
    return Draws(posterior, {k: np.concatenate([stats[k], x], 1) for k, x in new.stats.items()})


def _more_careful(effort: Effort, stats: dict[str, np.ndarray], least_step: float) -> Effort:
    """After a divergence. Rare ones hardly move the acceptance rate, so a higher target soon stops
    shortening the steps. Their limit is halved too, and from then on cut by more for more of them.
    """
    target = min(1 - (1 - effort.target_accept) / 3, 0.999)
    if effort.target_accept < 0.9:
        return replace(effort, target_accept=target, max_step=effort.max_step / 2)
    step = stats["step_size"].mean() / np.clip(2 * np.sqrt(stats["diverging"].sum()), 2.5, 5)
    step = min(max(step, least_step), effort.max_step)
    return replace(effort, target_accept=target, max_step=step, max_depth=11)


def _is_stuck(verdicts: Sequence[Diagnostics]) -> bool:
    """Whether the last rounds were all far from converged, and hardly nearer than earlier ones."""
    distances = [
        max(_FAR_ESS / max(1.0, v.min_ess_bulk), v.divergences / _FAR_DIVERGENCES) for v in verdicts
    ]
    earlier, latest = distances[:-_PATIENCE], distances[-_PATIENCE:]
    return bool(earlier) and min(latest) > max(1, min(earlier) / 1.5)


def _next_effort(
    effort: Effort,
    draws: Draws,
    verdict: Diagnostics,
    longest: int,
    most_draws: int,
    least_step: float,
) -> tuple[Effort, bool] | None:
    """The next round's, and whether that starts afresh. None if it would be too much work."""
    length = draws.stats["diverging"].shape[1]
    if verdict.divergences or not verdict.max_rhat < _UNSETTLED_RHAT:
        if verdict.divergences:
            effort = _more_careful(effort, draws.stats, least_step)
        else:
            effort = replace(effort, thin=2 * effort.thin)
        if length * effort.thin > longest:
            return None
        tune = min(effort.tune + 100, max(effort.tune, 300))
        return replace(effort, tune=tune, draws=length), True
    if 2 * length * effort.thin > longest:
        return None
    is_odd = any(x.shape[1] % 2 for x in draws.posterior.values())
    thin = 1 if 2 * length <= most_draws or is_odd else 2
    return replace(effort, draws=length // thin, thin=effort.thin * thin), False


def _whole_round(draw: Callable[[Effort], Draws], effort: Effort) -> Draws | None:
    """None if the deadline cuts it short."""
    try:
        draws = draw(effort)
    except OutOfTime:
        return None
    return draws if draws.stats["diverging"].shape[1] == effort.draws else None


def sample_until_converged(
    draw: Callable[[Effort], Draws],
    judge: Callable[[Draws], Diagnostics],
    effort: Effort,
    *,
    rounds: int = ROUNDS,
    growth: int = 4,
    least_step: float = 0.1,
    most_work: int = MOST_WORK,
) -> tuple[Draws, Diagnostics]:
    """Call `draw`, which carries on from where it last stopped, until `judge` is satisfied.

    After a divergence the draws so far count as warm-up, and as many are taken with smaller steps;
    repeated cuts stop at `least_step`. Otherwise the chains double in length, and past
    `growth` times the first round's draws they are thinned.
    If the bound is reached, or rounds stop helping, or the deadline of `effort` comes, the last
    draws are returned with a `ConvergenceWarning`. Only the first round is of use when cut short.
    """
    first, stopped = effort.draws, ""
    draws = draw(effort)
    verdicts = [judge(draws)]
    while not verdicts[-1].converged:
        if time.monotonic() > effort.deadline or draws.stats["diverging"].shape[1] < first:
            stopped = _OUT_OF_TIME
        elif _is_stuck(verdicts):
            stopped = _NO_HEADWAY
        plan = _next_effort(
            effort, draws, verdicts[-1], most_work * first, growth * first, least_step
        )
        if stopped or not plan or len(verdicts) == rounds:
            break
        thin, (effort, afresh) = plan[0].thin // effort.thin, plan
        if afresh and math.isinf(effort.deadline):
            draws.posterior.clear()  # to save memory
        if not (more := _whole_round(draw, effort)):
            stopped = _OUT_OF_TIME
            break
        draws = more if afresh else _join(draws, more, thin)
        verdicts.append(judge(draws))
    diagnostics = replace(verdicts[-1], stopped=stopped)
    if not diagnostics.converged:
        warnings.warn(repr(diagnostics), ConvergenceWarning, stacklevel=4)
    return draws, diagnostics
