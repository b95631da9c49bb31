"""Scores of a partition, by which to choose the number of clusters."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from sda_jax.runtime import require_memory
from sda_jax.stats.distances import distance_blocks
from sda_jax.stats.huygens import inertia
from sda_jax.stats.spaces import Sample, sample_of
from sda_jax.tables.frames import as_table


def partition_of(table: Any, labels: Any, weights: Any = None) -> tuple[Sample, int, int]:
    """Complete units in groups, and how many units and groups have a weight."""
    sample = sample_of(table, weights, labels, categorical=True)
    for column in sample.columns:
        column.require_complete()
    codes = sample.groups.codes[sample.weights > 0]
    n, k = len(codes), np.count_nonzero(np.bincount(codes))
    if not 1 < k < n:
        raise ValueError(f"The {n:,} units are in {k:,} groups. Give from 2 to {n - 1:,} groups.")
    return sample, n, int(k)


def calinski_harabasz_score(table: Any, labels: Any, *, weights: Any = None) -> float:
    """The inertia between clusters over that within, each for its degrees of freedom.

    Higher is better. The arguments are those of `inertia`.
    """
    _, n, k = partition_of(table, labels, weights)
    parts = inertia(table, labels, weights=weights)
    if parts.total == 0:
        raise ValueError("All units are the same, so no partition of them has a score.")
    return parts.between * (n - k) / (parts.within * (k - 1)) if parts.within else np.inf


def silhouette_samples(table: Any, labels: Any, metric: str = "mallows") -> pd.Series:
    """How much nearer each unit is to its own cluster than to the next, from −1 to 1.

    A unit alone in its cluster has 0. Time grows with the square of the units, and memory does not.
    """
    table = as_table(table)
    sample, n, k = partition_of(table, labels)
    require_memory(2 * n * k, f"The silhouettes of {k:,} clusters", "Score a sample of the units.")
    codes, sums, units = sample.groups.codes, np.zeros((n, k)), np.arange(n)
    members = sparse.csr_array((np.ones(n), (units, codes)))
    for top, left, block in distance_blocks([table[sample.names]], metric):
        rows, columns = slice(top, top + block.shape[0]), slice(left, left + block.shape[1])
        across = members[columns]
        sums[rows] += block @ (across.toarray() if k <= 64 else across)
        if top != left:
            sums[columns] += (members[rows].T @ block).T
    sizes = np.bincount(codes)
    own = sums[units, codes] / np.maximum(sizes[codes] - 1, 1)
    sums[units, codes] = np.inf
    other = (sums / sizes).min(1)
    larger = np.maximum(own, other)
    scores = np.divide(other - own, larger, np.zeros(n), where=(larger > 0) & (sizes[codes] > 1))
    return pd.Series(scores, table.index, name="silhouette")


def silhouette_score(table: Any, labels: Any, metric: str = "mallows") -> float:
    """The mean of `silhouette_samples`. Higher is better."""
    return float(silhouette_samples(table, labels, metric).mean())
