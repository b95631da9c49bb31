"""A table's units as vectors, and what those vectors miss of cells with their own weights."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float, Int

from sda_jax import core
from sda_jax.core.cells import Cells
from sda_jax.core.numerics import Leaf
from sda_jax.runtime import Units, in_float64, launch, pad
from sda_jax.stats.shapes import stacked_shapes
from sda_jax.tables.on_device import widened
from sda_jax.tables.pytrees import is_pytree
from sda_jax.tables.sources.source import Source
from sda_jax.tables.sources.vectors import (
    bases_of,
    heaviest_vector,
    result_of,
    shifted,
    sum_of,
    units_of,
    units_of_columns,
)
from sda_jax.variables import EPS, RESOLUTION, Basis, Column, Ragged


def _scaled(
    vectors: Float[Leaf, "n d"], weights: Float[Leaf, " n"], chosen: Int[Leaf, " c"] | None
) -> Float[Leaf, "n c"]:
    return weights[:, None] ** 0.5 * (vectors if chosen is None else vectors[:, chosen])


def _singular_axes(
    vectors: Float[Leaf, "n d"], weights: Float[Leaf, " n"], chosen: Int[Leaf, " c"] | None
) -> tuple[Float[Leaf, " m"], Float[Leaf, "c m"]]:
    scaled = _scaled(vectors, weights, chosen)
    _, roots, axes = scaled.__array_namespace__().linalg.svd(scaled, full_matrices=False)
    return roots**2, axes.T


def _products(
    vectors: Float[Leaf, "n d"], weights: Float[Leaf, " n"], chosen: Int[Leaf, " c"] | None
) -> Float[Leaf, "c c"]:
    scaled = _scaled(vectors, weights, chosen)
    return scaled.T @ scaled


def _moments_about(
    vectors: Float[Leaf, "n d"], weights: Float[Leaf, " n"], start: Float[Leaf, " d"]
) -> tuple[Float[Leaf, " d"], Float[Leaf, " d"]]:
    gaps = vectors - start
    total = weights @ gaps
    gaps *= gaps
    return total, weights @ gaps


def _points_of_cells(
    cells: Cells, vectors: Float[Array, "size d"], exact: Int[Array, " c"], own: tuple[int, ...]
) -> core.Points:
    padded = widened(cells)[jnp.minimum(jnp.arange(len(vectors)), len(cells) - 1)]
    shapes = core.as_points(*(core.as_knots(padded[:, j]) for j in own)).shapes
    return core.Points(vectors[:, exact], shapes)


@dataclass(frozen=True)
class Geometry:
    """Complete variables as `units` whose vectors are around their weighted mean, `origin`.

    `variable` numbers each coordinate's column, and `spread` is its weighted sum of squares.
    `missed` holds each cell's squared distance from its vector. Unless the table is a DataFrame or
    has own weights, the vectors miss nothing, and `columns` and `missed` are empty. Core `cells`
    that stay on their device take the place of `columns`.
    """

    bases: list[Basis]
    units: Units
    origin: np.ndarray
    variable: np.ndarray
    spread: np.ndarray
    columns: list[Column]
    missed: np.ndarray
    cells: Cells | None = None

    @property
    def own(self) -> list[int]:
        """The variables whose cells have their own weights."""
        return [j for j, basis in enumerate(self.bases) if not basis.exact]

    @property
    def is_position(self) -> np.ndarray:
        """Whether each coordinate is a mean, and not a part of a centred cell."""
        return np.concatenate([basis.is_position for basis in self.bases])

    @property
    def is_exact(self) -> np.ndarray:
        """Whether each coordinate is among those of `points`."""
        return self.is_position | ~np.isin(self.variable, self.own)

    def cells_of(self, j: int) -> Ragged | Cells:
        """The cells of one variable, in the form in which they are at hand."""
        if self.cells is None:
            return self.columns[j].cells
        with in_float64():
            return self.cells[:, j]

    def principal_axes(self, chosen: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        """The vectors' inertia along each principal axis, largest first, and those as columns.

        The axes are within the `chosen` coordinates, if their positions are given.
        """
        units = self.units
        width = units.width if chosen is None else len(chosen)
        if units.n_own == units.n_units <= 4 * width:
            return result_of(_singular_axes, units, chosen)
        spread, axes = units.agreed(tuple(np.linalg.eigh(sum_of(_products, units, chosen))))
        return np.maximum(spread[::-1], 0), axes[:, ::-1]

    @cached_property
    def points(self) -> core.Points:
        """The units exactly, with a shape for each of the `own` variables."""
        if not self.own:
            return core.Points(self.units.values)
        if self.cells is not None:
            exact = np.flatnonzero(self.is_exact)
            return launch(
                _points_of_cells, self.cells, self.units.values, exact, own=tuple(self.own)
            )
        vectors = np.asarray(self.units.values)
        shapes = stacked_shapes([self.columns[j].cells for j in self.own], len(vectors))
        return core.Points(pad(vectors[:, self.is_exact], len(vectors)), shapes)


def _centred(
    bases: list[Basis], units: Units, columns: list[Column], missed: np.ndarray
) -> Geometry:
    """Move the vectors to their mean. A coordinate that varies only by rounding becomes 0."""
    variable = np.repeat(np.arange(len(bases)), [basis.size for basis in bases])
    # The heaviest unit is near enough to the mean for squares about it to keep their digits.
    start, total = heaviest_vector(units), units.total_weight
    sums, squares = sum_of(_moments_about, units, start)
    offset = sums / total
    origin, spread = start + offset, np.maximum(squares - sums * offset, 0)
    magnitude = np.bincount(variable, origin**2 + spread / total)[variable]
    constant = spread <= (4 * EPS) ** 2 * magnitude * total
    spread[constant] = 0
    units = shifted(units, start, offset, constant)
    return Geometry(bases, units, origin, variable, spread, columns, missed)


def geometry_of(
    columns: list[Column], weights: np.ndarray, resolution: int = RESOLUTION
) -> Geometry:
    """The vectors of complete columns."""
    bases = [column.type.basis(column, resolution) for column in columns]
    units, missed = units_of_columns(columns, weights, bases)
    return _centred(bases, units, columns, missed)


class Embedding(NamedTuple):
    """The `geometry` of the units of `source`, among which the caller's are at `own_rows`."""

    geometry: Geometry
    source: Source
    own_rows: slice


def embedding_of(source: Source, collect: bool = False, resolution: int = RESOLUTION) -> Embedding:
    """The vectors of a complete table.

    The units are first collected in memory if some have their own weights, or with `collect`.
    """
    bases, own_rows = bases_of(source, resolution), slice(None)
    if collect or not all(basis.exact for basis in bases):
        scattered = source
        source, own_rows = scattered.collected()
        if source is not scattered:
            bases = bases_of(source, resolution)
    geometry = _centred(bases, *units_of(source, bases))
    if is_pytree(source.data) and not geometry.columns:
        geometry = replace(geometry, cells=source.data)
    return Embedding(geometry, source, own_rows)
