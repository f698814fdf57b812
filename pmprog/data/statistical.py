"""SAS, SPSS and Stata files. Labelled values are read as their codes.

Only a column's display format tells dates from numbers, and pyreadstat knows few of the formats.
"""

import codecs
import re
from functools import partial
from pathlib import Path

import pandas as pd

from pmprog.data.cells import as_typed
from pmprog.errors import InputError

READERS = {".dta": "dta", ".sav": "sav", ".zsav": "sav", ".sas7bdat": "sas7bdat", ".xpt": "xport"}
SAS_DAYS = (
    "DATE|(DDMMYY|MMDDYY|YYMMDD|MMYY|YYMM|YYQR?)[BCDNPS]?|YYMON|MONYY|(WEEK|WORD)DAT[EX]|DAY"
    "|(YY)?WEEK[UVW]|DOWNAME|JULDAY|JULIAN|PDJUL[GI]|MINGUO|MONNAME|MONTH|NENGO|QTRR?|WEEKDAY|YEAR"
    "|NLDATE([LMSW]|MD[LMS]?|MN|WN|Y[MQ][LMS]?|Y[RW])?|EURDF(DD|DE|DN|DWN|MN|MY|WDX|WKX)"
    "|H(EB)?DATE|(B|E|IS)8601DA"
)
SAS_SECONDS = (
    "DATETIME|DATEAMPM|MDYAMPM|DT(DATE|MONYY|WKDATX|YEAR|YYQC|WEEKV)|NLDATM[A-Z]{0,3}|EURDFDT"
    "|(B|E|IS)8601(D[NTXZ]|LX)"
)
SPSS_SECONDS = "[AEJS]?DATE|DATETIME|YMDHMS|MOYR|QYR|WKYR"
# By program: the whole name of a date format, the unit that it counts, and the date of 0.
CLOCKS = {
    "sas": [(SAS_DAYS, "D", "1960-01-01"), (SAS_SECONDS, "s", "1960-01-01")],
    "sav": [(SPSS_SECONDS, "s", "1582-10-14")],
    "dta": [("%-?T?D.*", "D", "1960-01-01"), ("%-?TC.*", "ms", "1960-01-01")],
}
STATA_PERIODS = {"W": 52, "M": 12, "Q": 4, "H": 2, "Y": 1}


def with_dates(column: pd.Series, display: str, program: str) -> pd.Series:
    """The column as dates, if its display format is one for dates."""
    for formats, unit, zero in CLOCKS.get(program, CLOCKS["sas"]):
        if re.fullmatch(f"({formats})[0-9.]*", display.upper()):
            microseconds = column.astype(float) * (pd.Timedelta(1, unit) / pd.Timedelta(1, "us"))
            dates = pd.Timestamp(zero).asm8 + microseconds.round().to_numpy().astype("m8[us]")
            return pd.Series(dates, column.index)
    if period := re.match("%-?T([WMQHY])", display.upper()):
        per_year = STATA_PERIODS[period[1]]
        years, rest = divmod(column.astype(float), per_year)
        start = (years - (1970 if per_year == 1 else 10)).to_numpy().astype("M8[Y]")
        step, unit = (7, "D") if per_year == 52 else (12 // per_year, "M")
        dates = start + (rest * step).to_numpy().astype(f"m8[{unit}]")
        return pd.Series(dates.astype("M8[us]"), column.index)
    return column


def read_statistical(path: Path, encoding: str | None, names: list[str] | None) -> pd.DataFrame:
    """The columns `names`. With None it gives every column, and no rows."""
    import pyreadstat

    program = READERS[path.suffix.lower()]
    if program == "xport":
        encoding = encoding or "cp1252"  # a transport file does not record its own
        if names is None and (count := path.read_bytes().count(b"HEADER RECORD*******MEMB")) > 1:
            raise InputError(f"{path.name} holds {count} data sets. Export the one table alone.")
    read = partial(getattr(pyreadstat, f"read_{program}"), disable_datetime_conversion=True)
    encoding = encoding and codecs.lookup(encoding).name
    table, about = read(path, encoding=encoding, usecols=names, metadataonly=names is None)
    for name in names or ():
        if (kind := about.readstat_variable_types[name]) != "string":
            numbers = table[name].astype("float32") if kind == "float" else table[name]
            display = about.original_variable_types[name] or ""
            table[name] = with_dates(as_typed(pd.to_numeric(numbers)), display, program)
    return table[names] if names else table
