"""Units chosen by their weights, as samples and as the seeds of a search."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from sda_jax.core.numerics.arithmetic import divide

# Steps of this size around a circle are evenly spread, and follow no period of the rows.
GOLDEN = 0.6180339887498949


def units_at(places: Float[Array, "..."], weights: Float[Array, " n"]) -> Int[Array, "..."]:
    """The units at `places`, from 0 to below 1, along the running total of the weights."""
    totals = jnp.cumsum(weights)
    # The total is rounded, so a place near its end could fall on the padding.
    last = len(weights) - 1 - jnp.argmax(weights[::-1] > 0)
    method = "compare_all" if places.size <= 8 else "scan"
    found = jnp.searchsorted(totals, places * totals[-1], side="right", method=method)
    return jnp.minimum(found, last)


def part_of_even_sample(
    weights: Float[Array, " n"], start: Array | float, stop: Array | float, size: int
) -> tuple[Int[Array, " size"], Bool[Array, " size"]]:
    """An `even_sample` of a table, whose share of the weight from `start` to `stop` is here.

    It gives a row for each place in the sample, and whether that place falls among these units.
    """
    places = (jnp.arange(size, dtype=weights.dtype) * GOLDEN + 0.5) % 1
    rows = units_at(divide(places - start, jnp.asarray(stop - start)), weights)
    return rows, (start <= places) & (places < stop)


def even_sample(weights: Float[Array, " n"], size: int) -> Int[Array, " size"]:
    """The rows of `size` units, which are spread in proportion to their weights."""
    return part_of_even_sample(weights, 0.0, 1.0, size)[0]


def screened(data: Any, weights: Float[Array, " n"], size: int) -> tuple[Any, Array]:
    """The units and weights on which to try starts: above twice `size`, an `even_sample`."""
    if len(weights) <= 2 * size:
        return data, weights
    rows = even_sample(weights, size)
    return jax.tree.map(lambda leaf: leaf[rows], data), jnp.ones(size, weights.dtype)


def spread_seeds(
    places: Float[Array, "k trials"],
    weights: Float[Array, " n"],
    squared_distances: Callable[[Int[Array, " trials"]], Float[Array, "trials n"]],
) -> Int[Array, " k"]:
    """Greedy k-means++ (Arthur and Vassilvitskii, 2007), at uniform random `places`.

    Each seed is the best of some trials, drawn by their squared distance to the seeds before it.
    """

    def add(nearest: Array, places: Array) -> tuple[Array, Array]:
        first = jnp.isinf(nearest[0])
        chances = weights * jnp.where(first | ((weights * nearest).max() <= 0), 1, nearest)
        trials = units_at(places, chances)
        options = jnp.minimum(nearest, squared_distances(trials))
        best = jnp.where(first, 0, jnp.argmin((options * weights).sum(-1)))
        return options[best], trials[best]

    return lax.scan(add, jnp.full_like(weights, jnp.inf), places)[1]
