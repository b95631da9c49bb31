"""Cholesky factors and triangular inverses of small matrices, without LAPACK.

On a CPU, a batched LAPACK call in jaxlib waits on its thread pool from within that pool. As many
such calls at once as there are cores, which any `vmap` of two fits can cause, wait for ever.
These loops run over a whole batch at once, and differentiate like any other JAX code.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array, lax

from sda_jax.core.numerics.arithmetic import divide, einsum

# A larger matrix is split in halves, which puts most of the work in matrix products.
ELIMINATED = 32


def _identity_like(matrix: Array) -> Array:
    return jnp.broadcast_to(jnp.eye(matrix.shape[-1], dtype=matrix.dtype), matrix.shape)


def _over_pivot(invert: Callable[[Array], Array], pivot: Array, cutoff: float | None) -> Array:
    usable = pivot > (0 if cutoff is None else cutoff)
    return jnp.where(usable, invert(jnp.where(usable, pivot, 1)), jnp.nan if cutoff is None else 0)


def _product(a: Array, b: Array) -> Array:
    return einsum("...ij,...jk->...ik", a, b)


def _lower_blocks(first: Array, corner: Array, last: Array) -> Array:
    return jnp.block([[first, jnp.zeros_like(corner.mT)], [corner, last]])


def _factor_halves(matrix: Array, cutoff: float | None) -> tuple[Array, Array]:
    h = matrix.shape[-1] // 2
    first, first_inverse = factor(matrix[..., :h, :h], cutoff)
    corner = _product(matrix[..., h:, :h], first_inverse.mT)
    last, last_inverse = factor(matrix[..., h:, h:] - _product(corner, corner.mT), cutoff)
    inverse_corner = -_product(last_inverse, _product(corner, first_inverse))
    return _lower_blocks(first, corner, last), _lower_blocks(
        first_inverse, inverse_corner, last_inverse
    )


@jax.jit
def factor(matrix: Array, cutoff: float | None = None) -> tuple[Array, Array]:
    """The Cholesky factors L of symmetric `(..., d, d)` matrices, and their inverses L⁻¹.

    A matrix that is not positive definite gives NaN. With a `cutoff`, a coordinate whose pivot is
    at most that is left out instead, with zeros.
    """
    matrix, d = (matrix + matrix.mT) / 2, matrix.shape[-1]
    if d > ELIMINATED:
        return _factor_halves(matrix, cutoff)

    def eliminate(rows: Array, j: Array) -> tuple[Array, Array]:
        unit = _over_pivot(lax.rsqrt, rows[..., j, j, None], cutoff)
        row = jnp.where(jnp.arange(2 * d) < j, 0, rows[..., j, :] * unit)
        return rows - row[..., :d, None] * row[..., None, :], row

    both = jnp.concatenate([matrix, _identity_like(matrix)], axis=-1)
    rows = jnp.moveaxis(lax.scan(eliminate, both, jnp.arange(d))[1], 0, -2)
    return rows[..., :d].mT, rows[..., d:]


def pivot_shortfalls(matrix: Array, least: Array) -> Array:
    """What the diagonals of `(..., d, d)` covariances lack for each pivot to reach its `least`.

    A pivot is a coordinate's variance given those before it, here after they have been raised.
    """

    def eliminate(rest: Array, j: Array) -> tuple[Array, Array]:
        row, own = rest[..., j, :], rest[..., j, j]
        pivot = jnp.maximum(own, least[..., j])
        ratios = divide(row, pivot[..., None])
        shortfall = jnp.where(least[..., j] > 0, pivot - own, 0)
        return rest - ratios[..., :, None] * row[..., None, :], shortfall

    return jnp.moveaxis(lax.scan(eliminate, matrix, jnp.arange(matrix.shape[-1]))[1], 0, -1)


@jax.jit
def invert_lower(lower: Array) -> Array:
    """The inverses of the lower triangles of `(..., d, d)` matrices."""
    lower = jnp.tril(lower)

    def eliminate(rows: Array, j: Array) -> tuple[Array, Array]:
        row = rows[..., j, :] / lower[..., j, j, None]
        return rows - lower[..., :, j, None] * row[..., None, :], row

    rows = lax.scan(eliminate, _identity_like(lower), jnp.arange(lower.shape[-1]))[1]
    return jnp.moveaxis(rows, 0, -2)


def times(matrix: Array, vector: Array) -> Array:
    """Matrices times vectors, broadcasting their leading axes."""
    return einsum("...ij,...j->...i", matrix, vector)


@jax.jit
def solve(matrix: Array, vector: Array, cutoff: float | None = None) -> Array:
    """matrix⁻¹·vector for one symmetric matrix, by Gauss–Jordan elimination; see `factor`."""
    if (d := len(vector)) > ELIMINATED:
        inverse = factor(matrix, cutoff)[1]
        return times(inverse.T, times(inverse, vector))

    # The vector is kept apart from the matrix, so that JAX can see that the result is linear in it.
    def eliminate(state: tuple[Array, Array], j: Array) -> tuple[tuple[Array, Array], None]:
        rows, x = state
        unit, own = _over_pivot(jnp.reciprocal, rows[j, j], cutoff), jnp.arange(d) == j
        row, entry = rows[j] * unit, x[j] * unit
        x = jnp.where(own, entry, x - rows[:, j] * entry)
        return (jnp.where(own[:, None], row, rows - rows[:, j, None] * row), x), None

    return lax.scan(eliminate, (matrix, vector), jnp.arange(d))[0][1]
