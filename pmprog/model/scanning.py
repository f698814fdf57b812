"""Cells that depend on the earlier ones of their series, as one distribution for PyMC.

The density is a scan, and a draw is a loop. Both step through all series side by side.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pytensor.graph.replace import graph_replace

from pmprog.compile import expressions as ex
from pmprog.compile.arrays import ROW, Evaluator, Labelled, in_pytensor
from pmprog.compile.derivatives import with_gradients
from pmprog.compile.expressions import Expr
from pmprog.data.cohort import Cohort
from pmprog.model.cells import cell_data, observed
from pmprog.model.definition import FOLLOWS, SIDE, Measurement, Y
from pmprog.model.filtering import make_filter

type AtCells = Callable[[Expr, np.ndarray, np.ndarray], Labelled]


def censoring(m: Measurement) -> list[float | None]:
    """The detection limits, as `pm.Censored` takes them."""
    return [x if np.isfinite(x) else None for x in m.outcome.model_limits]


class Series:
    """Each of a measurement's cells given the earlier ones, and on any learned scale.

    `at_cells` evaluates a formula at some visits and features. The distribution's `arguments` are
    the formulas that are *settled*: they read neither a cell's data nor what the last cell left.
    """

    def __init__(self, m: Measurement, cohort: Cohort, at_cells: AtCells) -> None:
        self._m, filtered = m, make_filter(m) if m.states else None
        location, own = filtered.widened[:2] if filtered else (m.location, m.own)
        self._kind, parameters = m.family.distribution(m.outcome, location, own)
        low, high = m.outcome.model_limits
        side = {SIDE.detail.name: 1.0 * (low >= Y) - (high <= Y)}

        def written(formulas: Mapping[Any, Any]) -> dict[Any, Expr]:
            found = with_gradients([ex.expr(x) for x in formulas.values()])
            return {key: ex.substitute(x, side) for key, x in zip(formulas, found, strict=True)}

        self._parameters, self._own = written(parameters), written(own)
        self._updates = written(filtered.updates if filtered else {})
        scale = {"scaled": m.scaled, "slope": m.scale_slope, "unscaled": m.unscaled}
        self._named = written({"location": location, **scale})

        visit, feature, data = cell_data(m, cohort)
        order, is_first = np.lexsort((feature, visit)), data[FOLLOWS] == 0
        series, starts = np.cumsum(is_first) - 1, np.flatnonzero(is_first)
        self._series, self._rank = series[order], (np.arange(len(order)) - starts[series])[order]
        self._data = {x: values[order] for x, values in data.items()}
        self.observed = self._data.pop(Y)

        groups = self._parameters, self._own, self._updates, self._named
        formulas, moving = [x for group in groups for x in group.values()], {*self._updates, *data}
        for x in ex.in_order(formulas):
            if any(arg in moving for arg in x.args):
                moving.add(x)
        read = [*formulas, *(arg for x in ex.in_order(formulas) if x in moving for arg in x.args)]
        settled = {
            x: at_cells(x, visit[order], feature[order])
            for x in read
            if x not in moving and x.op != "constant"
        }
        self._axes = {x: value.axes for x, value in settled.items()}
        self.arguments = [value.with_first(ROW) for value in settled.values()]

    @property
    def signature(self) -> str:
        """The cells are the batch, and any further axis of an argument is a core dimension."""
        further = ([axis for axis in axes if axis != ROW] for axes in self._axes.values())
        return ",".join(f"({','.join(axes).replace(' ', '_')})" for axes in further) + "->()"

    def _known(
        self, cells: Any, data: Mapping[Expr, Any], carried: Sequence[Any], arguments: Sequence[Any]
    ) -> Callable[[Expr], Labelled | None]:
        """`carried` is at these cells already, and the rest at all."""
        given = {x: Labelled(values[cells], (ROW,)) for x, values in data.items()}
        given |= {x: Labelled(v, (ROW,)) for x, v in zip(self._updates, carried, strict=True)}
        for (x, axes), array in zip(self._axes.items(), arguments, strict=True):
            whole = Labelled(array, (ROW, *(axis for axis in axes if axis != ROW)))
            given[x] = whole.by_row({ROW: cells}) if ROW in axes else whole.at(ROW, 0)
        return given.get

    def _steps(self) -> np.ndarray:
        """(rank, series). A series that has ended repeats a cell, and nothing reads the result."""
        steps = np.tile(np.flatnonzero(self._rank == 0), (self._rank.max() + 1, 1))
        steps[self._rank, self._series] = np.arange(len(self._rank))
        return steps

    def log_density(self, value: Any, *arguments: Any) -> Any:
        """By cell."""
        n_carried, steps = len(self._updates), self._steps()

        def evaluator(cells: Any, *tensors: Any) -> Callable[[Expr], Any]:
            """`tensors` are the carried values, the values of the cells, and the arguments."""
            y, *settled = tensors[n_carried:]
            data = {x: pt.as_tensor(values) for x, values in self._data.items()} | {Y: y}
            evaluate = Evaluator(
                self._known(cells, data, tensors[:n_carried], settled), in_pytensor
            )
            return lambda x: pt.as_tensor(evaluate(x).with_first(ROW))

        def step(cells: Any, *tensors: Any) -> list[Any]:
            following = map(evaluator(cells, *tensors), self._updates.values())
            return [pt.zeros_like(tensors[0]) + x for x in following]

        fixed, carried = [value.astype("float64"), *arguments], []
        if n_carried:
            zeros = [pt.zeros(steps.shape[1])] * n_carried
            after: Any = pytensor.scan(step, [steps], zeros, fixed, return_updates=False)
            carried = [x[self._rank - 1, self._series] * self._data[FOLLOWS] for x in after]
        evaluate = evaluator(np.arange(len(self._rank)), *carried, *fixed)
        scaled = value if self._m.scaled is Y else evaluate(self._named["scaled"])
        given = [scaled, *map(evaluate, self._parameters.values())]

        # Stand-ins, since `pm.logp` would take any random variables behind these for its own.
        y, *parameters = stand_ins = [tensor.type() for tensor in given]
        law = getattr(pm, self._kind).dist(**dict(zip(self._parameters, parameters, strict=True)))
        if self._m.has_limits:
            law = pm.Censored.dist(law, *censoring(self._m))
        replacements = dict(zip(stand_ins, given, strict=True))
        density = graph_replace(pm.logp(law, y), replacements, strict=False)
        return density + pt.log(evaluate(self._named["slope"]))

    def draw(self, *arguments: np.ndarray, rng: np.random.Generator, size: Any) -> np.ndarray:
        """Exactly from that density."""
        m, y = self._m, np.zeros(len(self._rank))
        carried = np.zeros((len(self._updates), self._series.max() + 1))

        def evaluator(cells: np.ndarray) -> Callable[[Expr], np.ndarray]:
            before = list(carried[:, self._series[cells]])
            evaluate = Evaluator(self._known(cells, self._data | {Y: y}, before, arguments))
            return lambda x: evaluate(x).with_first(ROW)

        for rank in range(self._rank.max() + 1):
            evaluate = evaluator(cells := np.flatnonzero(self._rank == rank))
            location = np.broadcast_to(evaluate(self._named["location"]), cells.shape)
            own = {name: evaluate(x) for name, x in self._own.items()}
            y[cells] = m.family.sample(m.outcome, location, own, rng)
            unscaled = evaluator(cells)(self._named["unscaled"])
            y[cells] = observed(m, unscaled.clip(*m.outcome.model_limits))
            following = map(evaluator(cells), self._updates.values())
            for state, values in zip(carried, following, strict=True):
                state[self._series[cells]] = values
        return y
