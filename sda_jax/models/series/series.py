"""A checked time series of cells, and its cells as curves on common levels."""

from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from sda_jax.models.regression.frechet.grid import CLOSEST, Grid
from sda_jax.models.series.times import Times
from sda_jax.runtime import require_memory, run_jobs
from sda_jax.tables.arguments import Frame
from sda_jax.tables.columns.levels import level_weights, like_default_levels, with_ends
from sda_jax.tables.columns.stretches import stretch_bounds
from sda_jax.tables.frames import as_series
from sda_jax.variables import Column, Ragged, column_of, refuse, shared_weights

# Cells with their own weights are exact on all their levels, if that takes at most so many bins.
EXACT_BINS = 2**15
# Otherwise each keeps its mean on a few stretches for each of its bins, within these limits.
STRETCHES_PER_BIN, FEWEST_STRETCHES, MOST_STRETCHES = 4, 32, 256
# A long series gets fewer, so that all its cells together have about so many.
ALL_STRETCHES = 2**24
_BLOCK_STRETCHES = 2**15


def _common_levels(cells: Ragged) -> np.ndarray:
    """All levels of cells that have their own weights, or some that crowd towards the tails."""
    wanted = min(STRETCHES_PER_BIN * np.median(cells.lengths), ALL_STRETCHES / len(cells))
    count = int(np.clip(wanted, FEWEST_STRETCHES, MOST_STRETCHES))
    for some in (cells.between(0, min(len(cells), 64)), cells):
        levels = np.unique(np.append(some.accumulate(np.add, some.weights), 0))
        levels = levels[(np.diff(levels, prepend=-1) > CLOSEST) & (levels < 1 - CLOSEST)]
        if len(levels) > max(count, EXACT_BINS // len(cells)):
            return with_ends(like_default_levels(count - 2))
    return np.append(levels, 1)


class TimeSeries(NamedTuple):
    """One complete numeric variable, whose units are times without gaps."""

    column: Column
    times: Times

    @classmethod
    def of(cls, y: Frame) -> Self:
        """Check what a user has given."""
        series = as_series(y)
        if series.empty:
            raise ValueError("The series is empty. Check how it was selected.")
        times, column = Times.of(series.index), column_of(series)
        refuse(
            ~column.present,
            column.where,
            "the cell is missing. Fill it in, as with y.ffill(), or pass "
            "y.dropna().reset_index(drop=True) to close the gap.",
        )
        return cls(column, times)

    def curves(self) -> tuple[Grid, np.ndarray]:
        """Common levels, and each cell's bounds between them. All these curves are valid cells."""
        cells = self.column.cells
        if (weights := shared_weights(cells)) is not None:
            cells = cells.filter(np.tile(weights > 0, len(cells)))
            grid = Grid(weights[weights > 0], 1 if self.column.type.single_valued else 2)
            return grid, grid.curves(cells)
        levels, n = _common_levels(cells), len(cells)
        grid = Grid(level_weights(levels), 2)
        require_memory(2 * n * len(levels), "The series on common levels", "Take a shorter one.")
        curves, size = np.empty((n, *grid.shape)), max(1, _BLOCK_STRETCHES // len(levels))

        def fill(first: int) -> None:
            block = curves[first : first + size]
            some = cells.between(first, first + len(block))
            block[:, 0], block[:, 1] = stretch_bounds(some, levels)

        run_jobs(fill, range(0, n, size), threaded=n > 16 * size)
        return grid, curves

    def labelled(self, cells: Ragged, index: pd.Index) -> pd.Series:
        """Cells of this variable at these times."""
        return pd.Series(self.column.array_of(cells), index, name=self.column.name, copy=False)


def cells_on(grid: Grid, curves: np.ndarray) -> Ragged:
    """The cells that have a bin for each stretch of valid curves."""
    weights = np.broadcast_to(grid.widths, (len(curves), len(grid.widths)))
    return Ragged.of_blocks(curves[:, 0], curves[:, -1], weights)
