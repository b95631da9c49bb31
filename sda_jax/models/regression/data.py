"""What regressions on quantile functions share: their data, moments and bootstrap."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
import pandas as pd
from jax import Array

from sda_jax import core
from sda_jax.core.dsd import regression_moments
from sda_jax.core.moments import Moments, cell_moments
from sda_jax.models.base import is_pytree, pytree_shape, target_of
from sda_jax.tables.backend import compute, launch, pad
from sda_jax.tables.columns import Column, Kind, column_of, complete_columns, ends
from sda_jax.tables.convert import batches, common_grid, merged, per_cell
from sda_jax.tables.grouping import weights_of

RESAMPLES_AT_ONCE = 250
# Gives the weights of the units at some positions, on its last axis, padded to a size.
Weigher = Callable[[np.ndarray, int], np.ndarray]


@dataclass(frozen=True)
class RegressionData:
    """Checked predictors and then the response, as table columns or as two core pytrees."""

    cells: list[Any]
    names: list[Any]
    kinds: list[Kind]
    weights: np.ndarray

    def own_weights(self, rows: np.ndarray, size: int) -> np.ndarray:
        """The `Weigher` of the data themselves."""
        return pad(self.weights[rows], size)

    def moments(self, weigh: Weigher | None, mirrored: bool) -> Moments:
        """The `cell_moments`, under the units' own weights or those of `weigh`."""
        weigh = weigh or self.own_weights
        if is_pytree(self.cells[0]):
            n = len(self.weights)
            return launch(_pytree_moments, *self.cells, weigh(np.arange(n), n), mirrored=mirrored)
        grid = common_grid(self.cells, mirrored=mirrored)
        return merged(
            launch(
                cell_moments,
                batch.cells,
                weigh(batch.rows, len(batch.cells.lower)),
                grid,
                mirrored=mirrored,
            )
            for batch in batches(self.cells, shared=grid is not None, pairs=grid is None)
        )

    def supports(self) -> tuple[core.Intervals, core.Intervals]:
        """The smallest intervals that hold the predictors' cells, and the response's."""
        if is_pytree(self.cells[0]):
            return compute(_pytree_supports, *self.cells)
        lower, upper = (np.column_stack(x) for x in zip(*map(ends, self.cells), strict=True))
        return core.Intervals(lower[:, :-1], upper[:, :-1]), core.Intervals(
            lower[:, -1], upper[:, -1]
        )

    def means(self) -> np.ndarray:
        """The mean of each of the predictors' cells."""
        if is_pytree(self.cells[0]):
            return compute(_pytree_means, self.cells[0])
        return np.hstack([per_cell(core.mean, cells) for cells in self.cells[:-1]])

    def resamplers(self, count: int, rng: np.random.Generator) -> Iterator[Weigher]:
        """At least `count` bootstrap samples of the units, in equal stacks."""
        size = RESAMPLES_AT_ONCE
        if is_pytree(self.cells[0]):  # it is one batch, so the counts of all units are held
            size = max(1, min(size, 2**25 // len(self.weights)))
        for _ in range(0, count, size):
            yield _Resampler(self.weights, size, rng)


class _Resampler:
    """Draws units with replacement, batch by batch, without holding the counts of all units."""

    def __init__(self, weights: np.ndarray, count: int, rng: np.random.Generator) -> None:
        self._weights, self._rng = weights, rng
        self._units_left = np.count_nonzero(weights)
        self._draws_left = np.full(count, self._units_left)

    def __call__(self, rows: np.ndarray, size: int) -> np.ndarray:
        weights, counts = self._weights[rows], np.zeros((len(self._draws_left), size))
        if len(here := np.flatnonzero(weights)):
            draws = self._rng.binomial(self._draws_left, len(here) / self._units_left)
            self._draws_left -= draws
            self._units_left -= len(here)
            for sample, n in zip(counts, draws, strict=True):
                drawn = np.bincount(self._rng.integers(len(here), size=n), minlength=len(here))
                sample[here] = drawn * weights[here]
        return counts


def in_float64(cells: Any) -> Any:
    """A pytree's leaves in float64; for use under `launch`."""
    return jax.tree.map(lambda leaf: leaf.astype(float), cells)


def _pytree_moments(x: Any, y: Any, weights: Array, mirrored: bool) -> Moments:
    return regression_moments(in_float64(x), in_float64(y), weights, None, mirrored)


def _pytree_supports(x: Any, y: Any) -> tuple[core.Intervals, core.Intervals]:
    return core.support(in_float64(x)), core.support(in_float64(y))


def _pytree_means(x: Any) -> Array:
    return core.mean(in_float64(x))


def pytree_kind(cells: Any) -> Kind:
    """What core cells hold."""
    return "histogram" if isinstance(cells, core.Histograms) else "interval"


def _response(y: Any, table: pd.DataFrame) -> Column:
    response = column_of(target_of(y, table.index))
    response.require_complete()
    return response


def regression_data(X: Any, y: Any, sample_weight: Any) -> RegressionData:
    """Check a table and a column, or two pytrees."""
    if is_pytree(X) != is_pytree(y):
        raise TypeError("Pass X and y both as pandas objects, or both as core pytrees.")
    if not is_pytree(X):
        columns = [*complete_columns(X), _response(y, X)]
        names, _, kinds, cells, *_ = map(list, zip(*columns, strict=True))
        return RegressionData(cells, names, kinds, weights_of(X, sample_weight, "sample_weight"))
    shape = pytree_shape(X)
    if len(shape) != 2 or pytree_shape(y) != shape[:1] or 0 in shape:
        raise ValueError(
            f"X and y must hold (n, p) and (n,) cells, not {shape} and {pytree_shape(y)}."
        )
    weights = None if sample_weight is None else np.asarray(sample_weight)
    return RegressionData(
        [X, y],
        [*(f"x{j}" for j in range(shape[1])), "y"],
        [*[pytree_kind(X)] * shape[1], pytree_kind(y)],
        weights_of(pd.DataFrame(index=pd.RangeIndex(shape[0])), weights, "sample_weight"),
    )
