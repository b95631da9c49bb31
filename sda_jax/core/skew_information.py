"""Standard errors of a Skew-Normal fit."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from sda_jax.core.linalg import factor, invert_lower, times
from sda_jax.core.numerics import einsum
from sda_jax.core.skew_normal import FreeParameters, free_to_centered, penalty, quadratic_and_tilt
from sda_jax.core.skew_profile import Data, raw_sums, tilt_sums


def _slope(fit: FreeParameters) -> Array:
    """The coefficients of (y, 1) inside Φ."""
    d = len(fit.a)
    tilts = quadratic_and_tilt(jnp.eye(d + 1, d, dtype=fit.a.dtype), *fit)[1]
    return tilts.at[:d].add(-tilts[d])


def _white(a: Array) -> FreeParameters:
    return FreeParameters(jnp.zeros_like(a), jnp.eye(len(a), dtype=a.dtype), a)


def information_sums(y: Array, weights: Array, fit: FreeParameters) -> tuple[Array, ...]:
    """All that the information needs of the units: sums over (z, 1), where z is y made white."""
    data = Data(times(invert_lower(fit.cholesky), y - fit.mean), y[:, :0])
    none = y[:0]
    return raw_sums(data, weights, none), *tilt_sums(data, weights, none, _slope(_white(fit.a)))[1:]


def skew_normal_standard_errors(
    sums: tuple[Array, ...], mask: Array, fit: FreeParameters, penalized: Array
) -> tuple[Array, ...]:
    """Those of the mean, the covariance and the skewness, from the observed information.

    The Hessian is taken in the free chart, in the fit's own white coordinates, and carried over by
    the delta method. It is not valid on the bound of α*, or where the skewness is 0.
    """
    (gram, first, second), count = sums, sums[0][-1, -1]
    d, (rows, columns) = len(fit.a), jnp.tril_indices(len(fit.a))
    free = jnp.concatenate([jnp.ones(2 * d, bool), mask[rows, columns]])

    def white(step: Array) -> FreeParameters:
        step = jnp.where(free, step, 0)
        root = jnp.eye(d, dtype=gram.dtype).at[rows, columns].add(step[2 * d :])
        return FreeParameters(step[:d], root, fit.a + step[d : 2 * d])

    def centred(step: Array) -> Any:
        mean, root, a = white(step)
        return free_to_centered(fit.cholesky @ mean, fit.cholesky @ root, a)

    # A quadratic has the same mean over the units as over these 2d points with their moments.
    centre = gram[-1, :d] / count
    spokes = d**0.5 * factor(gram[:d, :d] / count - jnp.outer(centre, centre))[0].T
    points, slope = centre + jnp.vstack([spokes, -spokes]), _slope(_white(fit.a))

    def loss(step: Array) -> Array:
        """Minus the likelihood, to second order."""
        moved = white(step)
        change = _slope(moved) - slope
        tilt = einsum("i,i->", change, first + times(second, change) / 2)
        quadratic = count * quadratic_and_tilt(points, *moved)[0].mean()
        return penalty((moved.a**2).sum(), penalized) - quadratic - tilt

    zero = jnp.zeros(len(free), gram.dtype)
    information = jax.hessian(loss)(zero) + jnp.diag(~free).astype(gram.dtype)
    spread = factor(information)[1]
    moves = jax.vmap(lambda step: jax.jvp(centred, (zero,), (step,))[1])(spread)
    return tuple(jnp.sqrt((move**2).sum(0)) for move in moves)
