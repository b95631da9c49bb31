"""Cells with their own weights, as means and centred steps and ramps."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from sda_jax.core.bins import Bins, bins_of, lasts, sum_quantiles
from sda_jax.core.cells import Cells
from sda_jax.core.embedded import Embedded
from sda_jax.core.integrals import Pieces, product
from sda_jax.core.numerics import gather, split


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
        lower, slope = self.shape.lower, self.shape.slope()
        return self._by_cell(product(lower, slope, lower, slope, self.shape.end - self.shape.start))

    def norms(self) -> Float[Array, " n"]:
        """The inner product of each cell with itself."""
        return self.mean**2 + self.variances()

    def sums(
        self,
        weights: Float[Array, " n"],
        groups: Int[Array, " n"] | None = None,
        n_groups: int = 1,
        order: Int[Array, " bins"] | None = None,
    ) -> "Knots":
        """The weighted sum of the cells of each group, or of all.

        `order` sorts the bins by group and then by level. Pass it to sort only once.
        """
        position = self._position().sums(weights, groups, n_groups)
        return Knots(position.vector[:, 0], sum_quantiles(self.shape, weights, groups, order))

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
    length, one, zero = long.end - long.start, jnp.ones_like(long.end), jnp.zeros_like(long.end)
    mass = product(one, zero, other.value, other.slope, length)
    moment = product(long.start, one, other.value, other.slope, length)
    prefix = jnp.cumsum(split(jnp.stack([mass, moment])), axis=-1)
    mass, moment = (prefix[..., jnp.maximum(last - 1, first)] - prefix[..., first]).sum(0)
    between = own.value * mass + own.slope * (moment - own.start * mass)
    beyond_head = jnp.where(last > first, between + over(tail, tail.start, own.end), 0)
    return over(head, own.start, jnp.where(last > first, head.end, own.end)) + beyond_head
