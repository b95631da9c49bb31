"""The `.sda` accessor: statistics within each cell, and conversions."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.extensions import register_series_accessor

from sda_jax import core
from sda_jax.tables.columns import conversions
from sda_jax.variables import Bounds, as_floats, column_of, per_cell, weight_matrix


@register_series_accessor("sda")
class CellAccessor:
    """Statistics within the cells of histograms, intervals or numbers, and conversions.

    Each is a Series over the units, with NaN for missing cells.

    Examples
    --------
    >>> import sda_jax as sda
    >>> sda.datasets.load_airports()["delay"].sda.mean().round(2).tolist()
    [18.75, 19.5, 10.0]
    """

    def __init__(self, series: pd.Series) -> None:
        self._series = series

    def _apply(self, function: Callable[..., Any], *args: Any) -> pd.Series:
        values = per_cell(function, column_of(self._series).cells, *args)[:, 0]
        return self._like(values)

    def _apply_at(self, function: Callable[..., Any], points: np.ndarray) -> Any:
        if points.ndim == 0:
            return self._apply(function, points)
        if points.ndim > 1 or not points.size:
            raise ValueError(f"Expected a number or a list of numbers, not shape {points.shape}.")
        values = per_cell(function, column_of(self._series).cells, points)
        values = np.broadcast_to(values, (len(values), len(points)))
        return pd.DataFrame(values, self._series.index, points, copy=True)

    def _standardized(self, function: Callable[..., Any]) -> pd.Series:
        values, points = self._apply(function), (self.std() == 0).to_numpy()
        if points.any():
            where = column_of(self._series).where(int(points.argmax()))
            warnings.warn(
                f"{where}: a single point has no {function.__name__}. {points.sum():,} such "
                "cells give NaN; select the others with column.sda.std() > 0.",
                RuntimeWarning,
                stacklevel=3,
            )
        return values.mask(points)

    def count(self) -> pd.Series:
        """The number of records that had a value, or NaN if the cell does not know it."""
        return self._like(column_of(self._series, True).cells.known_records()[:, 0])

    def mass(self) -> pd.Series:
        """The sum of the records' weights, or NaN. Without record weights it is the count."""
        return self._like(column_of(self._series, True).cells.known_records()[:, 1])

    def mean(self) -> pd.Series:
        """The mean."""
        return self._apply(core.mean)

    def var(self) -> pd.Series:
        """The variance."""
        return self._apply(core.variance)

    def std(self) -> pd.Series:
        """The standard deviation."""
        return self._apply(core.std)

    def skewness(self) -> pd.Series:
        """The third standardised moment. A single point has none: NaN, with a warning."""
        return self._standardized(core.skewness)

    def kurtosis(self) -> pd.Series:
        """The fourth standardised moment, 3 for a Gaussian. As `skewness` for a single point."""
        return self._standardized(core.kurtosis)

    def quantile(self, t: Any) -> Any:
        """The quantile function at the level `t`. A list of levels gives a DataFrame."""
        levels = np.asarray(t, float)
        if not ((levels >= 0) & (levels <= 1)).all():
            raise ValueError(f"A quantile's level must be between 0 and 1, not {t!r}.")
        return self._apply_at(core.quantile, levels)

    def cdf(self, x: Any) -> Any:
        """The mass at or below `x`. A list of values gives a DataFrame."""
        points = as_floats(x)
        if np.isnan(points).any():
            raise ValueError("The CDF is not defined at NaN.")
        return self._apply_at(core.cdf, points)

    def _like(self, array: Any) -> pd.Series:
        return pd.Series(array, self._series.index, name=self._series.name)

    def weights(self) -> pd.DataFrame:
        """Each cell's weight on each category, or on each of the bins that the cells share."""
        cells = self.to_modal().array
        matrix, names = weight_matrix(cells.rows, cells.dtype.order)
        matrix[cells.isna()] = np.nan
        return pd.DataFrame(matrix, self._series.index, list(names))

    def to_intervals(self, levels: Any = (0, 1)) -> pd.Series:
        """The interval between two quantiles of each cell: by default, all of it."""
        return self._like(conversions.to_intervals(column_of(self._series), levels))

    def rebin(self, bins: Any = None, *, levels: Any = None, keep_mean: bool = False) -> pd.Series:
        """Histograms on other bins. `bins`, `levels` and `keep_mean` are as in `aggregate`."""
        return self._like(conversions.rebin(column_of(self._series), bins, levels, keep_mean))

    def to_modal(self, edges: Any = None) -> pd.Series:
        """Weighted categories. Numeric cells need shared bins or `edges`, which name them."""
        return self._like(conversions.to_modal(column_of(self._series, True), edges))

    def to_histograms(self, bounds: Bounds | None = None) -> pd.Series:
        """Histograms, also from categories that name numbers or ranges, such as `<10` or `10-20`.

        `bounds` closes open ends.
        """
        return self._like(conversions.to_histograms(column_of(self._series, True), bounds))
