"""A smooth density for each cell of a column."""

from collections.abc import Callable
from typing import NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from jax import Array

from sda_jax import core
from sda_jax.core.cells import smooth_cdf, smooth_density
from sda_jax.runtime import compute, pad, padded_size, require_memory, run_jobs
from sda_jax.variables import PaddedBatch, Ragged, ends, padded_batches, per_cell

# The cells that are evaluated at once give about so many values.
_BLOCK_VALUES = 2**15
# The distance between a Gaussian's quartiles, in standard deviations.
_QUARTILE_RANGE = 1.349


def _without_gaps(cells: Ragged) -> Ragged:
    """Cells whose bins touch and have a width. A cell that is a single point becomes missing.

    Each gap is closed at its middle. A point between two bins gives its weight to the next one.
    """
    lowest, highest = (np.repeat(x, cells.lengths) for x in ends(cells))
    lower, upper, weight = cells.fields
    is_inner = (lower >= lowest) & (upper <= highest) & (highest > lowest)
    cells = cells.filter(is_inner & ((weight > 0) | (upper > lower)))
    if not len(cells.weights):
        return cells
    cells = cells.merge_repeats()
    lower, upper, weight = cells.fields
    firsts, lasts = cells.offsets[:-1][cells.lengths > 0], cells.offsets[1:][cells.lengths > 0] - 1
    end = (upper + np.roll(lower, -1)) / 2
    end[lasts] = upper[lasts]
    start = np.roll(end, 1)
    start[firsts] = lower[firsts]
    wide = cells.with_fields(start, end, weight).filter(end > start)
    next_wide = np.cumsum(end > start) - (end > start)
    taker = np.minimum(next_wide, np.repeat(wide.offsets[1:] - 1, cells.lengths))
    return wide.with_fields(*wide.fields[:2], np.bincount(taker, weight))


def _spreads(cells: core.Histograms) -> Array:
    """Each cell's standard deviation, or that which its quartiles suggest if it is smaller."""
    central = (core.quantile(cells, 0.75) - core.quantile(cells, 0.25)) / _QUARTILE_RANGE
    return jnp.minimum(core.std(cells), jnp.where(central > 0, central, jnp.inf))


def _of_one_variable(
    cells: core.Histograms, x: Array, bandwidths: Array | None, function: Callable[..., Array]
) -> Array:
    return function(cells[:, 0], x, bandwidths)


class Smoothed(NamedTuple):
    """Cells without gaps, and the width of the Gaussian that blurs each, which may be 0."""

    cells: Ragged
    bandwidths: np.ndarray

    @classmethod
    def of(cls, cells: Ragged) -> Self:
        """Smooth by Silverman's rule the cells that know their counts."""
        counts = cells.counts()
        if np.isnan(counts).all():
            return cls(_without_gaps(cells), np.zeros(len(cells)))
        bandwidths = 0.9 * per_cell(_spreads, cells)[:, 0] * counts**-0.2
        return cls(_without_gaps(cells), np.nan_to_num(bandwidths))

    def _at(self, function: Callable[..., Array], x: np.ndarray) -> np.ndarray:
        """A row of values for each cell, which are NaN for a missing cell or a single point."""
        require_memory(len(self.cells) * len(x), "The densities", "Take fewer units or points.")
        result = np.full((len(self.cells), len(x)), np.nan)
        units, points = np.flatnonzero(self.cells.lengths), pad(x, padded_size(len(x), 8), x[0])
        bandwidths = self.bandwidths[units]
        blurs, heavy = bandwidths.any(), result.size > _BLOCK_VALUES

        def evaluate(batch: PaddedBatch) -> None:
            own = batch.weights(bandwidths) if blurs else None
            found = compute(
                _of_one_variable, batch.cells, points, own, heavy=heavy, function=function
            )
            result[units[batch.rows]] = found[: len(batch.rows), : len(x)]

        most = max(1, _BLOCK_VALUES // len(points))
        run_jobs(evaluate, list(padded_batches([self.cells.take(units)], most=most)))
        return result

    def density(self, x: np.ndarray) -> np.ndarray:
        """Each cell's density at these points."""
        return self._at(smooth_density, x)

    def cdf(self, x: np.ndarray) -> np.ndarray:
        """Each cell's share at or below these points."""
        return self._at(smooth_cdf, x)


def smooth_cdfs(cells: Ragged, x: np.ndarray) -> np.ndarray:
    """Each cell's smooth share at or below these points. A single point has a step."""
    shares = Smoothed.of(cells).cdf(x)
    lowest, highest = ends(cells)
    is_point = lowest == highest
    shares[is_point] = lowest[is_point, None] <= x
    return shares
