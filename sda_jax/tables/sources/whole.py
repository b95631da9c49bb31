"""The way in for methods that need all of a table's units in memory at once."""

import pandas as pd

from sda_jax.tables.arguments import Keys, PerUnit, Table
from sda_jax.tables.frames import as_table
from sda_jax.tables.pytrees import is_pytree
from sda_jax.tables.sources.opening import open_source
from sda_jax.tables.sources.source import Source
from sda_jax.tables.targets import like_the_table
from sda_jax.variables import Column


def whole_source(
    table: Table,
    weights: PerUnit | None = None,
    *,
    by: Keys | None = None,
    weights_name: str = "sample_weight",
) -> Source:
    """Open a source that is one batch. The arguments are those of `open_source`."""
    weights = like_the_table(weights, table)
    if not is_pytree(table):
        table = as_table(table)  # which refuses a table in parts, and names the remedy
    with open_source(table, weights, by=by, weights_name=weights_name) as source:
        return source


def whole_frame(source: Source) -> pd.DataFrame:
    """The variables of a `whole_source`, in a frame that later edits of the table leave alone."""
    (batch,) = source.batches()
    return batch.table.copy(deep=False)


def whole_columns(source: Source) -> list[Column]:
    """The checked variables of a `whole_source`. They may be of any type, and must be complete."""
    (batch,) = source.batches()
    return batch.complete_columns(categorical=True)
