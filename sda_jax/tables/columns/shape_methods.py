"""The `.sda` methods for the shape of each cell: its density and its inequality."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from sda_jax import core
from sda_jax.tables.columns.methods import ColumnMethods, checked_points
from sda_jax.tables.densities.smooth import Smoothed
from sda_jax.variables import as_floats, column_of


class ShapeMethods(ColumnMethods):
    """Smooth densities, Lorenz curves and Gini coefficients."""

    def _shares_of_total[Result: (pd.Series, pd.DataFrame)](self, shares: Result) -> Result:
        """Warn of the cells whose total has no shares."""
        undefined = (
            np.isnan(np.column_stack([shares])).any(axis=1) & self._series.notna().to_numpy()
        )
        problem = "its mean is not above 0, so it has no total to share"
        self._warn_of(undefined, problem, "column.sda.mean() > 0")
        return shares

    def gini(self) -> pd.Series:
        """The Gini coefficient within each cell: 0 if all values are equal, and 1 if one has all.

        Returns
        -------
        Series
            A value for each unit. Negative values can take it above 1. A cell whose mean is not
            above 0 gives NaN, with a warning.
        """
        return self._shares_of_total(self._apply(core.gini))

    def lorenz(self, t: ArrayLike) -> pd.Series | pd.DataFrame:
        """The share of each cell's total that its lowest values hold.

        Parameters
        ----------
        t
            A share of the records from 0 to 1, or a list of them. `1 - lorenz(0.9)` is the share of
            the top tenth.

        Returns
        -------
        Series or DataFrame
            A share for each unit. A list gives a column for each. A cell whose mean is not above 0
            gives NaN, with a warning.
        """
        levels = np.asarray(t, float)
        if not ((levels >= 0) & (levels <= 1)).all():
            raise ValueError(f"A share of the records must be between 0 and 1, not {t!r}.")
        return self._shares_of_total(self._apply_at(core.lorenz, levels))

    def density(self, x: ArrayLike) -> pd.Series | pd.DataFrame:
        """A smooth density for each cell, which integrates to 1.

        It is the slope of a monotone cubic through the cell's cumulative weights. A cell that knows
        its count is also blurred, as a kernel estimate from so many records would be.

        Parameters
        ----------
        x
            A value, or a list of values.

        Returns
        -------
        Series or DataFrame
            A density for each unit. A list of values gives a column for each. A cell that is a
            single point gives NaN, with a warning.
        """
        points, column = checked_points(as_floats(x)), column_of(self._series)
        if not np.isfinite(points).all():
            raise ValueError("A density needs finite values of x.")
        smoothed = Smoothed.of(column.cells)
        is_point = column.present & (smoothed.cells.lengths == 0)
        self._warn_of(is_point, "a single point has no density", "column.sda.std() > 0")
        return self._at_points(smoothed.density(np.atleast_1d(points)), points)
