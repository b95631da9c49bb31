"""Distance matrices between the units of tables."""

from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from sda_jax import core
from sda_jax.core.distances import distance_terms
from sda_jax.stats.spaces import embedding
from sda_jax.tables.backend import launch, pad, padded_bins, padded_size, require_memory
from sda_jax.tables.columns import Column, as_table, complete_columns, same_variables
from sda_jax.tables.convert import batches, common_grid, per_cell, shared_partition
from sda_jax.tables.ragged import Ragged
from sda_jax.tables.validation import check_choice, check_edges, for_variable, label, refuse

Metric = Literal["mallows", "wasserstein", "euclidean"]
# The pairs in a tile: as many as stay in a core's cache.
TILE_SIDE = 256


class _Tile(NamedTuple):
    rows: np.ndarray
    cells: core.Histograms | core.Embedded

    @property
    def span(self) -> slice | np.ndarray:
        first, last = self.rows[0], self.rows[-1]
        return slice(first, last + 1) if last - first == len(self.rows) - 1 else self.rows


def _side(n_other: int) -> int:
    return max(TILE_SIDE, TILE_SIDE**2 // padded_size(n_other, 4))


def _vector_tiles(vectors: np.ndarray, n_other: int) -> list[_Tile]:
    size = min(padded_size(len(vectors)), 2 * _side(n_other))
    return [
        _Tile(first + np.arange(len(part)), core.Embedded(pad(part, size, part[0])))
        for first in range(0, len(vectors), size)
        if len(part := vectors[first : first + size])
    ]


def _bin_weights(sides: list[Column], edges: Any) -> list[np.ndarray]:
    """For one variable in each table, the cells' weights on a partition that they all share."""
    name = sides[0].name
    if edges is None:
        partition = shared_partition(Ragged.concatenate([column.cells for column in sides]))
        if partition is None or any(column.kind != "histogram" for column in sides):
            raise ValueError(
                f"Variable {label(name)} does not have the same bins for all units, as the "
                "Euclidean distance needs. Pass edges=, or use metric='mallows'."
            )
        return np.split(partition[2], [len(sides[0].cells)])[: len(sides)]
    edges = check_edges(edges, f"The edges of {label(name)}")
    for column in sides:
        lower, upper, weight = column.cells.fields
        outside = (weight > 0) & ((lower < edges[0]) | (upper > edges[-1]))
        refuse(
            column.cells.reduce(np.logical_or, outside),
            column.where,
            f"it reaches outside the edges {edges[0]:.15g} to {edges[-1]:.15g}. Widen edges=.",
        )
    return [per_cell(core.bin_weights, column.cells, edges) for column in sides]


def _parts(tables: list[list[Column]], metric: Metric, edges: Any) -> Iterator[list[list[_Tile]]]:
    """Sets of variables that one kernel serves, each as the tiles of every table."""
    others = [len(columns[0].cells) for columns in reversed(tables)]
    vectors, own = [], dict[int, list[list[Ragged]]]()
    for sides in map(list, zip(*tables, strict=True)):
        cells = [column.cells for column in sides]
        if metric == "euclidean":
            vectors.append(_bin_weights(sides, for_variable(edges, sides[0].name)))
        elif metric == "mallows" and (grid := common_grid(cells)) is not None:
            vectors.append([embedding([each], grid) for each in cells])
        else:
            typical = padded_bins(int(np.median(cells[0].lengths)))
            own.setdefault(typical, []).append(cells)
    if vectors:
        joined = map(np.hstack, zip(*vectors, strict=True))
        yield [_vector_tiles(side, n) for side, n in zip(joined, others, strict=True)]
    for variables in own.values():
        columns = list(zip(*variables, strict=True))
        sizes = [_side(n) for n in others]
        if len(columns) == 2 and metric == "mallows":
            # Each tile passes over a very long cell once, so let it hold about as many bins.
            longest = [max(int(cells.lengths.max()) for cells in side) for side in columns]
            sizes = [
                max(size, b // a) for size, a, b in zip(sizes, longest, longest[::-1], strict=True)
            ]
        yield [
            [_Tile(*batch) for batch in batches(side, most=size)]
            for side, size in zip(columns, sizes, strict=True)
        ]


def _tile_pairs(sides: list[list[_Tile]], metric: Metric) -> Iterator[tuple[_Tile, _Tile, Any]]:
    """Each pair of tiles with its terms; the next pair is computed while the caller stores one."""
    waiting = None
    for i, a in enumerate(sides[0]):
        for b in sides[1] if len(sides) == 2 else sides[0][i:]:
            same = np.bool_(a is b)
            terms = launch(distance_terms, a.cells, b.cells, same, heavy=True, metric=metric)
            if waiting:
                yield waiting
            waiting = a, b, terms
    if waiting:
        yield waiting


def _block(a: _Tile, b: _Tile) -> Any:
    rows, columns = a.span, b.span
    scattered = isinstance(rows, np.ndarray) and isinstance(columns, np.ndarray)
    return np.ix_(a.rows, b.rows) if scattered else (rows, columns)


def pairwise_distances(
    table: Any, other: Any = None, metric: Metric = "mallows", *, edges: Any = None
) -> pd.DataFrame:
    """The distances among the units of `table`, or from them to the units of `other`.

    Over variables, L1 distances add, and the others add in squares. Missing cells are refused,
    since skipping one would make its unit seem closer.

    Parameters
    ----------
    other
        A table with the same variables, in any order.
    metric
        `"mallows"` (L2 between quantile functions), `"wasserstein"` (L1), or `"euclidean"`
        (between the weights of shared bins).
    edges
        For `"euclidean"`: the edges on which to compare cells that do not share their bins, for
        all variables or as a mapping by variable.

    Examples
    --------
    >>> import sda_jax as sda
    >>> table = pd.DataFrame({"x": sda.intervals([0, 3], [2, 5])}, index=["a", "b"])
    >>> pairwise_distances(table)
         a    b
    a  0.0  3.0
    b  3.0  0.0
    """
    check_choice("metric", metric, ("mallows", "wasserstein", "euclidean"))
    if edges is not None and metric != "euclidean":
        raise ValueError(f"edges applies only to metric='euclidean'; {metric!r} needs none.")
    frames = [as_table(table)]
    if other is not None:
        alone = not isinstance(other, pd.DataFrame) and frames[0].shape[1] == 1
        other = as_table(other).set_axis(frames[0].columns, axis=1) if alone else as_table(other)
        frames.append(same_variables(other, frames[0].columns, "other"))
    n, m = len(frames[0]), len(frames[-1])
    require_memory(
        n * m,
        f"A matrix of {n:,} by {m:,} distances",
        "Compute it in slices of rows, with pairwise_distances(table.iloc[i:j], table).",
    )
    tables = [complete_columns(frame) for frame in frames]

    matrix, parts = np.empty((n, m)), list(_parts(tables, metric, edges))
    for step, sides in enumerate(parts):
        for a, b, terms in _tile_pairs(sides, metric):
            values = np.asarray(terms)[: len(a.rows), : len(b.rows)]
            if a is b:
                values = np.minimum(values, values.T)  # the halves differ by rounding
            if step > 0:
                values = values + matrix[_block(a, b)]
            if step == len(parts) - 1 and metric != "wasserstein":
                values = np.sqrt(values)
            matrix[_block(a, b)] = values
            if other is None and a is not b:
                matrix[_block(b, a)] = values.T
    return pd.DataFrame(matrix, frames[0].index, frames[-1].index, copy=False)
