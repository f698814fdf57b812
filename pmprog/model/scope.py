"""Finding a formula's arguments by name."""

import inspect
from collections.abc import Mapping, Sequence
from typing import Any

from pmprog.compile.expressions import Expr, expr
from pmprog.model.declarations import Formula


class Scope:
    """Every name that a formula can take: symbols, and formulas as changed by their hooks."""

    def __init__(
        self,
        symbols: Mapping[str, Expr],
        formulas: Mapping[str, Formula],
        hooks: Sequence[tuple[Mapping[str, Formula], Mapping[str, Expr]]],
    ) -> None:
        """Each term's hooks come with the names that they alone see: its columns."""
        self._values, self._formulas, self._hooks = dict(symbols), formulas, hooks

    def __contains__(self, name: str) -> bool:
        return name in self._values or name in self._formulas

    def __getitem__(self, name: str) -> Expr:
        if name not in self._values:
            value = self.call(self._formulas[name])
            for hooks, private in self._hooks:
                if name in hooks:
                    value = self.call(hooks[name], **private, **{name: value})
            self._values[name] = value
        return self._values[name]

    def call(self, formula: Formula, /, **given: Any) -> Expr:
        arguments = {
            name: given[name] if name in given else self[name]
            for name, argument in inspect.signature(formula).parameters.items()
            if name in given or name in self or argument.default is argument.empty
        }
        return expr(formula(**arguments))
