"""From what a user passes to a `Source`: weights, groups and a target are matched here."""

from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import DTypeLike

from sda_jax.core.cells import Cells
from sda_jax.runtime import ALONE, HERE
from sda_jax.tables.arguments import Keys, PerUnit, Table, Target
from sda_jax.tables.callers import from_caller
from sda_jax.tables.frames import check_not_empty
from sda_jax.tables.grouping import keys_of, named_column
from sda_jax.tables.pytrees import (
    checked_cells,
    is_pytree,
    names_of_cells,
    with_variable_axis,
)
from sda_jax.tables.sources.exchange import shared_groups
from sda_jax.tables.sources.parts import StoredBatches, TableParts, parts_of
from sda_jax.tables.sources.source import Source
from sda_jax.tables.targets import like_the_table, one_variable, target_of
from sda_jax.variables import LARGEST, cell_namer, numbers, per_row, refuse


def local_source(table: Table) -> Source:
    """This process's units of any table, with equal weights, for work that it may do alone."""
    if isinstance(table, Cells):
        table = with_variable_axis(from_caller(table)) if table.ndim == 1 else table
        names, n_units = names_of_cells(table), len(table)
        check_not_empty(n_units, len(names))
        return Source(checked_cells(table), names, np.ones(n_units))
    parts = parts_of(table)
    placement = replace(parts.placement, processes=ALONE)
    return Source(parts.source, parts.columns, np.ones(len(parts)), placement)


@contextmanager
def open_source(
    table: Table,
    weights: PerUnit | None = None,
    *,
    target: Target | None = None,
    by: Keys | None = None,
    dtype: DTypeLike = "float64",
    weights_name: str = "sample_weight",
) -> Iterator[Source]:
    """Check what a user has passed, for work in which all processes take part.

    Parameters
    ----------
    table
        A DataFrame, a Series, an array, core cells of shape `(n, p)`, or a table from `scan` or
        `shard`. Columns that `weights` or `by` name are not variables.
    weights, weights_name
        A column's name or a weight for each unit, and what errors call them.
    target
        A column whose units are those of the table.
    by
        The keys of the units' groups.
    dtype
        The precision of sums over the units.
    """
    placement = table.placement if isinstance(table, TableParts) else HERE
    with placement.processes.together():
        whole = replace(local_source(table), placement=placement.with_dtype(dtype))
        keys = [] if by is None else keys_of(by, _frame_of(whole, []), whole.names)
        source = _without_columns(whole, [*keys, weights])
        if weights is not None:
            given = like_the_table(one_variable(weights), table)
            named = [] if whole.is_pytree else _named_by([weights], whole.names)
            source = replace(
                source,
                weights=weights_of_units(whole, given, weights_name),
                weight_column=named[0] if named else None,
            )
        if by is not None:
            keys = [like_the_table(one_variable(key), table) for key in keys]
            source = source.grouped(
                shared_groups(_frame_of(whole, keys), keys, placement.processes)
            )
        if target is not None:
            source = replace(source, target=_target_of(source, like_the_table(target, table)))
        yield source


def weights_of_units(source: Source, weights: PerUnit | None, what: str) -> np.ndarray:
    """The checked weights of this process's units, which errors call `what`."""
    if weights is None:
        return np.ones(source.n_own)
    frame = _frame_of(source, [weights])
    where = cell_namer(frame.index)
    values = numbers(per_row(frame, one_variable(weights), what), where)
    bad = ~((values >= 0) & (values <= LARGEST))
    refuse(bad, where, f"its value in {what} is missing, negative or beyond {LARGEST}. Correct it.")
    if not source.summed(np.count_nonzero(values)):
        raise ValueError(f"All {what} are zero. Give some unit a positive weight.")
    return values


def _named_by(keys: list[Keys | None], names: pd.Index) -> list[Hashable]:
    """The variables among `names` that these keys name."""
    named = (named_column(key) for key in keys if not isinstance(key, TableParts))
    return list(dict.fromkeys(name for name in named if name is not None and name in names))


def _frame_of(source: Source, keys: list[Keys | None]) -> pd.DataFrame:
    """A frame in memory of this process's units, with at least the columns that `keys` name."""
    if isinstance(source.data, pd.DataFrame):
        return source.data
    if isinstance(source.data, StoredBatches) and (names := _named_by(keys, source.names)):
        return pd.concat(source.data[names])
    return pd.DataFrame(index=source.index)


def _without_columns(source: Source, keys: list[Keys | None]) -> Source:
    """The source without the variables that these keys name."""
    if source.is_pytree or not (names := _named_by(keys, source.names)):
        return source
    kept = np.flatnonzero([name not in names for name in source.names])
    check_not_empty(source.n_own, len(kept))
    return source.select(kept)


def _target_of(source: Source, target: Target) -> Source:
    """A target as a source of one variable, with the units, weights and place of `source`."""
    data: pd.DataFrame | StoredBatches | Cells
    if is_pytree(target):
        if target.shape != (source.n_own,):
            shapes = f"{(source.n_own, len(source.names))} and {target.shape}"
            raise ValueError(f"X and y must hold (n, p) and (n,) cells, not {shapes}.")
        cells = with_variable_axis(checked_cells(target, "y"))
        return Source(cells, pd.Index(["y"]), source.weights, source.placement)
    files = target.source if isinstance(target, TableParts) else None
    if (
        isinstance(files, StoredBatches)
        and isinstance(source.data, StoredBatches)
        and len(files.columns) == 1
        and source.data.batches_like(files)
    ):
        data = files
    else:
        data = target_of(target, source.index).to_frame()
    return Source(data, data.columns, source.weights, source.placement)
