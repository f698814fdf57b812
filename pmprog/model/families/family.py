"""What a family declares."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from pmprog.compile.expressions import Expr
from pmprog.data.outcomes import Outcome
from pmprog.model.declarations import Parameter, Structure

type Own = Mapping[str, Any]
"""A family's `reads` for one feature. In NumPy they broadcast against the location, and any further
dimension comes last."""

LARGEST = 1e8
"""Past this precision or dof, log-gamma terms cancel to rounding noise that can pass for a high
density. The default priors put it ten standard deviations out."""


class Widened(NamedTuple):
    """A family whose location is itself uncertain, by some variance."""

    location: Expr
    own: Own
    """With these, the family stands in for its own average over the location."""
    score: Expr
    information: Expr
    """A value moves the location's mean by `variance * score`, and takes
    `variance^2 * information` off its variance."""


@dataclass(frozen=True)
class Family:
    """The distribution of a value `y`, given a `location` that `link` makes from the curve.

    `link` and the functions of the density take expressions, and the others NumPy arrays. Values
    are on the model's scale, except that the density's `y` is that times `multiplier`.
    """

    distribution: Callable[[Outcome, Expr, Own], tuple[str, dict[str, Any]]]
    """The name of a PyMC distribution, and its arguments. The sampler's density comes from it."""
    mean: Callable[[Outcome, np.ndarray, Own], np.ndarray]
    sample: Callable[[Outcome, np.ndarray, Own, np.random.Generator], np.ndarray]
    misfit: Callable[[Outcome, np.ndarray, Own, np.ndarray], np.ndarray]
    """How far a value lies from the curve, roughly as the square of a standard normal."""
    widened: Callable[[Outcome, Expr, Own, Expr, Expr], Widened]
    """For `filtering`. Its last arguments are `y` and the variance."""
    parameters: Callable[[Sequence[Outcome]], dict[str, Parameter]] = lambda outcomes: {}
    """The first axis of each is the feature. Other families' entries are left unused."""
    structure: Callable[[Sequence[Outcome]], Structure] = lambda outcomes: Structure()
    reads: tuple[str, ...] = ()
    """The parameters, formulas and constants that its functions get."""
    link: Callable[[Outcome, Expr], Expr] = lambda outcome, curve: curve
    noise: tuple[str, float] | None = None
    """The parameter that a term's noise hook changes, and the power of it that is the noise."""
    noise_share: float = 1.0
    """Roughly how much of its log spread follows the log noise. It affects speed alone."""
    discrete: bool = False
    multiplier: Callable[[Outcome], float] = lambda outcome: outcome.steps or 1
    rough_curve: Callable[[Outcome, np.ndarray], np.ndarray] = lambda outcome, y: y
    tails: Callable[[Own, tuple[int, ...], np.random.Generator], Any] = lambda p, shape, rng: 1.0
    """Random factors that give a normal drift the tails that `widened` gives it."""
    log_density: Callable[[Outcome, Expr, Own, Expr], Expr] | None = None
    """A faster form of PyMC's, which a property test holds to it."""
    log_cdf: Callable[[Expr, Own], Expr] | None = None
    """For detection limits: the chance of a residual below this one. It must be symmetric."""
    information: Callable[[Expr, Own], Expr] | None = None
    """About the location, roughly, if not the log density's curvature. It affects speed alone."""


def squared_score(tail: np.ndarray) -> np.ndarray:
    """The square of the standard normal value that has this tail."""
    from scipy.special import ndtri

    return ndtri(np.clip(tail, 1e-300, 0.5)) ** 2
