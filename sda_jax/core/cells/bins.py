"""Sums of quantile functions and of CDFs, for cells that have their own weights.

Each function is a run of steps and ramps that start at its own knots. Once all knots are sorted,
each bin covers a range of the pieces between them, and no common grid is needed.
"""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from sda_jax.core.cells.integrals import Pieces, pieces_between
from sda_jax.core.cells.pytrees import Cells, Histograms, expanded, levels
from sda_jax.core.numerics import (
    Leaf,
    divide,
    gather,
    inverse_order,
    level_tolerance,
    split,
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
    """The bins of `n` cells."""
    lower, upper, weight = expanded(cells)
    # An empty bin must not take the cell back below the value that it has reached.
    reached = lax.cummax(lax.stop_gradient(jnp.where(weight == 0, -jnp.inf, upper)), axis=1)
    lower, upper = (jnp.where((weight == 0) & (x < reached), reached, x) for x in (lower, upper))
    unit = jnp.broadcast_to(jnp.arange(len(lower))[:, None], lower.shape)
    return Bins(*(leaf.ravel() for leaf in (*levels(weight), lower, upper, unit)))


def _firsts(labels: Array) -> Array:
    """Whether each entry opens a run of equal labels."""
    return jnp.concatenate([jnp.ones(1, bool), labels[1:] != labels[:-1]])


def lasts(labels: Array) -> Array:
    """Whether each entry closes a run of equal labels."""
    return jnp.concatenate([labels[1:] != labels[:-1], jnp.ones(1, bool)])


def run_starts(labels: Array) -> Array:
    """The position at which each entry's run of equal labels opens."""
    return lax.cummax(jnp.where(_firsts(labels), jnp.arange(len(labels), dtype=jnp.int32), 0))


def _running(parts: Array, first: Array | None) -> Array:
    """Running sums of the two parts that `split` gives, restarted at the positions `first`."""
    total = jnp.cumsum(parts, axis=-1)
    if first is not None:
        total -= jnp.where(first > 0, total[:, first - 1], 0)
    return total[0] + total[1]


class _Sorted(NamedTuple):
    """The `order` of some knots by group and then by place, and the `group` of each in that order.

    `first` is the position at which its group opens, or None if all are in one group.
    """

    order: Array
    group: Array
    first: Array | None


def _sorted(at: Array, group: Array | None, order: Array | None) -> _Sorted:
    if order is None:
        order = jnp.argsort(at) if group is None else jnp.lexsort((at, group))
    if group is None:
        return _Sorted(order, jnp.zeros(len(at), jnp.int32), None)
    group = gather(group, order)
    return _Sorted(order, group, run_starts(group))


def _levels_of_sum(bins: Bins, knots: _Sorted) -> tuple[Array, Array]:
    """The levels at which the pieces between the sorted knots start and end."""
    start = gather(bins.start, knots.order)
    return start, jnp.where(lasts(knots.group), 1, jnp.roll(start, -1))


def _by_running_sums(bins: Bins, weights: Array, knots: _Sorted) -> Bins:
    """`sum_quantiles` in linear time, with errors of about ε times the largest value."""
    order, group, first = knots

    def before(values: Array) -> Array:
        return jnp.where(_firsts(bins.unit), 0, jnp.roll(values, 1, axis=-1))

    weight, slope = gather(weights, bins.unit), bins.pieces().slope
    reached = jnp.where(slope == 0, bins.lower, bins.upper)
    jump = gather(weight * (bins.lower - before(reached)), order)
    ramps = split(weight * slope)

    start, end = _levels_of_sum(bins, knots)
    rise = _running((ramps - before(ramps))[:, order], first) * (end - start)
    upper = _running(split(jump + rise), first)
    lower = jnp.where(_firsts(group), 0, jnp.roll(upper, 1)) + jump
    return Bins(start, end, lower, upper, group)


def _by_ranges(bins: Bins, weights: Array, knots: _Sorted, needed: Array | None = None) -> Bins:
    """`sum_quantiles` in which each piece adds up only the bins that cover it."""
    start, end = _levels_of_sum(bins, knots)
    first = inverse_order(knots.order)
    group_stop: Array | int = len(start)
    if knots.first is not None:
        group_stop -= gather(run_starts(knots.group[::-1])[::-1], first)
    stop = jnp.where(lasts(bins.unit), group_stop, jnp.roll(first, -1))
    # Only a bin whose slope or its derivative could overflow needs to be a step here.
    lightest = float(jnp.finfo(start.dtype).tiny) ** (1 / 3)
    own = pieces_between(bins.start, bins.end, bins.lower, bins.upper, lightest)
    weight = gather(weights, bins.unit)

    def lines(block: Array) -> Array:
        return jnp.stack([weight * own.at(gather(start, block)), weight * own.slope], axis=1)

    def bounds(sums: Array, block: Array) -> Array:
        offsets = jnp.stack([start, end], axis=1) - gather(start, block)[:, None]
        return sums[:, :1] + sums[:, 1:] * offsets

    blank = jnp.zeros((len(start), 2), jnp.result_type(weight, own.value))
    lower, upper = sum_over_ranges(first, stop, blank, lines, bounds, needed).T
    return Bins(start, end, lower, upper, knots.group)


def _loses_digits(bins: Bins, weights: Array, knots: _Sorted) -> Bool[Array, ""]:
    """Whether running sums could cost a group's smaller values over a third of their digits.

    A sum keeps the rounding of its group's negative values, which come first, and the second-order
    rounding of all slopes and values.
    """
    n, eps = len(weights), jnp.finfo(bins.lower.dtype).eps
    size = jnp.maximum(jnp.abs(bins.lower), jnp.abs(bins.upper))
    by_cell = partial(
        jax.ops.segment_min, segment_ids=bins.unit, num_segments=n, indices_are_sorted=True
    )
    smallest = by_cell(jnp.where((size > 0) & (bins.end > bins.start), size, jnp.inf))
    smallest = weights * jnp.where(jnp.isinf(smallest), 0, smallest)
    depth = -weights * jnp.minimum(by_cell(bins.lower), 0)
    if knots.first is None:
        smallest, depth = smallest.sum(), depth.sum()
    else:
        slot = jnp.zeros(n, knots.first.dtype).at[gather(bins.unit, knots.order)].set(knots.first)
        smallest, depth = (jax.ops.segment_sum(x, slot, len(size)) for x in (smallest, depth))
    everything = (gather(weights, bins.unit) * (bins.pieces().slope + size)).sum()
    return ((smallest > 0) & (depth + eps * everything > eps ** (-1 / 3) * smallest)).any()


@partial(jax.custom_jvp, nondiff_argnums=(0, 1))
def _sum_sorted(every_value: bool, batch: int, bins: Bins, weights: Array, knots: _Sorted) -> Bins:
    if not every_value:
        return _by_running_sums(bins, weights, knots)
    if batch * len(bins.unit) <= FEW_BINS:
        return _by_ranges(bins, weights, knots)
    total, needed = _by_running_sums(bins, weights, knots), _loses_digits(bins, weights, knots)
    return jax.tree.map(partial(jnp.where, needed), _by_ranges(bins, weights, knots, needed), total)


@_sum_sorted.defjvp
def _sum_sorted_jvp(
    _every: bool, _batch: int, primals: tuple, tangents: tuple
) -> tuple[Bins, Bins]:
    """In a running sum's derivative, a bin of weight w would magnify the rounding by 1/w²."""
    return jax.jvp(_by_ranges, primals, tangents)


def sum_quantiles(
    bins: Bins,
    weights: Float[Array, " n"],
    groups: Int[Array, " n"] | None = None,
    order: Int[Array, " bins"] | None = None,
    every_value: bool = True,
    batch: int = 1,
) -> Bins:
    """The weighted sum of the quantile functions of each group, or of all, with as many bins.

    `order` sorts the bins by group and then by `start`; it is computed if it is not given.
    Without `every_value`, errors are only small beside the largest value, which is all that an
    inner product needs. Under `vmap`, the size of the `batch` helps to choose the quicker way.
    """
    knots = _sorted(bins.start, None if groups is None else groups[bins.unit], order)
    return _sum_sorted(every_value, batch, bins, weights, knots)


def sum_cdfs(
    bins: Bins,
    weights: Float[Array, " n"],
    groups: Int[Array, " n"] | None = None,
    order: Int[Array, " edges"] | None = None,
) -> tuple[Histograms, Int[Array, " edges"]]:
    """The weighted sum of the CDFs of each group: a flat list of bins, and the group of each.

    `order` is the stable sort of all lower and then all upper bounds, by group and then by value.
    """
    at = jnp.concatenate([bins.lower, bins.upper])
    order, group, _ = _sorted(at, None if groups is None else jnp.tile(groups[bins.unit], 2), order)
    mass, width = weights[bins.unit] * (bins.end - bins.start), bins.upper - bins.lower
    # The pieces of a narrower bin than this could underflow, so it counts as a point mass.
    narrowest = float(jnp.finfo(at.dtype).tiny / jnp.finfo(at.dtype).eps)
    atoms = jnp.concatenate([jnp.where(width <= narrowest, mass, 0), jnp.zeros_like(mass)])
    first, stop = jnp.split(inverse_order(order), 2)
    own_density = divide(mass, width, narrowest)
    density = sum_over_ranges(first, stop, jnp.zeros_like(atoms), lambda _: own_density)

    lower = gather(at, order)
    upper = jnp.where(lasts(group), lower, jnp.roll(lower, -1))
    atoms = gather(atoms, order)
    weight = atoms + density * (upper - lower)
    own_upper = gather(jnp.tile(bins.upper, 2), order)  # this gives a point mass its derivative
    upper = jnp.where((atoms > 0) & (own_upper == upper), own_upper, upper)
    return Histograms(lower, upper, weight), group
