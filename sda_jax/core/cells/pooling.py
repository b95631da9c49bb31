"""Sums of the CDFs of cells that have their own bins.

A density is a step function. Once the edges of all cells are sorted, each piece between two of them
has the sum of the densities of the bins that cover it.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int

from sda_jax.core.numerics import (
    Leaf,
    coarse_and_fine,
    divide,
    gather,
    inverse_order,
    sum_over_ranges,
)


class Edges(NamedTuple):
    """The edges of one cell after another, each with the `mass` between it and the next.

    A gap has no mass, and nor has a cell's last edge.
    """

    at: Float[Leaf, " edges"]
    mass: Float[Leaf, " edges"]


def densities_by_ranges(density: Array, order: Array) -> Array:
    """The summed density after each sorted edge, in any precision and with true derivatives."""
    first = inverse_order(order)
    return sum_over_ranges(first, jnp.roll(first, -1), jnp.zeros_like(density), lambda _: density)


def densities_by_running_sums(density: Array, order: Array) -> Array:
    """The summed density after each sorted edge, in linear time. It needs float64, and no `grad`.

    Each round takes the leading digits that are left, whose running sums are exact. So a narrow
    bin leaves no rounding behind it, and a gap is exactly 0. Three rounds are usual.
    """

    def add_digits(state: tuple[Array, Array]) -> tuple[Array, Array]:
        total, left = state
        digits, left = coarse_and_fine(left)
        return total + jnp.cumsum(gather(digits - jnp.roll(digits, 1), order)), left

    def any_left(state: tuple[Array, Array]) -> Array:
        _, left = state
        return (jnp.abs(left) > jnp.finfo(left.dtype).tiny).any()

    total, _ = lax.while_loop(any_left, add_digits, (jnp.zeros_like(density), density))
    return total


def sum_cdfs(
    edges: Edges, order: Int[Array, " edges"], add_densities: Callable[[Array, Array], Array]
) -> Edges:
    """The sum of the CDFs of each group of cells.

    Parameters
    ----------
    edges
        The cells, whose masses hold their weights.
    order
        The stable sort of the edges, by group and then by value.
    add_densities
        `densities_by_ranges` or `densities_by_running_sums`.

    Returns
    -------
    Edges
        One cell for each group, which has all of that group's edges.
    """
    at, mass = edges
    # The pieces of a narrower bin than this could underflow, so it counts as a point mass.
    narrowest = float(jnp.finfo(at.dtype).tiny / jnp.finfo(at.dtype).eps)
    width = jnp.roll(at, -1) - at
    density = add_densities(divide(mass, width, narrowest), order)
    at, atoms = gather(at, order), gather(jnp.where(width <= narrowest, mass, 0), order)
    return Edges(at, atoms + density * (jnp.roll(at, -1) - at))
