"""The field's distances between intervals and between sets, which ignore any weights."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import lax
from jax.typing import ArrayLike
from jaxtyping import Array, Float

from sda_jax.core.cells import Intervals
from sda_jax.core.numerics import divide, einsum, floats, nonnegative


class Overlap(NamedTuple):
    """For two cells: their sizes, those of their meet and join, and the gap of their lower ends."""

    a: Array
    b: Array
    meet: Array
    join: Array
    offset: Array


def interval_overlap(a: Intervals, b: Intervals) -> Overlap:
    """Lengths. The join of two intervals is the smallest that holds both."""
    a0, a1, b0, b1 = floats(*a, *b)
    meet = nonnegative(jnp.minimum(a1, b1) - jnp.maximum(a0, b0))
    return Overlap(
        a1 - a0, b1 - b0, meet, jnp.maximum(a1, b1) - jnp.minimum(a0, b0), jnp.abs(a0 - b0)
    )


def set_overlap(a: Float[Array, "... c"], b: Float[Array, "... c"]) -> Overlap:
    """Counts, for sets that are given as indicators."""
    a, b = floats(a, b)
    meet = einsum("...c,...c->...", a, b)
    return Overlap(a.sum(-1), b.sum(-1), meet, a.sum(-1) + b.sum(-1) - meet, 0 * meet)


def ichino_yaguchi(cells: Overlap, gamma: ArrayLike = 0.5) -> Array:
    """|join| − |meet| + γ (2 |meet| − |a| − |b|), for γ from 0 to ½ (Ichino and Yaguchi, 1994)."""
    return nonnegative(cells.join - cells.meet + gamma * (2 * cells.meet - cells.a - cells.b))


def gowda_diday(cells: Overlap, domain: ArrayLike = 1.0) -> Array:
    """The terms for position, span and content (Gowda and Diday, 1991).

    `domain` is the length of the range of all the variable's values.
    """
    spread = jnp.abs(cells.a - cells.b) + nonnegative(cells.a + cells.b - 2 * cells.meet)
    return divide(cells.offset, jnp.asarray(domain)) + divide(spread, cells.join)


def hausdorff(a: Intervals, b: Intervals) -> Array:
    """The larger of the gaps between the lower and between the upper bounds."""
    a0, a1, b0, b1 = floats(*a, *b)
    return jnp.maximum(jnp.abs(a0 - b0), jnp.abs(a1 - b1))


def set_hausdorff(a: Float[Array, "... k"], b: Float[Array, "... m"]) -> Array:
    """The furthest that a member of either set of numbers is from the other. Repeats pad a set."""

    def furthest(a: Array, b: Array) -> Array:
        def step(found: Array, member: Array) -> tuple[Array, None]:
            return jnp.maximum(found, jnp.abs(member[..., None] - b).min(-1)), None

        zero = jnp.zeros(jnp.broadcast_shapes(a.shape[:-1], b.shape[:-1]), a.dtype)
        return lax.scan(step, zero, jnp.moveaxis(a, -1, 0))[0]

    a, b = floats(a, b)
    return jnp.maximum(furthest(a, b), furthest(b, a))
