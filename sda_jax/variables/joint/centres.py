"""The mixtures, the barycenters and the marginals of joint cells."""

import jax
import numpy as np
from jax import Array

from sda_jax.core.joint import JointCells, bures_maps, mapped, piece_bins
from sda_jax.runtime import compute, pad, padded_size
from sda_jax.variables.arrays.ragged import Ragged
from sda_jax.variables.centres import Members, mean_distributions
from sda_jax.variables.joint.batches import moments_of, per_piece, with_components
from sda_jax.variables.joint.merging import condensed


def mixtures_of(cells: Ragged, shares: np.ndarray, groups: np.ndarray) -> Ragged:
    """Each group's mixture of complete cells. The groups are numbered from 0."""
    longest = np.zeros(groups.max() + 1, np.int64)
    np.maximum.at(longest, groups, cells.lengths)
    cells = cells.with_fields(*cells.fields[:-1], cells.weights * shares.repeat(cells.lengths))
    if (np.diff(groups) < 0).any():
        pieces = cells.take(np.argsort(groups, kind="stable")).fields
    else:
        pieces = cells.fields
    pooled = Ragged.of_lengths(np.bincount(groups, cells.lengths).astype(np.int64), pieces)
    return condensed(pooled.filter(pooled.weights > 0), longest)


def barycenters_of(cells: Ragged, members: Members) -> Ragged:
    """Move each cell to its group's mean and Bures mean, and mix the cells that reach it."""
    moments, shares, groups = moments_of(cells), members.shares(), members.groups
    n, size = len(cells), padded_size(len(cells))
    padded = (
        jax.tree.map(lambda leaf: pad(leaf, size), moments),
        pad(shares, size),
        pad(groups, size),
    )
    maps, ranks = compute(bures_maps, *padded, n_groups=padded_size(members.n), heavy=n > 256)
    highest = np.zeros(members.n, ranks.dtype)
    np.maximum.at(highest, groups, ranks[:n])
    full = ranks[:n] == highest[groups]
    targets = members.mean_vectors(moments.mean)[groups]
    chosen = cells.select(full)
    moved = per_piece(mapped, chosen, maps[:n][full], moments.mean[full], targets[full])
    return mixtures_of(chosen.with_fields(*moved), shares[full], groups[full])


def _bins_of_pieces(pieces: JointCells) -> tuple[Array, ...]:
    return piece_bins(pieces)[:, 0].arrays


def marginals_of(cells: Ragged, j: int) -> Ragged:
    """The bins of one component of each cell, with the cells' records."""
    present = np.flatnonzero(cells.lengths)
    if not len(present):
        return Ragged(cells.offsets, (np.empty(0),) * 3)
    bins = Ragged.of_blocks(*per_piece(_bins_of_pieces, with_components(cells, [j])))
    mixed = mean_distributions(
        bins.filter(bins.weights > 0), Members(cells.weights, cells.owners())
    )
    return mixed.spread(present, len(cells)).with_records(cells.records)
