"""Sums over many cells in runs of knots, and covariances of variables that miss different units."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist

import sda_jax as sda
from sda_jax import core
from sda_jax.runtime.compiling import compute
from sda_jax.stats import covariances
from sda_jax.variables import sums
from tests import definitions as d
from tests.samples import awkward, mixed, pytree, table

LEVELS = np.linspace(0.0013, 0.9987, 23)


@pytest.fixture
def short_runs(monkeypatch):
    monkeypatch.setattr(sums, "RUN", 512)


@pytest.mark.usefixtures("short_runs")
@pytest.mark.parametrize("n_groups", [1, 3, 128])
def test_barycenters_carry_their_sums_from_run_to_run(n_groups):
    # With 128 groups of 32 knots, some end just where a run does.
    rng = np.random.default_rng(0)
    edges, weight = np.sort(rng.normal(size=(512, 16))), 10 ** rng.uniform(-9, 0, (512, 8))
    cells = np.stack([edges[:, ::2], edges[:, 1::2], weight / weight.sum(1)[:, None]], axis=-1)
    groups, weights = np.arange(512) % n_groups, rng.uniform(0.5, 2, 512)
    found = sda.barycenter(table(list(cells)), by=pd.Series(groups), weights=weights)["x0"]
    own = np.array([d.quantile(cell, LEVELS) for cell in cells])
    for g, cell in enumerate(d.cells_of(found)):
        expected = np.average(own[groups == g], 0, weights[groups == g])
        assert_allclose(d.quantile(cell, LEVELS), expected, 1e-7, 1e-9)


@pytest.mark.usefixtures("short_runs")
def test_covariances_add_up_over_stretches_of_levels():
    columns = [awkward(300, seed) for seed in (1, 2)]
    expected = d.covariance(list(zip(*columns, strict=True)))
    assert_allclose(sda.cov(table(*columns)), expected, 1e-10)


def test_distances_to_weighted_means():
    columns = [awkward(300, seed) for seed in (1, 2)]
    shares = np.random.default_rng(0).dirichlet(np.ones(300), 3)

    def distances(a, b, shares):
        return core.as_points(core.as_knots(a), core.as_knots(b)).shape_distances(shares, 2)

    for found, cells in zip(
        compute(distances, *map(pytree, columns), shares, heavy=True), columns, strict=True
    ):
        centred = [cell - np.array([1, 1, 0]) * d.moment(cell, 1) for cell in cells]
        points = d.points(centred)
        assert_allclose(found[:2], cdist(shares[:2] @ points, points, "sqeuclidean"), 1e-9)
        assert not found[2].any()


@pytest.mark.parametrize(
    ("kind", "method"), [("own", "mallows"), ("shared", "mallows"), ("own", "billard")]
)
def test_each_pair_has_its_own_units(kind, method, monkeypatch):
    frame, _ = mixed([kind] * 5, 30)
    rng = np.random.default_rng(0)
    missing, weights = rng.random(frame.shape) < 0.2, rng.integers(3, size=30)
    missing[:, 4] = missing[:, 3]
    frame = frame.mask(missing)
    arguments = {"table": frame, "method": method, "weights": weights}
    with monkeypatch.context() as patch:
        patch.setattr(covariances, "_covariances", None)  # no pair is taken alone
        found, correlations = sda.cov(**arguments), sda.corr(**arguments)
    for pair in ([0, 1], [2, 4], [3, 4]):
        arguments["table"] = frame.iloc[:, pair]
        assert_allclose(found.iloc[pair, pair], sda.cov(**arguments), 1e-10)
        assert_allclose(correlations.iloc[pair, pair], sda.corr(**arguments), 1e-10)


def test_pairs_whose_units_are_far_from_the_rest_keep_their_digits():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(30, 5))).mask(rng.random((30, 5)) < 0.1)
    frame.loc[:9, 0] += 1e9
    frame.loc[10:, 1] = np.nan
    shifted = frame[[0, 1]].dropna() - [1e9, 0]
    assert sda.corr(frame).loc[0, 1] == pytest.approx(shifted.corr().loc[0, 1], rel=1e-9)
    assert_allclose(sda.corr(frame).loc[2:, 2:], frame.corr().loc[2:, 2:], 1e-10)
    frame.loc[:9, 0] = 3.1
    with pytest.raises(ValueError, match="0 is constant on the units that have 1"):
        sda.corr(frame)
    frame.loc[:9, 0] = np.nan
    with pytest.raises(ValueError, match="No unit with a weight has a cell for 0 and 1"):
        sda.cov(frame)
