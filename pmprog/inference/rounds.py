"""Keep sampling, within a bound, until the chains have converged."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pmprog.errors import ConvergenceWarning
from pmprog.inference.diagnostics import Diagnostics
from pmprog.inference.nuts import Effort, thin_stats

ROUNDS = 8
_UNSETTLED_RHAT = 1.1
_MOST_WORK = 32  # iterations in the kept chains, as a multiple of the first round's


class Draws(NamedTuple):
    """Arrays by name, each with chain and draw as its first two axes."""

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


def sample_until_converged(
    draw: Callable[[Effort], Draws],
    judge: Callable[[Draws], Diagnostics],
    effort: Effort,
    *,
    rounds: int = ROUNDS,
    growth: int = 4,
    least_step: float = 0.1,
) -> tuple[Draws, Diagnostics]:
    """Call `draw`, which carries on from where it last stopped, until `judge` is satisfied.

    After a divergence the draws so far count as warm-up, and as many are taken with smaller steps;
    repeated cuts stop at `least_step`. Otherwise the chains double in length, and past
    `growth` times the first round's draws they are thinned.
    If the bound is reached, the last draws are returned with a `ConvergenceWarning`.
    """
    first = effort.draws
    draws = draw(effort)
    diagnostics = judge(draws)
    for _ in range(rounds - 1):
        length = draws.stats["diverging"].shape[1]
        if diagnostics.converged:
            break
        if diagnostics.divergences or not diagnostics.max_rhat < _UNSETTLED_RHAT:
            if diagnostics.divergences:
                effort = _more_careful(effort, draws.stats, least_step)
            else:
                effort = replace(effort, thin=2 * effort.thin)
            if length * effort.thin > _MOST_WORK * first:
                break
            tune = min(effort.tune + 100, max(effort.tune, 300))
            effort = replace(effort, tune=tune, draws=length)
            draws.posterior.clear()
            draws = draw(effort)
        elif 2 * length * effort.thin > _MOST_WORK * first:
            break
        else:
            thin = 1 if 2 * length <= growth * first or length % 2 else 2
            effort = replace(effort, draws=length // thin, thin=effort.thin * thin)
            draws = _join(draws, draw(effort), thin)
        diagnostics = judge(draws)
    if not diagnostics.converged:
        warnings.warn(repr(diagnostics), ConvergenceWarning, stacklevel=4)
    return draws, diagnostics
