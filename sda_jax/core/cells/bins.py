"""Sums of quantile functions, for cells that have their own weights.

Each function is a run of steps and ramps that start at its own knots: the levels at which a cell's
bins start. Once all knots are sorted, each bin covers a range of the
pieces between them, and no common grid is needed.
"""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from sda_jax.core.cells.integrals import Pieces, pieces_between
from sda_jax.core.cells.pytrees import Cells, expanded, levels
from sda_jax.core.numerics import (
    Leaf,
    coarse_and_fine,
    gather,
    inverse_order,
    level_tolerance,
    prefix_sums,
    standard_promotion,
    sum_over_ranges,
)

# Up to this many bins in all, running sums would take longer to compile than they could save.
FEW_BINS = 2**15


class Bins(NamedTuple):
    """The bins of many cells in one flat list, cell after cell, each in increasing order.

    A bin covers the levels `start` to `end` and the values `lower` to `upper` of cell `unit`.
    """

    start: Float[Leaf, " bins"]
    end: Float[Leaf, " bins"]
    lower: Float[Leaf, " bins"]
    upper: Float[Leaf, " bins"]
    unit: Int[Leaf, " bins"]

    def pieces(self) -> Pieces:
        """The quantile function's line in each bin."""
        tolerance = level_tolerance(self.start.dtype, len(self.start))
        return pieces_between(self.start, self.end, self.lower, self.upper, tolerance)


def bins_of(cells: Cells) -> Bins:
    """Flatten a column of `n` cells into one list of bins."""
    lower, upper, weight = expanded(cells).arrays
    # An empty bin must not take the cell back below the value that it has reached.
    reached = lax.cummax(lax.stop_gradient(jnp.where(weight == 0, -jnp.inf, upper)), axis=1)
    lower, upper = (jnp.where((weight == 0) & (x < reached), reached, x) for x in (lower, upper))
    unit = jnp.broadcast_to(jnp.arange(len(lower))[:, None], lower.shape)
    return Bins(*(leaf.ravel() for leaf in (*levels(weight), lower, upper, unit)))


def _opens_run(labels: Array) -> Array:
    """Whether each entry opens a run of equal labels."""
    return jnp.concatenate([jnp.ones(1, bool), labels[1:] != labels[:-1]])


def closes_run(labels: Array) -> Array:
    """Whether each entry closes a run of equal labels."""
    return jnp.concatenate([labels[1:] != labels[:-1], jnp.ones(1, bool)])


def run_starts(labels: Array) -> Array:
    """The position at which each entry's run of equal labels opens."""
    return lax.cummax(jnp.where(_opens_run(labels), jnp.arange(len(labels), dtype=jnp.int32), 0))


class Changes(NamedTuple):
    """What a weighted cell does to a sum at a knot: it jumps, and trades one slope for another."""

    jump: Float[Leaf, " knots"]
    slope: Float[Leaf, " knots"]
    last_slope: Float[Leaf, " knots"]


def changes_of(bins: Bins, weights: Float[Array, " n"]) -> Changes:
    """The changes at the start of each bin of `n` weighted cells."""

    def before(values: Array) -> Array:
        """The value of the bin before in the same cell, or 0 for a cell's first bin."""
        return jnp.where(_opens_run(bins.unit), 0, jnp.roll(values, 1))

    weight, slope = gather(weights, bins.unit), bins.pieces().slope
    reached = jnp.where(slope == 0, bins.lower, bins.upper)
    return Changes(weight * (bins.lower - before(reached)), weight * slope, before(weight * slope))


def add_up_changes(
    changes: Changes,
    lengths: Float[Array, " knots"],
    first: Int[Array, " knots"] | None,
    carried: Float[Array, "2 2"],
) -> tuple[Float[Array, " knots"], Float[Array, " knots"], Float[Array, "2 2"]]:
    """The lower and upper bounds of the pieces of these `lengths` that follow sorted knots.

    The sums restart where a group opens, at the positions `first`. The first group goes on from
    the slope and the value that are `carried`, each in a coarse and a fine part. The last result is
    what the next knots carry.
    """
    n = len(lengths)

    def running(parts: Array, carried: Array) -> Array:
        total, start = prefix_sums(parts), carried.sum(1, keepdims=True)
        return total + (
            start if first is None else jnp.where(first > 0, -total[:, first - 1], start)
        )

    # A slope must be split in the same way where it is added and where it is removed.
    every_slope = jnp.concatenate([changes.slope, changes.last_slope, carried[0]])
    parts = coarse_and_fine(every_slope)
    slopes = running(parts[:, :n] - parts[:, n:-2], parts[:, -2:])
    steps = changes.jump + (slopes[0] + slopes[1]) * lengths
    parts = coarse_and_fine(jnp.concatenate([steps, carried[1]]))
    values = running(parts[:, :n], parts[:, n:])
    upper = values[0] + values[1]
    reached = jnp.concatenate([carried[1].sum(keepdims=True), upper[:-1]])
    if first is not None:
        reached = jnp.where((first > 0) & _opens_run(first), 0, reached)
    return reached + changes.jump, upper, jnp.stack([slopes[:, -1], values[:, -1]])


class Sizes(NamedTuple):
    """What bounds the errors of running sums of weighted cells. Each field adds over cells.

    Attributes
    ----------
    smallest, depth
        The least non-zero size of each cell or group, and how far it goes below 0.
    total
        The size of all slopes and values.
    """

    smallest: Float[Leaf, "..."]
    depth: Float[Leaf, "..."]
    total: Float[Leaf, ""]

    def lose_digits(self) -> Bool[Leaf, ""]:
        """Whether a group's smaller values could lose over a third of their digits.

        A sum keeps the rounding of its group's negative values, which come first, and the
        second-order rounding of all slopes and values.
        """
        eps, smallest = jnp.finfo(self.total.dtype).eps, self.smallest
        return ((smallest > 0) & (self.depth + eps * self.total > eps ** (-1 / 3) * smallest)).any()


def sizes_of(bins: Bins, weights: Float[Array, " n"]) -> Sizes:
    """The sizes of each of `n` weighted cells."""
    size = jnp.maximum(jnp.abs(bins.lower), jnp.abs(bins.upper))
    least_in_cell = partial(
        jax.ops.segment_min,
        segment_ids=bins.unit,
        num_segments=len(weights),
        indices_are_sorted=True,
    )
    smallest = least_in_cell(jnp.where((size > 0) & (bins.end > bins.start), size, jnp.inf))
    return Sizes(
        smallest=weights * jnp.where(jnp.isinf(smallest), 0, smallest),
        depth=-weights * jnp.minimum(least_in_cell(bins.lower), 0),
        total=(gather(weights, bins.unit) * (bins.pieces().slope + size)).sum(),
    )


class _SortedKnots(NamedTuple):
    """Knots sorted by group, and then by level or value.

    Attributes
    ----------
    order
        The permutation that sorts them.
    group
        The group of each sorted knot.
    first
        The position at which each sorted knot's group opens, or None if all are in one group.
    """

    order: Int[Array, " knots"]
    group: Int[Array, " knots"]
    first: Int[Array, " knots"] | None


def _sort_knots(at: Array, group: Array | None, order: Array | None) -> _SortedKnots:
    """Sort the knots that lie `at` some levels or values, unless their `order` is known."""
    if order is None:
        order = jnp.argsort(at) if group is None else jnp.lexsort((at, group))
    if group is None:
        return _SortedKnots(order, jnp.zeros(len(at), jnp.int32), None)
    group = gather(group, order)
    return _SortedKnots(order, group, run_starts(group))


def _levels_of_sum(bins: Bins, knots: _SortedKnots) -> tuple[Array, Array]:
    """The levels at which the pieces between the sorted knots start and end."""
    start = gather(bins.start, knots.order)
    return start, jnp.where(closes_run(knots.group), 1, jnp.roll(start, -1))


def _by_running_sums(bins: Bins, weights: Array, knots: _SortedKnots) -> Bins:
    """Sum quantile functions in linear time, with errors of about ε times the largest value."""
    start, end = _levels_of_sum(bins, knots)
    changes = Changes(*(gather(leaf, knots.order) for leaf in changes_of(bins, weights)))
    nothing = jnp.zeros((2, 2), changes.jump.dtype)
    lower, upper, _ = add_up_changes(changes, end - start, knots.first, nothing)
    return Bins(start, end, lower, upper, knots.group)


def _by_ranges(
    bins: Bins, weights: Array, knots: _SortedKnots, needed: Array | None = None
) -> Bins:
    """Sum quantile functions so that each piece adds up only the bins that cover it.

    If `needed` is given and false, no work is done and the bounds are 0.
    """
    start, end = _levels_of_sum(bins, knots)
    # A bin covers the pieces from its own knot to its cell's next, or to the end of its group.
    first = inverse_order(knots.order)
    group_stop: Array | int = len(start)
    if knots.first is not None:
        group_stop -= gather(run_starts(knots.group[::-1])[::-1], first)
    stop = jnp.where(closes_run(bins.unit), group_stop, jnp.roll(first, -1))
    # Only a bin whose slope or its derivative could overflow needs to be a step here.
    lightest = float(jnp.finfo(start.dtype).tiny) ** (1 / 3)
    pieces = pieces_between(bins.start, bins.end, bins.lower, bins.upper, lightest)
    weight = gather(weights, bins.unit)

    def lines(block: Array) -> Array:
        """Each bin's weighted value at the start of a block of pieces, and its slope."""
        return jnp.stack([weight * pieces.at(gather(start, block)), weight * pieces.slope], axis=1)

    def bounds(sums: Array, block: Array) -> Array:
        """The values of a block's summed line at both ends of each piece."""
        offsets = jnp.stack([start, end], axis=1) - gather(start, block)[:, None]
        return sums[:, :1] + sums[:, 1:] * offsets

    zeros = jnp.zeros((len(start), 2), jnp.result_type(weight, pieces.value))
    lower, upper = sum_over_ranges(first, stop, zeros, lines, bounds, needed).T
    return Bins(start, end, lower, upper, knots.group)


def _loses_digits(bins: Bins, weights: Array, knots: _SortedKnots) -> Bool[Array, ""]:
    """Whether running sums could cost a group's smaller values over a third of their digits."""
    smallest, depth, size = sizes_of(bins, weights)
    if knots.first is None:
        return Sizes(smallest.sum(), depth.sum(), size).lose_digits()
    # A group is known by the position at which it opens.
    slot = jnp.zeros(len(weights), knots.first.dtype)
    slot = slot.at[gather(bins.unit, knots.order)].set(knots.first)
    smallest, depth = (jax.ops.segment_sum(x, slot, len(bins.unit)) for x in (smallest, depth))
    return Sizes(smallest, depth, size).lose_digits()


@partial(jax.custom_jvp, nondiff_argnums=(0, 1))
def _sum_sorted(
    every_value: bool, batch: int, bins: Bins, weights: Array, knots: _SortedKnots
) -> Bins:
    """Sum the quantile functions in the quickest way that is accurate enough."""
    if not every_value:
        return _by_running_sums(bins, weights, knots)
    if batch * len(bins.unit) <= FEW_BINS:
        return _by_ranges(bins, weights, knots)
    quick = _by_running_sums(bins, weights, knots)
    needed = _loses_digits(bins, weights, knots)
    accurate = _by_ranges(bins, weights, knots, needed)
    return jax.tree.map(partial(jnp.where, needed), accurate, quick)


@_sum_sorted.defjvp
@standard_promotion()
def _sum_sorted_jvp(
    _every_value: bool, _batch: int, primals: tuple, tangents: tuple
) -> tuple[Bins, Bins]:
    """Differentiate the sum by ranges.

    In the derivative of a running sum, a bin of weight w would magnify the rounding by 1/w².
    """
    return jax.jvp(_by_ranges, primals, tangents)


def sum_quantiles(
    bins: Bins,
    weights: Float[Array, " n"],
    groups: Int[Array, " n"] | None = None,
    order: Int[Array, " bins"] | None = None,
    every_value: bool = True,
    batch: int = 1,
) -> Bins:
    """The weighted sum of the quantile functions of each group, or of all cells.

    Parameters
    ----------
    bins
        The bins of `n` cells.
    weights, groups
        Each cell's factor, and its group if there are several.
    order
        The permutation that sorts the bins by group and then by `start`, if it is known.
    every_value
        Whether small values must keep their digits too. Otherwise errors are only small beside the
        largest value, which is all that an inner product needs.
    batch
        The number of such sums under a `vmap`, which helps to choose the quicker way.

    Returns
    -------
    Bins
        The sums, in as many bins as were given. Their `unit` is the group.
    """
    knots = _sort_knots(bins.start, None if groups is None else groups[bins.unit], order)
    return _sum_sorted(every_value, batch, bins, weights, knots)
