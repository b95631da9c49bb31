"""Covariances of variables, and the Huygens decomposition of their inertia."""

from functools import partial
from typing import Literal, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from sda_jax.core.cells import (
    Bins,
    Cells,
    Pieces,
    bins_of,
    expanded,
    gram,
    group_shares,
    mean,
    normalized,
    row_numbers,
    variance,
)
from sda_jax.core.geometry.embedded import Embedded, embed
from sda_jax.core.geometry.knots import Knots, knots_of_bins
from sda_jax.core.geometry.moments import Moments, cell_moments, vector_moments, without_noise
from sda_jax.core.numerics import einsum, root, unit_weights

CovarianceMethod = Literal["mallows", "billard_diday", "billard"]
COVARIANCE_METHODS = ("mallows", "billard_diday", "billard")
Space = TypeVar("Space", Embedded, Knots)


def covariance_moments(
    cells: Cells, weights: Float[Array, " n"], grid: Array | None, method: CovarianceMethod
) -> Moments:
    """The sums behind a covariance matrix of `(n, p)` cells; see `covariance_from_moments`."""
    if method == "mallows":
        if grid is None:
            return cell_moments(cells, weights)
        return vector_moments(embed(cells, grid).vector, weights)
    lower, upper, weight = normalized(cells)
    width = (weight * (upper - lower)).sum(-1)
    ranges = einsum("n,nj,nl->jl", weights, width, width) / 12
    spreads = jnp.diag(einsum("n,nj->j", weights, variance(cells)))
    within = jnp.stack([ranges if method == "billard" else jnp.zeros_like(ranges), spreads])
    return vector_moments(mean(cells)[..., None], weights)._replace(within=within)


def barycenter_shape(bins: Bins, shares: Float[Array, " n"], order: Array | None = None) -> Pieces:
    """The barycenter of one variable's cells, less its mean. See `Knots.sums` for `order`."""
    return knots_of_bins(bins, len(shares)).sums(shares, order=order).shape.pieces()


def shape_products(shapes: Pieces) -> Float[Array, "p p"]:
    """The inner products of `p` stacked results of `barycenter_shape`."""
    return gram(shapes, len(shapes.start), row_numbers(shapes)[0])


def covariance_from_moments(
    moments: Moments, centre_products: Float[Array, "p p"] | None = None
) -> tuple[Float[Array, "p p"], Float[Array, " p"]]:
    """The covariance matrix, and the variances, which are exactly 0 for constant variables.

    Mallows moments without a grid also need the `shape_products` of the variables'
    barycenters. For the other methods, the last of `within` gives the variance (16).
    """
    products = jnp.zeros_like(moments.between) if centre_products is None else centre_products
    matrices = (moments.between + moments.within) / moments.count - products
    magnitude = root((moments.mean**2).sum(-1))
    variances = without_noise(jnp.diagonal(matrices[-1]), magnitude, jnp.diagonal(products))
    return (matrices[0] + matrices[0].T) / 2, variances


@partial(jax.jit, static_argnames="method")
def covariance(
    cells: Cells,
    weights: Float[Array, " n"] | None = None,
    method: CovarianceMethod = "mallows",
    grid: Float[Array, " levels"] | None = None,
) -> Float[Array, "p p"]:
    """The covariance matrix of `(n, p)` cells, with divisor n.

    `"mallows"` is the mean of ∫ (Ψᵢⱼ − Ψ̄ⱼ)(Ψᵢₗ − Ψ̄ₗ) dt; `"billard_diday"` and `"billard"` are
    equations (17) and (18) of Brito (2018). For cells with shared weights, a `grid` that holds all
    their levels is faster.
    """
    if method not in COVARIANCE_METHODS:
        raise ValueError(f"method must be one of {COVARIANCE_METHODS}, not {method!r}.")
    h = expanded(cells)
    weights = unit_weights(weights, len(h.lower), h.lower.dtype)
    moments = covariance_moments(cells, weights, grid, method)
    if method != "mallows" or grid is not None:
        return covariance_from_moments(moments)[0]
    shapes = jax.vmap(lambda x: barycenter_shape(bins_of(x), weights / moments.count), in_axes=1)(h)
    return covariance_from_moments(moments, shape_products(shapes))[0]


class Huygens(NamedTuple):
    """For each group: its weight, and its parts of the between and the within inertia."""

    weight: Float[Array, " groups"]
    between: Float[Array, " groups"]
    within: Float[Array, " groups"]


@partial(jax.jit, static_argnames="n_groups")
def huygens(
    cells: Space,
    weights: Float[Array, " n"],
    groups: Int[Array, " n"],
    order: Array | None = None,
    group_order: Array | None = None,
    *,
    n_groups: int,
) -> Huygens:
    """The decomposition of one variable's inertia, equation (30) of Brito (2018).

    `order` and `group_order` are those that `Knots.sums` takes without and with the groups.
    """
    cells = cells.recentered(weights)
    shares, totals = group_shares(weights, groups, n_groups)
    centres = cells.sums(shares, groups, n_groups, group_order)
    centre = cells.sums(weights / weights.sum(), order=order)
    between = totals * centres.squared_distances(centre)
    return Huygens(totals, between, cells.scatter(centres, weights, groups))
