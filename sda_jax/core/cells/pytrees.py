"""The pytrees that hold cells, and the operations that only rearrange their bins."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NoReturn, Self

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike
from jaxtyping import Array, Float

from sda_jax.core.numerics import Leaf, checked, floats, on_automatic_axes

# Whatever can stand in the brackets after an array.
type Index = object


def _broadcast(leaf: Leaf, shape: tuple[int, ...]) -> Leaf:
    """Broadcast an array, and leave one of NumPy's on the host."""
    xp = leaf.__array_namespace__() if hasattr(leaf, "__array_namespace__") else jnp
    return leaf if getattr(leaf, "shape", None) == shape else xp.broadcast_to(leaf, shape)


class CellArray:
    """What `Histograms` and `Intervals` share with arrays: a shape, a length and indexing."""

    @property
    def arrays(self) -> tuple[Leaf, ...]:
        """The fields, as a tuple."""
        raise NotImplementedError

    @property
    def shape(self) -> tuple[int, ...]:
        """The lengths of the axes that index the cells."""
        raise NotImplementedError

    def _misshapen(self, need: str) -> ValueError:
        shapes = ", ".join(f"{name} {jnp.shape(leaf)}" for name, leaf in vars(self).items())
        return ValueError(f"the arrays of {type(self).__name__} {need}, and are {shapes}.")

    def _common_shape(self) -> tuple[int, ...]:
        try:
            return jnp.broadcast_shapes(*map(jnp.shape, self.arrays))
        except ValueError:
            raise self._misshapen("must broadcast together") from None

    @property
    def ndim(self) -> int:
        """The number of axes that index the cells."""
        return len(self.shape)

    def _at(self, index: tuple[Index, ...]) -> Self:
        raise NotImplementedError

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("A single cell has no length.")
        return self.shape[0]

    def __getitem__(self, index: Index) -> Self:
        index = index if isinstance(index, tuple) else (index,)
        return on_automatic_axes(type(self)._at, self, index)

    def __iter__(self) -> NoReturn:
        raise TypeError(
            f"{type(self).__name__} cannot be unpacked or iterated. Use .lower, .upper and, for "
            "histograms, .weight, or take units with an index, as in cells[0]."
        )


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Histograms(CellArray):
    """An array of histograms of `k` bins, uniform within each bin.

    Bins are in increasing order and do not overlap. They may leave gaps, and a bin of zero width is
    a point mass. A bin of zero weight is ignored, whatever its bounds, so it also serves as
    padding. `shape`, `len` and indexing are those of the cells, and leave out the axis of the bins.

    Attributes
    ----------
    lower, upper
        The bounds of the bins, of shape `(..., k)`. The leading axes index the cells.
    weight
        The relative weights of the bins. It may omit leading axes along which it does not vary.
    """

    lower: Float[Leaf, "... k"]
    upper: Float[Leaf, "... k"]
    weight: Float[Leaf, "... k"]

    @property
    def arrays(self) -> tuple[Leaf, Leaf, Leaf]:
        """`lower`, `upper` and `weight`, as a tuple."""
        return self.lower, self.upper, self.weight

    @property
    def shape(self) -> tuple[int, ...]:
        """The lengths of the axes that index the cells."""
        lasts = {shape[-1:] for shape in map(jnp.shape, self.arrays)}
        if len(lasts) > 1 or () in lasts:
            raise self._misshapen("must have the bins on their last axes")
        return self._common_shape()[:-1]

    def _at(self, index: tuple[Index, ...]) -> Self:
        shape, index = self._common_shape(), (*index, slice(None))
        lower, upper = (_broadcast(bound, shape)[index] for bound in (self.lower, self.upper))
        # Weights that the units share stay shared, which keeps their sums short.
        shared = jnp.ndim(self.weight) < len(shape) or len(self.weight) < shape[0]
        takes_rows = len(index) == 2 and lower.ndim == len(shape)
        if jnp.ndim(self.weight) == 1 or (shared and takes_rows):
            return type(self)(lower, upper, self.weight)
        return type(self)(lower, upper, _broadcast(self.weight, shape)[index])


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Intervals(CellArray):
    """An array of intervals: histograms of one bin. A number is an interval of zero width.

    It has the `shape`, `len` and indexing of its bounds.

    Attributes
    ----------
    lower, upper
        The bounds, with one entry for each cell.
    """

    lower: Float[Leaf, "..."]
    upper: Float[Leaf, "..."]

    @property
    def arrays(self) -> tuple[Leaf, Leaf]:
        """`lower` and `upper`, as a tuple."""
        return self.lower, self.upper

    @property
    def shape(self) -> tuple[int, ...]:
        """The lengths of the axes that index the cells."""
        return self._common_shape()

    def _at(self, index: tuple[Index, ...]) -> Self:
        return type(self)(*(_broadcast(bound, self.shape)[index] for bound in self.arrays))


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Normalized(Histograms):
    """Histograms known to have finite bounds and weights that add up to 1.

    The mark spares nested functions from compiling the same normalisation again. Public functions
    never return it, so that their results have the tree structure of their arguments.
    """


Cells = Histograms | Intervals


def _support(lower: Array, upper: Array, weight: Array) -> Intervals:
    return Intervals(
        jnp.where(weight == 0, jnp.inf, lower).min(-1),
        jnp.where(weight == 0, -jnp.inf, upper).max(-1),
    )


def normalized(cells: Cells) -> Normalized:
    """Convert cells to histograms whose weights add up to 1 and whose bounds are finite."""
    if isinstance(cells, Normalized):
        return cells
    if isinstance(cells, Intervals):
        lower, upper = floats(*cells.arrays)
        weight = jnp.ones((1,) * (lower.ndim + 1), lower.dtype)
        return Normalized(lower[..., None], upper[..., None], weight)
    lower, upper, weight = floats(*cells.arrays)
    weight = jnp.expand_dims(weight, range(lower.ndim - weight.ndim))
    # Within its cell's support, an empty bin gives its weight a true derivative, which the empty
    # bins that sums leave at ties need. Far outside, it would only add rounding to the others'.
    low, high = (
        jax.lax.stop_gradient(end)[..., None] for end in _support(lower, upper, weight).arrays
    )

    def clipped(bound: Array) -> Array:
        outside = (weight == 0) & ~((bound >= low) & (bound <= high))  # true of NaN too
        return jnp.where(outside, jnp.where(bound < low, low, high), bound)

    return Normalized(clipped(lower), clipped(upper), weight / weight.sum(-1, keepdims=True))


def expanded(cells: Cells) -> Normalized:
    """Normalise the cells, and give each its own copy of any weights that they share."""
    return Normalized(*jnp.broadcast_arrays(*normalized(cells).arrays))


def levels(weight: Float[Array, "... k"]) -> tuple[Float[Array, "... k"], Float[Array, "... k"]]:
    """The cumulative weights at which each bin starts and ends."""
    end = jnp.cumsum(weight, axis=-1)
    end = end / end[..., -1:]
    return jnp.concatenate([jnp.zeros_like(end[..., :1]), end[..., :-1]], axis=-1), end


@checked
def concatenate(parts: Sequence[Cells], axis: int = 0) -> Histograms:
    """Join cells along a leading axis, padding them to the same number of bins.

    Parameters
    ----------
    parts
        Histograms or intervals whose other leading axes have the same lengths.
    axis
        The leading axis to join along, counted from 0.

    Returns
    -------
    Histograms
        All the cells, with weights that add up to 1 and as many bins as the longest has.
    """
    full = [normalized(part) for part in parts]
    k = max(part.lower.shape[-1] for part in full)

    def pad(part: Histograms) -> Histograms:
        shape = list(part.lower.shape)
        for other in range(len(shape) - 1):
            if other != axis:  # weights that every part shares along an axis stay shared
                shape[other] = max(each.weight.shape[other] for each in full)
        padding = [(0, 0)] * (len(shape) - 1) + [(0, k - shape[-1])]
        part = replace(part, weight=jnp.broadcast_to(part.weight, shape))
        return jax.tree.map(lambda leaf: jnp.pad(leaf, padding), part)

    padded = [pad(part).arrays for part in full]
    return Histograms(*(jnp.concatenate(leaves, axis) for leaves in zip(*padded, strict=True)))


@checked
def symmetric[SameCells: (Histograms, Intervals)](cells: SameCells) -> SameCells:
    """The symmetric distribution, whose quantile function is −Ψ(1 − t) (Dias and Brito, 2015).

    Parameters
    ----------
    cells
        Histograms or intervals.

    Returns
    -------
    Histograms or Intervals
        Each cell reflected about 0, with its bins in increasing order again.
    """
    if isinstance(cells, Intervals):
        return Intervals(jnp.negative(cells.upper), jnp.negative(cells.lower))
    lower, upper, weight = (jnp.flip(leaf, -1) for leaf in cells.arrays)
    return type(cells)(-upper, -lower, weight)


@checked
def scale[SameCells: (Histograms, Intervals)](cells: SameCells, factor: ArrayLike) -> SameCells:
    """Multiply each cell's quantile function by a number.

    Parameters
    ----------
    cells
        Histograms or intervals.
    factor
        Broadcasts against the cells' leading axes. A negative factor gives NaN, because the product
        would not be a quantile function.

    Returns
    -------
    Histograms or Intervals
        The cells with scaled bounds and the same weights.
    """
    factor = jnp.where(jnp.less(factor, 0), jnp.nan, factor)
    if isinstance(cells, Histograms):
        factor = factor[..., None]
    return replace(cells, lower=factor * cells.lower, upper=factor * cells.upper)


@checked
def shift[SameCells: (Histograms, Intervals)](cells: SameCells, offset: ArrayLike) -> SameCells:
    """Add a number to each cell's quantile function.

    Parameters
    ----------
    cells
        Histograms or intervals.
    offset
        Broadcasts against the cells' leading axes.

    Returns
    -------
    Histograms or Intervals
        The cells with shifted bounds and the same weights.
    """
    if isinstance(cells, Histograms):
        offset = jnp.expand_dims(offset, -1)
    return replace(cells, lower=cells.lower + offset, upper=cells.upper + offset)


@checked
@jax.jit
def support(cells: Cells) -> Intervals:
    """The smallest interval that holds each cell.

    Parameters
    ----------
    cells
        Histograms or intervals.

    Returns
    -------
    Intervals
        From Ψ(0) to Ψ(1). Empty bins do not count.
    """
    return _support(*normalized(cells).arrays)
