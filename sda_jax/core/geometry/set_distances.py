"""The field's distances between intervals and between sets, which ignore any weights."""

from typing import NamedTuple

import jax.numpy as jnp
from jax.typing import ArrayLike
from jaxtyping import Array, Float

from sda_jax.core.cells import Intervals
from sda_jax.core.numerics import checked, divide, einsum, floats, fold, nonnegative


class Overlap(NamedTuple):
    """How two cells overlap. A size is the length of an interval, or the count of a set.

    Attributes
    ----------
    a, b
        The sizes of the two cells.
    meet
        The size of their intersection.
    join
        The size of the union of two sets, or of the smallest interval that holds two intervals.
    offset
        The distance between the lower bounds of two intervals. For sets it is 0.
    """

    a: Float[Array, "..."]
    b: Float[Array, "..."]
    meet: Float[Array, "..."]
    join: Float[Array, "..."]
    offset: Float[Array, "..."]


@checked
def interval_overlap(a: Intervals, b: Intervals) -> Overlap:
    """Measure how pairs of intervals overlap.

    Parameters
    ----------
    a, b
        Intervals that broadcast together.

    Returns
    -------
    Overlap
        The lengths of each pair, of its meet and of its join.
    """
    a_lower, a_upper, b_lower, b_upper = floats(*a.arrays, *b.arrays)
    meet = nonnegative(jnp.minimum(a_upper, b_upper) - jnp.maximum(a_lower, b_lower))
    return Overlap(
        a=a_upper - a_lower,
        b=b_upper - b_lower,
        meet=meet,
        join=jnp.maximum(a_upper, b_upper) - jnp.minimum(a_lower, b_lower),
        offset=jnp.abs(a_lower - b_lower),
    )


@checked
def set_overlap(a: Float[Array, "... c"], b: Float[Array, "... c"]) -> Overlap:
    """Measure how pairs of sets overlap.

    Parameters
    ----------
    a, b
        Indicators, 0 or 1, of `c` categories on the last axis. The other axes broadcast.

    Returns
    -------
    Overlap
        The counts of each pair, of its intersection and of its union.
    """
    a, b = floats(a, b)
    meet = einsum("...c,...c->...", a, b)
    return Overlap(
        a=a.sum(-1), b=b.sum(-1), meet=meet, join=a.sum(-1) + b.sum(-1) - meet, offset=0 * meet
    )


@checked
def ichino_yaguchi(cells: Overlap, gamma: ArrayLike = 0.5) -> Float[Array, "..."]:
    """The distance of Ichino and Yaguchi (1994) between intervals or between sets.

    Parameters
    ----------
    cells
        The pairs of cells, as `interval_overlap` or `set_overlap` gives them.
    gamma
        The weight γ, from 0 to ½.

    Returns
    -------
    Array
        |join| − |meet| + γ (2 |meet| − |a| − |b|) for each pair.
    """
    return nonnegative(cells.join - cells.meet + gamma * (2 * cells.meet - cells.a - cells.b))


@checked
def gowda_diday(cells: Overlap, domain: ArrayLike = 1.0) -> Float[Array, "..."]:
    """The dissimilarity of Gowda and Diday (1991) between intervals or between sets.

    Parameters
    ----------
    cells
        The pairs of cells, as `interval_overlap` or `set_overlap` gives them.
    domain
        The length of the range of all the variable's values.

    Returns
    -------
    Array
        The sum of the terms for position, span and content, for each pair.
    """
    spread = jnp.abs(cells.a - cells.b) + nonnegative(cells.a + cells.b - 2 * cells.meet)
    return divide(cells.offset, jnp.asarray(domain)) + divide(spread, cells.join)


@checked
def hausdorff(a: Intervals, b: Intervals) -> Float[Array, "..."]:
    """The Hausdorff distance between intervals.

    Parameters
    ----------
    a, b
        Intervals that broadcast together.

    Returns
    -------
    Array
        The larger of the gaps between the lower bounds and between the upper bounds.
    """
    a_lower, a_upper, b_lower, b_upper = floats(*a.arrays, *b.arrays)
    return jnp.maximum(jnp.abs(a_lower - b_lower), jnp.abs(a_upper - b_upper))


@checked
def set_hausdorff(a: Float[Array, "... k"], b: Float[Array, "... m"]) -> Float[Array, "..."]:
    """The Hausdorff distance between finite sets of numbers.

    Parameters
    ----------
    a, b
        The members, on the last axis. The other axes broadcast. Repeat a member to pad a set.

    Returns
    -------
    Array
        The furthest that a member of either set is from the other set.
    """

    def furthest(a: Array, b: Array) -> Array:
        """The largest distance from a member of `a` to the set `b`."""

        def to_set(member: Array) -> Array:
            return jnp.abs(member[..., None] - b).min(-1)

        zero = jnp.zeros(jnp.broadcast_shapes(a.shape[:-1], b.shape[:-1]), a.dtype)
        return fold(to_set, jnp.moveaxis(a, -1, 0), zero, jnp.maximum, jnp.max)

    a, b = floats(a, b)
    return jnp.maximum(furthest(a, b), furthest(b, a))
