"""Cells cut at given levels, with a bin for each stretch that keeps that stretch's mean.

The work grows as the bins and the levels together do, and not as their product.
"""

from typing import NamedTuple, Self

import numpy as np

from sda_jax.core.numerics import level_tolerance
from sda_jax.tables.columns.levels import centred_bins, level_weights
from sda_jax.variables import Ragged, in_order

_TOLERANCE = level_tolerance(np.float64)


class _Bins(NamedTuple):
    """The non-empty bins of complete cells in a flat list, with the levels that they span."""

    offsets: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    start: np.ndarray
    end: np.ndarray

    @classmethod
    def of(cls, cells: Ragged) -> Self:
        """Leave out the empty bins, and add up the weights of the others."""
        cells = cells.filter(cells.weights > 0)
        lower, upper, weight = cells.fields
        end = np.minimum(cells.accumulate(np.add, weight), 1)
        end[cells.offsets[1:] - 1] = 1
        start = np.roll(end, 1)
        start[cells.offsets[:-1]] = 0
        return cls(cells.offsets, lower, upper, start, end)

    def at(self, levels: np.ndarray, nudge: float) -> tuple[np.ndarray, np.ndarray]:
        """For each cell and level, the bin that holds the level plus `nudge`, and the quantile."""
        reached = np.searchsorted(levels + nudge, self.end)
        reached[self.offsets[1:] - 1] = len(levels)
        counts = np.diff(reached, prepend=0)
        counts[self.offsets[:-1]] = reached[self.offsets[:-1]]

        def repeated(values: np.ndarray) -> np.ndarray:
            return values.repeat(counts).reshape(-1, len(levels))

        weights = self.end - self.start
        values = np.maximum(levels - repeated(self.start), 0)
        values *= repeated((self.upper - self.lower) / np.where(weights > 0, weights, 1))
        values += repeated(self.lower)
        np.minimum(values, repeated(self.upper), out=values)
        return repeated(np.arange(len(counts), dtype=np.int32)), values

    def sums_between(self, first: np.ndarray, last: np.ndarray) -> np.ndarray:
        """The integral over the bins that lie strictly between each pair, given in order."""
        integrals = (self.end - self.start) * (self.lower + self.upper) / 2
        sums = np.add.reduceat(integrals, np.column_stack([first + 1, last]).ravel())[::2]
        return np.where(last > first + 1, sums, 0)


def stretch_bounds(cells: Ragged, levels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For complete cells, the bounds of each one's bin between each two levels from 0 to 1."""
    bins = _Bins.of(cells)
    first, lower = bins.at(levels[:-1], _TOLERANCE)
    last, upper = bins.at(levels[1:], -_TOLERANCE)
    top_bins = last[:, -1]
    upper[:, -1] = bins.upper.take(top_bins)
    # A stretch within one bin is a part of that bin. Only the others need their mean.
    places = np.flatnonzero(first < last)
    if len(places):
        i, j, low, high = (x.take(places) for x in (first, last, lower, upper))
        stretch = places % (len(levels) - 1)
        start, end = levels[stretch], levels[stretch + 1]
        head = (bins.end[i] - start) * (low + bins.upper[i]) / 2
        tail = (end - bins.start[j]) * (bins.lower[j] + high) / 2
        means = (head + bins.sums_between(i, j) + tail) / (end - start)
        lower.ravel()[places], upper.ravel()[places] = centred_bins(means, low, high)
    return lower, upper


def keeping_the_mean(cells: Ragged, levels: np.ndarray) -> Ragged:
    """Cells with a bin between each two levels, centred on the mean of that stretch."""
    present = np.flatnonzero(cells.lengths)
    if not len(present):
        return cells
    lower, upper = stretch_bounds(cells.select(cells.lengths > 0), levels)
    bins = Ragged.of_blocks(lower, upper, np.broadcast_to(level_weights(levels), lower.shape))
    return in_order(bins).spread(present, len(cells))
