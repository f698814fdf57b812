"""A term of the model: its parameters, traits and columns, and how it changes the course."""

import inspect
import keyword
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

import numpy as np

from pmprog.compile import expressions as ex
from pmprog.compile.arrays import Evaluator, Labelled
from pmprog.compile.expressions import Expr, UnsupportedError
from pmprog.compile.operations import FOR_USERS
from pmprog.errors import InputError
from pmprog.model.declarations import Formula, Parameter, Structure, Trait
from pmprog.model.priors import Prior

# What each hook can take, beside the term's own names.
HOOKS = {
    "elapsed": ("elapsed", "time", "tau", "xi"),
    "logit": ("logit", "rt", "time", "tau", "xi"),
    "curve": ("curve", "logit", "rt", "time", "tau", "xi"),
    "noise": ("noise", "curve", "logit", "rt", "time", "tau", "xi"),
}
_NOT_TRACEABLE = TypeError, AttributeError, IndexError, NotImplementedError, ValueError
_PROBES = 8


@dataclass(frozen=True, repr=False)
class Term:
    """Your own addition to a model, as in `LogisticModel(features, terms=[term])`.

    A hook is a function of one value of one feature. It takes its arguments by name: the term's
    parameters, traits and columns, the value that it changes, and `time`, `tau`, `xi` and whichever
    of `rt`, `logit` and `curve` come before it. Write it with operators and NumPy's functions.

    Attributes:
        name: For messages and files.
        parameters: A `Prior` by name. Each parameter has one value for each feature.
        columns: Numeric columns that are read at each visit. A dict gives each a short name.
        features: The features that the hooks apply to; by default all.
        shared: The parameters that have one value for all features.
        traits: Each subject's own values, by name. Each is a normal `Prior`, or the name of the
            parameter that is its standard deviation around zero. It then has that parameter's
            shape: one value for each feature, or one in all.
        elapsed: Changes `time - tau`, which `exp(xi)` then turns into `rt`.
        logit: Changes the logit, or the value of a linear feature.
        curve: Changes the curve, which runs from 0 at `best` to 1 at `worst`.
        noise: Changes the scale of a measurement's scatter around the curve.
    """

    name: str
    parameters: Mapping[str, Prior | Parameter] = field(default_factory=dict)
    columns: Sequence[str] | Mapping[str, str] = ()
    _: KW_ONLY
    features: Sequence[str] | None = None
    shared: Sequence[str] = ()
    traits: Mapping[str, Prior | str | Trait] = field(default_factory=dict)
    elapsed: Formula | None = None
    logit: Formula | None = None
    curve: Formula | None = None
    noise: Formula | None = None
    structure: Structure | None = None

    def __post_init__(self) -> None:
        for name in ("columns", "features", "shared"):
            if isinstance(value := getattr(self, name), str):
                object.__setattr__(self, name, [value])
        if not self.structure:
            self._check_declarations()
            self._check_hooks()

    def __repr__(self) -> str:
        return f"Term({self.name!r})"

    def error(self, cause: str) -> InputError:
        return InputError(f"Term {self.name!r}: {cause}")

    @property
    def column_names(self) -> dict[str, str]:
        """The table's columns, by the names that hooks give them."""
        return (
            dict(self.columns)
            if isinstance(self.columns, Mapping)
            else {c: c for c in self.columns}
        )

    @property
    def own_names(self) -> list[str]:
        return [*self.parameters, *self.traits, *self.column_names]

    @property
    def hooks(self) -> dict[str, Formula]:
        """Each hook as a formula, which takes only the names that it is given."""
        given = {place: hook for place in HOOKS if (hook := getattr(self, place)) is not None}
        if self.structure:
            return given | dict(self.structure.hooks)
        return {place: self._traced(place, hook) for place, hook in given.items()}

    def _check_declarations(self) -> None:
        if not isinstance(self.name, str) or not self.name:
            raise InputError(f"A term's first argument is its name; got {self.name!r}.")
        if not isinstance(self.parameters, Mapping) or not isinstance(self.traits, Mapping):
            raise self.error("parameters and traits must be dicts by name.")
        for name, prior in self.parameters.items():
            if not isinstance(prior, Prior):
                raise self.error(f"the parameter {name!r} needs a Prior; got {prior!r}.")
        for name in self.own_names:
            if not (isinstance(name, str) and name.isidentifier()) or keyword.iskeyword(name):
                raise self.error(
                    f"a hook cannot take an argument named {name!r}. Rename it, or for a column "
                    f"write columns={{'short_name': {name!r}}}."
                )
            if self.own_names.count(name) > 1:
                raise self.error(f"it declares {name!r} twice.")
        if unknown := set(self.shared) - set(self.parameters):
            raise self.error(f"shared names {unknown.pop()!r}, which is not one of its parameters.")
        for name, trait in self.traits.items():
            self._check_trait(name, trait)

    def _check_trait(self, name: str, trait: Any) -> None:
        spread = self.parameters.get(trait) if isinstance(trait, str) else None
        if isinstance(spread, Prior) and np.all(spread.support[0] >= 0):
            return
        is_normal = isinstance(trait, Prior) and trait.distribution == "Normal"
        if not is_normal or any(value.ndim for value in trait.parameters.values()):
            raise self.error(
                f"the trait {name!r} must be Prior('Normal', mu=..., sigma=...), or the name of a "
                f"positive parameter that is its standard deviation; got {trait!r}."
            )

    def _check_hooks(self) -> None:
        if not (hooks := self.hooks):
            raise self.error(f"it changes nothing. Give one of the hooks {', '.join(HOOKS)}.")
        read = {name for hook in hooks.values() for name in ex.symbols(self._alone(hook))}
        read |= {trait for trait in self.traits.values() if isinstance(trait, str)}
        if unread := [name for name in self.own_names if name not in read]:
            raise self.error(f"no hook uses {unread[0]!r}.")

    @staticmethod
    def _alone(hook: Formula) -> Expr:
        return hook(**{name: ex.variable(name) for name in inspect.signature(hook).parameters})

    def _arguments(self, place: str, hook: Any) -> list[str]:
        if not callable(hook):
            raise self.error(f"{place}= must be a function; got {hook!r}.")
        allowed, asked = [*HOOKS[place], *self.own_names], inspect.signature(hook).parameters
        for name, argument in asked.items():
            if name not in allowed and argument.default is argument.empty:
                raise self.error(
                    f"its {place} hook takes the unknown argument {name!r}. It can take "
                    f"{', '.join(allowed)}. Declare any other in parameters=, traits= or columns=."
                )
        return [name for name in asked if name in allowed]

    def _traced(self, place: str, hook: Formula) -> Formula:
        """Run the hook on expressions, and return the formula that this records."""
        arguments = {name: ex.variable(name) for name in self._arguments(place, hook)}
        try:
            result = _trace(hook, arguments)
            if lacking := {x.op for x in ex.in_order([result]) if x.args} - FOR_USERS:
                raise UnsupportedError(min(lacking))
        except _NOT_TRACEABLE as error:
            raise self.error(
                f"its {place} hook uses an operation that the generator lacks: {error}. It has "
                f"arithmetic, comparisons and {', '.join(_FUNCTIONS)}."
            ) from error

        def formula(**given: Expr) -> Expr:
            return ex.substitute(result, given)

        kind = inspect.Parameter.KEYWORD_ONLY
        formula.__signature__ = inspect.Signature([inspect.Parameter(n, kind) for n in arguments])  # type: ignore[attr-defined]
        return formula

    def probe(self) -> dict[str, list[float]]:
        """Each hook's results at a few fixed arguments. A file keeps these in place of the code."""
        results = {}
        for place, hook in self.hooks.items():
            formula = self._alone(hook)
            known = {x: _probe_values(name) for name, x in ex.symbols(formula).items()}
            values = np.broadcast_to(Evaluator(known.get)(formula).array, _PROBES)
            results[place] = np.nan_to_num(values).tolist()
        return results


_FUNCTIONS = [
    *("exp", "expm1", "log", "log1p", "sqrt", "square", "abs", "sign", "tanh", "sin", "cos"),
    *("arctan", "maximum", "minimum", "clip", "where", "expit", "erf"),
]


def _probe_values(name: str) -> Labelled:
    """Files depend on these: 0, 1, and six numbers that differ from name to name."""
    share = sum(name.encode()) * 0.618034 % 1
    return Labelled(np.r_[0, 1, (0.5 + share) * np.array([-1, 0.1, 0.6, 2, 9, 70])], ("probe",))


def _trace(hook: Callable[..., Any], arguments: dict[str, Expr]) -> Expr:
    try:
        return ex.expr(hook(**arguments))
    except _NOT_TRACEABLE as error:
        if isinstance(error, UnsupportedError) or "pytensor" not in sys.modules:
            raise
    from pmprog.compile.derivatives import from_pytensor  # it is written with `pt` or `pm.math`

    return from_pytensor(hook, arguments)
