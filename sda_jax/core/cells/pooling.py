"""Sums of the CDFs of cells that have their own bins."""

import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from sda_jax.core.cells.bins import Bins, closes_run
from sda_jax.core.cells.pytrees import Histograms
from sda_jax.core.numerics import divide, gather, inverse_order, sum_over_ranges


def sum_cdfs(
    bins: Bins,
    weights: Float[Array, " n"],
    groups: Int[Array, " n"] | None = None,
    order: Int[Array, " edges"] | None = None,
) -> tuple[Histograms, Int[Array, " edges"]]:
    """The weighted sum of the CDFs of each group, or of all cells.

    Parameters
    ----------
    bins
        The bins of `n` cells.
    weights, groups
        Each cell's factor, and its group if there are several.
    order
        The stable sort of all lower and then all upper bounds, by group and then by value, if it is
        known.

    Returns
    -------
    sums : Histograms
        One flat list of twice as many bins, group after group.
    group : Array
        The group of each of those bins.
    """
    at = jnp.concatenate([bins.lower, bins.upper])
    group = jnp.zeros(len(at), jnp.int32) if groups is None else jnp.tile(groups[bins.unit], 2)
    if order is None:
        order = jnp.argsort(at) if groups is None else jnp.lexsort((at, group))
    group = gather(group, order)
    mass, width = weights[bins.unit] * (bins.end - bins.start), bins.upper - bins.lower
    # The pieces of a narrower bin than this could underflow, so it counts as a point mass.
    narrowest = float(jnp.finfo(at.dtype).tiny / jnp.finfo(at.dtype).eps)
    atoms = jnp.concatenate([jnp.where(width <= narrowest, mass, 0), jnp.zeros_like(mass)])
    first, stop = jnp.split(inverse_order(order), 2)
    bin_density = divide(mass, width, narrowest)
    density = sum_over_ranges(first, stop, jnp.zeros_like(atoms), lambda _: bin_density)

    lower = gather(at, order)
    upper = jnp.where(closes_run(group), lower, jnp.roll(lower, -1))
    atoms = gather(atoms, order)
    weight = atoms + density * (upper - lower)
    own_upper = gather(jnp.tile(bins.upper, 2), order)  # this gives a point mass its derivative
    upper = jnp.where((atoms > 0) & (own_upper == upper), own_upper, upper)
    return Histograms(lower, upper, weight), group
