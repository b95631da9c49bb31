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
from sda_jax.tables.columns import Column
from sda_jax.tables.convert import flat_bins, shared_partition, shared_weights, tidy
from sda_jax.tables.histogram import HistogramArray
from sda_jax.tables.parts import joined_table, require_collectable
from sda_jax.tables.processes import Processes
from sda_jax.tables.ragged import Ragged
from sda_jax.tables.sorting import by_group, stable_order
from sda_jax.tables.validation import in_order, normalized, refuse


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

    def bins(self, group: np.ndarray, *fields: np.ndarray) -> Ragged:
        return Ragged(np.searchsorted(group, np.arange(self.n + 1)), fields)


def _barycenters(cells: Ragged, members: _Members) -> Ragged:
    if (weight := shared_weights(cells)) is not None:
        bounds = np.hstack([field.reshape(len(cells), -1) for field in cells.fields[:2]])
        lower, upper = np.hsplit(members.mean_vectors(bounds), 2)
        return in_order(Ragged.of_blocks(lower, upper, np.broadcast_to(weight, lower.shape)))
    bins = flat_bins(cells)
    total = members.mean_function(sum_quantiles, bins, stable_order(bins.start))
    return tidy(members.bins(total.unit, total.lower, total.upper, total.end - total.start))


def _mixtures(cells: Ragged, members: _Members) -> Ragged:
    if (partition := shared_partition(cells)) is not None:
        lower, upper, weights = partition
        return normalized(
            Ragged.of_blocks(*np.broadcast_arrays(lower, upper, members.mean_vectors(weights)))
        )
    bins = flat_bins(cells)
    order = stable_order(np.concatenate([bins.lower, bins.upper]))
    total, group = members.mean_function(sum_cdfs, bins, order)
    pooled = members.bins(group, *total)  # even its lightest bins are real, as are the extremes
    return normalized(pooled.filter(total.weight > 0).merge_repeats())


def _mean_categories(cells: Ragged, members: _Members) -> Ragged:
    owners = cells.owners()
    masses = cells.fields[1] * members.weights[owners]
    return normalized(tallies(members.groups[owners], members.n, cells.fields[0], masses))


def _combined(
    sample: Sample,
    column: Column,
    weights: np.ndarray,
    combine: Callable[[Ragged, _Members], Ragged],
) -> Ragged:
    """One cell for each group, from those of its cells that have a weight."""
    keep = column.present & (weights > 0)
    cells, rows = column.cells.select(keep).with_records(None), np.zeros(0, int)
    if len(cells):
        members = _Members(weights[keep], sample.groups.codes[keep])
        combine = _mean_categories if column.kind == "modal" else combine
        cells, rows = combine(cells, members), members.rows
    return cells.spread(rows, len(sample.groups.names))


def _result(arrays: list[Any], sample: Sample, table: Any, by: Any) -> Any:
    """A row for each group; or the cell itself, if a Series is taken whole."""
    if isinstance(table, pd.Series) and by is None:
        return arrays[0][0]
    return pd.DataFrame(dict(enumerate(arrays)), sample.groups.names).set_axis(sample.names, axis=1)


def barycenter(table: Any, by: Any = None, weights: Any = None) -> Any:
    """The typical unit: the mean of the quantile functions, in one row or one for each group.

    It answers "what does an average unit look like?", and keeps each column's type, except that
    categories become modal and sets of numbers become histograms. For "how are all the records
    distributed?", use `pool`. Missing cells are skipped, and units weigh alike whatever their
    counts. A Series without `by` gives one cell, so that `groupby(...).agg(barycenter)` works.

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
    sample = sample_of(table, weights, by, "barycenter", True)
    arrays = [
        column.array_of(_combined(sample, column, sample.weights, _barycenters))
        for column in sample.columns
    ]
    return _result(arrays, sample, table, by)


def _masses(columns: list[Column]) -> list[np.ndarray] | None:
    """Each column's masses, or None if no cell has one."""
    masses = [column.cells.known_records()[:, 1] for column in columns]
    if all(np.isnan(mass).all() for mass in masses):
        return None
    for column, mass in zip(columns, masses, strict=True):
        refuse(
            column.present & np.isnan(mass),
            column.where,
            "the cell does not know how many records it has, though others do; only histograms and "
            "modal cells can. Pass weights=, such as each unit's number of records, or pool such "
            "cells apart.",
        )
    return masses


def _pooled(sample: Sample, column: Column, masses: np.ndarray | None) -> Any:
    """Each group's mixture, with the sums of its counts and of any `masses`."""
    cells = _combined(sample, column, sample.weights if masses is None else masses, _mixtures)
    if masses is not None:
        keep, counts = column.present & (masses > 0), column.cells.known_records()[:, 0]
        sums = [
            np.bincount(sample.groups.codes[keep], x[keep], len(cells)) for x in (counts, masses)
        ]
        cells = cells.with_records(np.column_stack(sums).astype(float))
    return column.array_of(cells) if column.kind == "modal" else HistogramArray(cells)


def pool(table: Any, by: Any = None, weights: Any = None) -> Any:
    """The units' records taken together: their mixture, as histograms.

    It answers "how are all the records distributed?", as in going from regions to the nation. Each
    cell weighs by its mass, and the result has the sums of the counts and masses. If no cell has a
    mass, all weigh alike. `weights` replace the masses, and are needed if only some cells have one.
    The parameters are those of `barycenter`, and a Series without `by` gives one cell.

    Examples
    --------
    >>> import sda_jax as sda
    >>> table = pd.DataFrame({"x": sda.intervals([0, 10], [2, 14])})
    >>> pool(table)
                                     x
    pool  {[0, 2[, 0.5; [10, 14], 0.5}
    """
    sample = sample_of(table, weights, by, "pool", True)
    masses = _masses(sample.columns) if weights is None else [sample.weights] * len(sample.columns)
    arrays = [
        _pooled(sample, column, None if masses is None else masses[j])
        for j, column in enumerate(sample.columns)
    ]
    return _result(arrays, sample, table, by)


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
