"""The covariances of all pairs of variables in one pass, each on the units that have both.

A typical cell of its variable stands in for each missing one, and a mask takes it out of the sums.
"""

from collections.abc import Iterator, Sequence
from itertools import combinations_with_replacement
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Bool, Float, Int

from sda_jax import core
from sda_jax.core.cells import Pieces, sum_quantiles
from sda_jax.core.geometry import CovarianceMethod, Shapes, covariance_moments, shape_products
from sda_jax.core.numerics import Leaf, einsum, take_rows
from sda_jax.runtime import Block, compute, pad, padded_bins, padded_size, run_jobs
from sda_jax.stats.shapes import stacked_shapes
from sda_jax.tables.sources.batch import Batch
from sda_jax.tables.sources.source import Source
from sda_jax.variables import EPS, Ragged, common_grid, padded_batches, padded_cells

# A variance that is a smaller share of the squares about the typical cell has lost its digits.
DOUBTFUL_SHARE = 1e-5
# With more knots in a variable, own weights gain little here, and would take much memory.
MOST_KNOTS = 2**18


class _PairSums(NamedTuple):
    """For variables j and l, weighted sums about the typical cells, over the units that have both.

    `first` and `squares` are of variable j.
    """

    weight: Float[Leaf, "p p"]
    first: Float[Leaf, "p p d"]
    squares: Float[Leaf, "p p"]
    products: Float[Leaf, "p p"]


def _pair_sums(
    units: tuple[core.Histograms, Bool[Array, "n p"]],
    weights: Float[Array, " n"],
    grid: Float[Array, " levels"] | None,
    typical: core.Histograms,
    method: CovarianceMethod,
) -> _PairSums:
    """The sums of the cells' vectors on a `grid`, or else of their means and what those miss."""
    cells, present = units
    mask = present.astype(weights.dtype)
    within = spreads = jnp.zeros(())
    if grid is None:
        gaps = (core.mean(cells) - core.mean(typical))[..., None]
        within = covariance_moments(core.scale(cells, mask), weights, None, method).within[0]
        spreads = core.variance(cells)
    else:
        gaps = core.embed(cells, grid).vector - core.embed(typical, grid).vector
    gaps, masses = gaps * mask[..., None], weights[:, None] * mask
    return _PairSums(
        weight=einsum("nj,nl->jl", mask, masses),
        first=einsum("njd,nl->jld", gaps, masses),
        squares=einsum("nj,nl->jl", (gaps**2).sum(-1) + spreads * mask, masses),
        products=einsum("n,njd,nld->jl", weights, gaps, gaps) + within,
    )


def _pair_products(
    shapes: Shapes, pair: Int[Array, " 2"], shares: Float[Array, " n"]
) -> Float[Array, "2 2"]:
    def centre(one: Shapes) -> Pieces:
        return sum_quantiles(one.bins, shares, order=one.order, every_value=False).pieces()

    return shape_products(jax.lax.map(centre, take_rows(shapes, pair)))


def _centre_products(
    columns: Sequence[Ragged], present: np.ndarray, weights: np.ndarray
) -> Float[np.ndarray, "2 p p"]:
    """The products of each two centred barycenters, and the first one's with itself."""
    p, size = len(columns), padded_size(len(weights))
    shapes, found = stacked_shapes(list(columns), size), np.zeros((2, p, p))

    def fill(pair: tuple[int, int]) -> None:
        j, k = pair
        masses = weights * present[:, j] * present[:, k]
        shares = pad(masses / (masses.sum() or 1), size)
        gram = compute(_pair_products, shapes, np.array(pair), shares)
        found[:, j, k], found[:, k, j] = gram[0, ::-1], gram[1]

    run_jobs(fill, list(combinations_with_replacement(range(p), 2)))
    return found


def _typical(cells: Ragged) -> int:
    """The position of the cell whose lowest bound is the median."""
    rows = np.flatnonzero(cells.lengths)
    lower, *_ = cells.fields
    lowest = lower[cells.offsets[rows]]
    middle = np.argsort(lowest)[len(rows) // 2]
    return int(rows[middle])


def pair_covariances(source: Source, method: CovarianceMethod) -> Float[np.ndarray, "2 p p"]:
    """Each pair's covariance, and its first variable's variance on the same units.

    They are NaN where they must be found pair by pair: if rounding leaves them in doubt, or if the
    table is not in memory or too large.
    """
    unknown = np.full((2, len(source.names), len(source.names)), np.nan)
    if not source.in_memory:
        return unknown
    given = [column.cells for column in next(source.batches()).columns()]
    present = np.column_stack([cells.lengths > 0 for cells in given])
    if not present.any(0).all():
        return unknown
    typical = list(map(_typical, given))
    rows = np.where(present.T, np.arange(len(present)), np.array(typical)[:, None])
    columns = [cells.take(chosen) for cells, chosen in zip(given, rows, strict=True)]
    grid = common_grid(columns) if method == "mallows" else None
    own_weights = method == "mallows" and grid is None
    if own_weights and max(cells.offsets[-1] for cells in columns) > MOST_KNOTS:
        return unknown

    def blocks(batch: Batch) -> Iterator[Block]:
        for padded in padded_batches(columns, grid is not None, pairs=own_weights):
            units = padded.cells, pad(present[padded.rows], len(padded.cells.lower))
            yield Block(units, padded.weights(batch.weights), (grid,))

    ones = [cells.between(i, i + 1) for cells, i in zip(given, typical, strict=True)]
    origin = padded_cells(ones, padded_bins(max(cell.width for cell in ones)))
    sums = source.total(_pair_sums, origin, blocks=blocks, method=method)
    weight = np.where(sums.weight > 0, sums.weight, np.nan)
    means, squares = sums.first / weight[..., None], sums.squares / weight
    covariances = sums.products / weight - (means * means.swapaxes(0, 1)).sum(-1)
    found = np.stack([covariances, squares - (means**2).sum(-1)])
    if own_weights:
        found -= _centre_products(columns, present, source.weights)
    found[0] = (found[0] + found[0].T) / 2
    rounding = 64 * EPS * np.maximum(np.abs(origin.lower), np.abs(origin.upper)).max(-1).T
    sure = found[1] > DOUBTFUL_SHARE * squares + rounding**2
    return np.where(sure & sure.T, found, np.nan)
