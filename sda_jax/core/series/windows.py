"""Sums over moving windows, whose cost does not grow with their length.

Time is cut into segments, so that each window is the end of one segment and the start of the next.
Both parts are running sums. Nothing is subtracted, so a huge value leaves no rounding behind it.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from sda_jax.core.cells import Histograms
from sda_jax.core.numerics import Leaf, divide, fold


class Windows(NamedTuple):
    """For each time: whether it opens a segment, and where the window that ends at it starts.

    `reaches_back` tells whether that is in the segment before, and not at the start of its own.
    """

    opens: Bool[Leaf, " times"]
    starts: Int[Leaf, " times"]
    reaches_back: Bool[Leaf, " times"]


def _running_sums(values: Array, restarts: Array, reverse: bool) -> Array:
    def add(total: Array, now: tuple[Array, Array]) -> tuple[Array, Array]:
        value, restart = now
        total = jnp.where(restart, 0, total) + value
        return total, total

    return lax.scan(add, jnp.zeros_like(values[0]), (values, restarts), reverse=reverse)[1]


def window_sums(
    own: Float[Array, "times d"], lent: Float[Array, "times d"], windows: Windows
) -> Float[Array, "times d"]:
    """Each window's sum. A time adds `own` to its segment's windows, and `lent` to the next's."""
    since_start = _running_sums(own, jnp.asarray(windows.opens), reverse=False)
    until_end = _running_sums(lent, jnp.roll(windows.opens, -1), reverse=True)
    return since_start + jnp.where(windows.reaches_back[:, None], until_end[windows.starts], 0)


def masses_and_moments(cells: Histograms, edges: Float[Array, "n edges"]) -> Float[Array, "n d"]:
    """Each cell's mass between its own `edges`, and then that mass's moment about the lower edge.

    The bins are closed below, and the last at both ends. A repeated edge makes a bin of one point.
    """
    is_closed = (jnp.diff(edges, prepend=-jnp.inf) > 0).at[:, -1].set(False)
    start, end = edges[:, :-1], edges[:, 1:]

    def of_bin(fields: tuple[Array, Array, Array]) -> tuple[Array, Array]:
        lower, upper, weight = fields
        low, high = jnp.clip(lower, start, end), jnp.clip(upper, start, end)
        is_in = (lower > start) | ((lower == start) & is_closed[:, :-1])
        is_in &= (lower < end) | ((lower == end) & ~is_closed[:, 1:])
        mass = jnp.where(
            upper > lower, (high - low) * divide(weight, upper - lower), is_in * weight
        )
        return mass, mass * ((low + high) / 2 - start)

    lower, upper, weight = (field.T[..., None] for field in cells.arrays)
    zeros = jnp.zeros_like(start)
    return jnp.hstack(fold(of_bin, (lower, upper, weight), (zeros, zeros)))
