"""Newton's steps on the Skew-Normal's profile likelihood, and their starts."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike, DTypeLike
from jaxtyping import Bool, Float

from sda_jax.core.likelihoods.skew_profile import (
    Observations,
    TiltSums,
    Whitening,
    expansion_from,
    point_at,
    point_of,
    products,
    residuals_of,
    slope_at,
    tilt_sums,
)
from sda_jax.core.likelihoods.skew_screen import FIRST_ALPHA, screened
from sda_jax.core.numerics import Leaf, einsum, on_cpu, over_blocks, tree_where
from sda_jax.core.solvers import (
    Algorithm,
    Limits,
    NewtonState,
    Rounds,
    Runs,
    Schedule,
    Sizes,
    Status,
    Strategy,
    best_of_rounds,
    new_runs,
    newton_start,
    newton_step,
    race,
)

# A point of the profile likelihood; see `skew_profile`.
Point = Float[Array, " m"]
# The sample is as large as the largest table that goes whole, so that time never falls with size.
SKEW_SIZES = Sizes(most_unsampled=16384, sample=16384)
# Of the starts of a round, at most this many distinct ones get Newton's steps.
FINALISTS = 4
# A round has about this many pairs of a start and a unit, within these limits on its starts.
ROUND_PAIRS, NARROWEST_ROUND, WIDEST_ROUND = 2**15, 32, 128
# By default, rounds end when so many starts, or half a round's, agree; or after so many rounds.
AGREEMENT, MOST_ROUNDS = 24, 4
# The damping of a start on the first units that it sees, and of one that is near its maximum.
FIRST_DAMPING, FINAL_DAMPING = 0.1, 1e-3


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

    @property
    def rounding(self) -> Array:
        """The difference between the scores of two starts that have reached one maximum."""
        return jnp.asarray(self.tol) + 64 * self.eps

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
        # A straight step would leave the sphere of directions, and lose more to the `handicap`
        # than a weak skewness can gain. So it is bent back.
        d = len(self.whitening.mask)
        v, moved = state.point[:d], state.trial[:d]
        length = jnp.abs((v * moved).sum()) / jnp.linalg.norm(v)  # that of `moved`, to first order
        bent = moved * length / jnp.linalg.norm(moved)
        state = state._replace(step=jnp.concatenate([bent - v, state.step[d:]]))
        return state, Status(state.expansion.value, state.converged)

    def result(self, state: NewtonState) -> Point:
        return state.result


def third_moments(
    units: Observations, weights: Array, coefficients: Array, inverse: Float[Array, "d d"]
) -> Float[Array, " d"]:
    """Sum z|z|², where `inverse` makes the residuals z white. It points along the skewness."""

    def block(some: Observations, weights: Array) -> Array:
        z = einsum("ij,nj->ni", inverse, residuals_of(some, coefficients))
        return einsum("n,nd->d", weights * (z**2).sum(1), z)

    return over_blocks(block, units, weights)


def preferring_converged(runs: Runs[Point], algorithm: SkewNewton) -> Runs[Point]:
    """Set aside each run that has not converged, unless it beats those that have."""
    # Starts that reach the same maximum tie but for rounding, which must not pick a worse status.
    to_beat = jnp.where(runs.converged, runs.score, -jnp.inf).max() + algorithm.rounding
    return runs.only(runs.converged | (runs.score >= to_beat))


def _alike(points: Array, others: Array, d: int) -> Bool[Array, "points others"]:
    """Tell which points are skewed in nearly the same direction as which others."""
    a, b = (x[:, :d] * jnp.sign(jnp.sin(x[:, d : d + 1])) for x in (points, others))
    return einsum("sd,td->st", a, b) > 0.99


def _promising(runs: Runs[Point], whitening: Whitening) -> Runs[Point]:
    """Give the best distinct runs, of those so near the best of all that they could overtake it."""
    d, score = len(whitening.mask), runs.score
    earlier = jnp.tri(len(score), k=-1, dtype=bool)
    ahead = (score > score[:, None]) | ((score == score[:, None]) & earlier)
    repeated = (_alike(runs.parameters, runs.parameters, d) & ahead).any(1)
    near = whitening.total_weight * (jnp.nanmax(score) - score) < 10 + d
    return runs.only(near & ~repeated).best(FINALISTS)


def _schedule() -> Schedule:
    """Let starts run in turn on a CPU, so that none waits for the slowest, and else together."""
    return Schedule(at_once=1) if on_cpu() else Schedule()


def _joined(*runs: Runs[Point]) -> Runs[Point]:
    return jax.tree.map(lambda *leaves: jnp.concatenate(leaves), *runs)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class SkewStrategy(Strategy[Observations, Point]):
    """`n_init` starts or, if that is None, rounds of them until enough agree.

    The first start is along all units' `third_moments`. Any `rival` is one more, or else the only.
    """

    algorithm: SkewNewton
    max_iter: ArrayLike
    third_moments: Float[Leaf, " d"]
    rival: Skewness | None
    n_init: int | None = field(metadata={"static": True})

    @property
    def sizes(self) -> Sizes:
        return SKEW_SIZES

    @property
    def finishing(self) -> Schedule:
        return _schedule()

    def explore(
        self, units: Observations, weights: Float[Array, " n"], key: Array, sampled: bool
    ) -> Runs[Point]:
        whitening, eps = self.algorithm.whitening, float(jnp.finfo(weights.dtype).eps)
        features = whitening.features(units)
        if sampled:
            gram = products(features, features, weights / weights.sum())
            whitening = whitening._replace(gram=gram, total_weight=weights.sum())
        algorithm = replace(self.algorithm, whitening=whitening, eps=eps, damping=FIRST_DAMPING)
        starts = _Starts(algorithm, units, weights, features, Limits(self.max_iter))
        count = self.n_init or min(max(ROUND_PAIRS // len(weights), NARROWEST_ROUND), WIDEST_ROUND)
        n_rounds = 1 if sampled or self.n_init else MOST_ROUNDS
        directions = self._directions(key, (n_rounds, count), weights.dtype)
        rival = self._rival(whitening, weights.dtype)
        if count == 1:
            runs = starts.alone(directions[0], rival)
        elif n_rounds == 1:
            runs, _ = starts.round(directions[0], rival)
        else:
            runs = starts.until_settled(directions, rival)
        return _finalists(runs, whitening, directions[0, 0]) if sampled else runs

    def _directions(self, key: Array, shape: tuple[int, int], dtype: DTypeLike) -> Array:
        third = self.third_moments
        drawn = jax.random.normal(key, (*shape, len(third)), jnp.float32).astype(dtype)
        first = jnp.where((third != 0).any(), third, drawn[0, 0])
        return drawn.at[0, 0].set(first / jnp.linalg.norm(first))

    def _rival(self, whitening: Whitening, dtype: DTypeLike) -> Runs[Point]:
        """Give the rival's start, which is set aside if it has no skewness, or else no start."""
        if self.rival is None:
            return new_runs(jnp.zeros((0, len(whitening.gram) + 1), dtype), dtype)
        point = point_of(whitening, *jax.tree.map(lambda x: x.astype(dtype), self.rival))
        return new_runs(point[None], dtype).only(jnp.isfinite(point).all())


def _finalists(runs: Runs[Point], whitening: Whitening, third_moments: Array) -> Runs[Point]:
    """Keep the best distinct runs on a sample. If it shows little skewness, add a start."""
    d, dtype = len(third_moments), runs.score.dtype
    # All units' third moments can tell the direction of a weak skewness, where a sample cannot.
    weak = whitening.total_weight * jnp.nanmax(runs.score) < 30 + 3 * d
    along_moments = point_at(whitening, third_moments, jnp.ones((), dtype))
    return _joined(_promising(runs, whitening), new_runs(along_moments[None], dtype).only(weak))


class _Starts(NamedTuple):
    """The ways to run starts from some white directions, on units that are at hand."""

    algorithm: SkewNewton
    units: Observations
    weights: Float[Array, " n"]
    features: Float[Array, "n d+m+1"]
    limits: Limits

    def alone(self, direction: Float[Array, "1 d"], rival: Runs[Point]) -> Runs[Point]:
        """Run the rival if there is one, and else the one direction."""
        alpha = jnp.array(FIRST_ALPHA, direction.dtype)
        point = point_at(self.algorithm.whitening, self._signed(direction)[0], alpha)
        start = new_runs(point[None], point.dtype)
        if len(rival.score):
            start = tree_where(jnp.isnan(rival.score), start, rival)
        return self._finished(start)

    def round(
        self, directions: Float[Array, "starts d"], rival: Runs[Point]
    ) -> tuple[Runs[Point], Runs[Point]]:
        """Screen the starts and finish the best. Give those runs, and the run of every start.

        A start that was screened to the same place as a finalist shares its run.
        """
        whitening, strength = self.algorithm.whitening, self.algorithm.strength
        rough = screened(self._signed(directions), whitening, self.features, self.weights, strength)
        finalists = _promising(rough, whitening)
        runs = self._finished(_joined(finalists, rival))
        follows = _alike(rough.parameters, finalists.parameters, len(whitening.mask))
        follows &= ~jnp.isnan(finalists.score)
        followers = runs.take(follows.argmax(1)).only(follows.any(1))
        return runs, _joined(followers, runs.take(slice(len(finalists.score), None)))

    def until_settled(
        self, directions: Float[Array, "rounds starts d"], rival: Runs[Point]
    ) -> Runs[Point]:
        """Play rounds until enough starts agree on the best maximum, and give its run."""
        whitening, rounding = self.algorithm.whitening, self.algorithm.rounding
        enough = min(AGREEMENT, directions.shape[1] // 2)

        def play(rounds: Rounds[Point]) -> Runs[Point]:
            return self.round(directions[rounds.n_played], rival.only(rounds.n_played == 0))[1]

        def more(rounds: Rounds[Point]) -> Array:
            return ~rounds.settled(enough) & (rounds.n_played < len(directions))

        nowhere = jnp.zeros((1, len(whitening.gram) + 1), directions.dtype)
        none = new_runs(nowhere, directions.dtype).only(jnp.array(False)).take(0)
        return best_of_rounds(play, more, none, rounding, tie=16 * rounding)

    def _signed(self, directions: Float[Array, "starts d"]) -> Float[Array, "starts d"]:
        """Turn each direction to the side to which the units are skewed."""
        along = einsum("sd,nd->sn", directions, self.features[:, : directions.shape[1]])
        skewness = (self.weights * along * along**2).sum(1, keepdims=True)
        return jnp.where(skewness < 0, -directions, directions)

    def _finished(self, starts: Runs[Point]) -> Runs[Point]:
        runs = race(self.algorithm, starts, self.units, self.weights, self.limits, _schedule())
        return preferring_converged(runs, self.algorithm)
