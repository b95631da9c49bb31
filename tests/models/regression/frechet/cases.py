"""Simulated data for Fréchet regression."""

import numpy as np
import pandas as pd
from scipy import stats

import sda_jax as sda

MIDDLES = (np.arange(8) + 0.5) / 8
SCORES = stats.norm.ppf(MIDDLES)


def frame(values):
    return pd.DataFrame(values).add_prefix("x")


def normal_cells(mean, spread, index=None):
    """Cells of eight equally likely values."""
    return pd.Series(sda.from_quantiles(mean[:, None] + spread[:, None] * SCORES), index)


def noisy_cells(rng, mean, index=None):
    return normal_cells(mean, np.exp(rng.normal(0, 0.2, len(mean))), index)


def values_of(column):
    return np.array(column.sda.quantile(MIDDLES))
