"""Files as people and programs save them give the table that the clean file gives."""

import gzip

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from pmprog.data.columns import describe_row
from pmprog.data.names import find_column
from pmprog.data.tables import read_table
from pmprog.data.visits import read_visits
from pmprog.errors import InputError
from tests.outside import outside

CLEAN = "ID,TIME,score,site\n007,70.5,1200.25,Créteil\n007,71.5,,Créteil\n7,66.25,0.5,Nîmes\n"
EXPECTED = pd.DataFrame(
    {
        "ID": ["007", "007", "7"],
        "TIME": [70.5, 71.5, 66.25],
        "score": [1200.25, np.nan, 0.5],
        "site": ["Créteil", "Créteil", "Nîmes"],
    }
)
LINES = CLEAN.splitlines()
FRENCH = CLEAN.replace(",", ";").replace(".", ",")
SAME = {
    "clean": CLEAN,
    "decimal commas": FRENCH,
    "thousands points": FRENCH.replace("1200", "1.200"),
    "thousands spaces": FRENCH.replace("1200", "1\u00a0200"),
    "thousands commas": CLEAN.replace("1200.25", '"1,200.25"'),
    "tabs": CLEAN.replace(",", "\t"),
    "spaces": CLEAN.replace(",,", ",NA,").replace(",", "  "),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "title": 'ID and TIME of the "visits\nExported,2024,by,A,B\n\n' + CLEAN,
    "sep line": "sep=;\n" + FRENCH,
    "empty rows": CLEAN.replace("\n7,", "\n\n  \n,,,\n7,") + ",,,\n\n",
    "empty columns": CLEAN.replace("\n", ",,\n"),
    "separator after rows": "\n".join([LINES[0], *(line + "," for line in LINES[1:])]),
    "case and padding": CLEAN.replace("ID,TIME", "id ,Time").replace(",", " , "),
    "row order": "\n".join([LINES[0], *LINES[:0:-1]]),
    "pandas index": EXPECTED.to_csv(),
    "pandas index twice": EXPECTED.reset_index(names="Unnamed: 0").to_csv(),
    "R row names": "\n".join([LINES[0], *(f'"{i}",{LINES[i]}' for i in (1, 2, 3))]),
    "R row names, sorted": "\n".join([LINES[0], *(f'"{4 - i}",{LINES[i]}' for i in (1, 2, 3))]),
    **{f"empty as {word}": CLEAN.replace(",,", f",{word},") for word in ("NA", "NaN", ".")},
}


@pytest.fixture
def write(tmp_path):
    def write(text, encoding="utf-8", name="visits.csv"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return tmp_path / name

    return write


@pytest.mark.parametrize("text", SAME.values(), ids=SAME)
def test_layouts(write, text):
    assert_frame_equal(read_visits(write(text)), EXPECTED, check_exact=True)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_encodings(write, encoding):
    assert_frame_equal(read_visits(write(FRENCH, encoding)), EXPECTED)


def test_other_encodings_are_an_option(write):
    path = write("ID,TIME\nЮля,1\n", "cp1251")
    assert read_visits(path, encoding="cp1251").ID[0] == "Юля"
    with pytest.raises(InputError, match="encoding="):
        read_visits(path, encoding="utf-8")


def test_numbers_keep_every_digit(write):
    table = pd.DataFrame({"x": np.random.default_rng(0).lognormal(0, 20, 500)})
    assert_frame_equal(read_table(write(table.to_csv())), table, check_exact=True)


@pytest.mark.parametrize("suffix", ["xlsx", "parquet", "dta", "sav", "xpt"])
def test_formats(tmp_path, suffix):
    import pyreadstat

    table = EXPECTED.assign(site=["A", None, "B"], score=[0.0, np.nan, 0.5])
    path = tmp_path / f"visits.{suffix}"
    {
        "xlsx": lambda: table.to_excel(path, startrow=2),
        "parquet": lambda: table.set_index(["ID", "TIME"]).to_parquet(path),
        "dta": lambda: table.to_stata(path, write_index=False),
        "sav": lambda: pyreadstat.write_sav(table, path),
        "xpt": lambda: pyreadstat.write_xport(table, path, file_format_version=5),
    }[suffix]()
    assert_frame_equal(read_visits(path), table, check_exact=True)


def test_the_index_that_pandas_writes_to_stata_is_dropped(tmp_path):
    EXPECTED.drop(columns="site").to_stata(tmp_path / "visits.dta")
    assert list(read_visits(tmp_path / "visits.dta")) == ["ID", "TIME", "score"]


def test_sheets(tmp_path):
    path = tmp_path / "visits.xlsx"
    with pd.ExcelWriter(path) as book:
        pd.DataFrame({"note": ["read me"]}).to_excel(book, sheet_name="notes")
        EXPECTED.to_excel(book, sheet_name="all")
        EXPECTED[["ID", "TIME"]].head(1).to_excel(book, sheet_name="pilot")
    assert_frame_equal(read_table(path, required=["score"], text=["id"]), EXPECTED)
    assert len(read_visits(path, sheet="pilot")) == len(read_visits(path, sheet=2)) == 1
    with pytest.raises(InputError, match=r"\['all', 'pilot'\]. Pass sheet="):
        read_visits(path)
    with pytest.raises(InputError, match=r"no sheet 'other', only \['notes'"):
        read_visits(path, sheet="other")


def test_a_compressed_table(tmp_path):
    (tmp_path / "v.csv.gz").write_bytes(gzip.compress(FRENCH.encode("cp1252")))
    assert_frame_equal(read_visits(tmp_path / "v.csv.gz"), EXPECTED)


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16"])
def test_an_accent_far_down_a_long_file(write, encoding):
    rows = "".join(f"{i},1,{'a' * 500}\n" for i in range(2200))
    assert read_visits(write(f"ID,TIME,x\n{rows}z,1,é\n", encoding)).x.iloc[-1] == "é"


def test_a_spreadsheets_error_is_missing_and_counted(write):
    visits = read_visits(write(CLEAN.replace(",,", ",#DIV/0!,")))
    assert_frame_equal(visits, EXPECTED)
    assert visits.attrs["pmprog"]["missing_codes"] == {"score": 1}


def test_names_are_checked_before_the_rows_and_unused_columns_are_not_read(write):
    rows = "".join(f"a,{i},3,1.234,2,2\n" for i in range(3000)).replace(",", ";")
    text = "ID;TIME;x;unclear;twin;twin\n" + rows
    visits = read_visits(write(text), columns=["X"])
    assert (
        list(visits) == ["ID", "TIME", "x"]
        and "unclear" in visits.attrs["pmprog"]["unread_columns"]
    )
    with pytest.raises(InputError, match="no column 'xx'"):
        read_visits(write(text + "a;row;cut short\n"), columns=["xx"])


@pytest.mark.parametrize("suffix", ["xlsx", "xls", "parquet", "dta", "sav", "sas7bdat", "xpt"])
def test_damaged_files(write, suffix):
    with pytest.raises(InputError, match=f"visits.{suffix} cannot be read"):
        read_visits(write(CLEAN, name=f"visits.{suffix}"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("ID,TIME\n", "no rows"),
        ("PK\3\4\0\0\0\1\x81", "not text"),
        ("A title\nID,TIMES,x\n1,2,3\n", "no column 'TIME'. Did you mean 'TIMES'.*'ID'.*time="),
        ("ID,TIME,x,x \n1,2,3,4\n", "2 columns are named 'x'"),
        ("ID,TIME,x,y\n1,2,3,4\n\n1,3,4\n", "4 fields but line 4 has 3"),
        ("ID,TIME,x,y\n1,2,3,4\n1,3,0,5,\n", "4 fields but line 3 has 5"),
        ('ID,TIME,x\n1,2,"a\nb"\n1,3\n', "line 4 has 2"),
        ("ID,TIME,x\n1,2,0,5\n1,3,0,6\n", "Column 4 has no name.*line 2"),
        ('ID,TIME,x\n1,2,"a\n1,3,b\n', "on line 2 is not closed"),
        ('ID,TIME,x\n1,2,3\n1,3,"b\n', "never closed"),
        ("ID,TIME,x\n1,2,3\n1,3,4\nTotal,5,7\n", "'Total' on line 4"),
        ("ID,TIME,x\n1,2,3\n1,3,4\nMean,2.5,3.5\nSD,0.7,0.7\n", "'Mean' on line 4"),
        ('ID\tTIME\tnote\n1\t2\t"\n1\t3\tok\n2\t1\t"\n', "quote .* on line 2 is not closed"),
        ("ID,TIME,x\n,years,mm\n1,2,3\n1,3,4\n", "'years' on line 2"),
        ("ID;TIME;x\n1;2;1.234\n", "'1.234' on line 2.*decimal="),
        ("ID;TIME;x\n1;2,5;1.234\n", "'1.234' on line 2.*decimal="),
        ('ID,TIME,x\n1,2.5,"1,234"\n', "'1,234' on line 2.*decimal="),
    ],
)
def test_refusals(write, text, message):
    with pytest.raises(InputError, match=message):
        read_visits(write(text))


def test_sources_that_are_not_tables(tmp_path):
    for source, message in [(tmp_path, "folder"), (tmp_path / "a", "no file"), ([1], "not list")]:
        with pytest.raises(InputError, match=message):
            read_table(source)


@pytest.mark.parametrize(
    ("text", "decimal", "value"),
    [
        ("t;x\n2;1.234", ".", 1.234),
        ("t;x\n2;1.234", ",", 1234),
        ("t;x\n2.5;1.234", None, 1.234),
        ("t;x\n2,5;1,234", None, 1.234),
        ("t\tx\n2\t1.234", None, 1.234),
        ('t,x\n2,"1,234"', ".", 1234),
    ],
)
def test_decimal_marks(write, text, decimal, value):
    assert read_table(write(text), decimal=decimal).x[0] == value


def test_a_table_without_visits(write):
    table = read_table(write("Loans\nx,Y,ok,grade\n2,1,TRUE,None\n1,0,,Mild\n"), required=["y"])
    assert table.dtypes.astype(str).tolist() == ["int64", "int64", "boolean", "str"]
    assert table.x.tolist() == [2, 1]
    assert table.grade.tolist() == ["None", "Mild"]
    assert describe_row(table, 1) == "line 4"
    assert describe_row(read_table(table.set_axis(["a", "b"])), 1) == "row 'b'"


def test_find_column():
    table = pd.DataFrame(columns=["mmse", "MMSE", "FAQ "])
    assert [find_column(table, name) for name in ("MMSE", " faq")] == ["MMSE", "FAQ "]
    with pytest.raises(InputError, match="could be any of"):
        find_column(table, "Mmse")


def test_leaspy_files():
    mixture = read_visits(outside("leaspy/simulated_data_for_mixture.csv"))
    assert mixture.groupby("ID").size().tolist() == [6] * 1000
    assert (mixture.dtypes.iloc[1:] == "float64").all()
    joint = read_visits(outside("leaspy/simulated_data_for_joint.csv"))
    tiny = read_visits(outside("leaspy/data_tiny.csv"))
    assert_frame_equal(joint[tiny.columns], tiny)


@pytest.mark.parametrize(
    ("name", "encoding"),
    [("Aβ42", "utf-8"), ("≥5", "utf-8"), ("Œuf €", "cp1252"), ("µg", "cp1252")],
)
def test_symbols_in_a_short_file(write, name, encoding):
    assert read_visits(write(f"ID,TIME,{name}\n1,2,3\n1,3,4\n", encoding)).columns[2] == name


def test_a_note_may_span_lines(write):
    visits = read_visits(write('ID,TIME,note\n1,2,"fell\ntired, dizzy, pale"\n1,3,"a\n\n5"\n'))
    assert visits.note.tolist() == ["fell\ntired, dizzy, pale", "a\n\n5"]


@pytest.mark.parametrize(
    ("suffix", "message"),
    [("RData", "write.csv"), ("numbers", "as .xlsx"), ("zip", "Unpack"), ("xls", "not a workbook")],
)
def test_other_kinds_of_file_say_how_to_convert_them(write, suffix, message):
    with pytest.raises(InputError, match=message):
        read_visits(write("<html><table></table></html>", name=f"visits.{suffix}"))
