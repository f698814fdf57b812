"""Delimited text and workbooks: finding the header, and taking columns from the rows below it."""

import csv
import gzip
import io
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from functools import partial
from itertools import batched, chain, filterfalse, islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pmprog.data.cells import NUMBER, cell_text, is_fraction
from pmprog.data.names import count_names
from pmprog.data.options import OptionError
from pmprog.data.places import LINE, SHEET_ROW
from pmprog.errors import InputError

SEPARATORS = ",;\t| "
HEADER_SEARCH_ROWS = 200
SUMMARY_ROW = re.compile(r"((grand )?totals?|sum|mean|median|average):?", re.IGNORECASE)

type Rows = Iterable[tuple[int, list[Any]]]
"""Each row that holds anything, with its line."""


class Grid(NamedTuple):
    """An opened source, of which only the header has to be in memory."""

    header: list[str]
    cells: Callable[[list[int], np.ndarray | None], pd.DataFrame]
    """The columns and rows at these positions, or all rows. The index says where each row was."""
    sep: str | None = None


def header_rank(cells: Sequence[str], names: Sequence[str]) -> tuple[int, int]:
    """How many of `names` a row holds, and its width if it could be a header: it has no number."""
    if found := count_names(cells, names):
        return found, len(cells)
    if any(re.fullmatch(NUMBER, cell) for cell in cells):
        return 0, 0
    return 0, max((position for position, cell in enumerate(cells, 1) if cell), default=0)


def find_header(lines: Sequence[str], names: Sequence[str]) -> tuple[int, str]:
    """The position and separator of the first line that holds the most of `names`.

    Where no line holds any, it is the first of the widest lines of words. A space is the
    separator of last resort, since the words of a title are separated by spaces too.
    """

    def rank(position: int, sep: str) -> tuple[int, bool, int, int]:
        line = lines[position].rstrip("\n").replace("\0", "")
        cells = next(csv.reader([line], delimiter=sep, skipinitialspace=True), [])
        found, width = header_rank(cells, names)
        return found, sep != " " and width > 1, -position if found else 0, width

    named = [i for i, line in enumerate(lines) if any(n.lower() in line.lower() for n in names)]
    for positions in named, range(len(lines)):
        candidates = [(i, sep) for i in positions for sep in SEPARATORS if sep in lines[i]]
        best = max(candidates or [(0, ",")], key=lambda candidate: rank(*candidate))
        if rank(*best)[0]:
            break
    return best


def open_text(path: Path, encoding: str | None) -> io.TextIOWrapper:
    """The file as a stream of text. Its first block that is not ASCII shows the encoding."""
    from charset_normalizer import from_bytes

    file: Any = gzip.GzipFile(path) if path.suffix.lower() == ".gz" else path.open("rb")
    if not encoding:
        blocks = iter(lambda: file.read(2**20) + file.readline(), b"")
        block = next(filterfalse(bytes.isascii, blocks), b"")
        block += bytes(len(block) % 2)  # UTF-16 comes in pairs of bytes
        # The smallest chunk leaves only validity to decide: Aβ42 would not pass for a word.
        match = from_bytes(block, 1, 1, cp_isolation=["utf_8", "utf_16", "cp1252"]).best()
        encoding = match.encoding if match else "utf_8"
        file.seek(0)
    return io.TextIOWrapper(file, encoding)


def text_rows(path: Path, encoding: str, start: int, sep: str) -> Rows:
    """The rows from line `start` on. A stray quote, which would hide rows, is refused."""
    with open_text(path, encoding) as text:
        lines = (line.removeprefix("\ufeff") for line in islice(text, start, None))
        reader = csv.reader(chain(lines, ["\n"]), delimiter=sep, skipinitialspace=True)
        line, width, row = start + 1, 0, []
        for row in reader:
            width = width or len(row)
            if start + reader.line_num > line:
                inside = sep.join(row).split("\n")[1].split(sep)
                is_row = len(inside) == width > 2 and any(inside) and not header_rank(inside, ())[1]
                if is_row and sep != " ":
                    raise InputError(
                        f'A quote (") on line {line} is not closed there, so the rows after it '
                        "would be read as part of one cell. Delete the quote or close it."
                    )
            if any(map(str.strip, row)):
                yield line, row
            last, line = line, start + reader.line_num + 1
        if row:  # the empty line that was added became part of a cell
            raise InputError(f'A quote (") is opened on line {last} and never closed.')


def has_row_names(header: list[str], rows: list[list[str]], quoted: bool) -> bool:
    """Whether R's `write.table` put row numbers first, with no field for them in the header.

    Those of a sorted table are in no order, and are known by the quotes that R puts around them.
    """
    if {len(row) for row in rows} != {len(header) + 1} or not any(row[-1] for row in rows):
        return False
    numbers = pd.to_numeric(pd.Series([row[0] for row in rows]), errors="coerce")
    in_order = quoted or numbers.is_monotonic_increasing
    return bool((numbers % 1 == 0).all() and numbers.is_unique and in_order)


def checked(rows: Rows, header: list[str], word: str) -> Rows:
    """The rows, unless cells have slipped into other columns or the last rows are a summary."""
    named = [position for position, name in enumerate(header) if name]
    first, last = (0, 0), deque[tuple[int, list[Any]]](maxlen=8)
    for line, row in rows:
        this = max(len(row), len(header)), line
        if not last:  # a separator at the end of every row is harmless
            first, unnamed = this, sorted(set(range(named[0], this[0])) - set(named))
        if len(row) <= named[-1] or this[0] != first[0]:
            width, line = (len(row), line) if len(row) <= named[-1] else max(first, this)
            raise InputError(
                f"The header has {len(header)} fields but {word} {line} has {width}, so its "
                "values cannot be matched to columns. Give each row one field a column, put "
                "quotes around values that hold the separator, and delete any notes."
            )
        for position in unnamed:
            if position < len(row) and str(row[position]).strip():
                raise InputError(
                    f"Column {position + 1} has no name in the header, but holds "
                    f"{row[position]!r} on {word} {line}. Name or delete the column, or quote "
                    "the values that hold the separator."
                )
        last.append((line, row))
        yield line, row
    labels = [next(filter(None, (str(cell).strip() for cell in row))) for _, row in last]
    for (line, _), label in zip(last, labels, strict=True):
        if SUMMARY_ROW.fullmatch(label) and labels.count(label) == 1 and line != first[1]:
            raise InputError(
                f"The table ends with a summary, {label!r} on {word} {line}. Delete that row and "
                "any like it."
            )


def grid_of(header: list[str], body: Callable[[], Rows], sep: str | None) -> Grid:
    """A header and the rows below it. Text has a separator, and a sheet has none."""
    word, dtype = (LINE, "str") if sep else (SHEET_ROW, object)

    def cells(columns: list[int], positions: np.ndarray | None) -> pd.DataFrame:
        rows = checked(body(), header, word)
        if positions is not None:
            wanted = set(positions.tolist())
            rows = (row for i, row in enumerate(islice(rows, max(wanted) + 1)) if i in wanted)
        taken = ((line, [row[column] for column in columns]) for line, row in rows)
        parts = [
            pd.DataFrame([row for _, row in batch], [line for line, _ in batch], dtype=dtype)
            for batch in batched(taken, 1 + 200_000 // len(columns), strict=False)
        ]
        table = pd.concat(parts) if parts else pd.DataFrame(columns=columns, dtype=dtype)
        return table.rename_axis(word)

    return Grid(header, cells, sep)


def open_delimited(path: Path, names: Sequence[str], encoding: str | None) -> Grid:
    with open_text(path, encoding) as text:
        top = [line.removeprefix("\ufeff") for line in islice(text, HEADER_SEARCH_ROWS)]
    if any("\0" in line for line in top):
        raise UnicodeError("it holds zero bytes")
    if not any(line.strip(SEPARATORS + '\n"') for line in top):
        raise InputError(f"{path.name} is empty.")
    start, sep = find_header(top, names)
    rows = partial(text_rows, path, text.encoding, start, sep)
    header, *first = (row for _, row in islice(rows(), HEADER_SEARCH_ROWS))
    if has_row_names(header, first, "".join(top[start + 1 : start + 2]).startswith('"')):
        header = ["", *header]
    return grid_of([name.strip() for name in header], lambda: islice(rows(), 1, None), sep)


def sheet_rows(cells: pd.DataFrame, names: Sequence[str]) -> list[tuple[int, list[Any]]]:
    """A sheet from its header down, as text. Decimals stay numbers: 1.234 is not thousands."""
    rows = [
        (line, [cell if is_fraction(cell) else cell_text(cell).strip() for cell in row])
        for line, row in enumerate(cells.fillna("").to_numpy().tolist(), 1)
    ]
    rows = [(line, row) for line, row in rows if any(row)]
    ranks = [header_rank([*map(str, row)], names) for _, row in rows[:HEADER_SEARCH_ROWS]]
    return rows[ranks.index(max(ranks)) :] if rows else []


def open_workbook(path: Path, names: Sequence[str], sheet: str | int | None) -> Grid:
    """The chosen sheet, or the only one that has `names`."""
    with pd.ExcelFile(path, engine="calamine") as book:
        if isinstance(sheet, str) and sheet not in book.sheet_names:
            raise OptionError(
                f"{path.name} has no sheet {sheet!r}, only {book.sheet_names}. Pass sheet=.",
                "sheet",
            )
        chosen = None if sheet is None else [sheet]
        sheets = pd.read_excel(book, chosen, header=None, dtype=object, na_filter=False)
    tables = {title: rows for title, cells in sheets.items() if (rows := sheet_rows(cells, names))}
    if not tables:
        raise InputError(f"{path.name} is empty.")
    found = {title: count_names(rows[0][1], names) for title, rows in tables.items()}
    best = [title for title in tables if found[title] == max(found.values())]
    if len(best) > 1 and (found[best[0]] or not names):
        message = f"{path.name} has a table on each of the sheets {best}. Pass sheet=."
        raise OptionError(message, "sheet")
    (line, header), *body = tables[best[0]]
    if path.suffix.lower() in (".xlsx", ".xlsm"):
        check_formulas(path, best[0], line)
    return grid_of([*map(str, header)], lambda: body, None)


def check_formulas(path: Path, sheet: str | int, first_row: int) -> None:
    """Refuse a formula that was never calculated, which would pass for a missing value."""
    from openpyxl import load_workbook

    def cells(results: bool) -> Iterator[Any]:
        with closing(load_workbook(path, read_only=True, data_only=results)) as book:
            page = book[sheet] if isinstance(sheet, str) else book.worksheets[sheet]
            page.reset_dimensions()  # some programs record them wrongly
            yield from chain.from_iterable(page.iter_rows(min_row=first_row))

    if not any(cell.data_type == "f" for cell in cells(False)):
        return
    for typed, result in zip(cells(False), cells(True), strict=True):
        # A result of empty text has no value either, but it has the type of text.
        if typed.data_type == "f" and result.value is None and result.data_type == "n":
            raise InputError(
                f"Cell {typed.coordinate} of {path.name} holds a formula that was never "
                "calculated. Open the file in a spreadsheet and save it again."
            )
