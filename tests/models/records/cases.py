"""Records of each family, and their summaries."""

import numpy as np
import pandas as pd
from scipy import stats

import sda_jax as sda

QUARTILES = [0.25, 0.5, 0.75]
SCIPY = {
    "normal": stats.norm,
    "lognormal": lambda mu, sigma: stats.lognorm(sigma, scale=np.exp(mu)),
    "gamma": lambda shape, scale: stats.gamma(shape, scale=scale),
    "weibull": lambda shape, scale: stats.weibull_min(shape, scale=scale),
}


def records(frozen, counts, seed=0):
    units = np.repeat(np.arange(len(counts)), counts)
    return pd.DataFrame({"unit": units, "x": frozen.rvs(len(units), random_state=seed)})


def histograms(table, **options):
    return sda.aggregate(table, by="unit", histograms=["x"], **options)["x"]


def ranges(table):
    return sda.aggregate(table, by="unit", intervals=["x"])["x"]
