"""Integrals over cells that are paired by broadcasting, as in a loss, with quick gradients."""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, PyTree

from sda_jax.core.cells.integrals import (
    Integrand,
    Pieces,
    integrate_rows,
    over_stretch,
    pieces_of,
    row_numbers,
)
from sda_jax.core.cells.pytrees import Cells, Histograms, Intervals, normalized
from sda_jax.core.numerics import floats, on_cpu, standard_promotion

type Pairs = tuple[Histograms, Histograms]
# On a CPU, paired cells of up to so many bins need no merge. They go in blocks of so many pairs.
MOST_BINS, BLOCK_PAIRS = 32, 256


def _bin_by_bin(integrand: Integrand, pairs: Pairs) -> Float[Array, " n"]:
    """The integrals over `n` pairs, in which each bin of one cell meets all those of the other.

    Unlike a merge, it needs no gathers, whose gradients a CPU would have to scatter.
    """
    x, y = (jax.tree.map(jnp.transpose, pieces_of(cells)) for cells in pairs)
    n_bins = max(len(x.start), len(y.start))

    @partial(jax.checkpoint, prevent_cse=False)
    def add_bin(total: Array, bin_of_y: Pieces) -> tuple[Array, None]:
        return total + over_stretch(integrand, x, bin_of_y, n_bins), None

    return lax.scan(add_bin, jnp.zeros_like(x.value), y)[0].sum(0)


def _in_blocks(function: Callable[[Pairs], PyTree], pairs: Pairs) -> PyTree:
    """Apply a function to blocks that stay in the cache, and join its rows."""
    n = len(pairs[0])
    count = -(-n // BLOCK_PAIRS)

    def blocks(leaf: Array) -> Array:
        return jnp.pad(leaf, [(0, -n % count), (0, 0)], "edge").reshape(count, -1, leaf.shape[-1])

    found = lax.map(function, jax.tree.map(blocks, pairs))
    return jax.tree.map(lambda leaf: leaf.reshape(-1, *leaf.shape[2:])[:n], found)


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def _of_many_pairs(integrand: Integrand, pairs: Pairs) -> Float[Array, " n"]:
    return _in_blocks(partial(_bin_by_bin, integrand), pairs)


@_of_many_pairs.defjvp
@standard_promotion()
def _of_many_pairs_jvp(
    integrand: Integrand, primals: tuple, tangents: tuple
) -> tuple[Array, Array]:
    """Take each block's slopes while it is in the cache, and keep nothing else of it."""

    def with_slopes(block: Pairs) -> tuple[Array, Pairs]:
        values, pull = jax.vjp(partial(_bin_by_bin, integrand), block)
        return values, pull(jnp.ones_like(values))[0]

    values, slopes = _in_blocks(with_slopes, *primals)
    changes = jax.tree.map(lambda slope, change: (slope * change).sum(1), slopes, *tangents)
    return values, jax.tree.reduce(jnp.add, changes)


def integrate(integrand: Integrand, a: Cells, b: Cells) -> Float[Array, "..."]:
    """The integral over each pair of cells, broadcasting their leading axes."""
    shape = jnp.broadcast_shapes(a.shape, b.shape)
    pairs = [normalized(x) if isinstance(x, Intervals) else x for x in (a, b)]
    are_short = all(cells.lower.shape[-1] <= MOST_BINS for cells in pairs)
    if not (on_cpu() and are_short and shape in (a.shape, b.shape)):
        x, y = map(pieces_of, pairs)
        return integrate_rows(integrand, x, y, row_numbers(x), row_numbers(y))
    leaves, structure = jax.tree.flatten(tuple(pairs))
    rows = (jnp.broadcast_to(x, (*shape, x.shape[-1])) for x in floats(*leaves))
    flat = jax.tree.unflatten(structure, [x.reshape(-1, x.shape[-1]) for x in rows])
    method = _of_many_pairs if len(flat[0]) > 4 * BLOCK_PAIRS else _bin_by_bin
    return method(integrand, flat).reshape(shape)
