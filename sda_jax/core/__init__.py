"""Pytrees and pure functions, for use under `jax.jit`, `jax.vmap` and `jax.grad`.

Everything here follows the caller's precision, and broadcasts over the cells' leading axes.
"""

from sda_jax.core.barycenters import add, barycenter, group_barycenters, pool, weighted_sum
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
from sda_jax.core.embedded import Embedded, embed, refine
from sda_jax.core.knots import Knots, as_knots
from sda_jax.core.nnls import Solution, nonnegative_least_squares, nonnegative_quadratic

__all__ = [
    "DSDFit",
    "Embedded",
    "Histograms",
    "Huygens",
    "Intervals",
    "Knots",
    "MallowsParts",
    "Solution",
    "add",
    "as_knots",
    "barycenter",
    "bin_weights",
    "cdf",
    "concatenate",
    "covariance",
    "distance_matrix",
    "embed",
    "euclidean",
    "fit_dsd",
    "group_barycenters",
    "huygens",
    "inner",
    "kurtosis",
    "mallows",
    "mallows_parts",
    "mean",
    "nonnegative_least_squares",
    "nonnegative_quadratic",
    "pool",
    "predict_dsd",
    "quantile",
    "refine",
    "scale",
    "shift",
    "skewness",
    "squared_mallows",
    "std",
    "support",
    "symmetric",
    "variance",
    "wasserstein",
    "weighted_sum",
]
