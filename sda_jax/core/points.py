"""The units of a whole table, as points of the Mallows space."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from sda_jax.core.embedded import Embedded
from sda_jax.core.knots import Knots, Shapes, shapes_of
from sda_jax.core.numerics import Leaf, einsum


class Points(NamedTuple):
    """Plain coordinates, and the centred cells of each variable that has own weights.

    Inner products add over the coordinates and the shapes.
    """

    vectors: Float[Leaf, "n d"]
    shapes: tuple[Shapes, ...] = ()

    def products(self, weights: Float[Array, " n"]) -> Float[Array, " n"]:
        """The inner product of each unit with the weighted sum of all."""
        plain = Embedded(self.vectors)
        return plain.inner_with(plain.sums(weights)) + sum(x.products(weights) for x in self.shapes)

    def shape_distances(self, shares: Float[Array, "k n"], count: Array | int) -> Array:
        """The `(shapes, k, n)` squared distances to the first `count` of `k` weighted means."""

        def fill(i: Array, found: Array) -> Array:
            products = jnp.stack([x.products(shares[i]) for x in self.shapes])
            norms = jnp.stack([x.norms for x in self.shapes])
            squares = norms - 2 * products + einsum("vn,n->v", products, shares[i])[:, None]
            return found.at[:, i].set(jnp.maximum(squares, 0))

        return lax.fori_loop(
            0, count, fill, jnp.zeros((len(self.shapes), *shares.shape), shares.dtype)
        )


def as_points(*variables: Embedded | Knots) -> Points:
    """The points of any mix of variables, moved together towards the origin."""
    vectors = jnp.concatenate(
        [
            x.mean[:, None] if isinstance(x, Knots) else x.vector.reshape(len(x.vector), -1)
            for x in variables
        ],
        axis=1,
    )
    shapes = tuple(shapes_of(x) for x in variables if isinstance(x, Knots))
    return Points(vectors - lax.stop_gradient(vectors.mean(0)), shapes)
