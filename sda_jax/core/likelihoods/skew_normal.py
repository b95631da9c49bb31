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
from sda_jax.core.numerics import Leaf, einsum, factor, floats, invert_lower, log_ndtr, times

B = math.sqrt(2 / math.pi)
_SKEWNESS = (4 - math.pi) / 2


class FreeParameters(NamedTuple):
    """The mean, the covariance's Cholesky factor, and a vector whose length is Azzalini's α*."""

    mean: Float[Leaf, "... d"]
    cholesky: Float[Leaf, "... d d"]
    a: Float[Leaf, "... d"]


class CenteredParameters(NamedTuple):
    """μ, Σ and γ₁: equations (3) to (5) of Brito (2018)."""

    mean: Float[Array, "... d"]
    covariance: Float[Array, "... d d"]
    skewness: Float[Array, "... d"]


class DirectParameters(NamedTuple):
    """ξ, Ω and α: equation (2) of Brito (2018)."""

    location: Float[Array, "... d"]
    scale: Float[Array, "... d d"]
    shape: Float[Array, "... d"]


def unit_moments(alpha_squared: Array) -> tuple[Array, Array]:
    """For the standard univariate Skew-Normal of shape α: its mean over α, and its variance q."""
    return B / jnp.sqrt(1 + alpha_squared), 1 - B**2 * alpha_squared / (1 + alpha_squared)


def penalty(alpha_squared: Array, strength: Array) -> Array:
    """`strength` times the penalty on α*² of Azzalini and Arellano-Valle (2013)."""
    return strength * 0.875913 * jnp.log1p(0.85625 * alpha_squared)


def _spreads(matrix: Array) -> Array:
    return jnp.sqrt(jnp.diagonal(matrix, axis1=-2, axis2=-1))


def _outer(vector: Array) -> Array:
    return vector[..., :, None] * vector[..., None, :]


def _offset(a: Array) -> tuple[Array, Array]:
    """u = L⁻¹(μ − ξ), and q."""
    ratio, q = unit_moments((a**2).sum(-1, keepdims=True))
    return ratio * a / jnp.sqrt(q), q[..., 0]


@jax.jit
def free_to_centered(mean: Array, cholesky: Array, a: Array) -> CenteredParameters:
    """The centred parameters of `FreeParameters`."""
    cholesky = jnp.tril(cholesky)
    shift = times(cholesky, _offset(a)[0])
    skewness = _SKEWNESS * (shift / jnp.sqrt((cholesky**2).sum(-1))) ** 3
    return CenteredParameters(mean, einsum("...ik,...jk->...ij", cholesky, cholesky), skewness)


@jax.jit
def centered_to_free(mean: Array, covariance: Array, skewness: Array) -> FreeParameters:
    """The free parameters of `CenteredParameters`. `a` is NaN if the skewness is inadmissible."""
    mean, covariance, skewness = floats(mean, covariance, skewness)
    cholesky, inverse = factor(covariance)
    u = times(inverse, _spreads(covariance) * jnp.cbrt(skewness / _SKEWNESS))
    a = u / jnp.sqrt(B**2 - (1 - B**2) * (u**2).sum(-1, keepdims=True))
    return FreeParameters(mean, cholesky, a)


@jax.jit
def free_to_direct(mean: Array, cholesky: Array, a: Array) -> DirectParameters:
    """The direct parameters of `FreeParameters`."""
    mean, cholesky, a = floats(mean, jnp.tril(cholesky), a)
    u, q = _offset(a)
    shift = times(cholesky, u)
    scale = einsum("...ik,...jk->...ij", cholesky, cholesky) + _outer(shift)
    slope = jnp.sqrt(q)[..., None] * times(invert_lower(cholesky).mT, a)
    return DirectParameters(mean - shift, scale, _spreads(scale) * slope)


@jax.jit
def direct_to_free(location: Array, scale: Array, shape: Array) -> FreeParameters:
    """The free parameters of `DirectParameters`."""
    location, scale, shape = floats(location, scale, shape)
    slope = shape / _spreads(scale)
    ratio, q = unit_moments((slope * times(scale, slope)).sum(-1, keepdims=True))
    shift = ratio * times(scale, slope)
    cholesky = factor(scale - _outer(shift))[0]
    return FreeParameters(location + shift, cholesky, times(cholesky.mT, slope) / jnp.sqrt(q))


def quadratic_and_tilt(y: Array, mean: Array, inverse: Array, a: Array) -> tuple[Array, Array]:
    """A quadratic and an affine function of y: the log-density is the first plus ln Φ(second).

    `inverse` is that of the Cholesky factor.
    """
    (u, q), (residual, constant) = _offset(a), whiten(y, mean, inverse)
    r = residual + u
    squares = (r**2).sum(-1) - q * (u * r).sum(-1) ** 2
    return math.log(2) + constant + (jnp.log(q) - squares) / 2, jnp.sqrt(q) * (a * r).sum(-1)


@jax.jit
def skew_normal_logpdf_free(
    y: Float[Array, "... d"],
    mean: Float[Array, "... d"],
    cholesky: Float[Array, "... d d"],
    a: Float[Array, "... d"],
) -> Float[Array, "..."]:
    """The log-density in the free chart, which is the one to optimise or to sample in.

    Only the lower triangle of `cholesky` is read. At `a = 0` it is the Gaussian density.
    """
    y, mean, cholesky, a = floats(y, mean, cholesky, a)
    quadratic, tilt = quadratic_and_tilt(y, mean, invert_lower(cholesky), a)
    return quadratic + log_ndtr(tilt)


@jax.jit
def skew_normal_logpdf(
    y: Float[Array, "... d"],
    mean: Float[Array, "... d"],
    covariance: Float[Array, "... d d"],
    skewness: Float[Array, "... d"],
) -> Float[Array, "..."]:
    """The log-density at centred parameters (Arellano-Valle and Azzalini, 2008).

    Most skewness vectors are inadmissible, and give NaN. The skewness enters by its cube root, so
    no derivative exists where an entry is 0. `skew_normal_logpdf_free` has neither problem.
    """
    return skew_normal_logpdf_free(y, *centered_to_free(mean, covariance, skewness))


@partial(jax.jit, static_argnames="shape")
def sample_skew_normal(
    key: Array,
    mean: Float[Array, "... d"],
    cholesky: Float[Array, "... d d"],
    a: Float[Array, "... d"],
    shape: tuple[int, ...] = (),
) -> Float[Array, "... d"]:
    """Independent draws at `FreeParameters`, differentiable in them.

    Their leading axes are `shape` broadcast with those of the parameters.
    """
    mean, cholesky, a = floats(mean, cholesky, a)
    noise = standard_noise(key, shape, a.shape[-1] + 1, mean, cholesky[..., 0], a)
    half, noise = jnp.abs(noise[..., :1]), noise[..., 1:]
    # Along `a`, a half-normal replaces all but 1/g of the Gaussian noise.
    g = jnp.sqrt(1 + (1 - B**2) * (a**2).sum(-1, keepdims=True))
    noise -= (1 - B**2) / (g * (1 + g)) * (noise * a).sum(-1, keepdims=True) * a
    return mean + times(jnp.tril(cholesky), noise + _offset(a)[0] * (half / B - 1))
