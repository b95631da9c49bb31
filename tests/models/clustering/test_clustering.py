"""Dynamic, agglomerative and divisive clustering, and the scores of a partition."""

import pickle
import warnings
from itertools import chain, combinations

import jax
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster import hierarchy
from scipy.spatial.distance import cdist, pdist
from sklearn import cluster, metrics
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeRegressor

import sda_jax as sda
from sda_jax import core
from sda_jax.stats import distances, geometry
from tests import definitions as d
from tests.samples import MIXES, awkward, mixed, pytree, with_categories

ESTIMATORS = [sda.KMeans, sda.FuzzyCMeans, sda.AgglomerativeClustering, sda.DivisiveClustering]


def blobs(n=120, seed=0):
    y = np.random.default_rng(seed).normal(size=(n, 3)) + 4 * np.eye(4, 3)[np.arange(n) % 4]
    return pd.DataFrame(y, columns=list("abc"))


def test_numbers_give_the_clusters_of_scikit_learn():
    table, weights = blobs(), np.arange(120) % 5 + 1.0
    ours = sda.KMeans(4).fit(table, sample_weight=weights)
    peer = cluster.KMeans(4, n_init=10, tol=0, random_state=0).fit(table, sample_weight=weights)
    assert metrics.adjusted_rand_score(ours.labels_, peer.labels_) == 1
    assert_allclose(ours.inertia_, peer.inertia_)
    assert_allclose(np.sort(ours.transform(table)), np.sort(peer.transform(table)))
    assert_allclose(ours.score(table), peer.score(table))


@pytest.mark.parametrize("kinds", [MIXES[2], MIXES[4]])
def test_kmeans_ends_at_an_exact_fixed_point(kinds):
    table, points = with_categories(kinds, 30)
    model = sda.KMeans(4).fit(table)
    centres = pd.DataFrame(points).groupby(model.labels_).mean()
    assert_allclose(model.transform(table), cdist(points, centres), rtol=1e-7, atol=1e-7)
    assert_allclose(model.inertia_, d.within(points, model.labels_), rtol=1e-10)
    assert_array_equal(
        pickle.loads(pickle.dumps(model)).predict(table.iloc[:, ::-1]), model.labels_
    )
    assert_allclose(model.summary().coefficients["within"].sum(), model.inertia_)
    assert pd.unique(model.labels_).tolist() == [0, 1, 2, 3]


def test_a_coarse_search_is_still_finished_exactly(monkeypatch):
    table, rows = mixed(MIXES[0], 30)
    fine = sda.DivisiveClustering(6).fit(table)
    monkeypatch.setattr(geometry.geometry_of, "__defaults__", (1,))
    monkeypatch.setattr(geometry.embedding_of, "__defaults__", (False, 1))
    pd.testing.assert_frame_equal(sda.DivisiveClustering(6).fit(table).tree_, fine.tree_)
    model = sda.KMeans(4).fit(table)
    assert_allclose(model.inertia_, d.within(d.table_points(rows), model.labels_), rtol=1e-10)


@given(st.integers(0, 99), st.sampled_from([None, "cluster"]))
def test_the_criterion_never_rises(seed, adaptive):
    table = sda.datasets.make_intervals(60, 2, random_state=seed)
    model = sda.KMeans(4, adaptive=adaptive, n_init=1, max_iter=1, warm_start=True)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        criteria = [model.set_params(max_iter=i).fit(table).inertia_ for i in (1, 1, 2, 4)]
    assert (np.diff(criteria) <= 1e-9).all()


@pytest.mark.parametrize("separate", [False, True])
@pytest.mark.parametrize("adaptive", ["global", "cluster"])
def test_adaptive_weights_are_optimal_for_the_partition(adaptive, separate):
    table, rows = mixed(("own", "shared", "interval"), 60)
    model = sda.KMeans(3, adaptive=adaptive, separate=separate).fit(table)
    parts = []
    for cells in zip(*rows, strict=True):
        means = np.array([[d.moment(cell, 1)] for cell in cells])
        shapes = d.points([cell - [m, m, 0] for cell, (m,) in zip(cells, means, strict=True)])
        parts.append([means, shapes] if separate else [np.hstack([means, shapes])])
    labels = model.labels_
    within = np.array(
        [
            [[d.within(x[labels == g], labels[labels == g]) for x in part] for part in parts]
            for g in range(3)
        ]
    )
    pooled = within if adaptive == "cluster" else within.sum(0, keepdims=True).repeat(3, 0)
    expected = np.exp(np.log(pooled).mean(1, keepdims=True)) / pooled
    assert_allclose(model.relevance_, expected.reshape(3, -1), rtol=1e-7)
    assert_allclose(model.inertia_, (expected * within).sum(), rtol=1e-7)


def test_adaptive_weights_ignore_scales_and_constants():
    table = blobs()
    plain = sda.KMeans(4, adaptive="global", separate=True).fit(table)
    wide = table.assign(a=sda.intervals(table["a"] * 1e6, table["a"] * 1e6 + 0.1), constant=0.1)
    model = sda.KMeans(4, adaptive="global", separate=True).fit(wide)
    assert_array_equal(model.labels_, plain.labels_)
    assert_allclose(model.relevance_[[("constant", "position"), ("a", "dispersion")]], 1)


def test_fuzzy_memberships_and_prototypes_are_a_fixed_point():
    table, points = with_categories(MIXES[4], 30)
    model = sda.FuzzyCMeans(3, fuzziness=1.5, tol=1e-14).fit(table)
    masses = model.memberships_**1.5
    squares = cdist(points, masses.T @ points / masses.sum(0)[:, None]) ** 2
    assert_allclose(
        model.memberships_, squares**-2 / (squares**-2).sum(1, keepdims=True), atol=1e-5
    )
    assert_allclose(model.inertia_, (masses * squares).sum())
    assert_allclose(model.predict_proba(model.cluster_centers_), np.eye(3), atol=1e-9)


def test_many_units_and_a_small_far_cluster():
    table = blobs(40_000)
    table.iloc[-3:] += 1e3
    model = sda.KMeans(5, n_init=2).fit(table)
    assert np.bincount(model.labels_).min() == 3
    assert_allclose(model.inertia_, d.within(table.to_numpy(), model.labels_), rtol=1e-7)
    assert model.inertia_ <= d.within(table.to_numpy(), np.r_[np.arange(39_997) % 4, 4, 4, 4])


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_a_huge_gap_hides_no_small_one(estimator):
    table = pd.DataFrame({"x": [0, 0.1, 1, 1.1, 1e9, 1e9 + 0.1]})
    assert estimator(3).fit_predict(table).tolist() == [0, 0, 1, 1, 2, 2]


def test_core_reseeds_an_empty_cluster_and_takes_knots():
    cells = awkward(12, 0)
    with jax.enable_x64(True):
        points = core.as_points(core.as_knots(pytree(cells)))
        fit = core.fit_kmeans(points, n_clusters=3, start=np.eye(3)[np.zeros(12, int)])
        labels = np.asarray(fit.memberships).argmax(1)
    assert set(labels) == {0, 1, 2}
    assert_allclose(float(fit.criterion), d.within(d.points(cells), labels))


def test_in_a_grid_search_and_on_pytrees():
    table = mixed(MIXES[2], 30)[0]
    pipeline = make_pipeline(sda.StandardScaler(), sda.KMeans())
    search = GridSearchCV(pipeline, {"kmeans__n_clusters": [1, 4]}, cv=3).fit(table)
    assert search.best_params_ == {"kmeans__n_clusters": 4}
    with jax.enable_x64(True):
        cells = sda.as_histograms(table)
    assert_array_equal(sda.KMeans(3).fit(cells).predict(cells), sda.KMeans(3).fit_predict(table))


@pytest.mark.parametrize("linkage", ["ward", "complete", "average", "single"])
def test_linkages_are_those_of_scipy(linkage, monkeypatch):
    monkeypatch.setattr(distances, "BLOCK_SIDE", 11)
    table, points = with_categories(MIXES[4], 30)
    model, tree = (
        sda.AgglomerativeClustering(4, linkage).fit(table),
        hierarchy.linkage(pdist(points), linkage),
    )
    assert_allclose(model.linkage_, tree, rtol=1e-9)
    assert metrics.adjusted_rand_score(model.labels_, hierarchy.fcluster(tree, 4, "maxclust")) == 1
    by_height = sda.AgglomerativeClustering(None, linkage, distance_threshold=tree[-3:-1, 2].mean())
    assert_array_equal(by_height.fit_predict(table), model.cut(3))
    assert "into 4 clusters" in repr(model.summary())


def test_equal_heights_can_be_cut_anywhere_and_huge_tables_are_refused():
    model = sda.AgglomerativeClustering(linkage="single").fit(pd.DataFrame({"x": np.arange(6.0)}))
    assert [len(set(model.cut(k))) for k in range(1, 7)] == [1, 2, 3, 4, 5, 6]
    with pytest.raises(MemoryError, match="8,000.0 GB"):
        model.fit(pd.DataFrame({"x": np.zeros(10**6)}))


@pytest.mark.parametrize("seed", range(3))
def test_divisive_bounds_rule_out_no_best_cut(seed, monkeypatch):
    """Only every 50th cut is measured at first, and the vectors come in many blocks."""
    monkeypatch.setattr("sda_jax.models.clustering.questions.FIRST_CUTS", 8)
    monkeypatch.setattr("sda_jax.models.clustering.questions.BLOCK_NUMBERS", 100)
    rng = np.random.default_rng(seed)
    points, weights = rng.standard_t(1 + 2 * seed, (400, 3)), rng.lognormal(0, seed, 400)
    tree = DecisionTreeRegressor(max_leaf_nodes=9).fit(points, points, weights)
    model = sda.DivisiveClustering(9).fit(pd.DataFrame(points), sample_weight=weights)
    assert metrics.adjusted_rand_score(model.labels_, tree.apply(points)) == 1
    assert_allclose(model.inertia_, d.within(points, model.labels_, weights), rtol=1e-10)


@pytest.mark.parametrize("seed", range(4))
def test_divisive_takes_the_best_of_all_questions(seed):
    (table, points), weights = (
        with_categories(MIXES[4], 24, seed),
        1 + np.arange(24) % 3 * (seed % 2),
    )
    if seed > 1:  # the numeric variables shrink, so that questions on categories win
        numeric = sda.StandardScaler(with_mean=False).fit(table)
        numeric.scale_[:3], numeric.scale_[3:] = 20, 1
        table, points[:, :-11] = numeric.transform(table), points[:, :-11] / 20
    questions = []
    for name in table:
        if name.startswith("x"):
            cells = d.cells_of(sda.histograms(table[name]))
            cuts = np.unique(np.vstack(cells)[np.vstack(cells)[:, 2] > 0, :2])
            questions += [[d.cdf(cell, cut) >= 0.5 - 1e-13 for cell in cells] for cut in cuts]
        else:
            shares = table[name].sda.weights()
            subsets = chain.from_iterable(combinations(shares, k) for k in range(1, 5))
            questions += [shares[list(x)].sum(axis=1) >= 0.5 - 1e-13 for x in subsets]
    labels = np.zeros(24, int)
    for k in range(2, 7):
        splits = (
            np.where((labels == g) & q, k, labels) for g in set(labels) for q in np.array(questions)
        )
        labels = min(splits, key=lambda split: d.within(points, split, weights))
    model = sda.DivisiveClustering(6).fit(table, sample_weight=weights)
    assert_allclose(model.inertia_, d.within(points, labels, weights), rtol=1e-9)
    assert_allclose(
        model.tree_["inertia"].iloc[0], d.within(points, 0 * labels, weights), rtol=1e-9
    )
    for i, rule in enumerate(model.rules_):
        assert_array_equal(rule.extent(table), model.labels_ == i)


def test_rules_and_tree_read_well():
    table = pd.DataFrame({"delay": sda.intervals([0, 1, 20, 21, 20, 22], [12, 12, 30, 31, 30, 32])})
    table["fleet"] = sda.parse(["{jet}"] * 4 + ["{prop (9), jet (1)}"] * 2)
    table.loc[4:, "delay"] = table.loc[2:3, "delay"].array
    model = sda.DivisiveClustering(3).fit(table)
    assert list(map(str, model.rules_)) == [
        "median delay ≤ 12",
        "median delay > 12 and fleet mostly in {jet}",
        "median delay > 12 and fleet not mostly in {jet}",
    ]
    assert model.tree_text().splitlines()[2:4] == [
        "└─ median delay > 12: 4 units, split 2 explains 0.3%",
        "   ├─ fleet mostly in {jet}: 2 units, cluster 1",
    ]
    assert model.predict(table.assign(fleet="glider")).tolist() == [0, 0, 2, 2, 2, 2]
    times = pd.DataFrame({"t": 1.7e9 + np.array([0, 1, 10, 11])})
    assert str(sda.DivisiveClustering(2).fit(times).rules_[0]) == "t ≤ 1700000001"


def test_many_categories_are_cut_along_their_axis():
    names = np.arange(200) % 20
    table = pd.DataFrame(
        {"name": pd.Categorical(names), "x": sda.intervals(-9.0 * (names % 2), 9.0 * (names % 2))}
    )
    assert metrics.adjusted_rand_score(sda.DivisiveClustering(2).fit_predict(table), names % 2) == 1


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_bad_input(estimator):
    table = pd.DataFrame({"x": sda.intervals([0, 0, 5, 5], [1, 1, 7, 7]), "constant": 3.0})
    assert estimator(2).fit_predict(table).tolist() == [0, 0, 1, 1]
    assert not estimator(1).fit_predict(table.iloc[:1]).any()
    with pytest.raises(ValueError, match="at most (n_clusters=)?2"):
        estimator(3).fit(table)
    with pytest.raises(ValueError, match="Unit 1, variable 'y'.*missing"):
        estimator(2).fit(table.assign(y=[1, np.nan, 2, 3]))
    with pytest.raises(ValueError, match="n_clusters"):
        estimator(0).fit(table)


def test_scores_are_those_of_scikit_learn(monkeypatch):
    monkeypatch.setattr(distances, "BLOCK_SIDE", 11)
    (table, points), labels = with_categories(MIXES[4], 30), np.r_[np.arange(29) % 3, 7]
    assert_allclose(
        sda.silhouette_samples(table, labels), metrics.silhouette_samples(points, labels), atol=1e-9
    )
    assert_allclose(
        sda.silhouette_score(table.assign(g=labels), "g"), metrics.silhouette_score(points, labels)
    )
    assert_allclose(
        sda.calinski_harabasz_score(table, labels), metrics.calinski_harabasz_score(points, labels)
    )
    with pytest.raises(ValueError, match="in 1 groups"):
        sda.silhouette_score(table, 0 * labels)


def test_starts_compared_on_a_sample_are_finished_on_all_units(monkeypatch):
    monkeypatch.setattr(sda.core.clustering.kmeans, "CONTEST_SAMPLES", 1)
    rng, n = np.random.default_rng(0), 33_000
    groups = np.searchsorted([40, 9000], np.arange(n), side="right")
    values = rng.normal(size=(n, 40)) * 0.5 ** np.arange(40) + 30 * np.eye(3, 40)[groups]
    model = sda.KMeans(3, n_init=2).fit(pd.DataFrame(values))
    assert (model.labels_ == groups).all()
    means = pd.DataFrame(values).groupby(groups).mean().to_numpy()
    assert_allclose(model.cluster_centers_, means, atol=1e-9)


@pytest.mark.parametrize(("estimator", "n"), [(sda.KMeans, 30_000), (sda.FuzzyCMeans, 100_000)])
@pytest.mark.slow
def test_a_small_cluster_is_found_beside_huge_gaps_between_large_ones(estimator, n):
    groups = np.where(np.arange(n) % (n // 20) == 7, 3, np.arange(n) % 3)
    y = np.random.default_rng(0).normal(size=(n, 4))
    y[:, 0] += np.array([0, 1e3, 2e3, -(n**0.5) / 6])[groups]
    labels = estimator(4, n_init=1).fit(pd.DataFrame(y)).labels_
    assert_array_equal(labels, groups)


def test_summaries_of_many_variables_fit_a_screen():
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(12, 30))).add_prefix("variable_")
    model = sda.KMeans(2, adaptive="global").fit(table)
    assert max(map(len, model.summary().notes.splitlines())) <= 120
