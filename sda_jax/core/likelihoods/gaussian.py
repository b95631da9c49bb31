"""The Gaussian model for interval data (Brito and Duarte Silva, 2012).

An interval variable has two coordinates: its midpoint, and the logarithm of its range. A unit's
vector lists all midpoints and then all log-ranges.
"""

from functools import partial
from typing import Literal, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from sda_jax.core.cells import Intervals, group_shares
from sda_jax.core.geometry import Embedded, Moments, merge_moments, vector_moments, without_noise
from sda_jax.core.numerics import (
    LOG_ROOT_2PI,
    count_of_groups,
    factor,
    floats,
    means_over_blocks,
    root,
    times,
    unit_weights,
)

Configuration = Literal["C1", "C2", "C3", "C4"]
# Whether coordinates may covary across variables, and between midpoints and log-ranges.
CONFIGURATIONS = {
    "C1": (True, True),
    "C2": (False, True),
    "C3": (True, False),
    "C4": (False, False),
}


def to_coordinates(cells: Intervals, min_range: Array | float = 0.0) -> Float[Array, "... 2p"]:
    """The midpoints and log-ranges of `(..., p)` intervals. Ranges are raised to `min_range`."""
    lower, upper = floats(*cells)
    width = jnp.where(upper - lower < min_range, min_range, upper - lower)
    return jnp.concatenate([(lower + upper) / 2, jnp.log(width)], axis=-1)


def from_coordinates(y: Float[Array, "... 2p"]) -> Intervals:
    """The intervals that have these midpoints and log-ranges."""
    midpoint, log_range = jnp.split(y, 2, axis=-1)
    return Intervals(midpoint - jnp.exp(log_range) / 2, midpoint + jnp.exp(log_range) / 2)


def free_entries(configuration: str, p: int) -> list[list[bool]]:
    """`configuration_mask` as lists, which needs no device."""
    if configuration not in CONFIGURATIONS:
        raise ValueError(
            f"configuration must be one of {list(CONFIGURATIONS)}, not {configuration!r}."
        )
    variables, kinds = CONFIGURATIONS[configuration]
    return [
        [(variables or i % p == j % p) and (kinds or i // p == j // p) for j in range(2 * p)]
        for i in range(2 * p)
    ]


def configuration_mask(configuration: Configuration, p: int) -> Bool[Array, "2p 2p"]:
    """Which entries of the covariance matrix of `p` interval variables may be non-zero.

    C1 frees all; C2 only those within a variable; C3 those among midpoints and among log-ranges;
    and C4 the diagonal. A masked matrix has a Cholesky factor with the same zeros.
    """
    return jnp.array(free_entries(configuration, p))


def log_determinant(cholesky: Float[Array, "... d d"]) -> Float[Array, "..."]:
    """ln |det L| of triangular factors."""
    return jnp.log(jnp.abs(jnp.diagonal(cholesky, axis1=-2, axis2=-1))).sum(-1)


def whiten(y: Array, mean: Array, inverse: Array) -> tuple[Array, Array]:
    """L⁻¹(y − μ) from the `inverse` L⁻¹, and the logarithm of the Gaussian density's constant."""
    return times(inverse, y - mean), log_determinant(inverse) - y.shape[-1] * LOG_ROOT_2PI


@jax.jit
def gaussian_logpdf(
    y: Float[Array, "... d"], mean: Float[Array, "... d"], covariance: Float[Array, "... d d"]
) -> Float[Array, "..."]:
    """The multivariate Gaussian log-density. It is NaN unless `covariance` is positive definite."""
    y, mean, covariance = floats(y, mean, covariance)
    residual, constant = whiten(y, mean, factor(covariance)[1])
    return constant - (residual**2).sum(-1) / 2


@jax.jit
def squared_mahalanobis(
    y: Float[Array, "... d"], mean: Float[Array, "... d"], covariance: Float[Array, "... d d"]
) -> Float[Array, "..."]:
    """(y − μ)ᵀ Σ⁻¹ (y − μ)."""
    y, mean, covariance = floats(y, mean, covariance)
    return (whiten(y, mean, factor(covariance)[1])[0] ** 2).sum(-1)


def standard_noise(key: Array, shape: tuple[int, ...], size: int, *vectors: Array) -> Array:
    """`size` Gaussian numbers for each draw of `shape` broadcast with the vectors' batch axes."""
    shape = jnp.broadcast_shapes(shape, *(vector.shape[:-1] for vector in vectors))
    return jax.random.normal(key, (*shape, size), vectors[0].dtype)


@partial(jax.jit, static_argnames="shape")
def sample_gaussian(
    key: Array,
    mean: Float[Array, "... d"],
    covariance: Float[Array, "... d d"],
    shape: tuple[int, ...] = (),
) -> Float[Array, "... d"]:
    """Independent draws, differentiable in the parameters.

    Their leading axes are `shape` broadcast with those of the parameters.
    """
    mean, covariance = floats(mean, covariance)
    noise = standard_noise(key, shape, covariance.shape[-1], mean, covariance[..., 0])
    return mean + times(factor(covariance)[0], noise)


class GaussianFit(NamedTuple):
    """Maximum likelihood estimates. If `singular`, none exist and the likelihood is NaN."""

    mean: Float[Array, "... d"]
    covariance: Float[Array, "... d d"]
    cholesky: Float[Array, "... d d"]
    log_likelihood: Float[Array, "..."]
    singular: Bool[Array, "..."]


def masked(scatter: Float[Array, "... d d"], mask: Array | None) -> Float[Array, "... d d"]:
    """The most likely covariance under `mask`, given the residuals' unrestricted one."""
    covariance = (scatter + scatter.mT) / 2
    return covariance if mask is None else jnp.where(mask, covariance, 0)


def is_singular(covariance: Array, inverse: Array, mean: Array, noise: Array | float = 0) -> Array:
    """Whether covariances with the `inverse` factors L⁻¹ are singular to working precision.

    It is judged on the correlations, so that it does not depend on the units. `noise` is any
    further error in each variance.
    """
    variance = jnp.diagonal(covariance, axis1=-2, axis2=-1)
    constant = without_noise(variance, mean) == 0
    # The trace of the inverse correlation matrix is within a factor d of its largest eigenvalue.
    error = variance * jnp.finfo(variance.dtype).eps ** (2 / 3) + noise
    return constant.any(-1) | ~((inverse**2 * error[..., None, :]).sum((-2, -1)) < 1)


def gaussian_at(mean: Array, scatter: Array, count: Array, mask: Array | None) -> GaussianFit:
    """The fit whose residuals have the unrestricted covariance `scatter`."""
    covariance = masked(scatter, mask)
    cholesky, inverse = factor(covariance)
    singular = is_singular(covariance, inverse, jnp.abs(mean).reshape(-1, len(scatter)).max(0))
    each = log_determinant(inverse) - len(scatter) * (LOG_ROOT_2PI + 0.5)
    likelihood = jnp.where(singular, jnp.nan, count * each)
    return GaussianFit(mean, covariance, cholesky, likelihood, singular)


class Scatter(NamedTuple):
    """Each group's weight and mean, and the sums of products of the residuals of all."""

    counts: Float[Array, " groups"]
    means: Float[Array, "groups d"]
    products: Float[Array, "d d"]

    def fit(self, mask: Array | None) -> GaussianFit:
        """The fit with a mean for each group and one covariance."""
        return gaussian_at(self.means, self.products / self.counts.sum(), self.counts.sum(), mask)


def scatter_of(y: Array, weights: Array, groups: Array | None, n_groups: int) -> Scatter:
    """The sufficient statistics of a Gaussian fit."""
    means = None
    if groups is not None:
        shares, counts = group_shares(weights, groups, n_groups)
        means = Embedded(y).sums(shares, groups, n_groups).vector
        # A second pass removes the rounding of the first, which would hide a constant. It
        # subtracts because XLA would fold an addition into the sum, and round it away again.
        means -= Embedded(means[groups] - y).sums(shares, groups, n_groups).vector

    def block(data: tuple[Array, Array], weights: Array, means: Array | None) -> Moments:
        centred = data[0] if means is None else data[0] - means[data[1]]
        return vector_moments(centred[..., None], weights)

    count, mean, products, _ = means_over_blocks(
        block, merge_moments, None, (y, groups), weights, means
    )
    return (
        Scatter(count[None], mean.T, products)
        if means is None
        else Scatter(counts, means, products)
    )


def merge_scatters(a: Scatter, b: Scatter) -> Scatter:
    """The statistics of two sets of units together."""
    zero = jnp.zeros((), a.means.dtype)
    both = merge_moments(*(Moments(x.counts, x.means[..., None], zero, zero) for x in (a, b)))
    return Scatter(both.count, both.mean[..., 0], a.products + b.products + both.between.sum(0))


@partial(jax.jit, static_argnames="n_groups")
def fit_gaussian(
    y: Float[Array, "n d"],
    weights: Float[Array, " n"] | None = None,
    mask: Bool[Array, "... d d"] | None = None,
    groups: Int[Array, " n"] | None = None,
    n_groups: int | None = None,
) -> GaussianFit:
    """Fit a Gaussian by maximum likelihood, equations (6) and (7) of Brito (2018).

    Parameters
    ----------
    weights
        The units' frequencies.
    mask
        A `configuration_mask`, or a stack of them, which then share one pass over the data.
    groups, n_groups
        Labels from 0 and their number, to fit one mean for each group and a common covariance.
        A label outside that range gives NaN.
    """
    (y,) = floats(y)
    weights = unit_weights(weights, len(y), y.dtype)
    fit = scatter_of(y, weights, groups, count_of_groups(groups, n_groups)).fit(mask)
    return fit._replace(mean=fit.mean[0]) if groups is None else fit


def gaussian_standard_errors(covariance: Array, count: Array, mask: Array) -> tuple[Array, Array]:
    """Those of a fit's mean and covariance, from the observed information of `count` units."""
    variance = jnp.diagonal(covariance)
    products = jnp.where(mask, jnp.outer(variance, variance) + covariance**2, 0)
    return jnp.sqrt(variance / count), root(products / count)
