"""Densities as plain features, and back: Hellinger's roots, log-ratios, log quantile densities."""

from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import softmax
from sklearn.base import TransformerMixin
from sklearn.utils.validation import check_is_fitted

from sda_jax import core
from sda_jax.models.base import SymbolicEstimator
from sda_jax.models.preprocessing import MOST_RESOLUTION
from sda_jax.runtime import check_choice, check_count
from sda_jax.tables.arguments import Table, Target
from sda_jax.tables.densities.smooth import smooth_cdfs
from sda_jax.tables.frames import require_variables
from sda_jax.tables.sources.batch import Batch
from sda_jax.tables.sources.whole import whole_columns, whole_source
from sda_jax.variables import (
    HISTOGRAM,
    Column,
    HistogramArray,
    Members,
    Ragged,
    cell_namer,
    ends,
    histograms,
    label,
    per_cell,
    refuse,
    tail_levels,
)

# The grid follows the mixture of at most so many cells.
_MIXED_CELLS = 512


def _edges_for(column: Column, resolution: int) -> np.ndarray:
    """Edges from the lowest value to the highest, which crowd where the cells have their mass."""
    column.require(column.type.numeric, "they have no density. Leave it out")
    lowest, highest = ends(column.cells)
    if lowest.min() == highest.max():
        raise ValueError(f"Variable {label(column.name)} has only one value. Leave it out.")
    rows = np.random.default_rng(0).permutation(len(lowest))[:_MIXED_CELLS]
    everyone = Members(np.ones(len(rows)), np.zeros(len(rows), np.int64))
    mixture = HISTOGRAM.mixtures(column.cells.take(rows).with_records(None), everyone)
    quantiles = per_cell(core.quantile, mixture, tail_levels(resolution)[1:-1])[0]
    edges = np.unique([lowest.min(), *quantiles, highest.max()])
    # A part of the edges is spread evenly, so that no bin in a tail is very wide.
    ranks, places = np.linspace(0, 1, len(edges)), (edges - edges[0]) / np.ptp(edges)
    return np.interp(np.linspace(0, 1, resolution + 1), 0.75 * ranks + 0.25 * places, edges)


class _Grid(NamedTuple):
    """One variable's edges, and the share of the uniform density that logarithms get first."""

    edges: np.ndarray
    uniform: float

    @property
    def widths(self) -> np.ndarray:
        """Each bin's share of the range."""
        return np.diff(self.edges) / (self.edges[-1] - self.edges[0])

    @property
    def levels(self) -> np.ndarray:
        """The levels of a quantile density, which are as many as the edges."""
        return tail_levels(len(self.edges) - 1)

    def masses(self, cells: Ragged) -> np.ndarray:
        """Each smoothed cell's mass in each bin. The outer bins also take what lies beyond them."""
        shares = smooth_cdfs(cells, self.edges[1:-1])
        return np.maximum(np.diff(shares, prepend=0, append=1), 0)

    def mixed(self, masses: np.ndarray) -> np.ndarray:
        """The masses with their uniform part."""
        return (1 - self.uniform) * masses + self.uniform * self.widths

    def unmixed(self, masses: np.ndarray) -> np.ndarray:
        """Relative masses without their uniform part."""
        return np.maximum(masses - self.uniform * self.widths, 0)


def _roots(masses: np.ndarray, grid: _Grid) -> np.ndarray:
    return np.sqrt(masses / 2)


def _from_roots(features: np.ndarray, grid: _Grid) -> HistogramArray:
    return histograms(grid.edges, np.maximum(features, 0) ** 2)


def _log_ratios(masses: np.ndarray, grid: _Grid) -> np.ndarray:
    logs = np.log(grid.mixed(masses) / grid.widths)
    return (logs - (logs @ grid.widths)[:, None]) * np.sqrt(grid.widths)


def _from_log_ratios(features: np.ndarray, grid: _Grid) -> HistogramArray:
    masses = softmax(features / np.sqrt(grid.widths) + np.log(grid.widths), axis=1)
    return histograms(grid.edges, grid.unmixed(masses))


def _log_quantile_densities(masses: np.ndarray, grid: _Grid) -> np.ndarray:
    cells = histograms(np.append(0, grid.widths.cumsum()), grid.mixed(masses)).rows
    gaps, steps = np.diff(per_cell(core.quantile, cells, grid.levels)), np.diff(grid.levels)
    return np.log(np.maximum(gaps, np.finfo(float).eps) / steps) * np.sqrt(steps)


def _from_log_quantile_densities(features: np.ndarray, grid: _Grid) -> HistogramArray:
    steps, (lowest, highest) = np.diff(grid.levels), grid.edges[[0, -1]]
    gaps = softmax(features / np.sqrt(steps) + np.log(steps), axis=1)
    edges = lowest + (highest - lowest) * np.pad(gaps.cumsum(axis=1), [(0, 0), (1, 0)])
    return histograms(edges.clip(lowest, highest), np.maximum(steps - grid.uniform * gaps, 0))


class _Transform(NamedTuple):
    """Features from the masses in a grid's bins, and cells from features."""

    forward: Callable[[np.ndarray, _Grid], np.ndarray]
    inverse: Callable[[np.ndarray, _Grid], HistogramArray]


_TRANSFORMS = {
    "hellinger": _Transform(_roots, _from_roots),
    "clr": _Transform(_log_ratios, _from_log_ratios),
    "lqd": _Transform(_log_quantile_densities, _from_log_quantile_densities),
}


class DensityFeatures(TransformerMixin, SymbolicEstimator):
    """Plain features from each cell's smooth density, which any model can take and give back.

    `fit` chooses a grid for each variable, which is finest where its cells have most mass. Mass
    beyond the training range counts in the outermost bin.

    Parameters
    ----------
    kind : {"hellinger", "clr", "lqd"}
        `"hellinger"` gives √(mass/2) for each bin, so that distances are Hellinger distances.
        `"clr"` gives the centred log-ratio, whose distances are Aitchison's. `"lqd"` gives the log
        quantile density of Petersen and Müller (2016).
    resolution : int
        The number of features for each variable.
    uniform : float
        The share of a uniform density that `"clr"` and `"lqd"` mix in, so that logarithms are
        finite. `inverse_transform` takes it out again.

    Attributes
    ----------
    edges_ : DataFrame
        The grid, with a column for each variable.

    Examples
    --------
    >>> import sda_jax as sda
    >>> table = pd.DataFrame({"x": sda.intervals([0, 2], [1, 3])})
    >>> a, b = DensityFeatures().fit_transform(table).to_numpy()
    >>> print(round(np.linalg.norm(a - b), 2))
    1.0
    """

    def __init__(
        self,
        kind: Literal["hellinger", "clr", "lqd"] = "hellinger",
        *,
        resolution: int = 64,
        uniform: float = 0.01,
    ) -> None:
        self.kind = kind
        self.resolution = resolution
        self.uniform = uniform

    def fit(self, X: Table, y: Target | None = None) -> Self:
        """Choose each variable's grid.

        Parameters
        ----------
        X : DataFrame or core cells
            Numeric variables without missing cells.
        y : ignored

        Returns
        -------
        self
            The fitted estimator.
        """
        check_choice("kind", self.kind, list(_TRANSFORMS))
        check_count("resolution", self.resolution, least=2, most=MOST_RESOLUTION)
        if not 0 < self.uniform < 1:
            raise ValueError(f"uniform must lie between 0 and 1, not {self.uniform!r}.")
        source = whole_source(X)
        edges = [_edges_for(column, self.resolution) for column in whole_columns(source)]
        self.edges_ = pd.DataFrame(np.transpose(edges), columns=source.names)
        self._transform, self._grids = (
            _TRANSFORMS[self.kind],
            [_Grid(x, self.uniform) for x in edges],
        )
        self._remember(source)
        return self

    def _features(self, batch: Batch) -> pd.DataFrame:
        pairs = zip(batch.complete_columns(), self._grids, strict=True)
        features = [self._transform.forward(grid.masses(x.cells), grid) for x, grid in pairs]
        return pd.DataFrame(np.hstack(features), batch.table.index, self.get_feature_names_out())

    def transform(self, X: Table) -> pd.DataFrame:
        """Turn each unit into plain features.

        Parameters
        ----------
        X : DataFrame, core cells or TableParts

        Returns
        -------
        DataFrame
            A row of numbers for each unit.
        """
        return self._new_units(X).per_unit(self._features)

    def inverse_transform(self, X: pd.DataFrame | ArrayLike) -> pd.DataFrame:
        """Turn any features, such as averages or a model's predictions, into valid histograms.

        Parameters
        ----------
        X : DataFrame or array
            A row of features for each unit.

        Returns
        -------
        DataFrame
            A column of histograms for each variable.
        """
        names, features = pd.Index(self.get_feature_names_out()), pd.DataFrame(X)
        if features.columns.isin(names).any():
            require_variables(features.columns, names, "X")
            features = features[names]
        if features.shape[1] != len(names):
            raise ValueError(f"X has {features.shape[1]} features, and needs {len(names)}.")
        values, where = features.to_numpy(float), cell_namer(features.index)
        problem = "a feature is missing or infinite. Drop such units."
        refuse(~np.isfinite(values).all(axis=1), where, problem)
        parts = zip(np.hsplit(values, len(self._grids)), self._grids, strict=True)
        cells = [self._transform.inverse(*part) for part in parts]
        return pd.DataFrame(dict(enumerate(cells)), features.index).set_axis(
            self.edges_.columns, axis=1
        )

    def get_feature_names_out(self, input_features: Sequence[str] | None = None) -> np.ndarray:
        """Name the features.

        Parameters
        ----------
        input_features : ignored

        Returns
        -------
        ndarray of str
            Each name is that of its variable, with a number.
        """
        check_is_fitted(self)
        bins = range(len(self.edges_) - 1)
        return np.array([f"{name}_{i}" for name in self._variables for i in bins], object)
