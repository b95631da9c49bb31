"""A table in parts: the batches of its files, the devices of a mesh, or several processes."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from sda_jax.runtime import ALONE, HERE, Placement, Processes, require_memory
from sda_jax.tables.frames import as_table, check_not_empty, columns_of
from sda_jax.tables.grouping import weights_of
from sda_jax.variables import Ragged, is_name, label


class StoredBatches(ABC):
    """A table in files, which is read in batches. `columns` names its variables."""

    columns: pd.Index

    @abstractmethod
    def batches_like(self, other: Self) -> bool:
        """Whether the batches of another stored table hold the same units."""

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def __getitem__(self, names: list[Hashable]) -> Self: ...

    @abstractmethod
    def __iter__(self) -> Iterator[pd.DataFrame]: ...


@dataclass(frozen=True, eq=False, repr=False)
class TableParts:
    """A table from `scan` or `shard`, which estimators take in place of a DataFrame.

    Select its variables as in pandas: `table["y"]`, `table[["a", "b"]]` or
    `table.drop(columns="y")`. Its `len` counts the units of this process.
    """

    source: pd.DataFrame | StoredBatches
    placement: Placement = HERE
    mesh: Any = None

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"mesh": None}  # devices cannot be pickled

    @property
    def columns(self) -> pd.Index:
        """The variables' names."""
        return self.source.columns

    @property
    def processes(self) -> Processes:
        """Those that hold a part."""
        return self.placement.processes

    @property
    def stored(self) -> bool:
        """Whether the units are in files."""
        return not isinstance(self.source, pd.DataFrame)

    @property
    def whole(self) -> bool:
        """Whether all units are in this process's memory."""
        return not self.stored and self.processes.count == 1

    def __len__(self) -> int:
        return len(self.source)

    def __repr__(self) -> str:
        devices, count = len(self.placement.devices), self.processes.count
        where = ["in files"] * self.stored + [f"on {devices} devices"] * (devices > 1)
        where += [f"in process {self.processes.index} of {count}"] * (count > 1)
        return f"<TableParts: {', '.join([f'{len(self):,} units', *where])}; {list(self.columns)}>"

    def _known(self, key: Any) -> list[Hashable]:
        names = [key] if is_name(key) else list(key)
        if unknown := [name for name in names if name not in self.columns]:
            raise KeyError(f"There is no variable {label(unknown[0])} in {list(self.columns)}.")
        if len(set(names)) < len(names):
            raise ValueError(f"{names} names a variable twice.")
        return names

    def __getitem__(self, key: Any) -> "TableParts":
        if isinstance(key, slice):
            raise TypeError("A table in parts selects variables. Select its units beforehand.")
        return replace(self, source=self.source[self._known(key)])

    def drop(self, *, columns: Any) -> "TableParts":
        """The table without these variables."""
        return self[self.columns.drop(self._known(columns))]

    def __iter__(self) -> Iterator[Hashable]:
        return iter(self.columns)

    def batches(self) -> Iterator[pd.DataFrame]:
        """This process's units, as one DataFrame after another."""
        return iter(self.source if self.stored else [self.source])

    def to_pandas(self) -> pd.DataFrame:
        """This process's units, in memory."""
        return pd.concat(self.batches()) if self.stored else self.source


def located(parts: TableParts) -> Iterator[tuple[slice, pd.DataFrame]]:
    """Each batch, after its positions among this process's units."""
    first = 0
    for batch in parts.batches():
        yield slice(first, first := first + len(batch)), batch


def parts_of(table: Any) -> TableParts:
    """Any table that is not empty as `TableParts`."""
    parts = table if isinstance(table, TableParts) else TableParts(as_table(table))
    check_not_empty(len(parts), len(parts.columns))
    return parts


def unit_names(parts: TableParts) -> pd.Index:
    """The index of this process's units."""
    return (parts[[]] if parts.stored else parts).to_pandas().index


def in_memory(values: Any) -> Any:
    """A value for each of this process's units, even if it is a variable of `TableParts`."""
    if not isinstance(values, TableParts):
        return values
    if len(values.columns) != 1:
        raise ValueError(f"Expected one variable, not {list(values.columns)}.")
    return values.to_pandas().iloc[:, 0]


def unit_weights(parts: TableParts, weights: Any, what: str = "sample_weight") -> np.ndarray:
    """`weights_of` this process's units. Only those of all processes may not be all zero."""
    if weights is None:
        return np.ones(len(parts))
    if parts.stored and is_name(weights) and weights in parts.columns:
        weights = parts[weights]
    weights = in_memory(weights)
    frame = pd.DataFrame(index=unit_names(parts)) if parts.stored else parts.source
    return weights_of(frame, weights, what, parts.processes)


def require_collectable(n_bytes: float) -> None:
    """Refuse to collect cells that, with their sorted knots, would not fit in memory."""
    remedy = "Give them shared weights with .sda.rebin(20, keep_mean=True), and store them so."
    require_memory(int(n_bytes), "The exact barycenter of cells with their own weights", remedy)


def joined_table(table: pd.DataFrame, processes: Processes) -> pd.DataFrame:
    """The cells of all processes' tables, without their units' names."""
    if processes.count == 1:
        return table
    columns = columns_of(table, categorical=True)
    joined = processes.joined([(x.cells.lengths, x.cells.fields) for x in columns])
    arrays = [
        column.array_of(Ragged.of_lengths(*cells))
        for column, cells in zip(columns, joined, strict=True)
    ]
    return pd.DataFrame(dict(enumerate(arrays))).set_axis(table.columns, axis=1)


def collected(parts: TableParts, weights: np.ndarray) -> tuple[TableParts, np.ndarray, slice]:
    """All units and their weights in this process's memory, and the positions of its own."""
    if parts.whole:
        return parts, weights, slice(None)
    processes = parts.processes
    lengths, batch = processes.joined(np.array([len(parts)])), next(parts.batches())
    require_collectable(batch.memory_usage(index=False).sum() / len(batch) * lengths.sum())
    first = int(lengths[: processes.index].sum())
    table = joined_table(parts.to_pandas(), processes)
    here = TableParts(table, replace(parts.placement, processes=ALONE))
    return here, processes.joined(weights), slice(first, first + len(parts))
