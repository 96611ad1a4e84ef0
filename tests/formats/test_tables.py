import csv
import gzip
import io
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from offramp.formats.streams import opening
from offramp.formats.tables import reader as tables
from offramp.formats.tables import writer
from offramp.formats.tables.cells import numbers
from offramp.formats.tables.columns import Header
from offramp.formats.tables.reader import read_table
from offramp.messages.errors import InputError

CLEAN = "id,x,y\n007,1498.5,-3\n7,20.25,4\nStraße,0.5,5\n"
ROWS = [("007", 1498.5, -3), ("7", 20.25, 4), ("Straße", 0.5, 5)]
SEMICOLONS = CLEAN.replace(",", ";")

SAVED = {
    "clean": CLEAN,
    "semicolons": SEMICOLONS,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "aligned with spaces": CLEAN.replace(",", "   ").replace("\n7", "\n  7"),
    "space after commas": CLEAN.replace(",", ", "),
    "decimal commas": SEMICOLONS.replace(".", ","),
    "decimal commas and tabs": CLEAN.replace(",", "\t").replace(".", ","),
    "decimal commas and spaces": CLEAN.replace(",", " ").replace(".", ","),
    "quoted decimal commas": 'id,x,y\n007,"1498,5",-3\n7,"20,25",4\nStraße,"0,5",5\n',
    "byte order mark": CLEAN.encode("utf-8-sig"),
    "typeset minus": CLEAN.replace("-", "−"),
    "Excel on Windows": SEMICOLONS.encode("cp1252"),
    "joined end to end": CLEAN.replace("\n7", "\nid,x,y\n7"),
    "full-width digits": CLEAN.replace("20.25", "\uff12\uff10\uff0e25"),
    "in a code fence": f"```csv\n{CLEAN}```\n",
    "UTF-16": CLEAN.encode("utf-16"),
    "UTF-16 with no mark": CLEAN.encode("utf-16-le"),
    "padded after a power cut": CLEAN + "\0" * 500,
    "Windows line ends": CLEAN.replace("\n", "\r\n"),
    "old Mac line ends": CLEAN.replace("\n", "\r"),
    "title": "Sites of the northern district\n\n" + CLEAN,
    "title with commas": "Sites, north, 2024, draft\n\n" + SEMICOLONS,
    "title from a spreadsheet": "Sites,,\n,,\nExported,2024-01-31,\n" + CLEAN,
    "title and spaces": "Sites of the northern district\n" + CLEAN.replace(",", " "),
    "separator line": "sep=;\n" + SEMICOLONS,
    "empty rows": CLEAN.replace("\n7", "\n\n,,\n  \n7") + ",,\n",
    "comments": "# made by hand\n" + CLEAN.replace("\n7", "\n# moved, again\n7"),
    "header as a comment": "# " + CLEAN.replace(",", " "),
    "commented header, commas": "#" + CLEAN,
}


@pytest.mark.parametrize("form", SAVED)
def test_a_table_reads_the_same_however_it_was_saved(write, form):
    table = read_table(write(SAVED[form]), text=["ID"])
    assert table.columns == ["id", "x", "y"]
    assert table.rows() == ROWS


@pytest.mark.parametrize("name", ["log.cvs.gz", "a [1] *.CSV", "no extension"])
def test_the_name_of_a_file_does_not_matter(write, name):
    assert read_table(write(CLEAN, name), text=["id"]).rows() == ROWS


@pytest.mark.parametrize("separator", ";\t| ")
@pytest.mark.parametrize("title", ["", "Sites\n"])
def test_decimal_commas_may_outnumber_the_separators(write, title, separator):
    text = title + "lat;lon\n44,51;11,3\n44,52;11,35\n".replace(";", separator)
    assert read_table(write(text)).to_dicts()[0] == {"lat": 44.51, "lon": 11.3}


@pytest.mark.parametrize("other", ["2.500", "0.125", "1.25", "1240"])
def test_a_point_between_semicolons_is_decimal_if_another_number_shows_it(write, other):
    assert read_table(write(f"id;x\na;1.240\nb;{other}\n"))["x"].to_list() == [1.24, float(other)]


@pytest.mark.parametrize(
    ("names", "code_page"),
    [
        ("Brücke Münster", "cp1252"),
        ("Café Châtelet", "cp1252"),
        ("Peñíscola Logroño", "cp1252"),
        ("Łódź Świętokrzyska", "cp1250"),
        ("Москва Тверская", "cp1251"),
        ("北京路 中山公园", "gbk"),
    ],
)
def test_excels_plain_csv_keeps_its_letters(write, names, code_page):
    text = "name;x\n" + "".join(f"{name};1\n" for name in names.split())
    assert read_table(write(text.encode(code_page)))["name"].to_list() == names.split()


def test_a_row_of_units_joins_the_header(write):
    table = read_table(write("id,x,delay_ms\n,[cm],ms\na,1,2\n"))
    assert table.to_dicts() == [{"id": "a", "x (cm)": 1, "delay_ms": 2}]


def test_parquet_ids_become_text(tmp_path):
    pl.DataFrame({"id": [7, 8], "x": [1.5, 2.5]}).write_parquet(tmp_path / "t[1].data")
    assert read_table(tmp_path / "t[1].data", text=["id"]).rows() == [("7", 1.5), ("8", 2.5)]


def test_a_table_with_no_header_keeps_its_first_row(write):
    table = read_table(write("# an experiment\n1 43 79.5\n1 44 80\n"))
    assert table.columns == ["column_1", "column_2", "column_3"]
    assert table.rows() == [(1, 43, 79.5), (1, 44, 80.0)]


def test_blank_cells_leave_a_column_numeric(write):
    path = write("id,x\na,1.5\nb,\nc,-\nd,nan\n")
    table = read_table(path)
    assert table["x"].to_list() == [1.5, None, None, None]
    np.testing.assert_array_equal(numbers(table, "x", path, blank_ok=True), [1.5, *3 * [np.nan]])


def test_blocks_may_end_anywhere(write, monkeypatch):
    rows = [(f'a "{n}"\nb', n + 0.5) for n in range(200)]
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([("id", "x"), *rows])
    monkeypatch.setattr(tables, "line_blocks", partial(opening.line_blocks, block_chars=301))
    assert read_table(write(text.getvalue())).rows() == rows


@given(
    rows=st.lists(
        st.tuples(
            st.text("a7,;'\" #.", max_size=6).map("0{}1".format),
            st.floats(-1e6, 1e6),
            st.integers(-99, 99),
        ),
        min_size=1,
        max_size=8,
    ),
    separator=st.sampled_from(",;\t"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_what_the_csv_module_writes_comes_back(tmp_path_factory, rows, separator, quoting):
    path = tmp_path_factory.mktemp("csv") / "table.csv"
    with path.open("w", newline="") as file:
        csv.writer(file, delimiter=separator, quoting=quoting).writerows([("id", "x", "n"), *rows])
    assert read_table(path, text=["id"]).rows() == rows


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("id,x\n", "no rows of data"),
        ("id,x\na,1\nb,oops\n", "data row 2, column 'x': 'oops' is not a finite number"),
        ("id,x\na,1\nb,inf\n", "data row 2, column 'x': 'inf' is not a finite number"),
        ("id,x\na,1\nb,\n", "data row 2, column 'x': the cell is blank"),
        ("id,x\na,-1\n", "-1 is out of range. It must be at least 0"),
        ('id,x\na,"1,498"\nb,20\n', "'1,498' is ambiguous"),
        ("id;x\na;1.498,5\nb;20,5\n", "'1.498,5' is ambiguous"),
        ("id;n;x\na;1.498;2,5\nb;2.020;3,5\n", "'2,5' is ambiguous"),
        ("id;x\na;950\nb;1.240\n", "column 'x': '1.240' is ambiguous"),
        ("id,x\na,1\nb,2\nc,1,498\nd,4\n", "has more cells than"),
        ("id,x\na,1\nb,2\nc,1,,498\nd,4\n", "more fields than"),
        ("id,x\na,1,5\nb,2,5\n", "has more cells than"),
        ("id,x\na,1\n#12,2\n", "'#12,2' may be a comment or a row"),
        ("id,x,x\na,1,2\n", "2 columns named 'x'"),
        ("id,x\na,1\nTotal,1\n", "row of totals"),
        ('id,x\n"a,1\nb,2\n', "cut short, damaged or not a table"),
        ("id,xs\na,1\n", "no column 'x'. Did you mean 'xs'"),
        (b"PK\x03\x04....", "is a spreadsheet"),
        (b"PAR1 and no more", "cut short"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-12], "cut short"),
    ],
)
def test_a_fault_is_named(write, content, message):
    def read(path):
        table = read_table(path)
        numbers(table, Header(table, path).require("x"), path, low=0)

    with pytest.raises(InputError, match=message):
        read(write(content))


def test_columns_are_found_in_any_case_and_punctuation():
    table = pl.DataFrame({"Delay (s)": [1], "ID": [1]})
    assert Header(table, Path()).find("latency_s", "delay_s") == "Delay (s)"
    assert Header(table, Path()).find("delay") is None


def test_a_gzip_bomb_is_refused(write):
    bomb = 500 * gzip.compress(b"1,2\n" * 2**20)  # 2 GB unpacked
    with pytest.raises(InputError, match="unpacks to over 200 times"):
        read_table(write(gzip.compress(b"x,y\n") + bomb))


def test_a_parquet_bomb_is_refused(tmp_path):
    pl.select(x=pl.repeat(True, 20_000_000)).write_parquet(tmp_path / "t", row_group_size=2**25)
    with pytest.raises(InputError, match="unpacks to 20,000,000 cells"):
        read_table(tmp_path / "t")


def test_limits_of_size(write, monkeypatch):
    with pytest.raises(InputError, match="a line of over"):
        read_table(write("x" * 6_000_000))
    with pytest.raises(InputError, match="over 2,000 columns"):
        read_table(write(",".join(f"c{n}" for n in range(2001)) + "\n" + "1," * 2000 + "1\n"))
    monkeypatch.setattr(tables, "MAX_CELLS", 8)
    with pytest.raises(InputError, match="over 8 cells"):
        read_table(write(CLEAN))


@pytest.mark.parametrize("name", ["rows.csv", "rows.parquet"])
def test_batches_are_written_as_one_table(tmp_path, monkeypatch, name):
    monkeypatch.setattr(writer, "_ROWS_PER_PART", 5)
    table = pl.DataFrame({"id": [f"={n}" for n in range(40)], "x": np.arange(40) / 4})
    writer.write_batches(table.iter_slices(3), tmp_path / name, force=False)
    assert read_table(tmp_path / name).equals(table)


@pytest.mark.parametrize("separator", ",;\t|")
def test_a_tidy_block_reads_as_one_that_needs_tidying(tmp_path, separator):
    text = "id,x,y\na,1,\n\nb,,3,\nid,x,y\nc,4\n,5,6\n".replace(",", separator)
    (tmp_path / "tidy").write_text(text)
    (tmp_path / "untidy").write_text(text + "# the end\n")
    assert read_table(tmp_path / "tidy").equals(read_table(tmp_path / "untidy"))
    assert read_table(tmp_path / "tidy").height == 4
