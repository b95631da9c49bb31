"""Cheap, rough ascents that bring many starts of a Skew-Normal fit near their maxima at once.

A step costs two matrix products in float32 for all starts together, where Newton's step costs a
Gram matrix and a solution for each. The steps are Adam's (Kingma and Ba, 2015), on the objective
of `skew_profile`. Newton's steps then finish the best few.
"""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike
from jaxtyping import Float

from sda_jax.core.likelihoods.skew_normal import penalty
from sda_jax.core.likelihoods.skew_profile import MAX_ALPHA, Whitening, angle_of, profile_of
from sda_jax.core.numerics import block_size, einsum, log_ndtr, over_blocks
from sda_jax.core.solvers import Runs, new_runs

N_STEPS = 45
FIRST_ALPHA = 3.0
# Few units can have a maximum near the bound that a lower one hides, above all under a penalty. So
# on up to this many, every fourth start keeps a steep α*.
STEEP_UNITS, STEEP_ALPHA = 512, 16.0
# The shares of the gradient's running mean, and of its square's, that a step keeps.
MEMORY = 0.7
_BLOCK = 1024


class _Starts(NamedTuple):
    """The parameters of `skew_profile`, with the starts on the last axis."""

    v: Float[Array, "d starts"]
    log_alpha: Float[Array, "1 starts"]
    log_spread: Float[Array, "1 starts"]
    c: Float[Array, "m starts"]


# The length of the first step in each parameter. The last is a twentieth of it.
_FIRST_STEPS = {"v": 0.25, "log_alpha": 0.3, "log_spread": 0.05, "c": 0.1}


def _multiplier(starts: _Starts, mask: Array) -> Float[Array, " starts"]:
    """Give λ. It gives the spread that is asked for if v is shared equally among some blocks."""
    in_block, variance = einsum("ij,js->is", mask, starts.v**2), jnp.exp(2 * starts.log_spread[0])
    n_blocks = 1 / (starts.v**2 * in_block).sum(0)
    least = lax.stop_gradient(-0.24 / in_block.max(0))  # below which τ soon has no solution
    return jnp.maximum(n_blocks * (1 - variance) / variance**2, least)


def _without_data(starts: _Starts, whitening: Whitening, strength: Array) -> tuple[Array, Array]:
    """Give the objective's terms that need only the moments, and the slopes inside Φ."""
    alpha, multiplier = jnp.exp(starts.log_alpha[0]), _multiplier(starts, whitening.mask)
    profile = profile_of(starts.v, alpha, multiplier, starts.c, whitening)
    return profile.gain(whitening) - penalty(alpha**2, strength), profile.slope


def _gradient(
    starts: _Starts, whitening: Whitening, features: Array, shares: Array, strength: Array
) -> _Starts:
    """Give each start's gradient, along the sphere on which its direction lies."""
    (value, slopes), pull = jax.vjp(lambda x: _without_data(x, whitening, strength), starts)

    def block(some: Array, shares: Array) -> Array:
        rises = jax.grad(lambda tilts: log_ndtr(tilts).sum())(einsum("nj,js->ns", some, slopes))
        return einsum("jn,ns->js", some.T * shares, rises)

    (gradient,) = pull(
        (jnp.ones_like(value), over_blocks(block, features, shares, block_size(_BLOCK)))
    )
    return gradient._replace(v=gradient.v - starts.v * (starts.v * gradient.v).sum(0))


def _admissible(starts: _Starts, n_units: int) -> _Starts:
    steep = (jnp.arange(starts.v.shape[1]) % 4 == 3) & (n_units <= STEEP_UNITS)
    least = jnp.where(steep, math.log(STEEP_ALPHA), -jnp.inf)
    return starts._replace(
        v=starts.v * lax.rsqrt((starts.v**2).sum(0)),
        log_alpha=jnp.clip(starts.log_alpha, least, math.log(MAX_ALPHA)),
    )


def _points(starts: _Starts, mask: Array) -> Float[Array, "starts point"]:
    multiplier = _multiplier(starts, mask)[None]
    angle = angle_of(jnp.exp(starts.log_alpha), nearest=0.9995)
    return jnp.concatenate([starts.v, angle, multiplier, starts.c]).T


def screened(
    directions: Float[Array, "starts d"],
    whitening: Whitening,
    features: Float[Array, "n d+m+1"],
    weights: Float[Array, " n"],
    strength: ArrayLike,
) -> Runs[Float[Array, "starts point"]]:
    """Climb from some white directions, and give the points that are reached, with their scores."""
    (count, d), n, dtype = directions.shape, len(weights), features.dtype
    # Padding may lie too far from the units for float32.
    features, shares = jnp.where(weights[:, None] > 0, features, 0), weights / weights.sum()
    directions, whitening, features, shares, strength = jax.tree.map(
        lambda x: jnp.asarray(x, jnp.float32), (directions, whitening, features, shares, strength)
    )

    def step(carry: tuple[_Starts, _Starts, _Starts], rate: Array) -> tuple[tuple, None]:
        starts, mean, square = carry
        gradient = _gradient(starts, whitening, features, shares, jnp.asarray(strength))
        mean = jax.tree.map(lambda old, new: MEMORY * old + (1 - MEMORY) * new, mean, gradient)
        square = jax.tree.map(
            lambda old, new: MEMORY * old + (1 - MEMORY) * (new**2).sum(0), square, gradient
        )
        moved = (
            x + rate * _FIRST_STEPS[name] * m * lax.rsqrt(s + 1e-20)
            for name, x, m, s in zip(_Starts._fields, starts, mean, square, strict=True)
        )
        return (_admissible(_Starts(*moved), n), mean, square), None

    row = jnp.zeros((1, count), jnp.float32)
    shifts = row.repeat(len(whitening.gram) - d - 1, 0)
    starts = _admissible(_Starts(directions.T, row + math.log(FIRST_ALPHA), row, shifts), n)
    zeros = jax.tree.map(jnp.zeros_like, starts), jax.tree.map(lambda _: row[0], starts)
    rates = [(1 - 0.95 * t / N_STEPS) / (1 - MEMORY**t) ** 0.5 for t in range(1, N_STEPS + 1)]
    (starts, _, _), _ = lax.scan(step, (starts, *zeros), jnp.array(rates, jnp.float32))
    value, slopes = _without_data(starts, whitening, jnp.asarray(strength))

    def tilt(some: Array, shares: Array) -> Array:
        return einsum("n,ns->s", shares, log_ndtr(einsum("nj,js->ns", some, slopes)))

    score = value + over_blocks(tilt, features, shares, block_size(_BLOCK))
    runs = new_runs(_points(starts, whitening.mask).astype(dtype), dtype)
    return runs._replace(score=score.astype(dtype))
