"""The one way in: any table, with its target, weights and groups, as one checked object.

A statistic or an estimator opens a `Source` and asks it for sums, summaries or rows. It then takes
DataFrames, core cells, files, devices and processes alike, without knowing which it has.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Self

import jax
import numpy as np
import pandas as pd
from jaxtyping import PyTree

from sda_jax.core.cells import Cells
from sda_jax.core.numerics import add_up
from sda_jax.runtime import ALONE, HERE, Block, Matrix, Placement, Units, pad, run_jobs
from sda_jax.tables.arguments import RandomState
from sda_jax.tables.grouping import Groups
from sda_jax.tables.pytrees import (
    is_pytree,
)
from sda_jax.tables.sources.batch import Batch, GroupedColumn
from sda_jax.tables.sources.exchange import (
    OWN_WEIGHTS,
    Refusal,
    joined_column,
    joined_table,
    require_collectable,
    shared_groups,
)
from sda_jax.tables.sources.parts import StoredBatches
from sda_jax.tables.targets import target_of


def add_on_host[Result](a: Result, b: Result) -> Result:
    """The sum of two pytrees of NumPy arrays."""
    return jax.tree.map(np.add, a, b)


def join_on_host[Result](*trees: Result) -> Result:
    """The arrays of several pytrees, end to end."""
    return jax.tree.map(lambda *leaves: np.concatenate(leaves), *trees)


@dataclass(frozen=True, eq=False)
class Source:
    """A table's variables, and the weights, target and groups of its units. See `open_source`.

    `data`, `weights` and the groups' codes are of this process's units. A method that speaks of
    *all* units must be called by all processes, in the same order.
    """

    data: pd.DataFrame | StoredBatches | Cells
    names: pd.Index
    weights: np.ndarray
    placement: Placement = HERE
    target: "Source | None" = None
    groups: Groups | None = None
    # The column from which the weights came. It is not among the variables.
    weight_column: Hashable = None

    @property
    def n_own(self) -> int:
        """The number of this process's units."""
        return len(self.weights)

    @cached_property
    def n_units(self) -> int:
        """The number of all units."""
        return int(self.placement.processes.summed(self.n_own))

    @cached_property
    def n_weighted(self) -> int:
        """The number of all units that have a weight."""
        return int(self.placement.processes.summed(np.count_nonzero(self.weights)))

    @property
    def is_pytree(self) -> bool:
        """Whether the cells are core pytrees, which may be on an accelerator."""
        return is_pytree(self.data)

    @property
    def stored(self) -> bool:
        """Whether the units are in files."""
        return isinstance(self.data, StoredBatches)

    @property
    def in_memory(self) -> bool:
        """Whether all units are in one batch, in this process."""
        return not self.stored and self.placement.processes.count == 1

    @cached_property
    def index(self) -> pd.Index:
        """The names of this process's units."""
        if isinstance(self.data, StoredBatches):
            return pd.concat(self.data[[]]).index
        return self.data.index if isinstance(self.data, pd.DataFrame) else pd.RangeIndex(self.n_own)

    def together(self) -> AbstractContextManager[None]:
        """A context for later work on all units, in which an error is raised by all processes."""
        return self.placement.processes.together()

    def side_by_side(self, *jobs: Callable[[], PyTree]) -> list[PyTree]:
        """The results of jobs on all units, which run in threads where that is safe."""
        return run_jobs(lambda job: job(), jobs, threaded=self.placement.threaded)

    def summed[Result](self, values: Result) -> Result:
        """The sum for all units, of a pytree of sums for this process's units."""
        return self.placement.processes.summed(values)

    def joined(self, values: np.ndarray) -> np.ndarray:
        """The values found for all units, in their order, from those for this process's units."""
        return self.placement.processes.joined(values)

    def head(self) -> pd.DataFrame:
        """A DataFrame of some units, which shows the variables' types."""
        return next(self.batches()).head()

    def held_table(self) -> pd.DataFrame | None:
        """All units as a DataFrame for a model to keep, unless they should stay where they are."""
        if not self.in_memory or self._only_batch.stays:
            return None
        return self._only_batch.table.copy(deep=False)

    def common_grid(self) -> np.ndarray | None:
        """The `Batch.grid` of all units. It is None for several batches, which may not agree."""
        return self._only_batch.grid if self.in_memory else None

    def seed(self, random_state: RandomState) -> int:
        """A seed for JAX, from a seed, a NumPy generator or None. All processes get the same."""
        drawn = np.random.default_rng(random_state).integers(2**31)
        return int(self.placement.processes.first(drawn))

    def select(self, positions: Iterable[int]) -> Self:
        """The same units, with only the variables at these positions."""
        chosen = list(positions)
        if chosen == list(range(len(self.names))):
            return self
        if isinstance(self.data, StoredBatches):
            files = self.data[list(self.data.columns[chosen])]
            return replace(self, data=files, names=self.names[chosen])
        batch = self._only_batch.select(chosen)
        return replace(self, data=batch.data, names=batch.names)._holding(batch)

    def variables(self) -> Iterator[Self]:
        """The same units with one variable after another."""
        return (self.select([j]) for j in range(len(self.names)))

    def _holding(self, batch: Batch) -> Self:
        """Reuse a batch of these very units, so that its columns are not checked again."""
        vars(self)["_only_batch"] = batch
        return self

    def weighted(self, weights: np.ndarray) -> Self:
        """The same units with other weights."""
        source = replace(self, weights=weights)
        if self.stored:
            return source
        return source._holding(replace(self._only_batch, weights=weights))

    def grouped(self, groups: Groups) -> Self:
        """The same units in groups, whose names all processes share."""
        source = replace(self, groups=groups)
        if self.stored:
            return source
        return source._holding(replace(self._only_batch, groups=groups.codes))

    def group_names(self, whole: str) -> pd.Index:
        """The names of the groups. Without any, all units form one that is called `whole`."""
        return pd.Index([whole]) if self.groups is None else self.groups.names

    def grouped_by(self, labels: np.ndarray | pd.Series) -> Self:
        """The same units, in groups by a label for each."""
        frame = pd.DataFrame(index=pd.RangeIndex(self.n_own))
        key = pd.Series(labels).reset_index(drop=True)
        return self.grouped(shared_groups(frame, [key], self.placement.processes))

    def batches(self) -> Iterator[Batch]:
        """This process's units, as one batch after another."""
        if not self.stored:
            yield self._only_batch
            return
        stored_targets = self.target.batches() if self.target and self.target.stored else None
        span = slice(0, 0)
        for table in self.data:
            span = slice(span.stop, span.stop + len(table))
            if stored_targets is None:
                target = self._target_at(span)
            else:
                target = next(stored_targets)
                target_of(target.table, table.index)  # which refuses other units
            yield self._batch(table, span, target)

    @cached_property
    def _only_batch(self) -> Batch:
        target = next(self.target.batches()) if self.target else None
        return self._batch(self.data, slice(0, self.n_own), target)

    def _target_at(self, span: slice) -> Batch | None:
        """A batch of a target that is in memory, beside a table that is in files."""
        if self.target is None:
            return None
        return self.target._batch(self.target._only_batch.table.iloc[span], span, None)

    def _batch(self, data: pd.DataFrame | Cells, span: slice, target: Batch | None) -> Batch:
        groups = None if self.groups is None else self.groups.codes[span]
        return Batch(data, self.names, span, self.weights[span], groups, target)

    def total[Result](
        self,
        function: Callable[..., Result],
        *args: PyTree,
        blocks: Callable[[Batch], Iterable[Block]] = Batch.blocks,
        merge: Callable[[Result, Result], Result] = add_up,
        **static: Hashable,
    ) -> Result:
        """Merge a core function's sums over all units, on their devices.

        The call is `function(cells, weights, grid, *args, **static)`, as `Batch.blocks` describes,
        unless other `blocks` give the first arguments.
        """
        every_block = (block for batch in self.batches() for block in blocks(batch))
        return self.placement.total(function, every_block, *args, merge=merge, **static)

    def host_total[Result](
        self,
        summarise: Callable[[Batch], Result],
        merge: Callable[[Result, Result], Result] = add_on_host,
    ) -> Result:
        """Merge a pytree of NumPy arrays from each batch, over all units."""
        own = reduce(merge, map(summarise, self.batches()))
        return reduce(merge, self.placement.processes.each(own))

    def weighted_sum(self, values: np.ndarray) -> np.ndarray:
        """The weighted sum over all units of `values`, which has a row for each of our own."""
        return self.placement.processes.summed(self.weights @ values)

    def group_totals(self, values: np.ndarray | None = None) -> np.ndarray:
        """For each group, the sum of `values` over all its units, or else their number."""
        assert self.groups is not None
        own = np.bincount(self.groups.codes, values, len(self.groups.names))
        return self.placement.processes.summed(own)

    def per_unit[Result](self, function: Callable[[Batch], Result]) -> Result:
        """The rows that `function` gives for each batch, joined, for this process's units.

        They may be a Series, a DataFrame, an array or a pytree of arrays.
        """
        found = [function(batch) for batch in self.batches()]
        if len(found) == 1:
            return found[0]
        if isinstance(found[0], pd.Series | pd.DataFrame):
            return pd.concat(found)
        return join_on_host(*found)

    def units(self, values: Matrix, rows: np.ndarray | slice = slice(None)) -> Units:
        """The units at `rows` as padded `values`, on which a fit takes sums and samples."""
        weights = self.weights[rows]
        return Units(
            values=values,
            weights=pad(weights, len(values)),
            n_own=len(weights),
            n_units=int(self.placement.processes.summed(len(weights))),
            placement=self.placement,
        )

    def condensed(
        self,
        summarise: Callable[[GroupedColumn], GroupedColumn],
        columns: Callable[[Batch], list[GroupedColumn]] = Batch.grouped_columns,
        refusal: Refusal = OWN_WEIGHTS,
    ) -> list[GroupedColumn]:
        """For each variable, cells in memory that stand for all units.

        They are the `columns` of the only batch. If there are several, `summarise` turns each
        batch's columns into a few weighted cells, and every process gets those of all.
        """
        if self.in_memory:
            return columns(self._only_batch)
        processes, summaries, n_bytes = self.placement.processes, [], 0
        for batch in self.batches():
            summaries.append([summarise(part) for part in columns(batch)])
            n_bytes += sum(x.nbytes for part in summaries[-1] for x in part.column.cells.fields)
            require_collectable(n_bytes * processes.count, refusal)
        return [joined_column(parts, processes) for parts in zip(*summaries, strict=True)]

    def collected(self) -> tuple["Source", slice]:
        """All weighted cells in this process's memory, and the positions of its own among them."""
        if self.in_memory:
            return self, slice(None)
        processes, first = self.placement.processes, next(self.batches()).table
        lengths = processes.joined(np.array([self.n_own]))
        require_collectable(first.memory_usage(index=False).sum() / len(first) * lengths.sum())
        table = joined_table(self.per_unit(lambda batch: batch.table), processes)
        placement = replace(self.placement, processes=ALONE)
        whole = Source(table, self.names, processes.joined(self.weights), placement)
        start = int(lengths[: processes.index].sum())
        return whole, slice(start, start + self.n_own)
