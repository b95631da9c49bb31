"""From records to a symbolic table."""

from collections.abc import Callable, Hashable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from sda_jax.aggregation.cuts import Cut, cuts_of
from sda_jax.aggregation.records import Needed, load, parquet_paths
from sda_jax.aggregation.spill import KeyColumn, count_parts, joined, partitions
from sda_jax.aggregation.stretches import CellForm, Survey, mean_keeping_cells
from sda_jax.aggregation.summaries import Records, SortedRecords, point_masses
from sda_jax.runtime import check_count, require_memory, with_progress
from sda_jax.tables.columns.levels import level_weights
from sda_jax.tables.grouping import Groups, groups_of, keys_of, named_column
from sda_jax.tables.text.totals import Totals
from sda_jax.variables import (
    LARGEST,
    CategorySetArray,
    CellNamer,
    HistogramArray,
    ModalArray,
    ModalDtype,
    NumberSetArray,
    Ragged,
    cell_namer,
    clean_modal,
    clean_set,
    histograms,
    holds_durations,
    interval_array,
    intervals,
    is_name,
    kind_of,
    label,
    labels_of,
    numbers,
    per_row,
    refuse,
    weights_by_value,
    with_normalized_weights,
)


class _Plan(NamedTuple):
    keys: list[Any]
    intervals: list[Hashable]
    histograms: list[Hashable]
    modal: list[Hashable]
    sets: list[Hashable]
    cuts: dict[Hashable, Cut]
    weights: Any


class _Aggregate(NamedTuple):
    """A table, its groups' numbers of records, and a survey of each column that keeps its mean."""

    table: pd.DataFrame
    counts: pd.Series
    surveys: dict[Hashable, Survey]


def _names(names: Any) -> list[Hashable]:
    if names is None:
        return []
    return [names] if isinstance(names, str) or not np.iterable(names) else list(names)


def _check_variables(names: list[Hashable]) -> None:
    variables = pd.Index(names, tupleize_cols=False)
    if variables.empty:
        raise ValueError(
            "Name the columns to summarise in intervals=, histograms=, modal= or sets=."
        )
    if not variables.is_unique:
        name = variables[variables.duplicated()][0]
        raise ValueError(f"Column {label(name)} is named twice. Copy it to summarise it both ways.")


def _record_place(groups: Groups, name: Hashable) -> CellNamer:
    return lambda i: cell_namer(groups.names, name)(groups.codes[i])


def _values(frame: pd.DataFrame, name: Any, what: str, groups: Groups) -> np.ndarray:
    series = per_row(frame, name, what)
    if kind_of(series) != "number":
        raise TypeError(
            f"{what}: column {label(series.name)} holds {series.dtype} values, not numbers. "
            "Convert it, for example with pd.to_numeric."
        )
    where = _record_place(groups, series.name)
    values = series.to_numpy() if series.dtype == np.float64 else numbers(series, where)
    problem = f"a record is infinite or beyond ±{LARGEST}. Correct it, or make it missing."
    refuse((values < -LARGEST) | (values > LARGEST), where, problem)
    return values


def _categories(series: pd.Series, groups: Groups, records: Records, as_modal: bool) -> Any:
    """Each group's values with their shares, or as a set."""
    where = cell_namer(groups.names, series.name)
    if holds_durations(series) and not as_modal:
        series = pd.Series(numbers(series, where), name=series.name)
    rows = weights_by_value(groups.codes, len(groups.names), series, records.weight, sort=True)
    values, totals = rows.fields
    if as_modal:
        cells = clean_modal(rows.with_fields(labels_of(values), totals), where)
        known = series.notna().to_numpy()
        return ModalArray(cells.with_records(records.totals(known)), ModalDtype.of(series.dtype))
    if kind_of(series) == "number" and series.dtype.kind != "b":
        if series.dtype.kind in "iu" and (np.abs(values) > 2**53).any():
            raise ValueError(
                f"Column {label(series.name)} has integers too large to keep apart as numbers. "
                "Mark it as categories with .astype('category')."
            )
        return NumberSetArray(clean_set(Ragged(rows.offsets, (values.astype(float),)), where))
    return CategorySetArray(clean_set(Ragged(rows.offsets, (labels_of(values),)), where))


def _refuse_outside(values: np.ndarray, edges: np.ndarray, where: CellNamer) -> None:
    if (outside := (values < edges[0]) | (values > edges[-1])).any():
        refuse(
            outside,
            where,
            f"the value {values[outside.argmax()]:.15g} is outside the edges {edges[0]:.15g} to "
            f"{edges[-1]:.15g}. Widen bins= to cover {np.nanmin(values):.15g} to "
            f"{np.nanmax(values):.15g}, or filter the records.",
        )


def aggregate(
    data: Any,
    by: Any,
    *,
    intervals: Any = None,
    histograms: Any = None,
    modal: Any = None,
    sets: Any = None,
    bins: Any = None,
    levels: Any = None,
    keep_mean: bool | Mapping[Hashable, bool] | None = None,
    weights: Any = None,
    return_counts: bool = False,
    encoding: str = "utf-8",
    totals: Totals = None,
    missing: Any = None,
    memory_limit: float | None = None,
) -> Any:
    """Summarise records as a table with one row for each group, sorted by `by`.

    Missing values are skipped, and a group with none left gets a missing cell. Records whose key
    is missing form a group of their own. Durations are seconds. Histograms and modal cells remember
    the count and the mass of their records.

    By default, a histogram has its records' mean, minimum and maximum, and the exact share of a
    heavy tie at either end of the column. If no group has more than 22 distinct values, the cells
    are those values.

    Parameters
    ----------
    data
        A pandas, Polars or Arrow table, or the path or glob of CSV or Parquet files.
    by
        A key or a list of keys: a column's name, a `pd.Grouper`, or a value for each record, such
        as the result of `pd.cut`.
    intervals, histograms
        The columns to summarise each way. Intervals run from the minimum to the maximum.
    modal, sets
        The columns to summarise by each value's share, and by the values that occur.
    bins
        A number of bins between quantiles, fixed edges, or `"exact"` for a point mass at each
        value. The last bin includes its upper edge.
    levels
        The quantile levels at which to cut histograms, to which 0 and 1 are added. Without
        histograms, the pair of levels that bound each interval.
    keep_mean
        Whether histograms are cells of the default kind, or else have quantiles as their edges.
        It is true unless `bins` or `levels` is given. All three may be a mapping by column.
    weights
        The records' weights: a column's name, or a value for each record. Quantiles are then
        NumPy's `inverted_cdf` instead of `linear`.
    return_counts
        Whether to return `(table, counts)`, with the number of records in each group.
    encoding
        The encoding of CSV files.
    totals : {"drop", "keep"}, optional
        What to do with a last row of totals in a CSV file. By default it is an error.
    missing
        The words for a missing value in CSV files, in place of `NA`, `N/A`, `#N/A` and `NaN`.
    memory_limit
        The bytes to spend on the records of Parquet files; by default, half of those available.
        More records than fit go through the temporary folder, in parts that hold whole groups.

    Examples
    --------
    >>> records = pd.DataFrame({"shop": list("aaabb"), "price": [1, 2, 4, 10, 30]})
    >>> aggregate(records, by="shop", histograms=["price"])
                           price
    shop
    a     median 2, sd 1.25, n=3
    b      median 20, sd 10, n=2
    >>> aggregate(records, by="shop", histograms=["price"], bins=2).loc["b", "price"]
    {[10, 20[, 0.5; [20, 30], 0.5} (n=2)
    """
    intervals, histograms, modal, sets = map(_names, (intervals, histograms, modal, sets))
    _check_variables([*intervals, *histograms, *modal, *sets])
    cuts = cuts_of(intervals, histograms, bins, levels, keep_mean)
    keys = keys_of(by, data if isinstance(data, pd.DataFrame) else pd.DataFrame())
    needed = Needed(
        [name for key in keys if (name := named_column(key)) is not None],
        [key.key for key in keys if isinstance(key, pd.Grouper) and key.freq and key.key],
        [*intervals, *histograms, *([weights] if weights is not None and is_name(weights) else [])],
        [*modal, *sets],
    )
    plan = _Plan(keys, intervals, histograms, modal, sets, cuts, weights)
    if memory_limit is not None:
        check_count("memory_limit, in bytes,", int(memory_limit))
    paths = parquet_paths(data) if totals is None and missing is None else []
    if (count := count_parts(paths, needed, memory_limit) if paths else 1) <= 1:
        found = _summarise(load(data, needed, encoding, totals=totals, missing=missing), plan, {})
        table, counts = found.table, found.counts
    elif None not in map(named_column, keys) and is_name(weights):
        table, counts = _summarise_in_parts(paths, needed, plan, count)
    else:
        raise ValueError(
            "These records exceed memory_limit, so by= and weights= must name their columns. Add "
            "the values to the files, or raise memory_limit."
        )
    return (table, counts) if return_counts else table


def _summarise_in_parts(
    paths: list[Path], needed: Needed, plan: _Plan, count: int
) -> tuple[pd.DataFrame, pd.Series]:
    """The table and the groups' numbers of records, with one of `count` parts in memory at a time.

    Each part first gives its columns the shapes that suit itself. The few that then differ from
    what the whole columns need are summarised again.
    """
    of_a_part = plan._replace(keys=list(map(KeyColumn, range(len(plan.keys)))))
    with partitions(paths, needed, plan.keys, count) as parts:
        found = [
            _summarise(read(), of_a_part, {})
            for read in with_progress(parts, "Summarising", len(parts))
        ]
        shapes = {
            name: Survey.joined([part.surveys[name] for part in found]).shape
            for name in found[0].surveys
        }
        for i, read in enumerate(parts):
            if shapes != {name: survey.shape for name, survey in found[i].surveys.items()}:
                found[i] = _summarise(read(), of_a_part, shapes)
    return joined([(x.table, x.counts) for x in found], list(map(named_column, plan.keys)))


def _between_quantiles(records: SortedRecords, levels: np.ndarray) -> Ragged:
    edges = records.quantiles(levels)
    weights = np.broadcast_to(level_weights(levels), edges[:, 1:].shape)
    return with_normalized_weights(Ragged.of_blocks(edges[:, :-1], edges[:, 1:], weights))


def _summarise(frame: pd.DataFrame, plan: _Plan, shapes: dict[Hashable, CellForm]) -> _Aggregate:
    """Summarise records in memory. `shapes` replace those that these records would choose."""
    if not len(frame):
        raise ValueError("There are no records to aggregate. Check how the data was selected.")
    groups, weights = groups_of(frame, plan.keys), None
    n, widths = len(groups.names), sum(len(cut.points) for cut in plan.cuts.values())
    require_memory(8 * n * widths, f"A table of {n:,} units", "Ask for fewer bins or groups.")

    values = {name: _values(frame, name, "intervals", groups) for name in plan.intervals}
    values |= {name: _values(frame, name, "histograms", groups) for name in plan.histograms}
    if plan.weights is not None:
        weights = _values(frame, plan.weights, "weights", groups)
        problem = "a record's weight is missing or negative. Correct it, or set it to 0."
        refuse(~(weights >= 0), _record_place(groups, None), problem)
        if not weights.all():
            values = {name: np.where(weights > 0, each, np.nan) for name, each in values.items()}
    records = Records(groups.codes, weights, np.bincount(groups.codes, minlength=n))

    columns: dict[Hashable, Any] = dict.fromkeys([*values, *plan.modal, *plan.sets])
    plain = [name for name in plan.intervals if name not in plan.cuts]
    for name, ends in zip(plain, records.ranges([values[name] for name in plain]), strict=True):
        columns[name] = intervals(*ends.T)

    surveys = {}
    in_order = records.sorted([values[x] for x, cut in plan.cuts.items() if cut.method != "edges"])
    for name, (method, points) in plan.cuts.items():
        totals = records.totals(~np.isnan(values[name]))
        if method == "edges":
            _refuse_outside(values[name], points, _record_place(groups, name))
            cells = histograms(points, records.bin_weights(values[name], points)).rows
        else:
            units = next(in_order)
            cells_of: Callable[[SortedRecords], Ragged] = point_masses
            if method == "quantiles":
                cells_of = partial(_between_quantiles, levels=points)
            elif method == "keep_mean":
                surveys[name] = Survey.of(units, len(points) - 1)
                shape = shapes.get(name, surveys[name].shape)
                cells_of = partial(mean_keeping_cells, levels=points, shape=shape)
            cells = units.summarised(cells_of).spread(np.flatnonzero(totals[:, 0]), n)
        if name in plan.intervals:
            columns[name] = interval_array(cells)
        else:
            columns[name] = HistogramArray(cells.with_records(totals))

    for name in [*plan.modal, *plan.sets]:
        series = per_row(frame, name, "modal" if name in plan.modal else "sets")
        columns[name] = _categories(series, groups, records, name in plan.modal)
    table = pd.DataFrame(columns, groups.names, copy=False)
    return _Aggregate(table, pd.Series(records.counts, groups.names, name="count"), surveys)
