"""Core cells into the analyst's layer and back out, as they are on an accelerator."""

import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal, assert_series_equal
from sklearn.base import clone

import sda_jax as sda
from sda_jax import core
from sda_jax.tables import pytrees
from sda_jax.tables.sources import batch
from tests.samples import mixed
from tests.tables.test_source import GROUPS, WEIGHTS, N, assert_same_cells, assert_same_inertia

KINDS = {
    "intervals": ["interval", "interval"],
    "shared": ["shared", "interval"],
    "own": ["own", "shared"],
}


def cells_and_table(kind):
    table = mixed(KINDS[kind], N)[0]
    if kind != "intervals":
        table = table.astype("histogram")
    with jax.enable_x64(True):
        return (sda.as_intervals if kind == "intervals" else sda.as_histograms)(table), table


@pytest.fixture
def on_accelerator(monkeypatch):
    """Treat core cells as if NumPy could not view them. At most one unit may become a table."""

    def one_unit(cells, names):
        assert len(cells) == 1, "the cells were copied"
        return pytrees.table_of(cells, names)

    monkeypatch.setattr(batch, "table_of", one_unit)
    monkeypatch.setattr(batch, "on_cpu", lambda: False)
    monkeypatch.setattr("sda_jax.tables.sources.coordinates.viewed_on_cpu", lambda values: values)


def assert_same_array(found, expected, rtol=1e-7):
    assert isinstance(found, jax.Array)
    assert_allclose(found, expected, rtol, 1e-9)


@pytest.mark.parametrize("kind", KINDS)
def test_tables_come_back_with_their_names(kind):
    cells, table = cells_and_table(kind)
    like = table.set_axis(list("ab"), axis=1).set_axis(pd.date_range("2020", periods=N))
    found = sda.to_pandas(cells, like=like)
    assert found.index.equals(like.index)
    assert list(found.dtypes) == list(like.dtypes)
    assert_same_cells(found, like)
    column = sda.to_pandas(jax.tree.map(np.asarray, cells)[:, 1], like=like["b"])
    assert_series_equal(column, found["b"])
    assert list(sda.to_pandas(cells)) == ["x0", "x1"]


def test_cells_that_cannot_become_columns():
    cells, like = (
        core.Intervals(np.zeros(2), np.array([1.0, -1])),
        pd.Series(0, ["a", "b"], name="y"),
    )
    with pytest.raises(ValueError, match="Unit 'b', variable 'y'"):
        sda.to_pandas(cells, like)
    with pytest.raises(ValueError, match=r"shape \(1,\), and like has \(2,\)"):
        sda.to_pandas(cells[:1], like)
    with pytest.raises(ValueError, match=r"\(n, p\) or \(n,\), not \(\)"):
        sda.to_pandas(cells[0])
    with pytest.raises(TypeError, match="not Series"):
        sda.to_pandas(like)
    assert sda.to_pandas(core.Histograms(*np.full((3, 1, 2), np.nan))).isna().all()


def test_a_float32_barycenter_becomes_a_cell():
    table = sda.datasets.make_histograms(N, random_state=0)
    found = sda.to_pandas(core.barycenter(sda.as_histograms(table))[None])
    assert_allclose(found["x0"].sda.std(), sda.barycenter(table)["x0"].sda.std(), 1e-4)


@pytest.mark.usefixtures("on_accelerator")
@pytest.mark.parametrize("kind", KINDS)
def test_statistics_stay_on_the_device(kind):
    cells, table = cells_and_table(kind)
    for function in (sda.mean, sda.var, sda.cov, sda.corr):
        assert_same_array(*(function(x, weights=WEIGHTS) for x in (cells, table)))
    assert_same_array(sda.cov(cells, "billard"), sda.cov(table, "billard"))
    found, expected = (sda.barycenter(x, np.arange(N) // 8, WEIGHTS) for x in (cells, table))
    assert type(found) is type(cells)
    assert_same_cells(sda.to_pandas(found, expected), expected)
    assert sda.barycenter(cells).shape == (2,)
    assert_same_inertia(*(sda.inertia(x, GROUPS, weights=WEIGHTS) for x in (cells, table)))


@pytest.mark.usefixtures("on_accelerator")
@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("own", {}),
        ("shared", {}),
        ("own", {"metric": "wasserstein"}),
        ("own", {"metric": "euclidean", "edges": [-50, 0, 3, 90]}),
        ("intervals", {"metric": "gowda_diday", "power": 2}),
    ],
)
def test_distances_stay_on_the_device(kind, options):
    cells, table = cells_and_table(kind)
    others = jax.tree.map(np.asarray, cells)[:5]
    expected = sda.pairwise_distances(table, table.iloc[:5], **options)
    assert_allclose(sda.pairwise_distances(cells, others, **options), expected, 1e-7, 1e-6)


@pytest.mark.usefixtures("on_accelerator")
@pytest.mark.parametrize("kind", KINDS)
def test_transformers_stay_on_the_device(kind):
    cells, table = cells_and_table(kind)
    found, expected = (sda.StandardScaler().fit(x, sample_weight=WEIGHTS) for x in (cells, table))
    assert_same_cells(sda.to_pandas(found.transform(cells)), expected.transform(table))
    assert_same_cells(sda.to_pandas(found.inverse_transform(found.transform(cells))), table)
    found, expected = (sda.PCA().fit(x, sample_weight=WEIGHTS) for x in (cells, table))
    assert_frame_equal(found.transform(table), expected.transform(table))
    assert_same_array(found.transform(cells), expected.transform(table))
    assert_frame_equal(found.effects(), expected.effects())
    found, expected = (sda.MallowsFeatures(4).fit(x) for x in (cells, table))
    assert_same_array(found.transform(cells), expected.transform(table))
    assert_allclose(found.residuals(cells), expected.residuals(table), atol=1e-6)
    errors = ([*model.error_, model.max_error_] for model in (found, expected))
    assert_allclose(*errors, atol=1e-6)


@pytest.mark.usefixtures("on_accelerator")
@pytest.mark.parametrize("kind", KINDS)
def test_clusters_stay_on_the_device(kind):
    cells, table = cells_and_table(kind)
    model = sda.KMeans(3)
    if kind == "shared":
        model = sda.FuzzyCMeans(3, adaptive="cluster", separate=True, n_init=2)
    found, expected = (clone(model).fit(x, sample_weight=WEIGHTS) for x in (cells, table))
    assert_array_equal(found.labels_, expected.labels_)
    assert_same_array(found.predict(cells), expected.labels_)
    assert_same_array(found.transform(cells), expected.transform(table), 1e-6)
    assert_allclose(
        [found.inertia_, found.score(cells)], [expected.inertia_, expected.score(table)]
    )
    assert_same_cells(found.cluster_centers_, expected.cluster_centers_)
    assert_same_inertia(found.decomposition(), expected.decomposition())
    with pytest.raises(ValueError, match="more than the 21 distinct units"):
        sda.KMeans(22).fit(cells, sample_weight=WEIGHTS)
    tree = sda.AgglomerativeClustering(3)
    assert_same_array(clone(tree).fit_predict(cells), tree.fit(table).labels_)


@pytest.mark.usefixtures("on_accelerator")
def test_interval_models_and_regressions_answer_on_the_device():
    cells, table = cells_and_table("intervals")
    model = sda.IntervalDiscriminant(configuration="C4").fit(cells, np.arange(N) % 2 + 5)
    for method in (model.predict, model.predict_proba, model.predict_log_proba):
        assert_same_array(method(cells), method(table))
    density = sda.IntervalGaussian().fit(cells)
    assert_same_array(density.score_samples(cells), density.score_samples(table))
    with jax.enable_x64(True):
        x, y = cells[:, :1], cells[:, 1]
    predicted = sda.DSDRegression().fit(x, y).predict(x)
    expected = sda.DSDRegression().fit(table[["x0"]], table["x1"]).predict(table[["x0"]])
    assert_same_array(predicted.upper, expected.array.right)


def test_results_follow_the_callers_precision():
    wide, table = cells_and_table("own")
    assert sda.pairwise_distances(sda.as_histograms(table["x0"])).dtype == jnp.float32
    assert sda.pairwise_distances(wide).dtype == jnp.float64
    assert_frame_equal(sda.describe(wide), sda.describe(table))
    assert_same_cells(sda.pool(wide), sda.pool(table))


@pytest.mark.slow
def test_under_a_callers_mesh():
    program = "from tests.tables import meshes; meshes.check()"
    subprocess.run([sys.executable, "-c", program], check=True)
