"""Symbolic Data Analysis: statistics on tables of intervals and histograms.

Importing the package registers the `"histogram"` dtype and the `.sda` accessor with pandas.
"""

from sda_jax import core, datasets, plot
from sda_jax.aggregation.aggregate import aggregate
from sda_jax.aggregation.binning import DEFAULT_LEVELS
from sda_jax.io.files import read, write
from sda_jax.io.scan import scan
from sda_jax.models.clustering.agglomerative import AgglomerativeClustering
from sda_jax.models.clustering.divisive import DivisiveClustering
from sda_jax.models.clustering.kmeans import FuzzyCMeans, KMeans
from sda_jax.models.density_features import DensityFeatures
from sda_jax.models.interval.discriminant import IntervalDiscriminant
from sda_jax.models.interval.distributions import IntervalGaussian, IntervalSkewNormal
from sda_jax.models.interval.inference.comparison import compare_models, likelihood_ratio_test
from sda_jax.models.interval.inference.ratio import LikelihoodRatio
from sda_jax.models.interval.inference.variance import anova, manova
from sda_jax.models.interval.mixture.estimator import IntervalMixture
from sda_jax.models.interval.own_model import IntervalModel
from sda_jax.models.interval.robust import RobustIntervalGaussian
from sda_jax.models.interval.selection import BoundaryWarning
from sda_jax.models.pca import PCA
from sda_jax.models.preprocessing import MallowsFeatures, StandardScaler
from sda_jax.models.regression.dsd import DSDRegression
from sda_jax.models.regression.frechet.estimator import FrechetRegression
from sda_jax.models.regression.frechet.selection import frechet_path, stability_selection
from sda_jax.models.regression.frechet.testing import FrechetTest
from sda_jax.models.regression.interval import IntervalRegression
from sda_jax.models.regression.two_component import TwoComponentRegression
from sda_jax.models.series.autoregression import Autoregression
from sda_jax.models.series.backtest import Backtest, backtest
from sda_jax.models.series.changes import change_points
from sda_jax.models.series.neighbours import NeighborsForecaster
from sda_jax.models.series.rolling import rolling
from sda_jax.models.series.smoothing import ExponentialSmoothing
from sda_jax.stats import events
from sda_jax.stats.centres import barycenter, pool
from sda_jax.stats.covariances import corr, cov
from sda_jax.stats.descriptive import describe, mean, var
from sda_jax.stats.distances import pairwise_distances
from sda_jax.stats.huygens import Inertia, inertia
from sda_jax.stats.neighbours import nearest
from sda_jax.stats.objects import Rule, SymbolicObject, intent
from sda_jax.stats.permutation import PermutationTest, permutation_test
from sda_jax.stats.scores import mean_squared_error, r2_score
from sda_jax.stats.validity import calinski_harabasz_score, silhouette_samples, silhouette_score
from sda_jax.tables.columns.accessor import CellAccessor
from sda_jax.tables.densities.parametric import from_distributions
from sda_jax.tables.layouts import from_bounds, from_long, to_long
from sda_jax.tables.published.buckets import from_buckets
from sda_jax.tables.published.classes import from_classes
from sda_jax.tables.pytrees import as_histograms, as_intervals, to_pandas
from sda_jax.tables.sources.parts import TableParts
from sda_jax.tables.sources.sharding import as_sharded, shard
from sda_jax.variables import (
    CategorySet,
    CategorySetArray,
    CategorySetDtype,
    Histogram,
    HistogramArray,
    HistogramDtype,
    Joint,
    JointArray,
    JointDtype,
    Modal,
    ModalArray,
    ModalDtype,
    NumberSet,
    NumberSetArray,
    NumberSetDtype,
    from_quantiles,
    histograms,
    intervals,
    joint_histograms,
    modal,
    parse,
    sets,
)

__version__ = "0.1.0"
__all__ = [
    "DEFAULT_LEVELS",
    "PCA",
    "AgglomerativeClustering",
    "Autoregression",
    "Backtest",
    "BoundaryWarning",
    "CategorySet",
    "CategorySetArray",
    "CategorySetDtype",
    "CellAccessor",
    "DSDRegression",
    "DensityFeatures",
    "DivisiveClustering",
    "ExponentialSmoothing",
    "FrechetRegression",
    "FrechetTest",
    "FuzzyCMeans",
    "Histogram",
    "HistogramArray",
    "HistogramDtype",
    "Inertia",
    "IntervalDiscriminant",
    "IntervalGaussian",
    "IntervalMixture",
    "IntervalModel",
    "IntervalRegression",
    "IntervalSkewNormal",
    "Joint",
    "JointArray",
    "JointDtype",
    "KMeans",
    "LikelihoodRatio",
    "MallowsFeatures",
    "Modal",
    "ModalArray",
    "ModalDtype",
    "NeighborsForecaster",
    "NumberSet",
    "NumberSetArray",
    "NumberSetDtype",
    "PermutationTest",
    "RobustIntervalGaussian",
    "Rule",
    "StandardScaler",
    "SymbolicObject",
    "TableParts",
    "TwoComponentRegression",
    "aggregate",
    "anova",
    "as_histograms",
    "as_intervals",
    "as_sharded",
    "backtest",
    "barycenter",
    "calinski_harabasz_score",
    "change_points",
    "compare_models",
    "core",
    "corr",
    "cov",
    "datasets",
    "describe",
    "events",
    "frechet_path",
    "from_bounds",
    "from_buckets",
    "from_classes",
    "from_distributions",
    "from_long",
    "from_quantiles",
    "histograms",
    "inertia",
    "intent",
    "intervals",
    "joint_histograms",
    "likelihood_ratio_test",
    "manova",
    "mean",
    "mean_squared_error",
    "modal",
    "nearest",
    "pairwise_distances",
    "parse",
    "permutation_test",
    "plot",
    "pool",
    "r2_score",
    "read",
    "rolling",
    "scan",
    "sets",
    "shard",
    "silhouette_samples",
    "silhouette_score",
    "stability_selection",
    "to_long",
    "to_pandas",
    "var",
    "write",
]
