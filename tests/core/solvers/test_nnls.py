"""Non-negative least squares."""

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

from sda_jax import core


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
