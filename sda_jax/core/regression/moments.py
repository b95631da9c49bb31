"""The moments from which the regressions of cells are solved."""

import jax
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array

from sda_jax.core.cells import Cells, concatenate, mean, normalized
from sda_jax.core.geometry import (
    Moments,
    cell_moments,
    merge_moments,
    without_constants,
    without_noise,
)
from sda_jax.core.numerics import block_size, divide, einsum, means_over_blocks
from sda_jax.core.solvers import quadratic

BLOCK_BINS = 2**18


def position_error(intercept: Array, slopes: Array, moments: Moments) -> Array:
    """The mean squared error of a line that predicts the response's means from the predictors'."""
    means, residual = moments.mean[:, 0], jnp.append(-slopes, 1)
    between = without_constants(moments.between / moments.count, means)
    bias = without_noise((einsum("j,j->", residual, means) - intercept) ** 2, means[-1])
    return jnp.maximum(einsum("i,ij,j->", residual, between, residual), 0) + bias


def position_error_of_cells(
    intercept: Array, slopes: Array, x: Cells, y: Cells, weights: Array
) -> Array:
    """As `position_error`, from each unit's residual, so that a far unit hides no other's."""
    residuals = mean(y) - intercept - einsum("nj,j->n", mean(x), slopes)
    return divide(einsum("n,n->", weights, residuals**2), weights.sum())


def regression_moments(
    x: Cells,
    y: Cells,
    weights: Array,
    grid: Array | None = None,
    mirrored: bool = True,
    dtype: DTypeLike | None = None,
) -> Moments:
    """The `cell_moments` of predictors and response, in blocks of units to bound the memory."""
    x, y = normalized(x), jax.tree.map(lambda leaf: leaf[:, None], normalized(y))
    _, p, k = x.lower.shape
    size = max(1, block_size(BLOCK_BINS, 64) // ((p + 1) * max(k, y.lower.shape[-1], p)))

    def block(cells: list[Cells], weights: Array, grid: Array | None) -> Moments:
        return cell_moments(concatenate(cells, axis=1), weights, grid, mirrored, dtype)

    return means_over_blocks(block, merge_moments, size, [x, y], weights, grid)


def intercept_and_slopes(covariance: Array, means: Array) -> tuple[Array, Array]:
    """The intercept and slopes of the last variable on the others."""
    slopes = quadratic(covariance[:-1, :-1], covariance[:-1, -1])
    return means[-1] - einsum("j,j->", slopes, means[:-1]), slopes
