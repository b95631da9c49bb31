"""Tables of intervals and histograms as their coordinates, which a `Chart` orders."""

from collections.abc import Hashable, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax import Array

from sda_jax import core
from sda_jax.core.records import (
    COORDINATE_LEVELS,
    coordinate_quantiles,
    median_and_log_gaps,
)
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
from sda_jax.tables.sources.chart import Chart
from sda_jax.tables.sources.source import Source
from sda_jax.variables import (
    EPS,
    HISTOGRAM,
    Column,
    column_of,
    intervals,
    label,
    per_cell,
    refuse,
    type_of,
)

# The range or gap to which smaller ones are raised, for all variables or by variable.
type MinRange = float | Mapping[Hashable, float] | None
# float32 keeps five digits of the spread of a coordinate whose mean is this many deviations from 0.
_FARTHEST = 100
_PROBED_UNITS = 4096
_TIED = 64 * EPS


class Coordinates(NamedTuple):
    """The coordinates of some `units`, in the order of a `chart`.

    Below its `resolution`, a coordinate's standard deviation is only rounding.
    """

    units: Units
    chart: Chart
    resolution: np.ndarray


class _Sizes(NamedTuple):
    """For each variable: the size of its largest bound, and the sum of its narrowest width."""

    largest: np.ndarray
    ranges: np.ndarray


def _merge_sizes(a: _Sizes, b: _Sizes) -> _Sizes:
    return _Sizes(np.maximum(a.largest, b.largest), a.ranges + b.ranges)


def least_range_of(min_range: MinRange, variable: Hashable) -> float:
    """Give one variable's checked `min_range`, or 0 if it has none."""
    least = for_variable(min_range, variable)
    if least is not None and not 0 < least < np.inf:
        raise ValueError(f"min_range must be a positive number, not {least!r}.")
    return float(least or 0)


def _complete_column(series: pd.Series, as_histograms: bool) -> Column:
    """Give a checked column of intervals. Taken `as_histograms`, it may also hold those."""
    held = type_of(series)
    if held is None or not (held.one_bin or (as_histograms and held is HISTOGRAM)):
        wanted, remedy = "intervals and histograms", "Leave it out"
        if held is HISTOGRAM:
            wanted, remedy = "it as intervals", "Convert it with .sda.to_intervals()"
        elif held is not None and held.numeric:
            remedy = "Convert it with .sda.to_histograms(), or leave it out"
        raise TypeError(
            f"Variable {label(series.name)} holds {series.dtype} values, and this model takes "
            f"{wanted}. {remedy}."
        )
    column = column_of(series)
    column.require_complete()
    return column


def _of_intervals(column: Column, least_range: float) -> tuple[np.ndarray, list[np.ndarray]]:
    """Give the coordinates of some intervals, and their bounds."""
    lower, upper, _ = column.cells.fields
    if not least_range:
        refuse(
            lower == upper,
            column.where,
            "its range is zero, and the model needs the range's logarithm. Pass min_range=, such "
            "as the precision of the measurements, or leave the unit out.",
        )
    size = padded_size(len(lower))
    cells = core.Intervals(pad(lower, size)[:, None], pad(upper, size)[:, None])
    return compute(core.to_coordinates, cells, least_range)[: len(lower)], [lower, upper]


def _quantiles_and_coordinates(cells: core.Histograms, least_gap: Array) -> Array:
    quantiles = coordinate_quantiles(cells[:, 0])
    return jnp.hstack([quantiles, median_and_log_gaps(quantiles, least_gap)])


def _of_histograms(column: Column, least_gap: float) -> tuple[np.ndarray, list[np.ndarray]]:
    """Give the coordinates of some histograms, and the quantiles from which they come."""
    quantiles, y = np.hsplit(per_cell(_quantiles_and_coordinates, column.cells, least_gap), 2)
    # The mean of tied records can differ from them by rounding.
    tied = np.diff(quantiles) <= _TIED * np.abs(quantiles[:, 1:])
    if not least_gap and tied.any():
        unit, gap = np.argwhere(tied)[0]
        refuse(
            tied.any(axis=1),
            column.where,
            f"its quantiles at {COORDINATE_LEVELS[gap]:.0%} and {COORDINATE_LEVELS[gap + 1]:.0%} "
            f"are tied at {quantiles[unit, gap]:.15g}, and the model needs the logarithm of their "
            "gap. Pass min_range=, such as the precision of the measurements, or convert the "
            "variable with .sda.to_intervals().",
        )
    return y, list(quantiles.T)


def _fill(table: pd.DataFrame, chart: Chart, least_ranges: np.ndarray, rows: np.ndarray) -> _Sizes:
    """Write the coordinates of a table's units into `rows`."""
    n, p = table.shape
    sizes = _Sizes(np.zeros(p), np.zeros(p))
    if not n:
        return sizes
    for j, (_, series) in enumerate(table.items()):
        convert = _of_histograms if chart.histograms[j] else _of_intervals
        y, bounds = convert(_complete_column(series, chart.histograms[j]), least_ranges[j])
        for place, coordinate in zip(chart.places(j), y.T, strict=True):
            rows[:, place] = coordinate
        sizes.largest[j] = max(-bounds[0].min(), bounds[-1].max())
        narrowest = min((upper - lower).sum() for lower, upper in pairwise(bounds))
        sizes.ranges[j] = max(narrowest, least_ranges[j] * n)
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


def _values_of(
    source: Source, chart: Chart, min_range: MinRange, kept: np.ndarray
) -> tuple[Matrix, _Sizes]:
    """Give the padded coordinates of this process's `kept` units, and the sizes of all."""
    least_ranges = np.array([least_range_of(min_range, name) for name in source.names])
    n = int(np.count_nonzero(kept))
    if isinstance(source.data, core.Intervals) and not any(chart.histograms):
        # Valid cells stay on their device.
        size = padded_size(n)
        rows = None if kept.all() else pad(np.flatnonzero(kept), size, kept.argmax())
        values, sizes, valid = launch(_of_cells, source.data, rows, n, least_ranges, size=size)
        if np.asarray(valid):
            return viewed_on_cpu(values), jax.tree.map(np.asarray, sizes)
    matrix, n_filled = blank_rows(n, chart.width, source.stored), 0

    def fill(batch: Batch) -> _Sizes:
        nonlocal n_filled
        table = batch.table if n == source.n_own else batch.table[kept[batch.span]]
        n_filled += len(table)
        return _fill(
            table, chart, least_ranges, np.asarray(matrix[n_filled - len(table) : n_filled])
        )

    return matrix, source.host_total(fill, _merge_sizes)


def _chart_of(source: Source) -> Chart:
    """Give the chart that suits the types of a table's variables."""
    if source.is_pytree:
        histograms = [isinstance(source.data, core.Histograms)] * len(source.names)
    else:
        histograms = [type_of(series) is HISTOGRAM for _, series in source.head().items()]
    return Chart(tuple(source.names), tuple(histograms))


def coordinates_of(source: Source, min_range: MinRange) -> Coordinates:
    """Check the cells of the units that have a weight, and raise their widths to `min_range`.

    Sums stay in float64 if some coordinate is too far from zero for float32.
    """
    kept, chart = source.weights > 0, _chart_of(source)
    values, sizes = _values_of(source, chart, min_range, kept)
    units = source.units(values, slice(None) if kept.all() else kept)
    if units.dtype != "float64":
        some = np.asarray(units.sample(_PROBED_UNITS).values)
        if (np.abs(some.mean(0)) > _FARTHEST * some.std(0)).any():
            units = units.in_float64()
    midpoints = float(np.finfo(units.dtype).eps) * sizes.largest
    log_ranges = EPS * sizes.largest / (sizes.ranges / units.n_units)
    log_widths = log_ranges[chart.owners[len(midpoints) :]]
    return Coordinates(units, chart, 4 * np.r_[midpoints, log_widths])


def batch_coordinates(batch: Batch, chart: Chart, min_range: MinRange) -> Units:
    """Give the coordinates of every unit of a batch, whatever its weight."""
    source = Source(batch.data, batch.names, np.ones(len(batch.weights)))
    return source.units(_values_of(source, chart, min_range, source.weights > 0)[0])


def table_at(y: np.ndarray, variables: Sequence[Hashable]) -> pd.DataFrame:
    """Give the intervals that have the coordinates `y`."""
    lower, upper = by_rows(core.from_coordinates, y, len(y)).arrays
    columns = {j: intervals(lower[:, j], upper[:, j]) for j in range(len(variables))}
    return pd.DataFrame(columns).set_axis(pd.Index(variables), axis=1)
