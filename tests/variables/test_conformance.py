"""pandas' own suite for extension arrays."""

import numpy as np
import pandas as pd
import pytest
from pandas.tests.extension import base
from pandas.tests.extension.conftest import *  # noqa: F403

import sda_jax as sda
from tests.samples import awkward, column

RNG = np.random.default_rng(0)
EDGES = {"x": [0, 1, 2], "y": [0, 1, 3]}
# Three cells in increasing order, and ten that differ.
CELLS = {
    "histogram": (
        sda.parse(["{[0, 1[, 1; [1, 2], 3}", "[2, 5]", "{[3, 4], 1; [6, 6], 0; [8, 9], 2}"]),
        column(awkward(10, 0)),
    ),
    "modal": (
        sda.parse(["{b (1), a (3)}", "{b (1)}", '{c (1), "d, e" (1)}']),
        sda.modal(RNG.integers(1, 9, (10, 4)) * (np.arange(40).reshape(10, 4) % 3), list("abcd")),
    ),
    "category_set": (
        sda.sets([["b", "a"], ["b"], ["c", "x y"]]),
        sda.sets([list("abcdefghijkl"[i : i + 1 + i % 3]) for i in range(10)]),
    ),
    "number_set": (
        sda.sets([[1, 2], [2], [3, 4.5]]),
        sda.sets([RNG.normal(size=1 + i % 3) for i in range(10)]),
    ),
    'joint["x", "y"]': (
        sda.joint_histograms(EDGES, np.eye(4)[:3].reshape(3, 2, 2)),
        sda.joint_histograms(EDGES, (np.arange(40) % 3 * RNG.random(40)).reshape(10, 2, 2)),
    ),
}


@pytest.fixture(params=CELLS)
def dtype(request):
    return pd.api.types.pandas_dtype(request.param)


def picked(dtype, *positions):
    return CELLS[dtype.name][0].take(positions, allow_fill=True)


@pytest.fixture
def data(dtype):
    return CELLS[dtype.name][1].copy()


@pytest.fixture
def data_missing(dtype):
    return picked(dtype, -1, 0)


@pytest.fixture
def data_for_sorting(dtype):
    return picked(dtype, 1, 2, 0)


@pytest.fixture
def data_missing_for_sorting(dtype):
    return picked(dtype, 1, -1, 0)


@pytest.fixture
def data_for_grouping(dtype):
    return picked(dtype, 1, 1, -1, -1, 0, 0, 1, 2)


@pytest.fixture
def na_cmp():
    return lambda a, b: np.isnan(a) and np.isnan(b)


class TestArrays(base.ExtensionTests):
    def test_plot_on_y_axis(self, data):
        """The cells are no numbers for pandas to plot."""
        with pytest.raises(TypeError, match="no numeric data"):
            pd.Series(data).plot()
