"""The `.sda` accessor: statistics within each cell, and conversions."""

import warnings
from collections.abc import Callable

import numpy as np
import pandas as pd
from jax import Array
from numpy.typing import ArrayLike
from pandas.api.extensions import ExtensionArray, register_series_accessor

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

    def _like(self, values: ExtensionArray | np.ndarray) -> pd.Series:
        """A Series with the units and the name of this column."""
        return pd.Series(values, self._series.index, name=self._series.name)

    def _apply(self, function: Callable[..., Array], *args: np.ndarray) -> pd.Series:
        """The one number that a core function gives for each cell."""
        return self._like(per_cell(function, column_of(self._series).cells, *args)[:, 0])

    def _apply_at(
        self, function: Callable[..., Array], points: np.ndarray
    ) -> pd.Series | pd.DataFrame:
        """The values of each cell's function at one point, or at each of a list of points."""
        if points.ndim == 0:
            return self._apply(function, points)
        if points.ndim > 1 or not points.size:
            raise ValueError(f"Expected a number or a list of numbers, not shape {points.shape}.")
        values = per_cell(function, column_of(self._series).cells, points)
        values = np.broadcast_to(values, (len(values), len(points)))
        return pd.DataFrame(values, self._series.index, points, copy=True)

    def _standardized_moment(self, function: Callable[..., Array]) -> pd.Series:
        """A moment over a power of the standard deviation, which a single point does not have."""
        values, is_point = self._apply(function), (self.std() == 0).to_numpy()
        if is_point.any():
            where = column_of(self._series).where(int(is_point.argmax()))
            warnings.warn(
                f"{where}: a single point has no {function.__name__}. {is_point.sum():,} such "
                "cells give NaN; select the others with column.sda.std() > 0.",
                RuntimeWarning,
                stacklevel=3,
            )
        return values.mask(is_point)

    def count(self) -> pd.Series:
        """The number of records behind each cell that had a value.

        Returns
        -------
        Series
            A value for each unit, or NaN if its cell does not know it.
        """
        return self._like(column_of(self._series, categorical=True).cells.counts())

    def mass(self) -> pd.Series:
        """The sum of the weights of each cell's records. Without such weights it is the count.

        Returns
        -------
        Series
            A value for each unit, or NaN if its cell does not know it.
        """
        return self._like(column_of(self._series, categorical=True).cells.masses())

    def mean(self) -> pd.Series:
        """The mean within each cell.

        Returns
        -------
        Series
            A value for each unit, or NaN if its cell is missing.
        """
        return self._apply(core.mean)

    def var(self) -> pd.Series:
        """The variance within each cell.

        Returns
        -------
        Series
            A value for each unit, or NaN if its cell is missing.
        """
        return self._apply(core.variance)

    def std(self) -> pd.Series:
        """The standard deviation within each cell.

        Returns
        -------
        Series
            A value for each unit, or NaN if its cell is missing.
        """
        return self._apply(core.std)

    def skewness(self) -> pd.Series:
        """The third standardised moment within each cell.

        Returns
        -------
        Series
            A value for each unit. A cell that is a single point gives NaN, with a warning.
        """
        return self._standardized_moment(core.skewness)

    def kurtosis(self) -> pd.Series:
        """The fourth standardised moment within each cell, which is 3 for a Gaussian.

        Returns
        -------
        Series
            A value for each unit. A cell that is a single point gives NaN, with a warning.
        """
        return self._standardized_moment(core.kurtosis)

    def quantile(self, t: ArrayLike) -> pd.Series | pd.DataFrame:
        """Each cell's quantile function.

        Parameters
        ----------
        t
            A level from 0 to 1, or a list of levels.

        Returns
        -------
        Series or DataFrame
            A quantile for each unit. A list of levels gives a column for each.
        """
        levels = np.asarray(t, float)
        if not ((levels >= 0) & (levels <= 1)).all():
            raise ValueError(f"A quantile's level must be between 0 and 1, not {t!r}.")
        return self._apply_at(core.quantile, levels)

    def cdf(self, x: ArrayLike) -> pd.Series | pd.DataFrame:
        """Each cell's mass at or below a value.

        Parameters
        ----------
        x
            A value, or a list of values.

        Returns
        -------
        Series or DataFrame
            A share for each unit. A list of values gives a column for each.
        """
        points = as_floats(x)
        if np.isnan(points).any():
            raise ValueError("The CDF is not defined at NaN.")
        return self._apply_at(core.cdf, points)

    def weights(self) -> pd.DataFrame:
        """Each cell's weight on each category, or on each of the bins that the cells share.

        Returns
        -------
        DataFrame
            A row for each unit, and a column for each category or bin.
        """
        cells = self.to_modal().array
        matrix, names = weight_matrix(cells.rows, cells.dtype.order)
        matrix[cells.isna()] = np.nan
        return pd.DataFrame(matrix, self._series.index, list(names))

    def to_intervals(self, levels: ArrayLike = (0, 1)) -> pd.Series:
        """The interval between two quantiles of each cell.

        Parameters
        ----------
        levels
            The levels of the two quantiles. By default the interval holds the whole cell.

        Returns
        -------
        Series
            A column of intervals.
        """
        return self._like(conversions.to_intervals(column_of(self._series), levels))

    def rebin(
        self,
        bins: ArrayLike | None = None,
        *,
        levels: ArrayLike | None = None,
        keep_mean: bool = False,
    ) -> pd.Series:
        """The cells as histograms on other bins. Give either `bins` or `levels`.

        Parameters
        ----------
        bins
            A number of bins of equal weight, or edges that all units share.
        levels
            The levels of the quantiles at which to cut each cell.
        keep_mean
            Whether to centre each bin on the mean of what it holds. Fixed edges cannot.

        Returns
        -------
        Series
            A column of histograms, with the counts and masses of the cells.
        """
        return self._like(conversions.rebin(column_of(self._series), bins, levels, keep_mean))

    def to_modal(self, edges: ArrayLike | None = None) -> pd.Series:
        """The cells as weighted categories. The categories of numeric cells are their bins.

        Parameters
        ----------
        edges
            The edges of those bins, if numeric cells do not share theirs.

        Returns
        -------
        Series
            A modal column.
        """
        return self._like(conversions.to_modal(column_of(self._series, categorical=True), edges))

    def to_histograms(self, bounds: Bounds | None = None) -> pd.Series:
        """The cells as histograms. Categories must name numbers or ranges, as `<10` or `10-20` do.

        Parameters
        ----------
        bounds
            The `(lowest, highest)` values that close open ends.

        Returns
        -------
        Series
            A column of histograms.
        """
        column = column_of(self._series, categorical=True)
        return self._like(conversions.to_histograms(column, bounds))
