"""One row for many units: their barycenter, or their pooled records."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pandas as pd
from jax import Array

from sda_jax import core
from sda_jax.core.barycenters import group_shares
from sda_jax.core.bins import Bins, sum_cdfs, sum_quantiles
from sda_jax.stats.spaces import Sample, sample_of
from sda_jax.tables.backend import compute, pad, padded_size
from sda_jax.tables.categories import tallies
from sda_jax.tables.columns import array_of
from sda_jax.tables.convert import flat_bins, shared_partition, shared_weights, tidy
from sda_jax.tables.parts import joined_table, require_collectable
from sda_jax.tables.processes import Processes
from sda_jax.tables.ragged import Ragged
from sda_jax.tables.sorting import by_group, stable_order
from sda_jax.tables.validation import in_order, normalized


def _mean_vectors(vectors: Array, weights: Array, groups: Array, n_groups: int) -> Array:
    shares = group_shares(weights, groups, n_groups)[0]
    return core.Embedded(vectors).sums(shares, groups, n_groups).vector


def _mean_function(
    bins: Bins, weights: Array, groups: Array, order: Array, add: Callable[..., Any], n_groups: int
) -> Any:
    shares = group_shares(weights, groups, n_groups)[0]
    return add(bins, shares, groups if n_groups > 1 else None, order)


class _Members:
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

    def cells(self, group: np.ndarray, *fields: np.ndarray) -> Ragged:
        return tidy(Ragged(np.searchsorted(group, np.arange(self.n + 1)), fields))


def _barycenters(cells: Ragged, members: _Members) -> Ragged:
    if (weight := shared_weights(cells)) is not None:
        bounds = np.hstack([field.reshape(len(cells), -1) for field in cells.fields[:2]])
        lower, upper = np.hsplit(members.mean_vectors(bounds), 2)
        return in_order(Ragged.of_blocks(lower, upper, np.broadcast_to(weight, lower.shape)))
    bins = flat_bins(cells)
    total = members.mean_function(sum_quantiles, bins, stable_order(bins.start))
    return members.cells(total.unit, total.lower, total.upper, total.end - total.start)


def _mixtures(cells: Ragged, members: _Members) -> Ragged:
    if (partition := shared_partition(cells)) is not None:
        lower, upper, weights = partition
        return normalized(
            Ragged.of_blocks(*np.broadcast_arrays(lower, upper, members.mean_vectors(weights)))
        )
    bins = flat_bins(cells)
    order = stable_order(np.concatenate([bins.lower, bins.upper]))
    total, group = members.mean_function(sum_cdfs, bins, order)
    return _join_equal_bins(members.cells(group, *total))


def _mean_categories(cells: Ragged, members: _Members) -> Ragged:
    owners = cells.owners()
    masses = cells.fields[1] * members.weights[owners]
    return normalized(tallies(members.groups[owners], members.n, cells.fields[0], masses))


def _join_equal_bins(cells: Ragged) -> Ragged:
    """Several units may have a point mass at the same value."""
    lower, upper, weight = cells.fields
    new = (lower != np.roll(lower, 1)) | (upper != np.roll(upper, 1))
    new[cells.offsets[:-1]] = True
    joined = cells.filter(new)
    return Ragged(joined.offsets, (*joined.fields[:2], np.add.reduceat(weight, new.nonzero()[0])))


def _by_group(
    sample: Sample, combine: Callable[[Ragged, _Members], Ragged], kind: Any = None
) -> pd.DataFrame:
    arrays, n = {}, len(sample.groups.names)
    for j, column in enumerate(sample.columns):
        keep, modal = sample.usable(column), column.kind == "modal"
        cells, rows = column.cells.select(keep), np.zeros(0, int)
        if len(cells):
            members = _Members(sample.weights[keep], sample.groups.codes[keep])
            cells, rows = (_mean_categories if modal else combine)(cells, members), members.rows
        arrays[j] = array_of(cells.spread(rows, n), "modal" if modal else kind or column.kind)
    return pd.DataFrame(arrays, sample.groups.names).set_axis(sample.names, axis=1)


def barycenter(table: Any, by: Any = None, weights: Any = None) -> pd.DataFrame:
    """The typical unit: the mean of the quantile functions, in one row or one for each group.

    It answers "what does an average unit look like?", and keeps each column's type, except that
    categories become modal and sets of numbers become histograms. For "how are all the records
    distributed?", use `pool`. Missing cells are skipped.

    Parameters
    ----------
    by
        A key or a list of keys: the name of a column or index level, or a label for each unit.
    weights
        A column's name, a Series, or an array with a weight for each unit.

    Examples
    --------
    >>> import sda_jax as sda
    >>> table = pd.DataFrame({"x": sda.intervals([0, 10], [2, 14])})
    >>> barycenter(table)
                         x
    barycenter  [5.0, 8.0]
    """
    return _by_group(sample_of(table, weights, by, "barycenter", True), _barycenters)


def pool(table: Any, by: Any = None, weights: Any = None) -> pd.DataFrame:
    """The units' records taken together: their mixture, as histograms.

    It answers "how are all the records distributed?", as in going from regions to the nation. For
    that, pass the counts from `aggregate` as `weights`. The parameters are those of `barycenter`.

    Examples
    --------
    >>> import sda_jax as sda
    >>> table = pd.DataFrame({"x": sda.intervals([0, 10], [2, 14])})
    >>> pool(table)
                                     x
    pool  {[0, 2[, 0.5; [10, 14], 0.5}
    """
    return _by_group(sample_of(table, weights, by, "pool", True), _mixtures, "histogram")


def centres_of_parts(
    batches: Iterable[tuple[pd.DataFrame, np.ndarray, np.ndarray]], processes: Processes
) -> tuple[pd.DataFrame, np.ndarray, np.ndarray]:
    """Batches of (complete table, group numbers, weights) as one with the same barycenters.

    It holds each batch's barycenter of each group, from all processes.
    """
    tables, groups, totals, size = [], [], [], 0
    for table, codes, weights in batches:
        if not weights.any():  # it still gives a row, so that no process's table is empty
            centres, total = barycenter(table.iloc[:1], pd.Index(codes[:1])), np.zeros(1)
        else:
            centres = barycenter(table, pd.Index(codes), weights).dropna()
            total = np.bincount(codes, weights)[centres.index]
        size += centres.memory_usage(index=False).sum()
        require_collectable(size * processes.count)
        tables.append(centres)
        groups.append(centres.index.to_numpy())
        totals.append(total)
    joined = joined_table(pd.concat(tables, ignore_index=True), processes)
    return joined, *processes.joined((np.concatenate(groups), np.concatenate(totals)))
