"""Cells as arrays, and the checks of the core's arguments."""

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from sda_jax import core

EDGES = np.arange(4 * 3 * 6.0).reshape(4, 3, 6)
WEIGHTS = {"own": EDGES[..., 1:], "by variable": EDGES[0, :, 1:], "shared": np.ones(5)}
CELLS = core.Histograms(EDGES[..., :-1], EDGES[..., 1:], WEIGHTS["own"])
Y = np.ones((4, 2))


@pytest.mark.parametrize("weights", WEIGHTS)
@pytest.mark.parametrize(
    "index",
    [
        1,
        np.s_[1:],
        np.s_[:, 0],
        np.s_[..., -1],
        np.s_[None],
        np.s_[[2, 0], [1, 1]],
        np.eye(4, 3) > 0,
    ],
)
def test_cells_are_indexed_as_arrays_are(weights, index):
    cells = core.Histograms(CELLS.lower, CELLS.upper, WEIGHTS[weights])
    expected = np.arange(12).reshape(4, 3)[index]
    found = cells[index]
    assert found.shape == expected.shape
    for leaf, whole in zip(found.arrays, np.broadcast_arrays(*cells.arrays), strict=True):
        assert_array_equal(np.broadcast_to(leaf, found.lower.shape), whole.reshape(12, 5)[expected])
    assert_array_equal(core.Intervals(EDGES[..., 0], 99.0)[index].lower, EDGES[..., 0][index])


def test_a_traced_minibatch_keeps_shared_weights():
    cells = core.Histograms(CELLS.lower, CELLS.upper, WEIGHTS["by variable"])
    centre = jax.jit(lambda cells, rows: core.barycenter(cells[rows]))(cells, jnp.array([3, 1]))
    assert (len(cells), cells.ndim, centre.lower.shape) == (4, 2, (3, 5))


@pytest.mark.parametrize("cells", [CELLS[:3], core.Intervals(np.zeros(2), np.ones(2))])
def test_cells_cannot_be_unpacked(cells):
    with pytest.raises(TypeError, match=r"\.lower, \.upper.*\.weight"):
        _, *_ = cells
    with pytest.raises(TypeError, match="no length"):
        len(core.Intervals(0.0, 1.0))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            lambda: core.mallows(CELLS, CELLS[:, 0]),
            r"b has the shape \(4,\).*a has the shape \(4, 3\)",
        ),
        (lambda: core.quantile(CELLS, np.ones(2)), r"t has the shape \(2,\).*cells has"),
        (lambda: core.barycenter(CELLS, np.ones(3)), r"weights has the shape \(3,\).*\(4, 3\)"),
        (lambda: core.pool(CELLS, axis=2), r"\(4, 3\), and so no axis 2"),
        (lambda: core.covariance(CELLS[:, 0]), r"cells has the shape \(4,\), but needs \(n, p\)"),
        (lambda: core.fit_dsd(CELLS, CELLS[:3, 0]), r"y has the shape \(3,\).*x has"),
        (lambda: core.fit_gaussian(Y, np.ones(3)), r"weights has the shape \(3,\).*y has"),
        (
            lambda: core.gaussian_logpdf(Y, np.ones(2), np.eye(3)),
            r"covariance has the shape \(3, 3",
        ),
        (lambda: core.from_coordinates(np.ones(3)), r"y has the shape \(3,\).*2p"),
        (lambda: core.from_unconstrained(Y, np.ones(2)), r"weight has the shape \(2,\).*outputs"),
        (lambda: core.em_step(core.Mixture(Y[0], Y, Y), Y), r"mixture.means has the shape \(4, 2"),
        (lambda: core.mean(core.Histograms(Y, Y, Y[:, :1])), r"in cells.*weight \(4, 1\)"),
        (lambda: core.mean(core.Intervals(Y, Y.T)), r"in cells.*lower \(4, 2\), upper \(2, 4\)"),
        (lambda: core.distance_matrix(CELLS[:, 0], CELLS), "a and b need the same variables"),
    ],
)
def test_a_wrong_shape_is_named_while_tracing(call, message):
    with pytest.raises(ValueError, match=message):
        jax.eval_shape(call)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            lambda: core.mean(pd.Series([1.0])),
            r"core.mean: cells holds a pandas Series of shape \(1,",
        ),
        (lambda: core.fit_gaussian(pd.DataFrame(Y)), r"y holds a pandas DataFrame.*to_numpy"),
        (lambda: core.scale(core.Intervals(*[pd.Series([1.0])] * 2), 2), "cells holds a pandas"),
        (
            lambda: core.mallows(CELLS, Y),
            "b must be core.Histograms or core.Intervals, not ndarray",
        ),
        (lambda: core.hausdorff(CELLS, CELLS), "a must be core.Intervals, not Histograms"),
        (lambda: core.barycenter(CELLS, [1, 1, 1, 1]), "weights must be an array"),
    ],
)
def test_a_wrong_kind_of_argument_is_named(call, message):
    with pytest.raises(TypeError, match=message):
        call()
