"""Symbolic Data Analysis: statistics on tables of intervals and histograms.

Importing the package registers the `"histogram"` dtype and the `.sda` accessor with pandas.
"""

from sda_jax import core, datasets
from sda_jax.models.dsd import DSDRegression
from sda_jax.models.interval.comparison import compare_models, likelihood_ratio_test
from sda_jax.models.interval.discriminant import IntervalDiscriminant
from sda_jax.models.interval.distributions import IntervalGaussian, IntervalSkewNormal
from sda_jax.models.interval.mixture import IntervalMixture
from sda_jax.models.interval.robust import RobustIntervalGaussian
from sda_jax.models.interval.selection import BoundaryWarning
from sda_jax.models.interval.testing import LikelihoodRatio
from sda_jax.models.interval.variance import anova, manova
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
    "BoundaryWarning",
    "CellAccessor",
    "DSDRegression",
    "Histogram",
    "HistogramArray",
    "HistogramDtype",
    "Inertia",
    "IntervalDiscriminant",
    "IntervalGaussian",
    "IntervalMixture",
    "IntervalSkewNormal",
    "LikelihoodRatio",
    "RobustIntervalGaussian",
    "aggregate",
    "anova",
    "as_histograms",
    "as_intervals",
    "barycenter",
    "compare_models",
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
    "likelihood_ratio_test",
    "manova",
    "mean",
    "pairwise_distances",
    "parse",
    "pool",
    "to_long",
    "var",
]
