"""Modal columns whose dtype has an order or a scale."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy.spatial.distance import pdist, squareform

import sda_jax as sda
from tests import definitions as d
from tests.samples import with_categories

ORDER = ["low", "middle", "high", "top"]


def graded(n=30, seed=0):
    """An ordered modal column, and its cumulative weights."""
    counts = np.random.default_rng(seed).integers(0, 4, (n, 4)) + np.array([0, 0, 1, 0])
    table = pd.DataFrame({"x": sda.modal(counts, ORDER, ordered=True)})
    return table, counts.cumsum(1) / counts.sum(1, keepdims=True)


def test_every_method_measures_cumulative_weights():
    table, points = graded()
    assert_allclose(sda.pairwise_distances(table), squareform(pdist(points)), atol=1e-9)
    assert_allclose(pdist(sda.MallowsFeatures().fit_transform(table)), pdist(points), atol=1e-9)
    assert sda.describe(table).loc["std", "x"] ** 2 == pytest.approx(points.var(0).sum())
    assert sda.PCA(3).fit(table).explained_variance_.sum() == pytest.approx(points.var(0).sum())
    for estimator in (sda.KMeans, sda.DivisiveClustering):
        model = estimator(3).fit(table)
        assert model.inertia_ == pytest.approx(d.within(points, model.labels_))
        assert model.cluster_centers_["x"].dtype == sda.ModalDtype(ORDER)
    plain = table["x"].sda.weights()
    assert list(plain) == ORDER
    assert_allclose(
        sda.pairwise_distances(table, metric="euclidean"), squareform(pdist(plain)), atol=1e-9
    )


def test_the_order_survives_aggregation_with_its_unused_categories():
    records = pd.DataFrame(
        {"g": [0, 1, 2], "x": pd.Categorical(["top", "low", "high"], ORDER, True)}
    )
    for table in (records[["x"]], sda.aggregate(records, "g", modal="x")):
        assert_allclose(sda.pairwise_distances(table).iloc[0] ** 2, [0, 3, 1])
        assert_allclose(sda.pairwise_distances(table, pd.Series(["middle"])) ** 2, [[2], [1], [1]])
        with pytest.raises(ValueError, match="Unit 0, variable 'x'.*'odd' has no place"):
            sda.pairwise_distances(table, pd.Series(["odd"]))
    with pytest.raises(ValueError, match="'odd' has no place"):
        table.loc[0, "x"] = "odd"
    with pytest.raises(ValueError, match="Give both the same"):
        sda.pairwise_distances(table, table.astype(sda.ModalDtype(ORDER[::-1])))


def test_the_scaler_evens_out_categories():
    table = with_categories(["interval"], 30)[0].assign(graded=graded()[0]["x"], same="a")
    weights, scaler = np.arange(30) % 3, sda.StandardScaler()
    scaled = scaler.fit_transform(table, sample_weight=weights)
    totals = sda.inertia(scaled, weights=weights).by_variable["total"]
    assert_allclose(totals / weights.sum(), [1, 1, 1, 1, 1, 0], atol=1e-12)
    distances = sda.pairwise_distances(scaled).to_numpy()
    assert (distances**2).sum() / 60 == pytest.approx(sda.inertia(scaled).total)
    assert_allclose(
        squareform(pdist(sda.MallowsFeatures().fit_transform(scaled))), distances, atol=1e-9
    )
    kept = ["modal", "graded", "same"]
    assert_frame_equal(scaler.inverse_transform(scaled)[kept], table[kept])
    model = sda.KMeans(2).fit(scaled)
    centres = scaler.inverse_transform(model.cluster_centers_)
    assert centres["graded"].dtype == sda.ModalDtype(ORDER)
    assert_allclose(
        centres["single"].sda.weights()["p"], (table["single"] == "p").groupby(model.labels_).mean()
    )
    with pytest.raises(ValueError, match="'modal' has the scale.*one StandardScaler"):
        model.predict(table)


def test_columns_on_different_scales_are_not_joined(tmp_path):
    table = graded()[0]
    scaled = sda.StandardScaler().fit_transform(table)
    assert pd.concat([scaled, scaled])["x"].dtype == scaled["x"].dtype != table["x"].dtype
    with pytest.raises(ValueError, match="different scales"):
        sda.inertia(pd.concat([table, scaled]))
    for i, part in enumerate([table, scaled]):
        sda.write(part, tmp_path / f"{i}.parquet")
    with pytest.raises(ValueError, match="of the scale"):
        sda.scan(tmp_path / "*.parquet")
