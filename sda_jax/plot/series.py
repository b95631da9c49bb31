"""A series of distributions over time, as a fan of its quantiles."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from sda_jax import core
from sda_jax.plot.style import BLUE, VERMILION, LineStyle, axes, label_axes, legend, matplotlib
from sda_jax.tables.arguments import Frame
from sda_jax.tables.frames import as_series
from sda_jax.variables import column_of, per_cell

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# A longer series is drawn at about so many evenly spaced times.
MOST_TIMES = 4000
_OPACITY = 0.2


def _draw_fan(ax: Axes, series: pd.Series, shares: np.ndarray, colour: str) -> None:
    """Draw the median, and a band for each central share. A lone cell is drawn as a bar."""
    series = series.sort_index().iloc[:: 1 + len(series) // MOST_TIMES]
    index = series.index
    times = index.to_timestamp() if isinstance(index, pd.PeriodIndex) else index
    times = times.total_seconds() if isinstance(times, pd.TimedeltaIndex) else times
    levels = np.r_[0.5, (1 - shares) / 2, (1 + shares) / 2]
    found = per_cell(core.quantile, column_of(series).cells, levels)
    median, *bounds = np.broadcast_to(found, (len(series), len(levels))).T
    for low, high in zip(bounds[: len(shares)], bounds[len(shares) :], strict=True):
        if len(series) == 1:
            ax.vlines(times, low, high, colour, alpha=_OPACITY, linewidth=8)
        else:
            ax.fill_between(times, low, high, color=colour, alpha=_OPACITY, linewidth=0)
    ax.plot(times, median, color=colour, linewidth=1.2, marker="o" if len(series) == 1 else "")


def fan(
    y: Frame,
    forecast: Frame | None = None,
    *,
    shares: ArrayLike = (0.5, 0.8, 0.95),
    ax: Axes | None = None,
) -> Axes:
    """Draw a series as its median, within bands that hold central shares of each cell.

    The bands show how the records spread at each time, and not how uncertain a forecast is. Of
    more than 4,000 times, evenly spaced ones are drawn.

    Parameters
    ----------
    y
        A Series of numeric cells, indexed by time. A missing cell leaves a gap.
    forecast
        More cells to draw in another colour, such as those of `forecast` or `backtest`.
    shares
        The share of each cell within each band. 1 gives its whole range.
    ax
        The axes to draw on. By default they are those of a new figure.

    Returns
    -------
    Axes
        The axes with the picture.
    """
    central, series = np.unique(np.asarray(shares, float)), as_series(y)
    if not len(central) or not ((central > 0) & (central <= 1)).all():
        raise ValueError(f"shares must be above 0 and at most 1, not {shares!r}.")
    if series.index.nlevels > 1 or (
        series.index.dtype.kind == "O" and not isinstance(series.index, pd.PeriodIndex)
    ):
        raise TypeError("A fan needs an index of times or numbers. Convert it with pd.to_datetime.")
    ax = axes(ax, (8.0, 4.0))
    _draw_fan(ax, series, central, BLUE)
    entries = [("observed", LineStyle(BLUE))]
    if forecast is not None:
        _draw_fan(ax, as_series(forecast), central, VERMILION)
        entries.append(("forecast", LineStyle(VERMILION)))
    legend(ax, entries, "median; " + ", ".join(f"{100 * share:g}%" for share in central))
    if isinstance(series.index, pd.DatetimeIndex | pd.PeriodIndex):
        zone = getattr(series.index, "tz", None)
        formatter = matplotlib("dates").ConciseDateFormatter(ax.xaxis.get_major_locator(), zone)
        ax.xaxis.set_major_formatter(formatter)
    label_axes(ax, *("" if name is None else name for name in (series.index.name, series.name)))
    return ax
