"""One row for many units: their barycenter, or their pooled records."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
from pandas.api.extensions import ExtensionArray

from sda_jax.core.cells import Cells
from sda_jax.runtime import in_float64
from sda_jax.stats.core_cells import barycenters_of_cells
from sda_jax.tables.arguments import Keys, PerUnit, Table
from sda_jax.tables.callers import for_caller
from sda_jax.tables.pytrees import is_pytree
from sda_jax.tables.sources.batch import Batch, GroupedColumn
from sda_jax.tables.sources.exchange import Refusal
from sda_jax.tables.sources.opening import open_source
from sda_jax.tables.sources.source import Source
from sda_jax.variables import (
    Column,
    Histogram,
    Joint,
    Members,
    Modal,
    Ragged,
    refuse,
)

type Cell = Histogram | Joint | Modal | pd.Interval | float
OWN_BINS = Refusal(
    "The exact mixture of cells with their own bins",
    "Give them the same bins with .sda.rebin(edges), and store them so.",
)


def _combined(part: GroupedColumn, combine: Callable[[Ragged, Members], Ragged]) -> GroupedColumn:
    """One cell for each group of usable cells, with their total weight."""
    column, weights, groups, _ = part
    cells = column.cells.with_records(None)
    if not len(cells):
        return GroupedColumn.of_cells(column, cells, weights, groups)
    members = Members(weights, groups)
    totals = np.bincount(members.groups, weights)
    return GroupedColumn.of_cells(column, combine(cells, members), totals, members.rows)


def barycenters_by_group(part: GroupedColumn) -> GroupedColumn:
    """The barycenter and the total weight of each group that has a cell with a weight."""
    return _combined(part.usable(), part.column.type.barycenters)


def _in_all_groups(part: GroupedColumn, groups: pd.Index) -> Ragged:
    """The groups' cells, with a missing one for each group that has none."""
    return part.column.cells.spread(part.groups, len(groups))


def _labelled(
    arrays: list[ExtensionArray | np.ndarray], groups: pd.Index, source: Source
) -> pd.DataFrame:
    return pd.DataFrame(dict(enumerate(arrays)), groups).set_axis(source.names, axis=1)


def _table_or_cell(result: pd.DataFrame, table: Table, by: Keys | None) -> pd.DataFrame | Cell:
    """The cell itself if a Series is taken whole, and else the row for each group."""
    return result.iloc[0, 0] if isinstance(table, pd.Series) and by is None else result


def barycenters_of(source: Source) -> pd.DataFrame:
    """The barycenter of each group of a source, or of all its units if it has no groups."""
    groups = source.group_names("barycenter")
    parts = source.condensed(barycenters_by_group, Batch.averaged_columns)
    arrays = [x.column.array_of(_in_all_groups(barycenters_by_group(x), groups)) for x in parts]
    return _labelled(arrays, groups, source)


def means_of(source: Source) -> list[Column]:
    """For each variable, the exact mean of each group, in the form of `VariableType.for_means`."""
    groups = source.group_names("barycenter")
    parts = map(
        barycenters_by_group, source.condensed(barycenters_by_group, Batch.columns_for_means)
    )
    return [x.column._replace(units=groups, cells=_in_all_groups(x, groups)) for x in parts]


def barycenter(
    table: Table, by: Keys | None = None, weights: PerUnit | None = None
) -> pd.DataFrame | Cell | Cells:
    """The typical unit: the mean of the quantile functions, in one row or one for each group.

    It answers "what does an average unit look like?", and keeps each column's type, except that
    categories become modal and sets of numbers become histograms. For "how are all the records
    distributed?", use `pool`. Missing cells are skipped, and units weigh alike whatever their
    counts.

    Parameters
    ----------
    table : DataFrame, Series, core cells or TableParts
    by : optional
        A key or a list of keys: the name of a column or index level, or a label for each unit.
    weights : optional
        A column's name, a Series, or an array with a weight for each unit.

    Returns
    -------
    DataFrame, cell or core cells
        A row for each group. A Series without `by` gives one cell, so that
        `groupby(...).agg(barycenter)` works. Core cells give core cells, in which the groups, in
        sorted order, take the place of the units' axis.

    Examples
    --------
    >>> import sda_jax as sda
    >>> table = pd.DataFrame({"x": sda.intervals([0, 10], [2, 14])})
    >>> barycenter(table)
                         x
    barycenter  [5.0, 8.0]
    """
    with open_source(table, weights, by=by, weights_name="weights") as source:
        if not is_pytree(table):
            return _table_or_cell(barycenters_of(source), table, by)
        index = 0 if by is None else slice(None), 0 if table.ndim == 1 else slice(None)
        with in_float64():
            centres = barycenters_of_cells(source)[index]
    return for_caller(centres, table)


def _count_masses(batch: Batch) -> int:
    """The number of cells that know their mass."""
    count = 0
    for column in batch.columns(categorical=True):
        _, masses = column.cells.known_records().T
        count += int(np.count_nonzero(~np.isnan(masses)))
    return count


def _masses(column: Column) -> np.ndarray:
    """Each cell's mass, which all must know."""
    _, masses = column.cells.known_records().T
    refuse(
        column.present & np.isnan(masses),
        column.where,
        "the cell does not know how many records it has, though others do; only histograms, "
        "modal cells and joint cells can. Pass weights=, such as each unit's number of records, or "
        "pool such cells apart.",
    )
    return masses


def _group_mixtures(part: GroupedColumn, by_mass: bool, with_records: bool) -> GroupedColumn:
    """The mixture of each group, whose records are the sums of the counts and of the weights."""
    if by_mass:
        part = part._replace(weights=_masses(part.column))
    part = part.usable()
    pooled = _combined(part, part.column.type.mixtures)
    if not with_records:
        return pooled
    counts, _ = part.column.cells.known_records().T
    records = np.column_stack([np.bincount(part.groups, counts)[pooled.groups], pooled.weights])
    cells = pooled.column.cells.with_records(records.astype(float))
    return pooled._replace(column=pooled.column._replace(cells=cells))


def pool(
    table: Table, by: Keys | None = None, weights: PerUnit | None = None
) -> pd.DataFrame | Cell:
    """The units' records taken together: their mixture, as histograms.

    It answers "how are all the records distributed?", as in going from regions to the nation. Each
    cell weighs by its mass, and the result has the sums of the counts and masses. If no cell has a
    mass, all weigh alike. `weights` replace the masses, and are needed if only some cells have one.

    Parameters
    ----------
    table : DataFrame, Series, core cells or TableParts
    by : optional
        A key or a list of keys: the name of a column or index level, or a label for each unit.
    weights : optional
        A column's name, a Series, or an array with a weight for each unit.

    Returns
    -------
    DataFrame or cell
        A row for each group. A Series without `by` gives one cell.

    Examples
    --------
    >>> import sda_jax as sda
    >>> table = pd.DataFrame({"x": sda.intervals([0, 10], [2, 14])})
    >>> pool(table)
                                     x
    pool  {[0, 2[, 0.5; [10, 14], 0.5}
    """
    with open_source(table, weights, by=by, weights_name="weights") as source:
        by_mass = weights is None and source.host_total(_count_masses) > 0
        mix = partial(_group_mixtures, by_mass=by_mass, with_records=by_mass or weights is not None)
        parts = source.condensed(mix, refusal=OWN_BINS)
        groups, arrays = source.group_names("pool"), []
        for part in parts:
            cells = _in_all_groups(mix(part), groups)
            arrays.append(part.column.type.pooled_array(cells, part.column.dtype))
    return _table_or_cell(_labelled(arrays, groups, source), table, by)
