"""The units of a whole table, as points of the Mallows space."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from sda_jax.core.cells import Bins
from sda_jax.core.geometry.embedded import Embedded
from sda_jax.core.geometry.knots import Knots, Shapes, shapes_of
from sda_jax.core.numerics import Leaf, einsum


class Points(NamedTuple):
    """Plain coordinates, and the centred cells of the variables that have own weights.

    `shapes` stacks those variables on its first axis. Inner products add over all parts.
    """

    vectors: Float[Leaf, "n d"]
    shapes: Shapes | None = None

    @property
    def n_shapes(self) -> int:
        """The number of variables that have own weights."""
        return 0 if self.shapes is None else len(self.shapes.norms)

    def _shape_products(self, weights: Array) -> Float[Array, "shapes n"]:
        return lax.map(lambda shapes: shapes.products(weights), self.shapes)

    def products(self, weights: Float[Array, " n"]) -> Float[Array, " n"]:
        """The inner product of each unit with the weighted sum of all."""
        plain = Embedded(self.vectors)
        own = self._shape_products(weights).sum(0) if self.n_shapes else 0
        return plain.inner_with(plain.sums(weights)) + own

    def shape_distances(self, shares: Float[Array, "k n"], count: Array | int) -> Array:
        """The `(shapes, k, n)` squared distances to the first `count` of `k` weighted means."""
        assert self.shapes is not None
        norms = self.shapes.norms

        def fill(i: Array, found: Array) -> Array:
            products = self._shape_products(shares[i])
            squares = norms - 2 * products + einsum("vn,n->v", products, shares[i])[:, None]
            return found.at[:, i].set(jnp.maximum(squares, 0))

        return lax.fori_loop(0, count, fill, jnp.zeros((len(norms), *shares.shape), shares.dtype))


def _padded(cells: Knots, size: int) -> Knots:
    """The same cells, with empty bins at the end of the last."""
    bins, extra = cells.shape, size - len(cells.shape.unit)
    ends = bins.end, bins.end, bins.upper, bins.upper, bins.unit
    leaves = (
        jnp.append(leaf, jnp.repeat(end[-1], extra)) for leaf, end in zip(bins, ends, strict=True)
    )
    return cells._replace(shape=Bins(*leaves))


def as_points(*variables: Embedded | Knots) -> Points:
    """The points of any mix of variables, moved together towards the origin."""
    vectors = jnp.concatenate(
        [
            x.mean[:, None] if isinstance(x, Knots) else x.vector.reshape(len(x.vector), -1)
            for x in variables
        ],
        axis=1,
    )
    own = [x for x in variables if isinstance(x, Knots)]
    shapes = [shapes_of(_padded(x, max(len(each.shape.unit) for each in own))) for x in own]
    stacked = jax.tree.map(lambda *leaves: jnp.stack(leaves), *shapes) if own else None
    return Points(vectors - lax.stop_gradient(vectors.mean(0)), stacked)
