"""The layout for a GPU, run on the CPU: its loops are short, and its values are the same."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.extend.core import jaxprs_in_params
from numpy.testing import assert_allclose

from sda_jax import core
from sda_jax.core.cells import integrals
from sda_jax.core.numerics import layout
from sda_jax.core.regression.moments import regression_moments
from tests import definitions as d
from tests.core.test_transforms import CASES, arguments, loss

MOST_STEPS = 500
# A `while` has no length in a jaxpr. Those in these statistics go through the bits of an index or
# the clusters, or are the few steps of an active set, on a small matrix.
WHILE_STEPS = 32


def longest_loop(jaxpr):
    """The sequential steps of the longest loop, with all the steps of the loops within it."""
    return max(loop_steps(jaxpr), default=0)


def loop_steps(jaxpr):
    """The steps of each outermost loop."""
    for equation in jaxpr.eqns:
        inner = [n for part in jaxprs_in_params(equation.params) for n in loop_steps(part)]
        if equation.primitive.name in ("scan", "while"):
            options = equation.params
            rounds = options.get("length", WHILE_STEPS)
            if options.get("unroll") in (0, rounds) and not inner:  # not a loop once lowered
                continue
            yield rounds * max(sum(inner), 1)
        else:
            yield from inner


def column(table, j=0):
    return jax.tree.map(lambda leaf: leaf[:, j], table)


def few(cells, n=64):
    return jax.tree.map(lambda leaf: leaf[:n], cells)


def groups_of(weights):
    return (weights * 5).astype(jnp.int32)


def points(table):
    return core.as_points(*(core.as_knots(column(table, j)) for j in range(3)))


GRID = np.linspace(0, 1, 17)
STATISTICS = {
    "quantile": lambda x, w: core.quantile(x, 0.3),
    "moments": lambda x, w: (core.kurtosis(x), core.cdf(x, 0.0), core.bin_weights(x, GRID)),
    "barycenter": core.barycenter,
    "group_barycenters": lambda x, w: core.group_barycenters(column(x), groups_of(w), 5, w),
    "pool": core.pool,
    "add": lambda x, w: core.add(x, x),
    "covariance": core.covariance,
    "covariance on a grid": lambda x, w: core.covariance(x, w, grid=GRID),
    "billard": lambda x, w: core.covariance(x, w, "billard"),
    "huygens": lambda x, w: core.huygens(core.as_knots(column(x)), w, groups_of(w), n_groups=5),
    "pairs": lambda x, w: (core.mallows_parts(x, x), core.wasserstein(x, x), core.inner(x, x)),
    "to the barycenter": lambda x, w: core.mallows(few(x), core.barycenter(x)),
    "matrix": lambda x, w: core.distance_matrix(x, few(x)),
    "square matrix": lambda x, w: core.distance_matrix(few(x, 10**4), metric="wasserstein"),
    "matrix of vectors": lambda x, w: core.distance_matrix(core.embed(x), core.embed(few(x))),
    "matrix to barycenters": lambda x, w: core.distance_matrix(
        x, core.group_barycenters(x, groups_of(w), 5)
    ),
    "set_hausdorff": lambda x, w: core.set_hausdorff(x.lower, x.upper),
    "project": lambda x, w: core.project(x, GRID),
    "products": lambda x, w: points(x).products(w),
    "shape_distances": lambda x, w: points(x).shape_distances(jnp.stack([w] * 8), 8),
    "regression_moments": lambda x, w: regression_moments(x, column(x), w),
    "predict_dsd": lambda x, w: core.predict_dsd(
        core.DSDFit(w[0], *[w[: x.lower.shape[1]]] * 2, *[None] * 4), x
    ),
}


# Each step of their active sets solves a system, in a step for each predictor's term.
FITS = {
    "fit_dsd": lambda x, w: core.fit_dsd(x, column(x), w),
    "fit_two_component": lambda x, w: core.fit_two_component(x, column(x), w),
}


def test_nested_loops_multiply():
    def nested(x):
        inner = lambda x: jax.lax.fori_loop(0, 30, lambda _, x: jnp.sin(x), x)  # noqa: E731
        return jax.lax.map(jax.jit(inner), x)

    assert longest_loop(jax.make_jaxpr(nested)(np.zeros(20)).jaxpr) == 600


@pytest.mark.usefixtures("gpu_layout")
@pytest.mark.parametrize("shape", [(10**7, 3, 10), (10**6, 20, 40), (10**5, 3, 600)])
def test_no_statistic_has_a_long_loop(shape):
    bins, weights = (jax.ShapeDtypeStruct(x, np.float64) for x in (shape, shape[:1]))
    steps = {
        name: longest_loop(jax.make_jaxpr(function)(core.Histograms(*[bins] * 3), weights).jaxpr)
        for name, function in (STATISTICS | FITS if shape[1] == 3 else STATISTICS).items()
    }
    assert {name: n for name, n in steps.items() if n > MOST_STEPS} == {}


def test_values_and_gradients_are_those_of_a_cpu(request, monkeypatch):
    args, (matrix, expected) = arguments(np.float64), CASES["matrix"]
    gradient = jax.jit(jax.grad(loss(matrix)))(*args)

    def check():
        assert_allclose(matrix(*args), expected(), 1e-10)
        assert_allclose(jax.jit(jax.grad(loss(matrix)))(*args).arrays, gradient.arrays, 1e-8, 1e-8)
        function, truth = CASES["covariance"]
        assert_allclose(jax.jit(lambda *args: function(*args))(*args), truth(), 1e-10)

    request.getfixturevalue("gpu_layout")
    check()
    # Merges in several segments, and a matrix in several tiles.
    monkeypatch.setattr(integrals, "_few_bins", lambda ka, kb: False)
    monkeypatch.setattr(integrals, "FEWEST_GPU_STEPS", 4)
    monkeypatch.setattr(layout, "GPU_NUMBERS", 20)
    jax.clear_caches()
    check()


@pytest.mark.usefixtures("gpu_layout")
def test_batches_with_a_remainder(monkeypatch):
    monkeypatch.setattr(layout, "GPU_NUMBERS", 60)
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=(2, 20, 7))
    gaps = np.abs(a[:, :, None] - b[:, None])
    expected = np.maximum(gaps.min(1).max(1), gaps.min(2).max(1))
    assert_allclose(core.set_hausdorff(a, b), expected)

    edges, weight = np.sort(rng.normal(size=(2, 2, 301))), rng.dirichlet(np.ones(300), (2, 2))
    long = core.Histograms(edges[..., :-1], edges[..., 1:], weight)
    short = core.Intervals(a[:3, :2] - 1, a[:3, :2] + 1)
    rows = [[np.array([[x - 1, x + 1, 1]]) for x in row] for row in a[:3, :2]]
    expected = [
        [np.hypot(*map(d.mallows, x, y, strict=True)) for y in np.stack(long.arrays, -1)]
        for x in rows
    ]
    assert_allclose(core.distance_matrix(short, long), expected, 1e-10)
    assert_allclose(core.project(long, GRID[::4]).vector[..., :4].sum(-1) / 2, core.mean(long))
