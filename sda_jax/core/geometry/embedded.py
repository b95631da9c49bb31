"""Cells with shared weights, as plain vectors."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int

from sda_jax.core.cells import Cells, Histograms, Pieces, levels, normalized, pieces_of
from sda_jax.core.numerics import (
    Leaf,
    checked,
    count_of_groups,
    divide,
    einsum,
    fold,
    level_tolerance,
    nonnegative,
    raised,
    root,
    within_groups,
)


class Embedded(NamedTuple):
    """Vectors whose inner products are the cells' Mallows inner products.

    It has the same methods as `Knots`, and a Mallows method written against them serves both.

    Attributes
    ----------
    vector
        A row of `d` coordinates for each of `n` cells. `embed` and `project` make them, and
        keep any further leading axes of the cells. The methods need `(n, d)`.
    """

    vector: Float[Leaf, "n d"]

    def norms(self) -> Float[Array, " n"]:
        """The inner product of each cell with itself.

        Returns
        -------
        Array
            The `n` squared norms.
        """
        return (self.vector**2).sum(-1)

    def sums(
        self,
        weights: Float[Array, " n"],
        groups: Int[Array, " n"] | None = None,
        n_groups: int | None = None,
        order: Array | None = None,
    ) -> "Embedded":
        """The weighted sum of the cells of each group, or of all cells.

        Parameters
        ----------
        weights
            A factor for each cell. Factors that add up to 1 give a barycenter.
        groups, n_groups
            Labels from 0 and their number. A label outside that range gives NaN.
        order
            Not used, since vectors need no sorting. `Knots.sums` takes it.

        Returns
        -------
        Embedded
            One cell for each group, or a single cell.
        """
        if groups is None:
            return Embedded(einsum("n,nd->d", weights, self.vector)[None])
        n_groups = count_of_groups(groups, n_groups)
        weights = within_groups(weights, groups, n_groups)
        return Embedded(jax.ops.segment_sum(weights[:, None] * self.vector, groups, n_groups))

    def inner_with(self, one: "Embedded") -> Float[Array, " n"]:
        """The inner product of each cell with one other cell.

        Parameters
        ----------
        one
            A single cell, such as `sums` gives.

        Returns
        -------
        Array
            The `n` inner products.
        """
        return einsum("nd,d->n", self.vector, one.vector[0])

    def squared_distances(self, one: "Embedded") -> Float[Array, " n"]:
        """The squared Mallows distance from each cell to one other cell.

        Parameters
        ----------
        one
            A single cell, such as `sums` gives.

        Returns
        -------
        Array
            The `n` squared distances.
        """
        return Embedded(self.vector - one.vector).norms()

    def scatter(
        self, centres: "Embedded", weights: Float[Array, " n"], groups: Int[Array, " n"]
    ) -> Float[Array, " groups"]:
        """The inertia of each group about its barycenter.

        Parameters
        ----------
        centres
            The groups' barycenters under these weights.
        weights, groups
            Each cell's weight, and its label from 0.

        Returns
        -------
        Array
            Each group's weighted sum of squared distances to its barycenter.
        """
        squares = Embedded(self.vector - centres.vector[groups]).norms()
        return jax.ops.segment_sum(weights * squares, groups, len(centres.vector))

    def recentered(self, weights: Float[Array, " n"]) -> "Embedded":
        """Move the cells together towards the origin, so that their sums keep more digits.

        Parameters
        ----------
        weights
            The cells' weights. The heaviest cell becomes the origin.

        Returns
        -------
        Embedded
            Cells with the same distances between them.
        """
        return Embedded(self.vector - self.vector[jnp.argmax(weights)])


@checked
@jax.jit
def refine(cells: Cells, grid: Float[Array, " levels"]) -> Histograms:
    """Cut the cells' bins at common levels, so that all cells share their weights.

    Parameters
    ----------
    cells
        Histograms or intervals.
    grid
        Increasing levels from 0 to 1. Repeated levels pad it.

    Returns
    -------
    Histograms
        Cells with a bin for each step of the grid. They have the same distributions if `grid` holds
        every level of every cell.
    """
    lower, upper, weight = normalized(cells).arrays
    tolerance = level_tolerance(lower.dtype, len(grid))
    grid = jnp.asarray(grid, lower.dtype)
    start, end = levels(weight)
    middle = (grid[:-1] + grid[1:]) / 2
    method = "compare_all" if end.shape[-1] <= 32 else "scan"
    locate = jnp.vectorize(
        lambda ends: jnp.searchsorted(ends[:-1], middle, method=method), signature="(k)->(m)"
    )
    index = locate(end)  # the bin that holds each step of the grid
    lower, upper, start, end = (
        jnp.take_along_axis(leaf, index, -1, mode="promise_in_bounds")
        for leaf in (lower, upper, start, end)
    )

    def at(t: Array) -> Array:
        part = jnp.where(t - start <= tolerance, 0, divide(t - start, end - start))
        return jnp.where(end - t <= tolerance, upper, lower + part * (upper - lower))

    return Histograms(at(grid[:-1]), at(grid[1:]), jnp.diff(grid))


@checked
@jax.jit
def embed(cells: Cells, grid: Float[Array, " levels"] | None = None) -> Embedded:
    """Turn cells with shared weights into vectors, by equation (26) of Brito (2018).

    Parameters
    ----------
    cells
        Intervals, or histograms that share their weights p.
    grid
        Increasing levels from 0 to 1 that include all of the cells' levels. With it, the cells need
        not share their weights.

    Returns
    -------
    Embedded
        Each cell as the vector (√p·c, √(p/3)·r) of its bins' centres c and half-ranges r.

    Examples
    --------
    >>> from sda_jax import core
    >>> cells = core.Intervals(jnp.array([0.0, 2.0]), jnp.array([2.0, 10.0]))
    >>> print(core.embed(cells).vector.round(2))
    [[1.   0.58]
     [6.   2.31]]
    """
    lower, upper, weight = (normalized(cells) if grid is None else refine(cells, grid)).arrays
    centre = root(weight) * (lower + upper) / 2
    half_range = root(weight / 3) * (upper - lower) / 2
    return Embedded(jnp.concatenate([centre, half_range], axis=-1))


@checked
@jax.jit
def project(cells: Cells, grid: Float[Array, " levels"]) -> Embedded:
    """Embed the nearest functions that are linear between the levels of a grid.

    Inner products with any such function stay exact, and distances never grow.

    Parameters
    ----------
    cells
        Histograms with any weights, or intervals.
    grid
        Increasing levels from 0 to 1.

    Returns
    -------
    Embedded
        Two coordinates for each step of the grid, laid out as `embed` does.
    """
    pieces = Pieces(*(jnp.moveaxis(leaf, -1, 0)[..., None] for leaf in pieces_of(cells)))
    grid = jnp.asarray(grid, pieces.start.dtype)
    middle, width = (grid[:-1] + grid[1:]) / 2, jnp.diff(grid)

    def of_piece(piece: Pieces) -> tuple[Array, Array]:
        """One piece's part of ∫ Ψ and of ∫ (t − middle)·Ψ over each step of the grid."""
        start = jnp.maximum(piece.start, grid[:-1])
        length = nonnegative(jnp.minimum(piece.end, grid[1:]) - start)
        mass = length * (piece.at(start) + piece.slope * length / 2)
        moment = mass * (start - middle + length / 2) + piece.slope * length**3 / 12
        return mass, moment

    zero = jnp.zeros((*pieces.start.shape[1:-1], len(width)), grid.dtype)
    mass, moment = fold(of_piece, pieces, (zero, zero))
    return Embedded(
        jnp.concatenate([divide(mass, root(width)), divide(moment, root(width**3 / 12))], -1)
    )


def squared_gaps(a: Float[Array, "n d"], b: Float[Array, "m d"]) -> Float[Array, "n m"]:
    """All squared distances between two sets of vectors, which are subtracted before squaring."""

    def of_coordinate(columns: tuple[Array, Array]) -> Array:
        of_a, of_b = columns
        return (of_a[:, None] - of_b[None, :]) ** 2

    zeros = jnp.zeros((len(a), len(b)), jnp.result_type(a, b))
    return fold(of_coordinate, (a.T, b.T), zeros, unroll=4)


def unless_doubtful(
    squares: Float[Array, "n m"], sizes: Float[Array, "n m"], same: bool | Array, power: float
) -> Float[Array, "n m"]:
    """Squared distances to a `power`, or −1 for those that have lost a third of their digits.

    They are differences of terms of these `sizes`. If both sets of units are the `same`, only the
    pairs above the diagonal count, and the others get 0.
    """
    doubtful = squares < jnp.finfo(squares.dtype).eps ** (1 / 3) * sizes
    marked = jnp.where(doubtful, -1, raised(squares, power))
    return jnp.where(same & jnp.tri(len(squares), squares.shape[1], dtype=bool), 0, marked)


def distances_by_product(
    a: Embedded, b: Embedded, same: bool | Array = False, power: float = 1
) -> Float[Array, "n m"]:
    """All squared distances by one matrix product, as `unless_doubtful` gives them."""
    origin = lax.stop_gradient(a.vector.mean(0))
    x, y = Embedded(a.vector - origin), Embedded(b.vector - origin)
    lengths = x.norms()[:, None] + y.norms()[None, :]
    squares = lengths - 2 * einsum("nd,md->nm", x.vector, y.vector)
    return unless_doubtful(squares, lengths, same, power)


def squared_distance_matrix(a: Embedded, b: Embedded) -> Float[Array, "n m"]:
    """All squared distances between two sets of vectors.

    A matrix product loses the digits of distances that are tiny beside the vectors' lengths. If it
    meets one, the matrix is summed directly instead.
    """
    squares = distances_by_product(a, b)
    return lax.cond((squares < 0).any(), lambda: squared_gaps(a.vector, b.vector), lambda: squares)
