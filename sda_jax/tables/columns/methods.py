"""What all groups of `.sda` methods share."""

import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from jax import Array
from pandas.api.extensions import ExtensionArray

from sda_jax.variables import column_of, per_cell


def checked_points(points: np.ndarray) -> np.ndarray:
    """Refuse anything but one number or a list of numbers."""
    if points.ndim > 1 or not points.size:
        raise ValueError(f"Expected a number or a list of numbers, not shape {points.shape}.")
    return points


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
        values = per_cell(function, column_of(self._series).cells, checked_points(points))
        return self._at_points(values, points)

    def _at_points(self, values: np.ndarray, points: np.ndarray) -> pd.Series | pd.DataFrame:
        """A row of values for each unit, labelled with one point or with a list of them."""
        if points.ndim == 0:
            return self._like(values[:, 0])
        values = np.broadcast_to(values, (len(values), len(points)))
        return pd.DataFrame(values, self._series.index, points, copy=True)

    def _warn_of(self, undefined: np.ndarray, problem: str, selection: str) -> None:
        """Warn that a statistic is NaN for some cells, and say how to select the others."""
        if undefined.any():
            where = column_of(self._series).where(int(undefined.argmax()))
            warnings.warn(
                f"{where}: {problem}. {undefined.sum():,} such cells give NaN; select the others "
                f"with {selection}.",
                RuntimeWarning,
                skip_file_prefixes=(str(Path(__file__).parent),),
            )
