"""Covariances of variables, and the Huygens decomposition of their inertia."""

from functools import partial
from typing import Literal, NamedTuple, get_args

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, Shaped

from sda_jax.core.cells import (
    Bins,
    Cells,
    Pieces,
    bins_of,
    expanded,
    gram_matrices,
    group_shares,
    mean,
    normalized,
    row_numbers,
    variance,
)
from sda_jax.core.geometry.embedded import Embedded, embed
from sda_jax.core.geometry.knots import Knots, knots_of_bins
from sda_jax.core.geometry.moments import Moments, cell_moments, vector_moments, without_noise
from sda_jax.core.numerics import checked, einsum, root, unit_weights

CovarianceMethod = Literal["mallows", "billard_diday", "billard"]
COVARIANCE_METHODS: tuple[str, ...] = get_args(CovarianceMethod)


def covariance_moments(
    cells: Cells, weights: Float[Array, " n"], grid: Array | None, method: CovarianceMethod
) -> Moments:
    """The sums over `(n, p)` cells from which `covariance_from_moments` makes their covariances.

    For Billard's two methods, `within` has two layers: what the cells' ranges add to the
    covariances, and a diagonal of the variances within cells. For `"mallows"`, one layer serves
    both ends.
    """
    if method == "mallows":
        if grid is None:
            return cell_moments(cells, weights)
        return vector_moments(embed(cells, grid).vector, weights)
    lower, upper, weight = normalized(cells).arrays
    width = (weight * (upper - lower)).sum(-1)
    ranges = einsum("n,nj,nl->jl", weights, width, width) / 12
    spreads = jnp.diag(einsum("n,nj->j", weights, variance(cells)))
    within = jnp.stack([ranges if method == "billard" else jnp.zeros_like(ranges), spreads])
    return vector_moments(mean(cells)[..., None], weights)._replace(within=within)


def barycenter_shape(bins: Bins, shares: Float[Array, " n"], order: Array | None = None) -> Pieces:
    """The barycenter of one variable's cells, less its mean.

    The units' `shares` add up to 1. `order` sorts the bins by level, if it is known.
    """
    return knots_of_bins(bins, len(shares)).sums(shares, order=order).shape.pieces()


def shape_products(shapes: Pieces) -> Float[Array, "p p"]:
    """The inner products of the centred barycenters of `p` variables, stacked in `shapes`."""
    return gram_matrices(shapes, len(shapes.start), row_numbers(shapes)[0])


def centre_products(cells: Cells, shares: Float[Array, " n"]) -> Float[Array, "p p"]:
    """The `shape_products` of the barycenters of `(n, p)` cells, whose `shares` add up to 1."""

    def centre_of(column: Cells) -> Pieces:
        return barycenter_shape(bins_of(column), shares)

    return shape_products(jax.vmap(centre_of, in_axes=1)(expanded(cells)))


def covariance_from_moments(
    moments: Moments, of_centres: Float[Array, "p p"] | None = None
) -> tuple[Float[Array, "p p"], Float[Array, " p"]]:
    """The covariance matrix and the variances, from the result of `covariance_moments`.

    Mallows moments without a grid also need the `shape_products` of the variables' barycenters. The
    variances are exactly 0 for constant variables. For Billard's two methods they are equation (16)
    of Brito (2018), which is not the matrix's diagonal.
    """
    products = jnp.zeros_like(moments.between) if of_centres is None else of_centres
    matrices = (moments.between + moments.within) / moments.count - products
    magnitude = root((moments.mean**2).sum(-1))
    # The last layer of `within` is for the variances, and the first for the covariances.
    variances = without_noise(jnp.diagonal(matrices[-1]), magnitude, jnp.diagonal(products))
    return (matrices[0] + matrices[0].T) / 2, variances


@checked
@partial(jax.jit, static_argnames="method")
def covariance(
    cells: Shaped[Cells, "n p"],
    weights: Float[Array, " n"] | None = None,
    method: CovarianceMethod = "mallows",
    grid: Float[Array, " levels"] | None = None,
) -> Float[Array, "p p"]:
    """The covariance matrix of several variables, with divisor n.

    Parameters
    ----------
    cells
        Histograms or intervals of shape `(n, p)`.
    weights
        The units' frequencies, equal by default.
    method
        `"mallows"` is the mean of ∫ (Ψᵢⱼ − Ψ̄ⱼ)(Ψᵢₗ − Ψ̄ₗ) dt. `"billard_diday"` and `"billard"`
        are equations (17) and (18) of Brito (2018).
    grid
        For cells with shared weights, all their levels, sorted. It only makes `"mallows"` faster.

    Returns
    -------
    Array
        The symmetric `(p, p)` matrix.
    """
    if method not in COVARIANCE_METHODS:
        raise ValueError(f"method must be one of {COVARIANCE_METHODS}, not {method!r}.")
    table = expanded(cells)
    weights = unit_weights(weights, len(table.lower), table.lower.dtype)
    moments = covariance_moments(cells, weights, grid, method)

    needed = method == "mallows" and grid is None
    products = centre_products(table, weights / moments.count) if needed else None
    matrix, _ = covariance_from_moments(moments, products)
    return matrix


class Huygens(NamedTuple):
    """Each group's part of the inertia. Over all groups, the parts add up to the total.

    Attributes
    ----------
    weight
        The total weight of the group's units.
    between
        That weight times the squared distance from the group's barycenter to the overall one.
    within
        The weighted sum of squared distances from the group's units to its barycenter.
    """

    weight: Float[Array, " groups"]
    between: Float[Array, " groups"]
    within: Float[Array, " groups"]


@checked
@partial(jax.jit, static_argnames="n_groups")
def huygens[Form: (Embedded, Knots)](
    cells: Form,
    weights: Float[Array, " n"],
    groups: Int[Array, " n"],
    order: Array | None = None,
    group_order: Array | None = None,
    *,
    n_groups: int,
) -> Huygens:
    """Decompose one variable's inertia by groups, equation (30) of Brito (2018).

    Parameters
    ----------
    cells
        The `n` cells, as `Embedded` or `Knots`.
    weights
        The units' frequencies.
    groups
        Each unit's label, from 0. A label outside the range gives NaN.
    order, group_order
        For `Knots`, the permutations that sort the bins by level, and by group and then by level,
        if they are known.
    n_groups
        The number of groups.

    Returns
    -------
    Huygens
        Each group's weight, and its between and within inertia.
    """
    cells = cells.recentered(weights)
    shares, totals = group_shares(weights, groups, n_groups)
    centres = cells.sums(shares, groups, n_groups, group_order)
    centre = cells.sums(weights / weights.sum(), order=order)
    between = totals * centres.squared_distances(centre)
    return Huygens(totals, between, cells.scatter(centres, weights, groups))
