"""The filter that sums a subject's states out of the likelihood, one cell after another.

Given the earlier cells of a feature, its states are taken to be jointly normal. The next cell then
follows its family, widened by what is still unknown of them, and moves their mean. For a Gaussian
line this is the Kalman filter, and exact. For any family it is a proper density of the series.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement

from pmprog.compile import expressions as ex
from pmprog.compile.expressions import FEATURE, SUBJECT, ZERO, Expr
from pmprog.model.definition import FOLLOWS, OFFSET, SIDE, VISIT, Measurement
from pmprog.model.families.family import Widened


def carried(name: str) -> Expr:
    """What the previous cell left under this name, or zero at the first."""
    return ex.variable(f"carried {name}", SUBJECT, FEATURE, VISIT)


@dataclass(frozen=True)
class Filter:
    """One cell's formulas. The fields on the logit's scale serve the sites."""

    widened: Widened
    """The family's location and parameters for this cell."""
    updates: dict[Expr, Expr]
    """Each `carried` value after this cell."""
    means: list[Expr]
    covariances: dict[tuple[int, int], Expr]
    """Those of the states after this cell, by position."""
    score: Expr
    information: Expr
    surprise: Callable[[str, Expr], tuple[Expr, dict[Expr, Expr]]]
    """Filters any other series alike: what its earlier values do not foretell, and the updates."""


def _dot(a: Sequence[Expr], b: Sequence[Expr]) -> Expr:
    return sum((x * y for x, y in zip(a, b, strict=True)), ZERO)


def make_filter(m: Measurement) -> Filter:
    names, states = list(m.states), list(m.states.values())
    loadings, kept = [s.loading for s in states], [s.persistence for s in states]
    means = [p * carried(f"mean of {name}") for name, p in zip(names, kept, strict=True)]
    offset = _dot(loadings, [state.mean + mean for state, mean in zip(states, means, strict=True)])

    def here(formula: Expr) -> Expr:
        return ex.substitute(formula, {OFFSET.detail.name: offset})

    pairs = list(combinations_with_replacement(range(len(states)), 2))
    before = {(i, j): carried(f"covariance of {names[i]} and {names[j]}") for i, j in pairs}
    covariances = {(i, j): kept[i] * kept[j] * before[i, j] for i, j in pairs}
    for i, state in enumerate(states):
        covariances[i, i] += state.start**2 * (1 - FOLLOWS) * kept[i] ** 2
        covariances[i, i] += here(state.spread) ** 2 * (1 - kept[i] ** 2)
    rows = [
        [covariances[min(i, j), max(i, j)] for j in range(len(states))] for i in range(len(states))
    ]
    gains = [_dot(row, loadings) for row in rows]

    slope = m.location_slope(offset)
    own = {name: here(formula) for name, formula in m.own.items()}
    variance = _dot(gains, loadings) * slope**2
    widened = m.family.widened(m.outcome, here(m.location), own, m.scaled, variance)
    # A censored value says only that the curve is past the limit. Where it is, that is no news.
    news = SIDE * (here(m.location) - m.scaled) >= 0 if m.has_limits else 1
    score, information = news * widened.score * slope, news * widened.information * slope**2

    means = [mean + gain * score for mean, gain in zip(means, gains, strict=True)]
    after = {(i, j): covariances[i, j] - gains[i] * gains[j] * information for i, j in pairs}
    updates = {carried(f"mean of {name}"): mean for name, mean in zip(names, means, strict=True)}
    updates |= {before[pair]: after[pair] for pair in pairs}

    def surprise(label: str, series: Expr) -> tuple[Expr, dict[Expr, Expr]]:
        symbols = [carried(f"{name} of {label}") for name in names]
        foretold = [p * symbol for p, symbol in zip(kept, symbols, strict=True)]
        left = series - _dot(loadings, foretold)
        moved = (f + gain * information * left for f, gain in zip(foretold, gains, strict=True))
        return left, dict(zip(symbols, moved, strict=True))

    return Filter(widened, updates, means, after, score, information, surprise)
