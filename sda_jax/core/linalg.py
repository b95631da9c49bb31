"""Cholesky factors and triangular inverses of small matrices, without LAPACK.

On a CPU, a batched LAPACK call in jaxlib waits on its thread pool from within that pool. As many
such calls at once as there are cores, which any `vmap` of two fits can cause, wait for ever.
These loops run over a whole batch at once, and differentiate like any other JAX code.
"""

import jax
import jax.numpy as jnp
from jax import Array, lax

from sda_jax.core.numerics import einsum


def _identity_like(matrix: Array) -> Array:
    return jnp.broadcast_to(jnp.eye(matrix.shape[-1], dtype=matrix.dtype), matrix.shape)


@jax.jit
def factor(matrix: Array, cutoff: float | None = None) -> tuple[Array, Array]:
    """The Cholesky factors L of symmetric `(..., d, d)` matrices, and their inverses L⁻¹.

    A matrix that is not positive definite gives NaN. With a `cutoff`, a coordinate whose pivot is
    at most that is left out instead, with zeros.
    """
    d = matrix.shape[-1]

    def eliminate(rows: Array, j: Array) -> tuple[Array, Array]:
        pivot = rows[..., j, j, None]
        usable = pivot > (0 if cutoff is None else cutoff)
        unit = jnp.where(
            usable, lax.rsqrt(jnp.where(usable, pivot, 1)), jnp.nan if cutoff is None else 0
        )
        row = jnp.where(jnp.arange(2 * d) < j, 0, rows[..., j, :] * unit)
        return rows - row[..., :d, None] * row[..., None, :], row

    both = jnp.concatenate([(matrix + matrix.mT) / 2, _identity_like(matrix)], axis=-1)
    rows = jnp.moveaxis(lax.scan(eliminate, both, jnp.arange(d))[1], 0, -2)
    return rows[..., :d].mT, rows[..., d:]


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


def solve(matrix: Array, vector: Array, cutoff: float | None = None) -> Array:
    """matrix⁻¹·vector, as far as `factor` can take the matrix."""
    inverse = factor(matrix, cutoff)[1]
    return times(inverse.mT, times(inverse, vector))
