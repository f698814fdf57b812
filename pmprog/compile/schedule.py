"""The order in which a formula's nodes are computed, and the loops that they share.

Compiled code has three parts: what the population alone decides, then a pass over the subjects,
then what needs their sum. Within a part, nodes that run over the same dimensions share one nest of
loops. A value goes to memory only if another nest needs it.
"""

from collections import Counter
from typing import NamedTuple

from pmprog.compile.expressions import FEATURE, SUBJECT, Expr, in_order, is_cell
from pmprog.compile.operations import MATRIX

REDUCTIONS = ("sum", "largest")


class Nest(NamedTuple):
    loops: list[str]
    """Outermost first, without the subjects."""
    nodes: list[Expr]


class Schedule(NamedTuple):
    before: list[Nest]
    each_subject: list[Nest]
    after: list[Nest]
    stored: set[Expr]


def is_given(x: Expr) -> bool:
    """Whether compiled code reads it, rather than computes it."""
    in_cells = any(map(is_cell, x.dims))
    plain_data = x.fixed and x.op != "output" and (not in_cells or len(x.dims) == 3)
    return plain_data or not x.args


def _domain(x: Expr) -> frozenset[str]:
    return x.args[0].dims if x.op in REDUCTIONS else x.dims


def _operands(x: Expr) -> list[Expr]:
    """What must be computed first. A `rename` is only another way to read its argument."""
    behind = (arg.args[0] if arg.op == "rename" and not is_given(arg) else arg for arg in x.args)
    return [arg for arg in behind if not is_given(arg)]


def _loops(domain: frozenset[str], nodes: list[Expr]) -> list[str]:
    """The innermost runs over what most nodes sum, so that their sums stay in registers."""
    summed = Counter(x.detail for x in nodes if x.op in REDUCTIONS)

    def depth(dim: str) -> tuple[bool, int, bool, str]:
        return is_cell(dim) and dim in summed, summed[dim], dim != FEATURE, dim

    return sorted(domain - {SUBJECT}, key=depth)


def _nests(waiting: list[Expr], done: set[Expr], stored: set[Expr]) -> list[Nest]:
    """Short loops go first, so that a long one waits until it can do all of its work at once."""

    def cost(x: Expr) -> tuple[bool, int, bool]:
        return any(map(is_cell, _domain(x))), len(_domain(x)), x.op not in MATRIX

    nests = []
    while waiting:
        first = min((x for x in waiting if done.issuperset(_operands(x))), key=cost)
        nodes, at_hand = [], set[Expr]()
        for x in [first] if first.op in MATRIX else waiting:
            alike = x is first or (_domain(x) == _domain(first) and x.op not in MATRIX)
            if alike and all(arg in done or arg in at_hand for arg in _operands(x)):
                nodes.append(x)
                stored.update(arg for arg in _operands(x) if arg not in at_hand)
                if x.op not in REDUCTIONS:
                    at_hand.add(x)
        stored.update(x for x in nodes if x.op in REDUCTIONS or x.op in MATRIX)
        done.update(nodes)
        waiting = [x for x in waiting if x not in done]
        nests.append(Nest([] if first.op in MATRIX else _loops(_domain(first), nodes), nodes))
    return nests


def schedule(outputs: list[Expr]) -> Schedule:
    parts: tuple[list[Expr], ...] = [], [], []
    needs_every_subject, done, stored = set[Expr](), set[Expr](), set[Expr]()
    for x in in_order(outputs, is_given):
        if is_given(x) or x.op == "rename":
            continue
        in_subjects = SUBJECT in _domain(x)
        if (in_subjects and SUBJECT not in x.dims) or needs_every_subject & set(_operands(x)):
            needs_every_subject.add(x)
        parts[1 if in_subjects else 2 if x in needs_every_subject else 0].append(x)
    before, each_subject, after = (_nests(part, done, stored) for part in parts)
    return Schedule(before, each_subject, after, stored)
