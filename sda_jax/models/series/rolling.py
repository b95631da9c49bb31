"""The barycenter or the mixture of a moving window of cells."""

import contextlib
from collections.abc import Callable
from datetime import timedelta
from typing import Literal

import numpy as np
import pandas as pd
from pandas.api.types import is_number
from pandas.tseries.frequencies import to_offset
from pandas.tseries.offsets import BaseOffset

from sda_jax.models.series.pooling import mixtures_on_edges
from sda_jax.models.series.series import FEWEST_STRETCHES, TimeSeries
from sda_jax.models.series.windows import Block, over_blocks
from sda_jax.runtime import check_choice, check_count, require_memory
from sda_jax.stats.centres import known_masses
from sda_jax.tables.arguments import Frame
from sda_jax.variables import (
    HistogramArray,
    Members,
    Ragged,
    ends,
    shared_partition,
    shared_weights,
)

type Window = int | str | timedelta | BaseOffset

# Cells with their own bins give exact windows, up to so many bins in each and in all together.
EXACT_BINS, ALL_EXACT_BINS = 1024, 2**20
# Other mixtures have at most so many bins each, and about so many in all.
MOST_POOLED_BINS, ALL_POOLED_BINS = 128, 2**22


def _windows_over(values: np.ndarray, times: pd.Index, window: Window) -> pd.api.typing.Rolling:
    """pandas' own windows over a number for each time."""
    if is_number(window):
        check_count("window", window)
        return pd.Series(values).rolling(window, min_periods=0)
    times = times.to_timestamp() if isinstance(times, pd.PeriodIndex) else times
    with contextlib.suppress(ValueError):
        if to_offset(window).n > 0:
            return pd.Series(values, times).rolling(window, min_periods=0)
    raise ValueError(
        "window must be a number of cells, or a fixed span such as '7D' if the index holds times, "
        f"and is {window!r}. For months, give the number of cells."
    )


def _exactly(
    cells: Ragged,
    weights: np.ndarray,
    starts: np.ndarray,
    combine: Callable[[Ragged, Members], Ragged],
) -> Ragged | None:
    """Each window as a group of its own cells, or None if those have too many bins."""
    n_bins = cells.offsets[1:] - cells.offsets[starts]
    if n_bins.max() > EXACT_BINS or n_bins.sum() > ALL_EXACT_BINS:
        return None
    windows = Ragged.of_lengths(np.arange(len(cells)) + 1 - starts, [])
    owners = windows.owners()
    rows = starts[owners] + np.arange(len(owners)) - windows.offsets[owners]
    return combine(cells.with_records(None).take(rows), Members(weights[rows], owners))


def _sums(values: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """Each window's sum of a row of numbers for each time."""
    sums = np.empty_like(values)

    def add_up(block: Block) -> None:
        sums[block.own_times] = block.sums(values[block.times])

    over_blocks(add_up, starts)
    return sums


def _barycenters(series: TimeSeries, starts: np.ndarray) -> Ragged:
    cells, n = series.column.cells, len(starts)
    if shared_weights(cells) is None:
        exact = _exactly(cells, np.ones(n), starts, series.column.type.barycenters)
        if exact is not None:
            return exact
    grid, curves = series.curves()
    bounds, sizes = np.empty((grid.n_ends, n, len(grid.widths))), np.arange(n) + 1 - starts

    def average(block: Block) -> None:
        own = curves[block.times]
        means = block.sums(own.reshape(len(own), -1)) / sizes[block.own_times, None]
        bounds[:, block.own_times] = means.reshape(-1, *grid.shape).swapaxes(0, 1)

    over_blocks(average, starts)
    return Ragged.of_blocks(bounds[0], bounds[-1], np.broadcast_to(grid.widths, bounds[0].shape))


def _mixtures(series: TimeSeries, starts: np.ndarray, masses: np.ndarray, window: Window) -> Ragged:
    cells = series.column.cells
    if (partition := shared_partition(cells)) is not None:
        lower, upper, weights = partition
        weights = _sums(masses[:, None] * weights, starts)
        weights /= weights.sum(axis=1, keepdims=True)
        return Ragged.of_blocks(*np.broadcast_arrays(lower, upper, weights))
    if (exact := _exactly(cells, masses, starts, series.column.type.mixtures)) is not None:
        return exact
    lowest, highest = (_windows_over(x, series.times.values, window) for x in ends(cells))
    n_bins = int(np.clip(ALL_POOLED_BINS // len(cells), FEWEST_STRETCHES, MOST_POOLED_BINS))
    require_memory(6 * len(cells) * n_bins, "The mixtures", "Take a shorter series.")
    return mixtures_on_edges(cells, masses, starts, n_bins, np.array([lowest.min(), highest.max()]))


def _pooled(series: TimeSeries, starts: np.ndarray, window: Window) -> Ragged:
    """The mixtures by mass, with their counts and masses, or of equal parts if no cell has one."""
    records = series.column.cells.known_records()
    if np.isnan(records[:, 1]).all():
        return _mixtures(series, starts, np.ones(len(starts)), window)
    mixtures = _mixtures(series, starts, known_masses(series.column), window)
    return mixtures.with_records(_sums(records, starts))


def _only(cells: Ragged, keep: np.ndarray) -> Ragged:
    """The cells, with the others made missing. If those are the first ones, nothing is copied."""
    first = len(keep) - int(keep.sum())
    if not keep[first:].all():
        return cells.filter(np.repeat(keep, cells.lengths))
    rest = cells.between(first, len(keep))
    return Ragged(np.pad(rest.offsets, (first, 0)), rest.fields, cells.records)


def rolling(
    y: Frame,
    window: Window,
    how: Literal["barycenter", "pool"] = "barycenter",
    *,
    min_periods: int | None = None,
) -> pd.Series:
    """The barycenter or the mixture of the window of cells that ends at each time.

    Means and counts are always exact. So are the cells, unless they have their own bins and the
    windows hold over 1,024 bins each or 2²⁰ in all: the results then have 32 to 256 bins.

    Parameters
    ----------
    y
        A Series of numeric cells, indexed by times, periods or integers without gaps.
    window
        A number of cells, or a span of time such as `"7D"`.
    how
        `"barycenter"` for the typical cell, or `"pool"` for all records together.
    min_periods
        The fewest cells that give a result. As in pandas, it is by default the whole window for a
        number of cells, and 1 for a span.

    Returns
    -------
    Series
        A cell for each time, which is missing where the window has too few.

    Examples
    --------
    >>> import sda_jax as sda
    >>> rolling(pd.Series(sda.intervals([0, 2, 8], [2, 6, 10])), 2)
    0           NaN
    1    [1.0, 4.0]
    2    [5.0, 8.0]
    dtype: interval
    """
    check_choice("how", how, ("barycenter", "pool"))
    series = TimeSeries.of(y)
    n = len(series.column.cells)
    sizes = _windows_over(np.ones(n), series.times.values, window).count().to_numpy(np.int64)
    if min_periods is None:
        min_periods = int(window) if isinstance(window, int | np.integer) else 1
    check_count("min_periods", min_periods, least=0)
    starts = np.arange(n) + 1 - sizes
    cells = _barycenters(series, starts) if how == "barycenter" else _pooled(series, starts, window)
    cells = _only(cells, sizes >= min_periods)
    if how == "pool":
        return pd.Series(HistogramArray(cells), series.column.units, name=series.column.name)
    return series.labelled(cells, series.column.units)
