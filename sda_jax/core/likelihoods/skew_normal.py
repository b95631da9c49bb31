"""The multivariate Skew-Normal distribution (Azzalini and Capitanio, 1999), in three charts.

The *direct* parameters are those of its density, and the *centred* ones are its mean, covariance
and marginal skewness. In the *free* chart every point is admissible and every derivative exists.
"""

import math
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from sda_jax.core.likelihoods.gaussian import standard_noise, whiten
from sda_jax.core.numerics import (
    Leaf,
    checked,
    cholesky_factors,
    einsum,
    floats,
    invert_lower,
    log_ndtr,
    times,
)

# The mean b of the half-normal distribution, and the factor in front of the skewness γ₁.
B = math.sqrt(2 / math.pi)
_SKEWNESS = (4 - math.pi) / 2


class FreeParameters(NamedTuple):
    """The parameters of a Skew-Normal in the free chart, where any values are admissible.

    Attributes
    ----------
    mean
        The mean μ.
    cholesky
        The lower triangular factor L of the covariance Σ = L·Lᵀ.
    a
        The direction of skewness in the coordinates L⁻¹(y − μ). Its length is Azzalini's α*.
    """

    mean: Float[Leaf, "... d"]
    cholesky: Float[Leaf, "... d d"]
    a: Float[Leaf, "... d"]


class CenteredParameters(NamedTuple):
    """The centred parameters of a Skew-Normal, equations (3) to (5) of Brito (2018).

    Attributes
    ----------
    mean, covariance
        The mean μ and the covariance Σ.
    skewness
        The skewness γ₁ of each coordinate. Most vectors are inadmissible.
    """

    mean: Float[Array, "... d"]
    covariance: Float[Array, "... d d"]
    skewness: Float[Array, "... d"]


class DirectParameters(NamedTuple):
    """The parameters in the Skew-Normal's density, equation (2) of Brito (2018).

    Attributes
    ----------
    location
        The vector ξ.
    scale
        The positive definite matrix Ω.
    shape
        The vector α, which is 0 for a Gaussian.
    """

    location: Float[Array, "... d"]
    scale: Float[Array, "... d d"]
    shape: Float[Array, "... d"]


def standard_skew_moments(alpha_squared: Array) -> tuple[Array, Array]:
    """The mean over α, and the variance q, of the standard univariate Skew-Normal of shape α."""
    return B / jnp.sqrt(1 + alpha_squared), 1 - B**2 * alpha_squared / (1 + alpha_squared)


def penalty(alpha_squared: Array, strength: Array) -> Array:
    """The penalty on α*² of Azzalini and Arellano-Valle (2013), times `strength`."""
    return strength * 0.875913 * jnp.log1p(0.85625 * alpha_squared)


def _spreads(matrix: Array) -> Array:
    """The square roots of the diagonals of matrices."""
    return jnp.sqrt(jnp.diagonal(matrix, axis1=-2, axis2=-1))


def _outer(vector: Array) -> Array:
    return vector[..., :, None] * vector[..., None, :]


def _offset(a: Float[Array, "... d"]) -> tuple[Float[Array, "... d"], Float[Array, "..."]]:
    """The mean's whitened offset from the location, u = L⁻¹(μ − ξ), and the variance q at α*."""
    ratio, q = standard_skew_moments((a**2).sum(-1, keepdims=True))
    return ratio * a / jnp.sqrt(q), q[..., 0]


@checked
@jax.jit
def free_to_centered(
    mean: Float[Array, "... d"], cholesky: Float[Array, "... d d"], a: Float[Array, "... d"]
) -> CenteredParameters:
    """Convert a Skew-Normal's free parameters to its centred ones.

    Parameters
    ----------
    mean, cholesky, a
        The fields of `FreeParameters`. Only the lower triangle of `cholesky` is read.

    Returns
    -------
    CenteredParameters
        The mean, covariance and skewness of the same distribution.
    """
    cholesky = jnp.tril(cholesky)
    u, _ = _offset(a)
    shift = times(cholesky, u)
    skewness = _SKEWNESS * (shift / jnp.sqrt((cholesky**2).sum(-1))) ** 3
    return CenteredParameters(mean, einsum("...ik,...jk->...ij", cholesky, cholesky), skewness)


@checked
@jax.jit
def centered_to_free(
    mean: Float[Array, "... d"],
    covariance: Float[Array, "... d d"],
    skewness: Float[Array, "... d"],
) -> FreeParameters:
    """Convert a Skew-Normal's centred parameters to its free ones.

    Parameters
    ----------
    mean, covariance, skewness
        The fields of `CenteredParameters`.

    Returns
    -------
    FreeParameters
        The same distribution. `a` is NaN if the skewness is inadmissible.
    """
    mean, covariance, skewness = floats(mean, covariance, skewness)
    cholesky, inverse = cholesky_factors(covariance)
    u = times(inverse, _spreads(covariance) * jnp.cbrt(skewness / _SKEWNESS))
    a = u / jnp.sqrt(B**2 - (1 - B**2) * (u**2).sum(-1, keepdims=True))
    return FreeParameters(mean, cholesky, a)


@checked
@jax.jit
def free_to_direct(
    mean: Float[Array, "... d"], cholesky: Float[Array, "... d d"], a: Float[Array, "... d"]
) -> DirectParameters:
    """Convert a Skew-Normal's free parameters to its direct ones.

    Parameters
    ----------
    mean, cholesky, a
        The fields of `FreeParameters`. Only the lower triangle of `cholesky` is read.

    Returns
    -------
    DirectParameters
        The location, scale and shape of the same distribution.
    """
    mean, cholesky, a = floats(mean, jnp.tril(cholesky), a)
    u, q = _offset(a)
    shift = times(cholesky, u)
    scale = einsum("...ik,...jk->...ij", cholesky, cholesky) + _outer(shift)
    slope = jnp.sqrt(q)[..., None] * times(invert_lower(cholesky).mT, a)
    return DirectParameters(mean - shift, scale, _spreads(scale) * slope)


@checked
@jax.jit
def direct_to_free(
    location: Float[Array, "... d"], scale: Float[Array, "... d d"], shape: Float[Array, "... d"]
) -> FreeParameters:
    """Convert a Skew-Normal's direct parameters to its free ones.

    Parameters
    ----------
    location, scale, shape
        The fields of `DirectParameters`.

    Returns
    -------
    FreeParameters
        The mean, Cholesky factor and vector `a` of the same distribution.
    """
    location, scale, shape = floats(location, scale, shape)
    slope = shape / _spreads(scale)
    ratio, q = standard_skew_moments((slope * times(scale, slope)).sum(-1, keepdims=True))
    shift = ratio * times(scale, slope)
    cholesky = cholesky_factors(scale - _outer(shift)).lower
    return FreeParameters(location + shift, cholesky, times(cholesky.mT, slope) / jnp.sqrt(q))


def quadratic_and_tilt(
    y: Float[Array, "... d"],
    mean: Float[Array, "... d"],
    inverse: Float[Array, "... d d"],
    a: Float[Array, "... d"],
) -> tuple[Float[Array, "..."], Float[Array, "..."]]:
    """The two terms of the log-density, which is quadratic + ln Φ(tilt).

    The first is a quadratic function of y, and the tilt is an affine one. `inverse` is L⁻¹, the
    inverse of the covariance's Cholesky factor.
    """
    alpha_squared = (a**2).sum(-1)
    ratio, q = standard_skew_moments(alpha_squared)
    residual, constant = whiten(y, mean, inverse)
    # The offset u is `reach` times a, so r = residual + u enters by only two sums for each point.
    reach, along = ratio / jnp.sqrt(q), einsum("...d,...d->...", a, residual)
    a_r = along + reach * alpha_squared
    squares = (residual**2).sum(-1) + reach * (along + a_r) - (ratio * a_r) ** 2
    return math.log(2) + constant + (jnp.log(q) - squares) / 2, jnp.sqrt(q) * a_r


@checked
@jax.jit
def skew_normal_logpdf_free(
    y: Float[Array, "... d"],
    mean: Float[Array, "... d"],
    cholesky: Float[Array, "... d d"],
    a: Float[Array, "... d"],
) -> Float[Array, "..."]:
    """The Skew-Normal log-density in the free chart, the one to optimise or to sample in.

    Parameters
    ----------
    y
        Points of shape `(..., d)`.
    mean, cholesky, a
        The fields of `FreeParameters`. Only the lower triangle of `cholesky` is read. Their leading
        axes broadcast with those of `y`.

    Returns
    -------
    Array
        The log-density at each point. At `a = 0` it is the Gaussian's.

    Examples
    --------
    >>> from sda_jax import core
    >>> y, mean, cholesky = jnp.zeros(2), jnp.zeros(2), jnp.eye(2)
    >>> print(f"{core.skew_normal_logpdf_free(y, mean, cholesky, a=jnp.zeros(2)):.3f}")
    -1.838
    """
    y, mean, cholesky, a = floats(y, mean, cholesky, a)
    quadratic, tilt = quadratic_and_tilt(y, mean, invert_lower(cholesky), a)
    return quadratic + log_ndtr(tilt)


@checked
@jax.jit
def skew_normal_logpdf(
    y: Float[Array, "... d"],
    mean: Float[Array, "... d"],
    covariance: Float[Array, "... d d"],
    skewness: Float[Array, "... d"],
) -> Float[Array, "..."]:
    """The Skew-Normal log-density at centred parameters (Arellano-Valle and Azzalini, 2008).

    Most skewness vectors are inadmissible. The skewness enters by its cube root, so no derivative
    exists where an entry is 0. `skew_normal_logpdf_free` has neither problem.

    Parameters
    ----------
    y
        Points of shape `(..., d)`.
    mean, covariance, skewness
        The fields of `CenteredParameters`. Their leading axes broadcast with those of `y`.

    Returns
    -------
    Array
        The log-density at each point, or NaN if the skewness is inadmissible.
    """
    return skew_normal_logpdf_free(y, *centered_to_free(mean, covariance, skewness))


@checked
@partial(jax.jit, static_argnames="shape")
def sample_skew_normal(
    key: Array,
    mean: Float[Array, "... d"],
    cholesky: Float[Array, "... d d"],
    a: Float[Array, "... d"],
    shape: tuple[int, ...] = (),
) -> Float[Array, "... d"]:
    """Draw independent points from a Skew-Normal, differentiably in its parameters.

    Parameters
    ----------
    key
        A JAX random key.
    mean, cholesky, a
        The fields of `FreeParameters`. Only the lower triangle of `cholesky` is read.
    shape
        The leading axes of the draws, which broadcast with those of the parameters.

    Returns
    -------
    Array
        The draws, with their `d` coordinates on the last axis.
    """
    mean, cholesky, a = floats(mean, cholesky, a)
    noise = standard_noise(key, shape, a.shape[-1] + 1, mean, cholesky[..., 0], a)
    half, noise = jnp.abs(noise[..., :1]), noise[..., 1:]
    # Along `a`, a half-normal replaces all but 1/g of the Gaussian noise.
    g = jnp.sqrt(1 + (1 - B**2) * (a**2).sum(-1, keepdims=True))
    noise -= (1 - B**2) / (g * (1 + g)) * (noise * a).sum(-1, keepdims=True) * a
    cholesky = jnp.tril(cholesky)
    u, _ = _offset(a)
    return mean + times(cholesky, noise + u * (half / B - 1))
