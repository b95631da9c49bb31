"""EM for a Gaussian mixture, as an `Algorithm` that sets aside starts which collapse."""

from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Bool, Float, Int

from sda_jax.core.likelihoods.mixture import Mixture, Pattern
from sda_jax.core.likelihoods.mixture_steps import MixtureStatistics, e_step, m_step
from sda_jax.core.numerics import Leaf, divide
from sda_jax.core.solvers import Algorithm, Status

Number = TypeVar("Number", float, Array)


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

    mixture: Mixture
    pooled_steps: Int[Leaf, "..."]


class EMState(NamedTuple):
    """The mixture that was last `scored`, its `score`, and the `following` one."""

    scored: Mixture
    score: Float[Array, "..."]
    following: MixtureStart


def fewest_units(block: Number, pooled: Number) -> Number:
    """Give the units that a component needs, if up to `block` coordinates covary.

    With fewer, some of the many subsets of units lie near a plane by chance, and their likelihood
    outweighs BIC's penalty. `pooled` is 1 if the components share one covariance, and else 0.
    """
    return 0.5 * pooled + 1.5 * (block + 3) * (1 - pooled)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class EM(Algorithm[MixtureUnits, MixtureStart, EMState, Mixture, MixtureStatistics]):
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
    pattern: Pattern | None = field(metadata={"static": True})
    rounded: WeightedUnits | None = None

    # The mixtures of a stack share the products of the units' coordinates.
    takes_stacks = True

    def fewest_units(self, d: int) -> Array:
        """Give the units that each component needs."""
        block = jnp.asarray(d) if self.mask is None else self.mask.sum(1).max()
        return fewest_units(block, jnp.asarray(self.pooled))

    def start(self, parameters: MixtureStart) -> EMState:
        mixture = parameters.mixture
        return EMState(mixture, jnp.full_like(mixture.weights[..., 0], -jnp.inf), parameters)

    def trial(self, state: EMState) -> Mixture:
        return state.following.mixture

    def statistics(
        self, trial: Mixture, units: MixtureUnits, weights: Float[Array, " n"]
    ) -> MixtureStatistics:
        return e_step(trial, units.y, weights, self.floor, self.pattern, units.gaps)

    def update(self, state: EMState, statistics: MixtureStatistics) -> tuple[EMState, Status]:
        mixture, pooled_steps = state.following
        if self.rounded is not None and statistics.gaps is None:
            statistics = _with_gaps(statistics, self.statistics(mixture, *self.rounded))
        early = pooled_steps > 0
        too_few = statistics.sizes < self.fewest_units(mixture.means.shape[-1])
        starved = ~early & (self.real & too_few).any(-1)
        score = statistics.log_likelihood + jnp.where(early, -jnp.inf, 0)
        score = jnp.where(starved, jnp.nan, score)
        total_weight = statistics.products[..., 0, 0].sum(-1)
        converged = jnp.abs(score - state.score) <= self.tol * total_weight
        following = m_step(mixture, statistics, self.mask, self.pooled | early, self.pattern)
        state = EMState(mixture, score, MixtureStart(following, pooled_steps - early))
        return state, Status(score, converged, starved)

    def result(self, state: EMState) -> MixtureStart:
        return MixtureStart(state.scored, jnp.zeros_like(state.following.pooled_steps))


def _with_gaps(statistics: MixtureStatistics, of_sample: MixtureStatistics) -> MixtureStatistics:
    """Give statistics each component's mean gaps in a sample, or all units' if it misses one."""
    assert of_sample.gaps is not None
    counts = of_sample.products[..., 0, :1]
    overall = of_sample.gaps.sum(-2, keepdims=True) / counts.sum(-2, keepdims=True)
    mean_gaps = jnp.where(of_sample.sizes[..., None] > 0.5, divide(of_sample.gaps, counts), overall)
    return statistics._replace(gaps=mean_gaps * statistics.products[..., 0, :1])
