"""Units that a fit passes over many times, and the samples on which it tries its starts."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from sda_jax.core.numerics import GOLDEN, on_cpu
from sda_jax.core.solvers import Runs
from sda_jax.runtime.disk import DiskMatrix, Matrix, taken
from sda_jax.runtime.jobs import n_threads, with_progress
from sda_jax.runtime.padding import pad, padded_size
from sda_jax.runtime.placement import Block, Placement
from sda_jax.runtime.processes import Processes

# The numbers in a block for one core, and in one for an accelerator or from a file.
BLOCK_NUMBERS, DEVICE_NUMBERS, FILE_NUMBERS = 2**21, 2**28, 2**22
# Fewer numbers than this are not worth a thread.
THREAD_NUMBERS = 2**18


class Passes:
    """The first `n` of some padded rows, with their weights and any groups, in equal blocks.

    Blocks move to the devices once. Those of a `DiskMatrix` are read again in each pass.
    """

    def __init__(
        self, rows: Matrix, weights: np.ndarray, n: int, where: Placement, groups: Any = None
    ) -> None:
        self._data, self._weights, self._where = (rows, groups), weights, where
        numbers, stored = n * rows.shape[1], isinstance(rows, DiskMatrix)
        most = FILE_NUMBERS if stored else BLOCK_NUMBERS if on_cpu() else DEVICE_NUMBERS
        count = -(-numbers // (most * max(len(where.devices), 1)))
        if where.threaded and on_cpu() and not stored:
            threads = max(min(n_threads(), numbers // THREAD_NUMBERS), 1)
            count += -count % threads
        self._size = len(rows) if count <= 1 else padded_size(-(-n // count))
        self._firsts = range(0, max(n, 1), self._size)
        self._placed = None if stored else [where.put(self._block(i)) for i in self._firsts]

    def _block(self, first: int) -> Block:
        def part(leaf: Any) -> np.ndarray:
            some = leaf[first : first + self._size]
            return some if len(some) == self._size else pad(some, self._size)

        return Block(jax.tree.map(part, self._data), part(self._weights))

    def total(self, function: Callable[..., Any], *args: Any, **options: Any) -> Any:
        """`Placement.total` of `function((rows, groups), weights, *args)`."""
        blocks = self._placed or map(self._block, self._firsts)
        return self._where.total(function, blocks, *args, **options)


def sampled_rows(chances: np.ndarray, size: int, processes: Processes) -> tuple[Any, np.ndarray]:
    """This process's part of a `core.sampling.even_sample`: its places in that, and its rows."""
    running = np.cumsum(chances)
    ends = np.cumsum(processes.joined(np.array([running[-1] if len(running) else 0.0])))
    places = (np.arange(size) * GOLDEN + 0.5) % 1 * ends[-1]
    own = np.flatnonzero(np.searchsorted(ends, places, side="right") == processes.index)
    own = own[np.argsort(places[own])]
    rows = np.searchsorted(running, places[own] - np.r_[0, ends][processes.index], side="right")
    return own, np.minimum(rows, np.searchsorted(running, running[-1:]))


def even_sample(
    chances: np.ndarray, size: int, processes: Processes, rows: Matrix, *values: Any
) -> tuple[Any, ...]:
    """The rows, and other values, of all `sampled_rows`, which every process gets."""
    own, index = sampled_rows(chances, size, processes)
    found = taken(rows, index, len(index)), *jax.tree.map(lambda x: x[index], values)
    own, found = processes.joined((own, found))
    return jax.tree.map(lambda x: pad(x[np.argsort(own)], size), found)


def iterate(
    step: Callable[[Any], tuple[Any, Any]],
    state: Any,
    max_iter: int,
    tol: float,
    processes: Processes,
    title: str | None,
) -> Runs:
    """Repeat `step(state) -> (state, score)` until it gains at most `tol`, or gives NaN.

    A stack of scores ends when each has. Between steps, a bar moves and Ctrl-C takes effect.
    """
    runs = Runs(state, -np.inf, False, 0)  # type: ignore[arg-type]
    for _ in with_progress(range(max_iter), title):
        state, score = processes.first(step(runs.state))
        converged = runs.converged | (np.abs(score - runs.score) <= tol)
        runs = Runs(state, score, converged, runs.n_iter + np.logical_not(runs.converged))
        if np.all(converged | np.isnan(score)):
            break
    return runs
