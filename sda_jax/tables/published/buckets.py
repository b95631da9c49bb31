"""A column of histograms from a monitor's cumulative buckets."""

from collections.abc import Hashable

import numpy as np
import pandas as pd

from sda_jax.tables.arguments import Keys, PerUnit
from sda_jax.tables.frames import as_table
from sda_jax.tables.grouping import Groups, groups_of, keys_of
from sda_jax.tables.published.closing import Closing, Tail, histograms_of
from sda_jax.tables.published.scrapes import differences, refuse_running_totals
from sda_jax.variables import (
    LARGEST,
    CellNamer,
    HistogramArray,
    Limits,
    Ragged,
    cell_namer,
    checked_limits,
    label,
    numbers,
    per_row,
    refuse,
)

# Counts that were summed or turned into rates may fall by this share through rounding alone.
_ROUNDING = 1e-9


def _cumulative_buckets(
    long: pd.DataFrame, groups: Groups, le: Hashable, count: Hashable
) -> Ragged:
    """Each unit's upper bounds in increasing order, with their cumulative counts."""

    def where(i: int) -> str:
        return f"Row {label(long.index[i])}"

    # A few texts repeat in all rows, so each is read once.
    codes, texts = pd.factorize(per_row(long, le, "le"), use_na_sentinel=False)
    bounds = numbers(np.asarray(texts), lambda i: where(int((codes == i).argmax())))
    distinct, ranks = np.unique(bounds, return_inverse=True)
    counts = numbers(per_row(long, count, "count"), where)
    refuse(~(bounds > -np.inf)[codes], where, "its bucket has no bound. Fill it in.")
    problem = "its count is missing, negative or infinite. Correct it, or drop that scrape."
    refuse(~((counts >= 0) & (counts <= LARGEST)), where, problem)
    order = np.argsort(groups.codes * len(distinct) + ranks[codes], kind="stable")
    lengths = np.bincount(groups.codes, minlength=len(groups.names))
    return Ragged.of_lengths(lengths, [bounds[codes[order]], counts[order]])


def _plain_buckets(cumulative: Ragged, lowest: float, where: CellNamer) -> Ragged:
    """Each bucket's limits and own count. The first starts at `lowest`, or else at 0."""
    (upper, totals), firsts = cumulative.fields, cumulative.offsets[:-1]
    lower, counts = np.roll(upper, 1), np.diff(totals, prepend=0)
    lower[firsts], counts[firsts] = -np.inf, totals[firsts]
    refuse(
        cumulative.reduce(np.logical_or, lower == upper),
        where,
        "it has a bucket twice. Add to by= the column that tells such rows apart, such as the "
        "time or the instance.",
    )
    problem = "it has no +Inf bucket, so its number of records is unknown. Add that row."
    refuse(upper[cumulative.offsets[1:] - 1] < np.inf, where, problem)
    refuse(
        cumulative.reduce(np.logical_or, counts < -_ROUNDING * totals),
        where,
        "its counts fall as the bound grows. Give counts that include all lower buckets.",
    )
    if np.isinf(lowest):
        lower[firsts] = upper[firsts].clip(max=0)
    return Ragged(cumulative.offsets, (lower, upper, np.maximum(counts, 0, out=counts)))


def from_buckets(
    long: pd.DataFrame,
    by: Keys | None = None,
    *,
    le: Hashable = "le",
    count: Hashable = "count",
    bounds: Limits | None = None,
    tail: Tail | None = None,
    means: PerUnit | None = None,
    difference: bool | None = None,
) -> pd.Series:
    """Histograms from Prometheus's cumulative buckets, with a row for each bucket in any order.

    Below the last finite bound, quantiles are those of `histogram_quantile`. As there, the first
    bucket starts at 0, or is a point if its bound is not above 0. A `+Inf` bucket that holds
    records must be closed by `bounds`, `tail` or `means`.

    Parameters
    ----------
    long
        The buckets of all units.
    by
        The key or keys that tell units apart, such as `["job", "time"]`. By default all rows are
        one unit.
    le, count
        The columns of upper bounds, as numbers or as text, and of cumulative counts.
    bounds
        The `(lowest, highest)` values at which the first bucket starts and the `+Inf` bucket ends.
        Either may be None.
    tail
        `"pareto"` to fit a Pareto tail to each `+Inf` bucket, or that tail's index α.
    means
        The known mean of each resulting cell, as a Series by unit.
    difference
        Whether the counts are running totals over a key that is time. If so, each cell holds what
        was added since the scrape before, or since a reset, and a series' first scrape gives none.
        By default, counts that look like running totals are refused.

    Returns
    -------
    Series
        A histogram for each unit, in the order of the keys. One without records is missing.

    Examples
    --------
    >>> long = pd.DataFrame({"le": ["0.1", "0.5", "+Inf"], "count": [30, 40, 40]})
    >>> from_buckets(long)[0]
    {[0, 0.1[, 0.75; [0.1, 0.5], 0.25} (n=40)
    """
    long = as_table(long)
    if not len(long):
        raise ValueError("The table has no buckets. Check how it was selected.")
    if by is None:
        groups = Groups(np.zeros(len(long), np.int64), pd.RangeIndex(1))
    else:
        groups = groups_of(long, keys_of(by, long))
    units = groups.names
    where = cell_namer(units)
    lowest, _ = checked_limits(bounds)
    buckets = _plain_buckets(_cumulative_buckets(long, groups, le, count), lowest, where)
    if difference is None:
        refuse_running_totals(buckets, units)
    elif difference:
        buckets, has_earlier = differences(buckets, units, where)
        buckets, units = buckets.select(has_earlier), units[has_earlier]
        where = cell_namer(units)
    closing = Closing.of(bounds, tail, means, pd.DataFrame(index=units))
    counts = buckets.reduce(np.add, buckets.weights)
    return pd.Series(HistogramArray(histograms_of(buckets, closing, counts, where)), units)
