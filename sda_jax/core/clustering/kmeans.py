"""The search for k-means and fuzzy c-means partitions in the Mallows distance."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from sda_jax.core.clustering.lloyd import Adaptive, Descent, Method, Sums, score_of
from sda_jax.core.geometry import Points
from sda_jax.core.numerics import even_sample, stack_of_one, tree_where, unit_weights
from sda_jax.core.solvers import Runs, race

SAMPLED_UNITS = 8192
FINALISTS = LANES = 5
# Up to this many units, the starts are followed by rounds that vary the best result.
FEW_UNITS, ROUNDS = 2048, 7
LEAN = 0.15
# A move to strays must lower the criterion by this share.
LEAST_GAIN = 1e-6


class KMeansFit(NamedTuple):
    """The best start. `memberships` are 0 or 1 unless they are fuzzy, and add up to 1 for a unit.

    `relevance` holds any adaptive weights.
    """

    memberships: Float[Array, "n k"]
    relevance: Float[Array, "k parts"] | None
    criterion: Float[Array, ""]
    converged: Bool[Array, ""]
    n_iter: Int[Array, ""]


def sample_size(n_clusters: int) -> int:
    """The units on which the starts run, if there are over four times as many."""
    return max(SAMPLED_UNITS, 256 * n_clusters)


def is_smooth(method: Method, n: int) -> bool:
    """Whether the criterion of `n` units is smooth enough for a `Descent` with momentum."""
    return n >= SAMPLED_UNITS or method.fuzziness is not None


def coreset_chances(weights: Any, norms: Any, total: Any, inertia: Any) -> Any:
    """Chances that keep small, far clusters in a sample (Bachem, Lucic and Krause, 2018)."""
    return weights / total + weights * norms / (inertia + (inertia == 0))


def _run(
    method: Method, points: Points, weights: Array, limits: Any, starts: Sums, *plan: Any
) -> Runs:
    """`race` of Lloyd's steps, within the `limits` (max_iter, tol)."""
    norms, smooth = (points.vectors**2).sum(1), is_smooth(method, len(weights))

    def step(state: Any, _: Array) -> tuple[Any, Array]:
        tally = method.tally(points, norms, weights, state.ahead if smooth else state)
        sums = method.refilled(tally)
        return state.after(sums, tally.criterion) if smooth else sums, score_of(tally.criterion)

    zero = jnp.zeros_like(starts.sizes[:, 0])
    states = Descent(starts, zero, starts, zero) if smooth else starts
    runs = race(jax.vmap(step), states, limits[0], jnp.asarray(limits[1], weights.dtype), *plan)
    return runs._replace(state=runs.state.sums) if smooth else runs


def _run_each(method: Method, points: Points, weights: Array, limits: Any, starts: Sums) -> Runs:
    stages = ((len(starts.sizes), 2**30),)
    return _run(method, points, weights, limits, starts, stages, 1 if points.n_shapes else LANES)


def from_seeds(
    method: Method, points: Points, weights: Array, limits: Any, key: Array, n_init: int
) -> Runs:
    """Finish each of `n_init` k-means++ starts."""
    return _run_each(method, points, weights, limits, method.starts(points, weights, key, n_init))


def _unscored(starts: Sums) -> Runs:
    """The first start, as a result that any other beats."""
    zero = jnp.zeros_like(starts.sizes[:, 0])
    return Runs(starts, zero - jnp.inf, zero > 0, zero.astype(int)).take(0)


def _with_variations(
    method: Method, points: Points, weights: Array, limits: Any, key: Array, n_init: int
) -> Runs:
    """As `from_seeds`, and then rounds that vary the best result."""
    starts, k = method.starts(points, weights, key, n_init), method.real.sum()

    def vary(i: Array, best: Runs) -> Runs:
        """One cluster of the best result moves to a seed of each start, or all lean to one."""
        moved = jnp.arange(len(method.real)) == (jnp.arange(n_init)[:, None] + i) % k
        seeds = jax.tree.map(lambda leaf: leaf[:, i % k, None], starts)
        varied = jax.vmap(tree_where, (0, 0, None))(moved, seeds, best.state)
        lean = LEAN * best.state.sizes
        nudged = jax.tree.map(
            lambda a, b: a + (b.swapaxes(1, -1) * lean).swapaxes(1, -1), best.state, seeds
        )
        varied = tree_where(i == 0, starts, tree_where(i <= ROUNDS // 2, varied, nudged))
        found = _run_each(method, points, weights, limits, varied).best(1).take(0)
        return tree_where(found.score > best.score, found, best)

    return stack_of_one(lax.fori_loop(0, ROUNDS, vary, _unscored(starts)))


def _finalists_of_a_sample(
    method: Method, points: Points, weights: Array, limits: Any, key: Array, n_init: int
) -> Sums:
    """The best few results of `from_seeds` on a weighted sample."""
    norms = (points.vectors**2).sum(1)
    chances = coreset_chances(weights, norms, weights.sum(), (weights * norms).sum())
    rows = even_sample(chances, sample_size(len(method.real)))
    few = Points(points.vectors[rows]), weights[rows] / chances[rows]
    return from_seeds(method, *few, limits, key, n_init).best(FINALISTS).state


def _with_moves(
    method: Method, points: Points, weights: Array, limits: Any, key: Array, n_init: int
) -> Runs:
    """Finish the starts, and move a cluster to any clump of strays for as long as that gains.

    Seeds and samples can both miss a few units among many.
    """
    if len(weights) > 4 * sample_size(len(method.real)):
        starts = _finalists_of_a_sample(method, points, weights, limits, key, n_init)
    else:
        starts = method.starts(points, weights, key, n_init)

    def attempt(state: tuple[Runs, Sums, Array]) -> tuple[Runs, Sums, Array]:
        best, starts, _ = state
        found = _run_each(method, points, weights, limits, starts).best(1).take(0)
        better = found.score > best.score + LEAST_GAIN
        best = tree_where(better, found, best)
        strays = method.strays(points.vectors, weights, best.state)
        moved, promising = method.toward_strays(best.state, strays)
        # A move is rare. As a whole stack of starts it needs no compiled code of its own.
        copies = jax.tree.map(lambda one, stack: jnp.broadcast_to(one, stack.shape), moved, starts)
        return best, copies, better & best.converged & promising

    state = _unscored(starts), starts, jnp.array(True)
    return stack_of_one(lax.while_loop(lambda state: state[-1], attempt, state)[0])


@partial(jax.jit, static_argnames="n_init")
def search_partition(
    method: Method, points: Points, weights: Array, limits: Any, key: Any, start: Any, n_init: int
) -> KMeansFit:
    """`fit_kmeans` of a `Method`, within the `limits` (max_iter, tol)."""
    n, plain = len(weights), not points.n_shapes
    if start is not None:
        masses = start.T ** (1 if method.fuzziness is None else method.fuzziness) * weights
        sums = stack_of_one(method.sums(points, masses))
        runs = _run(method, points, weights, limits, sums)
    else:
        search = from_seeds
        if plain and n <= FEW_UNITS and method.fuzziness is None:
            search = _with_variations
        elif plain and n > FEW_UNITS:
            search = _with_moves
        runs = search(method, points, weights, limits, key, n_init)
    sums, score, *status = runs.best(1).take(0)
    relevance = method.prototypes(points, sums)[1]
    return KMeansFit(method.assigned(points, sums), relevance, jnp.exp(-score), *status)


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
    method = Method(
        jnp.arange(max_clusters or n_clusters) < n_clusters, fuzziness, adaptive, direct
    )
    return search_partition(method, points, weights, (max_iter, tol), key, start, n_init)
