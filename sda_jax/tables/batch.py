"""Some units of a `Source` that are in memory together."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

from sda_jax.core.cells import Cells
from sda_jax.runtime import Block
from sda_jax.tables.pytrees import is_pytree, select_variables, table_of
from sda_jax.variables import Column, column_of, common_grid, padded_batches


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
    # The columns that have been checked, by name and by whether categories were allowed.
    _checked: dict[tuple[object, bool], Column] = field(default_factory=dict)

    @property
    def is_pytree(self) -> bool:
        """Whether the cells are core pytrees."""
        return is_pytree(self.data)

    @cached_property
    def table(self) -> pd.DataFrame:
        """The cells as a DataFrame on the host."""
        if not isinstance(self.data, pd.DataFrame):
            return table_of(self.data, list(self.names))
        same = self.data.columns is self.names
        return self.data if same else self.data.set_axis(self.names, axis=1)

    def columns(self, categorical: bool = False) -> list[Column]:
        """The checked variables, which may hold categories only if they are `categorical`."""
        keys = [(name, categorical) for name in self.names]
        if not all(key in self._checked for key in keys):
            for key, (_, series) in zip(keys, self.table.items(), strict=True):
                if key not in self._checked:
                    self._checked[key] = column_of(series, categorical)
        return [self._checked[key] for key in keys]

    def complete_columns(self, categorical: bool = False) -> list[Column]:
        """The checked variables, in which a missing cell is an error."""
        columns = self.columns(categorical)
        for column in columns:
            column.require_complete()
        return columns

    def select(self, positions: Sequence[int]) -> "Batch":
        """The same units, with only the variables at these positions."""
        chosen = list(positions)
        if isinstance(self.data, pd.DataFrame):
            return replace(self, data=self.data.iloc[:, chosen], names=self.names[chosen])
        return replace(self, data=select_variables(self.data, chosen), names=self.names[chosen])

    def blocks(self) -> Iterator[Block]:
        """Complete numeric variables as padded `(n, p)` cells, their weights, and a grid.

        The grid holds all levels of cells that share their weights, and is None otherwise.
        """
        if self.is_pytree:
            yield Block(self.data, self.weights, (None,))
            return
        cells = [column.cells for column in self.complete_columns()]
        grid = common_grid(cells)
        for padded in padded_batches(cells, shared=grid is not None, pairs=grid is None):
            yield Block(padded.cells, padded.weights(self.weights), (grid,))
