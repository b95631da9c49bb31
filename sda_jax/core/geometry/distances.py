"""Inner products and distances between cells."""

from collections.abc import Callable
from functools import partial
from typing import Literal, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from sda_jax.core.cells import (
    Cells,
    Histograms,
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
from sda_jax.core.geometry.embedded import Embedded, squared_distance_matrix
from sda_jax.core.geometry.knots import as_knots
from sda_jax.core.numerics import block_size, root

Metric = Literal["mallows", "squared_mallows", "wasserstein", "euclidean"]
Rows = TypeVar("Rows")
TILE = 256


@jax.jit
def inner(a: Cells, b: Cells) -> Float[Array, "..."]:
    """The Mallows inner product ∫ Ψ(t) Φ(t) dt."""
    return integrate(product, a, b)


@jax.jit
def squared_mallows(a: Cells, b: Cells) -> Float[Array, "..."]:
    """The squared Mallows distance ∫ (Ψ(t) − Φ(t))² dt."""
    return integrate(squared_gap, a, b)


@jax.jit
def mallows(a: Cells, b: Cells) -> Float[Array, "..."]:
    """The Mallows (L2 Wasserstein) distance, equation (25) of Brito (2018)."""
    return root(squared_mallows(a, b))


@jax.jit
def wasserstein(a: Cells, b: Cells) -> Float[Array, "..."]:
    """The L1 Wasserstein distance ∫ |Ψ(t) − Φ(t)| dt, equation (24) of Brito (2018)."""
    return integrate(absolute_gap, a, b)


@jax.jit
def euclidean(a: Cells, b: Cells) -> Float[Array, "..."]:
    """The Euclidean distance between weights, equation (23) of Brito (2018).

    The cells must have the same bins. `bin_weights` gives the weights of any cell on given edges.
    """
    gap = normalized(a).weight - normalized(b).weight
    shape = jnp.broadcast_shapes(normalized(a).lower.shape, normalized(b).lower.shape)
    return root((jnp.broadcast_to(gap, shape) ** 2).sum(-1))


class MallowsParts(NamedTuple):
    """The three terms that add up to a squared Mallows distance."""

    position: Float[Array, "..."]
    size: Float[Array, "..."]
    shape: Float[Array, "..."]


@jax.jit
def mallows_parts(a: Cells, b: Cells) -> MallowsParts:
    """(m₁ − m₂)², (s₁ − s₂)² and 2s₁s₂(1 − ρ), where ρ correlates the quantile functions."""
    size = (std(a) - std(b)) ** 2
    shape = squared_mallows(centered(a), centered(b)) - size
    return MallowsParts((mean(a) - mean(b)) ** 2, size, jnp.maximum(shape, 0))


def _against_long(short: Cells, long: Cells) -> Float[Array, "n m"]:
    """Squared Mallows distances to a few very long cells, at a cost that adds their lengths."""

    def variable(columns: list[Histograms]) -> Array:
        cells, others = as_knots(columns[0]), jax.tree.map(lambda leaf: leaf[:, None], columns[1])
        return lax.map(lambda one: cells.squared_distances(as_knots(one)), others)

    full = [expanded(cells) for cells in (short, long)]
    return lax.map(variable, jax.tree.map(lambda leaf: leaf.swapaxes(0, 1), full)).sum(0).T


def distance_terms(
    a: Cells | Embedded, b: Cells | Embedded, same: bool | Array = False, *, metric: Metric
) -> Float[Array, "n m"]:
    """What adds up over variables, summed over them: L1 distances, or the others' squares.

    The cells have shape `(n, p)` and `(m, p)`; `same` says that `b` is `a`.
    """
    if isinstance(a, Embedded) and isinstance(b, Embedded):
        return squared_distance_matrix(a, b, same)
    assert not isinstance(a, Embedded)
    assert not isinstance(b, Embedded)
    ka, kb = (normalized(cells).lower.shape[-1] for cells in (a, b))
    if metric != "wasserstein" and max(ka, kb) > max(256, 24 * min(ka, kb)):
        return _against_long(a, b) if ka < kb else _against_long(b, a).T
    integrand = absolute_gap if metric == "wasserstein" else squared_gap
    x, y = jax.tree.map(lambda leaf: leaf.swapaxes(0, 1), (pieces_of(a), pieces_of(b)))
    total = jnp.zeros((len(a.lower), len(b.lower)), jnp.result_type(x.value, y.value))
    return lax.scan(
        lambda total, pair: (total + integrate_all_pairs(integrand, *pair), None), total, (x, y)
    )[0]


def _in_tiles(function: Callable[[Rows], Array], rows: Rows) -> Array:
    """Apply `function` to tiles of rows, and join the results along their first axis."""
    n, side = len(jax.tree.leaves(rows)[0]), block_size(TILE, 16)
    if n <= side:
        return function(rows)
    count = -(-n // side)
    size = -(-n // count)
    index = (jnp.arange(count * size) % n).reshape(count, size)
    tiles = lax.map(lambda i: function(jax.tree.map(lambda leaf: leaf[i], rows)), index)
    return tiles.reshape(-1, *tiles.shape[2:])[:n]


@partial(jax.jit, static_argnames="metric")
def distance_matrix(
    a: Cells | Embedded, b: Cells | Embedded | None = None, metric: Metric = "mallows"
) -> Float[Array, "n m"]:
    """The distances from each of `n` units to each of `m`, or among the `n`.

    Cells have shape `(n,)`, or `(n, p)` for `p` variables. Over variables L1 distances add, and
    the others add in squares. Cells that share their weights are much faster as `embed(cells)`.
    """
    if metric not in ("mallows", "squared_mallows", "wasserstein", "euclidean"):
        raise ValueError(f"Unknown metric {metric!r}.")

    def prepare(cells: Cells | Embedded) -> Cells | Embedded:
        if isinstance(cells, Embedded):
            if metric not in ("mallows", "squared_mallows"):
                raise ValueError(f"Embedded cells have no {metric} distance; pass Histograms.")
            return Embedded(cells.vector.reshape(len(cells.vector), -1))
        h = normalized(cells)
        n, k = len(h.lower), h.lower.shape[-1]
        h = jax.tree.map(lambda leaf: jnp.broadcast_to(leaf, h.lower.shape).reshape(n, -1, k), h)
        return Embedded(h.weight.reshape(n, -1)) if metric == "euclidean" else h

    x = prepare(a)
    y = x if b is None else prepare(b)
    if isinstance(x, Embedded) != isinstance(y, Embedded):
        raise TypeError("Embed both sets of cells, or neither.")
    total = _in_tiles(
        lambda rows: _in_tiles(lambda columns: distance_terms(columns, rows, metric=metric), y).T, x
    )
    return root(total) if metric in ("mallows", "euclidean") else total
