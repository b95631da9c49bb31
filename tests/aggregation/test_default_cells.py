"""Histograms that keep their records' mean, and cells that remember their records."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal

import sda_jax as sda
from tests import definitions as d
from tests.samples import awkward, column

LEVELS = np.union1d(sda.DEFAULT_LEVELS, [1e-9, 1 - 1e-9])


def summarised(groups, values, **options):
    records = pd.DataFrame({"g": groups, "x": values})
    return sda.aggregate(records, "g", histograms="x", **options)["x"]


@pytest.mark.parametrize("offset", [0, 1.7e9])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    ("options", "levels"),
    [({}, LEVELS), ({"bins": 3, "keep_mean": True}, [0, 1e-9, 1 / 3, 2 / 3, 1 - 1e-9, 1])],
)
def test_cells_are_their_definition(options, levels, weighted, offset):
    rng, groups = np.random.default_rng(0), np.repeat(np.arange(5), [1, 2, 7, 40, 3000])
    x = rng.lognormal(0, 1.5, len(groups)) + offset
    weights = rng.gamma(1, size=len(x)) if weighted else np.ones(len(x))
    found = summarised(groups, x, weights=weights if weighted else None, **options)
    for g, cell in enumerate(d.cells_of(found)):
        expected = d.mean_keeping(x[groups == g], levels, weights[groups == g])
        assert_allclose(cell, expected, rtol=1e-13, atol=1e-11)
    assert_array_equal(found.sda.quantile([0, 1]), pd.Series(x).groupby(groups).agg(["min", "max"]))


@given(
    st.lists(st.tuples(st.integers(0, 2), st.integers(-9, 60), st.integers(1, 4)), min_size=1),
    st.integers(0, 50),
)
def test_weights_repeat_records_and_the_mean_stays(rows, n_spread):
    frame = pd.DataFrame([*rows, *((0, x + 0.5, 1) for x in range(n_spread))], columns=list("gxw"))
    repeated = frame.loc[frame.index.repeat(frame["w"])]
    plain = summarised(repeated["g"].to_numpy(), repeated["x"].to_numpy())
    weighted = summarised(frame["g"], frame["x"], weights=frame["w"] / 10)
    assert_allclose(plain.sda.mean(), repeated.groupby("g")["x"].mean(), atol=1e-12)
    assert max(map(d.mallows, d.cells_of(plain), d.cells_of(weighted), strict=True)) < 1e-5
    assert_allclose(weighted.sda.mass() * 10, plain.sda.count())


@pytest.mark.parametrize(("n_values", "exact"), [(22, True), (23, False)])
def test_few_values_are_kept_exactly(n_values, exact):
    x = np.r_[np.zeros(40), np.arange(n_values) ** 2]
    found = summarised(np.arange(len(x)) >= 40, x)
    assert np.isclose(found.sda.std().iloc[1], x[40:].std(), rtol=1e-12) == exact
    asked = summarised(np.arange(len(x)) >= 40, x, bins="exact").iloc[1]
    assert_array_equal([asked.lower, asked.upper], [x[40:], x[40:]])
    assert str(summarised(0, [0, 0, 100, 0, 0]).item()) == "{[0, 0], 0.8; [100, 100], 0.2} (n=5)"


@pytest.mark.parametrize("weighted", [False, True])
def test_heavy_ties_at_the_ends_keep_their_shares(weighted):
    rng, groups = np.random.default_rng(0), np.arange(4000) % 4
    x = np.clip(rng.normal(groups - 1, 1 + (groups == 1)), 0, 3) * (groups > 0)
    w = rng.random(4000) if weighted else np.ones(4000)
    found = summarised(groups, x, weights=w if weighted else None)
    for value, share in ((0, found.sda.cdf(0)), (3, 1 - found.sda.cdf(np.nextafter(3, 0)))):
        assert_allclose(
            share, np.bincount(groups, w * (x == value)) / np.bincount(groups, w), 0, 1e-11
        )
    assert_allclose(found.sda.mean(), np.bincount(groups, w * x) / np.bincount(groups, w), 1e-11)


def test_parts_of_files_agree_on_the_shape_of_each_column(tmp_path):
    """Only one group has many values of `counts`, and only one the tie of `rain`."""
    rng, groups = np.random.default_rng(0), np.arange(6000) % 12
    records = pd.DataFrame({"g": groups, "w": rng.integers(1, 3, 6000), "none": np.nan})
    records["counts"] = rng.poisson(np.where(groups == 3, 200, 2))
    records["rain"] = rng.gamma(1, size=6000) * ((groups != 5) | (rng.random(6000) < 0.27))
    records["rare"] = rng.gamma(1, size=6000) * ((groups != 5) | (rng.random(6000) < 0.57))
    records.to_parquet(path := tmp_path / "records.parquet")
    options = {"histograms": ["counts", "rain", "rare", "none"], "weights": "w"}
    whole, parts = (sda.aggregate(path, "g", memory_limit=x, **options) for x in (None, 2e5))
    assert_frame_equal(sda.to_long(whole), sda.to_long(parts), rtol=1e-12)
    assert {len(cell.weight) for cell in whole["rare"]} == {24}


def test_rebin_can_keep_the_mean_and_the_extremes():
    cells = pd.Series(sda.histograms(column([*awkward(20, 0), None]), counts=np.arange(21) + 1))
    found = cells.sda.rebin(4, keep_mean=True)
    assert_allclose(found.sda.mean(), cells.sda.mean(), atol=1e-12)
    assert_allclose(found.sda.quantile([0, 1]), cells.sda.quantile([0, 1]), atol=1e-9)
    assert_allclose(found.iloc[0].weight, [1e-9, 0.25 - 1e-9, 0.25, 0.25, 0.25 - 1e-9, 1e-9])
    assert_array_equal(found.sda.count(), [*range(1, 21), np.nan])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bins": [0, 9], "keep_mean": True}, "'x' has fixed edges"),
        ({"bins": "all"}, "'exact'"),
        ({"keep_mean": {"y": True}}, "keep_mean names"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ValueError, match=message):
        summarised(0, [1, 2], **options)


@pytest.fixture(scope="module")
def records():
    rng, n = np.random.default_rng(0), 900
    x = np.where(rng.random(n) < 0.2, np.nan, rng.lognormal(size=n))
    grade = pd.Categorical.from_codes(rng.integers(-1, 3, n), ["low", "mid", "high"], ordered=True)
    return pd.DataFrame(
        {"g": rng.geometric(0.5, n), "x": x, "grade": grade, "w": rng.integers(4, size=n) / 8}
    )


@pytest.mark.parametrize("bins", [None, 3, "exact", [0, 1, 99]])
def test_counts_are_of_the_records_that_have_a_value(records, bins):
    table = sda.aggregate(records, "g", histograms="x", modal="grade", weights="w", bins=bins)
    for name in ("x", "grade"):
        used = records[records[name].notna() & (records["w"] > 0)].groupby("g")["w"]
        assert_array_equal(table[name].sda.count(), used.size().reindex(table.index))
        assert_array_equal(table[name].sda.mass(), used.sum().reindex(table.index))


def stored(name, layout=None):
    def again(column, folder):
        sda.write(column.to_frame(), folder / name, layout=layout)
        return sda.read(folder / name)[column.name]

    return again


KEEPING = {
    "selection": lambda x, _: x.iloc[::-1].reindex(x.index),
    "concat": lambda x, _: pd.concat([x[:2], x[2:]]),
    "cells": lambda x, _: x.astype(object).astype(x.dtype),
    "assignment": lambda x, _: x.iloc[::-1].mask(np.ones(len(x), bool), x.array),
    "notation": lambda x, _: pd.Series(sda.parse(x.astype("str"))),
    "scaler": lambda x, _: sda.StandardScaler().fit_transform(x).iloc[:, 0],
    "csv": stored("t.csv"),
    "parquet": stored("t.parquet"),
}
FOR_HISTOGRAMS = {
    "rebin": lambda x, _: x.sda.rebin(3),
    "modal": lambda x, _: x.sda.rebin([0, 1, 99]).sda.to_modal().sda.to_histograms(),
    "long": lambda x, _: sda.from_long(sda.to_long(x))["x"],
    "long csv": stored("t.csv", "long"),
}


@pytest.mark.parametrize(
    ("name", "way"),
    [*(("grade", x) for x in KEEPING), *(("x", x) for x in KEEPING | FOR_HISTOGRAMS)],
)
def test_counts_and_masses_survive(records, name, way, tmp_path):
    cells = sda.aggregate(records, "g", histograms="x", modal="grade", weights="w")[name]
    cells.iloc[1] = None
    found = (KEEPING | FOR_HISTOGRAMS)[way](cells, tmp_path)
    assert cells.sda.count().iloc[0] > 2 * cells.sda.mass().iloc[0] > 0
    assert_array_equal(found.sda.count(), cells.sda.count())
    assert_array_equal(found.sda.mass(), cells.sda.mass())


def test_given_counts():
    shares = pd.DataFrame([[1, 3], [0, 0], [1, 1]], list("abc"), ["u", "v"])
    counts = pd.Series([7, 0, 40], list("cba"))
    for cells in (
        sda.modal(shares, counts=counts),
        sda.histograms([0, 1, 2], shares, counts=counts),
    ):
        assert_array_equal(pd.Series(cells).sda.mass(), [40, np.nan, 7])
        assert (cells[0].count, cells[2].mass) == (40, 7)
    assert pd.Series(sda.intervals([0], [1])).sda.count().isna().all()
    with pytest.raises(ValueError, match="Unit 'c'.*above 0"):
        sda.modal(shares, counts=[1, 1, -1])
    with pytest.raises(ValueError, match="one value for each of the 3"):
        sda.modal(shares, counts=[1, 1])
    long = sda.to_long(pd.DataFrame({"x": cells}))
    with pytest.raises(ValueError, match="Unit 0, variable 'x': its rows differ in cell_count"):
        sda.from_long(long.assign(cell_count=long.index + 1))


def test_pooled_cells_are_the_records(records):
    table = sda.aggregate(records, "g", histograms="x", modal="grade", weights="w")
    whole = sda.aggregate(records.assign(g=0), "g", histograms="x", modal="grade", weights="w")
    halves = sda.pool(table, by=table.index % 2)
    for pooled in (sda.pool(table), sda.pool(halves)):
        assert_allclose(pooled["x"].sda.mean(), whole["x"].sda.mean())
        assert_allclose(pooled["grade"].sda.weights(), whole["grade"].sda.weights())
        for name in table:
            assert (pooled[name].item().count, pooled[name].item().mass) == (
                whole[name].item().count,
                whole[name].item().mass,
            )
    alike = sda.pool(table["x"], weights=np.ones(len(table)))
    assert pd.Series([alike]).sda.mean().item() == pytest.approx(table["x"].sda.mean().mean())
    assert (alike.count, alike.mass) == (whole["x"].item().count, table["x"].count())
    assert np.isnan(sda.barycenter(table["x"]).count)


def test_pool_refuses_masses_that_only_some_cells_have(records):
    table = sda.aggregate(records, "g", histograms="x", intervals="w")
    with pytest.raises(ValueError, match="variable 'w'.*weights="):
        sda.pool(table)
    table.loc[2, "x"] = "[0, 1]"
    with pytest.raises(ValueError, match="Unit 2, variable 'x'.*weights="):
        sda.pool(table["x"])


@pytest.mark.parametrize("function", [sda.pool, sda.barycenter])
def test_centres_work_in_groupby(records, function):
    table = sda.aggregate(records[records["g"] < 6], "g", histograms="x", modal="grade")
    plain = pd.DataFrame(
        {"box": sda.intervals(range(4), range(4, 8)), "one": records["grade"].dropna()[:4].array}
    )
    for frame in (table, plain):
        keys = np.arange(len(frame)) % 2
        found, expected = frame.groupby(keys).agg(function), function(frame, by=keys)
        assert_allclose(
            sda.pairwise_distances(found, expected), sda.pairwise_distances(expected), 1e-9, 1e-7
        )
        assert_array_equal(found.iloc[:, 0].sda.count(), expected.iloc[:, 0].sda.count())


@pytest.mark.parametrize("dtype", ["m8[s]", "m8[ms]", "m8[ns]", "duration[us][pyarrow]", object])
def test_durations_are_seconds(dtype, tmp_path):
    x = pd.Series(pd.to_timedelta([60, 180, None], unit="s")).astype(dtype)
    records = pd.DataFrame({"g": 0, "a": x, "b": x, "c": x, "d": x})
    edges = {"d": pd.to_timedelta([0, 2, 4], unit="min")}
    row = sda.aggregate(records, "g", intervals="a", sets="b", histograms=["c", "d"], bins=edges)
    assert sda.mean(row).tolist() == [120] * 4
    assert row["d"].sda.cdf(pd.Timedelta(minutes=1)).item() == 0.25
    assert sda.intervals(x, x)[1] == pd.Interval(180, 180, "both")
    assert sda.mean(x).item() == 120
    sda.write(records[["a"]], tmp_path / "t.csv")
    assert_array_equal(sda.read(tmp_path / "t.csv")["a"], [60, 180, np.nan])


def test_intervals_and_edges_of_durations_are_seconds():
    edges = pd.to_timedelta([0, 2], unit="min")
    assert pd.Series(pd.arrays.IntervalArray.from_breaks(edges)).sda.mean().item() == 60
    assert (
        sda.histograms(edges, [[1]])[0]
        == sda.histograms([edges], [[1]])[0]
        == sda.Histogram([0], [120], [1])
    )


def test_running_totals_may_dip_only_by_rounding():
    cell = sda.histograms([0, 1, 2, 4], [[-1e-17, 0.1 + 0.2, 0.3, 0.6]], cumulative=True)[0]
    assert_allclose(cell.weight, [0.5, 0, 0.5])
    for totals in ([0.3, 0.2999, 0.6], [1e9, 1e9 - 1, 2e9]):
        with pytest.raises(ValueError, match="has the weight -"):
            sda.histograms([0, 1, 2, 4], [totals], cumulative=True)


def test_printed_tables_show_the_middle_of_each_cell():
    x = np.r_[np.arange(1001.0), 1.7e9 + np.arange(1001)]
    names = [f"carrier {i}" for i in range(9)]
    table = (
        summarised(x > 1e9, x)
        .to_frame()
        .assign(shares=sda.modal([range(1, 10), [1] + [0] * 8], names))
    )
    assert [
        line.split(None, 1)[1].split("  ")[0] for line in table[["x"]].to_string().splitlines()[2:]
    ] == [
        "median 500, sd 289, n=1,001",
        "median 1700000500, sd 289, n=1,001",
    ]
    assert "{carrier 8 (0.2), carrier 7 (0.178), … 7 more}" in repr(table["shares"])
    assert "{[0, 10[, 0.25; [10, 30[, 0.65; [30, 60], 0.1}" in repr(sda.datasets.load_airports())


def test_pool_keeps_the_extremes_of_a_light_unit():
    x = np.r_[np.arange(50.0), np.linspace(-1, 99, 50)]
    pooled = pd.Series([sda.pool(summarised(np.arange(100) // 50, x), weights=[1, 1e-14])])
    assert (pooled.item().lower[0], pooled.item().upper[-1], pooled.item().weight[-1]) == (
        -1,
        99,
        pytest.approx(1e-16, rel=1e-5, abs=0),
    )
