"""Opening a file of any supported format as a table with named columns."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from pmprog.data.delimited import read_delimited
from pmprog.data.names import count_names
from pmprog.data.places import RECORD, name_rows
from pmprog.data.sas import read_sas
from pmprog.data.workbooks import read_workbook
from pmprog.errors import InputError

WORKBOOKS = (".xlsx", ".xlsm", ".xls")
TYPED = (".parquet", ".pq", ".dta", ".sav", ".zsav", ".sas7bdat", ".xpt")
OPTIONAL_READERS = {
    ".xlsx": "openpyxl",
    ".xlsm": "openpyxl",
    ".xls": "xlrd",
    **dict.fromkeys((".sav", ".zsav", ".sas7bdat", ".xpt"), "pyreadstat"),
}
UNREAD = {
    **dict.fromkeys((".rds", ".rda", ".rdata"), "Save the table from R with write.csv."),
    **dict.fromkeys((".ods", ".xlsb", ".numbers"), "Save the sheet as .xlsx or CSV."),
    **dict.fromkeys((".zip", ".gz"), "Unpack the table first."),
}
SUMMARY_ROW = re.compile(r"((grand )?totals?|sum|mean|median|average):?", re.IGNORECASE)
SUMMARY_ROWS = 8


def open_table(
    path: Path, names: Sequence[str], encoding: str | None, sheet: str | int | None
) -> tuple[pd.DataFrame, str | None]:
    """The table in a file, indexed by line or record, and its separator if it is text."""
    if not path.is_file():
        raise InputError(f"{path} is a folder." if path.is_dir() else f"There is no file {path}.")
    if not path.stat().st_size:
        raise InputError(f"{path.name} is empty.")
    suffix = path.suffix.lower()
    if suffix in UNREAD:
        raise InputError(f"{suffix} files are not read. {UNREAD[suffix]}")
    try:
        if suffix in TYPED:
            return read_typed(path, names, encoding), None
        if suffix in WORKBOOKS:
            return name_columns(read_workbook(path, names, sheet), names), None
        grid, sep = read_delimited(path, names, encoding)
        return name_columns(grid, names), sep
    except (InputError, MemoryError):
        raise
    except ImportError as error:
        package = OPTIONAL_READERS.get(suffix, "pyarrow")
        raise InputError(
            f"Reading {suffix} files needs {package}: pip install {package}"
        ) from error
    except Exception as error:  # each reader has its own classes for a damaged file
        raise InputError(f"{path.name} cannot be read: {explain(error)}") from error


def explain(error: Exception) -> str:
    """A reader's complaint, with what to do about it where that is known."""
    text = str(error).rstrip(".")
    if "format cannot be determined" in text:  # as with many systems' "Excel" exports
        return "it is not a workbook. Open it in a spreadsheet and save it as .xlsx or CSV."
    if "EOF inside string" in text or "field limit" in text:
        return f'{text}. A quote (") is opened and never closed.'
    if isinstance(error, UnicodeError | LookupError) or "encoding" in text:
        return f"{text}. Check encoding=."
    return f"{text}."


def read_typed(path: Path, names: Sequence[str], encoding: str | None) -> pd.DataFrame:
    """A Parquet, Stata, SPSS or SAS file. Labelled values are read as their codes."""
    match path.suffix.lower():
        case ".dta":
            table = pd.read_stata(path, convert_categoricals=False)
            first = table.iloc[:, 0]  # pandas writes its unnamed index there
            if (
                first.name == "index"
                and first.dtype.kind == "i"
                and not count_names(["index"], names)
            ):
                table = table.iloc[:, 1:]
        case ".sav" | ".zsav":
            table = pd.read_spss(path, convert_categoricals=False)
        case ".sas7bdat" | ".xpt":
            table = read_sas(path, encoding)
        case _:
            table = pd.read_parquet(path)
    if any(table.index.names):
        table = table.reset_index(allow_duplicates=True)
    table.attrs = {}
    return table.set_axis(pd.RangeIndex(1, len(table) + 1, name=RECORD))


def name_columns(grid: pd.DataFrame, names: Sequence[str]) -> pd.DataFrame:
    """Make the first row the header. Unnamed columns on the left are an index, and are dropped."""
    header, body = grid.iloc[0].to_numpy(), grid.iloc[1:]
    named = header != ""
    if count_names(header, names) or not names:
        for position in np.flatnonzero(~named & (named.cumsum() > 0)):
            filled = np.flatnonzero(body.iloc[:, position] != "")
            if len(filled):
                raise InputError(
                    f"Column {position + 1} has no name in the header, but holds "
                    f"{body.iloc[filled[0], position]!r} on {name_rows(body.index, filled[0])}. "
                    "Name or delete the column, or quote the values that hold the separator."
                )
        check_last_rows(body)
    return body.loc[:, named].set_axis(header[named], axis=1)


def check_last_rows(body: pd.DataFrame) -> None:
    """Refuse rows of totals or means at the end, which would pass for more subjects."""
    for row in range(max(1, len(body) - SUMMARY_ROWS), len(body)):
        column = body.iloc[:, int(np.argmax(body.iloc[row] != ""))]
        label = str(column.iloc[row])
        if SUMMARY_ROW.fullmatch(label) and (column == label).sum() == 1:
            raise InputError(
                f"The table ends with a summary, {label!r} on {name_rows(body.index, row)}. "
                "Delete that row and any like it."
            )
