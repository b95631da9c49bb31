"""ln Φ, the Gaussian and Skew-Normal densities, their charts and their samplers."""

from functools import cache

import chex
import jax
import jax.numpy as jnp
import mpmath as mp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

from sda_jax import core
from tests import definitions as d

PRECISIONS = pytest.mark.parametrize(("x64", "tolerance"), [(True, 1e-11), (False, 1e-4)])


def parameters(seed, size=4):
    rng = np.random.default_rng(seed)
    cholesky = np.tril(rng.normal(size=(size, size)), -1) + np.diag(rng.uniform(0.5, 2, size))
    return core.FreeParameters(rng.normal(size=size), cholesky, 3 * rng.normal(size=size))


def exact_log_ndtr(x):
    """ln Φ and two derivatives, with enough digits for what cancels in the second."""
    with mp.workdps(40 + 4 * int(np.log10(1 + abs(x)))):
        x = mp.mpf(x)
        tail = mp.ncdf(-abs(x))
        value, cdf = (mp.log(tail), tail) if x < 0 else (mp.log1p(-tail), 1 - tail)
        ratio = mp.npdf(x) / cdf
        return value, ratio, -ratio * (x + ratio)


@jax.jit
@jax.vmap
def log_ndtr_and_derivatives(x):
    first = jax.grad(core.log_ndtr)
    return jnp.stack([f(x) for f in (core.log_ndtr, first, jax.grad(first))])


@PRECISIONS
def test_log_ndtr_and_two_derivatives_in_both_tails(x64, tolerance):
    far = 10.0 ** np.arange(2, 150 if x64 else 18, 3)
    x = np.r_[-far, np.linspace(-40, 37 if x64 else 12, 309), -4.5 - 1e-6, -2 - 1e-6]
    x = x.astype(np.float64 if x64 else np.float32)
    with jax.enable_x64(x64):
        found = np.asarray(log_ndtr_and_derivatives(np.r_[x, x.dtype.type(1e4)]))
    assert found[-1].tolist() == [0, 0, 0]
    assert_allclose(found[:-1], np.array(list(map(exact_log_ndtr, x.tolist())), float), tolerance)


def exact_logpdf(y, mean, l00, l10, l11, a0, a1):
    """The direct form at the parameters of a bivariate free chart, in mpmath."""
    factor, a = mp.matrix([[l00, 0], [l10, l11]]), mp.matrix([a0, a1])
    delta = a / mp.sqrt(1 + (a.T * a)[0])
    q = 1 - 2 / mp.pi * (delta.T * delta)[0]
    shift = factor * delta * mp.sqrt(2 / mp.pi / q)
    scale, e = factor * factor.T + shift * shift.T, mp.matrix([y - mean, y / 2]) + shift
    slope = mp.sqrt(q) * factor.T**-1 * a
    gaussian = -mp.log(2 * mp.pi) - (mp.log(mp.det(scale)) + (e.T * scale**-1 * e)[0]) / 2
    return mp.log(2) + gaussian + mp.log(mp.ncdf((slope.T * e)[0]))


@cache
def exact_logpdf_and_derivatives(*point):
    orders, hessian = np.eye(7, dtype=int), np.zeros((7, 7))
    with mp.workdps(40):
        gradient = [mp.diff(exact_logpdf, point, i.tolist()) for i in orders]
        for i, j in zip(*np.tril_indices(7), strict=True):
            order = (orders[i] + orders[j]).tolist()
            hessian[i, j] = hessian[j, i] = mp.diff(exact_logpdf, point, order)
        return exact_logpdf(*map(mp.mpf, point)), gradient, hessian


@jax.jit
def logpdf_and_derivatives(point):
    def logpdf(x):
        factor = jnp.array([[x[2], 0], [x[3], x[4]]])
        return core.skew_normal_logpdf_free(
            jnp.array([x[0], x[0] / 2]), jnp.array([x[1], 0]), factor, x[5:]
        )

    return [f(point) for f in (logpdf, jax.grad(logpdf), jax.hessian(logpdf))]


@PRECISIONS
@pytest.mark.parametrize("y", [-1000, -30, -1, 0.5, 30, 1000])
def test_log_density_and_two_derivatives_in_both_tails(x64, tolerance, y):
    point = [y, 0.25, 1.5, 0.5, 0.75, 3, -1]
    with jax.enable_x64(x64):
        found = jax.tree.map(np.asarray, logpdf_and_derivatives(jnp.array(point, float)))
    for value, truth in zip(found, exact_logpdf_and_derivatives(*point), strict=True):
        truth = np.array(truth, float)
        assert_allclose(value, truth, tolerance, tolerance * np.abs(truth).max() / 10)


@given(st.integers(0, 10**6))
def test_three_charts_give_one_density(seed):
    free, y = parameters(seed), np.random.default_rng(seed).normal(size=(5, 4))
    centred, direct = core.free_to_centered(*free), core.free_to_direct(*free)
    expected = d.skew_normal_logpdf(y, *map(np.asarray, direct))
    assert_allclose(core.skew_normal_logpdf_free(y, *free), expected, 1e-9)
    assert_allclose(core.skew_normal_logpdf(y, *centred), expected, 1e-8)
    chex.assert_trees_all_close(core.direct_to_free(*direct), free, atol=1e-8)
    chex.assert_trees_all_close(core.centered_to_free(*centred), free, atol=1e-7)


def test_centred_parameters_are_the_moments():
    free = parameters(0, 1)
    location, scale, shape = (x.item() for x in core.free_to_direct(*free))
    expected = stats.skewnorm(shape, location, scale**0.5).stats("mvs")
    assert_allclose([x.item() for x in core.free_to_centered(*free)], expected)


def test_zero_skewness_is_gaussian_and_smooth():
    (mean, cholesky, a), y = parameters(1), np.random.default_rng(0).normal(size=(6, 4))
    covariance = cholesky @ cholesky.T
    expected = stats.multivariate_normal(mean, covariance).logpdf(y)
    assert_allclose(core.gaussian_logpdf(y, mean, covariance), expected)
    assert_allclose(core.skew_normal_logpdf(y, mean, covariance, 0 * a), expected)
    hessian = jax.jit(jax.hessian(lambda x: core.skew_normal_logpdf_free(y, *x).sum()))(
        (mean, cholesky, 0 * a)
    )
    chex.assert_tree_all_finite(hessian)
    assert np.isnan(core.skew_normal_logpdf(y, mean, covariance, np.full(4, 0.99))).all()
    assert np.isnan(core.gaussian_logpdf(y, mean, -covariance)).all()


def test_densities_broadcast():
    stack = jax.tree.map(lambda *leaves: np.stack(leaves), *map(parameters, range(3)))
    y = np.random.default_rng(0).normal(size=(5, 4))
    found = core.skew_normal_logpdf(y[:, None], *core.free_to_centered(*stack))
    assert_allclose(found[:, 2], core.skew_normal_logpdf_free(y, *parameters(2)))


def test_samplers():
    free, key = parameters(2), jax.random.key(0)
    mean, covariance, skewness = core.free_to_centered(*free)
    skewed = np.asarray(core.sample_skew_normal(key, *free, (400_000,)))
    for y in (skewed, np.asarray(core.sample_gaussian(key, mean, covariance, (400_000,)))):
        assert_allclose(y.mean(0), mean, atol=0.02)
        assert_allclose(np.cov(y.T), covariance, atol=0.05)
    assert_allclose(stats.skew(skewed), skewness, atol=0.02)
    score = jax.grad(lambda x: core.skew_normal_logpdf_free(skewed, *x).mean())(free)
    chex.assert_trees_all_close(score, jax.tree.map(np.zeros_like, free), atol=0.05)


def test_coordinates_and_masks():
    cells = core.Intervals(np.array([[0.0, 1]]), np.array([[2.0, 5]]))
    assert_allclose(core.to_coordinates(cells), [[1, 3, np.log(2), np.log(4)]])
    assert_allclose(
        core.from_coordinates(core.to_coordinates(cells)).arrays, cells.arrays, atol=1e-15
    )
    assert_allclose(core.configuration_mask("C2", 2), np.kron(np.ones((2, 2)), np.eye(2)))
    assert_allclose(core.configuration_mask("C3", 2), np.kron(np.eye(2), np.ones((2, 2))))
