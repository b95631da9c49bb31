"""The tiles of a distance matrix, and the kernels that compare all pairs in two of them."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import combinations_with_replacement, product

import numpy as np
from jax import Array
from jaxtyping import PyTree

from sda_jax import core
from sda_jax.core.geometry import distance_terms, distances_by_product
from sda_jax.core.numerics import block_size, raised, take_rows
from sda_jax.runtime import compute, pad, padded_size, run_jobs
from sda_jax.variables import Ragged, padded_batches, span_of

# The units along a tile of bins and of vectors, whose pairs stay in a core's cache. With a side of
# a power of two, the rows of a mirrored tile of vectors would compete for that cache.
BINS_SIDE, VECTORS_SIDE = 256, 504
# Up to this many pairs, optimising the machine code takes longer than it saves.
FEW_PAIRS = 64**2
# In so few coordinates, a matrix product saves nothing, and many pairs are too near for it.
FEW_COORDINATES = 4


@dataclass(frozen=True, eq=False)
class Tile:
    """The padded cells of the units at `rows` of one table."""

    rows: np.ndarray
    cells: core.Histograms | core.Embedded

    @property
    def size(self) -> int:
        """The number of units, with their padding."""
        return len(self.cells.vector if isinstance(self.cells, core.Embedded) else self.cells.lower)


def _place(a: Tile, b: Tile) -> tuple[slice | np.ndarray, ...]:
    """The quickest index of two tiles' pairs in the matrix."""
    rows, columns = span_of(a.rows), span_of(b.rows)
    scattered = isinstance(rows, np.ndarray) and isinstance(columns, np.ndarray)
    return np.ix_(a.rows, b.rows) if scattered else (rows, columns)


@dataclass(frozen=True, eq=False)
class Kernel[AnyTile: Tile]:
    """The tiles of one table or of two, and a function that compares two tiles.

    `terms` gives their padded terms, raised to a power. Within one tile, it may leave 0 for those
    below the diagonal.
    """

    terms: Callable[[AnyTile, AnyTile, float], np.ndarray]
    tiles: list[list[AnyTile]]

    def fill(self, matrix: np.ndarray, add: bool, power: float) -> None:
        """Write the terms into `matrix`, or `add` them to it, and raise that to a `power`."""
        one_table, down, across = len(self.tiles) == 1, self.tiles[0], self.tiles[-1]

        def fill_tile(pair: tuple[AnyTile, AnyTile]) -> None:
            a, b = pair
            values = self.terms(a, b, 1 if add else power)[: len(a.rows), : len(b.rows)]
            if a is b:
                values = np.maximum(values, values.T)
            if add:
                values = (values + matrix[_place(a, b)]) ** power
            matrix[_place(a, b)] = values
            if one_table and a is not b:
                matrix[_place(b, a)] = values.T

        pairs = combinations_with_replacement(down, 2) if one_table else product(down, across)
        run_jobs(fill_tile, list(pairs))


def _raised(*args: PyTree, terms: Callable[..., Array], to: float, **options: Hashable) -> Array:
    return raised(terms(*args, **options), to)


def compute_terms(
    terms: Callable[..., Array], a: Tile, b: Tile, power: float, *args: PyTree, **options: Hashable
) -> np.ndarray:
    """Compute `terms` of two tiles' cells and further arguments, and raise them to a `power`."""
    heavy = a.size * b.size > FEW_PAIRS
    return compute(_raised, a.cells, b.cells, *args, terms=terms, to=power, heavy=heavy, **options)


def _tile_sizes(n_units: Sequence[int], side: int) -> list[int]:
    """The units in a tile of each table. Its tiles are longer if the other table is short."""
    side = block_size(side, 8)
    return [max(side, side**2 // padded_size(n_other, 4)) for n_other in reversed(n_units)]


def vector_tiles(tables: list[np.ndarray], usual_side: int = VECTORS_SIDE) -> list[list[Tile]]:
    """The tiles of each table's vectors."""

    def tiles(vectors: np.ndarray, side: int) -> Iterator[Tile]:
        size = min(padded_size(len(vectors)), side)
        for first in range(0, len(vectors), size):
            some = vectors[first : first + size]
            yield Tile(first + np.arange(len(some)), core.Embedded(pad(some, size, some[0])))

    sizes = _tile_sizes([len(vectors) for vectors in tables], usual_side)
    return [list(tiles(vectors, size)) for vectors, size in zip(tables, sizes, strict=True)]


def bin_tiles(tables: list[Sequence[Ragged]], metric: str) -> list[list[Tile]]:
    """The tiles of each table's numeric cells."""
    sizes = _tile_sizes([len(columns[0]) for columns in tables], BINS_SIDE)
    if len(tables) == 2 and metric == "mallows":
        # Each tile passes over a very long cell once, so let it hold about as many bins.
        first, second = (max(int(x.lengths.max()) for x in columns) for columns in tables)
        sizes = [max(sizes[0], second // first), max(sizes[1], first // second)]
    return [
        [Tile(batch.rows, batch.cells) for batch in padded_batches(columns, most=size)]
        for columns, size in zip(tables, sizes, strict=True)
    ]


def direct_kernel(tiles: list[list[Tile]], metric: str) -> Kernel[Tile]:
    """The kernel that compares tiles bin by bin, or coordinate by coordinate."""
    return Kernel(partial(compute_terms, distance_terms, metric=metric), tiles)


def mended(terms: np.ndarray, a: Tile, b: Tile, power: float) -> np.ndarray:
    """Two tiles' Mallows terms, in which those marked −1 are found again, directly."""

    def some(tile: Tile, chosen: np.ndarray) -> Tile:
        size = min(size for size in (32, 128, tile.size) if size >= len(chosen))
        return Tile(chosen, take_rows(tile.cells, pad(chosen, size)))

    terms = terms[: len(a.rows), : len(b.rows)]
    if terms.min() >= 0:
        return terms
    rows, columns = (np.flatnonzero(terms.min(axis) < 0) for axis in (1, 0))
    found = compute_terms(distance_terms, some(a, rows), some(b, columns), power, metric="mallows")
    terms = terms.copy()
    terms[np.ix_(rows, columns)] = found[: len(rows), : len(columns)]
    return terms


def _by_product(a: Tile, b: Tile, power: float) -> np.ndarray:
    same = np.bool_(a is b)
    terms = compute(distances_by_product, a.cells, b.cells, same, power=power, heavy=True)
    return mended(terms, a, b, power)


def vector_kernel(tables: list[np.ndarray]) -> Kernel[Tile]:
    """The quickest kernel for the squared distances between each table's vectors."""
    tiles = vector_tiles(tables)
    if len(tables[0]) * len(tables[-1]) <= FEW_PAIRS or tables[0].shape[1] <= FEW_COORDINATES:
        return direct_kernel(tiles, "mallows")
    return Kernel(_by_product, tiles)
