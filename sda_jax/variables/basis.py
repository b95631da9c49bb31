"""The coordinates of one variable's cells in the Mallows geometry."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
import pandas as pd

from sda_jax import core
from sda_jax.core.cells import centered
from sda_jax.core.geometry import knots_of_bins
from sda_jax.runtime import by_group, compute, launch, pad, padded_size, stable_order
from sda_jax.variables.batches import (
    TOLERANCE,
    common_grid,
    flat_bins,
    padded_batches,
    shared_weights,
)
from sda_jax.variables.categories import ModalDtype
from sda_jax.variables.category_geometry import category_vectors, require_comparable
from sda_jax.variables.columns import Column, refuse_kinds
from sda_jax.variables.ragged import Ragged

# The linear pieces that stand in for cells with own weights, until a result is made exact.
RESOLUTION = 16


def tail_levels(pieces: int) -> np.ndarray:
    """Levels from 0 to 1 that crowd towards the tails."""
    return (1 - np.cos(np.linspace(0, np.pi, pieces + 1))) / 2


def _coordinates(cells: core.Histograms, grid: Any, on_grid: bool) -> tuple[Any, Any]:
    shapes = centered(cells)
    vector = (core.embed if on_grid else core.project)(shapes, grid)
    missed = 0 if on_grid else jnp.maximum(core.variance(cells) - vector.norms(), 0)
    mean = core.mean(cells)
    return jnp.concatenate([mean, vector.vector[:, 0]], axis=1), (missed + 0 * mean)[:, 0]


class Basis(NamedTuple):
    """One variable's coordinates: the mean, and the centred cell's pieces between `grid`'s levels.

    `kept` are those that are not always 0. If `exact`, they held all of the fitted cells. For
    categories, `grid` holds their names, and each has its weight as a coordinate like the mean:
    cumulative if they are `ordered`, and divided by `scale`.
    """

    grid: np.ndarray
    kept: np.ndarray
    exact: bool
    ordered: bool = False
    scale: float = 1.0

    @classmethod
    def of(cls, column: Column, resolution: int) -> "Basis":
        """The levels that the cells share, or else some that crowd towards the tails."""
        if column.kind == "modal":
            order, scale = column.modal_dtype.order, column.modal_dtype.scale
            names = pd.unique(column.cells.fields[0]) if order is None else np.array(order, object)
            return cls(names, np.zeros(len(names), int), True, order is not None, scale)
        grid, exact = common_grid([column.cells]), True
        if grid is None:
            grid, exact = tail_levels(resolution), False
        pieces = np.diff(grid) > 0
        used = np.r_[True, pieces & (pieces.sum() > 1), pieces & (column.kind != "number")]
        return cls(grid, np.flatnonzero(used), exact)

    def same_levels(self, other: "Basis") -> bool:
        """Whether two bases of numeric cells have the same coordinates, to rounding."""
        alike = self.grid.shape == other.grid.shape and np.array_equal(self.kept, other.kept)
        return alike and bool(np.abs(self.grid - other.grid).max() <= TOLERANCE)

    def names(self) -> list[str]:
        """A word for each coordinate."""
        if self.grid.dtype == object:
            return [f"up_to_{name}" if self.ordered else name for name in self.grid]
        pieces = [f"{word}{i}" for word in ("height", "slope") for i in range(len(self.grid) - 1)]
        return [["mean", *pieces][i] for i in self.kept]

    def fill(self, column: Column, vectors: np.ndarray) -> np.ndarray:
        """Write the cells' coordinates, and give the squared distances that they miss."""
        cells, missed = column.cells, np.empty(len(column.cells))
        if (self.grid.dtype == object) != (column.kind == "modal"):
            refuse_kinds([column], [column.kind], "in the fit it did not")
        if column.kind == "modal":
            dtype = ModalDtype(self.grid if self.ordered else None, self.scale)
            require_comparable(column, dtype)
            vectors[:] = category_vectors(cells, dtype, self.grid)
            unseen = ~pd.Index(cells.fields[0], object).isin(self.grid)
            return cells.reduce(np.add, unseen * (cells.fields[1] / self.scale) ** 2)
        shared = shared_weights(cells) is not None
        on_grid = shared and np.array_equal(common_grid([cells]), self.grid)  # type: ignore[arg-type]
        for batch in padded_batches([cells], shared):
            found, lost = compute(_coordinates, batch.cells, self.grid, on_grid=on_grid)
            n, rest = len(batch.rows), np.delete(np.arange(found.shape[1]), self.kept)
            vectors[batch.span] = found[:n, self.kept] if len(rest) else found[:n]
            missed[batch.span] = lost[:n] + (found[:n, rest] ** 2).sum(1)
        return missed


def common_basis(bases: list[Basis]) -> Basis:
    """One variable's basis for several batches. It is exact if they share their levels."""
    first = bases[0]
    if first.grid.dtype == object:
        names = pd.unique(np.concatenate([basis.grid for basis in bases]))
        return first._replace(grid=names, kept=np.zeros(len(names), int))
    return first._replace(exact=all(basis.exact and first.same_levels(basis) for basis in bases))


def _vectors(cells: core.Histograms, grid: Any) -> Any:
    return core.embed(cells, grid).vector.reshape(len(cells.lower), -1)


def embedding(columns: Sequence[Ragged], grid: np.ndarray) -> np.ndarray:
    """One vector for each unit of complete columns whose shared levels are all in `grid`."""
    parts = padded_batches(columns, shared=True)
    return np.concatenate([compute(_vectors, b.cells, grid)[: len(b.rows)] for b in parts])


class Space(NamedTuple):
    """One variable's cells, padded, with the sort orders that `Knots.sums` takes."""

    cells: core.Embedded | core.Knots
    order: np.ndarray | None = None
    group_order: np.ndarray | None = None


def space_of(column: Column, groups: np.ndarray) -> Space:
    """Complete cells as `Knots` if they are histograms with own weights, or else as `Embedded`."""
    cells, size = column.cells, padded_size(len(column.cells))
    if column.kind == "modal":
        return Space(core.Embedded(pad(category_vectors(cells, column.modal_dtype), size)))
    if (grid := common_grid([cells])) is not None:
        return Space(core.Embedded(pad(embedding([cells], grid), size)))
    bins = flat_bins(cells)
    order = stable_order(bins.start)
    return Space(launch(knots_of_bins, bins, n=size), order, by_group(order, groups[bins.unit]))
