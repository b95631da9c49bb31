"""The choice, for each column, between the core's `Embedded` and `Knots`."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from sda_jax import core
from sda_jax.core.knots import knots_of_bins
from sda_jax.tables.backend import compute, launch, pad, padded_size
from sda_jax.tables.categories import weight_matrix
from sda_jax.tables.columns import Column, as_table, columns_of
from sda_jax.tables.convert import batches, common_grid, flat_bins
from sda_jax.tables.grouping import Groups, groups_of, is_name, keys_of, weights_of, without_columns
from sda_jax.tables.parts import TableParts, located, parts_of, unit_weights
from sda_jax.tables.ragged import Ragged
from sda_jax.tables.sorting import by_group, stable_order


class Sample(NamedTuple):
    """A table's checked variables, its units' weights, and their groups."""

    columns: list[Column]
    names: pd.Index
    weights: np.ndarray
    groups: Groups

    def usable(self, *columns: Column) -> np.ndarray:
        """Whether each unit has a weight and a cell in all these columns."""
        return np.logical_and.reduce([self.weights > 0, *(column.present for column in columns)])


def sample_of(
    table: Any,
    weights: Any = None,
    by: Any = None,
    only_group: str = "all",
    categorical: bool = False,
) -> Sample:
    """Check a table. Columns that `weights` or `by` name are not variables."""
    table = as_table(table)
    if by is None:
        keys, groups = [], Groups(np.zeros(len(table), np.int64), pd.Index([only_group]))
    else:
        keys = keys_of(by, table)
        groups = groups_of(table, keys)
    variables = without_columns(table, [*keys, weights])
    return Sample(
        columns_of(variables, categorical), variables.columns, weights_of(table, weights), groups
    )


class Samples:
    """As `sample_of`, for each batch of a table that may be in parts."""

    def __init__(self, table: Any, weights: Any) -> None:
        parts = parts_of(table)
        self.where, self.whole = parts.placement, parts.whole
        self._weights = unit_weights(parts, weights, "weights")
        named = is_name(weights) and weights is not None and weights in parts.columns
        self._parts = parts.drop(columns=weights) if named else parts
        self.names = self._parts.columns
        self._held = None if parts.stored else list(self._read(self._parts))

    def _read(self, parts: TableParts) -> Iterator[tuple[list[Column], np.ndarray]]:
        return ((columns_of(batch), self._weights[span]) for span, batch in located(parts))

    def of(self, variables: Sequence[int]) -> Iterator[tuple[list[Column], np.ndarray]]:
        """Each batch's columns at these positions, and its weights."""
        if self._held is None:
            return self._read(self._parts[self.names[list(variables)]])
        return (([columns[j] for j in variables], weights) for columns, weights in self._held)


def _vectors(cells: core.Histograms, grid: Any) -> Any:
    return core.embed(cells, grid).vector.reshape(len(cells.lower), -1)


def embedding(columns: Sequence[Ragged], grid: np.ndarray) -> np.ndarray:
    """One vector for each unit of complete columns whose shared levels are all in `grid`."""
    parts = batches(columns, shared=True)
    return np.concatenate([compute(_vectors, b.cells, grid)[: len(b.rows)] for b in parts])


class Space(NamedTuple):
    """One variable's cells, padded, with the sort orders that `Knots.sums` takes."""

    cells: core.Embedded | core.Knots
    order: np.ndarray | None = None
    group_order: np.ndarray | None = None


def space_of(cells: Ragged, groups: np.ndarray) -> Space:
    """Complete cells as `Knots` if they are histograms with own weights, or else as `Embedded`."""
    size = padded_size(len(cells))
    if cells.fields[0].dtype == object:
        return Space(core.Embedded(pad(weight_matrix(cells)[0], size)))
    if (grid := common_grid([cells])) is not None:
        return Space(core.Embedded(pad(embedding([cells], grid), size)))
    bins = flat_bins(cells)
    order = stable_order(bins.start)
    return Space(launch(knots_of_bins, bins, n=size), order, by_group(order, groups[bins.unit]))
