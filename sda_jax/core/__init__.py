"""Pytrees and pure functions, for use under `jax.jit`, `jax.vmap` and `jax.grad`.

Everything here follows the caller's precision, and broadcasts over the cells' leading axes.
"""

from sda_jax.core.barycenters import add, barycenter, group_barycenters, pool, weighted_sum
from sda_jax.core.blocks import over_mesh
from sda_jax.core.cells import (
    Histograms,
    Intervals,
    concatenate,
    scale,
    shift,
    support,
    symmetric,
)
from sda_jax.core.dispersion import Huygens, covariance, huygens
from sda_jax.core.distances import (
    MallowsParts,
    distance_matrix,
    euclidean,
    inner,
    mallows,
    mallows_parts,
    squared_mallows,
    wasserstein,
)
from sda_jax.core.distribution import (
    bin_weights,
    cdf,
    kurtosis,
    mean,
    quantile,
    skewness,
    std,
    variance,
)
from sda_jax.core.dsd import DSDFit, fit_dsd, predict_dsd
from sda_jax.core.embedded import Embedded, embed, project, refine
from sda_jax.core.gaussian import (
    GaussianFit,
    configuration_mask,
    fit_gaussian,
    from_coordinates,
    gaussian_logpdf,
    sample_gaussian,
    squared_mahalanobis,
    to_coordinates,
)
from sda_jax.core.kmeans import KMeansFit, fit_kmeans
from sda_jax.core.knots import Knots, as_knots
from sda_jax.core.lloyd import Adaptive
from sda_jax.core.mixture import (
    Mixture,
    MixtureStatistics,
    Pattern,
    e_step,
    em_step,
    m_step,
    mixture_logpdf,
)
from sda_jax.core.mixture_fit import MixtureFit, fit_mixture
from sda_jax.core.nnls import Solution, nonnegative_least_squares, nonnegative_quadratic
from sda_jax.core.points import Points, as_points
from sda_jax.core.regressions import (
    IntervalFit,
    TwoComponentFit,
    fit_interval_regression,
    fit_two_component,
    predict_interval_regression,
    predict_two_component,
)
from sda_jax.core.set_distances import (
    Overlap,
    gowda_diday,
    hausdorff,
    ichino_yaguchi,
    interval_overlap,
    set_hausdorff,
    set_overlap,
)
from sda_jax.core.skew_fit import SkewNormalFit, fit_skew_normal
from sda_jax.core.skew_normal import (
    CenteredParameters,
    DirectParameters,
    FreeParameters,
    centered_to_free,
    direct_to_free,
    free_to_centered,
    free_to_direct,
    sample_skew_normal,
    skew_normal_logpdf,
    skew_normal_logpdf_free,
)
from sda_jax.core.special import log_ndtr
from sda_jax.core.trimmed import TrimmedFit, fit_trimmed

__all__ = [
    "Adaptive",
    "CenteredParameters",
    "DSDFit",
    "DirectParameters",
    "Embedded",
    "FreeParameters",
    "GaussianFit",
    "Histograms",
    "Huygens",
    "IntervalFit",
    "Intervals",
    "KMeansFit",
    "Knots",
    "MallowsParts",
    "Mixture",
    "MixtureFit",
    "MixtureStatistics",
    "Overlap",
    "Pattern",
    "Points",
    "SkewNormalFit",
    "Solution",
    "TrimmedFit",
    "TwoComponentFit",
    "add",
    "as_knots",
    "as_points",
    "barycenter",
    "bin_weights",
    "cdf",
    "centered_to_free",
    "concatenate",
    "configuration_mask",
    "covariance",
    "direct_to_free",
    "distance_matrix",
    "e_step",
    "em_step",
    "embed",
    "euclidean",
    "fit_dsd",
    "fit_gaussian",
    "fit_interval_regression",
    "fit_kmeans",
    "fit_mixture",
    "fit_skew_normal",
    "fit_trimmed",
    "fit_two_component",
    "free_to_centered",
    "free_to_direct",
    "from_coordinates",
    "gaussian_logpdf",
    "gowda_diday",
    "group_barycenters",
    "hausdorff",
    "huygens",
    "ichino_yaguchi",
    "inner",
    "interval_overlap",
    "kurtosis",
    "log_ndtr",
    "m_step",
    "mallows",
    "mallows_parts",
    "mean",
    "mixture_logpdf",
    "nonnegative_least_squares",
    "nonnegative_quadratic",
    "over_mesh",
    "pool",
    "predict_dsd",
    "predict_interval_regression",
    "predict_two_component",
    "project",
    "quantile",
    "refine",
    "sample_gaussian",
    "sample_skew_normal",
    "scale",
    "set_hausdorff",
    "set_overlap",
    "shift",
    "skew_normal_logpdf",
    "skew_normal_logpdf_free",
    "skewness",
    "squared_mahalanobis",
    "squared_mallows",
    "std",
    "support",
    "symmetric",
    "to_coordinates",
    "variance",
    "wasserstein",
    "weighted_sum",
]
