"""Ragged columns to and from the core's fixed shapes."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from jax import Array
from jaxtyping import PyTree
from numpy.typing import ArrayLike

from sda_jax.core import Histograms
from sda_jax.core.cells import Bins, Normalized
from sda_jax.core.numerics import block_size, level_tolerance
from sda_jax.runtime import aligned, compute, pad, padded_bins, padded_size, require_memory
from sda_jax.variables.arrays.ragged import Ragged
from sda_jax.variables.validation import in_order, with_normalized_weights

TOLERANCE = level_tolerance(np.float64)
# A batch holds about this many bins: enough to hide the cost of a call, and few enough for cache.
BATCH_BINS = 2**18


def padded_cells(columns: Sequence[Ragged], k: int) -> Histograms:
    """Complete columns as `(n, p, k)` arrays."""
    require_memory(
        6 * len(columns[0]) * len(columns) * k,
        f"Padding every cell to {k:,} bins",
        "Convert the longest cells apart from the others.",
    )
    return Histograms(*_stack(columns, len(columns[0]), k, shared=False).arrays)


def shared_weights(cells: Ragged) -> np.ndarray | None:
    """The weights that all cells have, to rounding, or None."""
    if not cells.width:
        return None
    weight = cells.weights.reshape(-1, cells.width)
    first: np.ndarray = weight[0]
    for rows in (weight[:8], weight):  # a few cells usually show that weights differ
        if not (rows == first).all() and np.abs(rows - first).max() > TOLERANCE / 4:
            return None
    return first


def grid_of(weights: Sequence[np.ndarray]) -> np.ndarray:
    """The distinct levels of these weights, from 0 to 1, padded with ones."""
    ends = [np.cumsum(weight) for weight in weights]
    levels = np.unique(np.concatenate([[0.0, 1.0], *(end / end[-1] for end in ends)]))
    levels = levels[np.diff(levels, prepend=-1) > TOLERANCE]
    return pad(levels[:-1], padded_bins(len(levels) - 1) + 1, 1.0)


def common_grid(
    columns: Sequence[Ragged], mirrored: ArrayLike = False, plain: ArrayLike = True
) -> np.ndarray | None:
    """The levels of columns that each share their weights.

    `plain` and `mirrored` say, for all columns or for each, whether to include their levels t and
    the complements 1 − t. The result is None if a column has own weights, or if the grid would be
    far longer than some cells.
    """
    weights = []
    forwards = np.broadcast_to(np.asarray(plain), len(columns))
    backwards = np.broadcast_to(np.asarray(mirrored), len(columns))
    for cells, forward, backward in zip(columns, forwards, backwards, strict=True):
        if (weight := shared_weights(cells)) is None:
            return None
        if forward:
            weights.append(weight)
        if backward:
            weights.append(weight[::-1])
    grid = grid_of(weights)
    return grid if len(grid) <= max(257, 3 * min(cells.width for cells in columns)) else None


def shared_partition(cells: Ragged) -> tuple[np.ndarray, np.ndarray, np.ndarray] | None:
    """The lower and upper bounds of the bins that complete cells share, and each cell's weights.

    A cell may leave out its empty bins. The result is None if the cells share no bins.
    """
    lower, upper, weight = cells.fields
    if k := cells.width:
        low, high = lower.reshape(-1, k), upper.reshape(-1, k)
        if (low == low[0]).all() and (high == high[0]).all():
            return low[0], high[0], weight.reshape(-1, k)
    for some in (slice(4096), slice(None)):  # the first few usually show that bins differ
        real, imaginary = lower[some], upper[some]
        bins = real + 1j * imaginary  # complex numbers sort by lower and then by upper
        distinct = np.sort(pd.unique(bins))
        overlapping = (distinct.real[1:] < distinct.imag[:-1]).any()
        if overlapping or len(distinct) > max(256, 4 * cells.lengths.max()):
            return None
    place = cells.owners() * len(distinct) + np.searchsorted(distinct, bins)
    weights = np.bincount(place, weight, len(cells) * len(distinct))
    return distinct.real, distinct.imag, weights.reshape(len(cells), -1)


def span_of(rows: np.ndarray) -> slice | np.ndarray:
    """Increasing positions as a slice, if they are consecutive."""
    return slice(rows[0], rows[-1] + 1) if rows[-1] - rows[0] == len(rows) - 1 else rows


class PaddedBatch(NamedTuple):
    """The `(size, p, k)` cells of the units `rows`, followed by copies that pad them."""

    rows: np.ndarray
    cells: Histograms

    @property
    def span(self) -> slice | np.ndarray:
        """The quickest index of `rows`."""
        return span_of(self.rows)

    def weights(self, weights: np.ndarray) -> np.ndarray:
        """This batch's part of all units' `weights`, with zeros for the padding."""
        return pad(weights[self.rows], len(self.cells.lower))


def _stack(columns: Sequence[Ragged], size: int, k: int, shared: bool) -> Histograms:
    """Complete columns as `(size, p, k)` arrays. With `shared`, the weights are `(1, p, k)`."""
    n, p = len(columns[0]), len(columns)
    leaves = [aligned((size, p, k)) for _ in range(2 if shared else 3)]
    for j, cells in enumerate(columns):
        cells.fill([leaf[:n, j] for leaf in leaves])
    for leaf in leaves:
        leaf[n:] = leaf[:1]
    if shared:
        leaves.append(np.stack([pad(cells.between(0, 1).weights, k) for cells in columns])[None])
    return Normalized(*leaves)


def length_classes(longest: np.ndarray) -> list[np.ndarray]:
    """The units in classes of similar length, so that a few long cells pad no others."""
    if len(longest) * longest.max() <= 2 * longest.sum() + 4096:
        return [np.arange(len(longest))]
    classes = np.ceil(np.log2(np.maximum(longest, 8) / 8) / 2)
    return [np.flatnonzero(classes == each) for each in np.unique(classes)]


def padded_batches(
    columns: Sequence[Ragged], shared: bool = False, pairs: bool = False, most: int | None = None
) -> Iterator[PaddedBatch]:
    """Complete columns in batches of a few fixed shapes.

    With `shared`, each column's weights are given once. `pairs` leaves room for a result for each
    unit and pair of columns. `most` units, if given, replace the usual size of a batch.
    """
    if not len(columns[0]):
        return
    longest, p = np.maximum.reduce([cells.lengths for cells in columns]), len(columns)
    for rows in length_classes(longest):
        k = padded_bins(int(longest[rows].max()))
        bins_per_unit = max(p * k, p * p // 4 if pairs else 0, 16)
        room = most or max(1, block_size(BATCH_BINS, 32) // bins_per_unit)
        power_of_two = 1 << (room.bit_length() - 1)
        size = min(padded_size(len(rows), 32 if k <= 256 else 1), power_of_two)
        for first in range(0, len(rows), size):
            part = rows[first : first + size]
            consecutive = part[-1] - part[0] == len(part) - 1
            chosen = [
                cells.between(part[0], part[-1] + 1) if consecutive else cells.take(part)
                for cells in columns
            ]
            yield PaddedBatch(part, _stack(chosen, size, k, shared))


def per_cell(function: Callable[..., Array], cells: Ragged, *args: PyTree) -> np.ndarray:
    """One row of results for each cell, from a core function of `(n, 1, k)` cells.

    A missing cell gives NaN.
    """
    present, result = np.flatnonzero(cells.lengths), None
    for batch in padded_batches([cells.select(cells.lengths > 0)]):
        values = compute(function, batch.cells, *args)[: len(batch.rows)]
        if result is None:
            result = np.full((len(cells), values[0].size), np.nan)
        result[present[batch.rows]] = values.reshape(len(values), -1)
    return np.full((len(cells), 1), np.nan) if result is None else result


def flat_bins(cells: Ragged, size: int | None = None) -> Bins:
    """Complete cells as a padded flat list of their non-empty bins."""
    cells = cells.filter(cells.weights > 0)
    lower, upper, weight = cells.fields
    size = size or flat_size(cells)
    end = pad(np.minimum(cells.accumulate(np.add, weight), 1), size, 1)
    end[cells.offsets[1:] - 1] = 1
    start = aligned((size,))
    start[1:], start[cells.offsets[:-1]] = end[:-1], 0
    unit = pad(
        np.repeat(np.arange(len(cells), dtype=np.int32), cells.lengths), size, len(cells) - 1
    )
    return Bins(start, end, pad(lower, size, upper[-1]), pad(upper, size, upper[-1]), unit)


def flat_size(cells: Ragged) -> int:
    """The padded length of a flat list of these cells' bins."""
    return padded_size(int(cells.offsets[-1]), 512)


def tidy(bins: Ragged) -> Ragged:
    """Valid cells from the core's output: without padding, slivers or rounding out of order."""
    return with_normalized_weights(in_order(bins.filter(bins.weights > TOLERANCE)))
