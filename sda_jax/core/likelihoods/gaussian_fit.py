"""The maximum likelihood fit of the Gaussian model, and its sufficient statistics."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from sda_jax.core.cells import group_shares
from sda_jax.core.geometry import Embedded, Moments, merge_moments, vector_moments
from sda_jax.core.likelihoods.gaussian import is_singular, log_determinant, masked
from sda_jax.core.numerics import (
    LOG_ROOT_2PI,
    checked,
    cholesky_factors,
    count_of_groups,
    floats,
    means_over_blocks,
    root,
    unit_weights,
)


class GaussianFit(NamedTuple):
    """The maximum likelihood estimates of a Gaussian.

    Attributes
    ----------
    mean
        The mean, or a row of means for each group.
    covariance, cholesky
        The covariance and its lower triangular factor, stacked if the masks were.
    log_likelihood
        The maximum of the weighted log-likelihood, or NaN if `singular`.
    singular
        Whether the covariance is singular to working precision, so that no maximum exists.
    """

    mean: Float[Array, "... d"]
    covariance: Float[Array, "... d d"]
    cholesky: Float[Array, "... d d"]
    log_likelihood: Float[Array, "..."]
    singular: Bool[Array, "..."]


def gaussian_at(mean: Array, scatter: Array, count: Array, mask: Array | None) -> GaussianFit:
    """The fit with this `mean`, for units of total weight `count`.

    `scatter` is the unrestricted covariance of their residuals, to which `mask` is applied.
    """
    covariance = masked(scatter, mask)
    cholesky, inverse = cholesky_factors(covariance)
    singular = is_singular(covariance, inverse, jnp.abs(mean).reshape(-1, len(scatter)).max(0))
    per_unit = log_determinant(inverse) - len(scatter) * (LOG_ROOT_2PI + 0.5)
    likelihood = jnp.where(singular, jnp.nan, count * per_unit)
    return GaussianFit(mean, covariance, cholesky, likelihood, singular)


class GaussianStatistics(NamedTuple):
    """The sufficient statistics of a Gaussian with a mean for each group.

    Attributes
    ----------
    counts, means
        Each group's total weight and mean.
    products
        The sums of products of all units' residuals from their own group's mean.
    """

    counts: Float[Array, " groups"]
    means: Float[Array, "groups d"]
    products: Float[Array, "d d"]

    def fit(self, mask: Array | None) -> GaussianFit:
        """The fit with a mean for each group and one covariance."""
        return gaussian_at(self.means, self.products / self.counts.sum(), self.counts.sum(), mask)


def gaussian_statistics(
    y: Float[Array, "n d"],
    weights: Float[Array, " n"],
    groups: Int[Array, " n"] | None,
    n_groups: int,
) -> GaussianStatistics:
    """Sum the sufficient statistics of units. Without `groups`, all are in one group."""
    means = None
    if groups is not None:
        shares, counts = group_shares(weights, groups, n_groups)
        means = Embedded(y).sums(shares, groups, n_groups).vector
        # A second pass removes the rounding of the first, which would hide a constant. It
        # subtracts because XLA would fold an addition into the sum, and round it away again.
        means -= Embedded(means[groups] - y).sums(shares, groups, n_groups).vector

    def block(data: tuple[Array, Array], weights: Array, means: Array | None) -> Moments:
        y, groups = data
        residuals = y if means is None else y - means[groups]
        return vector_moments(residuals[..., None], weights)

    moments = means_over_blocks(block, merge_moments, None, (y, groups), weights, means)
    if means is None:
        return GaussianStatistics(moments.count[None], moments.mean.T, moments.between)
    return GaussianStatistics(counts, means, moments.between)


def merge_gaussian_statistics(a: GaussianStatistics, b: GaussianStatistics) -> GaussianStatistics:
    """The statistics of two sets of units together."""
    # With no products of their own, the merged moments hold just what each group's two means add.
    zero = jnp.zeros((), a.means.dtype)
    both = merge_moments(*(Moments(x.counts, x.means[..., None], zero, zero) for x in (a, b)))
    return GaussianStatistics(
        both.count, both.mean[..., 0], a.products + b.products + both.between.sum(0)
    )


@checked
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
    y
        The `(n, d)` coordinates of the units, such as `to_coordinates` gives.
    weights
        The units' frequencies, equal by default.
    mask
        A `configuration_mask`, or a stack of them, which then share one pass over the data.
    groups, n_groups
        Labels from 0 and their number, to fit one mean for each group and a common covariance. A
        label outside that range gives NaN.

    Returns
    -------
    GaussianFit
        The estimates, their log-likelihood, and whether the covariance is singular.

    Examples
    --------
    >>> from sda_jax import core
    >>> y = jnp.array([[0.0, 0.0], [2.0, 1.0], [4.0, 1.0], [6.0, 2.0]])
    >>> fit = core.fit_gaussian(y)
    >>> print(fit.mean)
    [3. 1.]
    >>> print(fit.covariance.round(2))
    [[5.  1.5]
     [1.5 0.5]]
    """
    (y,) = floats(y)
    weights = unit_weights(weights, len(y), y.dtype)
    fit = gaussian_statistics(y, weights, groups, count_of_groups(groups, n_groups)).fit(mask)
    return fit._replace(mean=fit.mean[0]) if groups is None else fit


def gaussian_standard_errors(
    covariance: Float[Array, "d d"], count: Float[Array, ""], mask: Bool[Array, "d d"]
) -> tuple[Float[Array, " d"], Float[Array, "d d"]]:
    """The standard errors of a fit's mean and covariance, from the information of `count` units."""
    variance = jnp.diagonal(covariance)
    products = jnp.where(mask, jnp.outer(variance, variance) + covariance**2, 0)
    return jnp.sqrt(variance / count), root(products / count)
