"""What `scan` reads and refuses, and how a table in parts is selected from."""

import pickle
import tempfile

import jax
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import sda_jax as sda
from sda_jax.core.numerics.sampling import systematic_sample
from sda_jax.runtime.units import Units


@pytest.fixture
def table():
    found = sda.datasets.make_intervals(50, 2, 2, random_state=0)
    found["h"] = sda.datasets.make_histograms(50, 1, 3, random_state=0)["x0"]
    return found.assign(kind=pd.Categorical(list("ab") * 25, list("bac")))


def scanned(table, folder, size=16):
    sda.write(table, folder / "table.parquet")
    return sda.scan(folder / "table.parquet", size)


INDEXES = [
    pd.RangeIndex(50),
    pd.RangeIndex(100, 0, -2, name="unit"),
    pd.Index([f"u{i}" for i in range(50)]),
    pd.MultiIndex.from_product([pd.CategoricalIndex(list("yx")), range(25)], names=["h", None]),
]


@pytest.mark.parametrize("index", INDEXES)
@pytest.mark.parametrize("numbered", [False, True])
def test_batches_keep_units_and_types(table, index, numbered, tmp_path):
    table = table.set_axis(index).set_axis(range(7, 12) if numbered else table.columns, axis=1)
    parts, names = scanned(table, tmp_path), list(table.columns[[4, 3, 0]])
    assert [len(batch) for batch in parts.batches()] == [16, 16, 16, 2]
    options = {"check_index_type": False, "check_column_type": False}
    assert_frame_equal(parts.to_pandas(), table, **options)
    assert_frame_equal(parts[names].to_pandas(), table[names], **options)
    assert parts[[]].to_pandas().index.equals(index)
    assert list(parts.drop(columns=names)) == list(table.columns[1:3])


def test_the_target_may_come_from_anywhere(table, tmp_path):
    parts, X = scanned(table, tmp_path), ["x0", "x1"]
    expected = sda.DSDRegression().fit(table[X], table["h"], np.arange(50))
    other = sda.scan(tmp_path / "table.parquet", 7)
    for y in (parts["h"], other["h"], table["h"], table["h"].array, sda.shard(table)["h"]):
        model = pickle.loads(pickle.dumps(sda.DSDRegression().fit(parts[X], y, np.arange(50))))
        assert_allclose(model.alpha_, expected.alpha_, atol=1e-12)
    assert model.predict(parts[X[::-1]]).index.equals(table.index)
    assert model.bootstrap(5).shape == (5, 5)
    with pytest.raises(ValueError, match="Row 0 is unit 0 in X but 49 in y"):
        sda.DSDRegression().fit(parts[X], table["h"][::-1])


@pytest.mark.slow
def test_small_stored_tables_give_the_same_models(table, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    parts, X = scanned(table, tmp_path), table[["x0", "x1"]]
    for model in (sda.IntervalMixture(2, True, "C4", n_init=16), sda.FuzzyCMeans(2, n_init=1)):
        found = pickle.loads(pickle.dumps(model.fit(parts[["x0", "x1"]])))
        assert_allclose(found.predict_proba(parts[["x1", "x0"]]), model.fit(X).predict_proba(X))
        assert repr(found.summary()) == repr(model.summary())
    assert [path.name for path in tmp_path.iterdir()] == ["table.parquet"]


def test_bad_input_is_named(table, tmp_path):
    table.loc[37, "x1"] = np.nan
    parts = scanned(table, tmp_path)
    model = sda.IntervalGaussian().fit(parts["x0"])
    sda.write(table[["x0"]], tmp_path / "other.parquet")
    sda.write(table[["x0"]].iloc[:0], tmp_path / "empty.parquet")
    sda.write(table, tmp_path / "table.csv")
    (tmp_path / "broken.pq").write_text("PAR1")
    cases = [
        (lambda: sda.IntervalGaussian().fit(parts[["x0", "x1"]]), "Unit 37, variable 'x1'"),
        (lambda: sda.IntervalGaussian().fit(parts["x0"], None, np.zeros(50)), "are zero"),
        (lambda: sda.IntervalGaussian().fit(parts["x0"], None, np.ones(49)), "each of the 50"),
        (lambda: sda.mean(sda.scan(tmp_path / "empty.parquet")), "no units"),
        (lambda: sda.RobustIntervalGaussian().fit(parts["x0"]), "use .to_pandas()"),
        (lambda: sda.likelihood_ratio_test(model, model), "one process's memory"),
        (lambda: model.score_samples(parts), "has the extra"),
        (lambda: parts["nothing"], "no variable 'nothing'"),
        (lambda: parts[:5], "selects variables"),
        (lambda: sda.scan(tmp_path / "*.parquet"), "All files must have the same"),
        (lambda: sda.scan([tmp_path / "other.parquet"] * 2), "names a file twice"),
        (lambda: sda.scan(tmp_path / "table.csv"), "needs Parquet files"),
        (lambda: sda.scan(tmp_path / "broken.pq"), "broken.pq cannot be read"),
        (lambda: sda.scan(tmp_path / "none*"), "No file matches"),
        (lambda: sda.scan(tmp_path / "table.parquet", 0), "batch_size"),
        (lambda: sda.shard(table, jax.devices()), "must be a jax.sharding.Mesh"),
        (lambda: sda.as_sharded(parts), "from sda.shard"),
        (lambda: sda.write(table[:9], tmp_path / "table.parquet") or sda.mean(parts), "changed"),
    ]
    for call, message in cases:
        with pytest.raises((ValueError, TypeError, KeyError, OSError), match=message):
            call()


def test_the_sample_is_that_of_the_core():
    chances = np.r_[0, np.random.default_rng(0).integers(3, size=999), 0.0]
    with jax.enable_x64(True):
        expected = np.asarray(systematic_sample(jax.numpy.asarray(chances), 64))
    rows = np.arange(1001.0)[:, None]
    units = Units(values=rows, weights=chances, n_own=1001, n_units=1001)
    assert_allclose(units.sample(64).values[:, 0], expected)


def test_own_weights_that_cannot_be_collected_are_refused(table, tmp_path, monkeypatch):
    def no_room(n_floats, what, remedy):
        if n_floats > 2000:
            raise MemoryError(remedy)

    monkeypatch.setattr(sda.tables.sources.exchange, "require_memory", no_room)
    parts = scanned(table, tmp_path)
    for call in (sda.var, sda.KMeans(2).fit):
        with pytest.raises(MemoryError, match="rebin"):
            call(parts["h"])
    assert_allclose(sda.var(parts["x0"]), sda.var(table["x0"]))


def test_many_separate_groups_share_one_temporary_file(tmp_path, monkeypatch):
    table = sda.datasets.make_intervals(400, 1, random_state=0).assign(y=np.arange(400) % 40)
    parts, opened, original = scanned(table, tmp_path, 128), [], tempfile.TemporaryFile
    monkeypatch.setattr(tempfile, "TemporaryFile", lambda: opened.append(original()) or opened[-1])
    found, expected = (
        sda.IntervalDiscriminant(pooled=False).fit(x[["x0"]], x["y"]) for x in (parts, table)
    )
    assert_allclose(found.covariances_, expected.covariances_)
    assert [file.closed for file in opened] == [True]
