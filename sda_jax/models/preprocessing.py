"""Transformers that prepare a symbolic table for other estimators."""

from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from sda_jax.models.base import SymbolicEstimator
from sda_jax.runtime import check_count
from sda_jax.stats.descriptive import mean, var
from sda_jax.stats.geometry import geometry_of, vectors_of
from sda_jax.stats.huygens import inertia
from sda_jax.tables.frames import check_not_empty, complete_columns
from sda_jax.tables.grouping import weights_of
from sda_jax.tables.pytrees import table_of
from sda_jax.variables import (
    EPS,
    ModalArray,
    ModalDtype,
    column_of,
    is_categorical,
    refuse_kinds,
    rescaled,
)

MOST_RESOLUTION = 4096


def _spread_of_categories(series: pd.Series, weights: np.ndarray) -> float:
    """The root of the mean squared distance to the barycenter, or 0 if that is only rounding."""
    if not (total := weights[series.notna().to_numpy()].sum()):
        return 0.0
    spread = np.sqrt(inertia(series, weights=weights).total / total)
    return spread if spread * column_of(series, True).modal_dtype.scale > 16 * EPS else 0.0


class StandardScaler(OneToOneFeatureMixin, TransformerMixin, SymbolicEstimator):
    """Give each variable the Mallows variance 1, and each numeric one the mean 0.

    Tables stay tables. Categories become modal cells with the same weights, whose dtype has the
    scale. Missing cells stay missing, and a constant variable is only centred.

    Parameters
    ----------
    with_mean, with_std : bool
        Whether to subtract the mean, and whether to divide by the standard deviation.

    Attributes
    ----------
    mean_, scale_ : ndarray
        What is subtracted from each variable, and what it is then divided by.

    Examples
    --------
    >>> import sda_jax as sda
    >>> sda.var(StandardScaler().fit_transform(sda.datasets.load_hematocrit())).round(9).tolist()
    [1.0, 1.0]
    """

    def __init__(self, *, with_mean: bool = True, with_std: bool = True) -> None:
        self.with_mean = with_mean
        self.with_std = with_std

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Find each variable's mean and standard deviation."""
        X, sample_weight = self._split_weights(X, sample_weight)
        check_not_empty(*(table := table_of(X)).shape)
        weights = weights_of(table, sample_weight, "sample_weight")
        numeric = np.array([not is_categorical(series) for _, series in table.items()])
        means, scales = np.zeros(len(numeric)), np.ones(len(numeric))
        if numeric.any() and self.with_mean:
            means[numeric] = mean(table.loc[:, numeric], weights=weights)
        if numeric.any() and self.with_std:
            scales[numeric] = np.sqrt(var(table.loc[:, numeric], weights=weights))
        for j in np.flatnonzero(~numeric) if self.with_std else ():
            scales[j] = _spread_of_categories(table.iloc[:, j], weights)
        self.mean_, self.scale_, self._numeric = means, np.where(scales > 0, scales, 1), numeric
        self._remember_variables(X, list(table.columns))
        return self

    def _rescaled(self, X: Any, inverse: bool) -> pd.DataFrame:
        table = self._same_table(X).copy(deep=False)
        for j, (centre, scale) in enumerate(zip(self.mean_, self.scale_, strict=True)):
            column = column_of(table.iloc[:, j], categorical=not self._numeric[j])
            if self._numeric[j]:
                frame = (-centre / scale, 1 / scale) if inverse else (centre, scale)
                table.isetitem(j, column.array_of(rescaled(column.cells, *frame)))
            elif scale != 1:
                refuse_kinds([column], ["number", "interval", "histogram"], "in the fit it did not")
                old = column.modal_dtype
                new = ModalDtype(old.order, old.scale / scale if inverse else old.scale * scale)
                table.isetitem(j, ModalArray(column.cells, new))
        return table

    def transform(self, X: Any) -> pd.DataFrame:
        """The table on the common scale."""
        return self._rescaled(X, False)

    def inverse_transform(self, X: Any) -> pd.DataFrame:
        """A table on the common scale, such as prototypes, in the variables' own units."""
        return self._rescaled(X, True)


class MallowsFeatures(TransformerMixin, SymbolicEstimator):
    """Plain features whose Euclidean distances are Mallows distances, for any other estimator.

    A numeric variable gives its mean and then, for each stretch of levels, the height and the slope
    of its centred quantile function. Categories give their weights, cumulative if they are ordered.
    That is exact for numbers, intervals, categories and histograms that share their weights. Other
    histograms become the nearest function that is linear on each stretch, so their distances can
    only shrink.

    Parameters
    ----------
    resolution : int
        The stretches for histograms with their own weights. They are shorter in the tails.

    Attributes
    ----------
    error_ : Series
        The share of each variable's inertia that the features miss.
    max_error_ : float
        No distance between training units is too short by more than this.

    Examples
    --------
    >>> import sda_jax as sda
    >>> table = pd.DataFrame({"x": sda.intervals([0, 3], [2, 5])})
    >>> MallowsFeatures().fit_transform(table).round(3)
       x_mean  x_slope0
    0     1.0     0.577
    1     4.0     0.577
    """

    def __init__(self, resolution: int = 32) -> None:
        self.resolution = resolution

    def fit(self, X: Any, y: Any = None) -> Self:
        """Choose each variable's stretches, and measure what they miss."""
        check_count("resolution", self.resolution, most=MOST_RESOLUTION)
        table = table_of(X)
        geometry = geometry_of(complete_columns(table, True), np.ones(len(table)), self.resolution)
        errors, held = np.zeros(table.shape[1]), np.bincount(geometry.variable, geometry.spread)
        for j in geometry.own:
            total = inertia(table.iloc[:, [j]]).total
            errors[j] = max(1 - held[j] / total, 0) if total else 0
        self._bases, self.error_ = geometry.bases, pd.Series(errors, table.columns)
        self.max_error_ = float(np.sort(np.sqrt(geometry.missed.sum(1)))[-2:].sum())
        self._remember_variables(X, list(table.columns))
        return self

    def _vectors(self, table: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        return vectors_of(complete_columns(table, True), self._bases)

    def transform(self, X: Any) -> pd.DataFrame:
        """The features of each unit."""
        table = self._same_table(X)
        return pd.DataFrame(
            self._vectors(table)[0], table.index, self.get_feature_names_out(), copy=False
        )

    def residuals(self, X: Any) -> pd.Series:
        """Each unit's distance from what its features hold.

        The distance between two units is too short by at most the sum of their residuals.
        """
        table = self._same_table(X)
        return pd.Series(np.sqrt(self._vectors(table)[1].sum(1)), table.index, name="residual")

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """The features' names, which start with their variables'."""
        check_is_fitted(self)
        pairs = zip(self._variables, self._bases, strict=True)
        return np.array([f"{name}_{x}" for name, basis in pairs for x in basis.names()], object)
