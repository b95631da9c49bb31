"""Columns of one type as columns of another."""

import re

import numpy as np
from numpy.typing import ArrayLike
from pandas.arrays import IntervalArray
from scipy import stats

from sda_jax import core
from sda_jax.runtime import check_choice, check_count
from sda_jax.tables.columns.levels import with_ends
from sda_jax.tables.columns.stretches import keeping_the_mean
from sda_jax.tables.densities.parametric import on_unit_interval
from sda_jax.variables import (
    Bounds,
    Column,
    HistogramArray,
    ModalArray,
    ModalDtype,
    Ragged,
    as_floats,
    bins_of_scalars,
    check_edges,
    check_levels,
    clean,
    clean_modal,
    ends,
    histograms,
    intervals,
    label,
    labels_of,
    per_cell,
    refuse,
    shared_partition,
    write_range,
)

MOST_BINS = 10**6
# A range as people label it: `10-20`, `10 to 20`; and the part in `Flight Time(<120)`.
_DASHED = re.compile(r"\s*([-+]?[\d.]+)\s*(?:-|–|to)\s*([-+]?[\d.]+)\s*")
_NAMED = re.compile(r"[^\[\]()<>]*[^\[\]()<>\s]\s*\((.+)\)")


def _quantiles(column: Column, levels: np.ndarray) -> np.ndarray:
    found = per_cell(core.quantile, column.cells, levels)
    return np.maximum.accumulate(np.broadcast_to(found, (len(found), len(levels))), axis=1)


def to_intervals(column: Column, levels: ArrayLike) -> IntervalArray:
    """The intervals between two quantiles."""
    levels = check_levels(levels, column.name)
    if len(levels) != 2:
        raise ValueError(f"An interval takes a pair of levels, not {levels.tolist()}.")
    return intervals(*_quantiles(column, levels).T)


def weights_on(column: Column, edges: ArrayLike) -> np.ndarray:
    """Each cell's mass between `edges`, which must cover it."""
    edges = check_edges(edges, f"The edges of {label(column.name)}")
    lower, upper, weight = column.cells.fields
    outside = (weight > 0) & ((lower < edges[0]) | (upper > edges[-1]))
    refuse(
        column.cells.reduce(np.logical_or, outside),
        column.where,
        f"it reaches outside the edges {edges[0]:.15g} to {edges[-1]:.15g}. Widen the edges.",
    )
    found = np.maximum(np.nan_to_num(per_cell(core.bin_weights, column.cells, edges)), 0)
    return np.broadcast_to(found, (len(found), len(edges) - 1))


def _cut_at_levels(column: Column, levels: ArrayLike, keep_mean: bool) -> Ragged:
    levels = np.union1d(check_levels(levels, column.name), [0, 1])
    if keep_mean:
        return keeping_the_mean(column.cells, with_ends(levels))
    return histograms(_quantiles(column, levels), column.present[:, None] * np.diff(levels)).rows


def rebin(
    column: Column, bins: ArrayLike | None, levels: ArrayLike | None, keep_mean: bool
) -> HistogramArray:
    """Histograms on fixed edges, on a number of bins of equal weight, or cut at `levels`."""
    if levels is not None and bins is None:
        cells = _cut_at_levels(column, levels, keep_mean)
    elif levels is not None or bins is None:
        raise ValueError("Give either bins= or levels=.")
    elif isinstance(bins, int | np.integer) and not isinstance(bins, bool):
        check_count("bins", bins, most=MOST_BINS)
        cells = _cut_at_levels(column, np.arange(bins + 1) / bins, keep_mean)
    elif keep_mean:
        raise ValueError("Bins on fixed edges cannot keep the mean. Give levels= instead.")
    else:
        weights = weights_on(column, bins)
        cells = histograms(as_floats(bins), weights).rows
    return HistogramArray(cells.with_records(column.cells.records))


def to_modal(column: Column, edges: ArrayLike | None) -> ModalArray:
    """Weighted categories. Numeric cells get their bins as categories, named in notation."""
    if column.type.categorical:
        column.require(edges is None, "edges= is for numeric cells")
        return ModalArray(column.cells, ModalDtype.of(column.dtype))
    column.require(column.type.numeric, "they have no categories or bins")
    if edges is not None:
        weights, edges = weights_on(column, edges), as_floats(edges)
        lower, upper = edges[:-1], edges[1:]
    elif (partition := shared_partition(column.cells)) is not None:
        lower, upper, weights = partition
    else:
        raise ValueError(
            f"Variable {label(column.name)} does not have the same bins for all units, so they are "
            "no categories. Pass edges=."
        )
    names = [write_range(a, b, b == upper[-1]) for a, b in zip(lower, upper, strict=True)]
    rows = Ragged.of_blocks(np.broadcast_to(labels_of(names), weights.shape), weights)
    return ModalArray(clean_modal(rows.with_records(column.cells.records), column.where))


def _range_in_notation(name: str) -> str:
    """The range that a category's name gives, as `parse` would read it."""
    if match := _NAMED.fullmatch(name):
        name = match[1]
    if match := _DASHED.fullmatch(name):
        return match.expand(r"[\1, \2]")
    return name


def to_histograms(column: Column, bounds: Bounds | None) -> HistogramArray:
    """The cells as histograms. Each category must name a number or a range."""
    if column.type.numeric:
        return HistogramArray(column.cells)
    column.require(column.type.categorical, "they have no categories or bins")
    labels, weight = column.cells.fields
    names, first, codes = np.unique(labels, return_index=True, return_inverse=True)
    first_units = column.cells.owners()[first]

    def where(i: int) -> str:
        return column.where(first_units[i])

    bins = bins_of_scalars([_range_in_notation(name) for name in names], where)
    refuse(bins.lengths != 1, where, "a category names no single range.")
    lower, upper, _ = bins.fields
    rows = column.cells.with_fields(lower[codes], upper[codes], weight)
    return HistogramArray(clean(rows, column.where, bounds=bounds))


def filled_with(column: Column, within: object) -> HistogramArray:
    """Intervals as histograms, each with the distribution `within` stretched over it."""
    column.require(column.type.one_bin and column.type.numeric, "within= is for intervals")
    if isinstance(within, str):
        check_choice("within", within, ("uniform", "triangular"))
        within = stats.triang(0.5)
    shapes, n = on_unit_interval(within), len(column.cells)
    if len(shapes) not in (1, n):
        raise ValueError(f"within needs 1 distribution or {n:,}, and has {len(shapes):,}.")
    lowest, highest = ends(column.cells)
    shapes = shapes.take(np.where(column.present, np.arange(n) % len(shapes), -1))
    low, high = (np.repeat(x, shapes.lengths) for x in (lowest, highest))
    *bounds, weight = shapes.fields
    lower, upper = (
        np.where(x < 1, np.clip(low + x * (high - low), low, high), high) for x in bounds
    )
    return HistogramArray(shapes.with_fields(lower, upper, weight))
