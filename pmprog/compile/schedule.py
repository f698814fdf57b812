"""The order in which a formula's nodes are computed, and the loops that they share.

Compiled code has three parts: what the population alone decides, then a pass over the subjects,
then what needs their sum. Within a part, nodes that run over the same dimensions share one nest of
loops. A value goes to memory only if another nest needs it. A dimension that is *unrolled* has no
loop: its entries are written out one by one.

Successive nests over the same cells make a *pass*, which finishes one feature before the next. What
they hand to each other then fits in the processor's fastest cache.
"""

from collections import Counter
from collections.abc import Collection
from itertools import groupby
from typing import NamedTuple

from pmprog.compile.expressions import FEATURE, SUBJECT, Expr, in_order, is_cell
from pmprog.compile.operations import MATRIX, SLOW

REDUCTIONS = ("sum", "largest", "last")


class Nest(NamedTuple):
    loops: list[str]
    """Outermost first, without the subjects."""
    nodes: list[Expr]


def is_given(x: Expr) -> bool:
    """Whether compiled code reads it, rather than computes it."""
    plain_data = (
        x.fixed and x.op not in ("output", "carry") and (not _in_cells(x.dims) or len(x.dims) == 3)
    )
    return plain_data or not (x.args or is_carried(x))


def is_carried(x: Expr) -> bool:
    """Whether it is a variable that a `carry` hands on from cell to cell."""
    return x.op == "symbol" and not x.fixed and _in_cells(x.dims)


def _in_cells(dims: Collection[str]) -> bool:
    return any(map(is_cell, dims))


def _operands(x: Expr) -> list[Expr]:
    """What must be computed first. A `rename` is only another way to read its argument."""
    behind = (arg.args[0] if arg.op == "rename" and not is_given(arg) else arg for arg in x.args)
    return [arg for arg in behind if not is_given(arg)]


def _recurrences(nodes: list[Expr]) -> tuple[set[Expr], dict[Expr, list[Expr]]]:
    """The nodes on the way from a carried variable to its next value, which must share a loop; and
    for each such variable, what that loop needs before it can start."""
    recurrent, waits_for = set[Expr](), dict[Expr, list[Expr]]()
    carries = [x for x in nodes if x.op == "carry"]
    for dims, backwards in {(x.dims, x.detail[1]) for x in carries}:
        group = [x for x in carries if (x.dims, x.detail[1]) == (dims, backwards)]
        names = {x.detail[0] for x in group}
        variables = [x for x in nodes if is_carried(x) and x.detail.name in names]
        inside = {*variables, *group}
        for x in in_order(group, is_given):
            if inside.intersection(x.args):
                inside.add(x)
        outside = [arg for x in inside for arg in _operands(x) if arg not in inside]
        recurrent |= inside
        waits_for |= dict.fromkeys([*variables, *group], outside)
    return recurrent, waits_for


def _is_over_cells(nest: Nest) -> bool:
    return len(nest.loops) == 2 and nest.loops[0] == FEATURE and is_cell(nest.loops[1])


def _pass_of(nest: Nest) -> object:
    """Any other kind of nest is a pass of its own."""
    return nest.loops if _is_over_cells(nest) else object()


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
        self._recurrent, self._waits_for = _recurrences(self.nodes)
        self.before, self.each_subject, self.after = map(self._nests, parts)
        self.passes = [list(nests) for _, nests in groupby(self.each_subject, _pass_of)]
        self.local = self._local_values()
        """The values that never leave their pass, each with its place in a cell's row."""

    def _local_values(self) -> dict[Expr, int]:
        found: dict[Expr, int] = {}
        for nests in (nests for nests in self.passes if len(nests) > 1):
            inside = [x for nest in nests for x in nest.nodes]
            others = set(self.nodes).difference(inside)
            wanted = {arg for x in others for arg in _operands(x)}
            dims = {SUBJECT, *nests[0].loops}
            kept = [x for x in inside if x in self.stored and x not in wanted and x.dims == dims]
            found |= {x: place for place, x in enumerate(kept)}
        return found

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

    def _ends_loop(self, x: Expr) -> bool:
        """A loop over cells ends at a slow function, so the processor can overlap more turns."""
        return x.op in SLOW and _in_cells(x.dims) and x not in self._recurrent

    def _is_ready(self, x: Expr) -> bool:
        return self._done.issuperset([*_operands(x), *self._waits_for.get(x, ())])

    def _nest(self, first: Expr, waiting: list[Expr]) -> list[Expr]:
        """All that can share the loops of `first`."""
        nodes, at_hand, domain = [], set[Expr](), self._domain(first)
        for x in waiting:
            ready = all(arg in self._done or arg in at_hand for arg in _operands(x))
            ready = ready and self._done.issuperset(self._waits_for.get(x, ()))
            if ready and self._domain(x) == domain and x.op not in MATRIX:
                nodes.append(x)
                self.stored.update(arg for arg in _operands(x) if arg not in at_hand)
                if not self.accumulates(x) and not self._ends_loop(x):
                    at_hand.add(x)
        return nodes

    def _nests(self, waiting: list[Expr]) -> list[Nest]:
        """Short loops go first, so that a long one waits until it can do all its work at once.

        A pass over cells goes on for as long as it can.
        """

        def cost(x: Expr) -> tuple[bool, bool, int]:
            domain = self._domain(x)
            goes_on = nests and _is_over_cells(nests[-1]) and domain == {SUBJECT, *nests[-1].loops}
            return not goes_on, _in_cells(domain), 0 if x.op in MATRIX else len(domain)

        nests: list[Nest] = []
        while waiting:
            first = min(filter(self._is_ready, waiting), key=cost)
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
