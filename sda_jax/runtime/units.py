"""A row of numbers for each unit, wherever the units are, for fits that pass over them often."""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import jax
import numpy as np
from jax import Array
from jaxtyping import PyTree

from sda_jax.core.numerics import Leaf, add_up, einsum, on_cpu, part_of_systematic_sample
from sda_jax.runtime.compiling import by_rows, first_rows, launch
from sda_jax.runtime.disk import DiskMatrix, Matrix, blank_rows, spans, taken
from sda_jax.runtime.jobs import n_threads
from sda_jax.runtime.padding import pad, padded_size
from sda_jax.runtime.placement import HERE, Block, Placement

# The numbers in a block for one core, in one for an accelerator, and in one from a file.
CORE_NUMBERS, DEVICE_NUMBERS, FILE_NUMBERS = 2**21, 2**28, 2**22
# Fewer numbers than this are not worth a thread.
THREAD_NUMBERS = 2**18


class UnitRows(NamedTuple):
    """Some units' rows of numbers, and their groups if they have any."""

    values: Leaf
    groups: Leaf | None


def _times(values: Array, axes: Array) -> Array:
    return einsum("nd,dk->nk", values, axes)


def viewed_on_cpu(values: Array) -> np.ndarray | Array:
    """A device's array as it is or, on a CPU, as NumPy's view of it, which threads can divide."""
    return np.asarray(values) if on_cpu() else values


@dataclass(frozen=True, kw_only=True)
class Units:
    """Weighted units in memory, in a temporary file or on a device, in one process or in several.

    The arrays hold this process's `n_own` units, and then padding of weight 0. `n_units` counts
    those of all processes. Any `groups` are numbered from 0 to `n_groups` − 1. If `rows_stay`,
    `per_unit` leaves its results on any device that holds the units.
    """

    values: Matrix
    weights: np.ndarray
    n_own: int
    n_units: int
    groups: np.ndarray | None = None
    n_groups: int = 1
    placement: Placement = HERE
    rows_stay: bool = False

    @property
    def width(self) -> int:
        """The numbers in a row."""
        return self.values.shape[-1]

    @property
    def dtype(self) -> str:
        """The precision of sums over the units."""
        return self.placement.dtype

    @property
    def threaded(self) -> bool:
        """Whether several fits to these units may run side by side."""
        return self.placement.threaded and self.in_memory

    def tolerance(self, tol: float) -> float:
        """A relative tolerance of at least `tol`, which sums of this precision can reach."""
        return self.placement.tolerance(tol)

    def in_float64(self) -> Self:
        """The same units, with sums in float64."""
        return replace(self, placement=self.placement.with_dtype("float64"))

    @property
    def stored(self) -> bool:
        """Whether the rows are in a temporary file."""
        return isinstance(self.values, DiskMatrix)

    @property
    def host_values(self) -> np.ndarray | DiskMatrix:
        """The rows, copied from any device."""
        return np.asarray(self.values) if isinstance(self.values, Array) else self.values

    @property
    def in_memory(self) -> bool:
        """Whether all units are in the memory of this process or of its device."""
        return not self.stored and self.placement.processes.count == 1

    @cached_property
    def total_weight(self) -> float:
        """The sum of the weights of all units."""
        return float(self.placement.processes.summed(self.weights.sum()))

    def agreed[Result](self, value: Result) -> Result:
        """The first process's `value`, so that rounding cannot send processes different ways."""
        return self.placement.processes.first(value)

    def distinct_seed(self, *seeds: int) -> list[int]:
        """A seed for NumPy from which no other holder of these units draws."""
        return [*seeds, self.placement.processes.index]

    def total[Result](
        self,
        function: Callable[..., Result],
        *args: PyTree,
        merge: Callable[[Result, Result], Result] = add_up,
        **static: Hashable,
    ) -> Result:
        """Merge the core function `function(unit_rows, weights, *args, **static)` over all units.

        The rows move to the devices once. Those in a file are read again in each pass.
        """
        blocks = self._blocks() if self.stored else self._placed_blocks
        return self.placement.total(function, blocks, *args, merge=merge, **static)

    def blocks_at_hand(self) -> list[Block] | None:
        """All units on their devices, if one compiled loop should pass over them.

        On a CPU, threads that each take a block are quicker than that loop.
        """
        if self.in_memory and (not on_cpu() or len(self._placed_blocks) == 1):
            return self._placed_blocks
        return None

    def host_total[Result](self, function: Callable[[np.ndarray, np.ndarray], Result]) -> Result:
        """Add up the NumPy function `function(values, weights)` over all units."""
        values, pieces = self.host_values, list(spans(self.n_own, self.width)) or [slice(0)]
        found = (function(values[span], self.weights[span]) for span in pieces)
        own = next(found)
        for more in found:
            own = jax.tree.map(np.add, own, more)
        return self.placement.processes.summed(own)

    def weighted_sum(self, values: np.ndarray) -> np.ndarray:
        """The weighted sum over all units of `values`, which has a row for each of our own."""
        return self.placement.processes.summed(self.weights[: self.n_own] @ values)

    def per_unit(
        self, function: Callable[..., PyTree], *args: PyTree, **static: Hashable
    ) -> PyTree:
        """A row for each of this process's units, from the core function `function(values, …)`."""
        if self.rows_stay and isinstance(self.values, Array):
            return first_rows(
                launch(function, self.values, *args, heavy=False, **static), self.n_own
            )
        return by_rows(function, self.values, self.n_own, *args, **static)

    def mapped(self, function: Callable[[np.ndarray], np.ndarray], width: int) -> Self:
        """The same units with rows of another `width`, from a NumPy function of their rows."""
        given, values = self.host_values, blank_rows(self.n_own, width, self.stored)
        for span in spans(self.n_own, self.width):
            values[span] = function(given[span])
        return replace(self, values=values)

    def projected(self, axes: np.ndarray) -> Self:
        """The same units with their rows times a matrix."""
        if isinstance(self.values, Array):
            return replace(self, values=launch(_times, self.values, axes))
        return self.mapped(lambda values: values @ axes, axes.shape[1])

    def select(self, rows: np.ndarray, size: int | None = None) -> Self:
        """The units at each process's `rows`, padded to `size`."""
        size = size or padded_size(len(rows))
        return replace(
            self,
            values=taken(self.values, rows, size, on_disk=True),
            weights=pad(self.weights[rows], size),
            groups=None if self.groups is None else pad(self.groups[rows], size),
            n_own=len(rows),
            n_units=int(self.placement.processes.summed(len(rows))),
        )

    def grouped(self, groups: np.ndarray, n_groups: int) -> Self:
        """The same units, each in its group."""
        return replace(self, groups=pad(groups, len(self.weights)), n_groups=n_groups)

    def collected(self) -> Self:
        """All units in the host's memory. They must be few."""
        if self.in_memory and isinstance(self.values, np.ndarray):
            return self
        own = jax.tree.map(lambda x: x[: self.n_own], (self.host_values, self.weights, self.groups))
        return self._held_here(*self.placement.processes.joined(own))

    def sample(self, size: int, chances: np.ndarray | None = None) -> Self:
        """A weighted sample of all units, which every process gets in its memory.

        Units are drawn in proportion to their `chances`, which are their weights by default.
        """
        places, rows = self._sampled_rows(size, chances)
        own = self._drawn(rows, chances, len(rows))
        places, arrays = self.placement.processes.joined((places, own))
        order = np.argsort(places)
        return self._held_here(*jax.tree.map(lambda x: np.asarray(x)[order], arrays))

    def thinned(self, size: int, chances: np.ndarray | None = None) -> Self:
        """As `sample`, but each unit stays with its own process."""
        rows = self._sampled_rows(size, chances)[1]
        values, weights, groups = self._drawn(rows, chances, padded_size(len(rows)))
        return replace(
            self, values=values, weights=weights, groups=groups, n_own=len(rows), n_units=size
        )

    def _sampled_rows(self, size: int, chances: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
        """This process's part of a sample: its places in the sample, and its rows, in order."""
        chances = self.weights if chances is None else pad(chances, len(self.weights))
        processes = self.placement.processes
        ends = np.r_[0, processes.joined(chances.sum(keepdims=True)).cumsum()]
        start, stop = ends[processes.index : processes.index + 2] / ends[-1]
        rows, own = part_of_systematic_sample(chances, start, stop, size)
        places = np.flatnonzero(own)
        places = places[np.argsort(rows[places], kind="stable")]
        return places, rows[places]

    def _drawn(
        self, rows: np.ndarray, chances: np.ndarray | None, size: int
    ) -> tuple[Matrix, np.ndarray, np.ndarray | None]:
        """The values, weights and groups of sampled rows, padded to `size`."""
        weights = np.ones(len(rows)) if chances is None else self.weights[rows] / chances[rows]
        groups = None if self.groups is None else pad(self.groups[rows], size)
        return taken(self.values, rows, size), pad(weights, size), groups

    def _held_here(
        self, values: np.ndarray, weights: np.ndarray, groups: np.ndarray | None
    ) -> Self:
        n, size = len(values), padded_size(len(values))
        return replace(
            self,
            values=pad(values, size),
            weights=pad(weights, size),
            groups=None if groups is None else pad(groups, size),
            n_own=n,
            n_units=n,
            placement=HERE,
        )

    @cached_property
    def _placed_blocks(self) -> list[Block]:
        """The blocks on their devices. A copy made by `replace` leaves them behind."""
        return [self.placement.put(block) for block in self._blocks()]

    def _block_size(self) -> int:
        """The units in each block. In memory, all threads get as many blocks."""
        if isinstance(self.values, Array):
            return len(self.values)
        numbers = self.n_own * self.width
        most = FILE_NUMBERS if self.stored else CORE_NUMBERS if on_cpu() else DEVICE_NUMBERS
        count = -(-numbers // (most * max(len(self.placement.devices), 1)))
        if self.placement.threaded and on_cpu() and not self.stored:
            threads = max(min(n_threads(), numbers // THREAD_NUMBERS), 1)
            count += -count % threads
        return len(self.values) if count <= 1 else padded_size(-(-self.n_own // count))

    def _blocks(self) -> Iterator[Block]:
        size = self._block_size()

        def part(array: Matrix, first: int) -> Matrix:
            if len(array) == size and not isinstance(array, DiskMatrix):
                return array
            some = np.asarray(array[first : first + size])
            return some if len(some) == size else pad(some, size)

        for first in range(0, max(self.n_own, 1), size):
            groups = None if self.groups is None else part(self.groups, first)
            yield Block(UnitRows(part(self.values, first), groups), part(self.weights, first))
