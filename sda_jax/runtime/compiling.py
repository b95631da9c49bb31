"""The one place where the analyst's layer enters JAX, with float64 turned on."""

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager, nullcontext
from typing import TYPE_CHECKING, Any

import jax
import numpy as np
from jaxtyping import PyTree

from sda_jax.core.numerics import block_size, on_cpu, standard_promotion, take_rows
from sda_jax.runtime.padding import pad, padded_size
from sda_jax.runtime.programs import Programs

if TYPE_CHECKING:
    from sda_jax.runtime.disk import Matrix

# XLA's default of 256 bits leaves half of an AVX-512 core idle. On a small input, optimising the
# machine code takes far longer than it saves, and even a long search needs only the first level.
_TUNED = {"xla_cpu_prefer_vector_width": 512}
_LIGHT = _TUNED | {"xla_backend_optimization_level": 1, "xla_llvm_disable_expensive_passes": True}
_UNOPTIMISED = {"xla_backend_optimization_level": 0}
_SMALL_INPUT = 2**15
_BLOCK_ROWS = 2**14
_PROGRAMS = Programs()


@contextmanager
def in_float64() -> Iterator[None]:
    """Turn on float64 and JAX's standard promotion, and leave any mesh that the caller has set."""
    has_mesh = not jax.sharding.get_abstract_mesh().empty
    with (
        jax.enable_x64(True),
        standard_promotion(),
        jax.set_mesh(None) if has_mesh else nullcontext(),
    ):
        yield


def _options_for(n_numbers: int, heavy: bool) -> dict[str, int]:
    """XLA's options for a program whose arguments hold so many numbers."""
    if not on_cpu():
        return {}
    if n_numbers > _SMALL_INPUT:
        return _TUNED
    return _LIGHT if heavy else _UNOPTIMISED


def launch(
    function: Callable[..., PyTree], /, *args: PyTree, heavy: bool = False, **static: Hashable
) -> PyTree:
    """Start a module-level function, compiled, and leave its result on the device.

    Keyword arguments are static. Pass the result only to `launch`, `compute` or `np.asarray`:
    any other JAX operation would round it to the caller's precision. Set `heavy` if the function
    does much work even on a small input.
    """
    options = _options_for(sum(map(np.size, jax.tree.leaves(args))), heavy)
    with in_float64():
        return _PROGRAMS.of(function, args, static, options)(*args)


def compute(function: Callable[..., PyTree], /, *args: PyTree, **static: Any) -> PyTree:
    """Run a module-level function, compiled, and return its arrays as read-only NumPy arrays.

    Keyword arguments are static, except `heavy`, which goes to `launch`.
    """
    return fetch(launch(function, *args, **static))


def fetch(result: PyTree) -> PyTree:
    """Wait for a result, and bring all its arrays to the host in one crossing."""
    return jax.tree.map(np.asarray, result) if on_cpu() else jax.device_get(result)


def first_rows(result: PyTree, n: int) -> PyTree:
    """Drop the padding of a result that is on its device."""
    with in_float64():
        return take_rows(result, slice(n))


def by_rows(
    function: Callable[..., PyTree], rows: "Matrix", n: int, *args: PyTree, **static: Hashable
) -> PyTree:
    """Compute a function of the first `n` rows, a block at a time, and join the results' rows."""
    if isinstance(rows, jax.Array):  # they are on their device, and padded already
        return jax.tree.map(lambda leaf: leaf[:n].copy(), compute(function, rows, *args, **static))
    size = min(padded_size(n), block_size(_BLOCK_ROWS, 64))
    results: list[np.ndarray] = []
    for first in range(0, max(n, 1), size):
        block = rows[first : first + size]
        if len(block) < size:
            block = pad(block, size)
        leaves, structure = jax.tree.flatten(compute(function, block, *args, **static))
        if first == 0:
            results = [np.empty((n, *leaf.shape[1:]), leaf.dtype) for leaf in leaves]
        for result, leaf in zip(results, leaves, strict=True):
            result[first : first + size] = leaf[: n - first]
    return jax.tree.unflatten(structure, results)
