"""Lloyd's algorithm, hard and fuzzy: from clusters' sums to prototypes, and to new sums."""

from dataclasses import dataclass, field
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Float, PyTree

from sda_jax.core.clustering.prototypes import ClusterModel, ClusterSums, memberships
from sda_jax.core.geometry import Points
from sda_jax.core.numerics import add_up, block_size, over_blocks, tree_where
from sda_jax.core.solvers import Algorithm, Status

BLOCK_UNITS = 1024
# From this many units, the criterion of a hard partition is smooth enough for momentum.
SMOOTH_UNITS = 8192


class LloydStatistics(NamedTuple):
    """The clusters that some units form, their criterion, and the unit that adds most to it.

    Within a pass, `costliest` is that unit's row. At its end, it is a cluster of that unit alone.
    """

    sums: ClusterSums
    criterion: Float[Array, ""]
    highest_cost: Float[Array, ""]
    costliest: PyTree


class Momentum(NamedTuple):
    """The sums to try next, and the number of steps since momentum last failed."""

    ahead: ClusterSums
    streak: Float[Array, ""]


class LloydState(NamedTuple):
    """The best `sums` and their `criterion`, the score of the last trial, and any momentum."""

    sums: ClusterSums
    criterion: Float[Array, ""]
    last_score: Float[Array, ""]
    momentum: Momentum | None


def score_of(criterion: Float[Array, ""]) -> Float[Array, ""]:
    """Turn a criterion into a score to raise, whose gains are the criterion's relative falls."""
    return -jnp.log(jnp.maximum(criterion, jnp.finfo(criterion.dtype).tiny))


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Lloyd(Algorithm[Points, ClusterSums, LloydState, ClusterSums, LloydStatistics]):
    """Steps that stop when one lowers the criterion by a share of at most `tol`.

    Where the criterion is `smooth`, plain steps only creep on, and these have Nesterov's momentum.
    """

    model: ClusterModel
    tol: ArrayLike
    smooth: bool = field(metadata={"static": True})

    @classmethod
    def for_units(cls, model: ClusterModel, tol: ArrayLike, n_units: int) -> "Lloyd":
        """Give the algorithm that suits this many units."""
        return cls(model, tol, smooth=n_units >= SMOOTH_UNITS or model.fuzziness is not None)

    def start(self, parameters: ClusterSums) -> LloydState:
        zero = jnp.zeros((), parameters.sizes.dtype)
        momentum = Momentum(parameters, zero) if self.smooth else None
        return LloydState(parameters, zero, zero - jnp.inf, momentum)

    def trial(self, state: LloydState) -> ClusterSums:
        return state.sums if state.momentum is None else state.momentum.ahead

    def statistics(
        self, trial: ClusterSums, units: Points, weights: Float[Array, " n"]
    ) -> LloydStatistics:
        model, n = self.model, len(weights)
        prototypes = model.prototypes(units, trial)

        def block(data: tuple[Array, Array], weights: Array) -> LloydStatistics:
            vectors, rows = data
            squares = prototypes.squared_distances(vectors)
            masses = weights * memberships(squares, model.fuzziness, raised=True)
            costs = jnp.where(masses > 0, masses * squares, 0).sum(0)
            sums = model.sums(units._replace(vectors=vectors), masses)
            return LloydStatistics(sums, costs.sum(), costs.max(), rows[costs.argmax()])

        size = n if units.n_shapes else block_size(BLOCK_UNITS)
        found = over_blocks(block, (units.vectors, jnp.arange(n)), weights, size, self.merge)
        return found._replace(costliest=model.singletons(units, jnp.reshape(found.costliest, 1)))

    @staticmethod
    def merge(a: LloydStatistics, b: LloydStatistics) -> LloydStatistics:
        return LloydStatistics(
            sums=add_up(a.sums, b.sums),
            criterion=a.criterion + b.criterion,
            highest_cost=jnp.maximum(a.highest_cost, b.highest_cost),
            costliest=tree_where(a.highest_cost >= b.highest_cost, a.costliest, b.costliest),
        )

    def update(self, state: LloydState, statistics: LloydStatistics) -> tuple[LloydState, Status]:
        # The first empty cluster starts again at the unit that costs most.
        empty = self.model.real & (statistics.sums.sizes == 0) & (statistics.highest_cost > 0)
        sums = tree_where(empty & (jnp.cumsum(empty) == 1), statistics.costliest, statistics.sums)
        score = score_of(statistics.criterion)
        following = LloydState(sums, statistics.criterion, score, None)
        if state.momentum is not None:
            following = _with_momentum(state, state.momentum.streak, following)
        converged = jnp.abs(score - state.last_score) <= self.tol
        return following, Status(score_of(following.criterion), converged)

    def result(self, state: LloydState) -> ClusterSums:
        return state.sums


def _with_momentum(before: LloydState, streak: Array, after: LloydState) -> LloydState:
    """Push on beyond a step. A trial that raised the criterion is dropped, with the momentum."""
    push = streak / (streak + 2)
    ahead = jax.tree.map(lambda new, old: new + push * (new - old), after.sums, before.sums)
    pushed = after._replace(momentum=Momentum(ahead, streak + 1))
    dropped = before._replace(
        last_score=after.last_score, momentum=Momentum(before.sums, 0 * streak)
    )
    return tree_where((after.criterion <= before.criterion) | (streak == 0), pushed, dropped)
