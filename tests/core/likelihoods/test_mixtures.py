"""EM and the trimmed likelihood, against scikit-learn and slow definitions."""

import warnings
from itertools import combinations

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.mixture import GaussianMixture

from sda_jax import core
from sda_jax.core.likelihoods.em import EM, MixtureStart, MixtureUnits
from sda_jax.core.likelihoods.mixture import layout_of
from sda_jax.core.likelihoods.trimmed import blame
from sda_jax.core.likelihoods.trimmed_edge import nearest_share
from sda_jax.core.numerics.sampling import systematic_sample
from tests import definitions

CONFIGURATIONS = ["C1", "C2", "C3", "C4"]


def problem(seed, n=700, k=3):
    rng = np.random.default_rng(seed)
    y = (
        rng.normal(size=(n, 4)) @ rng.normal(size=(4, 4))
        + rng.normal(0, 3, (k, 4))[np.arange(n) % k]
    )
    return core.Mixture(np.full(k, 1 / k), y[:k], np.tile(np.diag(y.var(0)), (k, 1, 1))), y


@jax.jit
def steps(mixture, y, weights, mask, pooled):
    return jax.lax.scan(lambda m, _: core.em_step(m, y, weights, mask, pooled), mixture, length=8)


@given(st.integers(0, 999), st.sampled_from(CONFIGURATIONS), st.booleans())
def test_a_step_never_lowers_the_likelihood(seed, configuration, pooled):
    (start, y), mask = problem(seed), core.configuration_mask(configuration, 2)
    weights = np.random.default_rng(seed).gamma(2, size=len(y))
    end, likelihoods = steps(start, y, weights, mask, pooled)
    assert (np.diff(likelihoods) > -1e-8).all()
    assert_allclose(likelihoods[0], weights @ definitions.mixture_logpdf(y, *start), rtol=1e-11)
    assert not np.asarray(end.covariances)[:, ~np.asarray(mask)].any()


@pytest.mark.parametrize(
    ("kind", "configuration", "pooled"),
    [("full", "C1", False), ("tied", "C1", True), ("diag", "C4", False)],
)
def test_steps_are_those_of_scikit_learn(kind, configuration, pooled):
    start, y = problem(1)
    precisions = np.linalg.inv(start.covariances)
    forms = {"full": lambda x: x, "tied": lambda x: x[0], "diag": lambda x: np.einsum("kii->ki", x)}
    peer = GaussianMixture(3, covariance_type=kind, max_iter=8, tol=0, reg_covar=0)
    peer.set_params(
        weights_init=start.weights, means_init=start.means, precisions_init=forms[kind](precisions)
    )
    with warnings.catch_warnings(action="ignore"):
        peer.fit(y)
    end, _ = steps(start, y, np.ones(len(y)), core.configuration_mask(configuration, 2), pooled)
    assert_allclose(end.weights, peer.weights_, rtol=1e-9)
    assert_allclose(end.means, peer.means_, rtol=1e-9)
    assert_allclose(forms[kind](end.covariances), peer.covariances_, rtol=1e-9)
    assert_allclose(core.mixture_logpdf(y, end), peer.score_samples(y), rtol=1e-9)


def test_statistics_add_up_and_ignore_padding():
    start, y = problem(2)
    whole = core.e_step(start, y)
    halves = jax.tree.map(jnp.add, core.e_step(start, y[:350]), core.e_step(start, y[350:]))
    chex.assert_trees_all_close(halves, whole, rtol=1e-10)
    padded = core.Mixture(np.r_[start.weights, 0], *(np.r_[x, x[:1] * np.nan] for x in start[1:]))
    weights = np.r_[np.ones(700), 0]
    found, likelihood = core.em_step(padded, np.r_[y, y[:1] * np.nan], weights)
    assert found.weights[3] == 0
    assert_allclose(likelihood, whole.log_likelihood, rtol=1e-12)
    chex.assert_trees_all_close(
        jax.tree.map(lambda x: x[:3], found), core.m_step(start, whole), rtol=1e-9
    )


def test_gradients_of_a_step_and_of_the_density_agree():
    start, y = problem(3, 50)
    step = jax.grad(lambda m: core.em_step(m, y)[1])(start)
    chex.assert_trees_all_close(step, jax.grad(lambda m: core.mixture_logpdf(y, m).sum())(start))


def test_a_step_is_accurate_in_float32_far_from_the_origin():
    start, y = problem(4)
    expected = core.em_step(start, y)[0]
    moved = jax.tree.map(np.float32, (start._replace(means=start.means + 1000), y + 1000))
    found = core.em_step(*moved)[0]
    assert found.means.dtype == np.float32
    assert_allclose(found.covariances, expected.covariances, rtol=2e-3, atol=2e-3)


def test_search_in_float32_under_vmap_finds_the_groups():
    y = np.float32(
        np.random.default_rng(0).normal(size=(2, 90, 2)) + 9 * (np.arange(90) % 3)[:, None]
    )
    with jax.enable_x64(False):
        fits = jax.vmap(
            lambda y: core.fit_mixture(y, n_components=3, key=jax.random.key(0), n_init=16)
        )(y)
    assert fits.converged.all()
    assert_allclose(np.sort(fits.mixture.means[..., 0]), [[0, 9, 18]] * 2, atol=0.6)


@pytest.mark.parametrize("configuration", CONFIGURATIONS)
def test_trimmed_fit_is_the_best_of_all_subsets(configuration):
    y = np.random.default_rng(5).standard_t(3, (14, 4))
    best = max(
        definitions.gaussian_likelihood(y[list(rows)], configuration)
        for rows in combinations(range(14), 11)
    )
    mask = core.configuration_mask(configuration, 2)
    fit = core.fit_trimmed(y, None, mask, key=jax.random.key(0), share=11 / 14)
    assert_allclose(fit.log_likelihood, best, rtol=1e-10)
    assert_allclose(fit.mean, y[np.asarray(fit.kept) > 0.5].mean(0), atol=1e-12)


def test_units_at_the_limit_share_what_is_left():
    kept = nearest_share(jnp.array([5.0, 0, 2, 2, jnp.inf]), jnp.array([1.0, 2, 1, 3, 1]), 0.5)
    assert_allclose(kept, [0, 2, 0.5, 1.5, 0])


def test_blame_leaves_out_the_variable_that_helps_most():
    rng = np.random.default_rng(6)
    covariance, residual = np.cov(rng.normal(size=(8, 12))), rng.normal(size=8)

    def square(variables):
        i = [*variables, *(j + 4 for j in variables)]
        return residual[i] @ np.linalg.solve(covariance[np.ix_(i, i)], residual[i])

    left = {0, 1, 2, 3}
    members = jnp.arange(8).reshape(2, 4).T
    for worst, _, before in zip(*blame(residual, covariance, members), strict=True):
        assert_allclose(before, square(left))
        assert worst % 4 == min(left, key=lambda j, left=left: square(left - {j}))
        left.remove(int(worst % 4))


@pytest.mark.parametrize(
    ("configuration", "blocks", "pooled"),
    [
        ("C1", ((0, 1, 2, 3),), True),
        ("C2", ((0, 2), (1, 3)), False),
        ("C3", ((0, 1), (2, 3)), True),
        ("C4", ((2,), (0,), (3,), (1,)), False),
    ],
)
def test_a_pattern_changes_no_step(configuration, blocks, pooled):
    rng, mask = np.random.default_rng(0), core.configuration_mask(configuration, 2)
    y, weights = rng.normal(size=(700, 4)) @ rng.normal(size=(4, 4)) + 9, rng.integers(3, size=700)
    start = core.Mixture(np.array([0.4, 0.6, 0]), y[:3], np.tile(np.eye(4), (3, 1, 1)))
    mixture = core.em_step(start, y, weights, mask, pooled)[0]
    found = core.e_step(mixture, y, weights, pattern=core.Pattern(blocks, pooled))
    expected = core.em_step(mixture, y, weights, mask, pooled)
    assert_allclose(found.log_likelihood, expected[1], rtol=1e-12)
    for pattern in (None, core.Pattern(blocks, pooled)):
        following = core.m_step(mixture, found, mask, pooled, pattern)
        chex.assert_trees_all_close(following, expected[0], rtol=1e-7, atol=1e-10)


def test_momentum_gets_further_than_twice_the_plain_steps_and_never_loses():
    y = np.random.default_rng(0).normal(size=(700, 4)) + 0.6 * (np.arange(700) % 3)[:, None]
    start, layout = (
        core.Mixture(np.full(3, 1 / 3), y[:3], np.tile(np.eye(4), (3, 1, 1))),
        layout_of(None, 4),
    )
    em = EM(None, jnp.array(True), jnp.ones(3, bool), 0.0, 0.0, layout)

    def step(state, _):
        statistics = em.statistics(em.trial(state), MixtureUnits(y), jnp.ones(700))
        state, status = em.update(state, statistics)
        return state, status.score

    first = em.start(MixtureStart(layout.in_blocks(start).packed(), jnp.array(0)))
    state, scores = jax.lax.scan(step, first, length=40)
    assert (np.diff(scores) > -1e-9).all()
    reached = layout.unpacked(em.result(state).mixture)
    assert_allclose(scores[-1], definitions.mixture_logpdf(y, *reached).sum(), rtol=1e-11)
    for _ in range(10):
        start, plain = steps(start, y, np.ones(700), core.configuration_mask("C1", 2), True)
    assert scores[-1] > plain[-1]


def test_gaps_put_a_floor_under_each_variance_given_the_others():
    y = np.random.default_rng(0).normal(size=(50, 1)) * [3, 3, 0]
    start = core.Mixture(np.ones(1), np.zeros((1, 3)), np.eye(3)[None])
    gaps = np.tile([[0.5], [1.5]], (25, 3))
    found = core.m_step(start, core.e_step(start, y, gaps=gaps)).covariances[0]
    assert_allclose(found, np.cov(y.T, bias=True) + np.diag([0, 1, 1]) / (2 * np.pi), atol=1e-12)


def test_the_search_finds_a_cluster_that_its_sample_misses():
    y = np.random.default_rng(0).normal(size=(20_000, 2))
    rows = np.setdiff1d(np.arange(20_000), systematic_sample(jnp.ones(20_000), 4096))[:10]
    y[rows] += 9
    fit = core.fit_mixture(y, n_components=2, key=jax.random.key(0), n_init=16)
    assert_allclose(fit.mixture.means[fit.mixture.weights.argmin()], y[rows].mean(0), 1e-6)
