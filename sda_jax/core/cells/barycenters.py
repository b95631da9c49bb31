"""Sums, barycenters and mixtures of cells."""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, Shaped

from sda_jax.core.cells.bins import bins_of, run_starts, sum_quantiles
from sda_jax.core.cells.pooling import Edges, densities_by_ranges, sum_cdfs
from sda_jax.core.cells.pytrees import (
    Cells,
    Histograms,
    Intervals,
    concatenate,
    expanded,
    normalized,
)
from sda_jax.core.numerics import (
    checked,
    divide,
    einsum,
    floats,
    nonnegative,
    unit_weights,
    within_groups,
)


def _along(function: Callable[[Histograms], Histograms], cells: Cells, axis: int) -> Histograms:
    """Apply a function of `n` cells along one leading axis, for every index of the others."""
    cells = normalized(cells)
    axis %= cells.lower.ndim - 1
    for _ in range(cells.lower.ndim - 2):
        function = jax.vmap(function)
    return function(Histograms(*(jnp.moveaxis(leaf, axis, -2) for leaf in expanded(cells).arrays)))


def _check_units(cells: Cells, axis: int, values: Array | None, name: str) -> None:
    """Refuse an axis that the cells lack, and `values` that are not one for each unit on it."""
    if not -cells.ndim <= axis < cells.ndim:
        raise ValueError(f"cells has the shape {cells.shape}, and so no axis {axis}.")
    if values is not None and len(values) != cells.shape[axis]:
        raise ValueError(
            f"{name} has the shape {values.shape}, but needs ({cells.shape[axis]},), where cells "
            f"has the shape {cells.shape} and axis is {axis}."
        )


def _shares(cells: Cells, weights: Array | None, axis: int) -> Float[Array, " n"]:
    """Each unit's share of the total weight of the units on `axis`."""
    _check_units(cells, axis, weights, "weights")
    weights = unit_weights(weights, cells.shape[axis], normalized(cells).lower.dtype)
    return weights / weights.sum()


@checked
@partial(jax.jit, static_argnames="axis")
def weighted_sum[SameCells: (Histograms, Intervals)](
    cells: SameCells, factors: Float[Array, " n"], axis: int = 0
) -> SameCells:
    """The linear combination Σᵢ factorᵢ·Ψᵢ of quantile functions, over one leading axis.

    Parameters
    ----------
    cells
        Histograms or intervals, `n` of them on `axis`.
    factors
        A factor for each of the `n`. A negative one gives NaN.
    axis
        The leading axis to sum over.

    Returns
    -------
    Histograms or Intervals
        The sums, without that axis. Histograms of `k` bins give `n·k` bins, some of them empty. If
        they have one `weight` for that whole axis, the sum keeps their `k` bins.
    """
    _check_units(cells, axis, factors, "factors")
    lower, upper, factors = floats(cells.lower, cells.upper, factors)
    factors = jnp.where(factors < 0, jnp.nan, factors)

    def combined(bounds: Array, axis: int) -> Array:
        return einsum("...n,n->...", jnp.moveaxis(bounds, axis, -1), factors)

    if isinstance(cells, Intervals):
        return Intervals(combined(lower, axis), combined(upper, axis))
    lower, upper, weight = normalized(cells).arrays
    axis %= lower.ndim - 1
    if weight.shape[axis] == 1:
        return Histograms(combined(lower, axis), combined(upper, axis), weight.squeeze(axis))

    def sum_column(column: Histograms) -> Histograms:
        total = sum_quantiles(bins_of(column), factors, batch=lower.size // column.lower.size)
        return Histograms(total.lower, total.upper, nonnegative(total.end - total.start))

    return _along(sum_column, cells, axis)


@checked
@jax.jit
def add(a: Cells, b: Cells) -> Cells:
    """The sum Ψ + Φ of two quantile functions.

    Parameters
    ----------
    a, b
        Cells whose leading axes broadcast together.

    Returns
    -------
    Histograms or Intervals
        Intervals if both are, and otherwise histograms with twice the bins of the longer.
    """
    if isinstance(a, Intervals) and isinstance(b, Intervals):
        return Intervals(a.lower + b.lower, a.upper + b.upper)
    pair = normalized(a), normalized(b)
    shape = (1, *jnp.broadcast_shapes(*(cells.lower.shape[:-1] for cells in pair)))
    both = concatenate(jax.tree.map(lambda x: jnp.broadcast_to(x, (*shape, x.shape[-1])), pair))
    return weighted_sum(both, jnp.ones(2, both.lower.dtype))


@checked
@partial(jax.jit, static_argnames="axis")
def barycenter[SameCells: (Histograms, Intervals)](
    cells: SameCells, weights: Float[Array, " n"] | None = None, axis: int = 0
) -> SameCells:
    """The Mallows barycenter, or mean quantile function, equation (29) of Brito (2018).

    Parameters
    ----------
    cells
        Histograms or intervals, with `n` units on `axis`.
    weights
        The units' frequencies, equal by default.
    axis
        The leading axis that holds the units.

    Returns
    -------
    Histograms or Intervals
        The barycenters, without that axis. Histograms of `k` bins give `n·k` bins, some of them
        empty, or `k` bins if they have one `weight` for that whole axis.

    Examples
    --------
    >>> from sda_jax import core
    >>> centre = core.barycenter(core.Intervals(jnp.array([0.0, 2.0]), jnp.array([2.0, 10.0])))
    >>> print(centre.lower, centre.upper)
    1.0 6.0
    """
    return weighted_sum(cells, _shares(cells, weights, axis), axis)


def group_shares(
    weights: Float[Array, " n"], groups: Int[Array, " n"], n_groups: int
) -> tuple[Float[Array, " n"], Float[Array, " groups"]]:
    """Each unit's share of its group's weight, and each group's weight."""
    weights = within_groups(weights, groups, n_groups)
    totals = jax.ops.segment_sum(weights, groups, n_groups)
    return divide(weights, totals[groups]), totals


@checked
@partial(jax.jit, static_argnames=("n_groups", "max_units"))
def group_barycenters(
    cells: Shaped[Cells, "n ..."],
    groups: Int[Array, " n"],
    n_groups: int,
    weights: Float[Array, " n"] | None = None,
    max_units: int | None = None,
) -> Histograms:
    """The Mallows barycenter of each group of units.

    Parameters
    ----------
    cells
        Histograms or intervals, with the units on the first axis.
    groups
        Each unit's label, from 0. A label outside the range gives NaN.
    n_groups
        The number of groups.
    weights
        The units' frequencies, equal by default.
    max_units
        The size of the largest group, by default all units. With many groups, it saves memory.

    Returns
    -------
    Histograms
        A barycenter for each group on the first axis, padded to `max_units·k` bins. A group with
        more units than that gets NaN weights, and one with none gets zero weights.
    """
    shares, _ = group_shares(_shares(cells, weights, 0), groups, n_groups)

    def average_column(column: Histograms) -> Histograms:
        n, k = column.lower.shape
        total = sum_quantiles(bins_of(column), shares, groups)
        # The sums come as one flat list of bins, which is dealt into a row for each group.
        place = jnp.arange(n * k, dtype=jnp.int32) - run_starts(total.unit)
        zeros = jnp.zeros((n_groups, (max_units or n) * k), column.lower.dtype)
        lower, upper, weight = (
            zeros.at[total.unit, place].set(leaf, mode="drop")
            for leaf in (total.lower, total.upper, nonnegative(total.end - total.start))
        )
        crowded = jnp.bincount(groups, length=n_groups) > (max_units or n)
        return Histograms(lower, upper, jnp.where(crowded[:, None], jnp.nan, weight))

    return jax.tree.map(lambda leaf: jnp.moveaxis(leaf, -2, 0), _along(average_column, cells, 0))


@checked
@partial(jax.jit, static_argnames="axis")
def pool(cells: Cells, weights: Float[Array, " n"] | None = None, axis: int = 0) -> Histograms:
    """The mixture of the units' distributions, whose CDF is the mean of theirs.

    Parameters
    ----------
    cells
        Histograms or intervals, with `n` units on `axis`.
    weights
        The units' frequencies, equal by default.
    axis
        The leading axis that holds the units.

    Returns
    -------
    Histograms
        The mixtures, without that axis, in `2·n·k` bins of which some are empty.
    """
    shares = _shares(cells, weights, axis)

    def pool_column(column: Histograms) -> Histograms:
        bins = bins_of(column)
        mass = shares[bins.unit] * (bins.end - bins.start)
        at = jnp.column_stack([bins.lower, bins.upper]).ravel()
        edges = Edges(at, jnp.column_stack([mass, jnp.zeros_like(mass)]).ravel())
        at, mass = sum_cdfs(edges, jnp.argsort(at), densities_by_ranges)
        return Histograms(at, jnp.append(at[1:], at[-1]), mass)

    return _along(pool_column, cells, axis)
