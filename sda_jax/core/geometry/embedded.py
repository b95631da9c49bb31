"""Cells with shared weights, as plain vectors."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int

from sda_jax.core.cells import Cells, Histograms, Pieces, levels, normalized, pieces_of, product
from sda_jax.core.numerics import (
    Leaf,
    count_of_groups,
    divide,
    einsum,
    level_tolerance,
    nonnegative,
    root,
    within_groups,
)


class Embedded(NamedTuple):
    """Vectors whose inner products are the cells' Mallows inner products.

    It has the same methods as `Knots`, and a Mallows method written against them serves both.
    """

    vector: Float[Leaf, "n d"]

    def norms(self) -> Float[Array, " n"]:
        """The inner product of each cell with itself."""
        return (self.vector**2).sum(-1)

    def sums(
        self,
        weights: Float[Array, " n"],
        groups: Int[Array, " n"] | None = None,
        n_groups: int | None = None,
        order: Array | None = None,
    ) -> "Embedded":
        """The weighted sum of the cells of each group, or of all. Vectors need no `order`."""
        if groups is None:
            return Embedded(einsum("n,nd->d", weights, self.vector)[None])
        n_groups = count_of_groups(groups, n_groups)
        weights = within_groups(weights, groups, n_groups)
        return Embedded(jax.ops.segment_sum(weights[:, None] * self.vector, groups, n_groups))

    def inner_with(self, one: "Embedded") -> Float[Array, " n"]:
        """The inner product of each cell with the single cell `one`."""
        return einsum("nd,d->n", self.vector, one.vector[0])

    def squared_distances(self, one: "Embedded") -> Float[Array, " n"]:
        """The squared distance from each cell to the single cell `one`."""
        return Embedded(self.vector - one.vector).norms()

    def scatter(
        self, centres: "Embedded", weights: Float[Array, " n"], groups: Int[Array, " n"]
    ) -> Float[Array, " groups"]:
        """Each group's weighted sum of squared distances to its barycenter in `centres`."""
        squares = Embedded(self.vector - centres.vector[groups]).norms()
        return jax.ops.segment_sum(weights * squares, groups, len(centres.vector))

    def recentered(self, weights: Float[Array, " n"]) -> "Embedded":
        """The cells moved together towards the origin, which changes no distance."""
        return Embedded(self.vector - self.vector[jnp.argmax(weights)])


@jax.jit
def refine(cells: Cells, grid: Float[Array, " levels"]) -> Histograms:
    """The same distributions, cut at the increasing levels `grid`, from 0 to 1.

    The result is exact when `grid` holds every level of every cell. Repeated levels pad it.
    """
    lower, upper, weight = normalized(cells)
    tolerance = level_tolerance(lower.dtype, len(grid))
    grid = jnp.asarray(grid, lower.dtype)
    start, end = levels(weight)
    middle = (grid[:-1] + grid[1:]) / 2
    method = "compare_all" if end.shape[-1] <= 32 else "scan"
    locate = jnp.vectorize(
        lambda ends: jnp.searchsorted(ends[:-1], middle, method=method), signature="(k)->(m)"
    )
    index = locate(end)
    lower, upper, start, end = (
        jnp.take_along_axis(leaf, index, -1, mode="promise_in_bounds")
        for leaf in (lower, upper, start, end)
    )

    def at(t: Array) -> Array:
        part = jnp.where(t - start <= tolerance, 0, divide(t - start, end - start))
        return jnp.where(end - t <= tolerance, upper, lower + part * (upper - lower))

    return Histograms(at(grid[:-1]), at(grid[1:]), jnp.diff(grid))


@jax.jit
def embed(cells: Cells, grid: Float[Array, " levels"] | None = None) -> Embedded:
    """Each cell as the vector (√p·c, √(p/3)·r) of its bins' centres and half-ranges.

    See equation (26) of Brito (2018). Either the cells share their weights p, or `grid` holds all
    their levels.
    """
    lower, upper, weight = normalized(cells) if grid is None else refine(cells, grid)
    centre, half_range = root(weight) * (lower + upper) / 2, root(weight / 3) * (upper - lower) / 2
    return Embedded(jnp.concatenate([centre, half_range], axis=-1))


@jax.jit
def project(cells: Cells, grid: Float[Array, " levels"]) -> Embedded:
    """As `embed`, of the nearest functions that are linear between the levels `grid`.

    Inner products with any such function stay exact, and distances never grow.
    """
    pieces = Pieces(*(jnp.moveaxis(leaf, -1, 0)[..., None] for leaf in pieces_of(cells)))
    grid = jnp.asarray(grid, pieces.start.dtype)
    middle, width, one = (grid[:-1] + grid[1:]) / 2, jnp.diff(grid), jnp.ones_like(grid[0])

    def add(total: tuple[Array, Array], x: Pieces) -> tuple[tuple[Array, Array], None]:
        start = jnp.maximum(x.start, grid[:-1])
        line = x.at(start), x.slope
        length = nonnegative(jnp.minimum(x.end, grid[1:]) - start)
        mass = product(*line, one, 0 * one, length)
        moment = product(*line, start - middle, one, length)
        return (total[0] + mass, total[1] + moment), None

    zero = jnp.zeros((*pieces.start.shape[1:-1], len(width)), grid.dtype)
    mass, moment = lax.scan(add, (zero, zero), pieces)[0]
    return Embedded(
        jnp.concatenate([divide(mass, root(width)), divide(moment, root(width**3 / 12))], -1)
    )


def squared_distance_matrix(a: Embedded, b: Embedded, same: bool | Array = False) -> Array:
    """All squared distances, by one matrix product; `same` says that `b` is `a`.

    The product loses the digits of distances that are tiny beside the vectors' lengths. If it
    meets one, the matrix is summed directly instead.
    """
    origin = lax.stop_gradient(a.vector.mean(0))
    x, y = Embedded(a.vector - origin), Embedded(b.vector - origin)
    lengths = x.norms()[:, None] + y.norms()[None, :]
    squares = lengths - 2 * einsum("nd,md->nm", x.vector, y.vector)
    itself = same & jnp.eye(len(a.vector), len(b.vector), dtype=bool)
    doubtful = ~itself & (squares < jnp.finfo(squares.dtype).eps ** (1 / 3) * lengths)

    def directly() -> Array:
        def step(total: Array, column: tuple[Array, Array]) -> tuple[Array, None]:
            return total + (column[0][:, None] - column[1][None, :]) ** 2, None

        return lax.scan(step, jnp.zeros_like(squares), (a.vector.T, b.vector.T), unroll=4)[0]

    return lax.cond(doubtful.any(), directly, lambda: jnp.where(itself, 0, squares))
