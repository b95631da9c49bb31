"""Sums over units in pieces: blocks that stay in the cache, and the devices of a mesh."""

from collections.abc import Callable
from functools import partial
from operator import itemgetter
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.sharding import Mesh, PartitionSpec

from sda_jax.core.numerics.layout import block_size
from sda_jax.core.numerics.trees import add_up


def over_blocks(
    function: Callable[[Any, Array], Any],
    data: Any,
    weights: Array,
    size: int | None = None,
    merge: Callable[[Any, Any], Any] = add_up,
) -> Any:
    """Merge `function(data, weights)` over blocks of `size` units.

    Units are on the first axis of `data`'s leaves, and on the last axis of `weights`. A unit of
    weight 0 must add nothing, and a result of zeros must leave any other unchanged.
    """
    n, size = weights.shape[-1], size or block_size(4096)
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


@partial(jax.custom_jvp, nondiff_argnums=(0, 1, 2))
def means_over_blocks(
    function: Callable[..., Any],
    merge: Callable[[Any, Any], Any],
    size: int | None,
    data: Any,
    weights: Array,
    *args: Any,
) -> Any:
    """`over_blocks` of `function(data, weights, *args)`, whose results hold weighted means.

    A block whose weights are all 0 has no mean, and would lose its units' influence. Derivatives
    are therefore those of one block of all units.
    """
    return over_blocks(lambda *block: function(*block, *args), data, weights, size, merge)


@means_over_blocks.defjvp
def _means_jvp(
    function: Callable[..., Any], _merge: object, _size: object, primals: tuple, tangents: tuple
) -> tuple[Any, Any]:
    return jax.jvp(function, primals, tangents)


def unit_specs(data: Any, weights: Any, mesh: Mesh) -> tuple[Any, PartitionSpec]:
    """How the arguments of `over_mesh` are divided. A leaf without a row for each unit is not."""
    axes, n = mesh.axis_names, weights.shape[-1]
    return (
        jax.tree.map(lambda leaf: PartitionSpec(axes if len(leaf) == n else None), data),
        PartitionSpec(*[None] * (weights.ndim - 1), axes),
    )


def over_mesh(
    function: Callable[[Any, Array], Any],
    data: Any,
    weights: Array,
    mesh: Mesh,
    merge: Callable[[Any, Any], Any] = add_up,
) -> Any:
    """Merge `function(data, weights)` over the devices of a mesh, which exchange only its results.

    Units are on the first axis of `data`'s leaves and on the last axis of `weights`, and are
    divided over all of the mesh's axes. A unit of weight 0 must add nothing.
    """

    def on_device(data: Any, weights: Array) -> Any:
        results = lax.all_gather(function(data, weights), mesh.axis_names)
        first, rest = (jax.tree.map(itemgetter(i), results) for i in (0, slice(1, None)))
        return lax.scan(lambda total, result: (merge(total, result), None), first, rest)[0]

    specs = unit_specs(data, weights, mesh)
    return jax.shard_map(
        on_device, mesh=mesh, in_specs=specs, out_specs=PartitionSpec(), check_vma=False
    )(data, weights)
