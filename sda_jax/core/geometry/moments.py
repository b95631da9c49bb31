"""Means and sums of products over units, which merge across batches of units.

Covariances, regressions and Gaussian fits are all solved from these moments.
"""

from dataclasses import replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jax.typing import DTypeLike
from jaxtyping import Array, Float

from sda_jax.core.cells import (
    Cells,
    centered,
    gram_matrices,
    mean,
    normalized,
    pieces_of,
    row_numbers,
    symmetric,
)
from sda_jax.core.geometry.embedded import embed
from sda_jax.core.numerics import divide, einsum


class Moments(NamedTuple):
    """Weighted sums over units, for `q` variables that each have `d` coordinates.

    Attributes
    ----------
    count
        The units' total weight.
    mean
        Their weighted mean.
    between
        The sums of products of their deviations from `mean`.
    within
        A stack of further sums of products that need no centring, such as those of the cells'
        centred quantile functions.
    """

    count: Float[Array, "..."]  # type: ignore[assignment]
    mean: Float[Array, "... q d"]
    between: Float[Array, "... q q"]
    within: Float[Array, "... s q q"]


def vector_moments(
    vectors: Float[Array, "n q d"], weights: Float[Array, "... n"], dtype: DTypeLike | None = None
) -> Moments:
    """The moments of plain vectors, for one row of unit weights or for several.

    With a `dtype`, the products are in that precision once the vectors are centred.
    """
    count = weights.sum(-1)
    # All rows of weights share one origin, the mean under their total.
    overall = weights.reshape(-1, len(vectors)).sum(0)
    origin = lax.stop_gradient(divide(einsum("n,nqd->qd", overall, vectors), overall.sum()))
    vectors = vectors - origin
    if dtype is not None:
        vectors, weights = vectors.astype(dtype), weights.astype(dtype)
    offset = divide(einsum("...n,nqd->...qd", weights, vectors), count[..., None, None])
    about_origin = einsum("...n,njd,nld->...jl", weights, vectors, vectors)
    between = about_origin - einsum("...,...jd,...ld->...jl", count, offset, offset)
    return Moments(count, origin + offset, between, jnp.zeros_like(between)[..., None, :, :])


def merge_moments(a: Moments, b: Moments) -> Moments:
    """The moments of two batches of units together."""
    count, gap = a.count + b.count, b.mean - a.mean
    share = divide(b.count, count)
    spread = einsum("...,...jd,...ld->...jl", a.count * share, gap, gap)
    centre = a.mean + share[..., None, None] * gap
    return Moments(count, centre, a.between + b.between + spread, a.within + b.within)


def cell_moments(
    cells: Cells,
    weights: Float[Array, "... n"],
    grid: Float[Array, " levels"] | None = None,
    mirrored: bool = False,
    dtype: DTypeLike | None = None,
) -> Moments:
    """The moments of cells about each variable's scalar mean.

    Parameters
    ----------
    cells
        Cells of shape `(n, q)`.
    weights
        One row of unit weights, or several.
    grid
        All the levels of cells with shared weights, which makes `within` one matrix product.
    mirrored
        Whether to sum the products with the symmetric cells too.
    dtype
        The precision in which `within` is summed, once the cells are centred.

    Returns
    -------
    Moments
        `between` comes from the cells' means. `within[0]` sums the inner products of their centred
        quantile functions and, if `mirrored`, `within[1]` sums the inner products of those with the
        symmetric ones.
    """
    n, q = cells.lower.shape[:2]
    cells = normalized(cells)
    shapes = centered(cells)
    of_means = vector_moments(mean(cells)[..., None], weights)
    if dtype is not None:
        shapes, weights = jax.tree.map(lambda leaf: leaf.astype(dtype), (shapes, weights))
    if mirrored:  # the symmetric cells follow as q more variables
        each_variable = (len(shapes.weight), *shapes.lower.shape[1:])
        shapes = replace(shapes, weight=jnp.broadcast_to(shapes.weight, each_variable))
        shapes = jax.tree.map(lambda *both: jnp.concatenate(both, 1), shapes, symmetric(shapes))
    if grid is None:
        pieces = pieces_of(shapes)
        firsts = row_numbers(pieces)[:, ::q]
        products = gram_matrices(pieces, q, firsts[:, :1], firsts if mirrored else None)
        within = einsum("...n,nsjl->...sjl", weights, products)
    else:
        vector = embed(shapes, grid).vector
        vector = vector.reshape(n, -1, q, vector.shape[-1])
        within = einsum("...n,njd,nsld->...sjl", weights, vector[:, 0], vector)
    return of_means._replace(within=within.astype(of_means.mean.dtype))


def without_noise(variance: Array, magnitude: Array, cancelled: Array | float = 0.0) -> Array:
    """Replace a variance by 0 where it is only rounding error.

    The values have the size `magnitude`, and squares of the size `cancelled` were subtracted.
    """
    eps = jnp.finfo(variance.dtype).eps
    return jnp.where(variance <= (4 * eps * magnitude) ** 2 + 64 * eps * cancelled, 0, variance)


def without_constants(
    products: Float[Array, "q q"],
    magnitude: Float[Array, " q"],
    variance: Float[Array, " q"] | None = None,
) -> Float[Array, "q q"]:
    """Set to 0 the rows and columns of variables that are constant but for rounding.

    The variables' values have the size `magnitude`. Their `variance` is the diagonal by default.
    """
    if variance is None:
        variance = jnp.diagonal(products)
    constant = without_noise(variance, magnitude) == 0
    return jnp.where(constant[:, None] | constant, 0, products)
