"""Sums over units in blocks, which keeps intermediate results in the cache and out of memory."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax


def _add(a: Any, b: Any) -> Any:
    return jax.tree.map(jnp.add, a, b)


def over_blocks(
    function: Callable[[Any, Array], Any],
    data: Any,
    weights: Array,
    size: int = 4096,
    merge: Callable[[Any, Any], Any] = _add,
) -> Any:
    """Merge `function(data, weights)` over blocks of `size` units.

    Units are on the first axis of `data`'s leaves, and on the last axis of `weights`. A unit of
    weight 0 must add nothing, and a result of zeros must leave any other unchanged.
    """
    n = weights.shape[-1]
    if n <= size:
        return function(data, weights)

    def block(first: Array) -> Any:
        start = jnp.minimum(first, n - size)  # the last block overlaps the one before
        part = jax.tree.map(
            lambda leaf: leaf if len(leaf) < n else lax.dynamic_slice_in_dim(leaf, start, size),
            data,
        )
        fresh = start + jnp.arange(size) >= first
        return function(
            part, jnp.where(fresh, lax.dynamic_slice_in_dim(weights, start, size, -1), 0)
        )

    firsts = jnp.arange(0, n, size)
    zero = jax.tree.map(jnp.zeros_like, jax.eval_shape(block, firsts[0]))
    return lax.scan(lambda total, i: (merge(total, block(i)), None), zero, firsts)[0]
