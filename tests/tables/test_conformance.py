"""pandas' own suite for extension arrays."""

import numpy as np
import pytest
from pandas.tests.extension import base
from pandas.tests.extension.conftest import *  # noqa: F403

import sda_jax as sda
from tests.samples import awkward, column

A = sda.Histogram([0, 1], [1, 2], [1, 3])
B = sda.Histogram([2], [5], [1])
C = sda.Histogram([3, 6, 8], [4, 6, 9], [1, 0, 2])


@pytest.fixture
def dtype():
    return sda.HistogramDtype()


@pytest.fixture
def data():
    return column(awkward(10, 0))


@pytest.fixture
def data_missing():
    return sda.histograms([None, A])


@pytest.fixture
def data_for_sorting():
    return sda.histograms([B, C, A])


@pytest.fixture
def data_missing_for_sorting():
    return sda.histograms([B, None, A])


@pytest.fixture
def data_for_grouping():
    return sda.histograms([B, B, None, None, A, A, B, C])


@pytest.fixture
def na_cmp():
    return lambda a, b: np.isnan(a) and np.isnan(b)


class TestHistogramArray(base.ExtensionTests):
    pass
