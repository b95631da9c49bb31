"""Non-negative least squares and the DSD fit."""

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jax.test_util import check_grads
from numpy.testing import assert_allclose
from scipy.optimize import nnls

import sda_jax as sda
from sda_jax import core
from sda_jax.core.numerics import linalg
from tests.samples import pytree, sharing


def problem(seed, n=20, m=6):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(n, m)), rng.normal(size=n)


@settings(max_examples=200)
@given(st.integers(0, 10**6), st.sampled_from(["plain", "collinear", "singular", "wide", "scaled"]))
def test_reaches_scipys_optimum(seed, kind):
    design, target = problem(seed)
    if kind == "collinear":
        design = design[:, :1] + 1e-3 * design
    elif kind == "singular":
        design[:, 1], design[:, 2], design[:, 3] = design[:, 0], -design[:, 0], 0
    elif kind == "wide":
        design[3:] = 0
    elif kind == "scaled":
        design *= 10.0 ** np.arange(-8, 10, 3)
    found = core.nonnegative_least_squares(design, target)
    assert found.converged
    assert (found.x >= 0).all()
    norms = np.linalg.norm(design, axis=0)
    best = nnls(design / np.where(norms > 0, norms, 1), target)[1]
    assert np.linalg.norm(design @ found.x - target) == pytest.approx(best, rel=1e-9)


@pytest.mark.parametrize(("x64", "tolerance"), [(True, 1e-12), (False, 1e-5)])
def test_many_problems_in_one_call(x64, tolerance):
    designs, targets = map(np.array, zip(*map(problem, range(50)), strict=True))
    with jax.enable_x64(x64):
        solve = jax.vmap(core.nonnegative_least_squares)
        found = jax.jit(solve)(designs, targets)
        chex.assert_tree_all_finite(jax.grad(lambda a: solve(a, targets).x.sum())(designs))
    assert found.converged.all()
    expected = [nnls(a, b)[0] for a, b in zip(designs, targets, strict=True)]
    assert_allclose(found.x, expected, atol=tolerance)


def test_implicit_derivatives_to_second_order():
    design, target = problem(1)
    assert 0 < (nnls(design, target)[0] > 0).sum() < 6
    arguments = design, target, np.linspace(1, 2, 20)
    check_grads(lambda *x: core.nonnegative_least_squares(*x).x, arguments, order=2)


def test_nan_is_reported():
    design, target = problem(0)
    found = core.nonnegative_least_squares(design, np.r_[np.nan, target[1:]])
    assert not found.converged
    assert np.isnan(found.x).all()


def test_gradient_with_a_singular_gram_matrix():
    design, target = problem(2, m=2)

    def slopes(x):
        fit = core.fit_dsd(core.Intervals(x, x), core.Intervals(target, target))
        return fit.alpha - fit.beta

    def least_squares(x):
        return jnp.linalg.lstsq(x - x.mean(0), target)[0]

    assert_allclose(jax.jacrev(slopes)(design), jax.jacrev(least_squares)(design), atol=1e-10)


def test_grid_and_blocks_change_nothing():
    table = sda.datasets.make_histograms(9000, shared_weights=True, random_state=0)
    x, y = sda.as_histograms(table[["x1", "x2"]]), sda.as_histograms(table["x0"])
    model = sda.DSDRegression().fit(table[["x1", "x2"]], table["x0"])
    for grid in (None, np.arange(11) / 10):
        fit = core.fit_dsd(x, y, grid=grid)
        assert_allclose(
            [*fit.alpha, *fit.beta, fit.omega], [*model.alpha_, *model.beta_, model.omega_]
        )
    assert_allclose(core.covariance(x, grid=grid), core.covariance(x), 1e-9)


def test_recovers_the_model_that_made_the_response():
    x = jax.tree.map(lambda leaf: leaf.reshape(15, 2, 4), pytree(sharing(30, 0), 4))
    truth = core.DSDFit(-3.0, jnp.array([2.0, 0.0]), jnp.array([0.5, 1.5]), *[None] * 4)
    fit = core.fit_dsd(x, core.predict_dsd(truth, x))
    chex.assert_trees_all_close(fit[:5], (*truth[:3], 1.0, 0.0), atol=1e-9)


def test_wrong_arguments_are_named():
    h = pytree(sharing(5, 0), 4)
    with pytest.raises(ValueError, match=r"\(n, p\) and \(n,\)"):
        core.fit_dsd(h, h)
    with pytest.raises(TypeError, match="Intervals"):
        core.fit_dsd(h, h, within="triangular")


@pytest.mark.parametrize("d", [5, 33, 70])
def test_factors_and_solutions_of_any_size(d):
    root = np.random.default_rng(d).normal(size=(2, d, 2 * d))
    matrices, vector = root @ root.mT, root[0, :, 0]
    cholesky, inverse = linalg.factor(matrices)
    assert_allclose(cholesky, np.linalg.cholesky(matrices), atol=1e-10)
    assert_allclose(inverse @ cholesky, np.broadcast_to(np.eye(d), matrices.shape), atol=1e-10)
    assert_allclose(linalg.solve(matrices[0], vector), np.linalg.solve(matrices[0], vector))
    assert np.isnan(linalg.solve(matrices[0] - 9 * d * np.diag(np.arange(d) == 3), vector)).any()
    again = np.r_[0, : d - 1]  # the second variable repeats the first
    redundant = matrices[0][np.ix_(again, again)]
    found = linalg.solve(redundant, vector[again], 1e-9)
    assert found[1] == 0
    assert_allclose(redundant @ found, vector[again], atol=1e-9)
