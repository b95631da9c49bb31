"""Inner products and distances between cells."""

import math
from collections.abc import Callable
from functools import partial
from typing import Literal, NamedTuple, get_args

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Shaped

from sda_jax.core.cells import (
    Cells,
    Integrand,
    absolute_gap,
    centered,
    expanded,
    integrate,
    integrate_all_pairs,
    mean,
    normalized,
    pieces_of,
    product,
    squared_gap,
    std,
)
from sda_jax.core.geometry.embedded import Embedded, squared_distance_matrix, squared_gaps
from sda_jax.core.geometry.knots import Knots, as_knots
from sda_jax.core.numerics import at_once, checked, fold, root, take_rows

Metric = Literal["mallows", "squared_mallows", "wasserstein", "euclidean"]
# On a CPU, a distance matrix is computed in square tiles of this side.
TILE = 256
# Up to this many steps in all, merges with a long cell are quick enough, and they subtract first.
FEW_STEPS = 2**16
AgainstOne = Callable[[Knots, Knots], Float[Array, " n"]]


def _is_far_longer(n_bins: int, than: int) -> bool:
    return n_bins > max(256, 24 * than)


def _against_long(function: AgainstOne, short: Cells, long: Cells) -> Float[Array, "..."]:
    """Apply a function to each long cell and all the short cells that broadcast against it."""
    shape = jnp.broadcast_shapes(short.shape, long.shape)
    own_axes = [axis for axis in range(-long.ndim, 0) if long.shape[axis] > 1]
    leading = [axis % len(shape) for axis in own_axes]
    order = leading + [axis for axis in range(len(shape)) if axis not in leading]
    count = math.prod(long.shape)

    def by_long_cell(leaf: Array) -> Array:
        leaf = jnp.broadcast_to(leaf, (*shape, leaf.shape[-1])).transpose(*order, len(shape))
        return leaf.reshape(count, -1, leaf.shape[-1])

    some = jax.tree.map(by_long_cell, expanded(short))
    ones = jax.tree.map(lambda leaf: leaf.reshape(count, 1, -1), expanded(long))
    found = lax.map(
        lambda pair: function(*map(as_knots, pair)),
        (some, ones),
        batch_size=at_once((some.lower.size + ones.lower.size) // count),
    )
    back = sorted(range(len(shape)), key=order.__getitem__)
    return found.reshape([shape[axis] for axis in order]).transpose(back)


def _of_pairs(integrand: Integrand, function: AgainstOne, a: Cells, b: Cells) -> Array:
    """Integrate over each pair, or else apply a `function` that passes over a long cell once."""
    short, long = sorted(map(normalized, (a, b)), key=lambda cells: cells.lower.shape[-1])
    n_pairs, n_bins = math.prod(jnp.broadcast_shapes(a.shape, b.shape)), long.lower.shape[-1]
    is_shared = n_pairs > math.prod(long.shape) and n_pairs * n_bins > FEW_STEPS
    if is_shared and _is_far_longer(n_bins, short.lower.shape[-1]):
        return _against_long(function, short, long)
    return integrate(integrand, a, b)


@checked
@jax.jit
def inner(a: Cells, b: Cells) -> Float[Array, "..."]:
    """The Mallows inner product ∫ Ψ(t) Φ(t) dt.

    Parameters
    ----------
    a, b
        Cells with quantile functions Ψ and Φ, whose leading axes broadcast together.

    Returns
    -------
    Array
        The inner product of each pair.
    """
    return _of_pairs(product, Knots.inner_with, a, b)


@checked
@jax.jit
def squared_mallows(a: Cells, b: Cells) -> Float[Array, "..."]:
    """The squared Mallows distance ∫ (Ψ(t) − Φ(t))² dt.

    Many cells against one long one, such as their barycenter, take time and memory in proportion to
    the bins of both sides together, and so does the gradient.

    Parameters
    ----------
    a, b
        Cells with quantile functions Ψ and Φ, whose leading axes broadcast together.

    Returns
    -------
    Array
        The squared distance of each pair.

    Examples
    --------
    >>> from sda_jax import core
    >>> def loss(interval):
    ...     return core.squared_mallows(interval, core.Intervals(0.0, 2.0))
    >>> gradient = jax.grad(loss)(core.Intervals(3.0, 5.0))
    >>> print(f"{gradient.lower:.2f} {gradient.upper:.2f}")
    3.00 3.00
    """
    return _of_pairs(squared_gap, Knots.squared_distances, a, b)


@checked
@jax.jit
def mallows(a: Cells, b: Cells) -> Float[Array, "..."]:
    """The Mallows (L2 Wasserstein) distance, equation (25) of Brito (2018).

    Parameters
    ----------
    a, b
        Cells with quantile functions Ψ and Φ, whose leading axes broadcast together.

    Returns
    -------
    Array
        The distance of each pair. Where it is 0, so is its gradient.

    Examples
    --------
    >>> from sda_jax import core
    >>> print(core.mallows(core.Intervals(3.0, 5.0), core.Intervals(0.0, 2.0)))
    3.0
    """
    return root(squared_mallows(a, b))


@checked
@jax.jit
def wasserstein(a: Cells, b: Cells) -> Float[Array, "..."]:
    """The L1 Wasserstein distance ∫ |Ψ(t) − Φ(t)| dt, equation (24) of Brito (2018).

    Parameters
    ----------
    a, b
        Cells with quantile functions Ψ and Φ, whose leading axes broadcast together.

    Returns
    -------
    Array
        The distance of each pair.
    """
    return integrate(absolute_gap, a, b)


@checked
@jax.jit
def euclidean(a: Cells, b: Cells) -> Float[Array, "..."]:
    """The Euclidean distance between weights, equation (23) of Brito (2018).

    Parameters
    ----------
    a, b
        Cells that have the same bins, and whose leading axes broadcast together. `bin_weights`
        gives the weights of any cell on given edges.

    Returns
    -------
    Array
        The distance of each pair.
    """
    gap = normalized(a).weight - normalized(b).weight
    shape = jnp.broadcast_shapes(normalized(a).lower.shape, normalized(b).lower.shape)
    return root((jnp.broadcast_to(gap, shape) ** 2).sum(-1))


class MallowsParts(NamedTuple):
    """The three terms that add up to a squared Mallows distance.

    Attributes
    ----------
    position
        (m₁ − m₂)², for the cells' means m.
    size
        (s₁ − s₂)², for their standard deviations s.
    shape
        2s₁s₂(1 − ρ), where ρ is the correlation of their quantile functions.
    """

    position: Float[Array, "..."]
    size: Float[Array, "..."]
    shape: Float[Array, "..."]


@checked
@jax.jit
def mallows_parts(a: Cells, b: Cells) -> MallowsParts:
    """Split the squared Mallows distance into the terms for position, size and shape.

    Parameters
    ----------
    a, b
        Cells with quantile functions Ψ and Φ, whose leading axes broadcast together.

    Returns
    -------
    MallowsParts
        The three terms of each pair.
    """
    size = (std(a) - std(b)) ** 2
    shape = squared_mallows(centered(a), centered(b)) - size
    return MallowsParts((mean(a) - mean(b)) ** 2, size, jnp.maximum(shape, 0))


def distance_terms(a: Cells | Embedded, b: Cells | Embedded, metric: Metric) -> Float[Array, "n m"]:
    """The distances between `(n, p)` and `(m, p)` cells, in the form that adds over variables.

    That is the sum of L1 distances for `"wasserstein"`, and otherwise the sum of squared distances.
    Vectors are subtracted before they are squared.
    """
    if isinstance(a, Embedded) and isinstance(b, Embedded):
        return squared_gaps(a.vector, b.vector)
    assert not isinstance(a, Embedded)
    assert not isinstance(b, Embedded)
    ka, kb = (normalized(cells).lower.shape[-1] for cells in (a, b))
    if metric != "wasserstein" and _is_far_longer(max(ka, kb), min(ka, kb)):
        pair = (a[:, None], b[None]) if ka < kb else (b[None], a[:, None])
        return _against_long(Knots.squared_distances, *pair).sum(-1)
    integrand = absolute_gap if metric == "wasserstein" else squared_gap
    x, y = jax.tree.map(lambda leaf: leaf.swapaxes(0, 1), (pieces_of(a), pieces_of(b)))

    zeros = jnp.zeros((len(a.lower), len(b.lower)), jnp.result_type(x.value, y.value))
    return fold(lambda columns: integrate_all_pairs(integrand, *columns), (x, y), zeros)


def _count(rows: object) -> int:
    return len(jax.tree.leaves(rows)[0])


def _in_tiles[Rows](function: Callable[[Rows], Array], rows: Rows, across: int) -> Array:
    """Apply `function` to tiles of rows that each meet `across` others, and join the results."""
    n, side = _count(rows), at_once(across) or TILE
    if n <= side:
        return function(rows)
    count = math.ceil(n / side)
    size = math.ceil(n / count)
    # The first rows are repeated to fill the last tile.
    index = (jnp.arange(count * size) % n).reshape(count, size)
    tiles = lax.map(lambda i: function(take_rows(rows, i)), index)
    return tiles.reshape(-1, *tiles.shape[2:])[:n]


@checked
@partial(jax.jit, static_argnames="metric")
def distance_matrix(
    a: Shaped[Cells, "n ..."] | Embedded,
    b: Shaped[Cells, "m ..."] | Embedded | None = None,
    metric: Metric = "mallows",
) -> Float[Array, "n m"]:
    """The distances from each of `n` units to each of `m`, or among the `n`.

    Parameters
    ----------
    a
        Cells of shape `(n,)`, or `(n, p)` for `p` variables. Cells that share their weights are
        much faster as `embed(cells)`, which serves the two Mallows metrics.
    b
        Cells of shape `(m,)` or `(m, p)`, embedded if `a` is. The default is `a`.
    metric
        `"mallows"`, `"squared_mallows"`, `"wasserstein"` or `"euclidean"`. Over variables,
        Wasserstein distances add, and the others add in squares.

    Returns
    -------
    Array
        The `(n, m)` distances.
    """
    if metric not in get_args(Metric):
        raise ValueError(f"Unknown metric {metric!r}.")

    def prepare(cells: Cells | Embedded) -> Cells | Embedded:
        """The units as one vector each, or as `(n, p)` histograms."""
        if isinstance(cells, Embedded):
            if metric not in ("mallows", "squared_mallows"):
                raise ValueError(f"Embedded cells have no {metric} distance; pass Histograms.")
            return Embedded(cells.vector.reshape(len(cells.vector), -1))
        cells = normalized(cells)
        shape = cells.lower.shape
        n, k = shape[0], shape[-1]
        table = jax.tree.map(lambda leaf: jnp.broadcast_to(leaf, shape).reshape(n, -1, k), cells)
        return Embedded(table.weight.reshape(n, -1)) if metric == "euclidean" else table

    x = prepare(a)
    y = x if b is None else prepare(b)
    if isinstance(x, Embedded) != isinstance(y, Embedded):
        raise TypeError("Embed both sets of cells, or neither.")
    widths = [jax.tree.leaves(side)[0].shape[1] for side in (x, y)]
    if widths[0] != widths[1]:
        shapes = [jax.tree.map(jnp.shape, side) for side in (a, b)]
        raise ValueError(f"a and b need the same variables, and have the shapes {shapes}.")

    terms: Callable[..., Array] = partial(distance_terms, metric=metric)
    if isinstance(x, Embedded):
        terms = squared_distance_matrix

    def from_rows(rows: Cells | Embedded) -> Array:
        return _in_tiles(lambda columns: terms(columns, rows), y, _count(rows)).T

    total = _in_tiles(from_rows, x, _count(y))
    return root(total) if metric in ("mallows", "euclidean") else total
