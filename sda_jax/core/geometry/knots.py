"""Cells with their own weights, as means and centred steps and ramps."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int, Shaped

from sda_jax.core.cells import (
    Bins,
    Cells,
    Changes,
    Pieces,
    add_up_changes,
    bins_of,
    changes_of,
    closes_run,
    product,
    sum_quantiles,
)
from sda_jax.core.geometry.embedded import Embedded
from sda_jax.core.numerics import (
    checked,
    coarse_and_fine,
    einsum,
    gather,
    inverse_order,
    nonnegative,
    on_cpu,
    prefix_sums,
    standard_promotion,
    stored,
)


class Knots(NamedTuple):
    """Quantile functions as their means and their centred shapes, which are orthogonal.

    It has the methods of `Embedded`, and each costs about as much as there are bins.

    Attributes
    ----------
    mean
        The mean of each of `n` cells.
    shape
        The bins of all cells in one flat list, each less its cell's mean. `as_knots` makes them.
    """

    mean: Float[Array, " n"]
    shape: Bins

    def _position(self) -> Embedded:
        """The cells' means, as vectors of one coordinate."""
        return Embedded(self.mean[:, None])

    def _by_cell(self, values: Array) -> Array:
        """Add up the values of each cell's bins."""
        return jax.ops.segment_sum(values, self.shape.unit, len(self.mean), indices_are_sorted=True)

    def variances(self) -> Float[Array, " n"]:
        """The variance within each cell.

        Returns
        -------
        Array
            The inner product of each of the `n` centred shapes with itself.
        """
        return self._by_cell(self.shape.pieces().squares())

    def norms(self) -> Float[Array, " n"]:
        """The inner product of each cell with itself.

        Returns
        -------
        Array
            The `n` squared norms.
        """
        return self.mean**2 + self.variances()

    def sums(
        self,
        weights: Float[Array, " n"],
        groups: Int[Array, " n"] | None = None,
        n_groups: int | None = None,
        order: Int[Array, " bins"] | None = None,
    ) -> "Knots":
        """The weighted sum of the cells of each group, or of all cells.

        Parameters
        ----------
        weights
            A factor for each cell. Factors that add up to 1 give a barycenter.
        groups, n_groups
            Labels from 0 and their number. A label outside that range gives NaN.
        order
            The permutation that sorts the bins by group and then by level. Pass it to sort only
            once for many sums.

        Returns
        -------
        Knots
            One cell for each group, or a single cell.
        """
        position = self._position().sums(weights, groups, n_groups)
        shape = sum_quantiles(self.shape, weights, groups, order, every_value=False)
        return Knots(position.vector[:, 0], shape)

    def inner_with(self, one: "Knots") -> Float[Array, " n"]:
        """The inner product of each cell with one other cell, however long that is.

        Parameters
        ----------
        one
            A single cell, such as `sums` gives.

        Returns
        -------
        Array
            The `n` inner products.
        """
        return self.mean * one.mean[0] + self._by_cell(_bin_products(self.shape, one.shape))

    def squared_distances(self, one: "Knots") -> Float[Array, " n"]:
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
        products = self._by_cell(_bin_products(self.shape, one.shape))
        shape = self.variances() - 2 * products + one.variances()[0]
        return (self.mean - one.mean[0]) ** 2 + jnp.maximum(shape, 0)

    def scatter(
        self, centres: "Knots", weights: Float[Array, " n"], groups: Int[Array, " n"]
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
        excess = weights * (self.variances() - centres.variances()[groups])
        shape = jax.ops.segment_sum(excess, groups, len(centres.mean))
        position = self._position().scatter(centres._position(), weights, groups)
        return position + jnp.maximum(shape, 0)

    def recentered(self, weights: Float[Array, " n"]) -> "Knots":
        """Move the cells together towards the origin, so that their sums keep more digits.

        Parameters
        ----------
        weights
            The cells' weights. The mean of the heaviest cell becomes 0.

        Returns
        -------
        Knots
            Cells with the same distances between them.
        """
        return self._replace(mean=self._position().recentered(weights).vector[:, 0])


def knots_of_bins(bins: Bins, n: int) -> Knots:
    """Split the `n` cells of a flat list of bins into their means and centred shapes."""
    mean = jax.ops.segment_sum(
        (bins.end - bins.start) * (bins.lower + bins.upper) / 2,
        bins.unit,
        n,
        indices_are_sorted=True,
    )
    offset = gather(mean, bins.unit)
    return Knots(mean, bins._replace(lower=bins.lower - offset, upper=bins.upper - offset))


@checked
@jax.jit
def as_knots(cells: Shaped[Cells, " n"]) -> Knots:
    """Prepare cells that have their own weights for sums and inner products.

    Parameters
    ----------
    cells
        Histograms or intervals of shape `(n,)`.

    Returns
    -------
    Knots
        The cells' means and centred shapes.
    """
    return knots_of_bins(bins_of(cells), len(cells.lower))


class Shapes(NamedTuple):
    """Centred cells whose knots are sorted once, for many inner products with their own sums.

    Attributes
    ----------
    bins
        The bins of all cells, each less its cell's mean.
    norms
        The inner product of each centred cell with itself.
    order
        The permutation that sorts the bins by level, or by group and then by level.
    places
        The inverse of `order`: the position of each bin once they are sorted.
    """

    bins: Bins
    norms: Float[Array, " n"]
    order: Int[Array, " bins"]
    places: Int[Array, " bins"]

    def reordered(self, order: Int[Array, " bins"]) -> "Shapes":
        """The same cells, with another `order`."""
        return self._replace(order=order, places=inverse_order(order))

    def products(
        self, weights: Float[Array, " n"], groups: Int[Array, " n"] | None = None
    ) -> Float[Array, " n"]:
        """The inner product of each cell with the weighted sum of its group, or of all.

        Every bin covers whole pieces of that sum, so two prefix sums give its integral.
        """
        bins, n = self.bins, len(self.norms)
        total = sum_quantiles(bins, weights, groups, self.order, every_value=False)
        prefix = _prefix_integrals(total)
        group_stop: Array | int = len(self.order)
        if groups is not None:
            group = gather(groups, bins.unit)
            group_stop = gather(jnp.cumsum(jnp.bincount(group, length=n)), group)
        stop = jnp.where(closes_run(bins.unit), group_stop, jnp.roll(self.places, -1))
        values = _over_whole_pieces(bins.pieces(), prefix[..., stop] - prefix[..., self.places])
        return jax.ops.segment_sum(values, bins.unit, n, indices_are_sorted=True)


def _distances_from(products: Array, shapes: Shapes, shares: Array) -> Float[Array, " n"]:
    """The cells' squared distances to a weighted mean, from their inner `products` with it."""
    return nonnegative(shapes.norms - 2 * products + einsum("n,n->", products, shares))


@jax.custom_jvp
def distances_to_means(
    shapes: Shapes, shares: Float[Array, "k n"], count: Array | int
) -> Float[Array, "k n"]:
    """The squared distances to the first `count` of `k` weighted means, and 0 for the others.

    It does the work of `Shapes.products` for each mean, but the knots are put in order only once.
    """
    bins, n, dtype = shapes.bins, len(shapes.norms), shares.dtype
    unsorted = bins.start, bins.unit, changes_of(bins, jnp.ones(n, dtype))
    start, unit, changes = jax.tree.map(lambda leaf: gather(leaf, shapes.order), unsorted)
    end, own = jnp.append(start[1:], 1), bins.pieces()
    stop = jnp.where(closes_run(bins.unit), len(end), jnp.roll(shapes.places, -1))

    def fill(i: Array, found: Array) -> Array:
        weight = gather(shares[i], unit)
        weighted = Changes(*(weight * leaf for leaf in changes))
        lower, upper, _ = add_up_changes(weighted, end - start, None, jnp.zeros((2, 2), dtype))
        prefix = _prefix_integrals(Bins(start, end, lower, upper, unit))
        # Side by side, a knot's four numbers take one read from memory.
        rows = stored(lambda: prefix.reshape(4, -1).T, i < count)
        between = gather(rows, stop) - gather(rows, shapes.places)
        values = _over_whole_pieces(own, between.T.reshape(2, 2, -1))
        products = jax.ops.segment_sum(values, bins.unit, n, indices_are_sorted=True)
        return found.at[i].set(_distances_from(products, shapes, shares[i]))

    return lax.fori_loop(0, count, fill, jnp.zeros_like(shares))


@distances_to_means.defjvp
@standard_promotion()
def _distances_jvp(primals: tuple, tangents: tuple) -> tuple[Array, Array]:
    """Differentiate `Shapes.products`, whose derivatives stay accurate in light bins."""

    def distances(shapes: Shapes, shares: Array) -> Array:
        found = lax.map(lambda one: _distances_from(shapes.products(one), shapes, one), shares)
        return jnp.where(jnp.arange(len(shares))[:, None] < primals[-1], found, 0)

    return jax.jvp(distances, primals[:-1], tangents[:-1])


def shapes_of(cells: Knots, order: Int[Array, " bins"] | None = None) -> Shapes:
    """The cells less their means. Pass the stable `order` of their levels, if it is known."""
    order = jnp.argsort(cells.shape.start) if order is None else order
    norms, order = cells.variances(), order.astype(jnp.int32)
    return Shapes(cells.shape, norms, order, inverse_order(order))


def _prefix_integrals(long: Bins) -> Float[Array, "2 2 bins+1"]:
    """∫Φ and ∫tΦ over the pieces of Φ before each knot, in coarse and fine parts."""
    pieces = long.pieces()
    length, one, zero = long.end - long.start, jnp.ones_like(long.end), jnp.zeros_like(long.end)
    mass = product(one, zero, pieces.value, pieces.slope, length)
    moment = product(long.start, one, pieces.value, pieces.slope, length)
    parts = coarse_and_fine(jnp.stack([mass, moment]))
    return prefix_sums(jnp.pad(parts, [(0, 0), (0, 0), (1, 0)]))


def _over_whole_pieces(own: Pieces, integrals: Float[Array, "2 2 bins"]) -> Array:
    """The integral of each of the lines `own` times Φ, from a difference of `_prefix_integrals`."""
    mass, moment = integrals[0] + integrals[1]
    return own.value * mass + own.slope * (moment - own.start * mass)


def _bin_products(bins: Bins, long: Bins) -> Float[Array, " bins"]:
    """The integral of Ψ·Φ over each of `bins`, where `long` holds the bins of Φ.

    The pieces of Φ that a bin covers whole come from prefix sums of ∫Φ and ∫tΦ, and the two that
    it cuts are integrated directly. No term is a difference of large numbers times a steep slope.
    """
    own, other = bins.pieces(), long.pieces()
    method = "scan" if on_cpu() else "scan_unrolled"
    first = jnp.searchsorted(long.start, bins.start, side="right", method=method) - 1
    last = jnp.where(closes_run(bins.unit), len(long.start) - 1, jnp.roll(first, -1))

    def over(piece: Pieces, start: Array, end: Array) -> Array:
        return product(own.at(start), own.slope, piece.at(start), piece.slope, end - start)

    head, tail = other.take(first), other.take(last)
    prefix, stop = _prefix_integrals(long), jnp.maximum(last, first + 1)
    between = _over_whole_pieces(own, prefix[..., stop] - prefix[..., first + 1])
    beyond_head = jnp.where(last > first, between + over(tail, tail.start, own.end), 0)
    return over(head, own.start, jnp.where(last > first, head.end, own.end)) + beyond_head
