"""Dynamic clustering: k-means and fuzzy c-means in the Mallows distance, optionally adaptive.

See Irpino and Verde (2008), and Irpino, Verde and De Carvalho (2014).
"""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from sda_jax.core.blocks import over_blocks
from sda_jax.core.numerics import Leaf, divide, einsum, unit_weights
from sda_jax.core.points import Points
from sda_jax.core.racing import Runs, either, race
from sda_jax.core.sampling import even_sample, spread_seeds

BLOCK_UNITS = 1024
SAMPLED_UNITS = 8192
FINALISTS = 5
# Up to this many units, the starts are followed by rounds that vary the best result.
FEW_UNITS, ROUNDS = 2048, 7
LEAN = 0.15
# A part's spread within clusters counts as at least this share of its total, so that its adaptive
# weight stays finite.
LEAST_SPREAD = 1e-8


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


class KMeansFit(NamedTuple):
    """The best start. `memberships` are 0 or 1 unless they are fuzzy, and add up to 1 for a unit.

    `relevance` holds any adaptive weights.
    """

    memberships: Float[Array, "n k"]
    relevance: Float[Array, "k parts"] | None
    criterion: Float[Array, ""]
    converged: Bool[Array, ""]
    n_iter: Int[Array, ""]


class _Sums(NamedTuple):
    """Each cluster's weighted sums. Only shapes need the `masses` of all units."""

    sizes: Array
    vectors: Array
    squares: Any
    masses: Any


class _Method(NamedTuple):
    real: Array
    fuzziness: Array | None
    adaptive: Adaptive | None
    direct: bool

    def sums(self, points: Points, masses: Array) -> _Sums:
        vectors = points.vectors
        squares = None if self.adaptive is None else einsum("kn,nd->kd", masses, vectors**2)
        found = masses.sum(1), einsum("kn,nd->kd", masses, vectors), squares
        return _Sums(*found, masses if points.n_shapes else None)

    def prototypes(self, points: Points, sums: _Sums) -> tuple[Any, Array | None]:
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

    def step(
        self, points: Points, norms: Array, weights: Array, sums: _Sums
    ) -> tuple[_Sums, Array]:
        """The next sums, and the criterion under the prototypes of the given ones."""
        distances = self.prototypes(points, sums)[0]

        def block(data: tuple[Array, Array, Array], weights: Array) -> tuple:
            squares = distances(*data[:2])
            masses = weights * memberships(squares, self.fuzziness, raised=True)
            costs = jnp.where(masses > 0, masses * squares, 0).sum(0)
            worst = costs.max(), data[2][costs.argmax()]
            return self.sums(points._replace(vectors=data[0]), masses), costs.sum(), worst

        def merge(a: tuple, b: tuple) -> tuple:
            return *jax.tree.map(jnp.add, a[:2], b[:2]), either(a[2][0] > b[2][0], a[2], b[2])

        n = len(weights)
        data, size = (points.vectors, norms, jnp.arange(n)), n if points.n_shapes else BLOCK_UNITS
        found, criterion, (cost, worst) = over_blocks(block, data, weights, size, merge)
        empty = self.real & (found.sizes == 0) & (cost > 0)
        reseeded = self.seeded(points, worst[None])
        return either(empty & (jnp.cumsum(empty) == 1), reseeded, found), criterion

    def seeded(self, points: Points, seeds: Array) -> _Sums:
        """Clusters of one unit each."""
        vectors, ones = points.vectors[seeds], jnp.ones(len(seeds), points.vectors.dtype)
        masses = (
            jax.nn.one_hot(seeds, len(points.vectors), dtype=ones.dtype)
            if points.n_shapes
            else None
        )
        return _Sums(ones, vectors, None if self.adaptive is None else vectors**2, masses)

    def starts(self, points: Points, weights: Array, key: Array, count: int) -> _Sums:
        """Greedy k-means++. Adaptive distances start with every part equally spread."""
        k, norms = len(self.real), (points.vectors**2).sum(1)

        def distances(trials: Array) -> Array:
            method = self._replace(real=jnp.ones(len(trials), bool))
            return method.prototypes(points, self.seeded(points, trials))[0](points.vectors, norms)

        def start(places: Array) -> _Sums:
            sums = self.seeded(points, spread_seeds(places, weights, distances))
            return either(self.real, sums, jax.tree.map(jnp.zeros_like, sums))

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


def _coreset(vectors: Array, weights: Array, size: int) -> tuple[Points, Array]:
    """A weighted sample that keeps small, far clusters (Bachem, Lucic and Krause, 2018)."""
    far = weights * (vectors**2).sum(1)
    chances = weights / weights.sum() + divide(far, far.sum())
    rows = even_sample(chances, size)
    return Points(vectors[rows]), weights[rows] / chances[rows]


class _Descent(NamedTuple):
    """The best `sums` and `criterion`, the sums to try next, and the steps since a restart."""

    sums: _Sums
    criterion: Array
    ahead: _Sums
    streak: Array

    def after(self, sums: _Sums, criterion: Array) -> "_Descent":
        """Nesterov's momentum. A trial that raises the criterion is dropped, with the momentum.

        With many units or fuzzy ones the criterion is smooth, and plain steps only creep on.
        """
        push = self.streak / (self.streak + 2)
        ahead = jax.tree.map(lambda new, old: new + push * (new - old), sums, self.sums)
        restart = self._replace(ahead=self.sums, streak=0 * self.streak)
        good = (criterion <= self.criterion) | (self.streak == 0)
        return either(good, _Descent(sums, criterion, ahead, self.streak + 1), restart)


@partial(jax.jit, static_argnames=("size", "n_init", "direct"))
def _fit(
    points: Points,
    weights: Array,
    options: tuple[Any, ...],
    key: Any,
    start: Array | None,
    size: int,
    n_init: int,
    direct: bool,
) -> KMeansFit:
    n_clusters, fuzziness, adaptive, max_iter, tol = options
    method = _Method(jnp.arange(size) < n_clusters, fuzziness, adaptive, direct)

    def run(points: Points, weights: Array, starts: _Sums, *plan: Any) -> Runs:
        norms, smooth = (
            (points.vectors**2).sum(1),
            len(weights) >= SAMPLED_UNITS or fuzziness is not None,
        )

        def step(state: Any, _: Array) -> tuple[Any, Array]:
            sums, criterion = method.step(points, norms, weights, state.ahead if smooth else state)
            score = -jnp.log(jnp.maximum(criterion, jnp.finfo(criterion.dtype).tiny))
            return state.after(sums, criterion) if smooth else sums, score

        zero = jnp.zeros_like(starts.sizes[:, 0])
        states = _Descent(starts, zero, starts, zero) if smooth else starts
        runs = race(jax.vmap(step), states, max_iter, jnp.asarray(tol, weights.dtype), *plan)
        return runs._replace(state=runs.state.sums) if smooth else runs

    sampled, every = max(SAMPLED_UNITS, 256 * size), ((n_init, 2**30),)
    if start is not None:
        sums = method.sums(points, start.T ** (1 if fuzziness is None else fuzziness) * weights)
        runs = run(points, weights, jax.tree.map(lambda leaf: leaf[None], sums))
    elif len(weights) <= FEW_UNITS and not points.n_shapes and fuzziness is None:
        starts = method.starts(points, weights, key, n_init)

        def vary(i: Array, best: Runs) -> Runs:
            """One cluster of the best result moves to a seed of each start, or all lean to one."""
            moved = jnp.arange(size) == (jnp.arange(n_init)[:, None] + i) % n_clusters
            seeds = jax.tree.map(lambda leaf: leaf[:, i % n_clusters, None], starts)
            varied = jax.vmap(either, (0, 0, None))(moved, seeds, best.state)
            lean = LEAN * best.state.sizes
            nudged = jax.tree.map(
                lambda a, b: a + (b.swapaxes(1, -1) * lean).swapaxes(1, -1), best.state, seeds
            )
            varied = either(i <= ROUNDS // 2, varied, nudged)
            found = run(points, weights, either(i == 0, starts, varied), every, 5).best(1).take(0)
            return either(found.score > best.score, found, best)

        none = Runs(
            starts,
            jnp.full(n_init, -jnp.inf, weights.dtype),
            *[jnp.zeros(n_init, x) for x in (bool, int)],
        )
        runs = jax.tree.map(lambda leaf: leaf[None], lax.fori_loop(0, ROUNDS, vary, none.take(0)))
    elif points.n_shapes or len(weights) <= 4 * sampled:
        starts = method.starts(points, weights, key, n_init)
        runs = run(points, weights, starts, every, 1 if points.n_shapes else 5)
    else:
        few = _coreset(points.vectors, weights, sampled)
        runs = run(*few, method.starts(*few, key, n_init), every, 5).best(FINALISTS)
        runs = run(points, weights, runs.state, every, 5)
    sums, score, *status = runs.best(1).take(0)
    distances, relevance = method.prototypes(points, sums)
    shares = memberships(distances(points.vectors, (points.vectors**2).sum(1)), fuzziness)
    return KMeansFit(shares.T, relevance, jnp.exp(-score), *status)


def fit_kmeans(
    points: Points,
    weights: Float[Array, " n"] | None = None,
    *,
    n_clusters: Any,
    key: Array | None = None,
    max_clusters: int | None = None,
    n_init: int = 10,
    start: Float[Array, "n k"] | None = None,
    fuzziness: Array | float | None = None,
    adaptive: Adaptive | None = None,
    max_iter: Array | int = 1000,
    tol: Array | float = 1e-8,
    direct: bool = False,
) -> KMeansFit:
    """Minimise Σ weight · membership^fuzziness · squared distance to the cluster's barycenter.

    An empty cluster starts again at the unit that costs most. The search has no derivatives.

    Parameters
    ----------
    points
        From `as_points`.
    n_clusters, max_clusters
        The result is padded to `max_clusters`. If that is given, `n_clusters` may be traced.
    key, n_init, start
        The seed and the number of k-means++ starts, or else the memberships to start from.
    fuzziness
        The exponent of fuzzy c-means, above 1. Without it, each unit is in one cluster.
    max_iter, tol
        A start stops after this many steps, or when one lowers the criterion by a smaller share.
    direct
        Whether to subtract before squaring. It is slower than the matrix product, whose distances
        are only accurate to ε times the vectors' squared lengths.
    """
    if (key is None) == (start is None):
        raise TypeError("Pass either key= or start=.")
    weights = unit_weights(weights, len(points.vectors), points.vectors.dtype)
    options = n_clusters, fuzziness, adaptive, max_iter, tol
    return _fit(points, weights, options, key, start, max_clusters or n_clusters, n_init, direct)
