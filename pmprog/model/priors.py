"""A prior as data: the name of a PyMC distribution and its parameters."""

import math
from typing import Any

import numpy as np

from pmprog.errors import InputError

_REAL, _POSITIVE, _UNIT = (-math.inf, math.inf), (0.0, math.inf), (0.0, 1.0)
# The support, and each way to give the parameters. One in brackets has a default in PyMC.
_DISTRIBUTIONS: dict[str, tuple[Any, ...]] = {
    "Normal": (_REAL, "[mu] [sigma]", "[mu] tau"),
    "StudentT": (_REAL, "nu [mu] [sigma]", "nu [mu] lam"),
    "Cauchy": (_REAL, "alpha beta"),
    "Laplace": (_REAL, "mu b"),
    "Logistic": (_REAL, "[mu] [s]"),
    "SkewNormal": (_REAL, "[alpha] [mu] [sigma]", "[alpha] [mu] tau"),
    "Gumbel": (_REAL, "mu beta"),
    "TruncatedNormal": (_REAL, "[mu] [sigma] [lower] [upper]"),
    "LogNormal": (_POSITIVE, "[mu] [sigma]", "[mu] tau"),
    "HalfNormal": (_POSITIVE, "[sigma]", "tau"),
    "HalfStudentT": (_POSITIVE, "nu [sigma]", "nu lam"),
    "HalfCauchy": (_POSITIVE, "beta"),
    "Exponential": (_POSITIVE, "lam", "scale"),
    "Gamma": (_POSITIVE, "alpha beta", "mu sigma"),
    "InverseGamma": (_POSITIVE, "alpha beta", "mu sigma"),
    "Weibull": (_POSITIVE, "alpha beta"),
    "Uniform": (_UNIT, "[lower] [upper]"),
    "Beta": (_UNIT, "alpha beta"),
}
# The power of each argument that is a width.
_WIDTHS = {"sigma": 1, "s": 1, "b": 1, "scale": 1, "beta": 1, "tau": -0.5, "lam": -0.5}


def _check_names(distribution: str, given: set[str]) -> None:
    if distribution not in _DISTRIBUTIONS:
        raise InputError(f"Prior takes one of {', '.join(_DISTRIBUTIONS)}; got {distribution!r}.")
    forms = [form.split() for form in _DISTRIBUTIONS[distribution][1:]]
    if not any(
        {name for name in form if "[" not in name} <= given <= {name.strip("[]") for name in form}
        for form in forms
    ):
        ways = " or ".join(f"({', '.join(form)})" for form in forms)
        raise InputError(f"The {distribution} prior takes {ways}; got {sorted(given)}.")


def _may_be_negative(distribution: str, name: str) -> bool:
    located = _DISTRIBUTIONS[distribution][0] == _REAL or distribution in ("LogNormal", "Uniform")
    return located and name in ("mu", "alpha", "lower", "upper")


class Prior:
    """For example `Prior("LogNormal", mu=2, sigma=0.5)`.

    The names are PyMC's. A parameter is a number, or a list with one entry for each feature,
    covariate or cause.
    """

    def __init__(self, distribution: str, **parameters: Any) -> None:
        _check_names(distribution, set(parameters))
        self.distribution = distribution
        self.parameters: dict[str, np.ndarray] = {}
        for name, value in parameters.items():
            array = np.asarray(value)
            if array.dtype.kind not in "iuf" or not np.isfinite(array).all():
                raise InputError(f"{name} of a {distribution} prior must be finite; got {value!r}.")
            if (array <= 0).any() and not _may_be_negative(distribution, name):
                raise InputError(
                    f"{name} of a {distribution} prior must be above 0; got {value!r}."
                )
            self.parameters[name] = array.astype(float)

    @property
    def support(self) -> tuple[Any, Any]:
        lower, upper = _DISTRIBUTIONS[self.distribution][0]
        return self.parameters.get("lower", lower), self.parameters.get("upper", upper)

    @property
    def location(self) -> Any:
        return self.parameters.get("alpha" if self.distribution == "Cauchy" else "mu", 0.0)

    @property
    def width(self) -> Any:
        """The scale argument, in whichever way it was given."""
        given = self.parameters
        return next((given[name] ** power for name, power in _WIDTHS.items() if name in given), 1.0)

    @property
    def typical(self) -> tuple[Any, Any]:
        """A rough centre, which lies inside the support, and a rough width."""
        given, (lower, upper) = self.parameters, self.support
        centre, width = self.location, self.width
        if self.distribution == "LogNormal":
            return (np.exp(given.get("mu", 0.0)),) * 2
        if np.isfinite(lower).all() and np.isfinite(upper).all():
            return (lower + upper) / 2, (upper - lower) / 2
        if self.distribution == "Exponential" and "lam" in given:
            width = 1 / given["lam"]
        elif self.distribution == "InverseGamma" and "beta" in given:
            width = given["beta"] / given["alpha"]
        elif self.distribution == "Gamma" and "beta" in given:
            width = given["alpha"] / given["beta"]
        return np.where(
            centre <= lower, lower + width, np.minimum(centre, upper - width / 4)
        ), width

    def to_json(self) -> dict[str, Any]:
        return {"distribution": self.distribution} | {
            k: v.tolist() for k, v in self.parameters.items()
        }

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Prior) and self.to_json() == other.to_json()

    def __repr__(self) -> str:
        shown = [
            f"{name}={np.array2string(x, separator=', ', formatter={'float': '{:.4g}'.format})}"
            for name, x in self.parameters.items()
        ]
        return f"Prior({', '.join([repr(self.distribution), *shown])})"
