"""From records to a symbolic table."""

from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from pandas.api.types import is_integer

from sda_jax.tables.backend import require_memory
from sda_jax.tables.categories import (
    CategorySetArray,
    ModalArray,
    NumberSetArray,
    clean_modal,
    clean_set,
    labels_of,
    tallies,
)
from sda_jax.tables.columns import kind_of
from sda_jax.tables.constructors import histograms as histogram_column
from sda_jax.tables.constructors import intervals as interval_column
from sda_jax.tables.grouping import Groups, groups_of, is_name, keys_of, named_column, per_row
from sda_jax.tables.ragged import Ragged
from sda_jax.tables.records import Needed, load, parquet_paths
from sda_jax.tables.spill import KeyColumn, count_parts, joined, partitions
from sda_jax.tables.summaries import Records
from sda_jax.tables.validation import (
    LARGEST,
    Place,
    check_count,
    check_edges,
    check_levels,
    for_variable,
    label,
    numbers,
    place,
    refuse,
)

_TAIL = (0, 0.0001, 0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.2, 0.3, 0.4)
# Bins are uniform inside, so a wide last bin would overstate the mean of skewed records.
DEFAULT_LEVELS = (*_TAIL, 0.5, *(round(1 - level, 4) for level in reversed(_TAIL)))
"""The levels at which `aggregate` cuts histograms by default."""


class _Plan(NamedTuple):
    keys: list[Any]
    intervals: list[Hashable]
    histograms: list[Hashable]
    modal: list[Hashable]
    sets: list[Hashable]
    quantiles: dict[Hashable, np.ndarray]
    edges: dict[Hashable, np.ndarray]
    weights: Any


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


def _cuts(
    intervals: list[Hashable], histograms: list[Hashable], bins: Any, levels: Any
) -> tuple[dict[Hashable, np.ndarray], dict[Hashable, np.ndarray]]:
    """The quantile levels of the variables that need some, and the edges of those that have any."""
    variables = [*intervals, *histograms]
    for what, option, allowed in (("bins", bins, histograms), ("levels", levels, variables)):
        if isinstance(option, Mapping) and (stray := [x for x in option if x not in allowed]):
            raise ValueError(
                f"{what} names {stray}, which it cannot apply to. Use {list(allowed)}."
            )
    if bins is not None and not histograms:
        raise ValueError("bins applies to histograms=, which names no column.")
    quantiles, edges = {}, {}
    for name in intervals if isinstance(levels, Mapping) or not histograms else []:
        if (pair := for_variable(levels, name)) is not None:
            quantiles[name] = check_levels(pair, name)
            if len(quantiles[name]) != 2:
                raise ValueError(
                    f"The interval {label(name)} takes a pair of levels, not {pair!r}."
                )
    for name in histograms:
        cuts, given = for_variable(bins, name), for_variable(levels, name)
        if cuts is None:
            chosen = check_levels(DEFAULT_LEVELS if given is None else given, name)
            quantiles[name] = np.union1d(chosen, [0, 1])
        elif given is not None:
            raise ValueError(f"Variable {label(name)} has both bins and levels. Give one of them.")
        elif is_integer(cuts) and cuts > 0:
            require_memory(8 * cuts, f"bins={cuts:,}", "Ask for fewer.")
            quantiles[name] = np.arange(cuts + 1) / cuts
        else:
            edges[name] = check_edges(cuts, f"Unless a positive count, the bins of {label(name)}")
    return quantiles, edges


def _record_place(groups: Groups, name: Hashable) -> Place:
    return lambda i: place(groups.names, name)(groups.codes[i])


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


def _categories(series: pd.Series, groups: Groups, weights: Any, weighted: bool) -> Any:
    """Each group's values with their shares, or as a set."""
    rows = tallies(groups.codes, len(groups.names), series, weights, sort=True)
    (values, totals), where = rows.fields, place(groups.names, series.name)
    if weighted:
        return ModalArray(clean_modal(Ragged(rows.offsets, (labels_of(values), totals)), where))
    if kind_of(series) == "number" and series.dtype.kind != "b":
        if series.dtype.kind in "iu" and (np.abs(values) > 2**53).any():
            raise ValueError(
                f"Column {label(series.name)} has integers too large to keep apart as numbers. "
                "Mark it as categories with .astype('category')."
            )
        return NumberSetArray(clean_set(Ragged(rows.offsets, (values.astype(float),)), where))
    return CategorySetArray(clean_set(Ragged(rows.offsets, (labels_of(values),)), where))


def _refuse_outside(values: np.ndarray, edges: np.ndarray, where: Place) -> None:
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
    weights: Any = None,
    return_counts: bool = False,
    encoding: str = "utf-8",
    memory_limit: float | None = None,
) -> Any:
    """Summarise records as a table with one row for each group, sorted by `by`.

    Missing values are skipped, and a group with none left gets a missing cell. Records whose key
    is missing form a group of their own.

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
        A number of bins of equal weight, or fixed edges. The last bin includes its upper edge.
    levels
        The quantile levels at which to cut histograms, to which 0 and 1 are added. The default is
        `DEFAULT_LEVELS`. Without histograms, the pair of levels that bound each interval. Both
        `bins` and `levels` may be a mapping by column.
    weights
        The records' weights: a column's name, or a value for each record. Quantiles are then
        NumPy's `inverted_cdf` instead of `linear`.
    return_counts
        Whether to return `(table, counts)`, with the number of records in each group.
    encoding
        The encoding of CSV files.
    memory_limit
        The bytes to spend on the records of Parquet files; by default, half of those available.
        More records than fit go through the temporary folder, in parts that hold whole groups.

    Examples
    --------
    >>> records = pd.DataFrame({"shop": list("aaabb"), "price": [1, 2, 4, 10, 30]})
    >>> aggregate(records, by="shop", histograms=["price"], bins=2)
                                   price
    shop
    a         {[1, 2[, 0.5; [2, 4], 0.5}
    b     {[10, 20[, 0.5; [20, 30], 0.5}
    """
    intervals, histograms, modal, sets = map(_names, (intervals, histograms, modal, sets))
    _check_variables([*intervals, *histograms, *modal, *sets])
    quantiles, edges = _cuts(intervals, histograms, bins, levels)
    keys = keys_of(by, data if isinstance(data, pd.DataFrame) else pd.DataFrame())
    needed = Needed(
        [name for key in keys if (name := named_column(key)) is not None] + modal + sets,
        [key.key for key in keys if isinstance(key, pd.Grouper) and key.freq and key.key],
        [*intervals, *histograms, *([weights] if weights is not None and is_name(weights) else [])],
    )
    plan = _Plan(keys, intervals, histograms, modal, sets, quantiles, edges, weights)
    if memory_limit is not None:
        check_count("memory_limit, in bytes,", int(memory_limit))
    paths = parquet_paths(data)
    if (count := count_parts(paths, needed, memory_limit) if paths else 1) <= 1:
        table, counts = _summarise(load(data, needed, encoding), plan)
    elif None not in map(named_column, keys) and is_name(weights):
        parts = partitions(paths, needed, keys, count)
        plan = plan._replace(keys=list(map(KeyColumn, range(len(keys)))))
        table, counts = joined([_summarise(x, plan) for x in parts], list(map(named_column, keys)))
    else:
        raise ValueError(
            "These records exceed memory_limit, so by= and weights= must name their columns. Add "
            "the values to the files, or raise memory_limit."
        )
    return (table, counts) if return_counts else table


def _summarise(frame: pd.DataFrame, plan: _Plan) -> tuple[pd.DataFrame, pd.Series]:
    """The table, and each group's number of records."""
    keys, intervals, histograms, modal, sets, quantiles, edges, weights = plan
    if not len(frame):
        raise ValueError("There are no records to aggregate. Check how the data was selected.")
    groups = groups_of(frame, keys)
    n = len(groups.names)
    widths = sum(map(len, [*quantiles.values(), *edges.values()]))
    require_memory(8 * n * widths, f"A table of {n:,} units", "Ask for fewer bins or groups.")

    values = {name: _values(frame, name, "intervals", groups) for name in intervals}
    values |= {name: _values(frame, name, "histograms", groups) for name in histograms}
    if weights is not None:
        weights = _values(frame, weights, "weights", groups)
        problem = "a record's weight is missing or negative. Correct it, or set it to 0."
        refuse(~(weights >= 0), _record_place(groups, None), problem)
        if not weights.all():
            values = {name: np.where(weights > 0, each, np.nan) for name, each in values.items()}
    records = Records(groups.codes, weights, np.bincount(groups.codes, minlength=n))

    plain = [name for name in intervals if name not in quantiles]
    found = records.ranges([values[name] for name in plain])
    found += records.quantiles([values[name] for name in quantiles], list(quantiles.values()))
    cuts = dict(zip([*plain, *quantiles], found, strict=True))
    columns = {name: interval_column(*cuts[name].T) for name in intervals}
    for name in histograms:
        if name in edges:
            _refuse_outside(values[name], edges[name], _record_place(groups, name))
            shares = records.bin_weights(values[name], edges[name])
        else:
            shares = np.where(np.isnan(cuts[name][:, :1]), 0, _shares(quantiles[name]))
        columns[name] = histogram_column(edges[name] if name in edges else cuts[name], shares)
    for name in [*modal, *sets]:
        series = per_row(frame, name, "modal" if name in modal else "sets")
        columns[name] = _categories(series, groups, weights, name in modal)
    table = pd.DataFrame(columns, groups.names, copy=False)
    return table, pd.Series(records.counts, groups.names, name="count")


def _shares(levels: np.ndarray) -> np.ndarray:
    """The weights between levels, without the rounding error of 0.3 − 0.2 where there is one."""
    shares = np.diff(levels)
    rounded = shares.round(12)
    return np.where(np.abs(rounded - shares) <= np.finfo(float).eps, rounded, shares)
