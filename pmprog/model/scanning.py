"""The filter in PyTensor: a scan that steps through all series of cells side by side."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pytensor
import pytensor.tensor as pt

from pmprog.compile import expressions as ex
from pmprog.compile.arrays import ROW, Evaluator, Labelled, in_pytensor
from pmprog.compile.derivatives import with_gradients
from pmprog.compile.expressions import Expr
from pmprog.model.definition import FOLLOWS


def at_cells_in_order(
    formulas: Sequence[Any],
    updates: Mapping[Expr, Expr],
    data: Mapping[Expr, np.ndarray],
    at_cells: Callable[[Expr], Labelled],
) -> list[Any]:
    """The formulas as tensors, with the cells first.

    `updates` and `data` are those of `Filter` and `cell_data`. `at_cells` evaluates a formula that
    reads neither a cell's own data nor what the previous cell left.
    """
    written = with_gradients([*map(ex.expr, formulas), *updates.values()])
    outputs, following = written[: len(formulas)], written[len(formulas) :]
    moving = {*updates, *data}
    for x in ex.in_order(written):
        if any(arg in moving for arg in x.args):
            moving.add(x)

    read = [*written, *(arg for x in ex.in_order(written) if x in moving for arg in x.args)]
    settled = {x: at_cells(x) for x in read if x not in moving}

    def evaluator(cells: Any, *tensors: Any) -> Evaluator:
        """`tensors` are the carried values, and then the settled ones at all cells."""
        given = {x: Labelled(pt.as_tensor(value)[cells], (ROW,)) for x, value in data.items()}
        for x, tensor in zip([*updates, *settled], tensors, strict=True):
            if x in settled:
                given[x] = Labelled(tensor, settled[x].axes).by_row({ROW: cells})
            else:
                given[x] = Labelled(tensor, (ROW,))
        return Evaluator(given.get, in_pytensor)

    def step(cells: Any, *tensors: Any) -> list[Any]:
        evaluate = evaluator(cells, *tensors)
        return [pt.zeros_like(tensors[0]) + evaluate(x).with_first(ROW) for x in following]

    arrays = [value.array for value in settled.values()]
    every = np.arange(len(data[FOLLOWS]))
    carried = []
    if updates:
        starts = np.flatnonzero(data[FOLLOWS] == 0)
        series = np.cumsum(data[FOLLOWS] == 0) - 1
        rank, ends = every - starts[series], np.r_[starts[1:], len(every)] - 1
        # A series that has ended repeats its last cell, and nothing reads the result.
        steps = np.minimum(starts + np.arange(rank.max() + 1)[:, None], ends)
        zeros = [pt.zeros(len(starts))] * len(updates)
        after: Any = pytensor.scan(step, [steps], zeros, arrays, return_updates=False)
        carried = [x[rank - 1, series] * data[FOLLOWS] for x in after]
    evaluate = evaluator(every, *carried, *arrays)
    return [evaluate(x).with_first(ROW) for x in outputs]
