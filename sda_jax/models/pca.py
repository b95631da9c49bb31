"""Principal components of quantile functions, and of the midpoints of intervals."""

from operator import itemgetter
from typing import Any, Self

import jax
import numpy as np
import pandas as pd
from scipy.sparse.linalg import LinearOperator, eigsh
from sklearn.base import TransformerMixin
from sklearn.utils.validation import check_is_fitted

from sda_jax import core
from sda_jax.core.geometry import Knots, knots_of_bins
from sda_jax.models.base import SymbolicEstimator
from sda_jax.models.summary import Summary
from sda_jax.runtime import check_choice, check_count, compute, pad, padded_size
from sda_jax.stats.geometry import Geometry, geometry_of, vectors_of
from sda_jax.tables.frames import complete_columns
from sda_jax.tables.grouping import weights_of
from sda_jax.tables.pytrees import table_of
from sda_jax.tables.screen import table_text
from sda_jax.variables import (
    EPS,
    NUMBER,
    Column,
    flat_bins,
    intervals,
    one_bin_each,
    per_cell,
    refuse_kinds,
)

# Up to this many units with own weights, all inner products cost less than an iteration does.
FEW_UNITS = 32


def _products(points: core.Points, weights: Any) -> Any:
    return points.products(weights)


def _shape_sum(shapes: Any, weights: Any) -> Any:
    return Knots(0 * weights, shapes.bins).sums(weights, order=shapes.order)


def _shape_variance(shapes: Any, shares: Any) -> Any:
    return shares @ (shapes.norms - shapes.products(shares))


def _inner_with(bins: Any, one: Knots, n: int) -> Any:
    return knots_of_bins(bins, n).inner_with(one)


def _exact_axes(geometry: Geometry, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The inertia along the first axes, and the units' coefficients in them, by Lanczos's method.

    It needs only the inner products of all units with one weighted sum at a time.
    """
    n, size = geometry.n, len(geometry.weights)
    roots, shares = np.sqrt(geometry.weights[:n]), geometry.weights[:n] / geometry.weights.sum()

    def coefficients(vector: np.ndarray) -> np.ndarray:
        return roots * vector - shares * (roots @ vector)

    def apply(vector: np.ndarray) -> np.ndarray:
        weights = pad(coefficients(vector.ravel()), size)
        products = compute(_products, geometry.points, weights, heavy=n > 256)[:n]
        return roots * (products - shares @ products)

    operator = LinearOperator((n, n), apply, dtype=float)
    if n <= max(FEW_UNITS, 2 * count + 1):
        spread, vectors = np.linalg.eigh(operator @ np.eye(n))
    else:
        start = roots * (geometry.vectors[:n] @ geometry.principal_axes()[1][:, :count].sum(1))
        start += 1e-3 * (np.abs(start).mean() or 1) * np.random.default_rng(0).normal(size=n)
        spread, vectors = eigsh(operator, count, which="LA", v0=start, tol=1e-13)
    return spread[::-1][:count], np.array([coefficients(x) for x in vectors.T[::-1][:count]])


def _midpoints(column: Column) -> Column:
    middle = (column.cells.fields[0] + column.cells.fields[1]) / 2
    return column._replace(type=NUMBER, cells=one_bin_each(middle, middle))


class PCA(TransformerMixin, SymbolicEstimator):
    """Principal component analysis under the Mallows inner product.

    A component is a function of the level t for each variable, and the variances of all components
    add up to the table's Mallows variance. Variables count by their scale, so put a
    `StandardScaler` first if their units differ.

    Parameters
    ----------
    n_components : int
    method : {"mallows", "centers"}
        `"centers"` is the classical analysis of the midpoints of intervals (Cazes and others,
        1997). `transform` then gives the interval that each unit's box covers on each component.

    Attributes
    ----------
    explained_variance_, explained_variance_ratio_ : ndarray
        The divisor is n.
    contributions_ : DataFrame
        Each variable's share of each component.
    loadings_ : DataFrame
        How each numeric variable's mean changes with each component's score.

    Examples
    --------
    >>> import sda_jax as sda
    >>> PCA(2).fit(sda.datasets.load_hematocrit()).explained_variance_ratio_.round(2)
    array([0.96, 0.03])
    """

    def __init__(self, n_components: int = 2, method: str = "mallows") -> None:
        self.n_components = n_components
        self.method = method

    def _checked(self, table: pd.DataFrame) -> list[Column]:
        check_choice("method", self.method, ["mallows", "centers"])
        columns = complete_columns(table, categorical=True)
        if self.method == "centers":
            why = "method='centers' takes intervals and numbers. Use method='mallows'"
            refuse_kinds(columns, ["histogram", "modal"], why)
        return columns

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit to a table, or to core cells of shape `(n, p)`. The model keeps the cells."""
        check_count("n_components", self.n_components)
        X, sample_weight = self._split_weights(X, sample_weight)
        table, k = table_of(X), self.n_components
        columns, weights = self._checked(table), weights_of(table, sample_weight, "sample_weight")
        shares = weights / weights.sum()
        geometry = geometry_of(
            [*map(_midpoints, columns)] if self.method == "centers" else columns, shares
        )
        exact, size = geometry.is_exact, len(geometry.weights)
        total = geometry.spread[exact].sum()
        if geometry.own:
            spread, coefficients = _exact_axes(geometry, k)
        else:
            spread, axes = geometry.principal_axes()
        if (rank := int((spread > 16 * EPS * spread[0]).sum())) < k:
            raise ValueError(
                f"n_components={k}, and the units vary in only {rank} directions. Ask for fewer, "
                "or standardise variables whose scales differ vastly."
            )
        owner, self._functions = np.eye(len(columns))[geometry.variable], {}
        if geometry.own:
            coefficients /= np.sqrt(spread[:, None])
            axes = (coefficients @ geometry.vectors[: geometry.n] * exact).T
        means = axes[geometry.is_position, :k]
        signs = np.where(means[np.abs(means).argmax(0), np.arange(k)] < 0, -1, 1)
        self._axes = axes[:, :k] * signs
        parts, self._offset = owner.T @ self._axes**2, geometry.origin @ self._axes
        for i, j in enumerate(geometry.own):
            shapes = jax.tree.map(itemgetter(i), geometry.points.shapes)
            rows = [pad(x, size) for x in coefficients * signs[:, None]]
            self._functions[j] = [compute(_shape_sum, shapes, x) for x in rows]
            products = self._shape_scores(columns[j], self._functions[j])
            parts[j] += np.einsum("kn,nk->k", coefficients * signs[:, None], products)
            self._offset += shares @ products
            total += compute(_shape_variance, shapes, geometry.weights)
        self._bases, self._columns, self._shares = geometry.bases, columns, shares
        self._remember_variables(X, list(table.columns))
        names = self.get_feature_names_out()
        self.explained_variance_, self.explained_variance_ratio_ = spread[:k], spread[:k] / total
        self.contributions_ = pd.DataFrame(parts, table.columns, names)
        numeric = [column.kind != "modal" for column in columns]
        firsts = np.searchsorted(geometry.variable, np.flatnonzero(numeric))
        self.loadings_ = pd.DataFrame(self._axes[firsts], table.columns[numeric], names)
        return self

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """`PC1`, `PC2` and so on."""
        return np.array([f"PC{i + 1}" for i in range(self._axes.shape[1])], object)

    def _shape_scores(self, column: Column, functions: list[Knots]) -> np.ndarray:
        bins, n = flat_bins(column.cells), len(column.cells)
        return np.column_stack(
            [compute(_inner_with, bins, f, n=padded_size(n))[:n] for f in functions]
        )

    def _scores(self, columns: list[Column]) -> np.ndarray:
        centres = [*map(_midpoints, columns)] if self.method == "centers" else columns
        scores = vectors_of(centres, self._bases)[0] @ self._axes - self._offset
        return scores + sum(self._shape_scores(columns[j], x) for j, x in self._functions.items())

    def transform(self, X: Any) -> pd.DataFrame:
        """Each unit's score on each component: a number, or an interval with `"centers"`."""
        table = self._same_table(X)
        columns, names = self._checked(table), self.get_feature_names_out()
        scores = self._scores(columns)
        if self.method == "mallows":
            return pd.DataFrame(scores, table.index, names)
        ranges = np.column_stack([x.cells.fields[1] - x.cells.fields[0] for x in columns])
        half = ranges @ np.abs(self._axes) / 2
        bounds = zip(names, (scores - half).T, (scores + half).T, strict=True)
        return pd.DataFrame({name: intervals(*pair) for name, *pair in bounds}, table.index)

    def effects(self, levels: Any = (0, 0.05, 0.25, 0.5, 0.75, 0.95, 1)) -> pd.DataFrame:
        """The mean histograms' quantiles, and how one standard deviation of a score moves them.

        Rows are `(variable, level)`, for numeric variables. The same change at all levels shifts a
        histogram, and one that grows with the level widens it.
        """
        check_is_fitted(self)
        levels, names = np.atleast_1d(np.asarray(levels, float)), self.get_feature_names_out()
        if not ((levels >= 0) & (levels <= 1)).all():
            raise ValueError(f"levels must be between 0 and 1, not {levels!r}.")
        scores = self._scores(self._columns) / np.sqrt(self.explained_variance_)
        weights = self._shares[:, None] * np.column_stack([np.ones(len(scores)), scores])
        numeric = [column for column in self._columns if column.kind != "modal"]
        parts = [per_cell(core.quantile, column.cells, levels).T @ weights for column in numeric]
        index = pd.MultiIndex.from_product(
            [self.loadings_.index.to_flat_index(), levels], names=["variable", "level"]
        )
        return pd.DataFrame(np.reshape(parts, (-1, len(names) + 1)), index, ["mean", *names])

    def summary(self) -> Summary:
        """Each component's variance, and each variable's contribution and loading."""
        check_is_fitted(self)
        ratio = self.explained_variance_ratio_
        columns = {
            "variance": self.explained_variance_,
            "share": ratio,
            "cumulative": ratio.cumsum(),
        }
        notes = (
            f"Contributions\n{table_text(self.contributions_.round(3))}\n\n"
            f"Loadings of the means\n{table_text(self.loadings_.round(3))}"
        )
        heading = f"Principal components of {len(self._shares):,} units, method {self.method}"
        return Summary(heading, pd.DataFrame(columns, self.get_feature_names_out()), notes)
