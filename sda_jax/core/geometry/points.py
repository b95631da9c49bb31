"""The units of a whole table, as points of the Mallows space."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from sda_jax.core.cells import Bins
from sda_jax.core.geometry.embedded import Embedded
from sda_jax.core.geometry.knots import Knots, Shapes, distances_to_means, shapes_of
from sda_jax.core.numerics import Leaf, checked


class Points(NamedTuple):
    """The units of a table of any variables. Inner products add over both fields.

    Attributes
    ----------
    vectors
        A row of plain coordinates for each unit: the embedded variables, and the means of the
        variables that have their own weights.
    shapes
        The centred cells of the variables that have their own weights, stacked on the first axis,
        or None if there are none.
    """

    vectors: Float[Leaf, "n d"]
    shapes: Shapes | None = None

    @property
    def n_shapes(self) -> int:
        """The number of variables that have own weights."""
        return 0 if self.shapes is None else len(self.shapes.norms)

    def shape_products(self, weights: Array) -> Float[Array, "shapes n"]:
        """The inner product of each centred cell in `shapes` with a weighted sum of its variable's.

        Parameters
        ----------
        weights
            A factor for each unit.

        Returns
        -------
        Array
            The inner products, of shape `(n_shapes, n)`.
        """
        return lax.map(lambda shapes: shapes.products(weights), self.shapes)

    def products(self, weights: Float[Array, " n"]) -> Float[Array, " n"]:
        """The inner product of each unit with a weighted sum of all units.

        Parameters
        ----------
        weights
            A factor for each unit.

        Returns
        -------
        Array
            The `n` inner products, summed over the variables.
        """
        plain = Embedded(self.vectors)
        of_shapes = self.shape_products(weights).sum(0) if self.n_shapes else 0
        return plain.inner_with(plain.sums(weights)) + of_shapes

    def shape_distances(
        self, shares: Float[Array, "k n"], count: Array | int
    ) -> Float[Array, "shapes k n"]:
        """The squared distances from the centred cells in `shapes` to several of their means.

        Parameters
        ----------
        shares
            For each of `k` means, the units' weights in it, which add up to 1.
        count
            How many of the means to compute. It may be traced.

        Returns
        -------
        Array
            The distances, of shape `(n_shapes, k, n)`. They are 0 beyond the first `count` means.
        """
        assert self.shapes is not None
        return lax.map(lambda shapes: distances_to_means(shapes, shares, count), self.shapes)


def _padded(cells: Knots, size: int) -> Knots:
    """The same cells in `size` bins, with empty ones at the end of the last cell."""
    bins, extra = cells.shape, size - len(cells.shape.unit)
    # Each leaf is extended with the last entry of its filler, so the new bins have no extent.
    fillers = Bins(start=bins.end, end=bins.end, lower=bins.upper, upper=bins.upper, unit=bins.unit)
    padded = jax.tree.map(
        lambda leaf, filler: jnp.append(leaf, jnp.repeat(filler[-1], extra)), bins, fillers
    )
    return cells._replace(shape=padded)


def _coordinates(variable: Embedded | Knots) -> Float[Array, "n d"]:
    """The plain coordinates of a variable: its vectors, or the means of its `Knots`."""
    if isinstance(variable, Knots):
        return variable.mean[:, None]
    return variable.vector.reshape(len(variable.vector), -1)


@checked
def as_points(*variables: Embedded | Knots) -> Points:
    """Join the variables of a table, so that each unit is one point.

    Parameters
    ----------
    *variables
        Any mix of `Embedded` and `Knots`, with the same `n` units.

    Returns
    -------
    Points
        The units, moved together towards the origin, which changes no distance.
    """
    vectors = jnp.concatenate([_coordinates(variable) for variable in variables], axis=1)
    knots = [variable for variable in variables if isinstance(variable, Knots)]
    stacked = None
    if knots:
        n_bins = max(len(cells.shape.unit) for cells in knots)
        shapes = [shapes_of(_padded(cells, n_bins)) for cells in knots]
        stacked = jax.tree.map(lambda *leaves: jnp.stack(leaves), *shapes)
    return Points(vectors - lax.stop_gradient(vectors.mean(0)), stacked)
