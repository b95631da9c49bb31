"""From records in memory to tables."""

from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal, assert_index_equal

import sda_jax as sda


@pytest.fixture
def records():
    rng, n = np.random.default_rng(0), 600
    return pd.DataFrame(
        {
            "shop": rng.choice(["b", "a", "c"], n),
            "size": rng.integers(3, size=n),
            "time": pd.Timestamp("2020-01-29") + pd.to_timedelta(rng.integers(200, size=n), "h"),
            "x": np.where(rng.random(n) < 0.1, np.nan, rng.gamma(2, size=n)),
            "y": rng.normal(size=n).astype(np.float32),
            "w": rng.integers(4, size=n),
        }
    )


def edges(cell):
    return np.r_[cell.lower, cell.upper[-1]]


@pytest.mark.parametrize(
    ("options", "levels"),
    [
        ({"levels": sda.DEFAULT_LEVELS}, sda.DEFAULT_LEVELS),
        ({"keep_mean": False}, sda.DEFAULT_LEVELS),
        ({"bins": 3}, [0, 1 / 3, 2 / 3, 1]),
        ({"levels": [0.1, 0.5]}, [0, 0.1, 0.5, 1]),
    ],
)
@pytest.mark.parametrize("weights", [None, "w"])
def test_quantiles_are_numpys(records, options, levels, weights):
    before = records.copy()
    table = sda.aggregate(
        records, ["shop", "size"], histograms=["x", "y"], weights=weights, **options
    )
    assert_frame_equal(records, before)
    for key, group in records.groupby(["shop", "size"]):
        for name in "xy":
            kept = group.dropna(subset=name)
            how = {"weights": kept["w"], "method": "inverted_cdf"} if weights else {}
            cell = table.loc[key, name]
            assert_allclose(
                edges(cell), np.quantile(kept[name].astype(float), levels, **how), 1e-12
            )
            assert_allclose(cell.weight, np.diff(levels))


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(-3, 3), st.integers(1, 3)), min_size=1))
def test_weights_are_relative_and_repeat_records(rows):
    frame = pd.DataFrame(rows, columns=["g", "x", "w"])
    weighted = sda.aggregate(frame, "g", histograms="x", bins=10, weights=frame["w"] / 10)
    repeated = frame.loc[frame.index.repeat(frame["w"])].assign(w=1)
    assert_frame_equal(weighted, sda.aggregate(repeated, "g", histograms="x", bins=10, weights="w"))


@pytest.mark.parametrize("weights", [None, "w"])
def test_fixed_edges_are_numpys(records, weights):
    records.loc[:2, "x"] = cuts = [0, 1, 20]
    table = sda.aggregate(records, "shop", histograms=["x", "y"], bins={"x": cuts}, weights=weights)
    for shop, group in records.dropna().groupby("shop"):
        counts = np.histogram(group["x"], cuts, weights=group.get(weights))[0]
        assert_allclose(table.loc[shop, "x"].weight, counts / counts.sum())
    assert len(table.loc["a", "y"].weight) == 24


def test_intervals(records):
    groups = records[records["w"] > 0].groupby("shop")["x"]
    whole = sda.aggregate(records, "shop", intervals="x", weights="w")["x"].array
    assert_array_equal([whole.left, whole.right], [groups.min(), groups.max()])
    for levels in [(0.05, 0.9), {"x": (0.05, 0.9)}]:
        inner = sda.aggregate(records, "shop", intervals="x", levels=levels)["x"].array
        assert_allclose(inner.right, records.groupby("shop")["x"].quantile(0.9))


@pytest.mark.parametrize(
    "by",
    [
        lambda frame: ["size", "shop"],
        lambda frame: pd.cut(frame["y"], [-9, 0, 1, 9, 10]),
        lambda frame: pd.cut(frame["y"], [-1, 0, 1], labels=["low", "high"]),
        lambda frame: ["shop", pd.cut(frame["x"], 3)],
        lambda frame: frame["y"].to_numpy() > 0,
        lambda frame: list(frame["shop"]),
        lambda frame: frame["size"] ** 3 - 5,
        lambda frame: pd.Grouper(key="time", freq="D"),
        lambda frame: [pd.Grouper(key="time", freq="ME"), "shop"],
        lambda frame: pd.Grouper(key="time", freq="7h", closed="right", label="right"),
    ],
)
def test_keys_are_pandas(records, by):
    table, counts = sda.aggregate(records, by(records), intervals="y", return_counts=True)
    expected = records.groupby(by(records), dropna=False)["y"].agg(["size", "max"])
    assert list(map(str, table.index)) == list(map(str, expected.index))
    assert table.index.names == expected.index.names
    assert_array_equal([counts, table["y"].array.right], expected.T)


def test_keys_in_the_index(records):
    days = sda.aggregate(records, pd.Grouper(key="time", freq="D"), intervals="x")
    assert_frame_equal(
        sda.aggregate(records.set_index("time"), pd.Grouper(freq="D"), intervals="x"), days
    )
    assert list(sda.aggregate(records.set_index("shop"), "shop", intervals="x").index) == list(
        "abc"
    )


@pytest.mark.parametrize("options", [{"bins": 2}, {"bins": [0, 9]}, {"weights": [1, 1, 1, 1]}])
def test_missing_keys_and_values(options):
    frame = pd.DataFrame({"g": ["b", None, "a", None], "x": [1, 2, None, 3]})
    table, counts = sda.aggregate(
        frame.assign(y=frame["x"]),
        "g",
        histograms="x",
        intervals="y",
        return_counts=True,
        **options,
    )
    assert_index_equal(table.index, pd.Index(["a", "b", None], name="g"))
    assert table.isna().to_numpy().tolist() == [[True] * 2, [False] * 2, [False] * 2]
    assert counts.tolist() == [1, 1, 2]


def test_missing_dates_form_a_group():
    frame = pd.DataFrame({"t": pd.to_datetime([None, "2020-01-01", "2020-03-01"]), "x": [1, 2, 3]})
    table = sda.aggregate(frame, pd.Grouper(key="t", freq="MS"), intervals="x")
    assert list(table["x"].array.left) == [2, 3, 1]
    assert pd.isna(table.index[-1])
    assert len(sda.aggregate(frame.iloc[:1], pd.Grouper(key="t", freq="D"), intervals="x")) == 1


@pytest.mark.parametrize("convert", [pa.table, pl.from_pandas])
def test_arrow_and_polars(records, convert):
    records["shop"] = records["shop"].astype("category")
    options = {
        "by": ["shop", pd.Grouper(key="time", freq="W")],
        "histograms": "x",
        "intervals": "y",
    }
    found, expected = (sda.aggregate(data, **options) for data in (convert(records), records))
    assert_frame_equal(found.reset_index(drop=True), expected.reset_index(drop=True))
    assert list(found.index) == list(expected.index)


def test_ordered_categories_keep_their_order_in_arrow(records):
    records["cut"] = pd.cut(records["x"], [0, 2, 10, 30])
    found, expected = (sda.aggregate(x, "cut", intervals="y") for x in (pa.table(records), records))
    assert_frame_equal(found, expected)
    sizes = pl.DataFrame({"size": pl.Series(["L", "S"], dtype=pl.Enum(["S", "L"])), "x": [1, 2]})
    assert list(sda.aggregate(sizes, "size", intervals="x").index) == ["S", "L"]


def test_arrow_nan_decimals_and_long_identifiers():
    data = pa.table(
        {
            "id": [2**60, 2**60 + 1, 2**60 + 1, None],
            "x": pa.array([1.0, 2.0, np.nan, 4.0], from_pandas=False),
            "price": [Decimal("1.1"), Decimal("1.2"), Decimal("1.3"), None],
        }
    )
    table = sda.aggregate(data, "id", intervals="x", histograms="price", bins=2)
    assert list(table.index[:2]) == [2**60, 2**60 + 1]
    assert list(table["x"].array.right) == [1, 2, 4]
    assert table["price"].iloc[1].upper[0] == pytest.approx(1.25)


@pytest.mark.parametrize("name", ['x"); DROP TABLE records; --', "a.b", "unit", "v0", 0, ("a", 1)])
def test_names_are_never_code(name):
    frame = pd.DataFrame({"select": [0, 0], name: [1, 3], "V0": [5, 7]})
    table = sda.aggregate(frame, "select", intervals=[name], histograms=["V0"], bins=1)
    assert (table[name][0].right, table["V0"][0].upper[0]) == (3, 7)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({}, {"bins": [0, 1]}, "Unit '.', variable 'x'.*outside the edges 0 to 1.*Widen"),
        ({}, {"bins": [1, 0]}, "must increase"),
        ({}, {"bins": 0}, "positive count"),
        ({}, {"bins": 10**12}, "GB of memory"),
        ({}, {"bins": {"z": 3}}, r"bins names \['z'\]"),
        ({}, {"bins": 2, "levels": [0.5]}, "both bins and levels"),
        ({}, {"levels": [0, 50, 100]}, r"within \[0, 1\]"),
        ({}, {"histograms": None}, "Name the columns"),
        ({}, {"histograms": "z"}, "no column 'z'"),
        ({}, {"histograms": "time"}, "not numbers"),
        ({}, {"intervals": "x"}, "named twice"),
        ({}, {"by": None}, "no column None"),
        ({}, {"by": "z"}, "no column 'z'"),
        ({}, {"by": pd.Grouper(key="shop", freq="D")}, "need dates"),
        ({"x": np.inf}, {}, "variable 'x': a record is infinite"),
        ({"w": -1}, {"weights": "w"}, "missing or negative"),
        ({"w": np.nan}, {"weights": "w"}, "missing or negative"),
    ],
)
def test_bad_input(records, change, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        sda.aggregate(records.assign(**change), **{"by": "shop", "histograms": "x"} | options)


def test_no_records(records):
    with pytest.raises(ValueError, match="no records"):
        sda.aggregate(records.iloc[:0], "shop", intervals="x")


@pytest.mark.parametrize(
    "by", ["number", ["name", "day"], ["kind", "number"], ["m", pd.Grouper(key="day", freq="2D")]]
)
def test_records_beyond_the_memory_limit_give_the_same_table(by, tmp_path):
    rng, n = np.random.default_rng(0), 6000
    records = pd.DataFrame(
        {
            "number": pd.array(rng.integers(50, size=n), "Int64"),
            "name": rng.choice(["a", "b", None], n),
            "kind": pd.Categorical(rng.choice(["low", "high"], n), ["low", "high"], ordered=True),
            "day": pd.Timestamp("2013-01-01") + pd.to_timedelta(rng.integers(9, size=n), "D"),
            **dict(zip("xyw", rng.gamma(2, size=(3, n)), strict=True)),
            "m": rng.choice(list("uv"), n),
        }
    )
    records.loc[:20, "number"] = None
    records[:3000].to_parquet(tmp_path / "0.parquet")
    records[3000:].astype({"number": "int32"}).to_parquet(tmp_path / "1.parquet")
    options = {"histograms": "x", "intervals": "y", "modal": "m", "weights": "w"}
    whole, parts = (
        sda.aggregate(tmp_path / "*.parquet", by, **options, return_counts=True, memory_limit=limit)
        for limit in (None, 2e5)
    )
    pd.testing.assert_frame_equal(parts[0], whole[0])
    pd.testing.assert_series_equal(parts[1], whole[1])
    with pytest.raises(ValueError, match="exceed memory_limit"):
        sda.aggregate(tmp_path / "*.parquet", np.arange(n) % 2, **options, memory_limit=2e5)


@pytest.mark.parametrize("n_groups", [1, 3, 900, 2 * 10**5])
def test_many_records_reach_their_groups(n_groups):
    """There are enough for several slices and bands, and for several blocks of groups."""
    rng, n = np.random.default_rng(0), 3 * 10**5
    records = pd.DataFrame({"g": rng.integers(n_groups, size=n), "w": rng.random(n)})
    records["x"] = records["y"] = np.where(rng.random(n) < 0.1, np.nan, rng.normal(size=n))
    groups = records.dropna().eval("wx = w * x").groupby("g")
    table = sda.aggregate(records, "g", histograms="x", intervals="y", bins=2).dropna()
    found = table["x"].array.rows.fields[0].reshape(-1, 2)
    assert_allclose(found, groups["x"].agg(["min", "median"]), atol=1e-15)
    assert_array_equal(table["y"].array.right, groups["y"].max())
    weighted = sda.aggregate(records, "g", histograms="x", weights="w", bins=1, keep_mean=True)
    lower, upper, weight = (rows := weighted["x"].dropna().array.rows).fields
    means = rows.reduce(np.add, weight * (lower + upper) / 2)
    assert_allclose(means, groups["wx"].sum() / groups["w"].sum(), atol=1e-12)


@pytest.mark.parametrize("dtype", ["str", "float64", "Int64"])
def test_keys_that_are_hashed_in_slices_keep_their_order(dtype, monkeypatch):
    monkeypatch.setattr("sda_jax.tables.grouping._LEAST_SLICE", 2)
    monkeypatch.setattr("sda_jax.tables.grouping.n_threads", lambda: 3)
    keys = pd.Series([7, None, 5, 7, None, None, None, None, 2, 5], dtype="Int64").astype(dtype)
    records = pd.DataFrame({"g": keys, "x": range(10)})
    found = sda.aggregate(records, "g", intervals="x")["x"]
    expected = records.groupby("g", dropna=False)["x"].min()
    assert_index_equal(found.index, expected.index)
    assert_array_equal(found.array.left, expected)


def test_large_files_go_in_parts_by_default_unless_the_keys_are_values(tmp_path, monkeypatch):
    records = pd.DataFrame({"g": np.arange(3000) % 7, "x": np.arange(3000.0)})
    records.to_parquet(path := tmp_path / "records.parquet")
    expected = sda.aggregate(records, "g", histograms="x")
    monkeypatch.setattr("sda_jax.aggregation.in_parts.USUAL_LIMIT", 10**5)
    assert_frame_equal(sda.aggregate(path, records["g"], histograms="x"), expected)
    monkeypatch.setattr("sda_jax.aggregation.aggregate.load", None)  # it would read them all
    assert_frame_equal(sda.aggregate(path, "g", histograms="x"), expected)
