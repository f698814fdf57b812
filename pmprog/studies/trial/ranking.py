"""The model's forecast of decline from one screening visit, for very many candidates.

Sampling each candidate's posterior would take minutes. A posterior mean is also the regression of
the truth on the data among simulated subjects, so it is learned once, on a separate pilot sample.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import reduce

import numpy as np
from scipy.linalg import khatri_rao

from pmprog.studies.trial.candidates import Candidates
from pmprog.studies.trial.protocol import Protocol

type Columns = Mapping[str, np.ndarray]
type Smoother = Callable[[Columns], Columns]
type Ranking = Callable[[Columns], np.ndarray]
type Term = Mapping[str, int]  # knots by input

_SURFACE = ({"stage": 10, "xi": 3}, {"rt": 7, "TIME": 5}, {"decline": 4})
_RIDGE = 1.0


def _knots(values: np.ndarray, n: int) -> np.ndarray:
    return np.unique(np.quantile(values, np.linspace(0.002, 0.998, n), method="nearest"))


def _hats(values: np.ndarray, knots: np.ndarray) -> np.ndarray:
    """(knot, value): a basis of broken lines that stay level beyond the outer knots."""
    position = np.interp(values, knots, np.arange(len(knots)))
    return np.maximum(1 - np.abs(position - np.arange(len(knots))[:, None]), 0)


def _truths(people: Candidates, protocol: Protocol) -> dict[str, np.ndarray]:
    spec = people.population.spec

    def stage(name: str) -> np.ndarray:
        logit = people.logit(name)[0]
        return logit if spec.linear[spec.position(name)] else logit.clip(-6, 6)

    change = protocol.score(lambda name: people.curve(name, protocol.duration) - people.curve(name))
    return {
        "stage": np.mean([stage(name) for name in protocol.weights], 0),
        "rt": np.arcsinh(people.traits.rt(people.seen["TIME"]) / spec.timing.spread)[0],
        "xi": people.traits.xi[0],
        "decline": protocol.worsening(spec) * change[0],
    }


def _joined(parts: Sequence[Columns]) -> Columns:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def _regression(inputs: Columns, terms: Sequence[Term], targets: Columns) -> Smoother:
    """Least squares on a sum of broken lines, and of surfaces where a term names two inputs."""
    knots = [{name: _knots(inputs[name], n) for name, n in term.items()} for term in terms]

    def basis(columns: Columns) -> np.ndarray:
        hats = ([_hats(columns[name], at) for name, at in term.items()] for term in knots)
        return np.vstack([reduce(khatri_rao, factors) for factors in hats])

    x, y = basis(inputs), np.array(list(targets.values()))
    centre = y.mean(1, keepdims=True)
    weights = np.linalg.solve(x @ x.T + _RIDGE * np.eye(len(x)), x @ (y - centre).T).T
    return lambda columns: dict(zip(targets, centre + weights @ basis(columns), strict=True))


def learn_ranking(pilot: Sequence[Candidates], protocol: Protocol) -> Ranking:
    """Additive guesses at the hidden state, then the decline as a function of those guesses.

    The result reads only what is seen at screening.
    """
    known = _joined([people.seen for people in pilot])
    truths = _joined([_truths(people, protocol) for people in pilot])
    additive = _regression(known, [{name: 7} for name in known], truths)

    def guesses(seen: Columns) -> Columns:
        return {"TIME": seen["TIME"], **additive(seen)}

    surface = _regression(guesses(known), _SURFACE, {"decline": truths["decline"]})
    return lambda seen: surface(guesses(seen))["decline"]


def top_cutoffs(forecasts: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """What these shares of the forecasts reach. Each lies between two values, so ties all pass."""
    levels = np.append(-np.inf, np.unique(forecasts.round(12)))
    last = np.searchsorted(levels, np.quantile(forecasts.round(12), 1 - shares, method="lower"))
    return (levels[last] + levels[last - 1]) / 2
