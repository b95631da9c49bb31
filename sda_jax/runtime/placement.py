"""Where, and in which precision, sums over a table's units are taken."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cache, partial, reduce
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding
from jaxtyping import PyTree
from numpy.typing import DTypeLike

from sda_jax.core.numerics import Leaf, add_up, over_mesh, unit_specs
from sda_jax.runtime.compiling import compute, fetch, in_float64, launch
from sda_jax.runtime.jobs import run_jobs
from sda_jax.runtime.options import check_choice
from sda_jax.runtime.processes import ALONE, Processes

DTYPES = ("float64", "float32")


class Block(NamedTuple):
    """Some units and their weights, which are the first arguments of a function that sums them.

    Devices share out `data` and `weights`, and each gets all of the `constants`.
    """

    data: PyTree
    weights: Leaf
    constants: tuple[PyTree, ...] = ()


def cast[Tree](tree: Tree, dtype: DTypeLike) -> Tree:
    """A pytree with its floating-point arrays in `dtype`."""

    def cast_leaf(leaf: Leaf) -> Leaf:
        floating = hasattr(leaf, "dtype") and jnp.issubdtype(leaf.dtype, jnp.floating)
        return leaf.astype(dtype) if floating and leaf.dtype != dtype else leaf

    return jax.tree.map(cast_leaf, tree)


def padded_units[Tree](data: Tree, weights: Leaf, size: int) -> tuple[Tree, Leaf]:
    """Pad units and their weights to `size`, with copies of the last unit that have no weight."""
    n = weights.shape[-1]
    if size == n:
        return data, weights
    rows = np.minimum(np.arange(size), n - 1)
    data = jax.tree.map(lambda leaf: leaf[rows] if len(leaf) == n else leaf, data)
    return data, np.pad(weights, [(0, 0)] * (weights.ndim - 1) + [(0, size - n)])


@cache
def _mesh(ids: tuple[int, ...]) -> Mesh:
    """A mesh of this process's devices that have these ids."""
    devices = {device.id: device for device in jax.local_devices()}
    if not devices.keys() >= set(ids):
        raise RuntimeError(f"This needs the devices {list(ids)}, on which the table was sharded.")
    return Mesh(np.array([devices[i] for i in ids]), "units")


@cache
def sums_of_block(
    function: Callable[..., PyTree], merge: Callable[..., PyTree], placement: "Placement"
) -> Callable[..., PyTree]:
    """Wrap `function` to run in the placement's precision and on its devices.

    The wrapper is cached, so that it is compiled once.
    """

    def on_block(block: Block, args: tuple[PyTree, ...], **static: Hashable) -> PyTree:
        block, args = cast((block, args), placement.dtype)

        def sums(data: PyTree, weights: Leaf) -> PyTree:
            return cast(function(data, weights, *block.constants, *args, **static), float)

        if len(placement.devices) > 1:
            return over_mesh(sums, block.data, block.weights, _mesh(placement.devices), merge)
        return sums(block.data, block.weights)

    on_block.__name__ = function.__name__
    return on_block


@dataclass(frozen=True)
class Placement:
    """The devices and the processes that hold a table's units, and the precision of their sums.

    `devices` has the ids of this process's devices, and is empty for JAX's default device.
    Within a block, sums are in `dtype`. They are merged in float64.
    """

    devices: tuple[int, ...] = ()
    processes: Processes = ALONE
    dtype: str = "float64"

    @property
    def threaded(self) -> bool:
        """Whether jobs may run side by side. Collectives must run in one order."""
        return len(self.devices) <= 1 and self.processes.count == 1

    def with_dtype(self, dtype: DTypeLike) -> "Placement":
        """The same placement, with a user's choice of precision."""
        name = dtype if isinstance(dtype, str) else getattr(dtype, "__name__", str(dtype))
        check_choice("dtype", name, DTYPES)
        return replace(self, dtype=name)

    def tolerance(self, tol: float) -> float:
        """A relative tolerance that sums of this precision can reach."""
        return float(tol) if self.dtype == "float64" else max(tol, float(np.finfo(self.dtype).eps))

    def put(self, block: Block) -> Block:
        """Move a block to the devices, padded so that they get equal shares."""
        data, weights = cast((block.data, block.weights), self.dtype)
        shardings = None
        if self.devices:
            mesh, n = _mesh(self.devices), weights.shape[-1]
            data, weights = padded_units(data, weights, n + -n % mesh.size)
            shardings = jax.tree.map(partial(NamedSharding, mesh), unit_specs(data, weights, mesh))
        with in_float64():
            data, weights = jax.device_put((data, weights), shardings)
        return Block(data, weights, block.constants)

    def total(
        self,
        function: Callable[..., PyTree],
        blocks: Iterable[Block],
        *args: PyTree,
        merge: Callable[[PyTree, PyTree], PyTree] = add_up,
        **static: Any,
    ) -> PyTree:
        """Merge a core function's sums over the blocks of all processes, as NumPy arrays.

        The call is `function(data, weights, *constants, *args, **static)`. Blocks in a list must
        have been `put` on the devices. Those of any other iterable are put there one at a time.
        """
        sums = sums_of_block(function, merge, self)
        results: Iterable[PyTree]
        if isinstance(blocks, list):
            job = partial(compute, sums, **static)
            results = run_jobs(lambda block: job(block, args), blocks, threaded=self.threaded)
        else:
            blocks = map(self.put, blocks) if self.devices else blocks
            results = (launch(sums, block, args, **static) for block in blocks)

        def merged(a: PyTree, b: PyTree) -> PyTree:
            return jax.tree.map(np.add, a, b) if merge is add_up else compute(merge, a, b)

        own = reduce(merged, map(fetch, _one_behind(results)))
        return reduce(merged, self.processes.each(own))


def _one_behind[Tree](results: Iterable[Tree]) -> Iterator[Tree]:
    """Yield each result once the next is under way, so that the host and the devices both work."""
    waiting: list[Tree] = []
    for result in results:
        yield from waiting
        waiting = [result]
    yield from waiting


HERE = Placement()
