"""Newton's steps on the Skew-Normal's profile likelihood, and their starts."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Bool, Float

from sda_jax.core.likelihoods.skew_profile import (
    Observations,
    TiltSums,
    Whitening,
    expansion_from,
    point_at,
    point_of,
    products,
    slope_at,
    tilt_sums,
)
from sda_jax.core.numerics import Leaf, einsum, on_cpu, over_blocks
from sda_jax.core.solvers import (
    Algorithm,
    Limits,
    NewtonState,
    Runs,
    Schedule,
    Sizes,
    Status,
    Strategy,
    new_runs,
    newton_start,
    newton_step,
    race,
)

# A point of the profile likelihood; see `skew_profile`.
Point = Float[Array, " m"]
SKEW_SIZES = Sizes(most_unsampled=16384, sample=2048)
# Of the starts on a sample, at most this many distinct ones are finished on all units.
FINALISTS = 4
# From this many products in a step, starts run in turn, so that none waits for the slowest.
LARGE_STEP = 2**16
# The damping of a new start, and of one that is near its maximum.
FIRST_DAMPING, FINAL_DAMPING = 0.3, 1e-3


class Skewness(NamedTuple):
    """The `cholesky` and `a` of another fit. With its `mean`, a start is that fit itself."""

    cholesky: Float[Leaf, "d d"]
    a: Float[Leaf, " d"]
    mean: Float[Leaf, "m d"] | None = None


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class SkewNewton(Algorithm[Observations, Point, NewtonState, Array, TiltSums]):
    """Steps that raise the gain in log-likelihood over the Gaussian fit, for each unit.

    The penalty's `strength` and `tol` are for each unit too, and sums have the precision `eps`.
    """

    whitening: Whitening
    strength: ArrayLike
    tol: ArrayLike
    eps: float = field(metadata={"static": True})
    damping: float = field(default=FINAL_DAMPING, metadata={"static": True})

    def start(self, parameters: Point) -> NewtonState:
        return newton_start(parameters, self.damping)

    def trial(self, state: NewtonState) -> Array:
        return slope_at(state.trial, self.whitening)

    def statistics(
        self, trial: Array, units: Observations, weights: Float[Array, " n"]
    ) -> TiltSums:
        return tilt_sums(units, weights, self.whitening.gaussian.mean, trial)

    def update(self, state: NewtonState, statistics: TiltSums) -> tuple[NewtonState, Status]:
        found = expansion_from(state.trial, self.whitening, statistics, self.strength)
        state = newton_step(state, found, self.tol, self.eps)
        return state, Status(state.expansion.value, state.converged)

    def result(self, state: NewtonState) -> Point:
        return state.result


def third_moments(units: Observations, weights: Array, whitening: Whitening) -> Float[Array, " d"]:
    """Sum z|z|² over the white residuals z. It estimates the direction of the skewness."""

    def block(some: Observations, weights: Array) -> Array:
        z = whitening.features(some)[:, : len(whitening.mask)]
        return einsum("n,nd->d", weights * (z**2).sum(1), z)

    return over_blocks(block, units, weights)


def _directions(
    key: Array, whitening: Whitening, units: Observations, weights: Array, count: int
) -> Float[Array, "starts d"]:
    """Draw white directions, half of them near the axes, each signed by the units' skewness."""
    d = len(whitening.mask)
    z = whitening.features(units)[:, :d]
    noise = jax.random.uniform(key, (count, d), weights.dtype) - 0.5
    start = jnp.arange(count)[:, None]
    directions = noise + jnp.where((start % 2 == 1) & (start // 2 % d == jnp.arange(d)), 2, 0)
    skewness = (weights * einsum("sd,nd->sn", directions, z) ** 3).sum(1, keepdims=True)
    return jnp.where(skewness < 0, -directions, directions)


def _promising(runs: Runs[Point], d: int) -> Bool[Array, " starts"]:
    """Tell which runs on a sample are distinct, and so near the best that chance decides."""
    points = runs.parameters
    directions = points[:, :d] * jnp.sign(jnp.sin(points[:, d : d + 1]))
    rank = jnp.argsort(jnp.argsort(-runs.score))
    alike = einsum("sd,td->st", directions, directions) > 0.999
    repeated = (alike & (rank[None, :] < rank[:, None])).any(1)
    return ~repeated & (SKEW_SIZES.sample * (runs.score.max() - runs.score) < 10 + d)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class SkewStrategy(Strategy[Observations, Point]):
    """`n_init` starts: the first along all units' `third_moments`, and the last at any `rival`."""

    algorithm: SkewNewton
    max_iter: ArrayLike
    third_moments: Float[Leaf, " d"]
    rival: Skewness | None
    n_init: int = field(metadata={"static": True})

    @property
    def sizes(self) -> Sizes:
        return SKEW_SIZES

    def explore(
        self, units: Observations, weights: Float[Array, " n"], key: Array, sampled: bool
    ) -> Runs[Point]:
        whitening, dtype, third = self.algorithm.whitening, weights.dtype, self.third_moments
        if sampled:
            features, total = whitening.features(units), weights.sum()
            gram = products(features, features, weights / total)
            whitening = whitening._replace(gram=gram, total_weight=total)
        directions = _directions(key, whitening, units, weights, self.n_init)
        directions = directions.at[0].set(jnp.where((third != 0).any(), third, directions[0]))
        points = jax.vmap(point_at, (None, 0, None))(whitening, directions, jnp.array(3, dtype))
        if self.rival is not None:
            given = point_of(whitening, *jax.tree.map(lambda x: x.astype(dtype), self.rival))
            points = points.at[-1].set(jnp.where(jnp.isnan(given).any(), points[-1], given))
        in_turn = on_cpu() and len(weights) * len(whitening.gram) ** 2 >= LARGE_STEP
        eps = float(jnp.finfo(dtype).eps)
        algorithm = replace(self.algorithm, whitening=whitening, eps=eps, damping=FIRST_DAMPING)
        schedule = Schedule(1 if in_turn else self.n_init)
        runs = race(
            algorithm, new_runs(points, dtype), units, weights, Limits(self.max_iter), schedule
        )
        return self._finalists(runs, directions[0]) if sampled else runs

    def _finalists(self, runs: Runs[Point], first_direction: Float[Array, " d"]) -> Runs[Point]:
        """Keep the best distinct runs on a sample. If it shows little skewness, add a start."""
        d, dtype = len(first_direction), runs.score.dtype
        # All units' third moments can tell the direction of a weak skewness, where a sample cannot.
        weak = SKEW_SIZES.sample * runs.score.max() < 30 + 3 * d
        along_moments = point_at(self.algorithm.whitening, first_direction, jnp.ones((), dtype))
        extra = new_runs(along_moments[None], dtype).only(weak)
        finalists = runs.only(_promising(runs, d)).best(FINALISTS)
        return jax.tree.map(lambda *leaves: jnp.concatenate(leaves), finalists, extra)
