"""Every public function of the core under jit, vmap and grad, in both precisions, with strict
promotion. Gradients are compared with finite differences, and functions of cells with definitions.
"""

import inspect
from itertools import pairwise

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.integrate import quad

from sda_jax import core
from tests import definitions as d
from tests.core.model_cases import MODEL_CASES, model_arguments, model_direction
from tests.samples import awkward, pytree

N = 6
T = np.array([0.0, 0.137, 0.519, 0.873, 1.0])
X = np.array([-2.3, 0.1, 1.7, 4.2])
GROUPS = np.array([1, 0, 1, 2, 0, 1], np.int32)  # the same type in both precisions
A, B, W = awkward(N, 1), awkward(N, 2), np.linspace(0.5, 2, N)
ROWS = list(zip(A, B, strict=True))


def each(function):
    return [function(a, b) for a, b in ROWS]


def at_levels(h):
    return core.quantile(h, T.reshape(-1, *[1] * (h.lower.ndim - 1)).astype(h.lower.dtype))


def quantiles(cells):
    return np.array([d.quantile(cell, T) for cell in cells])


def central(cell, power):
    return d.moment(cell, power, d.moment(cell, 1))


def standardized(cell, power):
    return central(cell, power) / central(cell, 2) ** (power / 2) if central(cell, 2) > 1e-20 else 0


def lorenz(cell, shift, t):
    held = quad(lambda u: d.quantile(cell, u) + shift, 0, t, points=d.levels(cell))[0]
    return held / (d.moment(cell, 1) + shift)


def gini(cell, shift):
    ends = np.unique(cell[:, :2])
    gaps = sum(quad(lambda x: d.cdf(cell, x) * (1 - d.cdf(cell, x)), *x)[0] for x in pairwise(ends))
    return gaps / (d.moment(cell, 1) + shift)


def side_by_side(a, b):
    return jax.tree.map(lambda *leaves: jnp.stack(leaves, 1), a, b)


def dsd(a, b, w):
    fit = core.fit_dsd(a[:, None], core.add(a, b), w)
    return jnp.hstack(fit[:5])


def frechet(a, b, w):
    """Fit on a grid that is coarser than the cells, and predict cells that need repair."""
    x, grid = jnp.sin(5 * w)[:, None], T.astype(w.dtype)
    fit = core.fit_frechet(x, b, w, grid, a[:, None])
    return jnp.stack(core.predict_frechet(fit, 3 * x, a[::-1, None], -1.0).arrays[:2])


def reversed_bins(a, b, w):
    bins = core.Histograms(core.mean(a) - w, core.mean(b), w)
    return jnp.stack(core.nearest_valid(bins, highest=w[1]).arrays[:2], axis=1)


def repaired_bins():
    means = [[d.moment(cell, 1) for cell in cells] for cells in (A, B)]
    return d.nearest_valid(np.column_stack([means[0] - W, means[1], W]), None, W[1])[:, :2]


def sum_of(a, b):
    cuts = np.unique(np.r_[d.levels(a), d.levels(b)].round(14))
    low, high = (d.quantile(a, t) + d.quantile(b, t) for t in (cuts[:-1] + 1e-13, cuts[1:] - 1e-13))
    return np.column_stack([low, high, np.diff(cuts)])


def parts(a, b):
    position = (d.moment(a, 1) - d.moment(b, 1)) ** 2
    size = (central(a, 2) ** 0.5 - central(b, 2) ** 0.5) ** 2
    return position, size, d.mallows(a, b) ** 2 - position - size


def huygens():
    points, found = d.points(A), []
    for g in range(3):
        inside, w = points[g == GROUPS], W[g == GROUPS]
        centre = np.average(inside, 0, w)
        between = w.sum() * np.sum((centre - np.average(points, 0, W)) ** 2)
        found.append([w.sum(), between, w @ np.sum((inside - centre) ** 2, 1)])
    return np.transpose(found)


def predicted(a, b, w):
    fit = core.DSDFit(w[0], w[1:3], w[3:5], *[None] * 4)
    return core.quantile(core.predict_dsd(fit, side_by_side(a, b)), 0.519)


def crps(cell, y):
    points = np.unique(np.r_[cell[:, :2].ravel(), y])
    return sum(
        quad(lambda x: (d.cdf(cell, x) - (x >= y)) ** 2, *ends)[0] for ends in pairwise(points)
    )


def matrix(distance):
    return [[distance(a, b) for b in B] for a in A]


def weights_of(cell):
    return np.r_[cell[:, 2], np.zeros(7 - len(cell))]


CASES = {
    "quantile": (lambda a, b, w: at_levels(a), lambda: quantiles(A).T),
    "cdf": (
        lambda a, b, w: core.cdf(a, X[:, None].astype(w.dtype)),
        lambda: [[d.cdf(a, x) for a in A] for x in X],
    ),
    "bin_weights": (
        lambda a, b, w: core.bin_weights(a, X.astype(w.dtype)),
        lambda: np.diff([[d.cdf(a, x) for x in X] for a in A]),
    ),
    "mean": (lambda a, b, w: core.mean(a), lambda: [d.moment(a, 1) for a in A]),
    "variance": (lambda a, b, w: core.variance(a), lambda: [central(a, 2) for a in A]),
    "std": (lambda a, b, w: core.std(a), lambda: [central(a, 2) ** 0.5 for a in A]),
    "skewness": (lambda a, b, w: core.skewness(a), lambda: [standardized(a, 3) for a in A]),
    "kurtosis": (lambda a, b, w: core.kurtosis(a), lambda: [standardized(a, 4) for a in A]),
    "gini": (
        lambda a, b, w: core.gini(core.shift(a, 20 * w)),
        lambda: [gini(a, 20 * w) for a, w in zip(A, W, strict=True)],
    ),
    "lorenz": (
        lambda a, b, w: core.lorenz(core.shift(a, 20 * w), 0.519),
        lambda: [lorenz(a, 20 * w, 0.519) for a, w in zip(A, W, strict=True)],
    ),
    "support": (lambda a, b, w: jnp.stack(core.support(a).arrays), lambda: quantiles(A).T[[0, -1]]),
    "symmetric": (
        lambda a, b, w: core.quantile(core.symmetric(a), 0.137),
        lambda: [-d.quantile(a, 1 - 0.137) for a in A],
    ),
    "scale and shift": (
        lambda a, b, w: at_levels(core.shift(core.scale(core.concatenate([a]), w), w)),
        lambda: quantiles(A).T * W + W,
    ),
    "add": (lambda a, b, w: at_levels(core.add(a, b)), lambda: (quantiles(A) + quantiles(B)).T),
    "weighted_sum": (lambda a, b, w: at_levels(core.weighted_sum(a, w)), lambda: W @ quantiles(A)),
    "barycenter": (
        lambda a, b, w: at_levels(core.barycenter(side_by_side(a, b), w)),
        lambda: np.average([quantiles(A), quantiles(B)], 1, W).T,
    ),
    "group_barycenters": (
        lambda a, b, w: at_levels(core.group_barycenters(a, GROUPS, 3, w, max_units=3)),
        lambda: np.transpose([np.average(quantiles(A), 0, W * (g == GROUPS)) for g in range(3)]),
    ),
    "pool": (
        lambda a, b, w: core.cdf(core.pool(a, w), X.astype(w.dtype)),
        lambda: np.average([[d.cdf(a, x) for x in X] for a in A], 0, W),
    ),
    "inner": (lambda a, b, w: core.inner(a, b), lambda: each(d.inner)),
    "mallows": (lambda a, b, w: core.mallows(a, b), lambda: each(d.mallows)),
    "wasserstein": (lambda a, b, w: core.wasserstein(a, b), lambda: each(d.wasserstein)),
    "euclidean": (
        lambda a, b, w: core.euclidean(a, b),
        lambda: each(lambda a, b: np.linalg.norm(weights_of(a) - weights_of(b))),
    ),
    "mallows_parts": (lambda a, b, w: jnp.stack(core.mallows_parts(a, b), 1), lambda: each(parts)),
    "matrix": (lambda a, b, w: core.distance_matrix(a, b), lambda: matrix(d.mallows)),
    "L1 matrix": (
        lambda a, b, w: core.distance_matrix(a, b, "wasserstein"),
        lambda: matrix(d.wasserstein),
    ),
    "inner_with": (
        lambda a, b, w: core.as_knots(a).inner_with(core.as_knots(b).sums(w)),
        lambda: np.array(matrix(d.inner)) @ W,
    ),
    "covariance": (
        lambda a, b, w: core.covariance(side_by_side(a, b), w),
        lambda: d.covariance(ROWS, W),
    ),
    "huygens": (
        lambda a, b, w: jnp.stack(core.huygens(core.as_knots(a), w, GROUPS, n_groups=3)),
        huygens,
    ),
    "crps": (lambda a, b, w: core.crps(a, w), lambda: [crps(*x) for x in zip(A, W, strict=True)]),
    "squared_mallows": (
        lambda a, b, w: core.squared_mallows(a[:, None], b),
        lambda: np.square(matrix(d.mallows)),
    ),
    "fit_dsd": (dsd, lambda: np.hstack(d.dsd([[a] for a in A], each(sum_of), W))),
    "fit_frechet and predict_frechet": (frechet, None),
    "nearest_valid": (reversed_bins, repaired_bins),
    "predict_dsd": (
        predicted,
        lambda: each(
            lambda *row: (
                W[0]
                + W[1:3] @ [d.quantile(x, 0.519) for x in row]
                - W[3:5] @ [d.quantile(x, 0.481) for x in row]
            )
        ),
    ),
}


# The public functions that no case covers, with the reason.
LEFT_OUT = {"over_mesh": "It needs several devices, and tests/fits.py runs it on four."}


def arguments(dtype):
    return jax.tree.map(lambda leaf: np.asarray(leaf, dtype), (pytree(A), pytree(B), W))


def direction(rng):
    """A step that keeps the cells valid: each is moved and stretched, and its weights change."""

    def of_cells(h):
        move, stretch = rng.normal(size=(2, N, 1))
        bounds = (np.nan_to_num(move + stretch * bound) for bound in (h.lower, h.upper))
        return core.Histograms(*bounds, h.weight * rng.normal(size=h.weight.shape))

    return of_cells(pytree(A)), of_cells(pytree(B)), rng.normal(size=N)


ALL_CASES = {name: (*case, arguments, direction) for name, case in CASES.items()} | {
    name: (function, None, model_arguments, model_direction)
    for name, function in MODEL_CASES.items()
}


def total(values):
    return values.ravel() @ jnp.cos(jnp.arange(values.size, dtype=values.dtype))


def loss(function):
    return lambda *args: total(function(*args))


@pytest.fixture
def strict():
    with jax.numpy_rank_promotion("raise"), jax.numpy_dtype_promotion("strict"):
        yield


@pytest.mark.usefixtures("strict")
@pytest.mark.parametrize("name", ALL_CASES)
def test_values_and_gradients_in_both_precisions(name):
    function, expected, arguments, direction = ALL_CASES[name]
    # A fit is only as exact as its tolerance, so it needs a longer step.
    length, slack = (1e-4, 1e-4) if name in MODEL_CASES else (1e-6, 1e-5)
    step = direction(np.random.default_rng(0))

    @jax.jit
    @jax.vmap
    def gradient_and_values(*args):
        def with_values(args):
            values = function(*args)
            return total(values), values

        return jax.grad(with_values, has_aux=True)(args)

    def around(x, dx):
        return np.stack([x, x + length * dx, x - length * dx]).astype(x.dtype)

    found = {}
    for dtype, tolerance in ((np.float64, 1e-10), (np.float32, 2e-4)):
        with jax.enable_x64(dtype is np.float64):
            stacked = jax.tree.map(around, arguments(dtype), step)
            gradient, values = jax.tree.map(np.asarray, gradient_and_values(*stacked))
        chex.assert_type([values, *jax.tree.leaves(gradient)], dtype)
        chex.assert_tree_all_finite(gradient)
        if expected:
            assert_allclose(values[0], expected(), rtol=tolerance, atol=tolerance)
        found[dtype] = jax.tree.map(lambda leaf: leaf[0], gradient), values
    chex.assert_trees_all_close(*found.values(), rtol=1e-2, atol=1e-2)

    gradient, values = found[np.float64]
    _, ahead, behind = values.reshape(3, -1) @ np.cos(np.arange(values[0].size))
    slope = sum(jax.tree.leaves(jax.tree.map(np.vdot, gradient, step)))
    assert slope == pytest.approx((ahead - behind) / (2 * length), rel=slack, abs=slack / 10)


@pytest.mark.usefixtures("strict")
def test_every_function_has_a_case_and_keeps_float32_when_float64_is_enabled(monkeypatch):
    unused = {name for name in core.__all__ if not inspect.isclass(getattr(core, name))}

    def recorded(name, function):
        return lambda *args, **options: unused.discard(name) or function(*args, **options)

    for name in list(unused):
        monkeypatch.setattr(core, name, recorded(name, getattr(core, name)))
    for name, (function, _, arguments, _) in ALL_CASES.items():
        found = jax.eval_shape(lambda args, f=function: f(*args), arguments(np.float32))
        assert found.dtype == np.float32, name
    assert unused == set(LEFT_OUT)


def test_functions_are_traced_once_for_one_shape():
    traced = jax.jit(chex.assert_max_traces(inspect.unwrap(core.mallows), n=1))
    assert traced(pytree(A), pytree(B))[0] == pytest.approx(traced(pytree(B), pytree(A))[0])
