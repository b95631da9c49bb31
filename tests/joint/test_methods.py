"""Distances, centres, clusters, components and tests of joint cells."""

import pickle

import jax
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg

import sda_jax as sda
from sda_jax.core import joint as core
from sda_jax.runtime import in_float64
from sda_jax.variables.joint.sliced import GRID, frame_of
from tests.joint.cases import KINDS, bures, clouds, covariances, joint_of, share, sliced, table

SIZES = np.random.default_rng(5).normal(size=12) / 20


@pytest.fixture(scope="module")
def mixed():
    return table().assign(size=SIZES)


@pytest.mark.parametrize("d", [2, 3])
def test_the_sliced_distance_is_near_that_of_the_records(d):
    rng = np.random.default_rng(d)
    a, b = rng.gamma(2, size=(700, d)), rng.normal(size=(700, d)) @ rng.normal(size=(d, d)) + 2
    shift = np.arange(d) + 1e6
    found = sda.pairwise_distances(joint_of([a, b, a + shift, b + shift])).to_numpy()
    assert found[0, 1] == pytest.approx(sliced(a, b), rel=0.02)
    assert found[0, 2] == pytest.approx(np.linalg.norm(shift), rel=1e-12)
    assert found[2, 3] == pytest.approx(found[0, 1], rel=1e-6)


@pytest.mark.parametrize("d", range(2, 9))
def test_directions_are_a_tight_frame(d):
    assert_allclose(frame_of(d).T @ frame_of(d), np.eye(d), atol=1e-12)


@pytest.mark.parametrize("d", [2, pytest.param(5, marks=pytest.mark.slow)])
def test_bures_is_exact_also_for_singular_and_badly_scaled_cells(d):
    rng = np.random.default_rng(d)
    every = [rng.normal(size=(n, d)) @ rng.normal(size=(d, d)) for n in (1, 2, 8, 8, 8, 8)]
    every[-1], every[-2] = (x * 1e-4 ** np.arange(d) for x in every[-2:])
    cells = joint_of(every).to_frame()
    found = sda.pairwise_distances(cells, metric="bures").to_numpy()
    expected = [[0 if a is b else bures(a, b) for a in every] for b in every]
    assert_allclose(found, expected, rtol=1e-7)
    boxes = cells.assign(z=sda.intervals([0] * 6, [0] + [12] * 5))
    both = sda.pairwise_distances(boxes, metric="bures")
    assert both.iloc[0, 1] ** 2 == pytest.approx(found[0, 1] ** 2 + 36 + 12)


def test_pool_keeps_the_records_moments_and_shares():
    pooled, records = sda.pool(table())["xy"], np.vstack(clouds())
    assert len(pooled.iloc[0].pieces.weight) < 1000
    assert pooled.sda.count().item() == len(records)
    assert_allclose(covariances(pooled)[0], np.cov(records.T, ddof=0))
    found = pooled.sda.probability({"x": (-0.3, 1), "y": (None, 0.2)}).item()
    assert found == pytest.approx(share(records, [-0.3, -np.inf], [1, 0.2]), abs=0.005)


def test_pooled_cross_tables_keep_their_boxes():
    counts = np.random.default_rng(6).integers(1, 9, (3, 40, 40))
    edges = {"x": np.arange(41), "y": np.arange(41) ** 2}
    found = sda.pool(pd.Series(sda.joint_histograms(edges, counts, counts=counts.sum((1, 2)))))
    expected = sda.joint_histograms(edges, [counts.sum(0)])[0]
    for ours, theirs in zip(found.pieces, expected.pieces, strict=True):
        assert_allclose(ours, theirs, atol=1e-9)


def test_a_barycenter_has_the_mean_and_the_bures_mean():
    every = [*clouds()[:3], np.array([[5.0, 1.0]]), np.array([[0.0, 0.0], [2.0, 1.0]])]
    cells, weights = joint_of(every), np.array([1, 2, 3, 1, 1]) / 8
    centre = sda.barycenter(cells.to_frame(), weights=weights)["xy"]
    assert_allclose(centre.sda.mean().iloc[0], weights @ [x.mean(0) for x in every])
    (found,), root = covariances(centre), linalg.sqrtm(covariances(centre)[0])
    parts = [np.linalg.eigh(root @ each @ root) for each in covariances(cells)]
    roots = [axes * np.sqrt(np.maximum(values, 0)) @ axes.T for values, axes in parts]
    assert_allclose(found, np.tensordot(weights, roots, 1), atol=1e-7)
    assert sda.Joint(str(centre.iloc[0])) == centre.iloc[0]


def test_inertia_is_that_of_the_distances_also_in_parts(mixed, tmp_path):
    squares = sda.pairwise_distances(mixed).to_numpy() ** 2
    within = sum(squares[np.ix_(kind == KINDS, kind == KINDS)].sum() / 12 for kind in (0, 1))
    sda.write(mixed, tmp_path / "t.parquet")
    for given in (mixed, sda.scan(tmp_path / "t.parquet", 5), sda.shard(mixed)):
        found = sda.inertia(given, KINDS)
        assert_allclose([found.total, found.within], [squares.sum() / 24, within])
        assert_allclose((sda.describe(given).loc["std"] ** 2).sum(), found.total / 12)
        assert_allclose(sda.PCA(11).fit(given).explained_variance_.sum(), found.total / 12)
        assert_allclose(
            sda.pool(given, weights=np.ones(12))["xy"].sda.mean(), [np.vstack(clouds()).mean(0)]
        )


@pytest.mark.parametrize(
    "model",
    [
        sda.KMeans(2),
        sda.AgglomerativeClustering(2),
        sda.DivisiveClustering(2),
        pytest.param(sda.FuzzyCMeans(2), marks=pytest.mark.slow),
        pytest.param(sda.KMeans(2, adaptive="global", separate=True), marks=pytest.mark.slow),
    ],
    ids=str,
)
def test_clusters_that_no_marginal_shows(model, mixed):
    given = mixed[["xy"]] if getattr(model, "adaptive", None) else mixed
    assert_array_equal(model.fit(given).labels_, KINDS)
    assert_allclose(model.cluster_centers_["xy"].sda.corr("x", "y"), [-0.8, 0.8], atol=0.03)
    assert "2 clusters" in repr(model.summary())
    if hasattr(model, "predict"):
        assert_array_equal(pickle.loads(pickle.dumps(model)).predict(given[::-1]), KINDS[::-1])
    if hasattr(model, "score"):  # the prototypes are exact, though the centres are only near them
        assert -model.score(given) == pytest.approx(model.inertia_)
    if hasattr(model, "rules_"):
        assert str(model.rules_[0]).startswith("corr(x, y) of xy ≤ ")
        assert_array_equal(model.rules_[1].extent(given), KINDS)


def test_components_neighbours_and_tests_see_the_correlation(mixed):
    model = sda.PCA(1).fit(mixed)
    assert abs(np.corrcoef(model.transform(mixed)["PC1"], KINDS)[0, 1]) > 0.99
    assert model.loadings_.index.tolist() == ["xy: x", "xy: y", "size"]
    assert model.effects().index.unique("variable").tolist() == ["size"]
    assert_array_equal(KINDS[sda.nearest(mixed)["neighbour"]], KINDS)
    assert sda.permutation_test(mixed, KINDS).pvalue < 0.01
    assert sda.permutation_test(mixed, np.arange(12) // 6).pvalue > 0.3


def test_the_scaler_frees_each_component_of_its_unit(mixed):
    other = mixed.assign(xy=joint_of([x * [1024, 1] + [5, -3] for x in clouds()]))
    scaler = sda.StandardScaler().fit(other)
    scaled, plain = scaler.transform(other), sda.StandardScaler().fit_transform(mixed)
    assert_allclose(sda.inertia(scaled).by_variable["total"], 12)
    assert_allclose(scaled["xy"].sda.mean().mean(), 0, atol=1e-12)
    assert_allclose(covariances(scaled["xy"]), covariances(plain["xy"]), rtol=1e-6)
    assert_allclose(scaler.inverse_transform(scaled)["xy"].sda.mean(), other["xy"].sda.mean())
    assert_array_equal(sda.StandardScaler().fit(mixed.iloc[[0, 0, 0]]).scale_, 1)


@pytest.mark.parametrize(
    "use",
    [
        sda.cov,
        sda.mean,
        sda.intent,
        sda.as_histograms,
        sda.to_long,
        sda.PCA(1, "centers").fit,
        sda.IntervalGaussian().fit,
        lambda x: sda.DSDRegression().fit(x[["xy"]], x["size"]),
        lambda x: sda.FrechetRegression().fit(x[["xy"]], x["size"]),
        lambda x: sda.FrechetRegression().fit(x[["size"]], x["xy"]),
        lambda x: sda.pairwise_distances(x, metric="wasserstein"),
        lambda x: sda.pairwise_distances(x, metric="euclidean"),
        lambda x: sda.pairwise_distances(x, metric="hausdorff"),
        lambda x: sda.pairwise_distances(x, x.assign(xy=1.0), "bures"),
        lambda x: sda.pairwise_distances(x.assign(xy=1.0), x, "bures"),
        lambda x: sda.pairwise_distances(x, x.assign(xy=joint_of(clouds(), names="yx"))),
        lambda x: sda.PCA(1).fit(x).transform(x.assign(xy=joint_of(clouds(), names="yx"))),
        lambda x: (
            sda.StandardScaler().fit(x).transform(x.assign(xy=joint_of(clouds(), names="yx")))
        ),
        lambda x: x["xy"].sda.to_modal(),
        lambda x: x["xy"].sda.to_histograms(),
    ],
)
def test_other_methods_refuse_it_by_name(mixed, use):
    with pytest.raises(TypeError, match="'xy'"):
        use(mixed)


def test_the_core_has_true_and_finite_gradients_at_padding_and_points():
    pieces = sda.joint_histograms({"x": [0, 1, 3], "y": [0, 2, 3]}, [[[1, 2], [3, 4]]])[0].pieces
    is_point = np.array([0, 0, 0, 1])[:, None]
    lower, upper = (np.where(is_point, pieces.mean, x) for x in (pieces.lower, pieces.upper))
    covariance = pieces.covariance * (1 - is_point[..., None])
    cell = core.JointCells(pieces.mean, covariance, lower, upper, np.array([0.5, 0, 0.3, 0.2]))

    def measures(stretch):
        moved = core.mapped(
            cell, np.eye(2) + stretch * np.array([[1, 0.3], [0, 2]]), np.zeros(2), np.ones(2)
        )
        gaussians = (core.gaussian_factors(core.joint_moments(x)) for x in (cell, moved))
        return (
            (core.sliced_vectors(moved, frame_of(2)[::5], GRID) ** 2).sum(),
            core.squared_bures(*gaussians),
            core.joint_probability(moved, np.array([-np.inf, 1.7]), np.array([3.1, np.inf])),
        )

    def with_slopes(stretch):
        values, pull_back = jax.vjp(lambda x: jax.numpy.stack(measures(x)), stretch)
        return values, jax.vmap(pull_back)(np.eye(3))[0]

    with in_float64():
        found = jax.jit(jax.vmap(with_slopes))(np.array([0.3 - 1e-4, 0.3, 0.3 + 1e-4, 0]))
    values, slopes = map(np.asarray, found)
    assert_allclose(slopes[1], (values[2] - values[0]) / 2e-4, rtol=1e-3)
    assert np.isfinite(slopes).all()
