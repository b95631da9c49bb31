"""One row for many units: their barycenter, or their pooled records."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pandas as pd

from sda_jax.runtime import Processes
from sda_jax.stats.spaces import Sample, sample_of
from sda_jax.tables.parts import joined_table, require_collectable
from sda_jax.variables import (
    Column,
    HistogramArray,
    Members,
    Ragged,
    mean_categories,
    mean_distributions,
    mean_quantile_functions,
    refuse,
)


def _combined(
    sample: Sample,
    column: Column,
    weights: np.ndarray,
    combine: Callable[[Ragged, Members], Ragged],
) -> Ragged:
    """One cell for each group, from those of its cells that have a weight."""
    keep = column.present & (weights > 0)
    cells, rows = column.cells.select(keep).with_records(None), np.zeros(0, int)
    if len(cells):
        members = Members(weights[keep], sample.groups.codes[keep])
        combine = mean_categories if column.kind == "modal" else combine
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
        column.array_of(_combined(sample, column, sample.weights, mean_quantile_functions))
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
    cells = _combined(
        sample, column, sample.weights if masses is None else masses, mean_distributions
    )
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
