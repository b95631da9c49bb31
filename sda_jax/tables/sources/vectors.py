"""A source's units as vectors in the Mallows geometry: in memory, in a file or on their device.

A *formula* here is a function of arrays that runs on NumPy's and on JAX's alike, so that it can be
applied wherever the vectors are.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float, Int

from sda_jax import core
from sda_jax.core.cells import Cells, centered
from sda_jax.core.numerics import Leaf
from sda_jax.runtime import (
    Matrix,
    Units,
    blank_rows,
    compute,
    launch,
    pad,
    padded_size,
    require_memory,
    spans,
)
from sda_jax.tables.on_device import widened
from sda_jax.tables.sources.batch import Batch
from sda_jax.tables.sources.source import Source
from sda_jax.variables import Basis, Column, QuantileBasis, label


def bases_of(source: Source, resolution: int) -> list[Basis]:
    """Each complete variable's basis. It is exact if all units share their weights."""

    def of_batch(batch: Batch) -> list[Basis]:
        columns = batch.templates if batch.stays else batch.complete_columns(categorical=True)
        own = QuantileBasis.of(None, resolution)
        return [own if x is None else x.type.basis(x, resolution) for x in columns]

    def merge(a: list[Basis], b: list[Basis]) -> list[Basis]:
        return [ours.merge(theirs) for ours, theirs in zip(a, b, strict=True)]

    return source.host_total(of_batch, merge)


def _room(n: int, bases: Sequence[Basis], on_disk: bool = False) -> Matrix:
    width = sum(basis.size for basis in bases)
    if not on_disk:
        what = f"A table of {n:,} units by {width:,} coordinates"
        require_memory(2 * n * width, what, "Leave out variables that name the units.")
    return blank_rows(n, width, on_disk)


def _fill(columns: Sequence[Column], bases: Sequence[Basis], vectors: np.ndarray) -> np.ndarray:
    blocks = np.hsplit(vectors, np.cumsum([basis.size for basis in bases])[:-1])
    return np.column_stack(
        [
            basis.fill(column, block)
            for basis, column, block in zip(bases, columns, blocks, strict=True)
        ]
    )


def vectors_of(columns: Sequence[Column], bases: Sequence[Basis]) -> tuple[np.ndarray, np.ndarray]:
    """The units' coordinates, and each cell's squared distance from what they hold."""
    n = len(columns[0].cells)
    vectors = np.asarray(_room(n, bases))[:n]
    return vectors, _fill(columns, bases, vectors)


def coordinates(
    cells: Cells, grid: Float[Array, " levels"], on_grid: bool = True
) -> Float[Array, "... d"]:
    """Each cell's mean, and then its centred quantile function on a grid.

    Unless all levels are `on_grid`, that is the nearest function that is linear on the grid.
    """
    cells = widened(cells)
    shapes = (core.embed if on_grid else core.project)(centered(cells), grid).vector
    return jnp.concatenate([core.mean(cells)[..., None], shapes], axis=-1)


class DeviceVectors(NamedTuple):
    """The padded `vectors` of core cells, and the squared distance of each cell from its part."""

    vectors: Float[Array, "size d"]
    missed: Float[Array, "n p"] | None


def _padded_vectors(
    cells: Cells, grids: Float[Array, "p levels"], kept: Int[Array, " d"], size: int, on_grid: bool
) -> DeviceVectors:
    lower, upper, weight = widened(cells).arrays
    weight = weight[:1] if on_grid else weight
    cells = core.Histograms(lower, upper, jnp.broadcast_to(weight, (len(weight), *lower.shape[1:])))
    every = jax.vmap(partial(coordinates, on_grid=on_grid), (1, 0), 1)(cells, grids)
    vectors = jnp.pad(every.reshape(len(lower), -1)[:, kept], [(0, size - len(lower)), (0, 0)])
    if on_grid:
        return DeviceVectors(vectors, None)
    is_kept = jnp.zeros(every[0].size).at[kept].set(1).reshape(every.shape[1:])
    held = (is_kept * every**2)[..., 1:].sum(-1)
    return DeviceVectors(vectors, jnp.maximum(core.variance(cells) - held, 0))


def device_vectors(batch: Batch, bases: Sequence[Basis], size: int, on_grid: bool) -> DeviceVectors:
    """The vectors of core cells, on their device. If `on_grid`, the bases have all their levels."""
    for basis, name in zip(bases, batch.names, strict=True):
        if not isinstance(basis, QuantileBasis):
            raise TypeError(f"Variable {label(name)} holds numbers, and in the fit it did not.")
    numeric = cast(Sequence[QuantileBasis], bases)
    most = max(len(basis.grid) for basis in numeric) - 1
    grids = np.stack([pad(basis.grid, most + 1, 1.0) for basis in numeric])
    kept = []
    for j, basis in enumerate(numeric):
        pieces = len(basis.grid) - 1
        slopes = basis.kept > pieces  # they move back as the grid is padded
        kept.append(j * (1 + 2 * most) + np.where(slopes, basis.kept + most - pieces, basis.kept))
    columns = np.concatenate(kept)
    return launch(_padded_vectors, batch.data, grids, columns, size=size, on_grid=on_grid)


def units_of(source: Source, bases: Sequence[Basis]) -> tuple[Units, list[Column], np.ndarray]:
    """All units as vectors; and their columns, with each cell's squared distance from its vector.

    Only a DataFrame in memory gives columns, and only it and core cells may have inexact bases.
    """
    no_distances = np.zeros((0, len(bases)))
    if source.is_pytree and (batch := next(source.batches())).stays:
        exact = all(basis.exact for basis in bases)
        found = device_vectors(batch, bases, padded_size(source.n_own), on_grid=exact)
        return source.units(found.vectors), [], no_distances if exact else np.asarray(found.missed)
    vectors = _room(source.n_own, bases, source.stored)
    for batch in source.batches():
        columns = batch.complete_columns(categorical=True)
        missed = _fill(columns, bases, np.asarray(vectors[batch.span]))
    if source.in_memory:
        return source.units(vectors), columns, missed
    return source.units(vectors), [], no_distances


def units_of_columns(
    columns: Sequence[Column], weights: np.ndarray, bases: Sequence[Basis]
) -> tuple[Units, np.ndarray]:
    """Complete columns as vectors, and each cell's squared distance from its vector."""
    n = len(weights)
    vectors = np.asarray(_room(n, bases))
    missed = _fill(columns, bases, vectors[:n])
    return Units(values=vectors, weights=pad(weights, len(vectors)), n_own=n, n_units=n), missed


def _row(values: Array, index: Array) -> Array:
    return values[index]


def heaviest_vector(units: Units) -> np.ndarray:
    """The vector of the unit with the largest weight of all."""
    i = units.weights.argmax()
    on_device = isinstance(units.values, Array)
    vector = compute(_row, units.values, i) if on_device else np.array(units.values[i])
    weights, vectors = units.placement.processes.joined((units.weights[i, None], vector[None]))
    return vectors[weights.argmax()]


def sum_of[Result](formula: Callable[..., Result], units: Units, *args: Leaf | None) -> Result:
    """Add up `formula(vectors, weights, *args)` over all units, in float64."""
    if isinstance(units.values, Array):
        return compute(formula, units.values, units.weights, *args)
    return units.host_total(lambda vectors, weights: formula(vectors, weights, *args))


def result_of[Result](formula: Callable[..., Result], units: Units, *args: Leaf | None) -> Result:
    """`formula(vectors, weights, *args)` of all units at once. One process must hold them."""
    if isinstance(units.values, Array):
        return compute(formula, units.values, units.weights, *args)
    return formula(units.values[: units.n_own], units.weights[: units.n_own], *args)


def _shifted(vectors: Array, n: Array, start: Array, offset: Array, constant: Array) -> Array:
    padding = jnp.arange(len(vectors))[:, None] >= n
    return jnp.where(padding | constant, 0, vectors - start - offset)


def shifted(units: Units, start: np.ndarray, offset: np.ndarray, constant: np.ndarray) -> Units:
    """The vectors less `start` and then `offset`, with 0 in their `constant` coordinates.

    Two steps keep the digits of vectors that are far from zero. Those on the host change in place.
    """
    if isinstance(units.values, Array):
        return replace(
            units, values=launch(_shifted, units.values, units.n_own, start, offset, constant)
        )
    for span in spans(units.n_own, units.width):
        vectors = units.values[span]
        vectors -= start
        vectors -= offset
        vectors[:, constant] = 0
    return units
