"""From CSV and Parquet records to tables."""

import gzip

import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import sda_jax as sda
from sda_jax.aggregation.loading import RequiredColumns, load

CLEAN = "shop,day,x\nSão,2020-01-13,1.5\nSão,2020-01-14,2\nNA,2020-02-01,-3.25\nNA,2020-02-01,\n"
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")
BY = ["shop", pd.Grouper(key="day", freq="MS")]


@pytest.fixture
def read(tmp_path):
    def aggregate(text, by="shop", name="records.csv", **options):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return sda.aggregate(tmp_path / name, by, intervals="x", **options)

    return aggregate


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        SEMICOLONS,
        "Sales, 2020\n\n" + SEMICOLONS,
        "sep=;\n" + SEMICOLONS,
        "Title,,\n,,\n" + CLEAN + ",,\n  \n,\n\n",
        "\ufeff" + CLEAN.replace("\n", "\r\n", 2),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("shop,day,x", '"Shop","DAY","X"').replace("São", '"São"'),
        CLEAN.replace(",\n", ",N/A\n").replace("-3", "−3"),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("2020-01-13", "13/01/2020")
        .replace("2020-01-14", "14/01/2020")
        .replace("2020-02-01", "01/02/2020"),
        CLEAN.replace("2020-01-13", "1/13/2020")
        .replace("2020-01-14", "1/14/2020")
        .replace("2020-02-01", "2/1/2020"),
    ],
)
def test_ways_to_save_a_file(read, text):
    table, counts = read(text, BY, return_counts=True)
    assert list(table.index) == [("NA", pd.Timestamp("2020-02")), ("São", pd.Timestamp("2020-01"))]
    assert list(table["x"].array.to_tuples()) == [(-3.25, -3.25), (1.5, 2)]
    assert counts.tolist() == [2, 2]


def test_encodings_compression_and_odd_names(read):
    expected = read(CLEAN)
    for encoding in ("cp1252", "utf-16"):
        assert_frame_equal(read(CLEAN.encode(encoding), encoding=encoding), expected)
        with pytest.raises(ValueError, match="encoding="):
            read(CLEAN.encode(encoding))
    assert_frame_equal(read(gzip.compress(CLEAN.encode()), name="records.csv.gz"), expected)
    assert_frame_equal(read(CLEAN, name="it's [1]*.CSV"), expected)


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        (["10", "9"], [9, 10]),
        (["2.5", "10.5"], [2.5, 10.5]),
        (["7", "007"], ["007", "7"]),
        (["1.10", "1.1"], ["1.1", "1.10"]),
        (["nan", "1.5"], ["1.5", "nan"]),
        (["9" * 30, "9" * 29 + "8"], ["9" * 29 + "8", "9" * 30]),
        (["", "3"], [3, pd.NA]),
    ],
)
def test_keys_become_numbers_only_if_nothing_is_lost(read, keys, expected):
    assert list(read("shop,x\n" + "".join(f"{key},1\n" for key in keys)).index) == expected


@pytest.mark.parametrize(
    "text",
    [
        'shop,x\na,"1,234"\na,0.5\n',
        'shop,x\na,1234\na,"0,5"\n',
        "shop;x\na;1.234\na;0,5\n",
        "shop;x\na;1\u00a0234,0\na;,5\n",
        "shop;x\na;1'234\na;0.5\n",
    ],
)
def test_separators_that_the_column_settles(read, text):
    assert read(text)["x"].iloc[0] == pd.Interval(0.5, 1234, "both")


def test_late_rows_are_read_as_written(read):
    start = "shop,x\n" + "a,1\n" * 60_000
    assert read(start + "a,2.6\n")["x"].iloc[0].right == 2.6
    with pytest.raises(ValueError, match="line 60,002 has more fields"):
        read(start + "a,2,6\n")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Title\nshop,x\na,1\nb\n", "line 4 has fewer fields"),
        ('shop,x,note\na,1,"open\nb,2,c\n', "line 2 has a quotation mark"),
        ("shop,x\na,1\nb,2 kg\n", "record 2, column 'x': '2 kg' is not a number"),
        ('shop,x\na,"1,234"\n', "'1,234' may have a decimal mark or a thousands"),
        ("shop;x\na;1,5\nb;1.25\n", "'1.25' is not a number with the decimal mark ','"),
        ("shop;x\na;12\nb;1.234\n", "'1.234' may have a decimal mark or a thousands"),
        ("shop\tx\na\t1,234\n", "'1,234' may have a decimal mark or a thousands"),
        ("shop,y\na,1\n", r"no column 'x'. Its columns are \['shop', 'y'\]"),
        ("shop,x,x\na,1,2\n", "several columns named 'x'"),
        ("shop,x\n", "no records"),
        ("\n", "empty"),
    ],
)
def test_faults_are_named(read, text, message):
    with pytest.raises(ValueError, match=message):
        read(text)


@pytest.mark.parametrize(("day", "message"), [("01/02/2020", "ambiguous"), ("soon", "read 'soon'")])
def test_dates_are_not_guessed(read, day, message):
    with pytest.raises(ValueError, match=message):
        read(f"shop,day,x\na,{day},1\n", BY)


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_globs_match_columns_by_name(tmp_path, suffix):
    parts = [pd.DataFrame({"g": ["1", "2"], "x": [1, 2]}), pd.DataFrame({"x": [2.5], "g": ["01"]})]
    for i, part in enumerate(parts):
        getattr(part, f"to_{suffix}")(tmp_path / f"{i}.{suffix}", index=False)
    found = sda.aggregate(tmp_path / f"*.{suffix}", "g", histograms="x")
    assert_frame_equal(found, sda.aggregate(pd.concat(parts), "g", histograms="x"))


def test_parquet_keeps_categories_and_time_zones(tmp_path):
    frame = pd.DataFrame(
        {
            "size": pd.Categorical(["small", "large"], ["small", "large"], ordered=True),
            "time": pd.to_datetime(["2020-01-01 23:00"] * 2).tz_localize("America/New_York"),
            "x": [1, 2],
        }
    )
    frame.to_parquet(tmp_path / "records.parquet")
    options = {"by": ["size", pd.Grouper(key="time", freq="D")], "intervals": "x"}
    found = sda.aggregate(str(tmp_path / "records.parquet"), **options)
    assert_frame_equal(found, sda.aggregate(frame, **options))


def test_files_that_cannot_be_read(read, tmp_path):
    with pytest.raises(FileNotFoundError, match="No file matches"):
        sda.aggregate(tmp_path / "*.csv", "shop", intervals="x")
    with pytest.raises(ValueError, match="cannot be read as Parquet"):
        read(CLEAN, name="records.parquet")
    with pytest.raises(ValueError, match="xlsx"):
        read(CLEAN, name="records.xlsx")


def categories(path, **options):
    frame = load(path, RequiredColumns(["g"], [], ["x"], ["c", "size"]), "utf-8", **options)
    return {name: [None if pd.isna(x) else x for x in frame[name]] for name in frame}


def test_words_for_missing_values_are_no_categories(tmp_path):
    (path := tmp_path / "r.csv").write_text(
        "g,c,size,x\nNA,None,2,1\nNA,N/A,NA,-9\n?,Na,2.5,NA\n?,?,#N/A,4\n"
    )
    assert categories(path) == {
        "g": ["NA", "NA", "?", "?"],
        "c": ["None", None, "Na", "?"],
        "size": [2, None, 2.5, None],
        "x": [1, -9, None, 4],
    }
    assert categories(path, missing=["?", -9]) == {
        "g": ["NA", "NA", "?", "?"],
        "c": ["None", "N/A", "Na", None],
        "size": ["2", "NA", "2.5", "#N/A"],
        "x": [1, None, None, 4],
    }
    with pytest.raises(ValueError, match="missing= apply only to CSV"):
        categories(pd.read_csv(path), missing="?")


def test_records_that_write_wrote_stay_as_they_are(tmp_path):
    records = {"g": ["=a", "NA"], "c": ["NA", "-"], "size": ["1", "2"], "x": [1, 2]}
    sda.write(pd.DataFrame(records), tmp_path / "r.csv")
    assert categories(tmp_path / "r.csv") == records


def test_numbered_files_come_in_their_natural_order(tmp_path):
    names = ["y2/p1.csv", "y2/p02.csv", "y2/p2.csv", "y2/p10.csv", "y10/1.csv", "y10/p.csv"]
    for i, name in enumerate(names):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(f"g,c,size,x\na,b,1,{i}\n")
    assert categories(tmp_path / "*" / "*.csv")["x"] == list(range(6))


def test_a_number_as_a_key_is_a_name_and_not_a_position(tmp_path):
    (path := tmp_path / "records.csv").write_text("x,1\n2,a\n4,a\n")
    assert sda.aggregate(path, 1, intervals="x").index.tolist() == ["a"]
