"""Units chosen by their weights, as samples and as the seeds of a search."""

from collections.abc import Callable

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from sda_jax.core.numerics.arithmetic import Leaf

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


def shifted_places(places: Float[Array, "..."], turn: Int[Array, ""]) -> Float[Array, "..."]:
    """Give other uniform numbers for each turn, from one draw, which compiles faster than many."""
    steps = (jnp.arange(1, places.size + 1, dtype=places.dtype) * GOLDEN % 1).reshape(places.shape)
    return (places + turn.astype(places.dtype) * steps) % 1


def part_of_systematic_sample(
    weights: Float[Leaf, " n"], start: Array | float, stop: Array | float, size: int
) -> tuple[Int[Leaf, " size"], Bool[Leaf, " size"]]:
    """Find the part of a table's `systematic_sample` that falls in one batch of its units.

    The batch has these `weights`, and covers the table's total weight from the fraction `start` to
    the fraction `stop`. The result is a row of the batch for each of the `size` places in the
    sample, and whether that place falls in the batch at all. It also takes NumPy arrays.
    """
    xp = weights.__array_namespace__()
    places = (xp.arange(size, dtype=weights.dtype) * GOLDEN + 0.5) % 1
    totals, share = xp.cumsum(weights), xp.where(stop > start, stop - start, 1)
    rows = xp.searchsorted(totals, (places - start) / share * totals[-1], side="right")
    # Rounding must not carry a place beyond the last unit that has a weight.
    rows = xp.minimum(rows, xp.searchsorted(totals, totals[-1]))
    return rows, (start <= places) & (places < stop)


def systematic_sample(weights: Float[Array, " n"], size: int) -> Int[Array, " size"]:
    """The rows of `size` units, which are spread in proportion to their weights."""
    rows, _ = part_of_systematic_sample(weights, 0.0, 1.0, size)
    return rows


def kmeans_plus_plus(
    places: Float[Array, "k trials"],
    weights: Float[Array, " n"],
    squared_distances: Callable[[Int[Array, " trials"]], Float[Array, "trials n"]],
) -> Int[Array, " k"]:
    """Choose the rows of `k` seeds by greedy k-means++ (Arthur and Vassilvitskii, 2007).

    Each seed is the best of some trials, drawn by their squared distance to the seeds before it.
    `places` holds a uniform random number for each trial, and `squared_distances` gives the
    distances from some rows to all units.
    """

    def add_seed(nearest: Array, places: Array) -> tuple[Array, Array]:
        """`nearest` is each unit's squared distance to the seeds so far."""
        is_first = jnp.isinf(nearest[0])
        all_on_seeds = (weights * nearest).max() <= 0
        chances = weights * jnp.where(is_first | all_on_seeds, 1, nearest)
        trials = units_at(places, chances)
        nearest_after = jnp.minimum(nearest, squared_distances(trials))
        best = jnp.where(is_first, 0, jnp.argmin((nearest_after * weights).sum(-1)))
        return nearest_after[best], trials[best]

    _, seeds = lax.scan(add_seed, jnp.full_like(weights, jnp.inf), places)
    return seeds
