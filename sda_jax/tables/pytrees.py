"""Cells in the core's form, as estimators take them in place of a table."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd

from sda_jax import core
from sda_jax.core import Histograms, Intervals
from sda_jax.core.cells import Cells
from sda_jax.runtime import compute, launch
from sda_jax.tables.frames import as_table, complete_columns
from sda_jax.variables import (
    LARGEST,
    HistogramArray,
    Ragged,
    cell_namer,
    clean,
    intervals,
    padded_cells,
    refuse,
)


def is_pytree(x: Any) -> bool:
    """Whether `x` holds cells in the core's form."""
    return isinstance(x, core.Histograms | core.Intervals)


def pytree_shape(cells: Any) -> tuple[int, ...]:
    """The leading shape of core cells."""
    return cells.lower.shape[:-1] if isinstance(cells, core.Histograms) else cells.lower.shape


def names_of_cells(cells: Cells) -> pd.Index:
    """The names x0, x1, … of the variables of core cells, which must have the shape `(n, p)`."""
    if len(shape := pytree_shape(cells)) != 2:
        raise ValueError(f"Core cells must have the shape (n, p), not {shape}.")
    return pd.Index([f"x{j}" for j in range(shape[1])])


def _variables_at(cells: Cells, positions: jax.Array) -> Cells:
    return type(cells)(*(leaf[:, positions] for leaf in jnp.broadcast_arrays(*cells)))


def select_variables(cells: Cells, positions: Sequence[int]) -> Cells:
    """Some variables of `(n, p)` core cells, on their device."""
    return launch(_variables_at, cells, np.array(positions))


def _with_variable_axis(cells: Cells) -> Cells:
    return type(cells)(*(leaf[:, None] for leaf in jnp.broadcast_arrays(*cells)))


def with_variable_axis(cells: Cells) -> Cells:
    """Core cells of shape `(n,)` as those of shape `(n, 1)`, on their device."""
    return launch(_with_variable_axis, cells)


def table_of(X: Any, names: list[str] | None = None) -> pd.DataFrame:
    """A table, or core cells of shape `(n, p)` with these `names` or x0, x1, …, as a DataFrame."""
    if not is_pytree(X):
        return as_table(X)
    leaves, columns = np.broadcast_arrays(*(np.asarray(leaf) for leaf in X)), {}
    for j, name in enumerate(names or names_of_cells(X)):
        fields = [leaf[:, j].astype(float) for leaf in leaves]
        if isinstance(X, core.Intervals):
            columns[name] = intervals(pd.Series(fields[0], name=name), fields[1])
        else:
            bins = Ragged.of_blocks(*fields)
            bins = clean(bins.filter(bins.fields[2] != 0), cell_namer(None, name))
            columns[name] = HistogramArray(bins)
    return pd.DataFrame(columns)


def as_one_variable(cells: Any) -> Any:
    """Core cells of shape `(n,)` as those of shape `(n, 1)`, on the host."""
    return type(cells)(*(leaf[:, None] for leaf in np.broadcast_arrays(*cells)))


def _all_valid(cells: core.Histograms | core.Intervals) -> jax.Array:
    """Whether all cells have a weight, and bounds that are finite and in order."""
    if isinstance(cells, core.Intervals):
        cells = core.Histograms(cells.lower[..., None], cells.upper[..., None], 1)
    lower, upper, weight = (leaf.astype(float) for leaf in jnp.broadcast_arrays(*cells))
    reached = jax.lax.cummax(jnp.where(weight == 0, -jnp.inf, upper), axis=lower.ndim - 1)
    rounding = 4 * jnp.finfo(jnp.result_type(cells.lower, 1.0)).eps * jnp.abs(lower)
    in_order = (weight[..., 1:] == 0) | (reached[..., :-1] <= (lower + rounding)[..., 1:])
    sound = (lower >= -LARGEST) & (lower <= upper + rounding) & (upper <= LARGEST)
    sound = (weight == 0) | (sound & (weight > 0) & (weight <= LARGEST))
    return sound.all() & in_order.all() & (weight > 0).any(-1).all()


def checked_cells(cells: Any, name: str | None = None) -> Any:
    """Core cells of shape `(n, p)`, or those of the one variable `name`, checked as tables are.

    Valid cells stay on their device. Any others go through a table, which sorts bins and names a
    bad cell.
    """
    if compute(_all_valid, cells):
        return cells
    columns = complete_columns(
        table_of(cells) if name is None else table_of(as_one_variable(cells), [name])
    )
    found = padded_cells([column.cells for column in columns], cells.lower.shape[-1])
    return found if name is None else core.Histograms(*(leaf[:, 0] for leaf in found))


def _on_device(x: Any, leaves: Sequence[np.ndarray]) -> list[jax.Array]:
    return [jnp.asarray(leaf if x.ndim == 2 else leaf[:, 0]) for leaf in leaves]


def as_histograms(x: Any) -> Histograms:
    """A column as `(n, k)` core histograms, or a table as `(n, p, k)`, in JAX's current precision.

    Cells are padded to the longest. Missing cells are refused.
    """
    cells = [column.cells for column in complete_columns(as_table(x))]
    k = max(int(column.lengths.max(initial=1)) for column in cells)
    return Histograms(*_on_device(x, padded_cells(cells, k)))


def as_intervals(x: Any) -> Intervals:
    """A column as `(n,)` core intervals, or a table as `(n, p)`, in JAX's current precision."""
    columns = complete_columns(as_table(x))
    for column in columns:
        refuse(column.cells.lengths > 1, column.where, "it has several bins. Use as_histograms.")
    bounds = [np.column_stack([column.cells.fields[i] for column in columns]) for i in (0, 1)]
    return Intervals(*_on_device(x, bounds))
