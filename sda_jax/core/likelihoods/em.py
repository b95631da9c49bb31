"""EM for a Gaussian mixture, as an `Algorithm` that sets aside starts which collapse.

Where components overlap, EM creeps on for hundreds of steps. A long run therefore gains Nesterov's
momentum, which restarts whenever a step fails to raise the likelihood.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Bool, Float, Int

from sda_jax.core.likelihoods.mixture import Layout, PackedMixture
from sda_jax.core.likelihoods.mixture_steps import BlockStatistics, expected_statistics, most_likely
from sda_jax.core.numerics import Leaf, divide, tree_where
from sda_jax.core.solvers import Algorithm, Status

# A run takes this many steps without momentum, which would only slow one that converges quickly.
PLAIN_STEPS = 8


class MixtureUnits(NamedTuple):
    """The units' coordinates and, if those are rounded, the `gaps` between their values."""

    y: Float[Leaf, "n d"]
    gaps: Float[Leaf, "n d"] | None = None


class WeightedUnits(NamedTuple):
    """Some `MixtureUnits`, with their weights."""

    units: MixtureUnits
    weights: Float[Leaf, " n"]


class MixtureStart(NamedTuple):
    """A mixture, and the number of first steps in which its components share one covariance."""

    mixture: PackedMixture
    pooled_steps: Int[Leaf, "..."]


class EMState(NamedTuple):
    """The mixture that was last `scored`, its `score`, and the one `following` it under plain EM.

    The `trial` lies beyond that one if the `streak` of steps with momentum is positive.
    """

    scored: PackedMixture
    score: Float[Array, "..."]
    following: PackedMixture
    trial: MixtureStart
    streak: Int[Array, "..."]


def fewest_units[Number: (float, Array)](block: Number, pooled: Number) -> Number:
    """Give the units that a component needs, if up to `block` coordinates covary.

    With fewer, some of the many subsets of units lie near a plane by chance, and their likelihood
    outweighs BIC's penalty. `pooled` is 1 if the components share one covariance, and else 0.
    """
    return 0.5 * pooled + 1.5 * (block + 3) * (1 - pooled)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class EM(Algorithm[MixtureUnits, MixtureStart, EMState, PackedMixture, BlockStatistics]):
    """Steps that stop when one adds at most `tol` to the log-likelihood of each unit.

    `real` marks the components that are not padding, and the other options are those of
    `fit_mixture`. For rounded units that come without gaps, a `rounded` sample of them gives each
    component's mean gaps.
    """

    mask: Bool[Leaf, "d d"] | None
    pooled: Bool[Leaf, ""]
    real: Bool[Leaf, " k"]
    floor: ArrayLike
    tol: ArrayLike
    layout: Layout = field(metadata={"static": True})
    rounded: WeightedUnits | None = None

    # The mixtures of a stack share the products of the units' coordinates.
    takes_stacks = True

    def fewest_units(self) -> Array:
        """Give the units that each component needs."""
        block = jnp.asarray(self.layout.shape[1]) if self.mask is None else self.mask.sum(1).max()
        return fewest_units(block, jnp.asarray(self.pooled))

    def start(self, parameters: MixtureStart) -> EMState:
        mixture, pooled_steps = parameters
        score = jnp.full_like(mixture[..., 0, 0], -jnp.inf)
        return EMState(
            mixture, score, mixture, parameters, jnp.full_like(pooled_steps, -PLAIN_STEPS)
        )

    def trial(self, state: EMState) -> PackedMixture:
        return state.trial.mixture

    def statistics(
        self, trial: PackedMixture, units: MixtureUnits, weights: Float[Array, " n"]
    ) -> BlockStatistics:
        mixture = self.layout.parts(trial)
        return expected_statistics(mixture, units.y, weights, self.floor, self.layout, units.gaps)

    def update(self, state: EMState, statistics: BlockStatistics) -> tuple[EMState, Status]:
        trial, pooled_steps = state.trial
        if self.rounded is not None and statistics.gaps is None:
            statistics = _with_gaps(statistics, self.statistics(trial, *self.rounded))
        early, leapt = pooled_steps > 0, state.streak > 0
        starved = ~early & (self.real & (statistics.sizes < self.fewest_units())).any(-1)
        score = statistics.log_likelihood + jnp.where(early, -jnp.inf, 0)
        score = jnp.where(starved, jnp.nan, score)
        gain = score - state.score
        stalled = jnp.abs(gain) <= self.tol * statistics.counts.sum(-1)
        if statistics.gaps is None:  # only rounding can then make a late, plain step lose
            stalled |= (state.streak == 0) & (gain < 0)
        following = most_likely(
            self.layout.parts(trial), statistics, self.mask, self.pooled | early, self.layout
        ).packed()
        # A leap that fails is taken back, so only a plain step can end a run or set it aside.
        failed = leapt & ~(score >= state.score)
        scored, score, following = tree_where(
            failed, (state.scored, state.score, state.following), (trial, score, following)
        )
        streak = jnp.where(leapt & (failed | stalled), 0, state.streak + 1)
        momentum = (streak / (jnp.abs(streak) + 3)).astype(score.dtype)[..., None, None]
        leap = following + momentum * (following - state.following)
        next_trial = MixtureStart(tree_where(streak > 0, leap, following), pooled_steps - early)
        state = EMState(scored, score, following, next_trial, streak)
        return state, Status(score, stalled & ~leapt, starved)

    def result(self, state: EMState) -> MixtureStart:
        return MixtureStart(state.scored, jnp.zeros_like(state.trial.pooled_steps))

    def following(self, state: EMState) -> MixtureStart:
        return self.result(state)._replace(mixture=state.following)


def _with_gaps(statistics: BlockStatistics, of_sample: BlockStatistics) -> BlockStatistics:
    """Give statistics each component's mean gaps in a sample, or all units' if it misses one."""
    assert of_sample.gaps is not None
    counts = of_sample.counts[..., None]
    overall = of_sample.gaps.sum(-2, keepdims=True) / counts.sum(-2, keepdims=True)
    mean_gaps = jnp.where(of_sample.sizes[..., None] > 0.5, divide(of_sample.gaps, counts), overall)
    return statistics._replace(gaps=mean_gaps * statistics.counts[..., None])
