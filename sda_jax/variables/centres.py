"""The barycenters and the mixtures of one variable's cells, by group."""

from collections.abc import Callable

import numpy as np
from jax import Array
from numpy.typing import ArrayLike

from sda_jax import core
from sda_jax.core.cells import (
    Bins,
    Edges,
    densities_by_running_sums,
    group_shares,
    sum_cdfs,
    sum_quantiles,
)
from sda_jax.runtime import by_group, compute, pad, padded_size, stable_order
from sda_jax.variables.arrays.labels import weights_by_value
from sda_jax.variables.arrays.ragged import Ragged
from sda_jax.variables.batches import flat_bins, shared_partition, shared_weights, tidy
from sda_jax.variables.sums import quantile_sums
from sda_jax.variables.validation import in_order, with_normalized_weights

# Up to this many bins, the sums that keep every digit take no noticeable time.
FEW_CAREFUL_BINS = 2048


def _mean_vectors(vectors: Array, weights: Array, groups: Array, n_groups: int) -> Array:
    shares = group_shares(weights, groups, n_groups)[0]
    return core.Embedded(vectors).sums(shares, groups, n_groups).vector


def _mean_function[Total](
    bins: Bins,
    weights: Array,
    groups: Array,
    order: Array,
    add: Callable[..., Total],
    n_groups: int,
) -> Total:
    shares = group_shares(weights, groups, n_groups)[0]
    return add(bins, shares, groups if n_groups > 1 else None, order)


class Members:
    """The weighted units of one column, in the groups that are to be averaged.

    Only `n` of the groups in `codes` have units. `rows` holds their codes, and `groups` numbers
    each unit's group among them from 0.
    """

    def __init__(self, weights: np.ndarray, codes: np.ndarray) -> None:
        occupied = np.bincount(codes) > 0
        self.rows, self.groups = np.flatnonzero(occupied), (np.cumsum(occupied) - 1)[codes]
        self.weights = weights
        self._size, self.n = padded_size(len(codes)), len(self.rows)
        self._arguments = pad(weights, self._size), pad(self.groups, self._size)
        self._n_groups = padded_size(self.n) if self.n > 1 else 1

    def shares(self) -> np.ndarray:
        """Each unit's share of its group's weight."""
        return self.weights / np.bincount(self.groups, self.weights)[self.groups]

    def mean_vectors(self, vectors: np.ndarray) -> np.ndarray:
        """Each group's weighted mean of `vectors`, which has a row for each unit."""
        vectors = pad(vectors, self._size)
        return compute(_mean_vectors, vectors, *self._arguments, n_groups=self._n_groups)[: self.n]

    def mean_function[Total](
        self, add: Callable[..., Total], bins: Bins, order: np.ndarray
    ) -> Total:
        """Each group's mean of the functions that `add` sums. `order` sorts their knots."""
        if self.n > 1:
            order = by_group(order, self.groups[bins.unit])
        return compute(
            _mean_function, bins, *self._arguments, order, add=add, n_groups=self._n_groups
        )

    def bins(self, group: np.ndarray | Array, *fields: ArrayLike) -> Ragged:
        """One cell for each group, from flat bins that are sorted by their `group`."""
        return Ragged(np.searchsorted(group, np.arange(self.n + 1)), tuple(map(np.asarray, fields)))


def mean_quantile_functions(cells: Ragged, members: Members) -> Ragged:
    """Each group's barycenter of numeric cells."""
    if (weight := shared_weights(cells)) is not None:
        lower, upper, _ = cells.fields
        bounds = np.hstack([lower.reshape(len(cells), -1), upper.reshape(len(cells), -1)])
        lower, upper = np.hsplit(members.mean_vectors(bounds), 2)
        return in_order(Ragged.of_blocks(lower, upper, np.broadcast_to(weight, lower.shape)))
    if cells.offsets[-1] > FEW_CAREFUL_BINS:
        sums, doubtful = quantile_sums(cells, members.shares(), members.groups)
        if not doubtful:
            return tidy(sums)
    bins = flat_bins(cells)
    total = members.mean_function(sum_quantiles, bins, stable_order(bins.start))
    return tidy(members.bins(total.unit, total.lower, total.upper, total.end - total.start))


def _weighted_edges(cells: Ragged, shares: np.ndarray) -> Ragged:
    """Rows of the fields of `Edges`. Two bins that touch have one edge between them."""
    cells = cells.filter(cells.weights > 0)
    lower, upper, weight = cells.fields
    before_gap = np.append(upper[:-1] != lower[1:], True)
    before_gap[cells.offsets[1:] - 1] = True
    gaps = np.flatnonzero(before_gap) + 1
    at = np.insert(lower, gaps, upper[gaps - 1])
    mass = np.insert(weight * np.repeat(shares, cells.lengths), gaps, 0)
    return Ragged(cells.offsets + np.searchsorted(gaps, cells.offsets, "right"), (at, mass))


def mean_distributions(cells: Ragged, members: Members) -> Ragged:
    """Each group's mixture of numeric cells."""
    if (partition := shared_partition(cells)) is not None:
        lower, upper, weights = partition
        return with_normalized_weights(
            Ragged.of_blocks(*np.broadcast_arrays(lower, upper, members.mean_vectors(weights)))
        )
    edges = _weighted_edges(cells, members.shares())
    at, mass = edges.fields
    order = stable_order(at)
    if members.n > 1:
        order = by_group(order, np.repeat(members.groups, edges.lengths))
    size = padded_size(len(at), 512)
    offsets = np.append(0, np.bincount(members.groups, edges.lengths).cumsum()).astype(np.int64)
    arguments = Edges(pad(at, size), pad(mass, size)), pad(order, size)
    del edges, at, mass, order  # they are large, and the sums need as much again
    at, mass = compute(sum_cdfs, *arguments, add_densities=densities_by_running_sums)
    del arguments
    # Even the lightest bins are real, as are the extremes. The last edge opens no bin.
    offsets[-1] -= 1
    pooled = Ragged(offsets, tuple(field[: offsets[-1]] for field in (at, at[1:], mass)))
    return with_normalized_weights(pooled.filter(pooled.weights > 0).merge_repeats())


def mean_categories(cells: Ragged, members: Members) -> Ragged:
    """Each group's mean weight on each category."""
    (labels, weight), owners = cells.fields, cells.owners()
    masses = weight * members.weights[owners]
    return with_normalized_weights(
        weights_by_value(members.groups[owners], members.n, labels, masses)
    )
