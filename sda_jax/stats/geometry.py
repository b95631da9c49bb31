"""A table's units as vectors, and what those vectors miss of cells with their own weights."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
import pandas as pd

from sda_jax import core
from sda_jax.core.distribution import centered
from sda_jax.stats.shapes import stacked_shapes
from sda_jax.tables.backend import aligned, compute, pad, padded_size, require_memory
from sda_jax.tables.categories import weight_matrix
from sda_jax.tables.columns import Column, refuse_kinds
from sda_jax.tables.convert import batches, common_grid, shared_weights
from sda_jax.tables.validation import EPS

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
    categories, `grid` holds their names, and each has its weight as a coordinate like the mean.
    """

    grid: np.ndarray
    kept: np.ndarray
    exact: bool

    @classmethod
    def of(cls, column: Column, resolution: int) -> "Basis":
        """The levels that the cells share, or else some that crowd towards the tails."""
        if column.kind == "modal":
            names = pd.unique(column.cells.fields[0])
            return cls(names, np.zeros(len(names), int), True)
        grid, exact = common_grid([column.cells]), True
        if grid is None:
            grid, exact = tail_levels(resolution), False
        pieces = np.diff(grid) > 0
        used = np.r_[True, pieces & (pieces.sum() > 1), pieces & (column.kind != "number")]
        return cls(grid, np.flatnonzero(used), exact)

    def names(self) -> list[str]:
        """A word for each coordinate."""
        if self.grid.dtype == object:
            return list(self.grid)
        pieces = [f"{word}{i}" for word in ("height", "slope") for i in range(len(self.grid) - 1)]
        return [["mean", *pieces][i] for i in self.kept]

    def fill(self, column: Column, vectors: np.ndarray) -> np.ndarray:
        """Write the cells' coordinates, and give the squared distances that they miss."""
        cells, missed = column.cells, np.empty(len(column.cells))
        if (self.grid.dtype == object) != (column.kind == "modal"):
            refuse_kinds([column], [column.kind], "in the fit it did not")
        if column.kind == "modal":
            vectors[:] = weight_matrix(cells, self.grid)[0]
            unseen = ~pd.Index(cells.fields[0], object).isin(self.grid)
            return cells.reduce(np.add, unseen * cells.fields[1] ** 2)
        shared = shared_weights(cells) is not None
        on_grid = shared and np.array_equal(common_grid([cells]), self.grid)  # type: ignore[arg-type]
        for batch in batches([cells], shared):
            found, lost = compute(_coordinates, batch.cells, self.grid, on_grid=on_grid)
            n, rest = len(batch.rows), np.delete(np.arange(found.shape[1]), self.kept)
            vectors[batch.span] = found[:n, self.kept] if len(rest) else found[:n]
            missed[batch.span] = lost[:n] + (found[:n, rest] ** 2).sum(1)
        return missed


def vectors_of(
    columns: Sequence[Column], bases: Sequence[Basis], size: int | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """The units' coordinates with `size` rows, and each cell's missed squared distance."""
    n, ends = len(columns[0].cells), np.cumsum([len(basis.kept) for basis in bases])
    what = f"A table of {n:,} units by {ends[-1]:,} coordinates"
    require_memory(2 * n * int(ends[-1]), what, "Leave out variables that name the units.")
    vectors = aligned((size or n, ends[-1]))
    blocks = np.hsplit(vectors[:n], ends[:-1])
    missed = list(map(Basis.fill, bases, columns, blocks))
    return vectors, np.column_stack(missed)


@dataclass(frozen=True)
class Geometry:
    """Complete columns as padded `vectors` around their weighted mean, `origin`.

    `missed` holds each cell's squared distance from its vector. `variable` numbers each
    coordinate's column, and `spread` is its weighted sum of squares.
    """

    columns: list[Column]
    bases: list[Basis]
    weights: np.ndarray
    vectors: np.ndarray
    origin: np.ndarray
    missed: np.ndarray
    variable: np.ndarray
    spread: np.ndarray

    @property
    def n(self) -> int:
        """The number of units."""
        return len(self.missed)

    @property
    def own(self) -> list[int]:
        """The variables whose cells have their own weights."""
        return [j for j, basis in enumerate(self.bases) if not basis.exact]

    @property
    def is_position(self) -> np.ndarray:
        """Whether each coordinate is a mean, and not a part of a centred cell."""
        return np.concatenate([basis.kept == 0 for basis in self.bases])

    @property
    def is_exact(self) -> np.ndarray:
        """Whether each coordinate is among those of `points`."""
        return self.is_position | ~np.isin(self.variable, self.own)

    def principal_axes(self) -> tuple[np.ndarray, np.ndarray]:
        """The vectors' inertia along each principal axis, largest first, and those as columns."""
        units, weights = self.vectors[: self.n], self.weights[: self.n, None]
        if self.n <= 4 * units.shape[1]:
            _, roots, axes = np.linalg.svd(np.sqrt(weights) * units, full_matrices=False)
            return roots**2, axes.T
        spread, axes = np.linalg.eigh(
            units.T @ (units if (weights == 1).all() else weights * units)
        )
        return np.maximum(spread[::-1], 0), axes[:, ::-1]

    @cached_property
    def points(self) -> core.Points:
        """The units exactly, with a shape for each of the `own` variables."""
        if not self.own:
            return core.Points(self.vectors)
        size = len(self.vectors)
        shapes = stacked_shapes([self.columns[j].cells for j in self.own], size)
        return core.Points(pad(self.vectors[:, self.is_exact], size), shapes)


def geometry_of(
    columns: list[Column], weights: np.ndarray, resolution: int = RESOLUTION
) -> Geometry:
    """The vectors of complete columns. A coordinate that varies only by rounding becomes 0."""
    bases, n = [Basis.of(column, resolution) for column in columns], len(weights)
    vectors, missed = vectors_of(columns, bases, padded_size(n))
    variable = np.repeat(np.arange(len(bases)), [len(basis.kept) for basis in bases])
    origin, units = vectors[weights.argmax()].copy(), vectors[:n]
    units -= origin
    units -= (offset := weights @ units / weights.sum())
    vectors[n:], origin = 0, origin + offset
    spread = np.einsum("n,nd,nd->d", weights, units, units)
    magnitude = np.bincount(variable, origin**2 + spread / weights.sum())[variable]
    constant = spread <= (4 * EPS) ** 2 * magnitude * weights.sum()
    vectors[:, constant], spread[constant] = 0, 0
    return Geometry(
        columns, bases, pad(weights, len(vectors)), vectors, origin, missed, variable, spread
    )
