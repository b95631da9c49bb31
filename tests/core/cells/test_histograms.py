"""Ties, extremes, long cells and algebraic properties."""

from dataclasses import replace

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from jax.test_util import check_grads
from numpy.testing import assert_allclose

from sda_jax import core
from tests import definitions as d
from tests.samples import any_cell, awkward, cell_of, pytree, sharing


def one(*bins):
    return core.Histograms(*np.array(bins, float).T)


def pick(h, index):
    return jax.tree.map(lambda leaf: leaf[index], h)


@given(any_cell(), any_cell())
def test_distances_with_tied_levels(a, b):
    x, y = pytree([a]), pytree([b])
    assert core.squared_mallows(x, y)[0] == pytest.approx(d.mallows(a, b) ** 2, abs=1e-11)
    assert core.distance_matrix(x, y)[0, 0] == pytest.approx(core.mallows(x, y)[0])
    assert core.wasserstein(x, y)[0] == pytest.approx(d.wasserstein(a, b), abs=1e-11)
    assert core.as_knots(x).inner_with(core.as_knots(y))[0] == pytest.approx(
        d.inner(a, b), abs=1e-11
    )


@given(any_cell(), any_cell(), any_cell())
def test_algebra_of_quantile_functions(a, b, c):
    a, b, c = (pytree([cell]) for cell in (a, b, c))
    assert core.mallows(a, c) <= core.mallows(a, b) + core.mallows(b, c) + 1e-12
    assert core.wasserstein(a, b) <= core.mallows(a, b) + 1e-12
    assert_allclose(core.inner(core.add(a, b), c), core.inner(a, c) + core.inner(b, c), atol=1e-10)
    assert_allclose(core.mallows(core.symmetric(a), core.symmetric(b)), core.mallows(a, b))
    assert_allclose(
        core.mean(core.pool(core.concatenate([a, b]))), core.mean(core.add(a, b)) / 2, atol=1e-12
    )


def test_quantile_is_right_continuous_and_skips_empty_bins():
    h = one((-9, -8, 0), (0, 1, 0.1), (1, 2, 0.2), (3, 4, 0), (5, 6, 0.7), (8, 9, 0))
    assert_allclose(core.quantile(h, np.array([0, 0.1, 0.3, 1])), [0, 1, 5, 6])
    assert np.isnan(core.quantile(h, np.array([-0.1, 1.1]))).all()


def test_point_mass_counts_in_the_cdf_and_in_the_bin_that_it_opens():
    h = one((0, 0, 0.25), (1, 1, 0.25), (2, 2, 0.5))
    assert_allclose(core.cdf(h, np.array([-1, 0, 0.5, 1, 2])), [0, 0.25, 0.25, 0.5, 1])
    assert_allclose(core.bin_weights(h, np.array([0.0, 1, 2])), [0.25, 0.75])


def test_levels_that_differ_by_rounding_are_one():
    a = one((0, 0, 0.1), (0, 0, 0.2), (1e6, 1e6, 0.7))
    assert core.mallows(a, one((0, 0, 0.3), (1e6, 1e6, 0.7))) == 0


@pytest.mark.parametrize("distance", [core.mallows, core.wasserstein, core.euclidean])
def test_gradient_is_finite_at_zero_distance(distance):
    h = pytree(awkward(8, 0))
    value, gradient = jax.value_and_grad(lambda x: distance(x, h).sum())(h)
    assert value < 1e-15
    chex.assert_tree_all_finite(gradient)


@pytest.mark.parametrize("combine", [core.barycenter, core.pool])
def test_gradient_through_knots_that_tie_across_cells(combine):
    edges = np.array([[0.0, 1, 3], [0, 1, 5], [1, 1, 3]])
    h = core.Histograms(edges[:, :-1], edges[:, 1:], np.array([[0.25, 0.75]] * 3))
    through = jax.grad(lambda x: core.mean(combine(x)))(h)
    chex.assert_trees_all_close(through, jax.grad(lambda x: core.mean(x).mean())(h), atol=1e-12)
    target = one((0, 2, 0.4), (2, 7, 0.6))
    check_grads(
        lambda w: core.squared_mallows(combine(replace(h, weight=w)), target),
        (h.weight,),
        1,
        eps=1e-7,
    )


def test_zero_padding_does_not_blur_float32_gradients():
    h = jax.tree.map(np.nan_to_num, pytree([c + np.array([3e3, 3e3, 0]) for c in awkward(8, 0)]))
    gradients = []
    for x64 in (True, False):
        with jax.enable_x64(x64):
            loss = jax.grad(lambda x: core.squared_mallows(x, pick(h, np.arange(8)[::-1])).sum())
            gradients.append(np.asarray(loss(h).weight) * h.weight)
    assert_allclose(*gradients, atol=0.02)


@pytest.mark.parametrize("distance", [core.squared_mallows, core.distance_matrix])
def test_gradient_in_the_weights_where_levels_tie(distance):
    smooth = pytree([np.array([[0, 1, 0.25], [1, 4, 0.25], [4, 5, 0.5]])], 3)
    gaps = pytree([np.array([[0, 1, 0.25], [2, 3, 0.25], [7, 9, 0.5]])], 3)
    check_grads(lambda w: distance(replace(gaps, weight=w), smooth), (gaps.weight,), 1, eps=1e-7)
    check_grads(lambda w: distance(gaps, replace(smooth, weight=w)), (gaps.weight,), 1, eps=1e-7)


def test_gradient_reaches_the_bounds_of_a_point_mass():
    h = pytree([np.array([[1.0, 1, 1]]), np.array([[0.0, 2, 0.3], [2, 3, 0.7]])], 2)
    gradient = jax.grad(lambda x: core.mean(core.barycenter(x)))(h)
    assert_allclose([gradient.lower[0, 0], gradient.upper[0, 0]], 0.25)


@pytest.mark.parametrize("tiny", [1e-6, 1e-9, 1e-12, 1e-15, 1e-20, 1e-300])
def test_steep_bins_leave_no_trace(tiny):
    cells = [np.array([[0, 1, 0.3], [1, 50, tiny], [50, 51, 0.7]]), *awkward(5, 3)]
    h, t = pytree(cells), np.array([0.1, 0.55, 0.99])
    assert_allclose(
        core.quantile(core.barycenter(h), t), np.mean([d.quantile(c, t) for c in cells], 0), 1e-13
    )
    knots, points = core.as_knots(h), d.points(cells)
    assert_allclose(knots.inner_with(knots.sums(np.ones(6))), points @ points.sum(0), 1e-12)


@pytest.mark.parametrize(("ka", "kb"), [(40, 3), (300, 700), (3, 1500), (1500, 1)])
def test_long_cells(ka, kb):
    rng = np.random.default_rng(0)
    a, b = (sharing(2, k, np.r_[1, rng.integers(0, 3, k - 1)]) for k in (ka, kb))
    x, y = pytree(a, ka), pytree(b, kb)
    expected = np.array([[d.mallows(p, q) for q in b] for p in a])
    assert_allclose(core.mallows(x, y), np.diag(expected), 1e-11)
    assert_allclose(core.distance_matrix(x, y), expected, 1e-11)
    assert core.quantile(x, 0.4321)[1] == pytest.approx(d.quantile(a[1], 0.4321))


def test_distances_to_a_barycenter_do_not_expand_it_for_each_unit():
    n, k = 2000, 10
    h = core.Histograms(*[jax.ShapeDtypeStruct((n, k), float)] * 3)
    for function in (lambda x: core.mallows(x, core.barycenter(x)), core.distance_matrix):
        memory = jax.jit(function).lower(h).compile().memory_analysis()
        assert memory.temp_size_in_bytes < 8 * n * n * k / 3


def test_matrix_in_tiles_adds_variables():
    h = jax.tree.map(lambda leaf: leaf.reshape(300, 2, 7), pytree(awkward(600, 4)))
    pairs = pick(h, (slice(None), None)), h
    assert_allclose(core.distance_matrix(h) ** 2, core.squared_mallows(*pairs).sum(-1), atol=1e-10)
    assert_allclose(
        core.distance_matrix(h, metric="euclidean") ** 2,
        (core.euclidean(*pairs) ** 2).sum(-1),
        atol=1e-12,
    )


def test_embedded_and_knots_agree():
    h, w, groups = pytree(sharing(9, 5), 4), np.arange(1.0, 10), np.arange(9) % 3

    @jax.jit
    def everything(cells):
        total = cells.sums(w)
        huygens = core.huygens(cells, w, groups, n_groups=4)
        return cells.norms(), cells.inner_with(total), cells.squared_distances(total), huygens

    chex.assert_trees_all_close(everything(core.embed(h)), everything(core.as_knots(h)), rtol=1e-11)


def test_refining_changes_no_distribution():
    cells = awkward(4, 6)
    grid = np.r_[np.unique(np.concatenate([d.levels(cell) for cell in cells]).round(15)), 1, 1]
    assert_allclose(
        core.squared_mallows(core.refine(pytree(cells), grid), pytree(cells)), 0, atol=1e-12
    )


@pytest.mark.parametrize("x64", [True, False])
def test_embedded_matrix_keeps_small_distances_far_from_zero(x64):
    lower = np.array([1e5, 1e5 + 0.125, 2e5, 2e5])
    with jax.enable_x64(x64):
        cells = core.embed(core.Intervals(lower, lower + 1))
        assert_allclose(core.distance_matrix(cells), abs(lower[:, None] - lower), 1e-6)
        chex.assert_tree_all_finite(jax.grad(lambda e: core.distance_matrix(e).sum())(cells))


def test_float32_barycenter_of_many_units():
    cells = [cell + np.array([1000, 1000, 0]) for cell in awkward(3000, 7)]
    t = np.array([0.013, 0.51, 0.997])
    with jax.enable_x64(False):
        found = core.quantile(core.barycenter(pytree(cells)), t)
    assert_allclose(found, np.mean([d.quantile(cell, t) for cell in cells], 0), atol=2e-3)


def test_intervals_are_one_bin_and_stay_intervals():
    a = core.Intervals(np.array([0, 2]), np.array([2, 8]))
    assert_allclose(core.squared_mallows(pick(a, 0), pick(a, 1)), 16 + 4 / 3)
    assert core.barycenter(a).arrays == (1, 5)
    assert_allclose(core.add(a, core.scale(core.symmetric(a), 2)).arrays, [[-4, -14], [2, 4]])
    assert_allclose(cell_of(core.pool(a)), [[0, 2, 0.5], [2, 8, 0.5]])


def test_weights_without_a_unit_axis_keep_their_bins():
    h = pytree(sharing(5, 0), 4)
    short = core.barycenter(replace(h, weight=h.weight[0]))
    assert short.lower.shape == (4,)
    assert core.mallows(short, core.barycenter(h)) < 1e-12


def test_what_is_not_a_quantile_function_is_nan():
    h = pytree(awkward(3, 0))
    assert np.isnan(core.mean(core.scale(h, -1.0))).all()
    assert np.isnan(core.mean(core.weighted_sum(h, jnp.array([1.0, -1, 1]))))
    assert np.isnan(core.mallows(replace(h, weight=0 * h.weight), h)).all()
    crowded = core.group_barycenters(h, np.array([0, 0, 1]), 3, max_units=1)
    assert_allclose(crowded.weight.sum(-1), [np.nan, 1, 0])
