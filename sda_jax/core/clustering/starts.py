"""Where k-means sets out from: seeds, variations of its best result, and moves to strays."""

from dataclasses import replace

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import DTypeLike
from jaxtyping import Float, Int

from sda_jax.core.clustering.prototypes import ClusterModel, ClusterSums
from sda_jax.core.geometry import Points
from sda_jax.core.numerics import divide, einsum, kmeans_plus_plus, tree_where, units_at
from sda_jax.core.solvers import Move, Strays, best_clump

# A move to strays can gain this many times its estimate, once the other clusters have adjusted.
HIDDEN_GAIN = 1.5
# The most of all weight that a cluster can have and still be missed by a sample.
MISSED_WEIGHT = 1 / 512


def random_places(
    model: ClusterModel, key: Array, count: int, dtype: DTypeLike
) -> Float[Array, "starts k trials"]:
    """Draw the uniform random numbers from which `count` starts are made."""
    k = len(model.real)
    return jax.random.uniform(key, (count, k, 1 + k.bit_length() * 3 // 4), dtype)


def seeded_start(
    model: ClusterModel,
    points: Points,
    weights: Float[Array, " n"],
    places: Float[Array, "k trials"],
) -> ClusterSums:
    """Give a greedy k-means++ start. Adaptive parts begin equally spread."""
    norms = (points.vectors**2).sum(1)

    def distances(trials: Int[Array, " trials"]) -> Float[Array, "trials n"]:
        all_real = replace(model, real=jnp.ones(len(trials), bool))
        prototypes = all_real.prototypes(points, model.singletons(points, trials))
        return prototypes.squared_distances(points.vectors, norms)

    sums = model.singletons(points, kmeans_plus_plus(places, weights, distances))
    return tree_where(model.real, sums, jax.tree.map(jnp.zeros_like, sums))


def _merging_costs(model: ClusterModel, sums: ClusterSums) -> Float[Array, "k k"]:
    """Give what merging each pair of clusters would add to the criterion."""
    sizes, centres = sums.sizes, sums.centres
    squares = model.prototypes(Points(centres), sums).squared_distances(centres)
    pairs = (sizes > 0) & (sizes[:, None] > 0) & ~jnp.eye(len(sizes), dtype=bool)
    costs = divide(squares * sizes * sizes[:, None], sizes + sizes[:, None])
    return jnp.where(pairs, costs, jnp.inf)


def variations(
    model: ClusterModel,
    points: Points,
    weights: Float[Array, " n"],
    best: ClusterSums,
    places: Float[Array, "starts k trials"],
) -> ClusterSums:
    """Give a stack of starts, each of which is `best` with one cluster moved.

    A cluster is more likely to move the cheaper it is to merge with another. It moves to a unit
    that is drawn by its squared distance, as in k-means++.
    """
    k = len(model.real)
    nearest = model.prototypes(points, best).squared_distances(points.vectors).min(0)
    costs = _merging_costs(model, best).min(1)
    chances = jnp.where(model.real, jnp.nan_to_num(costs.min() / costs, nan=1) ** 2, 0)
    gone = units_at(places[:, 0, 0], chances)
    rows = units_at(places[:, -1, -1], jnp.where(weights > 0, weights * nearest, 0))

    def variation(gone: Array, row: Array) -> ClusterSums:
        return tree_where(jnp.arange(k) == gone, model.singletons(points, row[None]), best)

    return jax.vmap(variation)(gone, rows)


def toward_strays(model: ClusterModel, sums: ClusterSums, strays: Strays) -> Move[ClusterSums]:
    """Merge the two clusters that cost least to merge, and make a clump of strays the other.

    The move is promising if the clump could gain more than the merger costs.
    """
    sizes, centres = sums.sizes, sums.centres
    prototypes, scaled = model.prototypes(Points(centres), sums), strays.vectors
    if model.adaptive is not None:
        shares, members = sizes / sizes.sum(), model.adaptive.members
        scaled = scaled * jnp.sqrt(einsum("k,kp,cp->c", shares, prototypes.relevance, members))
    clump = best_clump(strays, scaled)

    costs = _merging_costs(model, sums)
    host, gone = jnp.unravel_index(costs.argmin(), costs.shape)
    merged = jax.tree.map(lambda leaf: leaf.at[host].add(leaf[gone]), sums)

    squares = None
    if sums.squares is not None:  # the clump starts with the spread within the other clusters
        squares = clump.mean**2 + (sums.squares - sums.vectors * centres).sum(0) / sizes.sum()
    new = ClusterSums(jnp.ones_like(clump.weight), clump.mean, squares, None)
    moved = jax.tree.map(lambda leaf, own: leaf.at[gone].set(clump.weight * own), merged, new)
    unseen = jnp.where(clump.crowded, divide(MISSED_WEIGHT * sizes.sum(), clump.weight), 0)
    return Move(moved, HIDDEN_GAIN * jnp.maximum(unseen, 1) * clump.gain > costs.min())
