"""The barycenters and the mixtures of one variable's cells, by group."""

from collections.abc import Callable
from typing import Any

import numpy as np
from jax import Array

from sda_jax import core
from sda_jax.core.cells import Bins, group_shares, sum_cdfs, sum_quantiles
from sda_jax.runtime import by_group, compute, pad, padded_size, stable_order
from sda_jax.variables.arrays.categories import weights_by_value
from sda_jax.variables.arrays.ragged import Ragged
from sda_jax.variables.batches import flat_bins, shared_partition, shared_weights, tidy
from sda_jax.variables.validation import in_order, with_normalized_weights


def _mean_vectors(vectors: Array, weights: Array, groups: Array, n_groups: int) -> Array:
    shares = group_shares(weights, groups, n_groups)[0]
    return core.Embedded(vectors).sums(shares, groups, n_groups).vector


def _mean_function(
    bins: Bins, weights: Array, groups: Array, order: Array, add: Callable[..., Any], n_groups: int
) -> Any:
    shares = group_shares(weights, groups, n_groups)[0]
    return add(bins, shares, groups if n_groups > 1 else None, order)


class Members:
    """The units behind one column's result. Their groups are numbered without gaps."""

    def __init__(self, weights: np.ndarray, codes: np.ndarray) -> None:
        occupied = np.bincount(codes) > 0
        self.rows, self.groups = np.flatnonzero(occupied), (np.cumsum(occupied) - 1)[codes]
        self.weights = weights
        self.size, self.n = padded_size(len(codes)), len(self.rows)
        self._arguments = pad(weights, self.size), pad(self.groups, self.size)
        self._n_groups = padded_size(self.n) if self.n > 1 else 1

    def mean_vectors(self, vectors: np.ndarray) -> np.ndarray:
        vectors = pad(vectors, self.size)
        return compute(_mean_vectors, vectors, *self._arguments, n_groups=self._n_groups)[: self.n]

    def mean_function(self, add: Callable[..., Any], bins: Bins, order: np.ndarray) -> Any:
        if self.n > 1:
            order = by_group(order, np.tile(self.groups[bins.unit], len(order) // len(bins.unit)))
        return compute(
            _mean_function, bins, *self._arguments, order, add=add, n_groups=self._n_groups
        )

    def bins(self, group: np.ndarray, *fields: np.ndarray) -> Ragged:
        return Ragged(np.searchsorted(group, np.arange(self.n + 1)), fields)


def mean_quantile_functions(cells: Ragged, members: Members) -> Ragged:
    if (weight := shared_weights(cells)) is not None:
        bounds = np.hstack([field.reshape(len(cells), -1) for field in cells.fields[:2]])
        lower, upper = np.hsplit(members.mean_vectors(bounds), 2)
        return in_order(Ragged.of_blocks(lower, upper, np.broadcast_to(weight, lower.shape)))
    bins = flat_bins(cells)
    total = members.mean_function(sum_quantiles, bins, stable_order(bins.start))
    return tidy(members.bins(total.unit, total.lower, total.upper, total.end - total.start))


def mean_distributions(cells: Ragged, members: Members) -> Ragged:
    if (partition := shared_partition(cells)) is not None:
        lower, upper, weights = partition
        return with_normalized_weights(
            Ragged.of_blocks(*np.broadcast_arrays(lower, upper, members.mean_vectors(weights)))
        )
    bins = flat_bins(cells)
    order = stable_order(np.concatenate([bins.lower, bins.upper]))
    total, group = members.mean_function(sum_cdfs, bins, order)
    pooled = members.bins(group, *total)  # even its lightest bins are real, as are the extremes
    return with_normalized_weights(pooled.filter(total.weight > 0).merge_repeats())


def mean_categories(cells: Ragged, members: Members) -> Ragged:
    owners = cells.owners()
    masses = cells.fields[1] * members.weights[owners]
    return with_normalized_weights(
        weights_by_value(members.groups[owners], members.n, cells.fields[0], masses)
    )
