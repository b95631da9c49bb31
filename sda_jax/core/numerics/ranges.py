"""At each position of a list, the sum over the ranges that cover it, without any subtraction.

A running sum adds a term where its range starts and removes it where that stops, so a huge term
leaves its rounding error in all later sums. Here each range is cut into aligned blocks of 1, 2, 4,
… positions, as in a segment tree, and a position adds up only the blocks that hold it.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int


def sum_over_ranges(
    first: Int[Array, " ranges"],
    stop: Int[Array, " ranges"],
    zeros: Float[Array, "positions ..."],
    terms: Callable[[Int[Array, " ranges"]], Float[Array, "ranges ..."]],
    read: Callable[[Array, Int[Array, " positions"]], Array] = lambda sums, _: sums,
    needed: Bool[Array, ""] | None = None,
) -> Float[Array, "positions ..."]:
    """Sum the terms of the ranges from `first` to before `stop`, in n·log n steps.

    Parameters
    ----------
    first, stop
        Each range's first position, and the position after its last.
    zeros
        Zeros in the shape of the result.
    terms
        Gives each range's term for a block that begins at the given position.
    read
        Turns the sums of each position's block, and where that begins, into the position's own.
    needed
        If given and false, no work is done, even under `vmap`. It rules out `jax.grad`.

    Returns
    -------
    Array
        At each position, the sum over the ranges that cover it.
    """
    size = len(zeros)
    positions = jnp.arange(size, dtype=first.dtype)

    @jax.checkpoint
    def add_blocks(level: Array, total: Array) -> Array:
        level = level.astype(first.dtype)
        # Each range holds the blocks of 2**level positions from `low` to before `high`.
        low, high = -(-first >> level), stop >> level
        sums = zeros
        # A block at either end is used if the block of twice its size would stick out.
        for block, odd in ((low, low & 1), (high - 1, high & 1)):
            used = (low < high) & (odd == 1)
            term = terms(jnp.where(used, block << level, first))
            sums = sums.at[jnp.where(used, block, size)].add(term, mode="drop")
        holder = positions >> level
        return total + read(sums[holder], holder << level)

    n_levels = size.bit_length() if needed is None else jnp.where(needed, size.bit_length(), 0)
    return lax.fori_loop(0, n_levels, add_blocks, zeros)


def inverse_order(order: Int[Array, " n"]) -> Int[Array, " n"]:
    """The position at which `order` puts each entry."""
    return jnp.zeros_like(order).at[order].set(jnp.arange(len(order), dtype=order.dtype))
