"""Distance matrices."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

import sda_jax as sda
from tests import definitions as d
from tests.samples import MIXES, awkward, mixed, table


@pytest.mark.parametrize(("metric", "power"), [("mallows", 2), ("wasserstein", 1)])
@pytest.mark.parametrize("kinds", MIXES)
def test_against_the_definition(kinds, metric, power):
    frame, rows = mixed(kinds, 3 if "long" in kinds else 7)
    frame.index = [f"u{i}" for i in frame.index]
    distance = getattr(d, metric)
    expected = np.array(
        [[sum(x**power for x in map(distance, a, b, strict=True)) for b in rows] for a in rows]
    )
    found = sda.pairwise_distances(frame, metric=metric)
    assert_allclose(found**power, expected, 1e-10)
    assert_array_equal(found, found.T)
    part = sda.pairwise_distances(frame, frame.iloc[1:3, ::-1], metric)
    assert list(part.columns) == ["u1", "u2"]
    assert_allclose(part**power, expected[:, 1:3], 1e-10, 1e-14)


def test_many_tiles_and_lengths():
    frame, rows = mixed(["long", "shared"], 600)
    order = np.random.default_rng(0).permutation(600)
    points = np.hstack([d.points([rows[i][j] for i in order]) for j in range(2)])
    found = sda.pairwise_distances(frame.iloc[order])
    assert_allclose(found.iloc[::7], cdist(points[::7], points), 1e-9)
    assert_array_equal(found, found.T)


def test_distances_to_long_barycenters():
    frame, _ = mixed(["own", "shared"], 1500)
    squares = sda.pairwise_distances(frame, sda.barycenter(frame)).to_numpy() ** 2
    assert squares.sum() == pytest.approx(sda.inertia(frame).total, rel=1e-10)
    assert_allclose(sda.pairwise_distances(sda.barycenter(frame), frame).T ** 2, squares)


def test_near_duplicates_keep_their_digits():
    x = np.r_[np.random.default_rng(0).normal(0, 1e3, 700), 1e3, 1e3 + 1e-7, 1e3]
    assert_allclose(sda.pairwise_distances(pd.Series(x)), abs(x[:, None] - x), 1e-9)


def own_weights(kind, n=600, k=8):
    """Bins in which the knots of many cells are awkward in the same way."""
    rng = np.random.default_rng(0)
    edges, weight = np.sort(rng.normal(size=(n, 2 * k))), rng.gamma(2, size=(n, k))
    lower, upper = edges[:, ::2], edges[:, 1::2]  # with gaps
    if kind == "counts":
        weight, upper = (
            rng.multinomial(12, np.ones(k) / k, n) / 1,
            np.where(weight < 1, lower, upper),
        )
    elif kind == "steep":
        weight = 10 ** rng.uniform(-9, 0, (n, k))
    elif kind == "crowded":  # each tile has its knots in a few buckets
        weight[:, 0] = np.where(np.arange(n) < 512, 1, 1e3)
        weight[:512:2] = 1 + 1e-9 * weight[:512:2]
    elif kind == "far":
        lower, upper = (np.round(x * 2**20) / 2**20 + 2**20 for x in (lower, upper))
    cells = np.stack([lower, upper, weight / weight.sum(1, keepdims=True)], axis=-1)
    cells[-1], cells[-2], cells[1] = cells[0], cells[2] + [1e-7, 1e-7, 0], cells[0]
    return [cell[cell[:, 2] > 0] for cell in cells]


@pytest.mark.parametrize("kind", ["plain", "counts", "steep", "crowded", "far"])
def test_many_cells_with_their_own_weights(kind):
    cells = own_weights(kind)
    frame, some = table(cells), np.r_[:4, 300, 511, 512, 597:600]
    found = sda.pairwise_distances(frame).to_numpy()
    assert_array_equal(found, found.T)
    assert found[0, 1] == found[0, -1] == np.diag(found).max() == 0
    expected = [[d.mallows(cells[i], cells[j]) for j in some] for i in some]
    assert_allclose(found[np.ix_(some, some)], expected, 1e-8, 1e-9 if kind == "far" else 1e-15)
    # A few units at a time are compared bin by bin.
    assert_allclose(found[:, -32:], sda.pairwise_distances(frame, frame[-32:]), 1e-9, 1e-15)
    assert_allclose(sda.pairwise_distances(frame, frame[:-520:-1]), found[:, :-520:-1], 1e-9, 1e-15)


def test_near_vectors_keep_their_digits():
    x = np.random.default_rng(0).normal(0, 1e3, (600, 6))
    x[[1, -1, -2]] = x[0], x[0], x[2] + 1e-7
    assert_allclose(sda.pairwise_distances(pd.DataFrame(x)), cdist(x, x), 1e-9)


def test_euclidean():
    weights = np.random.default_rng(0).dirichlet(np.ones(3), 5)
    frame = pd.DataFrame({"x": sda.histograms([0, 1, 2, 4], weights)})
    assert_allclose(sda.pairwise_distances(frame, metric="euclidean"), cdist(weights, weights))
    sparse = pd.DataFrame({"x": sda.parse(["{[2, 4], 1}"])})
    assert_allclose(sda.pairwise_distances(frame, sparse, "euclidean"), cdist(weights, [[0, 0, 1]]))


def test_euclidean_on_other_bins_needs_edges():
    cells, edges = awkward(6, 0), [-30, 0.1, 2.3, 30]
    frame, masses = table(cells), np.diff([[d.cdf(cell, x) for x in edges] for cell in cells])
    found = sda.pairwise_distances(frame, metric="euclidean", edges={"x0": edges})
    assert_allclose(found, cdist(masses, masses), atol=1e-14)
    with pytest.raises(ValueError, match="'x0'.*edges="):
        sda.pairwise_distances(frame, metric="euclidean")
    with pytest.raises(ValueError, match="variable 'x0'.*outside the edges"):
        sda.pairwise_distances(frame, metric="euclidean", edges=[0, 1])


def test_bad_input():
    frame = table(awkward(2, 0), [None, *awkward(1, 0)])
    with pytest.raises(ValueError, match="Unit 0, variable 'x1'.*missing.*dropna"):
        sda.pairwise_distances(frame)
    with pytest.raises(ValueError, match=r"other lacks \['x1'\]"):
        sda.pairwise_distances(frame, frame[["x0"]])
    with pytest.raises(ValueError, match="metric must be one of"):
        sda.pairwise_distances(frame, metric="cosine")
    with pytest.raises(MemoryError, match=r"72,000\.0 GB"):
        sda.pairwise_distances(pd.Series(np.zeros(3_000_000)))


@pytest.mark.parametrize("metric", ["mallows", "gowda_diday"])
@pytest.mark.parametrize("k", [1, 12])
def test_nearest_units_are_those_of_the_matrix(metric, k, monkeypatch):
    monkeypatch.setattr(sda.stats.distances, "BLOCK_SIDE", 8)
    table = pd.DataFrame({"x": sda.intervals(np.arange(30) ** 2 % 17, 20 + np.arange(30) % 2)})
    for other in (None, table[10:]):
        matrix = sda.pairwise_distances(table, other, metric).round(12)
        matrix = matrix + (np.diag(np.full(30, np.inf)) if other is None else 0)
        found = sda.nearest(table, other, k=k, metric=metric)
        assert_allclose(found["distance"], np.sort(matrix)[:, :k].ravel(), atol=1e-12)
        assert_allclose(
            matrix.stack()[list(found["neighbour"].items())], found["distance"], atol=1e-12
        )
    with pytest.raises(ValueError, match="k must be a whole number from 1 to 29"):
        sda.nearest(table, k=30)
