"""The likelihoods of summaries and their derivatives, against mpmath, far into the tails."""

from functools import cache, partial
from itertools import pairwise, product

import jax
import jax.numpy as jnp
import mpmath as mp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from sda_jax import core

INF = np.inf
slow = partial(pytest.param, marks=pytest.mark.slow)
# For each family: parameters, and the limits of one class.
CLASSES = {
    "normal": [
        (0, 1, -1, 2),
        (0, 1, 0, INF),
        (3, 2, 80, 81),
        (0, 1, -INF, -1000),
        (0, 1, -9, 10),
        (1, 1, 1.5, 1.5001),
    ],
    "lognormal": [(0, 1, 0, 1e-30), (2, 0.5, 3, 20), (0, 0.1, 1e9, INF), (0, 1, -5, 2)],
    "gamma": [
        *[(shape, 1, 0, end) for shape, end in [(0.01, 1e-9), (0.5, 2), (3.1, 3.05), (200, 1)]],
        *[(shape, 2, start, INF) for shape, start in [(0.05, 5), (1, 7), (2.5, 1e4), (40, 80)]],
        (2, 3, 1, 20),
        (12.5, 1, 900, 901),
        (3000, 1, 2900, 3010),
    ],
    "weibull": [
        (2, 1, 0, 1e-200),
        (0.5, 3, 1, 2.9),
        (3, 1, 50, 51),
        (1.5, 2, 1, INF),
        (50, 1, 1, 1e9),
    ],
}
FROZEN = {
    "normal": ((1.5, 2.0), stats.norm(1.5, 2)),
    "lognormal": ((0.5, 0.7), stats.lognorm(0.7, scale=np.exp(0.5))),
    "gamma": ((2.5, 0.8), stats.gamma(2.5, scale=0.8)),
    "weibull": ((1.5, 2.0), stats.weibull_min(1.5, scale=2)),
}


def tails(family, first, second, x):
    """The probabilities below and above x."""
    if x == INF or x == -INF or (family != "normal" and x <= 0):
        return (1, 0) if x == INF else (0, 1)
    if family == "gamma":
        sides = (0, x / second), (x / second, mp.inf)
        return [mp.gammainc(first, *side, regularized=True) for side in sides]
    if family == "weibull":
        hazard = min((x / second) ** first, 1e9)
        return -mp.expm1(-hazard), mp.exp(-hazard)
    z = ((mp.log(x) if family == "lognormal" else x) - first) / second
    return mp.ncdf(z), mp.ncdf(-z)


def exact(family, first, second, low, high):
    """The log-probability of a class, its two slopes and its three curvatures."""

    def log_probability(first, second):
        start, end = (tails(family, first, second, mp.mpf(x)) for x in (low, high))
        return mp.log(end[0] - start[0] if start[0] < 0.5 else start[1] - end[1])

    orders = (0, 0), (1, 0), (0, 1), (2, 0), (1, 1), (0, 2)
    with mp.workdps(60):
        point, step = (mp.mpf(first), mp.mpf(second)), mp.mpf(10) ** -15
        return [float(mp.diff(cache(log_probability), point, x, h=step)) for x in orders]


@pytest.mark.parametrize("family", ["normal", slow("lognormal"), slow("gamma"), "weibull"])
def test_a_class_and_its_derivatives_in_the_tails(family):
    def value(row):
        return core.class_log_likelihood(family, (row[0], row[1]), row[2:], jnp.ones(1))

    def expansion(row):
        gradient, hessian = jax.grad(value)(row), jax.hessian(value)(row)
        nan_unless_finite = 0 * gradient.sum()  # also in the edges, which may be infinite
        return jnp.hstack(
            [value(row) + nan_unless_finite, gradient[:2], hessian[0, :2], hessian[1, 1]]
        )

    with jax.enable_x64(True):
        found = np.array(jax.jit(jax.vmap(expansion))(np.array(CLASSES[family], float)))
    expected = np.array([exact(family, *row) for row in CLASSES[family]])
    assert_allclose(found[:, 0], expected[:, 0], rtol=1e-11)
    assert_allclose(found[:, 1:3], expected[:, 1:3], rtol=1e-9, atol=1e-25)
    assert_allclose(found[:, 3:], expected[:, 3:], rtol=1e-6, atol=1e-25)


@pytest.mark.parametrize("family", FROZEN)
def test_order_statistics_and_their_padding(family):
    parameters, frozen = FROZEN[family]
    values = np.array([[0.3, 1.1, 4.0, INF], [0.5, 2.0, 2.0, 3.0], [0.1, 6.0, INF, INF]])
    ranks = np.array([[2, 10.5, 28, 0], [1, 10, 14, 30], [1, 30, 0, 0]])
    counts = [[1, 7.5, 16.5, 2, 0], [0, 8, 0, 15, 0], [0, 28, 0, 0, 0]]
    expected = [
        frozen.logpdf(row[row < INF]).sum()
        + sum(
            count * np.log(frozen.cdf(high) - frozen.cdf(low))
            for count, (low, high) in zip(between, pairwise([-INF, *row, INF]), strict=True)
            if count
        )
        for row, between in zip(values, counts, strict=True)
    ]
    expected[1] += 3 * frozen.logpdf(2)  # the records between the tied two
    with jax.enable_x64(True):
        found = core.quantile_log_likelihood(family, parameters, values, ranks, 30)
    assert_allclose(found, expected, rtol=1e-11)


def test_the_extremes_of_a_billion_records():
    with jax.enable_x64(True):
        found = core.range_log_likelihood("normal", (0.0, 1.0), -6.0, 6.5, 1e9)
    inside = np.log1p(-stats.norm.sf([6, 6.5]).sum())
    assert found.item() == pytest.approx(stats.norm.logpdf([6, 6.5]).sum() + (1e9 - 2) * inside)


def test_empty_classes_add_nothing_and_impossible_ones_everything():
    edges = jnp.array([[-INF, -1, 0, 2, INF, INF], [-INF, -1, 0, 2, INF, INF]])
    counts = jnp.array([[0.0, 0, 3, 1, 0], [0, 1, 3, 1, 0]])

    def likelihoods(parameters):
        return core.class_log_likelihood("weibull", parameters, edges, counts)

    possible = 3 * np.log1p(-np.exp(-2)) - 2
    assert_allclose(jax.jit(likelihoods)((1.0, 1.0)), [possible, -INF], rtol=1e-6)
    assert np.isfinite(jax.jit(jax.grad(lambda x: likelihoods(x)[0]))((1.0, 1.0))).all()


@pytest.mark.slow
def test_float32_keeps_the_tails():
    for family, row in product(["normal", "gamma"], [(3.0, 2.0, 400, 410), (30.0, 0.5, 0.5, 1)]):
        with jax.enable_x64(False):
            edges, counts = np.float32(row[2:]), np.ones(1, np.float32)
            found = core.class_log_likelihood(family, row[:2], edges, counts)
        assert found.dtype == np.float32
        assert found.item() == pytest.approx(exact(family, *row)[0], rel=1e-5)


def test_bad_arguments_are_named():
    with pytest.raises(ValueError, match="family must be one of 'normal'"):
        core.range_log_likelihood("cauchy", (0.0, 1.0), 0.0, 1.0, 5)
    with pytest.raises(ValueError, match=r"counts has the shape \(3,\), but needs \(..., k\)"):
        core.class_log_likelihood("normal", (0.0, 1.0), jnp.arange(3.0), jnp.ones(3))
