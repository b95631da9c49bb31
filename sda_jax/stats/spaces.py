"""The choice, for each column, between the core's `Embedded` and `Knots`."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from sda_jax.tables.frames import as_table, columns_of
from sda_jax.tables.grouping import Groups, groups_of, keys_of, weights_of, without_columns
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
