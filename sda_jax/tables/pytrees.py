"""Cells in the core's form, as estimators take them in place of a table."""

from collections.abc import Sequence
from typing import TypeGuard

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd

from sda_jax import core
from sda_jax.core import Histograms, Intervals
from sda_jax.core.cells import Cells, Normalized, expanded, group_shares, normalized
from sda_jax.core.numerics import level_tolerance
from sda_jax.runtime import compute, launch, padded_size
from sda_jax.tables.arguments import Frame, Table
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


def pytree_shape(cells: Cells) -> tuple[int, ...]:
    """The leading shape of core cells."""
    return cells.lower.shape[:-1] if isinstance(cells, core.Histograms) else cells.lower.shape


def names_of_cells(cells: Cells) -> pd.Index:
    """The names x0, x1, … of the variables of core cells, which must have the shape `(n, p)`."""
    shape = pytree_shape(cells)
    if len(shape) != 2:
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


def _bins(lower: np.ndarray, upper: np.ndarray, weight: np.ndarray) -> Ragged:
    """The bins of `(n, k)` arrays, without the empty ones."""
    return Ragged.of_blocks(lower, upper, weight).filter(weight.ravel() != 0)


def table_of(X: Table, names: list[str] | None = None) -> pd.DataFrame:
    """A table, or core cells of shape `(n, p)` with these `names` or x0, x1, …, as a DataFrame."""
    if not isinstance(X, Cells):
        return as_table(X)
    leaves, columns = np.broadcast_arrays(*(np.asarray(leaf) for leaf in X)), {}
    for j, name in enumerate(names or names_of_cells(X)):
        fields = [leaf[:, j].astype(float) for leaf in leaves]
        if isinstance(X, core.Intervals):
            lower, upper = fields
            columns[name] = intervals(pd.Series(lower, name=name), upper)
        else:
            columns[name] = HistogramArray(clean(_bins(*fields), cell_namer(None, name)))
    return pd.DataFrame(columns)


def widened(cells: Cells) -> Normalized:
    """Core cells as normalised histograms in JAX's widest precision, within a compiled function."""
    return normalized(jax.tree.map(lambda leaf: jnp.asarray(leaf, float), cells))


def _first_unit(cells: Cells) -> tuple[Cells, jax.Array]:
    weight = widened(cells).weight
    shared = jnp.abs(weight - weight[0]).max() <= level_tolerance(weight.dtype) / 4
    return type(cells)(*(leaf[:1] for leaf in jnp.broadcast_arrays(*cells))), shared


def first_unit(cells: Cells) -> tuple[Cells, bool]:
    """The first unit of `(n, p)` cells on the host, and whether all units have its weights."""
    first, shared = compute(_first_unit, cells)
    return first, bool(shared)


def _group_means(
    cells: Cells, weights: jax.Array, groups: jax.Array, n_groups: int
) -> tuple[Histograms, jax.Array]:
    lower, upper, weight = widened(cells)
    shares = group_shares(weights, groups, n_groups)[0][:, None, None]
    means = Histograms(
        jax.ops.segment_sum(shares * lower, groups, n_groups),
        jax.ops.segment_sum(shares * upper, groups, n_groups),
        weight[:1],
    )
    gaps = Normalized(lower - means.lower[groups], upper - means.upper[groups], means.weight)
    squares = weights[:, None] * core.embed(gaps).norms()
    return means, jax.ops.segment_sum(squares, groups, n_groups)


def group_means(
    cells: Cells, weights: np.ndarray, groups: np.ndarray, wanted: np.ndarray
) -> tuple[list[Ragged], np.ndarray]:
    """Each variable's barycenters of the `wanted` groups, and the inertia about them.

    The `(n, p)` cells must share their weights. The inertia has a column for each variable.
    """
    n_groups = padded_size(int(groups.max()) + 1)
    means, scatter = compute(_group_means, cells, weights, groups, n_groups=n_groups)
    leaves = [leaf[wanted].swapaxes(0, 1) for leaf in np.broadcast_arrays(*means)]
    return [in_order(_bins(*fields)) for fields in zip(*leaves, strict=True)], scatter[wanted]


def _count_distinct_units(cells: Cells, weights: jax.Array, enough: jax.Array) -> jax.Array:
    lower, upper, weight = expanded(cells)
    leaves = [jnp.where(weight > 0, leaf, 0) for leaf in (lower, upper, weight)]

    def unfinished(state: tuple[jax.Array, jax.Array]) -> jax.Array:
        count, left = state
        return (count < enough) & left.any()

    def drop_copies_of_first(state: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        count, left = state
        differences = [(leaf != leaf[left.argmax()]).any((1, 2)) for leaf in leaves]
        return count + 1, left & jnp.stack(differences).any(0)

    return jax.lax.while_loop(unfinished, drop_copies_of_first, (jnp.array(0), weights > 0))[0]


def count_distinct_units(cells: Cells, weights: np.ndarray, enough: int) -> int:
    """The distinct units of `(n, p)` cells that have a weight, counted until they are `enough`."""
    return int(compute(_count_distinct_units, cells, weights, enough))


def _all_valid(cells: core.Histograms | core.Intervals) -> jax.Array:
    """Whether all cells have a weight, and bounds that are finite and in order."""
    if isinstance(cells, core.Intervals):
        cells = core.Histograms(cells.lower[..., None], cells.upper[..., None], 1)
    lower, upper, weight = (leaf.astype(float) for leaf in jnp.broadcast_arrays(*cells))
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
    if compute(_all_valid, cells):
        return cells
    columns = complete_columns(
        table_of(cells) if name is None else table_of(with_variable_axis(cells), [name])
    )
    found = padded_cells([column.cells for column in columns], cells.lower.shape[-1])
    return found if name is None else core.Histograms(*(leaf[:, 0] for leaf in found))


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
    return Histograms(*_on_device(x, padded_cells(cells, k)))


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
