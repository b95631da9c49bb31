"""Distance matrices between the units of tables."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from jax import Array
from numpy.typing import ArrayLike

from sda_jax import core
from sda_jax.core.geometry import distance_terms
from sda_jax.core.numerics import block_size
from sda_jax.runtime import (
    check_choice,
    for_variable,
    launch,
    pad,
    padded_bins,
    padded_size,
    require_memory,
)
from sda_jax.stats.set_metrics import SET_METRICS, domain_of, set_terms, set_vectors, split_by_table
from sda_jax.tables.arguments import Table
from sda_jax.tables.columns.conversions import weights_on
from sda_jax.tables.frames import require_variables
from sda_jax.tables.sources.source import Source
from sda_jax.tables.sources.whole import whole_columns, whole_source
from sda_jax.variables import (
    Column,
    Ragged,
    common_type,
    label,
    padded_batches,
    per_cell,
    rescaled,
    shared_partition,
    span_of,
)

METRICS = ("mallows", "wasserstein", "euclidean", *SET_METRICS)
# The units along a tile, whose pairs stay in a core's cache, and along a block of many tiles.
TILE_SIDE = 256
BLOCK_SIDE = 2048
# The edges of bins: the same for all variables, or by variable.
Edges = ArrayLike | Mapping[Hashable, ArrayLike]


class MetricOptions(NamedTuple):
    """A metric and its options. `domains` fixes the variables' ranges for Gowda–Diday."""

    name: str = "mallows"
    edges: Edges | None = None
    gamma: float = 0.5
    power: float = 1.0
    domains: list[float] | None = None

    @property
    def exponent(self) -> float:
        """The power of the distances that adds up over variables."""
        return 2 if self.name in ("mallows", "euclidean") else self.power


MALLOWS = MetricOptions()


class _Tile(NamedTuple):
    """The padded cells of the units at `rows` of one table."""

    rows: np.ndarray
    cells: core.Histograms | core.Embedded


class _Kernel(NamedTuple):
    """The function from two tiles to their terms, and each table's tiles of some variables."""

    terms: Callable[..., Array]
    tiles: list[list[_Tile]]


def _tile_sizes(n_units: Sequence[int]) -> list[int]:
    """The units in a tile of each table. Its tiles are longer if the other table is short."""
    side = block_size(TILE_SIDE, 8)
    return [max(side, side**2 // padded_size(n_other, 4)) for n_other in reversed(n_units)]


def _vector_tiles(tables: list[np.ndarray]) -> list[list[_Tile]]:
    """The tiles of each table's vectors."""

    def tiles(vectors: np.ndarray, side: int) -> Iterator[_Tile]:
        # With a side of a power of two, the rows of a mirrored tile would compete for the cache.
        size = min(padded_size(len(vectors)), side * 21 // 16)
        for first in range(0, len(vectors), size):
            some = vectors[first : first + size]
            yield _Tile(first + np.arange(len(some)), core.Embedded(pad(some, size, some[0])))

    sizes = _tile_sizes([len(vectors) for vectors in tables])
    return [list(tiles(vectors, size)) for vectors, size in zip(tables, sizes, strict=True)]


def _bin_tiles(tables: list[Sequence[Ragged]], metric: str) -> list[list[_Tile]]:
    """The tiles of each table's numeric cells."""
    sizes = _tile_sizes([len(columns[0]) for columns in tables])
    if len(tables) == 2 and metric == "mallows":
        # Each tile passes over a very long cell once, so let it hold about as many bins.
        first, second = (max(int(x.lengths.max()) for x in columns) for columns in tables)
        sizes = [max(sizes[0], second // first), max(sizes[1], first // second)]
    return [
        [_Tile(batch.rows, batch.cells) for batch in padded_batches(columns, most=size)]
        for columns, size in zip(tables, sizes, strict=True)
    ]


def _bin_weights(sides: list[Column], edges: ArrayLike | None) -> list[np.ndarray]:
    """For one variable in each table, the cells' weights on a partition that they all share."""
    if edges is not None:
        return [weights_on(column, edges) for column in sides]
    partition = shared_partition(Ragged.concatenate([column.cells for column in sides]))
    if partition is None or any(column.type.one_bin for column in sides):
        raise ValueError(
            f"Variable {label(sides[0].name)} does not have the same bins for all units, as the "
            "Euclidean distance needs. Pass edges=, or use metric='mallows'."
        )
    _, _, weights = partition
    return split_by_table(weights, sides)


def _vectors(sides: list[Column], metric: MetricOptions) -> list[np.ndarray] | None:
    """One variable's cells in each table as vectors, or None if they are compared bin by bin."""
    variable_type = common_type(sides)
    if metric.name == "wasserstein":
        why = "metric='wasserstein' needs numbers. Use metric='mallows'"
        sides[0].require(variable_type.numeric, why)
        return None
    if metric.name == "euclidean" and variable_type.numeric:
        return _bin_weights(sides, for_variable(metric.edges, sides[0].name))
    return variable_type.vectors(sides, metric.name)


def _by_variable(tables: list[list[Column]]) -> list[list[Column]]:
    """Each variable's sides: its column in each of the tables."""
    return [list(sides) for sides in zip(*tables, strict=True)]


def _set_kernel(sides: list[Column], metric: MetricOptions, domain: float) -> _Kernel:
    form, vectors = set_vectors(sides, metric.name)
    options = {"metric": metric.name, "form": form, "power": metric.power}
    terms = partial(launch, set_terms, float(metric.gamma), domain, heavy=True, **options)
    return _Kernel(terms, _vector_tiles(vectors))


def _kernels(tables: list[list[Column]], metric: MetricOptions) -> list[_Kernel]:
    """The kernels that together serve all variables.

    Each variable has its own for a metric of sets. Otherwise, one serves all variables that have
    vectors, and one all others that have about as many bins.
    """
    variables = _by_variable(tables)
    if metric.name in SET_METRICS:
        domains = metric.domains or map(domain_of, variables)
        return [_set_kernel(x, metric, size) for x, size in zip(variables, domains, strict=True)]
    with_vectors, by_bins = [], defaultdict(list)
    for sides in variables:
        if (vectors := _vectors(sides, metric)) is not None:
            with_vectors.append(vectors)
        else:
            typical_bins = padded_bins(int(np.median(sides[0].cells.lengths)))
            by_bins[typical_bins].append([column.cells for column in sides])
    tilings = []
    if with_vectors:
        tilings.append(_vector_tiles([np.hstack(x) for x in zip(*with_vectors, strict=True)]))
    for alike in by_bins.values():
        tilings.append(_bin_tiles(list(zip(*alike, strict=True)), metric.name))
    terms = partial(launch, distance_terms, heavy=True, metric=metric.name)
    return [_Kernel(terms, tiles) for tiles in tilings]


def _tile_pairs(kernel: _Kernel) -> Iterator[tuple[_Tile, _Tile, Array]]:
    """Each pair of tiles with its terms. The next pair is computed while the caller stores one."""
    waiting, one_table = None, len(kernel.tiles) == 1
    down, across = kernel.tiles[0], kernel.tiles[-1]
    for i, a in enumerate(down):
        for b in across[i:] if one_table else across:
            terms = kernel.terms(a.cells, b.cells, np.bool_(a is b))
            if waiting:
                yield waiting
            waiting = a, b, terms
    if waiting:
        yield waiting


def _place(a: _Tile, b: _Tile) -> tuple[slice | np.ndarray, ...]:
    """The quickest index of two tiles' pairs in the matrix."""
    rows, columns = span_of(a.rows), span_of(b.rows)
    scattered = isinstance(rows, np.ndarray) and isinstance(columns, np.ndarray)
    return np.ix_(a.rows, b.rows) if scattered else (rows, columns)


def summed_terms(
    tables: list[list[Column]], metric: MetricOptions = MALLOWS, root: bool = False
) -> np.ndarray:
    """The distances within one complete table or between two, raised to the metric's exponent.

    With `root`, the result holds the distances themselves.
    """
    matrix = np.empty((len(tables[0][0].cells), len(tables[-1][0].cells)))
    kernels = _kernels(tables, metric)
    for kernel in kernels:
        for a, b, terms in _tile_pairs(kernel):
            values = np.asarray(terms)[: len(a.rows), : len(b.rows)]
            if a is b:
                values = np.minimum(values, values.T)  # the halves differ by rounding
            if kernel is not kernels[0]:
                values = values + matrix[_place(a, b)]
            if kernel is kernels[-1] and root and metric.exponent != 1:
                values = values ** (1 / metric.exponent)
            matrix[_place(a, b)] = values
            if len(tables) == 1 and a is not b:
                matrix[_place(b, a)] = values.T
    return matrix


def compared_sources(table: Table, other: Table | None) -> list[Source]:
    """One table, or two that have the same variables in the same order.

    A single column is compared with a table of one variable, whatever its name.
    """
    first = whole_source(table)
    if other is None:
        return [first]
    second = whole_source(other)
    if not isinstance(other, pd.DataFrame) and len(first.names) == len(second.names) == 1:
        return [first, replace(second, names=first.names)]
    require_variables(second.names, first.names, "other")
    return [first, second.select(second.names.get_indexer(first.names))]


def _row_blocks(columns: list[Column], size: int) -> Iterator[tuple[int, list[Column]]]:
    """A table in blocks of `size` units, each after the position of its first."""
    n = len(columns[0].cells)
    for first in range(0, n, size):
        yield first, [column.take(np.arange(first, min(first + size, n))) for column in columns]


def distance_blocks(sources: list[Source], metric: str) -> Iterator[tuple[int, int, np.ndarray]]:
    """The distances between two tables, or the upper half of those within one, in blocks.

    Each block comes after the positions of its first row and its first column.
    """
    check_choice("metric", metric, METRICS)
    tables, options = [whole_columns(source) for source in sources], MetricOptions(metric)
    # All blocks must share their domains and their bins.
    if metric in SET_METRICS:
        options = MetricOptions(
            metric, domains=[domain_of(sides) for sides in _by_variable(tables)]
        )
    elif metric == "euclidean":
        for sides in _by_variable(tables):
            if common_type(sides).numeric:
                _bin_weights(sides, None)

    across = list(_row_blocks(tables[-1], BLOCK_SIDE))
    if len(tables) == 1:
        for i, (top, rows) in enumerate(across):
            yield top, top, summed_terms([rows], options, root=True)
            for left, columns in across[i + 1 :]:
                yield top, left, summed_terms([rows, columns], options, root=True)
        return
    height = BLOCK_SIDE * max(1, BLOCK_SIDE // sources[-1].n_own)
    for top, rows in _row_blocks(tables[0], height):
        for left, columns in across:
            yield top, left, summed_terms([rows, columns], options, root=True)


def distances_by_part(column: Column, other: Column) -> tuple[np.ndarray, np.ndarray]:
    """The squared Mallows distances between two columns' means, and between their centred cells.

    Cells that are not numeric have only the first part.
    """
    if not common_type([column, other]).numeric:
        return summed_terms([[column], [other]]), np.zeros(1)
    means = [per_cell(core.mean, side.cells)[:, 0] for side in (column, other)]
    centred = [
        [side._replace(cells=rescaled(side.cells, np.repeat(mean, side.cells.lengths)))]
        for side, mean in zip((column, other), means, strict=True)
    ]
    return np.subtract.outer(*means) ** 2, summed_terms(centred)


def pairwise_distances(
    table: Table,
    other: Table | None = None,
    metric: str = "mallows",
    *,
    edges: Edges | None = None,
    gamma: float = 0.5,
    power: float = 1.0,
) -> pd.DataFrame:
    """The distances among the units of `table`, or from them to the units of `other`.

    Over variables, Mallows and Euclidean distances add in squares, and the others add. Missing
    cells are refused, since skipping one would make its unit seem closer.

    Parameters
    ----------
    table
        A table or a column of any types.
    other
        A table with the same variables, in any order.
    metric
        `"mallows"` (L2 between quantile functions), `"wasserstein"` (L1), or `"euclidean"`
        (between the weights of shared bins). The first and the last compare categories by their
        weights. For intervals and sets: `"hausdorff"`, `"ichino_yaguchi"` or `"gowda_diday"`.
    gamma, power
        Ichino and Yaguchi's γ; and the power in which the three distances for sets add up.
    edges
        For `"euclidean"`: the edges on which to compare cells that do not share their bins, for
        all variables or as a mapping by variable.

    Returns
    -------
    DataFrame
        A row for each unit of `table`, and a column for each unit of `other`, or else of `table`.

    Examples
    --------
    >>> import sda_jax as sda
    >>> table = pd.DataFrame({"x": sda.intervals([0, 3], [2, 5])}, index=["a", "b"])
    >>> pairwise_distances(table)
         a    b
    a  0.0  3.0
    b  3.0  0.0
    """
    check_choice("metric", metric, METRICS)
    power_fits = 1 <= power < np.inf if metric in SET_METRICS else power == 1
    if not (0 <= gamma <= 0.5 and power_fits):
        raise ValueError(
            f"gamma must be from 0 to 0.5, and power at least 1 and for {SET_METRICS}."
        )
    if edges is not None and metric != "euclidean":
        raise ValueError(f"edges applies only to metric='euclidean'; {metric!r} needs none.")
    sources = compared_sources(table, other)
    n, m = sources[0].n_own, sources[-1].n_own
    require_memory(
        n * m,
        f"A matrix of {n:,} by {m:,} distances",
        "Compute it in slices of rows, with pairwise_distances(table.iloc[i:j], table).",
    )
    tables = [whole_columns(source) for source in sources]
    matrix = summed_terms(tables, MetricOptions(metric, edges, gamma, power), root=True)
    return pd.DataFrame(matrix, sources[0].index, sources[-1].index, copy=False)
