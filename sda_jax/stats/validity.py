"""Scores of a partition, by which to choose the number of clusters."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from sda_jax.runtime import require_memory
from sda_jax.stats.distances import distance_blocks
from sda_jax.stats.huygens import inertia
from sda_jax.tables.arguments import Keys, PerUnit, Table
from sda_jax.tables.sources.source import Source
from sda_jax.tables.sources.whole import whole_columns, whole_source

# With up to this many clusters, a dense product with their indicators beats a sparse one.
DENSE_CLUSTERS = 64


class Partition(NamedTuple):
    """A complete table, each unit's group number, and how many units and groups have a weight."""

    source: Source
    groups: np.ndarray
    n_units: int
    n_groups: int


def partition_of(table: Table, labels: Keys, weights: PerUnit | None = None) -> Partition:
    """Check that the labels divide a complete table into groups that can be compared."""
    source = whole_source(table, weights, by=labels, weights_name="weights")
    whole_columns(source)  # refuses missing cells
    groups = np.zeros(source.n_own, np.int64) if source.groups is None else source.groups.codes
    n, k = source.n_weighted, int(np.count_nonzero(np.bincount(groups[source.weights > 0])))
    if not 1 < k < n:
        raise ValueError(f"The {n:,} units are in {k:,} groups. Give from 2 to {n - 1:,} groups.")
    return Partition(source, groups, n, k)


def calinski_harabasz_score(table: Table, labels: Keys, *, weights: PerUnit | None = None) -> float:
    """The inertia between clusters over that within, each divided by its degrees of freedom.

    Parameters
    ----------
    table
        A table of any types, without missing cells.
    labels
        Each unit's cluster, or the name of the column that holds it.
    weights
        A weight for each unit, or the name of the column that holds them.

    Returns
    -------
    float
        The score. Higher is better.
    """
    partition = partition_of(table, labels, weights)
    n, k = partition.n_units, partition.n_groups
    sums = inertia(table, labels, weights=weights)
    if sums.total == 0:
        raise ValueError("All units are the same, so no partition of them has a score.")
    return sums.between * (n - k) / (sums.within * (k - 1)) if sums.within else np.inf


def _summed_distances(partition: Partition, metric: str) -> np.ndarray:
    """The sum of the distances from each unit to the members of each cluster."""
    n, k = partition.n_units, partition.n_groups
    require_memory(2 * n * k, f"The silhouettes of {k:,} clusters", "Score a sample of the units.")
    sums = np.zeros((n, k))
    members = sparse.csr_array((np.ones(n), (np.arange(n), partition.groups)))
    for top, left, block in distance_blocks([partition.source], metric):
        height, width = block.shape
        rows, columns = slice(top, top + height), slice(left, left + width)
        across = members[columns]
        sums[rows] += block @ (across.toarray() if k <= DENSE_CLUSTERS else across)
        if top != left:
            sums[columns] += (members[rows].T @ block).T
    return sums


def silhouette_samples(table: Table, labels: Keys, metric: str = "mallows") -> pd.Series:
    """How much nearer each unit is to its own cluster than to the next.

    Time grows with the square of the units, and memory does not.

    Parameters
    ----------
    table
        A table of any types, without missing cells.
    labels
        Each unit's cluster, or the name of the column that holds it.
    metric
        Any metric of `pairwise_distances`.

    Returns
    -------
    Series
        Each unit's silhouette, from −1 to 1. A unit alone in its cluster has 0.
    """
    partition = partition_of(table, labels)
    sums, groups = _summed_distances(partition, metric), partition.groups
    sizes, units = np.bincount(groups), np.arange(len(groups))
    to_own = sums[units, groups] / np.maximum(sizes[groups] - 1, 1)
    sums[units, groups] = np.inf
    to_next = (sums / sizes).min(1)
    larger = np.maximum(to_own, to_next)
    defined = (larger > 0) & (sizes[groups] > 1)
    scores = np.divide(to_next - to_own, larger, np.zeros(len(units)), where=defined)
    return pd.Series(scores, partition.source.index, name="silhouette")


def silhouette_score(table: Table, labels: Keys, metric: str = "mallows") -> float:
    """The mean silhouette of a table's units.

    Parameters
    ----------
    table
        A table of any types, without missing cells.
    labels
        Each unit's cluster, or the name of the column that holds it.
    metric
        Any metric of `pairwise_distances`.

    Returns
    -------
    float
        The mean of `silhouette_samples`, from −1 to 1. Higher is better.
    """
    return float(silhouette_samples(table, labels, metric).mean())
