"""Which units a trimmed fit keeps: the nearest, and then the best choice among those at the edge.

A unit that is kept pulls the fit towards itself, so concentration steps stop at any of many sets
that differ in a few units near the limit. Annealing among those units finds the best such set.
"""

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from sda_jax.core.numerics import divide, einsum

# The units at the edge, the annealings that they get, and the steps of each.
EDGE, N_TRIALS, SOFT_STEPS, HARD_STEPS = 256, 32, 20, 8
COOLING = 0.8
# Up to this many units, a limit is found by comparing all pairs. Above, it is found bit by bit.
MOST_COMPARED = 64


def _keys(squares: Array) -> Int[Array, " n"]:
    """Give integers in the order of the squares: non-negative floats sort as their bits do."""
    return lax.bitcast_convert_type(jnp.abs(squares).astype(jnp.float32), jnp.int32)


def _limit(squares: Array, weights: Array, wanted: Array) -> Float[Array, ""]:
    """Find the square at which the weights reach the `wanted` total, without a sort."""
    keys, wanted = _keys(squares), wanted * (1 - jnp.finfo(weights.dtype).eps)
    if len(keys) <= MOST_COMPARED:
        nearer = jnp.where(keys[:, None] < keys, weights[:, None], 0).sum(0)
        return lax.bitcast_convert_type(jnp.where(nearer < wanted, keys, 0).max(), jnp.float32)

    def narrow(i: Array, limit: Array) -> Array:
        trial = limit | (jnp.int32(2**30) >> i.astype(jnp.int32))
        return jnp.where(jnp.where(keys < trial, weights, 0).sum() < wanted, trial, limit)

    return lax.bitcast_convert_type(lax.fori_loop(0, 31, narrow, jnp.int32(0)), jnp.float32)


def _up_to(limit: Array, squares: Array, weights: Array, wanted: Array) -> Float[Array, " n"]:
    keys, key = _keys(squares), _keys(limit)
    below, at = jnp.where(keys < key, weights, 0), jnp.where(keys == key, weights, 0)
    return below + at * jnp.minimum(divide(wanted - below.sum(), at.sum()), 1)


def nearest_share(squares: Array, weights: Array, share: Array | float) -> Float[Array, " n"]:
    """Keep the weights of the nearest units, up to a `share` of all. Ties share the rest."""
    wanted = share * weights.sum()
    return _up_to(_limit(squares, weights, wanted), squares, weights, wanted)


def _pulls(
    z: Float[Array, "edge d"], mask: Bool[Array, "d d"], same_mean: Array, total: Array
) -> Float[Array, "edge edge"]:
    """Give how far each unit's squared distance falls for each weight that another one gains."""
    pairs = (mask * z[:, :, None] * z[:, None, :]).reshape(len(z), -1)
    return einsum("ia,ja->ij", pairs, pairs) / total + 2 * same_mean * einsum("ia,ja->ij", z, z)


def _annealed(
    key: Array, squares: Array, weights: Array, kept: Array, pulls: Array
) -> Float[Array, " edge"]:
    """Choose again among the units at the edge, on the likelihood's expansion to second order.

    Units near the limit are kept in part, over a range that narrows, and in which each trial
    shuffles them in a way of its own. Until the end, a unit's pull on itself is left out.
    """
    wanted, present = kept.sum(), weights > 0
    width = jnp.ptp(jnp.where(present, squares, squares[0])) / 2
    twins = squares[:, None] == squares  # repeated units act as one
    own = jnp.where(twins, pulls, 0)

    def trial(shuffle: Array) -> Array:
        def step(now: Array, number: Array) -> tuple[Array, None]:
            softness = jnp.where(number < SOFT_STEPS, width * COOLING**number, 0).astype(now.dtype)
            moved = squares - einsum("ij,j->i", pulls, now - kept) + softness * shuffle
            own_pull = einsum("ij,j->i", own, now - weights / 2)
            moved += jnp.where(number < SOFT_STEPS + HARD_STEPS // 2, own_pull, 0)
            limit = _limit(moved, weights, wanted)
            soft = weights * jnp.clip(0.5 + divide(limit - moved, softness), 0, 1)
            return jnp.where(softness > 0, soft, _up_to(limit, moved, weights, wanted)), None

        return lax.scan(step, kept, jnp.arange(SOFT_STEPS + HARD_STEPS))[0]

    noise = jax.random.uniform(key, (N_TRIALS, len(kept)), kept.dtype)[:, twins.argmax(1)] - 0.5
    found = jax.vmap(trial)(noise * jnp.linspace(0, 1, N_TRIALS, dtype=kept.dtype)[:, None])
    change = found - kept
    gains = (change * (einsum("ti,ij->tj", change, pulls) / 2 - squares)).sum(1)
    return found[gains.argmax()]


def exchanged(
    key: Array,
    z: Float[Array, "n d"],
    weights: Float[Array, " n"],
    share: Array | float,
    mask: Bool[Array, "d d"],
    groups: Int[Array, " n"] | None,
) -> Float[Array, " n"]:
    """Give the `nearest_share` of a fit's white residuals `z`, after exchanges at its edge."""
    squares, wanted = (z**2).sum(1), share * weights.sum()
    limit = _limit(squares, weights, wanted)
    kept = _up_to(limit, squares, weights, wanted)
    nearness = jnp.where(weights > 0, -jnp.abs(squares - limit), -jnp.inf)
    edge = lax.top_k(nearness.astype(jnp.float32), min(EDGE, len(z)))[1]
    same_mean = 1 / wanted
    if groups is not None:
        together = groups[edge, None] == groups[edge]
        same_mean = divide(together, jnp.zeros_like(kept).at[groups].add(kept)[groups[edge]])
    pulls = _pulls(z[edge], mask, same_mean, wanted)
    return kept.at[edge].set(_annealed(key, squares[edge], weights[edge], kept[edge], pulls))
