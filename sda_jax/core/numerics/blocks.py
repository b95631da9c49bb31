"""Sums over units in pieces: blocks that stay in the cache, and the devices of a mesh."""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
from jax import lax
from jax.sharding import Mesh, PartitionSpec
from jaxtyping import Array, Float, Int, PyTree

from sda_jax.core.numerics.arguments import standard_promotion
from sda_jax.core.numerics.layout import at_once, block_size
from sda_jax.core.numerics.trees import add_up, take_rows

# On a GPU, the batches of a `fold` grow rather than become more than this.
MOST_BATCHES = 32


def over_blocks[Data, Sums](
    function: Callable[[Data, Array], Sums],
    data: Data,
    weights: Float[Array, "... n"],
    size: int | None = None,
    merge: Callable[[Sums, Sums], Sums] = add_up,
) -> PyTree[Array]:
    """Merge `function(data, weights)` over blocks of `size` units.

    Units are on the first axis of `data`'s leaves, and on the last axis of `weights`. A shorter
    leaf goes whole to every block. A unit of weight 0 must add nothing, and merging with a result
    of zeros must change nothing.
    """
    n, size = weights.shape[-1], size or block_size(4096)
    if n <= size:
        return function(data, weights)

    def block_sums(first: Int[Array, ""]) -> Sums:
        # The last block overlaps the one before, and the units that it repeats lose their weight.
        start = jnp.minimum(first, n - size)
        block = jax.tree.map(
            lambda leaf: leaf if len(leaf) < n else lax.dynamic_slice_in_dim(leaf, start, size),
            data,
        )
        is_new = start + jnp.arange(size) >= first
        block_weights = jnp.where(is_new, lax.dynamic_slice_in_dim(weights, start, size, -1), 0)
        return function(block, block_weights)

    firsts = jnp.arange(0, n, size)
    zero = jax.tree.map(jnp.zeros_like, jax.eval_shape(block_sums, firsts[0]))
    total, _ = lax.scan(lambda total, i: (merge(total, block_sums(i)), None), zero, firsts)
    return total


@partial(jax.custom_jvp, nondiff_argnums=(0, 1, 2))
def means_over_blocks[Sums](
    function: Callable[..., Sums],
    merge: Callable[[Sums, Sums], Sums],
    size: int | None,
    data: PyTree[Array],
    weights: Float[Array, "... n"],
    *args: Array | None,
) -> Sums:
    """Merge `function(data, weights, *args)` over blocks, when its results hold weighted means.

    The value is that of `over_blocks`. But a block whose weights are all 0 has no mean, and would
    lose its units' influence, so derivatives are taken on one block of all units.
    """
    return over_blocks(lambda *block: function(*block, *args), data, weights, size, merge)


@means_over_blocks.defjvp
@standard_promotion()
def _means_jvp[Sums](
    function: Callable[..., Sums], _merge: object, _size: object, primals: tuple, tangents: tuple
) -> tuple[Sums, Sums]:
    return jax.jvp(function, primals, tangents)


def fold[Data, Sums](
    function: Callable[[Data], Sums],
    items: Data,
    start: Sums,
    merge: Callable[[Array, Array], Array] = jnp.add,
    reduce: Callable[..., Array] = jnp.sum,
    unroll: int = 1,
) -> Sums:
    """Merge `function(item)` into `start`, for each item on the first axis of `items`.

    A CPU takes one item at a time, which keeps the result in its cache. A GPU takes as many as fit,
    and merges them by `reduce`.
    """
    count, size = len(jax.tree.leaves(items)[0]), at_once(jax.tree.leaves(start)[0].size)

    def add_one(total: Sums, item: Data) -> tuple[Sums, None]:
        return jax.tree.map(merge, total, function(item)), None

    def add_many(total: Sums, batch: Data) -> tuple[Sums, None]:
        found = jax.tree.map(partial(reduce, axis=0), jax.vmap(function)(batch))
        return jax.tree.map(merge, total, found), None

    if size is None:
        return lax.scan(add_one, start, items, unroll=unroll)[0]
    size = max(size, -(-count // MOST_BATCHES))
    whole = count - count % size
    if whole < count:
        start, _ = add_many(start, take_rows(items, slice(whole, None)))
    if not whole:
        return start
    batches = jax.tree.map(lambda leaf: leaf[:whole].reshape(-1, size, *leaf.shape[1:]), items)
    return lax.scan(add_many, start, batches)[0]


def unit_specs(
    data: PyTree[Array], weights: Float[Array, "... n"], mesh: Mesh
) -> tuple[PyTree[PartitionSpec], PartitionSpec]:
    """The partition specs that divide the units of `data` and `weights` over a mesh.

    A leaf that does not have a row for each unit is replicated.
    """
    axes, n = mesh.axis_names, weights.shape[-1]
    data_specs = jax.tree.map(lambda leaf: PartitionSpec(axes if len(leaf) == n else None), data)
    leading_axes = [None] * (weights.ndim - 1)
    return data_specs, PartitionSpec(*leading_axes, axes)


def over_mesh[Data, Sums](
    function: Callable[[Data, Array], Sums],
    data: Data,
    weights: Float[Array, "... n"],
    mesh: Mesh,
    merge: Callable[[Sums, Sums], Sums] = add_up,
) -> Sums:
    """Merge a function's sums over the devices of a mesh, which exchange only those sums.

    Parameters
    ----------
    function
        Gives the sums of one device's `(data, weights)`. A unit of weight 0 must add nothing.
    data
        A pytree with the units on the first axis of its leaves. A leaf that does not have a row for
        each unit goes whole to every device.
    weights
        The units' weights, on the last axis.
    mesh
        The devices. The units are divided over all of its axes.
    merge
        Combines two results of `function`. By default it adds them.

    Returns
    -------
    pytree
        The merged sums of all units, on every device.
    """

    def on_device(data: Data, weights: Array) -> Sums:
        results = lax.all_gather(function(data, weights), mesh.axis_names)
        first, rest = take_rows(results, 0), take_rows(results, slice(1, None))
        total, _ = lax.scan(lambda total, result: (merge(total, result), None), first, rest)
        return total

    specs = unit_specs(data, weights, mesh)
    return jax.shard_map(
        on_device, mesh=mesh, in_specs=specs, out_specs=PartitionSpec(), check_vma=False
    )(data, weights)
