"""Where, and in which precision, sums over a table's units are taken."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cache, partial, reduce
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding

from sda_jax.core.numerics import add_up, over_mesh, unit_specs
from sda_jax.runtime.compiling import compute, in_float64, launch
from sda_jax.runtime.jobs import run_jobs
from sda_jax.runtime.options import check_choice
from sda_jax.runtime.processes import ALONE, Processes

DTYPES = ("float64", "float32")


class Block(NamedTuple):
    """The first arguments of a function that sums over units, as for `core.over_mesh`."""

    data: Any
    weights: Any
    constants: tuple[Any, ...] = ()


def cast(tree: Any, dtype: Any) -> Any:
    """A pytree with its floating-point arrays in `dtype`."""

    def leaf(x: Any) -> Any:
        floating = hasattr(x, "dtype") and jnp.issubdtype(x.dtype, jnp.floating)
        return x.astype(dtype) if floating and x.dtype != dtype else x

    return jax.tree.map(leaf, tree)


def padded_units(data: Any, weights: Any, size: int) -> tuple[Any, Any]:
    """The same units, and up to `size` copies of the last that have no weight."""
    n = weights.shape[-1]
    if size == n:
        return data, weights
    rows = np.minimum(np.arange(size), n - 1)
    data = jax.tree.map(lambda leaf: leaf[rows] if len(leaf) == n else leaf, data)
    return data, np.pad(weights, [(0, 0)] * (weights.ndim - 1) + [(0, size - n)])


@cache
def _mesh(ids: tuple[int, ...]) -> Mesh:
    devices = {device.id: device for device in jax.local_devices()}
    if not devices.keys() >= set(ids):
        raise RuntimeError(f"This needs the devices {list(ids)}, on which the table was sharded.")
    return Mesh(np.array([devices[i] for i in ids]), "units")


@cache
def _on_a_block(function: Callable[..., Any], merge: Any, where: "Placement") -> Callable[..., Any]:
    """`function` in the placement's precision and on its devices, to be compiled once."""

    def on_block(block: Block, args: Any, **static: Any) -> Any:
        block, args = cast((block, args), where.dtype)

        def sums(data: Any, weights: Any) -> Any:
            return cast(function(data, weights, *block.constants, *args, **static), float)

        if len(where.devices) > 1:
            return over_mesh(sums, block.data, block.weights, _mesh(where.devices), merge)
        return sums(block.data, block.weights)

    on_block.__name__ = function.__name__
    return on_block


@dataclass(frozen=True)
class Placement:
    """The ids of this process's `devices`, or none for JAX's default, and the other processes.

    Within a block, sums are in `dtype`. They are merged in float64.
    """

    devices: tuple[int, ...] = ()
    processes: Processes = ALONE
    dtype: str = "float64"

    @property
    def threaded(self) -> bool:
        """Whether jobs may run side by side. Collectives must run in one order."""
        return len(self.devices) <= 1 and self.processes.count == 1

    def with_dtype(self, dtype: Any) -> "Placement":
        """The same place, with a user's choice of precision."""
        name = dtype if isinstance(dtype, str) else getattr(dtype, "__name__", str(dtype))
        check_choice("dtype", name, DTYPES)
        return replace(self, dtype=name)

    def tolerance(self, tol: float) -> float:
        """A relative tolerance that sums of this precision can reach."""
        return float(tol) if self.dtype == "float64" else max(tol, float(np.finfo(self.dtype).eps))

    def put(self, block: Block) -> Block:
        """A block on the devices, padded so that they get equal shares."""
        data, weights = cast(block[:2], self.dtype)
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
        function: Callable[..., Any],
        blocks: Iterable[Block],
        *args: Any,
        merge: Callable[[Any, Any], Any] = add_up,
        **static: Any,
    ) -> Any:
        """Merge `function(*block, *args, **static)` over the blocks of all processes.

        A list holds blocks that have been `put`. Any others are put one at a time.
        """
        sums = _on_a_block(function, merge, self)
        results: Iterable[Any]
        if isinstance(blocks, list):
            job = partial(compute, sums, **static)
            results = run_jobs(lambda block: job(block, args), blocks, threaded=self.threaded)
        else:
            blocks = map(self.put, blocks) if self.devices else blocks
            results = (launch(sums, block, args, **static) for block in blocks)

        def both(a: Any, b: Any) -> Any:
            return jax.tree.map(np.add, a, b) if merge is add_up else compute(merge, a, b)

        own = reduce(both, (jax.tree.map(np.asarray, x) for x in _one_behind(results)))
        return reduce(both, self.processes.each(own))


def _one_behind(results: Iterable[Any]) -> Iterable[Any]:
    """Each result once the next is under way, so that the host and the devices work at once."""
    waiting: list[Any] = []
    for result in results:
        yield from waiting
        waiting = [result]
    yield from waiting


HERE = Placement()
