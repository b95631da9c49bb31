"""Transformers that prepare a symbolic table for other estimators."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Self

import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax import Array
from jaxtyping import Float
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from sda_jax import core
from sda_jax.core.cells import Cells
from sda_jax.models.base import SymbolicEstimator
from sda_jax.runtime import cast, check_count, launch
from sda_jax.stats.covariances import variance_of
from sda_jax.stats.descriptive import component_moments, description_of, mean_of
from sda_jax.stats.geometry import embedding_of
from sda_jax.stats.huygens import inertia_of
from sda_jax.tables.arguments import PerUnit, Table, Target
from sda_jax.tables.pytrees import is_pytree
from sda_jax.tables.sources.batch import Batch
from sda_jax.tables.sources.opening import open_source
from sda_jax.tables.sources.source import Source
from sda_jax.tables.sources.vectors import DeviceVectors, device_vectors, vectors_of
from sda_jax.variables import Column, column_of, require_components, type_of

MOST_RESOLUTION = 4096


def _is_numeric(series: pd.Series) -> bool:
    """A column without a type counts as numeric, and is refused as soon as it is read."""
    found = type_of(series)
    return found is None or found.numeric


def _spread_of(variable: Source, change: Callable[[Column], Column]) -> float:
    """The deviation of a variable that is not numeric, after a `change`. Rounding gives 0."""
    spread = float(description_of(variable, change).rows().get("std", 0))

    def least(batch: Batch) -> float:
        column = change(batch.column(0, categorical=True))
        return column.type.least_spread(column)

    return spread if spread > variable.host_total(least, max) else 0.0


def _centres_and_scales(variable: Source, with_std: bool) -> tuple[np.ndarray, np.ndarray]:
    """The values for a variable that is not numeric, or for each of its components.

    Components are first freed of their units, and then share the factor that the variable needs.
    """
    if not next(variable.batches()).column(0, categorical=True).components:
        return np.zeros(1), np.array([_spread_of(variable, lambda x: x) if with_std else 1])
    centres, deviations = component_moments(variable)
    if not with_std:
        return centres, np.ones(len(centres))

    def without_units(column: Column) -> Column:
        array = column.type.standardized(column, centres, np.where(deviations, deviations, 1))
        return column.type.column(pd.Series(array, column.units, name=column.name))

    return centres, deviations * _spread_of(variable, without_units)


def _moved_and_scaled[SameCells: (core.Histograms, core.Intervals)](
    cells: SameCells, offset: Float[Array, " p"], factor: Float[Array, " p"]
) -> SameCells:
    return core.scale(core.shift(cast(cells, float), offset), factor)


class StandardScaler(OneToOneFeatureMixin, TransformerMixin, SymbolicEstimator):
    """Give each variable the Mallows variance 1, and each numeric one the mean 0.

    Tables stay tables. Categories become modal cells with the same weights, whose dtype has the
    scale. Missing cells stay missing, and a constant variable is only centred. The components of
    a joint variable get the mean 0, and one deviation over the records of all units.

    Parameters
    ----------
    with_mean, with_std : bool
        Whether to subtract the mean, and whether to divide by the standard deviation.

    Attributes
    ----------
    mean_, scale_ : ndarray
        What is subtracted from each variable, and what it is then divided by. A joint variable has
        a value for each component.

    Examples
    --------
    >>> import sda_jax as sda
    >>> sda.var(StandardScaler().fit_transform(sda.datasets.load_hematocrit())).round(9).tolist()
    [1.0, 1.0]
    """

    def __init__(self, *, with_mean: bool = True, with_std: bool = True) -> None:
        self.with_mean = with_mean
        self.with_std = with_std

    def fit(self, X: Table, y: Target | None = None, sample_weight: PerUnit | None = None) -> Self:
        """Find each variable's mean and standard deviation.

        Parameters
        ----------
        X : DataFrame, core cells or TableParts
        y : ignored
        sample_weight : optional
            A column's name, a Series, or an array with a weight for each unit.

        Returns
        -------
        self
            The fitted estimator.
        """
        with open_source(X, sample_weight) as source:
            numeric = [_is_numeric(series) for _, series in source.head().items()]
            means, scales = [], []
            self._components: list[tuple[str, ...]] = []
            for is_numeric, variable in zip(numeric, source.variables(), strict=True):
                if is_numeric:
                    mean = np.array([mean_of(variable) if self.with_mean else 0.0])
                    scale = np.sqrt([variance_of(variable) if self.with_std else 1.0])
                    self._components.append(())
                else:
                    mean, scale = _centres_and_scales(variable, self.with_std)
                    first = next(variable.batches()).column(0, categorical=True)
                    self._components.append(first.components)
                means.append(mean if self.with_mean else np.zeros(len(mean)))
                scales.append(np.where(scale > 0, scale, 1.0))
        self.mean_, self.scale_ = np.concatenate(means), np.concatenate(scales)
        self._numeric = numeric
        self._remember(source)
        return self

    def _rescaled(self, batch: Batch, inverse: bool) -> pd.DataFrame:
        table = batch.table.copy(deep=False)
        cuts = np.cumsum([len(names) or 1 for names in self._components])[:-1]
        pairs = zip(np.split(self.mean_, cuts), np.split(self.scale_, cuts), strict=True)
        for j, (centre, scale) in enumerate(pairs):
            column = column_of(table.iloc[:, j], categorical=not self._numeric[j])
            if self._numeric[j] or self._components[j] or (scale != 1).any():
                column.require(column.type.numeric == self._numeric[j], "in the fit it did not")
                require_components(column, self._components[j], "in the fit")
                table.isetitem(j, column.type.standardized(column, centre, scale, inverse))
        return table

    def _rescaled_cells(self, batch: Batch, inverse: bool) -> Cells:
        if not all(self._numeric):
            raise TypeError("Core cells hold numbers, and some variables of the fit did not.")
        offset = self.mean_ / self.scale_ if inverse else -self.mean_
        return launch(
            _moved_and_scaled, batch.data, offset, self.scale_ if inverse else 1 / self.scale_
        )

    def _transformed(self, X: Table, inverse: bool) -> pd.DataFrame | Cells:
        of_table, of_cells = (
            partial(x, inverse=inverse) for x in (self._rescaled, self._rescaled_cells)
        )
        found = self._for_each_unit(X, of_table, of_cells)
        return found[:, 0] if is_pytree(X) and X.ndim == 1 else found

    def transform(self, X: Table) -> pd.DataFrame | Cells:
        """Put a table on the common scale.

        Parameters
        ----------
        X : DataFrame, core cells or TableParts

        Returns
        -------
        DataFrame or core cells
            The rescaled cells, in memory.
        """
        return self._transformed(X, inverse=False)

    def inverse_transform(self, X: Table) -> pd.DataFrame | Cells:
        """Take a table on the common scale, such as prototypes, back to the variables' own.

        Parameters
        ----------
        X : DataFrame, core cells or TableParts

        Returns
        -------
        DataFrame or core cells
            The rescaled cells, in memory.
        """
        return self._transformed(X, inverse=True)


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

    def fit(self, X: Table, y: Target | None = None) -> Self:
        """Choose each variable's stretches, and measure what they miss.

        Parameters
        ----------
        X : DataFrame, core cells or TableParts
        y : ignored

        Returns
        -------
        self
            The fitted estimator.
        """
        check_count("resolution", self.resolution, most=MOST_RESOLUTION)
        with open_source(X) as given:
            geometry, source, _ = embedding_of(given, resolution=self.resolution)
            errors, held = (
                np.zeros(len(source.names)),
                np.bincount(geometry.variable, geometry.spread),
            )
            for j in geometry.own:
                total = inertia_of(source.select([j])).total
                errors[j] = max(1 - held[j] / total, 0) if total else 0
        self._bases, self.error_ = geometry.bases, pd.Series(errors, source.names)
        two_largest = np.sort(np.sqrt(geometry.missed.sum(1)))[-2:]
        self.max_error_ = float(two_largest.sum())
        self._remember(given)
        return self

    def _features(self, batch: Batch) -> pd.DataFrame:
        vectors, _ = vectors_of(batch.complete_columns(categorical=True), self._bases)
        return pd.DataFrame(vectors, batch.table.index, self.get_feature_names_out(), copy=False)

    def _residuals(self, batch: Batch) -> pd.Series:
        _, missed = vectors_of(batch.complete_columns(categorical=True), self._bases)
        return pd.Series(np.sqrt(missed.sum(1)), batch.table.index, name="residual")

    def _on_device(self, batch: Batch) -> DeviceVectors:
        return device_vectors(batch, self._bases, len(batch.weights), on_grid=False)

    def transform(self, X: Table) -> pd.DataFrame | Array:
        """Turn each unit into plain features.

        Parameters
        ----------
        X : DataFrame, core cells or TableParts

        Returns
        -------
        DataFrame, or a JAX array for core cells
            A row of numbers for each unit.
        """
        return self._for_each_unit(X, self._features, lambda x: self._on_device(x).vectors)

    def residuals(self, X: Table) -> pd.Series | Array:
        """Measure each unit's distance from what its features hold.

        Parameters
        ----------
        X : DataFrame, core cells or TableParts

        Returns
        -------
        Series, or a JAX array for core cells
            The distance between two units is too short by at most the sum of their residuals.
        """

        def of_cells(batch: Batch) -> Array:
            return jnp.asarray(self._on_device(batch).missed).sum(1) ** 0.5

        return self._for_each_unit(X, self._residuals, of_cells)

    def get_feature_names_out(self, input_features: Sequence[str] | None = None) -> np.ndarray:
        """Name the features.

        Parameters
        ----------
        input_features : ignored

        Returns
        -------
        ndarray of str
            Each name starts with that of its variable.
        """
        check_is_fitted(self)
        pairs = zip(self._variables, self._bases, strict=True)
        return np.array([f"{name}_{x}" for name, basis in pairs for x in basis.names()], object)
