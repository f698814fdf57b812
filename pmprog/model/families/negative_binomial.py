"""Counts with no upper end, such as falls or lesions. The line is the log of the expected count.

On the model's scale every feature rises, so a count that falls has its sign changed.
"""

import numpy as np

from pmprog.compile.expressions import FEATURE, Expr, apply
from pmprog.data.outcomes import Outcome
from pmprog.model.declarations import Parameter, log_normal
from pmprog.model.families.family import LARGEST, Family, Own, Widened

_HIGHEST = 30.0  # of the log of an expected count, so that NumPy can still draw one


def _expected(log_mean: np.ndarray) -> np.ndarray:
    return np.exp(np.minimum(log_mean, _HIGHEST))


def _sample(o: Outcome, log_mean: np.ndarray, p: Own, rng: np.random.Generator) -> np.ndarray:
    shape = p["count_precision"]
    return rng.poisson(rng.gamma(shape, _expected(log_mean) / shape)) / o.span


def _misfit(o: Outcome, log_mean: np.ndarray, p: Own, y: np.ndarray) -> np.ndarray:
    """The deviance."""
    count, mean, shape = y * o.span, _expected(log_mean), p["count_precision"]
    saturated = count * (np.log(np.maximum(count, 1)) - log_mean)
    return 2 * (saturated - (count + shape) * np.log((count + shape) / (mean + shape)))


def _widened(o: Outcome, log_mean: Expr, p: Own, y: Expr, variance: Expr) -> Widened:
    """A far value moves the line along the secant."""
    shape, location = p["count_precision"], log_mean + variance / 2
    mean = apply("exp", apply("minimum", location, _HIGHEST))
    midway = (mean + y) / 2
    kept = 1 / (1 + midway / shape + variance * midway)
    own = {"count_precision": 1 / (1 / shape + variance)}
    return Widened(location, own, (y - mean) * kept, midway * kept)


FAMILY = Family(
    distribution=lambda o, log_mean, p: (
        "NegativeBinomial",
        {"mu": np.exp(log_mean), "alpha": p["count_precision"]},
    ),
    mean=lambda o, log_mean, p: _expected(log_mean) / o.span,
    sample=_sample,
    misfit=_misfit,
    widened=_widened,
    parameters=lambda outcomes: {
        "count_precision": Parameter(log_normal(10, 1.5), (FEATURE,), largest=LARGEST)
    },
    reads=("count_precision",),
    link=lambda o, line: o.span * line,
    noise=("count_precision", -0.5),
    noise_share=0.3,
    discrete=True,
    multiplier=lambda o: o.span,
    rough_curve=lambda o, y: o.span * np.log(o.span * y + 0.5),
)
