"""Joint cells from records and from cross tables, and what `.sda` says of them."""

import pickle
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal, assert_series_equal

import sda_jax as sda
from tests.io.stored import with_joint_cells
from tests.joint.cases import clouds, covariances, joint_of, share, table

XY = {"xy": ["x", "y"]}
DRAWS = {
    "skewed": lambda rng, n: rng.gamma(0.5, size=(n, 2)),
    "zeros": lambda rng, n: rng.gamma(0.5, size=(n, 2)) * (rng.random((n, 2)) < 0.4),
    "heaped": lambda rng, n: np.where(rng.random((n, 2)) < 0.3, 0.5, rng.normal(size=(n, 2))),
    "counts": lambda rng, n: rng.poisson(6, (n, 2)) * 1.0,
    "heavy": lambda rng, n: rng.standard_cauchy((n, 2)),
    "collinear": lambda rng, n: rng.normal(size=(n, 1)) * [1, -2],
    "constant": lambda rng, n: rng.normal(size=(n, 2)) * [1, 0] + 0.1,
    "far": lambda rng, n: rng.normal(size=(n, 2)) * [1, 1e-6] + [1e9, 0],
}


@pytest.fixture
def records():
    """Tiny and large groups, with weights of 0, missing values and a group that has no pair."""
    rng = np.random.default_rng(1)
    keys = rng.permutation(np.repeat(list("abcdef"), [1, 2, 3, 40, 900, 3000]))
    frame = pd.DataFrame(rng.gamma(2, size=(len(keys), 2)).round(1), columns=["x", "y"])
    frame = frame.assign(key=keys, w=rng.integers(4, size=len(keys)) + (keys < "d"))
    frame.loc[(frame["key"] == "c") | ((frame.index % 9 == 0) & (keys > "c")), "y"] = np.nan
    return frame


@pytest.mark.parametrize("weights", [None, "w"])
def test_moments_and_counts_are_those_of_the_complete_records(records, weights):
    cells = sda.aggregate(records, "key", joint=XY, weights=weights)["xy"]
    kept = records.dropna().query("w > 0" if weights else "w >= 0")
    repeated = kept.loc[kept.index.repeat(kept["w"])] if weights else kept
    groups = repeated.groupby("key")[["x", "y"]]
    assert cells.isna().tolist() == [False, False, True, False, False, False]
    assert cells.sda.mean().loc["c"].isna().all()
    found = cells.dropna().sda
    assert_frame_equal(found.mean(), groups.mean(), rtol=1e-12)
    assert_frame_equal(found.std(), groups.std(ddof=0), rtol=1e-12)
    assert_frame_equal(found.cov().iloc[2:], groups.cov(ddof=0).iloc[2:], rtol=1e-12)
    assert_allclose(found.corr("y", "x"), groups.corr().to_numpy()[::2, 1])
    assert_array_equal(found.count(), kept.groupby("key").size())
    assert_array_equal(found.mass(), groups.size())
    marginal = cells.sda.marginal("y").dropna().sda
    assert_allclose(marginal.mean(), groups.mean()["y"])
    assert_allclose(marginal.std(), groups.std(ddof=0)["y"])
    assert_array_equal(marginal.count(), found.count())


@pytest.mark.parametrize("name", DRAWS)
def test_probabilities_are_within_two_points_and_within_the_range(name):
    rng = np.random.default_rng(2)
    cloud = DRAWS[name](rng, 800)
    cell = joint_of([cloud]).sda
    distinct = [np.unique(values) for values in cloud.T]
    for _ in range(60):
        places = [
            np.searchsorted(x, rng.choice(v, 2)) for x, v in zip(distinct, cloud.T, strict=True)
        ]
        gaps = [np.r_[x[0] - 1, (x[1:] + x[:-1]) / 2, x[-1] + 1] for x in distinct]
        limits = [
            np.sort(x[i + rng.integers(2, size=2)]) for x, i in zip(gaps, places, strict=True)
        ]
        found = cell.probability(dict(zip("xy", limits, strict=True))).item()
        assert found == pytest.approx(share(cloud, *np.transpose(limits)), abs=0.02)
    for component, values in zip("xy", cloud.T, strict=True):
        below = np.nextafter(values.min() - 1e-300, -np.inf)
        assert cell.probability({component: (None, below)}).item() == 0
        assert cell.probability({component: (values.max(), None)}).item() == 0
        marginal = cell.marginal(component).iloc[0]
        assert values.min() <= marginal.lower[0] <= marginal.upper[-1] <= values.max()
        assert cell.marginal(component).sda.std().item() == pytest.approx(values.std(), 1e-6)


def test_a_heavy_tie_belongs_to_the_upper_limit():
    cloud = DRAWS["heaped"](np.random.default_rng(3), 800)
    cell, tied = joint_of([cloud]).sda, np.mean(cloud[:, 1] == 0.5)
    assert cell.probability({"y": (0.5 - 1e-9, 0.5)}).item() == pytest.approx(tied)
    assert cell.probability({"y": (0.5, 0.5 + 1e-9)}).item() == pytest.approx(0, abs=1e-6)


@given(st.lists(st.tuples(st.integers(-3, 3), st.integers(-3, 3)), min_size=1, max_size=8))
def test_a_small_group_is_its_records(pairs):
    cloud = np.array(pairs, float)
    found = joint_of([cloud]).sda.probability({"x": (-1, 2), "y": (None, 0)})
    assert found.item() == pytest.approx(share(cloud, [-1, -np.inf], [2, 0]))


def test_six_components_keep_their_moments_in_any_order_of_the_records():
    rng = np.random.default_rng(4)
    cloud = rng.gamma(2, size=(2000, 6)) @ rng.normal(size=(6, 6))
    cells = joint_of([cloud, rng.permutation(cloud)])
    assert_allclose(covariances(cells), [np.cov(cloud.T, ddof=0)] * 2)
    assert_allclose(*(cell.pieces.mean for cell in cells))
    assert len(cells[0].pieces.weight) < 400


def test_files_give_the_same_cells_also_in_parts(records, tmp_path):
    records.to_parquet(tmp_path / "a.parquet")
    records.to_csv(tmp_path / "a.csv", index=False)
    options = {"by": "key", "joint": XY, "intervals": "x", "weights": "w"}
    expected = sda.aggregate(records, **options)
    assert_frame_equal(sda.aggregate(tmp_path / "a.csv", **options), expected)
    in_parts = sda.aggregate(tmp_path / "a.parquet", **options, memory_limit=2e5)
    assert_frame_equal(in_parts, expected)


def test_a_cross_table_is_uniform_in_its_boxes():
    cells = with_joint_cells()["joint"].sda
    assert_allclose(
        cells.probability({"age": (30, None), "São.pay": (None, 2)}), [15 / 32, np.nan, 0.25]
    )
    assert cells.marginal("age")[0] == sda.Histogram([20, 40], [40, 60], [1, 1])
    assert_allclose(cells.var().iloc[2], [400 / 12, 4 / 12])


@pytest.mark.parametrize("name", ["t.parquet", "t.csv"])
def test_cells_survive_a_file(records, tmp_path, name):
    written = sda.aggregate(records, "key", joint=XY, histograms="x", weights="w")
    sda.write(written, tmp_path / name)
    found = sda.read(tmp_path / name)
    assert_frame_equal(found, written)
    assert_series_equal(found["xy"].sda.mass(), written["xy"].sda.mass())


def test_a_stored_file_opens_also_without_its_metadata(tmp_path):
    stored, bare = Path(__file__).parent.parent / "io" / "joint.parquet", tmp_path / "t.parquet"
    duckdb.connect().read_parquet(str(stored)).write_parquet(str(bare))
    for path in (stored, bare):
        assert_frame_equal(found := sda.read(path), with_joint_cells())
        assert_array_equal(found["joint"].sda.count(), [8, np.nan, np.nan])


def test_columns_behave_in_pandas():
    cells, other = with_joint_cells(), table()
    assert "mean (40, 1.44), corr 0.56, n=8" in repr(cells)
    assert_frame_equal(pickle.loads(pickle.dumps(cells)), cells)
    assert sda.Joint(str(cell := cells.iloc[0, 0])) == cell
    assert (
        pd.concat([cells["joint"], pd.Series([None], dtype="joint")]).dtype == cells.dtypes.item()
    )
    assert pd.concat([cells["joint"], other["xy"]]).dtype == object
    assert cells.describe().loc["count"].item() == 2
    pooled = other.groupby(np.arange(12) % 2)["xy"].agg(sda.pool)
    assert_allclose(pooled.sda.mean().iloc[0], np.vstack(clouds()[::2]).mean(0))
    with pytest.raises(ValueError, match=r"components \['x', 'y'\], and its column has"):
        cells.iloc[0, 0] = other.iloc[0, 0]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda r: sda.aggregate(r, "key", joint=["x", "y"]), "joint must map"),
        (lambda r: sda.aggregate(r, "key", joint={"a": "x"}), "'a' needs from 2 to 8"),
        (lambda r: sda.aggregate(r, "key", joint={"a": ["x", "x"]}), "a component twice"),
        (lambda r: sda.aggregate(r, "key", joint={"a": ["x", "key"]}), "'key' holds str"),
        (lambda r: sda.aggregate(r.assign(x=np.inf), "key", joint=XY), "variable 'x'.*infinite"),
        (lambda r: sda.joint_histograms({"a": [0, 1], "b": [0, 1]}, [[1]]), r"write \[table\]"),
        (lambda r: sda.joint_histograms({"a": [0, 1], "b": [0, 1]}, [[[-1]]]), "Unit 0: a weight"),
        (lambda r: sda.joint_histograms({"a": [1, 0], "b": [0, 1]}, [[[1]]]), "'a' must increase"),
        (lambda r: table()["xy"].sda.marginal("z"), "'xy' has no component 'z'"),
        (lambda r: table()["xy"].sda.probability({"x": (1, 0)}), "limits of 'x'"),
        (lambda r: table()["xy"].sda.probability({"x": 1}), "limits of 'x'"),
        (lambda r: table()["xy"].sda.quantile(0.5), r"'xy' holds joint.*\.sda\.marginal"),
        (lambda r: r["x"].sda.corr("x", "y"), "'x' holds numbers, and this method needs joint"),
        (lambda r: sda.parse(['{"components": ["a", "b"]}']), "Unit 0: cannot read"),
        (lambda r: sda.Joint(str(with_joint_cells().iloc[2, 0]).replace("30.0", "70")), "its box"),
    ],
)
def test_bad_input_is_refused(records, call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call(records)


@pytest.mark.parametrize("layout", ["bounds", "long", "rsda"])
def test_layouts_refuse_it_by_name(layout, tmp_path):
    with pytest.raises(TypeError, match=f"Variable 'joint' .* values, which layout='{layout}'"):
        sda.write(with_joint_cells(), tmp_path / "table.csv", layout=layout)


def test_plots_show_where_the_mass_is():
    ax = sda.plot.joint(with_joint_cells()["joint"].set_axis(["$a$", "b", "c"]), y="age")
    first, missing, _ = (panel.images[0].get_array() for panel in ax.child_axes)
    assert_allclose(first[[0, 0, -1], [0, -1, -1]], np.sqrt([1, 1 / 6, 2 / 3]))
    assert first.mask[-1, 0]
    assert missing.mask.all()
    assert ax.child_axes[0].get_ylabel() == "age"
    ax.figure.canvas.draw()
    assert len(sda.plot.table(with_joint_cells().assign(size=1.0)).images) == 3
