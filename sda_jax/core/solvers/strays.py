"""The units that a fit explains worst, among which lies any small cluster that a sample missed."""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from sda_jax.core.numerics import block_size, divide, einsum, over_blocks, tree_where

# Rows are dealt in turn to this many places. It is prime, so that it follows no period of theirs.
PLACES = 509


class Strays(NamedTuple):
    """The worst fitted unit in each place. A place without a unit has the weight 0."""

    misfit: Float[Array, " places"]
    weights: Float[Array, " places"]
    vectors: Float[Array, "places d"]


def merge_strays(a: Strays, b: Strays) -> Strays:
    """Give the strays of two sets of units together."""
    return tree_where((b.weights > 0) & ((a.weights == 0) | (b.misfit > a.misfit)), b, a)


def worst_fitted(
    misfit: Callable[[Float[Array, "some d"]], Float[Array, " some"]],
    vectors: Float[Array, "n d"],
    weights: Float[Array, " n"],
) -> Strays:
    """Find the units of highest `misfit`, in one pass and without a sort."""

    def block(data: tuple[Array, Array], weights: Array) -> Strays:
        (some, rows), padding = data, (0, -len(weights) % PLACES)
        values = jnp.where(weights > 0, misfit(some), -jnp.inf)
        values = jnp.pad(values, padding, constant_values=-jnp.inf)
        worst = values.reshape(-1, PLACES).argmax(0) * PLACES + jnp.arange(PLACES)
        return Strays(
            values[worst], jnp.pad(weights, padding)[worst], jnp.pad(rows, padding)[worst]
        )

    data = vectors, jnp.arange(len(weights))
    found = over_blocks(block, data, weights, block_size(2 * PLACES), merge_strays)
    return found._replace(vectors=vectors[found.vectors])  # the blocks only carry row numbers


class Clump(NamedTuple):
    """Some strays that lie together: what a cluster of their own would gain, and its units.

    A `crowded` clump fills over half of the places, and so may be a small part of its cluster.
    """

    gain: Float[Array, ""]
    weight: Float[Array, ""]
    mean: Float[Array, " d"]
    crowded: Bool[Array, ""]


def best_clump(strays: Strays, scaled: Float[Array, "places d"], fewest: Array | int = 1) -> Clump:
    """Find the clump of at least `fewest` strays that would lose most misfit as a cluster.

    There, a unit's misfit is its squared distance to the centre, in the `scaled` coordinates.
    """
    present = strays.weights > 0
    scaled = jnp.where(present[:, None], scaled - scaled[present.argmax()], 0)

    def saved(squares: Array) -> Array:
        return jnp.where(present, strays.weights * jnp.maximum(strays.misfit - squares, 0), 0)

    # Each stray is tried as a member, whose squared distances are about twice the centre's.
    norms = (scaled**2).sum(1)
    around = saved(
        jnp.maximum((norms[:, None] + norms) / 2 - einsum("sd,td->st", scaled, scaled), 0)
    )
    enough = present & ((around > 0).sum(1) >= fewest)
    members = around[jnp.where(enough, around.sum(1), 0).argmax()] > 0
    weights = jnp.where(members, strays.weights, 0)

    def mean(vectors: Array) -> Array:
        total = einsum("s,sd->d", weights, jnp.where(members[:, None], vectors, 0))
        return divide(total, weights.sum())

    gain = jnp.where(enough.any(), saved(((scaled - mean(scaled)) ** 2).sum(1)).sum(), 0)
    return Clump(gain, weights.sum(), mean(strays.vectors), members.sum() > PLACES // 2)
