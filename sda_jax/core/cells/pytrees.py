"""The pytrees that hold cells, and the operations that only rearrange their bins."""

from collections.abc import Sequence
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike
from jaxtyping import Array, Float

from sda_jax.core.numerics import Leaf, floats


class Histograms(NamedTuple):
    """Histograms of `k` bins, uniform within each bin.

    Bins are in increasing order and do not overlap. They may leave gaps, and a bin of zero width
    is a point mass. Weights are relative. A bin of zero weight is ignored, whatever its bounds,
    so it also serves as padding. `weight` may omit leading axes along which it does not vary.
    """

    lower: Float[Leaf, "... k"]
    upper: Float[Leaf, "... k"]
    weight: Float[Leaf, "... k"]


class Intervals(NamedTuple):
    """Intervals: histograms of one bin. A number is an interval of zero width."""

    lower: Float[Leaf, "..."]
    upper: Float[Leaf, "..."]


class Normalized(Histograms):
    """Histograms known to have finite bounds and weights that add up to 1.

    The mark spares nested functions from compiling the same normalisation again. Public functions
    never return it, so that their results have the tree structure of their arguments.
    """

    __slots__ = ()


Cells = Histograms | Intervals
SameCells = TypeVar("SameCells", Histograms, Intervals)


def _support(lower: Array, upper: Array, weight: Array) -> Intervals:
    return Intervals(
        jnp.where(weight == 0, jnp.inf, lower).min(-1),
        jnp.where(weight == 0, -jnp.inf, upper).max(-1),
    )


def normalized(cells: Cells) -> Normalized:
    """Histograms whose weights add up to 1, and whose empty bins have finite bounds."""
    if isinstance(cells, Normalized):
        return cells
    if isinstance(cells, Intervals):
        lower, upper = floats(*cells)
        weight = jnp.ones((1,) * (lower.ndim + 1), lower.dtype)
        return Normalized(lower[..., None], upper[..., None], weight)
    lower, upper, weight = floats(*cells)
    weight = jnp.expand_dims(weight, range(lower.ndim - weight.ndim))
    # Within its cell's support, an empty bin gives its weight a true derivative, which the empty
    # bins that sums leave at ties need. Far outside, it would only add rounding to the others'.
    low, high = (jax.lax.stop_gradient(end)[..., None] for end in _support(lower, upper, weight))
    lower, upper = (
        jnp.where((weight == 0) & ~((x >= low) & (x <= high)), jnp.where(x < low, low, high), x)
        for x in (lower, upper)
    )
    return Normalized(lower, upper, weight / weight.sum(-1, keepdims=True))


def expanded(cells: Cells) -> Normalized:
    """As `normalized`, with weights for every cell even if the cells share them."""
    return Normalized(*jnp.broadcast_arrays(*normalized(cells)))


def levels(weight: Float[Array, "... k"]) -> tuple[Float[Array, "... k"], Float[Array, "... k"]]:
    """The cumulative weights at which each bin starts and ends."""
    end = jnp.cumsum(weight, axis=-1)
    end = end / end[..., -1:]
    return jnp.concatenate([jnp.zeros_like(end[..., :1]), end[..., :-1]], axis=-1), end


def concatenate(parts: Sequence[Cells], axis: int = 0) -> Histograms:
    """Join cells along a leading axis, padding them to the same number of bins."""
    full = [normalized(part) for part in parts]
    k = max(part.lower.shape[-1] for part in full)

    def pad(part: Histograms) -> Histograms:
        shape = list(part.lower.shape)
        for other in range(len(shape) - 1):
            if other != axis:  # weights that every part shares along an axis stay shared
                shape[other] = max(each.weight.shape[other] for each in full)
        padding = [(0, 0)] * (len(shape) - 1) + [(0, k - shape[-1])]
        part = part._replace(weight=jnp.broadcast_to(part.weight, shape))
        return jax.tree.map(lambda leaf: jnp.pad(leaf, padding), part)

    return Histograms(*(jnp.concatenate(x, axis) for x in zip(*map(pad, full), strict=True)))


def symmetric(cells: SameCells) -> SameCells:
    """The symmetric distribution, whose quantile function is −Ψ(1 − t) (Dias and Brito, 2015)."""
    if isinstance(cells, Intervals):
        return Intervals(jnp.negative(cells.upper), jnp.negative(cells.lower))
    lower, upper, weight = (jnp.flip(leaf, -1) for leaf in cells)
    return type(cells)(-upper, -lower, weight)


def scale(cells: SameCells, factor: ArrayLike) -> SameCells:
    """The quantile function times `factor`. A negative multiple is not one, and gives NaN."""
    factor = jnp.where(jnp.less(factor, 0), jnp.nan, factor)
    if isinstance(cells, Histograms):
        factor = factor[..., None]
    return cells._replace(lower=factor * cells.lower, upper=factor * cells.upper)


def shift(cells: SameCells, offset: ArrayLike) -> SameCells:
    """The quantile function plus `offset`."""
    if isinstance(cells, Histograms):
        offset = jnp.expand_dims(offset, -1)
    return cells._replace(lower=cells.lower + offset, upper=cells.upper + offset)


@jax.jit
def support(cells: Cells) -> Intervals:
    """The smallest interval that holds each cell: Ψ(0) to Ψ(1)."""
    return _support(*normalized(cells))
