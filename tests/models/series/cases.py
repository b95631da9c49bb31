"""Series of cells for tests."""

import numpy as np
import pandas as pd
from scipy.signal import lfilter

import sda_jax as sda
from tests.samples import column


def daily(cells, counts=None):
    days = pd.date_range("2020-01-01", periods=len(cells), name="day")
    return pd.Series(sda.histograms(column(cells), counts=counts), days, name="y")


def ranges(centre, radius=5.0, index=None):
    return pd.Series(sda.intervals(centre - radius, centre + radius), index)


def autoregressive(rng, n, *coefficients):
    return lfilter([1], np.append(1, np.negative(coefficients)), rng.normal(size=n + 100))[100:]
