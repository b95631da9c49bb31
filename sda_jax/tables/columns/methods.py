"""What all groups of `.sda` methods share."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from jax import Array
from pandas.api.extensions import ExtensionArray

from sda_jax.variables import column_of, per_cell


class ColumnMethods:
    """A group of `.sda` methods, which label their results with the units of one Series."""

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
