"""Lloyd's algorithm, hard and fuzzy: from clusters' sums to prototypes, and to new sums."""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Float, PyTree

from sda_jax.core.clustering.prototypes import ClusterModel, ClusterSums, memberships
from sda_jax.core.geometry import Points
from sda_jax.core.numerics import add_up, block_size, divide, over_blocks, tree_where
from sda_jax.core.solvers import Algorithm, Status

BLOCK_UNITS = 1024
# A step is pushed on by at least this share of itself. That also carries it out of shallow minima.
LEAST_PUSH = 0.8


class LloydStatistics(NamedTuple):
    """The clusters that some units form, their criterion at a trial, and the unit that adds most.

    Within a pass, `costliest` is that unit's row. At its end, it is a cluster of that unit alone.
    """

    sums: ClusterSums
    criterion: Float[Array, ""]
    highest_cost: Float[Array, ""]
    costliest: PyTree


class LloydState(NamedTuple):
    """The best `sums` and their `criterion`, and the sums to try next.

    Those are `ahead` of the best after a `streak` of steps that gained, and else the best itself.
    """

    sums: ClusterSums
    criterion: Float[Array, ""]
    ahead: ClusterSums
    streak: Float[Array, ""]


def score_of(criterion: Float[Array, ""]) -> Float[Array, ""]:
    """Turn a criterion into a score to raise, whose gains are the criterion's relative falls."""
    return -jnp.log(jnp.maximum(criterion, jnp.finfo(criterion.dtype).tiny))


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Lloyd(Algorithm[Points, ClusterSums, LloydState, ClusterSums, LloydStatistics]):
    """Steps with momentum, which stop when a plain one lowers the criterion by a share of `tol`."""

    model: ClusterModel
    tol: ArrayLike

    def start(self, parameters: ClusterSums) -> LloydState:
        zero = jnp.zeros((), parameters.sizes.dtype)
        return LloydState(parameters, zero + jnp.inf, parameters, zero)

    def trial(self, state: LloydState) -> ClusterSums:
        return state.ahead

    def statistics(
        self, trial: ClusterSums, units: Points, weights: Float[Array, " n"]
    ) -> LloydStatistics:
        model, n = self.model, len(weights)
        prototypes = model.prototypes(units, trial)

        def block(data: tuple[Array, Array], weights: Array) -> LloydStatistics:
            vectors, rows = data
            squares = prototypes.squared_distances(vectors)
            masses = weights * memberships(squares, model.fuzziness, raised=True)
            costs = (masses * jnp.where(jnp.isfinite(squares), squares, 0)).sum(0)
            sums = model.sums(units._replace(vectors=vectors), masses)
            costliest = jnp.where(costs == costs.max(), rows, 0).max()  # far quicker than argmax
            return LloydStatistics(sums, costs.sum(), costs.max(), costliest)

        size = n if units.n_shapes else block_size(BLOCK_UNITS)
        found = over_blocks(
            block, (units.vectors, jnp.arange(n, dtype=jnp.int32)), weights, size, self.merge
        )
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
        criterion = statistics.criterion - self._gain_of_centring(state.ahead, statistics.sums)
        # The first empty cluster starts again at the unit that costs most.
        empty = self.model.real & (statistics.sums.sizes == 0) & (statistics.highest_cost > 0)
        sums = tree_where(empty & (jnp.cumsum(empty) == 1), statistics.costliest, statistics.sums)

        was_plain, gain = state.streak == 0, score_of(criterion) - score_of(state.criterion)
        pushes = (gain > self.tol) & jnp.isfinite(state.criterion) & ~empty.any()
        streak = jnp.where(pushes, state.streak + 1, 0)
        kept = was_plain | (gain >= 0)
        sums, criterion = tree_where(kept, (sums, criterion), (state.sums, state.criterion))
        push = jnp.where(pushes, jnp.maximum(LEAST_PUSH, streak / (streak + 3)), 0)
        following = LloydState(sums, criterion, _pushed(state.sums, sums, push), streak)
        return following, Status(score_of(criterion), was_plain & (gain <= self.tol))

    def result(self, state: LloydState) -> ClusterSums:
        return state.sums

    def _gain_of_centring(self, trial: ClusterSums, sums: ClusterSums) -> Float[Array, ""]:
        """Give what the criterion loses as centres move from a trial to their clusters' means.

        This is Huygens' theorem. It judges a trial by the partition that it leads to.
        """
        gaps = sums.centres - trial.centres
        squares = gaps**2 * sums.sizes[:, None]
        if self.model.adaptive is not None:
            if trial.masses is not None:  # the weights would need the shapes
                return jnp.zeros((), gaps.dtype)
            squares *= self.model.prototypes(Points(gaps), trial).scales
        return squares.sum() * (1 - 64 * jnp.finfo(gaps.dtype).eps)  # so that rounding gains none


def _pushed(before: ClusterSums, after: ClusterSums, push: Float[Array, ""]) -> ClusterSums:
    """Carry each cluster's means on beyond a step, by a share of that step."""
    growth = divide(after.sizes, before.sizes)
    return jax.tree.map(lambda new, old: new + push * (new - (old.T * growth).T), after, before)
