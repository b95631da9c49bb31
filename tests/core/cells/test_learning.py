"""The parts for models that predict cells, and the loss against a long cell."""

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose
from scipy import stats

import sda_jax as sda
from sda_jax import core
from sda_jax.core.cells.integrals import product, squared_gap
from sda_jax.core.cells.pairs import integrate
from tests import definitions as d
from tests.samples import awkward, pytree


@jax.jit
def cells_and_gradient(outputs):
    def loss(outputs):
        cells = core.from_unconstrained(outputs)
        return (core.mallows(cells, core.Intervals(0.0, 1.0)) + core.crps(cells, 0.5)).sum(), cells

    return jax.grad(loss, has_aux=True)(outputs)


@given(arrays(np.float32, (3, 41), elements=st.floats(-1e4, 1e4, width=32)))
def test_any_outputs_make_valid_cells_with_finite_gradients(outputs):
    gradient, cells = cells_and_gradient(outputs)
    chex.assert_tree_all_finite(gradient)
    assert (cells.lower <= cells.upper).all()
    assert (cells.lower[:, 1:] == cells.upper[:, :-1]).all()
    assert_allclose(sda.to_pandas(cells).sda.mean(), outputs[:, 0], atol=0.1)


def test_the_score_of_a_point_is_its_distance():
    assert_allclose(core.crps(core.Intervals(2.0, 2.0), jnp.array([-1, 2, 2.5])), [3, 0, 0.5])


def test_draws_follow_each_cell_and_carry_its_gradient():
    key, cells = jax.random.key(0), awkward(3, 5)
    draws = np.asarray(core.sample(key, pytree(cells), (4000,)))
    assert abs(stats.spearmanr(draws).statistic[np.triu_indices(3, 1)]).max() < 0.05
    for column, cell in zip(draws.T, cells, strict=True):
        points = np.linspace(column.min(), column.max(), 21)[1:-1]
        assert_allclose(
            (column <= points[:, None]).mean(1), [d.cdf(cell, x) for x in points], atol=0.03
        )
    cell = core.from_unconstrained(jnp.array([1.0, 0, 2, 1]), jnp.array([0.2, 0.3, 0.5]))
    found = jax.grad(lambda cell: core.sample(key, cell, (40_000,)).mean())(cell)
    chex.assert_trees_all_close(found, jax.grad(core.mean)(cell), atol=0.02)


@pytest.mark.parametrize(
    ("function", "integrand"), [(core.squared_mallows, squared_gap), (core.inner, product)]
)
def test_many_cells_against_long_ones(function, integrand):
    rng = np.random.default_rng(0)
    short = core.from_unconstrained(rng.normal(size=(150, 2, 5)), rng.random((150, 2, 4)))
    long = core.from_unconstrained(rng.normal(-4, size=(2, 301)), rng.random((2, 300)))

    def with_gradient(function):
        return jax.jit(jax.value_and_grad(lambda x: jnp.sin(function(*x)).sum()))((long, short))

    expected = with_gradient(lambda a, b: integrate(integrand, a, b))
    chex.assert_trees_all_close(with_gradient(function), expected, rtol=1e-7, atol=1e-9)


def test_the_gradient_against_a_barycenter_takes_linear_memory():
    def memory(n):
        cells = core.Histograms(*[jax.ShapeDtypeStruct((n, 20), "float32")] * 3)
        gradient = jax.grad(lambda c: core.squared_mallows(c, core.barycenter(c)).sum())
        return jax.jit(gradient).lower(cells).compile().memory_analysis().temp_size_in_bytes

    assert memory(2000) < 2000 * 20 * 1000
