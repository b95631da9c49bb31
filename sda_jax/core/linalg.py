"""Cholesky factors and triangular inverses of small matrices, without LAPACK.

On a CPU, a batched LAPACK call in jaxlib waits on its thread pool from within that pool. As many
such calls at once as there are cores, which any `vmap` of two fits can cause, wait for ever.
These loops run over a whole batch at once, and differentiate like any other JAX code.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array, lax

from sda_jax.core.numerics import einsum


def _identity_like(matrix: Array) -> Array:
    return jnp.broadcast_to(jnp.eye(matrix.shape[-1], dtype=matrix.dtype), matrix.shape)


def _over_pivot(invert: Callable[[Array], Array], pivot: Array, cutoff: float | None) -> Array:
    usable = pivot > (0 if cutoff is None else cutoff)
    return jnp.where(usable, invert(jnp.where(usable, pivot, 1)), jnp.nan if cutoff is None else 0)


@jax.jit
def factor(matrix: Array, cutoff: float | None = None) -> tuple[Array, Array]:
    """The Cholesky factors L of symmetric `(..., d, d)` matrices, and their inverses L⁻¹.

    A matrix that is not positive definite gives NaN. With a `cutoff`, a coordinate whose pivot is
    at most that is left out instead, with zeros.
    """
    d = matrix.shape[-1]

    def eliminate(rows: Array, j: Array) -> tuple[Array, Array]:
        unit = _over_pivot(lax.rsqrt, rows[..., j, j, None], cutoff)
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


@jax.jit
def solve(matrix: Array, vector: Array, cutoff: float | None = None) -> Array:
    """matrix⁻¹·vector for one symmetric matrix, by Gauss–Jordan elimination; see `factor`."""
    d = len(vector)

    # The vector is kept apart from the matrix, so that JAX can see that the result is linear in it.
    def eliminate(state: tuple[Array, Array], j: Array) -> tuple[tuple[Array, Array], None]:
        rows, x = state
        unit, own = _over_pivot(jnp.reciprocal, rows[j, j], cutoff), jnp.arange(d) == j
        row, entry = rows[j] * unit, x[j] * unit
        x = jnp.where(own, entry, x - rows[:, j] * entry)
        return (jnp.where(own[:, None], row, rows - rows[:, j, None] * row), x), None

    return lax.scan(eliminate, (matrix, vector), jnp.arange(d))[0][1]
