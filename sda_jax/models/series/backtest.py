"""How well a forecaster would have done, one step at a time."""

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from pandas.api.types import is_number
from sklearn.base import clone

from sda_jax.core.regression import squared_norms
from sda_jax.models.series.forecaster import Forecaster
from sda_jax.runtime import check_count
from sda_jax.stats.scores import mean_squared_error
from sda_jax.tables.arguments import Frame
from sda_jax.variables import shared_weights

_BLOCK_TIMES = 2**10


@dataclass(frozen=True, eq=False)
class Backtest:
    """The result of `backtest`.

    Attributes
    ----------
    predictions : Series
        The forecast for each time from the start on.
    mean_squared_error : float
        Their mean squared Mallows distance from the observed cells.
    last_value_error : float
        The same for the forecast that each cell repeats the one before it.
    """

    predictions: pd.Series
    mean_squared_error: float
    last_value_error: float

    def __repr__(self) -> str:
        return (
            f"Backtest of {len(self.predictions):,} forecasts: mean squared error "
            f"{self.mean_squared_error:.4g}, against {self.last_value_error:.4g} for the last value"
        )


def _position_of(start: Hashable, times: pd.Index) -> int:
    """The position of the first forecast."""
    n = len(times)
    if start is None:
        start = max(n // 2, 1)
    elif not is_number(start):
        problem = f"start must be a position, or a time if the index holds times, not {start!r}."
        if times.dtype.kind == "i":
            raise ValueError(problem)
        try:
            start = times.slice_locs(start)[0]
        except TypeError, ValueError, KeyError:
            raise ValueError(problem) from None
    check_count("The position of start", start, most=n - 1)
    return int(np.asarray(start))


def _mean_square(observed: np.ndarray, guessed: np.ndarray, widths: np.ndarray) -> float:
    """The mean squared distance between two series of curves."""
    total = 0.0
    for first in range(0, len(observed), _BLOCK_TIMES):
        times = slice(first, first + _BLOCK_TIMES)
        gaps: np.ndarray = observed[times] - guessed[times]
        total += float(squared_norms(gaps, widths).sum())
    return total / len(observed)


def backtest(model: Forecaster, y: Frame, start: Hashable = None) -> Backtest:
    """Forecast each cell from those before it, and compare with the last value.

    The model's parameters are fitted on the cells before `start`, and again each time the past has
    doubled. No forecast sees its own cell or a later one.

    Parameters
    ----------
    model
        An `ExponentialSmoothing`, `Autoregression` or `NeighborsForecaster`. It is not changed.
    y
        A Series of numeric cells, indexed by times, periods or integers without gaps.
    start
        The time of the first forecast, or its position if it is an integer. By default, the middle.

    Returns
    -------
    Backtest
        The forecasts, their error, and that of the last value.

    Examples
    --------
    >>> import sda_jax as sda
    >>> backtest(sda.ExponentialSmoothing(0.5), sda.intervals([0, 2, 0, 2], [2, 4, 2, 4]))
    Backtest of 2 forecasts: mean squared error 1.625, against 4 for the last value
    """
    if not isinstance(model, Forecaster):
        raise TypeError(f"model must be a forecaster such as sda.Autoregression(), not {model!r}.")
    model = clone(model)
    curves = model._read(y)
    series, n = model._series, len(curves)
    first = _position_of(start, series.times.values)
    model._require_affordable(n, first)
    forecasts, known = np.empty_like(curves[first:]), first
    while known < n:
        model._learn(curves[:known])
        forecasts[known - first : 2 * known - first] = model._one_step(curves[: 2 * known], known)
        known *= 2
    cells, index = series.column.cells, series.column.units[first:]
    predictions = series.labelled(model._cells(forecasts), index)
    if shared_weights(cells) is not None:  # the curves are then the cells themselves
        guesses = forecasts, curves[first - 1 : -1]
        errors = [_mean_square(curves[first:], x, model._grid.widths) for x in guesses]
    else:
        observed = series.labelled(cells.between(first, n), index)
        last = series.labelled(cells.between(first - 1, n - 1), index)
        errors = [mean_squared_error(observed, x) for x in (predictions, last)]
    return Backtest(predictions, *errors)
