"""The levels between which a Fréchet model is linear, and cells as curves on them."""

from typing import NamedTuple

import numpy as np
from jax import Array

from sda_jax import core
from sda_jax.core.numerics import block_size
from sda_jax.core.regression import REPAIR_UNITS, curves_of, repaired, squared_norms
from sda_jax.runtime import compute, padded_size, run_jobs
from sda_jax.tables.sources.batch import Batch
from sda_jax.tables.sources.source import Source
from sda_jax.variables import (
    HistogramArray,
    Ragged,
    padded_batches,
    per_cell,
    shared_weights,
    tail_levels,
)

# Cells with their own weights are worked on at most so many stretches.
MOST_STRETCHES = 256
# Levels that are closer than this are one.
CLOSEST = 1e-12
# The cells that are projected at once hold about this many stretches.
_BLOCK_STRETCHES = 2**16


def _projected(cells: core.Histograms, levels: Array, n_ends: int) -> Array:
    return curves_of(cells[:, 0], levels, n_ends)


class Grid(NamedTuple):
    """The widths of the stretches, and a curve's ends on each: 1 if all bins are points, else 2."""

    widths: np.ndarray
    n_ends: int

    @property
    def levels(self) -> np.ndarray:
        """The ends of the stretches, from 0 to 1."""
        return np.concatenate([[0], np.cumsum(self.widths[:-1]), [1]])

    @property
    def shape(self) -> tuple[int, int]:
        """The shape of one curve."""
        return self.n_ends, len(self.widths)

    def is_heavy(self, n: int) -> bool:
        """Whether the work on `n` curves repays optimised code, however small its input."""
        return n * len(self.widths) >= _BLOCK_STRETCHES // 4

    def curves(self, cells: Ragged) -> np.ndarray:
        """The nearest curve to each complete cell. It may be a view of the cells' own bounds."""
        n, m = len(cells), len(self.widths)
        weights = shared_weights(cells) if cells.width == m else None
        if weights is not None and np.abs(weights - self.widths).max() <= CLOSEST:
            lower, upper, _ = (field.reshape(n, 1, m) for field in cells.fields)
            if self.n_ends == 2:
                return np.concatenate([lower, upper], axis=1)
            return lower if _are_points(cells) else (lower + upper) / 2
        curves = np.empty((n, *self.shape))
        for batch in padded_batches([cells], most=max(1, _BLOCK_STRETCHES // m)):
            found = compute(
                _projected, batch.cells, self.levels, heavy=self.is_heavy(n), n_ends=self.n_ends
            )
            curves[batch.span] = found[: len(batch.rows)]
        return curves

    def squared_distances(self, cells: Ragged, on_grid: Ragged) -> np.ndarray:
        """The exact squared distances from any complete cells to cells that are on this grid."""
        curves = self.curves(cells)
        shapes = curves - (curves.mean(1) @ self.widths)[:, None, None]
        # What the projection has missed is orthogonal to all that is on the grid.
        missed = per_cell(core.variance, cells)[:, 0] - squared_norms(shapes, self.widths)
        return squared_norms(curves - self.curves(on_grid), self.widths) + np.maximum(missed, 0)

    def repair(self, curves: np.ndarray, rows: np.ndarray, limits: np.ndarray) -> None:
        """Replace these `rows` of `curves` by the nearest valid ones."""
        size = min(padded_size(len(curves)), block_size(REPAIR_UNITS))
        heavy = self.is_heavy(len(curves))

        def repair_block(first: int) -> None:
            own = rows[first : first + size]
            block = curves[np.resize(own, size)]
            curves[own] = compute(repaired, block, self.widths, limits, heavy=heavy)[: len(own)]

        run_jobs(repair_block, range(0, len(rows), size))

    def values_at(self, curves: np.ndarray, levels: np.ndarray) -> np.ndarray:
        """Each curve at these levels. At a jump it has the lower value, as a quantile does."""
        edges = self.levels
        stretch = np.searchsorted(edges[1:-1], levels - CLOSEST)
        part = np.clip((levels - edges[stretch]) / self.widths[stretch], 0, 1)
        lower: np.ndarray = curves[..., 0, stretch]
        rise: np.ndarray = curves[..., -1, stretch] - lower
        return lower + part * rise


def mirrored(cells: Ragged) -> Ragged:
    """The symmetric distributions of complete cells."""
    return (-HistogramArray(cells)).rows


def _are_points(cells: Ragged) -> bool:
    lower, upper, _ = cells.fields
    is_same_memory = lower.ctypes.data == upper.ctypes.data
    return is_same_memory or all(np.array_equal(lower[:k], upper[:k]) for k in (64, None))


def _distinct(levels: np.ndarray) -> np.ndarray:
    """The levels strictly between 0 and 1, in order and each once."""
    levels = np.unique(levels[levels < 1 - CLOSEST])
    return levels[np.diff(levels, prepend=0) > CLOSEST]


def _levels_of(cells: Ragged) -> tuple[np.ndarray, int]:
    """The cells' levels, or enough to show that they are too many, and how many they all share."""
    if (weights := shared_weights(cells)) is not None:
        return np.cumsum(weights), len(weights)
    for some in (cells.between(0, min(len(cells), 1024)), cells):
        levels = _distinct(some.accumulate(np.add, some.weights))
        if len(levels) >= MOST_STRETCHES:
            break
    return levels, 0


def grid_of(source: Source, predictors: list[int]) -> Grid:
    """The grid for a source's response, and for the distributions at these positions.

    It holds all their levels if those are shared or few, and else crowds towards the tails.
    """

    def survey(batch: Batch) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        assert batch.target is not None
        columns = [batch.target.column(0), *map(batch.column, predictors)]
        for column in columns:
            column.require_complete()
        levels, shared = zip(*(_levels_of(column.cells) for column in columns), strict=True)
        every_level = np.concatenate([*levels, *(1 - each for each in levels[1:])])
        allowed = max(MOST_STRETCHES, shared[0] + 2 * sum(shared[1:]))
        are_points = all(_are_points(column.cells) for column in columns)
        return _distinct(every_level)[:allowed], np.array([allowed]), np.array([are_points])

    levels, allowed, are_points = map(source.joined, source.per_unit(survey))
    levels = _distinct(levels)
    if len(levels) >= allowed.max():
        return Grid(np.diff(tail_levels(MOST_STRETCHES)), 2)
    return Grid(np.diff(levels, prepend=0, append=1), 1 if are_points.all() else 2)
