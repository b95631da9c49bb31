"""`PCA`, `StandardScaler` and `MallowsFeatures`."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import pdist
from sklearn import decomposition, preprocessing
from sklearn.pipeline import make_pipeline

import sda_jax as sda
from tests import definitions as d
from tests.samples import MIXES, mixed, with_categories


def numbers(n=50):
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        rng.normal(size=(n, 4)) @ rng.normal(size=(4, 4)) + 100, columns=list("abcd")
    )


def test_numbers_give_the_results_of_scikit_learn():
    table, new = numbers(), numbers(60)
    ours = make_pipeline(sda.StandardScaler(), sda.PCA(3)).fit(table)
    peer = make_pipeline(preprocessing.StandardScaler(), decomposition.PCA(3)).fit(table)
    assert_allclose(ours.transform(new), peer.transform(new), atol=1e-9)
    assert_allclose(ours[1].explained_variance_ * 50 / 49, peer[1].explained_variance_)
    assert_allclose(ours[1].loadings_.T, peer[1].components_)
    assert ours.get_feature_names_out().tolist() == ["PC1", "PC2", "PC3"]


@pytest.mark.parametrize(("kinds", "n"), [(MIXES[2], 40), (MIXES[4], 20), (MIXES[0], 50)])
def test_components_are_those_of_the_exact_points(kinds, n):
    table, points = with_categories(kinds, n + 5)
    weights = np.r_[np.arange(n) % 3 + 1.0]
    model = sda.PCA(3).fit(table[:n], sample_weight=weights)
    centred = points - np.average(points[:n], 0, weights)
    _, roots, axes = np.linalg.svd(centred[:n] * np.sqrt(weights / weights.sum())[:, None], False)
    assert_allclose(model.explained_variance_, roots[:3] ** 2, rtol=1e-9)
    assert_allclose(model.explained_variance_ratio_, roots[:3] ** 2 / (roots**2).sum(), rtol=1e-9)
    scores = model.transform(table)
    assert_allclose(np.abs(scores), np.abs(centred @ axes[:3].T), atol=1e-7)
    assert_allclose(model.contributions_.sum(), 1)
    width = d.points(d.cells_of(table["x0"])).shape[1]
    assert_allclose(model.contributions_.loc["x0"], (axes[:3, :width] ** 2).sum(1), atol=1e-8)
    slope = np.polyfit(scores["PC1"][:n], table["x0"].sda.quantile(0.3)[:n], 1, w=np.sqrt(weights))
    assert_allclose(model.effects([0.3]).loc[("x0", 0.3), ["PC1", "mean"]], slope * [roots[0], 1])
    assert "Contributions" in repr(model.summary())


def test_new_cells_may_have_other_weights():
    table, rows = mixed(["shared", "interval"], 20)
    new, new_rows = mixed(["own", "own"], 6)
    points = d.table_points(rows + new_rows)
    peer = decomposition.PCA(2).fit(points[:20])
    assert_allclose(
        np.abs(sda.PCA().fit(table).transform(new)), np.abs(peer.transform(points[20:]))
    )
    features = sda.MallowsFeatures().fit(table)
    gaps = (
        (features.transform(new).to_numpy() - features.transform(table[:1]).to_numpy()) ** 2
    ).sum(1)
    assert_allclose(gaps + features.residuals(new) ** 2, ((points[20:] - points[0]) ** 2).sum(1))


def test_centers_project_each_box():
    table = sda.datasets.make_intervals(30, 3, random_state=0)
    peer = decomposition.PCA(2).fit(d.coordinates(table)[:, :3])
    boxes = sda.PCA(2, "centers").fit_transform(table)
    sides = [(cell.left, cell.right) for cell in table.iloc[4]]
    corners = peer.transform(np.reshape(np.meshgrid(*sides), (3, -1)).T)
    assert_allclose(
        [[x.left, x.right] for x in boxes.iloc[4]], np.c_[corners.min(0), corners.max(0)]
    )
    with pytest.raises(TypeError, match="'x1' holds histograms"):
        sda.PCA(1, "centers").fit(mixed(["interval", "own"], 5)[0])
    with pytest.raises(ValueError, match="only 3 directions"):
        sda.PCA(4, "centers").fit(table.assign(constant=0.1))


def test_scaler_keeps_types_gaps_and_weights():
    table = with_categories(MIXES[4], 20)[0].assign(
        constant=0.1, i=mixed(["interval"], 20)[0]["x0"]
    )
    table.loc[3, ["x0", "x2", "i"]] = np.nan
    scaler = sda.StandardScaler().fit(table)
    scaled, numeric = scaler.transform(table), ["x0", "x1", "x2", "i"]
    assert scaled[numeric].dtypes.equals(table[numeric].dtypes)
    assert scaled.isna().equals(table.isna())
    assert (scaled["modal"] == table["modal"]).all()
    assert_allclose(sda.var(scaled[numeric]), 1)
    assert_allclose(sda.mean(scaled[[*numeric, "constant"]]), 0, atol=1e-12)
    assert_allclose(
        sda.to_long(scaler.inverse_transform(scaled)[numeric])["upper"],
        sda.to_long(table[numeric])["upper"],
    )


def test_features_are_exact_or_report_their_error():
    table, points = with_categories(MIXES[2], 20)
    exact = sda.MallowsFeatures().fit(table)
    assert_allclose(pdist(exact.transform(table)), pdist(points))
    assert exact.max_error_ < 1e-12
    table, rows = mixed(MIXES[0], 20)
    true, errors = pdist(d.table_points(rows)), []
    for resolution in (4, 64):
        model = sda.MallowsFeatures(resolution).fit(table)
        short = true - pdist(features := model.transform(table))
        assert 0 < short.min() <= short.max() <= model.max_error_
        held = features.filter(like="x0_").var(ddof=0).sum()
        assert_allclose(model.error_["x0"], 1 - held / sda.var(table)["x0"], rtol=1e-6)
        errors.append(model.error_.max())
    assert errors[1] < errors[0] / 10
