"""Hard and fuzzy k-means in the Mallows distance."""

from sda_jax.core.clustering.kmeans import (
    KMeansFit,
    KMeansStrategy,
    fit_kmeans,
    fit_partition,
    kmeans_sizes,
)
from sda_jax.core.clustering.lloyd import Lloyd
from sda_jax.core.clustering.prototypes import Adaptive, ClusterModel, ClusterSums, memberships

__all__ = [
    "Adaptive",
    "ClusterModel",
    "ClusterSums",
    "KMeansFit",
    "KMeansStrategy",
    "Lloyd",
    "fit_kmeans",
    "fit_partition",
    "kmeans_sizes",
    "memberships",
]
