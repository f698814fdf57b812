"""Opening a DataFrame or a file of any supported format, so that some of its columns are read."""

import csv
import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd

from pmprog.data.grids import Grid, open_delimited, open_workbook
from pmprog.data.names import count_names
from pmprog.data.options import OptionError, Reading
from pmprog.data.places import RECORD, remember_labels, row_labels
from pmprog.data.statistical import READERS, read_statistical
from pmprog.errors import InputError

type Source = str | os.PathLike[str] | pd.DataFrame

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
UNREAD = {
    **dict.fromkeys((".rds", ".rda", ".rdata"), "Save the table from R with write.csv."),
    ".numbers": "Save the sheet as .xlsx or CSV.",
    ".zip": "Unpack the table first.",
}
# As pandas, readr and Arrow name an index that has no name.
INDEX_NAME = re.compile(r"|Unnamed: 0(\.\d+)?|\.\.\.1|__index_level_\d+__")


class Table:
    """An opened source. `names` are its columns, and `sep` is the separator of a text file."""

    def __init__(self, source: Source, keys: Sequence[str], reading: Reading) -> None:
        """The header is the first row that holds the most of `keys`."""
        if not isinstance(source, str | os.PathLike | pd.DataFrame):
            raise InputError(f"Expected a path or a pandas DataFrame, not {type(source).__name__}.")
        if isinstance(source, pd.DataFrame):
            self.path, self._grid = Path("The table"), open_frame(source, keys)
        else:
            self.path = Path(source).expanduser()
            with explained(self.path):
                self._grid = open_file(self.path, keys, reading)
        self.names = [name for name in self._grid.header if not INDEX_NAME.fullmatch(name)]
        self.sep = self._grid.sep

    def read(self, names: Sequence[str], rows: np.ndarray | None = None) -> pd.DataFrame:
        """The cells of these columns as they are, on the rows at these rising positions or all."""
        wanted, header = set(names), pd.Index(self._grid.header)
        positions = np.flatnonzero(header.isin(wanted))
        if not header[positions].is_unique:
            name = header[positions].value_counts().idxmax()
            count = (header == name).sum()
            raise InputError(f"{count} columns are named {name!r}. Rename or delete all but one.")
        with explained(self.path):
            cells = self._grid.cells(positions.tolist(), rows)
        table = cells.set_axis(header[positions], axis=1).reset_index(drop=True)
        return remember_labels(table, cells.index)


@contextmanager
def explained(path: Path) -> Iterator[None]:
    """Report a reader's complaint as bad input. Each has its own classes for a damaged file."""
    try:
        yield
    except InputError, MemoryError, ImportError:
        raise
    except (UnicodeError, LookupError) as error:
        raise OptionError(
            f"{path.name} is not text in the encoding that was given or found ({error}). Pass "
            "encoding=, or give the file the extension of its format, such as .xlsx.",
            "encoding",
        ) from error
    except Exception as error:
        advice = "Check that it is whole and has its format's extension, or pass encoding=."
        if isinstance(error, csv.Error):
            advice = 'A quote (") may be opened and never closed.'
        elif path.suffix.lower() in WORKBOOKS:  # many systems export a web page under this name
            advice = "If it is not a workbook, open it in a spreadsheet and save it as .xlsx."
        raise InputError(f"{path.name} cannot be read: {error}. {advice}") from error


def at_rows(table: pd.DataFrame, rows: np.ndarray | None) -> pd.DataFrame:
    return table if rows is None else table.iloc[rows[rows < len(table)]]


def open_frame(source: pd.DataFrame, keys: Sequence[str]) -> Grid:
    """A level of the index that is among `keys` becomes a column."""
    table = pd.DataFrame(source).set_axis(row_labels(source))
    for position, level in enumerate(source.index.names):
        if count_names([level], keys) and not count_names(source.columns, [level]):
            table[level] = source.index.get_level_values(position)
    header = [
        "" if str(name).startswith("Unnamed: ") and column.isna().all() else str(name).strip()
        for name, column in table.items()
    ]
    return Grid(header, lambda columns, rows: at_rows(table.iloc[:, columns], rows))


def open_records(header: list[str], read: Callable[[list[str]], pd.DataFrame]) -> Grid:
    """A format that names its own columns, of which `read` gives some."""

    def cells(columns: list[int], rows: np.ndarray | None) -> pd.DataFrame:
        table = pd.DataFrame(read([header[column] for column in columns]))
        return at_rows(table.set_axis(pd.RangeIndex(1, len(table) + 1, name=RECORD)), rows)

    return Grid([name.strip() for name in header], cells)


def open_file(path: Path, keys: Sequence[str], reading: Reading) -> Grid:
    if not path.is_file():
        raise InputError(f"{path} is a folder." if path.is_dir() else f"There is no file {path}.")
    if not path.stat().st_size:
        raise InputError(f"{path.name} is empty.")
    if (suffix := path.suffix.lower()) in UNREAD:
        raise InputError(f"{suffix} files are not read. {UNREAD[suffix]}")
    if suffix in WORKBOOKS:
        return open_workbook(path, keys, reading.sheet)
    if suffix in READERS:
        header = list(read_statistical(path, reading.encoding, None))
        if suffix == ".dta" and header[0] == "index" and not count_names(["index"], keys):
            header = header[1:]  # pandas writes its unnamed index there
        return open_records(header, lambda names: read_statistical(path, reading.encoding, names))
    if suffix in (".parquet", ".pq"):
        from pyarrow import parquet

        # As floats, whole numbers above 2^53 would lose digits, and IDs would run together.
        exact = {"ignore_metadata": True, "integer_object_nulls": True}
        return open_records(
            parquet.read_schema(path).names,
            lambda names: parquet.read_table(path, columns=names).to_pandas(**exact),
        )
    return open_delimited(path, keys, reading.encoding)
