"""Distance matrices between the units of tables."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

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
from sda_jax.stats.set_metrics import SET_METRICS, domain_of, set_terms, set_vectors
from sda_jax.tables.columns.conversions import weights_on
from sda_jax.tables.frames import as_table, complete_columns, same_variables
from sda_jax.variables import (
    Column,
    ModalDtype,
    Ragged,
    category_vectors,
    common_dtype,
    common_grid,
    embedding,
    label,
    padded_batches,
    per_cell,
    refuse_kinds,
    rescaled,
    shared_partition,
    span_of,
)

METRICS = ("mallows", "wasserstein", "euclidean", *SET_METRICS)
# The pairs in a tile: as many as stay in a core's cache.
TILE_SIDE = 256
BLOCK_SIDE = 2048


class Measure(NamedTuple):
    """A metric and its options. `domains` fixes the variables' ranges for Gowda–Diday."""

    metric: str = "mallows"
    edges: Any = None
    gamma: float = 0.5
    power: float = 1.0
    domains: Any = None

    @property
    def exponent(self) -> float:
        """The power of the distances that adds up over variables."""
        return 2 if self.metric in ("mallows", "euclidean") else self.power


MALLOWS = Measure()


class _Part(NamedTuple):
    """The tiles of every table for some variables, and the function from two tiles to terms."""

    sides: list[list["_Tile"]]
    terms: Callable[..., Any]


class _Tile(NamedTuple):
    rows: np.ndarray
    cells: core.Histograms | core.Embedded

    @property
    def span(self) -> slice | np.ndarray:
        return span_of(self.rows)


def _side(n_other: int) -> int:
    side = block_size(TILE_SIDE, 8)
    return max(side, side**2 // padded_size(n_other, 4))


def _vector_tiles(vectors: np.ndarray, n_other: int) -> list[_Tile]:
    # With a side of a power of two, the rows of a mirrored tile would compete for the cache.
    size = min(padded_size(len(vectors)), _side(n_other) * 21 // 16)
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
    return [weights_on(column, edges) for column in sides]


def _category_weights(sides: list[Column], metric: str) -> list[np.ndarray]:
    refuse_kinds(sides, ["number", "interval", "histogram"], "categories in the other table")
    if metric == "wasserstein":
        refuse_kinds(sides, ["modal"], "metric='wasserstein' needs numbers. Use metric='mallows'")
    dtype = common_dtype(sides)
    if metric == "euclidean":
        dtype = ModalDtype(None, dtype.scale)
    matrix = category_vectors(Ragged.concatenate([column.cells for column in sides]), dtype)
    return np.split(matrix, [len(sides[0].cells)])[: len(sides)]


def _parts(tables: list[list[Column]], measure: Measure) -> Iterator[_Part]:
    """Sets of variables that one kernel serves."""
    others, (metric, edges) = [len(x[0].cells) for x in reversed(tables)], measure[:2]
    vectors, own = [], dict[int, list[list[Ragged]]]()
    terms = partial(launch, distance_terms, heavy=True, metric=metric)
    for j, sides in enumerate(map(list, zip(*tables, strict=True))):
        cells = [column.cells for column in sides]
        if metric in SET_METRICS:
            form, found = set_vectors(sides, metric)
            domain = domain_of(sides) if measure.domains is None else measure.domains[j]
            options = float(measure.gamma), domain
            function = partial(
                launch, set_terms, heavy=True, metric=metric, form=form, power=measure.power
            )
            yield _Part(
                list(map(_vector_tiles, found, others)), lambda *x, f=function, o=options: f(*x, o)
            )
        elif any(column.kind == "modal" for column in sides):
            vectors.append(_category_weights(sides, metric))
        elif metric == "euclidean":
            vectors.append(_bin_weights(sides, for_variable(edges, sides[0].name)))
        elif metric == "mallows" and (grid := common_grid(cells)) is not None:
            vectors.append([embedding([each], grid) for each in cells])
        else:
            typical = padded_bins(int(np.median(cells[0].lengths)))
            own.setdefault(typical, []).append(cells)
    if vectors:
        joined = map(np.hstack, zip(*vectors, strict=True))
        yield _Part(list(map(_vector_tiles, joined, others)), terms)
    for variables in own.values():
        columns = list(zip(*variables, strict=True))
        sizes = [_side(n) for n in others]
        if len(columns) == 2 and metric == "mallows":
            # Each tile passes over a very long cell once, so let it hold about as many bins.
            longest = [max(int(cells.lengths.max()) for cells in side) for side in columns]
            sizes = [
                max(size, b // a) for size, a, b in zip(sizes, longest, longest[::-1], strict=True)
            ]
        pairs = zip(columns, sizes, strict=True)
        yield _Part(
            [[_Tile(*x) for x in padded_batches(side, most=size)] for side, size in pairs], terms
        )


def _tile_pairs(part: _Part) -> Iterator[tuple[_Tile, _Tile, Any]]:
    """Each pair of tiles with its terms; the next pair is computed while the caller stores one."""
    waiting, sides = None, part.sides
    for i, a in enumerate(sides[0]):
        for b in sides[1] if len(sides) == 2 else sides[0][i:]:
            terms = part.terms(a.cells, b.cells, np.bool_(a is b))
            if waiting:
                yield waiting
            waiting = a, b, terms
    if waiting:
        yield waiting


def _block(a: _Tile, b: _Tile) -> Any:
    rows, columns = a.span, b.span
    scattered = isinstance(rows, np.ndarray) and isinstance(columns, np.ndarray)
    return np.ix_(a.rows, b.rows) if scattered else (rows, columns)


def summed_terms(
    tables: list[list[Column]], measure: Measure = MALLOWS, root: bool = False
) -> np.ndarray:
    """What adds up over variables, or its `root`, within one complete table or between two."""
    matrix = np.empty((len(tables[0][0].cells), len(tables[-1][0].cells)))
    parts = list(_parts(tables, measure))
    for step, part in enumerate(parts):
        for a, b, terms in _tile_pairs(part):
            values = np.asarray(terms)[: len(a.rows), : len(b.rows)]
            if a is b:
                values = np.minimum(values, values.T)  # the halves differ by rounding
            if step > 0:
                values = values + matrix[_block(a, b)]
            if step == len(parts) - 1 and root and measure.exponent != 1:
                values = values ** (1 / measure.exponent)
            matrix[_block(a, b)] = values
            if len(tables) == 1 and a is not b:
                matrix[_block(b, a)] = values.T
    return matrix


def tables_of(table: Any, other: Any) -> list[pd.DataFrame]:
    """One table, or two that have the same variables in the same order."""
    frames = [as_table(table)]
    if other is not None:
        alone = not isinstance(other, pd.DataFrame) and frames[0].shape[1] == 1
        other = as_table(other).set_axis(frames[0].columns, axis=1) if alone else as_table(other)
        frames.append(same_variables(other, frames[0].columns, "other"))
    return frames


def distance_blocks(
    frames: list[pd.DataFrame], metric: str
) -> Iterator[tuple[int, int, np.ndarray]]:
    """The distances between two tables, or the upper half of those within one, in blocks.

    Each block comes after its first row and column.
    """
    check_choice("metric", metric, METRICS)
    tables = [complete_columns(frame, categorical=True) for frame in frames]
    variables = [list(sides) for sides in zip(*tables, strict=True)]
    measure = Measure(
        metric, domains=[*map(domain_of, variables)] if metric in SET_METRICS else None
    )
    for sides in variables if metric == "euclidean" else ():
        if sides[0].kind != "modal":
            _bin_weights(sides, None)  # the bins must be shared across blocks too

    def blocks(columns: list[Column], size: int) -> Iterator[tuple[int, list[Column]]]:
        n = len(columns[0].cells)
        for first in range(0, n, size):
            yield first, [column.take(np.arange(first, min(first + size, n))) for column in columns]

    across = dict(blocks(tables[-1], BLOCK_SIDE))
    height = BLOCK_SIDE * max(1, BLOCK_SIDE // len(frames[-1]))
    for top, rows in across.items() if len(tables) == 1 else blocks(tables[0], height):
        for left, columns in across.items():
            if len(tables) == 2 or left >= top:
                pair = [rows] if rows is columns else [rows, columns]
                yield top, left, summed_terms(pair, measure, root=True)


def distances_by_part(column: Column, other: Column) -> tuple[np.ndarray, np.ndarray]:
    """The squared Mallows distances between two columns' means, and between their centred cells."""
    if "modal" in (column.kind, other.kind):
        return summed_terms([[column], [other]]), np.zeros(1)
    means = [per_cell(core.mean, x.cells)[:, 0] for x in (column, other)]
    centred = [
        [x._replace(cells=rescaled(x.cells, np.repeat(mean, x.cells.lengths)))]
        for x, mean in zip((column, other), means, strict=True)
    ]
    return np.subtract.outer(*means) ** 2, summed_terms(centred)


def pairwise_distances(
    table: Any,
    other: Any = None,
    metric: str = "mallows",
    *,
    edges: Any = None,
    gamma: float = 0.5,
    power: float = 1.0,
) -> pd.DataFrame:
    """The distances among the units of `table`, or from them to the units of `other`.

    Over variables, Mallows and Euclidean distances add in squares, and the others add. Missing
    cells are refused, since skipping one would make its unit seem closer.

    Parameters
    ----------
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
    if not (0 <= gamma <= 0.5 and 1 <= power < np.inf) or (
        power != 1 and metric not in SET_METRICS
    ):
        raise ValueError(
            f"gamma must be from 0 to 0.5, and power at least 1 and for {SET_METRICS}."
        )
    if edges is not None and metric != "euclidean":
        raise ValueError(f"edges applies only to metric='euclidean'; {metric!r} needs none.")
    frames = tables_of(table, other)
    n, m = len(frames[0]), len(frames[-1])
    require_memory(
        n * m,
        f"A matrix of {n:,} by {m:,} distances",
        "Compute it in slices of rows, with pairwise_distances(table.iloc[i:j], table).",
    )
    tables = [complete_columns(frame, categorical=True) for frame in frames]

    matrix = summed_terms(tables, Measure(metric, edges, gamma, power), root=True)
    return pd.DataFrame(matrix, frames[0].index, frames[-1].index, copy=False)
