"""Cells with their own weights, as means and centred steps and ramps."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from sda_jax.core.cells import Bins, Cells, Pieces, bins_of, lasts, product, sum_quantiles
from sda_jax.core.geometry.embedded import Embedded
from sda_jax.core.numerics import gather, inverse_order, split


class Knots(NamedTuple):
    """Quantile functions as their means and their centred shapes, which are orthogonal.

    It has the same methods as `Embedded`. Each costs about as much as there are bins.
    """

    mean: Float[Array, " n"]
    shape: Bins

    def _position(self) -> Embedded:
        return Embedded(self.mean[:, None])

    def _by_cell(self, values: Array) -> Array:
        return jax.ops.segment_sum(values, self.shape.unit, len(self.mean), indices_are_sorted=True)

    def variances(self) -> Float[Array, " n"]:
        """The inner product of each cell's shape with itself."""
        start, end, value, slope = self.shape.pieces()
        return self._by_cell(product(value, slope, value, slope, end - start))

    def norms(self) -> Float[Array, " n"]:
        """The inner product of each cell with itself."""
        return self.mean**2 + self.variances()

    def sums(
        self,
        weights: Float[Array, " n"],
        groups: Int[Array, " n"] | None = None,
        n_groups: int | None = None,
        order: Int[Array, " bins"] | None = None,
    ) -> "Knots":
        """The weighted sum of the cells of each group, or of all.

        `order` sorts the bins by group and then by level. Pass it to sort only once.
        """
        position = self._position().sums(weights, groups, n_groups)
        shape = sum_quantiles(self.shape, weights, groups, order, every_value=False)
        return Knots(position.vector[:, 0], shape)

    def inner_with(self, one: "Knots") -> Float[Array, " n"]:
        """The inner product of each cell with the single cell `one`, however long it is."""
        return self.mean * one.mean[0] + self._by_cell(_bin_products(self.shape, one.shape))

    def squared_distances(self, one: "Knots") -> Float[Array, " n"]:
        """The squared distance from each cell to the single cell `one`."""
        products = self._by_cell(_bin_products(self.shape, one.shape))
        shape = self.variances() - 2 * products + one.variances()[0]
        return (self.mean - one.mean[0]) ** 2 + jnp.maximum(shape, 0)

    def scatter(
        self, centres: "Knots", weights: Float[Array, " n"], groups: Int[Array, " n"]
    ) -> Float[Array, " groups"]:
        """Each group's weighted sum of squared distances to its barycenter in `centres`."""
        excess = weights * (self.variances() - centres.variances()[groups])
        shape = jax.ops.segment_sum(excess, groups, len(centres.mean))
        position = self._position().scatter(centres._position(), weights, groups)
        return position + jnp.maximum(shape, 0)

    def recentered(self, weights: Float[Array, " n"]) -> "Knots":
        """The cells moved together towards the origin, which changes no distance."""
        return self._replace(mean=self._position().recentered(weights).vector[:, 0])


def knots_of_bins(bins: Bins, n: int) -> Knots:
    """The `n` cells of a flat list of bins."""
    mean = jax.ops.segment_sum(
        (bins.end - bins.start) * (bins.lower + bins.upper) / 2,
        bins.unit,
        n,
        indices_are_sorted=True,
    )
    own = gather(mean, bins.unit)
    return Knots(mean, bins._replace(lower=bins.lower - own, upper=bins.upper - own))


@jax.jit
def as_knots(cells: Cells) -> Knots:
    """The `Knots` of `n` cells."""
    return knots_of_bins(bins_of(cells), len(cells.lower))


class Shapes(NamedTuple):
    """Centred cells whose knots are sorted once, for many inner products with their own sums.

    `order` sorts the bins by level, or by group and then by level, and `places` is its inverse.
    """

    bins: Bins
    norms: Float[Array, " n"]
    order: Int[Array, " bins"]
    places: Int[Array, " bins"]

    def reordered(self, order: Int[Array, " bins"]) -> "Shapes":
        """The same cells, with another `order`."""
        return self._replace(order=order, places=inverse_order(order))

    def products(self, weights: Float[Array, " n"], groups: Array | None = None) -> Array:
        """The inner product of each cell with the weighted sum of its group, or of all.

        Every bin covers whole pieces of that sum, so two prefix sums give its integral.
        """
        bins, n = self.bins, len(self.norms)
        total = sum_quantiles(bins, weights, groups, self.order, every_value=False)
        prefix = _prefix_integrals(total)
        stop: Any = len(self.order)
        if groups is not None:
            group = gather(groups, bins.unit)
            stop = gather(jnp.cumsum(jnp.bincount(group, length=n)), group)
        stop = jnp.where(lasts(bins.unit), stop, jnp.roll(self.places, -1))
        values = _over_whole_pieces(bins.pieces(), prefix, self.places, stop)
        return jax.ops.segment_sum(values, bins.unit, n, indices_are_sorted=True)


def shapes_of(cells: Knots, order: Int[Array, " bins"] | None = None) -> Shapes:
    """The cells less their means. Pass the stable `order` of their levels, if it is known."""
    order = jnp.argsort(cells.shape.start) if order is None else order
    return Shapes(cells.shape, cells.variances(), order, order).reordered(order.astype(jnp.int32))


def _prefix_integrals(long: Bins) -> Array:
    """∫Φ and ∫tΦ over the pieces of Φ before each place, in the two parts that `split` gives."""
    _, _, value, slope = long.pieces()
    length, one, zero = long.end - long.start, jnp.ones_like(long.end), jnp.zeros_like(long.end)
    mass = product(one, zero, value, slope, length)
    moment = product(long.start, one, value, slope, length)
    return jnp.cumsum(jnp.pad(split(jnp.stack([mass, moment])), [(0, 0), (0, 0), (1, 0)]), axis=-1)


def _over_whole_pieces(own: Pieces, prefix: Array, first: Array, stop: Array) -> Array:
    """The integral of each of the lines `own` times Φ, over its pieces from `first` to `stop`."""
    mass, moment = (prefix[..., stop] - prefix[..., first]).sum(0)
    return own.value * mass + own.slope * (moment - own.start * mass)


def _bin_products(bins: Bins, long: Bins) -> Array:
    """The integral of Ψ·Φ over each of `bins`, where `long` holds the bins of Φ.

    The pieces of Φ that a bin covers whole come from prefix sums of ∫Φ and ∫tΦ, and the two that
    it cuts are integrated directly. No term is a difference of large numbers times a steep slope.
    """
    own, other = bins.pieces(), long.pieces()
    first = jnp.searchsorted(long.start, bins.start, side="right") - 1
    last = jnp.where(lasts(bins.unit), len(long.start) - 1, jnp.roll(first, -1))

    def over(piece: Pieces, start: Array, end: Array) -> Array:
        return product(own.at(start), own.slope, piece.at(start), piece.slope, end - start)

    head, tail = other.take(first), other.take(last)
    between = _over_whole_pieces(
        own, _prefix_integrals(long), first + 1, jnp.maximum(last, first + 1)
    )
    beyond_head = jnp.where(last > first, between + over(tail, tail.start, own.end), 0)
    return over(head, own.start, jnp.where(last > first, head.end, own.end)) + beyond_head
