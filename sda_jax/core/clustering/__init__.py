"""Hard and fuzzy k-means in the Mallows distance."""

from sda_jax.core.clustering.kmeans import (
    FEW_UNITS,
    FINALISTS,
    LEAST_GAIN,
    KMeansFit,
    coreset_chances,
    fit_kmeans,
    from_seeds,
    is_smooth,
    sample_size,
    search_partition,
)
from sda_jax.core.clustering.lloyd import (
    Adaptive,
    Descent,
    Method,
    Sums,
    Tally,
    memberships,
    merge_tallies,
    score_of,
)

__all__ = [
    "FEW_UNITS",
    "FINALISTS",
    "LEAST_GAIN",
    "Adaptive",
    "Descent",
    "KMeansFit",
    "Method",
    "Sums",
    "Tally",
    "coreset_chances",
    "fit_kmeans",
    "from_seeds",
    "is_smooth",
    "memberships",
    "merge_tallies",
    "sample_size",
    "score_of",
    "search_partition",
]
