"""One step of dynamic clustering: from the clusters' sums to prototypes, and to new sums.

See Irpino and Verde (2008), and Irpino, Verde and De Carvalho (2014).
"""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from sda_jax.core.geometry import Points
from sda_jax.core.numerics import (
    Leaf,
    add_up,
    block_size,
    divide,
    einsum,
    over_blocks,
    spread_seeds,
    tree_where,
)
from sda_jax.core.solvers import Strays, best_clump, worst_fitted

BLOCK_UNITS = 1024
# A part's spread within clusters counts as at least this share of its total, so that its adaptive
# weight stays finite.
LEAST_SPREAD = 1e-8
# A move to strays can gain this many times its estimate, once the other clusters have adjusted.
HIDDEN_GAIN = 1.5
# The most of all weight that a cluster can have and still be missed by a sample.
MISSED_WEIGHT = 1 / 512


class Adaptive(NamedTuple):
    """The parts of a distance whose weights adapt to the clusters.

    `members` has a row for each coordinate and then for each shape, with a 1 at its part. The
    weights of a `family` multiply to 1. A part whose `total` inertia is 0 keeps the weight 1.
    """

    members: Float[Leaf, "columns parts"]
    family: Int[Leaf, " parts"]
    total: Float[Leaf, " parts"]
    per_cluster: Bool[Leaf, ""]

    def weights(self, within: Float[Array, "k columns"]) -> Float[Array, "k parts"]:
        """The weights that minimise the criterion, given these sums of squares."""
        within = einsum("kc,cp->kp", within, self.members)
        within, used = jnp.where(self.per_cluster, within, within.sum(0)), self.total > 0
        logs = jnp.log(jnp.where(used, jnp.maximum(within, LEAST_SPREAD * self.total), 1))
        kin = (self.family[:, None] == self.family) & used[:, None] & used
        return jnp.exp(einsum("kp,pq->kq", logs, kin / jnp.maximum(kin.sum(0), 1)) - logs)


class Sums(NamedTuple):
    """Each cluster's weighted sums. Only shapes need the `masses` of all units."""

    sizes: Any
    vectors: Any
    squares: Any
    masses: Any


class Tally(NamedTuple):
    """What some units give under one set of prototypes, and the one among them that costs most."""

    sums: Sums
    criterion: Array
    cost: Array
    costliest: Sums


def merge_tallies(a: Tally, b: Tally) -> Tally:
    """The tally of two sets of units together."""
    return Tally(*add_up(a[:2], b[:2]), *tree_where(a.cost >= b.cost, a[2:], b[2:]))


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Method:
    """Which clusters are `real` and not padding, and the other options of `fit_kmeans`."""

    real: Any
    fuzziness: Any
    adaptive: Adaptive | None
    direct: bool = field(metadata={"static": True})

    def sums(self, points: Points, masses: Array) -> Sums:
        """Those of units that have these `(k, n)` masses."""
        vectors = points.vectors
        squares = None if self.adaptive is None else einsum("kn,nd->kd", masses, vectors**2)
        found = masses.sum(1), einsum("kn,nd->kd", masses, vectors), squares
        return Sums(*found, masses if points.n_shapes else None)

    def prototypes(self, points: Points, sums: Sums) -> tuple[Any, Array | None]:
        """A function from vectors to squared distances, and the adaptive weights behind it."""
        sizes, d = sums.sizes[:, None], points.vectors.shape[1]
        centres, relevance = divide(sums.vectors, sizes), None
        apart, scales = None, jnp.ones((1, d + points.n_shapes), centres.dtype)
        if sums.masses is not None:
            apart = points.shape_distances(divide(sums.masses, sizes), self.real.sum())
        if self.adaptive is not None:
            within = [sums.squares - sums.vectors * centres]
            within += [] if apart is None else [(apart * sums.masses).sum(-1).T]
            relevance = self.adaptive.weights(jnp.concatenate(within, axis=1))
            scales = einsum("kp,cp->kc", relevance, self.adaptive.members)
        pull = scales[:, :d] * centres
        constant = jnp.where(
            sizes > 0, 0 if self.direct else (pull * centres).sum(1)[:, None], jnp.inf
        )
        if apart is not None:
            constant += (scales[:, d:].T[..., None] * apart).sum(0)

        def distances(vectors: Array, norms: Array) -> Array:
            if self.direct:
                return (scales[:, None, :d] * (vectors - centres[:, None]) ** 2).sum(-1) + constant
            own = norms if relevance is None else einsum("kd,nd->kn", scales[:, :d], vectors**2)
            return jnp.maximum(own - 2 * einsum("kd,nd->kn", pull, vectors) + constant, 0)

        return distances, relevance

    def assigned(self, points: Points, sums: Sums) -> Float[Array, "n k"]:
        """Each unit's `memberships`, under the prototypes of `sums`."""
        squares = self.prototypes(points, sums)[0](points.vectors, (points.vectors**2).sum(1))
        return memberships(squares, self.fuzziness).T

    def tally(self, points: Points, norms: Array, weights: Array, sums: Sums) -> Tally:
        """Assign the units, whose vectors have the squared `norms`, to the prototypes of `sums`."""
        distances, n = self.prototypes(points, sums)[0], len(weights)

        def block(data: tuple[Array, Array, Array], weights: Array) -> Tally:
            squares = distances(*data[:2])
            masses = weights * memberships(squares, self.fuzziness, raised=True)
            costs = jnp.where(masses > 0, masses * squares, 0).sum(0)
            found = self.sums(points._replace(vectors=data[0]), masses)
            return Tally(found, costs.sum(), costs.max(), data[2][costs.argmax()])  # type: ignore[arg-type]

        size = n if points.n_shapes else block_size(BLOCK_UNITS)
        data = points.vectors, norms, jnp.arange(n)
        *found, row = over_blocks(block, data, weights, size, merge_tallies)
        return Tally(*found, self.seeded(points, row[None]))  # type: ignore[call-arg]

    def refilled(self, tally: Tally) -> Sums:
        """The next sums. The first empty cluster starts again at the unit that costs most."""
        empty = self.real & (tally.sums.sizes == 0) & (tally.cost > 0)
        return tree_where(empty & (jnp.cumsum(empty) == 1), tally.costliest, tally.sums)

    def strays(self, vectors: Array, weights: Array, sums: Sums) -> Strays:
        """The plain vectors that are furthest from their nearest prototypes."""
        distances = self.prototypes(Points(vectors), sums)[0]
        return worst_fitted(lambda x: distances(x, (x**2).sum(1)).min(0), vectors, weights)

    def toward_strays(self, sums: Sums, strays: Strays) -> tuple[Sums, Bool[Array, ""]]:
        """The two clusters that cost least to merge as one, and a clump of strays as the other.

        Also gives whether the clump could gain more than the merger costs.
        """
        sizes, centres = sums.sizes, divide(sums.vectors, sums.sizes[:, None])
        distances, relevance = self.prototypes(Points(centres), sums)
        scaled = strays.vectors
        if self.adaptive is not None:
            typical = einsum("k,kp,cp->c", sizes / sizes.sum(), relevance, self.adaptive.members)
            scaled = scaled * jnp.sqrt(typical)
        clump, clusters = best_clump(strays, scaled), jnp.arange(len(sizes))
        costs = distances(centres, (centres**2).sum(1)) * sizes * sizes[:, None]
        costs = divide(costs, sizes + sizes[:, None])
        pairs = (sizes > 0) & (sizes[:, None] > 0) & (clusters != clusters[:, None])
        costs = jnp.where(pairs, costs, jnp.inf)
        host, gone = jnp.unravel_index(costs.argmin(), costs.shape)
        merged = jax.tree.map(lambda leaf: leaf.at[host].add(leaf[gone]), sums)
        squares = None
        if sums.squares is not None:  # the clump starts with the spread within the other clusters
            squares = clump.mean**2 + (sums.squares - sums.vectors * centres).sum(0) / sizes.sum()
        new = Sums(jnp.ones_like(clump.weight), clump.mean, squares, None)
        moved = jax.tree.map(lambda leaf, x: leaf.at[gone].set(clump.weight * x), merged, new)
        unseen = jnp.where(clump.crowded, divide(MISSED_WEIGHT * sizes.sum(), clump.weight), 0)
        return moved, HIDDEN_GAIN * jnp.maximum(unseen, 1) * clump.gain > costs.min()

    def seeded(self, points: Points, seeds: Array) -> Sums:
        """Clusters of one unit each."""
        vectors, ones = points.vectors[seeds], jnp.ones(len(seeds), points.vectors.dtype)
        masses = (
            jax.nn.one_hot(seeds, len(points.vectors), dtype=ones.dtype)
            if points.n_shapes
            else None
        )
        return Sums(ones, vectors, None if self.adaptive is None else vectors**2, masses)

    def starts(self, points: Points, weights: Array, key: Array, count: int) -> Sums:
        """Greedy k-means++. Adaptive distances start with every part equally spread."""
        k, norms = len(self.real), (points.vectors**2).sum(1)

        def distances(trials: Array) -> Array:
            method = replace(self, real=jnp.ones(len(trials), bool))
            return method.prototypes(points, self.seeded(points, trials))[0](points.vectors, norms)

        def start(places: Array) -> Sums:
            sums = self.seeded(points, spread_seeds(places, weights, distances))
            return tree_where(self.real, sums, jax.tree.map(jnp.zeros_like, sums))

        places = jax.random.uniform(key, (count, k, 1 + k.bit_length() * 3 // 4), weights.dtype)
        return lax.map(start, places)


def memberships(
    squares: Float[Array, "k n"], fuzziness: Array | None = None, raised: bool = False
) -> Float[Array, "k n"]:
    """Those that minimise the criterion at these squared distances. The first wins a tie.

    `raised` gives their powers in the criterion, without the cost of a power for each.
    """
    if fuzziness is not None:
        squares = jnp.maximum(squares, jnp.finfo(squares.dtype).tiny)
        ratios = squares.min(0) / squares
        parts = jnp.exp(jnp.log(ratios) / (fuzziness - 1))
        return parts * ratios * parts.sum(0) ** -fuzziness if raised else parts / parts.sum(0)
    number = jnp.arange(len(squares), dtype=jnp.int32)[:, None]
    nearest = jnp.where(squares == squares.min(0), number, len(squares)).min(0)
    return (number == nearest).astype(squares.dtype)


def score_of(criterion: Array) -> Array:
    """A score to raise, whose gains are the criterion's relative falls."""
    return -jnp.log(jnp.maximum(criterion, jnp.finfo(criterion.dtype).tiny))


class Descent(NamedTuple):
    """The best `sums` and `criterion`, the sums to try next, and the steps since a restart."""

    sums: Sums
    criterion: Any
    ahead: Sums
    streak: Any

    def after(self, sums: Sums, criterion: Array) -> "Descent":
        """Nesterov's momentum. A trial that raises the criterion is dropped, with the momentum.

        With many units or fuzzy ones the criterion is smooth, and plain steps only creep on.
        """
        push = self.streak / (self.streak + 2)
        ahead = jax.tree.map(lambda new, old: new + push * (new - old), sums, self.sums)
        restart = self._replace(ahead=self.sums, streak=0 * self.streak)
        good = (criterion <= self.criterion) | (self.streak == 0)
        return tree_where(good, Descent(sums, criterion, ahead, self.streak + 1), restart)
