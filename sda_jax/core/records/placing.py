"""Where the records of a unit lie, by each kind of summary.

A cell's bins may be followed by padding, which has no weight and no width.
"""

import math
from typing import NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float

from sda_jax.core.cells import Histograms
from sda_jax.core.numerics import Leaf

# Quantiles that differ by this share of their size are one record, apart from rounding.
_TIED = 1e-13
# A bin below this weight only marks an extreme, which may be a bound that no record reaches.
_MARK = 2e-9


class Placed(NamedTuple):
    """The numbers of records `between` increasing `edges`, and `at` them. Either may be None."""

    edges: Float[Leaf, "... k+1"]
    between: Float[Leaf, "... k"] | None
    at: Float[Leaf, "... k+1"] | None


def between_ends(values: Array, first: float, last: float) -> Array:
    """The values between two more, on the last axis."""
    ends = jnp.ones_like(values[..., :1])
    return jnp.concatenate([first * ends, values, last * ends], axis=-1)


def of_order_statistics(
    values: Float[Array, "... m"], ranks: Float[Array, "... m"], count: Float[Array, "..."]
) -> Placed:
    """Records of which those with some `ranks` have known `values`. An infinite one is unknown."""
    values, ranks, count = jnp.broadcast_arrays(values, ranks, count[..., None])
    edges, beyond = between_ends(values, -jnp.inf, jnp.inf), count[..., :1] + 1
    ranks = jnp.where(edges == -jnp.inf, 0, between_ends(ranks, 0, 0))
    between = jnp.diff(jnp.where(edges == jnp.inf, beyond, ranks)) - 1
    is_tie = edges[..., :-1] == edges[..., 1:]
    at = 1 + between_ends(jnp.where(is_tie, between, 0)[..., 1:], 0, 0)
    return Placed(edges, jnp.where(is_tie, 0, between), jnp.where(jnp.isinf(edges), 0, at))


def _edges(cell: Histograms, is_bin: Array) -> Float[Array, " k+1"]:
    """The edges of bins that touch. Padding repeats the last."""
    return lax.cummax(jnp.append(cell.lower[0], jnp.where(is_bin, cell.upper, -jnp.inf)))


def of_classes(cell: Histograms, count: Float[Array, ""]) -> Placed:
    """The records of one cell whose bins are fixed classes."""
    return Placed(_edges(cell, cell.upper > cell.lower), count * cell.weight, None)


def of_quantiles(cell: Histograms, count: Float[Array, ""], extremes: Bool[Array, " 2"]) -> Placed:
    """The records of one cell whose edges are NumPy's default quantiles.

    `extremes` says whether the first and the last edge are records, and not mere bounds.
    """
    values, reached = _edges(cell, cell.weight > 0), jnp.append(0, jnp.cumsum(cell.weight))
    is_new = jnp.diff(values, prepend=-jnp.inf) > _TIED * jnp.abs(values)
    values = lax.cummax(jnp.where(is_new, values, -jnp.inf))
    is_last = jnp.append(lax.cummax(cell.weight, reverse=True) == 0, True)
    values = jnp.where((reached == 0) & ~extremes[0], -jnp.inf, values)
    values = jnp.where(is_last & ~extremes[1], jnp.inf, values)
    levels = jnp.where(is_last, 1, reached)
    return of_order_statistics(values, 1 + levels * (count - 1), count)


def of_means(cell: Histograms, count: Float[Array, ""]) -> Placed:
    """The records of one cell whose bins keep their means: two points with each bin's moments."""
    middle, reach = (cell.lower + cell.upper) / 2, (cell.upper - cell.lower) / math.sqrt(12)
    points = jnp.stack([middle - reach, middle + reach], axis=-1).ravel()
    weight = jnp.where(cell.weight < _MARK, 0, cell.weight)
    return Placed(points, None, jnp.repeat(count * weight / 2, 2))
