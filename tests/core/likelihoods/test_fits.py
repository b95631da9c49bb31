"""The Gaussian and Skew-Normal fits of the core."""

from functools import partial

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

from sda_jax import core
from tests.core.likelihoods.test_densities import parameters

N = 150
WEIGHTS = np.arange(N) % 3.0


def skewed(seed, n=N):
    mean, cholesky, a = parameters(0)
    return np.asarray(core.sample_skew_normal(jax.random.key(seed), mean, cholesky, a / 2, (n,)))


def mask(configuration):
    return core.configuration_mask(configuration, 2)


def test_gaussian_in_blocks_and_groups():
    y, groups = skewed(0, 9000) + 1e6, np.arange(9000) % 3
    y[groups == 1] += 1e5
    means = np.array([y[groups == g].mean(0) for g in range(3)])
    fit = core.fit_gaussian(y, None, jnp.stack([mask("C1"), mask("C3")]), groups, 3)
    covariance = np.cov((y - means[groups]).T, ddof=0) * mask("C3")
    assert_allclose(fit.mean, means)
    assert_allclose(fit.covariance[1], covariance, 1e-8)
    density = stats.multivariate_normal(cov=covariance).logpdf(y - means[groups])
    assert fit.log_likelihood[1] == pytest.approx(density.sum())


def test_constant_within_large_groups_is_singular():
    groups = np.arange(200_000) % 2
    assert core.fit_gaussian(0.1 + 0.7 * groups[:, None], groups=groups, n_groups=2).singular


def test_singularity_does_not_depend_on_units():
    y = skewed(0) * [1e-9, 1, 1e9, 1]
    assert not core.fit_gaussian(y).singular
    for column in (3 * y[:, 0] + 1e-18 * y[:, 2], np.full(N, 0.1)):
        z = np.column_stack([y[:, :3], column])
        for fit in (core.fit_gaussian(z), core.fit_skew_normal(z)):
            assert fit.singular
            assert np.isnan(fit.log_likelihood)


@pytest.mark.parametrize("penalized", [False, True])
@pytest.mark.parametrize("configuration", ["C1", "C2", "C3", "C4"])
def test_no_free_parameter_improves_the_skew_normal(configuration, penalized):
    design = np.column_stack([np.ones(N), np.linspace(5, 7, N)])
    y = skewed(1) + design @ np.arange(8.0).reshape(2, 4)
    fit = core.fit_skew_normal(y, WEIGHTS, mask(configuration), design, penalized=penalized)

    def likelihood(mean, cholesky, a):
        return WEIGHTS @ core.skew_normal_logpdf_free(
            y, design @ mean, cholesky * mask(configuration), a
        )

    def objective(*x):
        return likelihood(*x) - penalized * 0.875913 * jnp.log1p(0.85625 * x[2] @ x[2])

    assert fit.converged
    assert fit.log_likelihood == pytest.approx(float(likelihood(*fit[:3])), abs=1e-6)
    assert not (fit.cholesky * ~mask(configuration)).any()
    mean, cholesky, a = jax.grad(objective, (0, 1, 2))(*fit[:3])
    outwards = fit.at_boundary * (a @ fit.a) / 999
    assert outwards >= 0
    assert_allclose(np.hstack([mean.ravel(), cholesky.ravel(), a - outwards * fit.a]), 0, atol=1e-4)


def test_one_coordinate_is_scipys_fit():
    y = stats.skewnorm(4, 1, 2).rvs(400, random_state=0)
    best = optimize.minimize(lambda x: -stats.skewnorm.logpdf(y, *x).sum(), [4, 1, 2], tol=1e-10)
    fit = core.fit_skew_normal(y[:, None])
    location, scale, shape = (x.item() for x in core.free_to_direct(*fit[:3]))
    assert_allclose([shape, location, scale**0.5], best.x, 1e-4)
    assert fit.log_likelihood == pytest.approx(-best.fun, abs=1e-7)


def test_symmetric_data_are_no_worse_than_gaussian():
    y = stats.norm.ppf(np.linspace(0, 1, 402)[1:-1, None])
    fit = core.fit_skew_normal(y)
    assert fit.converged
    assert 0 <= fit.log_likelihood - core.fit_gaussian(y).log_likelihood + 1e-9 < 1e-5
    chex.assert_tree_all_finite(jax.grad(lambda y: core.fit_skew_normal(y).log_likelihood)(y))


@pytest.mark.parametrize("fit", [core.fit_gaussian, core.fit_skew_normal])
def test_weights_are_frequencies(fit):
    y = skewed(2)
    repeated = y.repeat(WEIGHTS.astype(int), 0)
    chex.assert_trees_all_close(
        fit(y, WEIGHTS, mask("C3"))[:4], fit(repeated, np.ones(N), mask("C3"))[:4], atol=1e-6
    )


@partial(jax.jit, static_argnums=0)
def projection_and_gradient(fit, y, weights, used, free):
    """A random combination of the numbers of a fit to the `used` units, and its gradient."""

    def projection(y, weights):
        options = {"tol": 0.0} if fit is core.fit_skew_normal else {}
        found, rng = fit(y, weights * used, free, **options), np.random.default_rng(0)
        return sum(jnp.vdot(x, rng.normal(size=x.shape)) for x in found[:4])

    return jax.value_and_grad(projection, (0, 1))(y, weights)


@pytest.mark.parametrize(
    ("fit", "n", "configuration"),
    [
        (core.fit_gaussian, 20, "C3"),
        (core.fit_skew_normal, N, "C1"),
        (core.fit_skew_normal, N, "C3"),
        (core.fit_skew_normal, 20, "C3"),
    ],
)
def test_derivatives_in_data_and_weights(fit, n, configuration):
    y, weights, used, free = skewed(3), 1 + WEIGHTS, np.arange(N) < n, mask(configuration)
    if fit is core.fit_skew_normal:
        assert fit(y, weights * used, free).at_boundary == (configuration == "C3")
    rng = np.random.default_rng(1)
    dy, dw = rng.normal(size=y.shape), rng.normal(size=N)
    (ahead, _), (behind, _), (_, gradient) = (
        projection_and_gradient(fit, y + h * dy, weights + h * dw, used, free)
        for h in (1e-5, -1e-5, 0)
    )
    slope = np.vdot(gradient[0], dy) + np.vdot(gradient[1], dw)
    assert slope == pytest.approx(float(ahead - behind) / 2e-5, rel=1e-3, abs=1e-3)


@pytest.mark.slow
def test_a_thousand_data_sets_in_one_call():
    y = skewed(4, 40_000).reshape(1000, 40, 4)[..., :2]

    def both(y):
        return core.fit_gaussian(y), core.fit_skew_normal(y, n_init=4)

    gaussian, fits = jax.jit(jax.vmap(both))(y)
    assert fits.converged.all()
    assert (fits.log_likelihood >= gaussian.log_likelihood - 1e-9).all()
    assert fits.log_likelihood[7] == pytest.approx(both(y[7])[1].log_likelihood)


def test_float32():
    y = skewed(5) + 100
    exact = jax.tree.map(np.asarray, core.fit_skew_normal(y))
    with jax.enable_x64(False):
        fit = core.fit_skew_normal(y)
        chex.assert_type(fit[:4], np.float32)
        assert fit.converged
        assert_allclose(
            np.r_[fit.mean, fit.log_likelihood], np.r_[exact.mean, exact.log_likelihood], 1e-4
        )


@pytest.mark.parametrize("strength", [1.0, 0.4])
@pytest.mark.slow
def test_screening_reaches_the_maximum_of_all_the_data(strength):
    mean, cholesky, a = parameters(3)
    truth = mean, cholesky, strength * a
    y = core.sample_skew_normal(jax.random.key(0), *truth, (30_000,))
    fit = core.fit_skew_normal(y)

    def likelihood(x):
        return core.skew_normal_logpdf_free(y, *x).sum()

    assert 0 < fit.log_likelihood - likelihood(truth) < 25
    chex.assert_trees_all_close(
        jax.grad(likelihood)(fit[:3]), jax.tree.map(np.zeros_like, truth), atol=0.01
    )


def test_the_default_search_finds_the_maximum_of_many_plain_starts():
    # Symmetric units have many maxima of nearly one height. A lone start is not screened.
    y, rng = np.random.default_rng(0).normal(size=(N, 4)), np.random.default_rng(1)

    def plain(a):
        return core.fit_skew_normal(y, n_init=1, start=(np.eye(4), a)).log_likelihood

    found = jax.vmap(plain)(rng.normal(size=(64, 4)))
    assert found.max() - found.min() > 0.5
    assert core.fit_skew_normal(y).log_likelihood >= found.max() - 1e-6


def test_no_program_can_block_on_lapack():
    y = jnp.ones((3, 30, 4))
    for function in (
        lambda x: core.fit_skew_normal(x).a,
        lambda x: core.nonnegative_least_squares(x, x[:, 0]).x,
    ):
        assert "lapack" not in jax.jit(jax.vmap(jax.jacfwd(function))).lower(y).as_text()
