"""The distribution of the sum of two variables, if they are comonotone or independent."""

import numpy as np

from sda_jax import core
from sda_jax.core.cells import Cells
from sda_jax.runtime import compute, require_memory
from sda_jax.tables.columns.levels import with_ends
from sda_jax.tables.columns.stretches import keeping_the_mean
from sda_jax.variables import (
    HISTOGRAM,
    Members,
    Ragged,
    ends,
    padded_batches,
    tail_levels,
    tidy,
)

# An independent sum has at most about so many bins.
SUM_BINS = 64
# It is mixed from about so many uniform pieces, and from at least two for each pair of bins.
_PIECES = 128
# The pieces that are mixed at once.
_BLOCK_PIECES = 2**19


def _added(cells: core.Histograms) -> Cells:
    return core.add(cells[:, 0], cells[:, 1])


def comonotone_sums(a: Ragged, b: Ragged) -> Ragged:
    """The sums of the quantile functions of two complete columns."""
    rows, sums = [], []
    for batch in padded_batches([a, b]):
        fields = np.broadcast_arrays(*compute(_added, batch.cells).arrays)
        sums.append(tidy(Ragged.of_blocks(*(field[: len(batch.rows)] for field in fields))))
        rows.append(batch.rows)
    return Ragged.concatenate(sums).spread(np.concatenate(rows), len(a))


def _mixed_sums(a: Ragged, b: Ragged, n_nodes: int) -> Ragged:
    """Mix the sums of all pairs of bins, each as its wider bin moved to nodes in the narrower.

    Gauss's nodes keep the mean, the variance and the skewness, and are exact for a point.
    """
    pairs = Ragged.of_lengths(a.lengths * b.lengths, [])
    owners = pairs.owners()
    i, j = np.divmod(np.arange(len(owners)) - pairs.offsets[owners], b.lengths[owners])
    lower_a, upper_a, weight_a = (field[a.offsets[owners] + i, None] for field in a.fields)
    lower_b, upper_b, weight_b = (field[b.offsets[owners] + j, None] for field in b.fields)
    narrow = np.minimum(upper_a - lower_a, upper_b - lower_b)
    nodes, shares = np.polynomial.legendre.leggauss(n_nodes)
    lower = lower_a + lower_b + narrow * (1 + nodes) / 2
    upper = np.maximum(upper_a + upper_b - narrow * (1 - nodes) / 2, lower)
    pieces = Ragged.of_blocks(lower.reshape(-1, 1), upper.reshape(-1, 1), np.ones((lower.size, 1)))
    weights = weight_a * weight_b * shares
    return HISTOGRAM.mixtures(pieces, Members(weights.ravel(), owners.repeat(n_nodes)))


def _condensed(sums: Ragged, lowest: np.ndarray, highest: np.ndarray) -> Ragged:
    """The sums, with the long ones on a few levels and with these extremes."""
    is_long = sums.lengths > SUM_BINS
    if not is_long.any():
        return sums
    short = keeping_the_mean(sums.select(is_long), with_ends(tail_levels(SUM_BINS - 2)))
    lower, upper, weight = (field.reshape(len(short), -1).copy() for field in short.fields)
    lower[:, 0] = upper[:, 0] = np.minimum(lowest[is_long], lower[:, 0])
    lower[:, -1] = upper[:, -1] = np.maximum(highest[is_long], upper[:, -1])
    both = Ragged.concatenate([sums.select(~is_long), Ragged.of_blocks(lower, upper, weight)])
    return both.spread(np.argsort(is_long, kind="stable"), len(sums))


def independent_sums(a: Ragged, b: Ragged) -> Ragged:
    """The convolutions of two complete columns."""
    a, b = a.filter(a.weights > 0), b.filter(b.weights > 0)
    n_pairs = a.lengths * b.lengths
    require_memory(60 * int(n_pairs.max()), "The sum of two cells", "Shorten them with .sda.rebin.")
    lowest, highest = np.add(ends(a), ends(b))
    # A power of two, so that each cell's result depends on it alone and few loops serve them all.
    powers: np.ndarray = np.log2(_PIECES / n_pairs)
    n_nodes = 2 ** np.ceil(powers).clip(min=1).astype(int)
    rows, sums = [], []
    for count in np.unique(n_nodes).tolist():
        units = np.flatnonzero(n_nodes == count)
        blocks = np.cumsum(n_pairs[units] * count) // _BLOCK_PIECES
        for own in np.split(units, np.flatnonzero(np.diff(blocks)) + 1):
            mixed = _mixed_sums(a.take(own), b.take(own), count)
            sums.append(_condensed(mixed, lowest[own], highest[own]))
            rows.append(own)
    return Ragged.concatenate(sums).spread(np.concatenate(rows), len(a))
