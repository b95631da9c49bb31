"""Means and sums of products over units, which can be merged across batches of units."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jax.typing import DTypeLike
from jaxtyping import Array, Float

from sda_jax.core.cells import (
    Cells,
    centered,
    gram,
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

    `between` sums the products of deviations from `mean`. `within` sums any further products,
    which need no centring, such as those of the cells' centred quantile functions.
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
    count, overall = weights.sum(-1), weights.reshape(-1, len(vectors)).sum(0)
    origin = lax.stop_gradient(divide(einsum("n,nqd->qd", overall, vectors), overall.sum()))
    vectors = vectors - origin
    if dtype is not None:
        vectors, weights = vectors.astype(dtype), weights.astype(dtype)
    offset = divide(einsum("...n,nqd->...qd", weights, vectors), count[..., None, None])
    between = einsum("...n,njd,nld->...jl", weights, vectors, vectors) - einsum(
        "...,...jd,...ld->...jl", count, offset, offset
    )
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
    """The moments of `(n, q)` cells about each variable's scalar mean.

    `between` comes from the cells' means. `within[0]` sums the inner products of their centred
    quantile functions and, if `mirrored`, `within[1]` those with the symmetric ones. A `grid` that
    holds all the levels of cells with shared weights makes these one matrix product. With a
    `dtype`, `within` is summed in that precision once the cells are centred.
    """
    n, q = cells.lower.shape[:2]
    cells = normalized(cells)
    shapes, between = centered(cells), vector_moments(mean(cells)[..., None], weights)
    if dtype is not None:
        shapes, weights = jax.tree.map(lambda leaf: leaf.astype(dtype), (shapes, weights))
    if mirrored:
        each_variable = (len(shapes.weight), *shapes.lower.shape[1:])
        shapes = shapes._replace(weight=jnp.broadcast_to(shapes.weight, each_variable))
        shapes = jax.tree.map(lambda *both: jnp.concatenate(both, 1), shapes, symmetric(shapes))
    if grid is None:
        pieces = pieces_of(shapes)
        firsts = row_numbers(pieces)[:, ::q]
        products = gram(pieces, q, firsts[:, :1], firsts if mirrored else None)
        within = einsum("...n,nsjl->...sjl", weights, products)
    else:
        vector = embed(shapes, grid).vector
        vector = vector.reshape(n, -1, q, vector.shape[-1])
        within = einsum("...n,njd,nsld->...sjl", weights, vector[:, 0], vector)
    return between._replace(within=within.astype(between.mean.dtype))


def without_noise(variance: Array, magnitude: Array, cancelled: Array | float = 0.0) -> Array:
    """Zero where a variance is only rounding error.

    The values have the size `magnitude`, and squares of the size `cancelled` were subtracted.
    """
    eps = jnp.finfo(variance.dtype).eps
    return jnp.where(variance <= (4 * eps * magnitude) ** 2 + 64 * eps * cancelled, 0, variance)


def without_constants(products: Array, magnitude: Array, variance: Array | None = None) -> Array:
    """Zero in the rows and columns whose `variance`, by default the diagonal, is only rounding."""
    constant = (
        without_noise(jnp.diagonal(products) if variance is None else variance, magnitude) == 0
    )
    return jnp.where(constant[:, None] | constant, 0, products)
