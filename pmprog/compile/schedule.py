"""The order in which a formula's nodes are computed, and the loops that they share.

Compiled code has three parts: what the population alone decides, then a pass over the subjects,
then what needs their sum. Within a part, nodes that run over the same dimensions share one nest of
loops. A value goes to memory only if another nest needs it. A dimension that is *unrolled* has no
loop: its entries are written out one by one.
"""

from collections import Counter
from collections.abc import Collection
from typing import NamedTuple

from pmprog.compile.expressions import FEATURE, SUBJECT, Expr, in_order, is_cell
from pmprog.compile.operations import MATRIX, SLOW

REDUCTIONS = ("sum", "largest")


class Nest(NamedTuple):
    loops: list[str]
    """Outermost first, without the subjects."""
    nodes: list[Expr]


def is_given(x: Expr) -> bool:
    """Whether compiled code reads it, rather than computes it."""
    plain_data = x.fixed and x.op != "output" and (not _in_cells(x.dims) or len(x.dims) == 3)
    return plain_data or not x.args


def _in_cells(dims: Collection[str]) -> bool:
    return any(map(is_cell, dims))


def _operands(x: Expr) -> list[Expr]:
    """What must be computed first. A `rename` is only another way to read its argument."""
    behind = (arg.args[0] if arg.op == "rename" and not is_given(arg) else arg for arg in x.args)
    return [arg for arg in behind if not is_given(arg)]


class Schedule:
    def __init__(self, outputs: list[Expr], unrolled: Collection[str]) -> None:
        self._unrolled, self._done = frozenset(unrolled), set[Expr]()
        self.stored: set[Expr] = set()
        parts: tuple[list[Expr], ...] = [], [], []
        needs_every_subject: set[Expr] = set()
        for x in in_order(outputs, is_given):
            if is_given(x) or x.op == "rename":
                continue
            in_subjects = SUBJECT in self._domain(x)
            if (in_subjects and SUBJECT not in x.dims) or needs_every_subject & set(_operands(x)):
                needs_every_subject.add(x)
            parts[1 if in_subjects else 2 if x in needs_every_subject else 0].append(x)
        self.nodes = [x for part in parts for x in part]
        self.before, self.each_subject, self.after = map(self._nests, parts)

    def accumulates(self, x: Expr) -> bool:
        """Whether it is complete only when a loop has ended."""
        return x.op in REDUCTIONS and x.detail not in self._unrolled

    def _domain(self, x: Expr) -> frozenset[str]:
        return (x.args[0].dims if x.op in REDUCTIONS else x.dims) - self._unrolled

    def _loops(self, nodes: list[Expr]) -> list[str]:
        """The innermost runs over what most nodes sum, so that their sums stay in registers."""
        summed = Counter(x.detail for x in nodes if self.accumulates(x))

        def depth(dim: str) -> tuple[bool, int, bool, str]:
            return is_cell(dim) and dim in summed, summed[dim], dim != FEATURE, dim

        return sorted(self._domain(nodes[0]) - {SUBJECT}, key=depth)

    def _nest(self, first: Expr, waiting: list[Expr]) -> list[Expr]:
        """All that can share the loops of `first`.

        A loop over cells ends at a slow function. The processor can then overlap more of its turns.
        """
        nodes, at_hand, domain = [], set[Expr](), self._domain(first)
        for x in waiting:
            ready = all(arg in self._done or arg in at_hand for arg in _operands(x))
            if ready and self._domain(x) == domain and x.op not in MATRIX:
                nodes.append(x)
                self.stored.update(arg for arg in _operands(x) if arg not in at_hand)
                if not self.accumulates(x) and not (x.op in SLOW and _in_cells(domain)):
                    at_hand.add(x)
        return nodes

    def _nests(self, waiting: list[Expr]) -> list[Nest]:
        """Short loops go first, so that a long one waits until it can do all its work at once."""

        def cost(x: Expr) -> tuple[bool, int]:
            return _in_cells(self._domain(x)), 0 if x.op in MATRIX else len(self._domain(x))

        nests = []
        while waiting:
            first = min((x for x in waiting if self._done.issuperset(_operands(x))), key=cost)
            if first.op in MATRIX:
                nests.append(Nest([], [first]))
                self.stored.update([first, *_operands(first)])
            else:
                nodes = self._nest(first, waiting)
                nests.append(Nest(self._loops(nodes), nodes))
                self.stored.update(filter(self.accumulates, nodes))
            self._done.update(nests[-1].nodes)
            waiting = [x for x in waiting if x not in self._done]
        return nests
