"""The DSD fit of the core."""

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import sda_jax as sda
from sda_jax import core
from tests.samples import pytree, sharing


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
    with pytest.raises(ValueError, match=r"x has the shape \(5,\), but needs \(n, p\)"):
        core.fit_dsd(h, h)
    with pytest.raises(TypeError, match="Intervals"):
        core.fit_dsd(h[:, None], h, within="triangular")
