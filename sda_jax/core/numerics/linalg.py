"""Cholesky factors and triangular inverses of small matrices, without LAPACK.

On a CPU, a batched LAPACK call in jaxlib waits on its thread pool from within that pool. As many
such calls at once as there are cores, which any `vmap` of two fits can cause, wait for ever.
These loops run over a whole batch at once, and differentiate like any other JAX code.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from sda_jax.core.numerics.arguments import standard_promotion
from sda_jax.core.numerics.arithmetic import divide, einsum

# A larger matrix goes in panels of rows, which puts most of the work in matrix products.
LARGEST_ELIMINATION = 32
PANEL_ROWS, MOST_PANELS = 16, 6


class Cholesky(NamedTuple):
    """The lower triangular factors L of matrices L·Lᵀ, and their inverses L⁻¹."""

    lower: Float[Array, "... d d"]
    inverse: Float[Array, "... d d"]


def _identity_like(matrix: Array) -> Array:
    return jnp.broadcast_to(jnp.eye(matrix.shape[-1], dtype=matrix.dtype), matrix.shape)


def _inverted_pivot(invert: Callable[[Array], Array], pivot: Array, cutoff: float | None) -> Array:
    """`invert(pivot)`. A pivot that is too small gives NaN, or 0 if there is a `cutoff`."""
    usable = pivot > (0 if cutoff is None else cutoff)
    return jnp.where(usable, invert(jnp.where(usable, pivot, 1)), jnp.nan if cutoff is None else 0)


def _factor_in_panels(matrix: Array, cutoff: float | None) -> Cholesky:
    """Eliminate a panel of rows at each step, which all panels share as compiled code."""
    *stack, d, _ = matrix.shape
    n_panels = min(-(-d // PANEL_ROWS), MOST_PANELS)
    height = -(-d // n_panels)
    size = height * n_panels
    identity = jnp.eye(size, dtype=matrix.dtype)
    padded = jnp.broadcast_to(identity, (*stack, size, size)).at[..., :d, :d].set(matrix)

    def eliminate(rows: Array, first: Array) -> tuple[Array, Array]:
        panel = lax.dynamic_slice_in_dim(rows, first, height, -2)
        corner = cholesky_factors(lax.dynamic_slice_in_dim(panel, first, height, -1), cutoff)
        panel = einsum("...ij,...jk->...ik", corner.inverse, panel)
        panel = jnp.where(jnp.arange(2 * size) < first + jnp.arange(height)[:, None], 0, panel)
        columns = lax.optimization_barrier(panel[..., :size].mT)  # else the product is far slower
        return rows - einsum("...ij,...jk->...ik", columns, panel), panel

    augmented = jnp.concatenate([padded, _identity_like(padded)], axis=-1)
    _, panels = lax.scan(eliminate, augmented, jnp.arange(0, size, height))
    rows = jnp.moveaxis(panels, 0, -3).reshape(augmented.shape)
    return Cholesky(rows[..., :d, :d].mT, rows[..., :d, size : size + d])


@jax.jit
def cholesky_factors(matrix: Float[Array, "... d d"], cutoff: float | None = None) -> Cholesky:
    """The Cholesky factors L of symmetric `(..., d, d)` matrices, and their inverses L⁻¹.

    A matrix that is not positive definite gives NaN. With a `cutoff`, a coordinate whose pivot is
    at most that is left out instead, with zeros.
    """
    matrix, d = (matrix + matrix.mT) / 2, matrix.shape[-1]
    if d > LARGEST_ELIMINATION:
        return _factor_in_panels(matrix, cutoff)

    def eliminate(rows: Array, j: Array) -> tuple[Array, Array]:
        scale = _inverted_pivot(lax.rsqrt, rows[..., j, j, None], cutoff)
        row = jnp.where(jnp.arange(2 * d) < j, 0, rows[..., j, :] * scale)
        return rows - row[..., :d, None] * row[..., None, :], row

    # Elimination turns [matrix, I] into [Lᵀ, L⁻¹], one row at each step.
    augmented = jnp.concatenate([matrix, _identity_like(matrix)], axis=-1)
    _, rows = lax.scan(eliminate, augmented, jnp.arange(d))
    rows = jnp.moveaxis(rows, 0, -2)
    return Cholesky(rows[..., :d].mT, rows[..., d:])


def pivot_shortfalls(
    matrix: Float[Array, "... d d"], least: Float[Array, "... d"]
) -> Float[Array, "... d"]:
    """How much to add to the diagonals of covariances for each pivot to reach its `least`.

    A pivot is a coordinate's variance given the coordinates before it, once those have been raised.
    """

    def eliminate(rest: Array, j: Array) -> tuple[Array, Array]:
        row, variance = rest[..., j, :], rest[..., j, j]
        pivot = jnp.maximum(variance, least[..., j])
        ratios = divide(row, pivot[..., None])
        shortfall = jnp.where(least[..., j] > 0, pivot - variance, 0)
        return rest - ratios[..., :, None] * row[..., None, :], shortfall

    _, shortfalls = lax.scan(eliminate, matrix, jnp.arange(matrix.shape[-1]))
    return jnp.moveaxis(shortfalls, 0, -1)


@jax.custom_jvp
@jax.jit
def invert_lower(lower: Float[Array, "... d d"]) -> Float[Array, "... d d"]:
    """The inverses of the lower triangles of `(..., d, d)` matrices."""
    lower = jnp.tril(lower)

    def eliminate(rows: Array, j: Array) -> tuple[Array, Array]:
        row = rows[..., j, :] / lower[..., j, j, None]
        return rows - lower[..., :, j, None] * row[..., None, :], row

    _, rows = lax.scan(eliminate, _identity_like(lower), jnp.arange(lower.shape[-1]))
    return jnp.moveaxis(rows, 0, -2)


@invert_lower.defjvp
@standard_promotion()
def _invert_lower_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    """Two products take the place of the loop's own derivative."""
    inverse = invert_lower(*primals)
    moved = einsum("...ij,...jk->...ik", inverse, jnp.tril(*tangents))
    return inverse, -einsum("...ij,...jk->...ik", moved, inverse)


def times(matrix: Float[Array, "... m d"], vector: Float[Array, "... d"]) -> Float[Array, "... m"]:
    """Multiply matrices by vectors, broadcasting their leading axes."""
    return einsum("...ij,...j->...i", matrix, vector)


@jax.jit
def solve(
    matrix: Float[Array, "d d"], vector: Float[Array, " d"], cutoff: float | None = None
) -> Float[Array, " d"]:
    """Solve matrix·x = vector for one symmetric matrix, by Gauss–Jordan elimination.

    A matrix that is not positive definite gives NaN. With a `cutoff`, a coordinate whose pivot is
    at most that gets 0 instead.
    """
    d = len(vector)
    if d > LARGEST_ELIMINATION:
        inverse = cholesky_factors(matrix, cutoff).inverse
        return times(inverse.T, times(inverse, vector))

    # The vector is kept apart from the matrix, so that JAX can see that the result is linear in it.
    def eliminate(state: tuple[Array, Array], j: Array) -> tuple[tuple[Array, Array], None]:
        rows, x = state
        scale = _inverted_pivot(jnp.reciprocal, rows[j, j], cutoff)
        is_pivot = jnp.arange(d) == j
        row, entry = rows[j] * scale, x[j] * scale
        x = jnp.where(is_pivot, entry, x - rows[:, j] * entry)
        return (jnp.where(is_pivot[:, None], row, rows - rows[:, j, None] * row), x), None

    (_, x), _ = lax.scan(eliminate, (matrix, vector), jnp.arange(d))
    return x
