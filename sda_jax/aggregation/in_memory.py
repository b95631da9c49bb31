"""The cells of every group, from records that are in memory."""

from collections.abc import Hashable, Mapping
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from pandas.api.extensions import ExtensionArray

from sda_jax.aggregation.binning import Binning
from sda_jax.aggregation.grouped_records import GroupedRecords, are_complete
from sda_jax.aggregation.keep_mean import CellForm, ColumnStatistics, mean_keeping_cells
from sda_jax.aggregation.options import AggregationOptions
from sda_jax.aggregation.sorted_records import SortedRecords, point_masses
from sda_jax.runtime import require_memory
from sda_jax.tables.arguments import PerUnit
from sda_jax.tables.columns.levels import level_weights
from sda_jax.tables.grouping import Groups, groups_of
from sda_jax.variables import (
    LARGEST,
    NUMBER,
    CategorySetArray,
    CellNamer,
    HistogramArray,
    JointArray,
    JointDtype,
    ModalArray,
    ModalDtype,
    NumberSetArray,
    Ragged,
    cell_namer,
    cells_of_records,
    clean_modal,
    clean_set,
    histograms,
    holds_durations,
    interval_array,
    intervals,
    label,
    labels_of,
    numbers,
    per_row,
    refuse,
    weights_by_value,
    with_normalized_weights,
)


class Aggregated(NamedTuple):
    """A table, each group's number of records, and statistics of the columns that keep the mean."""

    table: pd.DataFrame
    counts: pd.Series
    statistics: dict[Hashable, ColumnStatistics]


def _record_namer(groups: Groups, name: Hashable) -> CellNamer:
    """A function that names the cell to which the record at a position belongs."""
    return lambda i: cell_namer(groups.names, name)(groups.codes[i])


def _holds_numbers(records: pd.Series) -> bool:
    """Whether records are numbers. `type_of` would pass over objects once for each type."""
    return NUMBER.recognises(records, set())


def _checked_numbers(
    frame: pd.DataFrame, column: PerUnit, option: str, groups: Groups
) -> np.ndarray:
    """Each record's number in a column that `option` gives. It is finite or NaN."""
    series = per_row(frame, column, option)
    if not _holds_numbers(series):
        raise TypeError(
            f"{option}: column {label(series.name)} holds {series.dtype} values, not numbers. "
            "Convert it, for example with pd.to_numeric."
        )
    where = _record_namer(groups, series.name)
    values = series.to_numpy() if series.dtype == np.float64 else numbers(series, where)
    problem = f"a record is infinite or beyond ±{LARGEST}. Correct it, or make it missing."
    if not -LARGEST <= values.min() <= values.max() <= LARGEST:  # also if one is missing
        refuse((values < -LARGEST) | (values > LARGEST), where, problem)
    return values


def _checked_weights(frame: pd.DataFrame, column: PerUnit, groups: Groups) -> np.ndarray:
    """Each record's weight, which must not be missing or negative."""
    weights = _checked_numbers(frame, column, "weights", groups)
    problem = "a record's weight is missing or negative. Correct it, or set it to 0."
    refuse(~(weights >= 0), _record_namer(groups, None), problem)
    return weights


def _modal_cells(series: pd.Series, groups: Groups, records: GroupedRecords) -> ModalArray:
    """Each group's values with their shares."""
    rows = weights_by_value(groups.codes, len(groups.names), series, records.weights, sort=True)
    values, weights = rows.fields
    where = cell_namer(groups.names, series.name)
    cells = clean_modal(rows.with_fields(labels_of(values), weights), where)
    totals = records.counts_and_masses(series.notna().to_numpy())
    return ModalArray(cells.with_records(totals), ModalDtype.of(series.dtype))


def _set_cells(
    series: pd.Series, groups: Groups, records: GroupedRecords
) -> NumberSetArray | CategorySetArray:
    """The set of values that occur in each group."""
    where = cell_namer(groups.names, series.name)
    if holds_durations(series):
        series = pd.Series(numbers(series, where), name=series.name)
    rows = weights_by_value(groups.codes, len(groups.names), series, records.weights, sort=True)
    values, _ = rows.fields
    if not _holds_numbers(series) or series.dtype.kind == "b":
        return CategorySetArray(clean_set(Ragged(rows.offsets, (labels_of(values),)), where))
    if series.dtype.kind in "iu" and (np.abs(values) > 2**53).any():
        raise ValueError(
            f"Column {label(series.name)} has integers too large to keep apart as numbers. "
            "Mark it as categories with .astype('category')."
        )
    return NumberSetArray(clean_set(Ragged(rows.offsets, (values.astype(float),)), where))


def _joint_cells(components: dict[Hashable, np.ndarray], records: GroupedRecords) -> JointArray:
    """Each group's distribution of the records that have all components."""
    values = list(components.values())
    totals = records.counts_and_masses(are_complete(values))
    counts, _ = totals.T
    cells = cells_of_records(records.complete_rows(values, int(counts.sum())), len(values))
    return JointArray(cells.with_records(totals), JointDtype(components))


def _bins_on_edges(
    values: np.ndarray, edges: np.ndarray, records: GroupedRecords, where: CellNamer
) -> Ragged:
    """Each group's histogram on fixed edges. A value outside them is an error."""
    outside = (values < edges[0]) | (values > edges[-1])
    if outside.any():
        refuse(
            outside,
            where,
            f"the value {values[outside.argmax()]:.15g} is outside the edges {edges[0]:.15g} to "
            f"{edges[-1]:.15g}. Widen bins= to cover {np.nanmin(values):.15g} to "
            f"{np.nanmax(values):.15g}, or filter the records.",
        )
    return histograms(edges, records.bin_weights(values, edges)).rows


def _bins_between_quantiles(records: SortedRecords, levels: np.ndarray) -> Ragged:
    """Each group's histogram whose edges are its quantiles at these levels."""
    edges = records.quantiles(levels)
    weights = np.broadcast_to(level_weights(levels), edges[:, 1:].shape)
    return with_normalized_weights(Ragged.of_blocks(edges[:, :-1], edges[:, 1:], weights))


def _bins_of_sorted(
    records: SortedRecords, binning: Binning, form: CellForm | None
) -> tuple[Ragged, ColumnStatistics | None]:
    """The cells of the groups that have records, and the statistics of a column that keeps means.

    A `form` replaces the one that these statistics would choose.
    """
    levels = binning.levels
    if binning.method == "exact":
        return records.summarised(point_masses), None
    if binning.method == "quantiles":
        cells_of = partial(_bins_between_quantiles, levels=levels)
        return records.summarised(cells_of, len(levels) - 1), None
    statistics = ColumnStatistics.of(records, n_bins=len(levels) - 1)
    form = form or statistics.form
    cells_of = partial(mean_keeping_cells, levels=levels, form=form)
    return records.summarised(cells_of, form.width(levels)), statistics


def _numeric_columns(
    values: dict[Hashable, np.ndarray],
    groups: Groups,
    records: GroupedRecords,
    options: AggregationOptions,
    forms: Mapping[Hashable, CellForm],
) -> tuple[dict[Hashable, ExtensionArray], dict[Hashable, ColumnStatistics]]:
    """The intervals and histograms in this order, and their columns' statistics."""
    columns, statistics = dict.fromkeys([*options.intervals, *options.histograms]), {}
    for name in options.intervals:
        if name not in options.binnings:
            columns[name] = intervals(*records.ranges(values[name]))
    for name, binning in options.binnings.items():
        totals = records.counts_and_masses(~np.isnan(values[name]))
        counts, _ = totals.T
        if binning.method == "edges":
            where = _record_namer(groups, name)
            cells = _bins_on_edges(values[name], binning.edges, records, where)
        else:
            cells, found = _bins_of_sorted(
                records.sorted(values[name], int(counts.sum())), binning, forms.get(name)
            )
            cells = cells.spread(np.flatnonzero(counts), len(groups.names))
            if found is not None:
                statistics[name] = found
        if name in options.intervals:
            columns[name] = interval_array(cells)
        else:
            columns[name] = HistogramArray(cells.with_records(totals))
    return columns, statistics


def aggregate_in_memory(
    frame: pd.DataFrame,
    options: AggregationOptions,
    forms: Mapping[Hashable, CellForm] | None = None,
) -> Aggregated:
    """Summarise each group's records. `forms` replace those that these records would choose."""
    if not len(frame):
        raise ValueError("There are no records to aggregate. Check how the data was selected.")
    groups = groups_of(frame, options.keys)
    n = len(groups.names)
    n_edges = sum(len(x.levels) + len(x.edges) for x in options.binnings.values())
    require_memory(8 * n * n_edges, f"A table of {n:,} units", "Ask for fewer bins or groups.")

    values = {x: _checked_numbers(frame, x, "intervals", groups) for x in options.intervals}
    values |= {x: _checked_numbers(frame, x, "histograms", groups) for x in options.histograms}
    values |= {x: _checked_numbers(frame, x, "joint", groups) for x in options.components}
    weights = None
    if options.weights is not None:
        weights = _checked_weights(frame, options.weights, groups)
        if not weights.all():
            values = {name: np.where(weights > 0, each, np.nan) for name, each in values.items()}
    records = GroupedRecords.of(groups.codes, weights, n)

    columns, statistics = _numeric_columns(values, groups, records, options, forms or {})
    for name in options.modal:
        columns[name] = _modal_cells(per_row(frame, name, "modal"), groups, records)
    for name in options.sets:
        columns[name] = _set_cells(per_row(frame, name, "sets"), groups, records)
    for name, components in options.joint.items():
        columns[name] = _joint_cells({x: values[x] for x in components}, records)
    table = pd.DataFrame(columns, groups.names, copy=False)
    return Aggregated(table, pd.Series(records.counts, groups.names, name="count"), statistics)
