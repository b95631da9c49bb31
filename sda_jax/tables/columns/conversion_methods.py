"""The `.sda` methods that give the cells in another form."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from sda_jax.tables.columns import conversions
from sda_jax.tables.columns.methods import ColumnMethods
from sda_jax.variables import Bounds, column_of, weight_matrix


class ConversionMethods(ColumnMethods):
    """Conversions between intervals, histograms and weighted categories."""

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

    def to_histograms(
        self, bounds: Bounds | None = None, *, within: object = "uniform"
    ) -> pd.Series:
        """The cells as histograms. Categories must name numbers or ranges, as `<10` or `10-20` do.

        Parameters
        ----------
        bounds
            The `(lowest, highest)` values that close open ends.
        within
            How values are distributed inside intervals: `"uniform"`, `"triangular"`, or a SciPy
            distribution such as `stats.beta(2, 5)`, whose range is stretched over each interval.
            Its parameters may have a value for each unit.

        Returns
        -------
        Series
            A column of histograms.
        """
        column = column_of(self._series, categorical=True)
        if isinstance(within, str) and within == "uniform":
            return self._like(conversions.to_histograms(column, bounds))
        return self._like(conversions.filled_with(column, within))
