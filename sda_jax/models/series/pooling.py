"""The mixtures of moving windows, where the exact ones would have too many bins.

The windows of a segment share edges, at quantiles of the cells that they hold. Each window has
exactly its mass and its mean between each two of them.
"""

import numpy as np
from jax import Array

from sda_jax import core
from sda_jax.core.series import masses_and_moments
from sda_jax.models.series.windows import Block, over_blocks
from sda_jax.runtime import compute, pad
from sda_jax.tables.columns.levels import centred_bins, like_default_levels
from sda_jax.variables import Ragged, ends, padded_batches

# So many values are sampled for each edge.
_SAMPLED = 3
_GOLDEN_RATIO = (1 + 5**0.5) / 2


def _sampled_values(cells: Ragged, units: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """The quantile of each of these units at its level."""
    lower, upper, weight = cells.fields
    totals = np.cumsum(weight)
    bins = np.clip(np.searchsorted(totals, units + levels), 0, len(weight) - 1)
    above = np.clip((totals[bins] - (units + levels)) / weight[bins], 0, 1)
    return upper[bins] - above * (upper - lower)[bins]


def _edges(cells: Ragged, segments: np.ndarray, n_bins: int) -> np.ndarray:
    """Each segment's edges, from its cells and those of the segment before. They hold them all."""
    firsts = np.flatnonzero(np.diff(segments, prepend=-1))
    before = np.maximum(np.arange(len(firsts)) - 1, 0)
    lowest, highest = ends(cells)
    lowest, highest = np.minimum.reduceat(lowest, firsts), np.maximum.reduceat(highest, firsts)
    lowest, highest = np.minimum(lowest, lowest[before]), np.maximum(highest, highest[before])
    levels = like_default_levels(_SAMPLED * n_bins)[1:-1]
    lengths = np.append(firsts[1:], len(cells)) - firsts[before]
    scattered = np.arange(len(levels)) * _GOLDEN_RATIO % 1
    units = firsts[before, None] + (lengths[:, None] * scattered).astype(np.int64)
    inner = np.sort(_sampled_values(cells, units, levels))[:, _SAMPLED - 1 :: _SAMPLED]
    return np.column_stack([lowest, inner.clip(lowest[:, None], highest[:, None]), highest])


def _of_one_variable(cells: core.Histograms, edges: Array) -> Array:
    return masses_and_moments(cells[:, 0], edges)


def _parts(cells: Ragged, edges: np.ndarray) -> np.ndarray:
    """Each cell's masses and moments between its row of edges."""
    parts = np.empty((len(cells), 2 * (edges.shape[1] - 1)))
    for batch in padded_batches([cells], most=512):
        own = pad(edges[batch.span], len(batch.cells.lower))
        parts[batch.span] = compute(_of_one_variable, batch.cells, own, heavy=True)[
            : len(batch.rows)
        ]
    return parts


def mixtures_on_edges(
    cells: Ragged, masses: np.ndarray, starts: np.ndarray, n_bins: int, extremes: np.ndarray
) -> Ragged:
    """Each window's mixture in at most `n_bins` bins, which stay within its pair of `extremes`."""
    cells = cells.filter(cells.weights > 0)

    def of_block(block: Block) -> Ragged:
        some, segments = cells.between(block.times.start, block.times.stop), block.segments
        edges = _edges(some, segments, n_bins)
        own, lent = (
            masses[block.times, None] * _parts(some, edges.take(each, 0, mode="clip"))
            for each in (segments, segments + 1)
        )
        weights, moments = np.hsplit(block.sums(own, lent), 2)
        edges = edges[segments[block.n_lent :]]
        means = edges[:, :-1] + moments / np.where(weights > 0, weights, 1)
        edges = edges.clip(*extremes[:, block.own_times, None])
        lower, upper = centred_bins(means, edges[:, :-1], edges[:, 1:])
        shares = weights / weights.sum(axis=1, keepdims=True)
        return Ragged.of_blocks(lower, upper, shares).filter(shares.ravel() > 0)

    return Ragged.concatenate(over_blocks(of_block, starts))
