"""What all forecasters share: reading a series, and turning their curves into valid cells."""

from collections.abc import Mapping
from typing import Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from sda_jax.core.regression import is_invalid
from sda_jax.models.series.series import TimeSeries, cells_on
from sda_jax.models.summary import Summary
from sda_jax.runtime import check_count, require_memory
from sda_jax.tables.arguments import Frame
from sda_jax.variables import Limits, Ragged, checked_limits, ends, label, refuse


def checked_period(period: int | None, n: int) -> int:
    """The number of cells in a seasonal cycle, which is 1 if there are no seasons."""
    if period is None:
        return 1
    check_count("period", period)
    require_cells(n, 2 * period, f"Two cycles of period={period}")
    return period


def require_cells(n: int, least: int, what: str) -> None:
    """Refuse a series that is too short for `what`."""
    if n < least:
        raise ValueError(f"{what}: at least {least:,} cells are needed, and the past has {n:,}.")


class Forecaster(BaseEstimator):
    """A model of a series of curves, which are its cells' quantile functions on common levels.

    A subclass gives `_learn`, `_following`, `_one_step` and `_chosen`.
    """

    bounds: Limits | None = None

    def _learn(self, curves: np.ndarray) -> None:
        """Choose the parameters, and keep what `_following` needs."""
        raise NotImplementedError

    def _following(self, h: int) -> np.ndarray:
        """The `h` curves after those that were learned."""
        raise NotImplementedError

    def _one_step(self, curves: np.ndarray, start: int) -> np.ndarray:
        """The forecast of each curve from `start` on, from those before it.

        The learned curves are the first `start` of these, and the parameters stay as they are.
        """
        raise NotImplementedError

    def _chosen(self) -> Mapping[str, float]:
        """The fitted parameters by name."""
        raise NotImplementedError

    def _require_affordable(self, n: int, start: int) -> None:
        """Refuse a backtest of `n` cells that would take too long."""

    def _read(self, y: Frame) -> np.ndarray:
        """Check and remember a series, and give its curves."""
        self._series, self._limits = TimeSeries.of(y), checked_limits(self.bounds)
        if self.bounds is not None:
            column = self._series.column
            lowest, highest = ends(column.cells)
            outside = (lowest < self._limits[0]) | (highest > self._limits[1])
            refuse(outside, column.where, "the cell reaches outside the bounds. Widen them.")
        self._grid, curves = self._series.curves()
        return curves

    def _cells(self, curves: np.ndarray) -> Ragged:
        """The nearest valid cells. `curves` is overwritten."""
        invalid = np.flatnonzero(is_invalid(curves, self._limits))
        if len(invalid):
            self._grid.repair(curves, invalid, self._limits)
        return cells_on(self._grid, curves)

    def fit(self, y: Frame) -> Self:
        """Learn from a series, and choose from it the parameters that were not given.

        Parameters
        ----------
        y : Series
            Numeric cells, indexed by times, periods or integers without gaps.

        Returns
        -------
        self
            The fitted forecaster.
        """
        self._learn(self._read(y))
        return self

    def forecast(self, h: int = 1) -> pd.Series:
        """The cells that follow the series.

        Parameters
        ----------
        h : int
            The number of steps.

        Returns
        -------
        Series
            Valid cells of the series' own type, on its continued index.
        """
        check_is_fitted(self)
        check_count("h", h)
        require_memory(5 * h * len(self._grid.widths), f"{h:,} forecasts", "Ask for fewer.")
        times = self._series.times.following(h)
        return self._series.labelled(self._cells(self._following(h)), times)

    def summary(self) -> Summary:
        """The fitted parameters.

        Returns
        -------
        Summary
            It prints as text, and has the parameters as `coefficients`.
        """
        check_is_fitted(self)
        column = self._series.column
        subject = "" if column.name is None else f" of {label(column.name)}"
        return Summary(
            f"{type(self).__name__}{subject}, on {len(column.cells):,} times",
            pd.Series(self._chosen(), dtype=float).to_frame("value"),
            "sda.backtest gives the error of its forecasts.",
        )
