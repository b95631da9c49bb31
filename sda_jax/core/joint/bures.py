"""The Mallows geometry of Gaussians, which needs only means and covariances.

With factors A·Aᵀ and B·Bᵀ of two covariances, their Bures distance is the least ‖A − B·R‖ over
orthogonal R (Bhatia, Jain and Lim, 2019). That form subtracts before it squares, and inverts
nothing, so it suits near and singular covariances alike.
"""

from itertools import combinations
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int

from sda_jax.core.joint.pieces import JointMoments, matrix_product
from sda_jax.core.numerics import Leaf, cholesky_factors, divide, root

MOST_STEPS = 500
type _Triple = tuple[Array, Array, Array]


class GaussianFactors(NamedTuple):
    """Means, factors L·Lᵀ of the covariances, and their inverses, which skip null directions."""

    mean: Float[Leaf, "... d"]
    factor: Float[Leaf, "... d d"]
    inverse: Float[Leaf, "... d d"]


def gaussian_factors(moments: JointMoments) -> GaussianFactors:
    """Factor the covariances. Their ranks are judged on the correlations, whatever the scales."""
    deviations = root(moments.variances())
    rows, columns = deviations[..., :, None], deviations[..., None, :]
    cutoff = float(jnp.finfo(deviations.dtype).eps) ** 0.75
    found = cholesky_factors(divide(moments.covariance, rows * columns), cutoff)
    return GaussianFactors(moments.mean, rows * found.lower, divide(found.inverse, columns))


def _cosine_and_sine(x: Array, y: Array) -> tuple[Array, Array]:
    length = jnp.sqrt(x**2 + y**2)
    return jnp.where(length > 0, divide(x, length), 1), divide(y, length)


def _nearest_orthogonal(matrix: Float[Array, "... d d"]) -> Float[Array, "... d d"]:
    """U·Vᵀ of the singular value decomposition U·S·Vᵀ, by Kogbetliantz's plane rotations.

    It has no derivative, since its callers are stationary in it.
    """
    d = matrix.shape[-1]
    matrix = lax.stop_gradient(divide(matrix, jnp.abs(matrix).max((-2, -1), keepdims=True)))
    matrix = jnp.moveaxis(matrix, (-2, -1), (0, 1))

    def rotated(rows: Array, p: Array, q: Array, cosine: Array, sine: Array) -> Array:
        number = jnp.arange(d).reshape(d, *[1] * (rows.ndim - 1))
        first, second = cosine * rows[p] + sine * rows[q], cosine * rows[q] - sine * rows[p]
        return jnp.where(number == p, first, jnp.where(number == q, second, rows))

    def diagonalise(state: _Triple, pair: Array) -> tuple[_Triple, None]:
        (rest, left, right), (p, q) = state, pair
        a, b, c, e = rest[p, p], rest[p, q], rest[q, p], rest[q, q]
        # One rotation makes the 2 × 2 block symmetric, and Jacobi's then makes it diagonal.
        cosine, sine = _cosine_and_sine(a + e, c - b)
        gap, twice = cosine * (a - e) + sine * (b + c), 2 * (cosine * b + sine * e)
        jacobi = _cosine_and_sine(
            jnp.abs(gap) + jnp.sqrt(gap**2 + twice**2), jnp.where(gap < 0, -twice, twice)
        )
        both = cosine * jacobi[0] - sine * jacobi[1], sine * jacobi[0] + cosine * jacobi[1]
        rest = rotated(rotated(rest, p, q, *both).swapaxes(0, 1), p, q, *jacobi).swapaxes(0, 1)
        return (rest, rotated(left, p, q, *both), rotated(right, p, q, *jacobi)), None

    n_sweeps = 1 if d == 2 else 4 + d // 2
    pairs = jnp.array(list(combinations(range(d), 2)) * n_sweeps)
    identity = jnp.eye(d, dtype=matrix.dtype).reshape(d, d, *[1] * (matrix.ndim - 2))
    identity = jnp.broadcast_to(identity, matrix.shape)
    state, _ = lax.scan(diagonalise, (matrix, identity, identity), pairs)
    rest, left, right = (jnp.moveaxis(each, (0, 1), (-2, -1)) for each in state)
    is_negative = jnp.diagonal(rest, axis1=-2, axis2=-1)[..., None] < 0
    return matrix_product(left.mT, jnp.where(is_negative, -right, right))


def _aligned(factor: Array, target: Array) -> tuple[Array, Array]:
    """The factor of the same covariance that is nearest to `target`, and the rotation to it."""
    rotation = _nearest_orthogonal(matrix_product(factor.mT, target))
    return matrix_product(factor, rotation), rotation


def squared_bures(a: GaussianFactors, b: GaussianFactors) -> Float[Array, "..."]:
    """The squared Mallows distances between Gaussians of two or more components."""
    nearest, _ = _aligned(b.factor, a.factor)
    are_equal = (a.factor == b.factor).all((-2, -1))
    spread = jnp.where(are_equal, 0, ((a.factor - nearest) ** 2).sum((-2, -1)))
    return ((a.mean - b.mean) ** 2).sum(-1) + spread


def bures_maps(
    moments: JointMoments, shares: Float[Array, " n"], groups: Int[Array, " n"], n_groups: int
) -> tuple[Float[Array, "n d d"], Int[Array, " n"]]:
    """The linear map that takes each covariance to its group's Bures mean, and its rank.

    The mean is the fixed point of Álvarez-Esteban and others (2016), under `shares` that add up to
    1 in each group. A covariance of a lower rank than the mean's cannot reach it.
    """
    _, factor, inverse = gaussian_factors(moments)

    def mean_of(matrices: Array) -> Array:
        return jax.ops.segment_sum(shares[:, None, None] * matrices, groups, n_groups)

    def improve(state: tuple[Array, Array, int]) -> tuple[Array, Array, int]:
        centre, _, n_steps = state
        nearest, _ = _aligned(factor, centre[groups])
        return mean_of(nearest), centre, n_steps + 1

    def is_moving(state: tuple[Array, Array, int]) -> Array:
        centre, before, n_steps = state
        limit = jnp.finfo(centre.dtype).eps ** (2 / 3) * jnp.abs(centre).max(-1, keepdims=True)
        return (jnp.abs(centre - before) > limit).any() & (n_steps < MOST_STEPS)

    start = gaussian_factors(JointMoments(None, mean_of(moments.covariance))).factor
    centre, _, _ = lax.while_loop(is_moving, improve, (start, 0 * start, 0))
    _, rotation = _aligned(factor, centre[groups])
    ranks = (jnp.diagonal(factor, axis1=-2, axis2=-1) > 0).sum(-1)
    return matrix_product(matrix_product(centre[groups], rotation.mT), inverse), ranks
