"""The projection on valid cells, and the core's Fréchet regression."""

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.optimize import isotonic_regression

from sda_jax import core
from sda_jax.core.regression import repaired
from tests import definitions
from tests.samples import awkward, pytree, sharing


@pytest.fixture(autouse=True)
def float64():
    with jax.enable_x64(True):
        yield


@given(st.integers(0, 10**6), st.sampled_from([None, -1.0]), st.sampled_from([None, 2.0]))
def test_the_projection_is_the_quadratic_programs(seed, lowest, highest):
    rng = np.random.default_rng(seed)
    ends = np.cumsum(rng.normal(0.2, 1, (4, 12)), 1).round(seed % 3).reshape(4, 6, 2)
    cells = np.dstack([ends, rng.dirichlet(np.ones(6), 4)])
    found = core.nearest_valid(
        core.Histograms(*np.moveaxis(cells, -1, 0)), lowest or -np.inf, highest or np.inf
    )
    chains = np.dstack(found.arrays[:2]).reshape(4, -1)
    expected = [definitions.nearest_valid(cell, lowest, highest)[:, :2].ravel() for cell in cells]
    assert_allclose(chains, expected, atol=1e-8)
    assert (np.diff(chains) >= 0).all()


def test_points_get_isotonic_regression_in_every_block():
    rng = np.random.default_rng(0)
    values, widths = np.cumsum(rng.normal(size=(700, 30)), 1).round(), rng.dirichlet(np.ones(30))
    found = jax.jit(repaired)(values[:, None], widths, np.array([-3.0, np.inf]))[:, 0]
    expected = [np.maximum(isotonic_regression(row, weights=widths).x, -3) for row in values]
    assert_allclose(found, expected, atol=1e-12)


def test_valid_cells_stay_with_their_empty_bins_and_ties():
    cells = pytree(awkward(20, 0))
    assert_allclose(core.squared_mallows(core.nearest_valid(cells), cells), 0, atol=1e-20)


def test_the_derivative_in_a_limit():
    # [-1, 3] becomes [a, 2.5 - a/2] under the limit a.
    slopes = jax.jacobian(lambda a: core.nearest_valid(core.Intervals(-1.0, 3.0), a))(0.0)
    assert_allclose([slopes.lower, slopes.upper], [[1], [-0.5]])


def test_the_default_grid_is_the_shared_one_or_nothing():
    x = np.arange(6.0)[:, None] % 2
    cells = pytree(sharing(6, 0))
    predicted = core.predict_frechet(core.fit_frechet(x, cells), x[:1])
    assert core.squared_mallows(predicted, core.barycenter(cells[::2]))[0] < 1e-20
    assert np.isnan(core.fit_frechet(x, pytree(awkward(6, 0))).slopes).all()
