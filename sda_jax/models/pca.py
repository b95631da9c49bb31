"""Principal components of quantile functions, and of the midpoints of intervals."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax import Array
from jaxtyping import Float
from numpy.typing import ArrayLike
from scipy.sparse.linalg import LinearOperator, eigsh
from sklearn.base import TransformerMixin
from sklearn.utils.validation import check_is_fitted

from sda_jax import core
from sda_jax.core.cells import Bins, Cells
from sda_jax.core.geometry import Knots, Shapes, knots_of_bins, shapes_of
from sda_jax.core.numerics import Leaf
from sda_jax.models.base import SymbolicEstimator
from sda_jax.models.summary import Summary
from sda_jax.runtime import (
    cast,
    check_choice,
    check_count,
    compute,
    in_float64,
    launch,
    pad,
    padded_size,
)
from sda_jax.stats.geometry import Geometry, embedding_of
from sda_jax.stats.shapes import sorted_shapes
from sda_jax.tables.arguments import PerUnit, Table, Target
from sda_jax.tables.on_device import widened
from sda_jax.tables.sources.batch import Batch
from sda_jax.tables.sources.opening import open_source
from sda_jax.tables.sources.vectors import device_vectors, sum_of, vectors_of
from sda_jax.tables.text.screen import table_text
from sda_jax.variables import (
    EPS,
    QuantileBasis,
    Ragged,
    flat_bins,
    flat_size,
    intervals,
    per_cell,
    type_of,
)

# Up to this many units with own weights, all inner products cost less than an iteration does.
FEW_UNITS = 32


@dataclass(frozen=True)
class _OwnVariable:
    """A variable with own weights: its training cells, and their factors in each component."""

    cells: Ragged | Cells
    coefficients: np.ndarray

    @cached_property
    def functions(self) -> list[Knots]:
        """Each component's centred function. Only new units need it."""
        size = len(self.cells)
        if isinstance(self.cells, Ragged):
            size = padded_size(size)
            shapes = sorted_shapes(self.cells, size, flat_size(self.cells))
        else:
            shapes = launch(_shapes_of_cells, self.cells)
        return [launch(_shape_sum, shapes, pad(row, size)) for row in self.coefficients]

    def combined_quantiles(self, levels: np.ndarray, factors: np.ndarray) -> np.ndarray:
        """At each level, the sums of the cells' quantiles times each column of `factors`."""
        if isinstance(self.cells, Ragged):
            return per_cell(core.quantile, self.cells, levels).T @ factors
        return compute(_combined_quantiles, self.cells, levels, factors)

    def scores(self, cells: Ragged) -> np.ndarray:
        """The inner products of centred cells with each component's function."""
        bins, n = flat_bins(cells), len(cells)
        products = [compute(_inner_with, bins, x, n=padded_size(n)) for x in self.functions]
        return np.column_stack(products)[:n]


def _shape_products(geometry: Geometry, weights: np.ndarray) -> Float[np.ndarray, "shapes n"]:
    """For each variable with own weights, its centred cells' products with their weighted sum."""
    n, padded = len(weights), pad(weights, len(geometry.units.weights))
    return compute(core.Points.shape_products, geometry.points, padded, heavy=n > 256)[:, :n]


def _shapes_of_cells(cells: Cells) -> Shapes:
    return shapes_of(core.as_knots(widened(cells)))


def _combined_quantiles(cells: Cells, levels: Array, factors: Float[Array, "n k"]) -> Array:
    return core.quantile(widened(cells), levels[:, None]) @ factors


def _shape_sum(shapes: Shapes, weights: Float[Array, " n"]) -> Knots:
    return Knots(0 * weights, shapes.bins).sums(weights, order=shapes.order)


def _inner_with(bins: Bins, one: Knots, n: int) -> Float[Array, " n"]:
    return knots_of_bins(bins, n).inner_with(one)


def _products_of_cells(cells: Cells, functions: list[Knots]) -> Float[Array, "n k"]:
    knots = core.as_knots(widened(cells))
    return jnp.column_stack([knots.inner_with(one) for one in functions])


def _products_with_scores(
    vectors: Float[Leaf, "n d"], shares: Float[Leaf, " n"], axes: Float[Leaf, "d k"]
) -> Float[Leaf, "d k"]:
    return vectors.T @ (shares[:, None] * (vectors @ axes))


def _exact_axes(geometry: Geometry, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The inertia along the first axes, and the units' coefficients in them, by Lanczos's method.

    It needs only the inner products of all units with one weighted sum at a time.
    """
    units = geometry.units
    n, plain = units.n_own, geometry.points.vectors[: units.n_own]
    roots, shares = np.sqrt(units.weights[:n]), units.weights[:n] / units.total_weight

    def coefficients(vector: np.ndarray) -> np.ndarray:
        return roots * vector - shares * (roots @ vector)

    def apply(vector: np.ndarray) -> np.ndarray:
        weights = coefficients(vector.ravel())
        products = np.asarray(plain @ (weights @ plain)) + _shape_products(geometry, weights).sum(0)
        return roots * (products - shares @ products)

    operator = LinearOperator((n, n), apply, dtype=float)
    if n <= max(FEW_UNITS, 2 * count + 1):
        spread, vectors = np.linalg.eigh(operator @ np.eye(n))
    else:
        _, rough_axes = geometry.principal_axes()
        start = roots * np.asarray(units.values[:n] @ rough_axes[:, :count].sum(1))
        start += 1e-3 * (np.abs(start).mean() or 1) * np.random.default_rng(0).normal(size=n)
        spread, vectors = eigsh(operator, count, which="LA", v0=start, tol=1e-13)
    return spread[::-1][:count], np.array([coefficients(x) for x in vectors.T[::-1][:count]])


def _require_rank(spread: np.ndarray, count: int) -> None:
    rank = int((spread > 16 * EPS * spread[0]).sum())
    if rank < count:
        raise ValueError(
            f"n_components={count}, and the units vary in only {rank} directions. Ask for fewer, "
            "or standardise variables whose scales differ vastly."
        )


def _signs(axes: np.ndarray, geometry: Geometry) -> np.ndarray:
    """For each axis, the sign that makes its largest loading positive."""
    loadings = axes[geometry.is_position]
    largest = loadings[np.abs(loadings).argmax(0), np.arange(axes.shape[1])]
    return np.where(largest < 0, -1, 1)


def _quantiles(basis: QuantileBasis, vectors: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """At each level, the values of the functions whose coordinates are the rows of `vectors`."""
    weight = np.diff(basis.grid)
    every = np.zeros((len(vectors), 1 + 2 * len(weight)))
    every[:, basis.kept] = vectors
    mean, heights, slopes = np.hsplit(every, [1, 1 + len(weight)])
    roots = np.sqrt(np.where(weight > 0, weight, 1))
    centre, half_range = mean + heights / roots, np.sqrt(3) * slopes / roots
    # The functions need not increase, but quantiles are linear in the bounds.
    bins = np.broadcast_arrays(centre - half_range, centre + half_range, weight)
    return per_cell(core.quantile, Ragged.of_blocks(*bins), levels).T


class PCA(TransformerMixin, SymbolicEstimator):
    """Principal component analysis under the Mallows inner product.

    A component is a function of the level t for each variable, and the variances of all components
    add up to the table's Mallows variance. Variables count by their scale, so put a
    `StandardScaler` first if their units differ.

    Parameters
    ----------
    n_components : int
        The number of components to keep.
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
        How each numeric variable's mean changes with each component's score. A joint variable has
        a row for each of its own components.

    Examples
    --------
    >>> import sda_jax as sda
    >>> PCA(2).fit(sda.datasets.load_hematocrit()).explained_variance_ratio_.round(2)
    array([0.96, 0.03])
    """

    def __init__(self, n_components: int = 2, method: str = "mallows") -> None:
        self.n_components = n_components
        self.method = method

    def _check_method(self, table: pd.DataFrame) -> None:
        check_choice("method", self.method, ["mallows", "centers"])
        if self.method != "centers":
            return
        for name, series in table.items():
            found = type_of(series)
            if found is not None and not found.one_bin:
                why = "method='centers' takes intervals and numbers. Use method='mallows'"
                raise found.refusal(name, why)

    def fit(self, X: Table, y: Target | None = None, sample_weight: PerUnit | None = None) -> Self:
        """Find the components. The model keeps any histograms that have their own weights.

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
        check_count("n_components", self.n_components)
        with open_source(X, sample_weight) as source:
            self._check_method(source.head())
            shares = source.weights / source.summed(source.weights.sum())
            geometry = embedding_of(source.weighted(shares)).geometry
            parts, total = (
                self._fit_cells(geometry) if geometry.own else self._fit_vectors(geometry)
            )
        self._bases, self._variable = geometry.bases, geometry.variable
        self._origin, self._n_units = geometry.origin, geometry.units.n_units
        self._remember(source)
        components = self.get_feature_names_out()
        self.explained_variance_ratio_ = self.explained_variance_ / total
        self.contributions_ = pd.DataFrame(parts, source.names, components)
        self.loadings_ = self._loadings(source.names)
        return self

    def _loadings(self, variables: pd.Index) -> pd.DataFrame:
        """The rows of the axes for the mean of each numeric variable and of each component."""
        rows, names = [], []
        for j, (name, basis) in enumerate(zip(variables, self._bases, strict=True)):
            rows += list(np.flatnonzero(self._variable == j)[: len(basis.means)])
            names += [name if each is None else f"{name}: {each}" for each in basis.means]
        if all(name in variables for name in names):
            names = variables[variables.get_indexer(names)]
        return pd.DataFrame(self._axes[rows], names, self.get_feature_names_out())

    def _store_axes(self, geometry: Geometry, spread: np.ndarray, axes: np.ndarray) -> np.ndarray:
        """Keep the axes, and give each variable's share of them in the vectors' coordinates."""
        self.explained_variance_, self._axes = spread, axes
        self._offset = geometry.origin @ axes
        # How one standard deviation of each score moves each coordinate.
        self._moves = axes * np.sqrt(spread)
        self._own: dict[int, _OwnVariable] = {}
        return np.eye(len(geometry.bases))[geometry.variable].T @ axes**2

    def _fit_vectors(self, geometry: Geometry) -> tuple[np.ndarray, float]:
        """Fit to vectors that hold the cells exactly. Give the contributions and the variance."""
        k, midpoints = self.n_components, self.method == "centers"
        analysed = geometry.is_position if midpoints else np.ones(len(geometry.spread), bool)
        spread, found = geometry.principal_axes(np.flatnonzero(analysed) if midpoints else None)
        _require_rank(spread, k)
        axes = np.zeros((len(analysed), k))
        axes[analysed] = found[:, :k]
        parts = self._store_axes(geometry, spread[:k], axes * _signs(axes, geometry))
        if midpoints:  # the ranges are not analysed, but they vary with the scores
            products = sum_of(_products_with_scores, geometry.units, self._axes)
            self._moves = products / np.sqrt(spread[:k])
        return parts, geometry.spread[analysed].sum()

    @in_float64()
    def _fit_cells(self, geometry: Geometry) -> tuple[np.ndarray, float]:
        """Fit to cells with their own weights. Give the contributions and the variance."""
        units, exact = geometry.units, geometry.is_exact
        spread, coefficients = _exact_axes(geometry, self.n_components)
        _require_rank(spread, self.n_components)
        coefficients /= np.sqrt(spread[:, None])
        axes = np.asarray(coefficients @ units.values[: units.n_own] * exact).T
        signs = _signs(axes, geometry)
        coefficients *= signs[:, None]
        parts = self._store_axes(geometry, spread, axes * signs)
        total, shares = geometry.spread[exact].sum(), units.weights[: units.n_own]
        scores = np.stack([_shape_products(geometry, row) for row in coefficients], axis=1)
        parts[geometry.own] += np.einsum("kn,vkn->vk", coefficients, scores)
        self._offset += scores.sum(0) @ shares
        assert geometry.points.shapes is not None
        norms = np.asarray(geometry.points.shapes.norms)[:, : units.n_own]
        total += (norms - _shape_products(geometry, shares)).sum(0) @ shares
        self._own = {j: _OwnVariable(geometry.cells_of(j), coefficients) for j in geometry.own}
        # The units' factors in the mean, and in the move by one standard deviation of each score.
        self._factors = np.column_stack([shares, coefficients.T * np.sqrt(spread)])
        return parts, total

    def get_feature_names_out(self, input_features: Sequence[str] | None = None) -> np.ndarray:
        """Name the components.

        Parameters
        ----------
        input_features : ignored

        Returns
        -------
        ndarray of str
            `PC1`, `PC2` and so on.
        """
        return np.array([f"PC{i + 1}" for i in range(self._axes.shape[1])], object)

    def _scores(self, batch: Batch) -> pd.DataFrame:
        self._check_method(batch.table)
        columns, index = batch.complete_columns(categorical=True), batch.table.index
        vectors, _ = vectors_of(columns, self._bases)
        scores, names = vectors @ self._axes - self._offset, self.get_feature_names_out()
        for j, own in self._own.items():
            scores += own.scores(columns[j].cells)
        if self.method == "mallows":
            return pd.DataFrame(scores, index, names)
        ranges = np.column_stack(
            [upper - lower for lower, upper, _ in (x.cells.fields for x in columns)]
        )
        half = ranges @ np.abs(self.loadings_.to_numpy()) / 2
        bounds = zip(names, (scores - half).T, (scores + half).T, strict=True)
        return pd.DataFrame({name: intervals(lower, upper) for name, lower, upper in bounds}, index)

    def _scores_of_cells(self, batch: Batch) -> Array | core.Intervals:
        self._check_method(batch.head())
        vectors, _ = device_vectors(batch, self._bases, len(batch.weights), on_grid=False)
        scores = vectors @ self._axes - self._offset
        for j, own in self._own.items():
            scores += launch(_products_of_cells, batch.data[:, j], own.functions)
        if self.method == "mallows":
            return scores
        boxes = cast(batch.data, float)
        half = (boxes.upper - boxes.lower) @ np.abs(self.loadings_.to_numpy()) / 2
        return core.Intervals(scores - half, scores + half)

    def transform(self, X: Table) -> pd.DataFrame | Array | core.Intervals:
        """Score each unit on each component.

        Parameters
        ----------
        X : DataFrame, core cells or TableParts

        Returns
        -------
        DataFrame, or for core cells a JAX array or core Intervals
            The scores are numbers, or intervals with `"centers"`.
        """
        return self._for_each_unit(X, self._scores, self._scores_of_cells)

    def effects(self, levels: ArrayLike = (0, 0.05, 0.25, 0.5, 0.75, 0.95, 1)) -> pd.DataFrame:
        """The mean histograms' quantiles, and how one standard deviation of a score moves them.

        The same change at all levels shifts a histogram, and one that grows with the level widens
        it.

        Parameters
        ----------
        levels : array of float
            Levels from 0 to 1.

        Returns
        -------
        DataFrame
            Rows are `(variable, level)`, for numeric variables. Columns are the `mean` and the
            components.
        """
        check_is_fitted(self)
        levels, names = np.atleast_1d(np.asarray(levels, float)), self.get_feature_names_out()
        if not ((levels >= 0) & (levels <= 1)).all():
            raise ValueError(f"levels must be between 0 and 1, not {levels!r}.")
        vectors, parts = np.vstack([self._origin, self._moves.T]), []
        for j, basis in enumerate(self._bases):
            if j in self._own:
                parts.append(self._own[j].combined_quantiles(levels, self._factors))
            elif isinstance(basis, QuantileBasis):
                parts.append(_quantiles(basis, vectors[:, self._variable == j], levels))
        numeric = [isinstance(basis, QuantileBasis) for basis in self._bases]
        variables = self.contributions_.index[numeric].to_flat_index()
        index = pd.MultiIndex.from_product([variables, levels], names=["variable", "level"])
        return pd.DataFrame(np.reshape(parts, (-1, len(names) + 1)), index, ["mean", *names])

    def summary(self) -> Summary:
        """Summarise the fit.

        Returns
        -------
        Summary
            Each component's variance, and each variable's contribution and loading.
        """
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
        heading = f"Principal components of {self._n_units:,} units, method {self.method}"
        return Summary(heading, pd.DataFrame(columns, self.get_feature_names_out()), notes)
