"""`aggregate`, which summarises records as a symbolic table."""

from collections.abc import Hashable, Mapping

import pandas as pd

from sda_jax.aggregation.binning import Bins, Levels, binnings_of
from sda_jax.aggregation.in_memory import aggregate_in_memory
from sda_jax.aggregation.in_parts import aggregate_in_parts, count_turns
from sda_jax.aggregation.loading import MissingWords, RecordSource, load
from sda_jax.aggregation.options import (
    AggregationOptions,
    Names,
    check_variables,
    joint_variables,
    list_of_names,
)
from sda_jax.runtime import check_count, parquet_paths
from sda_jax.tables.arguments import Keys, PerUnit
from sda_jax.tables.grouping import keys_of
from sda_jax.tables.text.totals import Totals


def aggregate(
    data: RecordSource,
    by: Keys,
    *,
    intervals: Names = None,
    histograms: Names = None,
    modal: Names = None,
    sets: Names = None,
    joint: Mapping[Hashable, Names] | None = None,
    bins: Bins | Mapping[Hashable, Bins] | None = None,
    levels: Levels | Mapping[Hashable, Levels] | None = None,
    keep_mean: bool | Mapping[Hashable, bool] | None = None,
    weights: PerUnit | None = None,
    return_counts: bool = False,
    encoding: str = "utf-8",
    totals: Totals = None,
    missing: MissingWords = None,
    memory_limit: float | None = None,
) -> pd.DataFrame | tuple[pd.DataFrame, pd.Series]:
    """Summarise records as a table with one row for each group, sorted by `by`.

    Missing values are skipped, and a group with none left gets a missing cell. Records whose key
    is missing form a group of their own. Durations are seconds. Histograms, modal cells and joint
    cells remember the count and the mass of their records.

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
    joint
        For the name of each joint variable, the 2 to 8 numeric columns that are its components. A
        record that lacks one of them is skipped.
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
        The bytes to spend on the records of Parquet files. More records than fit go through the
        temporary folder, in parts that hold whole groups. The default is 2 GB, or more for very
        large files, and at most half of the memory that is available.

    Returns
    -------
    table : DataFrame
        A row for each group, indexed by the keys. The intervals come first, then the histograms,
        the modal variables, the sets and the joint variables.
    counts : Series
        Each group's number of records, only with `return_counts`.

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
    intervals, histograms, modal, sets = map(list_of_names, (intervals, histograms, modal, sets))
    joints = joint_variables(joint)
    check_variables([*intervals, *histograms, *modal, *sets, *joints])
    binnings = binnings_of(intervals, histograms, bins, levels, keep_mean)
    keys = keys_of(by, data if isinstance(data, pd.DataFrame) else pd.DataFrame())
    options = AggregationOptions(
        keys, intervals, histograms, modal, sets, joints, binnings, weights
    )
    if memory_limit is not None:
        check_count("memory_limit, in bytes,", int(memory_limit))
    # The options for text are refused for Parquet files when the records are loaded.
    paths = parquet_paths(data) if totals is None and missing is None else []
    n_turns = count_turns(paths, options, memory_limit) if paths else 1
    if n_turns > 1:
        table, counts = aggregate_in_parts(paths, options, n_turns)
    else:
        records = load(data, options.required_columns, encoding, totals=totals, missing=missing)
        table, counts, _ = aggregate_in_memory(records, options)
    return (table, counts) if return_counts else table
