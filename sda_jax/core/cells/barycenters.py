"""Sums, barycenters and mixtures of cells."""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from sda_jax.core.cells.bins import bins_of, run_starts, sum_cdfs, sum_quantiles
from sda_jax.core.cells.pytrees import (
    Cells,
    Histograms,
    Intervals,
    SameCells,
    concatenate,
    normalized,
)
from sda_jax.core.numerics import divide, einsum, floats, nonnegative, unit_weights, within_groups


def _along(function: Callable[[Histograms], Histograms], cells: Cells, axis: int) -> Histograms:
    """Apply a function of `n` cells along one leading axis, for every index of the others."""
    h = normalized(cells)
    axis %= h.lower.ndim - 1
    for _ in range(h.lower.ndim - 2):
        function = jax.vmap(function)
    return function(Histograms(*(jnp.moveaxis(x, axis, -2) for x in jnp.broadcast_arrays(*h))))


def _shares(cells: Cells, weights: Array | None, axis: int) -> Array:
    lower = normalized(cells).lower
    weights = unit_weights(weights, lower.shape[:-1][axis], lower.dtype)
    return weights / weights.sum()


@partial(jax.jit, static_argnames="axis")
def weighted_sum(cells: SameCells, factors: Float[Array, " n"], axis: int = 0) -> SameCells:
    """Σᵢ factorᵢ·Ψᵢ over one leading axis. A negative factor gives NaN.

    The sum of `n` histograms of `k` bins has `n·k` bins, some of them empty. If the cells have
    one `weight` for that whole axis, the sum keeps their `k` bins.
    """
    lower, upper, factors = floats(cells.lower, cells.upper, factors)
    factors = jnp.where(factors < 0, jnp.nan, factors)

    def add_up(bounds: Array, axis: int) -> Array:
        return einsum("...n,n->...", jnp.moveaxis(bounds, axis, -1), factors)

    if isinstance(cells, Intervals):
        return Intervals(add_up(lower, axis), add_up(upper, axis))
    lower, upper, weight = normalized(cells)
    axis %= lower.ndim - 1
    if weight.shape[axis] == 1:
        return Histograms(add_up(lower, axis), add_up(upper, axis), weight.squeeze(axis))

    def one(h: Histograms) -> Histograms:
        total = sum_quantiles(bins_of(h), factors, batch=lower.size // h.lower.size)
        return Histograms(total.lower, total.upper, nonnegative(total.end - total.start))

    return _along(one, cells, axis)


@jax.jit
def add(a: Cells, b: Cells) -> Cells:
    """The sum of two quantile functions, broadcasting their leading axes."""
    if isinstance(a, Intervals) and isinstance(b, Intervals):
        return Intervals(a.lower + b.lower, a.upper + b.upper)
    pair = normalized(a), normalized(b)
    shape = (1, *jnp.broadcast_shapes(*(h.lower.shape[:-1] for h in pair)))
    both = concatenate(jax.tree.map(lambda x: jnp.broadcast_to(x, (*shape, x.shape[-1])), pair))
    return weighted_sum(both, jnp.ones(2, both.lower.dtype))


@partial(jax.jit, static_argnames="axis")
def barycenter(
    cells: SameCells, weights: Float[Array, " n"] | None = None, axis: int = 0
) -> SameCells:
    """The Mallows barycenter of the units on `axis`: their mean quantile function.

    See equation (29) of Brito (2018), and `weighted_sum` for the number of bins.
    """
    return weighted_sum(cells, _shares(cells, weights, axis), axis)


def group_shares(weights: Array, groups: Array, n_groups: int) -> tuple[Array, Array]:
    """Each unit's share of its group's weight, and each group's weight."""
    weights = within_groups(weights, groups, n_groups)
    totals = jax.ops.segment_sum(weights, groups, n_groups)
    return divide(weights, totals[groups]), totals


@partial(jax.jit, static_argnames=("n_groups", "max_units"))
def group_barycenters(
    cells: Cells,
    groups: Int[Array, " n"],
    n_groups: int,
    weights: Float[Array, " n"] | None = None,
    max_units: int | None = None,
) -> Histograms:
    """The barycenter of each group of units, which are on the first axis.

    Each is padded to `max_units·k` bins, so with many groups pass the size of the largest. A group
    with more units than that gets NaN weights, and one with none gets zero weights.
    """
    shares = group_shares(_shares(cells, weights, 0), groups, n_groups)[0]

    def one(h: Histograms) -> Histograms:
        n, k = h.lower.shape
        total = sum_quantiles(bins_of(h), shares, groups)
        place = jnp.arange(n * k, dtype=jnp.int32) - run_starts(total.unit)
        blank = jnp.zeros((n_groups, (max_units or n) * k), h.lower.dtype)
        lower, upper, weight = (
            blank.at[total.unit, place].set(leaf, mode="drop")
            for leaf in (total.lower, total.upper, nonnegative(total.end - total.start))
        )
        crowded = jnp.bincount(groups, length=n_groups) > (max_units or n)
        return Histograms(lower, upper, jnp.where(crowded[:, None], jnp.nan, weight))

    return jax.tree.map(lambda leaf: jnp.moveaxis(leaf, -2, 0), _along(one, cells, 0))


@partial(jax.jit, static_argnames="axis")
def pool(cells: Cells, weights: Float[Array, " n"] | None = None, axis: int = 0) -> Histograms:
    """The mixture of the units on `axis`: their mean CDF, in `2·n·k` bins, some of them empty."""
    shares = _shares(cells, weights, axis)
    return _along(lambda h: sum_cdfs(bins_of(h), shares)[0], cells, axis)
