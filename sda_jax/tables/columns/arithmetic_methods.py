"""The `.sda` methods for arithmetic, which also serve pandas' own columns of intervals."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from pandas.api.extensions import ExtensionArray

from sda_jax.tables.columns.methods import ColumnMethods
from sda_jax.tables.columns.sums import comonotone_sums, independent_sums
from sda_jax.variables import (
    HISTOGRAM,
    INTERVAL,
    Column,
    HistogramArray,
    Ragged,
    VariableType,
    column_of,
    per_row,
)


class ArithmeticMethods(ColumnMethods):
    """Cells with numbers, with monotone functions and with other cells."""

    def _aligned[Other](self, other: Other) -> Other | pd.Series:
        """A Series in the order of this column's units. Anything else is left as it is."""
        if isinstance(other, pd.Series):
            return per_row(self._series.to_frame(), other, "other")
        return other

    def _combined(
        self, operation: np.ufunc, other: ArrayLike, reflected: bool = False
    ) -> pd.Series:
        column = column_of(self._series)
        cells = HistogramArray(column.cells)
        result = cells._combined(operation, self._aligned(other), reflected, column.where)
        return self._like(column.array_of(result.rows))

    def add(self, other: ArrayLike) -> pd.Series:
        """Add a number to the values in each cell.

        Parameters
        ----------
        other
            One number, or one for each unit. A Series is matched by its index.

        Returns
        -------
        Series
            A column of the same type. A missing number gives a missing cell.
        """
        return self._combined(np.add, other)

    def sub(self, other: ArrayLike) -> pd.Series:
        """Subtract a number from the values in each cell.

        Parameters
        ----------
        other
            One number, or one for each unit. A Series is matched by its index.

        Returns
        -------
        Series
            A column of the same type. A missing number gives a missing cell.
        """
        return self._combined(np.subtract, other)

    def rsub(self, other: ArrayLike) -> pd.Series:
        """Subtract the values in each cell from a number.

        Parameters
        ----------
        other
            One number, or one for each unit. A Series is matched by its index.

        Returns
        -------
        Series
            A column of the same type. A missing number gives a missing cell.
        """
        return self._combined(np.subtract, other, reflected=True)

    def mul(self, other: ArrayLike) -> pd.Series:
        """Multiply the values in each cell by a number. A negative one mirrors the cell.

        Parameters
        ----------
        other
            One number, or one for each unit. A Series is matched by its index.

        Returns
        -------
        Series
            A column of the same type. A missing number gives a missing cell.
        """
        return self._combined(np.multiply, other)

    def div(self, other: ArrayLike) -> pd.Series:
        """Divide the values in each cell by a number other than 0.

        Parameters
        ----------
        other
            One number, or one for each unit. A Series is matched by its index.

        Returns
        -------
        Series
            A column of the same type. A missing number gives a missing cell.
        """
        return self._combined(np.divide, other)

    def transform(self, function: Callable[[np.ndarray], np.ndarray]) -> pd.Series:
        """Apply a monotone function to the values in each cell.

        A histogram's bins are cut finely enough to follow the function. An interval becomes the
        range of the results; for their distribution, convert it first with `to_histograms`.

        Parameters
        ----------
        function
            A function of arrays, such as `np.log`, that only rises or only falls within each cell.

        Returns
        -------
        Series
            A column of the same type.
        """
        column = column_of(self._series)
        cells = HistogramArray(column.cells)
        result = cells._transformed(function, column.where, cut=not column.type.one_bin)
        return self._like(column.array_of(result.rows))

    def _paired_with(self, other: pd.Series | ExtensionArray) -> tuple[Column, Column]:
        """This column and another, which is put in the same order of units."""
        if np.ndim(other) == 0:
            other = pd.Series(other, self._series.index)
        return column_of(self._series), column_of(per_row(self._series.to_frame(), other, "other"))

    def _sums(
        self, a: Column, b: Column, add: Callable[[Ragged, Ragged], Ragged], result: VariableType
    ) -> pd.Series:
        """The sums of the units that have both cells."""
        rows = np.flatnonzero(a.present & b.present)
        cells = a.cells.take(rows)
        sums = add(cells, b.cells.take(rows)) if len(rows) else cells
        return self._like(result.array_of(sums.spread(rows, len(a.cells))))

    def add_comonotone(self, other: pd.Series | ExtensionArray) -> pd.Series:
        """The sum of two variables whose values rise together: each quantile is the sum of theirs.

        Parameters
        ----------
        other
            A numeric column for the same units. A Series is matched by its index.

        Returns
        -------
        Series
            Intervals if neither column has histograms, and else histograms. They are exact.
        """
        a, b = self._paired_with(other)
        result = INTERVAL if a.type.one_bin and b.type.one_bin else HISTOGRAM
        return self._sums(a, b, comonotone_sums, result)

    def add_independent(self, other: pd.Series | ExtensionArray) -> pd.Series:
        """The sum of two variables that are independent within each unit.

        Parameters
        ----------
        other
            A numeric column for the same units. A Series is matched by its index.

        Returns
        -------
        Series
            Histograms of at most 64 bins. Their means are exact, and their variances nearly so.
        """
        return self._sums(*self._paired_with(other), independent_sums, HISTOGRAM)
