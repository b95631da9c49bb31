"""What `write` stores, `read` gives back."""

import json
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb
import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from pandas.testing import assert_frame_equal

import sda_jax as sda
from tests.io.stored import every_type, with_records
from tests.samples import any_cell, column

FIXTURE = Path(__file__).with_name("version1.parquet")
TRICKY = [
    "=1+1",
    "'=x",
    "007",
    "7",
    "1.10",
    "NA",
    "True",
    "[1, 2]",
    "{a}",
    "$I",
    "x_lower",
    "x_upper",
    "low",
    "high",
    "Total",
    "unit",
    "a [unit]",
    "2013-01-01",
    "01/02/2013",
    " a",
    "",
    'a,"b";',
    "'s",
    "'\"",
    "-",
    "é\n",
]
NAMES = st.sampled_from(TRICKY) | st.text(max_size=4)
NUMBERS = st.floats(-1e100, 1e100)
HOLDS = {
    "notation": ["interval", "histogram", "modal", "categories", "numbers", "number", "text"],
    "bounds": ["interval", "number", "text"],
    "long": ["histogram"],
}
KINDS = {
    "interval": (st.tuples(NUMBERS, NUMBERS).map(lambda x: pd.Interval(*sorted(x))), sda.intervals),
    "histogram": (any_cell().map(lambda x: x * [1 / 3, 1 / 3, 1]), column),
    "modal": (st.dictionaries(NAMES, st.integers(1, 9), min_size=1, max_size=3), sda.modal),
    "categories": (st.lists(NAMES, min_size=1, max_size=3), sda.sets),
    "numbers": (st.lists(NUMBERS, min_size=1, max_size=3), sda.sets),
    "number": (NUMBERS, lambda x: np.array(x, float)),
    "text": (NAMES, lambda x: pd.array(x, "str")),
}


@st.composite
def tables(draw, layout):
    units, columns = draw(st.lists(NAMES, min_size=1, max_size=3, unique=True)), {}
    for name in draw(st.lists(NAMES, min_size=1, max_size=3, unique=True)):
        cell, build = KINDS[draw(st.sampled_from(HOLDS[layout]))]
        columns[name] = build([draw(cell), *(draw(cell | st.none()) for _ in units[1:])])
    title = None if layout == "long" else draw(NAMES | st.none())
    return pd.DataFrame(columns, pd.Index(units, "str", name=title))


def again(table, name, **options):
    with TemporaryDirectory() as folder:
        sda.write(table, Path(folder, name), **options)
        return sda.read(Path(folder, name))


@pytest.mark.parametrize(
    ("name", "layout"), [("t.parquet", None), ("t.tsv.gz", None), *(("t.csv", x) for x in HOLDS)]
)
@settings(max_examples=60)
@given(data=st.data())
def test_every_type_survives(name, layout, data):
    table = data.draw(tables(layout or "notation"))
    assert_frame_equal(again(table, name, layout=layout), table, check_exact=True)


def test_rsda_keeps_every_type_that_it_holds():
    table = pd.DataFrame(
        {
            "i": sda.intervals([-1 / 3, np.nan, 0], [1e100, np.nan, 0]),
            "h": sda.histograms([0, 1 / 3, 2.5], [[1, 2], [0, 0], [3, 1]]),
            "NA": sda.modal([{"1": 1, "2": 2}, None, {"1": 1}]),
            "a [unit]": sda.sets([["NA", 'a,"b";'], None, ["'s"]]),
            "low": sda.sets([[-1, 1e-7], None, [2]]),
            "high": [0.1, np.nan, 3],
        },
        pd.Index(["007", "[1, 2]", "-5"], name="=x"),
    )
    assert_frame_equal(again(table, "t.csv", layout="rsda"), table, check_exact=True)


def test_version_1_opens_whole_and_without_the_package():
    for table in (sda.read(FIXTURE), again(every_type(), "t.parquet")):
        assert_frame_equal(table, every_type(), check_exact=True)
        assert table.attrs == every_type().attrs
    program = f"import pandas; print(pandas.read_parquet({str(FIXTURE)!r})['histogram'].iloc[1])"
    printed = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout
    assert printed == "[{'lower': 1.0, 'upper': 2.0, 'weight': 1.0}]\n"


def test_version_2_holds_counts_orders_and_scales():
    for table in (sda.read(FIXTURE.with_name("version2.parquet")), again(with_records(), "t.pq")):
        assert_frame_equal(table, with_records(), check_exact=True)
        assert table["graded"].dtype == sda.ModalDtype(["low", "middle", "high"], 0.25)
        assert_array_equal(table["counted"].sda.count(), [3, np.nan, np.nan])
        assert_array_equal(table["counted"].sda.mass(), [0.75, np.nan, np.nan])
        assert_array_equal(table["graded"].sda.mass(), [10, np.nan, 2])


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize(
    "columns", [["text", "binned", "modal"], ["numbers", "ordinal", "histogram"]]
)
def test_another_program_may_reorder_and_drop_columns(version, columns, tmp_path):
    stored = pq.read_table(FIXTURE.with_name(f"version{version}.parquet"))
    pq.write_table(stored.select(["date", *columns, "name"]), path := tmp_path / "t.parquet")
    assert_frame_equal(sda.read(path), every_type()[columns])
    assert_frame_equal(sda.scan(path, 2).to_pandas(), every_type()[columns])
    pq.write_table(stored.select(columns).slice(1), path)
    assert_frame_equal(sda.read(path), every_type()[columns][1:].reset_index(drop=True))


def test_cells_outlast_a_program_that_drops_the_metadata(tmp_path):
    source, path = FIXTURE.with_name("version2.parquet"), tmp_path / "t.parquet"
    columns = ["modal", "counted", "interval"]
    duckdb.connect().read_parquet(str(source)).select(*columns).write_parquet(str(path))
    assert_frame_equal(table := sda.read(path), with_records()[columns].reset_index(drop=True))
    assert table["counted"].iloc[0].mass == 0.75


def test_writing_in_threads_leaves_the_warning_filters(tmp_path):
    before, table = list(warnings.filters), with_records()
    with ThreadPoolExecutor(8) as threads:
        list(threads.map(lambda i: sda.write(table, tmp_path / f"{i}.parquet"), range(100)))
    assert warnings.filters == before


def test_a_newer_version_and_a_cut_file_are_refused(tmp_path):
    stored, path = pq.read_table(FIXTURE), tmp_path / "t.parquet"
    pq.write_table(
        stored.replace_schema_metadata({"sda_jax": json.dumps({"format_version": 3})}), path
    )
    with pytest.raises(ValueError, match="format version 3.*Upgrade"):
        sda.read(path)
    path.write_bytes(FIXTURE.read_bytes()[:-40])
    with pytest.raises(ValueError, match="cannot be read as Parquet"):
        sda.read(path)


@pytest.mark.parametrize("name", ["t.csv", "t.parquet"])
def test_real_tables_survive(name):
    weather = sda.datasets.load_weather().drop(columns="season")
    hematocrit = sda.datasets.load_hematocrit()
    long = sda.barycenter(sda.datasets.make_histograms(6000, 1, random_state=0))
    for table in (
        weather,
        hematocrit,
        hematocrit.rename_axis("patient"),
        long,
        weather.reset_index(drop=True),
    ):
        assert_frame_equal(again(table, name), table, check_exact=True, check_index_type=False)


def test_parquet_keeps_any_index():
    records = pd.DataFrame(
        {"k": [1, 5, 9], "x": 1.0, "day": pd.date_range("2013-01-01", periods=3)}
    )
    for table in (
        sda.aggregate(records, pd.cut(records["k"], [0, 2, 4, 6]), intervals="x"),
        records.set_index(pd.date_range("2013-01-01", periods=3)),
        records.set_axis([3, 1, 2], axis=1),
        every_type().iloc[:0],
    ):
        assert_frame_equal(again(table, "t.parquet"), table)


@pytest.mark.parametrize(
    ("layout", "name"), [("bounds", "histogram"), ("long", "interval"), ("rsda", "histogram")]
)
def test_a_refused_column_leaves_the_old_file(layout, name, tmp_path):
    (path := tmp_path / "t.csv").write_text("old")
    with pytest.raises(TypeError, match=f"Variable '{name}'.*layout='{layout}'"):
        sda.write(every_type().reset_index(drop=True), path, layout=layout)
    with pytest.raises(UnicodeError):
        sda.write(every_type()[["modal"]], path, encoding="ascii")
    assert [x.read_text() for x in tmp_path.iterdir()] == ["old"]


def test_a_formula_is_written_as_text_and_permissions_stay(tmp_path):
    (path := tmp_path / "t.csv").touch(0o600)
    sda.write(pd.DataFrame({"@x": [-1.5], "y": "+A1"}, ["=1+1"]), path)
    assert path.read_text() == ",'@x,y\n'=1+1,-1.5,'+A1\n"
    assert path.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("name", ["t.csv", "t.csv.gz", "t.parquet"])
def test_no_glob_finds_the_draft(name, tmp_path, monkeypatch):
    left = []  # what a process would leave if it were killed just before the end
    monkeypatch.setattr("os.fsync", lambda _: left.extend(tmp_path.iterdir()))
    sda.write(pd.DataFrame({"x": [1]}), tmp_path / name)
    assert [(x.name[0], x.suffixes) for x in left] == [(".", [".tmp"])]
    assert [x.name for x in tmp_path.iterdir()] == [name]
