"""Sums of quantile functions and of CDFs, for cells that have their own weights.

Each function is a run of steps and ramps that start at its own knots. Once all knots are sorted,
a sum of any number of them is two running sums, and no common grid is needed.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from sda_jax.core.cells import Cells, Histograms, expanded, levels
from sda_jax.core.integrals import Pieces
from sda_jax.core.numerics import Leaf, divide, gather, level_tolerance, nonnegative, split


class Bins(NamedTuple):
    """The bins of many cells in one flat list, cell after cell, each in increasing order.

    A bin covers the levels `start` to `end` and the values `lower` to `upper` of cell `unit`.
    """

    start: Float[Leaf, " bins"]
    end: Float[Leaf, " bins"]
    lower: Float[Leaf, " bins"]
    upper: Float[Leaf, " bins"]
    unit: Int[Leaf, " bins"]

    def is_step(self) -> Bool[Array, " bins"]:
        """Whether each bin is too light to tell its levels apart."""
        return self.end - self.start <= level_tolerance(self.start.dtype, len(self.start))

    def slope(self) -> Float[Array, " bins"]:
        """The slope of the quantile function in each bin; 0 in a step."""
        return divide(self.upper - self.lower, jnp.where(self.is_step(), 0, self.end - self.start))

    def pieces(self) -> Pieces:
        """The quantile function's line in each bin."""
        return Pieces(self.start, self.end, self.lower, self.slope())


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


def _sorted(at: Array, group: Array | None, order: Array | None) -> tuple[Array, Array]:
    """The order of the knots by group and then by place, and their groups in that order."""
    if order is None:
        order = jnp.argsort(at) if group is None else jnp.lexsort((at, group))
    return order, jnp.zeros(len(at), jnp.int32) if group is None else gather(group, order)


def sum_quantiles(
    bins: Bins,
    weights: Float[Array, " n"],
    groups: Int[Array, " n"] | None = None,
    order: Int[Array, " bins"] | None = None,
) -> Bins:
    """The weighted sum of the quantile functions of each group, or of all, with as many bins.

    `order` sorts the bins by group and then by `start`; it is computed if it is not given.
    """
    order, group = _sorted(bins.start, None if groups is None else groups[bins.unit], order)
    first = None if groups is None else run_starts(group)

    def before(values: Array) -> Array:
        return jnp.where(_firsts(bins.unit), 0, jnp.roll(values, 1, axis=-1))

    weight, slope = gather(weights, bins.unit), bins.slope()
    reached = jnp.where(bins.is_step(), bins.lower, bins.upper)
    jump = gather(weight * (bins.lower - before(reached)), order)
    ramps = split(weight * slope)

    start = gather(bins.start, order)
    end = jnp.where(lasts(group), 1, jnp.roll(start, -1))
    rise = _running((ramps - before(ramps))[:, order], first) * (end - start)
    upper = _running(split(jump + rise), first)
    lower = jnp.where(_firsts(group), 0, jnp.roll(upper, 1)) + jump
    return Bins(start, end, lower, upper, group)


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
    order, group = _sorted(at, None if groups is None else jnp.tile(groups[bins.unit], 2), order)
    mass, width = weights[bins.unit] * (bins.end - bins.start), bins.upper - bins.lower
    atoms = jnp.concatenate([jnp.where(width == 0, mass, 0), jnp.zeros_like(mass)])
    ramps = split(divide(mass, width))
    changes = jnp.concatenate([ramps, -ramps], axis=-1)[:, order]
    density = _running(changes, None if groups is None else run_starts(group))

    lower = gather(at, order)
    upper = jnp.where(lasts(group), lower, jnp.roll(lower, -1))
    atoms = gather(atoms, order)
    weight = atoms + nonnegative(density) * (upper - lower)
    upper = jnp.where(atoms > 0, gather(jnp.tile(bins.upper, 2), order), upper)
    return Histograms(lower, upper, weight), group
