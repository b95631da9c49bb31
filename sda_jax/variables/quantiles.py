"""A column of histograms from a matrix of quantiles."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from sda_jax.runtime import pad
from sda_jax.variables.arguments import Limits, NumberRows
from sda_jax.variables.arrays.histogram import HistogramArray
from sda_jax.variables.arrays.ragged import Ragged
from sda_jax.variables.errors import CellNamer, cell_namer_of, refuse
from sda_jax.variables.validation import DIP, LARGEST, check_levels, checked_limits, numbers


def _matrix_of(values: NumberRows, where: CellNamer) -> np.ndarray:
    """The rows as a new float64 matrix."""
    is_matrix = isinstance(values, pd.DataFrame | np.ndarray) or hasattr(values, "shape")
    given = np.asarray(values) if is_matrix else np.array(values, object)
    if given.ndim != 2 or not given.shape[1]:
        raise ValueError(
            "values needs a row for each unit, all of one length. For a single unit, write [[…]]."
        )
    flat = numbers(given.ravel(), lambda i: where(i // given.shape[1]))
    return pad(flat.reshape(given.shape), len(given))


def _require_valid(rows: np.ndarray, limits: np.ndarray, where: CellNamer) -> None:
    """Refuse rows that are incomplete, decrease or leave the limits, and level tiny dips."""
    lowest, highest = rows.min(axis=1), rows.max(axis=1)
    problem = "some of its quantiles are missing. Fill them in, or make the whole row missing."
    refuse(np.isnan(lowest), where, problem)
    size = np.maximum(-lowest, highest)
    refuse(size > LARGEST, where, f"a quantile is infinite or beyond ±{LARGEST}. Correct it.")
    outside = (lowest < limits[0]) | (highest > limits[1])
    refuse(outside, where, "a quantile lies outside the bounds. Correct it, or widen the bounds.")
    falls = np.flatnonzero((rows[:, 1:] < rows[:, :-1]).any(axis=1))
    reached = np.maximum.accumulate(rows[falls], axis=1)
    decreases = np.zeros(len(rows), bool)
    decreases[falls] = (reached - rows[falls] > DIP * np.abs(reached)).any(axis=1)
    refuse(decreases, where, "its quantiles decrease. Put them in the order of their levels.")
    rows[falls] = reached


def _with_tails(
    rows: np.ndarray, levels: np.ndarray, limits: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The quantiles and their levels, with the limits at the levels 0 and 1 if those are absent."""
    absent = np.array([levels[0] > 0, levels[-1] < 1])
    if np.isinf(limits[absent]).any():
        raise ValueError(
            f"The levels run from {levels[0]:g} to {levels[-1]:g}, so they do not say where the "
            "tails end. Pass bounds=(lowest, highest), or add the levels 0 and 1."
        )
    added = int(absent[0]), int(absent[1])
    rows = np.pad(rows, [(0, 0), added], constant_values=[(0.0, 0.0), tuple(limits)])
    return rows, np.pad(levels, added, constant_values=(0, 1))


def from_quantiles(
    values: NumberRows, levels: ArrayLike | None = None, *, bounds: Limits | None = None
) -> HistogramArray:
    """A column of histograms from a matrix of quantiles.

    Parameters
    ----------
    values
        A row for each unit, which must not decrease. A row of NaN is a missing cell.
    levels
        The increasing level of each column, from 0 to 1. A cell is uniform between two quantiles.
        Without `levels`, each row holds equally likely values.
    bounds
        The `(lowest, highest)` values, at which the tails end if `levels` lack 0 or 1. One that is
        not needed may be None.

    Returns
    -------
    HistogramArray
        Cells that share their weights.

    Examples
    --------
    >>> from_quantiles([[1, 2, 6]], levels=[0, 0.5, 1])[0]
    {[1, 2[, 0.5; [2, 6], 0.5}
    """
    where, limits = cell_namer_of(values), checked_limits(bounds)
    rows = _matrix_of(values, where)
    n, k = rows.shape
    present = np.flatnonzero(~np.isnan(rows).all(axis=1))
    rows = rows if len(present) == n else rows[present]
    _require_valid(rows, limits, lambda i: where(int(present[i])))
    if levels is None:
        lower, upper, weight = rows, rows, np.full(k, 1 / k)
    else:
        levels = check_levels(levels, "values")
        if len(levels) != k:
            raise ValueError(f"values has {k} columns, and there are {len(levels)} levels.")
        rows, levels = _with_tails(rows, levels, limits)
        lower, upper, weight = rows[:, :-1], rows[:, 1:], np.diff(levels)
    cells = Ragged.of_blocks(lower, upper, np.tile(weight, (len(rows), 1)))
    return HistogramArray(cells.spread(present, n))
