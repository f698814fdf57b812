"""A prior as data: the name of a PyMC distribution and its parameters."""

import math
from typing import Any

import numpy as np

from pmprog.errors import InputError

_REAL = ("Normal", "StudentT", "Cauchy", "Laplace", "Logistic", "SkewNormal", "Gumbel")
_POSITIVE = (
    *("LogNormal", "HalfNormal", "HalfStudentT", "HalfCauchy"),
    *("Exponential", "Gamma", "InverseGamma", "Weibull"),
)
_SUPPORT = {
    **dict.fromkeys((*_REAL, "TruncatedNormal"), (-math.inf, math.inf)),
    **dict.fromkeys(_POSITIVE, (0.0, math.inf)),
    **dict.fromkeys(("Uniform", "Beta"), (0.0, 1.0)),
}
_KEYWORDS = {"mu", "sigma", "tau", "nu", "alpha", "beta", "lam", "scale", "b", "s"}
_SCALES = {"sigma", "tau", "nu", "beta", "lam", "scale", "b", "s"}


class Prior:
    """For example `Prior("LogNormal", mu=2, sigma=0.5)`.

    The names are PyMC's. A parameter is a number, or a list with one entry for each feature,
    covariate or cause.
    """

    def __init__(self, distribution: str, **parameters: Any) -> None:
        if distribution not in _SUPPORT:
            raise InputError(f"Prior takes one of {', '.join(_SUPPORT)}; got {distribution!r}.")
        bounded = distribution in ("Uniform", "TruncatedNormal")
        self.distribution = distribution
        self.parameters: dict[str, np.ndarray] = {}
        for name, value in parameters.items():
            if name not in _KEYWORDS and not (bounded and name in ("lower", "upper")):
                raise InputError(f"The {distribution} prior has no parameter {name!r}.")
            array = np.asarray(value)
            if array.dtype.kind not in "iuf" or not np.isfinite(array).all():
                raise InputError(f"{name} of a {distribution} prior must be finite; got {value!r}.")
            if name in _SCALES and (array <= 0).any():
                raise InputError(
                    f"{name} of a {distribution} prior must be above 0; got {value!r}."
                )
            self.parameters[name] = array.astype(float)

    @property
    def support(self) -> tuple[Any, Any]:
        lower, upper = _SUPPORT[self.distribution]
        return self.parameters.get("lower", lower), self.parameters.get("upper", upper)

    @property
    def gaussian(self) -> tuple[Any, Any] | None:
        """`(mu, sigma)` if the variable or its logarithm is normal, else None."""
        given = self.parameters
        if self.distribution in ("Normal", "LogNormal") and set(given) <= {"mu", "sigma"}:
            return given.get("mu", 0.0), given.get("sigma", 1.0)
        return None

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
