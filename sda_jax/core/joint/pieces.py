"""Joint cells as mixtures of pieces, and the distribution within each piece."""

from functools import reduce
from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float

from sda_jax.core.cells import Histograms, bin_weights, cdf
from sda_jax.core.numerics import Leaf, divide, einsum, nonnegative, root


class JointCells(NamedTuple):
    """Distributions of `d` components, each a mixture of `k` pieces. Pieces of weight 0 pad them.

    Attributes
    ----------
    mean, covariance
        The moments within each piece.
    lower, upper
        The corners of a box that holds each piece.
    weight
        Each piece's share of its cell. They add up to 1.
    """

    mean: Float[Leaf, "... k d"]
    covariance: Float[Leaf, "... k d d"]
    lower: Float[Leaf, "... k d"]
    upper: Float[Leaf, "... k d"]
    weight: Float[Leaf, "... k"]


class JointMoments(NamedTuple):
    """The means and the covariance matrices of some distributions."""

    mean: Float[Leaf, "... d"]
    covariance: Float[Leaf, "... d d"]

    def variances(self) -> Float[Leaf, "... d"]:
        """The variance of each component."""
        return self.covariance.diagonal(axis1=-2, axis2=-1)

    def correlations(self) -> Float[Leaf, "... d d"]:
        """The correlation of each two components, or 0 if one of them is constant."""
        xp = self.covariance.__array_namespace__()
        variances = self.variances()
        deviations = xp.sqrt(xp.where(variances == 0, 1, variances))
        return xp.clip(self.covariance / deviations[..., :, None] / deviations[..., None, :], -1, 1)


def matrix_product(a: Float[Array, "... i j"], b: Float[Array, "... j l"]) -> Array:
    """The products of many tiny matrices, for which this is quicker than XLA's own."""
    return reduce(jnp.add, (a[..., :, j, None] * b[..., None, j, :] for j in range(a.shape[-1])))


def centred_means(cells: JointCells) -> tuple[Float[Array, "... d"], Float[Array, "... k d"]]:
    """Each cell's mean, and its pieces' means less that. A constant component gives exact zeros."""
    origin = cells.mean[..., 0, :]
    gaps = cells.mean - origin[..., None, :]
    shift = (cells.weight[..., None] * gaps).sum(-2)
    return origin + shift, gaps - shift[..., None, :]


def joint_moments(cells: JointCells) -> JointMoments:
    """Each cell's mean, and its covariance: that within its pieces plus that between them."""
    mean, gaps = centred_means(cells)
    products = cells.covariance + gaps[..., :, None] * gaps[..., None, :]
    return JointMoments(mean, (cells.weight[..., None, None] * products).sum(-3))


def piece_bins(cells: JointCells) -> Histograms:
    """Each component of each piece as four bins, which keep its mean and variance within its box.

    Where there is room, the piece is uniform on its mean ± √3 deviations. Otherwise it is uniform
    on each side of its mean, and the shorter side ends at the box. A variance that is too large
    even for the whole box puts point masses at its ends, so a piece of two values is exact.

    Returns
    -------
    Histograms
        Cells of shape `(..., k, d)`. Their bins are the lower end, both sides and the upper end.
    """
    mean, lower, upper = cells.mean, cells.lower, cells.upper
    below, above = mean - lower, upper - mean
    nearest = jnp.minimum(below, above)
    # Sides of the lengths a and b have the variance a·b/3, and point masses at their ends a·b.
    product = 3 * jnp.diagonal(cells.covariance, axis1=-2, axis2=-1)
    fullness = divide(product, below * above)
    eps = jnp.finfo(mean.dtype).eps
    rounding = jnp.minimum(eps**0.75 + 16 * eps * divide(jnp.abs(mean), nearest), 1e-3)
    fills_box = fullness >= 1 - rounding
    at_ends = jnp.where(fullness > 1 + rounding, (fullness - 1) / 2, 0)
    at_ends = jnp.where(fullness >= 3 * (1 - rounding), 1, at_ends)

    reach = jnp.maximum(root(product), divide(product, nearest))
    start = jnp.where(fills_box | (reach >= below), lower, mean - reach)
    stop = jnp.where(fills_box | (reach >= above), upper, mean + reach)
    # Two sides of one length are one bin.
    is_even = jnp.abs(start + stop - 2 * mean) <= rounding * (stop - start)
    middle = jnp.where(is_even, stop, mean)
    share_above = divide(mean - start, stop - start)
    second_side = jnp.where(is_even, 0, share_above)
    weights = [
        at_ends * (1 - share_above),
        (1 - at_ends) * (1 - second_side),
        (1 - at_ends) * second_side,
        at_ends * share_above,
    ]
    return Histograms(
        jnp.stack([start, start, middle, stop], -1),
        jnp.stack([start, middle, stop, stop], -1),
        jnp.stack(weights, -1),
    )


def joint_probability(
    cells: JointCells, low: Float[Array, " d"], high: Float[Array, " d"]
) -> Float[Array, "..."]:
    """Each cell's mass in the box low < x ≤ high, whose limits may be infinite.

    The components are taken to be independent within each piece.
    """
    bins = piece_bins(cells)
    shares = nonnegative(cdf(bins, high) - cdf(bins, low))
    return (cells.weight * shares.prod(-1)).sum(-1)


def grid_weights(
    cells: JointCells, across: Float[Array, " x+1"], up: Float[Array, " y+1"]
) -> Float[Array, "... y x"]:
    """Each cell's mass in the boxes between edges of its first and of its second component."""
    bins = piece_bins(cells)
    first, second = bin_weights(bins[..., 0], across), bin_weights(bins[..., 1], up)
    return einsum("...k,...kx,...ky->...yx", cells.weight, first, second)


def mapped(
    pieces: JointCells,
    matrix: Float[Array, "... k d d"],
    origin: Float[Array, "... k d"],
    target: Float[Array, "... k d"],
) -> JointCells:
    """Each piece after x ↦ target + matrix·(x − origin), in a box around the image of its own."""

    def times(factor: Array, vectors: Array) -> Array:
        return matrix_product(factor, vectors[..., None])[..., 0]

    mean = target + times(matrix, pieces.mean - origin)
    covariance = matrix_product(matrix_product(matrix, pieces.covariance), matrix.mT)
    is_variance = jnp.eye(mean.shape[-1], dtype=bool)
    below, above = pieces.mean - pieces.lower, pieces.upper - pieces.mean
    positive, negative = nonnegative(matrix), nonnegative(-matrix)
    return JointCells(
        mean=mean,
        covariance=jnp.where(
            is_variance, nonnegative(covariance), (covariance + covariance.mT) / 2
        ),
        lower=mean - times(positive, below) - times(negative, above),
        upper=mean + times(positive, above) + times(negative, below),
        weight=pieces.weight,
    )
