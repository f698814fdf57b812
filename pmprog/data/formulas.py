"""Formulas that are safe to evaluate.

formulaic runs the terms of a formula as Python, and a saved model holds its formula. Only
arithmetic on columns and a few functions without state get through, so a file cannot run code
and new subjects are coded exactly as the training cohort was.
"""

import ast
import re
import unicodedata
from functools import lru_cache
from typing import Any, NamedTuple

from pmprog.errors import InputError

_FUNCTIONS = {"I", "C", "contr.treatment", "contr.sum", "log", "log2", "log10", "exp", "abs"}
_FUNCTIONS |= {f"np.{name}" for name in ("log", "log2", "log10", "log1p", "exp", "sqrt", "abs")}
_OPERATORS = (ast.BinOp, ast.UnaryOp, ast.Compare, ast.operator, ast.unaryop, ast.cmpop)


class Variables(NamedTuple):
    names: tuple[str, ...]
    categorical: frozenset[str]
    """Those wrapped in `C()`."""
    terms: tuple[frozenset[str], ...]
    """The columns that each term reads."""
    transformed: frozenset[str]
    """Those that enter through arithmetic or a function."""


def complaint(error: Exception) -> str:
    """The first line of an error from formulaic. The rest is marked up for a terminal."""
    return str(error).partition("\n")[0].rstrip(".")


def refuse_idle_powers(formula: str) -> None:
    """To a formula `age**2` and `age*age` are the interaction of age with itself: just `age`."""
    from formulaic.parser.algos.tokenize import tokenize

    tokens = list(map(str, tokenize(formula)))
    for base, operator, after in zip(tokens, tokens[1:], tokens[2:], strict=False):
        if (operator in ("**", "^") and base != ")") or (operator in ("*", ":") and after == base):
            raise InputError(
                f"In covariates={formula!r}, {operator} does not raise {base} to a power. Write "
                f"I({base} ** 2) for its square."
            )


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


def _factor(factor: Any) -> tuple[list[str], str]:
    """The columns in a factor, and whether it is `plain`, a `category` or a `transform`."""
    if factor.eval_method.value != "python":
        return [factor.expr] * (factor.eval_method.value == "lookup"), "plain"
    try:
        found, categorical = _read_factor(factor.expr)
    except ValueError, SyntaxError:
        raise InputError(
            f"The covariate term {factor.expr!r} is not allowed. A formula takes columns, "
            "C(column), arithmetic inside I(), log, exp and np.sqrt; covariates are "
            "centred for you. Compute anything else as a column first."
        ) from None
    return found, "category" if categorical else "transform"


@lru_cache
def variables(formula: str) -> Variables:
    """The columns of a formula, after checking that it is safe."""
    import formulaic

    try:
        terms = formulaic.SimpleFormula.from_spec(formula)
    except (formulaic.errors.FormulaicError, SyntaxError) as error:
        raise InputError(f"covariates={formula!r} is not a formula: {complaint(error)}.") from None
    if not isinstance(terms, formulaic.SimpleFormula) or not any(term == "1" for term in terms):
        raise InputError(f"covariates takes terms only, as in 'sex + age'; got {formula!r}.")
    factors = [[_factor(factor) for factor in term.factors] for term in terms]
    flat = [factor for term in factors for factor in term]
    if not (names := tuple(dict.fromkeys(name for found, _ in flat for name in found))):
        raise InputError(f"covariates={formula!r} names no column.")
    return Variables(
        names,
        frozenset(found[0] for found, kind in flat if kind == "category"),
        tuple(frozenset(name for found, _ in term for name in found) for term in factors),
        frozenset(name for found, kind in flat if kind == "transform" for name in found),
    )


def checked_formula(name: str, formula: Any) -> str:
    """The argument `name`, which must be a safe formula, with each accent encoded in one way."""
    if not isinstance(formula, str):
        raise InputError(f"{name} must be a formula such as 'sex + age'; got {formula!r}.")
    try:
        variables(formula := unicodedata.normalize("NFC", formula))
    except InputError as error:
        raise InputError(re.sub("^covariates", name, str(error))) from None
    return formula
