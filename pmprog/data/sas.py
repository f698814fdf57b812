"""SAS data sets and transport files.

They are read with pyreadstat. pandas loses the last rows of a narrow transport file, and the last
names and formats of a data set that R wrote.
"""

import codecs
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd

from pmprog.errors import InputError

# The beginnings of the names of the formats that show seconds, and days, since 1960.
SECONDS = re.compile("DATETIME|DATEAMPM|MDYAMPM|DT|NLDATM|EURDFDT|(?:B|E|IS)8601(?:D[NTXZ]|LX)")
DAYS = re.compile(
    "DATE|DDMMYY|MMDDYY|MMYY|YYMM|YYMON|YYQ|MONYY|WEEKDAT|WORDDAT|NLDATE|EURDF|(?:B|E|IS)8601DA"
    r"|(?:DAY|DOWNAME|JULDAY|JULIAN|MINGUO|MONNAME|MONTH|NENGO|QTRR?|WEEKDAY|WEEKV|YEAR)[0-9.]*$"
)
MEMBER = b"HEADER RECORD*******MEMB"


def read_sas(path: Path, encoding: str | None) -> pd.DataFrame:
    """A `.sas7bdat` or `.xpt` file. A transport file does not record its encoding."""
    import pyreadstat

    read: Callable[..., Any] = pyreadstat.read_sas7bdat
    if path.suffix.lower() == ".xpt":
        read, encoding = pyreadstat.read_xport, encoding or "cp1252"
        if (count := path.read_bytes().count(MEMBER)) > 1:
            raise InputError(f"{path.name} holds {count} data sets. Export the one table alone.")
    encoding = encoding and codecs.lookup(encoding).name
    table, about = read(path, encoding=encoding, disable_datetime_conversion=True)
    formats = about.original_variable_types
    return table.apply(lambda column: with_dates(column, formats[column.name] or ""))


def with_dates(column: pd.Series, format_name: str) -> pd.Series:
    """The column as dates if SAS shows it so, which is all that tells dates from numbers."""
    for formats, unit in (SECONDS, "s"), (DAYS, "D"):
        if column.dtype.kind == "f" and formats.match(format_name.upper()):
            return pd.to_datetime(column, unit=unit, origin="1960-01-01")
    return column
