"""The search for k-means and fuzzy c-means partitions in the Mallows distance."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike
from jaxtyping import Bool, Float, Int

from sda_jax.core.clustering.lloyd import Lloyd
from sda_jax.core.clustering.prototypes import Adaptive, ClusterModel, ClusterSums
from sda_jax.core.clustering.starts import (
    random_places,
    seeded_start,
    toward_strays,
    variations,
)
from sda_jax.core.geometry import Points
from sda_jax.core.numerics import checked, shifted_places, stack_of_one, tree_where, unit_weights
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
    Stage,
    Strays,
    at_fixed_point,
    best_of_rounds,
    new_runs,
    race,
    search,
    worst_fitted,
)

SAMPLE_SIZE = 8192
# The finalists are compared on this many times the units on which they began.
CONTEST_SAMPLES = 16
FINALISTS = AT_ONCE = 5
# While starts are compared, the tolerance is larger by this. A fuzzy criterion settles more evenly.
ROUGH_TOLERANCE, ROUGH_FUZZY_TOLERANCE = 2e-6, 2e-5
# The most k-means++ starts, unless the caller gives their number.
USUAL_STARTS = 16
# The starts in a round, and their race unless the caller gives the number of starts.
ROUND = 8
RACE = Schedule(at_once=2, stages=(Stage(ROUND, n_steps=6),))
# Criteria agree within this share, and this many starts that agree are enough.
TIE, ENOUGH = 1e-3, 4
# Once the starts are done, variations go on for at most this many rounds and one for each cluster.
MORE_ROUNDS = 2
# Among more units than this, random draws can miss a few that lie far away.
DRAWN_UNITS = 2048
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
    """`n_init` k-means++ starts, with variations on few units and with moves on many.

    If it is `thrifty`, only the most promising starts are finished, and no more are drawn once
    enough of them agree.
    """

    algorithm: Lloyd
    max_iter: ArrayLike
    n_init: int = field(metadata={"static": True})
    thrifty: bool = field(metadata={"static": True})

    @classmethod
    def of(cls, algorithm: Lloyd, max_iter: ArrayLike, n_init: int | None) -> "KMeansStrategy":
        """Give the strategy for a number of starts, or for as many as are needed."""
        return cls(algorithm, max_iter, n_init or USUAL_STARTS, thrifty=n_init is None)

    @property
    def remoteness(self) -> Remoteness:
        return _squared_norms

    @property
    def sizes(self) -> Sizes:
        return kmeans_sizes(len(self.algorithm.model.real))

    @property
    def rough(self) -> Lloyd:
        is_hard = self.algorithm.model.fuzziness is None
        slack = ROUGH_TOLERANCE if is_hard else ROUGH_FUZZY_TOLERANCE
        return replace(self.algorithm, tol=self.algorithm.tol + slack)

    @property
    def finishing(self) -> Schedule:
        return Schedule(AT_ONCE)

    @property
    def least_gain(self) -> float:
        return LEAST_GAIN

    def explore(
        self, units: Points, weights: Float[Array, " n"], key: Array, sampled: bool
    ) -> Runs[ClusterSums]:
        if not sampled and not units.n_shapes:
            return self._in_rounds(units, weights, key)
        model, limits = self.algorithm.model, Limits(self.max_iter)
        places = random_places(model, key, self.n_init, weights.dtype)
        seeded = lax.map(partial(seeded_start, model, units, weights), places)
        starts = new_runs(seeded, weights.dtype)
        if sampled:
            return race(self.rough, starts, units, weights, limits, self.finishing).best(FINALISTS)
        # A step with shapes holds all units' distances, so those starts run one at a time.
        return race(self.algorithm, starts, units, weights, limits, Schedule(1))

    def _in_rounds(
        self, points: Points, weights: Float[Array, " n"], key: Array
    ) -> Runs[ClusterSums]:
        """Race new starts and variations of the best result in turn, for as long as they gain."""
        model, dtype, limits = self.algorithm.model, weights.dtype, Limits(self.max_iter)
        first_places = random_places(model, key, ROUND, dtype)
        schedule = RACE if self.thrifty else Schedule(RACE.at_once)

        def starts_left(rounds: Rounds) -> Int[Array, ""]:
            left = self.n_init - (rounds.n_played + 1) // 2 * ROUND
            return jnp.where(self.thrifty & rounds.settled(ENOUGH), 0, left)

        def draws_anew(rounds: Rounds) -> Bool[Array, ""]:
            return (rounds.n_played % 2 == 0) & (starts_left(rounds) > 0)

        def play(rounds: Rounds[ClusterSums]) -> Runs[ClusterSums]:
            places, anew = shifted_places(first_places, rounds.n_played), draws_anew(rounds)
            parameters = lax.cond(
                anew,
                jax.vmap(partial(seeded_start, model, points, weights)),
                partial(self._variations, points, weights, rounds.best.parameters),
                places,
            )
            starts = new_runs(parameters, dtype).only(
                ~anew | (jnp.arange(ROUND) < starts_left(rounds))
            )
            return race(self.algorithm, starts, points, weights, limits, schedule)

        def more(rounds: Rounds) -> Bool[Array, ""]:
            most = 2 * -(-self.n_init // ROUND) + MORE_ROUNDS + model.real.sum()
            gaining = (rounds.n_idle == 0) & (rounds.n_played < most)
            return (starts_left(rounds) > 0) | (rounds.n_played % 2 == 1) | gaining

        nothing = new_runs(stack_of_one(model.singletons(points, model.real * 0)), dtype)
        return best_of_rounds(play, more, nothing.take(0), tie=TIE, witnesses=draws_anew)

    def _variations(
        self, points: Points, weights: Float[Array, " n"], best: ClusterSums, places: Array
    ) -> ClusterSums:
        """Vary the best result. Among many units, the first variation is a move to strays."""
        varied = variations(self.algorithm.model, points, weights, best, places)
        if len(weights) <= DRAWN_UNITS:
            return varied
        move = self.moved(best, self.strays(best, points, weights))
        is_move = move.promising & (jnp.arange(ROUND) == 0)
        return tree_where(is_move, stack_of_one(move.parameters), varied)

    def strays(self, parameters: ClusterSums, units: Points, weights: Float[Array, " n"]) -> Strays:
        prototypes = self.algorithm.model.prototypes(units, parameters)
        return worst_fitted(
            lambda x: prototypes.squared_distances(x).min(0), units.vectors, weights
        )

    def moved(self, parameters: ClusterSums, strays: Strays) -> Move[ClusterSums]:
        return toward_strays(self.algorithm.model, parameters, strays)


def _search(
    strategy: KMeansStrategy, points: Points, weights: Array, start: Array | None, seed: Seed | None
) -> Runs[ClusterSums]:
    model, loop = strategy.algorithm.model, CompiledLoop(points, weights)
    if start is not None:
        masses = start.T ** (1 if model.fuzziness is None else model.fuzziness) * weights
        starts = new_runs(stack_of_one(model.sums(points, masses)), weights.dtype)
        return loop.run(strategy.algorithm, starts, Limits(strategy.max_iter), Schedule())
    if seed is None:
        raise TypeError("Pass either key= or start=.")
    if points.n_shapes:  # shapes cannot be sampled
        return loop.explore(strategy, seed, sampled=False)
    return search(strategy, loop, seed)


@jax.jit
def fit_partition(
    strategy: KMeansStrategy,
    points: Points,
    weights: Float[Array, " n"],
    seed: Seed | None,
    start: Float[Array, "n k"] | None = None,
) -> KMeansFit:
    """Search from a `seed`, or go on from the memberships `start`, on units that are at hand."""
    runs = _search(*lax.stop_gradient((strategy, points, weights, start)), seed)
    best = at_fixed_point(runs.winner(), strategy.algorithm, points, weights)
    model = strategy.algorithm.model
    return KMeansFit(
        memberships=model.assigned(points, best.parameters),
        relevance=model.prototypes(points, best.parameters).relevance,
        criterion=jnp.exp(-best.score),
        converged=best.converged,
        n_iter=best.n_iter,
    )


@checked
def fit_kmeans(
    points: Points,
    weights: Float[Array, " n"] | None = None,
    *,
    n_clusters: Array | int,
    key: Array | None = None,
    max_clusters: int | None = None,
    n_init: int | None = None,
    start: Float[Array, "n k"] | None = None,
    fuzziness: Array | float | None = None,
    adaptive: Adaptive | None = None,
    max_iter: Array | int = 1000,
    tol: Array | float = 1e-8,
    direct: bool = False,
) -> KMeansFit:
    """Minimise Σ weight · membership^fuzziness · squared distance to the cluster's barycenter.

    An empty cluster starts again at the unit that costs most. Derivatives are implicit, at the
    minimum. Hard memberships have none.

    Parameters
    ----------
    points
        The units, from `as_points`.
    weights
        The units' frequencies.
    n_clusters, max_clusters
        The result is padded to `max_clusters`. If that is given, `n_clusters` may be traced.
    key, n_init, start
        The seed and the number of k-means++ starts, or else the memberships to start from. By
        default, the search stops when more starts are unlikely to find better.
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
    algorithm = Lloyd(ClusterModel(real, fuzziness, adaptive, direct), tol)
    weights = unit_weights(weights, n, points.vectors.dtype)
    return fit_partition(
        KMeansStrategy.of(algorithm, max_iter, n_init), points, weights, key, start
    )
