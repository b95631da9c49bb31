"""The one place where the analyst's layer enters JAX, with float64 turned on."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import jax
import numpy as np

from sda_jax.core.numerics import block_size, on_cpu
from sda_jax.runtime.padding import pad, padded_size
from sda_jax.runtime.programs import Programs

# XLA's default of 256 bits leaves half of an AVX-512 core idle. On a small input, optimising the
# machine code takes far longer than it saves.
_TUNED = {"xla_cpu_prefer_vector_width": 512}
_QUICK = {"xla_backend_optimization_level": 0}
_SMALL = 2**15
_ROWS = 2**14
_PROGRAMS = Programs()


@contextmanager
def in_float64() -> Iterator[None]:
    """JAX's settings for our own calls, whatever the caller's are."""
    with (
        jax.enable_x64(True),
        jax.numpy_rank_promotion("allow"),
        jax.numpy_dtype_promotion("standard"),
    ):
        yield


def launch(function: Callable[..., Any], /, *args: Any, heavy: bool = False, **static: Any) -> Any:
    """Start a module-level function, compiled, and leave its result on the device.

    Keyword arguments are static. Pass the result only to `launch`, `compute` or `np.asarray`:
    any other JAX operation would round it to the caller's precision. Set `heavy` if the function
    does much work even on a small input.
    """
    quick = not heavy and sum(map(np.size, jax.tree.leaves(args))) <= _SMALL
    options = (_QUICK if quick else _TUNED) if on_cpu() else {}
    with in_float64():
        return _PROGRAMS.of(function, args, static, options)(*args)


def compute(function: Callable[..., Any], /, *args: Any, **static: Any) -> Any:
    """As `launch`, with the result as read-only NumPy arrays."""
    return jax.tree.map(np.asarray, launch(function, *args, **static))


def by_rows(function: Callable[..., Any], rows: Any, n: int, *args: Any, **static: Any) -> Any:
    """`compute` of the first `n` rows, in blocks, with the results' rows joined."""
    if isinstance(rows, jax.Array):  # they are on their device, and padded already
        return jax.tree.map(lambda leaf: leaf[:n].copy(), compute(function, rows, *args, **static))
    size, results = min(padded_size(n), block_size(_ROWS, 64)), None
    for first in range(0, max(n, 1), size):
        block = rows[first : first + size]
        block = block if len(block) == size else pad(block, size)
        leaves, tree = jax.tree.flatten(compute(function, block, *args, **static))
        results = results or [np.empty((n, *leaf.shape[1:]), leaf.dtype) for leaf in leaves]
        for result, leaf in zip(results, leaves, strict=True):
            result[first : first + size] = leaf[: n - first]
    return jax.tree.unflatten(tree, results or [])
