"""Sums of cells at extreme scales, derivatives at the edge of the weights, batches and groups."""

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import sda_jax as sda
from sda_jax import core
from sda_jax.core.cells import bins
from tests import definitions as d

KEY = jax.random.key(0)


def cells_of_all_scales(sign, n=12, k=9):
    """Edges over 250 orders of magnitude, with point masses of weight 1e-9 at both ends."""
    rng = np.random.default_rng(0)
    edges = np.sort(sign * 10 ** rng.uniform(-200, 50, (n, k - 1)), axis=1)
    edges = np.column_stack([edges[:, 0], edges, edges[:, -1]])
    weight = np.pad(rng.dirichlet(np.ones(k - 2), n), [(0, 0), (1, 1)], constant_values=1e-9)
    return core.Histograms(edges[:, :-1], edges[:, 1:], weight / weight.sum(1, keepdims=True))


def rows_of(h):
    return list(np.stack(h.arrays, axis=-1))


@pytest.mark.parametrize("sign", [1, -1])
def test_a_pool_keeps_the_mass_of_bins_of_any_width(sign):
    h = cells_of_all_scales(sign)
    x = sign * 10.0 ** np.arange(-200, 50, 7)
    expected = [np.mean([d.cdf(cell, value) for cell in rows_of(h)]) for value in x]
    pooled = core.pool(h)
    assert pooled.weight.sum() == pytest.approx(1, rel=1e-13)
    assert_allclose(core.cdf(pooled, x), expected, atol=1e-13)


def test_a_pooled_column_keeps_its_mean_beside_a_very_narrow_bin():
    column = sda.histograms([[0, 1e-40, 1], [0, 0.5, 1], [0, 1e-310, 1]], [[1, 1]] * 3)
    assert sda.pool(pd.DataFrame({"x": column}))["x"].sda.mean().item() == pytest.approx(1 / 3)


@pytest.mark.parametrize(("sign", "few_bins"), [(-1, 10**6), (-1, 0), (1, 0)])
def test_a_barycenter_keeps_small_quantiles_beside_huge_ones(sign, few_bins, monkeypatch):
    monkeypatch.setattr(bins, "FEW_BINS", few_bins)
    groups, t = np.arange(12) % 3, np.linspace(0.013, 0.987, 15)
    h = core.scale(cells_of_all_scales(sign), np.array([1e60, 1, 1e-60])[groups])
    own = np.array([d.quantile(cell, t) for cell in rows_of(h)])
    centres = jax.jit(lambda h, g: core.group_barycenters.__wrapped__(h, g, 3))(h, groups)
    for g, cell in enumerate(rows_of(centres)):
        assert_allclose(d.quantile(cell, t), own[groups == g].mean(0), rtol=1e-9)


@pytest.mark.parametrize(("dtype", "reach", "error"), [("float32", 4, 1e-4), ("float64", 7, 1e-11)])
def test_gradients_of_sums_in_very_light_bins(dtype, reach, error):
    edges = np.tile(np.linspace(-reach, reach, 21), (40, 1))
    weight = np.diff(stats.norm.cdf(edges, np.random.default_rng(0).normal(0, 0.3, (40, 1))))
    centres = (edges[:, :-1] + edges[:, 1:]) / 2

    def mean(weight):
        h = core.Histograms(edges[:, :-1].astype(dtype), edges[:, 1:].astype(dtype), weight)
        return core.mean(core.barycenter(h))

    total = weight.sum(1, keepdims=True)
    expected = (centres - (weight * centres).sum(1, keepdims=True) / total) / total / 40
    assert_allclose(jax.jit(jax.grad(mean))(weight.astype(dtype)), expected, atol=error)


def test_a_unit_of_weight_zero_has_its_influence():
    y = np.random.default_rng(0).normal(size=(9000, 2)) + 3
    weights = np.r_[np.ones(4000), np.zeros(5000)]  # whole blocks of units have no weight
    start = core.Mixture(jnp.ones(1), jnp.zeros((1, 2)), jnp.eye(2)[None])

    def estimates(weights):
        mixture, gaussian = core.em_step(start, y, weights)[0], core.fit_gaussian(y, weights)
        found = mixture.means[0], gaussian.mean, mixture.covariances[0, 0], gaussian.covariance[0]
        return jnp.stack([x[0] for x in found])

    residual = y[:, 0] - y[:4000, 0].mean()
    squares = residual**2 - y[:4000, 0].var()
    expected = np.stack([residual, residual, squares, squares]) / 4000
    assert_allclose(jax.jit(jax.jacrev(estimates))(weights), expected, atol=1e-12)


def test_samplers_draw_anew_for_each_set_of_parameters():
    one = [np.zeros(2), np.eye(2), np.array([3.0, 1])]
    skewness = core.free_to_centered(*one).skewness
    for batched in range(3):
        some = [np.stack([x] * 4000) if i == batched else x for i, x in enumerate(one)]
        draws = core.sample_skew_normal(KEY, *some)
        assert_allclose(np.cov(draws.T), np.eye(2), atol=0.1)
        assert_allclose(stats.skew(draws), skewness, atol=0.15)
    draws = core.sample_gaussian(KEY, np.zeros((50, 1, 2)), np.stack([np.eye(2)] * 80))
    assert len(np.unique(draws)) == 8000


def test_groups_are_never_ignored():
    y, groups, weights = np.arange(12.0).reshape(6, 2) ** 2, np.arange(6) % 3, np.ones(6)
    cells = core.Intervals(y[:, 0], y[:, 1])
    with pytest.raises(TypeError, match="n_groups"):
        core.fit_gaussian(y, groups=groups)
    for form in (core.Embedded(y), core.as_knots(cells)):
        with pytest.raises(TypeError, match="n_groups"):
            form.sums(weights, groups)

    def too_few_groups(y, cells):
        return (
            core.Embedded(y).sums(weights, groups, 2).vector,
            core.huygens(core.Embedded(y), weights, groups, n_groups=2).within,
            core.fit_gaussian(y, groups=groups, n_groups=2).mean,
            core.mean(core.group_barycenters(cells, groups, 2)),
        )

    assert all(np.isnan(x).all() for x in jax.jit(too_few_groups)(y, cells))
