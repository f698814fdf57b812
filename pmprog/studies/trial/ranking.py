"""The model's forecast of decline from one screening visit, for very many candidates.

Sampling each candidate's posterior would take minutes. A posterior mean is also the regression of
the truth on the data among simulated subjects, so it is learned once, on a separate pilot sample.
"""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from pmprog.studies.trial.candidates import Candidates
from pmprog.studies.trial.protocol import Protocol

type Ranking = Callable[[Mapping[str, np.ndarray]], np.ndarray]


def _knots(values: np.ndarray, n: int) -> np.ndarray:
    return np.unique(np.quantile(values, np.linspace(0.002, 0.998, n), method="nearest"))


def _hats(values: np.ndarray, knots: np.ndarray) -> np.ndarray:
    """(knot, value): a basis of broken lines that stay level beyond the outer knots."""
    position = np.interp(values, knots, np.arange(len(knots)))
    return np.maximum(1 - np.abs(position - np.arange(len(knots))[:, None]), 0)


def _ridge(basis: np.ndarray, targets: np.ndarray) -> np.ndarray:
    return np.linalg.solve(basis @ basis.T + 0.1 * np.eye(len(basis)), basis @ targets.T).T


def _truths(people: Candidates, protocol: Protocol) -> np.ndarray:
    """Rows: the outcome's stage at screening, the log speed, and the decline over the trial."""
    spec, name = people.population.spec, protocol.outcome
    change = people.curve(name, protocol.duration) - people.curve(name)
    outcome = spec.outcomes[spec.position(name)]
    stage = people.logit(name) if outcome.linear else people.logit(name).clip(-6, 6)
    return np.vstack([stage, people.traits.xi, np.sign(outcome.span) * change])


def learn_ranking(pilot: Sequence[Candidates], protocol: Protocol) -> Ranking:
    """Additive fits of stage, speed and decline, then a surface of decline over those.

    The result reads only what is seen at screening.
    """
    known = {name: np.concatenate([p.seen[name] for p in pilot]) for name in pilot[0].seen}
    truths = np.hstack([_truths(people, protocol) for people in pilot])
    knots, centre = {name: _knots(column, 7) for name, column in known.items()}, truths.mean(1)
    truths -= centre[:, None]
    scale = truths[2].std() or 1.0  # so that the outcome's units do not matter to the ridge
    truths[2] /= scale
    weights = _ridge(np.vstack([_hats(known[name], knots[name]) for name in knots]), truths)
    pieces = np.split(weights, np.cumsum([len(k) for k in knots.values()])[:-1], axis=1)

    def additive(seen: Mapping[str, np.ndarray]) -> np.ndarray:
        terms = zip(knots.items(), pieces, strict=True)
        return np.sum([piece @ _hats(seen[name], k) for (name, k), piece in terms], axis=0)

    first = additive(known)
    stages, speeds = _knots(first[0], 12), _knots(first[1], 4)

    def surface(guess: np.ndarray) -> np.ndarray:
        grid = _hats(guess[0], stages)[:, None] * _hats(guess[1], speeds)
        return np.vstack([*grid, guess[2]])

    heights = _ridge(surface(first), truths[2])

    return lambda seen: centre[2] + scale * heights @ surface(additive(seen))


def top_cutoffs(forecasts: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """What these shares of the forecasts reach. Each lies between two values, so ties all pass."""
    levels = np.append(-np.inf, np.unique(forecasts.round(12)))
    last = np.searchsorted(levels, np.quantile(forecasts.round(12), 1 - shares, method="lower"))
    return (levels[last] + levels[last - 1]) / 2
