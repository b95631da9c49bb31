"""Moving windows, against the barycenter or the mixture of each window alone."""

from importlib import import_module

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import sda_jax as sda
from sda_jax.models.series import series, windows
from tests import definitions as d
from tests.models.series.cases import daily, ranges
from tests.samples import awkward, sharing

N = 30
COUNTS = np.random.default_rng(0).integers(1, 100, N)
CLASSES = [
    np.column_stack([[0, 1, 5], [1, 2, 9], weight])
    for weight in np.random.default_rng(0).dirichlet([1, 1, 1], N)
]
KINDS = {"own": awkward(N, 0), "shared": sharing(N, 0), "classes": CLASSES}
LEVELS, VALUES = np.linspace(0.013, 0.983, 21), np.linspace(-6.01, 20.02, 41)


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(windows, "_BLOCK_TIMES", 8)


@pytest.fixture
def as_if_long(monkeypatch):
    monkeypatch.setattr(import_module("sda_jax.models.series.rolling"), "EXACT_BINS", 0)
    monkeypatch.setattr(series, "EXACT_BINS", 0)
    monkeypatch.setattr(series, "MOST_STRETCHES", 32)


def gaps(kind, window, how):
    """How far each window's quantiles or cumulative shares are from the exact ones."""
    cells, y = KINDS[kind], daily(KINDS[kind], COUNTS)
    found = d.cells_of(sda.rolling(y, window, how, min_periods=1))
    if how == "pool":
        weights, values = COUNTS, lambda cell: [d.cdf(cell, x) for x in VALUES]
    else:
        weights, values = np.ones(N), lambda cell: d.quantile(cell, LEVELS)
    rows = np.array([[d.moment(cell, 1), *values(cell)] for cell in cells])
    spans = [slice(max(t + 1 - window, 0), t + 1) for t in range(N)]
    expected = [np.average(rows[span], 0, weights[span]) for span in spans]
    assert all((np.diff(cell[:, :2].ravel()) >= 0).all() for cell in found)
    return np.abs(np.array([[d.moment(cell, 1), *values(cell)] for cell in found]) - expected)


@pytest.mark.parametrize("how", ["barycenter", "pool"])
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("window", [1, 7])
def test_windows_are_exact(kind, window, how):
    assert gaps(kind, window, how).max() < 1e-10


@pytest.mark.parametrize("how", ["barycenter", "pool"])
@pytest.mark.parametrize("window", [3, 12])
def test_long_series_keep_their_means_and_nearly_their_shapes(as_if_long, window, how):
    found = gaps("own", window, how)
    assert found[:, 0].max() < 1e-10
    assert found.mean() < (0.002 if how == "pool" else 0.04)


def test_a_long_mixture_keeps_ties_and_follows_a_trend(as_if_long):
    cells = [np.array([[0, 0, 0.6], [100 * t + 1, 100 * t + 3, 0.4]]) for t in range(N)]
    cells[0][1, 1] = 102
    pooled = sda.rolling(daily(cells), 2, "pool").sda
    assert_allclose(pooled.cdf(0)[2:], 0.6)
    assert_allclose(pooled.quantile(0.9)[2:], 100 * np.arange(2, N) + 2, atol=1)


@pytest.mark.parametrize("window", [4, 99, "7D", pd.Timedelta(days=3)])
def test_the_first_windows_and_spans_are_those_of_pandas(window):
    centres = pd.Series(np.random.default_rng(1).normal(size=N), pd.bdate_range("2020", periods=N))
    centres.iloc[5] = 1e30
    y = ranges(centres.to_numpy(), index=centres.index)
    found = sda.rolling(y, window)
    assert found.dtype == y.dtype
    assert_allclose(found.sda.mean(), centres.rolling(window).apply(np.mean))


def test_a_mixture_adds_the_counts():
    y = daily(CLASSES, COUNTS)
    assert_allclose(sda.rolling(y, 3, "pool").sda.count(), y.sda.count().rolling(3).sum())


@pytest.mark.parametrize("window", [0, 2.5, True, "MS", "-1D", "soon"])
def test_other_windows_are_refused(window):
    with pytest.raises(ValueError, match="window must be"):
        sda.rolling(daily(CLASSES), window)
