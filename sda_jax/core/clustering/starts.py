"""Where k-means sets out from: seeds, variations of its best result, and moves to strays."""

from dataclasses import replace

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float, Int

from sda_jax.core.clustering.prototypes import ClusterModel, ClusterSums
from sda_jax.core.geometry import Points
from sda_jax.core.numerics import divide, einsum, kmeans_plus_plus, tree_where
from sda_jax.core.solvers import Move, Strays, best_clump

# A variation pulls each cluster towards a seed that has this share of its weight.
PULL = 0.15
# A move to strays can gain this many times its estimate, once the other clusters have adjusted.
HIDDEN_GAIN = 1.5
# The most of all weight that a cluster can have and still be missed by a sample.
MISSED_WEIGHT = 1 / 512


def seeded_starts(
    model: ClusterModel, points: Points, weights: Float[Array, " n"], key: Array, count: int
) -> ClusterSums:
    """Draw a stack of greedy k-means++ starts. Adaptive parts begin equally spread."""
    k, norms = len(model.real), (points.vectors**2).sum(1)

    def distances(trials: Int[Array, " trials"]) -> Float[Array, "trials n"]:
        all_real = replace(model, real=jnp.ones(len(trials), bool))
        prototypes = all_real.prototypes(points, model.singletons(points, trials))
        return prototypes.squared_distances(points.vectors, norms)

    def start(places: Float[Array, "k trials"]) -> ClusterSums:
        sums = model.singletons(points, kmeans_plus_plus(places, weights, distances))
        return tree_where(model.real, sums, jax.tree.map(jnp.zeros_like, sums))

    n_trials = 1 + k.bit_length() * 3 // 4
    return lax.map(start, jax.random.uniform(key, (count, k, n_trials), weights.dtype))


def with_one_reseeded(best: ClusterSums, seeds: ClusterSums, turn: Array, k: Array) -> ClusterSums:
    """For each of a stack of `seeds`, give `best` with one of its `k` clusters moved there."""
    count, size = seeds.sizes.shape
    moved = jnp.arange(size) == (jnp.arange(count)[:, None] + turn) % k
    return jax.vmap(tree_where, (0, 0, None))(moved, seeds, best)


def pulled_towards(best: ClusterSums, seeds: ClusterSums) -> ClusterSums:
    """For each of a stack of `seeds`, give `best` with all its clusters pulled towards it."""
    pull = PULL * best.sizes
    return jax.tree.map(
        lambda own, seed: own + (seed.swapaxes(1, -1) * pull).swapaxes(1, -1), best, seeds
    )


def toward_strays(model: ClusterModel, sums: ClusterSums, strays: Strays) -> Move[ClusterSums]:
    """Merge the two clusters that cost least to merge, and make a clump of strays the other.

    The move is promising if the clump could gain more than the merger costs.
    """
    sizes, centres = sums.sizes, divide(sums.vectors, sums.sizes[:, None])
    prototypes, scaled = model.prototypes(Points(centres), sums), strays.vectors
    if model.adaptive is not None:
        shares, members = sizes / sizes.sum(), model.adaptive.members
        scaled = scaled * jnp.sqrt(einsum("k,kp,cp->c", shares, prototypes.relevance, members))
    clump = best_clump(strays, scaled)

    costs = prototypes.squared_distances(centres) * sizes * sizes[:, None]
    pairs = (sizes > 0) & (sizes[:, None] > 0) & ~jnp.eye(len(sizes), dtype=bool)
    costs = jnp.where(pairs, divide(costs, sizes + sizes[:, None]), jnp.inf)
    host, gone = jnp.unravel_index(costs.argmin(), costs.shape)
    merged = jax.tree.map(lambda leaf: leaf.at[host].add(leaf[gone]), sums)

    squares = None
    if sums.squares is not None:  # the clump starts with the spread within the other clusters
        squares = clump.mean**2 + (sums.squares - sums.vectors * centres).sum(0) / sizes.sum()
    new = ClusterSums(jnp.ones_like(clump.weight), clump.mean, squares, None)
    moved = jax.tree.map(lambda leaf, own: leaf.at[gone].set(clump.weight * own), merged, new)
    unseen = jnp.where(clump.crowded, divide(MISSED_WEIGHT * sizes.sum(), clump.weight), 0)
    return Move(moved, HIDDEN_GAIN * jnp.maximum(unseen, 1) * clump.gain > costs.min())
