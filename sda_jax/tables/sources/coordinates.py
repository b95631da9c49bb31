"""Interval tables to and from their midpoints and log-ranges."""

from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax import Array

from sda_jax import core
from sda_jax.runtime import (
    Matrix,
    Units,
    blank_rows,
    by_rows,
    cast,
    compute,
    for_variable,
    launch,
    pad,
    padded_size,
    viewed_on_cpu,
)
from sda_jax.tables.sources.batch import Batch
from sda_jax.tables.sources.source import Source
from sda_jax.variables import EPS, column_of, intervals, label, refuse, type_of

# The range to which smaller ones are raised, for all variables or by variable.
type MinRange = float | Mapping[Hashable, float] | None
# float32 keeps five digits of the spread of a coordinate whose mean is this many deviations from 0.
_FARTHEST = 100
_PROBED_UNITS = 4096


class Coordinates(NamedTuple):
    """The midpoints and then the log-ranges of some `units`.

    Below its `resolution`, a coordinate's standard deviation is only rounding.
    """

    units: Units
    resolution: np.ndarray


class _Sizes(NamedTuple):
    """For each variable: the size of its largest bound, and the sum of its ranges."""

    largest: np.ndarray
    ranges: np.ndarray


def _merge_sizes(a: _Sizes, b: _Sizes) -> _Sizes:
    return _Sizes(np.maximum(a.largest, b.largest), a.ranges + b.ranges)


def coordinate_names(variables: Sequence[Hashable]) -> pd.Index:
    """Give the labels of the 2p coordinates."""
    return pd.Index([f"{name}_{kind}" for kind in ("midpoint", "log_range") for name in variables])


def _least_range(min_range: MinRange, variable: Hashable) -> float:
    """Give one variable's checked `min_range`, or 0 if it has none."""
    least = for_variable(min_range, variable)
    if least is not None and not 0 < least < np.inf:
        raise ValueError(f"min_range must be a positive number, not {least!r}.")
    return float(least or 0)


def _bounds(series: pd.Series, least_range: float) -> tuple[np.ndarray, np.ndarray]:
    """Give the checked bounds of a column of intervals."""
    held = type_of(series)
    if held is None or not held.one_bin:
        remedy = "Leave it out"
        if held is not None and held.numeric:
            remedy = "Convert it with .sda.to_intervals(), or leave it out"
        raise TypeError(
            f"Variable {label(series.name)} holds {series.dtype} values, and this model takes "
            f"intervals. {remedy}."
        )
    column = column_of(series)
    column.require_complete()
    lower, upper, _ = column.cells.fields
    if not least_range:
        refuse(
            lower == upper,
            column.where,
            "its range is zero, and the model needs the range's logarithm. Pass min_range=, such "
            "as the precision of the measurements, or leave the unit out.",
        )
    return lower, upper


def _fill(table: pd.DataFrame, least_ranges: np.ndarray, rows: np.ndarray) -> _Sizes:
    """Write the coordinates of a table's units into `rows`."""
    (n, p), size = table.shape, padded_size(len(table))
    sizes = _Sizes(np.zeros(p), np.zeros(p))
    if not n:
        return sizes
    for j, (_, series) in enumerate(table.items()):
        lower, upper = _bounds(series, least_ranges[j])
        cells = core.Intervals(pad(lower, size)[:, None], pad(upper, size)[:, None])
        rows[:, j::p] = compute(core.to_coordinates, cells, least_ranges[j])[:n]
        sizes.largest[j] = max(-lower.min(), upper.max())
        sizes.ranges[j] = max((upper - lower).sum(), least_ranges[j] * n)
    return sizes


def _of_cells(
    cells: core.Intervals, rows: Array | None, n: Array, least_ranges: Array, size: int
) -> tuple[Array, _Sizes, Array]:
    """Give the padded coordinates of `n` rows, their sizes, and whether all have a range."""
    cells = cast(cells if rows is None else cells[rows], float)
    real, ranges = jnp.arange(len(cells))[:, None] < n, cells.upper - cells.lower
    y = jnp.where(real, core.to_coordinates(cells, least_ranges), 0)
    total = jnp.maximum(jnp.where(real, ranges, 0).sum(0), least_ranges * n)
    sizes = _Sizes(jnp.maximum(-cells.lower, cells.upper).max(0), total)  # type: ignore[arg-type]
    return (
        jnp.pad(y, [(0, size - len(y)), (0, 0)]),
        sizes,
        ((ranges > 0) | (least_ranges > 0)).all(),
    )


def _values_of(source: Source, min_range: MinRange, kept: np.ndarray) -> tuple[Matrix, _Sizes]:
    """Give the padded coordinates of this process's `kept` units, and the sizes of all."""
    least_ranges = np.array([_least_range(min_range, name) for name in source.names])
    n = int(np.count_nonzero(kept))
    if isinstance(source.data, core.Intervals):  # valid cells stay on their device
        size = padded_size(n)
        rows = None if kept.all() else pad(np.flatnonzero(kept), size, kept.argmax())
        values, sizes, valid = launch(_of_cells, source.data, rows, n, least_ranges, size=size)
        if np.asarray(valid):
            return viewed_on_cpu(values), jax.tree.map(np.asarray, sizes)
    matrix, n_filled = blank_rows(n, 2 * len(source.names), source.stored), 0

    def fill(batch: Batch) -> _Sizes:
        nonlocal n_filled
        table = batch.table if n == source.n_own else batch.table[kept[batch.span]]
        n_filled += len(table)
        return _fill(table, least_ranges, np.asarray(matrix[n_filled - len(table) : n_filled]))

    return matrix, source.host_total(fill, _merge_sizes)


def coordinates_of(source: Source, min_range: MinRange) -> Coordinates:
    """Check the intervals of the units that have a weight, and raise their ranges to `min_range`.

    Sums stay in float64 if some coordinate is too far from zero for float32.
    """
    kept = source.weights > 0
    values, sizes = _values_of(source, min_range, kept)
    units = source.units(values, slice(None) if kept.all() else kept)
    if units.dtype != "float64":
        some = np.asarray(units.sample(_PROBED_UNITS).values)
        if (np.abs(some.mean(0)) > _FARTHEST * some.std(0)).any():
            units = units.in_float64()
    midpoints = float(np.finfo(units.dtype).eps) * sizes.largest
    log_ranges = EPS * sizes.largest / (sizes.ranges / units.n_units)
    return Coordinates(units, 4 * np.r_[midpoints, log_ranges])


def batch_coordinates(batch: Batch, min_range: MinRange) -> Units:
    """Give the coordinates of every unit of a batch, whatever its weight."""
    source = Source(batch.data, batch.names, np.ones(len(batch.weights)))
    return source.units(_values_of(source, min_range, source.weights > 0)[0])


def draw(seed: Array, parameters: core.FreeParameters, shape: tuple[int, ...]) -> Array:
    """Draw Skew-Normal coordinates of the leading `shape`. It is for use under `compute`."""
    return core.sample_skew_normal(jax.random.key(seed), *parameters, shape)


def table_at(y: np.ndarray, variables: Sequence[Hashable]) -> pd.DataFrame:
    """Give the intervals that have the coordinates `y`."""
    lower, upper = by_rows(core.from_coordinates, y, len(y)).arrays
    columns = {j: intervals(lower[:, j], upper[:, j]) for j in range(len(variables))}
    return pd.DataFrame(columns).set_axis(pd.Index(variables), axis=1)


def draw_table(
    parameters: core.FreeParameters, n: int, variables: Sequence[Hashable], seed: int
) -> pd.DataFrame:
    """Draw `n` units of intervals, whose coordinates are Skew-Normal. Each may have its mean."""
    size = padded_size(n)
    if parameters.mean.ndim == 2:
        parameters = parameters._replace(mean=pad(np.asarray(parameters.mean), size))
    return table_at(compute(draw, seed, parameters, shape=(size,))[:n], variables)
