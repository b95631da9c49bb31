"""Trimmed likelihood for the Gaussian model (Duarte Silva, Filzmoser and Brito, 2018).

The fit is that of the most likely share of the units. Without a mask, it is Rousseeuw's minimum
covariance determinant.
"""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from sda_jax.core.likelihoods.gaussian import masked, squared_mahalanobis
from sda_jax.core.likelihoods.gaussian_fit import fit_gaussian
from sda_jax.core.numerics import (
    count_of_groups,
    divide,
    einsum,
    factor,
    floats,
    screened,
    times,
    unit_weights,
    units_at,
)
from sda_jax.core.solvers import Runs, race

SAMPLE_SIZE = 1024
LANES = 8
FINALISTS = 4


class TrimmedFit(NamedTuple):
    """The estimates from the `kept` part of each unit's weight, without corrections.

    If every start was singular, `log_likelihood` is NaN.
    """

    mean: Float[Array, "... d"]
    covariance: Float[Array, "d d"]
    kept: Float[Array, " n"]
    log_likelihood: Float[Array, ""]
    converged: Bool[Array, ""]
    n_iter: Int[Array, ""]


def nearest_share(squares: Array, weights: Array, share: Array | float) -> Float[Array, " n"]:
    """The weights of the nearest units, up to a `share` of all. Units at the limit share the rest.

    Non-negative floats sort as their bits do, so the limit is found bit by bit, without a sort.
    """
    keys = lax.bitcast_convert_type(jnp.abs(squares).astype(jnp.float32), jnp.int32)
    wanted = share * weights.sum() * (1 - jnp.finfo(weights.dtype).eps)

    def narrow(i: Array, limit: Array) -> Array:
        trial = limit | (jnp.int32(2**30) >> i.astype(jnp.int32))
        return jnp.where(jnp.where(keys < trial, weights, 0).sum() < wanted, trial, limit)

    limit = lax.fori_loop(0, 31, narrow, jnp.int32(0))
    below, at = jnp.where(keys < limit, weights, 0), jnp.where(keys == limit, weights, 0)
    return below + at * jnp.minimum(divide(share * weights.sum() - below.sum(), at.sum()), 1)


def _starts(key: Array, y: Array, weights: Array, mask: Array, count: int) -> tuple[Array, Array]:
    """Fits to minimal subsets, in turn with diagonal fits to three units.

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
    return mean, jnp.where(diagonal[:, None, None], ridge, scatter + 1e-3 * ridge)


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

    Parameters
    ----------
    weights, mask, groups, n_groups
        As for `fit_gaussian`. All groups start at one mean, so first subtract each one's median.
    floor
        A start is set aside if a coordinate's standard deviation, given those before it, is less.
    """
    (y,) = floats(y)
    weights, d = unit_weights(weights, len(y), y.dtype), y.shape[1]
    y = jnp.where(weights[:, None] > 0, y, y[weights.argmax()])
    mask = jnp.ones((d, d), bool) if mask is None else mask

    def kept(data: tuple, weights: Array, state: tuple[Array, Array]) -> Array:
        y, groups = data
        mean = state[0] if groups is None else state[0][groups]
        return nearest_share(squared_mahalanobis(y, mean, state[1]), weights, share)

    def run(data: tuple, weights: Array, starts: tuple[Array, Array], *plan: Any) -> Runs:
        def concentrate(state: tuple[Array, Array], _: Array) -> tuple[tuple[Array, Array], Array]:
            fit = fit_gaussian(data[0], kept(data, weights, state), mask, data[1], n_groups)
            flat = (jnp.diagonal(fit.cholesky) <= floor).any()
            return fit[:2], jnp.where(flat, jnp.nan, fit.log_likelihood)

        tol = jnp.sqrt(jnp.finfo(y.dtype).eps) / 16 * weights.sum()
        return race(jax.vmap(concentrate), starts, max_iter, tol, *plan)

    few = screened((y, groups), weights, SAMPLE_SIZE)
    mean, covariance = _starts(key, few[0][0], few[1], mask, n_init)
    mean = (
        mean if groups is None else jnp.repeat(mean[:, None], count_of_groups(groups, n_groups), 1)
    )
    runs = run(*few, (mean, covariance), ((n_init, 2), (n_init // 8, 8)), LANES)
    if len(few[1]) < len(y):
        runs = run((y, groups), weights, runs.best(FINALISTS).state, ((FINALISTS, 2),), 1)
    (mean, covariance), *status = runs.best(1).take(0)
    return TrimmedFit(mean, covariance, kept((y, groups), weights, (mean, covariance)), *status)


def blame(
    residual: Float[Array, " 2p"], covariance: Float[Array, "2p 2p"]
) -> tuple[Int[Array, " p"], Bool[Array, " p"], Float[Array, " p"]]:
    """Leave out one interval variable after another, each time the one that is most out of place.

    For each step it gives the coordinate of that variable that is furthest from what the rest
    predict, whether it is too high, and the squared distance before the step.
    """
    p, inverse = len(residual) // 2, factor(covariance)[1]
    spread = jnp.sqrt(jnp.diagonal(covariance))
    z, inverse = residual / spread, inverse * spread

    def leave_out(state: tuple[Array, Array], _: None) -> tuple[tuple[Array, Array], tuple]:
        precision, gone = state
        pull, own = times(precision, z), jnp.diagonal(precision)
        both = jnp.diagonal(precision, p)
        slope = divide(both, own[:p])
        gain = divide(pull[:p] ** 2, own[:p])
        gain += divide((pull[p:] - slope * pull[:p]) ** 2, own[p:] - slope * both)
        j = jnp.where(gone, -1, gain).argmax()
        worst = jnp.where(pull[j] ** 2 / own[j] >= pull[j + p] ** 2 / own[j + p], j, j + p)
        for i in (j, j + p):
            precision -= jnp.outer(precision[i], precision[i] / precision[i, i])
        return (precision, gone.at[j].set(True)), (worst, pull[worst] > 0, (z * pull).sum())

    precision = einsum("ij,il->jl", inverse, inverse)
    return lax.scan(leave_out, (precision, jnp.zeros(p, bool)), length=p)[1]
