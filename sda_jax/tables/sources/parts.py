"""A table in parts: the batches of its files, the devices of a mesh, or several processes."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Self, cast

import pandas as pd
from jax.sharding import Mesh

from sda_jax.runtime import HERE, Placement, Processes
from sda_jax.tables.arguments import Table
from sda_jax.tables.frames import as_table, check_not_empty
from sda_jax.variables import is_name, label

# The name of one variable, or those of several.
Names = Hashable | Iterable[Hashable]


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
    mesh: Mesh | None = None

    def __getstate__(self) -> dict[str, object]:
        return self.__dict__ | {"mesh": None}  # devices cannot be pickled

    @property
    def columns(self) -> pd.Index:
        """The variables' names."""
        return self.source.columns

    @property
    def processes(self) -> Processes:
        """The processes that each hold a part of the table."""
        return self.placement.processes

    @property
    def stored(self) -> bool:
        """Whether the units are in files."""
        return not isinstance(self.source, pd.DataFrame)

    def __len__(self) -> int:
        return len(self.source)

    def __repr__(self) -> str:
        devices, count = len(self.placement.devices), self.processes.count
        facts = [f"{len(self):,} units"]
        if self.stored:
            facts.append("in files")
        if devices > 1:
            facts.append(f"on {devices} devices")
        if count > 1:
            facts.append(f"in process {self.processes.index} of {count}")
        return f"<TableParts: {', '.join(facts)}; {list(self.columns)}>"

    def _known(self, key: Names) -> list[Hashable]:
        names = [cast(Hashable, key)] if is_name(key) else list(cast(Iterable[Hashable], key))
        if unknown := [name for name in names if name not in self.columns]:
            raise KeyError(f"There is no variable {label(unknown[0])} in {list(self.columns)}.")
        if len(set(names)) < len(names):
            raise ValueError(f"{names} names a variable twice.")
        return names

    def __getitem__(self, key: Names) -> "TableParts":
        if isinstance(key, slice):
            raise TypeError("A table in parts selects variables. Select its units beforehand.")
        return replace(self, source=self.source[self._known(key)])

    def drop(self, *, columns: Names) -> "TableParts":
        """Leave out some variables.

        Parameters
        ----------
        columns
            A variable's name, or a list of names.

        Returns
        -------
        TableParts
            The same units, with the other variables.
        """
        return self[self.columns.drop(self._known(columns))]

    def __iter__(self) -> Iterator[Hashable]:
        return iter(self.columns)

    def batches(self) -> Iterator[pd.DataFrame]:
        """Read this process's units a batch at a time.

        Returns
        -------
        iterator of DataFrame
            A table that is in memory is one batch.
        """
        return iter(self.source if self.stored else [self.source])

    def to_pandas(self) -> pd.DataFrame:
        """Read all of this process's units into memory.

        Returns
        -------
        DataFrame
            The batches, joined.
        """
        return pd.concat(self.batches()) if self.stored else self.source


def parts_of(table: Table) -> TableParts:
    """A table in parts as it is, or any other as one part. It may not be empty."""
    parts = table if isinstance(table, TableParts) else TableParts(as_table(table))
    check_not_empty(len(parts), len(parts.columns))
    return parts
