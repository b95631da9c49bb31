"""Weighted sums of many cells that have their own weights, a run of knots at a time.

One compiled sum of all knots would hold a dozen arrays of their number. Here the knots are sorted
and summed in runs that stay in the cache, so time and memory grow no faster than the knots.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float, Int

from sda_jax.core.cells import (
    Bins,
    Changes,
    Sizes,
    add_up_changes,
    changes_of,
    run_starts,
    sizes_of,
)
from sda_jax.core.geometry import knots_of_bins
from sda_jax.core.numerics import block_size
from sda_jax.runtime import by_group, compute, pad, padded_size, stable_order
from sda_jax.variables.arrays.ragged import Ragged
from sda_jax.variables.batches import flat_bins

# The knots in a run.
RUN = 2**16
# A knot is a row: its level, its three `Changes`, and its group if there are several.
LEVEL, CHANGES, GROUP = 0, slice(1, 4), 4
# One knot in so many helps to choose where runs are cut.
SAMPLED = 64


class Sums(NamedTuple):
    """Each group's sum, and whether rounding may have cost its smaller values their digits."""

    bins: Ragged
    doubtful: bool


def run_size(n_knots: int) -> int:
    """The padded length of the runs in which so many knots are taken."""
    return min(padded_size(n_knots, 512), block_size(RUN))


def _knots(
    bins: Bins, weights: Float[Array, " n"], centred: bool
) -> tuple[Float[Array, "bins 4"], Sizes | None]:
    """The knot at the start of each bin, and the cells' sizes unless they are `centred`."""
    if centred:
        bins = knots_of_bins(bins, len(weights)).shape
    knots = jnp.stack([bins.start, *changes_of(bins, weights)], 1)
    return knots, None if centred else sizes_of(bins, weights)


def _add_up(
    knots: Float[Array, "knots fields"],
    lengths: Float[Array, " knots"],
    groups: Int[Array, " knots"] | None,
    carried: Float[Array, "2 2"],
) -> tuple[Array, Array, Array]:
    first = None if groups is None else run_starts(groups)
    return add_up_changes(Changes(*knots[:, CHANGES].T), lengths, first, carried)


def _spans(lengths: np.ndarray, size: int) -> Iterator[slice]:
    """Consecutive cells that have at most `size` bins together."""
    first, offsets = 0, np.append(0, lengths.cumsum())
    while first < len(lengths):
        stop = int(np.searchsorted(offsets, offsets[first] + size, "right")) - 1
        yield slice(first, stop)
        first = stop


def _keys(knots: np.ndarray) -> np.ndarray:
    """Numbers that never fall as knots go by group and then by level. Near knots may share one."""
    return knots[:, LEVEL] if knots.shape[1] <= GROUP else knots[:, LEVEL] + 2 * knots[:, GROUP]


def _sorted(knots: np.ndarray) -> np.ndarray:
    order = stable_order(np.ascontiguousarray(knots[:, LEVEL]))
    if knots.shape[1] > GROUP and (knots[:, GROUP] != knots[:1, GROUP]).any():
        order = by_group(order, np.ascontiguousarray(knots[:, GROUP]))
    return knots.take(order, 0)


def _sorted_runs(
    cells: Ragged, weights: np.ndarray, groups: np.ndarray, centred: bool
) -> tuple[list[np.ndarray], bool]:
    """The knots of one run of cells after another, each sorted, and whether sums are doubtful."""
    size = max(run_size(int(cells.offsets[-1])), padded_size(int(cells.lengths.max())))
    units, grouped, runs = np.argsort(groups, kind="stable"), bool(groups.any()), []
    # One array goes back to the system when it is freed, which many small ones would not.
    room = np.empty((cells.offsets[-1], GROUP + grouped))
    smallest, depth, total = np.zeros(len(cells)), np.zeros(len(cells)), np.float64(0)
    for span in _spans(cells.lengths[units], size):
        rows = units[span]
        some = cells.take(rows) if grouped else cells.between(span.start, span.stop)
        bins = flat_bins(some, size)
        knots, sizes = compute(_knots, bins, pad(weights[rows], size), centred=centred)
        if grouped:
            knots = np.column_stack([knots, groups[rows][bins.unit]])
        run, room = np.split(room, some.offsets[-1:])
        run[:] = _sorted(knots[: len(run)])
        runs.append(run)
        if sizes is not None:
            smallest[rows], depth[rows] = sizes.smallest[: len(rows)], sizes.depth[: len(rows)]
            total += sizes.total
    sizes = Sizes(np.bincount(groups, smallest), np.bincount(groups, depth), total)
    return runs, bool(sizes.lose_digits())


def _merged(runs: list[np.ndarray], size: int) -> Iterator[np.ndarray]:
    """All knots in order, in runs of at most `size`, each with the first knot of the next.

    The sorted runs are cut at the same keys, so that the parts between two cuts fit the cache too.
    """
    sample = np.sort(np.concatenate([_keys(run[::SAMPLED]) for run in runs]))
    step = size // SAMPLED
    cuts = np.r_[-np.inf, np.unique(sample[step::step]), np.inf]
    places = np.array([np.searchsorted(_keys(run), cuts) for run in runs]).T.tolist()
    waiting = runs[0][:0]
    for firsts, stops in pairwise(places):
        parts = [run[i:j] for run, i, j in zip(runs, firsts, stops, strict=True)]
        merged = parts[0] if len(parts) == 1 else _sorted(np.concatenate(parts))
        waiting = np.concatenate([waiting, merged])
        while len(waiting) > size:
            yield waiting[: size + 1]
            waiting = waiting[size:]
    last = waiting[-1:].copy()
    last[:, LEVEL] = 1
    yield np.concatenate([waiting, last])


def quantile_sums(
    cells: Ragged, weights: np.ndarray, groups: np.ndarray, centred: bool = False
) -> Sums:
    """The weighted sum of the complete cells of each group, each less its mean if `centred`.

    The groups are numbered from 0, and each has a cell.
    """
    cells = cells.filter(cells.weights > 0)
    runs, doubtful = _sorted_runs(cells, weights, groups, centred)
    n_knots, counts = int(cells.offsets[-1]), np.zeros(groups.max() + 1, np.int64)
    size, carried = run_size(n_knots), np.zeros((2, 2))
    fields, filled = [np.empty(n_knots) for _ in range(3)], 0
    for knots in _merged(runs, size):
        levels = knots[:, LEVEL]
        group = knots[:, GROUP].astype(np.int64) if len(counts) > 1 else np.zeros(len(knots), int)
        closes = group[1:] != group[:-1]
        lengths = np.where(closes, 1, levels[1:]) - levels[:-1]
        labels = pad(group[:-1], size) if len(counts) > 1 else None
        arguments = pad(knots[:-1], size), pad(lengths, size), labels, carried
        lower, upper, carried = compute(_add_up, *arguments)
        if closes[-1]:
            carried = np.zeros((2, 2))
        kept = np.flatnonzero(lengths)
        for field, values in zip(fields, (lower, upper, lengths), strict=True):
            field[filled : filled + len(kept)] = values[kept]
        filled += len(kept)
        counts[group[0] : group[-1] + 1] += np.bincount(
            group[kept] - group[0], minlength=group[-1] - group[0] + 1
        )
    return Sums(Ragged.of_lengths(counts, [field[:filled] for field in fields]), doubtful)
