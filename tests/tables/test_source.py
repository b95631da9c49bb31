"""Stored tables and core cells give the results of a DataFrame, and cells stay where they are."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import sda_jax as sda
from sda_jax.tables.sources import exchange
from tests.samples import with_categories

N = 30
WEIGHTS = np.r_[np.zeros(9), np.arange(N - 9) % 3 + 1]  # the first batch has none
GROUPS = np.array(list("cab"))[np.arange(N) * 3 // N]


def stored(table, folder):
    sda.write(table, folder / "table.parquet")
    return sda.scan(folder / "table.parquet", 8)


def assert_same_cells(found, expected):
    assert found.index.equals(expected.index)
    assert found.dtypes.equals(expected.dtypes)
    assert found.isna().equals(expected.isna())
    for name in found:
        pair = found[name].dropna(), expected[name].dropna()
        assert sda.mean_squared_error(*pair) < 1e-18, name


def assert_same_inertia(found, expected):
    assert_frame_equal(found.by_group_and_variable, expected.by_group_and_variable, atol=1e-11)


@pytest.fixture(scope="module")
def table():
    found = with_categories(["own", "shared", "interval"], N)[0].assign(w=WEIGHTS, group=GROUPS)
    return found.set_axis(pd.RangeIndex(2 * N, 0, -2, name="unit"))


@pytest.fixture(scope="module")
def with_gaps(table):
    found = table.copy()
    found.loc[found.index[16:24], ["x0", "modal"]] = np.nan  # a whole batch
    found.loc[found["group"] == "a", "x2"] = np.nan  # a whole group
    return found


def test_statistics_of_a_stored_table(with_gaps, tmp_path):
    parts = stored(with_gaps, tmp_path)
    assert_frame_equal(*(sda.describe(x, weights="w") for x in (parts, with_gaps)))
    assert_same_cells(sda.pool(parts), sda.pool(with_gaps))
    for function in (sda.barycenter, sda.pool):
        assert_same_cells(*(function(x, "group", "w") for x in (parts, with_gaps)))
    odd = np.arange(N) % 2
    assert_same_inertia(
        *(sda.inertia(x, [x["group"], odd], weights="w") for x in (parts, with_gaps))
    )


def test_pooling_a_stored_table_adds_counts_and_masses(tmp_path):
    flights = sda.datasets.load_flights().iloc[::400].assign(seats=lambda x: x["distance"] % 7 + 1)
    options = {"histograms": "distance", "bins": [0, 500, 1000, 5000], "weights": "seats"}
    routes = sda.aggregate(flights, ["carrier", "dest"], **options)
    parts = stored(routes, tmp_path)
    found, expected = sda.pool(parts, "carrier"), sda.pool(routes, "carrier")
    assert_same_cells(found, expected)
    assert_allclose(found["distance"].array.rows.records, expected["distance"].array.rows.records)
    with pytest.raises(ValueError, match="variable 'plain'.*how many records"):
        sda.pool(stored(routes.assign(plain=1.0), tmp_path))


def test_mixtures_that_cannot_be_collected_are_refused(table, tmp_path, monkeypatch):
    def no_room(n_floats, what, remedy):
        raise MemoryError(f"{what}. {remedy}")

    monkeypatch.setattr(exchange, "require_memory", no_room)
    parts = stored(table, tmp_path)
    with pytest.raises(MemoryError, match="mixture.*same bins"):
        sda.pool(parts["x0"])
    with pytest.raises(MemoryError, match="barycenter.*shared weights"):
        sda.PCA().fit(parts["x0"])


def test_scaler_of_a_stored_table(with_gaps, tmp_path):
    parts = stored(with_gaps, tmp_path)
    found, expected = (sda.StandardScaler().fit(x, sample_weight="w") for x in (parts, with_gaps))
    assert_allclose([found.mean_, found.scale_], [expected.mean_, expected.scale_])
    assert_same_cells(found.transform(parts), found.transform(with_gaps))


@pytest.mark.parametrize(
    ("names", "method"),
    [(["x1", "x2", "modal"], "mallows"), (["x0", "x1", "set"], "mallows"), (["x2"], "centers")],
)
def test_components_of_a_stored_table(table, names, method, tmp_path):
    parts, count = stored(table, tmp_path)[[*names, "w"]], min(len(names), 2)
    found = sda.PCA(count, method).fit(parts, sample_weight="w")
    expected = sda.PCA(count, method).fit(table[names], sample_weight=WEIGHTS)
    assert_same_cells(found.transform(parts), expected.transform(table[names]))
    (tmp_path / "table.parquet").unlink()
    found = pickle.loads(pickle.dumps(found))
    assert_frame_equal(found.effects(), expected.effects())
    assert repr(found.summary()) == repr(expected.summary())


@pytest.mark.parametrize(("name", "method"), [("x1", "mallows"), ("x2", "centers")])
def test_effects_need_no_cells_with_shared_weights(table, name, method):
    model, levels = sda.PCA(1, method).fit(table[[name]]), [0, 0.1, 0.35, 0.5, 1]
    scores = model.transform(table[[name]])["PC1"].sda.mean() / model.explained_variance_**0.5
    quantiles = table[name].sda.quantile(levels)
    assert_allclose(model.effects(levels), np.c_[quantiles.mean(), quantiles.T @ scores / N])


def test_a_missing_cell_is_named_before_units_are_collected(with_gaps, tmp_path):
    with pytest.raises(ValueError, match="Unit 28, variable 'x0': the cell is missing"):
        sda.PCA().fit(stored(with_gaps, tmp_path)[["x0", "x1"]])
