"""Data as compiled code reads it: subjects in lanes, and only the cells that were measured."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from pmprog.compile.arrays import ROW, Evaluator, Labelled
from pmprog.compile.expressions import FEATURE, SUBJECT, Expr, is_cell, length
from pmprog.native.code import WIDTH
from pmprog.native.structs import aligned_zeros


def aligned(values: np.ndarray) -> np.ndarray:
    result = aligned_zeros(*values.shape)
    result[...] = values
    return result


class Blocks:
    """A block is `WIDTH` subjects, one in each lane.

    Subjects with similar numbers of cells share one, so that little of it is padding. A record much
    longer than the next ones is *spread*: it fills every lane of a block, and its cells are dealt
    across them.
    """

    def __init__(self, counts: np.ndarray, in_order: bool) -> None:
        """`counts` is the number of cells of each subject and feature. If they must be taken
        `in_order`, no record is spread."""
        n, longest = len(counts), counts.max(1)
        order = np.lexsort((-counts.sum(1), -longest))
        peer = longest[order][np.minimum(np.arange(n) + WIDTH - 1, n - 1)]
        alone = 0 if in_order else int(np.argmin(longest[order] > 16 + 4 * peer))
        self.position = np.empty(n, np.int64)
        """Of each subject, counting lanes through all blocks."""
        self.position[order] = np.r_[np.arange(alone) * WIDTH, alone * WIDTH + np.arange(n - alone)]
        self.block, self.lane = np.divmod(self.position, WIDTH)
        self.count = int(self.block.max()) + 1
        self.spread = (np.arange(self.count) < alone).astype(np.int64)
        self.live = aligned_zeros(self.count, WIDTH)
        self.live[self.block, self.lane] = 1
        self.subject = np.zeros((self.count, WIDTH), np.int64)
        """Who is in each lane. A spare lane repeats its block's first."""
        self.subject[self.block, self.lane] = np.arange(n)
        self.subject[:] = np.where(self.live, self.subject, self.subject[:, :1])

    def to_lanes(self, values: np.ndarray) -> np.ndarray:
        """(subject, ...) to (block, ..., lane)."""
        return aligned(np.moveaxis(values[self.subject], 1, -1))

    def fill(self, lanes: np.ndarray, values: np.ndarray) -> None:
        """`to_lanes` for a (subject, entry) array, into one that exists."""
        lanes.swapaxes(1, 2)[...] = values[self.subject]

    def from_lanes(self, values: np.ndarray) -> np.ndarray:
        return values[self.block, ..., self.lane]

    def zeros(self, *shape: int) -> np.ndarray:
        """Room for an array of this shape for each subject."""
        return aligned_zeros(self.count, *shape, WIDTH)


class Cells(NamedTuple):
    """Whose each cell is, and of which feature. A subject's cells of one feature are adjacent."""

    subject: np.ndarray
    feature: np.ndarray


class _Rows:
    """Where the cells go. A row has a cell in each lane, and a block's feature has several rows."""

    def __init__(self, cells: Cells, blocks: Blocks, n_features: int) -> None:
        series = cells.subject * n_features + cells.feature
        starts = np.flatnonzero(np.diff(series, prepend=-1))
        rank = np.arange(len(series)) - np.repeat(starts, np.diff(starts, append=len(series)))
        block = blocks.block[cells.subject]
        spread = blocks.spread[block] > 0
        self.lane = np.where(spread, rank % WIDTH, blocks.lane[cells.subject])
        self.filled = blocks.zeros(n_features)
        place = (block * n_features + cells.feature) * WIDTH + self.lane
        self.filled.flat = np.bincount(place, minlength=self.filled.size)
        self.rows = self.filled.max(-1).astype(np.int64)
        self.first_row = self.rows.cumsum().reshape(self.rows.shape) - self.rows
        self.row = self.first_row[block, cells.feature] + np.where(spread, rank // WIDTH, rank)

    def to_lanes(self, values: np.ndarray) -> np.ndarray:
        result = aligned_zeros(int(self.rows.sum()), WIDTH)
        result[:], result[self.row, self.lane] = np.nan, values
        return result


class Data:
    """The arrays behind a formula's `data` symbols, and all that follows from them alone.

    An array has its symbol's axes, except that one for cells is a plain list, like `Cells`.
    """

    def __init__(
        self,
        arrays: Mapping[str, np.ndarray],
        lengths: Mapping[str, int],
        cells: Mapping[str, Cells],
        blocks: Blocks,
    ) -> None:
        self.blocks, self._cells = blocks, cells
        self.rows = {dim: _Rows(some, blocks, lengths[FEATURE]) for dim, some in cells.items()}
        self._arrays = {**arrays, **{length(dim).detail.name: n for dim, n in lengths.items()}}
        self.lengths = {**lengths, "block": blocks.count}
        for dim, rows in self.rows.items():
            self.lengths[dim] = int(rows.rows.max(initial=0))
            self._arrays[length(dim).detail.name] = self._by_series(dim, None)
        self._packed: dict[Expr, np.ndarray] = {}

    def _by_series(self, dim: str, values: np.ndarray | None) -> np.ndarray:
        """(subject, feature): the sums over cells."""
        (subject, feature), shape = self._cells[dim], [self.lengths[d] for d in (SUBJECT, FEATURE)]
        return np.bincount(subject * shape[1] + feature, values, shape[0] * shape[1]).reshape(shape)

    def _known(self, x: Expr) -> Labelled | None:
        if x.op == "symbol":
            return Labelled(np.asarray(self._arrays[x.detail.name], float), x.detail.axes)
        if x.op == "sum" and is_cell(x.detail):
            values = self._by_cell(x.args[0], x.detail)
            others = [axis for axis in values.axes if axis != ROW]
            sums = np.apply_along_axis(
                lambda row: self._by_series(x.detail, row), -1, values.along([*others, ROW])
            )
            return Labelled(sums, (*others, SUBJECT, FEATURE))
        return None

    def _by_cell(self, x: Expr, dim: str) -> Labelled:
        def known(y: Expr) -> Labelled | None:
            if dim not in y.dims:
                return Evaluator(self._known)(y).by_row(self._cells[dim]._asdict())
            return Labelled(self._arrays[y.detail.name], (ROW,)) if y.op == "symbol" else None

        return Evaluator(known)(x)

    def constant(self, x: Expr, axes: list[str]) -> np.ndarray:
        """The value of a formula of data, with `axes` between any block and lane."""
        if x not in self._packed:
            if axes and is_cell(axes[-1]):
                value = self.rows[axes[-1]].to_lanes(self._by_cell(x, axes[-1]).array)
            elif SUBJECT in x.dims:
                value = self.blocks.to_lanes(Evaluator(self._known)(x).along([SUBJECT, *axes]))
            else:
                value = aligned(np.asarray(Evaluator(self._known)(x).along(axes)))
            self._packed[x] = value
        return self._packed[x]
