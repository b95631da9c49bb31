"""Distances among many cells with their own weights, mostly by one matrix product.

The levels are cut into buckets. In each, a quantile function is a line plus a remainder that is
orthogonal to all lines, and that is 0 unless the cell has a knot there. The lines' inner products
are a matrix product. The remainders add a term for each two knots that share a bucket, and few do.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from sda_jax.core.cells import Cells, Pieces, centered, mean, pieces_of
from sda_jax.core.geometry.embedded import project, squared_gaps, unless_doubtful
from sda_jax.core.numerics import Leaf, einsum, level_tolerance, stored, take_rows


class Lines(NamedTuple):
    """What `n` units of `p` variables have apart from their remainders.

    Attributes
    ----------
    means
        The mean of each cell.
    vectors
        The coordinates of the centred cells' lines, for all variables and buckets.
    norms
        The squared norms of the centred cells, remainders included, summed over the variables.
    roughness
        The size of the terms that make up a unit's remainders, and so of their rounding errors.
    """

    means: Float[Array, "n p"]
    vectors: Float[Array, "n d"]
    norms: Float[Array, " n"]
    roughness: Float[Array, " n"]


class Kinks(NamedTuple):
    """What the jump and the change of slope at each knot leave once its bucket's line is removed.

    The inner product of two such remainders in one bucket is the dot product of the `left` of the
    one at the lower `level` with the `right` of the other.
    """

    unit: Int[Leaf, "..."]
    level: Float[Leaf, "..."]
    left: tuple[Float[Leaf, "..."], Float[Leaf, "..."]]
    right: tuple[Float[Leaf, "..."], Float[Leaf, "..."]]


def _kinks(pieces: Pieces, grid: Float[Array, " levels"]) -> tuple[Kinks, Array, Array]:
    """The kinks of one variable's `(n, k)` pieces, their buckets, and each cell's roughness.

    A knot on the edge of a bucket leaves no remainder, and has the bucket −1.

    In the bucket [0, 1], the remainders of ramps that start at x ≤ y have the inner product
    x²·y(1 − y)²/2 − x³·(1 + 2y)(1 − y)²/6. A step is minus the derivative of a ramp by its start.
    """
    before, after = (Pieces(*(leaf[:, i] for leaf in pieces)) for i in (slice(-1), slice(1, None)))
    level = after.start
    bucket = jnp.searchsorted(grid[1:-1], level)
    low, high = grid[bucket], grid[bucket + 1]
    inside = jnp.minimum(level - low, high - level) > level_tolerance(level.dtype)
    width = jnp.where(inside, high - low, 1)
    x, rest = (level - low) / width, (high - level) / width
    step = (after.value - before.at(level)) * jnp.sqrt(width)
    ramp = (after.slope - before.slope) * width * jnp.sqrt(width)
    left = x * (ramp * x - 2 * step), x * x * (ramp * x - 3 * step)
    right = (
        rest * (ramp * x * rest - step * (1 - 3 * x)) / 2,
        -rest * (ramp * (1 + 2 * x) * rest / 6 + step * x),
    )
    unit = lax.broadcasted_iota(jnp.int32, level.shape, 0)
    roughness = jnp.where(inside, jnp.abs(step) + jnp.abs(ramp), 0).sum(1)
    return Kinks(unit, level, left, right), jnp.where(inside, bucket, -1), roughness


def lines_and_kinks(
    cells: Cells, grids: Float[Array, "p levels"]
) -> tuple[Lines, Kinks, Int[Array, "p n knots"]]:
    """Split `(n, p)` cells in the buckets of each variable's grid, and give each kink's bucket."""
    shapes = centered(cells)
    pieces = pieces_of(shapes)
    vectors = jax.vmap(project, (1, 0), 1)(shapes, grids).vector.reshape(len(shapes.lower), -1)
    kinks, buckets, roughness = jax.vmap(_kinks, (1, 0))(pieces, grids)
    norms = pieces.squares().sum((1, 2))
    return Lines(mean(cells), vectors, norms, jnp.linalg.norm(roughness, axis=0)), kinks, buckets


def distances_by_buckets(
    a: tuple[Lines, Kinks],
    b: tuple[Lines, Kinks],
    meetings: Int[Array, "rounds pairs 2"],
    n_rounds: Int[Array, ""],
    same: Bool[Array, ""],
    power: float,
) -> Float[Array, "n m"]:
    """The squared Mallows distances between two sets of units, as `unless_doubtful` gives them.

    The kinks come in rows that each lie in one bucket. The first `n_rounds` of `meetings` pair each
    row of `a` with each row of `b` in the same bucket.
    """
    (x, x_kinks), (y, y_kinks) = a, b

    def remainders(i: Array) -> tuple[Array, Array]:
        """The flat places in the matrix, and the terms, of the kinks that meet in one round."""
        u = jax.tree.map(lambda leaf: leaf[:, :, None], take_rows(x_kinks, meetings[i, :, 0]))
        v = jax.tree.map(lambda leaf: leaf[:, None, :], take_rows(y_kinks, meetings[i, :, 1]))
        terms = jnp.where(
            u.level <= v.level,
            u.left[0] * v.right[0] + u.left[1] * v.right[1],
            v.left[0] * u.right[0] + v.left[1] * u.right[1],
        )
        return u.unit * len(y.norms) + v.unit, terms

    def add_remainders(i: Array, products: Array) -> Array:
        # Fused with the flat scatter, the terms would not be vectorised.
        places, terms = stored(lambda: remainders(i), i < n_rounds)
        return products.at[places.ravel()].add(
            terms.ravel(), mode="promise_in_bounds", wrap_negative_indices=False
        )

    products = einsum("nd,md->nm", x.vectors, y.vectors)
    products = lax.fori_loop(0, n_rounds, add_remainders, products.ravel()).reshape(products.shape)
    lengths = x.norms[:, None] + y.norms[None, :]
    squares = squared_gaps(x.means, y.means) + (lengths - 2 * products)
    return unless_doubtful(squares, lengths + jnp.outer(x.roughness, y.roughness), same, power)
