"""Log densities from PyMC, and gradients from PyTensor. Only a cache miss imports this module.

PyTensor differentiates the formula for one entry, as scalars. Where the formula sums over a
dimension or repeats a value along one, a stand-in carries the gradient across.
"""

from collections.abc import Callable, Iterable
from functools import cache, reduce
from typing import Any

import pytensor
import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.graph import Apply, Constant, Op
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor.basic import Alloc
from pytensor.tensor.elemwise import DimShuffle

from pmprog.compile import expressions as ex
from pmprog.compile.arrays import COMPARISONS, IN_PYTENSOR
from pmprog.compile.expressions import Expr, UnsupportedError
from pmprog.compile.operations import ELEMENTWISE
from pmprog.compile.primitives import GRADIENTS

_SCALAR_OPS = {
    name: getattr(pt, IN_PYTENSOR.get(name, name)).scalar_op
    for name in [*ELEMENTWISE, "divide", "power", "erfcx"]
    if hasattr(getattr(pt, IN_PYTENSOR.get(name, name), None), "scalar_op")
}
_NAMES = {type(op): name for name, op in _SCALAR_OPS.items()}


class _Bridge:
    """Pairs PyTensor's variables with expressions."""

    def __init__(self) -> None:
        self.meaning: dict[Any, Expr] = {}

    def stand_for(self, x: Expr, make: Callable[[], Any] = ps.float64) -> Any:
        self.meaning[variable := make()] = x
        return variable

    def read(self, variable: Any) -> Expr:
        if variable not in self.meaning:
            self.meaning[variable] = self._translate(variable)
        return self.meaning[variable]

    def _translate(self, variable: Any) -> Expr:
        if isinstance(variable, Constant):
            return ex.expr(variable.data)
        if variable.owner is None:
            raise UnsupportedError(f"the PyTensor variable {variable}")
        op, inputs = (
            getattr(variable.owner.op, "scalar_op", variable.owner.op),
            variable.owner.inputs,
        )
        if isinstance(op, CheckAndRaise | Alloc | DimShuffle | ps.Cast | ps.Identity):
            return self.read(inputs[0])
        if isinstance(op, ps.Second):
            return self.read(inputs[1])
        args = [self.read(x) for x in inputs]
        if isinstance(op, ps.Clip):
            return ex.apply("minimum", ex.apply("maximum", *args[:2]), args[2])
        if isinstance(op, ps.Invert):
            return ~args[0]
        if (name := _NAMES.get(type(op))) is None:
            raise UnsupportedError(str(op).lower())
        if name in ("add", "multiply"):  # these take any number of arguments
            return reduce(lambda a, b: ex.apply(name, a, b), args)
        return ex.apply(name, *args)


class _StandIn(Op):
    """An operation that PyTensor does not know, with the rule for its gradient."""

    def __init__(self, bridge: _Bridge, rule: Callable[[Expr], list[Expr]]) -> None:
        self.bridge, self.rule = bridge, rule

    def make_node(self, *inputs: Any) -> Apply:
        return Apply(self, inputs, [ps.float64()])

    def perform(self, *arguments: Any) -> None:
        raise NotImplementedError("It is only differentiated, never computed.")

    def pullback(self, inputs: Any, outputs: Any, cotangents: Any) -> list[Any]:
        return [self.bridge.stand_for(x) for x in self.rule(self.bridge.read(cotangents[0]))]


def _gradients(y: Expr, variables: Iterable[Expr]) -> dict[Expr, Expr]:
    bridge = _Bridge()
    inputs = {x: bridge.stand_for(x) for x in variables}
    scalars = dict(inputs)  # only the nodes that depend on the variables

    def stand_in(x: Expr, rule: Callable[[Expr], list[Expr]], *args: Any) -> Any:
        return bridge.stand_for(x, lambda: _StandIn(bridge, rule)(*args))

    def argument(x: Expr, repeated_along: frozenset[str]) -> Any:
        if x not in scalars:
            return bridge.stand_for(x)
        if not repeated_along:
            return scalars[x]
        return stand_in(x, lambda gradient: [ex.total(gradient, *repeated_along)], scalars[x])

    for x in ex.in_order([y]):
        if x.op in COMPARISONS or not any(arg in scalars for arg in x.args):
            continue
        elementwise = x.detail is None
        args = [argument(arg, x.dims - arg.dims if elementwise else frozenset()) for arg in x.args]
        if x.op in GRADIENTS:
            scalars[x] = stand_in(x, lambda gradient, x=x: GRADIENTS[x.op](x, gradient), *args)  # type: ignore[misc]
        else:
            scalars[x] = bridge.stand_for(x, lambda x=x, args=args: _SCALAR_OPS[x.op](*args))  # type: ignore[misc]
    if y not in scalars:
        return dict.fromkeys(inputs, ex.ZERO)
    found: Any = pytensor.grad(
        None,
        list(inputs.values()),
        known_grads={scalars[y]: bridge.stand_for(ex.ONE)},
        disconnected_inputs="ignore",
    )
    return dict(zip(inputs, map(bridge.read, found), strict=True))


def from_pytensor(function: Callable[..., Any], arguments: dict[str, Expr]) -> Expr:
    """The formula of a function that is written with PyTensor's or PyMC's operations."""
    bridge = _Bridge()
    given = {name: bridge.stand_for(x, pt.dscalar) for name, x in arguments.items()}
    return bridge.read(pt.as_tensor(function(**given)))


@cache
def _log_density(distribution: str, *names: str) -> Expr:
    import pymc as pm

    def declared(value: Any, **parameters: Any) -> Any:
        return pm.logp(getattr(pm, distribution).dist(**parameters), value)

    return from_pytensor(declared, {name: ex.variable(name) for name in ("value", *names)})


def with_log_densities(outputs: list[Expr]) -> list[Expr]:
    """The same formulas, with every `log_density` written out."""

    def rule(x: Expr) -> Expr:
        if x.op != "log_density":
            return x
        arguments = dict(zip(("value", *x.detail[1:]), x.args, strict=True))
        return ex.substitute(_log_density(*x.detail), arguments)

    return ex.rewrite(outputs, rule)


def with_gradients(outputs: list[Expr]) -> list[Expr]:
    """The same formulas, with every `gradient` written out. Those of one formula share a pass."""
    requests = [x.args for x in ex.in_order(outputs) if x.op == "gradient"]
    found: dict[Expr, dict[Expr, Expr]] = {}

    def rule(x: Expr) -> Expr:
        if x.op != "gradient":
            return x
        y, variable, at = x.args
        if variable not in found.setdefault(y, {}):
            targets = {target for target, asked, _ in requests if asked is variable}
            found[y] |= _gradients(y, [asked for target, asked, _ in requests if target in targets])
        return ex.substitute(found[y][variable], {variable.detail.name: at})

    return ex.rewrite(outputs, rule)
