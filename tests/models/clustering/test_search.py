"""The effort of the search for a partition, and the assignment that it leaves."""

import jax
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import cluster

import sda_jax as sda
from sda_jax import core
from sda_jax.core.clustering import kmeans
from sda_jax.runtime.compiling import in_float64
from sda_jax.tables.sources.source import Source
from tests import fits


def noise(n, width, seed):
    return pd.DataFrame(np.random.default_rng(seed).normal(size=(n, width)))


@pytest.mark.parametrize(("n", "width"), [(100, 4), (300, 40)])
def test_the_default_search_beats_ten_starts_of_scikit_learn(n, width):
    for seed in range(5):
        table = noise(n, width, seed) * 0.7 ** np.arange(width)  # few axes hold its inertia
        peer = cluster.KMeans(8, n_init=10, random_state=seed).fit(table)
        assert sda.KMeans(8).fit(table).inertia_ <= peer.inertia_


@pytest.mark.parametrize(("n_init", "expected"), [(None, kmeans.ROUND), (19, 19)])
def test_starts_that_agree_end_the_search_unless_their_number_is_given(
    n_init, expected, monkeypatch
):
    counts, race = [], kmeans.race

    def counted(algorithm, starts, *args):
        seeded = (starts.parameters.sizes == 1).all(1) & ~jax.numpy.isnan(starts.score)
        jax.debug.callback(counts.append, seeded.sum())
        return race(algorithm, starts, *args)

    monkeypatch.setattr(kmeans, "race", counted)
    vectors = noise(33, 2, 0).to_numpy() + 100 * (np.arange(33) % 3)[:, None]
    with in_float64():
        fit = core.fit_kmeans(
            core.Points(vectors), n_clusters=3, key=jax.random.key(0), n_init=n_init
        )
        assert_array_equal(fit.memberships.sum(0), 11)
    jax.effects_barrier()
    assert sum(map(int, counts)) == expected


def test_a_few_far_units_are_found_among_noise_that_outweighs_them():
    table = noise(4000, 40, 0)
    table.iloc[:3] += 7
    labels = sda.KMeans(3).fit(table).labels_
    assert_array_equal(np.flatnonzero(labels == labels[0]), [0, 1, 2])


def test_a_unit_between_two_prototypes_gets_the_label_that_predict_gives():
    for seed in range(6):
        x = np.random.default_rng(seed).permutation([0.1, 0.1, 0.2, 0.3, 0.3])
        table, weights = pd.DataFrame({"x": x}), 1.0 * (x != 0.2)
        model = sda.KMeans(2).fit(table, sample_weight=weights)
        assert_array_equal(model.labels_, model.predict(table))


def test_a_stored_table_is_read_three_times(tmp_path, monkeypatch):
    table, reads, batches = fits.make_table()[fits.CELLS], [], Source.batches
    sda.write(table, tmp_path / "table.parquet")

    def counted(source):
        yield from batches(source)
        reads.append(source)

    stored = sda.scan(tmp_path / "table.parquet")
    with monkeypatch.context() as patch:
        patch.setattr(Source, "batches", counted)
        model = sda.KMeans(3, n_init=2).fit(stored)
    assert len(reads) == 3
    expected = sda.inertia(table, model.labels_).by_group_and_variable
    assert_allclose(model.decomposition().by_group_and_variable, expected, 1e-9)
