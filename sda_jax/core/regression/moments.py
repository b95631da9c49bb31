"""What the regressions share: their joint moments, and least squares on the cells' means.

In all of these moments, the `p` predictors come first and the response is the last variable.
"""

import jax
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Float

from sda_jax.core.cells import Cells, concatenate, mean, normalized
from sda_jax.core.geometry import (
    Moments,
    cell_moments,
    merge_moments,
    without_constants,
    without_noise,
)
from sda_jax.core.numerics import block_size, divide, einsum, means_over_blocks, on_cpu
from sda_jax.core.solvers import unconstrained_quadratic

# On a CPU, a block of units holds about this many bins.
BLOCK_BINS = 2**18
# On a GPU, blocks grow with the table, since each takes a loop of launches.
MOST_GPU_BLOCKS = 16


def position_error(
    intercept: Float[Array, ""], slopes: Float[Array, " p"], moments: Moments
) -> Float[Array, ""]:
    """The mean squared error of a line that predicts the response's means from the predictors'."""
    means, residual = moments.mean[:, 0], jnp.append(-slopes, 1)
    between = without_constants(moments.between / moments.count, means)
    bias = without_noise((einsum("j,j->", residual, means) - intercept) ** 2, means[-1])
    return jnp.maximum(einsum("i,ij,j->", residual, between, residual), 0) + bias


def position_error_of_cells(
    intercept: Float[Array, ""],
    slopes: Float[Array, " p"],
    x: Cells,
    y: Cells,
    weights: Float[Array, " n"],
) -> Float[Array, ""]:
    """The mean squared error of a line through the cells' means, from each unit's residual.

    In `position_error`, which has only the moments, one far unit can hide the others' errors.
    """
    residuals = mean(y) - intercept - einsum("nj,j->n", mean(x), slopes)
    return divide(einsum("n,n->", weights, residuals**2), weights.sum())


def regression_moments(
    x: Cells,
    y: Cells,
    weights: Float[Array, "... n"],
    grid: Float[Array, " levels"] | None = None,
    mirrored: bool = True,
    dtype: DTypeLike | None = None,
) -> Moments:
    """The moments of `(n, p)` predictors and an `(n,)` response together.

    They are summed in blocks of units, which bounds the memory. `cell_moments` describes the
    options and the result.
    """
    x, y = normalized(x), jax.tree.map(lambda leaf: leaf[:, None], normalized(y))
    n, p, k = x.lower.shape
    numbers_per_unit = (p + 1) * max(k, y.lower.shape[-1], p)
    size = max(1, block_size(BLOCK_BINS, 64) // numbers_per_unit)
    if not on_cpu():
        size = max(size, -(-n // MOST_GPU_BLOCKS))

    def block(cells: list[Cells], weights: Array, grid: Array | None) -> Moments:
        return cell_moments(concatenate(cells, axis=1), weights, grid, mirrored, dtype)

    return means_over_blocks(block, merge_moments, size, [x, y], weights, grid)


def intercept_and_slopes(
    covariance: Float[Array, "p+1 p+1"], means: Float[Array, " p+1"]
) -> tuple[Float[Array, ""], Float[Array, " p"]]:
    """Regress the last variable on the others by least squares."""
    slopes = unconstrained_quadratic(covariance[:-1, :-1], covariance[:-1, -1])
    return means[-1] - einsum("j,j->", slopes, means[:-1]), slopes
