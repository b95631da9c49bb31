"""The sums that regressions take over the cells of their units, or only over their bounds."""

from collections.abc import Callable, Iterator
from functools import partial
from operator import itemgetter
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Float

from sda_jax import core
from sda_jax.core.cells import Cells
from sda_jax.core.geometry import Moments, cell_moments, merge_moments, without_noise
from sda_jax.core.numerics import block_size
from sda_jax.core.regression import RELATIVE_VARIANCE, regression_moments
from sda_jax.runtime import Block, cast, launch, pad, padded_size
from sda_jax.tables.sources.batch import Batch
from sda_jax.tables.sources.bootstrap import Resamples
from sda_jax.tables.sources.source import Source
from sda_jax.variables import Column, common_grid, ends, padded_batches, per_cell

type RegressionFit = core.DSDFit | core.TwoComponentFit | core.IntervalFit
# The units in a block of bounds.
BLOCK_UNITS = 2**14


class CellPair(NamedTuple):
    """Core cells as they were passed: `(n, p)` predictors and an `(n, 1)` response."""

    predictors: Cells
    response: Cells


class Bounds(NamedTuple):
    """The supports of `(n, p)` predictors and an `(n,)` response, and any predictors' means."""

    predictors: core.Intervals
    response: core.Intervals
    means: Float[Array | np.ndarray, "n p"] | None


class BoundErrors(NamedTuple):
    """The weighted sums of the squared errors of each bound, and the sum of the weights."""

    lower: Array
    upper: Array
    weight: Array


def predictors_and_response(batch: Batch) -> list[Column]:
    """A batch's complete variables, and last its response."""
    assert batch.target is not None
    return [*batch.complete_columns(), *batch.target.complete_columns()]


def _cell_pair(batch: Batch) -> CellPair:
    assert batch.target is not None
    return CellPair(batch.data, batch.target.data)


def _separated(cells: CellPair | core.Histograms) -> tuple[Cells, Cells]:
    """The `(n, p)` predictors and the `(n,)` response of a block."""
    if isinstance(cells, CellPair):
        return cells.predictors, jax.tree.map(lambda leaf: leaf[:, 0], cells.response)
    return cells[:, :-1], cells[:, -1]


def _weights(batch: Batch, rows: np.ndarray, size: int, resamples: Resamples | None) -> np.ndarray:
    """The weights of a batch's units `rows`, padded to `size`: their own, or those of resamples."""
    if resamples is None:
        return pad(batch.weights[rows], size)
    return resamples.weights(batch.span.start + rows, size)


def cell_blocks(
    batch: Batch, mirrored: bool, resamples: Resamples | None = None
) -> Iterator[Block]:
    """A batch's predictors and response in blocks, with their weights and any grid of levels.

    If `mirrored`, the grid also holds the levels of the symmetric cells.
    """
    if batch.is_pytree:
        n = len(batch.weights)
        yield Block(_cell_pair(batch), _weights(batch, np.arange(n), n, resamples), (None,))
        return
    cells = [column.cells for column in predictors_and_response(batch)]
    grid = common_grid(cells, mirrored=mirrored)
    for padded in padded_batches(cells, shared=grid is not None, pairs=grid is None):
        weights = _weights(batch, padded.rows, len(padded.cells.lower), resamples)
        yield Block(padded.cells, weights, (grid,))


def _block_moments(
    cells: CellPair | core.Histograms,
    weights: Array,
    grid: Array | None,
    mirrored: bool,
    dtype: str,
) -> Moments:
    if isinstance(cells, CellPair):
        return regression_moments(*_separated(cells), weights, grid, mirrored, dtype)
    return cell_moments(cells, weights, grid, mirrored, dtype)


def moments_of_cells(
    source: Source, mirrored: bool, dtype: str, resamples: Resamples | None = None
) -> Moments:
    """The `cell_moments` of the predictors and the response, for the units or for each resample.

    Cells are centred in float64, and their products are then summed in `dtype`.
    """
    blocks = partial(cell_blocks, mirrored=mirrored, resamples=resamples)
    return source.total(
        _block_moments, blocks=blocks, merge=merge_moments, mirrored=mirrored, dtype=dtype
    )


def squared_errors[Fit: RegressionFit](
    cells: CellPair | core.Histograms,
    weights: Array,
    grid: Array | None,
    fit: Fit,
    predict: Callable[..., Cells],
    **options: str,
) -> tuple[Array, Array]:
    """The weighted sum of each unit's squared distance from its prediction, and of the weights."""
    x, y = _separated(cells)
    predicted, support = predict(fit, x, grid, **options), core.support(y)
    position = (core.mean(predicted) - core.mean(y)) ** 2
    shape = core.squared_mallows(predicted, y) - position
    squares = position + RELATIVE_VARIANCE[options.get("within", "uniform")] * shape
    squares = without_noise(squares, jnp.abs(support.lower) + jnp.abs(support.upper))
    return (weights * squares).sum(), weights.sum()


def bound_errors(predicted: core.Intervals, y: core.Intervals, weights: Array) -> BoundErrors:
    """How far the predicted bounds are from those of the response."""
    errors = jnp.stack(predicted.arrays) - jnp.stack(y.arrays)
    lower, upper = (weights * errors**2).sum(-1)
    return BoundErrors(lower, upper, weights.sum())


def _padded_bounds(cells: CellPair, with_means: bool, size: int) -> Bounds:
    """The bounds of core cells, padded to a whole number of blocks of this `size`."""
    x, y = cast(_separated(cells), float)
    bounds = Bounds(core.support(x), core.support(y), core.mean(x) if with_means else None)

    def padded(leaf: Array) -> Array:
        return jnp.pad(leaf, [(0, -len(leaf) % size)] + [(0, 0)] * (leaf.ndim - 1))

    return jax.tree.map(padded, bounds)


def _block_at(bounds: Bounds, first: int, size: int) -> Bounds:
    return jax.tree.map(lambda leaf: lax.dynamic_slice_in_dim(leaf, first, size), bounds)


def _bounds_of_pytrees(batch: Batch, with_means: bool, size: int) -> Iterator[Bounds]:
    bounds = launch(_padded_bounds, _cell_pair(batch), with_means=with_means, size=size)
    if len(batch.weights) <= size:
        yield bounds
        return
    for first in range(0, len(batch.weights), size):
        yield launch(_block_at, bounds, first, size=size)


def _bounds_of_table(batch: Batch, with_means: bool, size: int) -> Iterator[Bounds]:
    cells = [column.cells for column in predictors_and_response(batch)]
    lower, upper = (np.column_stack(side) for side in zip(*map(ends, cells), strict=True))
    bounds = Bounds(
        predictors=core.Intervals(lower[:, :-1], upper[:, :-1]),
        response=core.Intervals(lower[:, -1], upper[:, -1]),
        means=np.hstack([per_cell(core.mean, x) for x in cells[:-1]]) if with_means else None,
    )
    for first in range(0, len(lower), size):
        block = jax.tree.map(itemgetter(slice(first, first + size)), bounds)
        yield jax.tree.map(partial(pad, size=size), block)


def bound_blocks(
    batch: Batch, with_means: bool = False, resamples: Resamples | None = None
) -> Iterator[Block]:
    """A batch's `Bounds` in padded blocks, with their weights."""
    n = len(batch.weights)
    size = min(padded_size(n), block_size(BLOCK_UNITS))
    bounds_of = _bounds_of_pytrees if batch.is_pytree else _bounds_of_table
    for first, bounds in zip(range(0, n, size), bounds_of(batch, with_means, size), strict=True):
        rows = np.arange(first, min(first + size, n))
        yield Block(bounds, _weights(batch, rows, size, resamples))
