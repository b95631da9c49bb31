"""Cells in the core's form, as estimators take them in place of a table."""

from collections.abc import Hashable, Sequence
from typing import TypeGuard

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd

from sda_jax import core
from sda_jax.core import Histograms, Intervals
from sda_jax.core.cells import (
    Cells,
)
from sda_jax.runtime import compute, launch
from sda_jax.tables.arguments import Frame, Table
from sda_jax.tables.callers import for_caller, from_caller
from sda_jax.tables.frames import as_table, complete_columns
from sda_jax.variables import (
    LARGEST,
    HistogramArray,
    Ragged,
    cell_namer,
    clean,
    in_order,
    intervals,
    padded_cells,
    refuse,
)


def is_pytree(x: object) -> TypeGuard[Cells]:
    """Whether `x` holds cells in the core's form."""
    return isinstance(x, core.Histograms | core.Intervals)


def names_of_cells(cells: Cells) -> pd.Index:
    """The names x0, x1, … of the variables of core cells of shape `(n, p)`."""
    if cells.ndim != 2:
        raise ValueError(f"Core cells must have the shape (n, p) or (n,), not {cells.shape}.")
    return pd.Index([f"x{j}" for j in range(cells.shape[1])])


def like_given[Result](result: Result, table: Table) -> Result:
    """Arrays for a user: JAX's if the `table` was core cells, and else as they are."""
    return for_caller(result, table) if is_pytree(table) else result


def labelled(
    values: np.ndarray | jax.Array, table: Table, *axes: pd.Index
) -> pd.Series | pd.DataFrame | jax.Array:
    """A vector or a matrix with these axes' labels, or as a JAX array if `table` is core cells."""
    if is_pytree(table):
        return for_caller(values, table)
    return (pd.Series if len(axes) == 1 else pd.DataFrame)(np.asarray(values), *axes, copy=False)


def _variables_at(cells: Cells, positions: jax.Array) -> Cells:
    return cells[:, positions]


def select_variables(cells: Cells, positions: Sequence[int]) -> Cells:
    """Some variables of `(n, p)` core cells, on their device."""
    return launch(_variables_at, cells, np.array(positions))


def _with_variable_axis(cells: Cells) -> Cells:
    return cells[:, None]


def with_variable_axis(cells: Cells) -> Cells:
    """Core cells of shape `(n,)` as those of shape `(n, 1)`, on their device."""
    return launch(_with_variable_axis, cells)


def bins_of_blocks(lower: np.ndarray, upper: np.ndarray, weight: np.ndarray) -> Ragged:
    """The bins of `(n, k)` arrays, without the empty ones."""
    return Ragged.of_blocks(lower, upper, weight).filter(weight.ravel() != 0)


def table_of(X: Table, names: Sequence[Hashable] | None = None) -> pd.DataFrame:
    """A table, or core cells of shape `(n, p)` with these `names` or x0, x1, …, as a DataFrame."""
    if not isinstance(X, Cells):
        return as_table(X)
    return _frame_of(X, names_of_cells(X) if names is None else pd.Index(names), None)


def _frame_of(cells: Cells, names: pd.Index, units: pd.Index | None) -> pd.DataFrame:
    """Checked `(n, p)` cells as a DataFrame. Bounds may be out of order by their own rounding."""
    leaves, columns = np.broadcast_arrays(*map(np.asarray, cells.arrays)), {}
    for j, name in enumerate(names):
        fields = [leaf[:, j].astype(float) for leaf in leaves]
        if isinstance(cells, core.Intervals):
            lower, upper = (pd.Series(bound, units, name=name) for bound in fields)
            columns[j] = intervals(lower, upper)
            continue
        bins = _without_rounding(bins_of_blocks(*fields), leaves[0].dtype)
        columns[j] = HistogramArray(clean(bins, cell_namer(units, name)))
    return pd.DataFrame(columns, units).set_axis(names, axis=1)


def _without_rounding(bins: Ragged, dtype: np.dtype) -> Ragged:
    """The bins in order, if no bound is below an earlier one by more than rounding in `dtype`."""
    if (ordered := in_order(bins)) is bins:
        return bins
    (lower, upper, _), eps = (
        bins.fields,
        float(jnp.finfo(dtype).eps) if jnp.issubdtype(dtype, jnp.floating) else 0,
    )
    size = np.repeat(bins.reduce(np.maximum, np.maximum(-lower, upper)), bins.lengths)
    moved = np.maximum(ordered.fields[0] - lower, ordered.fields[1] - upper)
    return bins if (moved > 8 * eps * size).any() or np.isnan(moved).any() else ordered


def to_pandas(
    cells: Cells, like: pd.Series | pd.DataFrame | None = None
) -> pd.Series | pd.DataFrame:
    """Core cells of shape `(n,)` as a Series, or those of shape `(n, p)` as a table.

    The cells are checked as any others are, and lose their empty bins. A cell that is NaN
    throughout becomes missing.

    Parameters
    ----------
    cells : core Histograms or Intervals
    like : Series or DataFrame, optional
        It gives the index, and a Series its name or a table its columns. By default the units are
        numbered, and the variables are `x0`, `x1`, ….

    Returns
    -------
    Series or DataFrame
        Histograms, or closed intervals, in float64.

    Examples
    --------
    >>> y = pd.Series(intervals([0, 1], [2, 4]), index=["a", "b"], name="y")
    >>> to_pandas(core.shift(as_intervals(y), 10), like=y)
    a    [10.0, 12.0]
    b    [11.0, 14.0]
    Name: y, dtype: interval
    """
    if not is_pytree(cells):
        raise TypeError(f"cells must be core Histograms or Intervals, not {type(cells).__name__}.")
    if not isinstance(like, pd.Series | pd.DataFrame | None):
        raise TypeError(f"like must be a Series or a DataFrame, not {type(like).__name__}.")
    on_host = jax.tree.map(np.asarray, cells)
    table = on_host[:, None] if cells.ndim == 1 else on_host
    names = names_of_cells(table)
    if like is not None and like.shape[: cells.ndim] != cells.shape:
        raise ValueError(
            f"cells has the shape {cells.shape}, and like has {like.shape}. Select the same units "
            "and variables of both."
        )
    units = None if like is None else like.index
    if cells.ndim == 2:
        return _frame_of(table, names if like is None else like.columns, units)
    name = like.name if isinstance(like, pd.Series) else None
    return _frame_of(table, pd.Index([name], tupleize_cols=False), units).iloc[:, 0].rename(name)


def _all_valid(cells: core.Histograms | core.Intervals) -> jax.Array:
    """Whether all cells have a weight, and bounds that are finite and in order."""
    if isinstance(cells, core.Intervals):
        cells = core.Histograms(cells.lower[..., None], cells.upper[..., None], 1)
    lower, upper, weight = (leaf.astype(float) for leaf in jnp.broadcast_arrays(*cells.arrays))
    reached = jax.lax.cummax(jnp.where(weight == 0, -jnp.inf, upper), axis=lower.ndim - 1)
    rounding = 4 * jnp.finfo(jnp.result_type(cells.lower, 1.0)).eps * jnp.abs(lower)
    increasing = (weight[..., 1:] == 0) | (reached[..., :-1] <= (lower + rounding)[..., 1:])
    sound = (lower >= -LARGEST) & (lower <= upper + rounding) & (upper <= LARGEST)
    sound = (weight == 0) | (sound & (weight > 0) & (weight <= LARGEST))
    return sound.all() & increasing.all() & (weight > 0).any(-1).all()


def checked_cells(cells: Cells, name: str | None = None) -> Cells:
    """Core cells of shape `(n, p)`, or those of the one variable `name`, checked as tables are.

    Valid cells stay on their device. Any others go through a table, which sorts bins and names a
    bad cell.
    """
    cells = from_caller(cells)
    if compute(_all_valid, cells):
        return cells
    columns = complete_columns(
        table_of(cells) if name is None else table_of(with_variable_axis(cells), [name])
    )
    found = padded_cells([column.cells for column in columns], cells.lower.shape[-1])
    return found if name is None else found[:, 0]


def _on_device(x: Frame, leaves: Sequence[np.ndarray]) -> list[jax.Array]:
    return [jnp.asarray(leaf if getattr(x, "ndim", 1) == 2 else leaf[:, 0]) for leaf in leaves]


def as_histograms(x: Frame) -> Histograms:
    """A column as `(n, k)` core histograms, or a table as `(n, p, k)`, in JAX's current precision.

    Parameters
    ----------
    x : Series, array or DataFrame
        Numeric cells, of which none may be missing.

    Returns
    -------
    Histograms
        Cells are padded to the longest.
    """
    cells = [column.cells for column in complete_columns(as_table(x))]
    k = max(int(column.lengths.max(initial=1)) for column in cells)
    return Histograms(*_on_device(x, padded_cells(cells, k).arrays))


def as_intervals(x: Frame) -> Intervals:
    """A column as `(n,)` core intervals, or a table as `(n, p)`, in JAX's current precision.

    Parameters
    ----------
    x : Series, array or DataFrame
        Intervals or numbers, of which none may be missing.

    Returns
    -------
    Intervals
        The cells' bounds.
    """
    columns = complete_columns(as_table(x))
    for column in columns:
        refuse(column.cells.lengths > 1, column.where, "it has several bins. Use as_histograms.")
    lower, upper, _ = zip(*(column.cells.fields for column in columns), strict=True)
    return Intervals(*_on_device(x, [np.column_stack(lower), np.column_stack(upper)]))
