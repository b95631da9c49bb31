"""The Gaussian model for interval data (Brito and Duarte Silva, 2012).

An interval variable has two coordinates: its midpoint, and the logarithm of its range. A unit's
vector lists all midpoints and then all log-ranges.
"""

from functools import partial
from typing import Literal

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Shaped

from sda_jax.core.cells import Intervals
from sda_jax.core.geometry import without_noise
from sda_jax.core.numerics import (
    LOG_ROOT_2PI,
    checked,
    cholesky_factors,
    floats,
    times,
)

Configuration = Literal["C1", "C2", "C3", "C4"]
# Whether coordinates may covary across variables, and between midpoints and log-ranges.
CONFIGURATIONS = {
    "C1": (True, True),
    "C2": (False, True),
    "C3": (True, False),
    "C4": (False, False),
}


@checked
def to_coordinates(
    cells: Shaped[Intervals, "... p"], min_range: Array | float = 0.0
) -> Float[Array, "... 2p"]:
    """Convert intervals to the coordinates that the interval models describe.

    Parameters
    ----------
    cells
        Intervals of shape `(..., p)`.
    min_range
        A shorter range is raised to this. Without it, a range of 0 has the log-range −∞.

    Returns
    -------
    Array
        The `p` midpoints and then the `p` log-ranges, on the last axis.
    """
    lower, upper = floats(*cells.arrays)
    width = jnp.where(upper - lower < min_range, min_range, upper - lower)
    return jnp.concatenate([(lower + upper) / 2, jnp.log(width)], axis=-1)


@checked
def from_coordinates(y: Float[Array, "... 2p"]) -> Intervals:
    """Convert midpoints and log-ranges back to intervals.

    Parameters
    ----------
    y
        The `p` midpoints and then the `p` log-ranges, on the last axis.

    Returns
    -------
    Intervals
        The intervals, of shape `(..., p)`.
    """
    midpoint, log_range = jnp.split(y, 2, axis=-1)
    return Intervals(midpoint - jnp.exp(log_range) / 2, midpoint + jnp.exp(log_range) / 2)


def free_entries(configuration: str, p: int) -> list[list[bool]]:
    """Which entries of the covariance a configuration frees, as lists, which need no device."""
    if configuration not in CONFIGURATIONS:
        raise ValueError(
            f"configuration must be one of {list(CONFIGURATIONS)}, not {configuration!r}."
        )
    across_variables, across_kinds = CONFIGURATIONS[configuration]

    def is_free(i: int, j: int) -> bool:
        same_variable, same_kind = i % p == j % p, i // p == j // p
        return (across_variables or same_variable) and (across_kinds or same_kind)

    return [[is_free(i, j) for j in range(2 * p)] for i in range(2 * p)]


def configuration_mask(configuration: Configuration, p: int) -> Bool[Array, "2p 2p"]:
    """Which entries of the covariance matrix of `p` interval variables may be non-zero.

    A masked matrix has a Cholesky factor with the same zeros.

    Parameters
    ----------
    configuration
        `"C1"` frees all entries, `"C2"` those within a variable, `"C3"` those among midpoints and
        among log-ranges, and `"C4"` the diagonal.
    p
        The number of interval variables.

    Returns
    -------
    Array
        A boolean `(2p, 2p)` matrix, true where an entry is free.
    """
    return jnp.array(free_entries(configuration, p))


def log_determinant(cholesky: Float[Array, "... d d"]) -> Float[Array, "..."]:
    """The logarithm of the absolute determinant of triangular matrices."""
    return jnp.log(jnp.abs(jnp.diagonal(cholesky, axis1=-2, axis2=-1))).sum(-1)


def whiten(
    y: Float[Array, "... d"], mean: Float[Array, "... d"], inverse: Float[Array, "... d d"]
) -> tuple[Float[Array, "... d"], Float[Array, "..."]]:
    """The residuals L⁻¹(y − μ), and the logarithm of the Gaussian density's constant factor.

    `inverse` is L⁻¹, the inverse of the covariance's Cholesky factor.
    """
    return times(inverse, y - mean), log_determinant(inverse) - y.shape[-1] * LOG_ROOT_2PI


@checked
@jax.jit
def gaussian_logpdf(
    y: Float[Array, "... d"], mean: Float[Array, "... d"], covariance: Float[Array, "... d d"]
) -> Float[Array, "..."]:
    """The log-density of the multivariate Gaussian.

    Parameters
    ----------
    y
        Points of shape `(..., d)`.
    mean, covariance
        μ of shape `(..., d)` and Σ of shape `(..., d, d)`. Their leading axes broadcast with those
        of `y`.

    Returns
    -------
    Array
        The log-density at each point. It is NaN unless Σ is positive definite.
    """
    y, mean, covariance = floats(y, mean, covariance)
    residual, constant = whiten(y, mean, cholesky_factors(covariance).inverse)
    return constant - (residual**2).sum(-1) / 2


@checked
@jax.jit
def squared_mahalanobis(
    y: Float[Array, "... d"], mean: Float[Array, "... d"], covariance: Float[Array, "... d d"]
) -> Float[Array, "..."]:
    """The squared Mahalanobis distance (y − μ)ᵀ Σ⁻¹ (y − μ).

    Parameters
    ----------
    y
        Points of shape `(..., d)`.
    mean, covariance
        μ of shape `(..., d)` and Σ of shape `(..., d, d)`. Their leading axes broadcast with those
        of `y`.

    Returns
    -------
    Array
        The squared distance of each point. It is NaN unless Σ is positive definite.
    """
    y, mean, covariance = floats(y, mean, covariance)
    residual, _ = whiten(y, mean, cholesky_factors(covariance).inverse)
    return (residual**2).sum(-1)


def standard_noise(key: Array, shape: tuple[int, ...], size: int, *vectors: Array) -> Array:
    """Draw `size` independent standard Gaussian numbers for each of an array of draws.

    That array has `shape` broadcast with the leading axes of the parameter `vectors`.
    """
    shape = jnp.broadcast_shapes(shape, *(vector.shape[:-1] for vector in vectors))
    return jax.random.normal(key, (*shape, size), vectors[0].dtype)


@checked
@partial(jax.jit, static_argnames="shape")
def sample_gaussian(
    key: Array,
    mean: Float[Array, "... d"],
    covariance: Float[Array, "... d d"],
    shape: tuple[int, ...] = (),
) -> Float[Array, "... d"]:
    """Draw independent points from a Gaussian, differentiably in its parameters.

    Parameters
    ----------
    key
        A JAX random key.
    mean, covariance
        μ of shape `(..., d)` and Σ of shape `(..., d, d)`.
    shape
        The leading axes of the draws, which broadcast with those of the parameters.

    Returns
    -------
    Array
        The draws, with their `d` coordinates on the last axis.
    """
    mean, covariance = floats(mean, covariance)
    noise = standard_noise(key, shape, covariance.shape[-1], mean, covariance[..., 0])
    return mean + times(cholesky_factors(covariance).lower, noise)


def masked(scatter: Float[Array, "... d d"], mask: Array | None) -> Float[Array, "... d d"]:
    """The most likely covariance under `mask`, given the residuals' unrestricted one."""
    covariance = (scatter + scatter.mT) / 2
    return covariance if mask is None else jnp.where(mask, covariance, 0)


def is_singular(
    covariance: Float[Array, "... d d"],
    inverse: Float[Array, "... d d"],
    mean: Float[Array, "... d"],
    noise: Array | float = 0,
) -> Bool[Array, "..."]:
    """Whether covariances with the `inverse` factors L⁻¹ are singular to working precision.

    It is judged on the correlations, so that it does not depend on the units of measurement.
    `noise` is any further error in each variance.
    """
    variance = jnp.diagonal(covariance, axis1=-2, axis2=-1)
    constant = without_noise(variance, mean) == 0
    # The trace of the inverse correlation matrix is within a factor d of its largest eigenvalue.
    error = variance * jnp.finfo(variance.dtype).eps ** (2 / 3) + noise
    return constant.any(-1) | ~((inverse**2 * error[..., None, :]).sum((-2, -1)) < 1)
