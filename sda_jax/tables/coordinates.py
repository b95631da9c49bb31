"""Interval tables to and from their midpoints and log-ranges."""

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
import pandas as pd

from sda_jax import core
from sda_jax.runtime import Placement, blank_rows, by_rows, compute, for_variable, pad, padded_size
from sda_jax.tables.parts import TableParts, located
from sda_jax.variables import EPS, column_of, intervals, kind_of, label, refuse

# float32 keeps five digits of the spread of a coordinate whose mean is this many deviations from 0.
_FARTHEST, _PROBED_UNITS = 100, 4096


class Coordinates(NamedTuple):
    """`n` units' midpoints and then log-ranges, padded with zeros.

    For each variable, `largest` is the size of its largest bound, and `ranges` sums its ranges.
    """

    y: Any
    n: int
    largest: np.ndarray
    ranges: np.ndarray


def coordinate_names(variables: Sequence[Hashable]) -> pd.Index:
    """The labels of the 2p coordinates."""
    return pd.Index([f"{name}_{kind}" for kind in ("midpoint", "log_range") for name in variables])


def _bounds(series: pd.Series, smallest: Any) -> tuple[np.ndarray, np.ndarray]:
    if (kind := kind_of(series)) in ("histogram", None):
        remedy = "Convert it with .sda.to_intervals(), or leave it out"
        raise TypeError(
            f"Variable {label(series.name)} holds {series.dtype} values, and this model takes "
            f"intervals. {remedy if kind else 'Leave it out'}."
        )
    if smallest is not None and not 0 < smallest < np.inf:
        raise ValueError(f"min_range must be a positive number, not {smallest!r}.")
    column = column_of(series)
    column.require_complete()
    lower, upper, _ = column.cells.fields
    if smallest is None:
        refuse(
            lower == upper,
            column.where,
            "its range is zero, and the model needs the range's logarithm. Pass min_range=, such "
            "as the precision of the measurements, or leave the unit out.",
        )
    return lower, upper


def coordinates_of(parts: TableParts, min_range: Any, kept: Any = None) -> Coordinates:
    """Check a table of intervals, or its `kept` units, and raise its ranges to `min_range`."""
    n, p = len(parts) if kept is None else int(kept.sum()), len(parts.columns)
    y, (largest, ranges), stop = blank_rows(n, 2 * p, parts.stored), np.zeros((2, p)), 0
    for span, table in located(parts):
        table = table if kept is None else table[kept[span]]
        rows, size = y[stop : (stop := stop + len(table))], padded_size(len(table))
        for j, (name, series) in enumerate(table.items() if len(table) else ()):
            smallest = for_variable(min_range, name)
            lower, upper = _bounds(series, smallest)
            cells = core.Intervals(*(pad(bound, size)[:, None] for bound in (lower, upper)))
            rows[:, j::p] = compute(core.to_coordinates, cells, np.float64(smallest or 0))[
                : len(rows)
            ]
            largest[j] = max(largest[j], -lower.min(), upper.max())
            ranges[j] += max((upper - lower).sum(), (smallest or 0) * len(rows))
    return Coordinates(y, n, largest, ranges)


def with_enough_digits(found: Coordinates, where: Placement) -> Placement:
    """The same place, in float64 if some coordinate is too far from zero for float32."""
    if where.dtype == "float64":
        return where
    some = found.y[: min(found.n, _PROBED_UNITS)]
    far = len(some) > 0 and (np.abs(some.mean(0)) > _FARTHEST * some.std(0)).any()
    return where.with_dtype("float64") if where.processes.summed(int(far)) else where


def resolution_of(found: Coordinates, where: Placement) -> np.ndarray:
    """The standard deviation below which each coordinate varies only by rounding."""
    counts, largest, ranges = map(np.array, zip(*where.processes.each(found[1:]), strict=True))
    size, typical = largest.max(0), ranges.sum(0) / counts.sum()
    return 4 * np.r_[float(np.finfo(where.dtype).eps) * size, EPS * size / typical]


def draw(seed: Any, parameters: core.FreeParameters, shape: tuple[int, ...]) -> Any:
    """Skew-Normal coordinates of the leading `shape`; for use under `compute`."""
    return core.sample_skew_normal(jax.random.key(seed), *parameters, shape)


def table_at(y: np.ndarray, variables: Sequence[Hashable]) -> pd.DataFrame:
    """The intervals that have the coordinates `y`."""
    lower, upper = by_rows(core.from_coordinates, y, len(y))
    columns = {j: intervals(lower[:, j], upper[:, j]) for j in range(len(variables))}
    return pd.DataFrame(columns).set_axis(pd.Index(variables), axis=1)


def draw_table(
    parameters: core.FreeParameters, n: int, variables: Sequence[Hashable], seed: int
) -> pd.DataFrame:
    """`n` units of intervals, whose coordinates are Skew-Normal. The mean may be one for each."""
    size = padded_size(n)
    if parameters.mean.ndim == 2:
        parameters = parameters._replace(mean=pad(np.asarray(parameters.mean), size))
    return table_at(compute(draw, seed, parameters, shape=(size,))[:n], variables)
