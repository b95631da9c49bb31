"""What regressions on quantile functions share: their data, moments and bootstrap."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import starmap
from operator import itemgetter
from typing import Any, NamedTuple

import jax
import numpy as np
import pandas as pd
from jax import Array

from sda_jax import core
from sda_jax.core.geometry import Moments, cell_moments, merge_moments
from sda_jax.core.numerics import block_size
from sda_jax.core.regression import regression_moments
from sda_jax.models.base import in_parts
from sda_jax.models.regression.baseline import response_variance
from sda_jax.runtime import HERE, Block, Placement, cast, compute, pad, padded_size
from sda_jax.tables.frames import complete_columns
from sda_jax.tables.grouping import weights_of
from sda_jax.tables.parts import TableParts, located, unit_names, unit_weights
from sda_jax.tables.pytrees import as_one_variable, checked_cells, is_pytree, pytree_shape, table_of
from sda_jax.tables.targets import like_the_table, target_of
from sda_jax.variables import Column, Kind, common_grid, ends, padded_batches, per_cell

RESAMPLES_AT_ONCE = 250
BATCH_UNITS = 2**14
# Gives the weights of the units at some positions, on its last axis, padded to a size.
Weigher = Callable[[np.ndarray, int], np.ndarray]


class Piece(NamedTuple):
    """The units at `rows`: their predictors and then their response, as cells or two pytrees."""

    rows: np.ndarray
    cells: list[Any]

    def bounds(self, with_means: bool) -> list[Any]:
        """The supports of the predictors and of the response, and the predictors' means."""
        if is_pytree(self.cells[0]):
            return compute(_pytree_bounds, *self.cells, with_means=with_means)
        lower, upper = (np.column_stack(x) for x in zip(*map(ends, self.cells), strict=True))
        found = [core.Intervals(lower[:, j], upper[:, j]) for j in (slice(-1), -1)]
        means = (per_cell(core.mean, cells) for cells in self.cells[:-1])
        return [*found, np.hstack(list(means))] if with_means else found


@dataclass(frozen=True)
class RegressionData:
    """This process's checked `pieces` and weights, and the count of all weighted units.

    `response` is that of the pieces, as a table of one column or as a pytree. Cells are centred in
    float64, and their products are then summed in `dtype`.
    """

    pieces: Iterable[Piece]
    response: TableParts | core.Histograms | core.Intervals
    names: list[Any]
    kinds: list[Kind]
    weights: np.ndarray
    where: Placement
    dtype: str
    n_units: int

    def own_weights(self, rows: np.ndarray, size: int) -> np.ndarray:
        """The `Weigher` of the data themselves."""
        return pad(self.weights[rows], size)

    @property
    def whole(self) -> bool:
        """Whether all units are in this process's memory."""
        return not isinstance(self.response, TableParts) or self.response.whole

    def response_variance(self) -> float:
        """The response's mean squared distance to its barycenter."""
        if isinstance(response := self.response, TableParts):
            return response_variance(response, self.weights)
        return response_variance(TableParts(table_of(as_one_variable(response))), self.weights)

    def moments(self, weigh: Weigher | None, mirrored: bool) -> Moments:
        """The `cell_moments`, under the units' own weights or those of `weigh`."""
        blocks = self.blocks(weigh or self.own_weights, mirrored)
        options = {"mirrored": mirrored, "dtype": self.dtype}
        return self.where.total(_moments, blocks, merge=merge_moments, **options)

    def blocks(self, weigh: Weigher, mirrored: bool) -> Iterator[Block]:
        """Batches of cells, or two pytrees, with their weights and any grid of their levels."""
        for rows, cells in self.pieces:
            if is_pytree(cells[0]):
                yield Block(cells, weigh(rows, len(rows)), (None,))
                continue
            grid = common_grid(cells, mirrored=mirrored)
            for batch in padded_batches(cells, shared=grid is not None, pairs=grid is None):
                weights = weigh(rows[batch.span], len(batch.cells.lower))
                yield Block(batch.cells, weights, (grid,))

    def over_bounds(
        self,
        function: Callable[..., Any],
        *args: Any,
        weigh: Weigher | None = None,
        with_means: bool = False,
        **options: Any,
    ) -> Any:
        """`Placement.total` of `function(Piece.bounds, weights, *args)`."""
        weigh = weigh or self.own_weights

        def blocks() -> Iterator[Block]:
            for piece in self.pieces:
                bounds = piece.bounds(with_means)
                size = min(padded_size(len(piece.rows)), block_size(BATCH_UNITS))
                for first in range(0, len(piece.rows), size):
                    rows, cells = jax.tree.map(
                        itemgetter(slice(first, first + size)), (piece.rows, bounds)
                    )
                    yield Block(jax.tree.map(partial(pad, size=size), cells), weigh(rows, size))

        return self.where.total(function, blocks(), *args, **options)

    def resamplers(self, count: int, seed: int) -> Iterator[Weigher]:
        """At least `count` bootstrap samples of the units, in equal stacks."""
        size, processes = RESAMPLES_AT_ONCE, self.where.processes
        if isinstance(self.pieces, list) and is_pytree(self.pieces[0].cells[0]):
            size = max(1, min(size, 2**25 // len(self.weights)))  # all units are one batch
        shares = processes.joined(np.array([np.count_nonzero(self.weights)])) / self.n_units
        common, own = np.random.default_rng(seed), np.random.default_rng([seed, 1, processes.index])
        for _ in range(0, count, size):
            draws = common.multinomial(self.n_units, shares, size)[:, processes.index]
            yield _Resampler(self.weights, draws, own)


class _Resampler:
    """Draws units with replacement, batch by batch, without holding the counts of all units."""

    def __init__(self, weights: np.ndarray, draws: np.ndarray, rng: np.random.Generator) -> None:
        self._weights, self._rng = weights, rng
        self._units_left = np.count_nonzero(weights)
        self._draws_left = draws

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


def _moments(cells: Any, weights: Array, grid: Any, mirrored: bool, dtype: str) -> Moments:
    if isinstance(cells, list):
        return regression_moments(cells[0], cells[1], weights, grid, mirrored, dtype)
    return cell_moments(cells, weights, grid, mirrored, dtype)


def _pytree_bounds(x: Any, y: Any, with_means: bool) -> list[Any]:
    x, y = cast((x, y), float)
    return [core.support(x), core.support(y), *[core.mean(x)] * with_means]


def pytree_kind(cells: Any) -> Kind:
    """What core cells hold."""
    return "histogram" if isinstance(cells, core.Histograms) else "interval"


class _Batches:
    """The checked columns of each batch of a table, and of its response."""

    def __init__(self, X: TableParts, y: Any) -> None:
        self._X, self._y = X, y
        beside = X.stored and isinstance(y, TableParts) and y.stored and len(y.columns) == 1
        if not (beside and X.source.batches_like(y.source)):
            self._y = target_of(y, unit_names(X))

    def columns(self) -> Iterator[tuple[slice, list[Column]]]:
        responses = self._y.batches() if isinstance(self._y, TableParts) else None
        for span, table in located(self._X):
            y = self._y.iloc[span] if responses is None else target_of(next(responses), table.index)
            yield span, [*complete_columns(table), *complete_columns(y.to_frame())]

    @property
    def response(self) -> TableParts:
        """The response as a table in the same place as the predictors."""
        stored = isinstance(self._y, TableParts)
        return replace(self._X, source=self._y.source if stored else self._y.to_frame())

    def __iter__(self) -> Iterator[Piece]:
        return starmap(_piece, self.columns())


def _piece(span: slice, columns: list[Column]) -> Piece:
    return Piece(np.arange(span.start, span.stop), [column.cells for column in columns])


def _of_pytrees(X: Any, y: Any, sample_weight: Any, dtype: str) -> RegressionData:
    shape = pytree_shape(X)
    if len(shape) != 2 or pytree_shape(y) != shape[:1] or 0 in shape:
        raise ValueError(
            f"X and y must hold (n, p) and (n,) cells, not {shape} and {pytree_shape(y)}."
        )
    weights = None if sample_weight is None else np.asarray(sample_weight)
    weights = weights_of(pd.DataFrame(index=pd.RangeIndex(shape[0])), weights, "sample_weight")
    names = [*(f"x{j}" for j in range(shape[1])), "y"]
    kinds = [*[pytree_kind(X)] * shape[1], pytree_kind(y)]
    X, y, n_units = checked_cells(X), checked_cells(y, "y"), int(np.count_nonzero(weights))
    pieces = [Piece(np.arange(shape[0]), [X, y])]
    return RegressionData(pieces, y, names, kinds, weights, HERE, dtype, n_units)


@contextmanager
def regression_data(X: Any, y: Any, sample_weight: Any, dtype: Any) -> Iterator[RegressionData]:
    """A checked table and column, or two pytrees, for work in which all processes take part."""
    if is_pytree(X) != is_pytree(y):
        raise TypeError("Pass X and y both as pandas objects, or both as core pytrees.")
    dtype = HERE.with_dtype(dtype).dtype
    if is_pytree(X):
        yield _of_pytrees(X, y, sample_weight, dtype)
        return
    with in_parts(X) as parts:
        all_batches = _Batches(parts, like_the_table(y, X))
        span, columns = next(all_batches.columns())
        weights = unit_weights(parts, sample_weight)
        yield RegressionData(
            all_batches if parts.stored else [_piece(span, columns)],
            all_batches.response,
            [column.name for column in columns],
            [column.kind for column in columns],
            weights,
            parts.placement,
            dtype,
            int(parts.processes.summed(np.count_nonzero(weights))),
        )
