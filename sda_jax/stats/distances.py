"""Distance matrices between the units of tables."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from jax import Array
from numpy.typing import ArrayLike

from sda_jax import core
from sda_jax.runtime import (
    check_choice,
    for_variable,
    padded_bins,
    require_memory,
)
from sda_jax.stats.core_cells import euclidean_of_cells, matrix_of_cells, set_matrix_of_intervals
from sda_jax.stats.pairs.buckets import bucket_kernel, buckets_pay
from sda_jax.stats.pairs.gaussians import bures_kernel
from sda_jax.stats.pairs.set_metrics import (
    SET_METRICS,
    domain_of,
    set_terms,
    set_vectors,
    split_by_table,
)
from sda_jax.stats.pairs.tiles import (
    Kernel,
    Tile,
    bin_tiles,
    compute_terms,
    direct_kernel,
    vector_kernel,
    vector_tiles,
)
from sda_jax.tables.arguments import Table
from sda_jax.tables.columns.conversions import weights_on
from sda_jax.tables.frames import require_variables
from sda_jax.tables.pytrees import labelled
from sda_jax.tables.sources.source import Source
from sda_jax.tables.sources.whole import whole_columns, whole_source
from sda_jax.variables import (
    RESOLUTION,
    Column,
    Ragged,
    check_edges,
    common_grid,
    common_type,
    label,
    per_cell,
    rescaled,
    shared_partition,
)

METRICS = ("mallows", "wasserstein", "euclidean", "bures", *SET_METRICS)
# The units along a block of many tiles.
BLOCK_SIDE = 2048
# An accelerator gives up to this many distances as one block.
MOST_AT_ONCE = 2**30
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
        return 2 if self.name in ("mallows", "euclidean", "bures") else self.power


MALLOWS = MetricOptions()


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


def _set_kernel(sides: list[Column], metric: MetricOptions, domain: float) -> Kernel:
    form, vectors = set_vectors(sides, metric.name)
    options = {"metric": metric.name, "form": form, "exponent": metric.power}

    def terms(a: Tile, b: Tile, power: float) -> np.ndarray:
        return compute_terms(set_terms, a, b, power, float(metric.gamma), domain, **options)

    return Kernel(terms, vector_tiles(vectors))


def _kernels(tables: list[list[Column]], metric: MetricOptions) -> list[Kernel]:
    """The kernels that together serve all variables.

    Each variable has its own for a metric of sets, and for the Bures distance of several
    components. Otherwise, one serves all variables that have vectors, and one all others that have
    about as many bins.
    """
    variables = _by_variable(tables)
    if metric.name in SET_METRICS:
        domains = metric.domains or map(domain_of, variables)
        return [_set_kernel(x, metric, size) for x, size in zip(variables, domains, strict=True)]
    with_vectors, by_bins = [], defaultdict(list)
    kernels: list[Kernel] = []
    for sides in variables:
        if metric.name == "bures" and sides[0].components:
            kernels.append(bures_kernel(common_type(sides).moments(sides)))
        elif (vectors := _vectors(sides, metric)) is not None:
            with_vectors.append(vectors)
        else:
            typical_bins = padded_bins(int(np.median(sides[0].cells.lengths)))
            by_bins[typical_bins].append([column.cells for column in sides])
    if with_vectors:
        kernels.append(vector_kernel([np.hstack(x) for x in zip(*with_vectors, strict=True)]))
    for typical_bins, alike in by_bins.items():
        cells: list[Sequence[Ragged]] = list(zip(*alike, strict=True))
        if metric.name == "mallows" and buckets_pay(cells, typical_bins):
            kernels.append(bucket_kernel(cells, typical_bins))
        else:
            kernels.append(direct_kernel(bin_tiles(cells, metric.name), metric.name))
    return kernels


def summed_terms(
    tables: list[list[Column]], metric: MetricOptions = MALLOWS, root: bool = False
) -> np.ndarray:
    """The distances within one complete table or between two, raised to the metric's exponent.

    With `root`, the result holds the distances themselves.
    """
    matrix = np.empty((len(tables[0][0].cells), len(tables[-1][0].cells)))
    kernels = _kernels(tables, metric)
    for kernel in kernels:
        power = 1 / metric.exponent if root and kernel is kernels[-1] else 1
        kernel.fill(matrix, kernel is not kernels[0], power)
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


def _on_accelerator(sources: list[Source], metric: MetricOptions) -> Array | None:
    """The distances between core cells that are on an accelerator, and None for any others.

    Cells that the metric cannot take as they are also give None. Their tables then name the cause.
    """
    first, last = (next(source.batches()) for source in (sources[0], sources[-1]))
    if not (first.on_accelerator and last.on_accelerator) or metric.name == "bures":
        return None
    a, b = first.data, last.data
    if metric.name in SET_METRICS:
        if not (isinstance(a, core.Intervals) and isinstance(b, core.Intervals)):
            return None
        return set_matrix_of_intervals(a, b, metric.name, metric.gamma, metric.power)
    if metric.name == "euclidean":
        edges = [for_variable(metric.edges, name) for name in first.names]
        return euclidean_of_cells(
            a, b, [x if x is None else check_edges(x, "edges") for x in edges]
        )
    grid = None
    if metric.name == "mallows" and first.template and last.template:
        grid = common_grid([column.cells for column in first.template + last.template])
    return matrix_of_cells(a, b, metric.name, grid)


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
    options = MetricOptions(metric)
    if (
        sources[0].n_own * sources[-1].n_own <= MOST_AT_ONCE
        and (matrix := _on_accelerator(sources, options)) is not None
    ):
        yield 0, 0, np.asarray(matrix)
        return
    tables = [whole_columns(source) for source in sources]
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

    Cells whose coordinates all tell their position, such as categories, have only the first part.
    """
    variable_type = common_type([column, other])
    if not variable_type.numeric:
        is_position = variable_type.basis(column, RESOLUTION).is_position
        if is_position.all():
            return summed_terms([[column], [other]]), np.zeros(1)
        vectors = variable_type.vectors([column, other])
        assert vectors is not None
        position, dispersion = np.empty((2, len(column.cells), len(other.cells)))
        for matrix, chosen in ((position, is_position), (dispersion, ~is_position)):
            vector_kernel([each[:, chosen] for each in vectors]).fill(matrix, add=False, power=1)
        return position, dispersion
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
) -> pd.DataFrame | Array:
    """The distances among the units of `table`, or from them to the units of `other`.

    Over variables, Mallows, Bures and Euclidean distances add in squares, and the others add.
    Missing cells are refused, since skipping one would make its unit seem closer.

    Parameters
    ----------
    table
        A table or a column of any types, or core cells.
    other
        A table with the same variables, in any order.
    metric
        `"mallows"` (L2 between quantile functions, sliced for joint cells), `"bures"` (the same
        between Gaussians with the cells' moments) and `"euclidean"` (between the weights of shared
        bins) all compare categories by their weights. `"wasserstein"` is L1 between quantile
        functions. For intervals and sets: `"hausdorff"`, `"ichino_yaguchi"` or `"gowda_diday"`.
    gamma, power
        Ichino and Yaguchi's γ; and the power in which the three distances for sets add up.
    edges
        For `"euclidean"`: the edges on which to compare cells that do not share their bins, for
        all variables or as a mapping by variable.

    Returns
    -------
    DataFrame, or a JAX array for core cells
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
    options = MetricOptions(metric, edges, gamma, power)
    matrix: np.ndarray | Array | None = _on_accelerator(sources, options)
    if matrix is None:
        matrix = summed_terms([whole_columns(source) for source in sources], options, root=True)
    return labelled(matrix, table, sources[0].index, sources[-1].index)
