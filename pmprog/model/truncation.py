"""A prior that is cut off at bounds, by SciPy. PyMC can truncate only some distributions."""

from typing import Any

import numpy as np

from pmprog.model.priors import Prior

# For each prior that allows every real number, SciPy's name and PyMC's for any shape argument.
_IN_SCIPY = {
    "Normal": ("norm", None),
    "TruncatedNormal": ("norm", None),
    "StudentT": ("t", "nu"),
    "Cauchy": ("cauchy", None),
    "Laplace": ("laplace", None),
    "Logistic": ("logistic", None),
    "SkewNormal": ("skewnorm", "alpha"),
    "Gumbel": ("gumbel_r", None),
}


def is_truncated(prior: Prior, bounds: tuple[Any, Any]) -> bool:
    return prior.distribution in _IN_SCIPY and bool(np.isfinite(bounds).any())


def _whole(prior: Prior) -> Any:
    from scipy import stats

    name, shape = _IN_SCIPY[prior.distribution]
    shapes = [prior.parameters.get(shape, 1.0)] if shape else []
    return getattr(stats, name)(*shapes, loc=prior.location, scale=prior.width)


def mass(prior: Prior, lower: Any, upper: Any) -> np.ndarray:
    """The chance between the bounds, from the nearer tail, which loses no digits."""
    whole = _whole(prior)
    above, below = whole.sf(lower) - whole.sf(upper), whole.cdf(upper) - whole.cdf(lower)
    return np.where(lower > prior.location, above, below)


def quantile(prior: Prior, lower: Any, upper: Any, share: Any) -> np.ndarray:
    """The value below which lies this share of the truncated prior."""
    whole, part = _whole(prior), share * mass(prior, lower, upper)
    above, below = whole.isf(whole.sf(lower) - part), whole.ppf(whole.cdf(lower) + part)
    return np.where(lower > prior.location, above, below)
