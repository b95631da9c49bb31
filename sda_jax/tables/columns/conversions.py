"""Columns of one type as columns of another."""

import re
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array
from pandas.api.types import is_integer
from pandas.arrays import IntervalArray

from sda_jax import core
from sda_jax.runtime import check_count
from sda_jax.tables.columns.levels import centred_bins, level_weights, with_ends
from sda_jax.variables import (
    Bounds,
    Column,
    HistogramArray,
    ModalArray,
    Ragged,
    as_floats,
    bins_of_scalars,
    check_edges,
    check_levels,
    clean,
    clean_modal,
    histograms,
    in_order,
    intervals,
    label,
    labels_of,
    per_cell,
    refuse,
    refuse_kinds,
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


def to_intervals(column: Column, levels: Any) -> IntervalArray:
    """The intervals between two quantiles."""
    if len(levels := check_levels(levels, column.name)) != 2:
        raise ValueError(f"An interval takes a pair of levels, not {levels.tolist()}.")
    return intervals(*_quantiles(column, levels).T)


def weights_on(column: Column, edges: Any) -> np.ndarray:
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


def _stretches(cells: core.Histograms, levels: Array) -> Array:
    """Between each two levels: the cells' mean, their lowest value and their highest."""
    means = core.project(cells, levels).vector[:, 0, : len(levels) - 1] / jnp.diff(levels) ** 0.5
    lowest = core.quantile(cells, levels[:-1])
    highest = -core.quantile(core.symmetric(cells), 1 - levels[1:])
    return jnp.concatenate([means, lowest, highest], axis=1)


def _keeping_the_mean(column: Column, levels: np.ndarray) -> Ragged:
    found = per_cell(_stretches, column.cells, levels := with_ends(levels))[column.present]
    lower, upper = centred_bins(*np.hsplit(found.reshape(-1, 3 * len(levels) - 3), 3))
    bins = Ragged.of_blocks(lower, upper, np.broadcast_to(level_weights(levels), lower.shape))
    return in_order(bins).spread(np.flatnonzero(column.present), len(column.cells))


def rebin(column: Column, bins: Any, levels: Any, keep_mean: bool) -> HistogramArray:
    """Histograms on fixed edges, on a number of bins of equal weight, or cut at `levels`."""
    return HistogramArray(
        _rebinned(column, bins, levels, keep_mean).with_records(column.cells.records)
    )


def _rebinned(column: Column, bins: Any, levels: Any, keep_mean: bool) -> Ragged:
    if (bins is None) == (levels is None):
        raise ValueError("Give either bins= or levels=.")
    if bins is not None and not is_integer(bins):
        if keep_mean:
            raise ValueError("Bins on fixed edges cannot keep the mean. Give levels= instead.")
        weights = weights_on(column, bins)
        return histograms(as_floats(bins), weights).rows
    if bins is not None:
        check_count("bins", bins, most=MOST_BINS)
        levels = np.arange(bins + 1) / bins
    levels = np.union1d(check_levels(levels, column.name), [0, 1])
    if keep_mean:
        return _keeping_the_mean(column, levels)
    return histograms(_quantiles(column, levels), column.present[:, None] * np.diff(levels)).rows


def to_modal(column: Column, edges: Any) -> ModalArray:
    """Weighted categories. Those of numeric cells are their bins, named in notation."""
    if column.kind == "modal":
        if edges is not None:
            refuse_kinds([column], ["modal"], "edges= is for numeric cells")
        return column.array_of(column.cells)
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


def to_histograms(column: Column, bounds: Bounds | None) -> HistogramArray:
    """Histograms. Each category must name a number or a range."""
    if column.kind != "modal":
        return HistogramArray(column.cells)
    labels, weight = column.cells.fields
    names, first, codes = np.unique(labels, return_index=True, return_inverse=True)
    texts = [match[1] if (match := _NAMED.fullmatch(name)) else name for name in names]
    texts = [match.expand(r"[\1, \2]") if (match := _DASHED.fullmatch(x)) else x for x in texts]
    owners = column.cells.owners()[first]
    bins = bins_of_scalars(texts, lambda i: column.where(owners[i]))
    refuse(
        bins.lengths != 1, lambda i: column.where(owners[i]), "a category names no single range."
    )
    rows = column.cells.with_fields(bins.fields[0][codes], bins.fields[1][codes], weight)
    return HistogramArray(clean(rows, column.where, bounds=bounds))
