"""Rows of totals, in tables and in records."""

import openpyxl
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import sda_jax as sda
from sda_jax.aggregation.loading import RequiredColumns, load

CITIES = "city,t_min,t_max\nBraga,1,2\nFaro,3,5\n"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "t.csv"


@pytest.mark.parametrize(
    ("rows", "total"),
    [
        (CITIES, "Total,4,7"),
        (CITIES, "Total,4,7\n\nSource: a survey,,\n"),
        (CITIES, '"Grand total (°C)","4","7"\n,,\n\n'),
        (CITIES.replace(",", ";"), "SUMME:;4,0;7,0"),
        ("year,x\n2019,600\n2020,700\n", 'Total,"1,300"'),
        ("k,share\na,33.3\nb,33.3\nc,33.3\n", "All,100"),
        ("k,n,rate,x\na,1,0.2,[1; 2]\nb,2,0.4,[1; 2]\nc,NA,0,[1; 2]\nd,9,0,\n", "Total,12,0.15,"),
        ("id,k,x\n1,a,-1.5\n2,a,1.5\n", ",Sum,0"),
    ],
)
def test_a_row_of_totals_is_refused_or_dropped(rows, total, path):
    path.write_text(rows, "utf-8")
    expected = sda.read(path)
    assert_frame_equal(sda.read(path, totals="drop"), expected)
    path.write_text(rows + total, "utf-8")
    with pytest.raises(ValueError, match="t.csv ends in the row.*totals='drop'.*totals='keep'"):
        sda.read(path)
    assert_frame_equal(sda.read(path, totals="drop"), expected)


@pytest.mark.parametrize("last", ["Total,2,9", "Total,4,9", "Porto,4,7", "Totalia,4,7", "Total,,"])
def test_other_last_rows_are_units(last, path):
    path.write_text(CITIES + last)
    assert len(sda.read(path)) == len(sda.read(path, totals="drop")) == 3


def test_totals_in_a_workbook(tmp_path):
    book, path = openpyxl.Workbook(), tmp_path / "t.xlsx"
    for row in (["k", "x"], ["a", 0.1], ["b", 0.2], [], ["Total", 0.1 + 0.2], ["Note"]):
        book.active.append(row)
    book.save(path)
    with pytest.raises(ValueError, match="totals="):
        sda.read(path)
    assert sda.read(path, totals="drop").index.tolist() == ["a", "b"]
    assert sda.read(path, totals="keep").index.tolist() == ["a", "b", "Total", "Note"]
    with pytest.raises(ValueError, match="totals must be"):
        sda.read(path, totals=True)


@pytest.mark.parametrize("layout", ["notation", "bounds", "rsda"])
def test_a_written_unit_called_total_reads_back(layout, path):
    table = pd.DataFrame({"x": sda.intervals([1, 2, 3], [2, 3, 5]), "n": [1, 2, 3]})
    table.index = ["BP", "Shell", "Total"]
    for each in (table, table.reindex([*table.index, "Eni"])):
        sda.write(each, path, layout=layout)
        assert_frame_equal(sda.read(path), each)


def test_totals_of_records_show_in_columns_that_are_not_used(tmp_path):
    for name in ("1.csv", "2.csv"):
        (tmp_path / name).write_text("id,g,price,n\n1,a,2,1\n2,a,4,2\n3,b,6,4\nTotal,,4,7\n")
    with pytest.raises(ValueError, match="1.csv ends in the row 'Total'"):
        sda.aggregate(tmp_path / "*.csv", "g", intervals="price")
    needed = RequiredColumns(["g"], [], ["price"])
    assert (
        load(tmp_path / "*.csv", needed, "utf-8", totals="drop")["price"].tolist() == [2, 4, 6] * 2
    )
    assert len(load(tmp_path / "*.csv", needed, "utf-8", totals="keep")) == 8
