"""Formulas that are safe to evaluate.

formulaic runs the terms of a formula as Python, and a saved model holds its formula. Only
arithmetic on columns and a few functions without state get through, so a file cannot run code
and new subjects are coded exactly as the training cohort was.
"""

import ast
import re
from functools import lru_cache
from typing import NamedTuple

from pmprog.errors import InputError

_FUNCTIONS = {"I", "C", "contr.treatment", "contr.sum", "log", "log2", "log10", "exp", "abs"}
_FUNCTIONS |= {f"np.{name}" for name in ("log", "log2", "log10", "log1p", "exp", "sqrt", "abs")}
_OPERATORS = (ast.BinOp, ast.UnaryOp, ast.Compare, ast.operator, ast.unaryop, ast.cmpop)


class Variables(NamedTuple):
    names: tuple[str, ...]
    categorical: frozenset[str]
    """Those wrapped in `C()`."""


def _columns(node: ast.AST) -> list[str]:
    """The columns that an expression reads. Anything not plainly harmless is a ValueError."""
    if isinstance(node, ast.Name):
        return [node.id]
    if isinstance(node, ast.Constant):
        return []
    if isinstance(node, ast.Call) and ast.unparse(node.func) in _FUNCTIONS:
        if any(keyword.arg != "base" for keyword in node.keywords):
            raise ValueError
        parts: list[ast.AST] = [*node.args, *(keyword.value for keyword in node.keywords)]
    elif isinstance(node, _OPERATORS):
        parts = list(ast.iter_child_nodes(node))
    else:
        raise ValueError
    names = [name for part in parts for name in _columns(part)]
    if isinstance(node, ast.BinOp) and not names and not isinstance(node.op, ast.Div):
        raise ValueError  # 9 ** 9 ** 9 would never finish
    return names


def _read_factor(code: str) -> tuple[list[str], bool]:
    """The columns in one Python factor, and whether it is `C(column, ...)`."""
    if re.search("[`'\"]", "".join(re.findall("`([^`]*)`", code))) or re.search(
        r"""['"].*`.*['"]""", code
    ):
        raise ValueError  # quotes around backticks could be split otherwise by formulaic
    quoted = {f"_quoted_{i}": name for i, name in enumerate(re.findall("`([^`]*)`", code))}
    aliases = iter(quoted)
    tree = ast.parse(re.sub("`[^`]*`", lambda _: next(aliases), code), mode="eval").body
    calls = [n for n in ast.walk(tree) if isinstance(n, ast.Call) and ast.unparse(n.func) == "C"]
    if calls and not (calls == [tree] and calls[0].args and isinstance(calls[0].args[0], ast.Name)):
        raise ValueError
    return [quoted.get(name, name) for name in _columns(tree)], bool(calls)


@lru_cache
def variables(formula: str) -> Variables:
    """The columns of a formula, after checking that it is safe."""
    import formulaic

    try:
        terms = formulaic.SimpleFormula.from_spec(formula)
    except (formulaic.errors.FormulaicError, SyntaxError) as error:
        raise InputError(f"covariates={formula!r} is not a formula: {error}") from None
    if not isinstance(terms, formulaic.SimpleFormula) or not any(term == "1" for term in terms):
        raise InputError(f"covariates takes terms only, as in 'sex + age'; got {formula!r}.")
    names, categorical = [], set()
    for factor in (factor for term in terms for factor in term.factors):
        if factor.eval_method.value == "lookup":
            names.append(factor.expr)
        elif factor.eval_method.value == "python":
            try:
                found, is_categorical = _read_factor(factor.expr)
            except (ValueError, SyntaxError):
                raise InputError(
                    f"The covariate term {factor.expr!r} is not allowed. A formula takes columns, "
                    "C(column), arithmetic inside I(), log, exp and np.sqrt; covariates are "
                    "centred for you. Compute anything else as a column first."
                ) from None
            names += found
            categorical |= set(found[:is_categorical])
    if not names:
        raise InputError(f"covariates={formula!r} names no column.")
    return Variables(tuple(dict.fromkeys(names)), frozenset(categorical))
