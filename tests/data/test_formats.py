"""Files from Excel, SAS, SPSS and Stata give what the same simulated table gives as CSV.

Two files cannot be written by any maintained Python library, and were made from `visits.csv` in
their folder. R's haven 2.5.1, which writes with ReadStat, made `visits.sas7bdat`:

    kinds <- c(ID = "character", SEEN = "Date", BORN = "Date")
    haven::write_sas(read.csv("visits.csv", colClasses = kinds), "visits.sas7bdat")

xlwt 1.3.0 made `visits.xls`, with `TABLE` as below:

    book, day = xlwt.Workbook(), xlwt.easyxf(num_format_str="DD/MM/YYYY")
    sheet = book.add_sheet("Visits")
    sheet.write(0, 0, "Simulated visits")
    for i, row in enumerate([list(TABLE), *TABLE.to_numpy().tolist()], 2):
        for j, cell in enumerate(row):
            if pd.notna(cell):
                sheet.write(i, j, cell, *[day] * isinstance(cell, pd.Timestamp))
    book.save("visits.xls")
"""

import re
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import pandas as pd
import pyarrow
import pyreadstat
import pytest
from pandas.testing import assert_frame_equal
from pyarrow import parquet

from pmprog.data.tables import read_table
from pmprog.data.visits import read_visits
from pmprog.errors import InputError

FILES = Path(__file__).parent / "files"
TABLE = pd.read_csv(FILES / "visits.csv", dtype={"ID": str}, parse_dates=["SEEN", "BORN"])


def assert_as_csv(path, **options):
    found, expected = (
        read_visits(source, "id", "seen", birth_date="born", **more).drop(columns="BORN")
        for source, more in [(path, options), (FILES / "visits.csv", {})]
    )
    assert_frame_equal(found, expected, check_exact=True)
    assert found.ID.tolist() == ["007", "007", "7", "Zoé"]
    assert found.TIME.tolist()[:3] == [72, 76, 60]


@pytest.mark.parametrize("name", ["visits.sas7bdat", "visits.xls"])
def test_kept_files(name):
    assert_as_csv(FILES / name)


@pytest.mark.parametrize("version", [5, 8])
def test_transport_files(tmp_path, version):
    pyreadstat.write_xport(TABLE, tmp_path / "v.xpt", file_format_version=version)
    assert_as_csv(tmp_path / "v.xpt", encoding="utf8")


@pytest.mark.parametrize(
    ("name", "value", "expected"),
    [
        *((name, 21929, "2020-01-15") for name in ("DATE9.", "DDMMYYP10.", "IS8601DA.", "YEAR4.")),
        *((name, 21929 * 86400, "2020-01-15") for name in ("DATETIME20.", "E8601DT19.")),
        *((name, 21929, "21929.0") for name in ("BEST12.", "YEARGRP.", "DTHFL.", "DATEFL.")),
        *((name, 21929, "2020-01-15") for name in ("WEEKU5.", "WEEKW.", "YYWEEKU.")),
    ],
)
def test_a_sas_format_marks_dates(tmp_path, name, value, expected):
    path = tmp_path / "v.xpt"
    pyreadstat.write_xport(pd.DataFrame({"X": [value]}), path, variable_format={"X": name})
    assert read_table(path).X.astype(str).tolist() == [expected]


def test_a_transport_file_that_ends_in_blank_text_keeps_every_row(tmp_path):
    table = pd.DataFrame({"ID": "a", "TIME": range(5), "NOTE": ["x" * 26, "", "", "", ""]})
    pyreadstat.write_xport(table, tmp_path / "v.xpt", file_format_version=5)
    assert read_visits(tmp_path / "v.xpt").TIME.tolist() == [0, 1, 2, 3, 4]


def test_a_transport_file_with_two_tables_is_refused(tmp_path):
    path = tmp_path / "v.xpt"
    pyreadstat.write_xport(TABLE, path, file_format_version=5)
    path.write_bytes(path.read_bytes() + path.read_bytes()[240:])  # after the library's header
    with pytest.raises(InputError, match="holds 2 data sets"):
        read_table(path)


@pytest.mark.parametrize("decimal", [None, ","])
def test_a_workbooks_numbers_are_never_taken_for_thousands(tmp_path, decimal):
    table = pd.DataFrame({"ID": [1.5, 2], "TIME": 1, "x": [1.234, 2], 0.5: ["2,5", "<0,5"]})
    table.to_excel(tmp_path / "v.xlsx")
    visits = read_visits(tmp_path / "v.xlsx", decimal=decimal).drop(columns="TIME")
    assert visits.to_dict("list") == {"ID": ["1.5", "2"], "x": [1.234, 2], "0.5": ["2.5", "<0.5"]}


@pytest.mark.parametrize("sheet", [None, 0])
def test_a_formula_that_was_never_calculated_is_not_taken_for_missing(tmp_path, sheet):
    table = pd.DataFrame({"ID": ["a", "b"], "TIME": 1, "x": [3, "=C2+1"]})
    table.to_excel(tmp_path / "v.xlsx", index=False)
    with pytest.raises(InputError, match=r"Cell C3 .* never calculated"):
        read_visits(tmp_path / "v.xlsx", sheet=sheet)


@pytest.mark.parametrize(("kind", "stored", "value"), [("n", "4", 4), ("str", "", np.nan)])
def test_a_calculated_formula_gives_its_result(tmp_path, kind, stored, value):
    table = pd.DataFrame({"ID": ["a", "b"], "TIME": 1, "x": [3, "=C2+1"]})
    table.to_excel(tmp_path / "raw.xlsx", index=False)
    calculated = f'<c r="C3" t="{kind}"><f>C2+1</f><v>{stored}</v></c>'.encode()
    with ZipFile(tmp_path / "raw.xlsx") as raw, ZipFile(tmp_path / "v.xlsx", "w") as saved:
        for name in raw.namelist():
            saved.writestr(name, re.sub(b'<c r="C3".*?</c>', calculated, raw.read(name)))
    np.testing.assert_array_equal(read_visits(tmp_path / "v.xlsx")["x"], [3, value])


def test_statas_single_precision_gives_the_typed_decimals(tmp_path):
    """Or 0.1 would lie above a detection limit of 0.1, and not be censored."""
    table = TABLE.astype({"TAU": "float32"})
    table.to_stata(tmp_path / "v.dta", version=118, convert_dates={"SEEN": "td", "BORN": "tc"})
    assert_as_csv(tmp_path / "v.dta")


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_spss_codes_that_are_declared_missing(tmp_path):
    table = TABLE.assign(MMSE=TABLE.MMSE.fillna(99), BORN=TABLE.BORN.dt.date)
    pyreadstat.write_sav(table, tmp_path / "v.sav", missing_ranges={"MMSE": [99]})
    assert_as_csv(tmp_path / "v.sav")


@pytest.mark.parametrize("encoding", [None, "latin-1"])
def test_a_transport_file_from_windows(tmp_path, encoding):
    path = tmp_path / "v.xpt"
    pyreadstat.write_xport(pd.DataFrame({"SITE": ["Cr_teil"]}), path, file_format_version=5)
    path.write_bytes(path.read_bytes().replace(b"Cr_teil", "Créteil".encode("cp1252")))
    assert read_table(path, encoding=encoding).SITE.tolist() == ["Créteil"]


@pytest.mark.parametrize(
    ("suffix", "name", "value"),
    [
        *(("sav", name, 13_797_216_000) for name in ("MOYR8", "QYR8", "WKYR10", "SDATE10")),
        *(("dta", name, 21915) for name in ("%-td", "%tdCCYY-NN-DD", "%d")),
        *(("dta", *pair) for pair in [("%tm", 720), ("%-tq", 240), ("%tw", 3120), ("%ty", 2020)]),
    ],
)
def test_an_spss_or_stata_format_marks_dates(tmp_path, suffix, name, value):
    write, path = getattr(pyreadstat, f"write_{suffix}"), tmp_path / f"v.{suffix}"
    write(pd.DataFrame({"X": [value, np.nan], "Y": 1.0}), path, variable_format={"X": name})
    assert read_table(path).X.tolist() == [pd.Timestamp("2020-01-01"), pd.NaT]


@pytest.mark.parametrize("suffix", ["dta", "sav"])
def test_the_encoding_of_a_stata_or_spss_file_can_be_given(tmp_path, suffix):
    write, path = getattr(pyreadstat, f"write_{suffix}"), tmp_path / f"v.{suffix}"
    write(pd.DataFrame({"SITE": ["_x_"]}), path)
    path.write_bytes(path.read_bytes().replace(b"_x_", "Юля".encode("cp1251")))
    assert read_table(path, encoding="cp1251").SITE.tolist() == ["Юля"]


def test_long_ids_keep_their_last_digits_or_are_refused(tmp_path):
    ids = pd.array([2**53, None, 2**53 + 1, None], "Int64")
    table = pd.DataFrame({"ID": ids, "TIME": [1, 2, 3, 4]})
    parquet.write_table(pyarrow.table(table).replace_schema_metadata(), tmp_path / "v.parquet")
    assert read_visits(tmp_path / "v.parquet").ID.unique().tolist() == [str(x) for x in ids[::2]]
    with pytest.raises(InputError, match="digits it has cut"):
        read_visits(table.astype(float))
