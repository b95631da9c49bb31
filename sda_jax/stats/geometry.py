"""A table's units as vectors, and what those vectors miss of cells with their own weights."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from sda_jax import core
from sda_jax.runtime import HERE, Placement, Units, blank_rows, pad, require_memory, spans
from sda_jax.stats.shapes import stacked_shapes
from sda_jax.tables.frames import complete_columns
from sda_jax.tables.parts import TableParts, located
from sda_jax.variables import EPS, RESOLUTION, Basis, Column, common_basis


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

    @cached_property
    def units(self) -> Units:
        """The vectors and weights, for a fit to pass over."""
        return Units(
            values=self.vectors,
            weights=self.weights,
            n_own=self.n,
            n_units=int(self.where.processes.summed(self.n)),
            placement=self.where,
        )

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


def geometry_of_parts(parts: TableParts, weights: np.ndarray) -> Geometry | None:
    """The vectors of a complete table in parts, or None if some cells have their own weights."""
    found = [
        [Basis.of(column, RESOLUTION) for column in complete_columns(batch, True)]
        for batch in parts.batches()
    ]
    own = [common_basis(list(bases)) for bases in zip(*found, strict=True)]
    bases = [common_basis(list(x)) for x in zip(*parts.processes.each(own), strict=True)]
    if not all(basis.exact for basis in bases):
        return None
    vectors = _room(len(parts), bases, parts.stored)
    for span, batch in located(parts):
        _fill(complete_columns(batch, True), bases, vectors[span])
    return _centred(bases, vectors, weights, parts.placement)
