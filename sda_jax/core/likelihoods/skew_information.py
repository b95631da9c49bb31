"""The observed information of a Skew-Normal fit.

It is taken in the fit's own white coordinates, over the mean, the free entries of the inverse
Cholesky factor, and `a`. It is not valid on the bound of α*, or where the skewness is 0.
"""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from sda_jax.core.likelihoods.skew_normal import (
    FreeParameters,
    free_to_centered,
    penalty,
    quadratic_and_tilt,
)
from sda_jax.core.likelihoods.skew_profile import Observations, raw_sums, tilt_sums
from sda_jax.core.numerics import einsum, factor, invert_lower, times

# The directions that are differentiated at once.
DIRECTIONS = 64
# The rows and the columns of the free entries in the lower triangle.
Entries = tuple[Array, Array]


def _moved(a: Array, step: Array, entries: Entries) -> tuple[Array, Array, Array]:
    d = len(a)
    return step[:d], jnp.eye(d, dtype=a.dtype).at[entries].add(step[2 * d :]), a + step[d : 2 * d]


def _slope(mean: Array, inverse: Array, a: Array) -> Array:
    """The coefficients of (y, 1) inside Φ."""
    d = len(a)
    tilts = quadratic_and_tilt(jnp.eye(d + 1, d, dtype=a.dtype), mean, inverse, a)[1]
    return tilts.at[:d].add(-tilts[d])


def _own_slope(a: Array) -> Array:
    return _slope(jnp.zeros_like(a), jnp.eye(len(a), dtype=a.dtype), a)


def information_sums(y: Array, weights: Array, fit: FreeParameters) -> tuple[Array, ...]:
    """All that the information needs of the units: sums over (z, 1), where z is y made white."""
    data, none = Observations(times(invert_lower(fit.cholesky), y - fit.mean), y[:, :0]), y[:0]
    return raw_sums(data, weights, none), *tilt_sums(data, weights, none, _own_slope(fit.a))[1:]


def information(sums: tuple[Array, ...], entries: Entries, a: Array, penalized: Array) -> Array:
    """The information matrix, from the `information_sums`."""
    (gram, first, second), count, d = sums, sums[0][-1, -1], len(a)
    # A quadratic has the same mean over the units as over these 2d points with their moments.
    centre = gram[-1, :d] / count
    spokes = d**0.5 * factor(gram[:d, :d] / count - jnp.outer(centre, centre))[0].T
    points, slope = centre + jnp.vstack([spokes, -spokes]), _own_slope(a)

    def loss(step: Array) -> Array:
        """Minus the likelihood, to second order."""
        moved = _moved(a, step, entries)
        change = _slope(*moved) - slope
        tilt = einsum("i,i->", change, first + times(second, change) / 2)
        quadratic = count * quadratic_and_tilt(points, *moved)[0].mean()
        return penalty((moved[2] ** 2).sum(), penalized) - quadratic - tilt

    axes = jnp.eye(2 * d + len(entries[0]), dtype=a.dtype)
    return _along(jax.linearize(jax.grad(loss), 0 * axes[0])[1], axes)


def _along(function: Any, directions: Array) -> Any:
    """`vmap` in batches of one size, since a remainder would be compiled apart."""
    n = len(directions)
    padded = jnp.pad(directions, [(0, -n % min(n, DIRECTIONS)), (0, 0)])
    return jax.tree.map(lambda x: x[:n], lax.map(function, padded, batch_size=min(n, DIRECTIONS)))


def standard_errors(spread: Array, entries: Entries, fit: FreeParameters) -> tuple[Array, ...]:
    """Those of the centred parameters by the delta method, from L⁻¹ of the `information`."""

    def centred(step: Array) -> Any:
        mean, inverse, a = _moved(fit.a, step, entries)
        cholesky = 2 * fit.cholesky - einsum("ij,jk->ik", fit.cholesky, inverse)  # to first order
        return free_to_centered(times(fit.cholesky, mean), cholesky, a)

    moves = _along(jax.linearize(centred, 0 * spread[0])[1], spread)
    return tuple(jnp.sqrt((move**2).sum(0)) for move in moves)
