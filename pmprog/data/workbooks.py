"""Finding the table in an Excel workbook."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pmprog.data.cells import as_text, is_fraction
from pmprog.data.delimited import HEADER_SEARCH_ROWS, header_width
from pmprog.data.names import count_names
from pmprog.data.places import SHEET_ROW
from pmprog.errors import InputError


def read_workbook(path: Path, names: Sequence[str], sheet: str | int | None) -> pd.DataFrame:
    """The cells from the header down, on the chosen sheet or the only one that has `names`."""
    with pd.ExcelFile(path) as book:
        if isinstance(sheet, str) and sheet not in book.sheet_names:
            raise InputError(
                f"{path.name} has no sheet {sheet!r}, only {book.sheet_names}. Pass sheet=."
            )
        sheets = pd.read_excel(
            book, None if sheet is None else [sheet], header=None, dtype=object, na_filter=False
        )
    grids = {title: _from_header(cells, names) for title, cells in sheets.items() if cells.size}
    if not grids:
        raise InputError(f"{path.name} is empty.")
    found = {title: count_names(grid.iloc[0], names) for title, grid in grids.items()}
    best = [title for title in grids if found[title] == max(found.values())]
    if len(best) > 1 and (found[best[0]] or not names):
        raise InputError(f"{path.name} has a table on each of the sheets {best}. Pass sheet=.")
    if path.suffix.lower() != ".xls":
        _check_formulas(path, best[0], grids[best[0]].index[0])
    return grids[best[0]]


def _cells(path: Path, sheet: str | int, first_row: int, *, results: bool) -> Iterator[Any]:
    from openpyxl import load_workbook

    with closing(load_workbook(path, read_only=True, data_only=results)) as book:
        page = book[sheet] if isinstance(sheet, str) else book.worksheets[sheet]
        page.reset_dimensions()  # some programs record them wrongly
        yield from chain.from_iterable(page.iter_rows(min_row=first_row))


def _check_formulas(path: Path, sheet: str | int, first_row: int) -> None:
    """Refuse a formula that was never calculated, which would pass for a missing value."""
    if not any(cell.data_type == "f" for cell in _cells(path, sheet, first_row, results=False)):
        return
    both = (_cells(path, sheet, first_row, results=results) for results in (False, True))
    for typed, result in zip(*both, strict=True):
        # A result of empty text has no value either, but it has the type of text.
        if typed.data_type == "f" and result.value is None and result.data_type == "n":
            raise InputError(
                f"Cell {typed.coordinate} of {path.name} holds a formula that was never "
                "calculated. Open the file in a spreadsheet and save it again."
            )


def _from_header(cells: pd.DataFrame, names: Sequence[str]) -> pd.DataFrame:
    """A sheet as text, from the first row with the most of `names`, or else the widest.

    Numbers with decimals stay numbers, since as text `1.234` could be taken for thousands.
    """
    grid = cells.apply(as_text).fillna("")
    grid.index = pd.RangeIndex(1, len(grid) + 1, name=SHEET_ROW)
    top = grid.head(HEADER_SEARCH_ROWS).to_numpy()
    found = [count_names(row, names) for row in top]
    start = np.argmax(found if any(found) else list(map(header_width, top)))
    fractions = is_fraction(cells.to_numpy())
    fractions[start] = False
    grid = grid.astype(object).mask(fractions, cells.to_numpy()).iloc[start:]
    return grid[(grid != "").any(axis=1)]
