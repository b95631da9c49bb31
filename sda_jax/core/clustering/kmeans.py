"""The search for k-means and fuzzy c-means partitions in the Mallows distance."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Bool, Float, Int

from sda_jax.core.clustering.lloyd import Lloyd
from sda_jax.core.clustering.prototypes import Adaptive, ClusterModel, ClusterSums
from sda_jax.core.clustering.starts import (
    pulled_towards,
    seeded_starts,
    toward_strays,
    with_one_reseeded,
)
from sda_jax.core.geometry import Points
from sda_jax.core.numerics import stack_of_one, tree_where, unit_weights
from sda_jax.core.solvers import (
    CompiledLoop,
    Limits,
    Move,
    MovingStrategy,
    Remoteness,
    Rounds,
    Runs,
    Schedule,
    Seed,
    Sizes,
    Strays,
    best_of_rounds,
    finish,
    new_runs,
    race,
    search,
    worst_fitted,
)

SAMPLE_SIZE = 8192
# The finalists are compared on this many times the units on which they began.
CONTEST_SAMPLES = 16
FINALISTS = AT_ONCE = 5
# On samples, the tolerance is larger by this.
ROUGH_TOLERANCE = 2e-6
# Up to this many units, the starts are followed by rounds that vary the best result.
FEW_UNITS, ROUNDS = 2048, 7
# A move to strays must lower the criterion by this share.
LEAST_GAIN = 1e-6


class KMeansFit(NamedTuple):
    """The best start's result.

    Attributes
    ----------
    memberships
        They are 0 or 1 unless they are fuzzy, and add up to 1 for each unit.
    relevance
        Any adaptive weights.
    criterion
        The weighted sum of squared distances.
    converged, n_iter
        The start's status.
    """

    memberships: Float[Array, "n k"]
    relevance: Float[Array, "k parts"] | None
    criterion: Float[Array, ""]
    converged: Bool[Array, ""]
    n_iter: Int[Array, ""]


def kmeans_sizes(n_clusters: int) -> Sizes:
    """Give the numbers of units in the stages of a search for this many clusters."""
    sample = max(SAMPLE_SIZE, 256 * n_clusters)
    return Sizes(most_unsampled=4 * sample, sample=sample, contest=CONTEST_SAMPLES * sample)


def _squared_norms(points: Points) -> Float[Array, " n"]:
    return (points.vectors**2).sum(1)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class KMeansStrategy(MovingStrategy[Points, ClusterSums]):
    """`n_init` k-means++ starts, followed by variations on few units and by moves on many."""

    algorithm: Lloyd
    max_iter: ArrayLike
    n_init: int = field(metadata={"static": True})

    @property
    def remoteness(self) -> Remoteness:
        return _squared_norms

    @property
    def sizes(self) -> Sizes:
        return kmeans_sizes(len(self.algorithm.model.real))

    @property
    def rough(self) -> Lloyd:
        return replace(self.algorithm, tol=self.algorithm.tol + ROUGH_TOLERANCE)

    @property
    def finishing(self) -> Schedule:
        return Schedule(AT_ONCE)

    @property
    def least_gain(self) -> float:
        return LEAST_GAIN

    def explore(
        self, units: Points, weights: Float[Array, " n"], key: Array, sampled: bool
    ) -> Runs[ClusterSums]:
        model, limits = self.algorithm.model, Limits(self.max_iter)
        starts = new_runs(seeded_starts(model, units, weights, key, self.n_init), weights.dtype)
        if sampled:
            return race(self.rough, starts, units, weights, limits, self.finishing).best(FINALISTS)
        if units.n_shapes:  # a step holds all units' distances, so starts run one at a time
            return race(self.algorithm, starts, units, weights, limits, Schedule(1))
        if len(weights) > FEW_UNITS:  # seeds, too, can miss a few units among many
            return finish(self, CompiledLoop(units, weights), starts)
        if model.fuzziness is not None:
            return race(self.algorithm, starts, units, weights, limits, self.finishing)
        return self._with_variations(starts, units, weights)

    def _with_variations(
        self, starts: Runs[ClusterSums], points: Points, weights: Float[Array, " n"]
    ) -> Runs[ClusterSums]:
        """Race the starts, and then variations of the best result towards their seeds."""
        k, limits = self.algorithm.model.real.sum(), Limits(self.max_iter)

        def play(rounds: Rounds[ClusterSums]) -> Runs[ClusterSums]:
            number, best = rounds.n_played, rounds.best
            seeds = jax.tree.map(lambda leaf: leaf[:, number % k, None], starts.parameters)
            reseeded = with_one_reseeded(best.parameters, seeds, number, k)
            varied = tree_where(
                number <= ROUNDS // 2, reseeded, pulled_towards(best.parameters, seeds)
            )
            runs = starts._replace(parameters=tree_where(number == 0, starts.parameters, varied))
            return race(self.algorithm, runs, points, weights, limits, self.finishing)

        return best_of_rounds(play, lambda rounds: rounds.n_played < ROUNDS, starts.take(0))

    def strays(self, parameters: ClusterSums, units: Points, weights: Float[Array, " n"]) -> Strays:
        prototypes = self.algorithm.model.prototypes(units, parameters)
        return worst_fitted(
            lambda x: prototypes.squared_distances(x).min(0), units.vectors, weights
        )

    def moved(self, parameters: ClusterSums, strays: Strays) -> Move[ClusterSums]:
        return toward_strays(self.algorithm.model, parameters, strays)


@jax.jit
def fit_partition(
    strategy: KMeansStrategy,
    points: Points,
    weights: Float[Array, " n"],
    seed: Seed | None,
    start: Float[Array, "n k"] | None = None,
) -> KMeansFit:
    """Search from a `seed`, or go on from the memberships `start`, on units that are at hand."""
    model, loop = strategy.algorithm.model, CompiledLoop(points, weights)
    if start is not None:
        masses = start.T ** (1 if model.fuzziness is None else model.fuzziness) * weights
        starts = new_runs(stack_of_one(model.sums(points, masses)), weights.dtype)
        runs = loop.run(strategy.algorithm, starts, Limits(strategy.max_iter), Schedule())
    elif seed is None:
        raise TypeError("Pass either key= or start=.")
    elif points.n_shapes:  # shapes cannot be sampled
        runs = loop.explore(strategy, seed, sampled=False)
    else:
        runs = search(strategy, loop, seed)
    best = runs.winner()
    return KMeansFit(
        memberships=model.assigned(points, best.parameters),
        relevance=model.prototypes(points, best.parameters).relevance,
        criterion=jnp.exp(-best.score),
        converged=best.converged,
        n_iter=best.n_iter,
    )


def fit_kmeans(
    points: Points,
    weights: Float[Array, " n"] | None = None,
    *,
    n_clusters: Array | int,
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
        The units, from `as_points`.
    weights
        The units' frequencies.
    n_clusters, max_clusters
        The result is padded to `max_clusters`. If that is given, `n_clusters` may be traced.
    key, n_init, start
        The seed and the number of k-means++ starts, or else the memberships to start from.
    fuzziness
        The exponent of fuzzy c-means, above 1. Without it, each unit is in one cluster.
    adaptive
        The parts of the distance whose weights adapt to the clusters.
    max_iter, tol
        A start stops after this many steps, or when one lowers the criterion by a smaller share.
    direct
        Whether to subtract before squaring. It is slower than the matrix product, whose distances
        are only accurate to ε times the vectors' squared lengths.

    Returns
    -------
    KMeansFit
        The memberships, the criterion and the status of the best start.
    """
    if key is not None and start is not None:
        raise TypeError("Pass either key= or start=.")
    n = len(points.vectors)
    real = jnp.arange(max_clusters or n_clusters) < n_clusters
    algorithm = Lloyd.for_units(ClusterModel(real, fuzziness, adaptive, direct), tol, n)
    weights = unit_weights(weights, n, points.vectors.dtype)
    return fit_partition(KMeansStrategy(algorithm, max_iter, n_init), points, weights, key, start)
