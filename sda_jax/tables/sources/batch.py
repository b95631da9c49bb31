"""Some units of a `Source` that are in memory together."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from sda_jax.core.cells import Cells
from sda_jax.core.numerics import on_cpu
from sda_jax.runtime import Block
from sda_jax.tables.frames import columns_of
from sda_jax.tables.on_device import count_distinct_units, first_unit, group_means, own_group_means
from sda_jax.tables.pytrees import is_pytree, select_variables, table_of
from sda_jax.variables import (
    Column,
    Ragged,
    column_of,
    common_grid,
    one_bin_each,
    padded_batches,
)


class GroupedColumn(NamedTuple):
    """One variable's cells, each with a weight and the number of its group.

    A cell may stand for many units. Its `scatter` is then their inertia about it.
    """

    column: Column
    weights: np.ndarray
    groups: np.ndarray
    scatter: np.ndarray | None = None

    @classmethod
    def of_cells(
        cls,
        variable: Column,
        cells: Ragged,
        weights: np.ndarray,
        groups: np.ndarray,
        scatter: np.ndarray | None = None,
    ) -> "GroupedColumn":
        """Other cells of a variable, whose units have no names."""
        column = variable._replace(units=pd.RangeIndex(len(cells)), cells=cells)
        return cls(column, weights, groups, scatter)

    def usable(self) -> "GroupedColumn":
        """The cells that are not missing and have a weight, without their scatter."""
        keep = self.column.present & (self.weights > 0)
        if keep.all():
            return self._replace(scatter=None)
        return GroupedColumn(self.column.select(keep), self.weights[keep], self.groups[keep])


@dataclass(frozen=True, eq=False)
class Batch:
    """The cells, weights, group numbers and target of the units at `span` of a source.

    `data` is a DataFrame, or core cells of shape `(n, p)` that stay on their device unless `table`
    or `columns` is used.
    """

    data: pd.DataFrame | Cells
    names: pd.Index
    span: slice
    weights: np.ndarray
    groups: np.ndarray | None = None
    target: "Batch | None" = None
    # The columns that have been checked, by name.
    _checked: dict[Hashable, Column] = field(default_factory=dict)

    @property
    def is_pytree(self) -> bool:
        """Whether the cells are core pytrees."""
        return is_pytree(self.data)

    @property
    def on_accelerator(self) -> bool:
        """Whether the cells are core pytrees that NumPy could not view without a copy."""
        return self.is_pytree and not on_cpu()

    @cached_property
    def table(self) -> pd.DataFrame:
        """The cells as a DataFrame on the host."""
        if not isinstance(self.data, pd.DataFrame):
            return table_of(self.data, list(self.names))
        same = self.data.columns is self.names
        return self.data if same else self.data.set_axis(self.names, axis=1)

    def head(self) -> pd.DataFrame:
        """A DataFrame that shows the variables' types: the table, or one unit of core cells."""
        return self._first_unit[0] if self.is_pytree else self.table

    @cached_property
    def _first_unit(self) -> tuple[pd.DataFrame, np.ndarray]:
        cells, shared = first_unit(self.data)
        return table_of(cells, list(self.names)), shared

    @property
    def stays(self) -> bool:
        """Whether the cells are core pytrees to work on where they are, and not as a table."""
        return self.on_accelerator or self.template is not None

    @cached_property
    def templates(self) -> list[Column | None]:
        """For each variable of core cells, its first unit if all units have the same weights."""
        table, shared = self._first_unit
        return [column_of(table.iloc[:, j]) if same else None for j, same in enumerate(shared)]

    @cached_property
    def template(self) -> list[Column] | None:
        """The first unit's columns, if the cells are core pytrees that all share its weights.

        Methods then need no other column, and work on `data` where it is.
        """
        if not self.is_pytree or not self._first_unit[1].all():
            return None
        return [column for column in self.templates if column is not None]

    def columns(self, categorical: bool = False) -> list[Column]:
        """The checked variables, which may hold categories only if they are `categorical`."""
        return [self.column(j, categorical) for j in range(len(self.names))]

    def column(self, position: int, categorical: bool = False) -> Column:
        """One of the `columns`."""
        name = self.names[position]
        column = self._checked.get(name)
        if column is None or not (categorical or column.type.numeric):
            column = self._checked[name] = column_of(self.series[position], categorical)
        return column

    @cached_property
    def series(self) -> list[pd.Series]:
        """The variables as pandas holds them, unchecked."""
        return [series for _, series in self.table.items()]

    def complete_columns(self, categorical: bool = False) -> list[Column]:
        """The checked variables, in which a missing cell is an error."""
        columns = self.columns(categorical)
        for column in columns:
            column.require_complete()
        return columns

    @cached_property
    def group_numbers(self) -> np.ndarray:
        """Each unit's group, which is 0 if there are no groups."""
        return np.zeros(len(self.weights), np.int64) if self.groups is None else self.groups

    def grouped_columns(self) -> list[GroupedColumn]:
        """Each variable with the units' weights and groups. Without groups, all are in group 0."""
        columns = self.columns(categorical=True)
        return [GroupedColumn(column, self.weights, self.group_numbers) for column in columns]

    def averaged_columns(self) -> list[GroupedColumn]:
        """Grouped columns that have the barycenters and the inertia of the batch's groups.

        Core cells that stay on their device are averaged there, to one for each group.
        """
        if not self.stays:
            return self.grouped_columns()
        totals = np.bincount(self.group_numbers, self.weights)
        groups = np.flatnonzero(totals)
        average = own_group_means if self.template is None else group_means
        means, scatter = average(self.data, self.weights, self.group_numbers, groups)
        return [
            GroupedColumn.of_cells(column, means[j], totals[groups], groups, scatter[:, j])
            for j, column in enumerate(columns_of(self.head()))
        ]

    def columns_for_means(self) -> list[GroupedColumn]:
        """The `averaged_columns`, in the forms whose barycenters are exact means."""
        parts = self.averaged_columns()
        return [part._replace(column=part.column.type.for_means(part.column)) for part in parts]

    @cached_property
    def _usable(self) -> tuple[list[Column], np.ndarray]:
        columns = self.columns()
        keep = np.logical_and.reduce([self.weights > 0, *(column.present for column in columns)])
        return [column.select(keep) for column in columns], self.weights[keep]

    def usable_columns(self) -> list[GroupedColumn]:
        """The numeric variables of the units that have a weight and all cells, in one group."""
        columns, weights = self._usable
        groups = np.zeros(len(weights), np.int64)
        return [GroupedColumn(column, weights, groups) for column in columns]

    @cached_property
    def grid(self) -> np.ndarray | None:
        """All levels of the usable cells if each variable's share their weights, or else None."""
        columns = self.template if self.is_pytree else self._usable[0]
        return None if columns is None else common_grid([column.cells for column in columns])

    def blocks(self, products: bool = False) -> Iterator[Block]:
        """The units that have a weight and all cells, as padded cells, their weights and a grid.

        Only inner `products` between the variables need the grid, which is None otherwise. A batch
        without such units gives one of weight 0.
        """
        grid = self.grid if products else None
        if self.is_pytree:
            yield Block(self.data, self.weights, (grid,))
            return
        columns, weights = self._usable
        cells = [column.cells for column in columns]
        if not len(weights):
            weights = np.zeros(1)
            cells = [one_bin_each(weights, weights)] * len(cells)
        for padded in padded_batches(cells, grid is not None, pairs=products and grid is None):
            yield Block(padded.cells, padded.weights(weights), (grid,))

    def select(self, positions: Sequence[int]) -> "Batch":
        """The same units, with only the variables at these positions."""
        chosen = list(positions)
        names = self.names.take(chosen)
        if self.is_pytree:
            return replace(self, data=select_variables(self.data, chosen), names=names)
        series = [self.series[j] for j in chosen]
        data = series[0].to_frame() if len(series) == 1 else self.table.take(chosen, axis=1)
        batch = replace(self, data=data, names=names)
        vars(batch)["series"] = series  # pandas is slow to find them again
        return batch


def count_distinct(batches: Iterable[Batch], enough: int) -> int:
    """The distinct units that have a weight, counted until they are `enough`."""
    found: list[pd.DataFrame] = []
    for batch in batches:
        if batch.is_pytree:  # core cells are always one batch
            return count_distinct_units(batch.data, batch.weights, enough)
        weighted = np.flatnonzero(batch.weights)
        for rows in (weighted[: 4 * enough], weighted):  # the first few usually suffice
            units = batch.table.iloc[rows]
            if found:
                units = pd.concat([*found, units])
            repeated = units.duplicated()
            count = len(units) - int(repeated.sum())
            if count >= enough:
                return count
            found = [units[~repeated]]
    return count
