"""The observed information of a Skew-Normal fit.

It is taken in the fit's own white coordinates, over the mean, the free entries of the inverse
Cholesky factor, and `a`. It is not valid on the bound of α*, or where the skewness is 0.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int

from sda_jax.core.likelihoods.skew_normal import (
    CenteredParameters,
    FreeParameters,
    free_to_centered,
    penalty,
    quadratic_and_tilt,
)
from sda_jax.core.likelihoods.skew_profile import Observations, raw_sums, tilt_sums
from sda_jax.core.numerics import cholesky_factors, einsum, invert_lower, take_rows, times

# The number of directions that are differentiated at once.
DIRECTIONS = 64
# The rows and the columns of the free entries in the lower triangle.
Entries = tuple[Int[Array, " entries"], Int[Array, " entries"]]


class InformationSums(NamedTuple):
    """Weighted sums over the units' vectors v = (z, 1), where z is y whitened by the fit."""

    gram: Float[Array, "d+1 d+1"]  # of v·vᵀ
    first: Float[Array, " d+1"]  # of v times the first derivative of ln Φ at the unit's tilt
    second: Float[Array, "d+1 d+1"]  # of v·vᵀ times its second derivative


def _moved(a: Array, step: Float[Array, " m"], entries: Entries) -> tuple[Array, Array, Array]:
    """The mean, L⁻¹ and `a` at a `step` from the fit, whose white values are 0, I and `a`.

    The step lists the changes of the mean, of `a`, and of the free `entries` of L⁻¹.
    """
    d = len(a)
    mean = step[:d]
    inverse = jnp.eye(d, dtype=a.dtype).at[entries].add(step[2 * d :])
    return mean, inverse, a + step[d : 2 * d]


def _tilt_coefficients(mean: Array, inverse: Array, a: Array) -> Float[Array, " d+1"]:
    """The coefficients of (y, 1) inside Φ, from the tilt at the unit vectors and at 0."""
    d = len(a)
    _, tilts = quadratic_and_tilt(jnp.eye(d + 1, d, dtype=a.dtype), mean, inverse, a)
    return tilts.at[:d].add(-tilts[d])


def _fitted_tilt_coefficients(a: Array) -> Float[Array, " d+1"]:
    """The coefficients of (z, 1) inside Φ at the fit itself."""
    return _tilt_coefficients(jnp.zeros_like(a), jnp.eye(len(a), dtype=a.dtype), a)


def information_sums(
    y: Float[Array, "n d"], weights: Float[Array, " n"], fit: FreeParameters
) -> InformationSums:
    """Sum all that the information needs of the units. The sums of several batches add up."""
    white = times(invert_lower(fit.cholesky), y - fit.mean)
    no_design, no_coefficients = y[:, :0], y[:0]
    data = Observations(white, no_design)
    gram = raw_sums(data, weights, no_coefficients)
    _, first, second = tilt_sums(data, weights, no_coefficients, _fitted_tilt_coefficients(fit.a))
    return InformationSums(gram, first, second)


def information(
    sums: InformationSums, entries: Entries, a: Float[Array, " d"], strength: Float[Array, ""]
) -> Float[Array, "m m"]:
    """The observed information of the fit that has this `a`, under a penalty of this `strength`.

    Its `m` parameters are the mean, `a`, and the free `entries` of L⁻¹, in that order.
    """
    gram, count, d = sums.gram, sums.gram[-1, -1], len(a)
    # A quadratic has the same mean over the units as over these 2d points with their moments.
    centre = gram[-1, :d] / count
    offsets = d**0.5 * cholesky_factors(gram[:d, :d] / count - jnp.outer(centre, centre)).lower.T
    points = centre + jnp.vstack([offsets, -offsets])
    fitted = _fitted_tilt_coefficients(a)

    def loss(step: Array) -> Array:
        """Minus the penalised log-likelihood, to second order."""
        mean, inverse, new_a = _moved(a, step, entries)
        change = _tilt_coefficients(mean, inverse, new_a) - fitted
        tilt_term = einsum("i,i->", change, sums.first + times(sums.second, change) / 2)
        quadratics, _ = quadratic_and_tilt(points, mean, inverse, new_a)
        quadratic_term = count * quadratics.mean()
        return penalty((new_a**2).sum(), strength) - quadratic_term - tilt_term

    rows, _ = entries
    axes = jnp.eye(2 * d + len(rows), dtype=a.dtype)
    return _derivatives_along(jax.grad(loss), axes)


def _derivatives_along[Result](function: Callable[[Array], Result], directions: Array) -> Result:
    """The derivatives of `function` at 0 along each row of `directions`, stacked.

    The rows are padded to batches of one size, since a remainder would be compiled apart.
    """
    _, derivative = jax.linearize(function, 0 * directions[0])
    n = len(directions)
    batch_size = min(n, DIRECTIONS)
    padded = jnp.pad(directions, [(0, -n % batch_size), (0, 0)])
    return take_rows(lax.map(derivative, padded, batch_size=batch_size), slice(n))


def standard_errors(
    spread: Float[Array, "m m"], entries: Entries, fit: FreeParameters
) -> CenteredParameters:
    """The standard errors of the mean, covariance and skewness, by the delta method.

    `spread` is the inverse of the Cholesky factor of the `information`.
    """

    def centred(step: Array) -> CenteredParameters:
        mean, inverse, a = _moved(fit.a, step, entries)
        cholesky = 2 * fit.cholesky - einsum("ij,jk->ik", fit.cholesky, inverse)  # to first order
        return free_to_centered(times(fit.cholesky, mean), cholesky, a)

    moves = _derivatives_along(centred, spread)
    return jax.tree.map(lambda move: jnp.sqrt((move**2).sum(0)), moves)
