"""The `.sda` accessor: statistics within each cell, and conversions."""

import warnings
from collections.abc import Callable

import numpy as np
import pandas as pd
from jax import Array
from numpy.typing import ArrayLike
from pandas.api.extensions import register_series_accessor

from sda_jax import core
from sda_jax.core.joint import JointMoments
from sda_jax.tables.columns.conversion_methods import ConversionMethods
from sda_jax.tables.columns.joint_methods import JointMethods
from sda_jax.variables import as_floats, column_of


@register_series_accessor("sda")
class CellAccessor(ConversionMethods, JointMethods):
    """Statistics within the cells of histograms, intervals or numbers, and conversions.

    Each is a Series over the units, with NaN for missing cells.

    Examples
    --------
    >>> import sda_jax as sda
    >>> sda.datasets.load_airports()["delay"].sda.mean().round(2).tolist()
    [18.75, 19.5, 10.0]
    """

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

    def mean(self) -> pd.Series | pd.DataFrame:
        """The mean within each cell.

        Returns
        -------
        Series or DataFrame
            A value for each unit, or NaN if its cell is missing. Components get a column each.
        """
        if self._has_components():
            return self._by_component(lambda moments: moments.mean)
        return self._apply(core.mean)

    def var(self) -> pd.Series | pd.DataFrame:
        """The variance within each cell.

        Returns
        -------
        Series or DataFrame
            A value for each unit, or NaN if its cell is missing. Components get a column each.
        """
        if self._has_components():
            return self._by_component(JointMoments.variances)
        return self._apply(core.variance)

    def std(self) -> pd.Series | pd.DataFrame:
        """The standard deviation within each cell.

        Returns
        -------
        Series or DataFrame
            A value for each unit, or NaN if its cell is missing. Components get a column each.
        """
        if self._has_components():
            return self._by_component(JointMoments.variances) ** 0.5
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
