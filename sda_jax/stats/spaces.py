"""The choice, for each column, between the core's `Embedded` and `Knots`."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from sda_jax.runtime import HERE, Placement
from sda_jax.tables.frames import as_table, columns_of
from sda_jax.tables.grouping import Groups, groups_of, keys_of, weights_of, without_columns
from sda_jax.tables.parts import TableParts, located, parts_of, unit_weights
from sda_jax.tables.targets import split_weights
from sda_jax.variables import Column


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


class Samples(NamedTuple):
    """The variables of a table that may be in parts, and the weights of this process's units.

    `columns` are those of a table in memory. Those of `parts` in files are read on use.
    """

    names: pd.Index
    weights: np.ndarray
    columns: list[Column]
    parts: TableParts | None = None

    @property
    def where(self) -> Placement:
        """Where sums over the units are taken."""
        return HERE if self.parts is None else self.parts.placement

    @property
    def whole(self) -> bool:
        """Whether all units are in this process's memory."""
        return self.parts is None or self.parts.whole

    def of(self, variables: Sequence[int]) -> Iterable[tuple[list[Column], np.ndarray]]:
        """Each batch's checked columns at these positions, and its weights."""
        if self.parts is None or not self.parts.stored:
            return [([self.columns[j] for j in variables], self.weights)]
        chosen = self.parts[self.names[list(variables)]]
        return ((columns_of(batch), self.weights[span]) for span, batch in located(chosen))


def samples_of(parts: TableParts, weights: Any) -> Samples:
    """As `sample_of`, without groups."""
    variables, weights = split_weights(parts, weights)
    parts, values = parts_of(variables), unit_weights(parts, weights, "weights")
    return Samples(parts.columns, values, [] if parts.stored else columns_of(parts.source), parts)
