"""Exact integrals over pairs of quantile functions.

Between two consecutive levels of either cell both functions are linear, so an integral is a sum of
closed forms, one for each such stretch. `integrate_rows` finds the stretches by merging the two
cells' levels, and `integrate_all_pairs` by trying every pair of bins.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int

from sda_jax.core.cells.pytrees import Cells, levels, normalized
from sda_jax.core.numerics import divide, gather, level_tolerance, on_cpu

# On a CPU, long merges are cut into segments until about this many advance at once.
PARALLEL_MERGES = 1024
# On a GPU each step is a launch, so a segment's length is within these bounds.
FEWEST_GPU_STEPS, MOST_GPU_STEPS = 16, 256


class Pieces(NamedTuple):
    """Linear pieces: Ψ(t) = value + slope·(t − start), for start ≤ t < end."""

    start: Float[Array, "... k"]
    end: Float[Array, "... k"]
    value: Float[Array, "... k"]
    slope: Float[Array, "... k"]

    def at(self, t: Array) -> Array:
        """The value of each piece's line at `t`."""
        return self.value + self.slope * (t - self.start)

    def squares(self) -> Array:
        """∫ Ψ² over each piece."""
        return product(self.value, self.slope, self.value, self.slope, self.end - self.start)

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


def pieces_between(
    start: Array, end: Array, lower: Array, upper: Array, tolerance: float
) -> Pieces:
    """The linear piece of the quantile function in each bin.

    A bin that is no heavier than `tolerance` gets a flat piece, at its own mean.
    """
    value = jnp.where(end - start <= tolerance, (lower + upper) / 2, lower)
    return Pieces(start, end, value, divide(upper - lower, end - start, tolerance))


def pieces_of(cells: Cells) -> Pieces:
    """The linear pieces of cells. A bin too light to tell its levels apart is a step."""
    lower, upper, weight = normalized(cells).arrays
    start, end = (jnp.broadcast_to(level, lower.shape) for level in levels(weight))
    return pieces_between(start, end, lower, upper, level_tolerance(lower.dtype, lower.shape[-1]))


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def _shared_stretch(
    tolerance: float, a0: Array, a1: Array, b0: Array, b1: Array
) -> tuple[Array, Array]:
    """The start and length of the stretch that [a0, a1] and [b0, b1] share."""
    # Selects compile to fewer instructions than `maximum`, which must also propagate NaN.
    start = jnp.where(a0 > b0, a0, b0)
    length = jnp.where(a1 < b1, a1, b1) - start
    return start, jnp.where(length <= tolerance, 0, length)


@_shared_stretch.defjvp
def _shared_stretch_jvp(
    tolerance: float, primals: tuple[Array, ...], tangents: tuple[Array, ...]
) -> tuple[tuple[Array, Array], tuple[Array, Array]]:
    """Of two equal levels, the first cell's comes first, so ties get one consistent derivative."""
    (a0, a1, b0, b1), (da0, da1, db0, db1) = primals, tangents
    d_start = jnp.where(a0 > b0, da0, db0)
    d_length = jnp.where((a0 <= b1) & (b0 < a1), jnp.where(a1 <= b1, da1, db1) - d_start, 0)
    return _shared_stretch(tolerance, *primals), (d_start, d_length)


def over_stretch(integrand: Integrand, a: Pieces, b: Pieces, n_bins: int) -> Array:
    """The integral over the stretch that each piece of `a` shares with its piece of `b`."""
    tolerance = level_tolerance(a.start.dtype, n_bins)
    start, length = _shared_stretch(tolerance, a.start, a.end, b.start, b.end)
    return integrand(a.at(start), a.slope, b.at(start), b.slope, length)


def _advances(a: Pieces, b: Pieces, a_first: Array, b_first: Array, count: Array) -> Array:
    """How many of the first `count` steps of a merge advance in `a`, by bisection."""
    ka, kb = a.start.shape[-1], b.start.shape[-1]

    def halve(_: Array, bracket: tuple[Array, Array]) -> tuple[Array, Array]:
        low, high = bracket
        i = (low + high + 1) // 2
        a_end = gather(a.end.ravel(), a_first + jnp.maximum(i - 1, 0))
        reached = (i == low) | (a_end <= gather(b.end.ravel(), b_first + count - i))
        return jnp.where(reached, i, low), jnp.where(reached, high, i - 1)

    bracket = jnp.maximum(count - (kb - 1), 0), jnp.minimum(count, ka - 1)
    advances, _ = lax.fori_loop(0, ka.bit_length(), halve, bracket)
    return advances


def _segments(steps: int, n_pairs: int) -> int:
    """The number of segments into which each merge of so many `steps` is cut."""
    if on_cpu():
        return max(1, min(PARALLEL_MERGES // n_pairs, steps // 32)) if steps >= 256 else 1
    # Only very long cells get longer segments, whose pointers then take less memory.
    return math.ceil(steps / min(max(steps // 256, FEWEST_GPU_STEPS), MOST_GPU_STEPS))


def _few_bins(ka: int, kb: int) -> bool:
    """Whether trying every pair of bins beats the merge, which does less but needs gathers."""
    return ka * kb <= (8 if on_cpu() else 12) * (ka + kb) and max(ka, kb) <= 256


def _over_all_bins(integrand: Integrand, a: Pieces, b: Pieces) -> Float[Array, "..."]:
    """The integrals over cells whose leading axes broadcast, from all pairs of bins at once."""
    x = Pieces(*(leaf[..., :, None] for leaf in a))
    y = Pieces(*(leaf[..., None, :] for leaf in b))
    return over_stretch(integrand, x, y, max(a.start.shape[-1], b.start.shape[-1])).sum((-2, -1))


def integrate_rows(
    integrand: Integrand, a: Pieces, b: Pieces, a_rows: Int[Array, "..."], b_rows: Int[Array, "..."]
) -> Float[Array, "..."]:
    """The integrals over the pairs of cells at flat positions `a_rows` and `b_rows`.

    Two pointers advance through all pairs at once, so memory is a few numbers for each pair. A long
    merge is cut into segments that advance together (the merge path of Odeh and others).
    """
    ka, kb = a.start.shape[-1], b.start.shape[-1]
    if not on_cpu() and _few_bins(ka, kb):
        x = Pieces(*(gather(leaf.reshape(-1, ka), a_rows) for leaf in a))
        y = Pieces(*(gather(leaf.reshape(-1, kb), b_rows) for leaf in b))
        return _over_all_bins(integrand, x, y)
    shape, steps = jnp.broadcast_shapes(a_rows.shape, b_rows.shape), ka + kb - 1
    segments = _segments(steps, max(math.prod(shape), 1))
    length = math.ceil(steps / segments)
    a_first, b_first = a_rows * ka, b_rows * kb
    # A merge is at piece i of `a` and piece j of `b` after i + j steps.
    i = jnp.zeros((segments, *shape), jnp.result_type(a_rows, b_rows))
    # The step at which each segment opens, on an axis before those of the pairs.
    first = length * jnp.arange(segments, dtype=i.dtype).reshape(segments, *[1] * len(shape))
    if segments > 1:
        i = _advances(a, b, a_first, b_first, jnp.minimum(first, steps - 1) + i)

    def step(state: tuple[Array, Array], taken: Array) -> tuple[tuple[Array, Array], None]:
        i, total = state
        j = (jnp.minimum(first + taken, steps - 1) if segments > 1 else taken) - i
        x, y = a.take(a_first + i), b.take(b_first + j)
        term = over_stretch(integrand, x, y, max(ka, kb))
        if segments > 1:  # the last segments run past the end
            term = jnp.where(first + taken < steps, term, 0)
        advance = ((x.end <= y.end) | (j == kb - 1)) & (i < ka - 1)
        return (i + advance.astype(i.dtype), total + term), None

    total = jnp.zeros(i.shape, jnp.result_type(a.value, b.value))
    (_, total), _ = lax.scan(step, (i, total), jnp.arange(length, dtype=i.dtype))
    return total.sum(0)


def row_numbers(pieces: Pieces) -> Int[Array, "..."]:
    """The flat position of each cell, in the shape of the leading axes."""
    shape = pieces.start.shape[:-1]
    dtype = jnp.int32 if pieces.start.size < 2**31 else jnp.int64
    return jnp.arange(math.prod(shape), dtype=dtype).reshape(shape)


def gram_matrices(
    pieces: Pieces, q: int, left: Int[Array, "..."], right: Int[Array, "..."] | None = None
) -> Float[Array, "... q q"]:
    """Matrices of inner products between two runs of `q` consecutive cells.

    The runs begin at the flat positions `left` and `right`, which are the same by default. The
    matrices must be symmetric, since only one triangle of each is computed.
    """
    pairs = [(i, j) for i in range(q) for j in range(i + (right is None), q)]
    parts = []
    if pairs:
        i, j = (jnp.array(side, jnp.int32) for side in zip(*pairs, strict=True))
        others = left if right is None else right
        parts.append(
            integrate_rows(product, pieces, pieces, left[..., None] + i, others[..., None] + j)
        )
    if right is None:  # a cell's product with itself needs no merge
        norms = pieces.squares().sum(-1).ravel()
        parts.append(gather(norms, left[..., None] + jnp.arange(q, dtype=jnp.int32)))
        pairs += [(i, i) for i in range(q)]
    place = {pair: position for position, pair in enumerate(pairs)}
    square = [[place[min(i, j), max(i, j)] for j in range(q)] for i in range(q)]
    return jnp.concatenate(parts, -1)[..., jnp.array(square, jnp.int32)]


def integrate_all_pairs(integrand: Integrand, a: Pieces, b: Pieces) -> Float[Array, "n m"]:
    """The `(n, m)` integrals between `n` cells and `m` cells.

    Of short cells, a GPU tries all pairs of bins at once, and a CPU one bin of `a` at a time.
    """
    ka, kb = a.start.shape[-1], b.start.shape[-1]
    if not (on_cpu() and _few_bins(ka, kb) and kb <= 32):
        return integrate_rows(integrand, a, b, row_numbers(a)[:, None], row_numbers(b)[None, :])
    a, b = (Pieces(*(leaf.T for leaf in x)) for x in (a, b))

    def step(total: Array, bin_of_a: Pieces) -> tuple[Array, None]:
        x = Pieces(*(leaf[:, None] for leaf in bin_of_a))
        for j in range(kb):
            y = Pieces(*(leaf[None, j] for leaf in b))
            total += over_stretch(integrand, x, y, max(ka, kb))
        return total, None

    shape = (a.start.shape[1], b.start.shape[1])
    total, _ = lax.scan(step, jnp.zeros(shape, jnp.result_type(a.value, b.value)), a)
    return total
