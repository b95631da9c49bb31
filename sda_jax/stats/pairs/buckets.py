"""The kernel for many cells with their own weights: `core/geometry/buckets.py` has its method."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import jax
import numpy as np

from sda_jax import core
from sda_jax.core.geometry import (
    Kinks,
    Lines,
    distance_terms,
    distances_by_buckets,
    lines_and_kinks,
)
from sda_jax.core.numerics import on_cpu
from sda_jax.runtime import compute, pad, padded_size, run_jobs, stable_order
from sda_jax.stats.pairs.tiles import Kernel, Tile, compute_terms, mended
from sda_jax.variables import PaddedBatch, Ragged, padded_batches

# The units along a tile. Buckets pay for their preparation once both tables fill one.
SIDE = 512
# More buckets lengthen the matrix product, and fewer make more knots meet.
BUCKETS_PER_BIN, MOST_BINS = 7, 64
# The kinks in a row, and the pairs of rows whose terms stay in the cache.
ROW, ROUND = 16, 128


@dataclass(frozen=True, eq=False)
class BucketedTile(Tile):
    """A tile with its lines, its kinks in rows, and the count of those rows in each bucket."""

    cells: core.Histograms
    lines: Lines
    kinks: Kinks
    counts: np.ndarray


def buckets_pay(tables: list[Sequence[Ragged]], typical_bins: int) -> bool:
    """Whether buckets save time, and their lines take no more memory than the matrix or 0.5 GB.

    A GPU is quick at trying every pair of bins, and adds scattered terms in no fixed order.
    """
    n_units = [len(columns[0]) for columns in tables]
    numbers = 2 * BUCKETS_PER_BIN * typical_bins * len(tables[0]) * sum(n_units)
    fits = numbers <= max(n_units[0] * n_units[-1], 2**26)
    return on_cpu() and min(n_units) >= SIDE and 1 < typical_bins <= MOST_BINS and fits


def _bucket_edges(sides: Sequence[Ragged], n_buckets: int) -> np.ndarray:
    """The levels that cut one variable's knots into equal shares.

    A level that many cells have becomes an edge, where their knots cost nothing.
    """
    samples = [cells.take(np.arange(0, len(cells), len(cells) // SIDE or 1)) for cells in sides]
    cells = Ragged.concatenate(samples)
    levels = np.sort(np.delete(cells.accumulate(np.add, cells.weights), cells.offsets[1:] - 1))
    places = np.arange(1, n_buckets) * len(levels) // n_buckets
    return np.r_[0, np.minimum(np.append(levels, 1)[places], 1), 1]


def _bucketed(tile: PaddedBatch, grids: np.ndarray) -> BucketedTile:
    """The tile with its lines, and its kinks dealt into rows. Zeros pad each bucket's last row."""
    lines, kinks, bucket = compute(lines_and_kinks, tile.cells, grids, heavy=True)
    (p, n_levels), kept = grids.shape, np.flatnonzero((bucket >= 0) & (kinks.unit < len(tile.rows)))
    bucket = (bucket + n_levels * np.arange(p)[:, None, None]).ravel()[kept]
    sizes = np.bincount(bucket, minlength=grids.size)
    counts = -(-sizes // ROW)
    padding = ROW * counts - sizes
    order = stable_order(bucket.astype(float))
    places = np.arange(len(kept)) + (padding.cumsum() - padding)[bucket[order]]
    # All tiles of one shape get room for the most rows that they could need, and an empty one.
    n_rows, kept = kinks.unit.size // ROW + grids.size + 1, kept[order]

    def in_rows(leaf: np.ndarray) -> np.ndarray:
        rows = pad(np.zeros(0, leaf.dtype), n_rows * ROW)
        rows[places] = leaf.ravel()[kept]
        return rows.reshape(n_rows, ROW)

    return BucketedTile(tile.rows, tile.cells, lines, jax.tree.map(in_rows, kinks), counts)


def _meetings(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """All pairs of rows that share a bucket, from two tiles' counts of rows in each bucket."""
    pairs = a * b
    bucket = np.repeat(np.arange(len(pairs)), pairs)
    i, j = np.divmod(np.arange(len(bucket)) - (pairs.cumsum() - pairs)[bucket], b[bucket])
    return np.column_stack([(a.cumsum() - a)[bucket] + i, (b.cumsum() - b)[bucket] + j])


def _terms(a: BucketedTile, b: BucketedTile, power: float) -> np.ndarray:
    """The squared Mallows distances to a `power`. Those in doubt are found directly."""
    n, m = len(a.rows), len(b.rows)
    # Knots that crowd into the same buckets could meet more often than merges have steps.
    merge_steps = n * m * (a.cells.lower[0].size + b.cells.lower[0].size)
    if ROW**2 * (a.counts @ b.counts) > merge_steps:
        return compute_terms(distance_terms, a, b, power, metric="mallows")
    pairs = _meetings(a.counts, b.counts)
    if a is b:  # a bucket's kinks are in the order of their units
        pairs = pairs[pairs[:, 0] <= pairs[:, 1]]
    n_rounds = -(-len(pairs) // ROUND)
    meetings = pad(pairs, ROUND * padded_size(n_rounds, 256), -1).reshape(-1, ROUND, 2)
    arguments = (a.lines, a.kinks), (b.lines, b.kinks), meetings, n_rounds, np.bool_(a is b)
    return mended(compute(distances_by_buckets, *arguments, power=power, heavy=True), a, b, power)


def bucket_kernel(tables: list[Sequence[Ragged]], typical_bins: int) -> Kernel[BucketedTile]:
    """The Mallows kernel for each table's numeric cells, most of which have about as many bins."""
    n_buckets = BUCKETS_PER_BIN * typical_bins
    grids = np.stack([_bucket_edges(sides, n_buckets) for sides in zip(*tables, strict=True)])
    batches = [list(padded_batches(columns, most=SIDE)) for columns in tables]
    return Kernel(_terms, [run_jobs(partial(_bucketed, grids=grids), x) for x in batches])
