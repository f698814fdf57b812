"""The population's working coordinates `u`, which can take any real values, as formulas.

Terms declare which of their parameters are replaced by better ones. A bounded parameter is
transformed, and a matrix that can rotate unseen is sampled in triangular form.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from pmprog.compile import expressions as ex
from pmprog.compile.arrays import DRAW
from pmprog.compile.expressions import Expr
from pmprog.inference.slots import Slots
from pmprog.model.curves import sigmoid
from pmprog.model.declarations import Parameter, Rotation, Values
from pmprog.model.definition import Definition


class PopulationCoordinates:
    """`u` has a slot for every entry of each sampled variable; `free` lists those that move.

    Warm-up changes the arrays of `adapted`, in place.
    """

    def __init__(
        self, model: Definition, rotation: Rotation | None, pinned: Mapping[str, np.ndarray]
    ) -> None:
        """`pinned` parameters are held at the given values, and have no prior."""
        self._model, self.rotation = model, rotation
        self.constants: Values = {}
        self.adapted: Values = {}
        self.lengths: dict[str, int] = {}
        self.u: dict[str, Expr] = {}
        self._values: dict[str, Expr] = {}
        self._log_jacobian, free, scales = ex.ZERO, {}, {}
        for name, variable in (model.working | model.parameters).items():
            if name in pinned:
                self._values[name] = self._constant(f"pinned {name}", pinned[name], variable.dims)
            elif name in model.replaced:
                self._values[name] = model.replaced[name]
            else:
                u = self.u[name] = ex.variable(f"u of {name}", *variable.dims)
                self._values[name], free[name], scales[name] = u, variable.used, 1.0
                if rotation and name == rotation.parameter:
                    self._values[name] = self._triangular(u)
                    free[name] = np.tri(*variable.used.shape, dtype=bool)
                elif isinstance(variable, Parameter):
                    self._values[name] = self._bounded(name, variable, u)
                    if not np.isfinite(variable.bounds).any():
                        scales[name] = variable.default.typical[1]
        self._priors = {name: p for name, p in model.parameters.items() if name not in pinned}
        for name, p in self._priors.items():
            start = self._constant(f"start of {name}", p.start, p.dims)
            self._values[name] = self._if_used(name, self._values[name], start)
        self._values |= {name: model.formulas[name] for name in model.derived}
        self.slots = Slots({name: np.shape(used) for name, used in free.items()})
        self.free = np.flatnonzero(self.slots.pack(free))
        self.scale = self.slots.pack(scales)[self.free]
        """Roughly the prior's spread along each coordinate."""
        self.log_prior = self._log_jacobian + sum(map(self._log_prior, self._priors))
        self.log_prior += sum(model.log_priors.values())
        self._resolved: dict[str, Expr] = {}

    def _constant(self, name: str, value: Any, dims: tuple[str, ...]) -> Expr:
        self.constants[name] = np.broadcast_to(value, self._model.shape(dims))
        return ex.data(name, *dims)

    def _if_used(self, name: str, value: Any, otherwise: Any) -> Expr:
        p = self._model.parameters[name]
        used = 1 if p.used.all() else self._constant(f"use of {name}", p.used, p.dims)
        return ex.where(used, value, otherwise)

    def _bounded(self, name: str, parameter: Parameter, u: Expr) -> Expr:
        low, high = (
            self._constant(f"{side} bound of {name}", x, parameter.dims)
            if np.isfinite(x).all()
            else None
            for side, x in zip(("lower", "upper"), parameter.bounds, strict=True)
        )
        if low is not None and high is not None:
            value, log_slope = low + (high - low) * sigmoid(u), -ex.softplus(u) - ex.softplus(-u)
        elif low is not None and parameter.may_vanish:
            self.adapted[f"knee of {name}"] = parameter.start.copy()
            knee = ex.variable(f"knee of {name}", *parameter.dims)
            value, log_slope = low + knee * ex.softplus(u), -ex.softplus(-u)
        elif low is not None:
            value, log_slope = (low if parameter.bounds[0].any() else 0) + np.exp(u), u
        elif high is not None:
            value, log_slope = high - np.exp(u), u
        else:
            return u
        self._log_jacobian += ex.total(log_slope, *parameter.dims)  # an unused entry's u is zero
        return value

    def _triangular(self, u: Expr) -> Expr:
        """`axes @ factor`, with the volume of the rotations that are left out.

        That volume is a power of each entry of the diagonal, so a softplus keeps those off zero.
        """
        (row, column), (n_rows, n_columns) = u.detail.axes, self._model.shape(u.detail.axes)
        other_row, powers = f"{row} again", np.arange(n_columns)[::-1]
        self.lengths[other_row] = n_rows
        self.adapted |= {"axes": np.eye(n_rows), "softness": np.full(n_columns, 0.1)}
        axes, softness = ex.variable("axes", row, other_row), ex.variable("softness", column)
        # A reflection of the last column would have to be followed by any other such parameter.
        n_along = sum(column in p.dims for p in self._model.parameters.values())
        self._bent = np.arange(n_columns) < n_columns - (n_along == 1)
        power = self._constant("powers", powers, (column,))
        bent = self._constant("bent", np.eye(n_rows, n_columns) * self._bent, (row, column))
        scaled = ex.total(bent * u, row) / softness
        diagonal = softness * ex.softplus(scaled)
        self._log_jacobian += ex.total(power * np.log(diagonal) - ex.softplus(-scaled), column)
        factor = ex.where(bent, diagonal, u)
        return ex.total(axes * ex.rename(factor, row, other_row), other_row)

    def _log_prior(self, name: str) -> Expr:
        """Up to a constant, so a prior that is truncated at zero needs nothing more."""
        p, value = self._priors[name], self._model.scope[name]
        arguments = {
            key: self._constant(f"{key} of {name}", x, p.dims)
            for key, x in p.prior.parameters.items()
        }
        if p.around:
            arguments["mu"] = self._model.scope[p.around]
        density = ex.log_density(p.prior.distribution, value, **arguments)
        if np.isfinite(p.largest):
            density += np.where(value < p.largest, 0, -np.inf)
        return ex.total(self._if_used(name, density, 0), *p.dims)

    def of_u(self, formula: Expr) -> Expr:
        """A formula of the population's variables, as one of `u`."""
        for name in ex.symbols(formula).keys() & self._values.keys() - self._resolved.keys():
            self._resolved[name] = self.of_u(self._values[name])
        return ex.substitute(formula, self._resolved)

    def fit_knees(self, draws: Values) -> None:
        """A spread that may vanish is sampled as itself where it is likely, and as its logarithm
        only below a knee. In the logarithm its posterior has a long tail that the subjects cannot
        follow."""
        for name, x in draws.items():
            if (knee := self.adapted.get(f"knee of {name}")) is not None:
                knee[...] = np.maximum(1.5 * x.std(0), x.mean(0) / 4)

    def by_symbol(self, flat: np.ndarray) -> Values:
        """Views of an array like `u`, under the names of its symbols."""
        return {self.u[name].detail.name: x for name, x in self.slots.views(flat).items()}

    def factor(self, values: Values) -> np.ndarray:
        """The rotating matrix in the current axes."""
        assert self.rotation
        return self.adapted["axes"].T @ values[self.rotation.parameter]

    def unconstrain(self, values: Values) -> np.ndarray:
        """(draw, coordinate) from draws of the variables, whose matrix must be triangular."""
        model, u = self._model, {}
        evaluate = model.evaluator(values)
        for name in self.u:
            if name in model.working:
                u[name] = evaluate(model.formulas[name]).along([DRAW, *model.working[name].dims])
            elif self.rotation and name == self.rotation.parameter:
                u[name], softness = self.factor(values), self.adapted["softness"]
                for i in np.flatnonzero(self._bent):
                    u[name][:, i, i] = softness[i] * _inverse_softplus(
                        u[name][:, i, i] / softness[i]
                    )
            elif (knee := self.adapted.get(f"knee of {name}")) is not None:
                u[name] = _inverse_softplus(
                    (values[name] - model.parameters[name].bounds[0]) / knee
                )
            else:
                u[name] = _unbounded(values[name], *model.parameters[name].bounds)
        return self.slots.pack(u, (max(map(len, u.values())),))[:, self.free]


def _inverse_softplus(x: np.ndarray) -> np.ndarray:
    return x + np.log(-np.expm1(-x))


def _unbounded(value: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    with np.errstate(all="ignore"):
        above, below = np.log(value - low), np.log(high - value)
    if np.isfinite(low).all():
        return above - below if np.isfinite(high).all() else above
    return below if np.isfinite(high).all() else value
