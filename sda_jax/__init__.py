"""Symbolic Data Analysis: statistics on tables of intervals and histograms.

Importing the package registers the `"histogram"` dtype and the `.sda` accessor with pandas.
"""

from sda_jax import core, datasets
from sda_jax.models.dsd import DSDRegression
from sda_jax.stats.centres import barycenter, pool
from sda_jax.stats.descriptive import corr, cov, describe, mean, var
from sda_jax.stats.distances import pairwise_distances
from sda_jax.stats.huygens import Inertia, inertia
from sda_jax.tables.accessor import CellAccessor
from sda_jax.tables.aggregation import DEFAULT_LEVELS, aggregate
from sda_jax.tables.constructors import histograms, intervals, parse
from sda_jax.tables.convert import as_histograms, as_intervals
from sda_jax.tables.histogram import Histogram, HistogramArray, HistogramDtype
from sda_jax.tables.layouts import from_bounds, from_long, to_long

__version__ = "0.1.0"
__all__ = [
    "DEFAULT_LEVELS",
    "CellAccessor",
    "DSDRegression",
    "Histogram",
    "HistogramArray",
    "HistogramDtype",
    "Inertia",
    "aggregate",
    "as_histograms",
    "as_intervals",
    "barycenter",
    "core",
    "corr",
    "cov",
    "datasets",
    "describe",
    "from_bounds",
    "from_long",
    "histograms",
    "inertia",
    "intervals",
    "mean",
    "pairwise_distances",
    "parse",
    "pool",
    "to_long",
    "var",
]
