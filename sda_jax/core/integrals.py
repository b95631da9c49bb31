"""Exact integrals over pairs of quantile functions.

Between two consecutive levels of either cell both functions are linear, so an integral is a sum of
closed forms. The three walks here visit those stretches in different layouts, with one result.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from sda_jax.core.cells import Cells, levels, normalized, support
from sda_jax.core.numerics import divide, gather, level_tolerance


class Pieces(NamedTuple):
    """Linear pieces: Ψ(t) = value + slope·(t − start), for start ≤ t < end."""

    start: Array
    end: Array
    value: Array
    slope: Array

    def at(self, t: Array) -> Array:
        """The value of each piece's line at `t`."""
        return self.value + self.slope * (t - self.start)

    def take(self, index: Array) -> "Pieces":
        """The pieces at flat positions `index`."""
        return Pieces(*(gather(leaf.ravel(), index) for leaf in self))


# The integral over a stretch, from each function's starting value and slope, and the length.
Integrand = Callable[[Array, Array, Array, Array, Array], Array]


def product(a: Array, a_slope: Array, b: Array, b_slope: Array, length: Array) -> Array:
    """∫ Ψ·Φ over one stretch."""
    a_half, b_half = a_slope * length / 2, b_slope * length / 2
    return length * ((a + a_half) * (b + b_half) + a_half * b_half / 3)


def squared_gap(a: Array, a_slope: Array, b: Array, b_slope: Array, length: Array) -> Array:
    """∫ (Ψ − Φ)² over one stretch."""
    gap, growth = a - b, (a_slope - b_slope) * length
    return length * (gap * (gap + growth) + growth * growth / 3)


def absolute_gap(a: Array, a_slope: Array, b: Array, b_slope: Array, length: Array) -> Array:
    """∫ |Ψ − Φ| over one stretch, which is two triangles where the functions cross."""
    half = (a_slope - b_slope) * length / 2
    middle, half = jnp.abs(a - b + half), jnp.abs(half)
    crossing = half > middle
    triangles = (middle * (middle / jnp.where(crossing, half, 1)) + half) / 2
    return length * jnp.where(crossing, triangles, middle)


def pieces_of(cells: Cells) -> Pieces:
    """One piece for each bin. A bin too light to tell its levels apart is a step."""
    lower, upper, weight = normalized(cells)
    start, end = (jnp.broadcast_to(level, lower.shape) for level in levels(weight))
    slope = divide(upper - lower, end - start, level_tolerance(lower.dtype, lower.shape[-1]))
    # An empty bin adds nothing, but far from its cell it would add rounding to the gradients.
    value = jnp.where(weight == 0, lax.stop_gradient(support(cells).lower)[..., None], lower)
    return Pieces(start, end, value, slope)


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def _common(tolerance: float, a0: Array, a1: Array, b0: Array, b1: Array) -> tuple[Array, Array]:
    """Start and length of the stretch that [a0, a1] and [b0, b1] share."""
    # Selects compile to fewer instructions than `maximum`, which must also propagate NaN.
    start = jnp.where(a0 > b0, a0, b0)
    length = jnp.where(a1 < b1, a1, b1) - start
    return start, jnp.where(length <= tolerance, 0, length)


@_common.defjvp
def _common_jvp(tolerance: float, primals: Any, tangents: Any) -> Any:
    """Of two equal levels, the first cell's comes first, so ties get one consistent derivative."""
    (a0, a1, b0, b1), (da0, da1, db0, db1) = primals, tangents
    d_start = jnp.where(a0 > b0, da0, db0)
    d_length = jnp.where((a0 <= b1) & (b0 < a1), jnp.where(a1 <= b1, da1, db1) - d_start, 0)
    return _common(tolerance, *primals), (d_start, d_length)


def _over(integrand: Integrand, a: Pieces, b: Pieces, n_bins: int) -> Array:
    tolerance = level_tolerance(a.start.dtype, n_bins)
    start, length = _common(tolerance, a.start, a.end, b.start, b.end)
    return integrand(a.at(start), a.slope, b.at(start), b.slope, length)


def _merge(integrand: Integrand, a: Pieces, b: Pieces, a_rows: Array, b_rows: Array) -> Array:
    """Advance two pointers through all pairs at once. Memory is one number a pair."""
    ka, kb = a.start.shape[-1], b.start.shape[-1]
    a_first, b_first = a_rows * ka, b_rows * kb

    def step(state: tuple[Array, Array], count: Array) -> tuple[tuple[Array, Array], None]:
        i, total = state
        x, y = a.take(a_first + i), b.take(b_first + count - i)
        advance = ((x.end <= y.end) & (i < ka - 1)) | (count - i == kb - 1)
        return (i + advance.astype(i.dtype), total + _over(integrand, x, y, max(ka, kb))), None

    i = jnp.zeros(jnp.broadcast_shapes(a_rows.shape, b_rows.shape), a_rows.dtype)
    total = jnp.zeros(i.shape, jnp.result_type(a.value, b.value))
    return lax.scan(step, (i, total), jnp.arange(ka + kb - 1, dtype=i.dtype))[0][1]


def _search(integrand: Integrand, a: Pieces, b: Pieces, a_rows: Array, b_rows: Array) -> Array:
    """Locate each cell's levels in the other. Memory is the bins of all pairs."""

    def beside(x: Pieces, y: Pieces, side: Literal["left", "right"]) -> Pieces:
        return y.take(jnp.searchsorted(y.start[1:], x.start, side=side))

    def one(i: Array, j: Array) -> Array:
        x, y = (Pieces(*(leaf[row] for leaf in cell)) for cell, row in ((a, i), (b, j)))
        k, later = max(len(x.start), len(y.start)), Pieces(*(leaf[1:] for leaf in y))
        from_x = _over(integrand, x, beside(x, y, "left"), k)
        return from_x.sum() + _over(integrand, beside(later, x, "right"), later, k).sum()

    return jnp.vectorize(one)(a_rows, b_rows)


def integrate_rows(
    integrand: Integrand, a: Pieces, b: Pieces, a_rows: Array, b_rows: Array
) -> Array:
    """Integrals over the pairs of cells at flat positions `a_rows` and `b_rows`."""
    a, b = (Pieces(*(leaf.reshape(-1, leaf.shape[-1]) for leaf in x)) for x in (a, b))
    steps = a.start.shape[-1] + b.start.shape[-1]
    pairs = math.prod(jnp.broadcast_shapes(a_rows.shape, b_rows.shape))
    few_long_cells = steps > 1024 and pairs <= 8
    return (_search if few_long_cells else _merge)(integrand, a, b, a_rows, b_rows)


def row_numbers(pieces: Pieces) -> Array:
    """The flat position of each cell, in the shape of the leading axes."""
    shape = pieces.start.shape[:-1]
    dtype = jnp.int32 if pieces.start.size < 2**31 else jnp.int64
    return jnp.arange(math.prod(shape), dtype=dtype).reshape(shape)


def integrate(integrand: Integrand, a: Cells, b: Cells) -> Array:
    """The integral over each pair of cells, broadcasting their leading axes."""
    x, y = pieces_of(a), pieces_of(b)
    return integrate_rows(integrand, x, y, row_numbers(x), row_numbers(y))


def integrate_all_pairs(integrand: Integrand, a: Pieces, b: Pieces) -> Array:
    """The `(n, m)` integrals between `n` cells and `m` cells.

    For short cells, trying every pair of bins beats the merge: it needs no gathers.
    """
    ka, kb = a.start.shape[-1], b.start.shape[-1]
    if ka * kb > 8 * (ka + kb) or kb > 32:
        return integrate_rows(integrand, a, b, row_numbers(a)[:, None], row_numbers(b)[None, :])
    a, b = (Pieces(*(leaf.T for leaf in x)) for x in (a, b))

    def step(total: Array, bin_of_a: Pieces) -> tuple[Array, None]:
        x = Pieces(*(leaf[:, None] for leaf in bin_of_a))
        for j in range(kb):
            total += _over(integrand, x, Pieces(*(leaf[None, j] for leaf in b)), max(ka, kb))
        return total, None

    shape = (a.start.shape[1], b.start.shape[1])
    return lax.scan(step, jnp.zeros(shape, jnp.result_type(a.value, b.value)), a)[0]
