"""Trimmed likelihood for the Gaussian model (Duarte Silva, Filzmoser and Brito, 2018).

The fit is that of the most likely share of the units. Without a mask, it is Rousseeuw's minimum
covariance determinant.
"""

from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jax.typing import ArrayLike
from jaxtyping import Array, Bool, Float, Int

from sda_jax.core.likelihoods.gaussian import masked, squared_mahalanobis
from sda_jax.core.likelihoods.gaussian_fit import GaussianFit, fit_gaussian
from sda_jax.core.likelihoods.trimmed_edge import exchanged, nearest_share
from sda_jax.core.numerics import (
    checked,
    cholesky_factors,
    count_of_groups,
    divide,
    einsum,
    floats,
    times,
    unit_weights,
    units_at,
)
from sda_jax.core.solvers import (
    Algorithm,
    CompiledLoop,
    Limits,
    Rounds,
    Runs,
    Schedule,
    Sizes,
    Stage,
    Status,
    Strategy,
    at_fixed_point,
    best_of_rounds,
    finish,
    new_runs,
    race,
    search,
    shortlist,
)

TRIMMING_SIZES = Sizes(most_unsampled=1024, sample=1024)
# The starts that run at once. On few units, more of them share the fixed cost of a step.
AT_ONCE, AT_ONCE_IF_FEW, FEW_NUMBERS = 8, 32, 1024
FINALISTS = 4
# A large table gets exchanges for as long as they gain, and at most this many times.
MOST_EXCHANGES = 3


class TrimmedFit(NamedTuple):
    """The estimates from the best start, without corrections.

    Attributes
    ----------
    mean, covariance
        The estimates. With groups, `mean` has a row for each.
    kept
        The part of each unit's weight from which they come.
    log_likelihood
        The likelihood of those parts. It is NaN if every start was singular.
    converged, n_iter
        The start's status.
    """

    mean: Float[Array, "... d"]
    covariance: Float[Array, "d d"]
    kept: Float[Array, " n"]
    log_likelihood: Float[Array, ""]
    converged: Bool[Array, ""]
    n_iter: Int[Array, ""]


class _Units(NamedTuple):
    y: Float[Array, "n d"]
    groups: Int[Array, " n"] | None


class _Gaussian(NamedTuple):
    mean: Float[Array, "... d"]
    covariance: Float[Array, "... d d"]

    def means_of(self, units: _Units) -> Float[Array, "... d"]:
        return self.mean if units.groups is None else self.mean[units.groups]


class _Scored(NamedTuple):
    gaussian: _Gaussian
    score: Float[Array, ""]


class _Statistics(NamedTuple):
    """The fit to the nearest units, and the weight of all."""

    fit: GaussianFit
    total_weight: Float[Array, ""]


def _starts(key: Array, y: Array, weights: Array, mask: Array, count: int) -> _Gaussian:
    """Draw fits to minimal subsets, in turn with diagonal fits to three units.

    Three units are often free of outliers however many variables there are.
    """
    d, diagonal = y.shape[1], jnp.arange(count) % 2 == 1
    subsets = y[units_at(jax.random.uniform(key, (count, max(d, 2) + 1), y.dtype), weights)]
    size = jnp.where(diagonal, 3, mask.sum(1).max() + 1)[:, None]
    shares = ((jnp.arange(subsets.shape[1]) < size) / size).astype(y.dtype)
    mean = subsets[:, 0] + einsum("sn,snd->sd", shares, subsets - subsets[:, :1])
    offsets = subsets - mean[:, None]
    scatter = masked(einsum("sn,sni,snj->sij", shares, offsets, offsets), mask)
    variance = jnp.diagonal(scatter, axis1=-2, axis2=-1)
    variance = jnp.where(variance > 0, variance, variance.mean(0))
    ridge = variance[..., None] * jnp.eye(d, dtype=y.dtype)
    return _Gaussian(mean, jnp.where(diagonal[:, None, None], ridge, scatter + 1e-3 * ridge))


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class _Concentration(Algorithm[_Units, _Gaussian, _Scored, _Gaussian, _Statistics]):
    """Concentration steps: each refits the Gaussian to the `share` of units that it is nearest."""

    mask: Bool[Array, "d d"]
    share: Array | float
    floor: Array | float
    n_groups: int | None = field(metadata={"static": True})

    def kept(self, gaussian: _Gaussian, units: _Units, weights: Array) -> Float[Array, " n"]:
        squares = squared_mahalanobis(units.y, gaussian.means_of(units), gaussian.covariance)
        return nearest_share(squares, weights, self.share)

    def exchange(self, key: Array, gaussian: _Gaussian, units: _Units, weights: Array) -> _Gaussian:
        """Refit a Gaussian after exchanges among the units at the edge of those that it keeps."""
        inverse = cholesky_factors(gaussian.covariance).inverse
        z = times(inverse, units.y - gaussian.means_of(units))
        kept = exchanged(key, z, weights, self.share, self.mask, units.groups)
        fit = fit_gaussian(units.y, kept, self.mask, units.groups, self.n_groups)
        return _Gaussian(fit.mean, fit.covariance)

    def start(self, parameters: _Gaussian) -> _Scored:
        return _Scored(parameters, jnp.array(-jnp.inf, parameters.mean.dtype))

    def trial(self, state: _Scored) -> _Gaussian:
        return state.gaussian

    def statistics(self, trial: _Gaussian, units: _Units, weights: Array) -> _Statistics:
        kept = self.kept(trial, units, weights)
        fit = fit_gaussian(units.y, kept, self.mask, units.groups, self.n_groups)
        return _Statistics(fit, weights.sum())

    @staticmethod
    def merge(a: _Statistics, b: _Statistics) -> _Statistics:
        raise TypeError("Trimming needs the distances of all units at once.")

    def update(self, state: _Scored, statistics: _Statistics) -> tuple[_Scored, Status]:
        fit, total_weight = statistics
        flat = (jnp.diagonal(fit.cholesky) <= self.floor).any()
        score = jnp.where(flat, jnp.nan, fit.log_likelihood)
        tol = jnp.sqrt(jnp.finfo(score.dtype).eps) / 16 * total_weight
        following = _Scored(_Gaussian(fit.mean, fit.covariance), score)
        return following, Status(score, jnp.abs(score - state.score) <= tol)

    def result(self, state: _Scored) -> _Gaussian:
        return state.gaussian


@dataclass(frozen=True)
class _TrimmingStrategy(Strategy[_Units, _Gaussian]):
    """`n_init` fits to small subsets, of which an eighth get more than two steps."""

    algorithm: _Concentration
    max_iter: ArrayLike
    n_init: int

    @property
    def sizes(self) -> Sizes:
        return TRIMMING_SIZES

    @property
    def finishing(self) -> Schedule:
        return Schedule(at_once=1, stages=(Stage(FINALISTS, n_steps=2),))

    def explore(self, units: _Units, weights: Array, key: Array, sampled: bool) -> Runs[_Gaussian]:
        algorithm, n_init = self.algorithm, self.n_init
        starts = _starts(key, units.y, weights, algorithm.mask, n_init)
        if units.groups is not None:
            n_groups = count_of_groups(units.groups, algorithm.n_groups)
            starts = starts._replace(mean=jnp.repeat(starts.mean[:, None], n_groups, 1))
        at_once = AT_ONCE_IF_FEW if units.y.size <= FEW_NUMBERS else AT_ONCE
        schedule = Schedule(at_once, (Stage(n_init, n_steps=2), Stage(n_init // 8, n_steps=8)))
        runs = new_runs(starts, weights.dtype)
        runs = race(algorithm, runs, units, weights, Limits(self.max_iter), schedule)
        return runs.best(FINALISTS) if sampled else runs


def _search_with_exchanges(strategy: _TrimmingStrategy, loop: CompiledLoop, key: Array) -> Runs:
    """Finish the best starts of a sample on all units, and then make exchanges while they gain."""
    finalists, algorithm = shortlist(strategy, loop, key), strategy.algorithm

    def after_exchange(rounds: Rounds[_Gaussian]) -> Runs[_Gaussian]:
        own_key = jax.random.fold_in(key, rounds.n_played)
        start = algorithm.exchange(own_key, rounds.best.parameters, loop.units, loop.weights)
        # As the only live start of a whole stack, it needs no compiled steps of its own.
        stack = jax.tree.map(
            lambda one, some: jnp.broadcast_to(one, some.shape), start, finalists.parameters
        )
        return new_runs(stack, loop.weights.dtype).only(jnp.arange(len(finalists.score)) == 0)

    def play(rounds: Rounds[_Gaussian]) -> Runs[_Gaussian]:
        starts = lax.cond(rounds.n_played == 0, lambda _: finalists, after_exchange, rounds)
        return finish(strategy, loop, starts)

    def more(rounds: Rounds[_Gaussian]) -> Array:
        gaining = rounds.best.converged & (rounds.n_idle == 0)
        return (rounds.n_played == 0) | (gaining & (rounds.n_played <= MOST_EXCHANGES))

    none = finalists.only(jnp.array(False)).take(0)
    return best_of_rounds(play, more, none, tie=1e-3)


@checked
@partial(jax.jit, static_argnames=("n_groups", "n_init"))
def fit_trimmed(
    y: Float[Array, "n d"],
    weights: Float[Array, " n"] | None = None,
    mask: Bool[Array, "d d"] | None = None,
    groups: Int[Array, " n"] | None = None,
    n_groups: int | None = None,
    *,
    key: Array,
    share: Array | float = 0.75,
    n_init: int = 256,
    max_iter: Array | int = 200,
    floor: Float[Array, " d"] | float = 0.0,
) -> TrimmedFit:
    """Maximise the likelihood of a `share` of the weights, by concentration steps from many starts.

    Derivatives are those of the fit to the final subset.

    Parameters
    ----------
    y, weights
        The units' coordinates and frequencies.
    mask
        A `configuration_mask`.
    groups, n_groups
        Labels from 0 and their number, for one mean in each group and a common covariance. All
        groups start at one mean, so first subtract each one's median.
    key, n_init, max_iter
        The seed, the number of starts, and the most steps for each.
    share
        The share of the weights to keep.
    floor
        A start is set aside if a coordinate's standard deviation, given those before it, is less.

    Returns
    -------
    TrimmedFit
        The estimates, the weights that they keep, and the status.
    """
    (y,) = floats(y)
    weights, d = unit_weights(weights, len(y), y.dtype), y.shape[1]
    # A unit of weight 0 keeps its values for the derivative in that weight, if they are sound.
    real, sound = weights[:, None] > 0, jnp.abs(y) < jnp.finfo(y.dtype).max ** 0.25
    searched, y = (jnp.where(kept, y, y[weights.argmax()]) for kept in (real, real | sound))
    mask = jnp.ones((d, d), bool) if mask is None else mask

    algorithm, units = _Concentration(mask, share, floor, n_groups), _Units(y, groups)
    strategy = _TrimmingStrategy(lax.stop_gradient(algorithm), max_iter, n_init)
    loop = CompiledLoop(*lax.stop_gradient((_Units(searched, groups), weights)))
    searching = search if len(y) <= TRIMMING_SIZES.most_unsampled else _search_with_exchanges
    best = at_fixed_point(searching(strategy, loop, key).winner(), algorithm, units, weights)
    mean, covariance = best.parameters
    kept = algorithm.kept(best.parameters, units, weights)
    return TrimmedFit(mean, covariance, kept, best.score, best.converged, best.n_iter)


def blame(
    residual: Float[Array, " d"], covariance: Float[Array, "d d"], members: Int[Array, "p b"]
) -> tuple[Int[Array, " p"], Bool[Array, " p"], Float[Array, " p"]]:
    """Leave out one variable after another, each time the one that is most out of place.

    `members` lists each variable's coordinates, padded with −1. For each step, the result holds the
    coordinate of that variable that is furthest from what the rest predict, whether it is too high,
    and the squared distance before the step.
    """
    (p, b), inverse = members.shape, cholesky_factors(covariance)[1]
    spread, is_real = jnp.sqrt(jnp.diagonal(covariance)), members >= 0
    z, inverse = residual / spread, inverse * spread

    def leave_out(state: tuple[Array, Array], _: None) -> tuple[tuple[Array, Array], tuple]:
        precision, gone = state
        pull = times(precision, z)
        pulls = jnp.where(is_real, pull[members], 0)
        blocks = precision[members[:, :, None], members[:, None]]
        blocks = jnp.where(is_real[:, :, None] & is_real[:, None], blocks, 0)
        gain = (times(cholesky_factors(blocks, 0.0).inverse, pulls) ** 2).sum(1)
        j = jnp.where(gone, -1, gain).argmax()
        worst = members[j, divide(pulls[j] ** 2, jnp.diagonal(blocks[j])).argmax()]
        for k in range(b):
            row = jnp.where(is_real[j, k], precision[members[j, k]], 0)
            precision -= jnp.outer(row, divide(row, row[members[j, k]]))
        return (precision, gone.at[j].set(True)), (worst, pull[worst] > 0, (z * pull).sum())

    precision = einsum("ij,il->jl", inverse, inverse)
    return lax.scan(leave_out, (precision, jnp.zeros(p, bool)), length=p)[1]
