"""Delimited text as a grid of text cells that starts at the header."""

import csv
import io
import math
import re
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd

from pmprog.data.cells import NUMBER
from pmprog.data.names import count_names
from pmprog.data.places import LINE, name_rows
from pmprog.errors import InputError

SEPARATORS = ",;\t| "
HEADER_SEARCH_ROWS = 200


def decode(path: Path, encoding: str | None) -> str:
    """The text of a file, with no byte-order mark and with Unix line ends."""
    from charset_normalizer import from_bytes

    raw = path.read_bytes()
    if encoding:
        text = raw.decode(encoding)
    else:
        # The library's own ranking takes the UTF-8 of a name such as Aβ42 for Windows text.
        valid = from_bytes(raw, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=math.inf)
        text = str(min(valid, key=lambda match: match.encoding == "cp1252", default="\0"))
    if "\0" in text:
        raise InputError(
            f"{path.name} is not text in UTF-8, Windows-1252 or UTF-16 with a byte-order mark. "
            "Pass encoding=, or give the file the extension of its format, such as .xlsx."
        )
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def header_width(cells: Sequence[str]) -> int:
    """The position of a row's last name. A row with a number in it has none."""
    if any(re.fullmatch(NUMBER, cell) for cell in cells):
        return 0
    return max((position for position, cell in enumerate(cells, 1) if cell), default=0)


def find_header(text: str, names: Sequence[str]) -> tuple[int, str]:
    """The position and separator of the first line that holds the most of `names`.

    Where no line holds any, it is the first of the widest lines of words. A space is the
    separator of last resort, since the words of a title are separated by spaces too.
    """

    def rank(position: int, line: str, sep: str) -> tuple[int, bool, int, int]:
        cells = next(csv.reader([line], delimiter=sep, skipinitialspace=True), [])
        found = count_names(cells, names)
        width = len(cells) if found else header_width(cells)
        return found, sep != " " and width > 1, -position if found else 0, width

    lines = [line.rstrip("\n") for line in islice(io.StringIO(text), HEADER_SEARCH_ROWS)]
    candidates = [(position, sep) for position in range(len(lines)) for sep in SEPARATORS]
    return max(candidates, key=lambda c: rank(c[0], lines[c[0]], c[1]))


def measure_rows(text: str, sep: str, first_line: int) -> tuple[np.ndarray, pd.Index]:
    """Each row's number of fields and its line. pandas pads a short row without a word."""
    reader = csv.reader(io.StringIO(text), delimiter=sep, skipinitialspace=True)
    widths = np.fromiter(map(len, reader), int)
    lines = np.arange(len(widths))
    if reader.line_num > len(widths):  # a quoted cell spans lines
        again = csv.reader(io.StringIO(text), delimiter=sep, skipinitialspace=True)
        lines[1:] = [again.line_num for _ in again][:-1]
    return widths, pd.Index(lines + first_line, name=LINE)


def check_quotes(text: str, sep: str, widths: np.ndarray, lines: pd.Index) -> None:
    """Refuse a quoted cell that runs on into what is plainly the next row, and so hides it."""
    if '"' not in text:
        return
    starts = lines.to_numpy() - lines[0]
    written = text.removesuffix("\n").split("\n")
    for row in np.flatnonzero(np.diff(starts, append=len(written)) > 1).tolist():
        cells = written[starts[row] + 1].split(sep)
        if sep != " " and len(cells) == widths[0] > 2 and not header_width(cells) and any(cells):
            raise InputError(
                f'A quote (") on {name_rows(lines, row)} is not closed there, so the rows after '
                "it would be read as part of one cell. Delete the quote or close it."
            )


def has_row_names(grid: pd.DataFrame, widths: np.ndarray, quoted: bool) -> bool:
    """Whether R's `write.table` put row numbers first, with no field for them in the header.

    Those of a sorted table are in no order, and are known by the quotes that R puts around them.
    """
    if len(grid) < 2 or (widths[1:] != widths[0] + 1).any():
        return False
    numbers = pd.to_numeric(grid.iloc[1:, 0], errors="coerce")
    numbered = (numbers % 1 == 0).all() and numbers.is_unique
    return bool(
        numbered
        and (quoted or numbers.is_monotonic_increasing)
        and (grid.iloc[1:, widths[0]] != "").any()
    )


def check_widths(grid: pd.DataFrame, widths: np.ndarray, sep: str) -> None:
    """Refuse rows whose cells may have slipped into other columns."""
    named = np.flatnonzero(grid.iloc[0] != "")[-1] + 1
    ragged = widths < named
    if len(set(widths[1:].tolist())) > 1:  # a separator at the end of every row is harmless
        ragged |= widths > widths[0]
    if ragged.any():
        first = np.flatnonzero(ragged)[0]
        raise InputError(
            f"The header has {widths[0]} fields but {name_rows(grid.index, first)} has "
            f"{widths[first]}, so its values cannot be matched to columns. Give each row one field "
            f"a column, put quotes around values that hold {sep!r}, and delete any notes."
        )


def read_delimited(
    path: Path, names: Sequence[str], encoding: str | None
) -> tuple[pd.DataFrame, str]:
    """The cells from the header down, indexed by line, and the separator."""
    text = decode(path, encoding)
    if not text.strip(SEPARATORS + '\n"'):
        raise InputError(f"{path.name} is empty.")
    start, sep = find_header(text, names)
    text = text.split("\n", start)[-1]
    widths, lines = measure_rows(text, sep, start + 1)
    check_quotes(text, sep, widths, lines)
    grid = pd.read_csv(
        io.StringIO(text),
        sep=sep,
        names=range(widths.max()),
        dtype=str,
        na_filter=False,
        skip_blank_lines=False,
        skipinitialspace=True,
    )
    grid = grid.set_axis(lines).apply(lambda column: column.str.strip())
    filled = (grid != "").any(axis=1).to_numpy()
    grid, widths = grid[filled], widths[filled]
    if has_row_names(grid, widths, text.startswith('"', text.find("\n") + 1)):
        grid.iloc[0] = ["", *grid.iloc[0, :-1]]
    elif count_names(grid.iloc[0], names) or not names:  # else the missing column is the news
        check_widths(grid, widths, sep)
    return grid, sep
