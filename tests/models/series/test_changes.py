"""Change points: what they find, and how seldom they find what is not there."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import sda_jax as sda
from tests.models.series.cases import autoregressive, daily, ranges


def test_a_change_of_shape_alone_is_found():
    skewed = np.array([[-1, -0.5, 2 / 3], [1, 2, 1 / 3]])
    skewed = np.repeat(skewed, [2, 1], axis=0)[:, :2] + [[-0.5, -0.5], [0, 0], [0.25, 0.25]]
    noise = np.random.default_rng(0).normal(0, 0.3, 120)
    bounds = [skewed if t < 70 else -skewed[::-1, ::-1] for t in range(120)]
    y = daily([np.column_stack([x + e, [1 / 3] * 3]) for x, e in zip(bounds, noise, strict=True)])
    assert list(sda.change_points(y)) == [y.index[70]]


@pytest.mark.parametrize("n", [40, 400, 40_000])
def test_jumps_are_found_in_short_and_long_series(n):
    centres = np.repeat([0, 8, -8, 0], n // 4) + np.random.default_rng(1).normal(size=n)
    assert_allclose(sda.change_points(ranges(1e9 + centres)), np.arange(1, 4) * n // 4)


@pytest.mark.parametrize(("rho", "noise"), [(0, 0), (0.5, 0), (0.9, 0), (0.9, 2)])
def test_calm_series_seldom_have_a_change(rho, noise):
    rng = np.random.default_rng(2)
    calm = (autoregressive(rng, 300, rho) + rng.normal(0, noise, 300) for _ in range(60))
    assert sum(len(sda.change_points(ranges(x))) > 0 for x in calm) <= 6


def test_constant_and_short_series_and_rare_blips_have_none():
    blips = np.arange(200) % 37 == 0
    for centres in (np.full(99, 0.1), np.arange(3.0), np.zeros(1), 1.0 * blips):
        assert sda.change_points(ranges(centres)).empty
