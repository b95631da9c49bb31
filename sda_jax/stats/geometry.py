"""A table's units as vectors, and what those vectors miss of cells with their own weights."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
import pandas as pd

from sda_jax import core
from sda_jax.core.distribution import centered
from sda_jax.stats.category_vectors import category_vectors, require_comparable
from sda_jax.stats.shapes import stacked_shapes
from sda_jax.tables.backend import compute, pad, require_memory
from sda_jax.tables.categories import ModalDtype
from sda_jax.tables.columns import Column, complete_columns, refuse_kinds
from sda_jax.tables.convert import TOLERANCE, batches, common_grid, shared_weights
from sda_jax.tables.parts import TableParts, located
from sda_jax.tables.placement import HERE, Placement
from sda_jax.tables.spool import blank_rows, spans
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
        for batch in batches([cells], shared):
            found, lost = compute(_coordinates, batch.cells, self.grid, on_grid=on_grid)
            n, rest = len(batch.rows), np.delete(np.arange(found.shape[1]), self.kept)
            vectors[batch.span] = found[:n, self.kept] if len(rest) else found[:n]
            missed[batch.span] = lost[:n] + (found[:n, rest] ** 2).sum(1)
        return missed


def _room(n: int, bases: Sequence[Basis], on_disk: bool = False) -> Any:
    d = sum(len(basis.kept) for basis in bases)
    if not on_disk:
        what = f"A table of {n:,} units by {d:,} coordinates"
        require_memory(2 * n * d, what, "Leave out variables that name the units.")
    return blank_rows(n, d, on_disk)


def _fill(columns: Sequence[Column], bases: Sequence[Basis], vectors: np.ndarray) -> np.ndarray:
    blocks = np.hsplit(vectors, np.cumsum([len(basis.kept) for basis in bases])[:-1])
    return np.column_stack(list(map(Basis.fill, bases, columns, blocks)))


def vectors_of(columns: Sequence[Column], bases: Sequence[Basis]) -> tuple[np.ndarray, np.ndarray]:
    """The units' coordinates, and each cell's missed squared distance."""
    vectors = _room(n := len(columns[0].cells), bases)[:n]
    return vectors, _fill(columns, bases, vectors)


@dataclass(frozen=True)
class Geometry:
    """Complete columns as padded `vectors` around their weighted mean, `origin`.

    `variable` numbers each coordinate's column, and `spread` is its weighted sum of squares.
    `missed` holds each cell's squared distance from its vector. Of a table in parts, the vectors
    are those of this process's `n` units, and miss nothing; `columns` and `missed` are empty.
    """

    bases: list[Basis]
    n: int
    weights: np.ndarray
    vectors: Any
    origin: np.ndarray
    variable: np.ndarray
    spread: np.ndarray
    where: Placement
    columns: list[Column]
    missed: np.ndarray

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
        d, processes = len(self.spread), self.where.processes

        def scaled(span: slice) -> np.ndarray:
            units, weights = self.vectors[span], self.weights[span, None]
            return units if (weights == 1).all() else np.sqrt(weights) * units

        if self.n <= 4 * d and processes.count == 1:
            _, roots, axes = np.linalg.svd(scaled(slice(self.n)), full_matrices=False)
            return roots**2, axes.T
        products = processes.summed(sum(x.T @ x for x in map(scaled, spans(self.n, d))))
        spread, axes = processes.first(tuple(np.linalg.eigh(products)))
        return np.maximum(spread[::-1], 0), axes[:, ::-1]

    @cached_property
    def points(self) -> core.Points:
        """The units exactly, with a shape for each of the `own` variables."""
        if not self.own:
            return core.Points(self.vectors)
        size = len(self.vectors)
        shapes = stacked_shapes([self.columns[j].cells for j in self.own], size)
        return core.Points(pad(self.vectors[:, self.is_exact], size), shapes)


def _centred(bases: list[Basis], vectors: Any, weights: np.ndarray, where: Placement) -> Geometry:
    """Move the vectors to their mean. A coordinate that varies only by rounding becomes 0."""
    variable = np.repeat(np.arange(len(bases)), [len(basis.kept) for basis in bases])
    processes, pieces = where.processes, list(spans(len(weights), len(variable)))
    start = processes.first(vectors[weights.argmax()].copy())
    total = processes.summed(weights.sum())
    offset = processes.summed(sum(weights[x] @ (vectors[x] - start) for x in pieces)) / total
    spread = np.zeros(len(variable))
    for span in pieces:
        units = vectors[span]
        units -= start
        units -= offset
        spread += np.einsum("n,nd,nd->d", weights[span], units, units)
    origin, spread = start + offset, processes.summed(spread)
    magnitude = np.bincount(variable, origin**2 + spread / total)[variable]
    constant = spread <= (4 * EPS) ** 2 * magnitude * total
    for span in pieces if spread[constant].any() or not weights.all() else ():
        vectors[span][:, constant] = 0
    spread[constant], padded = 0, pad(weights, len(vectors))
    return Geometry(
        bases, len(weights), padded, vectors, origin, variable, spread, where, [], np.zeros(0)
    )


def geometry_of(
    columns: list[Column], weights: np.ndarray, resolution: int = RESOLUTION
) -> Geometry:
    """The vectors of complete columns."""
    bases = [Basis.of(column, resolution) for column in columns]
    vectors = _room(len(weights), bases)
    missed = _fill(columns, bases, vectors[: len(weights)])
    return replace(_centred(bases, vectors, weights, HERE), columns=columns, missed=missed)


def _common_basis(bases: list[Basis]) -> Basis:
    """One variable's basis for several batches. It is exact if they share their levels."""
    first = bases[0]
    if first.grid.dtype == object:
        names = pd.unique(np.concatenate([basis.grid for basis in bases]))
        return first._replace(grid=names, kept=np.zeros(len(names), int))
    return first._replace(exact=all(basis.exact and first.same_levels(basis) for basis in bases))


def geometry_of_parts(parts: TableParts, weights: np.ndarray) -> Geometry | None:
    """The vectors of a complete table in parts, or None if some cells have their own weights."""
    found = [
        [Basis.of(column, RESOLUTION) for column in complete_columns(batch, True)]
        for batch in parts.batches()
    ]
    own = [_common_basis(list(bases)) for bases in zip(*found, strict=True)]
    bases = [_common_basis(list(x)) for x in zip(*parts.processes.each(own), strict=True)]
    if not all(basis.exact for basis in bases):
        return None
    vectors = _room(len(parts), bases, parts.stored)
    for span, batch in located(parts):
        _fill(complete_columns(batch, True), bases, vectors[span])
    return _centred(bases, vectors, weights, parts.placement)
